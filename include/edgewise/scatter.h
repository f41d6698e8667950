/* Reductions of groups of rows, and the matching gather. See spmm.h for dtypes. */
#ifndef EDGEWISE_SCATTER_H
#define EDGEWISE_SCATTER_H

#include <edgewise/index.h>
#include <edgewise/spmm.h>

EW_BEGIN_DECLS

typedef struct ew_scatter_args {
    size_t size;
    ew_groups groups;
    const ew_tensor *x;   /* [rows, ...] */
    const ew_tensor *out; /* [groups, ...], which says how many groups there are */
    const ew_tensor *arg; /* max and min: the winning row or -1, like out in i32 or i64; or NULL */
    ew_reduce reduce;
    int32_t accumulate; /* nonzero adds the result to what out holds */
} ew_scatter_args;

#define EW_SCATTER_ARGS_INIT \
    {sizeof(ew_scatter_args), EW_GROUPS_INIT, NULL, NULL, NULL, EW_REDUCE_SUM, 0}

/* out[g] = reduce over the rows i of group g of x[i]. The two are one operation under its usual
 * names for an index and for offsets, and each takes any ew_groups. */
EW_API EW_MUST_USE ew_status ew_scatter(ew_context *context, const ew_scatter_args *args);
EW_API EW_MUST_USE ew_status ew_segment_reduce(ew_context *context, const ew_scatter_args *args);

typedef struct ew_scatter_backward_args {
    size_t size;
    ew_groups groups;
    const ew_tensor *x; /* these three from the forward call: logsumexp needs x and out, */
    const ew_tensor *out;
    const ew_tensor *arg; /* and max and min need arg */
    const ew_tensor *grad_out;
    const ew_tensor *grad_x; /* the output; 0 for rows in no group */
    ew_reduce reduce;
    int32_t reserved;
} ew_scatter_backward_args;

#define EW_SCATTER_BACKWARD_ARGS_INIT  \
    {sizeof(ew_scatter_backward_args), \
     EW_GROUPS_INIT,                   \
     NULL,                             \
     NULL,                             \
     NULL,                             \
     NULL,                             \
     NULL,                             \
     EW_REDUCE_SUM,                    \
     0}

/* The gradient of both. */
EW_API EW_MUST_USE ew_status ew_scatter_backward(ew_context *context,
                                                 const ew_scatter_backward_args *args);

typedef struct ew_gather_args {
    size_t size;
    ew_groups groups;
    const ew_tensor *x;   /* [groups, ...] in any dtype, integers too */
    const ew_tensor *out; /* [rows, ...]; 0 for rows in no group */
} ew_gather_args;

#define EW_GATHER_ARGS_INIT {sizeof(ew_gather_args), EW_GROUPS_INIT, NULL, NULL}

/* out[i] = x[the group of row i]. Its gradient is a sum by ew_scatter over the same groups. */
EW_API EW_MUST_USE ew_status ew_gather(ew_context *context, const ew_gather_args *args);

/* The same for a table that is larger than the GPU: x is on the host, with contiguous rows, and the
 * GPU reads just the rows that it needs. x must be pinned, by ew_pin or by the vendor's runtime,
 * and stay as it is until the work has run. On the CPU, this is ew_gather. */
EW_API EW_MUST_USE ew_status ew_fetch_rows(ew_context *context, const ew_gather_args *args);

EW_END_DECLS

#endif
