/* New graphs from old ones. */
#include "graph/graph.h"

#include <inttypes.h>

typedef enum tool { COALESCE, REMOVE_LOOPS, SYMMETRIZE, ADD_LOOPS, STORAGE_ORDER } tool;

static ew_status allocate_pairs(call *c, int64_t count, int64_t num_rows, ew_pairs *pairs)
{
    *pairs = (ew_pairs){.count = count, .num_rows = num_rows};
    TRY(call_allocate(c, NULL, count, sizeof *pairs->rows, (void *)&pairs->rows));
    return call_allocate(c, NULL, count, sizeof *pairs->columns, (void *)&pairs->columns);
}

static ew_status copy_ids(call *c, int32_t *to, const void *from, ew_dtype dtype, int64_t count)
{
    const ew_device device = c->context->compute->info.device;
    return call_copy(c, ew_vector(to, device, EW_I32, count),
                     ew_vector(from, device, dtype, count));
}

/* Sorts by row and then by column, and gives where each pair was. */
static ew_status sort_fully(call *c, const ew_pairs *pairs, int64_t num_columns, int64_t **ids)
{
    const ew_graph_ops *ops = c->backend->graph;
    const ew_pairs flipped = {pairs->columns, pairs->rows, pairs->count, num_columns};
    int64_t *steps[2];
    for (int i = 0; i < 2; i++) {
        TRY(call_allocate(c, NULL, pairs->count, sizeof *steps[i], (void *)&steps[i]));
        const memory_block *mark = c->scratch;
        TRY(ops->mark_padding(&c->exec, i ? pairs : &flipped, NULL));
        TRY(ops->sort_pairs(&c->exec, i ? pairs : &flipped, steps[i], true));
        call_release_to(c, mark);
    }
    TRY(call_allocate(c, NULL, pairs->count, sizeof **ids, (void *)ids));
    return c->backend->gather(
        &c->exec, &(ew_gather_job){
                      steps[1], true, pairs->count, 1, {steps[0], 1, EW_I64}, {*ids, 1, EW_I64}});
}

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
    if (!loops)
        TRY(sort_fully(c, pairs, num_columns, &job.ids));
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
        TRY(copy_ids(c, pairs->rows + edges, nodes, EW_I64, added));
        TRY(copy_ids(c, pairs->columns + edges, nodes, EW_I64, added));
    }
    return which <= SYMMETRIZE ? compact(c, pairs, old.num_columns, which == REMOVE_LOOPS, output)
                               : EW_OK;
}

static ew_status build(call *c, tool which, const ew_layout *old, const ew_tensor *output,
                       graph_side *side)
{
    ew_pairs made;
    TRY(make_pairs(c, which, *old, output, &made));
    const ew_layout sizes = {.num_rows = old->num_rows,
                             .num_columns = old->num_columns,
                             .num_edges = made.count,
                             .may_pad = old->may_pad && which > SYMMETRIZE};
    ew_pairs pairs;
    TRY(side_begin(c, side, true, &sizes, &pairs));
    TRY(copy_ids(c, pairs.rows, made.rows, EW_I32, made.count));
    TRY(copy_ids(c, pairs.columns, made.columns, EW_I32, made.count));
    const bool sorted = which == ADD_LOOPS ? false : which != REMOVE_LOOPS || !old->edge_ids;
    return side_finish(c, side, &pairs, sorted ? ORDER_SORTED : ORDER_UNKNOWN);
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
    graph_side side = {0};
    return graph_from_side(c, build(c, r->which, &old, r->output, &side), &side, result);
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
