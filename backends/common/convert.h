/* Single elements of any dtype. */
#ifndef EW_COMMON_CONVERT_H
#define EW_COMMON_CONVERT_H

#include "common/half.h"

PORTABLE_FUNCTION int64_t dtype_bytes(ew_dtype dtype)
{
    if (dtype == EW_F16 || dtype == EW_BF16)
        return 2;
    return dtype == EW_F32 || dtype == EW_I32 ? 4 : 8;
}

PORTABLE_FUNCTION double load_element(const void *data, ew_dtype dtype, int64_t at)
{
    switch (dtype) {
    case EW_F32:
        return ((const float *)data)[at];
    case EW_F64:
        return ((const double *)data)[at];
    case EW_F16:
        return f16_to_float(((const uint16_t *)data)[at]);
    case EW_BF16:
        return bf16_to_float(((const uint16_t *)data)[at]);
    case EW_I32:
        return ((const int32_t *)data)[at];
    default:
        return (double)((const int64_t *)data)[at];
    }
}

/* Converts between two different dtypes, of which the source is an integer if the target is. */
PORTABLE_FUNCTION void convert_element(void *to, ew_dtype to_dtype, int64_t to_at, const void *from,
                                       ew_dtype from_dtype, int64_t from_at)
{
    if (to_dtype == EW_I64) {
        ((int64_t *)to)[to_at] = ((const int32_t *)from)[from_at];
    } else if (to_dtype == EW_I32) {
        const int64_t value = ((const int64_t *)from)[from_at];
        ((int32_t *)to)[to_at] = (int32_t)max64(INT32_MIN, min64(value, INT32_MAX));
    } else if (to_dtype == EW_F64) {
        ((double *)to)[to_at] = load_element(from, from_dtype, from_at);
    } else if (to_dtype == EW_F32) {
        ((float *)to)[to_at] = (float)load_element(from, from_dtype, from_at);
    } else {
        const float odd = double_to_odd_float(load_element(from, from_dtype, from_at));
        ((uint16_t *)to)[to_at] = to_dtype == EW_F16 ? float_to_f16(odd) : float_to_bf16(odd);
    }
}

/* Where the n-th element of a tensor in row-major order is, in elements from its data. */
PORTABLE_FUNCTION int64_t element_offset(const ew_tensor *t, int64_t n)
{
    int64_t offset = 0;
    for (int32_t axis = t->ndim - 1; axis > 0; axis--) {
        offset += n % t->shape[axis] * t->strides[axis];
        n /= t->shape[axis];
    }
    return offset + n * t->strides[0];
}

PORTABLE_FUNCTION int64_t element_count(const ew_tensor *t)
{
    int64_t count = 1;
    for (int32_t axis = 0; axis < t->ndim; axis++)
        count *= t->shape[axis];
    return count;
}

#endif
