// The host's half of the reduction engine: the shape of a team, and the launches.
#include "gpu/message/reduce.h"

namespace gpu {

namespace {

int64_t tile_bytes(const ew_exec *exec, const ew_layout &layout, int64_t degree)
{
    const int64_t cached_bytes = cached_row_bytes(exec, layout);
    if (degree < tuning::high_degree)
        return cached_bytes >= 2 * int64_t{tuning::tile_bytes} || degree < tuning::sorting_degree
                   ? 2 * tuning::tile_bytes
                   : tuning::tile_bytes;
    const bool half_helps =
        cached_bytes < tuning::tile_bytes && cached_bytes * 3 >= tuning::tile_bytes;
    return half_helps ? tuning::tile_bytes / 2 : tuning::tile_bytes;
}

// Whether twice the slots would still leave the job bound by latency.
bool idles(const ew_exec *exec, const ew_layout &layout, int64_t slots, int64_t vectors,
           int vector_bytes)
{
    const int64_t room = vectors * vector_bytes <= tuning::sector_bytes
                             ? tuning::narrow_filling_threads
                             : tuning::filling_threads;
    const int64_t lanes = vectors < exec->traits->lanes ? int64_t{1} << log2_up(vectors) : vectors;
    return 2 * static_cast<double>(piece_count(layout)) * static_cast<double>(lanes * slots) <=
           static_cast<double>(exec->traits->processors * room);
}

// Whether a piece of full length would finish after the rest of the job.
bool is_tail(const ew_layout &layout, int64_t slots, int64_t row_bytes)
{
    const int64_t moved = layout.columns ? max64(row_bytes, tuning::sector_bytes) : row_bytes;
    return static_cast<double>(layout.piece_edges * tuning::job_bytes_per_step) >
           static_cast<double>(layout.num_edges) * static_cast<double>(moved * slots);
}

// Edges side by side shorten a long piece and coalesce the indices, but idle on short rows.
bool wants_more_slots(const ew_exec *exec, const ew_layout &layout, const TeamShape &shape,
                      int64_t vectors, int vector_bytes)
{
    const int64_t slots = int64_t{1} << shape.slots_log2;
    const int64_t degree = layout.num_edges / layout.num_rows;
    const int64_t row_bytes = vectors * vector_bytes;
    if (idles(exec, layout, slots, vectors, vector_bytes))
        return true;
    // Neighbouring segments coalesce by themselves, and single elements leave no time for merging.
    if (!layout.columns && row_bytes < 16)
        return degree >= 24 * slots;
    return (is_tail(layout, slots, row_bytes) && degree >= (vectors == 1 ? 3 : 4) * slots) ||
           (row_bytes < tuning::tile_bytes / 2 && degree >= 12 * slots);
}

} // namespace

Reduction reduction_of(const ew_reduce_job &job, int elements)
{
    Reduction r = {};
    r.layout = *job.layout;
    r.out = job.out;
    r.arg = job.arg;
    r.factor = job.factor;
    r.reduce = job.reduce;
    r.accumulate = job.accumulate;
    r.log_factor = job.log_factor;
    r.all_vectors = divide_up(job.width, elements);
    return r;
}

TeamShape choose_shape(const ew_exec *exec, const ew_layout &layout, int64_t vectors,
                       int vector_bytes, bool gathers)
{
    const ew_tuning &forced = exec->tuning;
    const int64_t degree = layout.num_edges / layout.num_rows;
    const int warp_log2 = log2_up(exec->traits->lanes);
    int64_t tile = (gathers ? tile_bytes(exec, layout, degree) : 2 * int64_t{tuning::tile_bytes}) /
                   vector_bytes;
    // A second tile that is partly empty is better joined to the first. A job that is bound by
    // latency needs room for slots instead.
    tile *= vectors < 2 * tile ? 2 : 1;
    if (idles(exec, layout, 1, vectors, vector_bytes) && gathers && vector_bytes == 16)
        tile = min64(tile, exec->traits->lanes / 2);
    tile = forced.tile_vectors ? forced.tile_vectors : tile;
    TeamShape shape = {static_cast<int>(min64(log2_up(min64(tile, vectors)), warp_log2)), 0, false};
    while (shape.columns_log2 + shape.slots_log2 < warp_log2 &&
           (forced.edge_slots ? 1 << shape.slots_log2 < forced.edge_slots
                              : wants_more_slots(exec, layout, shape, vectors, vector_bytes)))
        shape.slots_log2++;
    shape.staged = 1 << shape.columns_log2 >= tuning::loads_in_flight &&
                   (forced.staging ? forced.staging == 2 : degree >= tuning::staging_degree);
    return shape;
}

bool sets_long_apart(const ew_exec *exec, Reduction &r, int vector_bytes)
{
    const ew_layout &layout = r.layout;
    const int forced = exec->tuning.edge_slots;
    const int64_t degree = layout.num_edges / layout.num_rows;
    const int64_t row_bytes = r.all_vectors * vector_bytes;
    const bool could_pay =
        degree < 2 * int64_t{tuning::short_edges} && row_bytes >= tuning::apart_bytes;
    if (forced > 0 || (!forced && !could_pay) || !layout.plan_is_sorted ||
        degree < tuning::sorting_degree || piece_count(layout) > INT32_MAX)
        return false;
    const int most = log2_up(exec->traits->lanes) - r.shape.columns_log2;
    int few = 0;
    while (!forced && few < most &&
           (r.shape.columns_log2 + few < 2 ||
            idles(exec, layout, 1 << few, r.all_vectors, vector_bytes)))
        few++;
    int many = static_cast<int>(min64(forced ? log2_up(-forced) : r.shape.slots_log2, most));
    while (!forced && many < most && is_tail(layout, 1 << many, row_bytes))
        many++;
    if (many <= few)
        return false;
    r.shape.slots_log2 = few;
    r.long_slots_log2 = many;
    r.short_edges = short_edges(layout);
    r.long_limit = static_cast<uint32_t>(piece_count(layout));
    // Half as many teams as there can be long pieces, so that few teams idle and few take two.
    const int64_t teams = min64(r.long_limit, layout.num_edges / r.short_edges / 2 + 1);
    r.long_blocks = static_cast<unsigned>(
        min64(divide_up(teams << (r.shape.columns_log2 + many), tuning::reduce_threads),
              exec->tuning.launch_blocks ? exec->tuning.launch_blocks : tuning::launch_blocks));
    return true;
}

void fit_tile(const ew_exec *exec, Reduction &r, int vector_bytes)
{
    const ew_layout &layout = r.layout;
    const int64_t degree = layout.num_edges / layout.num_rows;
    const int64_t cached = cached_row_bytes(exec, layout);
    const int64_t half = tuning::tile_bytes / 2;
    int &columns_log2 = r.shape.columns_log2;
    if (exec->tuning.tile_vectors || r.long_blocks || tile_bytes(exec, layout, degree) == half)
        return;
    if (degree >= tuning::narrowing_degree && cached >= half && cached < 2 * half &&
        r.all_vectors * vector_bytes > 2 * half && r.all_vectors * vector_bytes % half == 0) {
        columns_log2 = static_cast<int>(min64(columns_log2, log2_up(half / vector_bytes)));
        return;
    }
    const int64_t wide = min64(r.all_vectors, 4 * half / vector_bytes);
    const int most = log2_up(exec->traits->lanes) - r.shape.slots_log2;
    if (layout.plan_is_scheduled)
        columns_log2 = static_cast<int>(max64(columns_log2, min64(log2_up(wide), most)));
    const int64_t tile = int64_t{1} << columns_log2;
    if (tile * vector_bytes > 2 * half && r.all_vectors > tile && 2 * r.all_vectors <= 3 * tile)
        columns_log2--;
}

bool takes_panels(const ew_exec *exec, Reduction &r, int vector_bytes)
{
    const bool pays = r.all_vectors * vector_bytes >= tuning::tile_bytes &&
                      r.all_vectors > 1 << r.shape.columns_log2;
    if (!r.layout.panels || !r.shape.staged || r.long_blocks ||
        !(exec->tuning.panels ? exec->tuning.panels > 0 : pays))
        return false;
    r.panels = panels_of(r.layout);
    return true;
}

bool takes_turns(const ew_exec *exec, Reduction &r, int vector_bytes)
{
    if (r.long_blocks || r.shape.staged)
        return false;
    if (exec->tuning.tile_turns) {
        r.turns = exec->tuning.tile_turns > 1 ? exec->tuning.tile_turns : 0;
        return r.turns;
    }
    // Three narrow tiles leave no lane idle.
    const int64_t third = r.all_vectors / 3;
    const bool in_thirds = r.all_vectors % 3 == 0 && (third & (third - 1)) == 0 && third >= 4 &&
                           third <= exec->traits->lanes;
    const int64_t lanes = in_thirds ? third : exec->traits->lanes;
    if (r.layout.num_edges >= r.layout.num_rows * tuning::staging_degree || r.shape.slots_log2 ||
        2 * r.all_vectors <= 3 * lanes || exec->tuning.tile_vectors ||
        idles(exec, r.layout, 1, lanes, vector_bytes))
        return false;
    r.shape.columns_log2 = log2_up(lanes);
    r.turns = static_cast<int>(min64(divide_up(r.all_vectors, lanes), tuning::most_turns));
    return true;
}

// Tests force panels on small graphs, where small blocks take more turns.
unsigned block_threads(const ew_exec *exec, const Reduction &r)
{
    return r.panels.starts && !exec->tuning.panels ? tuning::panel_threads : tuning::reduce_threads;
}

// A slot has four lanes at least, takes four edges at a time, and loops over a long row.
TeamShape choose_product_shape(const ew_exec *exec, const ew_layout &layout, int64_t vectors)
{
    const ew_tuning &forced = exec->tuning;
    const int warp_log2 = log2_up(exec->traits->lanes);
    const int64_t lanes = forced.tile_vectors ? forced.tile_vectors
                          : vectors <= 8      ? 4
                          : vectors <= 32     ? 8
                                              : 16;
    TeamShape shape = {static_cast<int>(min64(log2_up(max64(lanes, 4)), warp_log2)), 0, false};
    const int64_t degree = layout.num_edges / layout.num_rows;
    for (; shape.columns_log2 + shape.slots_log2 < warp_log2; shape.slots_log2++) {
        const int team_log2 = shape.columns_log2 + shape.slots_log2;
        const bool idles = piece_count(layout) << team_log2 <
                           exec->traits->processors * tuning::filling_threads / 2;
        const bool is_long = degree >= 16 << shape.slots_log2 && team_log2 < 4;
        if (forced.edge_slots ? 1 << shape.slots_log2 >= forced.edge_slots : !idles && !is_long)
            break;
    }
    return shape;
}

void note_shape(ew_exec *exec, const char *variant, const TeamShape &shape, int vector_bytes)
{
    exec->kernel = {exec->kernel.name,
                    variant,
                    {"vector_bytes", "tile_lanes", "edge_slots", "staged"},
                    {vector_bytes, 1 << shape.columns_log2, 1 << shape.slots_log2, shape.staged}};
}

ew_status run_reduction(ew_exec *exec, Reduction r, size_t state_bytes, StartReduction start,
                        const void *message)
{
    constexpr int64_t most_tiles = 65535;
    const ew_tuning &forced = exec->tuning;
    const int64_t slots = state_bytes ? slot_count(r.layout) : 0;
    const int64_t tile = int64_t{1} << r.shape.columns_log2;
    const int64_t budget = forced.partial_bytes ? forced.partial_bytes : tuning::partial_bytes;
    const int64_t affordable = budget / max64(slots * tile * static_cast<int64_t>(state_bytes), 1);
    const int64_t vectors = r.all_vectors;
    const int64_t pass = min64(vectors, min64(max64(affordable, 1), most_tiles) * tile);
    const int64_t most_turns = max64(min64(r.turns, divide_up(pass, tile)), 1);
    r.turn_arrivals = slots * divide_up(pass, tile * most_turns);
    if (slots > 0) {
        r.partials = exec->scratch(exec, slots * pass, state_bytes);
        r.arrivals = r.partials ? exec->counters(exec, r.turn_arrivals * most_turns) : nullptr;
        if (!r.arrivals)
            return EW_ERROR_MEMORY;
    }
    r.piece_log2 = log2_up(r.layout.piece_edges);
    r.warp_log2 = log2_up(exec->traits->lanes);
    const int64_t listed = listed_pieces(r.layout);
    const int64_t pieces = piece_count(r.layout);
    const unsigned long_blocks = r.long_blocks;
    const int64_t teams = tuning::reduce_threads >> (r.shape.columns_log2 + r.shape.slots_log2);
    const int64_t share =
        teams * (forced.launch_blocks ? forced.launch_blocks : tuning::launch_blocks);
    for (r.first_vector = 0; r.first_vector < vectors; r.first_vector += pass) {
        r.vectors = static_cast<int32_t>(min64(pass, vectors - r.first_vector));
        const auto tiles = static_cast<unsigned>(divide_up(r.vectors, tile * most_turns));
        r.turns = static_cast<int>(divide_up(r.vectors, tile * tiles));
        if (r.panels.starts) {
            TRY(start(exec, r, dim3(static_cast<unsigned>(r.layout.panels), tiles), message));
            continue;
        }
        for (int64_t first = 0; first < pieces; first += share) {
            const int64_t count = min64(share, pieces - first);
            r.list = static_cast<const Piece *>(r.layout.plan) + min64(first, listed);
            r.listed = static_cast<uint32_t>(min64(max64(listed - first, 0), count));
            r.pieces = static_cast<uint32_t>(count);
            r.first_row = static_cast<int32_t>(max64(first - listed, -count));
            r.long_blocks = first == 0 ? long_blocks : 0;
            const dim3 grid(r.long_blocks + static_cast<unsigned>(divide_up(count, teams)), tiles);
            TRY(start(exec, r, grid, message));
        }
    }
    return EW_OK;
}

} // namespace gpu
