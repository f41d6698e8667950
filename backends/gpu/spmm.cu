// SpMM on the reduction engine: the message is a source's row times the edge's weight.
#include "gpu/reduce.h"

#include "common/convert.h"

namespace gpu {

namespace {

template <class T, int Width>
struct WeightedRow {
    using Element = T;
    using Loaded = Vector<T, Width>;
    static constexpr int width = Width;

    struct Edge {
        int32_t source;
        Real<T> weight;
    };

    const T *x;
    int64_t stride;
    const int32_t *sources;
    const Real<T> *weights; // by position, or null
    Real<T> sign;

    GPU_FUNCTION Edge edge(int64_t position) const
    {
        return {load_constant(sources + position),
                weights ? sign * load_constant(weights + position) : sign};
    }
    GPU_FUNCTION void bind(int64_t column) { x += column; }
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
ew_status order_weights(ew_exec *exec, const ew_spmm_job &job, const R *&weights)
{
    const ew_layout layout = *job.layout;
    const ew_rows given = job.weights;
    weights = static_cast<const R *>(given.data);
    if (!weights ||
        (!layout.edge_ids && given.stride == 1 && dtype_bytes(given.dtype) == sizeof(R)))
        return EW_OK;
    R *ordered = nullptr;
    TRY(scratch(exec, layout.num_edges, ordered));
    weights = ordered;
    return for_each(exec, layout.num_edges, [=] GPU_LAMBDA(int64_t position) {
        ordered[position] = static_cast<R>(
            load_element(given.data, given.dtype, edge_id_at(&layout, position) * given.stride));
    });
}

template <class T, int Width>
ew_status spmm_in_vectors(ew_exec *exec, const ew_spmm_job &job)
{
    WeightedRow<T, Width> message = {static_cast<const T *>(job.x.data), job.x.stride,
                                     job.layout->columns, nullptr,
                                     static_cast<Real<T>>(job.reduce == EW_REDUCE_MIN ? -1 : 1)};
    TRY(order_weights(exec, job, message.weights));
    return reduce(exec, job, message);
}

} // namespace

ew_status spmm(ew_exec *exec, const ew_spmm_job *job)
{
    const int forced = exec->tuning.vector_bytes;
    const int limit = forced > 0 && forced < 16 ? forced : 16;
    const int bytes =
        vector_bytes_for(job->x, job->width, vector_bytes_for(job->out, job->width, limit));
    exec->kernel.name = "spmm";
    return with_type(job->x.dtype, [&](auto type) {
        using T = typename decltype(type)::type;
        if (bytes == 16)
            return spmm_in_vectors<T, 16 / sizeof(T)>(exec, *job);
        if (bytes >= 2 * static_cast<int>(sizeof(T)))
            return spmm_in_vectors<T, 2>(exec, *job);
        return spmm_in_vectors<T, 1>(exec, *job);
    });
}

} // namespace gpu
