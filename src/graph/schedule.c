/* Plans that take a graph's rows community by community, so that rows in work at the same time
 * gather the same columns. Only the order of the work changes, and no bit of a result. */
#include "graph/graph.h"

#include <stdlib.h>

/* Destinations and sources take turns to vote. Planted communities are clean after six turns. */
enum { TURNS = 8 };

static ew_status find_labels(call *c, const ew_layout layouts[2], int32_t *labels[2])
{
    for (int by = 0; by < 2; by++)
        TRY(call_allocate(c, NULL, layouts[by].num_rows, sizeof(int32_t), (void *)&labels[by]));
    for (int turn = 0; turn < TURNS; turn++) {
        const int by = turn % 2;
        const ew_vote_job job = {layouts[by], turn > 0 ? labels[!by] : NULL, labels[by],
                                 layouts[0].num_columns, (uint64_t)turn};
        TRY(c->backend->graph->vote(&c->exec, &job));
    }
    return EW_OK;
}

/* Leaves the listing without memory if the backend keeps its plan. */
static ew_status plan_by_labels(call *c, graph_listing *listing, const int32_t *labels,
                                int64_t num_labels)
{
    const ew_graph_ops *ops = c->backend->graph;
    const void *usual = listing->layout.plan;
    const int64_t bytes = ops->schedule_bytes(&c->exec, &listing->layout);
    if (bytes == 0)
        return EW_OK;
    void *room = NULL;
    TRY(listing_keep(c, listing));
    TRY(call_allocate(c, listing->memory, bytes, 1, (void *)&room));
    TRY(ops->schedule(&c->exec, &listing->layout, labels, num_labels, room));
    if (listing->layout.plan != usual)
        return holding_publish(listing->memory, &c->exec, c->capture);
    listing_discard(c, listing);
    return EW_OK;
}

static ew_status cache_schedule(call *c, _Atomic(graph_listing *) *holder, const ew_layout *layout,
                                const int32_t *labels, int64_t num_labels)
{
    graph_listing *listing = calloc(1, sizeof *listing);
    if (!listing)
        return error_host_memory();
    listing->layout = *layout;
    const memory_block *mark = c->scratch;
    const ew_status status = plan_by_labels(c, listing, labels, num_labels);
    call_release_to(c, mark);
    return listing_install(c, status, listing, holder);
}

ew_status schedules_prepare(call *c, graph_storage *storage)
{
    const ew_graph_ops *ops = c->backend->graph;
    if (storage->num_edges == 0 || storage->num_rows[0] == 0 || storage->num_rows[1] == 0 ||
        atomic_load(&storage->schedules[BY_SOURCE]))
        return EW_OK;
    ew_layout layouts[2];
    for (int by = 0; by < 2; by++)
        TRY(listing_use(c, atomic_load(&storage->listings[by]), &layouts[by]));
    if (!ops->schedule_bytes(&c->exec, &layouts[0]) && !ops->schedule_bytes(&c->exec, &layouts[1]))
        return EW_OK;
    int32_t *labels[2];
    TRY(find_labels(c, layouts, labels));
    for (int by = 0; by < 2; by++)
        TRY(cache_schedule(c, &storage->schedules[by], &layouts[by], labels[by],
                           layouts[0].num_columns));
    return EW_OK;
}
