/* From terms to the steps of a program. */
#ifndef EW_EXPR_LOWER_H
#define EW_EXPR_LOWER_H

#include "expr/terms.h"

enum { MAX_STEPS = 2048, MAX_STATE_WORDS = 128, MEMO_ROOM = 1 << 14 };

typedef struct lanes {
    int32_t groups, columns;
} lanes;

/* Why a term is written to memory and read from there, if it is. */
typedef enum keeping {
    KEPT_NOT,
    KEPT_BY_NATURE,
    KEPT_FOR_PRODUCT,
    KEPT_FOR_SIZE,
    KEPT_FOR_SHAPE,
    KEPT_FOR_SPEED,
} keeping;

/* A value to store or to reduce into some columns of an array. */
typedef struct goal {
    term_id value, score;
    term_id opened; /* computed here, although it is kept */
    ew_opcode sink;
    int32_t rows, into; /* domains; `into` is MIXED for a store */
    int32_t array, offset;
    lanes lanes;
    ew_access cover; /* the elements that one step takes, but for the first */
    int64_t cost;
} goal;

typedef struct memo {
    uint32_t attempt;
    int32_t step;
    int32_t key[8];
} memo;

typedef struct lowering {
    terms *g;
    const uint8_t *kept;
    ew_dtype real;
    /* The latest attempt: */
    uint32_t attempt;
    lanes lanes;
    term_id opened;
    term_id misfit; /* whose elements do not follow the lanes, if that is why it failed */
    bool failed;
    int64_t cost, budget;
    int32_t num_steps, num_ports, num_memos, state_words;
    int32_t indices[EW_MAX_LOOKUPS - 2]; /* domains */
    int32_t ports[EW_MAX_PORTS];         /* a kept term, or -1 - an array */
    ew_step steps[MAX_STEPS];            /* their sites are domains, and EDGE for any own row */
    memo memos[MEMO_ROOM];
} lowering;

/* Whether the goals fit one program of these lanes, at less than that cost. */
bool lower_goals(lowering *l, const goal *goals, int count, lanes shape, int64_t budget);

/* Gives the goal its cheapest cover by these lanes, if that costs less than it has. */
bool lower_cheapest(lowering *l, goal *target, lanes shape);

/* Drops unused steps from the latest attempt, and gives the others their slots. The program's steps
 * are the lowering's. `sites` has one for each domain. */
void lower_finish(lowering *l, const uint8_t *sites, ew_program *program);

#endif
