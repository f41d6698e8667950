// Device intrinsics of NVIDIA cards. Each follows the architecture being compiled for.
#ifndef EW_CUDA_NVIDIA_H
#define EW_CUDA_NVIDIA_H

#include "gpu/device/qualifiers.h"

// A Turing multiprocessor holds only 1,024 threads.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 750
#define GPU_BOUNDS(threads, blocks) \
    __launch_bounds__(threads, (threads) * (blocks) > 1024 ? 1024 / (threads) : (blocks))
#else
#define GPU_BOUNDS(threads, blocks) __launch_bounds__(threads, blocks)
#endif

// A kernel's argument that is indexed at run time would be copied for each thread.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
#define GPU_IN_PLACE __grid_constant__
#else
#define GPU_IN_PLACE
#endif

namespace vendor {

using LaneMask = unsigned;

// The lanes of this thread's aligned group of `size`.
GPU_FUNCTION LaneMask lane_mask(int size)
{
    return ~0U >> (32 - size) << (threadIdx.x & (32U - size));
}

GPU_FUNCTION LaneMask all_lanes()
{
    return ~0U;
}

GPU_FUNCTION int lane_shuffle(LaneMask mask, int word, int rank, int size)
{
    return __shfl_sync(mask, word, rank, size);
}

GPU_FUNCTION uint32_t lane_votes(LaneMask mask, bool yes)
{
    return __ballot_sync(mask, yes);
}

GPU_FUNCTION void lane_synchronize(LaneMask mask)
{
    __syncwarp(mask);
}

template <class Word>
GPU_FUNCTION Word load_constant(const Word *from)
{
    return __ldg(from);
}

// Likewise, and the caches give it up first.
template <class Word>
GPU_FUNCTION Word load_once(const Word *from)
{
    return __ldcs(from);
}

GPU_FUNCTION void prefetch(const void *from)
{
    asm volatile("prefetch.global.L2 [%0];" ::"l"(from));
}

// Keeps a value in a register. Short of those, nvcc would work it out again in each round of a
// loop.
template <class T>
GPU_FUNCTION T computed_once(T value)
{
    if constexpr (sizeof(T) == 8) // NOLINT(bugprone-branch-clone,bugprone-sizeof-expression)
        asm("" : "+l"(value));
    else
        asm("" : "+r"(value));
    return value;
}

// Together these publish a team's stores and count up, from `last` back to 0. A full fence also
// empties the L1 cache, so from Volta on the increment itself releases the stores.
GPU_FUNCTION void before_arrival()
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
    __threadfence();
#endif
}

GPU_FUNCTION uint32_t arrive(uint32_t *counter, uint32_t last)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
    uint32_t before;
    asm volatile("atom.release.gpu.inc.u32 %0, [%1], %2;"
                 : "=r"(before)
                 : "l"(counter), "r"(last)
                 : "memory");
    return before;
#else
    return atomicInc(counter, last);
#endif
}

// Only the last arrival acquires, for the same reason. With the increment that it has just made,
// this fence is PTX's acquire pattern.
GPU_FUNCTION void after_arrival()
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 700
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
#else
    __threadfence();
#endif
}

// Partial results are read once, so they stay out of the L1 cache.
template <class Word>
GPU_FUNCTION Word load_arrived(const Word *from)
{
    return __ldcg(from);
}

GPU_FUNCTION float f16_to_float(uint16_t half)
{
    float value;
    asm("{ .reg .f16 h; mov.b16 h, %1; cvt.f32.f16 %0, h; }" : "=f"(value) : "h"(half));
    return value;
}

GPU_FUNCTION uint16_t float_to_f16(float value)
{
    uint16_t half;
    asm("{ .reg .f16 h; cvt.rn.f16.f32 h, %1; mov.b16 %0, h; }" : "=h"(half) : "f"(value));
    return half;
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
constexpr bool rounds_pairs = true;
#else
constexpr bool rounds_pairs = false;
#endif
constexpr bool reduces_warps = rounds_pairs;

// In one instruction, where `reduces_warps`.
GPU_FUNCTION int warp_max(int value)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    value = __reduce_max_sync(all_lanes(), value);
#endif
    return value;
}

// Two halves in one instruction, where `rounds_pairs`.
template <ew_dtype Dtype>
GPU_FUNCTION uint32_t round_pair(float low, float high)
{
    uint32_t pair;
    if constexpr (Dtype == EW_F16) // NOLINT(bugprone-branch-clone): the instructions differ
        asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else
        asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

// Of a number that is 1 or more, to the last bit or the one before it.
template <class R>
GPU_FUNCTION R small_inverse(R value)
{
    if constexpr (sizeof(R) == 4) {
        asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
        return value;
    } else {
        return 1 / value;
    }
}

template <class R>
GPU_FUNCTION R max_or_nan(R a, R b)
{
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if constexpr (sizeof(R) == 4) {
        asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
        return a;
    } else
#endif
        return b > a || b != b ? b : a;
}

} // namespace vendor

#endif
