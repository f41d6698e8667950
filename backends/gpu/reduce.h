// The reduction engine: reduces a message per edge into the rows of a layout, in one launch.
//
// A Message has:
//   Element, width          the stored type, and the elements in a lane's vector
//   Edge edge(position)     what identifies an edge's operands
//   batch                   edges whose loads a lane has in flight
//   bind(row, column)       says which vector of which row this lane handles
//   Loaded load(Edge)       the operands, still in their stored type
//   follow(Edge, Loaded &)  optional: further loads that depend on those
//   value(Edge, Loaded, i)  element i of the message
#ifndef EW_GPU_REDUCE_H
#define EW_GPU_REDUCE_H

#include "gpu/pieces.h"
#include "gpu/reducers.h"

namespace gpu {

// The bytes of each column's row that the L2 cache holds. Each of its halves keeps its own copy of
// what every multiprocessor reads.
inline int64_t cached_row_bytes(const ew_exec *exec, const ew_layout &layout)
{
    return exec->traits->cache_bytes / 2 / max64(layout.num_columns, 1);
}

// From properties of the input alone. Rows have `vectors` vectors of `vector_bytes`. If the job
// `gathers` the rows of columns, narrow tiles can keep them in the cache.
TeamShape choose_shape(const ew_exec *exec, const ew_layout &layout, int64_t vectors,
                       int vector_bytes, bool gathers);
TeamShape choose_product_shape(const ew_exec *exec, const ew_layout &layout, int64_t vectors);
void note_shape(ew_exec *exec, const char *variant, const TeamShape &shape, int vector_bytes);

// What `reduce` hands over to.
ew_status reduce_any(ew_exec *exec, const ew_reduce_job &job);
ew_status reduce_logsumexp(ew_exec *exec, const ew_reduce_job &job);

// Covers the pieces and the vectors with as few calls of `start` as grids and scratch allow.
// A map has no state.
using StartReduction = ew_status (*)(ew_exec *, const Reduction &, dim3 grid, const void *message);
ew_status run_reduction(ew_exec *exec, Reduction r, size_t state_bytes, StartReduction start,
                        const void *message);

template <class Message, class = void>
constexpr bool follows = false;
template <class Message>
constexpr bool follows<Message, std::void_t<decltype(&Message::follow)>> = true;

template <class Message, class State>
class Reducer : RowMerger<State, Message::width> {
    using Base = RowMerger<State, Message::width>;
    using Base::piece_, Base::r_, Base::slot_, Base::slots_, Base::state_, Base::team_,
        Base::vector_;
    using Edge = typename Message::Edge;
    using T = typename Message::Element;
    static constexpr int width = Message::width;
    static constexpr int batch = Message::batch;

public:
    GPU_FUNCTION Reducer(const Reduction &r, const Message &message, const Piece &piece)
        : Base(r, piece), message_(message)
    {
        message_.bind(piece.row, (r.first_vector + vector_) * width);
    }

    // Each lane loads the indices that it needs.
    GPU_FUNCTION void walk_directly()
    {
        const auto edge = [&](int i) { return message_.edge(piece_.begin + i); };
        const int length = piece_.length();
        int i = slot_;
        for (; i + (batch - 1) * slots_ < length; i += batch * slots_)
            consume<batch, true>(edge, i, length, piece_.begin);
        if (i < length)
            consume<batch - 1, false>(edge, i, length, piece_.begin);
    }

    // Each lane loads one index of the next round while the team works through this one.
    GPU_FUNCTION void walk_staged()
    {
        const int length = piece_.length();
        Edge next = {};
        if (team_.rank() < length)
            next = message_.edge(piece_.begin + team_.rank());
        for (int done = 0; done < length; done += team_.size()) {
            const Edge mine = next;
            if (done + team_.size() + team_.rank() < length)
                next = message_.edge(piece_.begin + done + team_.size() + team_.rank());
            const auto edge = [&](int i) { return team_.from(i, mine); };
            const int count = length - done < team_.size() ? length - done : team_.size();
            for (int i = 0; i < count; i += batch * slots_) {
                if (i + batch * slots_ <= count)
                    consume<batch, true>(edge, i + slot_, count, piece_.begin + done);
                else
                    consume<batch, false>(edge, i + slot_, count, piece_.begin + done);
            }
        }
    }

    GPU_FUNCTION void finish()
    {
        int64_t begin = 0;
        int64_t degree = 0;
        if (this->complete(begin, degree) && this->stores_)
            store(begin, degree);
    }

private:
    // Takes edges first, first + slots, ... below `limit`, with all their loads in flight at once.
    template <int Count, bool Full, class EdgeAt>
    GPU_FUNCTION void consume(EdgeAt edge_at, int first, int limit, int64_t base)
    {
        Edge edges[Count];
        typename Message::Loaded loaded[Count] = {};
        const auto present = [&](int n) { return Full || first + n * slots_ < limit; };
        GPU_UNROLL
        for (int n = 0; n < Count; n++)
            edges[n] = edge_at(present(n) ? first + n * slots_ : 0);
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
        GPU_UNROLL
        for (int n = 0; n < Count; n++)
            if (present(n)) {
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
        if (r_.accumulate) {
            const auto old = load_reals<T, width>(r_.out, at);
            GPU_UNROLL
            for (int i = 0; i < width; i++)
                result.at[i] += old.at[i];
        }
        store_reals<T>(r_.out, at, result);
    }

    Message message_;
};

// The blocks of a multiprocessor, which sets the registers: as few as leave room for all the loads,
// and for the pointers of a large message.
template <class Message, class State, bool Staged>
constexpr int resident_blocks = Message::batch < tuning::loads_in_flight || sizeof(State) > 48 ? 4
                                : follows<Message> || sizeof(Message) > 80                     ? 7
                                : sizeof(State) <= 16 && sizeof(State::value.at[0]) == 4 &&
                                        !State::has_arg
                                    ? (Staged ? 9 : 12)
                                    : (Staged ? 7 : 8);

template <class Message, class State, bool Staged>
GPU_KERNEL GPU_BOUNDS(tuning::reduce_threads,
                      (resident_blocks<Message, State, Staged>)) void reduce_kernel(Reduction r,
                                                                                    Message message)
{
    const Piece piece = own_piece(r);
    if (piece.row < 0)
        return;
    Reducer<Message, State> reducer(r, message, piece);
    if constexpr (Staged)
        reducer.walk_staged();
    else
        reducer.walk_directly();
    reducer.finish();
}

template <class Message>
ew_status run_kernel(ew_exec *exec, const Reduction &r, size_t state_bytes,
                     void (*kernel)(Reduction, Message), const Message &message)
{
    struct Bound {
        void (*kernel)(Reduction, Message);
        const Message &message;
    };
    const Bound bound = {kernel, message};
    const auto start = [](ew_exec *on, const Reduction &share, dim3 grid, const void *given) {
        const Bound &b = *static_cast<const Bound *>(given);
        return launch(on, b.kernel, grid, tuning::reduce_threads, share, b.message);
    };
    return run_reduction(exec, r, state_bytes, start, &bound);
}

// Whether the lanes of a team may share an Edge, and whether it is so costly that they should.
enum class Sharing : uint8_t { never, allowed, wanted };

// For min, the message has to be negated already.
template <class State, bool CanStage = false, class Message>
ew_status reduce_with(ew_exec *exec, const ew_reduce_job &job, const Message &message, bool gathers,
                      Sharing sharing = Sharing::never)
{
    constexpr int vector_bytes = Message::width * sizeof(typename Message::Element);
    Reduction r = {};
    r.layout = *job.layout;
    r.out = job.out;
    r.arg = job.arg;
    r.factor = job.factor;
    r.reduce = job.reduce;
    r.accumulate = job.accumulate;
    r.log_factor = job.log_factor;
    r.vectors = job.width / Message::width;
    r.shape = choose_shape(exec, r.layout, r.vectors, vector_bytes, gathers);
    r.shape.staged |=
        sharing == Sharing::wanted && 1 << r.shape.columns_log2 >= tuning::loads_in_flight;
    r.shape.staged &= CanStage && sharing != Sharing::never;
    note_shape(exec, State::name, r.shape, vector_bytes);
    void (*kernel)(Reduction, Message) = reduce_kernel<Message, State, false>;
    if (r.shape.staged)
        kernel = reduce_kernel<Message, State, CanStage>;
    return run_kernel(exec, r, sizeof(State), kernel, message);
}

} // namespace gpu

#endif
