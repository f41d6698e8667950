// Runs a program on the pieces of a plan. A team takes one piece and one tile of lanes
// (blockIdx.y), and split rows merge as in the reduction engine. Run-time compilers get this file
// as one text.
//
// A Program is an aggregate of the Launch, the Lane and the row. It has:
//   R, batch           its reals, and the edges whose loads a thread has in flight
//   Loaded load(Edge)  and take(Edge, Loaded), which stores and reduces
//   sites              0; or, to be staged, a bit for each site of an Edge that it reads
//   prefetch(Edge)     asks the cache for what the team will load
//   skip(Edge)         stores zeros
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
    int piece_log2;
    int first_tile;
    int words;          // of a thread's state, at most
    void *partials;     // [slots][tiles][words][team]
    uint32_t *arrivals; // [slots][tiles]
};

struct Edge {
    int32_t at[EW_SITES];
    int32_t least; // negative if it takes no part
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
    Edge e = {{}, -1};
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

// Takes the N edges that the lanes from `first` on have looked up.
template <int N, class Program>
GPU_FUNCTION void take_staged(Program &p, const Team &team, const Edge &own, int first, int lookups)
{
    Edge edges[N] = {};
    typename Program::Loaded loaded[N] = {};
    GPU_UNROLL
    for (int n = 0; n < N; n++) {
        edges[n].least = lookups ? team.from(first + n, own.least) : 0;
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
        else
            p.skip(edges[n]);
}

// For a program that has room for the loads of one edge or two. Its lanes look up an edge each, and
// have the cache fetch its rows meanwhile.
template <class Program>
GPU_FUNCTION void walk_staged(Program &p, const Launch &l, const Team &team, const Piece &piece,
                              int lookups)
{
    constexpr int batch = Program::batch;
    static_assert(batch <= 2);
    const auto stage = [&](int first) {
        const Edge own = edge_of(l, piece, first + team.rank(), lookups);
        if (own.least >= 0)
            p.prefetch(own);
        return own;
    };
    Edge next = stage(0);
    GPU_NO_UNROLL
    for (int first = 0; first < piece.length(); first += team.size()) {
        const Edge own = next;
        const int count = static_cast<int>(min64(piece.length() - first, team.size()));
        next = stage(first + team.size());
        GPU_NO_UNROLL
        for (int i = 0; i + batch <= count; i += batch)
            take_staged<batch>(p, team, own, i, lookups);
        if (count % batch)
            take_staged<1>(p, team, own, count - 1, lookups);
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

// `make` gives the Program for a Lane and a row.
template <class Make>
GPU_FUNCTION void run_pieces(const Launch &l, const Geometry &g, int lookups, bool reduces,
                             Make make)
{
    const Lane lane(g, l.first_tile + static_cast<int>(blockIdx.y));
    const int64_t teams = int64_t{gridDim.x} * tuning::reduce_threads >> g.team_log2;
    int64_t index = (int64_t{blockIdx.x} * tuning::reduce_threads + threadIdx.x) >> g.team_log2;
    for (; index < l.pieces; index += teams) {
        const Piece piece = piece_of(l, index);
        if (piece.row < 0)
            continue;
        auto p = make(lane, piece.row);
        p.each_state([](auto &state) { state.clear(); });
        if constexpr (decltype(p)::sites != 0)
            walk_staged(p, l, lane.team, piece, lookups);
        else
            walk(p, l, piece, lookups);
        int64_t degree = piece.length();
        if (reduces && piece.is_split()) {
            const int64_t begin = l.layout.offsets ? l.layout.offsets[piece.row] : 0;
            degree = l.layout.offsets ? l.layout.offsets[piece.row + int64_t{1}] - begin
                                      : l.layout.num_edges;
            if (!merge_pieces(p, l, lane.team, piece, begin, degree))
                continue;
        }
        p.finish(degree);
    }
}

} // namespace gpu

#endif
