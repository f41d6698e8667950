/* A text, and the plans that have been made of it. */
#ifndef EW_EXPR_EXPR_H
#define EW_EXPR_EXPR_H

#include "expr/plan.h"
#include "expr/rewrite.h"

/* All that a plan depends on beside the text and its inputs' rows. */
typedef struct purpose {
    uint8_t reduce; /* an opcode that applies to each result, or 0 */
    uint8_t by;
    bool is_backward; /* then the results' gradients are further inputs */
    bool only_shapes; /* of its arrays: it has no stages */
    bool may_pad;
    sparsity sparsity;
    bool wanted[MAX_ARRAYS];
} purpose;

typedef struct kept_plan kept_plan;

struct ew_expr {
    atomic_int references;
    uint64_t hash;
    kept_plan *plans; /* under LOCK_SHARED, the latest used first */
    outline outline;
    const char *names[MAX_ARRAYS];
    char text[];
};

/* As ew_expr_parse, but the process keeps the texts that it has met lately. */
ew_status expr_find(const char *text, ew_expr **expr);

/* From the sources, the destinations and the edges. */
sparsity sparsity_of(const int64_t *sizes, const ew_expr *expr, const ew_tensor *const *inputs);

/* Writes what it takes from the graph, which may be NULL. */
void purpose_of_graph(const ew_graph *graph, const ew_expr *expr, const ew_tensor *const *inputs,
                      purpose *p);

/* A graph that has the text's inputs, of which an unused one may be NULL. It is freed by the
 * caller, after a failure too. */
ew_status expr_terms(const ew_expr *expr, int32_t count, const ew_tensor *const *inputs, terms **g,
                     term_list *results);

/* A plan that stays until it is released. */
ew_status expr_plan(ew_expr *expr, const purpose *what, const ew_tensor *const *inputs,
                    const plan **made);
void plan_release(const plan *p);

#endif
