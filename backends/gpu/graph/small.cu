// Small graphs, checked, sorted both ways and planned in one launch.
//
// blockIdx.y is the graph. Its first block checks the edges. Each other block reads them all too,
// and sorts those of one range of the rows of one layout, so no block needs another's result. The
// last to finish a layout makes its plan. The result is what the steps for large graphs give.
#include "gpu/graph/block_sort.h"
#include "gpu/graph/check.h"
#include "gpu/graph/plan.h"

namespace gpu {

namespace {

constexpr int threads = BlockSort::threads;

// One end of the edges and the layout whose rows it gives, in few bytes.
struct Side {
    const void *data;
    int64_t stride;
    int64_t *offsets;
    int32_t columns_at, ids_at, plan_at, limit_at; // in words from the offsets
    int32_t rows, piece_edges;
    uint32_t short_edges;
    bool wide, sorts_plan;

    GPU_FUNCTION int64_t value(int i) const
    {
        return wide ? vendor::load_constant(static_cast<const int64_t *>(data) + i * stride)
                    : vendor::load_constant(static_cast<const int32_t *>(data) + i * stride);
    }
    GPU_FUNCTION int32_t *word(int32_t at) const
    {
        return reinterpret_cast<int32_t *>(offsets) + at;
    }
    // Padding is one more row.
    GPU_FUNCTION unsigned blocks() const { return static_cast<unsigned>(rows) / threads + 1; }
};

struct Edge {
    int32_t row, column;
};

struct Build {
    Side sides[2];
    int64_t ignored;
    int32_t *header, *verdict, *unsorted;
    int32_t given, edges;
    bool has_ignored, replace_loops, is_index;

    GPU_FUNCTION bool is_ignored(int64_t value) const { return has_ignored && value == ignored; }
    GPU_FUNCTION bool is_outside(int side, int64_t value) const
    {
        return static_cast<uint64_t>(value) >= static_cast<uint64_t>(sides[side].rows);
    }
    GPU_FUNCTION Edge edge(int side, int i) const
    {
        if (i >= given)
            return {i - given, i - given};
        const int64_t row = sides[side].value(i);
        const int64_t column = is_index ? 0 : sides[!side].value(i);
        const bool pads = is_outside(side, row) || is_ignored(row) ||
                          (!is_index && (is_outside(!side, column) || is_ignored(column))) ||
                          (replace_loops && row == column);
        return pads ? Edge{sides[side].rows, -1}
                    : Edge{static_cast<int32_t>(row), static_cast<int32_t>(column)};
    }
};

// All zero between launches.
struct Counters {
    unsigned long long first_fault; // inverted, so that a maximum keeps it
    uint32_t checked;
    uint32_t unused;
    uint32_t sorted[2];
};

template <int Capacity>
struct Batch {
    Build builds[Capacity];
    ew_fault_names names[2];
    ew_fault *fault;
    Counters *counters; // for each build; the first also counts the checks of all
    int32_t format;
};

// Whether this block is the last of `count`, which then sees what the others have written.
GPU_FUNCTION bool arrives_last(uint32_t *counter, unsigned count)
{
    GPU_SHARED bool is_last;
    __threadfence();
    vendor::before_arrival();
    __syncthreads();
    if (threadIdx.x == 0)
        is_last = vendor::arrive(counter, count - 1) == count - 1;
    __syncthreads();
    if (is_last)
        vendor::after_arrival();
    return is_last;
}

// Faults are ordered by graph, then sources before destinations, then by position.
template <int Capacity>
GPU_FUNCTION void report_first(const Batch<Capacity> &batch)
{
    const unsigned long long first = vendor::load_arrived(&batch.counters->first_fault);
    if (!first)
        return;
    batch.counters->first_fault = 0;
    const int at = first >> 32 & 1;
    const Side &side = batch.builds[~first >> 33].sides[at];
    ew_check_job job = {};
    job.data = side.data;
    job.stride = side.stride;
    job.limit = side.rows;
    job.wide = side.wide;
    job.names = batch.names[at];
    job.fault = batch.fault;
    report_fault(&job, EW_FAULT_INDEX, static_cast<uint32_t>(~first));
}

template <int Capacity>
GPU_FUNCTION void check(const Batch<Capacity> &batch, const Build &b)
{
    GPU_SHARED unsigned found[2]; // bad elements, and falls
    if (threadIdx.x < 2)
        found[threadIdx.x] = 0;
    __syncthreads();
    unsigned long long first = 0;
    bool falls = false;
    GPU_UNROLL_BY_FOUR
    for (int i = static_cast<int>(threadIdx.x); i < b.edges; i += threads) {
        for (int side = 0; side < 2 - b.is_index && i < b.given; side++) {
            const int64_t value = b.sides[side].value(i);
            const unsigned long long code =
                ~(uint64_t{blockIdx.y} << 33 | uint64_t{!side} << 32 | static_cast<uint32_t>(i));
            if (b.is_outside(side, value) && !b.is_ignored(value) && code > first)
                first = code;
        }
        falls |= b.unsorted && i > 0 && b.edge(0, i).row < b.edge(0, i - 1).row;
    }
    if (first) {
        atomicMax(&batch.counters->first_fault, first);
        atomicAdd(found, 1U);
    }
    if (falls)
        atomicAdd(found + 1, 1U);
    const bool is_last = arrives_last(&batch.counters->checked, gridDim.y);
    if (threadIdx.x > 0)
        return;
    for (int word = 0; word < 4; word++)
        b.header[word] = word ? 0 : batch.format;
    if (b.verdict)
        *b.verdict = found[0] > 0;
    if (b.unsorted)
        *b.unsorted = found[1] > 0;
    if (is_last)
        report_first(batch);
}

GPU_FUNCTION ew_layout layout_of(const Build &b, const Side &side)
{
    ew_layout layout = {};
    layout.num_rows = side.rows;
    layout.num_edges = b.edges;
    layout.offsets = side.offsets;
    layout.piece_edges = side.piece_edges;
    return layout;
}

GPU_FUNCTION int listed_count(const Build &b, const Side &side)
{
    return static_cast<int>(divide_up(b.edges, side.piece_edges)) +
           (side.sorts_plan ? side.rows : 0);
}

GPU_FUNCTION void zero_gaps(const Build &b, const Side &side, unsigned block)
{
    const int32_t gaps[][2] = {
        {2 * side.rows + 4, side.columns_at},
        {side.columns_at + (b.is_index ? 0 : b.edges), side.ids_at},
        {side.ids_at + b.edges, side.plan_at},
        {side.plan_at + listed_count(b, side) * static_cast<int>(sizeof(Piece) / 4), side.limit_at}};
    GPU_UNROLL
    for (const auto &gap : gaps)
        for (auto at = static_cast<int32_t>(gap[0] + block * threads + threadIdx.x); at < gap[1];
             at += static_cast<int32_t>(side.blocks() * threads))
            *side.word(at) = 0;
}

GPU_FUNCTION void sort_rows(const Build &b, int at, unsigned block, BlockSort::Shared &shared)
{
    const Side &side = b.sides[at];
    const int first_row = static_cast<int>(block) * threads;
    const auto key = [&](int i) { return b.edge(at, i).row - first_row; };
    const BlockSort sort(shared, b.edges);
    const unsigned start = sort.count(key);
    const int row = first_row + static_cast<int>(threadIdx.x);
    if (row <= side.rows)
        side.offsets[row] = start;
    if (row == side.rows)
        side.offsets[row + 1] = b.edges;
    sort.place(key, [&](int i, unsigned position) {
        side.word(side.ids_at)[position] = i;
        if (!b.is_index)
            side.word(side.columns_at)[position] = b.edge(at, i).column;
    });
}

GPU_FUNCTION void plan(const Build &b, const Side &side, BlockSort::Shared &shared)
{
    const ew_layout layout = layout_of(b, side);
    const int count = listed_count(b, side);
    auto *pieces = reinterpret_cast<Piece *>(side.word(side.plan_at));
    if (!side.sorts_plan) {
        for (int run = static_cast<int>(threadIdx.x); run < count; run += threads)
            pieces[run] = piece_at(layout, layout.num_rows + run);
        return;
    }
    const auto key = [&](int i) {
        return static_cast<int>(length_key(layout, piece_at(layout, i), side.short_edges));
    };
    const BlockSort sort(shared, count);
    sort.count(key);
    sort.place(key, [&](int i, unsigned position) { pieces[position] = piece_at(layout, i); });
}

template <int Capacity>
GPU_KERNEL GPU_BOUNDS(threads, 2) void small_kernel(Batch<Capacity> batch)
{
    GPU_SHARED BlockSort::Shared shared;
    const Build &b = batch.builds[Capacity > 1 ? blockIdx.y : 0];
    if (blockIdx.x == 0) {
        check(batch, b);
        return;
    }
    const int at = blockIdx.x > b.sides[0].blocks();
    const unsigned block = blockIdx.x - 1 - (at ? b.sides[0].blocks() : 0);
    const Side &side = b.sides[at];
    if ((at && b.is_index) || block >= side.blocks())
        return;
    sort_rows(b, at, block, shared);
    zero_gaps(b, side, block);
    if (arrives_last(batch.counters[blockIdx.y].sorted + at, side.blocks()))
        plan(b, side, shared);
}

Side side_of(const ew_check_job &end, const ew_layout &layout, const void *limit)
{
    const auto words_to = [&](const void *part) {
        return static_cast<int32_t>(static_cast<const int32_t *>(part) -
                                    reinterpret_cast<const int32_t *>(layout.offsets));
    };
    return {end.data,
            end.stride,
            layout.offsets,
            words_to(layout.columns ? layout.columns : layout.edge_ids),
            words_to(layout.edge_ids),
            words_to(layout.plan),
            words_to(limit),
            static_cast<int32_t>(layout.num_rows),
            layout.piece_edges,
            short_edges(layout),
            end.wide,
            layout.plan_is_sorted};
}

template <int Capacity>
ew_status launch_batch(ew_exec *exec, const ew_small_build *builds, int64_t count)
{
    Batch<Capacity> batch = {};
    batch.counters = reinterpret_cast<Counters *>(
        exec->counters(exec, count * static_cast<int64_t>(sizeof(Counters) / sizeof(uint32_t))));
    if (!batch.counters)
        return EW_ERROR_MEMORY;
    batch.fault = builds->ends[0].fault;
    batch.format = builds->format;
    int64_t blocks = 0;
    for (int64_t i = 0; i < count; i++) {
        const ew_small_build &given = builds[i];
        const ew_check_job &first = given.ends[0];
        Build &b = batch.builds[i];
        b = {{},
             first.ignored,
             given.header,
             first.verdict,
             given.unsorted,
             static_cast<int32_t>(first.count),
             static_cast<int32_t>(given.layouts[0].num_edges),
             first.has_ignored,
             given.replace_loops,
             !given.layouts[0].columns};
        int64_t own = 1;
        for (int at = 0; at < 2 - b.is_index; at++) {
            b.sides[at] = side_of(given.ends[at], given.layouts[at], given.limits[at]);
            batch.names[at] = given.ends[at].names;
            own += given.layouts[at].num_rows / threads + 1;
        }
        blocks = max64(blocks, own);
    }
    return launch(exec, small_kernel<Capacity>,
                  dim3(static_cast<unsigned>(blocks), static_cast<unsigned>(count)), threads,
                  batch);
}

} // namespace

bool is_small(const ew_exec *exec, const ew_layout *sizes)
{
    const int64_t rows = max64(sizes->num_rows, sizes->num_columns);
    const int32_t forced = exec->tuning.one_launch;
    return (forced ? forced == 2 : vendor::launches_are_costly) &&
           sizes->num_edges <= tuning::small_edges && rows <= tuning::small_rows &&
           sizes->num_edges * rows <= tuning::small_product;
}

ew_status build_small(ew_exec *exec, const ew_small_build *builds, int64_t count)
{
    // As many as fit the arguments of a launch. Fewer bytes are quicker to send.
    constexpr int capacity = 22;
    if (count == 1)
        return launch_batch<1>(exec, builds, 1);
    for (int64_t first = 0; first < count; first += capacity)
        TRY(launch_batch<capacity>(exec, builds + first, min64(capacity, count - first)));
    return EW_OK;
}

} // namespace gpu
