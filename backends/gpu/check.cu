// Checks of raw indices and offsets. Faults go into mapped memory, so nothing is read back.
#include "gpu/launch.h"

#include "common/check.h"

namespace gpu {

namespace {

GPU_KERNEL void clear_unless_kernel(const int32_t *good, int64_t *out, int64_t count)
{
    for (int64_t i = *good ? count : global_thread(); i < count; i += global_threads())
        out[i] = 0;
}

} // namespace

ew_status check_indices(ew_exec *exec, const ew_check_job *check, int32_t *out)
{
    const ew_check_job job = *check;
    return find_first(
        exec, job.count, [=] GPU_LAMBDA(int64_t i) { return narrow_index(&job, i, out); },
        [=] GPU_LAMBDA(int64_t bad) {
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
            *good = bad < 0;
            if (bad >= 0)
                report_fault(&job, offset_fault(&job, bad), bad);
        }));
    return launch(exec, clear_unless_kernel, striding_grid(exec, job.count), tuning::stride_threads,
                  static_cast<const int32_t *>(good), out, job.count);
}

} // namespace gpu
