#include "runtime/rows.h"

#include "runtime/transfer.h"

static ew_tensor as_tensor(const call *c, ew_rows rows, int64_t count, int64_t width)
{
    return (ew_tensor){rows.data,      c->context->compute->info.device,
                       rows.dtype,     2,
                       {count, width}, {rows.stride, 1}};
}

ew_rows rows_at(ew_rows rows, int64_t row, int64_t column)
{
    if (rows.data)
        rows.data =
            (char *)rows.data + (row * rows.stride + column) * (int64_t)ew_dtype_size(rows.dtype);
    return rows;
}

ew_status rows_allocate(call *c, ew_dtype dtype, int64_t count, int64_t width, ew_rows *rows)
{
    *rows = (ew_rows){NULL, width, dtype};
    return call_allocate(c, NULL, count, (size_t)width * ew_dtype_size(dtype), (void *)&rows->data);
}

ew_status rows_copy(call *c, ew_rows to, ew_rows from, int64_t count, int64_t width)
{
    return call_copy(c, as_tensor(c, to, count, width), as_tensor(c, from, count, width));
}

static ew_status fill(call *c, ew_tensor view, int64_t value)
{
    ew_tensor one = view;
    one.dtype = EW_I64;
    for (int32_t axis = 0; axis < one.ndim; axis++)
        one.strides[axis] = 0;
    TRY(call_allocate(c, NULL, 1, sizeof value, (void *)&one.data));
    TRY(c->backend->graph->ramp(&c->exec, one.data, 1, value, 0));
    return call_copy(c, view, one);
}

ew_status rows_fill(call *c, ew_rows rows, int64_t count, int64_t width, int64_t value)
{
    if (count == 0 || width == 0)
        return EW_OK;
    if (value == 0 && rows.stride == width)
        return c->backend->device->zero(&c->exec, rows.data,
                                        (size_t)(count * width) * ew_dtype_size(rows.dtype));
    return fill(c, as_tensor(c, rows, count, width), value);
}

ew_status vector_copy(call *c, void *to, ew_dtype to_dtype, const void *from, ew_dtype from_dtype,
                      int64_t count)
{
    const ew_device device = c->context->compute->info.device;
    return call_copy(c, ew_vector(to, device, to_dtype, count),
                     ew_vector(from, device, from_dtype, count));
}

ew_status vector_fetch(call *c, int64_t *to, const int64_t *from, int64_t count, int64_t stride)
{
    const ew_tensor host = ew_vector(to, ew_cpu(), EW_I64, count);
    ew_tensor own = ew_vector(from, c->context->compute->info.device, EW_I64, count);
    own.strides[0] = stride;
    return c->backend->stream ? transfer(c, "a count", host, own) : call_copy(c, host, own);
}

ew_status vector_gather(call *c, void *to, const void *from, ew_dtype dtype, const void *ids,
                        ew_dtype id_dtype, int64_t count)
{
    const ew_gather_job job = {
        ids, id_dtype == EW_I64, count, 1, {(void *)from, 1, dtype}, {to, 1, dtype}, NULL};
    return count > 0 ? c->backend->gather(&c->exec, &job) : EW_OK;
}

bool packing_is_wasteful(const ew_tensor *table, int64_t count)
{
    return count < table->shape[0] / 4 && table->strides[0] != 0 && tensor_elements(table) > 0 &&
           !tensor_rows_are_contiguous(table);
}

ew_status rows_pick(call *c, const ew_tensor *table, const int32_t *ids, int64_t count, ew_rows out)
{
    ew_tensor view;
    TRY(call_view(c, table, &view));
    const ew_gather_job job = {
        .index = ids, .count = count, .width = tensor_width(table), .out = out, .strided = &view};
    return c->backend->gather(&c->exec, &job);
}

ew_status rows_widened(call *c, const ew_tensor *input, ew_rows *rows)
{
    if (!dtype_is_half(input->dtype))
        return call_rows(c, input, rows);
    ew_tensor view;
    TRY(call_view(c, input, &view));
    TRY(rows_allocate(c, EW_F32, view.shape[0], tensor_width(&view), rows));
    return call_copy(c, ew_dense(rows->data, view.device, EW_F32, view.ndim, view.shape), view);
}

ew_status sums_begin(call *c, const ew_tensor *output, ew_rows *sums)
{
    if (output && dtype_is_half(output->dtype))
        return rows_allocate(c, EW_F32, output->shape[0], tensor_width(output), sums);
    return call_rows(c, output, sums);
}

ew_status sums_end(call *c, const ew_tensor *output, ew_rows sums)
{
    return output && output->dtype != sums.dtype ? call_store(c, output, sums.data, sums.dtype)
                                                 : EW_OK;
}

ew_status call_clear(call *c, const ew_tensor *output)
{
    if (!output || tensor_elements(output) == 0)
        return EW_OK;
    ew_tensor view;
    TRY(call_view(c, output, &view));
    return fill(c, view, 0);
}
