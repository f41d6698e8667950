/* From pairs of ends to a layout, in steps that the backend runs. */
#include "graph/graph.h"
#include "runtime/rows.h"

#include <stdlib.h>

ew_status listing_keep(call *c, graph_listing *listing)
{
    listing->memory = holding_create(c->context->compute);
    if (!listing->memory)
        return error_host_memory();
    return call_use(c, listing->memory);
}

ew_status listing_keep_verdict(call *c, graph_listing *listing)
{
    return call_keep_verdict(c, listing->memory, &listing->verdict);
}

ew_status listing_open(call *c, graph_listing *listing, bool keep, const ew_layout *sizes)
{
    *listing = (graph_listing){.layout = {.num_rows = sizes->num_rows,
                                          .num_columns = sizes->num_columns,
                                          .num_edges = sizes->num_edges,
                                          .may_pad = sizes->may_pad}};
    ew_layout *layout = &listing->layout;
    if (keep)
        TRY(listing_keep(c, listing));
    return call_allocate(c, listing->memory, layout->num_rows + 1, sizeof *layout->offsets,
                         (void *)&layout->offsets);
}

ew_status listing_begin(call *c, graph_listing *listing, bool keep, const ew_layout *sizes,
                        ew_pairs *pairs)
{
    const int64_t edges = sizes->num_edges;
    ew_layout *layout = &listing->layout;
    TRY(listing_open(c, listing, keep, sizes));
    TRY(call_allocate(c, listing->memory, edges + EW_COLUMN_PADDING, sizeof *layout->columns,
                      (void *)&layout->columns));
    *pairs = (ew_pairs){.columns = layout->columns, .count = edges, .num_rows = layout->num_rows};
    TRY(call_allocate(c, NULL, edges, sizeof *pairs->rows, (void *)&pairs->rows));
    return c->backend->device->zero(&c->exec, layout->columns + edges,
                                    EW_COLUMN_PADDING * sizeof *layout->columns);
}

/* Marks the padding, and finds out whether the pairs are in order if that costs no extra wait. */
static ew_status inspect(call *c, const ew_pairs *pairs, pair_order order, bool *sorted)
{
    const bool ask_verdict = order == ORDER_CHECKED;
    check_report *report = NULL;
    if (ask_verdict ? call_sees_checks(c) : !c->backend->stream) {
        TRY(call_report(c, &report));
        report->unsorted[0] = 0;
    }
    TRY(c->backend->graph->mark_padding(&c->exec, pairs, report ? report->unsorted : NULL));
    if (ask_verdict)
        TRY(call_verdict(c));
    *sorted = order == ORDER_SORTED || pairs->count < 2 || (report && !report->unsorted[0]);
    return EW_OK;
}

ew_status listing_sort(call *c, graph_listing *listing, const ew_pairs *pairs, pair_order order)
{
    const ew_graph_ops *ops = c->backend->graph;
    ew_layout *layout = &listing->layout;
    bool sorted = false;
    TRY(inspect(c, pairs, order, &sorted));
    if (!sorted) {
        layout->wide_edge_ids = layout->num_edges > UINT32_MAX || c->exec.tuning.wide_edge_ids;
        TRY(call_allocate(c, listing->memory, layout->num_edges, layout->wide_edge_ids ? 8 : 4,
                          (void *)&layout->edge_ids));
        const memory_block *mark = c->scratch;
        TRY(ops->sort_pairs(&c->exec, pairs, layout->edge_ids, layout->wide_edge_ids));
        call_release_to(c, mark);
    }
    return ops->find_offsets(&c->exec, pairs, layout->offsets);
}

ew_status listing_finish(call *c, graph_listing *listing, const ew_pairs *pairs, pair_order order)
{
    TRY(listing_sort(c, listing, pairs, order));
    return listing_plan(c, listing);
}

ew_status listing_plan(call *c, graph_listing *listing)
{
    const ew_graph_ops *ops = c->backend->graph;
    ew_layout *layout = &listing->layout;
    TRY(call_allocate(c, listing->memory, ops->plan_bytes(&c->exec, layout), 1,
                      (void *)&layout->plan));
    TRY(ops->plan(&c->exec, layout));
    return listing->memory ? holding_publish(listing->memory, &c->exec, c->capture) : EW_OK;
}

ew_status listing_install(call *c, ew_status built, graph_listing *listing,
                          _Atomic(graph_listing *) *holder)
{
    graph_listing *absent = NULL;
    if (built != EW_OK || !atomic_compare_exchange_strong(holder, &absent, listing)) {
        listing_discard(c, listing);
        free(listing);
    }
    return built;
}

ew_status listing_use(call *c, const graph_listing *listing, ew_layout *layout)
{
    *layout = listing->layout;
    TRY(listing->verdict ? call_depend(c, listing->verdict) : EW_OK);
    return call_use(c, listing->memory);
}

void listing_discard(call *c, graph_listing *listing)
{
    call_abandon(c, listing->memory);
    listing->memory = NULL;
}

ew_status flat_layout(call *c, int64_t edges, ew_layout *layout)
{
    graph_listing listing;
    TRY(listing_open(c, &listing, false, &(ew_layout){.num_rows = 1, .num_edges = edges}));
    TRY(c->backend->graph->ramp(&c->exec, listing.layout.offsets, 2, 0, edges));
    TRY(listing_plan(c, &listing));
    *layout = listing.layout;
    return EW_OK;
}

ew_status allocate_pairs(call *c, int64_t count, int64_t num_rows, ew_pairs *pairs)
{
    *pairs = (ew_pairs){.count = count, .num_rows = num_rows};
    TRY(call_allocate(c, NULL, count, sizeof *pairs->rows, (void *)&pairs->rows));
    return call_allocate(c, NULL, count, sizeof *pairs->columns, (void *)&pairs->columns);
}

ew_status sort_fully(call *c, const ew_pairs *pairs, int64_t num_columns, int64_t *ids)
{
    const ew_graph_ops *ops = c->backend->graph;
    const ew_pairs flipped = {pairs->columns, pairs->rows, pairs->count, num_columns};
    const memory_block *before = c->scratch;
    int64_t *steps[2];
    for (int i = 0; i < 2; i++) {
        TRY(call_allocate(c, NULL, pairs->count, sizeof *steps[i], (void *)&steps[i]));
        const memory_block *mark = c->scratch;
        TRY(ops->mark_padding(&c->exec, i ? pairs : &flipped, NULL));
        TRY(ops->sort_pairs(&c->exec, i ? pairs : &flipped, steps[i], true));
        call_release_to(c, mark);
    }
    TRY(vector_gather(c, ids, steps[0], EW_I64, steps[1], EW_I64, pairs->count));
    call_release_to(c, before);
    return EW_OK;
}
