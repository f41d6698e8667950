// Element types, and vectors of them that move in one instruction.
#ifndef EW_GPU_NUMERIC_H
#define EW_GPU_NUMERIC_H

#include "gpu/gpu.h"

#include "common/half.h"

#include <type_traits>

namespace gpu {

struct F16 {
    uint16_t bits;
};

struct BF16 {
    uint16_t bits;
};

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

// Loads memory that no thread of this launch writes.
template <class T>
GPU_FUNCTION T load_constant(const T *from)
{
    using Word =
        std::conditional_t<sizeof(T) == 2, unsigned short,
                           std::conditional_t<sizeof(T) == 4, unsigned,
                                              std::conditional_t<sizeof(T) == 8, uint2, uint4>>>;
    static_assert(sizeof(Word) == sizeof(T));
    const Word word = vendor::load_constant(reinterpret_cast<const Word *>(from));
    T value;
    __builtin_memcpy(&value, &word, sizeof value);
    return value;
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
