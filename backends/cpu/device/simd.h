/* Vectors for the templates. Meson defines TMPL_ISA and TMPL_DTYPE, the two parts of a variant's
 * name, and TMPL_BYTES (0 for scalar code) and TMPL_F32, _F64, _F16 or _BF16 to match.
 * TMPL_NARROW is 1 in a variant that needs to be quick only on rows of less than its next vector.
 *
 * `stored` is an element in memory, `real` one in a register, and `vec` holds LANES reals. */
#ifndef EW_CPU_SIMD_H
#define EW_CPU_SIMD_H

#include "common/half.h"

#include <math.h>
#include <string.h>

#if defined(__x86_64__)
#define SIMD_X86 TMPL_BYTES
#define SIMD_NEON 0
#else
#define SIMD_X86 0
#define SIMD_NEON TMPL_BYTES
#endif

/* Reading immintrin.h takes longer than compiling a small template. */
#if SIMD_X86 > 16
#include <immintrin.h>
#elif SIMD_X86
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define TMPL_JOIN(name, isa, dtype) name##_##isa##_##dtype
#define TMPL_EXPAND(name, isa, dtype) TMPL_JOIN(name, isa, dtype)
#define TMPL_NAME(name) TMPL_EXPAND(name, TMPL_ISA, TMPL_DTYPE)

/* These would make unoptimised and sanitized builds several times as slow to compile. */
#if defined(__OPTIMIZE__) && !defined(__SANITIZE_ADDRESS__)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#else
#define ALWAYS_INLINE static inline
#define UNROLLED
#endif

#ifdef TMPL_F64
typedef double real;
typedef int64_t real_bits;
#else
typedef float real;
typedef int32_t real_bits;
#endif

#if defined(TMPL_F16) || defined(TMPL_BF16)
typedef uint16_t stored;
#else
typedef real stored;
#endif

enum { LANES = TMPL_BYTES ? TMPL_BYTES / sizeof(real) : 1 };

/* A scalar is no vector of one lane, which compilers keep in memory. */
#if TMPL_BYTES
typedef real vec __attribute__((vector_size(TMPL_BYTES)));
typedef real_bits ivec __attribute__((vector_size(TMPL_BYTES)));
#define LANE(v, i) ((v)[i])
#define MASK(comparison) ((ivec)(comparison))
#else
typedef real vec;
typedef real_bits ivec;
#define LANE(v, i) (*((void)(i), &(v)))
#define MASK(comparison) (-(ivec)(comparison))
#endif

ALWAYS_INLINE real widen(stored value)
{
#if defined(TMPL_F16) && defined(__aarch64__)
    return vgetq_lane_f32(vcvt_f32_f16(vreinterpret_f16_u16(vdup_n_u16(value))), 0);
#elif defined(TMPL_F16)
    return f16_to_float(value);
#elif defined(TMPL_BF16)
    return bf16_to_float(value);
#else
    return value;
#endif
}

ALWAYS_INLINE stored narrow(real value)
{
#if defined(TMPL_F16)
    return float_to_f16(value);
#elif defined(TMPL_BF16)
    return float_to_bf16(value);
#else
    return value;
#endif
}

/* An element of rows that hold either stored elements or reals. */
ALWAYS_INLINE real load_real(ew_rows rows, int64_t at)
{
    return sizeof(stored) == 2 && rows.dtype == EW_F32 ? ((const real *)rows.data)[at]
                                                       : widen(((const stored *)rows.data)[at]);
}

ALWAYS_INLINE void store_real(ew_rows rows, int64_t at, real value)
{
    if (sizeof(stored) == 2 && rows.dtype == EW_F32)
        ((real *)rows.data)[at] = value;
    else
        ((stored *)rows.data)[at] = narrow(value);
}

ALWAYS_INLINE vec vec_all(real value)
{
    return value - (vec){0};
}

ALWAYS_INLINE ivec vec_bits(vec v)
{
    ivec bits;
    memcpy(&bits, &v, sizeof bits);
    return bits;
}

ALWAYS_INLINE ivec ivec_select(ivec mask, ivec yes, ivec no)
{
    return (mask & yes) | (~mask & no);
}

ALWAYS_INLINE vec vec_select(ivec mask, vec yes, vec no)
{
    const ivec bits = ivec_select(mask, vec_bits(yes), vec_bits(no));
    memcpy(&yes, &bits, sizeof yes);
    return yes;
}

ALWAYS_INLINE vec vec_abs(vec v)
{
    const ivec bits = vec_bits(v) & ~vec_bits(vec_all((real)-0.0));
    memcpy(&v, &bits, sizeof v);
    return v;
}

/* -1, 0 or 1; a NaN stays. */
ALWAYS_INLINE vec vec_sign(vec v)
{
    const ivec one = vec_bits(vec_all(1)) | (vec_bits(v) & vec_bits(vec_all((real)-0.0)));
    const ivec bits = (one & MASK(v != 0)) | MASK(v != v);
    memcpy(&v, &bits, sizeof v);
    return v;
}

ALWAYS_INLINE vec vec_load(const stored *from)
{
    vec v;
#if defined(TMPL_F16) && SIMD_X86 == 64
    v = _mm512_cvtph_ps(_mm256_loadu_si256((const void *)from));
#elif defined(TMPL_F16) && SIMD_X86 == 32
    v = _mm256_cvtph_ps(_mm_loadu_si128((const void *)from));
#elif defined(TMPL_F16) && SIMD_NEON
    v = vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
#elif defined(TMPL_F16) && SIMD_X86
    /* f16_to_float in each lane. */
    const ivec half =
        (ivec)_mm_unpacklo_epi16(_mm_loadl_epi64((const void *)from), _mm_setzero_si128());
    const ivec size = half & 0x7fff;
    const ivec normal = (size << 13) + (112 << 23) + ((size >= 0x7c00) & (112 << 23));
    v = vec_select(size < 0x400, __builtin_convertvector(size, vec) * 0x1p-24F, (vec)normal);
    v = _mm_or_ps(v, (vec)_mm_slli_epi32((__m128i)(half & 0x8000), 16));
#elif defined(TMPL_BF16) && SIMD_X86 == 64
    v = (vec)_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)from)), 16);
#elif defined(TMPL_BF16) && SIMD_X86 == 32
    v = (vec)_mm256_slli_epi32(_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)from)), 16);
#elif defined(TMPL_BF16) && SIMD_X86
    v = (vec)_mm_unpacklo_epi16(_mm_setzero_si128(), _mm_loadl_epi64((const void *)from));
#elif defined(TMPL_BF16) && SIMD_NEON
    v = (vec)vshll_n_u16(vld1_u16(from), 16);
#elif TMPL_BYTES
    memcpy(&v, from, sizeof v);
#else
    v = widen(*from);
#endif
    return v;
}

ALWAYS_INLINE vec reals_load(const real *from)
{
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

ALWAYS_INLINE void reals_store(real *to, vec v)
{
    memcpy(to, &v, sizeof v);
}

/* Of rows that hold either stored elements or reals. */
ALWAYS_INLINE vec either_load(ew_rows rows, int64_t at)
{
    return sizeof(stored) == 2 && rows.dtype == EW_F32 ? reals_load((const real *)rows.data + at)
                                                       : vec_load((const stored *)rows.data + at);
}

/* The lanes whose 32-bit id is `wanted`. */
ALWAYS_INLINE ivec ids_match(const int32_t *from, int32_t wanted)
{
#if TMPL_BYTES
    typedef int32_t ids __attribute__((vector_size(LANES * sizeof(int32_t))));
    ids loaded;
    memcpy(&loaded, from, sizeof loaded);
    return __builtin_convertvector(loaded == wanted, ivec);
#else
    return MASK(*from == wanted);
#endif
}

ALWAYS_INLINE void vec_store(stored *to, vec v)
{
#if defined(TMPL_F16) && SIMD_X86 == 64
    _mm256_storeu_si256((void *)to, _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(TMPL_F16) && SIMD_X86 == 32
    _mm_storeu_si128((void *)to, _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
#elif defined(TMPL_F16) && SIMD_NEON
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(v)));
#elif defined(TMPL_BF16) && TMPL_BYTES
    /* float_to_bf16 in each lane. */
    typedef uint32_t words __attribute__((vector_size(TMPL_BYTES)));
    typedef uint16_t halves __attribute__((vector_size(TMPL_BYTES / 2)));
    const words bits = (words)v;
    const ivec rounded = ivec_select(MASK(v != v), (ivec)(bits >> 16 | 0x40),
                                     (ivec)((bits + 0x7fff + (bits >> 16 & 1)) >> 16));
    const halves packed = __builtin_convertvector(rounded, halves);
    memcpy(to, &packed, sizeof packed);
#elif defined(TMPL_F16) || defined(TMPL_BF16)
    for (int i = 0; i < LANES; i++)
        to[i] = narrow(LANE(v, i));
#else
    memcpy(to, &v, sizeof v);
#endif
}

/* A store that skips the cache, to an address aligned to the vector; then vec_stream_fence. */
ALWAYS_INLINE void vec_stream(stored *to, vec v)
{
#if defined(TMPL_F16) || defined(TMPL_BF16) || !SIMD_X86
    vec_store(to, v);
#elif SIMD_X86 == 64
    _mm512_stream_si512((void *)to, (__m512i)v);
#elif SIMD_X86 == 32
    _mm256_stream_si256((void *)to, (__m256i)v);
#else
    _mm_stream_si128((void *)to, (__m128i)v);
#endif
}

ALWAYS_INLINE void vec_stream_fence(void)
{
#if SIMD_X86
    _mm_sfence();
#endif
}

/* a * b + c, fused wherever it can be. A compiler may fuse in one loop and not in another. */
ALWAYS_INLINE vec vec_fma(vec a, vec b, vec c)
{
#if SIMD_X86 == 64 && defined(TMPL_F64)
    return _mm512_fmadd_pd(a, b, c);
#elif SIMD_X86 == 64
    return _mm512_fmadd_ps(a, b, c);
#elif SIMD_X86 == 32 && defined(TMPL_F64)
    return _mm256_fmadd_pd(a, b, c);
#elif SIMD_X86 == 32
    return _mm256_fmadd_ps(a, b, c);
#elif SIMD_NEON && defined(TMPL_F64)
    return vfmaq_f64(c, a, b);
#elif SIMD_NEON
    return vfmaq_f32(c, a, b);
#elif defined(__FMA__) || defined(__aarch64__)
    for (int lane = 0; lane < LANES; lane++)
        LANE(c, lane) = _Generic((real)0, float: fmaf, double: fma)(LANE(a, lane), LANE(b, lane),
                                                                    LANE(c, lane));
    return c;
#else
    return a * b + c;
#endif
}

/* The larger of each pair. What it gives for a NaN is unspecified. */
ALWAYS_INLINE vec vec_max(vec a, vec b)
{
#if SIMD_X86 == 64 && defined(TMPL_F64)
    return _mm512_max_pd(a, b);
#elif SIMD_X86 == 64
    return _mm512_max_ps(a, b);
#elif SIMD_X86 == 32 && defined(TMPL_F64)
    return _mm256_max_pd(a, b);
#elif SIMD_X86 == 32
    return _mm256_max_ps(a, b);
#elif SIMD_X86 && defined(TMPL_F64)
    return _mm_max_pd(a, b);
#elif SIMD_X86
    return _mm_max_ps(a, b);
#elif SIMD_NEON && defined(TMPL_F64)
    return vmaxq_f64(a, b);
#elif SIMD_NEON
    return vmaxq_f32(a, b);
#else
    return a > b ? a : b;
#endif
}

#if TMPL_BYTES
typedef real part __attribute__((vector_size(16)));

/* The sum of the 16-byte parts. */
ALWAYS_INLINE part vec_fold(vec v)
{
    const union {
        vec whole;
        part parts[TMPL_BYTES / 16];
    } split = {v};
    part sum = split.parts[0];
    UNROLLED
    for (int i = 1; i < TMPL_BYTES / 16; i++)
        sum += split.parts[i];
    return sum;
}
#endif

/* The sum of the lanes. */
ALWAYS_INLINE real vec_total(vec v)
{
#if TMPL_BYTES
    const part sum = vec_fold(v);
#ifdef TMPL_F64
    return sum[0] + sum[1];
#else
    return (sum[0] + sum[2]) + (sum[1] + sum[3]);
#endif
#else
    return v;
#endif
}

/* Four such sums, which share their last steps. */
ALWAYS_INLINE void vec_four_totals(const vec *v, real *totals)
{
#if TMPL_BYTES && !defined(TMPL_F64)
    const part p[] = {vec_fold(v[0]), vec_fold(v[1]), vec_fold(v[2]), vec_fold(v[3])};
    const part low =
        (part){p[0][0], p[0][1], p[1][0], p[1][1]} + (part){p[0][2], p[0][3], p[1][2], p[1][3]};
    const part high =
        (part){p[2][0], p[2][1], p[3][0], p[3][1]} + (part){p[2][2], p[2][3], p[3][2], p[3][3]};
    const part sums =
        (part){low[0], low[2], high[0], high[2]} + (part){low[1], low[3], high[1], high[3]};
    memcpy(totals, &sums, sizeof sums);
#else
    for (int n = 0; n < 4; n++)
        totals[n] = vec_total(v[n]);
#endif
}

/* In f32, 2^n exp(r) with n the integer nearest to x / ln 2, and Taylor's series for the small r.
 * The power comes in two halves, so that overflow and subnormal results are right too. */
ALWAYS_INLINE vec vec_exp(vec x)
{
#if defined(TMPL_F64) || !TMPL_BYTES
    for (int lane = 0; lane < LANES; lane++)
        LANE(x, lane) = (real)exp(LANE(x, lane));
    return x;
#else
    x = vec_select(x < -110, vec_all(-110), vec_select(x > 100, vec_all(100), x));
    const vec rounded = x * 1.442695041F + 0x1.8p23F;
    const vec n = rounded - 0x1.8p23F;
    const vec r = x - n * 0x1.62ep-1F - n * 0x1.0bfbe8p-15F;
    vec series = vec_all(1.0F / 5040);
    UNROLLED
    for (int factorial = 720, k = 6; k >= 0; factorial /= k ? k : 1, k--)
        series = series * r + 1.0F / (float)factorial;
    const ivec power = (vec_bits(rounded) & 0x1ff) - ((vec_bits(rounded) & 0x100) << 1);
    return series * (vec)((((power >> 1) + 127) & 0xff) << 23) *
           (vec)(((power - (power >> 1) + 127) & 0xff) << 23);
#endif
}

/* A bit for each lane of a MASK that is set. */
ALWAYS_INLINE uint32_t ivec_lanes(ivec mask)
{
#if SIMD_X86 == 64 && defined(TMPL_F64)
    return _mm512_movepi64_mask((__m512i)mask);
#elif SIMD_X86 == 64
    return _mm512_movepi32_mask((__m512i)mask);
#elif SIMD_X86 == 32 && defined(TMPL_F64)
    return (uint32_t)_mm256_movemask_pd((vec)mask);
#elif SIMD_X86 == 32
    return (uint32_t)_mm256_movemask_ps((vec)mask);
#elif SIMD_X86 && defined(TMPL_F64)
    return (uint32_t)_mm_movemask_pd((vec)mask);
#elif SIMD_X86
    return (uint32_t)_mm_movemask_ps((vec)mask);
#elif SIMD_NEON && !defined(TMPL_F64)
    return vaddvq_u32((uint32x4_t)(mask & (ivec){1, 2, 4, 8}));
#else
    uint32_t bits = 0;
    for (int lane = 0; lane < LANES; lane++)
        bits |= (uint32_t)(LANE(mask, lane) & 1) << lane;
    return bits;
#endif
}

/* A bit for each of 64 bytes, which are 0 or 255. */
ALWAYS_INLINE uint64_t bytes_to_bits(const uint8_t *bytes)
{
    uint64_t bits = 0;
#if SIMD_X86 == 64
    bits = _mm512_movepi8_mask(_mm512_loadu_si512(bytes));
#elif SIMD_X86 == 32
    for (int at = 0; at < 64; at += 32)
        bits |=
            (uint64_t)(uint32_t)_mm256_movemask_epi8(_mm256_loadu_si256((const void *)(bytes + at)))
            << at;
#elif SIMD_X86
    for (int at = 0; at < 64; at += 16)
        bits |= (uint64_t)_mm_movemask_epi8(_mm_loadu_si128((const void *)(bytes + at))) << at;
#else
    for (int at = 0; at < 64; at += 8) {
        uint64_t word;
        memcpy(&word, bytes + at, sizeof word);
        bits |= (word & UINT64_C(0x8040201008040201)) * UINT64_C(0x0101010101010101) >> 56 << at;
    }
#endif
    return bits;
}

/* The largest lane, of which none is a NaN. */
ALWAYS_INLINE real vec_largest(vec v)
{
#if SIMD_X86 == 64 && defined(TMPL_F64)
    return _mm512_reduce_max_pd(v);
#elif SIMD_X86 == 64
    return _mm512_reduce_max_ps(v);
#else
    real largest = LANE(v, 0);
    for (int lane = 1; lane < LANES; lane++)
        largest = LANE(v, lane) > largest ? LANE(v, lane) : largest;
    return largest;
#endif
}

ALWAYS_INLINE bool vec_has_nan(vec v)
{
    const ivec nan = MASK(v != v);
#if SIMD_X86 == 64
    return _mm512_test_epi32_mask((__m512i)nan, (__m512i)nan) != 0;
#elif SIMD_X86 == 32
    return _mm256_movemask_epi8((__m256i)nan) != 0;
#elif SIMD_X86
    return _mm_movemask_epi8((__m128i)nan) != 0;
#elif SIMD_NEON
    return vmaxvq_u32((uint32x4_t)nan) != 0;
#else
    return nan != 0;
#endif
}

#endif
