// Strips: a layout cut into runs of equal work, for rows of one element.
//
// Such a row is no larger than its index, so what counts is that indices and weights stream. List
// the edges in their order, with a mark after each row. A strip is strip_items of those items, so
// neither hubs nor empty rows unbalance it. A cut that falls early in a row moves back to its
// start.
#ifndef EW_GPU_STRIPS_H
#define EW_GPU_STRIPS_H

#include "gpu/graph/panels.h"
#include "gpu/message/weighted_row.h"

namespace gpu {

// Where a strip starts.
struct alignas(16) Cut {
    int64_t position;
    int32_t row;
    int32_t splits; // 1 if the row starts before
};

// A cut moves back over at most this share of a strip.
constexpr int slack_log2 = 4;

GPU_FUNCTION int64_t strip_slack(const ew_layout &layout)
{
    return layout.strip_items >> slack_log2;
}

// One more than there are strips, or 0.
inline int64_t cut_count(const ew_layout &layout)
{
    return layout.strip_items
               ? divide_up(layout.num_rows + layout.num_edges, layout.strip_items) + 1
               : 0;
}

inline int64_t cut_bytes(const ew_layout &layout)
{
    return cut_count(layout) * static_cast<int64_t>(sizeof(Cut));
}

// They come last in the plan's memory.
inline Cut *cuts_of(const ew_layout &layout)
{
    char *listed =
        reinterpret_cast<char *>(static_cast<Piece *>(layout.plan) + listed_pieces(layout));
    return reinterpret_cast<Cut *>(listed + panel_bytes(layout, layout.panels));
}

GPU_FUNCTION Cut cut_at(const ew_layout &layout, int64_t strip)
{
    const int64_t items = strip * layout.strip_items;
    int64_t row = 0;
    for (int64_t high = min64(layout.num_rows, items); row < high;) {
        const int64_t middle = (row + high) >> 1;
        if (layout.offsets[middle + 1] + middle < items)
            row = middle + 1;
        else
            high = middle;
    }
    const int64_t begin = layout.offsets[row];
    const bool moves = row == layout.num_rows || items - row - begin <= strip_slack(layout);
    return {moves ? begin : items - row, static_cast<int32_t>(row), !moves};
}

// 0 for a layout that pieces serve better.
int32_t strip_items(const ew_exec *exec, const ew_layout &layout);

// Without args. For min, the message has to be negated already.
template <class T>
ew_status reduce_strips(ew_exec *exec, const ew_reduce_job &job, const WeightedRow<T, 1> &message);

} // namespace gpu

#endif
