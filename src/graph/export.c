/* A graph's edges and degrees, written into the caller's tensors. */
#include "graph/graph.h"

ew_status declare_indices(call *c, const char *name, const ew_tensor *t, int64_t length,
                          const char *what, int64_t largest)
{
    if (!t)
        return EW_OK;
    TRY(call_declare(c, name, t, USE_WRITE | USE_HOST));
    TRY(tensor_expect_integer(name, t, largest));
    return tensor_expect_vector(name, t, length, what);
}

ew_status declare_integers(call *c, const char *name, const ew_tensor *t, int64_t length,
                           const char *what)
{
    TRY(call_declare(c, name, t, USE_READ | USE_HOST));
    TRY(tensor_expect_integer(name, t, 0));
    return tensor_expect_vector(name, t, length, what);
}

ew_status store_edge_ids(call *c, const ew_layout *layout, const ew_tensor *output)
{
    if (!output)
        return EW_OK;
    int64_t *ids = NULL;
    TRY(call_allocate(c, NULL, layout->num_edges, sizeof *ids, (void *)&ids));
    TRY(c->backend->graph->edge_ids(&c->exec, layout, ids));
    return call_store(c, output, ids, EW_I64);
}

static ew_status to_coo(call *c, const ew_graph *graph, const ew_tensor *src, const ew_tensor *dst)
{
    TRY(graph_check(c, graph));
    const int64_t edges = ew_graph_num_edges(graph);
    TRY(declare_indices(c, "src", src, edges, "one for each edge", 0));
    TRY(declare_indices(c, "dst", dst, edges, "one for each edge", 0));
    /* The layout that every graph has from the start. */
    ew_layout layout;
    TRY(graph_layout(c, graph, graph->transposed ? BY_SOURCE : BY_DESTINATION, &layout));
    int32_t *rows = NULL;
    int32_t *columns = NULL;
    TRY(call_allocate(c, NULL, edges, sizeof *rows, (void *)&rows));
    TRY(call_allocate(c, NULL, edges, sizeof *columns, (void *)&columns));
    TRY(c->backend->graph->expand(&c->exec, &layout, rows, columns));
    TRY(call_store(c, src, graph->transposed ? rows : columns, EW_I32));
    return call_store(c, dst, graph->transposed ? columns : rows, EW_I32);
}

static int64_t num_rows(const ew_graph *graph, grouping by)
{
    return by == BY_SOURCE ? ew_graph_num_src(graph) : ew_graph_num_dst(graph);
}

static ew_status to_compressed(call *c, const ew_graph *graph, grouping by,
                               const ew_tensor *offsets, const ew_tensor *indices,
                               const ew_tensor *edge_ids)
{
    TRY(graph_check(c, graph));
    const int64_t edges = ew_graph_num_edges(graph);
    TRY(declare_indices(c, "offsets", offsets, num_rows(graph, by) + 1,
                        "one more than the nodes that it groups", edges));
    TRY(declare_indices(c, by == BY_SOURCE ? "dst" : "src", indices, edges, "one for each edge",
                        0));
    TRY(declare_indices(c, "edge_ids", edge_ids, edges, "one for each edge", edges - 1));
    ew_layout layout;
    TRY(graph_layout(c, graph, by, &layout));
    TRY(call_store(c, offsets, layout.offsets, EW_I64));
    TRY(call_store(c, indices, layout.columns, EW_I32));
    return store_edge_ids(c, &layout, edge_ids);
}

static ew_status to_degrees(call *c, const ew_graph *graph, grouping by, const ew_tensor *degrees)
{
    TRY(graph_check(c, graph));
    TRY(call_declare(c, "degrees", degrees, USE_WRITE | USE_HOST));
    if (!dtype_is_float(degrees->dtype))
        TRY(tensor_expect_integer("degrees", degrees, ew_graph_num_edges(graph)));
    TRY(tensor_expect_vector("degrees", degrees, num_rows(graph, by),
                             by == BY_SOURCE ? "one for each source" : "one for each destination"));
    ew_layout layout;
    TRY(graph_layout(c, graph, by, &layout));
    int64_t *counts = NULL;
    TRY(call_allocate(c, NULL, layout.num_rows, sizeof *counts, (void *)&counts));
    TRY(c->backend->graph->degrees(&c->exec, &layout, counts));
    return call_store(c, degrees, counts, EW_I64);
}

ew_status ew_graph_to_coo(ew_context *context, const ew_graph *graph, const ew_tensor *src,
                          const ew_tensor *dst)
{
    RETURN_CALL(context, "graph_to_coo", to_coo(&c, graph, src, dst));
}

ew_status ew_graph_to_csr(ew_context *context, const ew_graph *graph, const ew_tensor *offsets,
                          const ew_tensor *src, const ew_tensor *edge_ids)
{
    RETURN_CALL(context, "graph_to_csr",
                to_compressed(&c, graph, BY_DESTINATION, offsets, src, edge_ids));
}

ew_status ew_graph_to_csc(ew_context *context, const ew_graph *graph, const ew_tensor *offsets,
                          const ew_tensor *dst, const ew_tensor *edge_ids)
{
    RETURN_CALL(context, "graph_to_csc",
                to_compressed(&c, graph, BY_SOURCE, offsets, dst, edge_ids));
}

ew_status ew_graph_in_degrees(ew_context *context, const ew_graph *graph, const ew_tensor *degrees)
{
    RETURN_CALL(context, "graph_in_degrees", to_degrees(&c, graph, BY_DESTINATION, degrees));
}

ew_status ew_graph_out_degrees(ew_context *context, const ew_graph *graph, const ew_tensor *degrees)
{
    RETURN_CALL(context, "graph_out_degrees", to_degrees(&c, graph, BY_SOURCE, degrees));
}
