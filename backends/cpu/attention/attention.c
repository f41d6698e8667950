/* Drives a pass of attention: chooses the kernels, and gives the pieces of hubs their room. */
#include "cpu/device/variants.h"
#include "cpu/kernels.h"
#include "cpu/tuning.h"

DECLARE_VARIANTS(attention_kernels, attention);

ew_status cpu_attention(ew_exec *exec, const ew_attention_job *job)
{
    const int64_t keys = job->scoring == EW_SCORE_GAT ? job->value_width : job->key_width;
    const int64_t size = real_bytes(job->dtype);
    const int64_t widest = max64(keys, job->value_width);
    const cpu_isa isa = isa_choose(exec, min64(keys, job->value_width) * size);
    const attention_kernels *kernels = attention_variants[isa][job->dtype];
    const int64_t pieces = ((const cpu_plan *)job->layout->plan)->count;
    attending a = {job, exec->tuning.tile_vectors, NULL, 2 + 2 * widest};
    if (pieces > 0) {
        a.partials = exec->scratch(exec, pieces, (size_t)(job->heads * a.head_reals * size));
        if (!a.partials)
            return EW_ERROR_MEMORY;
    }
    const bool scheduled =
        follows_schedule(exec, job->layout, job->heads * widest * size, SCHEDULED_PAIR_BYTES);
    for_each_span(exec, job->layout, job->heads * widest * size, scheduled, kernels->walk, &a);
    parallel_for(exec, pieces, max64(1, STREAM_GRAIN / (job->heads * a.head_reals)), kernels->merge,
                 &a);
    exec->kernel = (ew_kernel_note){
        "attention", isa_name(isa), {"hub_pieces", "scheduled"}, {(int32_t)pieces, scheduled}};
    return EW_OK;
}
