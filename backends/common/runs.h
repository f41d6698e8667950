/* The runs of a hop: the edges among which a node draws, and which of them it may take. A run's
 * draws depend on the seed and on its node, its type and its tree alone. */
#ifndef EW_COMMON_RUNS_H
#define EW_COMMON_RUNS_H

#include "common/convert.h"
#include "common/labels.h"
#include "common/layout.h"
#include "common/random.h"

#include <float.h>

/* The one of `count` whose range of offsets holds `at`. */
PORTABLE_FUNCTION int64_t owner_of(const int64_t *offsets, int64_t count, int64_t at)
{
    int64_t low = 0;
    for (int64_t high = count - 1; low < high;) {
        const int64_t middle = (low + high + 1) >> 1;
        if (offsets[middle] <= at)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

PORTABLE_FUNCTION double weight_at(const ew_layout *layout, ew_rows weight, int64_t position)
{
    return load_element(weight.data, weight.dtype, edge_id_at(layout, position) * weight.stride);
}

PORTABLE_FUNCTION bool is_bad_weight(double weight)
{
    return !(weight >= 0 && weight <= DBL_MAX);
}

/* Of a positive weight: small enough that no sum overflows, and still positive. */
PORTABLE_FUNCTION double scaled_weight(double weight)
{
    return weight * 0x1p-40 + DBL_MIN;
}

PORTABLE_FUNCTION int64_t time_in(ew_rows times, int64_t i)
{
    return times.dtype == EW_I64 ? ((const int64_t *)times.data)[i * times.stride]
                                 : ((const int32_t *)times.data)[i * times.stride];
}

PORTABLE_FUNCTION bool has_times(const ew_hop_job *job)
{
    return job->node_time.data || job->edge_time.data;
}

/* The time by which edges are ordered. */
PORTABLE_FUNCTION int64_t time_at(const ew_hop_job *job, int64_t position)
{
    const ew_layout *layout = &job->edges.layout;
    return job->edge_time.data ? time_in(job->edge_time, edge_id_at(layout, position))
                               : time_in(job->node_time, layout->columns[position]);
}

PORTABLE_FUNCTION bool may_take(const ew_hop_job *job, const ew_run *run, int64_t position)
{
    const ew_layout *layout = &job->edges.layout;
    if (has_times(job) && !job->is_sorted && time_at(job, position) > run->until)
        return false;
    if (job->edge_time.data && job->node_time.data &&
        time_in(job->node_time, layout->columns[position]) > run->until)
        return false;
    return !job->exclude_count ||
           !*find_entry(&job->excluded, tag_of(edge_id_at(layout, position), 0));
}

PORTABLE_FUNCTION int64_t count_runs(const ew_hop_job *job, int64_t i)
{
    const int32_t node = job->frontier[i];
    return node < 0 ? 0 : job->edges.of_row[(int64_t)node + 1] - job->edges.of_row[node];
}

/* Sorted times narrow it to the edges that it may take. */
PORTABLE_FUNCTION void narrow_run(const ew_hop_job *job, ew_run *run)
{
    int64_t low = 0;
    for (int64_t high = run->degree; low < high;) {
        const int64_t middle = (low + high) >> 1;
        const bool is_early = time_at(job, run->begin + middle) <= run->until;
        low = is_early ? middle + 1 : low;
        high = is_early ? high : middle;
    }
    run->degree = low;
    if (job->takes_last && run->fanout >= 0 && low > run->fanout && !EW_HOP_REJECTS(job) &&
        time_at(job, run->begin + low - 1) != EW_NO_TIME) {
        run->begin += low - run->fanout;
        run->degree = run->fanout;
    }
}

/* Fills run r, which is of node i of the frontier. */
PORTABLE_FUNCTION void open_run(const ew_hop_job *job, int64_t i, int64_t r)
{
    const int32_t node = job->frontier[i];
    const uint64_t far = UINT64_C(1) << 62; /* from the counters of draws */
    ew_run run = {0,
                  0,
                  0,
                  random_at(random_at(job->seed, 1), (uint64_t)node),
                  (int32_t)i,
                  -1,
                  (int32_t)job->fanout};
    int64_t row = node;
    if (job->edges.of_row) {
        row = job->edges.of_row[node] + r - job->run_offsets[i];
        run.type = job->edges.types[row];
        run.fanout = (int32_t)job->type_fanouts[run.type];
        run.key = random_at(run.key, far + (uint64_t)run.type);
    }
    if (job->trees)
        run.key = random_at(run.key, 2 * far + (uint64_t)job->trees[i]);
    if (row >= 0 && run.fanout != 0) {
        run.begin = job->edges.layout.offsets[row];
        run.degree = job->edges.layout.offsets[row + 1] - run.begin;
    }
    if (job->trees && has_times(job))
        run.until = time_in(job->seed_time, job->trees[i]);
    if (job->is_sorted)
        narrow_run(job, &run);
    job->runs[r] = run;
}

#endif
