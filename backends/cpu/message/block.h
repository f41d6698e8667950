/* Evaluates any message for a block of edges, for message_tmpl.c.
 *
 * The operands of some edges and some columns are laid out flat, so that the formula runs in whole
 * vectors whatever the width and the broadcasting. */
#ifndef EW_CPU_BLOCK_H
#define EW_CPU_BLOCK_H

#include "cpu/device/simd.h"
#include "cpu/kernels.h"

#include <math.h>

enum { BLOCK_EDGES = 128, BLOCK_COLUMNS = 256, BLOCK_VALUES = 1024 };

typedef struct block {
    const ew_message *message;
    int64_t first, width; /* of the results */
    int capacity, count;  /* edges */
    int64_t positions[BLOCK_EDGES];
    int64_t at[3][BLOCK_EDGES]; /* each edge's column, row and id, by ew_site */
} block;

/* [edges][columns], and room to end in a whole vector. */
typedef union flat {
    real values[BLOCK_VALUES + LANES];
    vec vectors[BLOCK_VALUES / LANES + 1];
} flat;

/* Starts on the results from `first`, of which there are `left`. */
static void block_start(block *b, const ew_message *m, int64_t first, int64_t left)
{
    const int64_t fold = max64(m->fold, 1);
    b->message = m;
    b->first = first;
    b->width = min64(left, max64(BLOCK_COLUMNS / fold, 1));
    b->capacity = (int)min64(BLOCK_EDGES, BLOCK_VALUES / min64(b->width * fold, BLOCK_COLUMNS));
    b->count = 0;
}

ALWAYS_INLINE void block_add(block *b, const ew_layout *layout, int64_t row, int64_t position)
{
    b->positions[b->count] = position;
    b->at[EW_AT_COLUMN][b->count] = layout->columns ? layout->columns[position] : 0;
    b->at[EW_AT_ROW][b->count] = row;
    b->at[EW_AT_EDGE][b->count++] = edge_id_at(layout, position);
}

/* Lists the elements that a term gives to some columns, unless they are those columns. */
static bool list_elements(const ew_message *m, const ew_term *t, int64_t first, int64_t width,
                          int64_t *elements)
{
    if (!m->members && !t->map && t->repeat == 1)
        return false;
    if (m->members || t->map) {
        for (int64_t j = 0; j < width; j++)
            elements[j] = term_element(t, m->members ? m->members[first + j] : first + j);
        return true;
    }
    for (int64_t j = 0, element = first / t->repeat, used = first % t->repeat; j < width; j++) {
        elements[j] = element;
        used = used + 1 < t->repeat ? used + 1 : 0;
        element += used == 0;
    }
    return true;
}

/* For a term that gives one element to all these columns. Vectors may run over into the next. */
static void lay_out_repeated(const block *b, const ew_term *t, int64_t element, int64_t width,
                             real *to)
{
    for (int n = 0; n < b->count; n++, to += width) {
        const vec v = vec_all(load_real(t->rows, b->at[t->site][n] * t->rows.stride + element));
        for (int64_t j = 0; j < width; j += LANES)
            memcpy(to + j, &v, sizeof v);
    }
}

static void lay_out(const block *b, const ew_term *t, int64_t first, int64_t width, real *to)
{
    memset(to + b->count * width, 0, sizeof(vec));
    if (!b->message->members && !t->map && first / t->repeat == (first + width - 1) / t->repeat) {
        lay_out_repeated(b, t, first / t->repeat, width, to);
        return;
    }
    int64_t elements[BLOCK_COLUMNS];
    const bool listed = list_elements(b->message, t, first, width, elements);
    const bool is_stored = t->rows.dtype == b->message->dtype;
    for (int n = 0; n < b->count; n++, to += width) {
        const int64_t start = b->at[t->site][n] * t->rows.stride;
        int64_t j = 0;
        if (!listed && is_stored)
            for (; j + LANES <= width; j += LANES) {
                const vec v = vec_load((const stored *)t->rows.data + start + first + j);
                memcpy(to + j, &v, sizeof v);
            }
        for (; j < width; j++)
            to[j] = load_real(t->rows, start + (listed ? elements[j] : first + j));
    }
}

ALWAYS_INLINE vec vec_root(vec v)
{
    for (int lane = 0; lane < LANES; lane++)
        LANE(v, lane) = (real)sqrt(LANE(v, lane));
    return v;
}

ALWAYS_INLINE vec apply_formula(ew_formula formula, vec a, vec b, vec c)
{
    const vec zero = vec_all(0);
    const ivec no_shift = MASK(b == vec_all(-INFINITY));
    switch (formula) {
    case EW_A:
        return a * c;
    case EW_A_PLUS_B:
        return (a + b) * c;
    case EW_A_MINUS_B:
        return (a - b) * c;
    case EW_A_TIMES_B:
        return a * b * c;
    case EW_A_OVER_B:
        return a / b * c;
    case EW_QUOTIENT_SLOPE:
        return -a / b / b * c;
    case EW_EXP_SHIFTED:
        return vec_select(no_shift, zero, vec_exp(a - b) * c);
    case EW_INVERSE:
        return vec_select(MASK(a == zero), zero, c / a);
    case EW_INVERSE_ROOTS:
        return vec_select(MASK(a == zero) | MASK(b == zero), zero, c / (vec_root(a) * vec_root(b)));
    case EW_SHIFTED_TWICE:
        return vec_select(no_shift, b, a - b - c);
    default:
        return a - b * vec_exp(c);
    }
}

static void keep_winners(const block *b, int64_t first, int64_t width, real *restrict values)
{
    const ew_term *t = &b->message->winners;
    int64_t elements[BLOCK_COLUMNS];
    const bool listed = list_elements(b->message, t, first, width, elements);
    for (int n = 0; n < b->count; n++, values += width) {
        const int64_t start = b->at[t->site][n] * t->rows.stride;
        const int64_t id = b->at[EW_AT_EDGE][n];
        const int32_t *narrow_ids = (const int32_t *)t->rows.data + start;
        const int64_t *wide_ids =
            (const int64_t *)t->rows.data + (t->rows.dtype == EW_I64 ? start : 0);
        if (listed)
            for (int64_t j = 0; j < width; j++)
                values[j] = (t->rows.dtype == EW_I64 ? wide_ids[elements[j]]
                                                     : narrow_ids[elements[j]]) == id
                                ? values[j]
                                : 0;
        else if (t->rows.dtype == EW_I64)
            for (int64_t j = 0; j < width; j++)
                values[j] = wide_ids[first + j] == id ? values[j] : 0;
        else
            for (int64_t j = 0; j < width; j++)
                values[j] = narrow_ids[first + j] == (int32_t)id ? values[j] : 0;
    }
}

/* Some columns of the messages, before any fold. */
static void evaluate_columns(const block *b, int64_t first, int64_t width, flat *out)
{
    const ew_message *m = b->message;
    const bool has_b = m->b.rows.data != NULL;
    const bool has_c = m->c.rows.data != NULL;
    flat second;
    flat third;
    lay_out(b, &m->a, first, width, out->values);
    if (has_b)
        lay_out(b, &m->b, first, width, second.values);
    if (has_c)
        lay_out(b, &m->c, first, width, third.values);
    const int64_t vectors = m->formula == EW_A && !has_c ? 0 : divide_up(b->count * width, LANES);
    const bool is_product = m->formula == EW_A_TIMES_B && has_b && !has_c;
    for (int64_t i = 0; is_product && i < vectors; i++)
        out->vectors[i] *= second.vectors[i];
    for (int64_t i = 0; !is_product && i < vectors; i++)
        out->vectors[i] =
            apply_formula(m->formula, out->vectors[i], has_b ? second.vectors[i] : vec_all(1),
                          has_c ? third.vectors[i] : vec_all(1));
    if (m->winners.rows.data)
        keep_winners(b, first, width, out->values);
}

static real total_of(const real *values, int64_t count)
{
    vec sums = vec_all(0);
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        vec v;
        memcpy(&v, values + i, sizeof v);
        sums += v;
    }
    real total = vec_total(sums);
    for (; i < count; i++)
        total += values[i];
    return total;
}

/* The block's results, [count][width], times `sign`. */
static void block_evaluate(const block *b, real sign, flat *out)
{
    const ew_message *m = b->message;
    if (m->fold == 1)
        evaluate_columns(b, b->first, b->width, out);
    else
        memset(out->values, 0, (size_t)(b->count * b->width) * sizeof(real));
    for (int64_t done = 0; m->fold > 1 && done < m->fold; done += BLOCK_COLUMNS) {
        const int64_t length = min64(m->fold - done, BLOCK_COLUMNS);
        flat columns;
        evaluate_columns(b, b->first * m->fold + done, b->width * length, &columns);
        for (int64_t i = 0; i < b->count * b->width; i++)
            out->values[i] += total_of(columns.values + i * length, length);
    }
    sign = m->negate ? -sign : sign;
    for (int n = 0; (sign < 0 || m->mean_offsets) && n < b->count; n++) {
        const real factor = m->mean_offsets
                                ? sign / (real)degree_of(m->mean_offsets, b->at[m->mean_site][n])
                                : sign;
        for (int64_t j = 0; j < b->width; j++)
            out->values[n * b->width + j] *= factor;
    }
}

#endif
