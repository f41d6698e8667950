/* Subjects: graphs and indices under one handle that calls on several threads can hold. */
#include "operators/operators.h"

#include <stdlib.h>

ew_status ew_subject_create(ew_graph *graph, ew_subject **subject)
{
    *subject = calloc(1, sizeof **subject);
    ew_graph *reversed =
        *subject ? graph_view(graph->storage, !graph->transposed, graph->types) : NULL;
    if (!reversed) {
        ew_graph_free(graph);
        free(*subject);
        *subject = NULL;
        return error_host_memory();
    }
    **subject = (ew_subject){1, {graph, reversed}, NULL};
    return EW_OK;
}

ew_status subject_of_sample(ew_sample *sample, ew_subject **subject)
{
    ew_graph *graph = NULL;
    ew_status status = ew_sample_graph(sample, &graph);
    status = status == EW_OK ? ew_subject_create(graph, subject) : status;
    if (status == EW_OK)
        (*subject)->sample = sample;
    else
        ew_sample_free(sample);
    return status;
}

ew_subject *ew_subject_retain(ew_subject *subject)
{
    atomic_fetch_add(&subject->references, 1);
    return subject;
}

void ew_subject_release(ew_subject *subject)
{
    if (!subject || atomic_fetch_sub(&subject->references, 1) > 1)
        return;
    ew_graph_free(subject->graphs[1]);
    ew_graph_free(subject->graphs[0]);
    ew_sample_free(subject->sample);
    free(subject);
}

int32_t ew_subject_sizes(const ew_subject *subject, int64_t *sizes)
{
    const ew_graph_sizes own = sizes_of(subject->graphs[0]);
    sizes[DESTINATIONS] = own.num_dst;
    if (own.num_src == NO_SOURCES) {
        sizes[ROWS] = own.num_edges;
        return 2;
    }
    sizes[SOURCES] = own.num_src;
    sizes[EDGES] = own.num_edges;
    sizes[TYPES] = own.num_types;
    return own.num_types < 0 ? 3 : 4;
}

int64_t ew_subject_bytes(const ew_subject *subject)
{
    return ew_graph_bytes(subject->graphs[0]);
}

const ew_sample *ew_subject_sample(const ew_subject *subject)
{
    return subject->sample;
}

/* A sample's ids lie beside its graph, so that stays where it is. */
ew_status ew_subject_move(ew_context *context, ew_subject *subject, const ew_tensor *buffer,
                          const ew_allocator *owner, ew_subject **moved)
{
    moving m = {subject->graphs[0], buffer, subject->sample ? NULL : owner, false, false};
    ew_graph *graph = NULL;
    const ew_status status = flat_move(context, &m, &graph);
    *moved = NULL;
    if (!m.is_adopted)
        owner->release(owner->user, buffer->data, buffer->device, NULL);
    TRY(status);
    if (graph)
        return ew_subject_create(graph, moved);
    *moved = m.lasts ? ew_subject_retain(subject) : NULL;
    return EW_OK;
}

ew_status ew_context_wait(ew_context *context)
{
    RETURN_MEMORY_CALL(context, "context_wait", call_wait(&c));
}

void ew_context_keep_scratch(ew_context *context, int64_t bytes)
{
    context->own_scratch = bytes;
}
