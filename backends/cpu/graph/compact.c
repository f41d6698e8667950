/* Drops pairs: each range counts those that stay, and then puts them after the earlier ones. */
#include "common/compact.h"

#include "cpu/cpu.h"
#include "cpu/tuning.h"

typedef struct compacting {
    const ew_compact_job *job;
    int64_t *counts; /* by range */
} compacting;

static void count_range(const void *shared, int64_t begin, int64_t end)
{
    const compacting *c = shared;
    int64_t count = 0;
    for (int64_t i = begin; i < end; i++)
        count += pair_stays(c->job, i);
    c->counts[begin / STREAM_GRAIN] = count;
}

static void position_range(const void *shared, int64_t begin, int64_t end)
{
    const compacting *c = shared;
    int64_t kept = begin ? c->counts[begin / STREAM_GRAIN - 1] : 0;
    for (int64_t i = begin; i < end; i++) {
        kept += pair_stays(c->job, i);
        position_pair(c->job, i, kept);
    }
}

ew_status cpu_compact(ew_exec *exec, const ew_compact_job *job)
{
    const int64_t ranges = divide_up(job->from.count, STREAM_GRAIN);
    const compacting c = {job, exec->scratch(exec, ranges, sizeof(int64_t))};
    if (!c.counts)
        return EW_ERROR_MEMORY;
    parallel_for(exec, job->from.count, STREAM_GRAIN, count_range, &c);
    for (int64_t i = 1; i < ranges; i++)
        c.counts[i] += c.counts[i - 1];
    parallel_for(exec, job->from.count, STREAM_GRAIN, position_range, &c);
    return EW_OK;
}
