/* New graphs from old ones. */
#include "graph/flat.h"
#include "graph/types.h"
#include "runtime/rows.h"

typedef enum tool { COALESCE, REMOVE_LOOPS, SYMMETRIZE, ADD_LOOPS, STORAGE_ORDER } tool;

static ew_status append_loops(call *c, int64_t first, edge_list *edges)
{
    const int64_t count = edges->pairs.num_rows;
    int64_t *nodes = NULL;
    TRY(call_allocate(c, NULL, count, sizeof *nodes, (void *)&nodes));
    TRY(c->backend->graph->ramp(&c->exec, nodes, count, 0, 1));
    TRY(vector_copy(c, edges->pairs.rows + first, EW_I32, nodes, EW_I64, count));
    TRY(vector_copy(c, edges->pairs.columns + first, EW_I32, nodes, EW_I64, count));
    return edges->types ? rows_fill(c, (ew_rows){edges->types + first, 1, EW_I32}, count, 1,
                                    edges->num_types - 1)
                        : EW_OK;
}

static ew_status list_stored(call *c, const ew_graph *graph, ew_layout stored,
                             const ew_tensor *edge_ids, edge_list *edges)
{
    int64_t *ids = NULL;
    TRY(call_allocate(c, NULL, stored.num_edges, sizeof *ids, (void *)&ids));
    TRY(c->backend->graph->edge_ids(&c->exec, &stored, ids));
    TRY(call_store(c, edge_ids, ids, EW_I64));
    stored.edge_ids = NULL;
    edges->may_pad = stored.may_pad;
    TRY(c->backend->graph->expand(&c->exec, &stored, edges->pairs.rows, edges->pairs.columns));
    if (!graph->types)
        return EW_OK;
    TRY(types_use(c, graph));
    return vector_gather(c, edges->types, graph->types->of_edge, EW_I32, ids, EW_I64,
                         stored.num_edges);
}

typedef struct request {
    tool which;
    const ew_graph *graph;
    const ew_tensor *output;
} request;

/* The new graph's edges, in its order. */
static ew_status list_edges(call *c, const request *r, const ew_layout *old, edge_list *edges)
{
    ew_graph_sizes sizes = sizes_of(r->graph);
    const int64_t count = sizes.num_edges;
    sizes.num_edges += r->which == SYMMETRIZE ? count : r->which == ADD_LOOPS ? sizes.num_dst : 0;
    sizes.num_types += r->which == ADD_LOOPS && r->graph->types;
    TRY(edges_allocate(c, &sizes, edges));
    if (r->which == STORAGE_ORDER)
        return list_stored(c, r->graph, *old, r->output, edges);
    TRY(edges_append(c, r->graph, 0, edges));
    if (r->which == ADD_LOOPS)
        return append_loops(c, count, edges);
    if (r->which == SYMMETRIZE) {
        edge_list reversed = *edges;
        reversed.pairs.rows = edges->pairs.columns;
        reversed.pairs.columns = edges->pairs.rows;
        TRY(edges_append(c, r->graph, count, &reversed));
    }
    return edges_compact(c, r->which == REMOVE_LOOPS, r->output, edges);
}

static ew_status apply(call *c, const void *given, ew_graph **result)
{
    const request *r = given;
    const tool which = r->which;
    TRY((which == SYMMETRIZE || which == ADD_LOOPS ? graph_check_square : graph_check)(c,
                                                                                       r->graph));
    const int64_t length = ew_graph_num_edges(r->graph) * (which == SYMMETRIZE ? 2 : 1);
    TRY(declare_indices(c, which == STORAGE_ORDER ? "edge_ids" : "edge_map", r->output, length,
                        which == SYMMETRIZE ? "two for each edge" : "one for each edge",
                        length - 1));
    if (which <= SYMMETRIZE)
        TRY(call_may_wait(c, "counting the new edges"));
    ew_layout old;
    edge_list edges;
    TRY(graph_layout(c, r->graph, BY_DESTINATION, &old));
    TRY(list_edges(c, r, &old, &edges));
    const bool sorted = which != ADD_LOOPS && (which != REMOVE_LOOPS || !old.edge_ids);
    return graph_from_edges(c, &edges, sorted ? ORDER_SORTED : ORDER_UNKNOWN, result);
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
