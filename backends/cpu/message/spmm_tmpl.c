/* Weighted rows, the usual SpMM, for one instruction set and dtype.
 *
 * A row's columns go in tiles of a few vectors, which stay in registers while its edges pass. Where
 * the width is no multiple of the vector, the last vector overlaps the one before, so nothing needs
 * a mask. Min is the negated max of negated messages, and the sign rides on the weight. */
#include "cpu/device/simd.h"
#include "cpu/kernels.h"

#include <math.h>

/* Each count of vectors is a loop of its own, and those make most of the library's build time. */
#if TMPL_NARROW || (defined(TMPL_F16) && SIMD_X86 == 16) /* the second converts in software */
#define WIDEST_TILE (TMPL_BYTES ? 2 : 3)
#else
#define WIDEST_TILE 8
#endif

enum {
    MOST_VECTORS = WIDEST_TILE,
    MOST_ARG_VECTORS = WIDEST_TILE < 4 ? WIDEST_TILE : 4, /* each needs a second register */
    NARROW_VECTORS = 4,
    TURN_EDGES = 4,
    PREFETCH_LINES = 48, /* in flight: about what a core's second-level cache can have pending */
};

/* KIND_WON, the gradient of max and min, sums only the columns that an edge won. */
typedef enum kind { KIND_SUM, KIND_WON, KIND_MAX, KIND_ARG } kind;

/* How a row and its weight make a message. */
typedef enum joining { JOIN_TIMES, JOIN_PLUS, JOIN_OVER } joining;

/* The loop over a span's rows: one that does everything, or a lean one for either order. */
typedef enum loop { LOOP_GENERAL, LOOP_CONSECUTIVE, LOOP_SCHEDULED } loop;

/* What the inner loops read. Passed by value, so that it lives in registers. */
typedef struct tile {
    const stored *x;
    int64_t stride;
    const int32_t *columns;
    int64_t shift; /* as in a visit */
    const real *weights;
    int64_t weight_mask; /* 0 makes every edge read the same weight */
    int64_t last;        /* where the last vector starts */
    real sign;
    joining joining;
    real weight_sign;       /* -1 makes a sum a difference */
    bool is_near;           /* x stays in the caches, so prefetching it only costs */
    const int32_t *winners; /* like x */
    int64_t winners_stride;
    const int32_t *ids; /* or NULL if they count upward */
} tile;

typedef struct result {
    vec values[MOST_VECTORS];
    ivec steps[MOST_VECTORS]; /* counted from the first edge */
} result;

typedef struct target {
    const band *band;
    const span *span;
    int64_t column;
} target;

ALWAYS_INLINE int64_t start_of(tile t, int i, int vectors)
{
    return i == vectors - 1 ? t.last : (int64_t)i * LANES;
}

/* Asks for the row of a later edge. In integers, because padding has no row to point to. */
ALWAYS_INLINE void prefetch(tile t, const void *rows, int64_t stride, size_t size, int64_t position,
                            int vectors)
{
    const int lines = (int)(((size_t)vectors * LANES * size + 63) / 64);
    const uintptr_t later =
        (uintptr_t)rows +
        (uintptr_t)(t.columns[position + t.shift + PREFETCH_LINES / lines] * stride) * size;
    UNROLLED
    for (int line = 0; line < lines; line++)
        __builtin_prefetch((const void *)(later + (uintptr_t)line * 64)); // NOLINT(*-int-to-ptr)
}

/* The source row of an edge. */
ALWAYS_INLINE const stored *source(tile t, int64_t position, int vectors)
{
    if (!t.is_near)
        prefetch(t, t.x, t.stride, sizeof(stored), position, vectors);
    return t.x + t.columns[position + t.shift] * t.stride;
}

ALWAYS_INLINE vec weight_of(tile t, int64_t position, real sign)
{
    const real weight = t.weights[position & t.weight_mask];
    return vec_all(t.joining == JOIN_TIMES ? sign : sign * t.weight_sign) * vec_all(weight);
}

/* The message times `sign`, which the weight has been multiplied by. */
ALWAYS_INLINE vec join(tile t, vec x, vec weight, real sign)
{
    if (t.joining == JOIN_TIMES)
        return weight * x;
    return t.joining == JOIN_PLUS ? sign * x + weight : x / weight;
}

ALWAYS_INLINE void add_edge(tile t, int64_t position, int vectors, vec *sums)
{
    const stored *row = source(t, position, vectors);
    const vec weight = t.joining == JOIN_TIMES ? vec_all(t.weights[position & t.weight_mask])
                                               : weight_of(t, position, 1);
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        const vec x = vec_load(row + start_of(t, i, vectors));
        sums[i] =
            t.joining == JOIN_TIMES ? vec_fma(weight, x, sums[i]) : sums[i] + join(t, x, weight, 1);
    }
}

/* Narrow tiles keep two sums, or each addition would wait for the one before. They take four edges
 * a turn and the rest without a loop, so that a short row costs few jumps. */
ALWAYS_INLINE void sum_edges(tile t, int64_t begin, int64_t end, int vectors, result *r)
{
    vec odd[MOST_VECTORS];
    UNROLLED
    for (int i = 0; i < vectors; i++)
        r->values[i] = odd[i] = vec_all(0);
    if (vectors > NARROW_VECTORS) {
        for (; begin < end; begin++)
            add_edge(t, begin, vectors, r->values);
        return;
    }
    for (; begin + TURN_EDGES <= end; begin += TURN_EDGES) {
        UNROLLED
        for (int n = 0; n < TURN_EDGES; n++)
            add_edge(t, begin + n, vectors, n % 2 ? odd : r->values);
    }
    UNROLLED
    for (int n = 0; n < TURN_EDGES - 1; n++) {
        if (begin + n >= end)
            break;
        add_edge(t, begin + n, vectors, n % 2 ? odd : r->values);
    }
    UNROLLED
    for (int i = 0; i < vectors; i++)
        r->values[i] += odd[i];
}

ALWAYS_INLINE void won_edges(tile t, int64_t begin, int64_t end, int vectors, result *r)
{
    UNROLLED
    for (int i = 0; i < vectors; i++)
        r->values[i] = vec_all(0);
    for (int64_t position = begin; position < end; position++) {
        prefetch(t, t.winners, t.winners_stride, sizeof(int32_t), position, vectors);
        const stored *row = source(t, position, vectors);
        const int32_t *winners = t.winners + t.columns[position + t.shift] * t.winners_stride;
        const int32_t id = t.ids ? t.ids[position] : (int32_t)position;
        const vec weight = vec_all(t.weights[position & t.weight_mask]);
        UNROLLED
        for (int i = 0; i < vectors; i++) {
            const int64_t start = start_of(t, i, vectors);
            r->values[i] += vec_select(ids_match(winners + start, id),
                                       weight * vec_load(row + start), vec_all(0));
        }
    }
}

ALWAYS_INLINE void arg_edges(tile t, int64_t begin, int64_t end, int vectors, result *r)
{
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        r->values[i] = vec_all(-INFINITY);
        r->steps[i] = (ivec){0};
    }
    ivec step = {0};
    for (int64_t position = begin; position < end; position++, step += 1) {
        const stored *row = source(t, position, vectors);
        const vec weight = weight_of(t, position, t.sign);
        UNROLLED
        for (int i = 0; i < vectors; i++) {
            const vec message = join(t, vec_load(row + start_of(t, i, vectors)), weight, t.sign);
            const vec best = r->values[i];
            const ivec wins = ~MASK(message <= best) & MASK(best == best);
            r->values[i] = vec_select(wins, message, best);
            r->steps[i] = ivec_select(wins, step, r->steps[i]);
        }
    }
}

static __attribute__((noinline)) vec max_with_nans(tile t, int64_t start, int64_t begin,
                                                   int64_t end)
{
    result r;
    t.last = start;
    arg_edges(t, begin, end, 1, &r);
    return r.values[0];
}

/* Compares some edges with each other first, which waits for no earlier one. Returns the sum of
 * their messages. */
ALWAYS_INLINE vec max_turn(tile t, int64_t begin, int edges, int vectors, result *r)
{
    vec best[MOST_VECTORS];
    vec total = vec_all(0);
    UNROLLED
    for (int n = 0; n < edges; n++) {
        const stored *row = source(t, begin + n, vectors);
        const vec weight = weight_of(t, begin + n, t.sign);
        UNROLLED
        for (int i = 0; i < vectors; i++) {
            const vec message = join(t, vec_load(row + start_of(t, i, vectors)), weight, t.sign);
            best[i] = n == 0 ? message : vec_max(message, best[i]);
            total = n + i == 0 ? message : total + message;
        }
    }
    UNROLLED
    for (int i = 0; i < vectors; i++)
        r->values[i] = vec_max(best[i], r->values[i]);
    return total;
}

/* The max instruction loses NaNs. A running sum of the messages finds them for one addition each,
 * on other execution ports, and the rare row that has one is done again. */
ALWAYS_INLINE void max_edges(tile t, int64_t begin, int64_t end, int vectors, result *r)
{
    vec canary = vec_all(0);
    UNROLLED
    for (int i = 0; i < vectors; i++)
        r->values[i] = vec_all(-INFINITY);
    int64_t position = begin;
    for (; vectors <= 2 && position + TURN_EDGES <= end; position += TURN_EDGES)
        canary += max_turn(t, position, TURN_EDGES, vectors, r);
    for (; position < end; position++)
        canary += max_turn(t, position, 1, vectors, r);
    if (__builtin_expect(vec_has_nan(canary), 0)) {
        UNROLLED
        for (int i = 0; i < vectors; i++)
            r->values[i] = max_with_nans(t, start_of(t, i, vectors), begin, end);
    }
}

/* Writes the args of one vector; `begin` is -1 for an empty row. */
static __attribute__((noinline)) void store_args(const target *to, int64_t row, int64_t start,
                                                 int64_t begin, ivec steps)
{
    const band *p = to->band;
    const ew_layout layout = *p->layout;
    const bool partial = to->span->piece >= 0;
    const int64_t at =
        (partial ? to->span->piece * p->width : row * p->arg.stride) + to->column + start;
    int64_t ids[LANES];
    for (int lane = 0; lane < LANES; lane++)
        ids[lane] = begin + LANE(steps, lane);
    if (layout.edge_ids && !partial && begin >= 0)
        for (int lane = 0; lane < LANES; lane++)
            ids[lane] = edge_id_at(&layout, ids[lane]);
    if (partial || p->arg.dtype == EW_I64) {
        memcpy((partial ? p->partial_args : (int64_t *)p->arg.data) + at, ids, sizeof ids);
        return;
    }
    int32_t *narrow_ids = (int32_t *)p->arg.data + at;
    for (int lane = 0; lane < LANES; lane++)
        narrow_ids[lane] = (int32_t)ids[lane];
}

ALWAYS_INLINE void store_tile(tile t, stored *out, bool stream, int vectors, const result *r)
{
    UNROLLED
    for (int i = 0; i < vectors; i++) {
        if (stream)
            vec_stream(out + start_of(t, i, vectors), r->values[i]);
        else
            vec_store(out + start_of(t, i, vectors), r->values[i]);
    }
}

/* Reduces whole rows, with the bits of general_tile. That one has more to keep than there are
 * registers, and reloads it for every row. */
ALWAYS_INLINE void plain_tile(tile t, const target *to, kind k, bool scheduled, int vectors)
{
    const band p = *to->band;
    const int64_t longest = p.layout->piece_edges;
    const int64_t *last = to->span->offsets + to->span->last;
    const cpu_stop *stop = scheduled ? to->span->stops + to->span->first : NULL;
    stored *const origin = (stored *)p.out.data + to->column;
    stored *out = origin + to->span->first * p.out.stride;
    t.shift = 0;
    for (const int64_t *bounds = to->span->offsets + to->span->first; bounds < last;
         bounds++, out += p.out.stride) {
        const int64_t degree = bounds[1] - bounds[0];
        int64_t begin = bounds[0];
        if (scheduled) {
            __builtin_prefetch(t.weights + (stop[STOPS_AHEAD].begin & t.weight_mask));
            out = origin + stop->row * p.out.stride;
            t.shift = begin - stop->begin;
            begin = stop->begin;
            stop++;
        } else if (__builtin_expect(degree > longest, 0)) {
            continue;
        }
        result r;
        if (k == KIND_SUM)
            sum_edges(t, begin, begin + degree, vectors, &r);
        else
            max_edges(t, begin, begin + degree, vectors, &r);
        if (k == KIND_MAX || __builtin_expect(p.reduce == EW_REDUCE_MEAN, 0)) {
            UNROLLED
            for (int i = 0; i < vectors; i++)
                r.values[i] = degree == 0     ? vec_all(0)
                              : k == KIND_MAX ? r.values[i] * t.sign
                                              : r.values[i] / (real)degree;
        }
        store_tile(t, out, p.stream, vectors, &r);
    }
}

ALWAYS_INLINE void general_tile(tile t, const target *to, kind k, int vectors)
{
    const band p = *to->band;
    const bool partial = to->span->piece >= 0;
    const span s = *to->span;
    const bool sums = k == KIND_SUM || k == KIND_WON;
    const real sign = p.reduce == EW_REDUCE_MIN || (sums && p.message->negate) ? -1 : 1;
    const int64_t longest = p.layout->piece_edges;
    for (int64_t stop = s.first; stop < s.last; stop++) {
        const visit v = visit_of(&s, stop);
        const int64_t row = v.row;
        const int64_t begin = v.begin;
        const int64_t end = v.end;
        if (end - begin > longest)
            continue;
        t.shift = v.shift;
        if (s.stops)
            __builtin_prefetch(t.weights + (s.stops[stop + STOPS_AHEAD].begin & t.weight_mask));
        result r;
        if (k == KIND_SUM)
            sum_edges(t, begin, end, vectors, &r);
        else if (k == KIND_WON)
            won_edges(t, begin, end, vectors, &r);
        else if (k == KIND_MAX)
            max_edges(t, begin, end, vectors, &r);
        else
            arg_edges(t, begin, end, vectors, &r);
        stored *out = (stored *)p.out.data + row * p.out.stride + to->column;
        UNROLLED
        for (int i = 0; i < vectors; i++) {
            const int64_t start = start_of(t, i, vectors);
            vec value = sums ? r.values[i] * sign : r.values[i];
            if (k == KIND_ARG)
                store_args(to, row, start, begin < end ? begin : -1, r.steps[i]);
            if (partial) {
                memcpy((real *)p.partials + to->span->piece * p.width + to->column + start, &value,
                       sizeof value);
                continue;
            }
            if (!sums)
                value = begin < end ? value * sign : vec_all(0);
            else if (p.reduce == EW_REDUCE_MEAN && begin < end)
                value /= (real)(end - begin);
            r.values[i] = p.accumulate ? vec_load(out + start) + value : value;
        }
        /* Only now, because the last vector may overlap the one before. */
        if (!partial)
            store_tile(t, out, p.stream, vectors, &r);
    }
}

ALWAYS_INLINE void reduce_tile(tile t, const target *to, kind k, loop l, int vectors)
{
    t.last = vectors == 1 ? 0 : t.last;
    if (l == LOOP_GENERAL)
        general_tile(t, to, k, vectors);
    else
        plain_tile(t, to, k, l == LOOP_SCHEDULED, vectors);
}

/* Turns the count of vectors into a constant. */
ALWAYS_INLINE void reduce_any_tile(tile t, const target *to, kind k, loop l, int vectors)
{
    if (vectors == 1)
        reduce_tile(t, to, k, l, 1);
    else if (vectors == 2)
        reduce_tile(t, to, k, l, 2);
#if WIDEST_TILE > 2
    else if (vectors == 3)
        reduce_tile(t, to, k, l, 3);
#endif
#if WIDEST_TILE > 3
    else if (vectors == 4 || k == KIND_ARG)
        reduce_tile(t, to, k, l, 4);
    else if (vectors == 5)
        reduce_tile(t, to, k, l, 5);
    else if (vectors == 6)
        reduce_tile(t, to, k, l, 6);
    else if (vectors == 7)
        reduce_tile(t, to, k, l, 7);
    else
        reduce_tile(t, to, k, l, 8);
#endif
}

/* A function of its own, so that general_tile takes none of its registers. A max has too many
 * instructions to do without prefetching, or with over two vectors to gain from this. */
static __attribute__((noinline)) void reduce_plain_tile(tile t, const target *to, kind k,
                                                        int vectors)
{
    t.joining = JOIN_TIMES;
    tile near = t;
    near.is_near = true;
    t.is_near = false;
    if (k == KIND_MAX && vectors == 1)
        reduce_tile(t, to, KIND_MAX, LOOP_CONSECUTIVE, 1);
    else if (k == KIND_MAX)
        reduce_tile(t, to, KIND_MAX, LOOP_CONSECUTIVE, 2);
    else if (to->span->stops)
        reduce_any_tile(t, to, KIND_SUM, LOOP_SCHEDULED, vectors);
    else if (to->band->is_near)
        reduce_any_tile(near, to, KIND_SUM, LOOP_CONSECUTIVE, vectors);
    else
        reduce_any_tile(t, to, KIND_SUM, LOOP_CONSECUTIVE, vectors);
}

/* Its loops ask at each edge which of the two it is, which costs less than more of them would. */
static __attribute__((noinline)) void reduce_joined_tile(tile t, const target *to, kind k,
                                                         int vectors)
{
    t.joining = to->band->joining == EW_A_OVER_B ? JOIN_OVER : JOIN_PLUS;
    t.weight_sign = to->band->joining == EW_A_MINUS_B ? -1 : 1;
    if (k == KIND_ARG)
        reduce_any_tile(t, to, KIND_ARG, LOOP_GENERAL, vectors);
    else if (k == KIND_MAX)
        reduce_any_tile(t, to, KIND_MAX, LOOP_GENERAL, vectors);
    else
        reduce_any_tile(t, to, KIND_SUM, LOOP_GENERAL, vectors);
}

static void reduce_span(const void *shared, const span *s)
{
    static const real one = 1;
    const band *p = shared;
    target to = {p, s, 0};
    const int64_t most = p->arg.data ? MOST_ARG_VECTORS : MOST_VECTORS;
    const int64_t usual = p->tile_vectors ? min64(p->tile_vectors, most) : most;
    const bool compares = p->reduce == EW_REDUCE_MAX || p->reduce == EW_REDUCE_MIN;
    const bool is_plain = s->piece < 0 && !p->accumulate && !p->message->negate && !p->winners.data;
    while (to.column < p->width) {
        /* What is left for the last tile must fill a vector. */
        const int64_t left = p->width - to.column;
        int64_t columns = min64(left, usual * LANES);
        if (left - columns < LANES)
            columns = left <= most * LANES ? left : columns - LANES;
        const int vectors = (int)divide_up(columns, LANES);
        const tile t = {.x = (const stored *)p->x.data + to.column,
                        .stride = p->x.stride,
                        .columns = p->sources ? p->sources : s->columns,
                        .weights = p->weights ? p->weights : &one,
                        .weight_mask = p->weights ? -1 : 0,
                        .last = columns - LANES,
                        .sign = (p->reduce == EW_REDUCE_MIN) != p->message->negate ? -1 : 1,
                        .winners =
                            p->winners.data ? (const int32_t *)p->winners.data + to.column : NULL,
                        .winners_stride = p->winners.stride,
                        .ids = p->layout->edge_ids};
        if (p->joining != EW_A_TIMES_B)
            reduce_joined_tile(t, &to,
                               p->arg.data ? KIND_ARG
                               : compares  ? KIND_MAX
                                           : KIND_SUM,
                               vectors);
        else if (p->arg.data)
            reduce_any_tile(t, &to, KIND_ARG, LOOP_GENERAL, vectors);
        else if (is_plain && (!compares || (vectors <= 2 && !s->stops)))
            reduce_plain_tile(t, &to, compares ? KIND_MAX : KIND_SUM, vectors);
        else if (compares)
            reduce_any_tile(t, &to, KIND_MAX, LOOP_GENERAL, vectors);
        else if (t.winners)
            reduce_any_tile(t, &to, KIND_WON, LOOP_GENERAL, vectors);
        else
            reduce_any_tile(t, &to, KIND_SUM, LOOP_GENERAL, vectors);
        to.column += columns;
    }
    if (p->stream)
        vec_stream_fence();
}

const spmm_kernels TMPL_NAME(spmm) = {reduce_span};
