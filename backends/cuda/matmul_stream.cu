// Products of halves with a shallow weight, on tensor cores. Memory bounds these, and a tile is too
// short to hide its own start.
//
// Each warp keeps 32 columns of the weight in registers, and a whole stretch of rows passes through
// a ring in shared memory. The columns are dealt to the instructions so that a lane ends up with
// eight neighbours, which it writes at once. Sums run as in matmul_mma.cu, and give the same bits.
#include "gpu/matmul/matmul.h"

namespace gpu {

// Not in the unnamed namespace, where nvcc warns of the members that an older image leaves unread.
template <int Depth, int Rows, int Stages, int Blocks, int Warps = 4>
struct StreamShape {
    static constexpr int depth = Depth, rows = Rows, stages = Stages, warps = Warps;
    static constexpr int resident_blocks = Blocks;
};

namespace {

constexpr int warp_columns = 32;
constexpr int chunk_elements = 8;

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800

// Lane t of each four gets columns 8 t + 2 j and the next from instruction j.
template <class T, Form F, int Depth>
class HeldWeight {
public:
    GPU_FUNCTION HeldWeight(const Window &w, int first)
    {
        const int lane = static_cast<int>(threadIdx.x) % 32;
        const int column = first + lane / 8 * 8;
        const int odd = lane / 4 % 2;
        GPU_UNROLL
        for (int n = 0; n < Depth / 8; n++) {
            const int depth = 8 * n + lane % 4 * 2;
            if constexpr (F == Form::transposed_product) {
                GPU_UNROLL
                for (int j = 0; j < 4; j++)
                    words_[n][j] = element<uint32_t>(w, column + 2 * j + odd, depth);
            } else {
                const auto low = element<Vector<uint32_t, 4>>(w, depth, column);
                const auto high = element<Vector<uint32_t, 4>>(w, depth + 1, column);
                GPU_UNROLL
                for (int j = 0; j < 4; j++)
                    words_[n][j] = odd ? low.at[j] >> 16 | (high.at[j] & 0xffff0000U)
                                       : (low.at[j] & 0xffffU) | high.at[j] << 16;
            }
        }
    }

    // Adds the product with 16 rows, in the step's 16 of the depth.
    GPU_FUNCTION void multiply(int step, const uint32_t (&rows)[4], float (&sums)[4][4]) const
    {
        GPU_UNROLL
        for (int j = 0; j < 4; j++)
            vendor::multiply_add<dtype_of<T>>(sums[j], rows, words_[2 * step][j],
                                              words_[2 * step + 1][j]);
    }

private:
    template <class Loaded>
    static GPU_FUNCTION Loaded element(const Window &w, int row, int column)
    {
        const T *from = static_cast<const T *>(w.rows.data) + (w.first + row) * w.rows.stride;
        return row < w.height && column < w.length
                   ? load_constant(reinterpret_cast<const Loaded *>(from + column))
                   : Loaded{};
    }

    uint32_t words_[Depth / 8][4];
};

template <class T, Form F, class S>
GPU_FUNCTION void stream_rows(const Tiling &tiling)
{
    using Chunk = Vector<T, chunk_elements>;
    using Source = Slabs<T, chunk_elements, S::depth, S::rows, 32 * S::warps, false, false>;
    constexpr int across = Source::across;
    GPU_SHARED uint4 ring[S::stages][S::rows * across];

    const Tile<F, S::rows, S::warps * warp_columns> tile(tiling);
    if (!tile.has_work())
        return;
    Window left = tile.left();
    left.length = tile.depth();
    const Source source(left);
    const auto fetch = [&](int first, uint4 *slab) {
        const auto to = [&](int i) {
            return slab + twisted<across>(Source::row(i), Source::column());
        };
        if (first < left.height)
            source.read(
                first,
                [&](int i, const Chunk *from, bool exists) {
                    vendor::start_copy(to(i), from, exists);
                },
                [&](int i, const Chunk &chunk) { *reinterpret_cast<Chunk *>(to(i)) = chunk; });
        vendor::end_copy_group();
    };
    GPU_NO_UNROLL
    for (int stage = 0; stage < S::stages - 1; stage++)
        fetch(stage * S::rows, ring[stage]);

    // Warps that a narrow weight leaves over take other rows.
    const Window out = tile.out();
    const int sides_log2 = S::warps > 2 && out.length > 2 * warp_columns ? 2
                           : out.length > warp_columns                   ? 1
                                                                         : 0;
    const int warp = static_cast<int>(threadIdx.x) / 32;
    const int lane = static_cast<int>(threadIdx.x) % 32;
    const int first_column = (warp & ((1 << sides_log2) - 1)) * warp_columns;
    const int column = first_column + lane % 4 * 8;
    const HeldWeight<T, F, S::depth> weight(tile.right(), first_column);
    GPU_NO_UNROLL
    for (int first = 0, stage = 0; first < left.height;
         first += S::rows, stage = stage + 1 < S::stages ? stage + 1 : 0) {
        vendor::await_copies<S::stages - 2>();
        __syncthreads();
        fetch(first + (S::stages - 1) * S::rows, ring[stage > 0 ? stage - 1 : S::stages - 1]);
        GPU_NO_UNROLL
        for (int row = 16 * (warp >> sides_log2); row < S::rows && first + row < left.height;
             row += 16 * S::warps >> sides_log2) {
            float sums[4][4] = {};
            GPU_UNROLL
            for (int step = 0; step < S::depth / 16; step++) {
                uint32_t rows[4];
                vendor::load_matrices<false>(rows,
                                             ring[stage] + row * across +
                                                 twisted<across>(lane % 16, 2 * step + lane / 16));
                weight.multiply(step, rows, sums);
            }
            GPU_UNROLL
            for (int half = 0; half < 2; half++) {
                const int own = first + row + 8 * half + lane / 4;
                Vector<float, 8> neighbours;
                GPU_UNROLL
                for (int i = 0; i < 8; i++)
                    neighbours.at[i] = sums[i / 2][2 * half + i % 2];
                if (own < out.height)
                    tile.template store<T>(out, out.start(own) + column, column, neighbours);
            }
        }
    }
}

#endif

// An older image holds empty kernels, which are never chosen.
template <class T, Form F, class S>
GPU_KERNEL GPU_BOUNDS(32 * S::warps,
                      S::resident_blocks) void stream_kernel([[maybe_unused]] Tiling tiling)
{
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
    stream_rows<T, F, S>(tiling);
#endif
}

template <class T, Form F, class S>
MatmulKernel kernel_of()
{
    return {stream_kernel<T, F, S>,
            "tensor cores, streaming",
            S::rows,
            S::warps * warp_columns,
            32 * S::warps,
            chunk_elements,
            chunk_elements,
            S::resident_blocks};
}

template <class T, Form F>
MatmulKernel kernel_for(int64_t depth, int64_t width)
{
    // Each warp loads its weight anew, which with many short segments is most of the work.
    if (depth > 32 && depth <= 64 && width <= 64)
        return kernel_of<T, F, StreamShape<64, 32, 4, 8, 2>>();
    return depth <= 16    ? kernel_of<T, F, StreamShape<16, 64, 3, 8>>()
           : depth <= 32  ? kernel_of<T, F, StreamShape<32, 64, 4, 6>>()
           : depth <= 64  ? kernel_of<T, F, StreamShape<64, 64, 4, 4>>()
           : depth <= 128 ? kernel_of<T, F, StreamShape<128, 32, 4, 4>>()
                          : kernel_of<T, F, StreamShape<streaming_depth, 32, 3, 2>>();
}

template <class T>
MatmulKernel kernel_in(Form form, int64_t depth, int64_t width)
{
    return form == Form::product ? kernel_for<T, Form::product>(depth, width)
                                 : kernel_for<T, Form::transposed_product>(depth, width);
}

} // namespace

MatmulKernel streaming_kernel(ew_dtype dtype, Form form, int64_t depth, int64_t width)
{
    return dtype == EW_F16 ? kernel_in<F16>(form, depth, width)
                           : kernel_in<BF16>(form, depth, width);
}

} // namespace gpu
