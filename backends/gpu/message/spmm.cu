// Weighted rows on the reduction engine: SpMM, scatter, segments, and most of their gradients.
#include "gpu/message/padding.h"
#include "gpu/message/reduce.h"
#include "gpu/message/strips.h"

#include "common/message.h"

namespace gpu {

namespace {

// The same with weights in any form, which spares a launch to order them. An edge's weight is
// fetched along with its row.
template <class T, int Width>
struct LooselyWeightedRow : WeightedRow<T, Width> {
    using Base = WeightedRow<T, Width>;

    struct Edge : Base::Edge {
        uint32_t id;
    };

    ew_rows given;
    const uint32_t *ids; // null if they count upward
    const int64_t *mean_offsets;

    GPU_FUNCTION Edge edge(int64_t position) const
    {
        return {{vendor::load_once(this->sources + position), 1},
                ids ? vendor::load_once(ids + position) : static_cast<uint32_t>(position)};
    }
    GPU_FUNCTION Edge shared_edge(int64_t position) const { return edge(position); }
    GPU_FUNCTION void settle(Edge &e) const
    {
        if (given.data)
            e.weight = load_reals<T, 1>(given, e.id * given.stride).at[0];
        if (mean_offsets)
            e.weight /= static_cast<Real<T>>(degree_of(mean_offsets, e.source));
    }
    static GPU_FUNCTION void share_late(const Team &team, int rank, const Edge &own, Edge &e)
    {
        e.weight = team.from(rank, own.weight);
    }
};

// Each tile of columns fetches them again, and they compete with the rows for the cache.
bool finds_weights(const ew_exec *exec, const ew_reduce_job &job, const weighted_rows &form)
{
    const ew_layout &layout = *job.layout;
    if (form.x.site != EW_AT_COLUMN || form.heads > 1 || job.reduce > EW_REDUCE_MEAN ||
        job.message.negate || weights_are_ready(&job, &form) || layout.wide_edge_ids ||
        layout.num_edges > UINT32_MAX || layout.num_columns == 0)
        return false;
    if (exec->tuning.weight_order)
        return exec->tuning.weight_order == 2;
    if (job.width == 1 && layout.strip_items)
        return false;
    const int64_t row_bytes = job.width * dtype_bytes(job.message.dtype);
    return layout.num_edges <= tuning::loose_edges ||
           (layout.num_edges * tuning::scattered_bytes <= exec->traits->cache_bytes &&
            row_bytes <=
                min64(2 * int64_t{tuning::tile_bytes}, cached_row_bytes(exec, layout) * 7 / 4));
}

// The gradient of max and min: only the columns that the edge won. An edge seldom wins, so the
// winners come first and spare most loads of the row.
template <class T, int Width>
struct WonRow {
    using Element = T;
    using Ids = Vector<int32_t, Width>;
    static constexpr int width = WeightedRow<T, Width>::width;
    static constexpr int batch = WeightedRow<T, Width>::batch;

    struct Edge {
        typename WeightedRow<T, Width>::Edge weighted;
        int32_t id;
    };

    struct Loaded { // NOLINT(*.Padding): it lives in registers
        Ids winners;
        Vector<T, Width> row;
        unsigned wins;
    };

    WeightedRow<T, Width> rows;
    const int32_t *winners;
    int64_t stride;
    const int32_t *ids; // null if they count upward

    GPU_FUNCTION Edge edge(int64_t position) const
    {
        return {rows.edge(position),
                ids ? load_constant(ids + position) : static_cast<int32_t>(position)};
    }
    GPU_FUNCTION Edge shared_edge(int64_t position) const { return edge(position); }
    GPU_FUNCTION void settle(Edge &e) const { rows.settle(e.weighted); }
    GPU_FUNCTION void bind(int64_t row, int64_t column)
    {
        rows.bind(row, column);
        winners += column;
    }
    GPU_FUNCTION Loaded load(Edge e) const
    {
        return {load_constant(reinterpret_cast<const Ids *>(winners + e.weighted.source * stride)),
                {},
                0};
    }
    GPU_FUNCTION void follow(Edge e, Loaded &loaded) const
    {
        loaded.wins = matches(loaded.winners, e.id);
        if (loaded.wins)
            loaded.row = rows.load(e.weighted);
    }
    GPU_FUNCTION Real<T> value(Edge e, const Loaded &loaded, int i) const
    {
        return loaded.wins >> i & 1 ? rows.value(e.weighted, loaded.row, i) : 0;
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
    const bool as_is = given.data && dtype_bytes(given.dtype) == sizeof(R) && !mean_offsets;
    if (as_is && heads == 1)
        return for_each(exec, layout.num_edges, [=] GPU_LAMBDA(int64_t position) {
            ordered[position] = load_constant(static_cast<const R *>(given.data) +
                                              edge_id_at(&layout, position) * given.stride);
        });
    if (as_is && layout.edge_ids && !layout.wide_edge_ids && layout.num_edges <= INT32_MAX) {
        const ew_gather_job rows = {layout.edge_ids, false, layout.num_edges,
                                    heads,           given, {ordered, heads, given.dtype},
                                    nullptr};
        const ew_kernel_note note = exec->kernel;
        TRY(gather(exec, &rows));
        exec->kernel = note;
        return EW_OK;
    }
    return for_each(exec, layout.num_edges * heads, [=] GPU_LAMBDA(int64_t i) {
        const int64_t position = heads > 1 ? i / heads : i;
        ordered[i] =
            static_cast<R>(weight_at(&layout, given, mean_offsets, position, i - position * heads));
    });
}

// For bf16. Where its rows miss the cache, narrower tiles gain more.
bool takes_tensor_cores(const ew_exec *exec, const ew_reduce_job &job, const weighted_rows &form)
{
    const ew_layout &layout = *job.layout;
    if (exec->traits->image < 80 || exec->traits->lanes != 32 || form.x.site != EW_AT_COLUMN ||
        form.heads > 1 || job.reduce > EW_REDUCE_MEAN || job.message.mean_offsets ||
        (form.weights.data && form.weights.dtype != job.message.dtype) ||
        aligned_elements(job.out, job.width, 8) < 8)
        return false;
    if (exec->tuning.tensor_cores)
        return exec->tuning.tensor_cores == 2;
    return job.width % tuning::pair_width == 0 &&
           layout.num_edges >= layout.num_rows * tuning::pair_degree &&
           cached_row_bytes(exec, layout) >= 2 * int64_t{tuning::pair_width};
}

template <class T, int Width>
WeightedRow<T, Width> unweighted_rows(const ew_reduce_job &job, const weighted_rows &form)
{
    using R = Real<T>;
    const bool by_column = form.x.site == EW_AT_COLUMN;
    return {static_cast<const char *>(form.x.rows.data),
            by_column ? job.layout->columns : static_cast<const int32_t *>(job.layout->edge_ids),
            nullptr,
            static_cast<R>((job.reduce == EW_REDUCE_MIN) != job.message.negate ? -1 : 1),
            static_cast<uint32_t>(form.x.rows.stride * static_cast<int64_t>(sizeof(T))),
            static_cast<uint32_t>(form.heads),
            static_cast<uint32_t>(job.width / form.heads),
            0};
}

template <class T, int Width>
ew_status sum_won_rows(ew_exec *exec, const ew_reduce_job &job, const weighted_rows &form)
{
    const ew_rows &winners = job.message.winners.rows;
    WonRow<T, Width> message = {unweighted_rows<T, Width>(job, form),
                                static_cast<const int32_t *>(winners.data), winners.stride,
                                static_cast<const int32_t *>(job.layout->edge_ids)};
    TRY(order_weights(exec, job, form, message.rows.weights));
    exec->kernel.name = "spmm_won";
    return reduce_with<Sum<Real<T>, Width>, (Width > 1)>(
        exec, job, message, true, form.heads == 1 ? Sharing::allowed : Sharing::never);
}

template <class T, int Width>
ew_status spmm_in_vectors(ew_exec *exec, const ew_reduce_job &job, const weighted_rows &form)
{
    using R = Real<T>;
    const bool by_column = form.x.site == EW_AT_COLUMN;
    auto message = unweighted_rows<T, Width>(job, form);
    const ew_layout &layout = *job.layout;
    constexpr bool can_stage = Width * sizeof(T) == 16;
    message.half_weights = sizeof(T) == 2 && form.weights.data &&
                           form.weights.dtype == dtype_of<T> && form.heads == 1 &&
                           form.weights.stride == 1 && !layout.edge_ids &&
                           !job.message.mean_offsets;
    constexpr bool can_pair = vendor::has_tensor_cores && dtype_of<T> == EW_BF16 && can_stage;
    const bool pairs = can_pair && takes_tensor_cores(exec, job, form);
    if (message.half_weights) {
        message.weights = static_cast<const R *>(form.weights.data);
    } else if (!pairs && finds_weights(exec, job, form)) {
        const LooselyWeightedRow<T, Width> loose = {message, form.weights,
                                                    static_cast<const uint32_t *>(layout.edge_ids),
                                                    job.message.mean_offsets};
        return reduce_with<Sum<R, Width>, can_stage, can_stage>(
            exec, job, loose, true,
            layout.num_edges > tuning::loose_edges ? Sharing::allowed : Sharing::wanted);
    } else {
        TRY(order_weights(exec, job, form, message.weights));
    }
    if constexpr (can_pair) {
        if (pairs)
            return sum_on_tensor_cores(exec, job, message);
    }
    const Sharing shares = message.sources && form.heads == 1 ? Sharing::allowed : Sharing::never;
    if (job.arg.data)
        return reduce_with<ArgMax<R, Width>>(exec, job, message, by_column);
    if constexpr (Width == 1) {
        if (job.width == 1 && layout.strip_items)
            return reduce_strips(exec, job, message);
    }
    if (job.reduce == EW_REDUCE_MAX || job.reduce == EW_REDUCE_MIN)
        return reduce_with<Max<R, Width>, can_stage, true>(exec, job, message, by_column, shares);
    return reduce_with<Sum<R, Width>, can_stage, true>(exec, job, message, by_column, shares);
}

// Rows that cannot be loaded in whole vectors are worth copying if each is gathered often enough.
bool wants_padding(const ew_exec *exec, const ew_reduce_job &job, const weighted_rows &form,
                   int loaded)
{
    const ew_layout &layout = *job.layout;
    if (form.x.site != EW_AT_COLUMN || form.heads > 1 || job.arg.data || job.width < 3 ||
        exec->tuning.vector_bytes)
        return false;
    const int64_t elements = layout.num_edges * min64(job.width, 1 << 20);
    const bool is_cheap =
        loaded == 1 && job.width > exec->traits->lanes && elements >= 2 * tuning::padding_elements;
    const int64_t degree =
        is_cheap ? tuning::least_padding_degree : tuning::padding_degree * loaded;
    const bool pays =
        layout.num_edges >= layout.num_columns * degree && elements >= tuning::padding_elements;
    return exec->tuning.padding ? exec->tuning.padding == 2 : pays;
}

} // namespace

ew_status reduce(ew_exec *exec, const ew_reduce_job *job)
{
    weighted_rows form;
    if (job->reduce == EW_REDUCE_LOGSUMEXP)
        return reduce_logsumexp(exec, *job);
    if (!as_weighted_rows(job, &form) ||
        (form.x.site == EW_AT_EDGE && job->layout->wide_edge_ids) || form.x.rows.stride < 0 ||
        max64(job->width, form.x.rows.stride) >= 1 << 28)
        return reduce_any(exec, *job);
    exec->kernel.name = "spmm";
    if (job->products) {
        TRY(reduce_with_products(exec, *job, form));
        if (job->products->is_done)
            return EW_OK;
    }
    return with_type(job->message.dtype, [&](auto type) {
        using T = typename decltype(type)::type;
        const int64_t head_width = job->width / form.heads;
        const int width =
            aligned_elements(form.x.rows, head_width,
                             aligned_elements(job->out, head_width, widest_vector<T>(exec)));
        if (job->message.winners.rows.data)
            return aligned_elements(job->message.winners.rows, head_width, width) >= won_width<T>
                       ? sum_won_rows<T, won_width<T>>(exec, *job, form)
                       : sum_won_rows<T, 1>(exec, *job, form);
        const bool copies = width * sizeof(T) < 16 && wants_padding(exec, *job, form, width);
        auto padded_width = static_cast<int>(job->width);
        if (copies)
            TRY(pad_rows<T>(exec, job->layout->num_columns, 1, padded_width, form.x.rows));
        if (copies || width * sizeof(T) == 16)
            return spmm_in_vectors<T, 16 / sizeof(T)>(exec, *job, form);
        return width >= 2 ? spmm_in_vectors<T, 2>(exec, *job, form)
                          : spmm_in_vectors<T, 1>(exec, *job, form);
    });
}

} // namespace gpu
