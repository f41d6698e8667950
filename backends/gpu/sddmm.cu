// Dot products between the two ends of each edge.
//
// The lanes of a slot spread over one head's columns and take four consecutive edges at a time,
// which share the load of the row's own vector. Two rounds of exchanges leave each lane with a part
// of one edge's sum, so that the rest of the shuffles serve all four.
#include "gpu/map.h"

#include "common/message.h"

namespace gpu {

namespace {

constexpr int together = 4;

struct EndProducts {
    end_products form;
    int64_t length;
    const int64_t *mean_offsets;
};

// Lanes with `bit` set keep b, and the others a. Each gets its partner's share of what it keeps.
template <class R>
GPU_FUNCTION R keep_one(const Team &slot, int bit, R a, R b)
{
    const bool upper = slot.rank() & bit;
    return (upper ? b : a) + slot.from(slot.rank() ^ bit, upper ? a : b);
}

template <class T, int Width>
GPU_KERNEL GPU_BOUNDS(tuning::reduce_threads, 8) void products_kernel(Reduction r, EndProducts p)
{
    using R = Real<T>;
    using Row = Vector<T, Width>;
    const Piece piece = own_piece(r);
    if (piece.row < 0)
        return;
    const Team slot(r.shape.columns_log2);
    const int64_t head = (r.first_vector >> r.shape.columns_log2) + blockIdx.y;
    const T *own = static_cast<const T *>(p.form.by_row.data) + piece.row * p.form.by_row.stride +
                   head * p.length;
    const T *x = static_cast<const T *>(p.form.by_column.data) + head * p.length;
    const int32_t *columns = r.layout.columns + piece.begin;
    const int length = piece.length();
    const int rank = Team(r.shape.columns_log2 + r.shape.slots_log2).rank();
    for (int first = (rank >> r.shape.columns_log2) * together; first < length;
         first += together << r.shape.slots_log2) {
        int32_t sources[together];
        R sums[together] = {};
        GPU_UNROLL
        for (int n = 0; n < together; n++)
            sources[n] = load_constant(columns + (first + n < length ? first + n : first));
        for (int64_t k = int64_t{slot.rank()} * Width; k < p.length;
             k += int64_t{slot.size()} * Width) {
            Row rows[together] = {};
            GPU_UNROLL
            for (int n = 0; n < together; n++)
                if (first + n < length)
                    rows[n] = load_constant(reinterpret_cast<const Row *>(
                        x + sources[n] * p.form.by_column.stride + k));
            const Row shared = load_constant(reinterpret_cast<const Row *>(own + k));
            GPU_UNROLL
            for (int n = 0; n < together; n++) {
                GPU_UNROLL
                for (int i = 0; i < Width; i++)
                    sums[n] += widen(shared.at[i]) * widen(rows[n].at[i]);
            }
        }
        const R low = keep_one(slot, 1, sums[0], sums[1]);
        const R high = keep_one(slot, 1, sums[2], sums[3]);
        Vector<R, 1> total = {keep_one(slot, 2, low, high)};
        for (int step = together; step < slot.size(); step *= 2)
            total.at[0] += slot.from(slot.rank() ^ step, total.at[0]);
        if (slot.rank() >= together || first + slot.rank() >= length)
            continue;
        if (p.mean_offsets)
            total.at[0] /= static_cast<R>(degree_of(p.mean_offsets, piece.row));
        store_reals<T>(
            r.out, edge_id_at(&r.layout, piece.begin + first + slot.rank()) * r.out.stride + head,
            total);
    }
}

template <class T, int Width>
ew_status run_products(ew_exec *exec, const ew_map_job &job, const end_products &form)
{
    constexpr int vector_bytes = Width * sizeof(T);
    const EndProducts products = {form, job.message.fold, job.message.mean_offsets};
    Reduction r = {};
    r.layout = *job.layout;
    r.out = job.out;
    r.shape = choose_product_shape(exec, r.layout, job.message.fold / Width, vector_bytes);
    r.vectors = job.width << r.shape.columns_log2;
    exec->kernel.name = "sddmm";
    note_shape(exec, "dot", r.shape, vector_bytes);
    return run_kernel(exec, r, 0, products_kernel<T, Width>, products);
}

} // namespace

bool map_end_products(ew_exec *exec, const ew_map_job &job, ew_status &status)
{
    end_products form;
    if (!as_end_products(&job.message, &form))
        return false;
    status = with_type(job.message.dtype, [&](auto type) {
        using T = typename decltype(type)::type;
        constexpr int width = 16 / sizeof(T);
        const int64_t length = job.message.fold;
        return aligned_elements(form.by_row, length,
                                aligned_elements(form.by_column, length, widest_vector<T>(exec))) ==
                       width
                   ? run_products<T, width>(exec, job, form)
                   : run_products<T, 1>(exec, job, form);
    });
    return true;
}

} // namespace gpu
