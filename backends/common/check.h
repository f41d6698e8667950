/* What makes an index or an offset bad. */
#ifndef EW_COMMON_CHECK_H
#define EW_COMMON_CHECK_H

#include "common/portable.h"

PORTABLE_FUNCTION int64_t checked_value(const ew_check_job *job, int64_t i)
{
    return job->wide ? ((const int64_t *)job->data)[i * job->stride]
                     : ((const int32_t *)job->data)[i * job->stride];
}

/* Writes index i narrowed, or -1, and returns whether it is bad. */
PORTABLE_FUNCTION bool narrow_index(const ew_check_job *job, int64_t i, int32_t *out)
{
    const int64_t value = checked_value(job, i);
    const bool ignored =
        (job->has_ignored && value == job->ignored) || (job->ends && job->ends[i] < 0);
    const bool inside = (uint64_t)value < (uint64_t)job->limit;
    out[i] = inside && !ignored ? (int32_t)value : -1;
    return !inside && !ignored;
}

PORTABLE_FUNCTION ew_fault_kind offset_fault(const ew_check_job *job, int64_t i)
{
    const int64_t value = checked_value(job, i);
    if (i == 0 && value != 0)
        return EW_FAULT_OFFSET_FIRST;
    if (i > 0 && value < checked_value(job, i - 1))
        return EW_FAULT_OFFSET_FALLS;
    if (value > job->limit)
        return EW_FAULT_OFFSET_OVER;
    return i == job->count - 1 && value != job->limit ? EW_FAULT_OFFSET_LAST : EW_FAULT_NONE;
}

/* Fills all of the job's fault but its kind, which the caller sets last, since the host may be
 * reading. False if it holds a fault already. */
PORTABLE_FUNCTION bool describe_fault(const ew_check_job *job, ew_fault_kind kind, int64_t i)
{
    ew_fault *fault = job->fault;
    if (fault->kind != EW_FAULT_NONE)
        return false;
    fault->position = i;
    fault->value = checked_value(job, i);
    fault->limit = kind == EW_FAULT_OFFSET_FALLS ? checked_value(job, i - 1) : job->limit;
    fault->names = job->names;
    return true;
}

#endif
