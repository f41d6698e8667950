/* Gives a graph's edges types, and counts their pairs. */
#include "graph/types.h"

#include "runtime/rows.h"

#include <inttypes.h>
#include <stdlib.h>

/* Each tile costs a pass over the nodes, so it holds twice as many pairs, and this many at least.
 */
enum { FEWEST_TILE_PAIRS = 1 << 17 };

void types_drop(graph_types *types)
{
    if (!types || atomic_fetch_sub(&types->references, 1) > 1)
        return;
    for (int by = 0; by < 2; by++) {
        pair_plan_free(atomic_load(&types->ends[by].plan));
        free(types->ends[by].bounds);
        graph_listing *runs = atomic_load(&types->runs[by]);
        holding_retire(runs ? runs->memory : NULL);
        free(runs);
    }
    types_drop(atomic_load(&types->twin));
    holding_retire(types->memory);
    free(types);
}

/* From the offsets of each pair's edges in `order`. */
static ew_status find_shares(call *c, const ew_layout *by_pair, const int64_t *pair_of_edge,
                             double *shares)
{
    const int64_t edges = by_pair->num_edges;
    int64_t *sizes = NULL;
    int64_t *by_edge = NULL;
    ew_layout flat;
    ew_map_job job = {.layout = &flat,
                      .message = {.formula = EW_INVERSE, .dtype = EW_F64, .fold = 1},
                      .width = 1,
                      .out = {shares, 1, EW_F64}};
    TRY(call_allocate(c, NULL, by_pair->num_rows, sizeof *sizes, (void *)&sizes));
    TRY(call_allocate(c, NULL, edges, sizeof *by_edge, (void *)&by_edge));
    TRY(c->backend->graph->degrees(&c->exec, by_pair, sizes));
    TRY(vector_gather(c, by_edge, sizes, EW_I64, pair_of_edge, EW_I64, edges));
    job.message.a = (ew_term){.site = EW_AT_EDGE, .repeat = 1};
    TRY(rows_allocate(c, EW_F64, edges, 1, &job.message.a.rows));
    TRY(vector_copy(c, job.message.a.rows.data, EW_F64, by_edge, EW_I64, edges));
    TRY(flat_layout(c, edges, &flat));
    return c->backend->map(&c->exec, &job);
}

/* Queues the exact count of pairs, and the edge that starts each tile, for the host. */
static ew_status fetch_tiles(call *c, const ew_layout *by_pair, const int64_t *kept, pairing *p)
{
    TRY(vector_fetch(c, p->bounds, by_pair->offsets, p->tile_count, p->tile_pairs));
    return vector_fetch(c, &p->pairs, kept, 1, 1);
}

static ew_status count_pairs(call *c, const graph_types *types, const int32_t *near, int64_t nodes,
                             int64_t edges, pairing *p)
{
    const ew_graph_ops *ops = c->backend->graph;
    ew_compact_job job = {.ids = p->order};
    ew_pairs numbered;
    ew_layout by_pair = {.num_rows = p->pairs, .num_edges = edges};
    int64_t *numbers = NULL;
    TRY(allocate_pairs(c, edges, types->count, &job.from));
    TRY(vector_copy(c, job.from.rows, EW_I32, types->of_edge, EW_I32, edges));
    TRY(vector_copy(c, job.from.columns, EW_I32, near, EW_I32, edges));
    TRY(sort_fully(c, &job.from, nodes, p->order));
    TRY(allocate_pairs(c, edges, types->count, &job.to));
    TRY(call_allocate(c, NULL, edges, sizeof *job.new_ids, (void *)&job.new_ids));
    TRY(call_allocate(c, NULL, 1, sizeof *job.kept, (void *)&job.kept));
    TRY(ops->compact(&c->exec, &job));

    numbered = (ew_pairs){job.to.rows, job.from.columns, edges, p->pairs};
    TRY(call_allocate(c, NULL, edges, sizeof *numbers, (void *)&numbers));
    TRY(vector_gather(c, numbers, job.new_ids, EW_I64, p->order, EW_I64, edges));
    TRY(vector_copy(c, numbered.rows, EW_I32, numbers, EW_I64, edges));
    TRY(ops->mark_padding(&c->exec, &numbered, NULL));
    TRY(call_allocate(c, NULL, p->pairs + 1, sizeof *by_pair.offsets, (void *)&by_pair.offsets));
    TRY(ops->find_offsets(&c->exec, &numbered, by_pair.offsets));
    TRY(find_shares(c, &by_pair, job.new_ids, p->shares));
    return p->is_exact ? fetch_tiles(c, &by_pair, job.kept, p) : EW_OK;
}

/* Until the host learns better, tiles have no more edges than they may have pairs. */
static ew_status pair_up(call *c, const graph_storage *storage, graph_types *types,
                         const int32_t *near, grouping by)
{
    pairing *p = &types->ends[by];
    const int64_t edges = storage->num_edges;
    const int64_t nodes = storage->num_rows[by];
    const int64_t usual = larger(FEWEST_TILE_PAIRS, 2 * larger(nodes, storage->num_rows[!by]));
    p->pairs = smaller(edges, types->count * nodes);
    if (p->pairs >= INT32_MAX)
        return FAIL(EW_ERROR_UNSUPPORTED,
                    "there may be %" PRId64
                    " pairs of a node and a type, and at most %d are served",
                    p->pairs, INT32_MAX - 1);
    p->tile_pairs = c->exec.tuning.tile_rows ? c->exec.tuning.tile_rows : usual;
    p->is_exact = c->unread_checks || !c->backend->stream;
    const int64_t covered = p->is_exact || p->pairs <= p->tile_pairs ? p->pairs : edges;
    p->tile_count = larger((covered + p->tile_pairs - 1) / p->tile_pairs, 1);
    p->bounds = malloc((size_t)(p->tile_count + 1) * sizeof *p->bounds);
    if (!p->bounds)
        return error_host_memory();
    for (int64_t tile = 0; tile <= p->tile_count; tile++)
        p->bounds[tile] = tile < p->tile_count ? tile * p->tile_pairs : edges;
    if (p->pairs == 0)
        return EW_OK;
    TRY(call_allocate(c, types->memory, edges, sizeof *p->order, (void *)&p->order));
    TRY(call_allocate(c, types->memory, edges, sizeof *p->shares, (void *)&p->shares));
    const memory_block *mark = c->scratch;
    TRY(count_pairs(c, types, near, nodes, edges, p));
    call_release_to(c, mark);
    return EW_OK;
}

static ew_status check_types(call *c, const ew_tensor *edge_type, const int32_t *ends,
                             graph_types *types)
{
    ew_check_job check;
    TRY(call_allocate(c, types->memory, edge_type->shape[0], sizeof *types->of_edge,
                      (void *)&types->of_edge));
    TRY(call_check_job(c, "edge_type", edge_type, types->count, "num_types", &check));
    check.ends = ends;
    return c->backend->graph->check_indices(&c->exec, &check, types->of_edge);
}

static ew_status build(call *c, const ew_graph *graph, const ew_tensor *edge_type,
                       graph_types *types)
{
    const graph_storage *storage = graph->storage;
    const int64_t edges = storage->num_edges;
    ew_layout layout;
    ew_pairs ends;
    TRY(graph_layout(c, graph, (grouping)graph->transposed, &layout));
    TRY(allocate_pairs(c, edges, layout.num_rows, &ends));
    TRY(c->backend->graph->expand(&c->exec, &layout, ends.rows, ends.columns));
    TRY(edge_type ? check_types(c, edge_type, ends.rows, types) : EW_OK);
    TRY(call_keep_verdict(c, types->memory, &types->verdict));
    TRY(pair_up(c, storage, types, ends.rows, BY_DESTINATION));
    TRY(pair_up(c, storage, types, ends.columns, BY_SOURCE));
    TRY(holding_publish(types->memory, &c->exec, c->capture));
    TRY(call_verdict(c));
    for (pairing *p = types->ends; p < types->ends + 2 && p->is_exact; p++) {
        p->tile_count = larger((p->pairs + p->tile_pairs - 1) / p->tile_pairs, 1);
        p->bounds[p->tile_count] = edges;
    }
    return EW_OK;
}

static ew_status open_types(call *c, int32_t *checked, int64_t count, ew_graph *graph)
{
    graph_types *types = graph->types = calloc(1, sizeof *types);
    if (!types)
        return error_host_memory();
    atomic_init(&types->references, 1);
    types->count = count;
    types->of_edge = checked;
    types->replayed = c->capture != 0;
    types->memory = holding_create(c->context->compute);
    return types->memory ? call_use(c, types->memory) : error_host_memory();
}

ew_status types_attach(call *c, const ew_graph *graph, const ew_tensor *edge_type, int32_t *checked,
                       int64_t count, ew_graph **typed)
{
    *typed = graph_view(graph->storage, graph->transposed, NULL);
    TRY(*typed ? open_types(c, checked, count, *typed) : error_host_memory());
    return build(c, graph, edge_type, (*typed)->types);
}

ew_status types_copy(call *c, const int32_t *checked, int64_t count, ew_graph *graph)
{
    const int64_t edges = graph->storage->num_edges;
    TRY(open_types(c, NULL, count, graph));
    graph_types *types = graph->types;
    types->is_bare = true;
    TRY(call_allocate(c, types->memory, edges, sizeof *checked, (void *)&types->of_edge));
    TRY(vector_copy(c, types->of_edge, EW_I32, checked, EW_I32, edges));
    TRY(call_keep_verdict(c, types->memory, &types->verdict));
    return holding_publish(types->memory, &c->exec, c->capture);
}

ew_status types_pair(call *c, const ew_graph *graph, ew_graph *paired)
{
    graph_types *own = graph->types;
    *paired = *graph;
    paired->types = own->is_bare ? atomic_load(&own->twin) : own;
    if (paired->types) {
        atomic_fetch_add(&paired->types->references, 1);
        return types_use(c, paired);
    }
    TRY(open_types(c, own->of_edge, own->count, paired));
    const memory_block *mark = c->scratch;
    TRY(build(c, graph, NULL, paired->types));
    call_release_to(c, mark);
    graph_types *absent = NULL;
    if (types_may_cache(c, graph) &&
        atomic_compare_exchange_strong(&own->twin, &absent, paired->types))
        atomic_fetch_add(&paired->types->references, 1);
    return EW_OK;
}

typedef struct request {
    const ew_graph *graph;
    const ew_tensor *edge_type;
    int64_t count;
} request;

/* On failure the caller frees the new graph, after the call has waited for any transfer into it. */
static ew_status with_types(call *c, const void *given, ew_graph **typed)
{
    const request *r = given;
    TRY(graph_check(c, r->graph));
    if (r->count < 0 || r->count >= INT32_MAX)
        return FAIL(EW_ERROR_ARGUMENT, "num_types is %" PRId64 ", but must be 0 to %d", r->count,
                    INT32_MAX - 1);
    TRY(declare_integers(c, "edge_type", r->edge_type, ew_graph_num_edges(r->graph),
                         "one for each edge"));
    return types_attach(c, r->graph, r->edge_type, NULL, r->count, typed);
}

ew_status ew_graph_with_types(ew_context *context, const ew_graph *graph,
                              const ew_tensor *edge_type, int64_t num_types, ew_graph **typed)
{
    return graph_making_call(context, "graph_with_types", with_types,
                             &(request){graph, edge_type, num_types}, typed);
}

int64_t ew_graph_num_types(const ew_graph *graph)
{
    return graph && graph->types ? graph->types->count : -1;
}

ew_status types_use(call *c, const ew_graph *graph)
{
    TRY(graph_check(c, graph));
    if (!graph->types)
        return FAIL(EW_ERROR_ARGUMENT, "the graph has no edge types; give it some with with_types");
    TRY(graph->types->verdict ? call_depend(c, graph->types->verdict) : EW_OK);
    return call_use(c, graph->types->memory);
}

static ew_status edge_types(call *c, const ew_graph *graph, const ew_tensor *edge_type)
{
    TRY(types_use(c, graph));
    TRY(declare_indices(c, "edge_type", edge_type, ew_graph_num_edges(graph), "one for each edge",
                        0));
    return call_store(c, edge_type, graph->types->of_edge, EW_I32);
}

ew_status ew_graph_edge_types(ew_context *context, const ew_graph *graph,
                              const ew_tensor *edge_type)
{
    RETURN_CALL(context, "graph_edge_types", edge_types(&c, graph, edge_type));
}
