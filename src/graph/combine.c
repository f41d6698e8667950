/* The disjoint union of graphs, and the line graph. */
#include "graph/flat.h"
#include "graph/types.h"
#include "runtime/rows.h"

#include <inttypes.h>

typedef struct parts {
    int64_t count;
    const ew_graph *const *graphs;
} parts;

static ew_status add_up_sizes(const call *c, const parts *p, ew_graph_sizes *sizes)
{
    if (p->count < 0 || (p->count > 0 && !p->graphs))
        return FAIL(EW_ERROR_ARGUMENT, "count is %" PRId64 ", and graphs may be NULL only for 0",
                    p->count);
    *sizes = (ew_graph_sizes){0, 0, 0, -1};
    for (int64_t i = 0; i < p->count; i++) {
        const ew_status status = graph_check(c, p->graphs[i]);
        if (status != EW_OK)
            return FAIL(status, "graph %" PRId64 ": %s", i, ew_last_error());
        const ew_graph_sizes own = sizes_of(p->graphs[i]);
        if (i > 0 && (own.num_types < 0) != (sizes->num_types < 0))
            return FAIL(EW_ERROR_ARGUMENT, "of graphs 0 and %" PRId64 ", only one has edge types",
                        i);
        *sizes = (ew_graph_sizes){sizes->num_src + own.num_src, sizes->num_dst + own.num_dst,
                                  sizes->num_edges + own.num_edges,
                                  larger(sizes->num_types, own.num_types)};
        if (larger(sizes->num_src, sizes->num_dst) > INT32_MAX)
            return FAIL(EW_ERROR_UNSUPPORTED, "the union has more than %d nodes", INT32_MAX);
    }
    return EW_OK;
}

static ew_status unite(call *c, const void *given, ew_graph **result)
{
    const parts *p = given;
    ew_graph_sizes sizes;
    edge_list edges;
    TRY(add_up_sizes(c, p, &sizes));
    TRY(edges_allocate(c, &sizes, &edges));
    ew_graph_sizes before = {0, 0, 0, -1};
    for (int64_t i = 0; i < p->count; i++) {
        const ew_graph_sizes own = sizes_of(p->graphs[i]);
        const ew_pairs part = {edges.pairs.rows + before.num_edges,
                               edges.pairs.columns + before.num_edges, own.num_edges, own.num_dst};
        TRY(call_join_verdicts(c));
        TRY(edges_append(c, p->graphs[i], before.num_edges, &edges));
        TRY(c->backend->graph->shift_pairs(&c->exec, &part, (int32_t)before.num_dst,
                                           (int32_t)before.num_src));
        before.num_src += own.num_src;
        before.num_dst += own.num_dst;
        before.num_edges += own.num_edges;
    }
    return graph_from_edges(c, &edges, ORDER_UNKNOWN, result);
}

ew_status ew_graph_disjoint_union(ew_context *context, int64_t count, const ew_graph *const *graphs,
                                  ew_graph **result)
{
    return graph_making_call(context, "graph_disjoint_union", unite, &(parts){count, graphs},
                             result);
}

/* Gives each edge a row with room for all edges into its source. */
static ew_status count_joins(call *c, ew_join_job *job, ew_layout *rows)
{
    const ew_graph_ops *ops = c->backend->graph;
    const int64_t count = job->edges.count;
    int64_t *degrees = NULL;
    TRY(call_allocate(c, NULL, job->layout.num_rows, sizeof *degrees, (void *)&degrees));
    TRY(call_allocate(c, NULL, count + 1, sizeof *rows->offsets, (void *)&rows->offsets));
    TRY(ops->degrees(&c->exec, &job->layout, degrees));
    TRY(ops->ramp(&c->exec, rows->offsets, 1, 0, 0));
    TRY(vector_gather(c, rows->offsets + 1, degrees, EW_I64, job->edges.columns, EW_I32, count));
    TRY(ops->running_sums(&c->exec, rows->offsets, count + 1));
    rows->num_rows = count;
    job->offsets = rows->offsets;
    TRY(vector_fetch(c, &rows->num_edges, rows->offsets + count, 1, 1));
    return call_wait(c);
}

typedef struct lining {
    const ew_graph *graph;
    bool backtracks;
} lining;

static ew_status line_up(call *c, const void *given, ew_graph **result)
{
    const lining *r = given;
    TRY(graph_check_square(c, r->graph));
    ew_graph_sizes sizes = sizes_of(r->graph);
    const int64_t nodes = sizes.num_edges;
    if (nodes > INT32_MAX)
        return FAIL(EW_ERROR_UNSUPPORTED, "the line graph has more than %d nodes", INT32_MAX);
    TRY(call_may_wait(c, "counting the new edges"));
    ew_join_job job = {.backtracks = r->backtracks};
    ew_layout rows = {0};
    edge_list edges;
    sizes.num_types = -1;
    TRY(graph_layout(c, r->graph, BY_DESTINATION, &job.layout));
    TRY(edges_allocate(c, &sizes, &edges));
    TRY(edges_append(c, r->graph, 0, &edges));
    job.edges = edges.pairs;
    TRY(count_joins(c, &job, &rows));
    TRY(edges_allocate(c, &(ew_graph_sizes){nodes, nodes, rows.num_edges, -1}, &edges));
    job.joined = edges.pairs;
    TRY(c->backend->graph->expand(&c->exec, &rows, job.joined.rows, NULL));
    TRY(c->backend->graph->join_edges(&c->exec, &job));
    TRY(edges_compact(c, true, NULL, &edges));
    return graph_from_edges(c, &edges, ORDER_SORTED, result);
}

ew_status ew_graph_line_graph(ew_context *context, const ew_graph *graph, bool backtracking,
                              ew_graph **result)
{
    return graph_making_call(context, "graph_line_graph", line_up, &(lining){graph, backtracking},
                             result);
}
