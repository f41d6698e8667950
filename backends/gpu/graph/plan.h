// A layout's plan: its rows cut into pieces of at most piece_edges edges.
//
// Each row has a first piece. The starts of all further pieces lie at least piece_edges apart, so
// each aligned run of that many positions holds one at most. A plan thus has a ordinal for each row
// and each run, its size is known without reading anything back, and unused ordinals are holes.
//
// A sorted plan lists all ordinals, the longest piece first. Any other lists the runs alone, and
// the rows follow as they are numbered. A schedule is a sorted plan that keeps communities
// together: it lists the long pieces first and then the others, each window by window.
#ifndef EW_GPU_PLAN_H
#define EW_GPU_PLAN_H

#include "gpu/device/launch.h"
#include "gpu/graph/piece.h"

namespace gpu {

// A piece is long if it is split or has more edges than this. A sorted plan lists those first.
inline uint32_t short_edges(const ew_layout &layout)
{
    return static_cast<uint32_t>(max64(tuning::short_edges, layout.piece_edges >> 7));
}

inline int64_t piece_count(const ew_layout &layout)
{
    return layout.num_rows + divide_up(layout.num_edges, layout.piece_edges);
}

inline int64_t listed_pieces(const ew_layout &layout)
{
    return piece_count(layout) - (layout.plan_is_sorted ? 0 : layout.num_rows);
}

GPU_FUNCTION Piece piece_at(const ew_layout &layout, int64_t ordinal)
{
    const int64_t limit = layout.piece_edges;
    const bool first = ordinal < layout.num_rows;
    const int64_t run = (ordinal - layout.num_rows) * limit;
    const int64_t row = first ? ordinal : row_at(&layout, run);
    if (row == layout.num_rows)
        return {0, -1, 0};
    const int64_t row_begin = layout.offsets[row];
    const int64_t row_end = layout.offsets[row + 1];
    const int64_t begin = first ? row_begin : run + ((row_begin - run) & (limit - 1));
    if (!first && (begin == row_begin || begin >= row_end))
        return {0, -1, 0};
    return cut_piece(row, row_begin, row_end, begin, limit);
}

constexpr int length_bits = 8;

// Sorts by falling length, rounded, and holes last.
GPU_FUNCTION uint32_t length_key(const ew_layout &layout, const Piece &piece, uint32_t shortest)
{
    constexpr uint32_t hole_key = (1U << length_bits) - 1;
    const int64_t step = max64(tuning::loads_in_flight, layout.piece_edges >> (length_bits - 1));
    const auto steps = static_cast<uint32_t>(
        divide_up(max64(piece.length(), piece.is_split() ? shortest + 1 : 1), step));
    return piece.row < 0 ? hole_key : hole_key - steps;
}

// Which of 2^bits parts of the sources the middle of a piece reads.
GPU_FUNCTION uint32_t source_range(const ew_layout &layout, const Piece &piece, int bits)
{
    const int64_t middle = layout.columns[piece.begin + piece.length() / 2];
    return static_cast<uint32_t>((middle << bits) / layout.num_columns);
}

// A split row keeps its partial results in consecutive slots from 2 * begin / piece_edges on. A row
// of d > piece_edges edges has at most floor(2 d / piece_edges) pieces, so rows never share a slot.
inline int64_t slot_count(const ew_layout &layout)
{
    return layout.num_edges > layout.piece_edges ? 2 * layout.num_edges / layout.piece_edges : 0;
}

} // namespace gpu

#endif
