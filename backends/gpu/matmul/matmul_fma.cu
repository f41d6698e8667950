// The portable matmul kernel, of fused multiply-adds in order of depth.
//
// A block keeps two slabs of each operand in shared memory, depth first and widened, and loads the
// next into registers while it multiplies the present one. A thread sums a patch of the tile that
// is made of 4 by 4 squares spread evenly over it, so that a warp reads shared memory without
// conflicts.
#include "gpu/matmul/matmul.h"

namespace gpu {

namespace {

constexpr int square = 4;

template <int Rows, int Columns, int PatchRows, int PatchColumns, int Blocks, bool Aligned = false>
struct Shape {
    static constexpr int rows = Rows, columns = Columns;
    static constexpr int patch_rows = PatchRows, patch_columns = PatchColumns;
    static constexpr int threads = Rows / PatchRows * (Columns / PatchColumns);
    static constexpr int resident_blocks = Blocks;
    static constexpr bool aligned = Aligned;
};

template <class T>
constexpr int slab_depth = 64 / sizeof(Real<T>);
template <class T>
constexpr int chunk_elements = 16 / sizeof(Real<T>);

// One operand on its way through registers into shared memory.
template <class T, int Extent, class S, bool Lengthwise>
class Operand {
    static constexpr int n = chunk_elements<T>;
    using Chunk = Vector<T, n>;
    using Source = Slabs<T, n, Extent, slab_depth<T>, S::threads, Lengthwise, S::aligned>;

public:
    // The padding spreads the transposing stores over the banks.
    struct alignas(16) Slab {
        Real<T> at[slab_depth<T>][Extent + (Lengthwise ? square : 0)];
    };

    GPU_FUNCTION explicit Operand(const Window &w) : source_(w) {}

    GPU_FUNCTION void fetch(int depth)
    {
        source_.read(
            depth,
            [&](int i, const Chunk *from, bool exists) {
                chunks_[i] = exists ? load_constant(from) : Chunk{};
            },
            [&](int i, const Chunk &chunk) { chunks_[i] = chunk; });
    }

    GPU_FUNCTION void commit(Slab &to) const
    {
        GPU_UNROLL
        for (int i = 0; i < Source::chunks; i++) {
            if (!Source::has(i))
                continue;
            Vector<Real<T>, n> reals;
            GPU_UNROLL
            for (int k = 0; k < n; k++) {
                reals.at[k] = widen(chunks_[i].at[k]);
                if constexpr (Lengthwise)
                    to.at[Source::column() * n + k][Source::row(i)] = reals.at[k];
            }
            if constexpr (!Lengthwise)
                *reinterpret_cast<decltype(reals) *>(&to.at[Source::row(i)][Source::column() * n]) =
                    reals;
        }
    }

private:
    Source source_;
    Chunk chunks_[Source::chunks];
};

template <ew_measure M, class R>
GPU_FUNCTION R measured(R sum, R a, R b)
{
    return M == EW_DOT ? sum + a * b : M == EW_L1 ? sum - fabs(a - b) : sum + (a - b) * (a - b);
}

template <class T, Form F, class S, ew_measure M>
GPU_KERNEL GPU_BOUNDS(S::threads, S::resident_blocks) void tile_kernel(Tiling tiling)
{
    using Left = Operand<T, S::rows, S, F != Form::gradient>;
    using Right = Operand<T, S::columns, S, F == Form::transposed_product>;
    using Side = Vector<Real<T>, square>;
    constexpr int down = S::patch_rows / square;
    constexpr int across = S::patch_columns / square;
    GPU_SHARED typename Left::Slab lefts[2];
    GPU_SHARED typename Right::Slab rights[2];

    const Tile<F, S::rows, S::columns> tile(tiling);
    if (!tile.has_work())
        return;
    // Each 32 threads lie 4 down and 8 across.
    constexpr int groups_across = S::columns / S::patch_columns / 8;
    const int thread = static_cast<int>(threadIdx.x);
    const int row = (thread / 32 / groups_across * 4 + thread / 8 % 4) * square;
    const int column = (thread / 32 % groups_across * 8 + thread % 8) * square;
    Left left(tile.left());
    Right right(tile.right());
    Side sums[S::patch_rows][across] = {};

    left.fetch(0);
    right.fetch(0);
    const int depth = tile.depth();
    for (int done = 0, side = 0; done < depth; done += slab_depth<T>, side ^= 1) {
        left.commit(lefts[side]);
        right.commit(rights[side]);
        __syncthreads();
        if (depth - done > slab_depth<T>) {
            left.fetch(done + slab_depth<T>);
            right.fetch(done + slab_depth<T>);
        }
        GPU_UNROLL
        for (int k = 0; k < slab_depth<T>; k++) {
            Side a[down];
            Side b[across];
            GPU_UNROLL
            for (int i = 0; i < down; i++)
                a[i] =
                    *reinterpret_cast<const Side *>(&lefts[side].at[k][row + i * S::rows / down]);
            GPU_UNROLL
            for (int j = 0; j < across; j++)
                b[j] = *reinterpret_cast<const Side *>(
                    &rights[side].at[k][column + j * S::columns / across]);
            GPU_UNROLL
            for (int i = 0; i < S::patch_rows; i++) {
                GPU_UNROLL
                for (int j = 0; j < S::patch_columns; j++) {
                    Real<T> &sum = sums[i][j / square].at[j % square];
                    sum = measured<M>(sum, a[i / square].at[i % square],
                                      b[j / square].at[j % square]);
                }
            }
        }
    }

    const Window out = tile.out();
    GPU_UNROLL
    for (int i = 0; i < S::patch_rows; i++) {
        const int own_row = row + i / square * S::rows / down + i % square;
        if (own_row >= out.height)
            continue;
        const int64_t start = out.start(own_row);
        GPU_UNROLL
        for (int j = 0; j < across; j++) {
            const int own_column = column + j * S::columns / across;
            GPU_UNROLL
            for (Real<T> &sum : sums[i][j].at)
                sum = M == EW_L2 ? 0 - sqrt(sum) : sum;
            tile.template store<T>(out, start + own_column, own_column, sums[i][j]);
        }
    }
}

template <class T, Form F, class S, ew_measure M = EW_DOT>
MatmulKernel kernel_of()
{
    return {tile_kernel<T, F, S, M>, "fma",  S::rows, S::columns, S::threads,
            chunk_elements<T>,       square, 0};
}

template <Form F>
MatmulKernel kernel_for(ew_dtype dtype, TileKind kind)
{
    using Small = Shape<64, 64, 8, 4, 4>;
    if (dtype == EW_F64)
        return kernel_of<double, F, Shape<64, 64, 4, 4, 2>>();
    if (dtype != EW_F32)
        return dtype == EW_F16 ? kernel_of<F16, F, Small>() : kernel_of<BF16, F, Small>();
    if (kind == TileKind::large)
        return kernel_of<float, F, Shape<128, 128, 8, 16, 2, true>>();
    if (kind == TileKind::small)
        return kernel_of<float, F, Small>();
    if constexpr (F != Form::gradient)
        return kernel_of<float, F, Shape<128, 32, 8, 4, 4>>();
    else if (kind == TileKind::narrow)
        return kernel_of<float, F, Shape<32, 32, 4, 4, 10>>();
    else
        return kernel_of<float, F, Shape<16, 128, 4, 4, 4>>();
}

template <ew_measure M>
MatmulKernel kernel_measuring(ew_dtype dtype)
{
    return dtype == EW_F64
               ? kernel_of<double, Form::transposed_product, Shape<64, 64, 4, 4, 2>, M>()
               : kernel_of<float, Form::transposed_product, Shape<64, 64, 8, 4, 4>, M>();
}

} // namespace

MatmulKernel distance_kernel(ew_dtype dtype, ew_measure measure)
{
    return measure == EW_L1 ? kernel_measuring<EW_L1>(dtype) : kernel_measuring<EW_L2>(dtype);
}

MatmulKernel fma_kernel(ew_dtype dtype, Form form, TileKind kind)
{
    return with_form(form, [&](auto f) { return kernel_for<decltype(f)::value>(dtype, kind); });
}

} // namespace gpu
