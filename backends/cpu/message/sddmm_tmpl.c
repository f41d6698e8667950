/* Dot products between the two ends of each edge, for one instruction set and dtype.
 *
 * Edges go four at a time, across the ends of rows, so that short rows cost no mispredicted branch.
 * Where the length is no multiple of the vector, the last one overlaps, and its repeated lanes are
 * masked. */
#include "cpu/device/simd.h"
#include "cpu/kernels.h"

enum { TOGETHER = 4, PREFETCH_BYTES = 3072, RUN_EDGES = 256, FILL = 8 };

/* One head's operands. Passed by value, so that it lives in registers. */
typedef struct dotting {
    const stored *x, *own;
    const int32_t *winners; /* like `own` */
    int64_t stride, own_stride, winners_stride;
    int64_t length;
    int64_t ahead; /* edges */
    ivec fresh;    /* the lanes of the last vector that the one before lacks */
} dotting;

/* Consecutive edges. The arrays go on with harmless entries, to fill a group and for prefetching.
 */
typedef struct run {
    const span *span;
    int64_t start; /* among the span's columns */
    int count, visits;
    int64_t shifts[RUN_EDGES + FILL]; /* under a schedule */
    int32_t rows[RUN_EDGES + FILL];
    int32_t ids[RUN_EDGES + FILL]; /* with winners */
    real results[RUN_EDGES];
} run;

/* How four edges find their rows' own vectors. */
typedef enum kind { ONE_ROW, ANY_ROWS, WON } kind;

ALWAYS_INLINE void dot_four(dotting d, const int32_t *columns, run *r, int first, kind k)
{
    const stored *rows[TOGETHER];
    const stored *own[TOGETHER];
    const int32_t *winners[TOGETHER];
    uintptr_t later[TOGETHER];
    vec sums[TOGETHER];
    UNROLLED
    for (int n = 0; n < TOGETHER; n++) {
        const int32_t row = r->rows[k == ONE_ROW ? first : first + n];
        rows[n] = d.x + max64(columns[n], 0) * d.stride;
        own[n] = d.own + row * d.own_stride;
        winners[n] = k == WON ? d.winners + row * d.winners_stride : NULL;
        later[n] = (uintptr_t)d.x + (uintptr_t)(columns[n + d.ahead] * d.stride) * sizeof(stored);
        sums[n] = vec_all(0);
    }
    int64_t at = 0;
    for (; at + LANES <= d.length; at += LANES) {
        const bool starts_line = at * sizeof(stored) % 64 == 0;
        UNROLLED
        for (int n = 0; n < TOGETHER; n++) {
            if (starts_line)
                __builtin_prefetch(
                    (const void *)(later[n] + at * sizeof(stored))); // NOLINT(*-int-to-ptr)
            const vec product = vec_load(own[n] + at) * vec_load(rows[n] + at);
            sums[n] += k == WON ? vec_select(ids_match(winners[n] + at, r->ids[first + n]), product,
                                             vec_all(0))
                                : product;
        }
    }
    const int64_t last = d.length - LANES;
    UNROLLED
    for (int n = 0; n < TOGETHER; n++)
        if (at < d.length)
            sums[n] += vec_select(
                k == WON ? d.fresh & ids_match(winners[n] + last, r->ids[first + n]) : d.fresh,
                vec_load(own[n] + last) * vec_load(rows[n] + last), vec_all(0));
    vec_four_totals(sums, r->results + first);
}

static void dot_run(dotting d, const int32_t *columns, run *r)
{
    const bool long_rows = r->visits <= r->count / 16; /* so that most groups lie in one */
    for (int first = 0; first < r->count; first += TOGETHER) {
        if (d.winners)
            dot_four(d, columns + first, r, first, WON);
        else if (long_rows && r->rows[first] == r->rows[first + TOGETHER - 1])
            dot_four(d, columns + first, r, first, ONE_ROW);
        else
            dot_four(d, columns + first, r, first, ANY_ROWS);
    }
}

ALWAYS_INLINE int64_t position_of(const run *r, int i)
{
    return r->start + i - (r->span->stops ? r->shifts[i] : 0);
}

static void store_run(const ew_map_job *job, int64_t head, run *r)
{
    const ew_layout layout = *job->layout;
    const ew_rows out = job->out;
    for (int i = 0; job->message.mean_offsets && i < r->count; i++)
        r->results[i] /= (real)degree_of(job->message.mean_offsets, r->rows[i]);
    if (!layout.edge_ids && !r->span->stops && out.stride == 1 &&
        dtype_bytes(out.dtype) == sizeof(real))
        memcpy((real *)out.data + r->start + head, r->results, (size_t)r->count * sizeof(real));
    else
        for (int i = 0; i < r->count; i++)
            store_real(out, edge_id_at(&layout, position_of(r, i)) * out.stride + head,
                       r->results[i]);
}

static void finish_run(const ew_map_job *job, dotting d, run *r)
{
    if (r->count == 0)
        return;
    for (int n = 0; n < TOGETHER; n++) {
        r->rows[r->count + n] = r->rows[r->count - 1];
        r->ids[r->count + n] = 0;
    }
    for (int i = 0; d.winners && i < r->count; i++)
        r->ids[i] = (int32_t)edge_id_at(job->layout, position_of(r, i));
    for (int64_t head = 0; head < job->width; head++) {
        dot_run(d, r->span->columns + r->start, r);
        store_run(job, head, r);
        d.x += d.length;
        d.own += d.length;
        d.winners = d.winners ? d.winners + d.length : NULL;
    }
    r->start += r->count;
    r->count = r->visits = 0;
}

static void map_span(const void *shared, const span *s)
{
    const ew_map_job *job = shared;
    end_products form;
    as_end_products(job, &form);
    const ew_rows winners = job->message.winners.rows;
    dotting d = {form.by_column.data,        form.by_row.data,   winners.data,
                 form.by_column.stride,      form.by_row.stride, winners.stride,
                 .length = job->message.fold};
    d.ahead = min64(max64(PREFETCH_BYTES / (d.length * (int64_t)sizeof(stored)), TOGETHER),
                    EW_COLUMN_PADDING / 2);
    for (int lane = 0; lane < LANES; lane++)
        LANE(d.fresh, lane) = lane >= LANES - d.length % LANES ? -1 : 0;
    run r;
    r.span = s;
    r.start = s->offsets[s->first];
    r.count = r.visits = 0;
    for (int64_t i = s->first; i < s->last; i++) {
        const visit v = visit_of(s, i);
        int64_t left = v.end - v.begin;
        if (left > job->layout->piece_edges) {
            finish_run(job, d, &r);
            r.start += left;
            continue;
        }
        r.visits++;
        prefetch_stop(s, i, form.by_row, job->width * d.length);
        do {
            const int taken = (int)min64(left, FILL);
            const int fitting = (int)min64(taken, RUN_EDGES - r.count);
            for (int n = 0; n < FILL; n++)
                r.rows[r.count + n] = (int32_t)v.row;
            for (int n = 0; s->stops && n < FILL; n++)
                r.shifts[r.count + n] = v.shift;
            r.count += fitting;
            left -= fitting;
            if (r.count == RUN_EDGES)
                finish_run(job, d, &r);
        } while (left > 0);
    }
    finish_run(job, d, &r);
}

const sddmm_kernels TMPL_NAME(sddmm) = {map_span};
