/* Checks of raw indices and offsets. */
#include "common/check.h"

#include "cpu/cpu.h"
#include "cpu/tuning.h"

#include <stdatomic.h>
#include <string.h>

typedef struct checking {
    const ew_check_job *job;
    void *out;
    _Atomic int64_t *first_bad;
} checking;

static void report_fault(const ew_check_job *job, ew_fault_kind kind, int64_t i)
{
    if (describe_fault(job, kind, i))
        job->fault->kind = kind;
}

static void note_bad(const checking *c, int64_t position)
{
    int64_t known = atomic_load(c->first_bad);
    while (position < known && !atomic_compare_exchange_weak(c->first_bad, &known, position))
        continue;
}

static void narrow_indices(const void *shared, int64_t begin, int64_t end)
{
    const checking *c = shared;
    const ew_check_job job = *c->job;
    int64_t bad = INT64_MAX;
    for (int64_t i = begin; i < end; i++)
        if (narrow_index(&job, i, c->out))
            bad = min64(bad, i);
    note_bad(c, bad);
}

ew_status cpu_check_indices(ew_exec *exec, const ew_check_job *job, int32_t *out)
{
    _Atomic int64_t bad = INT64_MAX;
    parallel_for(exec, job->count, STREAM_GRAIN, narrow_indices, &(checking){job, out, &bad});
    if (bad < job->count)
        report_fault(job, EW_FAULT_INDEX, bad);
    return EW_OK;
}

static void widen_offsets(const void *shared, int64_t begin, int64_t end)
{
    const checking *c = shared;
    for (int64_t i = begin; i < end; i++) {
        if (offset_fault(c->job, i) != EW_FAULT_NONE) {
            note_bad(c, i);
            return;
        }
        ((int64_t *)c->out)[i] = checked_value(c->job, i);
    }
}

ew_status cpu_check_offsets(ew_exec *exec, const ew_check_job *job, int64_t *out)
{
    _Atomic int64_t bad = INT64_MAX;
    parallel_for(exec, job->count, STREAM_GRAIN, widen_offsets, &(checking){job, out, &bad});
    if (bad < job->count) {
        report_fault(job, offset_fault(job, bad), bad);
        memset(out, 0, (size_t)job->count * sizeof *out);
    }
    return EW_OK;
}
