/* A weighted sum with its products, for one instruction set and dtype: both gradients of such a
 * sum, from one gather of each row.
 *
 * Up to four edges of a row cross its columns together. Between such groups the sums wait in the
 * first-level cache. As in the two kernels that this stands for, the last vector overlaps. */
#include "cpu/device/simd.h"
#include "cpu/kernels.h"

enum { TOGETHER = 4, PREFETCH_BYTES = 3072, WEIGHTS_AHEAD = 24 };

/* Passed by value, so that it lives in registers. */
typedef struct summing {
    const stored *x, *own;
    int64_t stride, width;
    int64_t ahead; /* edges; 0 if x stays in the caches */
    ivec fresh;    /* the lanes of the last vector that the one before lacks */
} summing;

ALWAYS_INLINE void cross(summing t, const int32_t *columns, const real *weights, int edges,
                         vec *sums, real *products)
{
    const stored *rows[TOGETHER];
    vec factors[TOGETHER];
    vec dots[TOGETHER];
    UNROLLED
    for (int n = 0; n < TOGETHER; n++) {
        rows[n] = n < edges ? t.x + columns[n] * t.stride : NULL;
        factors[n] = vec_all(n < edges ? weights[n] : 0);
        dots[n] = vec_all(0);
    }
    for (int n = 0; t.ahead && n < edges; n++) {
        const uintptr_t later =
            (uintptr_t)t.x + (uintptr_t)(columns[n + t.ahead] * t.stride) * sizeof(stored);
        for (size_t at = 0; at < (size_t)t.width * sizeof(stored); at += 64)
            __builtin_prefetch((const void *)(later + at)); // NOLINT(*-int-to-ptr)
    }
    int64_t at = 0;
    for (; at + LANES <= t.width; at += LANES, sums++) {
        const vec own = vec_load(t.own + at);
        vec sum = *sums;
        UNROLLED
        for (int n = 0; n < edges; n++) {
            const vec row = vec_load(rows[n] + at);
            dots[n] = vec_fma(own, row, dots[n]);
            sum = vec_fma(factors[n], row, sum);
        }
        *sums = sum;
    }
    UNROLLED
    for (int n = 0; n < edges; n++)
        if (at < t.width) {
            const vec row = vec_load(rows[n] + t.width - LANES);
            dots[n] += vec_select(t.fresh, vec_load(t.own + t.width - LANES) * row, vec_all(0));
            *sums = vec_fma(factors[n], row, *sums);
        }
    vec_four_totals(dots, products);
}

typedef struct edge_data {
    const uint32_t *ids; /* or NULL if they count upward */
    int64_t last;        /* position */
    ew_rows weights, products;
    const int64_t *mean_offsets;
} edge_data;

ALWAYS_INLINE void take(summing t, edge_data e, const int32_t *columns, int64_t position, int edges,
                        vec *sums)
{
    real weights[TOGETHER];
    real products[TOGETHER];
    int64_t ids[TOGETHER];
    UNROLLED
    for (int n = 0; n < edges; n++) {
        ids[n] = e.ids ? e.ids[position + n] : position + n;
        weights[n] = load_real(e.weights, ids[n] * e.weights.stride);
        if (e.mean_offsets)
            weights[n] /= (real)degree_of(e.mean_offsets, columns[n]);
        if (e.ids && position + n + WEIGHTS_AHEAD <= e.last) {
            const int64_t later = e.ids[position + n + WEIGHTS_AHEAD];
            const int64_t size =
                sizeof(stored) == 2 ? dtype_bytes(e.weights.dtype) : (int64_t)sizeof(stored);
            __builtin_prefetch((const char *)e.weights.data + later * e.weights.stride * size);
            __builtin_prefetch((const char *)e.products.data + later * e.products.stride * size, 1);
        }
    }
    cross(t, columns, weights, edges, sums, products);
    UNROLLED
    for (int n = 0; n < edges; n++)
        store_real(e.products, ids[n] * e.products.stride,
                   e.mean_offsets ? products[n] / (real)degree_of(e.mean_offsets, columns[n])
                                  : products[n]);
}

static void sum_span(const void *shared, const span *s)
{
    const band p = *(const band *)shared;
    const edge_data e = {p.layout->edge_ids, p.layout->num_edges - 1, p.message->b.rows,
                         p.products->out, p.message->mean_offsets};
    const ew_rows by_row = p.products->by_row;
    summing t = {p.x.data, .stride = p.x.stride, .width = p.width};
    if (!p.is_near)
        t.ahead = min64(max64(PREFETCH_BYTES / (p.width * (int64_t)sizeof(stored)), TOGETHER),
                        EW_COLUMN_PADDING / 2);
    for (int lane = 0; lane < LANES; lane++)
        LANE(t.fresh, lane) = lane >= LANES - p.width % LANES ? -1 : 0;
    const int64_t vectors = divide_up(p.width, LANES);
    vec sums[PRODUCT_VECTORS];
    memset(sums, 0, (size_t)vectors * sizeof *sums);
    for (int64_t stop = s->first; stop < s->last; stop++) {
        const visit v = visit_of(s, stop);
        if (v.end - v.begin > p.layout->piece_edges)
            continue;
        prefetch_stop(s, stop, by_row, p.width);
        t.own = (const stored *)by_row.data + v.row * by_row.stride;
        int64_t at = v.begin;
        for (; at + TOGETHER <= v.end; at += TOGETHER)
            take(t, e, s->columns + at + v.shift, at, TOGETHER, sums);
        if (v.end - at == 3)
            take(t, e, s->columns + at + v.shift, at, 3, sums);
        else if (v.end - at == 2)
            take(t, e, s->columns + at + v.shift, at, 2, sums);
        else if (v.end - at == 1)
            take(t, e, s->columns + at + v.shift, at, 1, sums);
        stored *out = (stored *)p.out.data + v.row * p.out.stride;
        for (int64_t i = 0; i < vectors; i++) {
            const int64_t start = min64(i * LANES, p.width - LANES);
            if (s->piece >= 0)
                reals_store((real *)p.partials + s->piece * p.width + start, sums[i]);
            else if (p.stream)
                vec_stream(out + start, sums[i]);
            else
                vec_store(out + start, sums[i]);
            sums[i] = vec_all(0);
        }
    }
    if (p.stream)
        vec_stream_fence();
}

const spmm_kernels TMPL_NAME(products) = {sum_span};
