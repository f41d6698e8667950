#include "reference.h"

#include <math.h>

static int fraction_bits(ew_dtype dtype)
{
    return dtype == EW_F16 ? 10 : dtype == EW_BF16 ? 7 : dtype == EW_F32 ? 23 : 52;
}

static int exponent_bias(ew_dtype dtype)
{
    return dtype == EW_F16 ? 15 : 127;
}

/* Of a finite value; subnormals share that of the smallest normal number. */
static int exponent_of(ew_dtype dtype, double value)
{
    const int least = 1 - exponent_bias(dtype);
    return value == 0 || ilogb(value) < least ? least : ilogb(value);
}

double reference_unit(ew_dtype dtype)
{
    return dtype == EW_I32 || dtype == EW_I64 ? 0 : ldexp(1, -fraction_bits(dtype) - 1);
}

double reference_round(ew_dtype dtype, double value)
{
    if (dtype != EW_F16 && dtype != EW_BF16)
        return dtype == EW_F32 ? (float)value : value;
    if (!isfinite(value))
        return value;
    const int step = exponent_of(dtype, value) - fraction_bits(dtype);
    const double rounded = ldexp(nearbyint(ldexp(value, -step)), step);
    return exponent_of(dtype, rounded) > exponent_bias(dtype) ? copysign(INFINITY, value) : rounded;
}

static uint16_t encode_half(ew_dtype dtype, double value)
{
    const int bits = dtype == EW_F16 ? 10 : 7;
    const int sign = signbit(value) ? 0x8000 : 0;
    const double size = fabs(reference_round(dtype, value));
    if (!isfinite(size))
        return (uint16_t)(sign | (isnan(size) ? 0x7fff : 0x7fff >> bits << bits));
    const int exponent = exponent_of(dtype, size);
    return (uint16_t)(sign | (((exponent + exponent_bias(dtype) - 1) << bits) +
                              (int)ldexp(size, bits - exponent)));
}

static double decode_half(ew_dtype dtype, uint16_t half)
{
    const int bits = dtype == EW_F16 ? 10 : 7;
    const int field = (half & 0x7fff) >> bits;
    const int fraction = half & ((1 << bits) - 1);
    double size = ldexp(fraction + (field ? 1 << bits : 0),
                        (field ? field : 1) - exponent_bias(dtype) - bits);
    if (field == 0x7fff >> bits)
        size = fraction ? NAN : INFINITY;
    return half & 0x8000 ? -size : size;
}

void reference_encode(ew_dtype dtype, double value, void *element)
{
    if (dtype == EW_F32)
        *(float *)element = (float)value;
    else if (dtype == EW_F64)
        *(double *)element = value;
    else if (dtype == EW_I32)
        *(int32_t *)element = (int32_t)value;
    else if (dtype == EW_I64)
        *(int64_t *)element = (int64_t)value;
    else
        *(uint16_t *)element = encode_half(dtype, value);
}

double reference_decode(ew_dtype dtype, const void *element)
{
    if (dtype == EW_F32)
        return *(const float *)element;
    if (dtype == EW_F64)
        return *(const double *)element;
    if (dtype == EW_I32)
        return *(const int32_t *)element;
    return dtype == EW_I64 ? (double)*(const int64_t *)element
                           : decode_half(dtype, *(const uint16_t *)element);
}
