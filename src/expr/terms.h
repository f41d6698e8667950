/* An expression as a graph of terms. Equal terms are one term, and operands come before their
 * users.
 *
 * The first failure stops the graph: from then on every function gives term 0, which also stands
 * for no operand, and for a derivative that is zero. */
#ifndef EW_EXPR_TERMS_H
#define EW_EXPR_TERMS_H

#include "runtime/error.h"
#include "runtime/tensor.h"

#include <edgewise/backend.h>

enum { MAX_ARRAYS = EW_EXPR_MAX_ARRAYS, MAX_TERMS = EW_EXPR_MAX_TERMS };

/* What a term has a row for. The rows that input k, an index, points into are INDEXED + k. */
enum { SHARED, EDGE, SRC, DST, NODE, INDEXED, DOMAINS = INDEXED + MAX_ARRAYS, MIXED = -1 };

typedef int32_t term_id;

typedef enum term_kind {
    TERM_CONSTANT,
    TERM_INPUT,   /* number `first` */
    TERM_DEGREE,  /* of its domain's nodes */
    TERM_RANDOM,  /* seeded by its operand */
    TERM_REDUCE,  /* `code`, from its operands' domain into its own */
    TERM_OUTER,   /* the sum of the outer products of its operands' last axes */
    TERM_SOFTMAX, /* over the edges of each node of domain `first`; if `second`, only -inf is NaN */
    TERM_WON,     /* whether this edge is the one that its operand names */
    TERM_GATHER,
    TERM_ROWS, /* its operand, in a domain of as many rows, or repeated if it is shared */
    /* From here on, a row depends on the same row of the operands alone. */
    TERM_MATMUL,
    TERM_APPLY, /* `code`; operands have its shape */
    TERM_CAST,
    TERM_SUM, /* over axis `first`, which stays */
    TERM_CAT, /* along axis `first` */
    TERM_RESHAPE,
    TERM_EXPAND,
    TERM_SLICE, /* of axis `first`, from `second` */
    TERM_SWAP,  /* axes `first` and `second` */
} term_kind;

/* Of a row. */
typedef struct row_shape {
    int32_t ndim;
    int32_t at[EW_MAX_DIMS];
} row_shape;

typedef struct term {
    term_kind kind;
    ew_opcode code;
    ew_dtype dtype; /* 0 for numbers and truth values, which take that of what they meet */
    int32_t domain;
    term_id of[3];
    int32_t first, second;
    row_shape shape;
    int32_t width;
    int32_t end; /* the one domain that all its gathers are from; else SHARED or MIXED */
    double value;
} term;

/* An input's first axis, as DOMAINS + its number, or a domain, has as many rows as a domain. */
typedef struct tie {
    int16_t extent, domain;
} tie;

enum { MAX_TIES = 4 * MAX_ARRAYS };

typedef struct terms {
    ew_status status;
    bool stopped;
    int32_t count, num_ties, num_inputs;
    ew_tensor inputs[MAX_ARRAYS]; /* their dtypes and shapes */
    const char *names[MAX_ARRAYS];
    tie ties[MAX_TIES];
    uint16_t table[2 * MAX_TERMS];
    term at[MAX_TERMS];
} terms;

typedef struct term_list {
    int32_t count;
    term_id at[MAX_ARRAYS];
} term_list;

/* ---- terms.c ---- */

terms *terms_create(void); /* NULL when out of memory; released with free */
term_id terms_fail(terms *g, const char *format, ...) __attribute__((format(printf, 2, 3)));
term_id terms_add(terms *g, term t); /* which sets its width and end */
void terms_tie(terms *g, int32_t extent, int32_t domain);

/* Zeroed, with a place for every term that there can be; or NULL, and the graph stops. */
void *terms_notes(terms *g, size_t size);

/* Such flags, of what the roots depend on. */
bool *terms_reached(terms *g, const term_list *roots);

/* Builds the roots again from their leaves up, with what `rule` makes of each term. */
typedef term_id (*term_rule)(terms *g, term_id old, term_id made, const void *user);
void terms_rewrite(terms *g, term_list *roots, term_rule rule, const void *user);

void list_append(terms *g, term_list *list, term_id t);
uint64_t hash_of(const void *bytes, size_t size);
const char *input_name(const terms *g, int32_t input);
const char *domain_name(const terms *g, int32_t domain);
shape_text term_shape_text(const terms *g, term_id t);

/* The elements of a row before and after an axis. */
int32_t outer_length(const row_shape *s, int32_t axis);
int32_t inner_length(const row_shape *s, int32_t axis);

/* What arithmetic is done in. */
ew_dtype terms_real(const terms *g, const term_list *roots);

/* Without the reshapes and widening casts at its top. */
term_id term_core(const terms *g, term_id t, ew_dtype real);

static inline bool is_arg(const term *t)
{
    return t->kind == TERM_REDUCE && (t->code == EW_DO_ARGMAX || t->code == EW_DO_ARGMIN);
}

/* Whether it takes a launch of its own, whose result others read. */
static inline bool is_heavy(const term *t)
{
    return t->kind == TERM_REDUCE || t->kind == TERM_OUTER || t->kind == TERM_MATMUL;
}

/* ---- shapes.c: a negative axis counts from the end ---- */

term_id term_constant(terms *g, double value, row_shape shape);
term_id term_reshape(terms *g, term_id x, row_shape shape); /* one length may be -1 */
term_id term_expand(terms *g, term_id x, row_shape shape);
term_id term_unsqueeze(terms *g, term_id x, int32_t axis);
term_id term_squeeze(terms *g, term_id x, int32_t axis);
term_id term_slice(terms *g, term_id x, int32_t axis, int32_t start, int32_t stop);
term_id term_swap(terms *g, term_id x, int32_t axis, int32_t other);
term_id term_cat(terms *g, term_id a, term_id b, int32_t axis);
term_id term_sum(terms *g, term_id x, int32_t axis);
term_id term_sum_to(terms *g, term_id x, row_shape shape); /* of the same rank */
int32_t term_length(terms *g, term_id x, int32_t axis);

/* Gives some terms one shape, and returns the domain in which they meet. */
int32_t terms_broadcast(terms *g, term_id *of, int count, const char *what);
int32_t common_domain(terms *g, term_id a, term_id b, const char *what);
ew_dtype promoted(ew_dtype a, ew_dtype b);

/* ---- operations.c ---- */

term_id term_number(terms *g, double value);
term_id term_input(terms *g, int32_t input, int32_t domain);
term_id term_apply(terms *g, ew_opcode code, term_id a, term_id b, term_id c);
term_id term_cast(terms *g, term_id x, ew_dtype dtype);
term_id term_rows(terms *g, term_id x, int32_t domain);
term_id term_gather(terms *g, term_id x, int32_t domain);
term_id term_reduce(terms *g, ew_opcode code, term_id x, term_id score, int32_t domain);
term_id term_softmax(terms *g, term_id x, int32_t domain, bool is_strict);
term_id term_won(terms *g, term_id arg, int32_t domain);
term_id term_degree(terms *g, int32_t domain);
term_id term_random(terms *g, term_id seed, int32_t domain, row_shape shape);
term_id term_matmul(terms *g, term_id x, term_id weight);
term_id term_outer(terms *g, term_id a, term_id b);

/* The same operation on other operands. */
term_id term_like(terms *g, term_id old, term_id a, term_id b, term_id c);

/* Of which either may be 0. */
term_id term_plus(terms *g, term_id a, term_id b);

#endif
