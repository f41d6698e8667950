/* A program's functions on vectors. In f32 they are series; f64 and scalars take the C library's.
 */
#ifndef EW_CPU_FUNCTIONS_H
#define EW_CPU_FUNCTIONS_H

#include "cpu/device/simd.h"

#include <float.h>

#define EACH_LANE(v, value)             \
    do {                                \
        for (int i = 0; i < LANES; i++) \
            LANE(v, i) = (real)(value); \
    } while (0)

ALWAYS_INLINE vec vec_from_bits(ivec bits)
{
    vec v;
    memcpy(&v, &bits, sizeof v);
    return v;
}

ALWAYS_INLINE vec vec_truth(ivec mask)
{
    return vec_from_bits(mask & vec_bits(vec_all(1)));
}

ALWAYS_INLINE vec vec_larger(vec a, vec b)
{
    return vec_select(MASK(b > a) | MASK(b != b), b, a);
}

#if defined(TMPL_F64) || !TMPL_BYTES

#define FROM_LIBRARY(name)              \
    ALWAYS_INLINE vec vec_##name(vec x) \
    {                                   \
        EACH_LANE(x, name(LANE(x, i))); \
        return x;                       \
    }
FROM_LIBRARY(expm1)
FROM_LIBRARY(log)
FROM_LIBRARY(log1p)
FROM_LIBRARY(sin)
FROM_LIBRARY(cos)
FROM_LIBRARY(tanh)
FROM_LIBRARY(erf)

#else

ALWAYS_INLINE vec with_sign_of(vec size, vec x)
{
    return vec_from_bits(vec_bits(size) | (vec_bits(x) & INT32_MIN));
}

ALWAYS_INLINE vec vec_expm1(vec x)
{
    vec series = vec_all(1);
    UNROLLED
    for (int k = 9; k > 1; k--)
        series = 1 + series * x * (1.0F / (float)k);
    return vec_select(vec_abs(x) < 0.5F, x * series, vec_exp(x) - 1);
}

/* x is 2^n m with m near 1, and log m = 2 atanh s, where s = (m - 1) / (m + 1). */
ALWAYS_INLINE vec vec_log(vec x)
{
    const ivec is_tiny = x < FLT_MIN;
    const ivec bits = vec_bits(vec_select(is_tiny, x * 0x1p24F, x)) & INT32_MAX;
    const ivec n = (bits - 0x3f3504f3) >> 23;
    const vec m = vec_from_bits(bits - n * (1 << 23));
    const vec s = (m - 1) / (m + 1);
    const vec q = s * s;
    const vec odd = 2 * s + s * q * (2.0F / 3 + q * (2.0F / 5 + q * (2.0F / 7 + q * (2.0F / 9))));
    const vec result = __builtin_convertvector(n - (is_tiny & 24), vec) * 0.69314718F + odd;
    const vec otherwise =
        vec_select(x == 0, vec_all(-INFINITY), vec_select(x < 0, vec_all(NAN), x));
    return vec_select((x > 0) & (x < INFINITY), result, otherwise);
}

/* The quotient makes up for what rounding took from 1 + x. */
ALWAYS_INLINE vec vec_log1p(vec x)
{
    const vec u = 1 + x;
    return vec_select((u == 1) | (u == INFINITY), x, vec_log(u) * (x / (u - 1)));
}

/* sin(x + quarters pi / 2). Three parts of pi / 2 reduce x exactly enough, unless it is large. */
ALWAYS_INLINE vec shifted_sine(vec x, int quarters)
{
    const vec rounded = x * 0.63661977F + 0x1.8p23F;
    const vec n = rounded - 0x1.8p23F;
    const vec r = x - n * 0x1.92p0F - n * 0x1.fb4p-12F - n * 0x1.4442d2p-24F;
    const ivec quadrant = (vec_bits(rounded) & 3) + quarters;
    vec sine = vec_all(1);
    vec cosine = vec_all(1);
    UNROLLED
    for (int k = 10; k > 0; k -= 2) {
        sine = 1 - sine * (r * r) * (1.0F / (float)(k * (k + 1)));
        cosine = 1 - cosine * (r * r) * (1.0F / (float)(k * (k - 1)));
    }
    vec result = vec_select((quadrant & 1) == 1, cosine, r * sine);
    result = vec_select((quadrant & 2) == 2, -result, result);
    if (vec_has_nan(vec_from_bits(vec_abs(x) > 4096)))
        EACH_LANE(result, fabsf(x[i]) <= 4096 ? result[i] : quarters ? cosf(x[i]) : sinf(x[i]));
    return result;
}

ALWAYS_INLINE vec vec_sin(vec x)
{
    return shifted_sine(x, 0);
}

ALWAYS_INLINE vec vec_cos(vec x)
{
    return shifted_sine(x, 1);
}

ALWAYS_INLINE vec vec_tanh(vec x)
{
    const vec e = vec_expm1(-2 * vec_abs(x));
    return with_sign_of(vec_abs(e / (e + 2)), x);
}

/* Taylor's series below 1, and from there Abramowitz and Stegun's 7.1.26. */
ALWAYS_INLINE vec vec_erf(vec x)
{
    const vec size = vec_abs(x);
    vec series = vec_all(1.0F / 21);
    UNROLLED
    for (int k = 9; k >= 0; k--)
        series = 1.0F / (float)(2 * k + 1) - series * (x * x) * (1.0F / (float)(k + 1));
    const vec t = 1 / (1 + 0.3275911F * size);
    const vec tail =
        t * (0.254829592F +
             t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F))));
    return with_sign_of(
        vec_select(size < 1, 1.12837917F * size * series, 1 - tail * vec_exp(-x * x)), x);
}

#endif

ALWAYS_INLINE vec vec_apply(ew_opcode op, vec a, vec b, vec c)
{
    switch (op) {
    case EW_DO_NEG:
        return -a;
    case EW_DO_ABS:
        return vec_abs(a);
    case EW_DO_EXP:
        return vec_exp(a);
    case EW_DO_EXPM1:
        return vec_expm1(a);
    case EW_DO_LOG:
        return vec_log(a);
    case EW_DO_LOG1P:
        return vec_log1p(a);
    case EW_DO_SQRT:
        EACH_LANE(a, _Generic((real)0, float: sqrtf, double: sqrt)(LANE(a, i)));
        return a;
    case EW_DO_SIN:
        return vec_sin(a);
    case EW_DO_COS:
        return vec_cos(a);
    case EW_DO_TANH:
        return vec_tanh(a);
    case EW_DO_SIGMOID:
        return 1 / (1 + vec_exp(-a));
    case EW_DO_ERF:
        return vec_erf(a);
    case EW_DO_FLOOR:
        EACH_LANE(a, floor(LANE(a, i)));
        return a;
    case EW_DO_TO_F16:
        EACH_LANE(a, f16_to_float(float_to_f16((float)LANE(a, i))));
        return a;
    case EW_DO_TO_BF16:
        EACH_LANE(a, bf16_to_float(float_to_bf16((float)LANE(a, i))));
        return a;
    case EW_DO_TO_F32:
        EACH_LANE(a, (float)LANE(a, i));
        return a;
    case EW_DO_ADD:
        return a + b;
    case EW_DO_SUB:
        return a - b;
    case EW_DO_MUL:
        return a * b;
    case EW_DO_DIV:
        return a / b;
    case EW_DO_POW:
        EACH_LANE(a, _Generic((real)0, float: powf, double: pow)(LANE(a, i), LANE(b, i)));
        return a;
    case EW_DO_MAXIMUM:
        return vec_larger(a, b);
    case EW_DO_MINIMUM:
        return -vec_larger(-a, -b);
    case EW_DO_LESS:
        return vec_truth(MASK(a < b));
    case EW_DO_AT_MOST:
        return vec_truth(MASK(a <= b));
    case EW_DO_EQUAL:
        return vec_truth(MASK(a == b));
    case EW_DO_WHERE:
        return vec_select(MASK(a != 0), b, c);
    default:
        return vec_fma(a, b, c);
    }
}

#endif
