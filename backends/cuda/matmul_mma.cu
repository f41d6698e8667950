// The matmul kernel on tensor cores, for halves and TF32, in images for sm_80 and later.
//
// Slabs 64 bytes deep stream into a ring in shared memory by asynchronous copies, as they lie in
// memory. Each warp sums a patch of the tile from fragments of 16 by 32 bytes, and at the end
// passes it through shared memory, 16 rows at a time, to write whole vectors.
#include "gpu/matmul/matmul.h"

namespace gpu {

// Not in the unnamed namespace, where nvcc warns of the members that an older image leaves unread.
template <int Rows, int Columns, int PatchRows, int PatchColumns, int Stages, int Blocks,
          bool Aligned = false>
struct MmaShape {
    static constexpr int rows = Rows, columns = Columns, stages = Stages;
    static constexpr int patch_rows = PatchRows, patch_columns = PatchColumns;
    static constexpr int threads = Rows / PatchRows * (Columns / PatchColumns) * 32;
    static constexpr int resident_blocks = Blocks;
    static constexpr bool aligned = Aligned;
};

namespace {

template <class T>
constexpr int chunk_elements = 16 / sizeof(T);

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800

constexpr int slab_chunks = 4;
using Fragment = Vector<uint32_t, 4>;

template <class T, int Extent, class S, bool Lengthwise, bool IsLeft>
class Operand {
    static constexpr int n = chunk_elements<T>;
    using Chunk = Vector<T, n>;
    using Source = Slabs<T, n, Extent, slab_chunks * n, S::threads, Lengthwise, S::aligned>;

public:
    GPU_FUNCTION explicit Operand(const Window &w) : source_(w) {}

    GPU_FUNCTION void fetch(int depth, uint4 *slab) const
    {
        source_.read(
            depth,
            [&](int i, const Chunk *from, bool exists) {
                vendor::start_copy(slab + offset_of(Source::row(i), Source::column()), from,
                                   exists);
            },
            [&](int i, const Chunk &chunk) {
                *reinterpret_cast<Chunk *>(slab + offset_of(Source::row(i), Source::column())) =
                    chunk;
            });
    }

    // The 16 rows or columns from `first` on, in one half of the slab's depth. Its four registers
    // are 8 of them by 16 bytes each, in the order that the instruction takes for this side.
    static GPU_FUNCTION Fragment fragment(const uint4 *slab, int first, int half)
    {
        const int lane = static_cast<int>(threadIdx.x) % 32;
        const auto extent_of = [&](int quarter) {
            return first + (IsLeft ? quarter % 2 : quarter / 2) * 8;
        };
        const auto depth_of = [&](int quarter) {
            return half * 2 + (IsLeft ? quarter / 2 : quarter % 2);
        };
        Fragment f;
        if constexpr (Lengthwise) {
            vendor::load_matrices<false>(
                f.at, slab + offset_of(extent_of(lane / 8) + lane % 8, depth_of(lane / 8)));
        } else if constexpr (sizeof(T) == 2) {
            vendor::load_matrices<true>(
                f.at, slab + offset_of(depth_of(lane / 8) * 8 + lane % 8, extent_of(lane / 8) / 8));
        } else {
            GPU_UNROLL
            for (int i = 0; i < 4; i++)
                f.at[i] = reinterpret_cast<const uint32_t *>(
                    slab + offset_of(depth_of(i) * 4 + lane % 4,
                                     extent_of(i) / 4 + lane / 16))[lane / 4 % 4];
        }
        if constexpr (sizeof(T) == 4) {
            GPU_UNROLL
            for (uint32_t &word : f.at)
                word = vendor::round_to_tf32(word);
        }
        return f;
    }

private:
    // Single words of TF32 are read from four rows and two chunks.
    static GPU_FUNCTION int offset_of(int row, int chunk)
    {
        constexpr int across = Source::across;
        return sizeof(T) == 4 && !Lengthwise && across >= 8 ? row * across + (chunk ^ row % 4 * 2)
                                                            : twisted<across>(row, chunk);
    }

    Source source_;
};

// Writes a warp's patch, which starts at this row and column of the tile. The ring must be idle.
template <class T, class S, Form F, int Down, int Across, int Chunks>
GPU_FUNCTION void store_patch(const Tile<F, S::rows, S::columns> &tile,
                              const Vector<float, 4> (&sums)[Down][Across], int row, int column,
                              uint4 (&ring)[Chunks])
{
    const int warp = static_cast<int>(threadIdx.x) / 32;
    const int lane = static_cast<int>(threadIdx.x) % 32;
    constexpr int n = chunk_elements<T>;
    constexpr int pitch = S::patch_columns + 8;
    constexpr int lanes_in_row = S::patch_columns / n;
    static_assert(sizeof(float) * S::threads / 32 * 16 * pitch <= sizeof ring);
    auto &passing = reinterpret_cast<float (*)[16][pitch]>(ring)[warp];
    const Window out = tile.out();
    GPU_UNROLL
    for (int i = 0; i < Down; i++) {
        GPU_UNROLL
        for (int j = 0; j < Across; j++) {
            GPU_UNROLL
            for (int k = 0; k < 4; k += 2)
                reinterpret_cast<Vector<float, 2> &>(
                    passing[lane / 4 + 4 * k][8 * j + lane % 4 * 2]) = {sums[i][j].at[k],
                                                                        sums[i][j].at[k + 1]};
        }
        vendor::lane_synchronize(vendor::all_lanes());
        const int own_column = lane % lanes_in_row * n;
        GPU_NO_UNROLL
        for (int r = lane / lanes_in_row; r < 16 && row + 16 * i + r < out.height;
             r += 32 / lanes_in_row)
            tile.template store<T>(
                out, out.start(row + 16 * i + r) + column + own_column, column + own_column,
                reinterpret_cast<const Vector<float, n> &>(passing[r][own_column]));
        vendor::lane_synchronize(vendor::all_lanes());
    }
}

template <class T, Form F, class S>
GPU_FUNCTION void compute_tile(const Tiling &tiling)
{
    using Left = Operand<T, S::rows, S, F != Form::gradient, true>;
    using Right = Operand<T, S::columns, S, F == Form::transposed_product, false>;
    constexpr int n = chunk_elements<T>;
    constexpr int slab_depth = slab_chunks * n;
    constexpr int down = S::patch_rows / 16;
    constexpr int across = S::patch_columns / 16;
    constexpr int stage_chunks = (S::rows + S::columns) * slab_chunks;
    GPU_SHARED uint4 ring[S::stages * stage_chunks];

    const Tile<F, S::rows, S::columns> tile(tiling);
    if (!tile.has_work())
        return;
    const int warp = static_cast<int>(threadIdx.x) / 32;
    const int row = warp / (S::columns / S::patch_columns) * S::patch_rows;
    const int column = warp % (S::columns / S::patch_columns) * S::patch_columns;
    const Left left(tile.left());
    const Right right(tile.right());
    const int slabs = static_cast<int>(divide_up(tile.depth(), slab_depth));
    const auto fetch = [&](int slab, int stage) {
        if (slab < slabs) {
            left.fetch(slab * slab_depth, ring + stage * stage_chunks);
            right.fetch(slab * slab_depth, ring + stage * stage_chunks + S::rows * slab_chunks);
        }
        vendor::end_copy_group();
    };

    Vector<float, 4> sums[down][2 * across] = {};
    GPU_NO_UNROLL
    for (int slab = 0; slab < S::stages - 1; slab++)
        fetch(slab, slab);
    GPU_NO_UNROLL
    for (int slab = 0, stage = 0; slab < slabs;
         slab++, stage = stage + 1 < S::stages ? stage + 1 : 0) {
        vendor::await_copies<S::stages - 2>();
        __syncthreads();
        fetch(slab + S::stages - 1, stage > 0 ? stage - 1 : S::stages - 1);
        const uint4 *own = ring + stage * stage_chunks;
        GPU_UNROLL
        for (int half = 0; half < 2; half++) {
            Fragment b[across];
            GPU_UNROLL
            for (int j = 0; j < across; j++)
                b[j] = Right::fragment(own + S::rows * slab_chunks, column + 16 * j, half);
            GPU_UNROLL
            for (int i = 0; i < down; i++) {
                const Fragment a = Left::fragment(own, row + 16 * i, half);
                GPU_UNROLL
                for (int j = 0; j < 2 * across; j++)
                    vendor::multiply_add<dtype_of<T>>(sums[i][j].at, a.at, b[j / 2].at[j % 2 * 2],
                                                      b[j / 2].at[j % 2 * 2 + 1]);
            }
        }
    }

    __syncthreads();
    store_patch<T, S>(tile, sums, row, column, ring);
}

#endif

// An older image holds empty kernels, which are never chosen.
template <class T, Form F, class S>
GPU_KERNEL GPU_BOUNDS(S::threads,
                      S::resident_blocks) void tile_kernel([[maybe_unused]] Tiling tiling)
{
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
    compute_tile<T, F, S>(tiling);
#endif
}

template <class T, Form F, class S>
MatmulKernel kernel_of()
{
    return {tile_kernel<T, F, S>,
            sizeof(T) == 2 ? "tensor cores" : "tensor cores, tf32",
            S::rows,
            S::columns,
            S::threads,
            chunk_elements<T>,
            chunk_elements<T>,
            0};
}

template <class T, Form F>
MatmulKernel kernel_for(TileKind kind)
{
    if (kind == TileKind::large)
        return kernel_of<T, F, MmaShape<128, 128, 64, 64, 3, 2, true>>();
    if (kind == TileKind::small)
        return kernel_of<T, F, MmaShape<64, 64, 32, 32, 3, 4>>();
    if constexpr (F != Form::gradient)
        return kernel_of<T, F, MmaShape<128, 32, 32, 32, 2, 4>>();
    else if (kind == TileKind::narrow)
        return kernel_of<T, F, MmaShape<32, 32, 32, 32, 3, 12>>();
    else
        return kernel_of<T, F, MmaShape<32, 128, 32, 32, 3, 4>>();
}

} // namespace

MatmulKernel mma_kernel(ew_dtype dtype, Form form, TileKind kind)
{
    return with_form(form, [&](auto f) {
        constexpr Form own = decltype(f)::value;
        return dtype == EW_F32   ? kernel_for<float, own>(kind)
               : dtype == EW_F16 ? kernel_for<F16, own>(kind)
                                 : kernel_for<BF16, own>(kind);
    });
}

} // namespace gpu
