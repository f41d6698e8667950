// Kernels in which each team of 32 lanes takes one item at a time, and what such a team does
// together.
#ifndef EW_GPU_TEAMS_H
#define EW_GPU_TEAMS_H

#include "gpu/device/lanes.h"
#include "gpu/device/launch.h"

namespace gpu {

constexpr int team_log2 = 5;
constexpr int team_lanes = 1 << team_log2;
constexpr int block_teams = 4;
constexpr unsigned team_threads = block_teams * team_lanes;

template <class... Arguments>
ew_status launch_teams(ew_exec *exec, void (*kernel)(Arguments...), int64_t items,
                       Arguments... arguments)
{
    const int64_t most =
        exec->tuning.launch_blocks ? exec->tuning.launch_blocks : tuning::launch_blocks;
    const dim3 grid(static_cast<unsigned>(min64(divide_up(items, block_teams), most)));
    return items ? launch(exec, kernel, grid, team_threads, arguments...) : EW_OK;
}

GPU_FUNCTION int64_t first_item()
{
    return global_thread() >> team_log2;
}

GPU_FUNCTION int64_t item_step()
{
    return global_threads() >> team_log2;
}

GPU_FUNCTION int team_in_block()
{
    return static_cast<int>(threadIdx.x) >> team_log2;
}

// How many of those votes are of lower ranks.
GPU_FUNCTION int votes_below(const Team &team, uint32_t votes)
{
    return __popc(votes & ((1U << team.rank()) - 1));
}

GPU_FUNCTION int lowest_rank(uint32_t votes)
{
    return __popc((votes & (0U - votes)) - 1);
}

// The sum over the lanes up to and with this one.
template <class T>
GPU_FUNCTION T running_sum(const Team &team, T value)
{
    GPU_UNROLL
    for (int step = 1; step < team_lanes; step *= 2) {
        const T earlier = team.from((team.rank() - step) & (team_lanes - 1), value);
        value += team.rank() >= step ? earlier : 0;
    }
    return value;
}

// Of a number that other threads change. All lanes get the same.
GPU_FUNCTION unsigned long long glance(const Team &team, const unsigned long long *shared)
{
    return team.from(0, *static_cast<const volatile unsigned long long *>(shared));
}

GPU_FUNCTION void raise_to(unsigned long long *shared, unsigned long long value)
{
    if (value > *static_cast<volatile unsigned long long *>(shared))
        atomicMax(shared, value);
}

// A bitonic network in which all comparisons rise, so that any count will do. order(i, j) puts the
// lesser of two items first.
template <class Index, class Order>
GPU_FUNCTION void sort_together(const Team &team, Index count, Order order)
{
    team.synchronize();
    for (Index half = 1; half < count; half *= 2)
        for (Index stride = half; stride > 0; stride /= 2) {
            GPU_NO_UNROLL
            for (Index pair = team.rank();; pair += team_lanes) {
                const Index i = pair + (pair & -stride);
                const Index j = i ^ (stride == half ? 2 * half - 1 : stride);
                if (i >= count)
                    break;
                if (j < count)
                    order(i, j);
            }
            team.synchronize();
        }
}

template <class T>
GPU_FUNCTION void swap_items(T *items, int64_t i, int64_t j)
{
    const T first = items[i];
    items[i] = items[j];
    items[j] = first;
}

} // namespace gpu

#endif
