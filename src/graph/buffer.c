/* Graphs and indices on a caller's buffer. */
#include "graph/flat.h"
#include "graph/types.h"

static int64_t length_of(const ew_graph_sizes *sizes)
{
    return flat_check(sizes) == EW_OK ? flat_length(sizes, sizes->num_types >= 0, NULL) : -1;
}

int64_t ew_graph_buffer_length(const ew_graph_sizes *sizes)
{
    return sizes && sizes->num_src >= 0 ? length_of(sizes) : -1;
}

int64_t ew_index_buffer_length(int64_t num_rows, int64_t num_groups)
{
    const ew_graph_sizes sizes = index_sizes(num_rows, num_groups);
    return length_of(&sizes);
}

static ew_status store(call *c, const ew_graph *graph, const ew_tensor *buffer)
{
    TRY(graph_check(c, graph));
    TRY(call_declare(c, "buffer", buffer, USE_WRITE | USE_BUFFER));
    return flat_store(c, graph, buffer);
}

ew_status ew_graph_store(ew_context *context, const ew_graph *graph, const ew_tensor *buffer)
{
    RETURN_CALL(context, "graph_store", store(&c, graph, buffer));
}

ew_status ew_index_store(ew_context *context, const ew_index *index, const ew_tensor *buffer)
{
    RETURN_CALL(context, "index_store",
                index ? store(&c, &index->graph, buffer) : error_null("index"));
}

typedef struct typing {
    const ew_graph *plain;
    int32_t *of_edge;
    int64_t count;
} typing;

static ew_status attach_types(call *c, const void *given, ew_graph **typed)
{
    const typing *t = given;
    return types_attach(c, t->plain, NULL, t->of_edge, t->count, typed);
}

static ew_status view(ew_context *context, const ew_graph_sizes *sizes, const ew_tensor *buffer,
                      flat *f, ew_graph **graph)
{
    TRY(flat_expect(sizes, buffer, false));
    if (!device_equal(buffer->device, context->device->info.device))
        return FAIL(EW_ERROR_ARGUMENT, "the graph is on %s, but the context is on %s",
                    device_to_text(buffer->device).text, context->device->name);
    TRY(flat_open(context, sizes, buffer->data, f));
    f->listings[0].verdict = context->compute->backend->stream ? f->header + 1 : NULL;
    *graph = graph_create(context->device, f->listings, f->count);
    return *graph ? EW_OK : error_host_memory();
}

ew_status flat_view(ew_context *context, const ew_graph_sizes *sizes, const ew_tensor *buffer,
                    bool typed, ew_graph **graph)
{
    if (!context || !graph)
        return error_null(context ? "the pointer for the view" : "context");
    /* The CPU cannot read it where it is. */
    if (context->compute != context->device)
        return flat_restore(context, sizes, buffer, graph);
    flat f;
    ew_graph *plain = NULL;
    *graph = NULL;
    TRY(view(context, sizes, buffer, &f, typed && sizes && sizes->num_types >= 0 ? &plain : graph));
    if (!plain)
        return EW_OK;
    const ew_status status = graph_making_call(context, "types", attach_types,
                                               &(typing){plain, f.types, sizes->num_types}, graph);
    ew_graph_free(plain);
    return status;
}

ew_status ew_graph_view(ew_context *context, const ew_graph_sizes *sizes, const ew_tensor *buffer,
                        ew_graph **graph)
{
    return error_prefix(flat_view(context, sizes, buffer, true, graph), "graph_view");
}

ew_status ew_index_view(ew_context *context, int64_t num_rows, int64_t num_groups,
                        const ew_tensor *buffer, ew_index **index)
{
    const ew_graph_sizes sizes = index_sizes(num_rows, num_groups);
    return error_prefix(flat_view(context, &sizes, buffer, false, (ew_graph **)index),
                        "index_view");
}

/* Gives the listings of a stored graph what the host knows of its own. */
static void carry_facts(const ew_graph *graph, flat *f)
{
    for (int by = 0; by < f->count; by++) {
        const graph_listing *old = atomic_load(&graph->storage->listings[by ^ graph->transposed]);
        ew_layout *layout = &f->listings[by].layout;
        layout->may_pad = old->layout.may_pad;
        layout->edge_ids = old->layout.edge_ids ? layout->edge_ids : NULL;
    }
    if (atomic_load(&graph->storage->listings[BY_DESTINATION])->verdict)
        f->listings[0].verdict = f->header + 1;
}

static ew_status move(call *c, const void *given, ew_graph **moved)
{
    moving *m = *(moving *const *)given;
    const ew_graph *graph = m->graph;
    const ew_tensor *buffer = m->buffer;
    TRY(store(c, graph, buffer));
    m->lasts = graph_may_cache(c, graph->storage) && !(graph->types && graph->types->replayed);
    if (!m->lasts || !m->owner || c->context->compute != c->context->device)
        return EW_OK;
    const ew_graph_sizes sizes = sizes_of(graph);
    flat f;
    TRY(flat_open(c->context, &sizes, buffer->data, &f));
    carry_facts(graph, &f);
    ew_status status = listing_keep(c, f.listings);
    holding *memory = f.listings[1].memory = f.listings[0].memory;
    status = status == EW_OK ? holding_publish(memory, &c->exec, false) : status;
    TRY(graph_from_listings(c, status, f.listings, f.count, moved));
    if (atomic_load(&graph->storage->schedules[BY_SOURCE]))
        TRY(schedules_prepare(c, (*moved)->storage));
    (*moved)->types = graph->types;
    if (graph->types)
        atomic_fetch_add(&graph->types->references, 1);
    memory_block *block = block_borrow(c->context->timeline, buffer->data,
                                       (size_t)buffer->shape[0] * sizeof(int32_t), 0, *m->owner);
    if (!block)
        return error_host_memory();
    holding_adopt(memory, block);
    m->is_adopted = true;
    return EW_OK;
}

ew_status flat_move(ew_context *context, moving *m, ew_graph **moved)
{
    return graph_making_call(context, "graph_store", move, (const void *)&m, moved);
}
