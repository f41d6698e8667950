/* SpMM: each destination reduces the messages on its incoming edges. */
#ifndef EDGEWISE_SPMM_H
#define EDGEWISE_SPMM_H

#include <edgewise/graph.h>

EW_BEGIN_DECLS

/* A destination with no edge gets 0. In max and min the first NaN wins, and then the lowest edge
 * id among equals. */
typedef enum ew_reduce {
    EW_REDUCE_SUM = 0,
    EW_REDUCE_MEAN = 1,
    EW_REDUCE_MAX = 2,
    EW_REDUCE_MIN = 3
} ew_reduce;

typedef struct ew_spmm_args {
    size_t size;
    const ew_tensor *x;         /* [num_src, ...] in f32, f64, f16 or bf16 */
    const ew_tensor *edge_data; /* [edges] in x's dtype, or f32 beside halves; NULL means ones */
    const ew_tensor *out;       /* [num_dst, ...] in x's dtype */
    const ew_tensor
        *arg; /* max and min: the winning edge or -1; out's shape, i32 or i64; or NULL */
    ew_reduce reduce;
    int32_t reserved;
} ew_spmm_args;

#define EW_SPMM_ARGS_INIT {sizeof(ew_spmm_args), NULL, NULL, NULL, NULL, EW_REDUCE_SUM, 0}

/* out[v] = reduce over the edges e from u to v of x[u] * edge_data[e].
 *
 * Tensors and graph are on the context's device, and outputs overlap nothing. Halves accumulate in
 * f32 and round once. Does not wait. Fails with EW_ERROR_ARGUMENT or EW_ERROR_MEMORY. */
EW_API EW_MUST_USE ew_status ew_spmm(ew_context *context, const ew_graph *graph,
                                     const ew_spmm_args *args);

EW_END_DECLS

#endif
