// Groups of lanes that work together. No other shared file touches a lane intrinsic.
#ifndef EW_GPU_LANES_H
#define EW_GPU_LANES_H

#include "gpu/gpu.h"

namespace gpu {

// An aligned run of 2^n lanes within a warp. Teams of one warp leave their loops at different
// times, so each has its own mask.
class Team {
public:
    GPU_FUNCTION explicit Team(int size_log2)
        : size_(1 << size_log2), mask_(vendor::lane_mask(size_))
    {
    }

    // For a warp whose teams all shuffle at the same times, which is cheaper.
    static GPU_FUNCTION Team in_step(int size_log2)
    {
        Team team(size_log2);
        team.mask_ = vendor::all_lanes();
        return team;
    }

    GPU_FUNCTION int size() const { return size_; }
    GPU_FUNCTION int rank() const { return static_cast<int>(threadIdx.x) & (size_ - 1); }

    // Also orders the team's memory accesses.
    GPU_FUNCTION void synchronize() const { vendor::lane_synchronize(mask_); }

    // The value that the lane of another rank passes.
    template <class T>
    GPU_FUNCTION T from(int other, T value) const
    {
        static_assert(sizeof(T) % sizeof(int) == 0);
        int words[sizeof(T) / sizeof(int)]; // NOLINT(bugprone-sizeof-expression)
        __builtin_memcpy(words, &value, sizeof value);
        GPU_UNROLL
        for (int &word : words)
            word = vendor::lane_shuffle(mask_, word, other, size_);
        __builtin_memcpy(&value, words, sizeof value);
        return value;
    }

    template <class T>
    GPU_FUNCTION T sum(T value) const
    {
        for (int step = 1; step < size_; step *= 2)
            value += from(rank() ^ step, value);
        return value;
    }

    // For a team of 32 lanes: a bit for each rank that says yes.
    GPU_FUNCTION uint32_t votes(bool yes) const { return vendor::lane_votes(mask_, yes); }

    // For a team of 32 lanes or more, in step. Aligned runs of `apart` lanes pass the same value.
    GPU_FUNCTION int largest(int value, [[maybe_unused]] int apart = 1) const
    {
        if constexpr (vendor::reduces_warps) {
            value = vendor::warp_max(value);
        } else {
            for (int step = apart; step < size_; step *= 2) {
                const int other = from(rank() ^ step, value);
                value = other > value ? other : value;
            }
        }
        return value;
    }

private:
    int size_;
    vendor::LaneMask mask_;
};

} // namespace gpu

#endif
