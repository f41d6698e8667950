/* Edge expressions: any message, written as text, and run without a row for each edge.
 *
 *     sigmoid(k[dst] + q[src]) * v[src]
 *
 * docs/expressions.md has the language. */
#ifndef EDGEWISE_EXPR_H
#define EDGEWISE_EXPR_H

#include <edgewise/softmax.h>
#include <edgewise/spmm.h>

EW_BEGIN_DECLS

#define EW_EXPR_MAX_BYTES (1 << 20)
#define EW_EXPR_MAX_DEPTH 100
#define EW_EXPR_MAX_TERMS (1 << 15) /* with those of its derivatives */
#define EW_EXPR_MAX_ARRAYS 96       /* of inputs, and of results; gradients count too */
#define EW_EXPR_MAX_WIDTH (1 << 24) /* elements in a row */

/* It knows no shapes and no device. Thread-safe. */
typedef struct ew_expr ew_expr;

/* Fails with EW_ERROR_ARGUMENT, and names the place in the text. */
EW_API EW_MUST_USE ew_status ew_expr_parse(const char *text, ew_expr **expr);
EW_API void ew_expr_free(ew_expr *expr);

typedef struct ew_named {
    const char *name;
    const ew_tensor *tensor;
} ew_named;

typedef struct ew_expr_args {
    size_t size;
    const ew_expr *expr;
    const ew_named *inputs; /* one for each name in the text */
    /* A tensor for each result, of its shape and dtype. In a backward call, these are the results'
     * gradients, and are read. */
    const ew_tensor *out;
    const ew_named *grads; /* backward calls: outputs, each like the input of that name */
    int32_t num_inputs, num_grads;
    ew_reduce reduce; /* these two are for ew_aggregate and its backward call */
    ew_end by;
    int32_t allow_tf32; /* in products that are too large for an edge's registers */
    int32_t reserved;
} ew_expr_args;

#define EW_EXPR_ARGS_INIT \
    {sizeof(ew_expr_args), NULL, NULL, NULL, NULL, 0, 0, EW_REDUCE_SUM, EW_BY_DST, 0, 0}

/* Reduces each result over the edges of each node. Waits only to check an index. The first call on
 * a GPU may compile. */
EW_API EW_MUST_USE ew_status ew_aggregate(ew_context *context, const ew_graph *graph,
                                          const ew_expr_args *args);

/* Writes the results as they are. An expression without edges needs no graph. */
EW_API EW_MUST_USE ew_status ew_evaluate(ew_context *context, const ew_graph *graph,
                                         const ew_expr_args *args);

/* Their gradients. They need nothing from the forward call. */
EW_API EW_MUST_USE ew_status ew_aggregate_backward(ew_context *context, const ew_graph *graph,
                                                   const ew_expr_args *args);
EW_API EW_MUST_USE ew_status ew_evaluate_backward(ew_context *context, const ew_graph *graph,
                                                  const ew_expr_args *args);

/* The passes of ew_evaluate, or of its backward call if there are `grads`, and what they store for
 * each edge. It reads only the inputs' shapes and dtypes. Release the text with free. */
EW_API EW_MUST_USE ew_status ew_expr_explain(const ew_graph *graph, const ew_expr_args *args,
                                             char **text);

EW_END_DECLS

#endif
