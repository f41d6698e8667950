/* SDDMM: a value for each edge, from its ends and its own data. See spmm.h for dtypes and shapes.
 */
#ifndef EDGEWISE_SDDMM_H
#define EDGEWISE_SDDMM_H

#include <edgewise/spmm.h>

EW_BEGIN_DECLS

/* Two of the three operands are given, or one for copy. They apply in this order. */
typedef struct ew_sddmm_args {
    size_t size;
    const ew_tensor *x_src;     /* [num_src, ...] */
    const ew_tensor *x_dst;     /* [num_dst, ...] */
    const ew_tensor *edge_data; /* [edges, ...] */
    const ew_tensor *out;       /* [edges, ...], without the last axis for dot; 0 for padding */
    ew_op op;
    int32_t swap; /* nonzero reverses the order, for sub and div */
} ew_sddmm_args;

#define EW_SDDMM_ARGS_INIT {sizeof(ew_sddmm_args), NULL, NULL, NULL, NULL, EW_OP_DOT, 0}

/* Does not wait. Fails with EW_ERROR_ARGUMENT or EW_ERROR_MEMORY. */
EW_API EW_MUST_USE ew_status ew_sddmm(ew_context *context, const ew_graph *graph,
                                      const ew_sddmm_args *args);

typedef struct ew_sddmm_backward_args {
    size_t size;
    const ew_tensor *x_src; /* these three, and op and swap, as in the forward call */
    const ew_tensor *x_dst;
    const ew_tensor *edge_data;
    const ew_tensor *grad_out;
    const ew_tensor *grad_x_src; /* outputs, each like its operand; NULL if not wanted */
    const ew_tensor *grad_x_dst;
    const ew_tensor *grad_edge_data;
    ew_op op;
    int32_t swap;
} ew_sddmm_backward_args;

#define EW_SDDMM_BACKWARD_ARGS_INIT \
    {sizeof(ew_sddmm_backward_args), NULL, NULL, NULL, NULL, NULL, NULL, NULL, EW_OP_DOT, 0}

/* The gradients of ew_sddmm. Does not wait. */
EW_API EW_MUST_USE ew_status ew_sddmm_backward(ew_context *context, const ew_graph *graph,
                                               const ew_sddmm_backward_args *args);

EW_END_DECLS

#endif
