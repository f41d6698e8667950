// Dot products four edges at a time. The lanes of a slot spread over the columns, and two rounds of
// exchanges leave each with a part of one edge's sum, so that the rest of the shuffles serve all
// four. A warp stays in step until its longest piece ends.
#ifndef EW_GPU_FOURS_H
#define EW_GPU_FOURS_H

#include "gpu/message/pieces.h"

namespace gpu {

constexpr int together_log2 = 2;
constexpr int together = 1 << together_log2;

// Lanes with `bit` set keep b, and the others a. Each gets its partner's share of what it keeps.
template <class R>
GPU_FUNCTION R keep_one(const Team &slot, int bit, R a, R b)
{
    const bool upper = slot.rank() & bit;
    return (upper ? b : a) + slot.from(slot.rank() ^ bit, upper ? a : b);
}

// Gives lane n of a slot the sum of sums[n % 4] over the slot.
template <class R>
GPU_FUNCTION R add_up(const Team &slot, const R (&sums)[together])
{
    const R low = keep_one(slot, 1, sums[0], sums[1]);
    const R high = keep_one(slot, 1, sums[2], sums[3]);
    R total = keep_one(slot, 2, low, high);
    for (int step = together; step < slot.size(); step *= 2)
        total += slot.from(slot.rank() ^ step, total);
    return total;
}

} // namespace gpu

#endif
