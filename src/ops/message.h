/* Operations as messages: operands that broadcast, a formula, and its derivatives. */
#ifndef EW_OPS_MESSAGE_H
#define EW_OPS_MESSAGE_H

#include "graph/graph.h"

/* A tensor with a row for each edge or for each node of one end. Sites are those of the layout by
 * destination, so that a row is a destination and a column a source. */
typedef struct sited {
    const char *name;
    const ew_tensor *tensor; /* or NULL */
    ew_site site;
} sited;

/* One or two operands and what combines them. */
typedef struct combination {
    sited operands[2];
    ew_op op;
    ew_tensor shape; /* the dtype and the axes of the messages; the first axis is unused */
} combination;

/* Declares and checks the operands that are present among `count`, and sets all of `k` but op. */
ew_status combination_check(call *c, const ew_graph *graph, const sited *operands, int count,
                            combination *k);

/* Declares a tensor, and checks that it has the dtype and the later axes of `like`, and `rows`. */
ew_status declare_like(call *c, const char *name, const ew_tensor *t, int use,
                       const ew_tensor *like, int64_t rows);

/* Checks `reduce`, and declares the arg that goes with it: like `out`, for ids below `count`. It is
 * optional as an output, and max and min require it as an input. */
ew_status declare_arg(call *c, ew_reduce reduce, ew_reduce last, const ew_tensor *arg, int use,
                      const ew_tensor *out, int64_t count);

/* Binds a declared tensor, or NULL, as a term that is as wide as its message. */
ew_status bind_whole(call *c, const ew_tensor *t, ew_site site, ew_term *term);

/* Scratch as such a term, [rows, width] in the type that `dtype` accumulates in. */
ew_status scratch_term(call *c, ew_dtype dtype, int64_t rows, int64_t width, ew_site site,
                       ew_term *term);

/* The message of a combination. That of dot folds its last axis. */
ew_status combination_message(call *c, const combination *k, ew_message *message);

/* How the messages of a combination reached an output, for its gradients. */
typedef struct upstream {
    sited grad; /* of that output */
    ew_term winners;
    bool mean;
    ew_products *products; /* for the sum into the sources; or NULL */
} upstream;

/* Binds a declared arg, or NULL. Ids below `count` go into 32 bits if they fit, since every edge
 * reads a row of them. */
ew_status bind_winners(call *c, const ew_tensor *arg, int64_t count, ew_term *winners);

/* Declares a wanted gradient of the operand `of`, which must be present. */
ew_status declare_gradient(call *c, const char *name, const ew_tensor *grad, const ew_tensor *of);

/* Writes the gradient of the operand at `site`, unless `grad` is NULL. */
ew_status combination_gradient(call *c, const ew_graph *graph, const combination *k,
                               const upstream *up, ew_site site, const ew_tensor *grad);

/* Bind the declared outputs of a job that is otherwise complete, and run it unless they are empty.
 */
ew_status run_reduce(call *c, ew_reduce_job *job, const ew_tensor *out, const ew_tensor *arg);
ew_status run_map(call *c, const ew_layout *layout, const ew_message *message,
                  const ew_tensor *out);

#endif
