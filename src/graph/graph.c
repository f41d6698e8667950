/* The graph object: its lifetime, its sizes, and its two layouts. */
#include "graph/graph.h"

#include "graph/types.h"

#include <inttypes.h>
#include <stdlib.h>

ew_status graph_check(const call *c, const ew_graph *graph)
{
    if (!graph)
        return error_null("graph");
    if (graph->storage->device != c->context->device)
        return FAIL(EW_ERROR_ARGUMENT, "the graph is on %s, but the context is on %s",
                    graph->storage->device->name, c->context->device->name);
    return EW_OK;
}

ew_status graph_check_square(const call *c, const ew_graph *graph)
{
    TRY(graph_check(c, graph));
    if (ew_graph_num_src(graph) == ew_graph_num_dst(graph))
        return EW_OK;
    return FAIL(EW_ERROR_ARGUMENT,
                "the graph has %" PRId64 " sources and %" PRId64
                " destinations, but must be square",
                ew_graph_num_src(graph), ew_graph_num_dst(graph));
}

ew_graph *graph_create(device_record *device, const graph_listing *listings, int count)
{
    ew_graph *graph = malloc(sizeof *graph);
    graph_storage *storage = malloc(sizeof *storage);
    graph_listing *kept[2] = {malloc(sizeof **kept), count > 1 ? malloc(sizeof **kept) : NULL};
    if (!graph || !storage || !kept[0] || !kept[count - 1]) {
        free(graph);
        free(storage);
        free(kept[0]);
        free(kept[1]);
        return NULL;
    }
    for (int by = 0; by < count; by++)
        *kept[by] = listings[by];
    *storage =
        (graph_storage){.references = 1,
                        .device = device,
                        .num_rows = {listings->layout.num_rows, listings->layout.num_columns},
                        .num_edges = listings->layout.num_edges,
                        .listings = {kept[0], kept[1]}};
    *graph = (ew_graph){.storage = storage};
    return graph;
}

ew_status graph_from_listings(call *c, ew_status built, graph_listing *listings, int count,
                              ew_graph **graph)
{
    *graph = built == EW_OK ? graph_create(c->context->device, listings, count) : NULL;
    if (!*graph) {
        listing_discard(c, listings);
        return built == EW_OK ? error_host_memory() : built;
    }
    (*graph)->storage->replayed = c->capture != 0;
    return EW_OK;
}

ew_status graph_making_call(ew_context *context, const char *name,
                            ew_status (*body)(call *c, const void *request, ew_graph **graph),
                            const void *request, ew_graph **graph)
{
    if (!graph)
        return error_prefix(error_null("the pointer for the new graph"), name);
    *graph = NULL;
    holdings_collect(NULL);
    call c;
    ew_status status = call_begin(&c, context, name);
    status = call_end(&c, status == EW_OK ? body(&c, request, graph) : status);
    if (status != EW_OK) {
        ew_graph_free(*graph);
        *graph = NULL;
    }
    return status;
}

/* Starts from the edges in the caller's order, so that edge ids rise within a row here too. */
static ew_status build_by_source(call *c, const graph_storage *storage, bool keep,
                                 graph_listing *listing)
{
    ew_layout forward;
    TRY(listing_use(c, atomic_load(&storage->listings[BY_DESTINATION]), &forward));
    const ew_layout sizes = {.num_rows = forward.num_columns,
                             .num_columns = forward.num_rows,
                             .num_edges = forward.num_edges,
                             .may_pad = forward.may_pad};
    ew_pairs pairs;
    TRY(listing_begin(c, listing, keep, &sizes, &pairs));
    TRY(c->backend->graph->expand(&c->exec, &forward, pairs.columns, pairs.rows));
    return listing_finish(c, listing, &pairs, ORDER_UNKNOWN);
}

static ew_status cache_by_source(call *c, graph_storage *storage)
{
    graph_listing *listing = calloc(1, sizeof *listing);
    if (!listing)
        return error_host_memory();
    const memory_block *mark = c->scratch;
    const ew_status status = build_by_source(c, storage, true, listing);
    call_release_to(c, mark);
    return listing_install(c, status, listing, &storage->listings[BY_SOURCE]);
}

bool graph_may_cache(const call *c, const graph_storage *storage)
{
    return !c->capture && !storage->replayed;
}

ew_status graph_listing_of(call *c, const ew_graph *graph, grouping by, graph_listing *listing)
{
    graph_storage *storage = graph->storage;
    _Atomic(graph_listing *) *holder = &storage->listings[by ^ graph->transposed];
    const graph_listing *first = atomic_load(&storage->listings[BY_DESTINATION]);
    TRY(first->verdict ? listing_use(c, first, &listing->layout) : EW_OK);
    if (!atomic_load(holder) && !graph_may_cache(c, storage)) {
        *listing = (graph_listing){0};
        return build_by_source(c, storage, false, listing);
    }
    if (!atomic_load(holder))
        TRY(cache_by_source(c, storage));
    *listing = *atomic_load(holder);
    return listing_use(c, listing, &listing->layout);
}

ew_status graph_layout(call *c, const ew_graph *graph, grouping by, ew_layout *layout)
{
    graph_listing listing;
    TRY(graph_listing_of(c, graph, by, &listing));
    *layout = listing.layout;
    const graph_listing *scheduled =
        atomic_load(&graph->storage->schedules[by ^ graph->transposed]);
    return scheduled && scheduled->memory ? listing_use(c, scheduled, layout) : EW_OK;
}

static ew_status prepare(call *c, const ew_graph *graph, const ew_prepare_args *given)
{
    ew_prepare_args args = EW_PREPARE_ARGS_INIT;
    if (given)
        TRY(read_args(given, &args, SIZE_THROUGH(ew_prepare_args, size)));
    TRY(graph_check(c, graph));
    if (!graph_may_cache(c, graph->storage))
        return EW_OK;
    ew_layout layout;
    TRY(graph_layout(c, graph, BY_DESTINATION, &layout));
    TRY(graph_layout(c, graph, BY_SOURCE, &layout));
    TRY(schedules_prepare(c, graph->storage));
    return types_prepare(c, graph);
}

ew_status ew_graph_prepare(ew_context *context, const ew_graph *graph, const ew_prepare_args *args)
{
    RETURN_CALL(context, "graph_prepare", prepare(&c, graph, args));
}

ew_graph *graph_view(graph_storage *storage, bool transposed, graph_types *types)
{
    ew_graph *view = malloc(sizeof *view);
    if (!view)
        return NULL;
    atomic_fetch_add(&storage->references, 1);
    if (types)
        atomic_fetch_add(&types->references, 1);
    *view = (ew_graph){storage, transposed, types};
    return view;
}

ew_status ew_graph_transpose(const ew_graph *graph, ew_graph **transposed)
{
    if (!graph || !transposed)
        return error_prefix(error_null(graph ? "transposed" : "graph"), "graph_transpose");
    *transposed = graph_view(graph->storage, !graph->transposed, graph->types);
    return *transposed ? EW_OK : error_prefix(error_host_memory(), "graph_transpose");
}

/* Each may be NULL. */
enum { PARTS = 6 };

static graph_listing *part_of(graph_storage *storage, int part)
{
    _Atomic(graph_listing *) *const pairs[] = {storage->listings, storage->schedules,
                                               storage->distinct};
    return atomic_load(&pairs[part / 2][part % 2]);
}

void ew_graph_free(ew_graph *graph)
{
    if (!graph)
        return;
    graph_storage *storage = graph->storage;
    types_drop(graph->types);
    free(graph);
    if (atomic_fetch_sub(&storage->references, 1) > 1)
        return;
    holdings_collect(NULL);
    for (int part = 0; part < PARTS; part++) {
        graph_listing *listing = part_of(storage, part);
        if (listing && !listing->shares_memory)
            holding_retire(listing->memory);
        free(listing);
    }
    free(storage);
}

int64_t ew_graph_num_src(const ew_graph *graph)
{
    return graph ? graph->storage->num_rows[BY_SOURCE ^ graph->transposed] : -1;
}

int64_t ew_graph_num_dst(const ew_graph *graph)
{
    return graph ? graph->storage->num_rows[BY_DESTINATION ^ graph->transposed] : -1;
}

int64_t ew_graph_num_edges(const ew_graph *graph)
{
    return graph ? graph->storage->num_edges : -1;
}

int64_t ew_graph_bytes(const ew_graph *graph)
{
    if (!graph)
        return -1;
    int64_t bytes = types_bytes(graph->types);
    for (int part = 0; part < PARTS; part++) {
        const graph_listing *listing = part_of(graph->storage, part);
        if (listing && listing->memory && !listing->shares_memory)
            bytes += holding_bytes(listing->memory);
    }
    return bytes;
}

ew_device ew_graph_device(const ew_graph *graph)
{
    return graph ? graph->storage->device->info.device : (ew_device){0, 0};
}
