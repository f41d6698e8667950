/* Messages, which are reduced or mapped; and gathers. */
#ifndef EDGEWISE_BACKEND_MESSAGE_H
#define EDGEWISE_BACKEND_MESSAGE_H

#include <edgewise/backend/graph.h>

EW_BEGIN_DECLS

/* Whose row of an operand an edge reads: that of its column, of its row, or of its id. */
typedef enum ew_site { EW_AT_COLUMN, EW_AT_ROW, EW_AT_EDGE } ew_site;

/* An operand of a message, whose column j reads element map[j], or without a map j / repeat. Its
 * dtype is the message's, or f32 beside halves. */
typedef struct ew_term {
    ew_rows rows;
    ew_site site;
    int64_t repeat;
    const int64_t *map;
} ew_term;

/* Those that do not name c are multiplied by it, if it is present. */
typedef enum ew_formula {
    EW_A,
    EW_A_PLUS_B,
    EW_A_MINUS_B,
    EW_A_TIMES_B,
    EW_A_OVER_B,
    EW_QUOTIENT_SLOPE,    /* -a / b / b */
    EW_EXP_SHIFTED,       /* exp(a - b), and 0 where b is -inf */
    EW_INVERSE,           /* 1 / a, and 0 where a is 0 */
    EW_INVERSE_ROOTS,     /* 1 / sqrt(a) / sqrt(b), and 0 where either is 0 */
    EW_SHIFTED_TWICE,     /* a - b - c, and -inf where b is -inf */
    EW_LOG_SOFTMAX_SLOPE, /* a - b exp(c) */
} ew_formula;

/* A row of values for each edge. Every operation and gradient is a reduction or a map of one, and
 * backends recognise the common forms. */
typedef struct ew_message {
    ew_formula formula;
    ew_dtype dtype;
    ew_term a, b, c;
    ew_term winners; /* if present, edge ids: a column that names another edge is exactly 0 */
    const int64_t *mean_offsets; /* if not NULL, divides by the degree of the node at mean_site */
    ew_site mean_site;
    bool negate;
    /* Result j sums `fold` columns, which may be 0: members[j * fold + k], or else j * fold + k. */
    int64_t fold;
    const int64_t *members;
} ew_message;

/* What a sum of rows, each times its edge's weight, may find on its way: by edge id, the dot
 * product of that row with the one here of the edge's own row, with the same division by a degree,
 * and 0 for padding. Those are the two gradients of such a sum. */
typedef struct ew_products {
    ew_rows by_row, out;
    bool is_done; /* set by a backend that has written them */
} ew_products;

/* Reduces the messages of each row. The layout has rows, and the width is not 0. Outputs have the
 * message's dtype, or f32 beside halves. */
typedef struct ew_reduce_job {
    const ew_layout *layout;
    ew_message message; /* for logsumexp, EW_A alone with a whole term at EW_AT_EDGE */
    int64_t width;
    ew_rows out;
    ew_rows arg;
    ew_reduce reduce;
    bool accumulate;
    /* If present, logsumexp comes in two parts: the maximum in `out`, and here the inverse or the
     * log of the sum of exp(message - maximum). The inverse of 0 is 0. */
    ew_rows factor;
    bool log_factor;
    ew_products *products; /* or NULL */
} ew_reduce_job;

/* Writes each edge's message by edge id, and 0 for padding. There are edges and columns. */
typedef struct ew_map_job {
    const ew_layout *layout;
    ew_message message;
    int64_t width;
    ew_rows out;
} ew_map_job;

/* out[i] = x[index[i]], or 0 where that is -1, in any dtype. There are rows and columns. */
typedef struct ew_gather_job {
    const void *index;
    bool wide; /* i64, not i32 */
    int64_t count;
    int64_t width;
    ew_rows x;
    ew_rows out;
    const ew_tensor *strided; /* x with its strides, where its rows are not contiguous */
} ew_gather_job;

EW_END_DECLS

#endif
