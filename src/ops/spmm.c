#include "ops/message.h"

static ew_status check_operands(call *c, const ew_graph *graph, const ew_tensor *x,
                                const ew_tensor *edge_data, ew_op op, combination *k)
{
    const sited operands[] = {{"x", x, EW_AT_COLUMN}, {"edge_data", edge_data, EW_AT_EDGE}};
    TRY(combination_check(c, graph, operands, 2, k));
    if ((unsigned)op > EW_OP_COPY)
        return FAIL(EW_ERROR_ARGUMENT, "op is %d, but must be mul, add, sub, div or copy", (int)op);
    if (op == EW_OP_COPY && x && edge_data)
        return FAIL(EW_ERROR_ARGUMENT, "copy takes x or edge_data, but both are given");
    k->op = x && edge_data ? op : EW_OP_COPY;
    return EW_OK;
}

static ew_status spmm(call *c, const ew_graph *graph, const ew_spmm_args *given)
{
    ew_spmm_args args = EW_SPMM_ARGS_INIT;
    combination k;
    TRY(read_args(given, &args, SIZE_THROUGH(ew_spmm_args, reserved)));
    TRY(check_operands(c, graph, args.x, args.edge_data, args.op, &k));
    TRY(declare_like(c, "out", args.out, USE_WRITE | (args.accumulate ? USE_READ : 0), &k.shape,
                     ew_graph_num_dst(graph)));
    TRY(declare_arg(c, args.reduce, EW_REDUCE_MIN, args.arg, USE_WRITE, args.out,
                    ew_graph_num_edges(graph)));
    ew_layout layout;
    ew_reduce_job job = {.layout = &layout, .reduce = args.reduce, .accumulate = args.accumulate};
    TRY(graph_layout(c, graph, BY_DESTINATION, &layout));
    TRY(combination_message(c, &k, &job.message));
    return run_reduce(c, &job, args.out, args.arg);
}

static ew_status spmm_backward(call *c, const ew_graph *graph, const ew_spmm_backward_args *given)
{
    ew_spmm_backward_args args = EW_SPMM_BACKWARD_ARGS_INIT;
    combination k;
    TRY(read_args(given, &args, SIZE_THROUGH(ew_spmm_backward_args, op)));
    TRY(check_operands(c, graph, args.x, args.edge_data, args.op, &k));
    TRY(declare_like(c, "grad_out", args.grad_out, USE_READ, &k.shape, ew_graph_num_dst(graph)));
    TRY(declare_arg(c, args.reduce, EW_REDUCE_MIN, args.arg, USE_READ, args.grad_out,
                    ew_graph_num_edges(graph)));
    TRY(declare_gradient(c, "grad_x", args.grad_x, args.x));
    TRY(declare_gradient(c, "grad_edge_data", args.grad_edge_data, args.edge_data));
    upstream up = {.grad = {"grad_out", args.grad_out, EW_AT_ROW},
                   .mean = args.reduce == EW_REDUCE_MEAN};
    TRY(bind_winners(c, args.arg, ew_graph_num_edges(graph), &up.winners));
    ew_products products = {0};
    if (args.grad_x && args.grad_edge_data && !args.arg && k.op == EW_OP_MUL &&
        tensor_width(args.edge_data) == 1 && tensor_elements(args.edge_data) > 0) {
        TRY(call_rows(c, args.x, &products.by_row));
        TRY(call_rows(c, args.grad_edge_data, &products.out));
        up.products = &products;
    }
    TRY(combination_gradient(c, graph, &k, &up, EW_AT_COLUMN, args.grad_x));
    return products.is_done
               ? EW_OK
               : combination_gradient(c, graph, &k, &up, EW_AT_EDGE, args.grad_edge_data);
}

ew_status ew_spmm(ew_context *context, const ew_graph *graph, const ew_spmm_args *args)
{
    RETURN_CALL(context, "spmm", spmm(&c, graph, args));
}

ew_status ew_spmm_backward(ew_context *context, const ew_graph *graph,
                           const ew_spmm_backward_args *args)
{
    RETURN_CALL(context, "spmm_backward", spmm_backward(&c, graph, args));
}
