// A stable counting sort by one thread block, in time that does not depend on the keys.
//
// Each team of 32 lanes takes one run of the items and counts its keys apart from the others. Sums
// over keys and teams turn the counts into positions. The team then walks its run again and queues
// the items that are to be placed. For 32 of those at a time, lanes with one key find their turn by
// votes.
#ifndef EW_GPU_BLOCK_SORT_H
#define EW_GPU_BLOCK_SORT_H

#include "gpu/device/lanes.h"
#include "gpu/device/launch.h"

namespace gpu {

// A source has load(item), and entry(item, loaded), which are apart so that loads overlap.
class BlockSort {
public:
    static constexpr int key_bits = 9;
    static constexpr int threads = 1 << key_bits; // one for each key
    static constexpr int teams = threads / 32;

    struct alignas(8) Entry {
        int32_t key, payload;
    };

    struct Shared {
        unsigned counts[teams][threads];
        Entry queues[teams][64]; // with the item above the key
        unsigned totals[teams];
        unsigned before;
    };

    // Of at most 2^22 items.
    GPU_FUNCTION BlockSort(Shared &shared, int count)
        : shared_(shared), team_(5), counts_(shared.counts[threadIdx.x / 32]),
          begin_(static_cast<int>(threadIdx.x / 32) * run_length(count)),
          end_(begin_ + run_length(count) < count ? begin_ + run_length(count) : count)
    {
    }

    // Returns where the items of key threadIdx.x start. Those with a negative key come first and
    // those from `threads` on last, and neither are placed.
    template <class Source>
    GPU_FUNCTION unsigned count(const Source &source)
    {
        GPU_UNROLL
        for (auto &counts : shared_.counts)
            counts[threadIdx.x] = 0;
        if (threadIdx.x == 0)
            shared_.before = 0;
        __syncthreads();
        unsigned before = 0;
        bool places = false;
        walk(source, [&](int /*item*/, Entry own) {
            before += own.key < 0;
            places |= is_placed(own.key);
            if (is_placed(own.key))
                atomicAdd(counts_ + own.key, 1U);
        });
        end_ = team_.votes(places) ? end_ : begin_;
        before = team_.sum(before);
        if (team_.rank() == 0)
            atomicAdd(&shared_.before, before);
        __syncthreads();
        return start_keys();
    }

    // Follows `count` with the same source, and calls put(item, payload, position).
    template <class Source, class Put>
    GPU_FUNCTION void place(const Source &source, Put put) const
    {
        Entry *queue = shared_.queues[threadIdx.x / 32];
        int head = 0;
        int tail = 0;
        walk(source, [&](int item, Entry own) {
            const uint32_t joining = team_.votes(is_placed(own.key));
            if (is_placed(own.key))
                queue[(tail + below(joining)) & 63] = {item << key_bits | own.key, own.payload};
            tail += __popc(joining);
            if (tail - head >= 32) {
                serve(queue + (head & 63), 32, put);
                head += 32;
            }
        });
        if (tail > head)
            serve(queue + (head & 63), tail - head, put);
    }

private:
    static GPU_FUNCTION int run_length(int count) { return (count + threads - 1) / threads * 32; }
    static GPU_FUNCTION bool is_placed(int key) { return static_cast<unsigned>(key) < threads; }
    GPU_FUNCTION int below(uint32_t ranks) const
    {
        return __popc(ranks & ((1U << team_.rank()) - 1));
    }

    // All lanes of the team visit together, with a key that is too large past the end.
    template <class Source, class Visit>
    GPU_FUNCTION void walk(const Source &source, Visit visit) const
    {
        constexpr int batch = Source::batch;
        for (int first = begin_ + team_.rank(); first - team_.rank() < end_; first += 32 * batch) {
            decltype(source.load(0)) loaded[batch];
            GPU_UNROLL
            for (int n = 0; n < batch; n++)
                loaded[n] = source.load(first + 32 * n < end_ ? first + 32 * n : begin_);
            GPU_UNROLL
            for (int n = 0; n < batch; n++) {
                const int item = first + 32 * n;
                const Entry own = source.entry(item, loaded[n]);
                visit(item, Entry{item < end_ ? own.key : threads, own.payload});
            }
        }
    }

    template <class Put>
    GPU_FUNCTION void serve(const Entry *queued, int count, Put put) const
    {
        team_.synchronize();
        const bool takes = team_.rank() < count;
        const Entry own = queued[takes ? team_.rank() : 0];
        const int key = own.key & (threads - 1);
        uint32_t peers = ~0U >> (32 - count);
        GPU_UNROLL
        for (int bit = 0; bit < key_bits; bit++) {
            const uint32_t set = team_.votes(key >> bit & 1);
            peers &= key >> bit & 1 ? set : ~set;
        }
        const unsigned position = counts_[key] + below(peers);
        team_.synchronize();
        if (takes)
            put(own.key >> key_bits, own.payload, position);
        if (takes && peers >> team_.rank() == 1)
            counts_[key] = position + 1;
    }

    GPU_FUNCTION unsigned start_keys() const
    {
        unsigned own[teams];
        unsigned total = 0;
        GPU_UNROLL
        for (int team = 0; team < teams; team++)
            total += own[team] = shared_.counts[team][threadIdx.x];
        unsigned through = total;
        GPU_UNROLL
        for (int step = 1; step < 32; step *= 2) {
            const unsigned earlier = team_.from(team_.rank() - step, through);
            through += team_.rank() >= step ? earlier : 0;
        }
        if (team_.rank() == 31)
            shared_.totals[threadIdx.x / 32] = through;
        __syncthreads();
        unsigned start = shared_.before + through - total;
        GPU_UNROLL
        for (unsigned team = 0; team < teams; team++)
            start += team < threadIdx.x / 32 ? shared_.totals[team] : 0;
        unsigned next = start;
        GPU_UNROLL
        for (int team = 0; team < teams; team++) {
            shared_.counts[team][threadIdx.x] = next;
            next += own[team];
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
