/* Softmax over the edges of each node, or over groups of rows, separately for each column.
 *
 * Values are shifted by their group's own maximum, with no epsilon. A group of only -inf gives
 * zeros
 * (-inf with `log`); NaN or +inf makes the group NaN. Padding gives 0. Scratch is two values for
 * each group and column, and nothing for each edge. See spmm.h for dtypes. */
#ifndef EDGEWISE_SOFTMAX_H
#define EDGEWISE_SOFTMAX_H

#include <edgewise/graph.h>
#include <edgewise/index.h>

EW_BEGIN_DECLS

typedef enum ew_end { EW_BY_DST = 0, EW_BY_SRC = 1 } ew_end;

typedef struct ew_softmax_args {
    size_t size;
    ew_groups groups;     /* segment softmax only */
    int64_t num_groups;   /* likewise; needed only with a raw index */
    const ew_tensor *x;   /* [edges or rows, ...] */
    const ew_tensor *out; /* like x */
    ew_end by;            /* edge softmax only */
    int32_t log;          /* nonzero for log-softmax */
} ew_softmax_args;

#define EW_SOFTMAX_ARGS_INIT {sizeof(ew_softmax_args), EW_GROUPS_INIT, -1, NULL, NULL, EW_BY_DST, 0}

EW_API EW_MUST_USE ew_status ew_edge_softmax(ew_context *context, const ew_graph *graph,
                                             const ew_softmax_args *args);
EW_API EW_MUST_USE ew_status ew_segment_softmax(ew_context *context, const ew_softmax_args *args);

/* The other fields are as in the forward call. */
typedef struct ew_softmax_backward_args {
    size_t size;
    ew_groups groups;
    int64_t num_groups;
    const ew_tensor *out; /* the forward result */
    const ew_tensor *grad_out;
    const ew_tensor *grad_x; /* the output */
    ew_end by;
    int32_t log;
} ew_softmax_backward_args;

#define EW_SOFTMAX_BACKWARD_ARGS_INIT \
    {sizeof(ew_softmax_backward_args), EW_GROUPS_INIT, -1, NULL, NULL, NULL, EW_BY_DST, 0}

EW_API EW_MUST_USE ew_status ew_edge_softmax_backward(ew_context *context, const ew_graph *graph,
                                                      const ew_softmax_backward_args *args);
EW_API EW_MUST_USE ew_status ew_segment_softmax_backward(ew_context *context,
                                                         const ew_softmax_backward_args *args);

EW_END_DECLS

#endif
