/* Reductions and maps of any message, for one instruction set and dtype. Blocks run across rows, so
 * short rows fill them too. Min is the negated max of negated messages. */
#include "cpu/message/block.h"
#include "cpu/message/narrow.h"

/* Takes the edges of a span, a block at a time, for each range of results. */
typedef struct walker {
    block block;
    const ew_layout *layout;
    const span *span;
    void (*consume)(struct walker *w); /* a full or a last block */
    const void *job;
    /* For reductions: */
    int64_t row; /* in progress, or -1 */
    real totals[BLOCK_COLUMNS];
    int64_t winners[BLOCK_COLUMNS];
} walker;

static void flush(walker *w)
{
    if (w->block.count > 0)
        w->consume(w);
    w->block.count = 0;
}

static void walk(walker *w)
{
    const ew_layout layout = *w->layout;
    const span s = *w->span;
    for (int64_t i = s.first; i < s.last; i++) {
        const visit v = visit_of(&s, i);
        if (v.end - v.begin > layout.piece_edges)
            continue;
        for (int64_t position = v.begin; position < v.end; position++) {
            block_add(&w->block, &layout, v.row, position);
            if (w->block.count == w->block.capacity)
                flush(w);
        }
    }
    flush(w);
}

static void store_block(walker *w)
{
    const ew_map_job *job = w->job;
    const block *b = &w->block;
    const bool is_stored = job->out.dtype == job->message.dtype;
    flat results;
    block_evaluate(b, 1, &results);
    const real *values = results.values;
    for (int n = 0; n < b->count; n++, values += b->width) {
        const int64_t start = b->at[EW_AT_EDGE][n] * job->out.stride + b->first;
        int64_t j = 0;
        for (; is_stored && j + LANES <= b->width; j += LANES) {
            vec v;
            memcpy(&v, values + j, sizeof v);
            vec_store((stored *)job->out.data + start + j, v);
        }
        for (; j < b->width; j++)
            store_real(job->out, start + j, values[j]);
    }
}

static void map_span(const void *shared, const span *s)
{
    const ew_map_job *job = shared;
    walker w = {.layout = job->layout, .span = s, .consume = store_block, .job = job};
    for (int64_t first = 0; first < job->width; first += w.block.width) {
        block_start(&w.block, &job->message, first, job->width - first);
        walk(&w);
    }
}

static bool is_sum(const band *p)
{
    return p->reduce == EW_REDUCE_SUM || p->reduce == EW_REDUCE_MEAN;
}

/* Takes later values into running totals. `positions` is one for all if `step` is 0. */
ALWAYS_INLINE void combine(const band *p, real *totals, int64_t *winners, const real *values,
                           const int64_t *positions, int64_t step, int64_t width)
{
    if (is_sum(p)) {
        for (int64_t j = 0; j < width; j++)
            totals[j] += values[j];
        return;
    }
    for (int64_t j = 0; winners && j < width; j++)
        winners[j] =
            !(values[j] <= totals[j]) & (totals[j] == totals[j]) ? positions[j * step] : winners[j];
    for (int64_t j = 0; j < width; j++)
        totals[j] = !(values[j] <= totals[j]) & (totals[j] == totals[j]) ? values[j] : totals[j];
}

/* Writes some columns of a row. `totals` is NULL for an empty one. */
static void finish_row(const band *p, int64_t row, int64_t column, int64_t width,
                       const real *totals, const int64_t *winners)
{
    const ew_rows out = p->out;
    const int64_t start = row * out.stride + column;
    const real divisor = p->reduce == EW_REDUCE_MEAN  ? (real)degree_of(p->layout->offsets, row)
                         : p->reduce == EW_REDUCE_MIN ? -1
                                                      : 1;
    for (int64_t j = 0; j < width; j++) {
        const real value = totals ? totals[j] / divisor : 0;
        store_real(out, start + j, p->accumulate ? load_real(out, start + j) + value : value);
    }
    for (int64_t j = 0; p->arg.data && j < width; j++)
        store_arg(p->layout, p->arg, row * p->arg.stride + column + j,
                  totals && winners ? winners[j] : -1);
}

static void end_row(walker *w)
{
    const band *p = w->job;
    const int64_t column = w->block.first - p->first_column;
    const int64_t at = w->span->piece * p->width + column;
    if (w->row >= 0 && w->span->piece < 0) {
        finish_row(p, w->row, column, w->block.width, w->totals, w->winners);
    } else if (w->row >= 0) {
        memcpy((real *)p->partials + at, w->totals, (size_t)w->block.width * sizeof(real));
        if (p->partial_args)
            memcpy(p->partial_args + at, w->winners, (size_t)w->block.width * sizeof(int64_t));
    }
    w->row = -1;
}

static void reduce_block(walker *w)
{
    const band *p = w->job;
    const block *b = &w->block;
    flat results;
    block_evaluate(b, p->reduce == EW_REDUCE_MIN ? -1 : 1, &results);
    for (int n = 0; n < b->count; n++) {
        const real *values = results.values + n * b->width;
        if (b->at[EW_AT_ROW][n] == w->row) {
            combine(p, w->totals, p->arg.data ? w->winners : NULL, values, &b->positions[n], 0,
                    b->width);
            continue;
        }
        end_row(w);
        w->row = b->at[EW_AT_ROW][n];
        memcpy(w->totals, values, (size_t)b->width * sizeof(real));
        for (int64_t j = 0; p->arg.data && j < b->width; j++)
            w->winners[j] = b->positions[n];
    }
}

static void reduce_span(const void *shared, const span *s)
{
    const band *p = shared;
    walker w = {.layout = p->layout, .span = s, .consume = reduce_block, .job = p, .row = -1};
    for (int64_t done = 0; done < p->width; done += w.block.width) {
        block_start(&w.block, p->message, p->first_column + done, p->width - done);
        walk(&w);
        end_row(&w);
    }
    for (int64_t i = s->first; i < s->last; i++)
        if (degree_of(s->offsets, i) == 0)
            finish_row(p, visit_of(s, i).row, 0, p->width, NULL, NULL);
}

static void merge_pieces(const band *p, int64_t piece)
{
    const int64_t row = ((const cpu_plan *)p->layout->plan)->pieces[piece].row;
    const int64_t count = divide_up(degree_of(p->layout->offsets, row), p->layout->piece_edges);
    real *totals = (real *)p->partials + piece * p->width;
    int64_t *winners = p->partial_args ? p->partial_args + piece * p->width : NULL;
    for (int64_t at = p->width; at < count * p->width; at += p->width)
        combine(p, totals, winners, totals + at, winners ? winners + at : NULL, 1, p->width);
    finish_row(p, row, 0, p->width, totals, winners);
}

const message_kernels TMPL_NAME(message) = {reduce_span, merge_pieces, map_span, map_narrow};
