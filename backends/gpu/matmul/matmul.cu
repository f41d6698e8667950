// Typed matmuls: the choice of a kernel, its launches, and the sum of a gradient's partial results.
#include "gpu/matmul/matmul.h"

namespace gpu {

namespace {

// This depends on the dtype alone, so that equal rows give equal results.
bool uses_tensor_cores(const ew_exec *exec, const ew_matmul_job &job)
{
    const ew_dtype dtype = job.x.rows.dtype;
    return vendor::has_tensor_cores && exec->traits->image >= 80 &&
           exec->tuning.tensor_cores != 1 &&
           (dtype_bytes(dtype) == 2 || (dtype == EW_F32 && job.allow_tf32));
}

[[maybe_unused]] bool can_stream(const ew_exec *exec, const ew_matmul_job &job, Form form)
{
    return form != Form::gradient && uses_tensor_cores(exec, job) &&
           dtype_bytes(job.x.rows.dtype) == 2 && job.depth <= streaming_depth;
}

TileKind choose_tile(const ew_exec *exec, const ew_matmul_job &job, Form form)
{
    if (form == Form::gradient) {
        if (job.depth <= 16 && job.width > 64)
            return TileKind::flat;
        const int64_t side = min64(job.depth, job.width);
        return side <= 32 ? TileKind::narrow : side <= 64 ? TileKind::small : TileKind::large;
    }
    if (job.width <= 32)
        return TileKind::narrow;
    const bool fills = divide_up(job.count, 128) * divide_up(job.width, 128) * job.batches >=
                       exec->traits->processors;
    const bool wastes = divide_up(job.width, 64) % 2 && job.width < 256;
    return fills && !wastes && job.count >= 128 * job.segments ? TileKind::large : TileKind::small;
}

MatmulKernel kernel_with(const ew_exec *exec, const ew_matmul_job &job, Form form, TileKind kind)
{
    const ew_dtype dtype = job.x.rows.dtype;
    if constexpr (vendor::has_tensor_cores) {
        if (uses_tensor_cores(exec, job))
            return mma_kernel(dtype, form, kind);
    }
    return fma_kernel(dtype, form, kind);
}

bool moves_in(int elements, const ew_rows &rows, int64_t length, int64_t other_strides)
{
    return aligned_elements(rows, length | other_strides, elements) == elements;
}

Tiling tiling_of(const ew_matmul_job &job, Form form, const MatmulKernel &kernel)
{
    const auto weight_moves_in = [&](int elements) {
        return moves_in(elements, job.weight.rows, job.weight.transposed ? job.depth : job.width,
                        job.weight.segment_stride | job.weight.batch_stride);
    };
    const auto y_moves_in = [&](int elements) {
        return moves_in(elements, job.y.rows, job.width, job.y.batch_stride) &&
               (!job.bias.data || moves_in(elements, job.bias, 0, 0));
    };
    const bool gradient = form == Form::gradient;
    Tiling t = {};
    t.job = job;
    t.length_log2 = log2_up(kernel.rows);
    t.segment_bits = job.offsets ? log2_up(job.segments + 1) : 0;
    t.down = gradient ? static_cast<unsigned>(divide_up(job.depth, kernel.rows)) : 1;
    t.across = static_cast<unsigned>(divide_up(job.width, kernel.columns));
    t.left_aligned = moves_in(kernel.load_elements, job.x.rows, job.depth, job.x.batch_stride);
    t.right_aligned =
        gradient ? y_moves_in(kernel.load_elements) : weight_moves_in(kernel.load_elements);
    t.out_aligned =
        gradient ? weight_moves_in(kernel.store_elements) : y_moves_in(kernel.store_elements);
    return t;
}

MatmulKernel choose_kernel(const ew_exec *exec, const ew_matmul_job &job, Form form)
{
    const int forced = exec->tuning.matmul_tile;
    if (job.measure != EW_DOT)
        return distance_kernel(job.x.rows.dtype, job.measure);
    if constexpr (vendor::has_tensor_cores) {
        if (!forced && can_stream(exec, job, form)) {
            const MatmulKernel kernel =
                streaming_kernel(job.x.rows.dtype, form, job.depth, job.width);
            if (tiling_of(job, form, kernel).right_aligned)
                return kernel;
        }
    }
    const TileKind kind =
        forced ? static_cast<TileKind>((forced - 1) % 4) : choose_tile(exec, job, form);
    const MatmulKernel kernel = kernel_with(exec, job, form, kind);
    const Tiling t = tiling_of(job, form, kernel);
    const bool fits = kind != TileKind::large || (t.left_aligned && t.right_aligned);
    return fits ? kernel : kernel_with(exec, job, form, TileKind::small);
}

// The length at which a job's stretches make about so many blocks for each multiprocessor.
int stretch_log2(const ew_exec *exec, const Tiling &t, int64_t blocks, int shortest_log2)
{
    if (exec->tuning.piece_edges)
        return log2_up(exec->tuning.piece_edges);
    const int64_t stretches =
        divide_up(exec->traits->processors * blocks, t.job.batches * t.down * t.across);
    return static_cast<int>(
        min64(max64(log2_up(divide_up(t.job.count, stretches)), shortest_log2), 30));
}

// The tiles of one stretch are neighbours in the grid, so that its rows come from the cache.
ew_status launch_tiles(ew_exec *exec, Tiling t, const MatmulKernel &kernel, const char *name)
{
    exec->kernel = {name,
                    kernel.name,
                    {"tile_rows", "tile_columns", "stretch"},
                    {kernel.rows, kernel.columns, 1 << t.length_log2}};
    const int64_t blocks = stretch_count(&t.job, t.length_log2) * t.job.batches * t.down * t.across;
    const int64_t share =
        exec->tuning.launch_blocks ? exec->tuning.launch_blocks : tuning::launch_blocks;
    for (; t.first_block < blocks; t.first_block += share)
        TRY(launch(exec, kernel.function,
                   dim3(static_cast<unsigned>(min64(blocks - t.first_block, share))),
                   static_cast<unsigned>(kernel.threads), t));
    return EW_OK;
}

constexpr int merge_lanes_log2 = 5;

// Each stretch of a cut segment adds up its share of the vectors, so all blocks have equal work.
// The more partial results a vector has, the more lanes share them. They add up in a fixed order.
template <class T, int N>
GPU_KERNEL void merge_kernel(Tiling t)
{
    const ew_matmul_job &job = t.job;
    const int64_t length = int64_t{1} << t.length_log2;
    const stretch s = find_segment(&job, 0, 0, blockIdx.y * length);
    if (s.segment == job.segments || s.end - s.begin <= length)
        return;
    const int64_t count = (s.end - s.begin + length - 1) >> t.length_log2;
    const int64_t first_run = (s.begin + length - 1) >> t.length_log2;
    const int64_t runs = ((s.end + length - 1) >> t.length_log2) - first_run;
    const int64_t vectors = job.batches * job.depth * job.width / N;
    const int64_t share = divide_up(vectors, runs);
    const int64_t begin = (blockIdx.y - first_run) * share;
    const int64_t end = min64(begin + share, vectors);
    const auto *partials = static_cast<const Vector<Real<T>, N> *>(t.partials) +
                           (2 * s.begin >> t.length_log2) * vectors;
    const Team team(merge_lanes_log2);
    int slots = 1;
    while (slots < team.size() && int64_t{4} * slots < count)
        slots *= 2;
    const int side_by_side = team.size() / slots;
    for (int64_t first = begin + (global_thread() >> merge_lanes_log2) * side_by_side; first < end;
         first += (global_threads() >> merge_lanes_log2) * side_by_side) {
        const int64_t vector = min64(first + team.rank() % side_by_side, end - 1);
        Vector<Real<T>, N> sum = {};
        const auto add = [&](const Vector<Real<T>, N> &more) {
            GPU_UNROLL
            for (int i = 0; i < N; i++)
                sum.at[i] += more.at[i];
        };
        GPU_UNROLL_BY_FOUR
        for (int p = team.rank() / side_by_side; p < count; p += slots)
            add(load_constant(partials + p * vectors + vector));
        for (int step = side_by_side; step < team.size(); step *= 2)
            add(team.from(team.rank() ^ step, sum));
        if (team.rank() >= side_by_side || first + team.rank() >= end)
            continue;
        const int64_t row = quotient(vector * N, job.width);
        const int64_t batch = job.batches > 1 ? quotient(row, job.depth) : 0;
        const ew_rows to = matrix_of(&job.weight, s.segment, batch);
        const int64_t at = (row - batch * job.depth) * to.stride + vector * N - row * job.width;
        if (job.accumulate)
            add(load_reals<T, N>(to, at));
        store_reals<T>(to, at, sum);
    }
}

ew_status merge_partials(ew_exec *exec, const Tiling &t)
{
    return with_type(t.job.weight.rows.dtype, [&](auto type) {
        using T = typename decltype(type)::type;
        constexpr int width = 16 / sizeof(Real<T>);
        const int64_t vectors =
            t.job.batches * t.job.depth * t.job.width / (t.out_aligned ? width : 1);
        const int64_t runs = divide_up(t.job.count, int64_t{1} << t.length_log2);
        const int64_t blocks =
            min64(divide_up(vectors, 4 * int64_t{tuning::stride_threads}),
                  divide_up(int64_t{exec->traits->processors} * tuning::stride_blocks, runs));
        return launch(exec, t.out_aligned ? merge_kernel<T, width> : merge_kernel<T, 1>,
                      dim3(static_cast<unsigned>(blocks), static_cast<unsigned>(runs)),
                      tuning::stride_threads, t);
    });
}

} // namespace

ew_status matmul(ew_exec *exec, const ew_matmul_job *job)
{
    const Form form = job->weight.transposed ? Form::transposed_product : Form::product;
    const MatmulKernel kernel = choose_kernel(exec, *job, form);
    Tiling t = tiling_of(*job, form, kernel);
    if (kernel.streams)
        t.length_log2 = stretch_log2(exec, t, int64_t{kernel.streams} * tuning::streaming_waves,
                                     tuning::shortest_stretch_log2);
    return launch_tiles(exec, t, kernel, "matmul");
}

ew_status weight_gradient(ew_exec *exec, const ew_matmul_job *job)
{
    constexpr int most_runs_log2 = 15; // which a grid holds
    const MatmulKernel kernel = choose_kernel(exec, *job, Form::gradient);
    Tiling t = tiling_of(*job, Form::gradient, kernel);
    const int usual = stretch_log2(exec, t, tuning::gradient_threads / kernel.threads,
                                   tuning::shortest_stretch_log2 + uses_tensor_cores(exec, *job));
    t.length_log2 = static_cast<int>(max64(usual, log2_up(job->count) - most_runs_log2));
    const int64_t shelves = stretch_shelves(job, t.length_log2);
    if (shelves > 0) {
        t.partials = exec->scratch(exec, shelves * job->batches * job->depth * job->width,
                                   job->x.rows.dtype == EW_F64 ? sizeof(double) : sizeof(float));
        if (!t.partials)
            return EW_ERROR_MEMORY;
    }
    TRY(launch_tiles(exec, t, kernel, "weight_gradient"));
    return shelves > 0 ? merge_partials(exec, t) : EW_OK;
}

} // namespace gpu
