// Small graphs, checked, sorted both ways and planned in one launch.
//
// blockIdx.x is the graph. Its first blocks check a part of the edges each, and the last of all
// those tells the host, which thus need not wait for the rest. Each other block reads every edge,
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

    GPU_FUNCTION int32_t *word(int32_t at) const
    {
        return reinterpret_cast<int32_t *>(offsets) + at;
    }
    // Padding is one more row.
    GPU_FUNCTION unsigned blocks() const { return static_cast<unsigned>(rows) / threads + 1; }
};

struct Build {
    Side sides[2];
    int64_t ignored;
    int32_t *header, *verdict, *unsorted;
    int32_t given, edges;
    bool has_ignored, replace_loops, is_index;
};

// The edges as one layout sees them: the key is the row, counted from `first`, and the payload the
// column. `Wide` says that both ends are known to be i64, which spares a branch between loads.
template <bool Wide>
class Edges {
public:
    static constexpr int batch = Wide ? 8 : 2;
    struct Loaded {
        int64_t ends[2];
    };

    // The columns of an index are its rows again.
    GPU_FUNCTION Edges(const Build &b, int at, int first)
        : ends_{end_of(b.sides[at]), end_of(b.sides[b.is_index ? at : !at])}, first_(first),
          given_(b.given), replace_loops_(b.replace_loops),
          ignored_(b.has_ignored && b.ignored == static_cast<int32_t>(b.ignored)
                       ? static_cast<int32_t>(b.ignored)
                       : -1)
    {
    }

    GPU_FUNCTION Loaded load(int i) const
    {
        const int at = i < given_ ? i : 0;
        return {{value(ends_[0], at), value(ends_[1], at)}};
    }

    GPU_FUNCTION bool is_outside(int end, const Loaded &loaded) const
    {
        return static_cast<uint64_t>(loaded.ends[end]) >= ends_[end].nodes;
    }

    GPU_FUNCTION BlockSort::Entry entry(int i, const Loaded &loaded) const
    {
        const auto row = static_cast<int32_t>(loaded.ends[0]);
        const auto column = static_cast<int32_t>(loaded.ends[1]);
        const bool pads = is_outside(0, loaded) || is_outside(1, loaded) || row == ignored_ ||
                          column == ignored_ || (replace_loops_ && row == column);
        const int32_t real = pads ? static_cast<int32_t>(ends_[0].nodes) : row;
        return {(i < given_ ? real : i - given_) - first_, i >= given_ ? i - given_
                                                           : pads      ? -1
                                                                       : column};
    }

private:
    struct End {
        const void *data;
        int64_t stride;
        uint32_t nodes;
        bool wide;
    };

    static GPU_FUNCTION End end_of(const Side &side)
    {
        return {side.data, side.stride, static_cast<uint32_t>(side.rows), side.wide};
    }

    static GPU_FUNCTION int64_t value(const End &end, int i)
    {
        if (Wide || end.wide)
            return vendor::load_constant(static_cast<const int64_t *>(end.data) + i * end.stride);
        return vendor::load_constant(static_cast<const int32_t *>(end.data) + i * end.stride);
    }

    End ends_[2];
    int first_, given_;
    bool replace_loops_;
    int32_t ignored_;
};

// The pieces of a layout by their length.
struct Lengths {
    static constexpr int batch = 2;
    ew_layout layout;
    uint32_t short_edges;

    GPU_FUNCTION Piece load(int i) const { return piece_at(layout, i); }
    GPU_FUNCTION BlockSort::Entry entry(int /*i*/, const Piece &piece) const
    {
        return {static_cast<int32_t>(length_key(layout, piece, short_edges)), 0};
    }
};

// All zero between launches.
struct Counters {
    unsigned long long first_fault; // these two of the first build serve for all
    uint32_t checked;
    uint32_t faults, falls;
    uint32_t sorted[2];
};

constexpr int checked_together = 4;

template <int Capacity>
struct Batch {
    Build builds[Capacity];
    ew_fault_names names[2];
    ew_fault *fault;
    Counters *counters;
    int32_t *done;
    int32_t format;
    unsigned checkers; // blocks of each build
};

// Whether this block is the last of `count`, which then sees what the others have written.
GPU_FUNCTION bool arrives_last(uint32_t *counter, unsigned count)
{
    GPU_SHARED bool is_last;
    vendor::before_arrival();
    __syncthreads();
    if (threadIdx.x == 0)
        is_last = vendor::arrive(counter, count - 1) == count - 1;
    __syncthreads();
    if (is_last)
        vendor::after_arrival();
    return is_last;
}

// Faults are inverted, so that a maximum keeps the first: by graph, then sources before
// destinations, then by position.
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

template <bool Wide>
GPU_FUNCTION void check(const Build &b, Counters *all)
{
    const Edges<Wide> edges(b, 0, 0);
    const auto start = static_cast<int>(blockIdx.y * checked_together * threads + threadIdx.x);
    typename Edges<Wide>::Loaded loaded[checked_together][2];
    GPU_UNROLL
    for (int n = 0; n < checked_together; n++) {
        const int i = start + n * threads;
        loaded[n][0] = edges.load(i);
        loaded[n][1] = edges.load(i > 0 ? i - 1 : 0);
    }
    unsigned long long first = 0;
    bool falls = false;
    GPU_UNROLL
    for (int n = 0; n < checked_together; n++) {
        const int i = start + n * threads;
        GPU_UNROLL
        for (int end = 0; end < 2; end++) {
            const unsigned long long code =
                ~(uint64_t{blockIdx.x} << 33 | uint64_t{!end} << 32 | static_cast<uint32_t>(i));
            const bool is_ignored = b.has_ignored && loaded[n][0].ends[end] == b.ignored;
            if (i < b.given && end < 2 - b.is_index && edges.is_outside(end, loaded[n][0]) &&
                !is_ignored && code > first)
                first = code;
        }
        falls |= i > 0 && i < b.edges &&
                 edges.entry(i, loaded[n][0]).key < edges.entry(i - 1, loaded[n][1]).key;
    }
    if (first) {
        atomicMax(&all->first_fault, first);
        atomicAdd(&all[blockIdx.x].faults, 1U);
    }
    if (Team(5).votes(falls) && threadIdx.x % 32 == 0)
        atomicAdd(&all[blockIdx.x].falls, 1U);
}

// A thread for each build.
template <int Capacity>
GPU_FUNCTION void conclude(const Batch<Capacity> &batch)
{
    if (threadIdx.x < gridDim.x) {
        const Build &b = batch.builds[Capacity > 1 ? threadIdx.x : 0];
        Counters &own = batch.counters[threadIdx.x];
        const bool is_bad = vendor::load_arrived(&own.faults) > 0;
        const bool falls = vendor::load_arrived(&own.falls) > 0;
        own.faults = own.falls = 0;
        for (int word = 0; word < 4; word++)
            b.header[word] = word ? 0 : batch.format;
        if (b.verdict)
            *b.verdict = is_bad;
        if (b.unsorted)
            *b.unsorted = falls;
    }
    __syncthreads();
    if (threadIdx.x > 0)
        return;
    report_first(batch);
    if (batch.done) {
        __threadfence_system();
        *static_cast<volatile int32_t *>(batch.done) = 1;
    }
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
        {side.plan_at + listed_count(b, side) * static_cast<int>(sizeof(Piece) / 4),
         side.limit_at}};
    GPU_UNROLL
    for (const auto &gap : gaps)
        for (auto at = static_cast<int32_t>(gap[0] + block * threads + threadIdx.x); at < gap[1];
             at += static_cast<int32_t>(side.blocks() * threads))
            *side.word(at) = 0;
}

template <bool Wide>
GPU_FUNCTION void sort_rows(const Build &b, int at, unsigned block, BlockSort::Shared &shared)
{
    const Side &side = b.sides[at];
    const int first_row = static_cast<int>(block) * threads;
    const Edges<Wide> edges(b, at, first_row);
    BlockSort sort(shared, b.edges);
    const unsigned start = sort.count(edges);
    const int row = first_row + static_cast<int>(threadIdx.x);
    if (row <= side.rows)
        side.offsets[row] = start;
    if (row == side.rows)
        side.offsets[row + 1] = b.edges;
    int32_t *ids = side.word(side.ids_at);
    int32_t *columns = b.is_index ? nullptr : side.word(side.columns_at);
    sort.place(edges, [=](int i, int32_t column, unsigned position) {
        ids[position] = i;
        if (columns)
            columns[position] = column;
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
    const Lengths lengths = {layout, side.short_edges};
    BlockSort sort(shared, count);
    sort.count(lengths);
    sort.place(lengths, [&](int i, int32_t /*payload*/, unsigned position) {
        pieces[position] = piece_at(layout, i);
    });
}

template <int Capacity, bool Wide>
GPU_KERNEL GPU_BOUNDS(threads, 1) void small_kernel(Batch<Capacity> batch)
{
    GPU_SHARED BlockSort::Shared shared;
    const Build &b = batch.builds[Capacity > 1 ? blockIdx.x : 0];
    if (blockIdx.y < batch.checkers) {
        check<Wide>(b, batch.counters);
        if (arrives_last(&batch.counters->checked, gridDim.x * batch.checkers))
            conclude(batch);
        return;
    }
    const int at = blockIdx.y - batch.checkers >= b.sides[0].blocks();
    const unsigned block = blockIdx.y - batch.checkers - (at ? b.sides[0].blocks() : 0);
    const Side &side = b.sides[at];
    if ((at && b.is_index) || block >= side.blocks())
        return;
    zero_gaps(b, side, block);
    sort_rows<Wide>(b, at, block, shared);
    if (arrives_last(batch.counters[blockIdx.x].sorted + at, side.blocks()))
        plan(b, side, shared);
}

// An end without elements is read all the same, so it points to the layout.
Side side_of(const ew_check_job &end, const ew_layout &layout, const void *limit)
{
    const auto words_to = [&](const void *part) {
        return static_cast<int32_t>(static_cast<const int32_t *>(part) -
                                    reinterpret_cast<const int32_t *>(layout.offsets));
    };
    return {end.count ? end.data : layout.offsets,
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
ew_status launch_batch(ew_exec *exec, const ew_small_build *builds, int64_t count, int32_t *done)
{
    Batch<Capacity> batch = {};
    batch.counters = reinterpret_cast<Counters *>(
        exec->counters(exec, count * static_cast<int64_t>(sizeof(Counters) / sizeof(uint32_t))));
    if (!batch.counters)
        return EW_ERROR_MEMORY;
    batch.fault = builds->ends[0].fault;
    batch.format = builds->format;
    batch.done = done;
    int64_t blocks = 0;
    int64_t edges = 1;
    bool wide = true;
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
        int64_t own = 0;
        for (int at = 0; at < 2 - b.is_index; at++) {
            b.sides[at] = side_of(given.ends[at], given.layouts[at], given.limits[at]);
            batch.names[at] = given.ends[at].names;
            wide &= given.ends[at].wide;
            own += given.layouts[at].num_rows / threads + 1;
        }
        blocks = max64(blocks, own);
        edges = max64(edges, b.edges);
    }
    batch.checkers = static_cast<unsigned>(divide_up(edges, int64_t{checked_together} * threads));
    return launch(
        exec, wide ? small_kernel<Capacity, true> : small_kernel<Capacity, false>,
        dim3(static_cast<unsigned>(count), static_cast<unsigned>(blocks) + batch.checkers), threads,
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

ew_status build_small(ew_exec *exec, const ew_small_build *builds, int64_t count, int32_t *done)
{
    // As many as fit the arguments of a launch. Fewer bytes are quicker to send.
    constexpr int capacity = 22;
    if (count == 1)
        return launch_batch<1>(exec, builds, 1, done);
    for (int64_t first = 0; first < count; first += capacity)
        TRY(launch_batch<capacity>(exec, builds + first, min64(capacity, count - first),
                                   first + capacity < count ? nullptr : done));
    return EW_OK;
}

} // namespace gpu
