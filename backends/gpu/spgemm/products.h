// Spreads the products of a row of a sparse product evenly over the lanes, however long the rows
// of b are.
#ifndef EW_GPU_SPGEMM_PRODUCTS_H
#define EW_GPU_SPGEMM_PRODUCTS_H

#include "gpu/device/teams.h"

namespace gpu {

// Each lane has a run of positions in b. All lanes call visit(has, rank of the run's lane,
// position) together, for the products from `first` on in steps of `step`, which are multiples
// of 32.
template <class Visit>
GPU_FUNCTION void spread_runs(const Team &team, int64_t begin, int64_t length, int first, int step,
                              Visit visit)
{
    const int64_t through = running_sum(team, length);
    const int64_t total = team.from(team_lanes - 1, through);
    const int64_t shift = begin - (through - length);
    for (int64_t start = first; start < total; start += step) {
        const int own = static_cast<int>(max64(min64(through - start, team_lanes), 0));
        int owner = 0;
        GPU_UNROLL
        for (int half = team_lanes / 2; half > 0; half /= 2)
            owner += team.from(owner + half - 1, own) <= team.rank() ? half : 0;
        const int64_t product = start + team.rank();
        visit(product < total, owner, team.from(owner, shift) + product);
    }
}

// The same for all products of a row, with visit(has, column).
template <class Visit>
GPU_FUNCTION void walk_products(const Team &team, const ew_layout &a, const ew_layout &b,
                                int64_t row, int first, int step, Visit visit)
{
    const int64_t end = a.offsets[row + 1];
    for (int64_t at = a.offsets[row] + team.rank(); at - team.rank() < end; at += team_lanes) {
        const int64_t *run = b.offsets + (at < end ? a.columns[at] : 0);
        spread_runs(team, run[0], at < end ? run[1] - run[0] : 0, first, step,
                    [&](bool has, int /*owner*/, int64_t position) {
                        visit(has, has ? b.columns[position] : 0);
                    });
    }
}

} // namespace gpu

#endif
