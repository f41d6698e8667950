// A stable counting sort by one thread block, in time that does not depend on the keys.
//
// Each team of 32 lanes takes one run of the items and counts its keys apart from the others. Sums
// over keys and teams turn the counts into positions. The team then walks its run again, in order,
// and lanes with one key find their turn by votes.
#ifndef EW_GPU_BLOCK_SORT_H
#define EW_GPU_BLOCK_SORT_H

#include "gpu/device/lanes.h"
#include "gpu/device/launch.h"

namespace gpu {

class BlockSort {
public:
    static constexpr int key_bits = 9;
    static constexpr int threads = 1 << key_bits; // one for each key
    static constexpr int teams = threads / 32;

    struct Shared {
        unsigned counts[teams][threads];
        unsigned totals[teams];
        unsigned before;
    };

    GPU_FUNCTION BlockSort(Shared &shared, int count)
        : shared_(shared), team_(5), counts_(shared.counts[threadIdx.x / 32]),
          begin_(static_cast<int>(threadIdx.x / 32 * divide_up(count, threads) * 32)),
          end_(static_cast<int>(min64(begin_ + divide_up(count, threads) * 32, count)))
    {
    }

    // Returns where the items of key threadIdx.x start. Those with a negative key come first and
    // those from `threads` on last, and neither are placed.
    template <class Key>
    GPU_FUNCTION unsigned count(Key key) const
    {
        for (auto &counts : shared_.counts)
            counts[threadIdx.x] = 0;
        if (threadIdx.x == 0)
            shared_.before = 0;
        __syncthreads();
        unsigned before = 0;
        walk(key, [&](int /*item*/, int own) {
            before += own < 0;
            if (is_placed(own))
                atomicAdd(counts_ + own, 1U);
        });
        before = team_.sum(before);
        if (team_.rank() == 0)
            atomicAdd(&shared_.before, before);
        __syncthreads();
        return start_keys();
    }

    // Follows `count` with the same keys, and calls put(item, position).
    template <class Key, class Put>
    GPU_FUNCTION void place(Key key, Put put) const
    {
        walk(key, [&](int item, int own) {
            uint32_t peers = team_.votes(is_placed(own));
            if (!peers)
                return;
            GPU_UNROLL
            for (int bit = 0; bit < key_bits; bit++) {
                const uint32_t set = team_.votes(own >> bit & 1);
                peers &= own >> bit & 1 ? set : ~set;
            }
            const unsigned position =
                is_placed(own) ? counts_[own] + __popc(peers & ((1U << team_.rank()) - 1)) : 0;
            team_.synchronize();
            if (is_placed(own)) {
                put(item, position);
                if (peers >> team_.rank() == 1)
                    counts_[own] = position + 1;
            }
            team_.synchronize();
        });
    }

private:
    static GPU_FUNCTION bool is_placed(int key) { return static_cast<unsigned>(key) < threads; }

    // All lanes of the team visit together, with a key that is too large past the end.
    template <class Key, class Visit>
    GPU_FUNCTION void walk(Key key, Visit visit) const
    {
        constexpr int batch = tuning::loads_in_flight;
        for (int first = begin_; first < end_; first += 32 * batch) {
            int keys[batch];
            GPU_UNROLL
            for (int n = 0; n < batch; n++) {
                const int item = first + 32 * n + team_.rank();
                const int own = key(item < end_ ? item : first);
                keys[n] = item < end_ ? own : threads;
            }
            GPU_UNROLL
            for (int n = 0; n < batch; n++)
                visit(first + 32 * n + team_.rank(), keys[n]);
        }
    }

    GPU_FUNCTION unsigned start_keys() const
    {
        unsigned total = 0;
        for (const auto &counts : shared_.counts)
            total += counts[threadIdx.x];
        unsigned through = total;
        for (int step = 1; step < 32; step *= 2) {
            const unsigned earlier = team_.from(team_.rank() - step, through);
            through += team_.rank() >= step ? earlier : 0;
        }
        if (team_.rank() == 31)
            shared_.totals[threadIdx.x / 32] = through;
        __syncthreads();
        unsigned start = shared_.before + through - total;
        for (unsigned team = 0; team < threadIdx.x / 32; team++)
            start += shared_.totals[team];
        unsigned next = start;
        for (auto &counts : shared_.counts) {
            const unsigned own = counts[threadIdx.x];
            counts[threadIdx.x] = next;
            next += own;
        }
        __syncthreads();
        return start;
    }

    Shared &shared_;
    Team team_;
    unsigned *counts_;
    int begin_, end_;
};

} // namespace gpu

#endif
