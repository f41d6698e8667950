/* Drawing a run's edges by weight. They form chunks, whose sums end an array in which entry n is
 * the sum of 2n and 2n + 1. Taking an edge out adds up its chunk and the path above it afresh, so
 * nothing cancels, and a branch whose sum is 0 is never entered. */
#ifndef EW_COMMON_WEIGHTED_H
#define EW_COMMON_WEIGHTED_H

#include "common/runs.h"

/* Scratch is 20 bytes a chunk, and a draw reads one. */
enum { CHUNK_EDGES = 16 };

PORTABLE_FUNCTION int64_t count_chunks(const ew_hop_job *job, int64_t i)
{
    return divide_up(job->runs[i].degree, CHUNK_EDGES);
}

/* Fills the leaf of a chunk of run i. Returns the position of its first bad weight, or -1. */
PORTABLE_FUNCTION int64_t weigh_chunk(const ew_hop_job *job, int64_t i, int64_t chunk)
{
    const ew_run run = job->runs[i];
    const int64_t first = (chunk - job->chunk_offsets[i]) * CHUNK_EDGES;
    int64_t bad = -1;
    uint32_t live = 0;
    double sum = 0;
    for (int n = 0; n < CHUNK_EDGES && first + n < run.degree; n++) {
        const int64_t position = run.begin + first + n;
        const double weight = may_take(job, &run, position)
                                  ? weight_at(&job->edges.layout, job->weight, position)
                                  : 0;
        bad = bad < 0 && is_bad_weight(weight) ? position : bad;
        live |= weight > 0 ? 1U << n : 0;
        sum += weight > 0 ? scaled_weight(weight) : 0;
    }
    job->live[chunk] = live;
    job->sums[job->chunk_offsets[i + 1] + chunk] = sum;
    return bad;
}

PORTABLE_FUNCTION void report_weight(const ew_hop_job *job, int64_t chunk)
{
    const int64_t position =
        weigh_chunk(job, owner_of(job->chunk_offsets, job->count, chunk), chunk);
    job->report->bad_edge = edge_id_at(&job->edges.layout, position);
    job->report->bad_weight = weight_at(&job->edges.layout, job->weight, position);
}

/* Completes the sums of run i, and returns how many of its edges can be drawn. */
PORTABLE_FUNCTION int64_t add_up_chunks(const ew_hop_job *job, int64_t i)
{
    const int64_t first = job->chunk_offsets[i];
    double *sums = job->sums + 2 * first;
    int64_t positive = 0;
    for (int64_t n = job->chunk_offsets[i + 1] - first - 1; n >= 0; n--) {
        if (n > 0)
            sums[n] = sums[2 * n] + sums[2 * n + 1];
        for (uint32_t live = job->live[first + n]; live; live &= live - 1)
            positive++;
    }
    return positive;
}

/* Returns the rank of the edge that `target`, below the run's sum, falls on. */
PORTABLE_FUNCTION int64_t take_by_weight(const ew_hop_job *job, int64_t i, double target)
{
    const int64_t chunks = job->chunk_offsets[i + 1] - job->chunk_offsets[i];
    double *sums = job->sums + 2 * job->chunk_offsets[i];
    int64_t at = 1;
    while (at < chunks) {
        at *= 2;
        if (sums[at + 1] > 0 && target >= sums[at])
            target -= sums[at++];
    }
    uint32_t *live = job->live + job->chunk_offsets[i] + (at - chunks);
    const int64_t begin = job->runs[i].begin + (at - chunks) * CHUNK_EDGES;
    int taken = -1;
    double rest = 0;
    for (uint32_t n = 0, left = *live; left; n++, left >>= 1) {
        const double weight =
            left & 1 ? scaled_weight(weight_at(&job->edges.layout, job->weight, begin + n)) : 0;
        const bool hits = taken < 0 && (target < weight || left == 1);
        taken = hits ? (int)n : taken;
        rest += hits ? 0 : weight;
        target -= weight;
    }
    const int64_t rank = (at - chunks) * CHUNK_EDGES + taken;
    if (!job->replace) {
        *live &= ~(1U << (rank & (CHUNK_EDGES - 1)));
        for (sums[at] = rest; at > 1; at /= 2)
            sums[at / 2] = sums[at] + sums[at ^ 1];
    }
    return rank;
}

PORTABLE_FUNCTION void draw_weighted(const ew_hop_job *job, int64_t i, int64_t *ranks,
                                     int64_t count)
{
    const int64_t first = job->chunk_offsets[i];
    const uint64_t key = job->runs[i].key;
    if (count == job->runs[i].fanout) {
        for (int64_t n = 0; n < count; n++)
            ranks[n] =
                take_by_weight(job, i, random_unit(key, (uint64_t)n) * job->sums[2 * first + 1]);
        return;
    }
    for (int64_t rank = 0, n = 0; n < count; rank++)
        if (job->live[first + rank / CHUNK_EDGES] >> rank % CHUNK_EDGES & 1)
            ranks[n++] = rank;
}

#endif
