// A weighted sum with its products: both gradients of such a sum, from one gather of each row.
//
// A slot spans the whole row. In each round its lanes look up an edge each, the slot takes those
// four at a time, and each lane ends up with the product of its own.
#include "gpu/message/fours.h"
#include "gpu/message/reduce.h"

namespace gpu {

namespace {

struct Operands {
    const char *x;
    uint32_t stride; // in bytes
    int vectors;
    ew_rows weights, by_row, products;
    const int64_t *mean_offsets;
};

// A lane has `Depth` vectors of a row, a slot's width apart.
template <class T, int Depth, int Width = 16 / sizeof(T)>
class Summer : RowMerger<Sum<Real<T>, Depth * Width>, Depth * Width> {
    using R = Real<T>;
    using Base = RowMerger<Sum<R, Depth * Width>, Depth * Width>;
    using Base::piece_, Base::r_, Base::state_;
    using Row = Vector<T, Width>;

    struct Edge {
        int32_t source; // negative if it is absent
        uint32_t id;
    };

public:
    GPU_FUNCTION Summer(const Reduction &r, const Operands &given, const Piece &piece)
        : Base(r, piece, r.shape.slots_log2), given_(given),
          lanes_(Team::in_step(r.shape.columns_log2)),
          x_(vendor::computed_once(given.x + lanes_.rank() * sizeof(Row)))
    {
    }

    GPU_FUNCTION void walk(int longest)
    {
        const int slots_log2 = r_.shape.slots_log2;
        const int round = lanes_.size() << slots_log2;
        const int first = (lanes_.rank() << slots_log2) + this->slot_;
        Edge next = edge_at(first);
        Vector<R, Width> own[Depth] = {};
        GPU_UNROLL
        for (int d = 0; d < Depth; d++)
            if (piece_.length() && has(d))
                own[d] = load_reals<T, Width>(given_.by_row,
                                              piece_.row * given_.by_row.stride + column(d));
        GPU_NO_UNROLL
        for (int done = 0; done < longest; done += round) {
            const Edge edge = next;
            next = edge_at(done + round + first);
            Vector<R, 1> weight = {};
            R degree = 1;
            if (edge.source >= 0)
                weight = load_reals<T, 1>(given_.weights, edge.id * given_.weights.stride);
            if (given_.mean_offsets && edge.source >= 0) {
                degree = static_cast<R>(degree_of(given_.mean_offsets, edge.source));
                weight.at[0] /= degree;
            }
            R product = 0;
            GPU_NO_UNROLL
            for (int i = 0; i < lanes_.size() && done + (i << slots_log2) < longest;
                 i += together) {
                const R total = take(i, edge.source, weight.at[0], own);
                product = (lanes_.rank() & -together) == i ? total : product;
            }
            if (given_.mean_offsets)
                product /= degree;
            if (edge.source >= 0)
                store_reals<T, 1>(given_.products, edge.id * given_.products.stride, {product});
        }
    }

    GPU_FUNCTION void finish()
    {
        int64_t begin = 0;
        int64_t degree = 0;
        if (piece_.row < 0 || !this->complete(begin, degree) || !this->stores())
            return;
        GPU_UNROLL
        for (int d = 0; d < Depth; d++) {
            Vector<R, Width> sums;
            GPU_UNROLL
            for (int i = 0; i < Width; i++)
                sums.at[i] = state_.value.at[d * Width + i];
            if (has(d))
                store_reals<T>(r_.out, piece_.row * r_.out.stride + column(d), sums);
        }
    }

private:
    GPU_FUNCTION int column(int d) const { return (lanes_.rank() + d * lanes_.size()) * Width; }
    GPU_FUNCTION bool has(int d) const { return column(d) < given_.vectors * Width; }

    GPU_FUNCTION Edge edge_at(int i) const
    {
        const auto *ids = static_cast<const uint32_t *>(r_.layout.edge_ids);
        Edge edge = {-1, static_cast<uint32_t>(piece_.begin + i)};
        if (i < piece_.length())
            edge.source = vendor::load_once(r_.layout.columns + piece_.begin + i);
        if (i < piece_.length() && ids)
            edge.id = vendor::load_once(ids + piece_.begin + i);
        return edge;
    }

    // Adds the edges of four lanes. Their weights are needed last, and arrive along with the rows.
    GPU_FUNCTION R take(int first, int32_t own_source, R own_weight,
                        const Vector<R, Width> (&own)[Depth])
    {
        Row rows[together][Depth] = {};
        GPU_UNROLL
        for (int n = 0; n < together; n++) {
            const int32_t source = lanes_.from(first + n, own_source);
            const auto *row = reinterpret_cast<const Row *>(
                x_ + uint64_t{static_cast<uint32_t>(source)} * given_.stride);
            GPU_UNROLL
            for (int d = 0; d < Depth; d++) {
                const Row *from = vendor::computed_once(row + d * lanes_.size());
                const bool inside = has(d);
                if (source >= 0 && inside)
                    rows[n][d] = load_constant(from);
            }
        }
        R products[together] = {};
        GPU_UNROLL
        for (int n = 0; n < together; n++) {
            const R weight = lanes_.from(first + n, own_weight);
            GPU_UNROLL
            for (int i = 0; i < Depth * Width; i++) {
                const R value = widen(rows[n][i / Width].at[i % Width]);
                products[n] += value * own[i / Width].at[i % Width];
                state_.value.at[i] += value * weight;
            }
        }
        return add_up(lanes_, products);
    }

    const Operands &given_;
    Team lanes_;
    const char *x_;
};

template <class T, int Depth>
GPU_KERNEL GPU_BOUNDS(tuning::reduce_threads,
                      (Depth == 1 ? 8 : 6) -
                          (sizeof(T) == 4 ? 0 : Depth)) void sum_and_products_kernel(Reduction r,
                                                                                     Operands given)
{
    const Piece piece = own_piece(r);
    Summer<T, Depth> summer(r, given, piece);
    summer.walk(longest_in_warp(r, r.shape.columns_log2 + r.shape.slots_log2, piece.length()));
    summer.finish();
}

bool is_dense(const ew_layout &layout)
{
    return layout.num_edges / layout.num_rows >= tuning::pass_degree;
}

// Products out of order are scattered, which costs a sector's way to memory and back unless they
// and the weights stay in the cache. Only rows that are wide and seldom cached outweigh that.
bool pays(const ew_exec *exec, const ew_layout &layout, int64_t vectors)
{
    return !layout.edge_ids ||
           layout.num_edges * tuning::scattered_bytes <= exec->traits->cache_bytes ||
           (vectors * 16 >= 2 * int64_t{tuning::tile_bytes} && !is_dense(layout));
}

} // namespace

ew_status reduce_with_products(ew_exec *exec, const ew_reduce_job &job, const weighted_rows &form)
{
    return with_type(job.message.dtype, [&](auto type) {
        using T = typename decltype(type)::type;
        constexpr int width = 16 / sizeof(T);
        const ew_layout &layout = *job.layout;
        const int64_t vectors = job.width / width;
        const int warp_log2 = log2_up(exec->traits->lanes);
        int aligned = widest_vector<T>(exec);
        for (const ew_rows &rows : {form.x.rows, job.products->by_row, job.out})
            aligned = aligned_elements(rows, job.width, aligned);
        if (aligned < width || vectors > 2 << warp_log2 || layout.num_edges > UINT32_MAX ||
            layout.wide_edge_ids || !pays(exec, layout, vectors))
            return EW_OK;
        const bool is_deep = vectors >= tuning::deep_vectors;
        Reduction r = {};
        r.layout = layout;
        r.out = job.out;
        r.shape = choose_shape(exec, layout, vectors, 16, false);
        r.shape.columns_log2 = static_cast<int>(max64(log2_up(vectors) - is_deep, together_log2));
        r.shape.slots_log2 = static_cast<int>(min64(
            r.shape.slots_log2 + (is_deep && is_dense(layout)), warp_log2 - r.shape.columns_log2));
        r.all_vectors = 1 << r.shape.columns_log2;
        const Operands given = {static_cast<const char *>(form.x.rows.data),
                                static_cast<uint32_t>(form.x.rows.stride * int64_t{sizeof(T)}),
                                static_cast<int>(vectors),
                                form.weights,
                                job.products->by_row,
                                job.products->out,
                                job.message.mean_offsets};
        TRY(clear_padding(exec, layout, given.products, 1));
        job.products->is_done = true;
        note_shape(exec, "products", r.shape, 16);
        return run_kernel(exec, r, (is_deep ? 2 : 1) * sizeof(Sum<Real<T>, width>),
                          is_deep ? sum_and_products_kernel<T, 2> : sum_and_products_kernel<T, 1>,
                          given);
    });
}

} // namespace gpu
