/* Reading a triple's factors, and finding what a query must not count. */
#ifndef EW_COMMON_TRIPLES_H
#define EW_COMMON_TRIPLES_H

#include "common/matmul.h"

#include <math.h> // NOLINT(*-deprecated-headers): C reads this too

PORTABLE_FUNCTION int64_t factor_row(const ew_factor *f, int64_t triple)
{
    return f->ids ? f->ids[triple] : triple;
}

/* Starts at that block of that row. */
PORTABLE_FUNCTION ew_rows factor_block(const ew_factor *f, int64_t row, int block, int64_t width)
{
    const ew_rows part = f->parts[f->part_count > 1 ? block : 0];
    return rows_from(part, row * part.stride + (f->part_count > 1 ? 0 : block * width));
}

PORTABLE_FUNCTION void put_real(ew_rows rows, int64_t at, double value)
{
    if (rows.dtype == EW_F64)
        ((double *)rows.data)[at] = value;
    else
        ((float *)rows.data)[at] = (float)value;
}

/* One element of EW_TURN or EW_WEIGH. */
PORTABLE_FUNCTION void map_distance(const ew_distance_job *job, int64_t row, int64_t column)
{
    const double a = load_element(job->a.data, job->a.dtype, row * job->a.stride + column);
    const int64_t at = row * job->out.stride + column;
    if (job->step == EW_TURN) {
        put_real(job->out, at, cos(a));
        put_real(job->out, at + job->width, sin(a));
        return;
    }
    const double b =
        job->b.data ? -load_element(job->b.data, job->b.dtype, row * job->b.stride + column) : 1;
    put_real(job->out, at, b == 0 || (job->ids[0][row] | job->ids[1][row]) < 0 ? 0 : a / b);
}

/* A signalling NaN, which no arithmetic gives, marks the score of an entity that is no rival. */
#define NO_RIVAL_32 INT32_C(0x7f800001)
#define NO_RIVAL_64 INT64_C(0x7ff0000000000001)

PORTABLE_FUNCTION bool query_is_valid(const ew_rank_job *job, int64_t query)
{
    return (job->anchors[query] | job->relations[query] | job->answers[query]) >= 0;
}

/* The first of some positions of one anchor that is not before this relation and answer. */
PORTABLE_FUNCTION int64_t first_known(const ew_rank_job *job, int64_t low, int64_t high,
                                      int32_t relation, int64_t entity)
{
    while (low < high) {
        const int64_t middle = (low + high) >> 1;
        const int32_t own = job->known_relations[middle];
        if (own < relation || (own == relation && job->known.columns[middle] < entity))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

PORTABLE_FUNCTION void mark_no_rival(const ew_rank_job *job, int64_t query, int64_t entity)
{
    const int32_t narrow = NO_RIVAL_32;
    const int64_t wide = NO_RIVAL_64;
    const int64_t at = query * job->scores.stride + entity - job->first_entity;
    if (job->scores.dtype == EW_F64)
        __builtin_memcpy((double *)job->scores.data + at, &wide, sizeof wide);
    else
        __builtin_memcpy((float *)job->scores.data + at, &narrow, sizeof narrow);
}

/* Marks the tile's entities that are no rivals of a valid query. `lanes` callers share the work. */
PORTABLE_FUNCTION void mark_known(const ew_rank_job *job, int64_t query, int lane, int lanes)
{
    const int64_t last = job->first_entity + job->entities;
    if (lane == 0 && job->answers[query] >= job->first_entity && job->answers[query] < last)
        mark_no_rival(job, query, job->answers[query]);
    if (!job->known.offsets)
        return;
    const int64_t *bounds = job->known.offsets + job->anchors[query];
    const int32_t relation = job->relations[query];
    const int64_t begin = first_known(job, bounds[0], bounds[1], relation, job->first_entity);
    const int64_t count = first_known(job, begin, bounds[1], relation, last) - begin;
    const int64_t end = begin + count * (lane + 1) / lanes;
    for (int64_t p = begin + count * lane / lanes; p < end;) {
        const int64_t entity = job->known.columns[p++];
        mark_no_rival(job, query, entity);
        if (p < end && job->known.columns[p] == entity)
            p = first_known(job, p, end, relation, entity + 1);
    }
}

/* A valid query's first tile starts both ranks at 1. */
PORTABLE_FUNCTION void add_rivals(const ew_rank_job *job, int64_t query, bool valid, int64_t higher,
                                  int64_t not_lower)
{
    const bool first = job->first_entity == 0;
    job->optimistic[query] = (first ? valid : job->optimistic[query]) + higher;
    job->pessimistic[query] = (first ? valid : job->pessimistic[query]) + not_lower;
}

#endif
