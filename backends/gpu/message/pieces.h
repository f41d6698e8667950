// Teams on the pieces of a plan.
//
// A team of lanes takes one piece of the plan and one tile of columns (blockIdx.y) at a time. Its
// lanes are `slots` edges side by side times `columns` vectors. The pieces of a split row leave
// partial results, and whichever arrives last, as told by an integer counter, merges them in their
// fixed order. So the bits never depend on timing. The slots set the order of sums, so they follow
// from the graph and the width alone, and never from the schedule.
#ifndef EW_GPU_PIECES_H
#define EW_GPU_PIECES_H

#include "gpu/device/lanes.h"
#include "gpu/device/launch.h"
#include "gpu/device/numeric.h"
#include "gpu/graph/panels.h"

namespace gpu {

struct TeamShape {
    int columns_log2;
    int slots_log2;
    bool staged; // the team loads each index once and shares it by shuffle
};

struct Reduction {
    ew_layout layout;
    ew_rows out;
    ew_rows arg;
    ew_rows factor;
    ew_reduce reduce;
    bool accumulate, log_factor;
    TeamShape shape;
    int64_t ragged_width; // if not 0, that of `out`, which is then written an element at a time
    // The first blocks stride through the long pieces with more slots, and the others skip those.
    unsigned long_blocks;
    int long_slots_log2;
    uint32_t short_edges;
    Panels panels; // if set, each block takes one instead of the pieces below
    int piece_log2, warp_log2;
    // This launch's share: so many pieces from a list, and then rows as they are numbered.
    const Piece *list;
    uint32_t listed, pieces;
    int32_t first_row; // less `listed`
    int32_t vectors;
    int64_t first_vector;
    int64_t all_vectors;
    int turns;           // if not 0, a team takes so many tiles in turn
    uint32_t long_limit; // of the list, for long pieces
    void *partials;      // [slots][vectors] states
    uint32_t *arrivals;  // [turns][slots][tiles]
    int64_t turn_arrivals;
};

GPU_FUNCTION uint32_t launch_thread()
{
    return blockIdx.x * tuning::reduce_threads + threadIdx.x;
}

GPU_FUNCTION Piece piece_of_launch(const Reduction &r, uint32_t index)
{
    if (index < r.listed)
        return load_constant(r.list + index);
    if (index >= r.pieces)
        return {0, -1, 0};
    const int32_t row = r.first_row + static_cast<int32_t>(index);
    const int64_t begin = load_constant(r.layout.offsets + row);
    return cut_piece(row, begin, load_constant(r.layout.offsets + row + 1), begin,
                     r.layout.piece_edges);
}

// The piece of this thread's team; its row is -1 if there is none.
GPU_FUNCTION Piece own_piece(const Reduction &r)
{
    return piece_of_launch(r, launch_thread() >> (r.shape.columns_log2 + r.shape.slots_log2));
}

// Of the teams' lengths. The whole warp has to ask.
GPU_FUNCTION int longest_in_warp(const Reduction &r, int team_log2, int length)
{
    return Team::in_step(r.warp_log2).largest(length, 1 << team_log2);
}

// A lane's rank in its team and its State, which has clear(i) and merge(i, other) for i below
// Width.
template <class State, int Width>
class RowMerger {
protected:
    GPU_FUNCTION RowMerger(const Reduction &r, const Piece &piece, int slots_log2, int turn = 0)
        : r_(r), piece_(piece), team_(r.shape.columns_log2 + slots_log2), turn_(turn),
          slots_(1 << slots_log2), slot_(team_.rank() >> r.shape.columns_log2),
          vector_(repeats() ? r.vectors - 1 : unbounded_vector())
    {
        clear();
    }

    // Lanes past the row's end repeat its last vector, so that they can join the shuffles.
    GPU_FUNCTION bool repeats() const { return unbounded_vector() >= r_.vectors; }

    GPU_FUNCTION bool stores() const { return slot_ == 0 && !repeats(); }

    // Whether this team now holds the whole row's state. If so, gives the row's extent.
    GPU_FUNCTION bool complete(int64_t &begin, int64_t &degree)
    {
        merge_slots();
        begin = piece_.begin;
        degree = piece_.length();
        if (!piece_.is_split())
            return true;
        begin = r_.layout.offsets[piece_.row];
        degree = r_.layout.offsets[piece_.row + int64_t{1}] - begin;
        return merge_pieces(begin, degree);
    }

    const Reduction &r_;
    Piece piece_;
    Team team_;
    int turn_;
    int slots_;
    int slot_;
    int vector_; // counted from the launch's first
    State state_;

private:
    GPU_FUNCTION int unbounded_vector() const
    {
        return (static_cast<int>(turn_ * gridDim.y + blockIdx.y) << r_.shape.columns_log2) +
               (team_.rank() & ((1 << r_.shape.columns_log2) - 1));
    }

    GPU_FUNCTION void clear()
    {
        GPU_UNROLL
        for (int i = 0; i < Width; i++)
            state_.clear(i);
    }

    GPU_FUNCTION void merge(const State &other)
    {
        GPU_UNROLL
        for (int i = 0; i < Width; i++)
            state_.merge(i, other);
    }

    GPU_FUNCTION void merge_slots()
    {
        for (int step = 1 << r_.shape.columns_log2; step < team_.size(); step *= 2)
            merge(team_.from(team_.rank() ^ step, state_));
    }

    GPU_FUNCTION bool merge_pieces(int64_t begin, int64_t degree)
    {
        const int64_t first_slot = 2 * begin >> r_.piece_log2;
        State *partials = static_cast<State *>(r_.partials) + first_slot * r_.vectors + vector_;
        const auto save = [&](int own) {
            if (stores())
                partials[int64_t{own} * r_.vectors] = state_;
        };
        const auto gather = [&](int node, int children, int level) {
            clear();
            GPU_UNROLL_BY_FOUR
            for (int child = slot_; child < children; child += slots_)
                merge(load_arrived(partials + int64_t{node + (child << level)} * r_.vectors));
            merge_slots();
        };
        return climb(team_, static_cast<int>((piece_.begin - begin) >> r_.piece_log2),
                     static_cast<int>((degree - 1) >> r_.piece_log2) + 1,
                     r_.arrivals + turn_ * r_.turn_arrivals, first_slot, save, gather);
    }
};

} // namespace gpu

#endif
