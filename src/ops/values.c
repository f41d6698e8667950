#include "ops/values.h"

#include <inttypes.h>

ew_status declare_values(call *c, const char *name, const ew_tensor *t, int use, int32_t ndim,
                         const char *axes, const ew_tensor *like)
{
    TRY(call_declare(c, name, t, use));
    TRY(tensor_expect_float(name, t));
    if (like && t->dtype != like->dtype)
        return FAIL(EW_ERROR_ARGUMENT, "%s is %s, but the other values are %s", name,
                    ew_dtype_name(t->dtype), ew_dtype_name(like->dtype));
    if (axes && t->ndim != ndim)
        return FAIL(EW_ERROR_ARGUMENT, "%s has shape %s, but needs %s", name,
                    shape_to_text(t->ndim, t->shape).text, axes);
    return EW_OK;
}

ew_status declare_shaped(call *c, const char *name, const ew_tensor *t, int use, int32_t ndim,
                         const int64_t *shape, const ew_tensor *like)
{
    if (!t)
        return call_declare(c, name, t, use);
    TRY(declare_values(c, name, t, use, ndim, NULL, like));
    return tensor_expect_shape(name, t, ndim, shape);
}

ew_status check_sides(int64_t depth, int64_t width)
{
    if (depth <= INT32_MAX && width <= INT32_MAX)
        return EW_OK;
    return FAIL(EW_ERROR_UNSUPPORTED,
                "a weight is %" PRId64 " by %" PRId64 ", but neither may be more than %d", depth,
                width, INT32_MAX);
}

ew_status bind_matrices(call *c, const ew_tensor *t, bool is_output, ew_matrices *m)
{
    ew_tensor view;
    TRY(call_view(c, t, &view));
    for (int32_t axis = 0; axis < view.ndim; axis++)
        view.strides[axis] = view.shape[axis] > 1 ? view.strides[axis] : 0;
    const int32_t last = view.ndim - 1;
    const bool by_rows = view.strides[last] == 1 || view.shape[last] <= 1;
    const bool transposed = !by_rows && !is_output && view.strides[last - 1] == 1;
    if (!by_rows && !transposed) {
        ew_rows packed;
        TRY(call_rows(c, t, &packed));
        view = ew_dense(packed.data, view.device, view.dtype, view.ndim, view.shape);
        view.strides[0] = packed.stride;
    }
    *m = (ew_matrices){{view.data, view.strides[transposed ? last : last - 1], view.dtype},
                       view.ndim > 2 ? view.strides[0] : 0,
                       view.ndim > 3 ? view.strides[1] : 0,
                       transposed};
    return EW_OK;
}
