/* Changing pairs. Dropping takes two steps, around a running count of those that stay. */
#ifndef EW_COMMON_COMPACT_H
#define EW_COMMON_COMPACT_H

#include "common/layout.h"

PORTABLE_FUNCTION int64_t pair_id(const ew_compact_job *job, int64_t i)
{
    return job->ids ? job->ids[i] : i;
}

PORTABLE_FUNCTION bool pair_vanishes(const ew_compact_job *job, int64_t i)
{
    return job->from.columns[i] < 0 ||
           (job->drop_loops && job->from.columns[i] == job->from.rows[i]);
}

PORTABLE_FUNCTION bool pair_stays(const ew_compact_job *job, int64_t i)
{
    const ew_pairs *p = &job->from;
    return !pair_vanishes(job, i) &&
           (job->drop_loops || i == 0 || p->rows[i] != p->rows[i - 1] ||
            p->columns[i] != p->columns[i - 1] ||
            (job->types && job->types[pair_id(job, i)] != job->types[pair_id(job, i - 1)]));
}

/* `kept` counts those that stay, up to and with this one. */
PORTABLE_FUNCTION void position_pair(const ew_compact_job *job, int64_t i, int64_t kept)
{
    job->new_ids[pair_id(job, i)] = pair_vanishes(job, i) ? -1 : kept - 1;
    if (pair_stays(job, i)) {
        job->to.rows[kept - 1] = job->from.rows[i];
        job->to.columns[kept - 1] = job->from.columns[i];
        if (job->types)
            job->kept_types[kept - 1] = job->types[pair_id(job, i)];
    }
    if (i == job->from.count - 1)
        *job->kept = kept;
}

PORTABLE_FUNCTION void replace_loop(const ew_pairs *pairs, int64_t given, int64_t i)
{
    if (i >= given)
        pairs->rows[i] = pairs->columns[i] = (int32_t)(i - given);
    else if (pairs->rows[i] == pairs->columns[i])
        pairs->rows[i] = -1;
}

PORTABLE_FUNCTION void shift_pair(const ew_pairs *pairs, int32_t rows, int32_t columns, int64_t i)
{
    if (pairs->columns[i] < 0)
        return;
    pairs->rows[i] += rows;
    pairs->columns[i] += columns;
}

PORTABLE_FUNCTION void join_pair(const ew_join_job *job, int64_t i)
{
    const int64_t edge = job->joined.rows[i];
    const int64_t position = job->layout.offsets[job->edges.columns[edge]] + i - job->offsets[edge];
    const bool stays = job->backtracks || job->layout.columns[position] != job->edges.rows[edge];
    job->joined.columns[i] = stays ? (int32_t)edge_id_at(&job->layout, position) : -1;
}

#endif
