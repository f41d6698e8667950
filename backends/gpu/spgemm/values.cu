// The values of a sparse product. A team owns a tile of one row of the result, in shared memory.
// With b's rows sorted, it finds the products that fall there by binary search. Lanes that meet at
// an entry take turns by rank, so each sum has one order.
#include "gpu/spgemm/products.h"

namespace gpu {

namespace {

constexpr int tile_entries = 256;

template <class R>
GPU_FUNCTION R *value_at(const ew_layout &layout, const ew_rows &values, int64_t position)
{
    return static_cast<R *>(values.data) + edge_id_at(&layout, position) * values.stride;
}

template <class R>
GPU_FUNCTION R value_or_one(const ew_layout &layout, const ew_rows &values, int64_t position)
{
    return values.data ? *value_at<R>(layout, values, position) : 1;
}

template <class R>
struct Tile {
    R sums[tile_entries];
    int32_t columns[tile_entries];
    unsigned claims[tile_entries];

    GPU_FUNCTION void add(const Team &team, int64_t entry, R product)
    {
        const auto own = static_cast<unsigned>(team_lanes - team.rank());
        for (bool waits = entry >= 0; team.votes(waits);) {
            if (waits)
                atomicMax(claims + entry, own);
            team.synchronize();
            const bool wins = waits && claims[entry] == own;
            team.synchronize();
            if (wins) {
                sums[entry] += product;
                claims[entry] = 0;
            }
            team.synchronize();
            waits = waits && !wins;
        }
    }
};

// The first items are the rows up to a multiple of tile_entries, and the others start at one.
template <class R>
GPU_KERNEL void values_kernel(ew_spgemm_job job, const int32_t *columns, const R *weights,
                              int64_t items)
{
    GPU_SHARED Tile<R> tiles[block_teams];
    Tile<R> &tile = tiles[team_in_block()];
    const Team team(team_log2);
    const ew_layout &c = job.c;
    for (int64_t item = first_item(); item < items; item += item_step()) {
        const bool is_head = item < c.num_rows;
        const int64_t begin = is_head ? c.offsets[item] : (item - c.num_rows) * tile_entries;
        const int64_t row = is_head ? item : row_at(&c, begin);
        if (row == c.num_rows || (!is_head && begin == c.offsets[row]))
            continue;
        const int64_t end = min64(c.offsets[row + 1], (begin / tile_entries + 1) * tile_entries);
        const int count = static_cast<int>(end - begin);
        for (int i = team.rank(); i < count; i += team_lanes) {
            tile.columns[i] = c.columns[begin + i];
            tile.sums[i] = 0;
            tile.claims[i] = 0;
        }
        team.synchronize();
        const int64_t last = count ? job.a.offsets[row + 1] : 0;
        for (int64_t at = job.a.offsets[row] + team.rank(); at - team.rank() < last;
             at += team_lanes) {
            int64_t from = at < last ? job.b.offsets[job.a.columns[at]] : 0;
            int64_t to = at < last ? job.b.offsets[job.a.columns[at] + 1] : 0;
            const R factor = at < last ? value_or_one<R>(job.a, job.a_values, at) : 0;
            if (!is_head)
                from = first_at_least(columns, from, to, tile.columns[0]);
            if (end < c.offsets[row + 1])
                to = first_at_least(columns, from, to, tile.columns[count - 1] + int64_t{1});
            spread_runs(team, from, to - from, 0, team_lanes, [&](bool has, int owner, int64_t j) {
                const R own = team.from(owner, factor);
                tile.add(team, has ? find_column(tile.columns, 0, count, columns[j]) : -1,
                         has ? own * weights[j] : 0);
            });
        }
        for (int i = team.rank(); i < count; i += team_lanes)
            *value_at<R>(c, job.c_values, begin + i) = tile.sums[i];
        team.synchronize();
    }
}

// A team takes an edge of a, and its lanes the row of b that it leads to.
template <class R>
GPU_KERNEL void gradient_kernel(ew_spgemm_job job)
{
    const Team team(team_log2);
    for (int64_t at = first_item(); at < job.a.offsets[job.a.num_rows]; at += item_step()) {
        const int64_t *own = job.c.offsets + row_at(&job.a, at);
        const int64_t *run = job.b.offsets + job.a.columns[at];
        R sum = 0;
        for (int64_t j = run[0] + team.rank(); j < run[1]; j += team_lanes) {
            const int64_t found = find_column(job.c.columns, own[0], own[1], job.b.columns[j]);
            if (found >= 0)
                sum += value_or_one<R>(job.b, job.b_values, j) *
                       *value_at<R>(job.c, job.c_values, found);
        }
        sum = team.sum(sum);
        if (team.rank() == 0)
            *value_at<R>(job.a, job.a_values, at) = sum;
    }
}

// The positions of a layout by row and then by column.
ew_status sort_rows(ew_exec *exec, const ew_layout b, const uint64_t *&sorted)
{
    vendor::Buffers<uint32_t> keys = {nullptr, nullptr};
    vendor::Buffers<uint64_t> order = {nullptr, nullptr};
    TRY(scratch(exec, b.num_edges, keys.current));
    TRY(scratch(exec, b.num_edges, order.current));
    for (int by_row = 0; by_row < 2; by_row++) {
        uint32_t *own = keys.current;
        uint64_t *positions = order.current;
        TRY(for_each(exec, b.num_edges, [=] GPU_LAMBDA(int64_t i) {
            if (!by_row)
                positions[i] = static_cast<uint64_t>(i);
            own[i] = static_cast<uint32_t>(by_row ? row_at(&b, static_cast<int64_t>(positions[i]))
                                                  : max64(b.columns[i], 0));
        }));
        TRY(radix_sort(exec, keys, order, b.num_edges,
                       bit_count((by_row ? b.num_rows : b.num_columns) | 1)));
    }
    sorted = order.current;
    return EW_OK;
}

template <class R>
ew_status multiply(ew_exec *exec, const ew_spgemm_job job)
{
    if (job.is_gradient)
        return launch_teams(exec, gradient_kernel<R>, job.a.num_edges, job);
    const uint64_t *sorted = nullptr;
    int32_t *columns = nullptr;
    R *weights = nullptr;
    TRY(sort_rows(exec, job.b, sorted));
    TRY(scratch(exec, job.b.num_edges, columns));
    TRY(scratch(exec, job.b.num_edges, weights));
    TRY(for_each(exec, job.b.num_edges, [=] GPU_LAMBDA(int64_t i) {
        columns[i] = job.b.columns[sorted[i]];
        weights[i] = value_or_one<R>(job.b, job.b_values, static_cast<int64_t>(sorted[i]));
    }));
    const int64_t items = job.c.num_rows + divide_up(job.c.num_edges, tile_entries);
    return launch_teams(exec, values_kernel<R>, items, job, static_cast<const int32_t *>(columns),
                        static_cast<const R *>(weights), items);
}

} // namespace

ew_status spgemm_values(ew_exec *exec, const ew_spgemm_job *job)
{
    exec->kernel = {};
    exec->kernel.name = "spgemm values";
    return (job->is_gradient ? job->a_values : job->c_values).dtype == EW_F64
               ? multiply<double>(exec, *job)
               : multiply<float>(exec, *job);
}

} // namespace gpu
