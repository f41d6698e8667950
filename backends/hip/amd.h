// Device intrinsics of AMD cards. A wavefront of 32 or 64 lanes runs in lockstep and needs no mask,
// and nothing here depends on which of the two widths is being compiled.
#ifndef EW_HIP_AMD_H
#define EW_HIP_AMD_H

#include "gpu/device/qualifiers.h"

#define GPU_BOUNDS(threads, blocks) __launch_bounds__(threads)
#define GPU_IN_PLACE

namespace vendor {

struct LaneMask {};

GPU_FUNCTION LaneMask lane_mask(int /*size*/)
{
    return {};
}

GPU_FUNCTION LaneMask all_lanes()
{
    return {};
}

GPU_FUNCTION int lane_shuffle(LaneMask /*mask*/, int word, int rank, int size)
{
    return __shfl(word, rank, size);
}

GPU_FUNCTION uint32_t lane_votes(LaneMask /*mask*/, bool yes)
{
    return static_cast<uint32_t>(__ballot(yes) >> (__lane_id() & 32));
}

GPU_FUNCTION void lane_synchronize(LaneMask /*mask*/)
{
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
    __builtin_amdgcn_wave_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

template <class Word>
GPU_FUNCTION Word load_constant(const Word *from)
{
    return *from;
}

template <class Word>
GPU_FUNCTION Word load_once(const Word *from)
{
    return *from;
}

GPU_FUNCTION void prefetch(const void * /*from*/) {}

constexpr bool reduces_warps = false;
GPU_FUNCTION int warp_max(int value)
{
    return value;
}

template <class T>
GPU_FUNCTION T computed_once(T value)
{
    return value;
}

GPU_FUNCTION void before_arrival()
{
    __threadfence();
}

// Every arrival has been counted when the last one resets the counter.
GPU_FUNCTION uint32_t arrive(uint32_t *counter, uint32_t last)
{
    const uint32_t before = atomicAdd(counter, 1U);
    if (before == last)
        atomicExch(counter, 0U);
    return before;
}

GPU_FUNCTION void after_arrival()
{
    __threadfence();
}

template <class Word>
GPU_FUNCTION Word load_arrived(const Word *from)
{
    return *from;
}

GPU_FUNCTION float f16_to_float(uint16_t half)
{
    return static_cast<float>(__builtin_bit_cast(_Float16, half));
}

GPU_FUNCTION uint16_t float_to_f16(float value)
{
    return __builtin_bit_cast(uint16_t, static_cast<_Float16>(value));
}

constexpr bool rounds_pairs = false;
template <ew_dtype Dtype>
uint32_t round_pair(float low, float high);

template <class R>
GPU_FUNCTION R small_inverse(R value)
{
    return 1 / value;
}

template <class R>
GPU_FUNCTION R max_or_nan(R a, R b)
{
    return b > a || b != b ? b : a;
}

} // namespace vendor

#endif
