/* Random walks and negative edges. A thread takes several walks in step, so that their reads of
 * the graph overlap. */
#include "common/walks.h"

#include "cpu/cpu.h"
#include "cpu/tuning.h"

enum { ABREAST = 32 };

typedef struct drawing {
    const void *job;
    unsigned long long *bad; /* the complement of the first, or 0 */
} drawing;

static void negative_range(const void *shared, int64_t begin, int64_t end)
{
    const drawing *d = shared;
    const ew_negative_job job = *(const ew_negative_job *)d->job;
    for (int64_t i = begin; i < end; i++)
        if (draw_negative(&job, i))
            raise_to(d->bad, ~(unsigned long long)i);
}

ew_status cpu_negatives(ew_exec *exec, const ew_negative_job *job)
{
    unsigned long long bad = 0;
    parallel_for(exec, job->dst.shape[0], DRAWING_GRAIN, negative_range, &(drawing){job, &bad});
    if (bad && describe_position(&job->check, job->given ? (int64_t)~bad / job->share : -1))
        job->check.fault->kind = EW_FAULT_FULL;
    return EW_OK;
}

static void sum_range(const void *shared, int64_t begin, int64_t end)
{
    const ew_walk_job job = *(const ew_walk_job *)shared;
    for (int64_t run = begin; run < end; run++)
        add_up_weights(&job, run);
}

static void walk_range(const void *shared, int64_t begin, int64_t end)
{
    const drawing *d = shared;
    const ew_walk_job job = *(const ew_walk_job *)d->job;
    const ew_layout *layout = &job.edges.layout;
    const int64_t *rows = job.edges.of_row ? job.edges.of_row : layout->offsets;
    walker walkers[ABREAST];
    int64_t positions[ABREAST];
    for (int64_t n = 0; n < end - begin; n++)
        walkers[n] = start_walk(&job, begin + n);
    for (int64_t step = 0; step + 1 < job.nodes.shape[1]; step++) {
        for (int64_t n = 0; n < end - begin; n++) {
            positions[n] = choose_step(&job, &walkers[n], step);
            __builtin_prefetch(layout->columns + max64(positions[n], 0));
            if (positions[n] <= BAD_WEIGHT)
                raise_to(d->bad, ~(unsigned long long)(begin + n));
        }
        for (int64_t n = 0; n < end - begin; n++) {
            take_step(&job, &walkers[n], begin + n, step, positions[n]);
            __builtin_prefetch(rows + max64(walkers[n].node, 0));
        }
    }
}

ew_status cpu_walk(ew_exec *exec, const ew_walk_job *job)
{
    unsigned long long bad = 0;
    if (job->sums)
        parallel_for(exec, job->edges.layout.num_rows, DRAWING_GRAIN, sum_range, job);
    parallel_for(exec, job->nodes.shape[0], ABREAST, walk_range, &(drawing){job, &bad});
    if (bad && describe_position(&job->check, walk_whole(job, (int64_t)~bad)))
        job->check.fault->kind = EW_FAULT_WEIGHT;
    return EW_OK;
}
