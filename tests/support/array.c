#include "support/array.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A large finite number in every float type, and no valid index. */
enum { POISON = 0x7a, GUARD_BYTES = 256 };

const ew_dtype float_dtypes[4] = {EW_F32, EW_F64, EW_F16, EW_BF16};
const ew_dtype index_dtypes[2] = {EW_I32, EW_I64};

/* Sets the strides and the origin, and returns the elements that the allocation needs. */
static int64_t arrange(array *a, arrangement how)
{
    ew_tensor *t = &a->tensor;
    int64_t stride = how == SPACED ? 2 : 1;
    for (int32_t i = 0; i < t->ndim; i++) {
        const int32_t axis = how == TRANSPOSED ? i : t->ndim - 1 - i;
        stride += how == PADDED && axis == 0 ? 16 : 0;
        t->strides[axis] = how == REPEATED && axis == 0 ? 0 : stride;
        if (how == REVERSED && (axis == 0 || axis == t->ndim - 1) && t->shape[axis] > 0) {
            a->origin += (t->shape[axis] - 1) * stride;
            t->strides[axis] = -stride;
        }
        stride *= t->shape[axis] ? t->shape[axis] : 1;
    }
    a->origin += how == SHIFTED;
    return stride + 1;
}

static void free_array(void *object)
{
    const array *a = object;
    ew_free(a->context, a->whole.data);
}

array *array_new(ew_context *context, ew_dtype dtype, arrangement how, int32_t ndim,
                 const int64_t *shape)
{
    const int64_t size = (int64_t)ew_dtype_size(dtype);
    array *a = test_memory(1, sizeof *a);
    *a = (array){ew_dense(NULL, ew_context_device(context), dtype, ndim, shape), context, 1,
                 .origin = GUARD_BYTES / size};
    for (int32_t axis = 0; axis < ndim; axis++)
        a->count *= shape[axis];
    a->values = test_memory(a->count, sizeof *a->values);
    const int64_t words = (arrange(a, how) * size + 2 * (int64_t)GUARD_BYTES + 3) / 4;
    OK(ew_allocate_tensor(context, EW_I32, 1, &words, &a->whole));
    defer(free_array, a);
    a->tensor.data = (char *)a->whole.data + a->origin * size;
    array_poison(a);
    return a;
}

array *matrix_of(ew_context *context, ew_dtype dtype, int64_t width, int64_t count,
                 const double *values)
{
    array *a = width ? array_new(context, dtype, DENSE, SHAPE(count / width, width))
                     : array_new(context, dtype, DENSE, SHAPE(count));
    memcpy(a->values, values, (size_t)count * sizeof *values);
    return array_upload(a);
}

array *array_of(ew_context *context, ew_dtype dtype, int64_t count, const double *values)
{
    return matrix_of(context, dtype, 0, count, values);
}

array *array_of_indices(ew_context *context, ew_dtype dtype, arrangement how, int64_t count,
                        const int64_t *indices)
{
    array *a = array_new(context, dtype, how, SHAPE(count));
    for (int64_t i = 0; i < count; i++)
        a->values[i] = (double)indices[i];
    return array_upload(a);
}

array *array_randomize(array *a, flavour taste)
{
    static const double extremes[] = {INFINITY, -INFINITY, -INFINITY, NAN};
    for (int64_t i = 0; i < a->count; i++) {
        if (taste == SMOOTH)
            a->values[i] = (double)random_below(INT64_C(1) << 53) * 0x1p-52 - 1;
        else
            a->values[i] = taste == EXTREME && random_below(24) == 0
                               ? PICK(extremes)
                               : (double)(random_below(7) - 3);
    }
    return array_upload(a);
}

static char *element(const array *a, char *image, int64_t i)
{
    int64_t offset = a->origin;
    for (int32_t axis = a->tensor.ndim - 1; axis >= 0; axis--) {
        offset += i % a->tensor.shape[axis] * a->tensor.strides[axis];
        i /= a->tensor.shape[axis];
    }
    return image + offset * (int64_t)ew_dtype_size(a->tensor.dtype);
}

static char *poisoned_image(const array *a)
{
    return memset(test_memory(a->whole.shape[0], 4), POISON, (size_t)a->whole.shape[0] * 4);
}

static void send(const array *a, const char *image)
{
    const ew_tensor host = ew_vector(image, ew_cpu(), EW_I32, a->whole.shape[0]);
    OK(ew_copy(a->context, &a->whole, &host));
}

void array_poison(const array *a)
{
    const int scope = scope_open();
    send(a, poisoned_image(a));
    scope_close(scope);
}

array *array_upload(array *a)
{
    const int scope = scope_open();
    char *image = poisoned_image(a);
    for (int64_t i = 0; i < a->count; i++)
        reference_encode(a->tensor.dtype, a->values[i], element(a, image, i));
    for (int64_t i = 0; i < a->count; i++)
        a->values[i] = reference_decode(a->tensor.dtype, element(a, image, i));
    send(a, image);
    scope_close(scope);
    return a;
}

const double *array_download(array *a)
{
    const int scope = scope_open();
    char *image = poisoned_image(a);
    const ew_tensor host = ew_vector(image, ew_cpu(), EW_I32, a->whole.shape[0]);
    OK(ew_copy(a->context, &host, &a->whole));
    for (int64_t i = 0; i < a->count; i++)
        a->values[i] = reference_decode(a->tensor.dtype, element(a, image, i));
    for (int64_t i = 0; i < a->count; i++)
        memset(element(a, image, i), POISON, ew_dtype_size(a->tensor.dtype));
    for (int64_t i = 0; i < a->whole.shape[0] * 4; i++)
        REQUIRE(image[i] == POISON,
                "byte %" PRId64 " of the allocation is outside the tensor, but was written", i);
    scope_close(scope);
    return a->values;
}

void array_expect(const char *file, int line, array *a, int64_t count, const double *wanted,
                  const double *slack)
{
    const ew_dtype dtype = a->tensor.dtype;
    const double *got = array_download(a);
    if (count != a->count)
        fail_at(file, line, "there are %" PRId64 " elements, not %" PRId64, a->count, count);
    for (int64_t i = 0; i < count; i++) {
        const double room = slack && isfinite(wanted[i]) ? slack[i] : 0;
        const bool close = got[i] >= reference_round(dtype, wanted[i] - room) &&
                           got[i] <= reference_round(dtype, wanted[i] + room);
        if (!close && !(isnan(got[i]) && isnan(wanted[i])))
            fail_at(file, line, "element %" PRId64 " is %.17g, not %.17g within %g", i, got[i],
                    wanted[i], room);
    }
}
