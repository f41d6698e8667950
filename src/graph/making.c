/* Graphs whose edges a backend counts, and then fills in. */
#include "graph/graph.h"

#include <inttypes.h>

static ew_status counted(ew_exec *exec, ew_making *job)
{
    call *c = (call *)exec;
    graph_listing *listing = &((making *)job)->listing;
    ew_layout *layout = &listing->layout;
    if (job->report) {
        TRY(c->backend->stream && !c->unread_checks ? call_wait(c) : call_verdict(c));
        job->known = *job->report;
    }
    if (!job->is_padded)
        layout->num_edges = job->known.edges;
    if (layout->num_edges > job->most_edges)
        return FAIL(EW_ERROR_MEMORY,
                    "out of memory on %s: the graph has more than the %" PRId64
                    " edges that it could hold",
                    c->context->compute->name, job->most_edges);
    TRY(call_allocate(c, listing->memory, layout->num_edges + EW_COLUMN_PADDING,
                      sizeof *layout->columns, (void *)&layout->columns));
    if (listing->shift_width)
        TRY(call_allocate(c, listing->memory, layout->num_edges * listing->shift_width,
                          sizeof *listing->shifts, (void *)&listing->shifts));
    job->shifts = listing->shifts;
    return EW_OK;
}

ew_status making_begin(call *c, const ew_layout *sizes, int64_t shift_width, making *m)
{
    /* Columns, shifts, and one value for each edge. */
    const int64_t edge_bytes = 4 * (2 + shift_width);
    check_report *report = NULL;
    *m = (making){{.layout = &m->listing.layout,
                   .is_padded = sizes->num_edges >= 0,
                   .most_edges = c->exec.traits->memory_bytes / edge_bytes,
                   .counted = counted},
                  .listing.memory = NULL};
    TRY(m->job.is_padded ? EW_OK : call_may_wait(c, "counting the edges"));
    TRY(call_report(c, &report));
    if (!m->job.is_padded || !c->backend->stream)
        m->job.report = &report->rows;
    TRY(listing_open(c, &m->listing, true, sizes));
    m->listing.shift_width = shift_width;
    return EW_OK;
}

ew_status making_finish(call *c, ew_status status, making *m, ew_graph **graph)
{
    status = status == EW_OK ? listing_keep_verdict(c, &m->listing) : status;
    status = status == EW_OK ? listing_plan(c, &m->listing) : status;
    status = status == EW_OK ? call_verdict(c) : status;
    return graph_from_listings(c, status, &m->listing, 1, graph);
}
