// How a team reduces the messages of one piece.
//
// A Message has:
//   Element, width          the stored type, and the elements in a lane's vector
//   Edge edge(position)     what identifies an edge's operands
//   shared_edge(position)   the same where lanes share edges, if they can
//   settle(Edge &)          optional: arithmetic on an edge, which would wait for its loads
//   share_late(...)         optional: lanes share an Edge's source first, and this after the loads
//   batch                   edges whose loads a lane has in flight
//   bind(row, column)       says which vector of which row this lane handles
//   Loaded load(Edge)       the operands, still in their stored type
//   follow(Edge, Loaded &)  optional: further loads that depend on those
//   Pads                    optional: whether its last vector may reach past the job's width
//   value(Edge, Loaded, i)  element i of the message
#ifndef EW_GPU_REDUCE_PIECE_H
#define EW_GPU_REDUCE_PIECE_H

#include "gpu/message/pieces.h"
#include "gpu/message/reducers.h"

namespace gpu {

template <class Message, class = void>
constexpr bool follows = false;
template <class Message>
constexpr bool follows<Message, std::void_t<decltype(&Message::follow)>> = true;

template <class Message, class = void>
constexpr bool settles = false;
template <class Message>
constexpr bool settles<Message, std::void_t<decltype(&Message::settle)>> = true;

template <class Message, class = void>
constexpr bool shares_late = false;
template <class Message>
constexpr bool shares_late<Message, std::void_t<decltype(&Message::share_late)>> = true;

template <class Message, class = void>
constexpr bool pads = false;
template <class Message>
constexpr bool pads<Message, std::enable_if_t<Message::Pads::value>> = true;

template <class Message, class State>
class Reducer : RowMerger<State, Message::width> {
    using Base = RowMerger<State, Message::width>;
    using Base::r_, Base::slot_, Base::slots_, Base::team_, Base::vector_;
    using Edge = typename Message::Edge;
    using T = typename Message::Element;
    static constexpr int width = Message::width;
    static constexpr int batch = Message::batch;

public:
    GPU_FUNCTION Reducer(const Reduction &r, const Message &message, const Piece &piece,
                         int slots_log2, int turn)
        : Base(r, piece, slots_log2, turn), message_(message)
    {
        message_.bind(piece.row, (r.first_vector + vector_) * width);
    }

    // Each lane loads the indices that it needs.
    GPU_FUNCTION void walk_directly()
    {
        const int length = piece_.length();
        Edge edges[batch];
        int i = slot_;
        for (; i + (batch - 1) * slots_ < length; i += batch * slots_) {
            GPU_UNROLL
            for (int n = 0; n < batch; n++)
                edges[n] = message_.edge(piece_.begin + (i + n * slots_));
            settle_all<batch>(edges);
            consume<batch, true>(edges, i, length, piece_.begin);
        }
        if (i >= length)
            return;
        GPU_UNROLL
        for (int n = 0; n < batch - 1; n++)
            edges[n] = message_.edge(piece_.begin + (i + n * slots_ < length ? i + n * slots_ : i));
        settle_all<batch - 1>(edges);
        consume<batch - 1, false>(edges, i, length, piece_.begin);
    }

    // Each lane loads one index of the next round while the team works through this one. The teams
    // of a warp keep in step, since a shuffle among some lanes costs a vote first.
    GPU_FUNCTION void walk_staged(int team_log2)
    {
        const Team team = Team::in_step(team_log2);
        const int length = piece_.length();
        const int longest = longest_in_warp(r_, team_log2, length);
        Edge next = {};
        if (team.rank() < length)
            next = message_.shared_edge(piece_.begin + team.rank());
        for (int done = 0; done < longest; done += team.size()) {
            const Edge mine = settled(next);
            const int later = done + team.size() + team.rank();
            if (later < length)
                next = message_.shared_edge(piece_.begin + later);
            const int count = longest - done < team.size() ? longest - done : team.size();
            const int left = length - done;
            GPU_NO_UNROLL
            for (int first = 0; first < count; first += batch * slots_) {
                const int i = first + slot_;
                Edge edges[batch];
                if constexpr (shares_late<Message>) {
                    typename Message::Loaded loaded[batch] = {};
                    GPU_UNROLL
                    for (int n = 0; n < batch; n++) {
                        edges[n].source = team.from(i + n * slots_, mine.source);
                        if (i + n * slots_ < left)
                            loaded[n] = message_.load(edges[n]);
                    }
                    GPU_UNROLL
                    for (int n = 0; n < batch; n++)
                        Message::share_late(team, i + n * slots_, mine, edges[n]);
                    add<batch, false>(edges, loaded, i, left, piece_.begin + done);
                } else {
                    GPU_UNROLL
                    for (int n = 0; n < batch; n++)
                        edges[n] = team.from(i + n * slots_, mine);
                    if (first + batch * slots_ <= left)
                        consume<batch, true>(edges, i, left, piece_.begin + done);
                    else
                        consume<batch, false>(edges, i, left, piece_.begin + done);
                }
            }
        }
    }

    GPU_FUNCTION void finish()
    {
        int64_t begin = 0;
        int64_t degree = 0;
        if (this->complete(begin, degree) && this->stores())
            store(begin, degree);
    }

protected:
    using Base::piece_, Base::state_;
    Message message_;

private:
    GPU_FUNCTION Edge settled(Edge edge) const
    {
        if constexpr (settles<Message>)
            message_.settle(edge);
        return edge;
    }

    template <int Count>
    GPU_FUNCTION void settle_all(Edge (&edges)[batch]) const
    {
        GPU_UNROLL
        for (int n = 0; n < Count; n++)
            edges[n] = settled(edges[n]);
    }

    // Takes edges first, first + slots, ... below `limit`, with all their loads in flight at once.
    template <int Count, bool Full>
    GPU_FUNCTION void consume(const Edge (&edges)[batch], int first, int limit, int64_t base)
    {
        typename Message::Loaded loaded[Count] = {};
        const auto present = [&](int n) { return Full || first + n * slots_ < limit; };
        GPU_UNROLL
        for (int n = 0; n < Count; n++)
            if (present(n))
                loaded[n] = message_.load(edges[n]);
        if constexpr (follows<Message>) {
            GPU_UNROLL
            for (int n = 0; n < Count; n++)
                if (present(n))
                    message_.follow(edges[n], loaded[n]);
        }
        add<Count, Full>(edges, loaded, first, limit, base);
    }

    template <int Count, bool Full>
    GPU_FUNCTION void add(const Edge (&edges)[batch],
                          const typename Message::Loaded (&loaded)[Count], int first, int limit,
                          int64_t base)
    {
        GPU_UNROLL
        for (int n = 0; n < Count; n++)
            if (Full || first + n * slots_ < limit) {
                GPU_UNROLL
                for (int i = 0; i < width; i++)
                    state_.add(i, message_.value(edges[n], loaded[n], i),
                               base + (first + n * slots_));
            }
    }

    GPU_FUNCTION void store(int64_t begin, int64_t degree) const
    {
        const int64_t column = (r_.first_vector + vector_) * width;
        const int64_t at = piece_.row * r_.out.stride + column;
        Vector<Real<T>, width> result = state_.value;
        GPU_UNROLL
        for (int i = 0; i < width; i++) {
            Real<T> &value = result.at[i];
            if constexpr (State::has_sums) {
                if (r_.factor.data)
                    static_cast<Real<T> *>(
                        r_.factor.data)[piece_.row * r_.factor.stride + column + i] =
                        state_.factor(i, r_.log_factor);
                else
                    value = state_.result(i);
            } else if (State::is_max) {
                value = degree == 0 ? 0 : r_.reduce == EW_REDUCE_MIN ? -value : value;
            } else if (r_.reduce == EW_REDUCE_MEAN && degree > 0) {
                value /= static_cast<Real<T>>(degree);
            }
            if constexpr (State::has_arg) {
                const int64_t winner =
                    state_.position.at[i] == State::first_edge ? begin : state_.position.at[i];
                if (r_.arg.data)
                    store_arg(&r_.layout, r_.arg, piece_.row * r_.arg.stride + column + i,
                              degree == 0 ? -1 : winner);
            }
        }
        if constexpr (pads<Message> && !State::has_arg) {
            if (r_.ragged_width) {
                GPU_UNROLL
                for (int i = 0; i < width; i++)
                    if (column + i < r_.ragged_width)
                        write(at + i, Vector<Real<T>, 1>{result.at[i]});
                return;
            }
        }
        write(at, result);
    }

    template <int Count>
    GPU_FUNCTION void write(int64_t at, Vector<Real<T>, Count> result) const
    {
        if (r_.accumulate) {
            const auto old = load_reals<T, Count>(r_.out, at);
            GPU_UNROLL
            for (int i = 0; i < Count; i++)
                result.at[i] += old.at[i];
        }
        store_reals<T>(r_.out, at, result);
    }
};

template <class Message, class State, bool Staged>
GPU_FUNCTION void reduce_piece(const Reduction &r, const Message &message, const Piece &piece,
                               int slots_log2, int turn = 0)
{
    if (!Staged && piece.row < 0)
        return;
    Reducer<Message, State> reducer(r, message, piece, slots_log2, turn);
    if constexpr (Staged)
        reducer.walk_staged(r.shape.columns_log2 + slots_log2);
    else
        reducer.walk_directly();
    if (piece.row >= 0)
        reducer.finish();
}

} // namespace gpu

#endif
