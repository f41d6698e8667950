/* Dropping pairs: in two steps around a running count of those that stay, or loops in place. */
#ifndef EW_COMMON_COMPACT_H
#define EW_COMMON_COMPACT_H

#include "common/portable.h"

PORTABLE_FUNCTION bool pair_vanishes(const ew_compact_job *job, int64_t i)
{
    return job->from.columns[i] < 0 ||
           (job->drop_loops && job->from.columns[i] == job->from.rows[i]);
}

PORTABLE_FUNCTION bool pair_stays(const ew_compact_job *job, int64_t i)
{
    const ew_pairs *p = &job->from;
    return !pair_vanishes(job, i) && (job->drop_loops || i == 0 || p->rows[i] != p->rows[i - 1] ||
                                      p->columns[i] != p->columns[i - 1]);
}

/* `kept` counts those that stay, up to and with this one. */
PORTABLE_FUNCTION void position_pair(const ew_compact_job *job, int64_t i, int64_t kept)
{
    job->new_ids[job->ids ? job->ids[i] : i] = pair_vanishes(job, i) ? -1 : kept - 1;
    if (pair_stays(job, i)) {
        job->to.rows[kept - 1] = job->from.rows[i];
        job->to.columns[kept - 1] = job->from.columns[i];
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

#endif
