/* Builds the tiles of a pairing. Nothing is read back. */
#include "graph/types.h"
#include "runtime/rows.h"

#include <stdlib.h>

/* The graph's edges in the order of the pairing. */
typedef struct sorted_edges {
    ew_pairs keys; /* types and near nodes */
    int32_t *far;
    const int64_t *ids;
    int64_t near_nodes, far_nodes;
    bool keep;
} sorted_edges;

static ew_status sort_edges(call *c, const ew_graph *graph, grouping near, sorted_edges *e)
{
    const int64_t edges = graph->storage->num_edges;
    ew_layout layout;
    ew_pairs ends;
    TRY(graph_layout(c, graph, (grouping)graph->transposed, &layout));
    TRY(allocate_pairs(c, edges, graph->types->count, &e->keys));
    TRY(call_allocate(c, NULL, edges, sizeof *e->far, (void *)&e->far));
    const memory_block *mark = c->scratch;
    TRY(allocate_pairs(c, edges, 0, &ends));
    TRY(c->backend->graph->expand(&c->exec, &layout, ends.rows, ends.columns));
    const int32_t *from[] = {graph->types->of_edge,
                             near == BY_DESTINATION ? ends.rows : ends.columns,
                             near == BY_DESTINATION ? ends.columns : ends.rows};
    int32_t *to[] = {e->keys.rows, e->keys.columns, e->far};
    for (int i = 0; i < 3; i++)
        TRY(vector_gather(c, to[i], from[i], EW_I32, e->ids, EW_I64, edges));
    call_release_to(c, mark);
    return c->backend->graph->mark_padding(&c->exec, &e->keys, NULL);
}

/* Replaces ids within the tile by the graph's. */
static ew_status name_edges(call *c, graph_listing *listing, const int64_t *ids, bool wide)
{
    ew_layout *layout = &listing->layout;
    const int64_t edges = layout->num_edges;
    int64_t *named = NULL;
    if (layout->edge_ids) {
        TRY(call_allocate(c, NULL, edges, sizeof *named, (void *)&named));
        TRY(vector_gather(c, named, ids, EW_I64, layout->edge_ids,
                          layout->wide_edge_ids ? EW_I64 : EW_I32, edges));
    }
    if (!layout->edge_ids || wide != layout->wide_edge_ids)
        TRY(call_allocate(c, listing->memory, edges, wide ? 8 : 4, (void *)&layout->edge_ids));
    layout->wide_edge_ids = wide;
    return vector_copy(c, layout->edge_ids, wide ? EW_I64 : EW_I32, named ? named : ids, EW_I64,
                       edges);
}

/* The listing of a tile's edges whose rows are pairs, or else far nodes. */
static ew_status link_edges(call *c, const sorted_edges *e, int64_t first, const ew_layout *sizes,
                            const int64_t *pair_of_edge, bool by_pair, graph_listing *listing)
{
    ew_pairs ends;
    TRY(listing_begin(c, listing, e->keep, sizes, &ends));
    TRY(vector_copy(c, by_pair ? ends.rows : ends.columns, EW_I32, pair_of_edge, EW_I64,
                    ends.count));
    TRY(vector_copy(c, by_pair ? ends.columns : ends.rows, EW_I32, e->far + first, EW_I32,
                    ends.count));
    TRY(listing_sort(c, listing, &ends, by_pair ? ORDER_SORTED : ORDER_UNKNOWN));
    TRY(name_edges(c, listing, e->ids + first,
                   e->keys.count > INT32_MAX || c->exec.tuning.wide_edge_ids));
    return listing_plan(c, listing);
}

static ew_status build_tile(call *c, const sorted_edges *e, int64_t first, int64_t edges,
                            pair_tile *tile)
{
    const ew_graph_ops *ops = c->backend->graph;
    const int64_t types = e->keys.num_rows;
    ew_compact_job job = {.from = {e->keys.rows + first, e->keys.columns + first, edges, types}};
    ew_pairs owners;
    TRY(listing_open(
        c, &tile->summing, e->keep,
        &(ew_layout){.num_rows = e->near_nodes, .num_edges = tile->count, .may_pad = true}));
    holding *memory = tile->summing.memory;
    TRY(call_allocate(c, memory, tile->count, sizeof *tile->nodes, (void *)&tile->nodes));
    TRY(call_allocate(c, memory, types + 1, sizeof *tile->type_offsets,
                      (void *)&tile->type_offsets));
    TRY(allocate_pairs(c, tile->count, e->near_nodes, &owners));
    TRY(call_allocate(c, NULL, edges, sizeof *job.new_ids, (void *)&job.new_ids));
    TRY(call_allocate(c, NULL, 1, sizeof *job.kept, (void *)&job.kept));
    job.to = (ew_pairs){owners.columns, tile->nodes, tile->count, types};
    TRY(rows_fill(c, (ew_rows){job.to.rows, 1, EW_I32}, tile->count, 1, types));
    TRY(rows_fill(c, (ew_rows){tile->nodes, 1, EW_I32}, tile->count, 1, -1));
    TRY(ops->compact(&c->exec, &job));
    TRY(ops->find_offsets(&c->exec, &job.to, tile->type_offsets));
    TRY(vector_copy(c, owners.rows, EW_I32, tile->nodes, EW_I32, tile->count));
    TRY(listing_finish(c, &tile->summing, &owners, ORDER_UNKNOWN));

    ew_layout sizes = {
        .num_rows = tile->count, .num_columns = e->far_nodes, .num_edges = edges, .may_pad = true};
    TRY(link_edges(c, e, first, &sizes, job.new_ids, true, &tile->collecting));
    sizes.num_rows = e->far_nodes;
    sizes.num_columns = tile->count;
    return link_edges(c, e, first, &sizes, job.new_ids, false, &tile->spreading);
}

static ew_status build_tiles(call *c, const ew_graph *graph, grouping near, bool keep,
                             pair_plan *plan)
{
    const pairing *p = &graph->types->ends[near];
    sorted_edges e = {.ids = p->order,
                      .near_nodes = graph->storage->num_rows[near],
                      .far_nodes = graph->storage->num_rows[!near],
                      .keep = keep};
    TRY(sort_edges(c, graph, near, &e));
    for (int64_t t = 0; t < plan->count; t++) {
        const memory_block *mark = c->scratch;
        const int64_t edges = p->bounds[t + 1] - p->bounds[t];
        plan->tiles[t].count = smaller(smaller(p->tile_pairs, edges),
                                       p->is_exact ? p->pairs - t * p->tile_pairs : p->pairs);
        TRY(build_tile(c, &e, p->bounds[t], edges, &plan->tiles[t]));
        if (keep)
            call_release_to(c, mark);
    }
    return EW_OK;
}

void pair_plan_free(pair_plan *plan)
{
    for (int64_t t = 0; plan && t < plan->count; t++) {
        holding_retire(plan->tiles[t].collecting.memory);
        holding_retire(plan->tiles[t].spreading.memory);
        holding_retire(plan->tiles[t].summing.memory);
    }
    free(plan);
}

static pair_plan *empty_plan(const pairing *p)
{
    pair_plan *plan = calloc(1, sizeof *plan + (size_t)p->tile_count * sizeof *plan->tiles);
    if (plan)
        plan->count = p->tile_count;
    return plan;
}

/* As with a graph's layouts, threads that race each build it, and all but one discard theirs. */
static ew_status cache_plan(call *c, const ew_graph *graph, grouping near)
{
    pairing *p = &graph->types->ends[near];
    pair_plan *plan = empty_plan(p);
    if (!plan)
        return error_host_memory();
    const memory_block *mark = c->scratch;
    const ew_status status = build_tiles(c, graph, near, true, plan);
    call_release_to(c, mark);
    pair_plan *absent = NULL;
    if (status != EW_OK || !atomic_compare_exchange_strong(&p->plan, &absent, plan)) {
        call_abandon(c, NULL);
        pair_plan_free(plan);
    }
    return status;
}

ew_status pair_plan_use(call *c, const ew_graph *graph, grouping near, const pair_plan **plan,
                        pair_plan **passing)
{
    pairing *p = &graph->types->ends[near];
    if (!atomic_load(&p->plan)) {
        if (!types_may_cache(c, graph)) {
            *plan = *passing = empty_plan(p);
            return *passing ? build_tiles(c, graph, near, false, *passing) : error_host_memory();
        }
        TRY(cache_plan(c, graph, near));
    }
    *plan = atomic_load(&p->plan);
    ew_layout unused;
    for (int64_t t = 0; t < (*plan)->count; t++) {
        TRY(listing_use(c, &(*plan)->tiles[t].collecting, &unused));
        TRY(listing_use(c, &(*plan)->tiles[t].spreading, &unused));
        TRY(listing_use(c, &(*plan)->tiles[t].summing, &unused));
    }
    return EW_OK;
}

ew_status types_prepare(call *c, const ew_graph *graph)
{
    if (!graph->types || !types_may_cache(c, graph))
        return EW_OK;
    TRY(types_use(c, graph));
    ew_graph paired;
    ew_status status = types_pair(c, graph, &paired);
    for (int near = 0; near < 2 && status == EW_OK; near++)
        if (paired.types->ends[near].pairs > 0 && !atomic_load(&paired.types->ends[near].plan))
            status = cache_plan(c, &paired, (grouping)near);
    call_abandon(c, NULL);
    types_drop(paired.types);
    return status;
}

int64_t types_bytes(const graph_types *types)
{
    int64_t bytes = types ? holding_bytes(types->memory) : 0;
    for (int by = 0; types && by < 2; by++)
        if (atomic_load(&types->runs[by]))
            bytes += holding_bytes(atomic_load(&types->runs[by])->memory);
    if (types && types->is_bare) {
        types = atomic_load(&types->twin);
        bytes += types ? holding_bytes(types->memory) : 0;
    }
    for (int near = 0; types && near < 2; near++) {
        const pair_plan *plan = atomic_load(&types->ends[near].plan);
        for (int64_t t = 0; plan && t < plan->count; t++)
            bytes += holding_bytes(plan->tiles[t].collecting.memory) +
                     holding_bytes(plan->tiles[t].spreading.memory) +
                     holding_bytes(plan->tiles[t].summing.memory);
    }
    return bytes;
}
