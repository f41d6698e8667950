#include "runtime/tensor.h"

#include "runtime/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Beyond any address space, and small enough that sums and differences of extents stay exact. */
#define LARGEST_EXTENT (INT64_C(1) << 59)

size_t ew_dtype_size(ew_dtype dtype)
{
    static const size_t sizes[] = {0, 4, 8, 2, 2, 4, 8};
    return (size_t)dtype <= EW_I64 ? sizes[dtype] : 0;
}

const char *ew_dtype_name(ew_dtype dtype)
{
    static const char *const names[] = {"unknown", "f32", "f64", "f16", "bf16", "i32", "i64"};
    return names[(size_t)dtype <= EW_I64 ? dtype : 0];
}

ew_tensor ew_dense(const void *data, ew_device device, ew_dtype dtype, int32_t ndim,
                   const int64_t *shape)
{
    ew_tensor t = {(void *)data, device, dtype, shape || ndim == 0 ? ndim : -1, {0}, {0}};
    uint64_t stride = 1;
    for (int32_t axis = t.ndim - 1; axis >= 0 && axis < EW_MAX_DIMS && shape; axis--) {
        t.shape[axis] = shape[axis];
        t.strides[axis] = (int64_t)stride;
        stride *= (uint64_t)shape[axis];
    }
    return t;
}

ew_tensor ew_vector(const void *data, ew_device device, ew_dtype dtype, int64_t length)
{
    return ew_dense(data, device, dtype, 1, &length);
}

ew_tensor ew_matrix(const void *data, ew_device device, ew_dtype dtype, int64_t rows,
                    int64_t columns)
{
    return ew_dense(data, device, dtype, 2, (const int64_t[]){rows, columns});
}

shape_text shape_to_text(int32_t ndim, const int64_t *shape)
{
    shape_text s = {"["};
    size_t used = 1;
    for (int32_t axis = 0; axis < ndim; axis++)
        used += (size_t)snprintf(s.text + used, sizeof s.text - used, "%s%" PRId64,
                                 axis ? ", " : "", shape[axis]);
    snprintf(s.text + used, sizeof s.text - used, "]");
    return s;
}

ew_status tensor_check_shape(const char *name, const ew_tensor *t)
{
    int64_t bytes = (int64_t)ew_dtype_size(t->dtype);
    if (bytes == 0)
        return FAIL(EW_ERROR_ARGUMENT, "%s has dtype %d, which is no ew_dtype", name,
                    (int)t->dtype);
    if (t->ndim < 0 || t->ndim > EW_MAX_DIMS)
        return FAIL(EW_ERROR_ARGUMENT, "%s has %d axes, but a tensor has 0 to %d", name, t->ndim,
                    EW_MAX_DIMS);
    for (int32_t axis = 0; axis < t->ndim; axis++) {
        const int64_t length = t->shape[axis];
        if (length < 0)
            return FAIL(EW_ERROR_ARGUMENT, "%s has shape %s, with a negative length", name,
                        shape_to_text(t->ndim, t->shape).text);
        if (__builtin_mul_overflow(bytes, length ? length : 1, &bytes) || bytes > LARGEST_EXTENT)
            return FAIL(EW_ERROR_ARGUMENT, "%s has shape %s, whose size overflows", name,
                        shape_to_text(t->ndim, t->shape).text);
    }
    return EW_OK;
}

ew_status tensor_check(const char *name, const ew_tensor *t)
{
    if (!t)
        return error_null(name);
    TRY(tensor_check_shape(name, t));
    if (tensor_elements(t) == 0)
        return EW_OK;
    const int64_t size = (int64_t)ew_dtype_size(t->dtype);
    if (!t->data)
        return FAIL(EW_ERROR_ARGUMENT, "%s.data is NULL, but its shape is %s", name,
                    shape_to_text(t->ndim, t->shape).text);
    if ((uintptr_t)t->data & (uintptr_t)(size - 1))
        return FAIL(EW_ERROR_ARGUMENT, "%s.data is not aligned to the %" PRId64 " bytes of an %s",
                    name, size, ew_dtype_name(t->dtype));
    for (int32_t axis = 0; axis < t->ndim; axis++) {
        int64_t reach = 0;
        if (__builtin_mul_overflow((t->shape[axis] - 1) * size, t->strides[axis], &reach) ||
            reach > LARGEST_EXTENT / EW_MAX_DIMS || reach < -LARGEST_EXTENT / EW_MAX_DIMS)
            return FAIL(EW_ERROR_ARGUMENT, "%s has strides %s, whose extent overflows", name,
                        shape_to_text(t->ndim, t->strides).text);
    }
    return EW_OK;
}

ew_status tensor_expect_shape(const char *name, const ew_tensor *t, int32_t ndim,
                              const int64_t *shape)
{
    if (t->ndim == ndim && memcmp(t->shape, shape, (size_t)ndim * sizeof *shape) == 0)
        return EW_OK;
    return FAIL(EW_ERROR_ARGUMENT, "%s has shape %s, but must have %s", name,
                shape_to_text(t->ndim, t->shape).text, shape_to_text(ndim, shape).text);
}

ew_status tensor_expect_rows(const char *name, const ew_tensor *t, int64_t rows, const char *what)
{
    if (t->ndim > 0 && t->shape[0] == rows)
        return EW_OK;
    return FAIL(EW_ERROR_ARGUMENT,
                "%s has shape %s, but needs a row for each of the %" PRId64 " %s", name,
                shape_to_text(t->ndim, t->shape).text, rows, what);
}

ew_status tensor_expect_vector(const char *name, const ew_tensor *t, int64_t length,
                               const char *what)
{
    if (t->ndim != 1)
        return FAIL(EW_ERROR_ARGUMENT, "%s has shape %s, but must be a vector", name,
                    shape_to_text(t->ndim, t->shape).text);
    if (what && t->shape[0] != length)
        return FAIL(EW_ERROR_ARGUMENT, "%s has %" PRId64 " elements, but needs %" PRId64 " (%s)",
                    name, t->shape[0], length, what);
    return EW_OK;
}

ew_status tensor_expect_axis(const char *name, const ew_tensor *t)
{
    return t->ndim > 0 ? EW_OK : FAIL(EW_ERROR_ARGUMENT, "%s has no axis, but needs rows", name);
}

ew_status tensor_expect_float(const char *name, const ew_tensor *t)
{
    if (dtype_is_float(t->dtype))
        return EW_OK;
    return FAIL(EW_ERROR_ARGUMENT, "%s is %s, but must be f32, f64, f16 or bf16", name,
                ew_dtype_name(t->dtype));
}

ew_status tensor_expect_integer(const char *name, const ew_tensor *t, int64_t largest)
{
    if (dtype_is_float(t->dtype))
        return FAIL(EW_ERROR_ARGUMENT, "%s is %s, but must be i32 or i64", name,
                    ew_dtype_name(t->dtype));
    if (t->dtype == EW_I32 && largest > INT32_MAX)
        return FAIL(EW_ERROR_ARGUMENT, "%s is i32, but must hold up to %" PRId64 "; use i64", name,
                    largest);
    return EW_OK;
}

int64_t tensor_width(const ew_tensor *t)
{
    int64_t width = 1;
    for (int32_t axis = 1; axis < t->ndim; axis++)
        width *= t->shape[axis];
    return width;
}

int64_t tensor_elements(const ew_tensor *t)
{
    return t->ndim == 0 ? 1 : t->shape[0] * tensor_width(t);
}

bool tensor_rows_are_contiguous(const ew_tensor *t)
{
    int64_t dense = 1;
    for (int32_t axis = t->ndim - 1; axis > 0; axis--) {
        if (t->shape[axis] != 1 && t->strides[axis] != dense)
            return false;
        dense *= t->shape[axis];
    }
    return true;
}

int32_t tensor_axes_by_stride(const ew_tensor *t, int32_t *axes)
{
    int32_t count = 0;
    for (int32_t axis = 0; axis < t->ndim; axis++) {
        if (t->shape[axis] <= 1)
            continue;
        int32_t at = count++;
        for (; at > 0 && llabs(t->strides[axes[at - 1]]) < llabs(t->strides[axis]); at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
    }
    return count;
}

bool tensor_overlaps_itself(const ew_tensor *t)
{
    if (tensor_elements(t) == 0)
        return false;
    int32_t axes[EW_MAX_DIMS];
    int64_t extent = 1;
    for (int32_t i = tensor_axes_by_stride(t, axes) - 1; i >= 0; i--) {
        const int64_t stride = llabs(t->strides[axes[i]]);
        if (stride < extent)
            return true;
        extent += stride * (t->shape[axes[i]] - 1);
    }
    return false;
}

typedef struct byte_range {
    int64_t first, length;
} byte_range;

/* The bytes that a tensor reaches from `origin`, leaving out the axes that step by a multiple of
 * `period` (none if that is 0). */
static byte_range reach(const ew_tensor *t, const void *origin, int64_t period)
{
    const int64_t size = (int64_t)ew_dtype_size(t->dtype);
    byte_range range = {(int64_t)((uintptr_t)t->data - (uintptr_t)origin), size};
    for (int32_t axis = 0; axis < t->ndim; axis++) {
        if (t->shape[axis] == 1 || (period && t->strides[axis] * size % period == 0))
            continue;
        const int64_t step = (t->shape[axis] - 1) * t->strides[axis] * size;
        range.first += step < 0 ? step : 0;
        range.length += llabs(step);
    }
    return range;
}

/* Whether, modulo one of a's strides, the two occupy separate ranges. */
static bool interleave(const ew_tensor *a, const ew_tensor *b)
{
    for (int32_t axis = 0; axis < a->ndim; axis++) {
        const int64_t period =
            a->shape[axis] == 1 ? 0 : llabs(a->strides[axis]) * (int64_t)ew_dtype_size(a->dtype);
        if (period == 0)
            continue;
        const byte_range in_a = reach(a, a->data, period);
        const byte_range in_b = reach(b, a->data, period);
        const int64_t gap = ((in_b.first - in_a.first) % period + period) % period;
        if (gap >= in_a.length && gap + in_b.length <= period)
            return true;
    }
    return false;
}

bool tensors_overlap(const ew_tensor *a, const ew_tensor *b)
{
    if (a->device.type != b->device.type || tensor_elements(a) == 0 || tensor_elements(b) == 0)
        return false;
    const byte_range in_a = reach(a, a->data, 0);
    const byte_range in_b = reach(b, a->data, 0);
    if (in_a.first + in_a.length <= in_b.first || in_b.first + in_b.length <= in_a.first)
        return false;
    return !interleave(a, b) && !interleave(b, a);
}

void tensors_merge_axes(ew_tensor *a, ew_tensor *b)
{
    const ew_tensor old_a = *a;
    const ew_tensor old_b = *b;
    int32_t axes[EW_MAX_DIMS];
    const int32_t count = tensor_axes_by_stride(a, axes);
    int32_t last = 0;
    a->shape[0] = a->strides[0] = b->strides[0] = 1;
    for (int32_t i = 0; i < count; i++) {
        const int64_t length = old_a.shape[axes[i]];
        if (i > 0 && (a->strides[last] != old_a.strides[axes[i]] * length ||
                      b->strides[last] != old_b.strides[axes[i]] * length))
            a->shape[++last] = 1;
        a->shape[last] *= length;
        a->strides[last] = old_a.strides[axes[i]];
        b->strides[last] = old_b.strides[axes[i]];
    }
    a->ndim = b->ndim = last + 1;
    memcpy(b->shape, a->shape, sizeof b->shape);
}
