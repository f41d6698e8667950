/* Making graphs and indices, and reading them. One that is made has the sizes of the request. */
#include "operators/operators.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *const norms[] = {"symmetric", "row", "gcn", NULL};

static ew_graph_sizes seen_sizes(const ew_request *r)
{
    return (ew_graph_sizes){r->sizes[SOURCES], r->sizes[DESTINATIONS], r->sizes[EDGES], -1};
}

static void describe_buffer(const ew_request *r, ew_tensor *outputs)
{
    outputs[0] = buffer_for(r, stored_sizes(r), r->size_count > TYPES);
}

static ew_status split_rows(const ew_tensor *pairs, ew_tensor *ends)
{
    TRY(tensor_check("edge_index", pairs));
    if (pairs->ndim != 2 || pairs->shape[0] != 2)
        return FAIL(EW_ERROR_ARGUMENT, "edge_index has shape %s, but needs [2, edges]",
                    shape_to_text(pairs->ndim, pairs->shape).text);
    ends[0] = ew_vector(pairs->data, pairs->device, pairs->dtype, pairs->shape[1]);
    ends[0].strides[0] = pairs->strides[1];
    ends[1] = ends[0];
    if (pairs->shape[1] > 0)
        ends[1].data =
            (char *)pairs->data + pairs->strides[0] * (int64_t)ew_dtype_size(pairs->dtype);
    return EW_OK;
}

static ew_status graph_args(const ew_request *r, ew_tensor *ends, ew_graph_args *args)
{
    TRY(r->in[3] ? split_rows(r->in[3], ends) : EW_OK);
    *args = (ew_graph_args){sizeof *args,
                            r->sizes[SOURCES],
                            r->sizes[DESTINATIONS],
                            r->in[3] ? &ends[0] : r->in[0],
                            r->in[3] ? &ends[1] : r->in[1],
                            r->in[2],
                            r->ignore_index,
                            .replace_loops = r->options[0].integer != 0};
    return EW_OK;
}

static ew_status make_graph(const ew_request *r, ew_task *t)
{
    ew_tensor ends[2];
    ew_graph_args args;
    TRY(graph_args(r, ends, &args));
    args.buffer = t->buffer;
    t->buffer = NULL;
    TRY((!args.offsets ? ew_graph_from_coo
         : args.src    ? ew_graph_from_csr
                       : ew_graph_from_csc)(t->context, &args, &t->made));
    if (ew_graph_num_edges(t->made) == r->sizes[EDGES])
        return EW_OK;
    return FAIL(EW_ERROR_ARGUMENT, "make_graph: there are %" PRId64 " edges, not %" PRId64,
                ew_graph_num_edges(t->made), r->sizes[EDGES]);
}

typedef struct wanted_graph {
    ew_tensor ends[2];
    ew_graph_args args;
} wanted_graph;

static ew_status make_each(ew_context *context, int64_t count, const ew_request *requests,
                           wanted_graph *wanted, const ew_graph_args **args, ew_graph **graphs)
{
    for (int64_t i = 0; i < count; i++) {
        args[i] = &wanted[i].args;
        const ew_status status = graph_args(&requests[i], wanted[i].ends, &wanted[i].args);
        if (status != EW_OK)
            return FAIL(status, "graph %" PRId64 ": %s", i, ew_last_error());
    }
    return ew_graphs_from_coo(context, count, args, graphs);
}

ew_status ew_operator_make_graphs(ew_context *context, int64_t count, const ew_request *requests,
                                  ew_subject **made)
{
    wanted_graph *wanted = calloc((size_t)count + 1, sizeof *wanted);
    const ew_graph_args **args = (const ew_graph_args **)calloc((size_t)count + 1, sizeof *args);
    ew_graph **graphs = (ew_graph **)calloc((size_t)count + 1, sizeof *graphs);
    const ew_status built = wanted && args && graphs
                                ? make_each(context, count, requests, wanted, args, graphs)
                                : error_host_memory();
    ew_status status = built;
    for (int64_t i = 0; i < count; i++) {
        made[i] = NULL;
        if (built == EW_OK && ew_subject_create(graphs[i], &made[i]) != EW_OK)
            status = EW_ERROR_MEMORY;
    }
    free(wanted);
    free((void *)args);
    free((void *)graphs);
    return status;
}

static ew_status make_index(const ew_request *r, ew_task *t)
{
    return ew_index_create(t->context, &t->groups, r->sizes[ROWS], r->sizes[GROUPS],
                           (ew_index **)&t->made);
}

/* What it makes is not transposed, whatever the form. */
static ew_status restore(const ew_request *r, ew_task *t)
{
    const ew_graph_sizes sizes = stored_sizes(r);
    return flat_restore(t->context, &sizes, r->array, &t->made);
}

static ew_status store(const ew_request *r, ew_task *t)
{
    return ew_graph_store(t->context, r->subject ? r->subject->graphs[0] : NULL, r->out[0]);
}

static void describe_sorted(const ew_request *r, ew_tensor *outputs)
{
    outputs[0] = outputs[1] = indices(r->sizes[ROWS]);
    outputs[2] = indices(length_sum(r, r->sizes[GROUPS], 1));
}

static ew_status sort_index(const ew_request *r, ew_task *t)
{
    return ew_index_sort(t->context, t->groups.checked, r->out[0], r->out[1], r->out[2]);
}

static void describe_by_edge(const ew_request *r, ew_tensor *outputs)
{
    outputs[0] = indices(r->sizes[EDGES]);
}

static void describe_coo(const ew_request *r, ew_tensor *outputs)
{
    outputs[0] = outputs[1] = indices(r->sizes[EDGES]);
}

static ew_status to_coo(const ew_request *r, ew_task *t)
{
    return ew_graph_to_coo(t->context, t->graph, r->out[0], r->out[1]);
}

static void describe_csr(const ew_request *r, ew_tensor *outputs)
{
    outputs[0] = indices(length_sum(r, r->sizes[DESTINATIONS], 1));
    describe_coo(r, outputs + 1);
}

static ew_status to_csr(const ew_request *r, ew_task *t)
{
    return ew_graph_to_csr(t->context, t->graph, r->out[0], r->out[1], r->out[2]);
}

static void describe_degrees(const ew_request *r, ew_tensor *outputs)
{
    outputs[0] = indices(r->sizes[DESTINATIONS]);
}

static ew_status in_degrees(const ew_request *r, ew_task *t)
{
    return ew_graph_in_degrees(t->context, t->graph, r->out[0]);
}

/* A view lasts for one call, so it has nothing to keep. */
static ew_status prepare(const ew_request *r, ew_task *t)
{
    return r->subject ? ew_graph_prepare(t->context, t->graph, NULL) : EW_OK;
}

static ew_status coalesce(const ew_request *r, ew_task *t)
{
    return ew_graph_coalesce(t->context, t->graph, r->out[0], &t->made);
}

static ew_status remove_self_loops(const ew_request *r, ew_task *t)
{
    return ew_graph_remove_self_loops(t->context, t->graph, r->out[0], &t->made);
}

static void describe_symmetric(const ew_request *r, ew_tensor *outputs)
{
    outputs[0] = indices(length_product(r, r->sizes[EDGES], 2));
}

static ew_status make_symmetric(const ew_request *r, ew_task *t)
{
    return ew_graph_make_symmetric(t->context, t->graph, r->out[0], &t->made);
}

static void describe_looped(const ew_request *r, ew_tensor *outputs)
{
    ew_graph_sizes sizes = seen_sizes(r);
    sizes.num_edges = length_sum(r, sizes.num_edges, sizes.num_src);
    outputs[0] = buffer_for(r, sizes, r->size_count > TYPES);
}

static ew_status add_self_loops(const ew_request *r, ew_task *t)
{
    (void)r;
    return ew_graph_add_self_loops(t->context, t->graph, &t->made);
}

static void describe_renumbered(const ew_request *r, ew_tensor *outputs)
{
    describe_by_edge(r, outputs);
    outputs[1] = buffer_for(r, seen_sizes(r), r->size_count > TYPES);
}

static ew_status in_storage_order(const ew_request *r, ew_task *t)
{
    return ew_graph_in_storage_order(t->context, t->graph, r->out[0], &t->made);
}

static void describe_typed(const ew_request *r, ew_tensor *outputs)
{
    outputs[0] = buffer_for(r, seen_sizes(r), true);
}

/* The result shares its graph's storage, so one that outlives the call cannot be of a buffer. */
static ew_status with_types(const ew_request *r, ew_task *t)
{
    ew_graph *own = NULL;
    if (t->graph && !r->subject && !t->buffer) {
        const ew_graph_sizes sizes = stored_sizes(r);
        TRY(flat_restore(t->context, &sizes, r->array, &own));
        own->transposed = t->graph->transposed;
    }
    const ew_status status = ew_graph_with_types(t->context, own ? own : t->graph, r->in[0],
                                                 r->options[0].integer, &t->made);
    ew_graph_free(own);
    return status;
}

static ew_status edge_types(const ew_request *r, ew_task *t)
{
    return ew_graph_edge_types(t->context, t->graph, r->out[0]);
}

static void describe_weights(const ew_request *r, ew_tensor *outputs)
{
    outputs[0] = shaped(dtype_of(r->in[0]), 1, &r->sizes[EDGES]);
}

static ew_status normalize(const ew_request *r, ew_task *t)
{
    const ew_normalize_args args = {sizeof args, r->in[0], r->out[0],
                                    .norm = (ew_norm)r->options[0].integer};
    return ew_graph_normalize(t->context, t->graph, &args);
}

enum { SHRINKS = EW_MAKES | EW_UNTRACED | EW_TYPED };

const ew_operator graph_operators[] = {
    {"make_graph",
     1,
     EW_MAKES,
     describe_buffer,
     make_graph,
     {"src", "dst", "offsets", "edge_index"},
     {INTEGER("replace_loops")}},
    {"make_index", 1, EW_MAKES, describe_buffer, .run = make_index},
    {"restore", 1, EW_MAKES | EW_DISTRUSTS, describe_buffer, .run = restore},
    {"store", 1, EW_UNTRACED, describe_buffer, .run = store},
    {"sort_index", 3, 0, describe_sorted, .run = sort_index},
    {"to_coo", 2, 0, describe_coo, .run = to_coo},
    {"to_csr", 3, 0, describe_csr, .run = to_csr},
    {"in_degrees", 1, 0, describe_degrees, .run = in_degrees},
    {"prepare", 0, EW_UNTRACED, .run = prepare},
    {"coalesce", 2, SHRINKS, describe_by_edge, .run = coalesce},
    {"remove_self_loops", 2, SHRINKS, describe_by_edge, .run = remove_self_loops},
    {"make_symmetric", 2, SHRINKS, describe_symmetric, .run = make_symmetric},
    {"add_self_loops", 1, EW_MAKES | EW_TYPED, describe_looped, .run = add_self_loops},
    {"in_storage_order", 2, EW_MAKES | EW_TYPED, describe_renumbered, .run = in_storage_order},
    {"with_types", 1, EW_MAKES, describe_typed, with_types, {"edge_type"}, {INTEGER("num_types")}},
    {"edge_types", 1, EW_TYPED, describe_by_edge, .run = edge_types},
    {"normalize", 1, 0, describe_weights, normalize, {"weights"}, {CHOICE("norm", norms)}},
    {0},
};
