/* Conversions between f32 and the two 16-bit formats in plain C, rounding to nearest even. */
#ifndef EW_COMMON_HALF_H
#define EW_COMMON_HALF_H

#include "common/portable.h"

PORTABLE_FUNCTION uint32_t float_bits(float value)
{
    uint32_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

PORTABLE_FUNCTION float bits_float(uint32_t bits)
{
    float value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

PORTABLE_FUNCTION float bf16_to_float(uint16_t half)
{
    return bits_float((uint32_t)half << 16);
}

PORTABLE_FUNCTION uint16_t float_to_bf16(float value)
{
    const uint32_t bits = float_bits(value);
    return (uint16_t)(value != value ? bits >> 16 | 0x40
                                     : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

PORTABLE_FUNCTION float f16_to_float(uint16_t half)
{
    const uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    const uint32_t size = half & 0x7fffU;
    const uint32_t subnormal = float_bits((float)(int32_t)size * 0x1p-24F);
    const uint32_t bias = size >= 0x7c00 ? 255 - 31 : 127 - 15;
    return bits_float(sign | (size < 0x400 ? subnormal : (size << 13) + (bias << 23)));
}

PORTABLE_FUNCTION uint16_t float_to_f16(float value)
{
    const uint32_t sign = float_bits(value) >> 16 & 0x8000;
    const uint32_t size = float_bits(value) & 0x7fffffff;
    if (size >= float_bits(0x1p16F))
        return (uint16_t)(sign | (value != value ? 0x7e00 : 0x7c00));
    /* Floats from 0.5 up are 2^-24 apart, like subnormal halves, so this sum does the rounding. */
    if (size < float_bits(0x1p-14F))
        return (uint16_t)(sign | (float_bits(bits_float(size) + 0.5F) - float_bits(0.5F)));
    return (uint16_t)(sign | (size - ((127U - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13);
}

/* Narrows with an odd last bit whenever that loses anything, so that rounding the result to a half
 * gives what rounding the double would. */
PORTABLE_FUNCTION float double_to_odd_float(double value)
{
    const float nearest = (float)value;
    if ((double)nearest == value || value != value)
        return nearest;
    const int too_large = value > 0 ? nearest > value : nearest < value;
    return bits_float((float_bits(nearest) - (uint32_t)too_large) | 1);
}

#endif
