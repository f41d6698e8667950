// Checks of raw indices and offsets. Faults go into mapped memory, so nothing is read back.
#include "gpu/graph/check.h"

#include "common/convert.h"

namespace gpu {

namespace {

GPU_KERNEL void clear_unless_kernel(const int32_t *good, int64_t *out, int64_t count)
{
    for (int64_t i = *good ? count : global_thread(); i < count; i += global_threads())
        out[i] = 0;
}

GPU_KERNEL void spoil_kernel(ew_spoil_job job)
{
    int32_t bad = 0;
    for (int32_t i = 0; i < job.count; i++)
        bad |= *job.verdicts[i];
    const ew_dtype dtype = job.out.dtype;
    const int64_t count = bad ? element_count(&job.out) : 0;
    const int64_t integer = EW_SPOILED_INTEGER;
    const double real = __builtin_nan("");
    for (int64_t i = global_thread(); i < count; i += global_threads()) {
        const int64_t at = element_offset(&job.out, i);
        if (dtype == EW_I64)
            static_cast<int64_t *>(job.out.data)[at] = integer;
        else if (dtype == EW_I32)
            convert_element(job.out.data, dtype, at, &integer, EW_I64, 0);
        else
            convert_element(job.out.data, dtype, at, &real, EW_F64, 0);
    }
}

} // namespace

// It nearly always has nothing to do, so the grid is small.
ew_status spoil(ew_exec *exec, const ew_spoil_job *job)
{
    const int64_t blocks = min64(divide_up(element_count(&job->out), tuning::stride_threads),
                                 exec->traits->processors);
    return launch(exec, spoil_kernel, dim3(static_cast<unsigned>(blocks)), tuning::stride_threads,
                  *job);
}

ew_status check_indices(ew_exec *exec, const ew_check_job *check, int32_t *out)
{
    const ew_check_job job = *check;
    return find_first(
        exec, job.count, [=] GPU_LAMBDA(int64_t i) { return narrow_index(&job, i, out); },
        [=] GPU_LAMBDA(int64_t bad) {
            if (job.verdict)
                *job.verdict = bad >= 0;
            if (bad >= 0)
                report_fault(&job, EW_FAULT_INDEX, bad);
        });
}

ew_status check_offsets(ew_exec *exec, const ew_check_job *check, int64_t *out)
{
    const ew_check_job job = *check;
    int32_t *good = nullptr;
    TRY(scratch(exec, 1, good));
    TRY(find_first(
        exec, job.count,
        [=] GPU_LAMBDA(int64_t i) {
            out[i] = checked_value(&job, i);
            return offset_fault(&job, i) != EW_FAULT_NONE;
        },
        [=] GPU_LAMBDA(int64_t bad) {
            if (job.verdict)
                *job.verdict = bad >= 0;
            *good = bad < 0;
            if (bad >= 0)
                report_fault(&job, offset_fault(&job, bad), bad);
        }));
    return launch(exec, clear_unless_kernel, striding_grid(exec, job.count), tuning::stride_threads,
                  static_cast<const int32_t *>(good), out, job.count);
}

} // namespace gpu
