/* Softmax is a reduction to two statistics for each group, and then a map over the members. */
#include "graph/index.h"
#include "ops/message.h"
#include "runtime/rows.h"

/* What groups the rows: a graph's nodes if `by_graph`, else `groups`. */
typedef struct grouping_args {
    bool by_graph;
    const ew_graph *graph;
    ew_end by;
    ew_groups groups;
    int64_t num_groups;
} grouping_args;

static ew_status declare_rows(call *c, const char *name, const ew_tensor *t)
{
    TRY(call_declare(c, name, t, USE_READ));
    TRY(tensor_expect_axis(name, t));
    return tensor_expect_float(name, t);
}

static ew_status find_layout(call *c, const grouping_args *g, const char *name, const ew_tensor *x,
                             ew_layout *layout)
{
    if (!g->by_graph) {
        int64_t count = g->num_groups;
        TRY(groups_count(&g->groups, &count));
        TRY(groups_check(c, &g->groups, x->shape[0], count, 0));
        return groups_layout(c, &g->groups, x->shape[0], count, layout);
    }
    TRY(graph_check(c, g->graph));
    TRY(tensor_expect_rows(name, x, ew_graph_num_edges(g->graph), "edges"));
    if (g->groups.index || g->groups.offsets || g->groups.checked)
        return FAIL(EW_ERROR_ARGUMENT, "groups is given, but the graph groups the edges");
    if ((unsigned)g->by > EW_BY_SRC)
        return FAIL(EW_ERROR_ARGUMENT, "by is %d, which is no ew_end", (int)g->by);
    return graph_layout(c, g->graph, g->by == EW_BY_SRC ? BY_SOURCE : BY_DESTINATION, layout);
}

/* Reduces a job's message into scratch, which becomes a term by row. So does the factor of a
 * logsumexp, in the same block, since a framework's allocator takes microseconds. */
static ew_status reduce_to_terms(call *c, ew_reduce_job *job, ew_term *term, ew_term *factor)
{
    const int64_t rows = job->layout->num_rows;
    TRY(scratch_term(c, job->message.dtype, factor ? 2 * rows : rows, job->width, EW_AT_ROW, term));
    job->out = term->rows;
    if (factor) {
        *factor = *term;
        factor->rows = rows_at(term->rows, rows, 0);
        job->factor = factor->rows;
    }
    return job->layout->num_rows && job->width ? c->backend->reduce(&c->exec, job) : EW_OK;
}

static ew_status softmax(call *c, bool by_graph, const ew_graph *graph,
                         const ew_softmax_args *given)
{
    ew_softmax_args args = EW_SOFTMAX_ARGS_INIT;
    TRY(read_args(given, &args, SIZE_THROUGH(ew_softmax_args, log)));
    TRY(declare_rows(c, "x", args.x));
    TRY(declare_like(c, "out", args.out, USE_WRITE, args.x, args.x->shape[0]));
    ew_layout layout;
    TRY(find_layout(c, &(grouping_args){by_graph, graph, args.by, args.groups, args.num_groups},
                    "x", args.x, &layout));
    ew_message m = {.formula = EW_A, .dtype = args.x->dtype, .fold = 1};
    TRY(bind_whole(c, args.x, EW_AT_EDGE, &m.a));
    ew_reduce_job job = {.layout = &layout,
                         .message = m,
                         .width = tensor_width(args.x),
                         .reduce = EW_REDUCE_LOGSUMEXP,
                         .log_factor = args.log};
    TRY(reduce_to_terms(c, &job, &m.b, &m.c));
    m.formula = args.log ? EW_SHIFTED_TWICE : EW_EXP_SHIFTED;
    return run_map(c, &layout, &m, args.out);
}

/* With y the result and g its gradient: y (g - sum of g y), or for logs g - exp(y) (sum of g). */
static ew_status softmax_backward(call *c, bool by_graph, const ew_graph *graph,
                                  const ew_softmax_backward_args *given)
{
    ew_softmax_backward_args args = EW_SOFTMAX_BACKWARD_ARGS_INIT;
    TRY(read_args(given, &args, SIZE_THROUGH(ew_softmax_backward_args, log)));
    TRY(declare_rows(c, "out", args.out));
    TRY(declare_like(c, "grad_out", args.grad_out, USE_READ, args.out, args.out->shape[0]));
    TRY(declare_like(c, "grad_x", args.grad_x, USE_WRITE, args.out, args.out->shape[0]));
    ew_layout layout;
    TRY(find_layout(c, &(grouping_args){by_graph, graph, args.by, args.groups, args.num_groups},
                    "out", args.out, &layout));
    ew_message m = {.formula = args.log ? EW_A : EW_A_TIMES_B, .dtype = args.out->dtype, .fold = 1};
    TRY(bind_whole(c, args.grad_out, EW_AT_EDGE, &m.a));
    TRY(bind_whole(c, args.log ? NULL : args.out, EW_AT_EDGE, &m.b));
    ew_reduce_job job = {.layout = &layout, .message = m, .width = tensor_width(args.out)};
    TRY(reduce_to_terms(c, &job, &m.b, NULL));
    TRY(bind_whole(c, args.out, EW_AT_EDGE, &m.c));
    m.formula = args.log ? EW_LOG_SOFTMAX_SLOPE : EW_A_MINUS_B;
    return run_map(c, &layout, &m, args.grad_x);
}

ew_status ew_edge_softmax(ew_context *context, const ew_graph *graph, const ew_softmax_args *args)
{
    RETURN_CALL(context, "edge_softmax", softmax(&c, true, graph, args));
}

ew_status ew_segment_softmax(ew_context *context, const ew_softmax_args *args)
{
    RETURN_CALL(context, "segment_softmax", softmax(&c, false, NULL, args));
}

ew_status ew_edge_softmax_backward(ew_context *context, const ew_graph *graph,
                                   const ew_softmax_backward_args *args)
{
    RETURN_CALL(context, "edge_softmax_backward", softmax_backward(&c, true, graph, args));
}

ew_status ew_segment_softmax_backward(ew_context *context, const ew_softmax_backward_args *args)
{
    RETURN_CALL(context, "segment_softmax_backward", softmax_backward(&c, false, NULL, args));
}
