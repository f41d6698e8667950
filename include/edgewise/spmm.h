/* SpMM: each destination reduces the messages on its incoming edges.
 *
 * Here and in the other operations, values are f32, f64, f16 or bf16 and share one dtype, except
 * that edge data may be f32 beside halves. Halves accumulate in f32 and round once. Tensors are on
 * the context's device, and outputs overlap nothing.
 *
 * Operands broadcast: they have the same rank, and an axis after the first may be 1. Edge data may
 * also be a vector, [edges], beside any rank. */
#ifndef EDGEWISE_SPMM_H
#define EDGEWISE_SPMM_H

#include <edgewise/graph.h>

EW_BEGIN_DECLS

/* An empty group gives 0, or -inf in logsumexp. In max and min the first NaN wins, and then the
 * lowest id among equals; the winner takes the whole gradient. */
typedef enum ew_reduce {
    EW_REDUCE_SUM = 0,
    EW_REDUCE_MEAN = 1,
    EW_REDUCE_MAX = 2,
    EW_REDUCE_MIN = 3,
    EW_REDUCE_LOGSUMEXP = 4, /* scatter, segments and expressions only */
    EW_REDUCE_VAR = 5,       /* these two for expressions only; they divide by the count */
    EW_REDUCE_STD = 6
} ew_reduce;

typedef enum ew_op {
    EW_OP_MUL = 0,
    EW_OP_ADD = 1,
    EW_OP_SUB = 2,
    EW_OP_DIV = 3,
    EW_OP_COPY = 4, /* of the one operand that is given */
    EW_OP_DOT = 5   /* SDDMM only: mul, summed over the last axis */
} ew_op;

typedef struct ew_spmm_args {
    size_t size;
    const ew_tensor *x;         /* [num_src, ...], or NULL to reduce the edge data alone */
    const ew_tensor *edge_data; /* [edges, ...], or NULL to reduce x alone */
    const ew_tensor *out;       /* [num_dst, ...] */
    const ew_tensor *arg; /* max and min: the winning edge or -1, like out in i32 or i64; or NULL */
    ew_reduce reduce;
    ew_op op;           /* matters only with both operands */
    int32_t accumulate; /* nonzero adds the result to what out holds */
    int32_t reserved;
} ew_spmm_args;

#define EW_SPMM_ARGS_INIT \
    {sizeof(ew_spmm_args), NULL, NULL, NULL, NULL, EW_REDUCE_SUM, EW_OP_MUL, 0, 0}

/* out[v] = reduce over the edges e from u to v of x[u] op edge_data[e].
 * Does not wait. Fails with EW_ERROR_ARGUMENT or EW_ERROR_MEMORY. */
EW_API EW_MUST_USE ew_status ew_spmm(ew_context *context, const ew_graph *graph,
                                     const ew_spmm_args *args);

typedef struct ew_spmm_backward_args {
    size_t size;
    const ew_tensor *x; /* these two, and reduce and op, as in the forward call */
    const ew_tensor *edge_data;
    const ew_tensor *arg; /* from the forward call; max and min need it */
    const ew_tensor *grad_out;
    const ew_tensor *grad_x; /* outputs, each like its operand; NULL if not wanted */
    const ew_tensor *grad_edge_data;
    ew_reduce reduce;
    ew_op op;
} ew_spmm_backward_args;

#define EW_SPMM_BACKWARD_ARGS_INIT \
    {sizeof(ew_spmm_backward_args), NULL, NULL, NULL, NULL, NULL, NULL, EW_REDUCE_SUM, EW_OP_MUL}

/* The gradients of ew_spmm. Does not wait. */
EW_API EW_MUST_USE ew_status ew_spmm_backward(ew_context *context, const ew_graph *graph,
                                              const ew_spmm_backward_args *args);

EW_END_DECLS

#endif
