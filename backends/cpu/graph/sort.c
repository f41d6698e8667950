/* A stable radix sort of pairs by row, lowest digit first. Each pass cuts the input into chunks,
 * counts each chunk's digits, and scatters the chunks side by side. */
#include "cpu/cpu.h"
#include "cpu/tuning.h"

#include <string.h>

typedef struct lists {
    int32_t *rows;
    int32_t *columns;
    void *ids; /* NULL for the identity */
} lists;

typedef struct pass {
    lists from, to;
    bool wide;
    int shift;
    int32_t buckets;
    int64_t chunk;
    int64_t *positions; /* [chunks][buckets]: counts, and then next positions */
} pass;

static void count_digits(const void *shared, int64_t begin, int64_t end)
{
    const pass p = *(const pass *)shared;
    int64_t *counts = p.positions + begin / p.chunk * p.buckets;
    memset(counts, 0, (size_t)p.buckets * sizeof *counts);
    for (int64_t i = begin; i < end; i++)
        counts[p.from.rows[i] >> p.shift & (p.buckets - 1)]++;
}

static void counts_to_positions(const pass *p, int64_t chunks)
{
    int64_t next = 0;
    for (int64_t digit = 0; digit < p->buckets; digit++)
        for (int64_t chunk = 0; chunk < chunks; chunk++) {
            const int64_t count = p->positions[chunk * p->buckets + digit];
            p->positions[chunk * p->buckets + digit] = next;
            next += count;
        }
}

static void scatter(const void *shared, int64_t begin, int64_t end)
{
    const pass p = *(const pass *)shared;
    int64_t *positions = p.positions + begin / p.chunk * p.buckets;
    for (int64_t i = begin; i < end; i++) {
        const int64_t at = positions[p.from.rows[i] >> p.shift & (p.buckets - 1)]++;
        p.to.rows[at] = p.from.rows[i];
        p.to.columns[at] = p.from.columns[i];
        if (p.wide)
            ((int64_t *)p.to.ids)[at] = p.from.ids ? ((const int64_t *)p.from.ids)[i] : i;
        else
            ((uint32_t *)p.to.ids)[at] =
                p.from.ids ? ((const uint32_t *)p.from.ids)[i] : (uint32_t)i;
    }
}

ew_status cpu_sort_pairs(ew_exec *exec, const ew_pairs *pairs, void *edge_ids, bool wide)
{
    const int64_t count = pairs->count;
    const int bits = 64 - __builtin_clzll((uint64_t)pairs->num_rows | 1);
    /* An even number of passes ends where it began. */
    const int passes = bits <= 2 * SORT_DIGIT_BITS ? 2 : 4;
    const int digit_bits = (bits + passes - 1) / passes;
    pass p = {.from = {pairs->rows, pairs->columns, NULL},
              .to = {exec->scratch(exec, count, 4), exec->scratch(exec, count, 4),
                     exec->scratch(exec, count, wide ? 8 : 4)},
              .wide = wide,
              .buckets = 1 << digit_bits,
              .chunk = max64(STREAM_GRAIN, divide_up(count, (int64_t)4 * thread_count(exec)))};
    const int64_t chunks = divide_up(count, p.chunk);
    p.positions = exec->scratch(exec, chunks * p.buckets, sizeof *p.positions);
    if (!p.to.rows || !p.to.columns || !p.to.ids || !p.positions)
        return EW_ERROR_MEMORY;
    for (int i = 0; i < passes; i++) {
        p.shift = i * digit_bits;
        parallel_for(exec, count, p.chunk, count_digits, &p);
        counts_to_positions(&p, chunks);
        parallel_for(exec, count, p.chunk, scatter, &p);
        const lists filled = p.to;
        p.to = (lists){p.from.rows, p.from.columns, i == 0 ? edge_ids : p.from.ids};
        p.from = filled;
    }
    return EW_OK;
}
