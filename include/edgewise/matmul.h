/* Matrix products with a weight for each type of row, and dense layers on the same kernel.
 *
 * Values share one dtype. Halves accumulate in f32 and round once. With allow_tf32, a GPU may round
 * f32 factors to 10 bits of mantissa. Weights are read in place if either of their last two axes
 * has stride 1, so a transposed view is free. K and M are below 2^31. */
#ifndef EDGEWISE_MATMUL_H
#define EDGEWISE_MATMUL_H

#include <edgewise/index.h>

EW_BEGIN_DECLS

typedef struct ew_matmul_args {
    size_t size;
    ew_groups groups;        /* the R types of the rows; raw ones may be on the host, which waits */
    const ew_tensor *x;      /* [rows, K] */
    const ew_tensor *weight; /* [R, K, M] */
    const ew_tensor *bias;   /* [R, M], or NULL */
    const ew_tensor *out;    /* [rows, M]; 0 for rows of no type */
    int32_t accumulate;      /* nonzero adds the result to what out holds */
    int32_t allow_tf32;
} ew_matmul_args;

#define EW_MATMUL_ARGS_INIT {sizeof(ew_matmul_args), EW_GROUPS_INIT, NULL, NULL, NULL, NULL, 0, 0}

/* out[i] = x[i] weight[t] + bias[t], where t is the type of row i. The two are one operation under
 * its usual names for offsets and for an index, and each takes any ew_groups. */
EW_API EW_MUST_USE ew_status ew_segment_matmul(ew_context *context, const ew_matmul_args *args);
EW_API EW_MUST_USE ew_status ew_gather_matmul(ew_context *context, const ew_matmul_args *args);

typedef struct ew_matmul_backward_args {
    size_t size;
    ew_groups groups;
    const ew_tensor *x;      /* needed for grad_weight */
    const ew_tensor *weight; /* needed for grad_x */
    const ew_tensor *grad_out;
    const ew_tensor *grad_x; /* outputs; NULL if not wanted. A type without rows gets 0 */
    const ew_tensor *grad_weight;
    const ew_tensor *grad_bias;
    int32_t allow_tf32;
    int32_t reserved;
} ew_matmul_backward_args;

#define EW_MATMUL_BACKWARD_ARGS_INIT \
    {sizeof(ew_matmul_backward_args), EW_GROUPS_INIT, NULL, NULL, NULL, NULL, NULL, NULL, 0, 0}

/* The gradients of both. */
EW_API EW_MUST_USE ew_status ew_matmul_backward(ew_context *context,
                                                const ew_matmul_backward_args *args);

typedef struct ew_linear_args {
    size_t size;
    const ew_tensor *x;      /* [rows, K] */
    const ew_tensor *weight; /* [K, M]; PyTorch keeps the transpose of this */
    const ew_tensor *bias;   /* [M], or NULL */
    const ew_tensor *out;    /* [rows, M] */
    int32_t accumulate;      /* nonzero adds what out holds, before any ReLU */
    int32_t relu;            /* nonzero turns negative results into 0 */
    int32_t allow_tf32;
    int32_t reserved;
} ew_linear_args;

#define EW_LINEAR_ARGS_INIT {sizeof(ew_linear_args), NULL, NULL, NULL, NULL, 0, 0, 0, 0}

/* out = x weight + bias. Does not wait. */
EW_API EW_MUST_USE ew_status ew_linear(ew_context *context, const ew_linear_args *args);

/* Each pointer is to `count` tensors, which are shaped as for ew_linear. */
typedef struct ew_grouped_matmul_args {
    size_t size;
    int64_t count;
    const ew_tensor *x;
    const ew_tensor *weight;
    const ew_tensor *bias; /* or NULL */
    const ew_tensor *out;
    int32_t allow_tf32;
    int32_t reserved;
} ew_grouped_matmul_args;

#define EW_GROUPED_MATMUL_ARGS_INIT \
    {sizeof(ew_grouped_matmul_args), 0, NULL, NULL, NULL, NULL, 0, 0}

/* out[i] = x[i] weight[i] + bias[i], each with sizes of its own. Does not wait. */
EW_API EW_MUST_USE ew_status ew_grouped_matmul(ew_context *context,
                                               const ew_grouped_matmul_args *args);

typedef struct ew_grouped_matmul_backward_args {
    size_t size;
    int64_t count;
    const ew_tensor *x;      /* needed for grad_weight */
    const ew_tensor *weight; /* needed for grad_x */
    const ew_tensor *grad_out;
    const ew_tensor *grad_x; /* outputs; NULL if not wanted */
    const ew_tensor *grad_weight;
    const ew_tensor *grad_bias;
    int32_t allow_tf32;
    int32_t reserved;
} ew_grouped_matmul_backward_args;

#define EW_GROUPED_MATMUL_BACKWARD_ARGS_INIT \
    {sizeof(ew_grouped_matmul_backward_args), 0, NULL, NULL, NULL, NULL, NULL, NULL, 0, 0}

/* Its gradients, and with a count of 1 those of ew_linear without ReLU. Does not wait. */
EW_API EW_MUST_USE ew_status
ew_grouped_matmul_backward(ew_context *context, const ew_grouped_matmul_backward_args *args);

EW_END_DECLS

#endif
