// Panels: a schedule's pieces once more, cut into runs of one community and of equal work.
//
// A block that fills a multiprocessor takes a panel. Its teams walk similar rows side by side, so a
// source row that one of them fetches serves the others from the multiprocessor's own memory. That
// memory stays a cache: copying a panel's commonest sources into shared memory is slower.
#ifndef EW_GPU_PANELS_H
#define EW_GPU_PANELS_H

#include "gpu/graph/plan.h"

namespace gpu {

// They follow the schedule in its memory. Each panel is sorted by falling length.
struct Panels {
    Piece *pieces;
    uint32_t *starts; // of each panel, and the end of the last
};

inline Panels panels_of(const ew_layout &layout)
{
    Piece *pieces = static_cast<Piece *>(layout.plan) + piece_count(layout);
    return {pieces, reinterpret_cast<uint32_t *>(pieces + piece_count(layout))};
}

// 0 for a graph that has too little to reuse.
int32_t panel_count(const ew_exec *exec, const ew_layout &layout);
int64_t panel_bytes(const ew_layout &layout, int32_t panels);

// Fills in layout.panels panels. The layout has its schedule already.
ew_status make_panels(ew_exec *exec, const ew_layout &layout, const int32_t *labels,
                      int64_t num_labels);

} // namespace gpu

#endif
