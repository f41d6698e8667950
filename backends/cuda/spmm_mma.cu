// Sums of bf16 rows on tensor cores, in images for sm_80 and later.
//
// On a dense graph, widening and multiplying each element takes longer than gathering it. Here a
// warp walks a piece two edges at a time. Their rows are the left operand as they were loaded, and
// the right one is two diagonals of their weights, so each lane gets the sums of its own elements.
// Rows of f16 would gain only a twentieth.
#include "gpu/message/reduce.h"

namespace gpu {

namespace {

constexpr int warp_log2 = 5;

template <int Width>
using Row = WeightedRow<BF16, Width>;

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800

template <int Width>
class PairSummer : public Reducer<Row<Width>, Sum<float, Width>> {
    using Base = Reducer<Row<Width>, Sum<float, Width>>;
    using Base::message_, Base::piece_, Base::state_;
    using Edge = typename Row<Width>::Edge;
    using Words = Vector<uint32_t, Width / 2>;
    static constexpr int lanes = 1 << warp_log2;
    static constexpr int batch = 32 / Width;

public:
    GPU_FUNCTION PairSummer(const Reduction &r, const Row<Width> &message, const Piece &piece)
        : Base(r, message, piece, 0, 0), warp_(Team::in_step(warp_log2))
    {
    }

    // The zeros beside a diagonal spread what is not finite, so such a piece is summed again.
    GPU_FUNCTION void walk()
    {
        const int length = piece_.length();
        Edge next = edge_from(0);
        for (int done = 0; done < length; done += lanes) {
            Edge mine = next;
            message_.settle(mine);
            next = edge_from(done + lanes);
            const uint32_t own = narrow<BF16>(mine.weight).bits;
            const uint32_t weights = own | warp_.from(warp_.rank() ^ 1, own) << 16;
            const int count = length - done < lanes ? length - done : lanes;
            GPU_NO_UNROLL
            for (int first = 0; first < count; first += batch)
                add_batch(first, mine.source, weights);
        }
        bool is_finite = true;
        GPU_UNROLL
        for (const float sum : state_.value.at)
            is_finite &= fabsf(sum) < INFINITY;
        if (warp_.votes(!is_finite)) {
            state_ = {};
            this->walk_staged(warp_log2);
        }
    }

private:
    // Past the piece's end, the first source with no weight.
    GPU_FUNCTION Edge edge_from(int first) const
    {
        const int at = first + warp_.rank();
        return at < piece_.length() ? message_.shared_edge(piece_.begin + at) : Edge{};
    }

    GPU_FUNCTION void add_batch(int first, int32_t source, uint32_t weights)
    {
        Words rows[batch];
        GPU_UNROLL
        for (int n = 0; n < batch; n++) {
            const auto loaded = message_.load({warp_.from(first + n, source), 0});
            __builtin_memcpy(&rows[n], &loaded, sizeof loaded);
        }
        // A lane holds rows 2 (rank % 4) and the next of the right operand's column rank / 4.
        const int rank = warp_.rank();
        const uint32_t place = rank / 8 == rank % 4 ? 1U << (rank / 4 % 2 * 16) : 0;
        GPU_UNROLL
        for (int n = 0; n < batch; n += 2) {
            const uint32_t both = warp_.from(first + n, weights);
            GPU_UNROLL
            for (int i = 0; i < Width / 2; i += 2) {
                float *own = &state_.value.at[2 * i];
                float sums[] = {own[0], own[1], own[2], own[3]};
                vendor::multiply_add<EW_BF16>(
                    sums,
                    {rows[n].at[i], rows[n].at[i + 1], rows[n + 1].at[i], rows[n + 1].at[i + 1]},
                    (both & 0xffff) * place, (both >> 16) * place);
                __builtin_memcpy(own, sums, sizeof sums);
            }
        }
    }

    Team warp_;
};

#endif

// An older image holds empty kernels, which are never chosen.
template <int Width>
GPU_KERNEL GPU_BOUNDS(tuning::reduce_threads,
                      tuning::pair_blocks) void pair_kernel([[maybe_unused]] Reduction r,
                                                            [[maybe_unused]] Row<Width> message)
{
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
    const Piece piece = own_piece(r);
    if (piece.row < 0)
        return;
    PairSummer<Width> summer(r, message, piece);
    summer.walk();
    summer.finish();
#endif
}

template <int Width>
ew_status sum_in_vectors(ew_exec *exec, const ew_reduce_job &job, const Row<8> &given)
{
    const Row<Width> message = {given.x,      given.sources, given.weights,    given.sign,
                                given.stride, given.heads,   given.head_width, given.half_weights};
    Reduction r = reduction_of(job, Width);
    r.shape = {warp_log2, 0, true};
    note_shape(exec, "tensor_cores", r.shape, Width * sizeof(BF16));
    return run_kernel(exec, r, sizeof(Sum<float, Width>), pair_kernel<Width>, message);
}

} // namespace

ew_status sum_on_tensor_cores(ew_exec *exec, const ew_reduce_job &job, const Row<8> &message)
{
    constexpr int wide = 8 << warp_log2;
    return job.width % wide == 0 && cached_row_bytes(exec, *job.layout) >= int64_t{2} * wide
               ? sum_in_vectors<8>(exec, job, message)
               : sum_in_vectors<4>(exec, job, message);
}

} // namespace gpu
