#include "runtime/transfer.h"

#include <stdlib.h>

static char *element(const ew_tensor *t, int64_t offset)
{
    return (char *)t->data + offset * (int64_t)ew_dtype_size(t->dtype);
}

/* The same elements, each once, with positive strides. */
static ew_tensor forwards(ew_tensor t)
{
    for (int32_t axis = 0; axis < t.ndim; axis++) {
        if (t.strides[axis] == 0)
            t.shape[axis] = 1;
        if (t.strides[axis] < 0 && t.shape[axis] > 1) {
            t.data = element(&t, (t.shape[axis] - 1) * t.strides[axis]);
            t.strides[axis] = -t.strides[axis];
        }
    }
    return t;
}

/* Takes the innermost axes into one block of runs, and leaves the others in the tensors. */
static ew_transfer take_block(ew_tensor *to, ew_tensor *from)
{
    const size_t size = ew_dtype_size(to->dtype);
    ew_transfer block = {.bytes = size, .height = 1, .to_device = to->device.type != EW_DEVICE_CPU};
    int32_t last = to->ndim - 1;
    if (to->strides[last] == 1 && from->strides[last] == 1)
        block.bytes *= (size_t)to->shape[last--];
    if (last >= 0) {
        block.to_pitch = (size_t)to->strides[last] * size;
        block.from_pitch = (size_t)from->strides[last] * size;
        /* Drivers take pitches from the length of a run up to 2^31 - 1. */
        if (block.to_pitch >= block.bytes && block.from_pitch >= block.bytes &&
            block.to_pitch <= INT32_MAX && block.from_pitch <= INT32_MAX)
            block.height = (size_t)to->shape[last--];
    }
    to->ndim = from->ndim = last + 1;
    return block;
}

static ew_status prepare_transfer(call *c, const char *name)
{
    TRY(call_enter_gpu(c));
    return error_prefix(
        call_may_wait(c, c->context->fallback ? "computing on the CPU" : "a tensor on the host"),
        name);
}

ew_status transfer(call *c, const char *name, ew_tensor to, ew_tensor from)
{
    TRY(prepare_transfer(c, name));
    to = forwards(to);
    from = forwards(from);
    tensors_merge_axes(&to, &from);
    ew_transfer block = take_block(&to, &from);
    c->owes_wait = true;
    const int64_t blocks = tensor_elements(&to);
    for (int64_t i = 0; i < blocks; i++) {
        int64_t to_offset = 0;
        int64_t from_offset = 0;
        int64_t rest = i;
        for (int32_t axis = to.ndim - 1; axis >= 0; axis--) {
            to_offset += rest % to.shape[axis] * to.strides[axis];
            from_offset += rest % to.shape[axis] * from.strides[axis];
            rest /= to.shape[axis];
        }
        block.to = element(&to, to_offset);
        block.from = element(&from, from_offset);
        TRY(c->gpu.device->backend->stream->transfer(&c->gpu.exec, &block));
    }
    return EW_OK;
}

/* Closes the gaps between the elements, keeping the order and signs of the strides. */
static void close_gaps(ew_tensor *t)
{
    int32_t axes[EW_MAX_DIMS];
    int64_t dense = 1;
    for (int32_t i = tensor_axes_by_stride(t, axes) - 1; i >= 0; i--) {
        int64_t *stride = &t->strides[axes[i]];
        if (*stride != 0) {
            *stride = *stride < 0 ? -dense : dense;
            dense *= t->shape[axes[i]];
        }
    }
}

/* The elements from the lowest address to the highest, and how many lie below `data`. */
static int64_t span(const ew_tensor *t, int64_t *below)
{
    int64_t length = 1;
    *below = 0;
    for (int32_t axis = 0; axis < t->ndim; axis++) {
        const int64_t step = (t->shape[axis] - 1) * t->strides[axis];
        length += llabs(step);
        *below += step < 0 ? -step : 0;
    }
    return length;
}

ew_status mirror_create(call *c, const char *name, const ew_tensor *tensor, int use,
                        ew_tensor *mirror)
{
    TRY(prepare_transfer(c, name));
    /* An input with small gaps travels fastest with them. An output's gaps are not ours to write.
     */
    int64_t below = 0;
    const bool with_gaps =
        !(use & USE_WRITE) && span(tensor, &below) / 4 <= tensor_elements(tensor);
    ew_tensor m = *tensor;
    m.device = c->context->compute->info.device;
    if (!with_gaps)
        close_gaps(&m);
    const int64_t length = span(&m, &below);
    TRY(call_allocate(c, NULL, length, ew_dtype_size(m.dtype), (void *)&m.data));
    const ew_tensor whole = ew_vector(m.data, m.device, m.dtype, length);
    m.data = element(&m, below);
    *mirror = m;
    if (!(use & USE_READ))
        return EW_OK;
    if (with_gaps)
        TRY(transfer(c, name, whole,
                     ew_vector(element(tensor, -below), tensor->device, m.dtype, length)));
    else
        TRY(transfer(c, name, m, *tensor));
    return c->backend->stream ? EW_OK : call_wait(c);
}
