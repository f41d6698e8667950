// How a kernel tells the host of a fault.
#ifndef EW_GPU_CHECK_H
#define EW_GPU_CHECK_H

#include "gpu/device/launch.h"

#include "common/check.h"

namespace gpu {

// The rest of it has been written.
GPU_FUNCTION void publish_fault(ew_fault *fault, ew_fault_kind kind)
{
    __threadfence_system();
    *static_cast<volatile int64_t *>(&fault->kind) = kind;
}

GPU_FUNCTION void report_fault(const ew_check_job *job, ew_fault_kind kind, int64_t i)
{
    if (describe_fault(job, kind, i))
        publish_fault(job->fault, kind);
}

} // namespace gpu

#endif
