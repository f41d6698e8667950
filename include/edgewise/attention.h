/* Fused attention: a score for each edge and head, its softmax over each destination's edges, and
 * the sum of the sources' values with those weights. No row is kept for an edge.
 *
 * S counts sources, T destinations, E edges and H heads. The three operations differ in the score:
 *
 *   ew_gat            leaky_relu(score_src[u] + score_dst[v] + edge_bias[e])
 *   ew_gatv2          att . leaky_relu(x_src[u] + x_dst[v]) + edge_bias[e]
 *   ew_dot_attention  scale * q[v] . k[u] + edge_bias[e]
 *
 * A bias of -inf masks its edge. A destination with no edges, or only masked ones, gets zeros and
 * passes no gradient. The fields that all three share are:
 *
 *   edge_bias   [E, H], or NULL
 *   rng_offset  one i64 that is added to rng_seed when the work runs, or NULL. A captured graph
 *               that changes it draws afresh in each replay.
 *   out         [T, H, width of the values]
 *   log_sums    [T, H, 2] in f32, or f64 for f64; NULL if no backward pass follows. The largest
 *               score and the rest of the log-sum-exp, apart so that large scores lose nothing.
 *   weights     [E, H], or NULL: what each edge's value was multiplied by, after dropout
 *   dropout     the share of weights set to 0, from 0 to 1; the others are divided by the rest.
 *               The seed, the edge's id and the head decide, alike on every device.
 *
 * Beside halves, score_src, score_dst, att and edge_bias may be f32. No call waits. */
#ifndef EDGEWISE_ATTENTION_H
#define EDGEWISE_ATTENTION_H

#include <edgewise/graph.h>

#include <math.h>

EW_BEGIN_DECLS

typedef struct ew_gat_args {
    size_t size;
    const ew_tensor *x;         /* [S, H, D] */
    const ew_tensor *score_src; /* [S, H] */
    const ew_tensor *score_dst; /* [T, H] */
    const ew_tensor *edge_bias, *rng_offset;
    const ew_tensor *out, *log_sums, *weights;
    double negative_slope;
    double dropout;
    uint64_t rng_seed;
} ew_gat_args;

#define EW_GAT_ARGS_INIT \
    {sizeof(ew_gat_args), NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0.2, 0, 0}

EW_API
EW_MUST_USE ew_status ew_gat(ew_context *context, const ew_graph *graph, const ew_gat_args *args);

typedef struct ew_gatv2_args {
    size_t size;
    const ew_tensor *x_src; /* [S, H, D], which are the values too */
    const ew_tensor *x_dst; /* [T, H, D] */
    const ew_tensor *att;   /* [H, D] */
    const ew_tensor *edge_bias, *rng_offset;
    const ew_tensor *out, *log_sums, *weights;
    double negative_slope;
    double dropout;
    uint64_t rng_seed;
} ew_gatv2_args;

#define EW_GATV2_ARGS_INIT \
    {sizeof(ew_gatv2_args), NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0.2, 0, 0}

EW_API EW_MUST_USE ew_status ew_gatv2(ew_context *context, const ew_graph *graph,
                                      const ew_gatv2_args *args);

typedef struct ew_dot_attention_args {
    size_t size;
    const ew_tensor *q; /* [T, H, D] */
    const ew_tensor *k; /* [S, H, D] */
    const ew_tensor *v; /* [S, H, a width of its own] */
    const ew_tensor *edge_bias, *rng_offset;
    const ew_tensor *out, *log_sums, *weights;
    double scale; /* NaN for 1 / sqrt(D) */
    double dropout;
    uint64_t rng_seed;
} ew_dot_attention_args;

#define EW_DOT_ATTENTION_ARGS_INIT  \
    {sizeof(ew_dot_attention_args), \
     NULL,                          \
     NULL,                          \
     NULL,                          \
     NULL,                          \
     NULL,                          \
     NULL,                          \
     NULL,                          \
     NULL,                          \
     (double)NAN,                   \
     0,                             \
     0}

EW_API EW_MUST_USE ew_status ew_dot_attention(ew_context *context, const ew_graph *graph,
                                              const ew_dot_attention_args *args);

/* The backward passes take the forward call's arguments again, and read its out and log_sums.
 * grad_weights, the gradient that arrives at `weights`, may be NULL; otherwise those are read too.
 * The fields after it are outputs, each like its operand, or NULL if it is not wanted. */

typedef struct ew_gat_backward_args {
    size_t size;
    const ew_gat_args *forward;
    const ew_tensor *grad_out, *grad_weights;
    const ew_tensor *grad_x, *grad_score_src, *grad_score_dst, *grad_edge_bias;
} ew_gat_backward_args;

#define EW_GAT_BACKWARD_ARGS_INIT \
    {sizeof(ew_gat_backward_args), NULL, NULL, NULL, NULL, NULL, NULL, NULL}

EW_API EW_MUST_USE ew_status ew_gat_backward(ew_context *context, const ew_graph *graph,
                                             const ew_gat_backward_args *args);

typedef struct ew_gatv2_backward_args {
    size_t size;
    const ew_gatv2_args *forward;
    const ew_tensor *grad_out, *grad_weights;
    const ew_tensor *grad_x_src, *grad_x_dst, *grad_att, *grad_edge_bias;
} ew_gatv2_backward_args;

#define EW_GATV2_BACKWARD_ARGS_INIT \
    {sizeof(ew_gatv2_backward_args), NULL, NULL, NULL, NULL, NULL, NULL, NULL}

EW_API EW_MUST_USE ew_status ew_gatv2_backward(ew_context *context, const ew_graph *graph,
                                               const ew_gatv2_backward_args *args);

typedef struct ew_dot_attention_backward_args {
    size_t size;
    const ew_dot_attention_args *forward;
    const ew_tensor *grad_out, *grad_weights;
    const ew_tensor *grad_q, *grad_k, *grad_v, *grad_edge_bias;
} ew_dot_attention_backward_args;

#define EW_DOT_ATTENTION_BACKWARD_ARGS_INIT \
    {sizeof(ew_dot_attention_backward_args), NULL, NULL, NULL, NULL, NULL, NULL, NULL}

EW_API EW_MUST_USE ew_status ew_dot_attention_backward(ew_context *context, const ew_graph *graph,
                                                       const ew_dot_attention_backward_args *args);

EW_END_DECLS

#endif
