// Reductions of any message.
#include "gpu/message/message.h"

#include "gpu/message/reduce.h"

namespace gpu {

namespace {

template <class T, int Width>
ew_status reduce_in_vectors(ew_exec *exec, const ew_reduce_job &job)
{
    AnyMessage<T, Width> message = {job.message, *job.layout};
    message.m.negate ^= job.reduce == EW_REDUCE_MIN;
    if (job.reduce == EW_REDUCE_MAX || job.reduce == EW_REDUCE_MIN)
        return reduce_with<ArgMax<Real<T>, Width>>(exec, job, message, false);
    return reduce_with<Sum<Real<T>, Width>>(exec, job, message, false);
}

} // namespace

ew_status reduce_any(ew_exec *exec, const ew_reduce_job &job)
{
    exec->kernel.name = "reduce";
    return with_type(job.message.dtype, [&](auto type) {
        using T = typename decltype(type)::type;
        constexpr int width = 16 / sizeof(T);
        const bool in_vectors =
            job.message.fold == 1 && reads_in_vectors(job.message, job.width, width) &&
            aligned_elements(job.out, job.width, widest_vector<T>(exec)) == width;
        return in_vectors ? reduce_in_vectors<T, width>(exec, job)
                          : reduce_in_vectors<T, 1>(exec, job);
    });
}

} // namespace gpu
