/* Lists of edges, from which the tools make new graphs. */
#include "graph/types.h"
#include "runtime/rows.h"

ew_status edges_allocate(call *c, const ew_graph_sizes *sizes, edge_list *edges)
{
    *edges = (edge_list){.num_columns = sizes->num_src, .num_types = sizes->num_types};
    TRY(allocate_pairs(c, sizes->num_edges, sizes->num_dst, &edges->pairs));
    return sizes->num_types < 0 ? EW_OK
                                : call_allocate(c, NULL, sizes->num_edges, sizeof *edges->types,
                                                (void *)&edges->types);
}

ew_status edges_append(call *c, const ew_graph *graph, int64_t first, edge_list *edges)
{
    int32_t *ends[] = {edges->pairs.rows + first, edges->pairs.columns + first};
    ew_layout layout;
    TRY(graph_layout(c, graph, (grouping)graph->transposed, &layout));
    TRY(c->backend->graph->expand(&c->exec, &layout, ends[graph->transposed],
                                  ends[!graph->transposed]));
    edges->may_pad |= layout.may_pad;
    if (!edges->types)
        return EW_OK;
    TRY(types_use(c, graph));
    return vector_copy(c, edges->types + first, EW_I32, graph->types->of_edge, EW_I32,
                       layout.num_edges);
}

/* Sorts by row, column and type, and writes where each edge was. Its type stays there. */
static ew_status sort_edges(call *c, const edge_list *edges, int64_t *ids)
{
    const ew_graph_ops *ops = c->backend->graph;
    const ew_pairs *pairs = &edges->pairs;
    const int64_t count = pairs->count;
    if (!edges->types)
        return sort_fully(c, pairs, edges->num_columns, ids);
    ew_pairs by_type;
    int64_t *steps[2];
    TRY(allocate_pairs(c, count, edges->num_types, &by_type));
    for (int i = 0; i < 2; i++)
        TRY(call_allocate(c, NULL, count, sizeof *steps[i], (void *)&steps[i]));
    TRY(vector_copy(c, by_type.rows, EW_I32, edges->types, EW_I32, count));
    TRY(vector_copy(c, by_type.columns, EW_I32, pairs->columns, EW_I32, count));
    TRY(ops->mark_padding(&c->exec, &by_type, NULL));
    TRY(ops->sort_pairs(&c->exec, &by_type, steps[0], true));
    TRY(vector_gather(c, by_type.rows, pairs->rows, EW_I32, steps[0], EW_I64, count));
    TRY(vector_copy(c, pairs->rows, EW_I32, by_type.rows, EW_I32, count));
    TRY(vector_copy(c, pairs->columns, EW_I32, by_type.columns, EW_I32, count));
    TRY(sort_fully(c, pairs, edges->num_columns, steps[1]));
    return vector_gather(c, ids, steps[0], EW_I64, steps[1], EW_I64, count);
}

ew_status edges_compact(call *c, bool loops, const ew_tensor *edge_map, edge_list *edges)
{
    const int64_t count = edges->pairs.count;
    if (count == 0)
        return EW_OK;
    check_report *report = NULL;
    ew_compact_job job = {.from = edges->pairs, .drop_loops = loops, .types = edges->types};
    TRY(call_report(c, &report));
    job.kept = &report->count;
    if (!loops) {
        TRY(call_allocate(c, NULL, count, sizeof *job.ids, (void *)&job.ids));
        TRY(sort_edges(c, edges, job.ids));
    }
    const ew_graph_sizes sizes = {edges->num_columns, job.from.num_rows, count, edges->num_types};
    TRY(edges_allocate(c, &sizes, edges));
    TRY(call_allocate(c, NULL, count, sizeof *job.new_ids, (void *)&job.new_ids));
    job.to = edges->pairs;
    job.kept_types = edges->types;
    TRY(c->backend->graph->compact(&c->exec, &job));
    TRY(call_store(c, edge_map, job.new_ids, EW_I64));
    TRY(call_wait(c));
    edges->pairs.count = report->count;
    return EW_OK;
}

static ew_status build(call *c, const edge_list *edges, pair_order order, graph_listing *listing)
{
    const ew_layout sizes = {.num_rows = edges->pairs.num_rows,
                             .num_columns = edges->num_columns,
                             .num_edges = edges->pairs.count,
                             .may_pad = edges->may_pad};
    ew_pairs pairs;
    TRY(listing_begin(c, listing, true, &sizes, &pairs));
    TRY(vector_copy(c, pairs.columns, EW_I32, edges->pairs.columns, EW_I32, pairs.count));
    pairs.rows = edges->pairs.rows;
    TRY(listing_keep_verdict(c, listing));
    return listing_finish(c, listing, &pairs, order);
}

ew_status graph_from_edges(call *c, const edge_list *edges, pair_order order, ew_graph **graph)
{
    graph_listing listing = {0};
    TRY(graph_from_listings(c, build(c, edges, order, &listing), &listing, 1, graph));
    return edges->types ? types_copy(c, edges->types, edges->num_types, *graph) : EW_OK;
}
