/* Programs: one pass of an expression, as straight-line steps that run for each edge.
 *
 * A program has lanes: `groups` times `columns` of them. The value of a step is a real number for
 * each lane, and a row of any other shape takes several steps. */
#ifndef EDGEWISE_BACKEND_PROGRAM_H
#define EDGEWISE_BACKEND_PROGRAM_H

#include <edgewise/backend/message.h>

EW_BEGIN_DECLS

#define EW_MAX_PORTS 40
#define EW_MAX_LOOKUPS 6
/* The most lanes that a step sums over; a sum of all lanes has at most so many groups. */
#define EW_MAX_SUMMED 512
#define EW_MAX_SUMMED_GROUPS 32

/* Lane by lane. Comparisons give 0 or 1, MAXIMUM and MINIMUM keep a NaN, and WHERE takes its second
 * operand where the first is not 0. */
#define EW_EACH_FUNCTION(each)                                                                     \
    each(NEG) each(ABS) each(EXP) each(EXPM1) each(LOG) each(LOG1P) each(SQRT) each(SIN) each(COS) \
        each(TANH) each(SIGMOID) each(ERF) each(FLOOR) each(TO_F16) each(TO_BF16) each(TO_F32)     \
            each(ADD) each(SUB) each(MUL) each(DIV) each(POW) each(MAXIMUM) each(MINIMUM)          \
                each(LESS) each(AT_MOST) each(EQUAL) each(WHERE) each(FMA)

/* Over the edges of a row, which is 0 if there are none, -1 as an arg and -inf as LOGSUMEXP.
 * SUM may have a second operand, a factor that is the same in all lanes. An arg is an i32 edge id.
 * PEAK is the maximum, or 0 where that is -inf, and MASS the sum of exp(x - PEAK).
 * ATTEND sums its first operand, weighted by the softmax of its second. */
#define EW_EACH_REDUCTION(each)                                                                   \
    each(SUM) each(MEAN) each(MAX) each(MIN) each(PEAK) each(ARGMAX) each(ARGMIN) each(LOGSUMEXP) \
        each(MASS) each(ATTEND) each(VAR) each(STD)

#define EW_OPCODE(name) EW_DO_##name,

typedef enum ew_opcode {
    EW_DO_CONSTANT,
    EW_DO_LOAD,
    EW_DO_WON,    /* whether the i32 that it loads is this edge's id */
    EW_DO_RANDOM, /* in [0, 1), from the 64 bits at its port, the element and its site's row */
    EW_DO_GROUP_SUM,
    EW_DO_ROW_SUM,
    EW_EACH_FUNCTION(EW_OPCODE) EW_DO_STORE,
    EW_EACH_REDUCTION(EW_OPCODE)
} ew_opcode;

/* What a value varies with. */
enum { EW_BY_GROUP = 1, EW_BY_COLUMN = 2, EW_BY_EDGE = 4 };

/* Further sites: the only row of a shared array, and that which lookup k gives at 4 + k. */
enum { EW_AT_SHARED = EW_AT_EDGE + 1, EW_AT_LOOKUP, EW_SITES = EW_AT_LOOKUP + EW_MAX_LOOKUPS };

/* A lane's element of a row: first + group * group_step + column * column_step. */
typedef struct ew_access {
    int32_t first, group_step, column_step;
} ew_access;

typedef struct ew_step {
    uint8_t op;
    uint8_t varies; /* of what it writes too, which its operands never exceed */
    uint8_t port;
    uint8_t site;
    int16_t of[3]; /* earlier steps, or -1 */
    /* For interpreters: a register that no operand shares, or a reduction's first word of state. */
    int16_t slot;
    ew_access at;
    int32_t reserved;
    double value;
} ew_step;

typedef struct ew_program {
    uint64_t serial; /* no other program of the process has it */
    ew_dtype real;
    int32_t groups, columns;
    int32_t num_steps, num_ports, num_lookups;
    int32_t registers, state_words;
    bool sums_groups, sums_rows;
    const ew_step *steps;
} ew_program;

/* A layout without offsets is one row of all its positions, and has no plan. Any other has rows.
 * There are fewer than 2^31 edges. Padding, and an edge that a lookup gives -1, take no part in
 * reductions, and what is stored for them is 0. Ports have any dtype. */
typedef struct ew_program_job {
    const ew_program *program;
    ew_layout layout;
    const int32_t *lookups[EW_MAX_LOOKUPS]; /* by edge id */
    ew_rows ports[EW_MAX_PORTS];
    int32_t stored_widths[EW_MAX_PORTS]; /* of the rows of each port that STORE writes; else 0 */
} ew_program_job;

#define EW_STATE_WORDS(op) \
    ((op) >= EW_DO_ATTEND ? 3 : (op) >= EW_DO_ARGMAX ? 2 : (op) > EW_DO_STORE)

EW_END_DECLS

#endif
