#include "runtime/call.h"
#include "runtime/transfer.h"

/* Whether the two are one run of the same bytes, on opposite sides of the bus. */
static bool is_plain_transfer(ew_tensor to, ew_tensor from)
{
    if (to.dtype != from.dtype || to.device.type == from.device.type || tensor_elements(&to) == 0)
        return false;
    tensors_merge_axes(&to, &from);
    return to.ndim == 1 && to.strides[0] == 1 && from.strides[0] == 1;
}

static ew_status copy(call *c, const ew_tensor *to, const ew_tensor *from)
{
    TRY(call_declare(c, "from", from, USE_READ | USE_HOST));
    TRY(call_declare(c, "to", to, USE_WRITE | USE_HOST));
    TRY(tensor_expect_shape("to", to, from->ndim, from->shape));
    if (dtype_is_float(from->dtype) && !dtype_is_float(to->dtype))
        return FAIL(EW_ERROR_ARGUMENT,
                    "from is %s and to is %s, but floats do not convert to integers",
                    ew_dtype_name(from->dtype), ew_dtype_name(to->dtype));
    if (is_plain_transfer(*to, *from))
        return transfer(c, to->device.type == EW_DEVICE_CPU ? "to" : "from", *to, *from);
    ew_tensor to_view;
    ew_tensor from_view;
    TRY(call_view(c, from, &from_view));
    TRY(call_view(c, to, &to_view));
    return call_copy(c, to_view, from_view);
}

ew_status ew_copy(ew_context *context, const ew_tensor *to, const ew_tensor *from)
{
    RETURN_MEMORY_CALL(context, "copy", copy(&c, to, from));
}
