/* Graphs: immutable bipartite multigraphs on one device.
 *
 * An edge goes from a source to a destination. As a matrix, a row is a destination and a column a
 * source. Edge i is the i-th edge that the caller gave, in every operation. A graph copies its
 * indices, outlives its context, and may be shared between threads and streams. */
#ifndef EDGEWISE_GRAPH_H
#define EDGEWISE_GRAPH_H

#include <edgewise/context.h>
#include <edgewise/tensor.h>

EW_BEGIN_DECLS

typedef struct ew_graph ew_graph;

/* Index tensors are vectors of i32 or i64, on the host or on the context's device. */
typedef struct ew_graph_args {
    size_t size;
    int64_t num_src;          /* at most 2^31 - 1 */
    int64_t num_dst;          /* -1 means num_src */
    const ew_tensor *src;     /* [edges], for COO and CSR */
    const ew_tensor *dst;     /* [edges], for COO and CSC */
    const ew_tensor *offsets; /* [num_dst + 1] for CSR, [num_src + 1] for CSC; from 0 to edges */
    /* If not NULL, an edge with this value at either end is padding: it keeps its id and its place
     * in edge data, and takes part in nothing. */
    const int64_t *ignore_index;
    const ew_tensor *buffer; /* if not NULL, the graph is built into it; see buffer.h */
    /* Nonzero turns the given loops into padding, and appends the loop of each node v that both
     * sides have as edge edges + v. */
    int32_t replace_loops;
    int32_t reserved;
} ew_graph_args;

#define EW_GRAPH_ARGS_INIT {sizeof(ew_graph_args), -1, -1, NULL, NULL, NULL, NULL, NULL, 0, 0}

/* Each makes a graph on the context's device from edges in any order, or fails with EW_ERROR_INDEX.
 * On a GPU that waits once. With deferred checks and device tensors nothing waits: an edge with a
 * bad index becomes padding, and bad offsets make every edge padding. See ew_check for late checks
 * and captures. */
EW_API EW_MUST_USE ew_status ew_graph_from_coo(ew_context *context, const ew_graph_args *args,
                                               ew_graph **graph);
EW_API EW_MUST_USE ew_status ew_graph_from_csr(ew_context *context, const ew_graph_args *args,
                                               ew_graph **graph);
EW_API EW_MUST_USE ew_status ew_graph_from_csc(ew_context *context, const ew_graph_args *args,
                                               ew_graph **graph);

/* Makes graphs[i] as ew_graph_from_coo would of *args[i]. On a GPU, the small ones share their
 * launch and their wait. On failure there are none, and the message has the number of the cause. */
EW_API EW_MUST_USE ew_status ew_graphs_from_coo(ew_context *context, int64_t count,
                                                const ew_graph_args *const *args,
                                                ew_graph **graphs);

/* A graph with every edge reversed and the same edge ids. It shares the storage of `graph`, and
 * the two are freed separately, in either order. */
EW_API EW_MUST_USE ew_status ew_graph_transpose(const ew_graph *graph, ew_graph **transposed);

/* Frees a graph; NULL is ignored. Work already queued on any stream still finishes correctly. */
EW_API void ew_graph_free(ew_graph *graph);

typedef struct ew_prepare_args {
    size_t size;
} ew_prepare_args;

#define EW_PREPARE_ARGS_INIT {sizeof(ew_prepare_args)}

/* Builds now what operations would build on first need, for both directions. `args` may be NULL.
 * Also finds communities, and has operations take their rows together, so that what they gather
 * stays in the cache. Changes no bit of any result. Does not wait, and does nothing under stream
 * capture. */
EW_API EW_MUST_USE ew_status ew_graph_prepare(ew_context *context, const ew_graph *graph,
                                              const ew_prepare_args *args);

/* Sizes; -1 for NULL. The edge count includes padding. The bytes are what the storage holds now. */
EW_API int64_t ew_graph_num_src(const ew_graph *graph);
EW_API int64_t ew_graph_num_dst(const ew_graph *graph);
EW_API int64_t ew_graph_num_edges(const ew_graph *graph);
EW_API int64_t ew_graph_bytes(const ew_graph *graph);
EW_API ew_device ew_graph_device(const ew_graph *graph);

/* The exports write vectors of i32 or i64, on the context's device or (which waits) on the host.
 * Any output may be NULL. Padding comes out as -1. */

/* The ends of each edge, [edges], in the caller's order. */
EW_API EW_MUST_USE ew_status ew_graph_to_coo(ew_context *context, const ew_graph *graph,
                                             const ew_tensor *src, const ew_tensor *dst);

/* The edges grouped by destination (CSR) or by source (CSC), in the caller's order within a group,
 * and padding after the last offset. Position p holds edge edge_ids[p]. */
EW_API EW_MUST_USE ew_status ew_graph_to_csr(ew_context *context, const ew_graph *graph,
                                             const ew_tensor *offsets, const ew_tensor *src,
                                             const ew_tensor *edge_ids);
EW_API EW_MUST_USE ew_status ew_graph_to_csc(ew_context *context, const ew_graph *graph,
                                             const ew_tensor *offsets, const ew_tensor *dst,
                                             const ew_tensor *edge_ids);

/* The edges into each destination, [num_dst], or out of each source, [num_src]. These may be
 * written in a floating-point dtype too. */
EW_API EW_MUST_USE ew_status ew_graph_in_degrees(ew_context *context, const ew_graph *graph,
                                                 const ew_tensor *degrees);
EW_API EW_MUST_USE ew_status ew_graph_out_degrees(ew_context *context, const ew_graph *graph,
                                                  const ew_tensor *degrees);

EW_END_DECLS

#endif
