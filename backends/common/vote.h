/* A round of label propagation (Raghavan, Albert and Kumara), on a bipartite graph. */
#ifndef EW_COMMON_VOTE_H
#define EW_COMMON_VOTE_H

#include "common/random.h"

/* A longer row asks so many of its columns, evenly spaced and others in each round. */
enum { VOTERS = 32 };

/* Ties go by one random ranking of the labels, so that rows which share columns agree. */
PORTABLE_FUNCTION int32_t elected_label(const ew_vote_job *job, int64_t row)
{
    const ew_layout *layout = &job->layout;
    const int64_t begin = layout->offsets[row];
    const int64_t degree = layout->offsets[row + 1] - begin;
    const int count = (int)min64(degree, VOTERS);
    const int64_t first = degree > VOTERS ? random_below(job->round, (uint64_t)row, degree) : 0;
    int32_t votes[VOTERS];
    for (int i = 0; i < count; i++) {
        const int32_t column =
            layout->columns[begin + (degree > VOTERS ? (first + i * degree) / VOTERS : i)];
        votes[i] = job->column_labels ? job->column_labels[column] : column;
    }
    int32_t winner = (int32_t)min64(row, job->num_labels - 1);
    uint64_t best = 0;
    for (int i = 0; i < count; i++) {
        uint32_t tally = 0;
        for (int j = i; j < count; j++)
            tally += votes[j] == votes[i];
        const uint64_t claim = (uint64_t)tally << 32 | (uint32_t)random_at(0, (uint64_t)votes[i]);
        winner = claim > best ? votes[i] : winner;
        best = claim > best ? claim : best;
    }
    return winner;
}

#endif
