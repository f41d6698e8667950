/* Other terms for the same values, and for their derivatives. */
#ifndef EW_EXPR_REWRITE_H
#define EW_EXPR_REWRITE_H

#include "expr/functions.h"

/* The domains that have fewer rows than there are edges. */
typedef struct sparsity {
    bool few_sources, few_destinations, few_indexed;
} sparsity;

/* ---- rewrite.c ---- */

/* Splits products with a matrix, moves them to the nodes or spells them out, and replaces softmax.
 */
void terms_normalise(terms *g, term_list *roots, sparsity s);

/* Moves the rest of what depends on one end to its nodes. It comes after any derivative, since at a
 * node without edges a slope may be infinite, and 0 times that is no 0. */
void terms_move_to_nodes(terms *g, term_list *roots, sparsity s);

term_id softmax_weights(terms *g, term_id score, int32_t domain);

/* ---- derive.c: of terms that have been normalised ---- */

/* Gives a gradient for each input that is wanted, from those of the results, which may be 0. */
void terms_pull_back(terms *g, const term_list *results, const term_id *grads, const bool *wanted,
                     term_list *found);

/* Gives each result's tangent, from the numbers of the inputs that hold those of others, or -1. */
void terms_push_forward(terms *g, const term_list *results, const int32_t *tangents,
                        term_list *found);

/* A further input, like a result. */
term_id input_like(terms *g, term_id result, ew_dtype dtype);

/* Of a result that is written out. */
ew_dtype result_dtype(const terms *g, term_id result);
term_id term_in_dtype(terms *g, term_id x, ew_dtype dtype);

#endif
