// The two halves of softmax: each row's statistics in one pass, and then its edges normalised.
#include "gpu/message/map.h"
#include "gpu/message/message.h"

namespace gpu {

namespace {

// An edge's own row of values.
template <class T, int Width>
struct EdgeRow {
    using Element = T;
    using Loaded = Vector<T, Width>;
    static constexpr int width = Width;
    static constexpr int batch = tuning::loads_in_flight;

    struct Edge {
        int64_t id;
    };

    const T *x;
    int64_t stride;
    ew_layout layout;

    GPU_FUNCTION Edge edge(int64_t position) const { return {edge_id_at(&layout, position)}; }
    GPU_FUNCTION void bind(int64_t /*row*/, int64_t column) { x += column; }
    GPU_FUNCTION Loaded load(Edge e) const
    {
        return load_constant(reinterpret_cast<const Loaded *>(x + e.id * stride));
    }
    GPU_FUNCTION Real<T> value(Edge /*e*/, const Loaded &row, int i) const
    {
        return widen(row.at[i]);
    }
};

template <class T, int Width>
EdgeRow<T, Width> edge_rows(const ew_layout &layout, const ew_message &m)
{
    return {static_cast<const T *>(m.a.rows.data), m.a.rows.stride, layout};
}

// Those values against two vectors of their row, which stay in registers.
template <class T, int Width>
struct Normalised : EdgeRow<T, Width> {
    ew_rows shifts, factors;
    bool logs;
    Vector<Real<T>, Width> shift, factor;

    GPU_FUNCTION void bind(int64_t row, int64_t column)
    {
        this->x += column;
        shift = load_reals<T, Width>(shifts, row * shifts.stride + column);
        factor = load_reals<T, Width>(factors, row * factors.stride + column);
    }

    GPU_FUNCTION Real<T> value(typename EdgeRow<T, Width>::Edge /*e*/, const Vector<T, Width> &row,
                               int i) const
    {
        return logs ? apply_formula(EW_SHIFTED_TWICE, widen(row.at[i]), shift.at[i], factor.at[i])
                    : apply_formula(EW_EXP_SHIFTED, widen(row.at[i]), shift.at[i], factor.at[i]);
    }
};

template <class T, int Width>
ew_status logsumexp_in_vectors(ew_exec *exec, const ew_reduce_job &job)
{
    return reduce_with<LogSumExp<Real<T>, Width>>(
        exec, job, edge_rows<T, Width>(*job.layout, job.message), false);
}

} // namespace

ew_status reduce_logsumexp(ew_exec *exec, const ew_reduce_job &job)
{
    exec->kernel.name = "reduce";
    return with_type(job.message.dtype, [&](auto type) {
        using T = typename decltype(type)::type;
        constexpr int width = 16 / sizeof(T);
        int fits = widest_vector<T>(exec);
        for (const ew_rows &rows : {job.message.a.rows, job.out, job.factor})
            fits = aligned_elements(rows, job.width, fits);
        return fits == width ? logsumexp_in_vectors<T, width>(exec, job)
                             : logsumexp_in_vectors<T, 1>(exec, job);
    });
}

bool map_normalised(ew_exec *exec, const ew_map_job &job, ew_status &status)
{
    const ew_message &m = job.message;
    if ((m.formula != EW_EXP_SHIFTED && m.formula != EW_SHIFTED_TWICE) ||
        !is_whole(&m.a, EW_AT_EDGE) || !is_whole(&m.b, EW_AT_ROW) || !is_whole(&m.c, EW_AT_ROW) ||
        m.a.rows.dtype != m.dtype || m.fold != 1 || m.winners.rows.data || m.mean_offsets ||
        m.negate)
        return false;
    exec->kernel.name = "softmax";
    status = with_type(m.dtype, [&](auto type) {
        using T = typename decltype(type)::type;
        constexpr int width = 16 / sizeof(T);
        const bool logs = m.formula == EW_SHIFTED_TWICE;
        if (reads_in_vectors(m, job.width, width) &&
            aligned_elements(job.out, job.width, widest_vector<T>(exec)) == width)
            return map_with(
                exec, job,
                Normalised<T, width>{
                    edge_rows<T, width>(*job.layout, m), m.b.rows, m.c.rows, logs, {}, {}});
        return map_with(
            exec, job,
            Normalised<T, 1>{edge_rows<T, 1>(*job.layout, m), m.b.rows, m.c.rows, logs, {}, {}});
    });
    return true;
}

} // namespace gpu
