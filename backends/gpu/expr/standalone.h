// What a run-time compiler gets for gpu.h and the system's headers, of which it has none. Macros
// keep these names apart from any that it has built in. embed.py puts the vendor's intrinsics next.
#ifndef EW_GPU_EXPR_STANDALONE_H
#define EW_GPU_EXPR_STANDALONE_H

namespace own {

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using i32 = int;
using u32 = unsigned;
using i64 = long;
using u64 = unsigned long;

template <class A, class B>
constexpr bool is_same_v = false;
template <class A>
constexpr bool is_same_v<A, A> = true;

template <bool First, class A, class B>
struct conditional {
    using type = A;
};
template <class A, class B>
struct conditional<false, A, B> {
    using type = B;
};
template <bool First, class A, class B>
using conditional_t = typename conditional<First, A, B>::type;

} // namespace own

#define std own
#define int8_t own::i8
#define uint8_t own::u8
#define int16_t own::i16
#define uint16_t own::u16
#define int32_t own::i32
#define uint32_t own::u32
#define int64_t own::i64
#define uint64_t own::u64
#define uintptr_t own::u64

#undef INFINITY
#undef NAN
#undef NULL
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#define NULL nullptr
#define INT32_MAX 0x7fffffff
#define INT32_MIN (-INT32_MAX - 1)
#define UINT32_MAX 0xffffffffU
#define UINT64_C(value) value##UL

#ifdef __CUDACC_RTC__
#define __builtin_memcpy memcpy
#endif

#endif
