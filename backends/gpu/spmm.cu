// Weighted rows on the reduction engine: SpMM, scatter, segments, and most of their gradients.
#include "gpu/reduce.h"

#include "common/message.h"

namespace gpu {

namespace {

template <class T, int Width>
struct WeightedRow {
    using Element = T;
    using Loaded = Vector<T, Width>;
    static constexpr int width = Width;
    static constexpr int batch = tuning::loads_in_flight;

    struct Edge {
        int32_t source;
        Real<T> weight;
    };

    const T *x;
    int64_t stride;
    const int32_t *sources; // null if they count upward
    const Real<T> *weights; // [positions][heads], or null
    Real<T> sign;
    int64_t heads, head_width;

    GPU_FUNCTION Edge edge(int64_t position) const
    {
        return {sources ? load_constant(sources + position) : static_cast<int32_t>(position),
                weights ? sign * load_constant(weights + position * heads) : sign};
    }
    GPU_FUNCTION void bind(int64_t /*row*/, int64_t column)
    {
        x += column;
        if (heads > 1)
            weights += column / head_width;
    }
    GPU_FUNCTION Loaded load(Edge e) const
    {
        return load_constant(reinterpret_cast<const Loaded *>(x + e.source * stride));
    }
    GPU_FUNCTION Real<T> value(Edge e, const Loaded &row, int i) const
    {
        return e.weight * widen(row.at[i]);
    }
};

// Each column tile streams the weights again, so any other form is put in order first.
template <class R>
ew_status order_weights(ew_exec *exec, const ew_reduce_job &job, const weighted_rows &form,
                        const R *&weights)
{
    const ew_layout layout = *job.layout;
    const ew_rows given = form.weights;
    const int64_t heads = form.heads;
    const int64_t *mean_offsets = job.message.mean_offsets;
    weights = static_cast<const R *>(given.data);
    if (weights_are_ready(&job, &form))
        return EW_OK;
    R *ordered = nullptr;
    TRY(scratch(exec, layout.num_edges * heads, ordered));
    weights = ordered;
    return for_each(exec, layout.num_edges * heads, [=] GPU_LAMBDA(int64_t i) {
        const int64_t position = heads > 1 ? i / heads : i;
        ordered[i] =
            static_cast<R>(weight_at(&layout, given, mean_offsets, position, i - position * heads));
    });
}

template <class T, int Width>
ew_status spmm_in_vectors(ew_exec *exec, const ew_reduce_job &job, const weighted_rows &form)
{
    using R = Real<T>;
    const bool by_column = form.x.place == EW_AT_COLUMN;
    WeightedRow<T, Width> message = {
        static_cast<const T *>(form.x.rows.data),
        form.x.rows.stride,
        by_column ? job.layout->columns : static_cast<const int32_t *>(job.layout->edge_ids),
        nullptr,
        static_cast<R>((job.reduce == EW_REDUCE_MIN) != job.message.negate ? -1 : 1),
        form.heads,
        job.width / form.heads};
    TRY(order_weights(exec, job, form, message.weights));
    constexpr bool can_stage = Width * sizeof(T) == 16;
    const bool shares = message.sources && form.heads == 1;
    if (job.arg.data)
        return reduce_with<ArgMax<R, Width>>(exec, job, message, by_column);
    if (job.reduce == EW_REDUCE_MAX || job.reduce == EW_REDUCE_MIN)
        return reduce_with<Max<R, Width>, can_stage>(exec, job, message, by_column, shares);
    return reduce_with<Sum<R, Width>, can_stage>(exec, job, message, by_column, shares);
}

} // namespace

ew_status reduce(ew_exec *exec, const ew_reduce_job *job)
{
    weighted_rows form;
    if (job->reduce == EW_REDUCE_LOGSUMEXP)
        return reduce_logsumexp(exec, *job);
    if (!as_weighted_rows(job, &form) || (form.x.place == EW_AT_EDGE && job->layout->wide_edge_ids))
        return reduce_any(exec, *job);
    exec->kernel.name = "spmm";
    return with_type(job->message.dtype, [&](auto type) {
        using T = typename decltype(type)::type;
        const int64_t head_width = job->width / form.heads;
        const int width =
            aligned_elements(form.x.rows, head_width,
                             aligned_elements(job->out, head_width, widest_vector<T>(exec)));
        if (width * sizeof(T) == 16)
            return spmm_in_vectors<T, 16 / sizeof(T)>(exec, *job, form);
        return width >= 2 ? spmm_in_vectors<T, 2>(exec, *job, form)
                          : spmm_in_vectors<T, 1>(exec, *job, form);
    });
}

} // namespace gpu
