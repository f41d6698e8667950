// Runs a program on the pieces of a plan. A team takes one piece and one tile of lanes
// (blockIdx.y), and split rows merge as in the reduction engine. Run-time compilers get this file
// as one text.
//
// A Program is an aggregate of the Launch and the Lane. It has:
//   R, batch           its reals, and the edges whose loads a thread has in flight
//   start(), bind(row) load what all rows share, and what the edges of one do
//   Loaded load(Edge)  and take(Edge, Loaded), which stores and reduces; or walk(Piece) for both
//   sites              0; or, to be staged, a bit for each site of an Edge that it reads
//   prefetch(Edge)     asks the cache for what the team will load
//   look(Edge)         if it `looks`: puts into shared memory what all lanes read of that edge
//   skip(Edge)         stores zeros, unless it walks
//   each_state(body)   calls that with each Running
//   finish(degree)     stores the reductions
#ifndef EW_GPU_EXPR_ENGINE_H
#define EW_GPU_EXPR_ENGINE_H

#include "gpu/expr/lane.h"
#include "gpu/graph/piece.h"

namespace gpu {

constexpr int most_constants = 32;

struct Launch {
    ew_layout layout;
    const int32_t *lookups[EW_MAX_LOOKUPS];
    ew_rows ports[EW_MAX_PORTS];
    // So that a number which changes at every call needs no new kernel.
    double constants[most_constants];
    float short_constants[most_constants];
    int64_t listed, pieces;
    int64_t units; // the work of one team each
    int piece_log2;
    int turns, window_log2; // a team takes so many pieces, a window apart
    int first_tile;
    int words;          // of a thread's state, at most
    void *partials;     // [slots][tiles][words][team]
    uint32_t *arrivals; // [slots][tiles]
};

struct Edge {
    int32_t at[EW_SITES];
    int32_t least;   // negative if it takes no part
    uint32_t holder; // the thread that has staged it
};

GPU_FUNCTION Piece piece_of(const Launch &l, int64_t index)
{
    const ew_layout &layout = l.layout;
    if (!layout.offsets)
        return cut_piece(0, 0, layout.num_edges, index << l.piece_log2, layout.piece_edges);
    if (index < l.listed)
        return load_constant(static_cast<const Piece *>(layout.plan) + index);
    const int64_t *bounds = layout.offsets + (index - l.listed);
    const int64_t begin = load_constant(bounds);
    return cut_piece(index - l.listed, begin, load_constant(bounds + 1), begin, layout.piece_edges);
}

GPU_FUNCTION Edge edge_of(const Launch &l, const Piece &piece, int i, int lookups)
{
    Edge e = {{}, -1, 0};
    if (i >= piece.length())
        return e;
    const int64_t position = piece.begin + i;
    e.least = 0;
    e.at[EW_AT_ROW] = piece.row;
    e.at[EW_AT_COLUMN] = l.layout.columns ? load_constant(l.layout.columns + position) : 0;
    e.at[EW_AT_EDGE] = static_cast<int32_t>(edge_id_at(&l.layout, position));
    GPU_UNROLL
    for (int k = 0; k < EW_MAX_LOOKUPS; k++)
        if (k < lookups)
            e.least |= e.at[EW_AT_LOOKUP + k] = load_constant(l.lookups[k] + e.at[EW_AT_EDGE]);
    return e;
}

// The indices of the next edges load while these are worked on.
template <class Program>
GPU_FUNCTION void walk(Program &p, const Launch &l, const Piece &piece, int lookups)
{
    constexpr int batch = Program::batch;
    Edge next[batch];
    GPU_UNROLL
    for (int n = 0; n < batch; n++)
        next[n] = edge_of(l, piece, n, lookups);
    GPU_NO_UNROLL
    for (int first = 0; first < piece.length(); first += batch) {
        Edge edges[batch];
        typename Program::Loaded loaded[batch] = {};
        GPU_UNROLL
        for (int n = 0; n < batch; n++) {
            edges[n] = next[n];
            if (edges[n].least >= 0)
                loaded[n] = p.load(edges[n]);
        }
        GPU_UNROLL
        for (int n = 0; n < batch; n++)
            next[n] = edge_of(l, piece, first + batch + n, lookups);
        GPU_UNROLL
        for (int n = 0; n < batch; n++)
            if (edges[n].least >= 0)
                p.take(edges[n], loaded[n]);
            else if (lookups && first + n < piece.length())
                p.skip(edges[n]);
    }
}

// Takes the edges that the lanes from `first` on have looked up: N, or `count` if that is fewer.
template <int N, class Program>
GPU_FUNCTION void take_staged(Program &p, const Team &team, const Edge &own, int first, int count,
                              int lookups)
{
    Edge edges[N] = {};
    typename Program::Loaded loaded[N] = {};
    GPU_UNROLL
    for (int n = 0; n < N; n++) {
        edges[n].least = n >= count ? -1 : lookups ? team.from(first + n, own.least) : 0;
        edges[n].holder = threadIdx.x + static_cast<uint32_t>(first + n - team.rank());
        GPU_UNROLL
        for (int site = 0; site < EW_SITES; site++)
            if (Program::sites >> site & 1)
                edges[n].at[site] = team.from(first + n, own.at[site]);
        if (edges[n].least >= 0)
            loaded[n] = p.load(edges[n]);
    }
    GPU_UNROLL
    for (int n = 0; n < N; n++)
        if (edges[n].least >= 0)
            p.take(edges[n], loaded[n]);
        else if (n < count)
            p.skip(edges[n]);
}

// For a program that has room for the loads of few edges. Its lanes look up an edge each, and have
// the cache fetch its rows meanwhile. For the first edges, the caller has done that.
template <class Program>
GPU_FUNCTION void walk_staged(Program &p, const Launch &l, const Team &team, const Piece &piece,
                              Edge own, int lookups)
{
    constexpr int batch = Program::batch;
    GPU_NO_UNROLL
    for (int first = 0; first < piece.length(); first += team.size()) {
        const int count = static_cast<int>(min64(piece.length() - first, team.size()));
        const Edge next = edge_of(l, piece, first + team.size() + team.rank(), lookups);
        if constexpr (Program::looks) {
            team.synchronize();
            if (own.least >= 0)
                p.look(own);
            team.synchronize();
        }
        if (next.least >= 0)
            p.prefetch(next);
        int i = 0;
        GPU_NO_UNROLL
        for (; i + batch <= count; i += batch)
            take_staged<batch>(p, team, own, i, batch, lookups);
        if constexpr (batch > 1) {
            if (i < count)
                take_staged<batch - 1>(p, team, own, i, count - i, lookups);
        }
        own = next;
    }
}

// Whether this team ends up with the whole row's state.
template <class Program>
GPU_FUNCTION bool merge_pieces(Program &p, const Launch &l, const Team &team, const Piece &piece,
                               int64_t begin, int64_t degree)
{
    using R = typename Program::R;
    const int64_t first_slot = 2 * begin >> l.piece_log2;
    const auto words_of = [&](int slot) {
        return static_cast<R *>(l.partials) +
               ((first_slot + slot) * gridDim.y + blockIdx.y) * l.words * team.size() + team.rank();
    };
    const auto save = [&](int slot) {
        R *to = words_of(slot);
        p.each_state([&](auto &state) {
            state.each_word([&](const R &word, int /*which*/) {
                *to = word;
                to += team.size();
            });
        });
    };
    const auto gather = [&](int slot, int count, int level) {
        p.each_state([](auto &state) { state.clear(); });
        GPU_NO_UNROLL
        for (int child = 0; child < count; child++) {
            const R *from = words_of(slot + (child << level));
            p.each_state([&](auto &state) {
                auto other = state;
                other.each_word([&](R &word, int /*which*/) {
                    word = load_arrived(from);
                    from += team.size();
                });
                state.merge(other);
            });
        }
    };
    return climb(team, static_cast<int>((piece.begin - begin) >> l.piece_log2),
                 static_cast<int>((degree - 1) >> l.piece_log2) + 1, l.arrivals, first_slot, save,
                 gather);
}

template <class Program, class Walk>
GPU_FUNCTION void run_piece(Program &p, const Launch &l, const Team &team, const Piece &piece,
                            bool reduces, Walk walk_edges)
{
    if (piece.row < 0)
        return;
    p.bind(piece.row);
    p.each_state([](auto &state) { state.clear(); });
    walk_edges();
    int64_t degree = piece.length();
    if (reduces && piece.is_split()) {
        const int64_t begin = l.layout.offsets ? l.layout.offsets[piece.row] : 0;
        degree = l.layout.offsets ? l.layout.offsets[piece.row + int64_t{1}] - begin
                                  : l.layout.num_edges;
        if (!merge_pieces(p, l, team, piece, begin, degree))
            return;
    }
    p.finish(degree);
}

// Few teams of such a program fit a multiprocessor, so none may wait at the start of a piece. Each
// lane holds one of the pieces. While the team works on one, the rows of the next and the indices
// of the one after are on their way.
template <class Program>
GPU_FUNCTION void run_turns(Program &p, const Launch &l, const Team &team, int64_t unit,
                            int lookups, bool reduces)
{
    const int64_t window = unit >> l.window_log2;
    const int64_t index = unit + ((window * (l.turns - 1) + team.rank()) << l.window_log2);
    const Piece hole = {0, -1, 0};
    const Piece held = team.rank() < l.turns && index < l.pieces ? piece_of(l, index) : hole;
    const auto edge_at = [&](int turn) {
        return edge_of(l, turn < l.turns ? team.from(turn, held) : hole, team.rank(), lookups);
    };
    Edge own = {{}, -1, 0};
    Edge coming = edge_at(0);
    GPU_NO_UNROLL
    for (int turn = -1; turn < l.turns; turn++) {
        const Edge later = edge_at(turn + 2);
        if (coming.least >= 0)
            p.prefetch(coming);
        const Piece piece = turn < 0 ? hole : team.from(turn, held);
        run_piece(p, l, team, piece, reduces,
                  [&] { walk_staged(p, l, team, piece, own, lookups); });
        own = coming;
        coming = later;
    }
}

// `make` gives the Program for a Lane.
template <class Make>
GPU_FUNCTION void run_pieces(const Launch &l, const Geometry &g, int lookups, bool reduces,
                             Make make)
{
    const Lane lane(g, l.first_tile + static_cast<int>(blockIdx.y));
    const int64_t teams = int64_t{gridDim.x} * tuning::reduce_threads >> g.team_log2;
    int64_t unit = (int64_t{blockIdx.x} * tuning::reduce_threads + threadIdx.x) >> g.team_log2;
    auto p = make(lane);
    using Program = decltype(p);
    p.start();
    for (; unit < l.units; unit += teams) {
        if constexpr (Program::sites != 0) {
            run_turns(p, l, lane.team, unit, lookups, reduces);
        } else {
            const Piece piece = piece_of(l, unit);
            run_piece(p, l, lane.team, piece, reduces, [&] {
                if constexpr (std::is_same_v<typename Program::Loaded, void>)
                    p.walk(piece);
                else
                    walk(p, l, piece, lookups);
            });
        }
    }
}

} // namespace gpu

#endif
