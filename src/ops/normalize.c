#include "ops/message.h"

#include <inttypes.h>

/* The sums of the weights, or the counts of edges, at one end. */
static ew_status degrees(call *c, const ew_graph *graph, grouping by, const ew_message *m,
                         ew_term *term)
{
    ew_layout layout;
    TRY(graph_layout(c, graph, by, &layout));
    TRY(scratch_term(c, m->dtype, layout.num_rows, 1, by == BY_SOURCE ? EW_AT_COLUMN : EW_AT_ROW,
                     term));
    if (layout.num_rows == 0)
        return EW_OK;
    if (m->c.rows.data)
        return c->backend->reduce(
            &c->exec,
            &(ew_reduce_job){.layout = &layout,
                             .message = {.formula = EW_A, .dtype = m->dtype, .a = m->c, .fold = 1},
                             .width = 1,
                             .out = term->rows});
    ew_tensor counts = ew_vector(NULL, c->context->compute->info.device, EW_I64, layout.num_rows);
    TRY(call_allocate(c, NULL, layout.num_rows, sizeof(int64_t), (void *)&counts.data));
    TRY(c->backend->graph->degrees(&c->exec, &layout, counts.data));
    return call_copy(
        c, ew_vector(term->rows.data, counts.device, term->rows.dtype, layout.num_rows), counts);
}

static ew_status normalize(call *c, const ew_graph *graph, const ew_normalize_args *given)
{
    ew_normalize_args args = EW_NORMALIZE_ARGS_INIT;
    TRY(read_args(given, &args, SIZE_THROUGH(ew_normalize_args, reserved)));
    TRY(graph_check(c, graph));
    const int64_t edges = ew_graph_num_edges(graph);
    TRY(call_declare(c, "weights", args.weights, USE_READ | USE_OPTIONAL));
    if (args.weights) {
        TRY(tensor_expect_float("weights", args.weights));
        TRY(tensor_expect_vector("weights", args.weights, edges, "one for each edge"));
        TRY(declare_like(c, "out", args.out, USE_WRITE, args.weights, edges));
    } else {
        TRY(call_declare(c, "out", args.out, USE_WRITE));
        TRY(tensor_expect_float("out", args.out));
        TRY(tensor_expect_vector("out", args.out, edges, "one for each edge"));
    }
    if ((unsigned)args.norm > EW_NORM_GCN)
        return FAIL(EW_ERROR_ARGUMENT, "norm is %d, which is no ew_norm", (int)args.norm);
    if (args.norm == EW_NORM_GCN && ew_graph_num_src(graph) != ew_graph_num_dst(graph))
        return FAIL(EW_ERROR_ARGUMENT,
                    "the graph has %" PRId64 " sources and %" PRId64
                    " destinations, but the gcn norm needs one set of nodes",
                    ew_graph_num_src(graph), ew_graph_num_dst(graph));
    ew_message m = {.formula = EW_INVERSE_ROOTS, .dtype = args.out->dtype, .fold = 1};
    TRY(bind_whole(c, args.weights, EW_AT_EDGE, &m.c));
    TRY(degrees(c, graph, BY_DESTINATION, &m, &m.a));
    m.b = m.a;
    m.b.site = args.norm == EW_NORM_GCN ? EW_AT_COLUMN : EW_AT_ROW;
    if (args.norm == EW_NORM_SYMMETRIC)
        TRY(degrees(c, graph, BY_SOURCE, &m, &m.b));
    if (args.norm == EW_NORM_ROW)
        m.formula = EW_INVERSE;
    ew_layout layout;
    TRY(graph_layout(c, graph, BY_DESTINATION, &layout));
    return run_map(c, &layout, &m, args.out);
}

ew_status ew_graph_normalize(ew_context *context, const ew_graph *graph,
                             const ew_normalize_args *args)
{
    RETURN_CALL(context, "graph_normalize", normalize(&c, graph, args));
}
