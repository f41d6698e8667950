// Element types, and vectors of them that move in one instruction.
#ifndef EW_GPU_NUMERIC_H
#define EW_GPU_NUMERIC_H

#include "gpu/gpu.h"

#include "common/convert.h"

#include <type_traits>

namespace gpu {

struct F16 {
    uint16_t bits;
};

struct BF16 {
    uint16_t bits;
};

template <class T>
constexpr ew_dtype dtype_of = std::is_same_v<T, F16>      ? EW_F16
                              : std::is_same_v<T, BF16>   ? EW_BF16
                              : std::is_same_v<T, double> ? EW_F64
                                                          : EW_F32;

// The type that arithmetic on T is done in.
template <class T>
using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

template <class T>
GPU_FUNCTION Real<T> widen(T value)
{
    if constexpr (std::is_same_v<T, F16>)
        return vendor::f16_to_float(value.bits);
    else if constexpr (std::is_same_v<T, BF16>)
        return bf16_to_float(value.bits);
    else
        return value;
}

template <class T>
GPU_FUNCTION T narrow(Real<T> value)
{
    if constexpr (std::is_same_v<T, F16>)
        return {vendor::float_to_f16(value)};
    else if constexpr (std::is_same_v<T, BF16>)
        return {float_to_bf16(value)};
    else
        return value;
}

template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Vector {
    T at[N];
};

template <size_t Bytes>
using WordOf = std::conditional_t<
    Bytes == 2, unsigned short,
    std::conditional_t<Bytes == 4, unsigned, std::conditional_t<Bytes == 8, uint2, uint4>>>;

// Loads memory that no thread of this launch writes.
template <class T>
GPU_FUNCTION T load_constant(const T *from)
{
    using Word = WordOf<sizeof(T)>;
    static_assert(sizeof(Word) == sizeof(T));
    const Word word = vendor::load_constant(reinterpret_cast<const Word *>(from));
    T value;
    __builtin_memcpy(&value, &word, sizeof value);
    return value;
}

// Loads what other blocks of this launch stored before they arrived.
template <class T>
GPU_FUNCTION T load_arrived(const T *from)
{
    using Word = WordOf<alignof(T)>;
    Word words[sizeof(T) / sizeof(Word)];
    GPU_UNROLL
    for (unsigned i = 0; i < sizeof(T) / sizeof(Word); i++)
        words[i] = vendor::load_arrived(reinterpret_cast<const Word *>(from) + i);
    T value;
    __builtin_memcpy(&value, words, sizeof value);
    return value;
}

template <class R, int N>
GPU_FUNCTION Vector<R, N> filled(R value)
{
    Vector<R, N> v;
    GPU_UNROLL
    for (R &element : v.at)
        element = value;
    return v;
}

// Bit i says whether element i is `wanted`.
template <class Id, int N, class Wanted>
GPU_FUNCTION unsigned matches(const Vector<Id, N> &ids, Wanted wanted)
{
    unsigned bits = 0;
    GPU_UNROLL
    for (int i = 0; i < N; i++)
        bits |= ids.at[i] == wanted ? 1U << i : 0;
    return bits;
}

// The widest vector of T whose 32-bit winners also move in one instruction.
template <class T>
constexpr int won_width = sizeof(T) == 8 ? 2 : 4;

// Both take rows that hold either T or, beside halves, floats.
template <class T, int N>
GPU_FUNCTION Vector<Real<T>, N> load_reals(const ew_rows &rows, int64_t at)
{
    if constexpr (sizeof(T) == 2) {
        if (rows.dtype != EW_F32) {
            const auto stored =
                *reinterpret_cast<const Vector<T, N> *>(static_cast<const T *>(rows.data) + at);
            Vector<float, N> reals;
            GPU_UNROLL
            for (int i = 0; i < N; i++)
                reals.at[i] = widen(stored.at[i]);
            return reals;
        }
    }
    return *reinterpret_cast<const Vector<Real<T>, N> *>(static_cast<const Real<T> *>(rows.data) +
                                                         at);
}

template <class T, int N>
GPU_FUNCTION void store_reals(const ew_rows &rows, int64_t at, const Vector<Real<T>, N> &reals)
{
    if constexpr (sizeof(T) == 2) {
        if (rows.dtype != EW_F32) {
            Vector<T, N> stored;
            if constexpr (vendor::rounds_pairs && N > 1) {
                uint32_t pairs[N / 2];
                GPU_UNROLL
                for (int i = 0; i < N; i += 2)
                    pairs[i / 2] = vendor::round_pair<dtype_of<T>>(reals.at[i], reals.at[i + 1]);
                __builtin_memcpy(&stored, pairs, sizeof stored);
            } else {
                GPU_UNROLL
                for (int i = 0; i < N; i++)
                    stored.at[i] = narrow<T>(reals.at[i]);
            }
            *reinterpret_cast<Vector<T, N> *>(static_cast<T *>(rows.data) + at) = stored;
            return;
        }
    }
    *reinterpret_cast<Vector<Real<T>, N> *>(static_cast<Real<T> *>(rows.data) + at) = reals;
}

// The most elements, up to a power of two `limit`, that runs of `length` in these rows move in.
inline int aligned_elements(const ew_rows &rows, int64_t length, int limit)
{
    const uint64_t bits =
        reinterpret_cast<uintptr_t>(rows.data) / static_cast<uint64_t>(dtype_bytes(rows.dtype)) |
        static_cast<uint64_t>(rows.stride | length | limit);
    return static_cast<int>(bits & (~bits + 1));
}

template <class T>
int widest_vector(const ew_exec *exec)
{
    const int forced = exec->tuning.vector_bytes;
    return static_cast<int>(
        max64((forced > 0 && forced < 16 ? forced : 16) / static_cast<int>(sizeof(T)), 1));
}

template <class T>
struct Type {
    using type = T;
};

// Calls body(Type<T>()) for the type of a floating-point dtype.
template <class Body>
ew_status with_type(ew_dtype dtype, Body body)
{
    switch (dtype) {
    case EW_F64:
        return body(Type<double>());
    case EW_F16:
        return body(Type<F16>());
    case EW_BF16:
        return body(Type<BF16>());
    default:
        return body(Type<float>());
    }
}

} // namespace gpu

#endif
