// Sorting pieces by falling length gives the teams of a warp equal work and leaves no long piece
// for last. The sort is stable and lengths are rounded, so that neighbours stay together.
// An index streams its rows and is often used once, so its plan is not sorted.
#include "gpu/plan.h"

#include "gpu/launch.h"

namespace gpu {

namespace {

constexpr int key_bits = 8;
constexpr uint32_t hole_key = (1U << key_bits) - 1;

GPU_FUNCTION Piece piece_at(const ew_layout &layout, int64_t place)
{
    const int64_t limit = layout.piece_edges;
    const bool first = place < layout.num_rows;
    const int64_t run = (place - layout.num_rows) * limit;
    const int64_t row = first ? place : row_at(&layout, run);
    if (row == layout.num_rows)
        return {0, -1, 0};
    const int64_t row_begin = layout.offsets[row];
    const int64_t row_end = layout.offsets[row + 1];
    const int64_t begin = first ? row_begin : run + ((row_begin - run) & (limit - 1));
    if (!first && (begin == row_begin || begin >= row_end))
        return {0, -1, 0};
    return cut_piece(row, row_begin, row_end, begin, limit);
}

} // namespace

int64_t plan_bytes(ew_exec *exec, ew_layout *layout)
{
    const int bits = bit_count(layout->num_edges);
    const int64_t degree = layout->num_edges / max64(layout->num_rows, 1);
    const int64_t usual = min64((bits - 6) / 2, bit_count(degree * tuning::piece_degrees) - 1);
    const int64_t piece_log2 =
        max64(max64(tuning::shortest_piece_log2, usual), bits - tuning::most_pieces_log2);
    layout->piece_edges = exec->tuning.piece_edges ? exec->tuning.piece_edges : 1 << piece_log2;
    layout->plan_is_sorted = exec->tuning.row_order
                                 ? exec->tuning.row_order == 2
                                 : layout->columns && degree >= tuning::sorting_degree;
    return listed_pieces(*layout) * static_cast<int64_t>(sizeof(Piece));
}

ew_status make_plan(ew_exec *exec, const ew_layout *given)
{
    const ew_layout layout = *given;
    const int64_t count = listed_pieces(layout);
    if (!layout.plan_is_sorted)
        return for_each(exec, count, [=] GPU_LAMBDA(int64_t run) {
            static_cast<Piece *>(layout.plan)[run] = piece_at(layout, layout.num_rows + run);
        });
    const int64_t step = max64(tuning::loads_in_flight, layout.piece_edges >> (key_bits - 1));
    uint32_t *keys = nullptr;
    uint64_t *places = nullptr;
    TRY(scratch(exec, count, keys));
    TRY(scratch(exec, count, places));
    TRY(for_each(exec, count, [=] GPU_LAMBDA(int64_t place) {
        const Piece piece = piece_at(layout, place);
        const auto steps = static_cast<uint32_t>(divide_up(max64(piece.length(), 1), step));
        keys[place] = piece.row < 0 ? hole_key : hole_key - steps;
        places[place] = static_cast<uint64_t>(place);
    }));
    TRY(radix_sort(exec, keys, places, count, key_bits));
    return for_each(exec, count, [=] GPU_LAMBDA(int64_t i) {
        static_cast<Piece *>(layout.plan)[i] = piece_at(layout, static_cast<int64_t>(places[i]));
    });
}

} // namespace gpu
