/* Small graphs and indices, which a backend builds in one step into one block of memory. */
#include "graph/flat.h"

bool small_serves(const call *c, const ew_graph_sizes *sizes)
{
    const ew_tuning *forced = &c->exec.tuning;
    const ew_layout layout = {.num_rows = sizes->num_dst,
                              .num_columns = sizes->num_src == NO_SOURCES ? 0 : sizes->num_src,
                              .num_edges = sizes->num_edges};
    /* Flat memory has the usual plan and ids. */
    return c->backend->graph->is_small && !forced->piece_edges && !forced->wide_edge_ids &&
           !forced->row_order && !forced->strip_items &&
           c->backend->graph->is_small(&c->exec, &layout);
}

ew_status small_describe(call *c, const small_edges *edges, flat *f, int64_t which, bool passing,
                         ew_small_build *build)
{
    *build = (ew_small_build){
        .header = f->header, .format = FLAT_FORMAT, .replace_loops = edges->replace_loops};
    for (int by = 0; by < f->count; by++) {
        graph_listing *listing = &f->listings[by];
        listing->layout.may_pad = edges->ignored || edges->replace_loops || call_defers_checks(c);
        build->layouts[by] = listing->layout;
        build->limits[by] = (char *)listing->layout.offsets + listing->flat_bytes;
        TRY(call_describe_check(c, edges->names[by], edges->ends[by], listing->layout.num_rows,
                                edges->size_names[by], &build->ends[by]));
    }
    ew_check_job *first = build->ends;
    first->has_ignored = edges->ignored != NULL;
    first->ignored = edges->ignored ? *edges->ignored : 0;
    if (call_sees_checks(c) && which < REPORTED_ORDERS)
        build->unsorted = c->context->report->unsorted + which;
    if (!call_checks_late(c))
        return EW_OK;
    if (passing)
        return call_add_verdict(c, first);
    first->verdict = f->listings[0].verdict = f->header + 1;
    return EW_OK;
}

ew_status small_run(call *c, const ew_small_build *builds, graph_listing *const *firsts,
                    int64_t count)
{
    int32_t *done = &c->context->report->done;
    *done = 0;
    TRY(c->backend->graph->build_small(&c->exec, builds, count, call_sees_checks(c) ? done : NULL));
    for (int64_t i = 0; i < count; i++)
        TRY(firsts[i]->memory ? holding_publish(firsts[i]->memory, &c->exec, c->capture) : EW_OK);
    TRY(call_early_verdict(c));
    for (int64_t i = 0; i < count; i++)
        if (builds[i].unsorted && !*builds[i].unsorted)
            firsts[i]->layout.edge_ids = NULL;
    return EW_OK;
}
