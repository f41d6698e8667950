/* From a caller's tensors to what a backend takes, and back. */
#include "runtime/call.h"
#include "runtime/transfer.h"

static ew_status check_device(const ew_context *context, const char *name, const ew_tensor *t,
                              int use)
{
    if (device_equal(t->device, context->device->info.device) ||
        (context->gpu && device_equal(t->device, context->gpu->info.device)) ||
        ((use & USE_HOST) && t->device.type == EW_DEVICE_CPU))
        return EW_OK;
    return FAIL(EW_ERROR_ARGUMENT, "%s is on %s, but the context is on %s", name,
                device_to_text(t->device).text, context->device->name);
}

ew_status call_declare(call *c, const char *name, const ew_tensor *tensor, int use)
{
    if (!tensor)
        return use & USE_OPTIONAL ? EW_OK : error_null(name);
    TRY(tensor_check(name, tensor));
    TRY(check_device(c->context, name, tensor, use));
    if ((use & USE_WRITE) && tensor_overlaps_itself(tensor))
        return FAIL(EW_ERROR_ARGUMENT,
                    "%s is an output, but its elements overlap: shape %s, strides %s", name,
                    shape_to_text(tensor->ndim, tensor->shape).text,
                    shape_to_text(tensor->ndim, tensor->strides).text);
    for (int i = 0; i < c->operand_count; i++) {
        const operand *other = &c->operands[i];
        if (((use | other->use) & USE_WRITE) && tensors_overlap(tensor, other->given))
            return FAIL(EW_ERROR_ARGUMENT, "%s overlaps %s; an output needs memory of its own",
                        name, other->name);
    }
    if (c->operand_count == c->operand_room)
        return FAIL(EW_ERROR_UNSUPPORTED, "%s is one operand too many", name);
    operand *o = &c->operands[c->operand_count++];
    o->name = name;
    o->given = tensor;
    o->use = use;
    o->mirror.data = o->packed.data = NULL;
    return EW_OK;
}

static operand *find(call *c, const ew_tensor *tensor)
{
    operand *o = c->operands;
    while (o->given != tensor && o + 1 < c->operands + c->operand_count)
        o++;
    return o;
}

ew_status call_view(call *c, const ew_tensor *tensor, ew_tensor *view)
{
    *view = *tensor;
    if (device_equal(tensor->device, c->context->compute->info.device) ||
        tensor_elements(tensor) == 0)
        return EW_OK;
    operand *o = find(c, tensor);
    if (!o->mirror.data)
        TRY(mirror_create(c, o->name, tensor, o->use, &o->mirror));
    *view = o->mirror;
    return EW_OK;
}

ew_status call_copy(call *c, ew_tensor to, ew_tensor from)
{
    if (tensor_elements(&to) == 0)
        return EW_OK;
    tensors_merge_axes(&to, &from);
    return c->backend->copy(&c->exec, &to, &from);
}

ew_status call_rows(call *c, const ew_tensor *tensor, ew_rows *rows)
{
    *rows = (ew_rows){0};
    if (!tensor)
        return EW_OK;
    ew_tensor view;
    TRY(call_view(c, tensor, &view));
    operand *o = find(c, tensor);
    if (!o->packed.data && !tensor_rows_are_contiguous(&view) && tensor_elements(&view) > 0) {
        /* An input whose rows are all one row, such as the gradient of a sum, stays one row. */
        const bool repeats = view.strides[0] == 0;
        view.shape[0] = repeats ? 1 : view.shape[0];
        o->packed = ew_dense(NULL, view.device, view.dtype, view.ndim, view.shape);
        o->packed.strides[0] = repeats ? 0 : o->packed.strides[0];
        TRY(call_allocate(c, NULL, tensor_elements(&view), ew_dtype_size(view.dtype),
                          (void *)&o->packed.data));
        if (o->use & USE_READ)
            TRY(call_copy(c, o->packed, view));
    }
    const ew_tensor *bound = o->packed.data ? &o->packed : &view;
    *rows = (ew_rows){bound->data, bound->shape[0] > 1 ? bound->strides[0] : 0, bound->dtype};
    return EW_OK;
}

ew_status call_store(call *c, const ew_tensor *output, const void *data, ew_dtype dtype)
{
    if (!output)
        return EW_OK;
    ew_tensor view;
    TRY(call_view(c, output, &view));
    return call_copy(c, view, ew_dense(data, view.device, dtype, view.ndim, view.shape));
}

ew_status call_write_back(call *c)
{
    for (int i = 0; i < c->operand_count; i++) {
        const operand *o = &c->operands[i];
        if (!(o->use & USE_WRITE))
            continue;
        const ew_tensor *result = o->mirror.data ? &o->mirror : o->given;
        if (o->packed.data)
            TRY(call_copy(c, *result, o->packed));
        if (c->verdict_count && !(o->use & USE_BUFFER) &&
            device_equal(result->device, c->context->compute->info.device))
            TRY(call_spoil(c, result));
        if (o->mirror.data)
            TRY(transfer(c, o->name, *o->given, o->mirror));
    }
    return EW_OK;
}
