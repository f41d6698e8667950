// A run of one row's edges, and how the pieces of a split row come together again.
#ifndef EW_GPU_PIECE_H
#define EW_GPU_PIECE_H

#include "gpu/device/lanes.h"
#include "gpu/tuning.h"

namespace gpu {

struct alignas(16) Piece {
    int64_t begin;
    int32_t row;           // -1 for a hole
    int32_t signed_length; // negative if the row has other pieces

    GPU_FUNCTION bool is_split() const { return signed_length < 0; }
    GPU_FUNCTION bool exceeds(uint32_t edges) const
    {
        return static_cast<uint32_t>(signed_length) > edges;
    }
    GPU_FUNCTION int length() const { return is_split() ? -signed_length : signed_length; }
};

// The piece of a row that starts at `begin`.
GPU_FUNCTION Piece cut_piece(int64_t row, int64_t row_begin, int64_t row_end, int64_t begin,
                             int64_t limit)
{
    const auto length = static_cast<int32_t>(min64(row_end - begin, limit));
    return {begin, static_cast<int32_t>(row), row_end - row_begin > limit ? -length : length};
}

// The last arrival sets the counter back to zero, and `load_arrived` then gives it what all the
// others stored.
GPU_FUNCTION bool arrives_last(const Team &team, uint32_t *counter, uint32_t expected)
{
    vendor::before_arrival();
    team.synchronize();
    const uint32_t before = team.rank() == 0 ? vendor::arrive(counter, expected - 1) : 0;
    if (team.from(0, before) != expected - 1)
        return false;
    vendor::after_arrival();
    team.synchronize();
    return true;
}

// Climbs a row's merge tree for as long as this team is the last to arrive at a node, and says
// whether it has reached the root. A node's result takes the slot of its first child, and its
// counter that of its second. save(slot) stores the team's state, and gather(slot, count, level)
// replaces it with the merge of so many slots, 2^level apart.
template <class Save, class Gather>
GPU_FUNCTION bool climb(const Team &team, int own, int pieces, uint32_t *arrivals,
                        int64_t first_slot, Save save, Gather gather)
{
    constexpr int fan_log2 = tuning::merge_fan_in_log2;
    for (int level = 0; 1 << level < pieces; level += fan_log2) {
        const int node = own >> (level + fan_log2) << (level + fan_log2);
        const auto children =
            static_cast<int>(min64(1 << fan_log2, ((pieces - node - 1) >> level) + 1));
        if (children == 1)
            continue;
        save(own);
        uint32_t *counter = arrivals + (first_slot + node + (1 << level)) * gridDim.y + blockIdx.y;
        if (!arrives_last(team, counter, static_cast<uint32_t>(children)))
            return false;
        gather(node, children, level);
        own = node;
    }
    return true;
}

} // namespace gpu

#endif
