// Random walks and negative edges, with a thread for each.
#include "gpu/graph/check.h"

#include "common/walks.h"

namespace gpu {

namespace {

GPU_FUNCTION void settle(const ew_check_job &check, bool is_bad, ew_fault_kind kind,
                         int64_t position)
{
    if (check.verdict)
        *check.verdict = is_bad;
    if (is_bad && describe_position(&check, position))
        publish_fault(check.fault, kind);
}

} // namespace

ew_status negatives(ew_exec *exec, const ew_negative_job *given)
{
    const ew_negative_job job = *given;
    return find_first(
        exec, job.dst.shape[0], [=] GPU_LAMBDA(int64_t i) { return draw_negative(&job, i); },
        [=] GPU_LAMBDA(int64_t bad) {
            settle(job.check, bad >= 0, EW_FAULT_FULL, job.given ? bad / job.share : -1);
        });
}

ew_status walk(ew_exec *exec, const ew_walk_job *given)
{
    const ew_walk_job job = *given;
    const int64_t count = job.nodes.shape[0];
    const auto one = [=] GPU_LAMBDA(int64_t i) { return walk_whole(&job, i) >= 0; };
    if (!job.weight.data)
        return for_each(exec, count, one);
    TRY(for_each(exec, job.sums ? job.edges.layout.num_rows : 0,
                 [=] GPU_LAMBDA(int64_t run) { add_up_weights(&job, run); }));
    return find_first(exec, count, one, [=] GPU_LAMBDA(int64_t bad) {
        settle(job.check, bad >= 0, EW_FAULT_WEIGHT, bad < 0 ? -1 : walk_whole(&job, bad));
    });
}

} // namespace gpu
