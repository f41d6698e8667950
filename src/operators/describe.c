/* The pieces from which operators describe their outputs. */
#include "operators/operators.h"

int64_t length_at(const ew_tensor *t, int32_t axis)
{
    const int32_t at = t && axis < 0 ? t->ndim + axis : axis;
    return t && at >= 0 && at < t->ndim ? t->shape[at] : 0;
}

int64_t length_sum(const ew_request *r, int64_t a, int64_t b)
{
    return length_combine(r->symbols, '+', a, b);
}

int64_t length_product(const ew_request *r, int64_t a, int64_t b)
{
    return length_combine(r->symbols, '*', a, b);
}

ew_dtype dtype_of(const ew_tensor *t)
{
    return t ? t->dtype : EW_F32;
}

ew_tensor shaped(ew_dtype dtype, int32_t ndim, const int64_t *shape)
{
    return ew_dense(NULL, ew_cpu(), dtype, ndim, shape);
}

ew_tensor with_rows(const ew_tensor *like, int64_t rows)
{
    ew_tensor t = like && like->ndim > 0 ? *like : shaped(dtype_of(like), 1, &rows);
    t.shape[0] = rows;
    return t;
}

ew_tensor indices(int64_t length)
{
    return shaped(EW_I64, 1, &length);
}

ew_tensor buffer_for(const ew_request *r, ew_graph_sizes sizes, bool typed)
{
    return shaped(EW_I32, 1, (int64_t[]){flat_length(&sizes, typed, r->symbols)});
}

void describe_gradients(const ew_request *r, int64_t wanted, int count, ew_tensor *outputs)
{
    for (int i = 0; i < count; i++)
        if (r->in[i] && wanted >> i & 1)
            outputs[i] = *r->in[i];
}

void describe_spread(const ew_request *r, ew_tensor *outputs)
{
    int last = EW_MAX_ARRAYS - 1;
    while (last > 0 && !r->in[last])
        last--;
    outputs[0] = with_rows(r->in[last], r->sizes[ROWS]);
}
