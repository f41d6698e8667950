/* Further orders of a graph's edges, for sampling. Nothing is read back, so each has room for as
 * many entries as there could be. */
#include "graph/types.h"
#include "runtime/rows.h"

#include <inttypes.h>
#include <stdlib.h>

/* Sorts the pairs, and writes where each was. Then gives the offsets of the rows among the distinct
 * ones, and fills job->to and job->new_ids. */
static ew_status list_distinct(call *c, holding *keeper, int64_t num_columns, int64_t *ids,
                               ew_compact_job *job, int64_t **offsets)
{
    const int64_t rows = job->from.num_rows;
    const int64_t room = smaller(job->from.count, rows * num_columns);
    job->to = (ew_pairs){.count = room, .num_rows = rows};
    TRY(call_allocate(c, keeper, rows + 1, sizeof **offsets, (void *)offsets));
    TRY(call_allocate(c, keeper, room, sizeof *job->to.columns, (void *)&job->to.columns));
    TRY(call_allocate(c, NULL, room, sizeof *job->to.rows, (void *)&job->to.rows));
    TRY(call_allocate(c, NULL, job->from.count, sizeof *job->new_ids, (void *)&job->new_ids));
    TRY(call_allocate(c, NULL, 1, sizeof *job->kept, (void *)&job->kept));
    TRY(rows_fill(c, (ew_rows){job->to.rows, 1, EW_I32}, room, 1, rows));
    if (job->from.count > 0) {
        TRY(sort_fully(c, &job->from, num_columns, ids));
        TRY(c->backend->graph->compact(&c->exec, job));
    }
    return c->backend->graph->find_offsets(&c->exec, &job->to, *offsets);
}

/* `ends` has its rows and columns by edge id. */
static ew_status list_runs(call *c, const ew_graph *graph, ew_pairs ends, int64_t *ids,
                           graph_listing *l)
{
    const int64_t edges = ends.count;
    ew_layout *layout = &l->layout;
    ew_compact_job job = {.from = ends};
    TRY(call_allocate(c, NULL, edges, sizeof *ends.columns, (void *)&job.from.columns));
    TRY(vector_copy(c, job.from.columns, EW_I32, graph->types->of_edge, EW_I32, edges));
    TRY(list_distinct(c, l->memory, graph->types->count, ids, &job, &l->runs_of_row));
    l->run_types = job.to.columns;
    layout->num_rows = job.from.num_rows = job.to.count;
    if (layout->num_rows >= INT32_MAX)
        return FAIL(EW_ERROR_UNSUPPORTED,
                    "there may be %" PRId64
                    " pairs of a node and a type, and at most %d are served",
                    layout->num_rows, INT32_MAX - 1);
    layout->wide_edge_ids = edges > INT32_MAX || c->exec.tuning.wide_edge_ids;
    const ew_dtype id_dtype = layout->wide_edge_ids ? EW_I64 : EW_I32;
    TRY(call_allocate(c, l->memory, layout->num_rows + 1, sizeof *layout->offsets,
                      (void *)&layout->offsets));
    TRY(call_allocate(c, l->memory, edges, sizeof *layout->columns, (void *)&layout->columns));
    TRY(call_allocate(c, l->memory, edges, ew_dtype_size(id_dtype), (void *)&layout->edge_ids));
    TRY(vector_gather(c, layout->columns, ends.columns, EW_I32, ids, EW_I64, edges));
    TRY(vector_copy(c, layout->edge_ids, id_dtype, ids, EW_I64, edges));
    TRY(vector_copy(c, job.from.rows, EW_I32, job.new_ids, EW_I64, edges));
    TRY(c->backend->graph->mark_padding(&c->exec, &job.from, NULL));
    return c->backend->graph->find_offsets(&c->exec, &job.from, layout->offsets);
}

static ew_status build(call *c, const ew_graph *graph, grouping by, bool by_type, graph_listing *l)
{
    const ew_graph seen = {graph->storage, graph->transposed ^ (by == BY_SOURCE), NULL};
    const ew_graph_sizes sizes = {ew_graph_num_src(&seen), ew_graph_num_dst(&seen),
                                  ew_graph_num_edges(&seen), -1};
    edge_list edges;
    int64_t *ids = NULL;
    l->layout = (ew_layout){
        .num_rows = sizes.num_dst, .num_columns = sizes.num_src, .num_edges = sizes.num_edges};
    TRY(edges_allocate(c, &sizes, &edges));
    TRY(edges_append(c, &seen, 0, &edges));
    TRY(call_allocate(c, NULL, sizes.num_edges, sizeof *ids, (void *)&ids));
    if (by_type)
        return list_runs(c, graph, edges.pairs, ids, l);
    ew_compact_job job = {.from = edges.pairs};
    TRY(list_distinct(c, l->memory, sizes.num_src, ids, &job, &l->layout.offsets));
    l->layout.columns = job.to.columns;
    return EW_OK;
}

static ew_status order_of(call *c, const ew_graph *graph, grouping by, bool by_type,
                          graph_listing *l)
{
    const int own = (int)by ^ graph->transposed;
    _Atomic(graph_listing *) *holder =
        by_type ? &graph->types->runs[own] : &graph->storage->distinct[own];
    /* For its verdict. */
    TRY(graph_listing_of(c, graph, (grouping)graph->transposed, l));
    TRY(by_type ? types_use(c, graph) : EW_OK);
    *l = (graph_listing){0};
    if (!atomic_load(holder) &&
        !(by_type ? types_may_cache(c, graph) : graph_may_cache(c, graph->storage)))
        return build(c, graph, by, by_type, l);
    if (!atomic_load(holder)) {
        graph_listing *kept = calloc(1, sizeof *kept);
        if (!kept)
            return error_host_memory();
        const memory_block *mark = c->scratch;
        ew_status status = listing_keep(c, kept);
        status = status == EW_OK ? build(c, graph, by, by_type, kept) : status;
        status = status == EW_OK ? holding_publish(kept->memory, &c->exec, false) : status;
        call_release_to(c, mark);
        TRY(listing_install(c, status, kept, holder));
    }
    *l = *atomic_load(holder);
    return call_use(c, l->memory);
}

ew_status graph_distinct(call *c, const ew_graph *graph, grouping by, ew_layout *layout)
{
    graph_listing listing;
    TRY(order_of(c, graph, by, false, &listing));
    *layout = listing.layout;
    return EW_OK;
}

ew_status graph_runs(call *c, const ew_graph *graph, grouping by, bool by_type, ew_runs *runs)
{
    graph_listing listing;
    TRY(by_type ? order_of(c, graph, by, true, &listing)
                : graph_listing_of(c, graph, by, &listing));
    *runs = (ew_runs){listing.layout, listing.runs_of_row, listing.run_types};
    return EW_OK;
}
