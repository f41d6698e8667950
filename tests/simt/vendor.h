// The shared GPU code on the emulator.
#ifndef SIMT_VENDOR_H
#define SIMT_VENDOR_H

#include "simt.h"

#include "common/half.h"

#include <algorithm>
#include <array>

#define GPU(name) simt##name
#define GPU_KERNEL
#define GPU_FUNCTION inline
#define GPU_LAMBDA
#define GPU_SHARED static
#define GPU_BOUNDS(threads, blocks)
#define GPU_IN_PLACE
#define GPU_UNROLL
#define GPU_UNROLL_BY_FOUR
#define GPU_NO_UNROLL

#define threadIdx simt::position.thread
#define blockIdx simt::position.block
#define blockDim simt::position.block_size
#define gridDim simt::position.grid_size

// Aligned as on a GPU, so that UndefinedBehaviorSanitizer sees a misaligned vector load.
struct alignas(8) uint2 {
    unsigned x, y;
};

struct alignas(16) uint4 {
    unsigned x, y, z, w;
};

inline void __syncthreads() // NOLINT(bugprone-reserved-identifier): CUDA's name
{
    simt::barrier();
}

inline void __threadfence() {} // NOLINT(bugprone-reserved-identifier): CUDA's name

inline void __threadfence_system() {} // NOLINT(bugprone-reserved-identifier): CUDA's name

// Time flies, so that a kernel which waits for the host gives up at once.
inline long long clock64()
{
    static long long now;
    return now += 1'000'000'000;
}

inline int __popc(unsigned bits) // NOLINT(bugprone-reserved-identifier): CUDA's name
{
    return __builtin_popcount(bits);
}

template <class T>
T atomicAdd(T *address, T value)
{
    const T before = *address;
    *address += value;
    return before;
}

template <class T>
void atomicMax(T *address, T value)
{
    *address = std::max(*address, value);
}

inline void atomicOr(unsigned *address, unsigned bits)
{
    *address |= bits;
}

inline unsigned long long atomicCAS(unsigned long long *address, unsigned long long expected,
                                    unsigned long long value)
{
    const unsigned long long before = *address;
    *address = before == expected ? value : before;
    return before;
}

namespace vendor {

// What tells the emulator's modules apart; see driver.cpp.
extern const int32_t device_type;
extern const int lanes;
extern const bool has_kernels;

// Here it is threads that cost, so work that saves launches runs only where a test forces it.
constexpr bool launches_are_costly = false;
constexpr bool has_tensor_cores = true;

using LaneMask = uint64_t;

inline int first_lane(int size)
{
    return static_cast<int>(threadIdx.x) & (lanes - size);
}

inline LaneMask lane_mask(int size)
{
    return ~LaneMask{0} >> (64 - size) << first_lane(size);
}

inline LaneMask all_lanes()
{
    return lane_mask(lanes);
}

inline int lane_shuffle(LaneMask mask, int word, int rank, int size)
{
    return simt::exchange(mask, word, first_lane(size) + (rank & (size - 1)));
}

inline uint32_t lane_votes(LaneMask mask, bool yes)
{
    const int rank = static_cast<int>(threadIdx.x) & 31;
    uint32_t votes = uint32_t{yes} << threadIdx.x % 32;
    for (int step = 1; step < 32; step *= 2)
        votes |=
            static_cast<uint32_t>(lane_shuffle(mask, static_cast<int>(votes), rank ^ step, 32));
    return votes;
}

inline void lane_synchronize(LaneMask mask)
{
    simt::exchange(mask, 0, __builtin_ctzll(mask));
}

template <class Word>
Word load_constant(const Word *from)
{
    return *from;
}

template <class Word>
Word load_once(const Word *from)
{
    return *from;
}

inline void prefetch(const void * /*from*/) {}

constexpr bool reduces_warps = false;
inline int warp_max(int value)
{
    return value;
}

template <class T>
T computed_once(T value)
{
    return value;
}

// Memory is always in order here, so a thread that omits its half of the ordering aborts instead.
enum class Ordering : uint8_t { released, acquired };

inline Ordering &ordering()
{
    static std::array<Ordering, 1024> by_thread;
    return by_thread.at(threadIdx.x);
}

inline void before_arrival()
{
    ordering() = Ordering::released;
}

inline uint32_t arrive(uint32_t *counter, uint32_t last)
{
    simt::require(ordering() == Ordering::released, "an arrival without a release");
    const uint32_t before = *counter;
    *counter = before >= last ? 0 : before + 1;
    return before;
}

inline void after_arrival()
{
    ordering() = Ordering::acquired;
}

template <class Word>
Word load_arrived(const Word *from)
{
    simt::require(ordering() == Ordering::acquired, "a load of what arrived without an acquire");
    return *from;
}

using ::f16_to_float;
using ::float_to_f16;

constexpr bool rounds_pairs = false;
template <ew_dtype Dtype>
uint32_t round_pair(float low, float high);

template <class R>
R small_inverse(R value)
{
    return 1 / value;
}

template <class R>
R max_or_nan(R a, R b)
{
    return b > a || b != b ? b : a;
}

inline simtError_t allocate_mapped(void **memory, size_t bytes)
{
    return simtHostAlloc(memory, bytes);
}

inline simtError_t release_mapped(void *memory)
{
    return simtFreeHost(memory);
}

// The limits are the strictest of both vendors.
template <class... Arguments>
simtError_t launch(void (*kernel)(Arguments...), dim3 grid, unsigned threads, simtStream_t stream,
                   Arguments... arguments)
{
    static_assert((sizeof(Arguments) + ...) <= 4096);
    if (!has_kernels)
        return simtErrorNoKernelImage;
    if (grid.x == 0 || grid.y == 0 || grid.y > 65535 || threads > 1024 ||
        uint64_t{grid.x} * threads > UINT32_MAX)
        return simtErrorInvalidValue;
    return simt::enqueue(
        stream, [=] { simt::run_grid(grid, threads, lanes, [&] { kernel(arguments...); }); });
}

} // namespace vendor

#include "tensor_cores.h"

#endif
