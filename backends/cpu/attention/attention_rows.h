/* The vector loops of attention_tmpl.c: a block of edges, and one head of their rows.
 *
 * A head is at least a vector wide. Where it is no multiple, its last vector overlaps. */
#ifndef EW_CPU_ATTENTION_ROWS_H
#define EW_CPU_ATTENTION_ROWS_H

#include "cpu/device/simd.h"
#include "cpu/kernels.h"

enum { BLOCK = 16, TOGETHER = 4 };

/* The rows at the far ends of a block's edges, and those of the edges one block later. */
typedef struct far_rows {
    const stored *now[BLOCK + TOGETHER];
    uintptr_t later[BLOCK + TOGETHER];
    int count;
} far_rows;

/* The vectors of a head that are being summed. */
typedef struct columns {
    int64_t start; /* of the head in its row */
    int64_t width;
    int64_t first, count;
} columns;

ALWAYS_INLINE int64_t column_of(const columns *c, int64_t i)
{
    return min64((c->first + i) * LANES, c->width - LANES);
}

ALWAYS_INLINE void prefetch_at(uintptr_t row, int64_t element)
{
    __builtin_prefetch((const void *)(row + element * sizeof(stored))); // NOLINT(*-int-to-ptr)
}

ALWAYS_INLINE void find_rows(far_rows *f, ew_rows rows, const int32_t *ends, int count)
{
    f->count = count;
    for (int e = 0; e < count; e++) {
        f->now[e] = (const stored *)rows.data + ends[e] * rows.stride;
        f->later[e] =
            (uintptr_t)rows.data + (uintptr_t)(ends[e + BLOCK] * rows.stride) * sizeof(stored);
    }
    for (int e = count; e < count + TOGETHER - 1; e++) {
        f->now[e] = f->now[0];
        f->later[e] = f->later[0];
    }
}

ALWAYS_INLINE ivec lanes_from(int64_t first)
{
    ivec lanes;
    for (int lane = 0; lane < LANES; lane++)
        LANE(lanes, lane) = lane;
    return MASK(lanes >= (real_bits)first);
}

ALWAYS_INLINE real largest_lane(vec v)
{
    real lanes[LANES];
    reals_store(lanes, v);
    UNROLLED
    for (int half = LANES / 2; half > 0; half /= 2) {
        UNROLLED
        for (int i = 0; i < half; i++)
            lanes[i] = lanes[i] > lanes[i + half] ? lanes[i] : lanes[i + half];
    }
    return lanes[0];
}

/* One head's products: own . far or, if `leaks`, att . leaky_relu(own + far). */
typedef struct product {
    const stored *own;
    bool leaks;
    ew_rows att;
    real slope;
} product;

/* Adds the vector at this column of the head for four edges, or only its `fresh` lanes. */
ALWAYS_INLINE void multiply_four(product p, const stored *const *rows, int64_t at,
                                 const ivec *fresh, vec *sums)
{
    const vec own = vec_load(p.own + at);
    const vec high = p.leaks ? either_load(p.att, at) : own;
    UNROLLED
    for (int n = 0; n < TOGETHER; n++) {
        const vec far = vec_load(rows[n] + at);
        const vec z = own + far;
        const vec term = p.leaks ? z * vec_select(MASK(z > 0), high, high * p.slope) : own * far;
        sums[n] += fresh ? vec_select(*fresh, term, vec_all(0)) : term;
    }
}

/* `p.own` is the whole row. Writes whole fours of results. */
ALWAYS_INLINE void head_products(const far_rows *f, product p, const columns *c, real *results)
{
    enum { LINE = 64 / sizeof(stored) };
    p.own += c->start;
    for (int first = 0; first < f->count; first += TOGETHER) {
        const stored *rows[TOGETHER];
        vec sums[TOGETHER];
        UNROLLED
        for (int n = 0; n < TOGETHER; n++) {
            rows[n] = f->now[first + n] + c->start;
            sums[n] = vec_all(0);
            prefetch_at(f->later[first + n], c->start + c->width - 1);
        }
        int64_t at = 0;
        for (; LANES > 1 && at + LINE <= c->width; at += LINE) {
            UNROLLED
            for (int n = 0; n < TOGETHER; n++)
                prefetch_at(f->later[first + n], c->start + at);
            UNROLLED
            for (int i = 0; i < LINE; i += LANES)
                multiply_four(p, rows, at + i, NULL, sums);
        }
        for (; at + LANES <= c->width; at += LANES)
            multiply_four(p, rows, at, NULL, sums);
        if (at < c->width) {
            const ivec fresh = lanes_from(LANES - (c->width - at));
            multiply_four(p, rows, c->width - LANES, &fresh, sums);
        }
        vec_four_totals(sums, results + first);
    }
}

ALWAYS_INLINE void add_vectors(const far_rows *f, const real *weights, const columns *c,
                               int64_t first, int count, bool prefetches, vec *sums)
{
    vec kept[TOGETHER];
    int64_t at[TOGETHER];
    UNROLLED
    for (int i = 0; i < count; i++) {
        kept[i] = sums[first + i];
        at[i] = c->start + column_of(c, first + i);
    }
    for (int e = 0; e < f->count; e++) {
        UNROLLED
        for (int i = 0; i < count; i++) {
            if (prefetches && sizeof(stored) * i * LANES % 64 == 0)
                prefetch_at(f->later[e], at[i]);
            kept[i] += weights[e] * vec_load(f->now[e] + at[i]);
        }
    }
    UNROLLED
    for (int i = 0; i < count; i++)
        sums[first + i] = kept[i];
}

/* Adds each edge's row times its weight. */
ALWAYS_INLINE void add_rows(const far_rows *f, const real *weights, const columns *c,
                            bool prefetches, vec *sums)
{
    int64_t i = 0;
    for (; i + TOGETHER <= c->count; i += TOGETHER)
        add_vectors(f, weights, c, i, TOGETHER, prefetches, sums);
    for (; i + 2 <= c->count; i += 2)
        add_vectors(f, weights, c, i, 2, prefetches, sums);
    if (i < c->count)
        add_vectors(f, weights, c, i, 1, prefetches, sums);
}

/* The gradients of att . leaky_relu(own + far), times each edge's `slopes`: that of `own` into
 * `of_own`, and that of att into `of_att` unless it is NULL. */
ALWAYS_INLINE void add_leaky_slopes(const far_rows *f, const real *slopes, const stored *own,
                                    const columns *c, ew_rows att, real slope, vec *of_own,
                                    vec *of_att)
{
    for (int64_t i = 0; i < c->count; i++) {
        const int64_t at = c->start + column_of(c, i);
        const vec mine = vec_load(own + at);
        vec passed = vec_all(0);
        vec leaked = vec_all(0);
        for (int e = 0; e < f->count; e++) {
            const vec z = mine + vec_load(f->now[e] + at);
            const vec share = vec_select(MASK(z > 0), vec_all(1), vec_all(slope)) * slopes[e];
            passed += share;
            leaked += share * z;
        }
        of_own[i] += passed * either_load(att, at - c->start);
        if (of_att)
            of_att[i] += leaked;
    }
}

#endif
