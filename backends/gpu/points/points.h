// What the kernels on points share.
#ifndef EW_GPU_POINTS_H
#define EW_GPU_POINTS_H

#include "gpu/device/teams.h"
#include "gpu/graph/check.h"

#include "common/search.h"

namespace gpu {

// Checks and places all points, and leaves any flaw in the tally. If it `bins`, it also gives the
// sources that order.
ew_status place_points(ew_exec *exec, searching &s, bool bins);

// For systems of at most so many points.
ew_status order_by_tree(ew_exec *exec, searching &s, int64_t largest);

// One thread gives the verdict, and tells the host of the fault that `describe` fills in.
template <class Describe>
GPU_FUNCTION void report_flaw(const placing &p, Describe describe)
{
    if (p.given.check.verdict)
        *p.given.check.verdict = p.totals->flaw != 0;
    const ew_fault_kind kind = p.totals->flaw ? describe() : EW_FAULT_NONE;
    if (kind != EW_FAULT_NONE)
        publish_fault(p.given.check.fault, kind);
}

// Its bits, which rise as it does if it is not negative.
GPU_FUNCTION int float_bits(float value)
{
    int bits = 0;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

GPU_FUNCTION float plus_square(float sum, float d)
{
    return fmaf(d, d, sum);
}

GPU_FUNCTION double plus_square(double sum, double d)
{
    return fma(d, d, sum);
}

} // namespace gpu

#endif
