// Dot products between the two ends of each edge.
//
// The lanes of a slot spread over one head's columns and take four consecutive edges at a time,
// which share the load of the row's own vector.
#include "gpu/message/fours.h"
#include "gpu/message/map.h"

#include "common/message.h"

namespace gpu {

namespace {

struct EndProducts {
    end_products form;
    ew_rows winners;
    const int64_t *mean_offsets;
    int64_t heads, length;
    // This launch's columns of each head. Sums pass between launches in `carried`, by position.
    int64_t first;
    int count;
    int tile_heads; // that share the loads of indices
    void *carried;
};

// One lane's columns of a head. With `Won`, only those that the edge won count.
template <class T, int Width, bool Won>
struct Operands {
    using Row = Vector<T, Width>;

    const T *own, *x;
    const int32_t *winners;
    int64_t stride;

    // Adds the vector at column k. An absent edge has a negative source.
    GPU_FUNCTION void add(int k, const int32_t (&sources)[together], const int32_t (&ids)[together],
                          Real<T> (&sums)[together]) const
    {
        Row rows[together] = {};
        unsigned wins[together];
        Vector<int32_t, Width> winner = {};
        if constexpr (Won)
            winner = load_constant(reinterpret_cast<const Vector<int32_t, Width> *>(winners + k));
        GPU_UNROLL
        for (int n = 0; n < together; n++) {
            wins[n] = Won ? matches(winner, ids[n]) : ~0U;
            if (sources[n] >= 0 && wins[n])
                rows[n] = load_constant(reinterpret_cast<const Row *>(x + sources[n] * stride + k));
        }
        const Row shared = load_constant(reinterpret_cast<const Row *>(own + k));
        GPU_UNROLL
        for (int n = 0; n < together; n++) {
            GPU_UNROLL
            for (int i = 0; i < Width; i++)
                if (wins[n] >> i & 1)
                    sums[n] += widen(shared.at[i]) * widen(rows[n].at[i]);
        }
    }
};

// A lane has the loads of `Depth` vectors in flight. Only with `Heads` does a tile hold several.
template <class T, int Width, bool Won, int Depth, bool Heads>
GPU_KERNEL GPU_BOUNDS(tuning::reduce_threads,
                      (Depth == 1 ? 8 : 6) - Heads) void products_kernel(Reduction r, EndProducts p)
{
    using R = Real<T>;
    const Piece piece = own_piece(r);
    const int length = piece.length();
    const int longest = longest_in_warp(r, r.shape.columns_log2 + r.shape.slots_log2, length);
    const Team slot = Team::in_step(r.shape.columns_log2);
    const Team four = Team::in_step(together_log2);
    const int64_t first_head =
        ((r.first_vector >> r.shape.columns_log2) + blockIdx.y) * p.tile_heads;
    const int heads = static_cast<int>(min64(p.heads - first_head, p.tile_heads));
    const int64_t column = first_head * p.length + p.first;
    const int64_t row = max64(piece.row, 0);
    const Operands<T, Width, Won> operands = {
        static_cast<const T *>(p.form.by_row.data) + row * p.form.by_row.stride + column,
        static_cast<const T *>(p.form.by_column.data) + column,
        Won ? static_cast<const int32_t *>(p.winners.data) + row * p.winners.stride + column
            : nullptr,
        p.form.by_column.stride};
    const int step = together << r.shape.slots_log2;
    const int rank = Team(r.shape.columns_log2 + r.shape.slots_log2).rank();
    const auto source_at = [&](int i) {
        return i < length ? load_constant(r.layout.columns + piece.begin + i) : -1;
    };
    int own = (rank >> r.shape.columns_log2) * together + four.rank();
    int32_t next = source_at(own);
    for (int done = 0; done < longest; done += step, own += step) {
        const int64_t id = own < length ? edge_id_at(&r.layout, piece.begin + own) : 0;
        const bool stores = own < length && slot.rank() < together;
        int32_t sources[together];
        int32_t ids[together];
        GPU_UNROLL
        for (int n = 0; n < together; n++) {
            sources[n] = four.from(n, next);
            ids[n] = Won ? four.from(n, static_cast<int32_t>(id)) : 0;
        }
        next = source_at(own + step);
        GPU_NO_UNROLL
        for (int head = 0; head < (Heads ? heads : 1); head++) {
            const int64_t carried = (piece.begin + own) * p.heads + first_head + head;
            const R before = stores && p.first > 0 ? static_cast<R *>(p.carried)[carried] : 0;
            const int span = slot.size() * Width;
            R sums[together] = {};
            GPU_NO_UNROLL
            for (int k = head * p.count + slot.rank() * Width; k < (head + 1) * p.count;
                 k += Depth * span) {
                GPU_UNROLL
                for (int d = 0; d < Depth; d++)
                    operands.add(k + d * span, sources, ids, sums);
            }
            Vector<R, 1> total = {before + add_up(slot, sums)};
            if (stores && p.first + p.count < p.length) {
                static_cast<R *>(p.carried)[carried] = total.at[0];
            } else if (stores) {
                if (p.mean_offsets)
                    total.at[0] /= static_cast<R>(degree_of(p.mean_offsets, piece.row));
                store_reals<T>(r.out, id * r.out.stride + first_head + head, total);
            }
        }
    }
}

// Where whole rows overflow the cache and parts of them fit, each part takes a launch.
int64_t pass_bytes(const ew_exec *exec, const ew_layout &layout)
{
    if (exec->tuning.pass_bytes)
        return exec->tuning.pass_bytes;
    const int64_t bytes = tuning::pass_caches * cached_row_bytes(exec, layout);
    const bool pays =
        layout.num_edges / layout.num_rows >= tuning::pass_degree && bytes >= tuning::tile_bytes;
    return int64_t{1} << (pays ? min64(bit_count(bytes) - 1, 30) : 30);
}

template <class T, int Width, bool Won>
ew_status run_products(ew_exec *exec, const ew_map_job &job, const end_products &form)
{
    constexpr int vector_bytes = Width * sizeof(T);
    const ew_message &m = job.message;
    EndProducts p = {form, m.winners.rows, m.mean_offsets, job.width, m.fold, 0, 0, 1, nullptr};
    const int64_t pass =
        min64(m.fold, max64(pass_bytes(exec, *job.layout) / vector_bytes, 1) * Width);
    if (pass < m.fold) {
        Real<T> *carried = nullptr;
        TRY(scratch(exec, job.layout->num_edges * job.width, carried));
        p.carried = carried;
    }
    Reduction r = {};
    r.layout = *job.layout;
    r.out = job.out;
    r.shape = choose_product_shape(exec, r.layout, pass / Width);
    const int64_t fitting = pass_bytes(exec, r.layout) / (m.fold * static_cast<int64_t>(sizeof(T)));
    p.tile_heads =
        static_cast<int>(min64(max64(fitting, 1), min64(job.width, Won ? 1 : tuning::tile_heads)));
    r.all_vectors = divide_up(job.width, p.tile_heads) << r.shape.columns_log2;
    exec->kernel.name = "sddmm";
    note_shape(exec, Won ? "won" : "dot", r.shape, vector_bytes);
    for (; p.first < m.fold; p.first += pass) {
        p.count = static_cast<int>(min64(pass, m.fold - p.first));
        constexpr int depth = Width > 1 && !Won ? 2 : 1;
        const bool deep = p.count % (depth * Width << r.shape.columns_log2) == 0;
        void (*const kernels[2][2])(Reduction, EndProducts) = {
            {products_kernel<T, Width, Won, 1, false>,
             products_kernel<T, Width, Won, depth, false>},
            {products_kernel<T, Width, Won, 1, !Won>, products_kernel<T, Width, Won, depth, !Won>}};
        TRY(run_kernel(exec, r, 0, kernels[p.tile_heads > 1][deep], p));
    }
    return EW_OK;
}

} // namespace

bool map_end_products(ew_exec *exec, const ew_map_job &job, ew_status &status)
{
    end_products form;
    if (!as_end_products(&job, &form))
        return false;
    status = with_type(job.message.dtype, [&](auto type) {
        using T = typename decltype(type)::type;
        constexpr int widest = 16 / sizeof(T);
        const ew_rows &winners = job.message.winners.rows;
        int width = widest_vector<T>(exec);
        for (const ew_rows &rows : {form.by_row, form.by_column})
            width = aligned_elements(rows, job.message.fold, width);
        if (winners.data)
            return aligned_elements(winners, job.message.fold, width) >= won_width<T>
                       ? run_products<T, won_width<T>, true>(exec, job, form)
                       : run_products<T, 1, true>(exec, job, form);
        return width == widest ? run_products<T, widest, false>(exec, job, form)
                               : run_products<T, 1, false>(exec, job, form);
    });
    return true;
}

} // namespace gpu
