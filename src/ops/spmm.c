#include "graph/graph.h"

#include <string.h>

static ew_status check_weights(const ew_spmm_args *args, const ew_graph *graph)
{
    const ew_dtype dtype = args->edge_data->dtype;
    TRY(tensor_expect_vector("edge_data", args->edge_data, ew_graph_num_edges(graph),
                             "one for each edge"));
    if (dtype == args->x->dtype || (dtype == EW_F32 && dtype_is_half(args->x->dtype)))
        return EW_OK;
    return FAIL(EW_ERROR_ARGUMENT, "edge_data is %s, but x is %s", ew_dtype_name(dtype),
                ew_dtype_name(args->x->dtype));
}

static ew_status check(call *c, const ew_graph *graph, const ew_spmm_args *args)
{
    TRY(graph_check(c, graph));
    TRY(call_declare(c, "x", args->x, USE_READ));
    TRY(call_declare(c, "edge_data", args->edge_data, USE_READ | USE_OPTIONAL));
    TRY(call_declare(c, "out", args->out, USE_WRITE));
    TRY(call_declare(c, "arg", args->arg, USE_WRITE | USE_OPTIONAL));
    if ((unsigned)args->reduce > EW_REDUCE_MIN)
        return FAIL(EW_ERROR_ARGUMENT, "reduce is %d, which is no ew_reduce", (int)args->reduce);
    TRY(tensor_expect_float("x", args->x));
    TRY(tensor_expect_rows("x", args->x, ew_graph_num_src(graph), "sources"));
    if (args->edge_data)
        TRY(check_weights(args, graph));
    int64_t shape[EW_MAX_DIMS];
    memcpy(shape, args->x->shape, sizeof shape);
    shape[0] = ew_graph_num_dst(graph);
    TRY(tensor_expect_shape("out", args->out, args->x->ndim, shape));
    if (args->out->dtype != args->x->dtype)
        return FAIL(EW_ERROR_ARGUMENT, "out is %s, but x is %s", ew_dtype_name(args->out->dtype),
                    ew_dtype_name(args->x->dtype));
    if (!args->arg)
        return EW_OK;
    if (args->reduce != EW_REDUCE_MAX && args->reduce != EW_REDUCE_MIN)
        return FAIL(EW_ERROR_ARGUMENT, "arg is given, but only max and min have one");
    TRY(tensor_expect_integer("arg", args->arg, ew_graph_num_edges(graph) - 1));
    return tensor_expect_shape("arg", args->arg, args->x->ndim, shape);
}

static ew_status spmm(call *c, const ew_graph *graph, const ew_spmm_args *given)
{
    ew_spmm_args args = EW_SPMM_ARGS_INIT;
    TRY(read_args(given, &args, SIZE_THROUGH(ew_spmm_args, reserved)));
    TRY(check(c, graph, &args));
    if (tensor_elements(args.out) == 0)
        return EW_OK;
    ew_layout layout;
    ew_spmm_job job = {.layout = &layout, .width = tensor_width(args.x), .reduce = args.reduce};
    TRY(graph_layout(c, graph, BY_DESTINATION, &layout));
    TRY(call_rows(c, args.x, &job.x));
    TRY(call_rows(c, args.edge_data, &job.weights));
    TRY(call_rows(c, args.out, &job.out));
    TRY(call_rows(c, args.arg, &job.arg));
    return c->backend->spmm(&c->exec, &job);
}

ew_status ew_spmm(ew_context *context, const ew_graph *graph, const ew_spmm_args *args)
{
    RETURN_CALL(context, "spmm", spmm(&c, graph, args));
}
