/* The product of two sparse matrices: its pattern, which is a graph, and then its values.
 *
 * The rows of a matrix are destinations, so the sources of `a` are the destinations of `b`. The
 * product has an edge wherever a path of two has, even if the values cancel. */
#ifndef EDGEWISE_SPGEMM_H
#define EDGEWISE_SPGEMM_H

#include <edgewise/graph.h>

EW_BEGIN_DECLS

/* Its edges are ordered by destination and then by source, without duplicates. Waits. */
EW_API EW_MUST_USE ew_status ew_spgemm(ew_context *context, const ew_graph *a, const ew_graph *b,
                                       ew_graph **product);

/* Values are vectors of one floating-point dtype, with an element for each edge. */
typedef struct ew_spgemm_args {
    size_t size;
    const ew_graph *a, *b;
    const ew_tensor *a_values, *b_values; /* NULL for ones */
    const ew_tensor *out;
} ew_spgemm_args;

#define EW_SPGEMM_ARGS_INIT {sizeof(ew_spgemm_args), NULL, NULL, NULL, NULL, NULL}

/* For the graph that ew_spgemm has made of a and b, or one with the same edges. Does not wait. */
EW_API EW_MUST_USE ew_status ew_spgemm_values(ew_context *context, const ew_graph *product,
                                              const ew_spgemm_args *args);

typedef struct ew_spgemm_backward_args {
    size_t size;
    const ew_graph *a, *b;
    const ew_tensor *a_values, *b_values; /* each is read only for the other's gradient */
    const ew_tensor *grad_out;
    const ew_tensor *grad_a_values, *grad_b_values; /* either may be NULL */
} ew_spgemm_backward_args;

#define EW_SPGEMM_BACKWARD_ARGS_INIT \
    {sizeof(ew_spgemm_backward_args), NULL, NULL, NULL, NULL, NULL, NULL, NULL}

EW_API EW_MUST_USE ew_status ew_spgemm_backward(ew_context *context, const ew_graph *product,
                                                const ew_spgemm_backward_args *args);

EW_END_DECLS

#endif
