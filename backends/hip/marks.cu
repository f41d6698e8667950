// Marks, as gpu/device/events.cu describes them. A stream raises one or waits for it with a kernel
// of one thread. What raises a mark is always queued before what waits for it, so streams that
// share a queue of the hardware cannot deadlock.
#include "gpu/gpu.h"

#include <algorithm>
#include <chrono>
#include <thread>

namespace vendor {

namespace {

GPU_KERNEL void raise_kernel(volatile uint64_t *word, uint64_t value)
{
    __threadfence_system();
    *word = value;
}

GPU_KERNEL void precede_kernel(const volatile uint64_t *word, uint64_t value)
{
    while (*word < value)
        __threadfence_system();
}

hipError_t raise(hipStream_t stream, uint64_t *word, uint64_t value)
{
    return launch(raise_kernel, dim3(1), 1, stream, static_cast<volatile uint64_t *>(word), value);
}

hipError_t precede(hipStream_t stream, const uint64_t *word, uint64_t value)
{
    return launch(precede_kernel, dim3(1), 1, stream, static_cast<const volatile uint64_t *>(word),
                  value);
}

// A device that has failed raises nothing more, and fails every query.
bool has_failed()
{
    const gpu::OutsideCapture outside;
    size_t free = 0;
    size_t total = 0;
    return !gpu::succeeded(hipMemGetInfo(&free, &total));
}

bool wait(const uint64_t *word, uint64_t value)
{
    constexpr std::chrono::microseconds longest(1024);
    for (std::chrono::microseconds pause(1); __atomic_load_n(word, __ATOMIC_ACQUIRE) < value;
         pause = std::min(2 * pause, longest)) {
        if (pause == longest && has_failed())
            return false;
        std::this_thread::sleep_for(pause);
    }
    return true;
}

} // namespace

const Marks *marks()
{
    static const Marks table = {raise, precede, wait};
    return &table;
}

} // namespace vendor
