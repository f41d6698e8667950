/* SpMM, SDDMM, softmax, scatter and gather. `arg` is the bits of the args: 0, 32 or 64. `wanted`
 * has a bit for each input whose gradient is. */
#include "operators/operators.h"

static const char *const message_ops[] = {"mul", "add", "sub", "div", "copy", NULL};
static const char *const edge_ops[] = {"mul", "add", "sub", "div", "copy", "dot", NULL};

/* What the first inputs broadcast to. */
static ew_tensor message_of(const ew_request *r, int count, int64_t rows)
{
    ew_tensor shape = with_rows(NULL, rows);
    bool is_first = true;
    for (int i = 0; i < count; i++) {
        const ew_tensor *t = r->in[i];
        if (t && is_first)
            shape = with_rows(t, rows);
        for (int32_t axis = 1; t && t->ndim == shape.ndim && axis < t->ndim; axis++)
            shape.shape[axis] = shape.shape[axis] == 1 ? t->shape[axis] : shape.shape[axis];
        is_first &= !t;
    }
    return shape;
}

static void describe_reduction(const ew_request *r, int count, int64_t bits, ew_tensor *outputs)
{
    outputs[0] = message_of(r, count, r->sizes[DESTINATIONS]);
    if (bits) {
        outputs[1] = outputs[0];
        outputs[1].dtype = bits == 32 ? EW_I32 : EW_I64;
    }
}

static void describe_spmm(const ew_request *r, ew_tensor *outputs)
{
    describe_reduction(r, 2, r->options[2].integer, outputs);
}

static ew_status spmm(const ew_request *r, ew_task *t)
{
    const ew_spmm_args args = {sizeof args,
                               r->in[0],
                               r->in[1],
                               r->out[0],
                               r->out[1],
                               .reduce = (ew_reduce)r->options[0].integer,
                               .op = (ew_op)r->options[1].integer};
    return ew_spmm(t->context, t->graph, &args);
}

static void describe_spmm_backward(const ew_request *r, ew_tensor *outputs)
{
    describe_gradients(r, r->options[2].integer, 2, outputs);
}

static ew_status spmm_backward(const ew_request *r, ew_task *t)
{
    const ew_spmm_backward_args args = {sizeof args,
                                        r->in[0],
                                        r->in[1],
                                        r->in[2],
                                        r->in[3],
                                        r->out[0],
                                        r->out[1],
                                        (ew_reduce)r->options[0].integer,
                                        (ew_op)r->options[1].integer};
    return ew_spmm_backward(t->context, t->graph, &args);
}

static void describe_sddmm(const ew_request *r, ew_tensor *outputs)
{
    outputs[0] = message_of(r, 3, r->sizes[EDGES]);
    outputs[0].ndim -= r->options[0].integer == EW_OP_DOT && outputs[0].ndim > 1;
}

static ew_status sddmm(const ew_request *r, ew_task *t)
{
    const ew_sddmm_args args = {sizeof args,
                                r->in[0],
                                r->in[1],
                                r->in[2],
                                r->out[0],
                                (ew_op)r->options[0].integer,
                                r->options[1].integer != 0};
    return ew_sddmm(t->context, t->graph, &args);
}

static void describe_sddmm_backward(const ew_request *r, ew_tensor *outputs)
{
    describe_gradients(r, r->options[2].integer, 3, outputs);
}

static ew_status sddmm_backward(const ew_request *r, ew_task *t)
{
    const ew_sddmm_backward_args args = {sizeof args,
                                         r->in[0],
                                         r->in[1],
                                         r->in[2],
                                         r->in[3],
                                         r->out[0],
                                         r->out[1],
                                         r->out[2],
                                         (ew_op)r->options[0].integer,
                                         r->options[1].integer != 0};
    return ew_sddmm_backward(t->context, t->graph, &args);
}

static void describe_like_first(const ew_request *r, ew_tensor *outputs)
{
    outputs[0] = with_rows(r->in[0], length_at(r->in[0], 0));
}

static ew_status softmax(const ew_request *r, ew_task *t)
{
    const ew_softmax_args args = {sizeof args, t->groups, r->sizes[GROUPS],          r->in[0],
                                  r->out[0],   EW_BY_DST, r->options[0].integer != 0};
    return t->graph ? ew_edge_softmax(t->context, t->graph, &args)
                    : ew_segment_softmax(t->context, &args);
}

static ew_status softmax_backward(const ew_request *r, ew_task *t)
{
    const ew_softmax_backward_args args = {
        sizeof args, t->groups, r->sizes[GROUPS], r->in[0],
        r->in[1],    r->out[0], EW_BY_DST,        r->options[0].integer != 0};
    return t->graph ? ew_edge_softmax_backward(t->context, t->graph, &args)
                    : ew_segment_softmax_backward(t->context, &args);
}

static void describe_scatter(const ew_request *r, ew_tensor *outputs)
{
    describe_reduction(r, 1, r->options[1].integer, outputs);
}

static ew_status scatter(const ew_request *r, ew_task *t)
{
    const ew_scatter_args args = {sizeof args, t->groups,
                                  r->in[0],    r->out[0],
                                  r->out[1],   .reduce = (ew_reduce)r->options[0].integer};
    return (t->groups.offsets ? ew_segment_reduce : ew_scatter)(t->context, &args);
}

static ew_status scatter_backward(const ew_request *r, ew_task *t)
{
    const ew_scatter_backward_args args = {
        sizeof args, t->groups, r->in[0],  r->in[1],
        r->in[2],    r->in[3],  r->out[0], .reduce = (ew_reduce)r->options[0].integer};
    return ew_scatter_backward(t->context, &args);
}

static ew_status gather(const ew_request *r, ew_task *t)
{
    return ew_gather(t->context,
                     &(ew_gather_args){sizeof(ew_gather_args), t->groups, r->in[0], r->out[0]});
}

const ew_operator message_operators[] = {
    {"spmm",
     2,
     0,
     describe_spmm,
     spmm,
     {"x", "edge_data"},
     {CHOICE("reduce", edge_reductions), CHOICE("op", message_ops), INTEGER("arg")}},
    {"spmm_backward",
     2,
     0,
     describe_spmm_backward,
     spmm_backward,
     {"x", "edge_data", "arg", "grad_out"},
     {CHOICE("reduce", edge_reductions), CHOICE("op", message_ops), INTEGER("wanted")}},
    {"sddmm",
     1,
     0,
     describe_sddmm,
     sddmm,
     {"x_src", "x_dst", "edge_data"},
     {CHOICE("op", edge_ops), INTEGER("swap")}},
    {"sddmm_backward",
     3,
     0,
     describe_sddmm_backward,
     sddmm_backward,
     {"x_src", "x_dst", "edge_data", "grad_out"},
     {CHOICE("op", edge_ops), INTEGER("swap"), INTEGER("wanted")}},
    {"softmax", 1, 0, describe_like_first, softmax, {"x"}, {INTEGER("log")}},
    {"softmax_backward",
     1,
     0,
     describe_like_first,
     softmax_backward,
     {"result", "grad_out"},
     {INTEGER("log")}},
    {"scatter",
     2,
     0,
     describe_scatter,
     scatter,
     {"x"},
     {CHOICE("reduce", group_reductions), INTEGER("arg")}},
    {"scatter_backward",
     1,
     0,
     describe_spread,
     scatter_backward,
     {"x", "result", "arg", "grad_out"},
     {CHOICE("reduce", group_reductions)}},
    {"gather", 1, 0, describe_spread, gather, .inputs = {"x"}},
    {0},
};
