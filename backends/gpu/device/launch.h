// Launching. Every kernel starts here, on the call's stream.
#ifndef EW_GPU_LAUNCH_H
#define EW_GPU_LAUNCH_H

#include "gpu/gpu.h"
#include "gpu/tuning.h"

namespace gpu {

template <class... Arguments>
ew_status launch(ew_exec *exec, void (*kernel)(Arguments...), dim3 grid, unsigned threads,
                 Arguments... arguments)
{
    return status_of(exec, vendor::launch(kernel, grid, threads, stream_of(exec), arguments...),
                     "a kernel launch");
}

GPU_FUNCTION int64_t global_thread()
{
    return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

GPU_FUNCTION int64_t global_threads()
{
    return int64_t{gridDim.x} * blockDim.x;
}

// Of numbers that are not negative. A division of 64 bits costs several times as much.
GPU_FUNCTION int64_t quotient(int64_t a, int64_t b)
{
    if (b == 1)
        return a;
    return (a | b) <= UINT32_MAX ? static_cast<uint32_t>(a) / static_cast<uint32_t>(b) : a / b;
}

// Enough blocks to fill the device a few times over; their threads stride through the rest.
inline dim3 striding_grid(const ew_exec *exec, int64_t count)
{
    const int64_t most = exec->tuning.launch_blocks
                             ? exec->tuning.launch_blocks
                             : int64_t{exec->traits->processors} * tuning::stride_blocks;
    return {static_cast<unsigned>(min64(divide_up(count, tuning::stride_threads), most))};
}

// Each block takes one run of elements. Blocks start in order, so neighbours run at about the same
// time and share what they bring into the cache.
template <class Body>
GPU_KERNEL void for_each_kernel(int64_t count, int64_t run, GPU_IN_PLACE const Body body)
{
    const int64_t end = min64(count, (blockIdx.x + int64_t{1}) * run);
    for (int64_t i = blockIdx.x * run + threadIdx.x; i < end; i += blockDim.x)
        body(i);
}

// Runs body(i) for each i below `count`.
template <class Body>
ew_status for_each(ew_exec *exec, int64_t count, Body body)
{
    if (count == 0)
        return EW_OK;
    const int64_t rounds = divide_up(count, tuning::stride_threads);
    const int64_t usual =
        min64(divide_up(rounds, max64(striding_grid(exec, count).x, 1)), tuning::run_rounds);
    const int64_t most_blocks =
        exec->tuning.launch_blocks ? exec->tuning.launch_blocks : tuning::launch_blocks;
    const int64_t run = max64(usual, divide_up(rounds, most_blocks)) * tuning::stride_threads;
    return launch(exec, for_each_kernel<Body>, dim3(static_cast<unsigned>(divide_up(count, run))),
                  count == 1 ? 1 : tuning::stride_threads, count, run, body);
}

// `found` is the count minus the first match, so that it starts at zero and a maximum keeps it.
template <class Test>
GPU_KERNEL void find_kernel(int64_t count, Test test, unsigned long long *found)
{
    int64_t first = count;
    for (int64_t i = global_thread(); i < count; i += global_threads())
        if (test(i) && first == count)
            first = i;
    const auto mine = static_cast<unsigned long long>(count - first);
    if (mine > 0 && mine > *static_cast<volatile unsigned long long *>(found))
        atomicMax(found, mine);
}

template <class Then>
GPU_KERNEL void found_kernel(int64_t count, Then then, unsigned long long *found)
{
    then(*found ? count - static_cast<int64_t>(*found) : -1);
    *found = 0;
}

// Runs test(i) for each i below `count`, and after that one thread runs then(first i that passed),
// or then(-1). Nothing runs if `count` is 0.
template <class Test, class Then>
ew_status find_first(ew_exec *exec, int64_t count, Test test, Then then)
{
    if (count == 0)
        return EW_OK;
    auto *found = reinterpret_cast<unsigned long long *>(exec->counters(exec, 2));
    if (!found)
        return EW_ERROR_MEMORY;
    TRY(launch(exec, find_kernel<Test>, striding_grid(exec, count), tuning::stride_threads, count,
               test, found));
    return launch(exec, found_kernel<Then>, dim3(1), 1, count, then, found);
}

} // namespace gpu

#endif
