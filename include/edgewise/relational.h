/* Graphs whose edges have types, and the convolution of R-GCN. See matmul.h for dtypes. */
#ifndef EDGEWISE_RELATIONAL_H
#define EDGEWISE_RELATIONAL_H

#include <edgewise/spmm.h>

EW_BEGIN_DECLS

/* A graph with the same edges, in shared storage, and a type below num_types for each. `edge_type`
 * is [edges] of i32 or i64, on the host or on the context's device; what it holds for padding does
 * not matter. A transpose and the graph tools keep the types.
 *
 * Fails with EW_ERROR_INDEX, and on a GPU waits once. With deferred checks nothing waits, and an
 * edge of a bad type takes no part in ew_relational_conv. Tiles are then sized for the worst case,
 * which is slower and may change the order of sums. */
EW_API EW_MUST_USE ew_status ew_graph_with_types(ew_context *context, const ew_graph *graph,
                                                 const ew_tensor *edge_type, int64_t num_types,
                                                 ew_graph **typed);

/* -1 for NULL and for a graph without types. */
EW_API int64_t ew_graph_num_types(const ew_graph *graph);

/* Exports the types, [edges], as graph.h exports the ends. */
EW_API EW_MUST_USE ew_status ew_graph_edge_types(ew_context *context, const ew_graph *graph,
                                                 const ew_tensor *edge_type);

typedef struct ew_relational_conv_args {
    size_t size;
    const ew_tensor *x;         /* [num_src, K] */
    const ew_tensor *weight;    /* [types, K, M], or diagonal blocks as [types, B, K / B, M / B] */
    const ew_tensor *edge_data; /* [edges], which may be f32 beside halves; or NULL */
    const ew_tensor *out;       /* [num_dst, M] */
    ew_reduce reduce;           /* sum, or mean over the edges of each destination and type */
    int32_t allow_tf32;
} ew_relational_conv_args;

#define EW_RELATIONAL_CONV_ARGS_INIT \
    {sizeof(ew_relational_conv_args), NULL, NULL, NULL, NULL, EW_REDUCE_SUM, 0}

/* out[v] = the sum over types t of reduce over the edges e of type t from u to v of
 * edge_data[e] x[u] weight[t]. Scratch follows the nodes, not the edges. Does not wait.
 * Sums of halves stay in f32 until the end, so allow_tf32 applies to their products too. */
EW_API EW_MUST_USE ew_status ew_relational_conv(ew_context *context, const ew_graph *graph,
                                                const ew_relational_conv_args *args);

typedef struct ew_relational_conv_backward_args {
    size_t size;
    const ew_tensor *x; /* these three, and reduce, as in the forward call */
    const ew_tensor *weight;
    const ew_tensor *edge_data;
    const ew_tensor *grad_out;
    const ew_tensor *grad_x; /* outputs, each like its operand; NULL if not wanted */
    const ew_tensor *grad_weight;
    const ew_tensor *grad_edge_data;
    ew_reduce reduce;
    int32_t allow_tf32;
} ew_relational_conv_backward_args;

#define EW_RELATIONAL_CONV_BACKWARD_ARGS_INIT  \
    {sizeof(ew_relational_conv_backward_args), \
     NULL,                                     \
     NULL,                                     \
     NULL,                                     \
     NULL,                                     \
     NULL,                                     \
     NULL,                                     \
     NULL,                                     \
     EW_REDUCE_SUM,                            \
     0}

/* Its gradients. Does not wait. */
EW_API EW_MUST_USE ew_status ew_relational_conv_backward(
    ew_context *context, const ew_graph *graph, const ew_relational_conv_backward_args *args);

EW_END_DECLS

#endif
