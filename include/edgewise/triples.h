/* Scores and ranks of knowledge-graph triples under bilinear and distance models.
 *
 * Triples are [count, 3] of i32 or i64, as (head, relation, tail). They are checked in each call,
 * which on a GPU waits once and fails with EW_ERROR_INDEX. With deferred checks, a triple with a
 * bad id scores 0 and has no gradient. Values share one dtype; halves accumulate in f32. */
#ifndef EDGEWISE_TRIPLES_H
#define EDGEWISE_TRIPLES_H

#include <edgewise/context.h>
#include <edgewise/tensor.h>

EW_BEGIN_DECLS

#define EW_MAX_TERMS 256
#define EW_MAX_BLOCKS 256
#define EW_MAX_PARTS 8

/* sign times the sum over a block's D elements of head * relation * tail, in these blocks. */
typedef struct ew_score_term {
    int32_t head, relation, tail;
    int32_t sign; /* 1 or -1 */
} ew_score_term;

/* A distance model is one term, with blocks 0 and one of these in place of its sign. Its score is
 * minus the distance from the moved head to the tail. */
enum {
    EW_TRANSE = 16, /* by the L1 norm of head + relation - tail, each of one block */
    EW_TRANSE_L2,   /* by its L2 norm */
    EW_ROTATE /* by the L2 norm of head * exp(i relation) - tail: two blocks, and one of angles */
};

/* Embeddings: one tensor, [rows, blocks, D], or up to EW_MAX_PARTS of [rows, D], one a block. */
typedef struct ew_table {
    const ew_tensor *parts;
    int64_t count;
} ew_table;

/* A score is the sum of its terms. A block that the table lacks is an EW_ERROR_INDEX. */
typedef struct ew_scorer {
    ew_table entity;
    ew_table relation;
    const ew_score_term *terms; /* on the host */
    int64_t num_terms;
} ew_scorer;

#define EW_SCORER_INIT {{NULL, 0}, {NULL, 0}, NULL, 0}

/* Sets the terms to those of "distmult" (1 block), "complex" (2: real, imaginary), "simple" (2: as
 * head, as tail; forward, inverse; the sum of both directions), "autosf" (4; PyKEEN's default),
 * "transe", "transe_l2" or "rotate". */
EW_API EW_MUST_USE ew_status ew_scorer_preset(ew_scorer *scorer, const char *name);

/* The entity of a triple that all others are tried in place of. */
typedef enum ew_side { EW_SIDE_TAIL = 0, EW_SIDE_HEAD = 1 } ew_side;

typedef struct ew_triple_score_args {
    size_t size;
    ew_scorer scorer;
    const ew_tensor *triples;
    const ew_tensor *out; /* [count], or for ew_triple_score_all [count, entities] */
    ew_side side;         /* these two matter to ew_triple_score_all alone */
    int32_t allow_tf32;
} ew_triple_score_args;

#define EW_TRIPLE_SCORE_ARGS_INIT \
    {sizeof(ew_triple_score_args), EW_SCORER_INIT, NULL, NULL, EW_SIDE_TAIL, 0}

/* out[i] = the score of triple i. */
EW_API EW_MUST_USE ew_status ew_triple_score(ew_context *context, const ew_triple_score_args *args);

/* out[i, e] = the score of triple i with entity e on `side`. That column of the triples is not
 * read, and may be left out. */
EW_API EW_MUST_USE ew_status ew_triple_score_all(ew_context *context,
                                                 const ew_triple_score_args *args);

typedef struct ew_triple_score_backward_args {
    size_t size;
    ew_scorer scorer;
    const ew_tensor *triples;
    const ew_tensor *grad_out;
    const ew_tensor *grad_entity; /* outputs, as many and shaped as the table's parts; or NULL */
    const ew_tensor *grad_relation;
    ew_side side;
    int32_t allow_tf32;
} ew_triple_score_backward_args;

#define EW_TRIPLE_SCORE_BACKWARD_ARGS_INIT \
    {sizeof(ew_triple_score_backward_args), EW_SCORER_INIT, NULL, NULL, NULL, NULL, EW_SIDE_TAIL, 0}

/* The gradients of the two. */
EW_API EW_MUST_USE ew_status ew_triple_score_backward(ew_context *context,
                                                      const ew_triple_score_backward_args *args);
EW_API EW_MUST_USE ew_status
ew_triple_score_all_backward(ew_context *context, const ew_triple_score_backward_args *args);

typedef struct ew_triple_rank_args {
    size_t size;
    ew_scorer scorer;
    const ew_tensor *triples;
    const ew_tensor *known;       /* triples that are no rivals, in any order; or NULL */
    const ew_tensor *optimistic;  /* [count], i32 or i64: 1 + the rivals that score higher */
    const ew_tensor *pessimistic; /* likewise, counting ties too; either may be NULL */
    ew_side side;
    int32_t allow_tf32;
} ew_triple_rank_args;

#define EW_TRIPLE_RANK_ARGS_INIT \
    {sizeof(ew_triple_rank_args), EW_SCORER_INIT, NULL, NULL, NULL, NULL, EW_SIDE_TAIL, 0}

/* Ranks each triple among its rivals: the same with any other entity on `side`, unless that is
 * known. It is scored with the same arithmetic as they are, so ties are exact. A NaN ranks last,
 * and with deferred checks a bad id gets rank 0. Scratch is bounded. */
EW_API EW_MUST_USE ew_status ew_triple_rank(ew_context *context, const ew_triple_rank_args *args);

EW_END_DECLS

#endif
