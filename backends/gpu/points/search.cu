// Finds neighbours. In space a team takes a query, with a source, a row of bins or a box in each
// lane. For wide points it takes eight queries, which share its loads.
#include "gpu/points/row.h"

namespace gpu {

namespace {

constexpr int space_room = 128;
constexpr int wide_room = 64;
constexpr int tile_queries = 8;

// Whether a flaw, or more edges than memory holds, make further work pointless.
template <Mode How>
GPU_FUNCTION bool is_hopeless(const Team &team, const searching &s)
{
    const tally *t = s.points.totals;
    return glance(team, &t->flaw) != 0 ||
           (How == Mode::counting && static_cast<int64_t>(glance(team, &t->edges)) > s.most_edges);
}

// A query's view of one image.
template <class R, Mode How>
class Probe {
public:
    GPU_FUNCTION Probe(const Team &team, const searching &s, Row<R, How> &row, const double *at,
                       const image_walk &walk)
        : team_(team), s_(s), row_(row), image_(walk.image)
    {
        GPU_UNROLL
        for (int x = 0; x < SPACE; x++) {
            at_[x] = static_cast<R>(at[x]);
            offset_[x] = static_cast<R>(walk.offset[x]);
        }
    }

    GPU_FUNCTION void search_bins(const double *at, const double *offset)
    {
        const int64_t size = s_.sources.starts ? table_size(&s_, row_.range) : 0;
        point_range own = team_.rank() == 0 ? row_.range : point_range{0, 0};
        if (size) {
            const bin_block b = bins_near(&s_, at, offset);
            const int y = team_.rank() >> 1 & 3;
            const int z = team_.rank() >> 3;
            point_range runs[2] = {{0, 0}, {0, 0}};
            if (y <= b.high[1] - b.low[1] && z <= b.high[2] - b.low[2])
                bin_row(&s_, row_.range, size, &b, y, z, runs);
            own = team_.rank() & 1 ? runs[1] : runs[0];
        }
        for (uint32_t left = size ? team_.votes(own.end > own.begin) : 1; left; left &= left - 1)
            scan(size ? team_.from(lowest_rank(left), own) : row_.range);
    }

    // Takes each parent's boxes from the nearest on. Rounding keeps the order of differences, so no
    // point is nearer than its box.
    GPU_FUNCTION void search_tree()
    {
        const point_range range = row_.range;
        const int top = top_level(range);
        int64_t parent = int64_t{range.begin} >> box_log2(top + 1);
        Box boxes[BOX_LEVELS];
        bool is_new = true;
        for (int level = top; level <= top;) {
            Box own = is_new ? box_at(level, parent * LEAF + team_.rank()) : boxes[level];
            const int child = nearest(own);
            own.is_open = own.is_open && child != team_.rank();
            boxes[level] = own;
            is_new = child >= 0 && level > 0;
            const int64_t box = parent * LEAF + child;
            if (child >= 0 && level == 0) {
                scan({static_cast<int32_t>(max64(box * LEAF, range.begin)),
                      static_cast<int32_t>(min64((box + 1) * LEAF, range.end))});
            } else {
                parent = is_new ? box : parent >> LEAF_LOG2;
                level += is_new ? -1 : 1;
            }
        }
    }

private:
    struct Box {
        R gap;
        int32_t least;
        bool is_open;
    };

    GPU_FUNCTION R difference(const R *coordinates, int x) const
    {
        return (coordinates[int64_t{x} * LEAF] - at_[x]) + offset_[x];
    }

    GPU_FUNCTION void scan(point_range run)
    {
        for (int first = run.begin; first < run.end && !row_.has_enough(s_); first += team_lanes) {
            const int position = first + team_.rank();
            const bool has = position < run.end;
            const R *own = static_cast<const R *>(s_.sources.coordinates) +
                           placed_at(has ? position : first, SPACE);
            R square = 0;
            GPU_UNROLL
            for (int x = 0; x < SPACE; x++)
                square = plus_square(square, difference(own, x));
            row_.offer(team_, s_, has, square, position, image_, 2);
        }
    }

    GPU_FUNCTION Box box_at(int level, int64_t box) const
    {
        if (box < row_.range.begin >> box_log2(level) ||
            box > (row_.range.end - 1) >> box_log2(level))
            return {0, 0, false};
        const R *corners =
            static_cast<const R *>(s_.sources.boxes[level]) + placed_at(box, BOX_AXES);
        R gap = 0;
        GPU_UNROLL
        for (int x = 0; x < SPACE; x++) {
            const R below = difference(corners, x);
            const R above = difference(corners + int{SPACE} * LEAF, x);
            gap = plus_square(gap, below > 0 ? below : above < 0 ? above : R{0});
        }
        return {gap, s_.sources.least[level][box], true};
    }

    // The rank of the nearest box that could hold a neighbour, or -1.
    GPU_FUNCTION int nearest(const Box &own) const
    {
        const bool is_due = own.is_open && row_.accepts(own.gap, edge_key(own.least, 0));
        const int closeness = is_due ? INT32_MAX - float_bits(static_cast<float>(own.gap)) : -1;
        const int closest = team_.largest(closeness);
        if (closest < 0)
            return -1;
        const int earliness = closeness == closest ? INT32_MAX - own.least : -1;
        return lowest_rank(team_.votes(earliness == team_.largest(earliness)));
    }

    const Team &team_;
    const searching &s_;
    Row<R, How> &row_;
    R at_[SPACE], offset_[SPACE];
    uint32_t image_;
};

template <class R, Mode How>
GPU_KERNEL void space_kernel(GPU_IN_PLACE const searching s, Overflow overflow, int64_t count)
{
    GPU_SHARED RowMemory<R, How, space_room> memory[block_teams];
    const Team team(team_log2);
    const bool is_own = !query_cloud(&s.points);
    const auto *queries =
        static_cast<const R *>(is_own ? s.sources.coordinates : s.points.clouds[1].coordinates);
    for (int64_t item = first_item(); item < count; item += item_step()) {
        Row<R, How> row;
        row.open(s, is_own ? id_at(&s.sources, item) : item, memory[team_in_block()], overflow);
        if (row.range.end > row.range.begin && !is_hopeless<How>(team, s)) {
            const R *own = queries + placed_at(item, SPACE);
            const double at[SPACE] = {own[0], own[LEAF], own[LEAF + LEAF]};
            image_walk walk = walk_images(&s, row.query, at, How == Mode::choosing);
            while (!row.has_enough(s) && next_image(&walk, row.bound)) {
                Probe<R, How> probe(team, s, row, at, walk);
                if (How == Mode::choosing && s.sources.boxes[0])
                    probe.search_tree();
                else
                    probe.search_bins(at, walk.offset);
            }
            if (walk.gave_up)
                raise_to(&s.points.totals->flaw, flaw_of_thin(&s, row.query));
        }
        row.close(team, s);
    }
}

template <class R>
struct alignas(16) QueryTile {
    R values[tile_queries];
};

// The squared distances of a tile of queries from this lane's source in each of two leaves.
template <class R>
GPU_FUNCTION void measure(const R *queries, const R *first, const R *second, int axes,
                          R (*squares)[2][team_lanes], int rank)
{
    R sums[tile_queries][2] = {};
    GPU_UNROLL_BY_FOUR
    for (int x = 0; x < axes * LEAF; x += LEAF) {
        const auto tile = *reinterpret_cast<const QueryTile<R> *>(queries + x);
        const R own[] = {first[x], second[x]};
        GPU_UNROLL
        for (int q = 0; q < tile_queries; q++) {
            sums[q][0] = plus_square(sums[q][0], own[0] - tile.values[q]);
            sums[q][1] = plus_square(sums[q][1], own[1] - tile.values[q]);
        }
    }
    GPU_UNROLL
    for (int q = 0; q < tile_queries; q++) {
        squares[q][0][rank] = sums[q][0];
        squares[q][1][rank] = sums[q][1];
    }
}

// Lane q keeps the row of query q.
template <class R, Mode How>
GPU_KERNEL void wide_kernel(GPU_IN_PLACE const searching s, Overflow overflow, int64_t count)
{
    GPU_SHARED RowMemory<R, How, wide_room> memory[block_teams][tile_queries];
    GPU_SHARED R squares[block_teams][tile_queries][2][team_lanes];
    const Team team(team_log2);
    const int64_t axes = s.points.axes;
    const auto *sources = static_cast<const R *>(s.sources.coordinates);
    const auto *queries =
        query_cloud(&s.points) ? static_cast<const R *>(s.points.clouds[1].coordinates) : sources;
    const int64_t last = point_count(&s.points, 0) - 1;
    for (int64_t first = first_item() * tile_queries; first < count;
         first += item_step() * tile_queries) {
        const int rows = static_cast<int>(min64(count - first, tile_queries));
        const int place = team.rank() < rows ? team.rank() : 0;
        Row<R, How> kept;
        kept.open(s, first + place, memory[team_in_block()][place], overflow);
        const bool is_due = !is_hopeless<How>(team, s) && kept.range.end > kept.range.begin;
        for (int at = 0;; at += 2 * LEAF) {
            const bool wants = is_due && kept.range.end > at && !kept.has_enough(s);
            const int start = static_cast<int>(max64(at, kept.range.begin & -LEAF));
            const int earliest = team.largest(wants ? INT32_MAX - start : -1);
            if (earliest < 0)
                break;
            at = INT32_MAX - earliest;
            measure(queries + placed_at(first, axes),
                    sources + placed_at(min64(at + team.rank(), last), axes),
                    sources + placed_at(min64(at + LEAF + team.rank(), last), axes),
                    static_cast<int>(axes), squares[team_in_block()], team.rank());
            for (int q = 0; q < rows; q++) {
                Row<R, How> row = team.from(q, kept);
                GPU_NO_UNROLL
                for (int leaf = 0; leaf < 2; leaf++) {
                    const int position = at + leaf * LEAF + team.rank();
                    row.offer(team, s, position >= row.range.begin && position < row.range.end,
                              squares[team_in_block()][q][leaf][team.rank()], position, NO_SHIFT,
                              wide_room);
                }
                if (place == q)
                    kept = row;
            }
        }
        for (int q = 0; q < rows; q++)
            team.from(q, kept).close(team, s);
    }
}

template <Mode How>
ew_status launch_search(ew_exec *exec, const searching &s, const Overflow &overflow, int64_t rows)
{
    const bool is_wide = s.points.axes > SPACE;
    const auto kernel = s.points.is_double
                            ? (is_wide ? wide_kernel<double, How> : space_kernel<double, How>)
                            : (is_wide ? wide_kernel<float, How> : space_kernel<float, How>);
    return launch_teams(exec, kernel, divide_up(rows, is_wide ? tile_queries : 1), s, overflow,
                        rows);
}

ew_status count_rows(ew_exec *exec, const searching s, const ew_making &making)
{
    const int64_t rows = making.layout->num_rows;
    const int64_t room = making.is_padded ? making.layout->num_edges : -1;
    ew_row_counts *report = making.report;
    if (rows == 0)
        TRY(device_ops()->zero(exec, s.offsets, sizeof *s.offsets));
    if (s.points.given.radius < 0)
        TRY(for_each(exec, rows, [=] GPU_LAMBDA(int64_t query) {
            Row<float, Mode::counting>::note_row(
                s, query, s.points.totals->flaw ? 0 : count_nearest(&s, query));
        }));
    else
        TRY(launch_search<Mode::counting>(exec, s, {}, rows));
    TRY(running_sums(exec, s.offsets, rows + 1));
    return for_each(exec, 1, [=] GPU_LAMBDA(int64_t /*i*/) {
        settle_count(&s, room, report);
        report_flaw(s.points, [&] { return describe_search(&s, room); });
    });
}

// After a flaw, every edge is padding.
ew_status pad(ew_exec *exec, const searching s, const ew_layout layout, bool is_padded)
{
    const int64_t width = s.points.given.cell.shape[1];
    const int64_t edges = is_padded ? layout.num_edges : 0;
    const int64_t rows = is_padded ? layout.num_rows + 1 : 0;
    return for_each(exec, max64(max64(edges, rows), EW_COLUMN_PADDING), [=] GPU_LAMBDA(int64_t i) {
        const tally t = *s.points.totals;
        if (i < EW_COLUMN_PADDING)
            s.columns[layout.num_edges + i] = 0;
        if (i < rows && t.flaw)
            s.offsets[i] = 0;
        if (i >= edges || (!t.flaw && i < static_cast<int64_t>(t.edges)))
            return;
        s.columns[i] = -1;
        for (int64_t a = 0; a < width; a++)
            s.shifts[i * width + a] = 0;
    });
}

ew_status fill_rows(ew_exec *exec, const searching s, const ew_making &making)
{
    const ew_layout &layout = *making.layout;
    const int64_t longest = min64(making.report ? making.known.longest : layout.num_edges, s.cap);
    const int64_t entries = layout.num_edges * (s.is_nearest ? 2 : 1);
    Overflow overflow = {};
    if (longest + (s.is_nearest ? team_lanes : 0) >
        (s.points.axes > SPACE ? wide_room : space_room)) {
        TRY(scratch(exec, entries, overflow.keys));
        if (s.is_nearest)
            overflow.squares = exec->scratch(exec, entries, s.points.is_double ? 8 : 4);
        if (s.is_nearest && !overflow.squares)
            return EW_ERROR_MEMORY;
    }
    if (!s.is_nearest)
        return launch_search<Mode::listing>(exec, s, overflow, layout.num_rows);
    TRY(launch_search<Mode::choosing>(exec, s, overflow, layout.num_rows));
    return for_each(exec, s.points.lattices && s.points.given.radius < 0 ? 1 : 0,
                    [=] GPU_LAMBDA(int64_t /*i*/) {
                        if (~s.points.totals->flaw >> 56 == EW_FAULT_THIN)
                            report_flaw(s.points, [&] { return describe_search(&s, -1); });
                    });
}

} // namespace

ew_status search(ew_exec *exec, const ew_search_job *job, ew_making *making)
{
    searching s = searching_of(exec, job, making, tuning::small_system);
    const int64_t count = point_count(&s.points, 0);
    TRY(place_points(exec, s,
                     s.points.axes == SPACE && job->points.radius > 0 && count > s.small_system));
    TRY(count_rows(exec, s, *making));
    TRY(making->counted(exec, making));
    s.columns = making->layout->columns;
    s.shifts = making->shifts;
    TRY(pad(exec, s, *making->layout, making->is_padded));
    if (wants_tree(&s, making))
        TRY(order_by_tree(exec, s, making->report ? making->known.largest : count));
    exec->kernel = {};
    exec->kernel.name = search_name(&s);
    return fill_rows(exec, s, *making);
}

} // namespace gpu
