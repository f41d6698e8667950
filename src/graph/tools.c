/* New graphs from old ones. */
#include "graph/graph.h"
#include "runtime/rows.h"

#include <inttypes.h>

typedef enum tool { COALESCE, REMOVE_LOOPS, SYMMETRIZE, ADD_LOOPS, STORAGE_ORDER } tool;

/* Drops padding and either loops or repeats from the pairs, which shrink. Waits. */
static ew_status compact(call *c, ew_pairs *pairs, int64_t num_columns, bool loops,
                         const ew_tensor *edge_map)
{
    if (pairs->count == 0)
        return EW_OK;
    check_report *report = NULL;
    ew_compact_job job = {.from = *pairs, .drop_loops = loops};
    TRY(call_report(c, &report));
    job.kept = &report->count;
    if (!loops) {
        TRY(call_allocate(c, NULL, pairs->count, sizeof *job.ids, (void *)&job.ids));
        TRY(sort_fully(c, pairs, num_columns, job.ids));
    }
    TRY(allocate_pairs(c, pairs->count, pairs->num_rows, &job.to));
    TRY(call_allocate(c, NULL, pairs->count, sizeof *job.new_ids, (void *)&job.new_ids));
    TRY(c->backend->graph->compact(&c->exec, &job));
    TRY(call_store(c, edge_map, job.new_ids, EW_I64));
    TRY(call_wait(c));
    *pairs = job.to;
    pairs->count = report->count;
    return EW_OK;
}

/* The new graph's edges, in its order. */
static ew_status make_pairs(call *c, tool which, ew_layout old, const ew_tensor *output,
                            ew_pairs *pairs)
{
    const ew_graph_ops *ops = c->backend->graph;
    const int64_t edges = old.num_edges;
    const int64_t added = which == SYMMETRIZE ? edges : which == ADD_LOOPS ? old.num_rows : 0;
    TRY(allocate_pairs(c, edges + added, old.num_rows, pairs));
    if (which == STORAGE_ORDER) {
        TRY(store_edge_ids(c, &old, output));
        old.edge_ids = NULL;
    }
    TRY(ops->expand(&c->exec, &old, pairs->rows, pairs->columns));
    if (which == SYMMETRIZE)
        TRY(ops->expand(&c->exec, &old, pairs->columns + edges, pairs->rows + edges));
    if (which == ADD_LOOPS) {
        int64_t *nodes = NULL;
        TRY(call_allocate(c, NULL, added, sizeof *nodes, (void *)&nodes));
        TRY(ops->edge_ids(&c->exec, &(ew_layout){.num_edges = added}, nodes));
        TRY(vector_copy(c, pairs->rows + edges, EW_I32, nodes, EW_I64, added));
        TRY(vector_copy(c, pairs->columns + edges, EW_I32, nodes, EW_I64, added));
    }
    return which <= SYMMETRIZE ? compact(c, pairs, old.num_columns, which == REMOVE_LOOPS, output)
                               : EW_OK;
}

static ew_status build(call *c, tool which, const ew_layout *old, const ew_tensor *output,
                       graph_listing *listing)
{
    ew_pairs made;
    TRY(make_pairs(c, which, *old, output, &made));
    const ew_layout sizes = {.num_rows = old->num_rows,
                             .num_columns = old->num_columns,
                             .num_edges = made.count,
                             .may_pad = old->may_pad && which > SYMMETRIZE};
    ew_pairs pairs;
    TRY(listing_begin(c, listing, true, &sizes, &pairs));
    TRY(vector_copy(c, pairs.rows, EW_I32, made.rows, EW_I32, made.count));
    TRY(vector_copy(c, pairs.columns, EW_I32, made.columns, EW_I32, made.count));
    TRY(listing_keep_verdict(c, listing));
    const bool sorted = which == ADD_LOOPS ? false : which != REMOVE_LOOPS || !old->edge_ids;
    return listing_finish(c, listing, &pairs, sorted ? ORDER_SORTED : ORDER_UNKNOWN);
}

typedef struct request {
    tool which;
    const ew_graph *graph;
    const ew_tensor *output;
} request;

static ew_status apply(call *c, const void *given, ew_graph **result)
{
    const request *r = given;
    TRY(graph_check(c, r->graph));
    const int64_t sources = ew_graph_num_src(r->graph);
    if ((r->which == SYMMETRIZE || r->which == ADD_LOOPS) && sources != ew_graph_num_dst(r->graph))
        return FAIL(EW_ERROR_ARGUMENT,
                    "the graph has %" PRId64 " sources and %" PRId64
                    " destinations, but must be square",
                    sources, ew_graph_num_dst(r->graph));
    const int64_t length = ew_graph_num_edges(r->graph) * (r->which == SYMMETRIZE ? 2 : 1);
    TRY(declare_indices(c, r->which == STORAGE_ORDER ? "edge_ids" : "edge_map", r->output, length,
                        r->which == SYMMETRIZE ? "two for each edge" : "one for each edge",
                        length - 1));
    if (r->which <= SYMMETRIZE)
        TRY(call_may_wait(c, "counting the new edges"));
    ew_layout old;
    TRY(graph_layout(c, r->graph, BY_DESTINATION, &old));
    graph_listing listing = {0};
    return graph_from_listings(c, build(c, r->which, &old, r->output, &listing), &listing, 1,
                               result);
}

ew_status ew_graph_coalesce(ew_context *context, const ew_graph *graph, const ew_tensor *edge_map,
                            ew_graph **result)
{
    return graph_making_call(context, "graph_coalesce", apply,
                             &(request){COALESCE, graph, edge_map}, result);
}

ew_status ew_graph_remove_self_loops(ew_context *context, const ew_graph *graph,
                                     const ew_tensor *edge_map, ew_graph **result)
{
    return graph_making_call(context, "graph_remove_self_loops", apply,
                             &(request){REMOVE_LOOPS, graph, edge_map}, result);
}

ew_status ew_graph_make_symmetric(ew_context *context, const ew_graph *graph,
                                  const ew_tensor *edge_map, ew_graph **result)
{
    return graph_making_call(context, "graph_make_symmetric", apply,
                             &(request){SYMMETRIZE, graph, edge_map}, result);
}

ew_status ew_graph_add_self_loops(ew_context *context, const ew_graph *graph, ew_graph **result)
{
    return graph_making_call(context, "graph_add_self_loops", apply,
                             &(request){ADD_LOOPS, graph, NULL}, result);
}

ew_status ew_graph_in_storage_order(ew_context *context, const ew_graph *graph,
                                    const ew_tensor *edge_ids, ew_graph **result)
{
    return graph_making_call(context, "graph_in_storage_order", apply,
                             &(request){STORAGE_ORDER, graph, edge_ids}, result);
}
