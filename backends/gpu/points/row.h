// The neighbours that a team has found for one query. All its lanes hold the same Row.
#ifndef EW_GPU_POINTS_ROW_H
#define EW_GPU_POINTS_ROW_H

#include "gpu/points/points.h"

namespace gpu {

enum class Mode : uint8_t { counting, listing, choosing };

// Room for the rows that shared memory cannot hold, at their offsets; when choosing, at twice
// those.
struct Overflow {
    uint64_t *keys;
    void *squares;
};

template <class R, Mode How, int Room>
struct RowMemory {
    uint64_t keys[How == Mode::counting ? 1 : Room];
    R squares[How == Mode::choosing ? Room : 1];
};

template <class R, Mode How>
struct Row {
    uint64_t *keys;
    R *squares;
    uint64_t last; // an edge at the bound is kept if its key is below this
    int64_t count, length, room;
    R bound;
    int32_t query;
    point_range range; // empty if there is nothing to do

    template <int Room>
    GPU_FUNCTION void open(const searching &s, int64_t own, RowMemory<R, How, Room> &shared,
                           const Overflow &overflow)
    {
        constexpr bool chooses = How == Mode::choosing;
        const int64_t first = How == Mode::counting ? 0 : s.offsets[own];
        query = static_cast<int32_t>(own);
        length = How == Mode::counting ? 0 : s.offsets[own + 1] - first;
        range = query_cloud(&s.points) ? range_of(&s.points, 1, own) : range_of(&s.points, 0, own);
        range.end = How == Mode::counting || length ? range.end : range.begin;
        const bool fits = length + (chooses ? team_lanes : 0) <= Room;
        keys = fits ? shared.keys : overflow.keys + (chooses ? 2 * first : first);
        squares =
            fits || !chooses ? shared.squares : static_cast<R *>(overflow.squares) + 2 * first;
        room = fits ? Room : chooses ? 2 * length : length;
        count = 0;
        bound = static_cast<R>(s.bound);
        last = UINT64_MAX;
    }

    GPU_FUNCTION bool accepts(R square, uint64_t key) const
    {
        return square < bound || (square == bound && key < last);
    }

    GPU_FUNCTION bool has_enough(const searching &s) const
    {
        return How == Mode::counting && count >= s.enough;
    }

    // Each lane offers the source at a position, if it `has` one. The nearest gather until there
    // are `patience` times too many, or no room.
    GPU_FUNCTION void offer(const Team &team, const searching &s, bool has, R square,
                            int64_t position, uint32_t image, int patience)
    {
        has = has && square <= bound;
        uint32_t votes = team.votes(has);
        if (How == Mode::counting || !votes) {
            count += __popc(votes);
            return;
        }
        const uint64_t key = has ? edge_key(id_at(&s.sources, position), image) : 0;
        if (How == Mode::choosing && count + __popc(votes) > room)
            put_in_order(team);
        has = has && accepts(square, key) && !(s.skips_self && key == edge_key(query, NO_SHIFT));
        votes = team.votes(has);
        const int64_t at = count + votes_below(team, votes);
        if (has && at < room) {
            keys[at] = key;
            if constexpr (How == Mode::choosing)
                squares[at] = square;
        }
        count = min64(count + __popc(votes), room);
        if (How == Mode::choosing && count >= length * (last == UINT64_MAX ? 1 : patience))
            put_in_order(team);
    }

    GPU_FUNCTION void close(const Team &team, const searching &s)
    {
        if constexpr (How == Mode::counting) {
            if (team.rank() == 0)
                note_row(s, query, edges_among(&s, count));
        } else if (length > 0) {
            put_in_order(team);
            const row_writer writer = writer_of(&s, query);
            for (int64_t i = team.rank(); i < length; i += team_lanes)
                store_edge(&writer, i, i < count ? keys[i] : edge_key(range.begin, NO_SHIFT));
            team.synchronize();
        }
    }

    // Only long rows add to the tally's edges, which spares the others an atomic.
    static GPU_FUNCTION void note_row(const searching &s, int64_t query, int64_t edges)
    {
        const int64_t kept = min64(edges, s.cap);
        s.offsets[query + 1] = kept;
        if (query == 0)
            s.offsets[0] = 0;
        raise_to(&s.points.totals->longest, static_cast<unsigned long long>(edges));
        if (kept > tuning::tallied_edges)
            atomicAdd(&s.points.totals->edges, static_cast<unsigned long long>(kept));
    }

private:
    GPU_FUNCTION void put_in_order(const Team &team)
    {
        const auto order = [&](int64_t i, int64_t j) {
            const bool is_tied = How == Mode::listing || squares[i] == squares[j];
            if (is_tied ? keys[j] < keys[i] : squares[j] < squares[i]) {
                swap_items(keys, i, j);
                if constexpr (How == Mode::choosing)
                    swap_items(squares, i, j);
            }
        };
        if (count < INT32_MAX / 4)
            sort_together(team, static_cast<int>(count), order);
        else
            sort_together(team, count, order);
        if (How == Mode::choosing && count >= length) {
            count = length;
            bound = squares[length - 1];
            last = keys[length - 1];
        }
    }
};

} // namespace gpu

#endif
