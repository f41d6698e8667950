#include "ops/message.h"

/* Also declares args->out, the output or its gradient, under `name`. */
static ew_status check(call *c, const ew_graph *graph, const ew_sddmm_args *args, const char *name,
                       int use, combination *k)
{
    const sited operands[] = {{"x_src", args->x_src, EW_AT_COLUMN},
                              {"x_dst", args->x_dst, EW_AT_ROW},
                              {"edge_data", args->edge_data, EW_AT_EDGE}};
    TRY(combination_check(c, graph, operands, 3, k));
    k->op = args->op;
    if ((unsigned)k->op > EW_OP_DOT)
        return FAIL(EW_ERROR_ARGUMENT, "op is %d, which is no ew_op", (int)k->op);
    const sited first = k->operands[0];
    if (k->op == EW_OP_COPY && k->operands[1].tensor)
        return FAIL(EW_ERROR_ARGUMENT, "copy takes one operand, but two are given");
    if (k->op != EW_OP_COPY && !k->operands[1].tensor)
        return FAIL(EW_ERROR_ARGUMENT, "only %s is given, but this op takes two operands",
                    first.name);
    if (k->op == EW_OP_DOT && k->shape.ndim < 2)
        return FAIL(EW_ERROR_ARGUMENT, "%s is a vector, but dot needs an axis to sum over",
                    first.name);
    if (args->swap && k->op != EW_OP_COPY) {
        k->operands[0] = k->operands[1];
        k->operands[1] = first;
    }
    ew_tensor result = k->shape;
    result.ndim -= k->op == EW_OP_DOT;
    return declare_like(c, name, args->out, use, &result, ew_graph_num_edges(graph));
}

static ew_status sddmm(call *c, const ew_graph *graph, const ew_sddmm_args *given)
{
    ew_sddmm_args args = EW_SDDMM_ARGS_INIT;
    combination k;
    TRY(read_args(given, &args, SIZE_THROUGH(ew_sddmm_args, swap)));
    TRY(check(c, graph, &args, "out", USE_WRITE, &k));
    ew_layout layout;
    ew_message message;
    TRY(graph_layout(c, graph, BY_DESTINATION, &layout));
    TRY(combination_message(c, &k, &message));
    return run_map(c, &layout, &message, args.out);
}

static ew_status sddmm_backward(call *c, const ew_graph *graph, const ew_sddmm_backward_args *given)
{
    ew_sddmm_backward_args args = EW_SDDMM_BACKWARD_ARGS_INIT;
    combination k;
    TRY(read_args(given, &args, SIZE_THROUGH(ew_sddmm_backward_args, swap)));
    const ew_sddmm_args forward = {0,       args.x_src, args.x_dst, args.edge_data, args.grad_out,
                                   args.op, args.swap};
    TRY(check(c, graph, &forward, "grad_out", USE_READ, &k));
    TRY(declare_gradient(c, "grad_x_src", args.grad_x_src, args.x_src));
    TRY(declare_gradient(c, "grad_x_dst", args.grad_x_dst, args.x_dst));
    TRY(declare_gradient(c, "grad_edge_data", args.grad_edge_data, args.edge_data));
    const upstream up = {.grad = {"grad_out", args.grad_out, EW_AT_EDGE}};
    TRY(combination_gradient(c, graph, &k, &up, EW_AT_COLUMN, args.grad_x_src));
    TRY(combination_gradient(c, graph, &k, &up, EW_AT_ROW, args.grad_x_dst));
    return combination_gradient(c, graph, &k, &up, EW_AT_EDGE, args.grad_edge_data);
}

ew_status ew_sddmm(ew_context *context, const ew_graph *graph, const ew_sddmm_args *args)
{
    RETURN_CALL(context, "sddmm", sddmm(&c, graph, args));
}

ew_status ew_sddmm_backward(ew_context *context, const ew_graph *graph,
                            const ew_sddmm_backward_args *args)
{
    RETURN_CALL(context, "sddmm_backward", sddmm_backward(&c, graph, args));
}
