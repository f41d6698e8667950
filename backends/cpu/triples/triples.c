/* Drives the kernels of triples. */
#include "cpu/device/variants.h"
#include "cpu/kernels.h"
#include "cpu/tuning.h"

DECLARE_VARIANTS(triple_kernels, triples);
DECLARE_REAL_VARIANTS(distance_kernels, distances);

ew_status cpu_triples(ew_exec *exec, const ew_triple_job *job)
{
    const cpu_isa isa = isa_choose(exec, job->width * real_bytes(job->dtype));
    parallel_for(exec, job->count,
                 divide_up(STREAM_GRAIN, (job->width + 8) * (job->term_count + 1)),
                 triples_variants[isa][job->dtype]->triples, job);
    exec->kernel = (ew_kernel_note){.name = "triples", .variant = isa_name(isa)};
    return EW_OK;
}

ew_status cpu_distances(ew_exec *exec, const ew_distance_job *job)
{
    const cpu_isa isa = isa_choose(exec, job->width * real_bytes(job->a.dtype));
    parallel_for(exec, job->count,
                 job->step == EW_ALL_SLOPES ? SLOPE_GRAIN : divide_up(STREAM_GRAIN, job->width + 8),
                 distances_variants[isa][job->a.dtype == EW_F64]->rows, job);
    return EW_OK;
}

ew_status cpu_rank(ew_exec *exec, const ew_rank_job *job)
{
    parallel_for(exec, job->count, divide_up(STREAM_GRAIN, job->entities + 1),
                 triples_variants[isa_choose(exec, INT64_MAX)][job->scores.dtype]->rank, job);
    return EW_OK;
}
