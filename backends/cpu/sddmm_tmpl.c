/* Dot products between the two ends of each edge, for one instruction set and dtype.
 *
 * Four edges of a row go together and share the loads of its vector. Where the length is no
 * multiple of the vector, the last one overlaps, and its repeated lanes are masked. */
#include "kernels.h"
#include "simd.h"

enum { TOGETHER = 4, PREFETCH_BYTES = 3072 };

typedef struct dotting {
    const stored *x;
    int64_t stride;
    int64_t length;
    int64_t ahead; /* edges */
    ivec fresh;    /* the lanes of the last vector that the one before lacks */
} dotting;

ALWAYS_INLINE void dot_edges(dotting d, const stored *own, const int32_t *columns, int count,
                             real *results)
{
    const stored *rows[TOGETHER];
    uintptr_t later[TOGETHER];
    vec sums[TOGETHER];
    UNROLLED
    for (int n = 0; n < count; n++) {
        rows[n] = d.x + columns[n] * d.stride;
        later[n] = (uintptr_t)d.x + (uintptr_t)(columns[n + d.ahead] * d.stride) * sizeof(stored);
        sums[n] = vec_all(0);
    }
    int64_t at = 0;
    for (; at + LANES <= d.length; at += LANES) {
        const vec shared = vec_load(own + at);
        const bool starts_line = at * sizeof(stored) % 64 == 0;
        UNROLLED
        for (int n = 0; n < count; n++) {
            if (starts_line)
                __builtin_prefetch(
                    (const void *)(later[n] + at * sizeof(stored))); // NOLINT(*-int-to-ptr)
            sums[n] += shared * vec_load(rows[n] + at);
        }
    }
    UNROLLED
    for (int n = 0; n < count; n++) {
        if (at < d.length)
            sums[n] += vec_select(
                d.fresh, vec_load(own + d.length - LANES) * vec_load(rows[n] + d.length - LANES),
                vec_all(0));
        results[n] = vec_total(sums[n]);
    }
}

static void map_span(const void *shared, const span *s)
{
    const ew_map_job *job = shared;
    const ew_layout layout = *job->layout;
    const int64_t *mean_offsets = job->message.mean_offsets;
    end_products form;
    as_end_products(&job->message, &form);
    dotting d = {.stride = form.by_column.stride, .length = job->message.fold};
    d.ahead = min64(max64(PREFETCH_BYTES / (d.length * (int64_t)sizeof(stored)), TOGETHER),
                    EW_COLUMN_PADDING / 2);
    for (int lane = 0; lane < LANES; lane++)
        LANE(d.fresh, lane) = lane >= LANES - d.length % LANES ? -1 : 0;
    const ew_rows out = job->out;
    const int64_t heads = job->width;
    for (int64_t i = s->first; i < s->last; i++) {
        const int64_t row = s->piece < 0 ? i : s->row;
        const int64_t end = s->offsets[i + 1];
        if (end - s->offsets[i] > layout.piece_edges)
            continue;
        for (int64_t position = s->offsets[i], count = 0; position < end; position += count) {
            count = end - position >= TOGETHER ? TOGETHER : 1;
            for (int64_t head = 0; head < heads; head++) {
                const stored *own =
                    (const stored *)form.by_row.data + row * form.by_row.stride + head * d.length;
                real results[TOGETHER];
                d.x = (const stored *)form.by_column.data + head * d.length;
                if (count == TOGETHER)
                    dot_edges(d, own, layout.columns + position, TOGETHER, results);
                else
                    dot_edges(d, own, layout.columns + position, 1, results);
                for (int64_t n = 0; n < count; n++)
                    store_real(out, edge_id_at(&layout, position + n) * out.stride + head,
                               mean_offsets ? results[n] / (real)degree_of(mean_offsets, row)
                                            : results[n]);
            }
        }
    }
}

const sddmm_kernels TMPL_NAME(sddmm) = {map_span};
