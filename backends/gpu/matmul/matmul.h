// What the matmul kernels share: which tile a block computes, and how it reads and writes it.
//
// A tile is left [rows, depth] times right [depth, columns]. In a product, left is a stretch of x
// and right a weight. In a weight gradient, left is x transposed, right is y, and the depth runs
// along a stretch. An operand is `lengthwise` if its depth runs along contiguous memory.
#ifndef EW_GPU_MATMUL_H
#define EW_GPU_MATMUL_H

#include "gpu/device/lanes.h"
#include "gpu/device/launch.h"
#include "gpu/device/numeric.h"

#include "common/matmul.h"

namespace gpu {

enum class Form : uint8_t { product, transposed_product, gradient };

// Tiles are large for large matrices whose inputs are aligned, small for few rows, narrow for
// narrow matrices, and in a gradient flat for a shallow weight. A kernel without such a shape takes
// its nearest.
enum class TileKind : uint8_t { large, small, narrow, flat };

// Up to this depth, a product of halves needs no tiles: its weight fits the registers.
constexpr int streaming_depth = 256;

struct Tiling {
    ew_matmul_job job;
    int length_log2;
    int segment_bits;      // 0 without offsets
    unsigned down, across; // tiles of one stretch and batch
    int64_t first_block;
    void *partials;
    bool left_aligned, right_aligned, out_aligned; // to the kernel's vectors
};

struct MatmulKernel {
    void (*function)(Tiling);
    const char *name;
    int rows, columns, threads;
    int load_elements, store_elements;
    int streams; // if not 0, it takes any number of rows, and so many blocks fill a multiprocessor
};

// matmul_fma.cu, and on NVIDIA cards matmul_mma.cu and matmul_stream.cu.
MatmulKernel fma_kernel(ew_dtype dtype, Form form, TileKind kind);
MatmulKernel distance_kernel(ew_dtype dtype, ew_measure measure);
MatmulKernel mma_kernel(ew_dtype dtype, Form form, TileKind kind);
MatmulKernel streaming_kernel(ew_dtype dtype, Form form, int64_t depth, int64_t width);

// Calls body(std::integral_constant<Form, form>()).
template <class Body>
MatmulKernel with_form(Form form, Body body)
{
    if (form == Form::gradient)
        return body(std::integral_constant<Form, Form::gradient>());
    if (form == Form::product)
        return body(std::integral_constant<Form, Form::product>());
    return body(std::integral_constant<Form, Form::transposed_product>());
}

// A part of a matrix: its row r is that of position first + r, from `rows.data` on.
struct Window {
    ew_rows rows;
    const void *ids;
    int64_t first;
    int height, length;
    bool wide_ids, aligned;

    GPU_FUNCTION int64_t start(int row) const
    {
        return listed_row(ids, wide_ids, first + row) * rows.stride;
    }
};

// As stretch_at, for a whole warp. A block waits for each step of the search, so its lanes try 32
// segments at a time.
GPU_FUNCTION stretch stretch_of_warp(const Tiling &t, int64_t number)
{
    constexpr int lanes_log2 = 5;
    const Team team = Team::in_step(lanes_log2);
    int64_t low = 0;
    for (int shift = t.segment_bits; shift > 0;) {
        shift = shift > lanes_log2 ? shift - lanes_log2 : 0;
        const int64_t tried = low + (int64_t{team.rank()} << shift);
        const bool reached =
            tried <= t.job.segments && (t.job.offsets[tried] >> t.length_log2) + tried <= number;
        low += int64_t{team.largest(reached ? team.rank() : 0)} << shift;
    }
    return stretch_within(whole_segment(&t.job, low), t.length_log2, number);
}

template <Form F, int Rows, int Columns>
class Tile {
public:
    GPU_FUNCTION explicit Tile(const Tiling &t) : t_(t)
    {
        const int64_t block = t.first_block + blockIdx.x;
        const int64_t matrix = quotient(block, int64_t{t.down} * t.across);
        const int64_t within = block - matrix * t.down * t.across;
        const int64_t down = quotient(within, t.across);
        const int64_t number = quotient(matrix, t.job.batches);
        batch_ = matrix - number * t.job.batches;
        row_ = static_cast<int>(down * Rows);
        column_ = static_cast<int>((within - down * t.across) * Columns);
        s_ = stretch_of_warp(t, number);
    }

    GPU_FUNCTION bool has_work() const { return stretch_has_work(&t_.job, &s_, is_gradient); }

    GPU_FUNCTION int depth() const
    {
        return is_gradient ? positions() : is_rest() ? 0 : static_cast<int>(t_.job.depth);
    }

    GPU_FUNCTION Window left() const
    {
        return listed(t_.job.x, row_, t_.job.depth, t_.left_aligned);
    }

    GPU_FUNCTION Window right() const
    {
        const ew_matmul_job &job = t_.job;
        if constexpr (is_gradient)
            return listed(job.y, column_, job.width, t_.right_aligned);
        const ew_rows weight = matrix_of(&job.weight, s_.segment, batch_);
        if constexpr (F == Form::transposed_product)
            return {weight, nullptr, column_, columns(), depth(), false, t_.right_aligned};
        return {
            rows_from(weight, column_), nullptr, 0, depth(), columns(), false, t_.right_aligned};
    }

    GPU_FUNCTION Window out() const
    {
        const ew_matmul_job &job = t_.job;
        if constexpr (!is_gradient)
            return listed(job.y, column_, job.width, t_.out_aligned);
        const ew_rows to = s_.shelf < 0 ? matrix_of(&job.weight, s_.segment, batch_)
                                        : partial_of(&job, t_.partials, s_.shelf, batch_);
        return {rows_from(to, column_),
                nullptr,
                row_,
                static_cast<int>(job.depth) - row_,
                columns(),
                false,
                t_.out_aligned};
    }

    // Finishes and writes N sums from element `at` of the window, which is in that column.
    template <class T, int N>
    GPU_FUNCTION void store(const Window &to, int64_t at, int column, Vector<Real<T>, N> sums) const
    {
        if (to.aligned) {
            if (column < to.length)
                finish<T>(to, at, column, sums);
            return;
        }
        GPU_UNROLL
        for (int i = 0; i < N; i++)
            if (column + i < to.length)
                finish<T, 1>(to, at + i, column + i, {sums.at[i]});
    }

private:
    static constexpr bool is_gradient = F == Form::gradient;

    GPU_FUNCTION bool is_rest() const { return s_.segment == t_.job.segments; }
    GPU_FUNCTION int positions() const { return static_cast<int>(s_.end - s_.begin); }
    GPU_FUNCTION int columns() const { return static_cast<int>(t_.job.width) - column_; }

    GPU_FUNCTION Window listed(const ew_listed_rows &l, int from, int64_t length,
                               bool aligned) const
    {
        return {rows_from(l.rows, batch_ * l.batch_stride + from),
                l.ids,
                s_.begin,
                positions(),
                static_cast<int>(length) - from,
                l.wide_ids,
                aligned};
    }

    template <class T, int N>
    GPU_FUNCTION void finish(const Window &to, int64_t at, int column,
                             Vector<Real<T>, N> sums) const
    {
        const ew_matmul_job &job = t_.job;
        const auto add = [&](const Vector<Real<T>, N> &more) {
            GPU_UNROLL
            for (int i = 0; i < N; i++)
                sums.at[i] += more.at[i];
        };
        if (!is_gradient && job.bias.data && !is_rest())
            add(load_reals<T, N>(job.bias, s_.segment * job.bias.stride + column_ + column));
        if (job.accumulate && !(is_gradient && s_.shelf >= 0))
            add(load_reals<T, N>(to.rows, at));
        if (!is_gradient && job.relu) {
            GPU_UNROLL
            for (Real<T> &sum : sums.at)
                sum = sum < 0 ? 0 : sum;
        }
        store_reals<T>(to.rows, at, sums);
    }

    const Tiling &t_;
    stretch s_;
    int64_t batch_;
    int row_, column_;
};

// Where a 16-byte chunk is in shared memory. Chunks are permuted within their row, so that the
// same chunk of eight rows lies in different banks.
template <int Across>
GPU_FUNCTION int twisted(int row, int chunk)
{
    return row * Across + (chunk ^ (Across < 8 ? row * Across / 8 % Across : row % 8));
}

// A thread's share of an operand, a slab of `Depth` at a time, in chunks of N elements. A slab lies
// in memory as `down` rows of `across` chunks, and a thread's chunks are one above the other.
template <class T, int N, int Extent, int Depth, int Threads, bool Lengthwise, bool Aligned>
class Slabs {
public:
    static constexpr int across = (Lengthwise ? Depth : Extent) / N;
    static constexpr int down = Lengthwise ? Extent : Depth;
    static constexpr int pitch = Threads / across;
    static constexpr int chunks = (down + pitch - 1) / pitch;
    static_assert(Threads % across == 0);

    GPU_FUNCTION explicit Slabs(const Window &w) : w_(w)
    {
        const T *own = static_cast<const T *>(w.rows.data) + column() * N;
        from_[0] = own;
        if constexpr (Lengthwise) {
            // Rows past the end repeat the last, since their results are dropped anyway.
            GPU_UNROLL
            for (int n = 0; n < chunks; n++)
                from_[n] = own + w.start(row(n) < w.height ? row(n) : w.height - 1);
        }
    }

    static GPU_FUNCTION int column() { return static_cast<int>(threadIdx.x) % across; }
    static GPU_FUNCTION int row(int n)
    {
        return static_cast<int>(threadIdx.x) / across + n * pitch;
    }
    static GPU_FUNCTION bool has(int n) { return down % pitch == 0 || row(n) < down; }

    // Calls whole(n, address, exists) or, without alignment, piecemeal(n, chunk) for each chunk of
    // the slab at this depth. What lies outside the window is 0.
    template <class Whole, class Piecemeal>
    GPU_FUNCTION void read(int depth, Whole whole, Piecemeal piecemeal) const
    {
        const int left = w_.length - column() * N - (Lengthwise ? depth : 0);
        const auto exists = [&](int n) {
            return left > 0 && (Lengthwise || depth + row(n) < w_.height);
        };
        // All addresses come first, or each load would wait for the ids of the next.
        const T *addresses[chunks];
        if (!Lengthwise && w_.ids) {
            GPU_UNROLL
            for (int n = 0; n < chunks; n++)
                addresses[n] = from_[0] + (exists(n) ? w_.start(depth + row(n)) : 0);
        } else {
            const T *top = from_[0] + (w_.first + depth + row(0)) * w_.rows.stride;
            GPU_UNROLL
            for (int n = 0; n < chunks; n++)
                addresses[n] = Lengthwise ? from_[Lengthwise ? n : 0] + depth
                                          : top + w_.rows.stride * n * pitch;
        }
        if (Aligned || w_.aligned) {
            GPU_UNROLL
            for (int n = 0; n < chunks; n++)
                if (has(n))
                    whole(n, reinterpret_cast<const Vector<T, N> *>(addresses[n]), exists(n));
        } else {
            GPU_UNROLL
            for (int n = 0; n < chunks; n++) {
                if (!has(n))
                    continue;
                Vector<T, N> chunk = {};
                GPU_UNROLL
                for (int i = 0; i < N; i++)
                    if (exists(n) && i < left)
                        chunk.at[i] = load_constant(addresses[n] + i);
                piecemeal(n, chunk);
            }
        }
    }

private:
    Window w_;
    const T *from_[Lengthwise ? chunks : 1];
};

} // namespace gpu

#endif
