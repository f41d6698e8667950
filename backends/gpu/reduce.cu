// The host's half of the reduction engine: the shape of a team, and the launches.
#include "gpu/reduce.h"

namespace gpu {

namespace {

int64_t tile_bytes(const ew_exec *exec, const ew_layout &layout, int64_t degree)
{
    const int64_t cached_bytes = cached_row_bytes(exec, layout);
    if (degree < tuning::high_degree)
        return cached_bytes >= 2 * int64_t{tuning::tile_bytes} ? 2 * tuning::tile_bytes
                                                               : tuning::tile_bytes;
    const bool half_helps =
        cached_bytes < tuning::tile_bytes && cached_bytes * 3 >= tuning::tile_bytes;
    return half_helps ? tuning::tile_bytes / 2 : tuning::tile_bytes;
}

// Edges side by side shorten a long piece and coalesce the indices, but idle on short rows.
bool wants_more_slots(const ew_exec *exec, const ew_layout &layout, const TeamShape &shape,
                      int64_t vectors, int vector_bytes)
{
    const int64_t slots = int64_t{1} << shape.slots_log2;
    const int64_t degree = layout.num_edges / layout.num_rows;
    const double threads =
        static_cast<double>(piece_count(layout)) * static_cast<double>(vectors * slots);
    if (2 * threads <= static_cast<double>(exec->traits->processors * tuning::filling_threads))
        return true;
    // Neighbouring segments coalesce by themselves, and single elements leave no time for merging.
    if (!layout.columns && vectors * vector_bytes < 16)
        return degree >= 24 * slots;
    const double job_bytes =
        static_cast<double>(layout.num_edges) * static_cast<double>(vectors * vector_bytes);
    const bool is_tail = static_cast<double>(layout.piece_edges * tuning::job_bytes_per_step) >
                         job_bytes * static_cast<double>(slots);
    const bool is_narrow = vectors * vector_bytes < tuning::tile_bytes / 2;
    return (is_tail && degree >= 4 * slots) || (is_narrow && degree >= 12 * slots);
}

} // namespace

TeamShape choose_shape(const ew_exec *exec, const ew_layout &layout, int64_t vectors,
                       int vector_bytes, bool gathers)
{
    const ew_tuning &forced = exec->tuning;
    const int64_t degree = layout.num_edges / layout.num_rows;
    const int warp_log2 = log2_up(exec->traits->lanes);
    const int64_t tile = forced.tile_vectors ? forced.tile_vectors
                                             : (gathers ? tile_bytes(exec, layout, degree)
                                                        : 2 * int64_t{tuning::tile_bytes}) /
                                                   vector_bytes;
    TeamShape shape = {static_cast<int>(min64(log2_up(min64(tile, vectors)), warp_log2)), 0, false};
    while (shape.columns_log2 + shape.slots_log2 < warp_log2 &&
           (forced.edge_slots ? 1 << shape.slots_log2 < forced.edge_slots
                              : wants_more_slots(exec, layout, shape, vectors, vector_bytes)))
        shape.slots_log2++;
    shape.staged = 1 << shape.columns_log2 >= tuning::loads_in_flight &&
                   (forced.staging ? forced.staging == 2 : degree >= tuning::staging_degree);
    return shape;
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
    const int64_t vectors = r.vectors;
    const int64_t pass = min64(vectors, min64(max64(affordable, 1), most_tiles) * tile);
    if (slots > 0) {
        r.partials = exec->scratch(exec, slots * pass, state_bytes);
        r.arrivals = r.partials ? exec->counters(exec, slots * divide_up(pass, tile)) : nullptr;
        if (!r.arrivals)
            return EW_ERROR_MEMORY;
    }
    r.piece_log2 = log2_up(r.layout.piece_edges);
    r.warp_log2 = log2_up(exec->traits->lanes);
    r.listed = listed_pieces(r.layout);
    const int64_t pieces = piece_count(r.layout);
    const int64_t teams = tuning::reduce_threads >> (r.shape.columns_log2 + r.shape.slots_log2);
    const int64_t share =
        teams * (forced.launch_blocks ? forced.launch_blocks : tuning::launch_blocks);
    for (r.first_vector = 0; r.first_vector < vectors; r.first_vector += pass) {
        r.vectors = min64(pass, vectors - r.first_vector);
        for (r.first_piece = 0; r.first_piece < pieces; r.first_piece += share) {
            r.last_piece = min64(pieces, r.first_piece + share);
            const dim3 grid(static_cast<unsigned>(divide_up(r.last_piece - r.first_piece, teams)),
                            static_cast<unsigned>(divide_up(r.vectors, tile)));
            TRY(start(exec, r, grid, message));
        }
    }
    return EW_OK;
}

} // namespace gpu
