// The passes of attention, on the pieces and the merging of the reduction engine.
//
// Four or more lanes spread over a head, and take four edges at a time. After the dot products each
// lane has one edge, so that exponentials, biases and dropout are done once for all four. Then the
// weights go back to every lane, which still holds the rows. A head too wide for a warp is cut into
// tiles, and each finds the scores again.
#ifndef EW_GPU_ATTENTION_H
#define EW_GPU_ATTENTION_H

#include "gpu/attention/attention_rows.h"

#include "common/random.h"

namespace gpu {

// For x up to 0. In f32 the product rounds no worse than the score in x did.
template <class R>
GPU_FUNCTION R falling_exp(R x)
{
    return sizeof(R) == 4 ? std::exp2(x * static_cast<R>(M_LOG2E)) : std::exp(x);
}

// exp(value - largest), and 0 for -inf.
template <class R>
GPU_FUNCTION R shrinking(R value, R largest)
{
    return falling_exp(value - (largest == -INFINITY ? 0 : largest));
}

// The values summed with weights exp(score - largest), and the sum of those weights.
template <class R, int N>
struct Attended {
    Vector<R, N> value;
    R largest, sum;

    GPU_FUNCTION void clear(int /*i*/)
    {
        value = {};
        largest = -INFINITY;
        sum = 0;
    }
    GPU_FUNCTION void raise(R score)
    {
        const R raised = vendor::max_or_nan(largest, score);
        const R ratio = shrinking(largest, raised);
        GPU_UNROLL
        for (R &element : value.at)
            element *= ratio;
        sum *= ratio;
        largest = raised;
    }
    GPU_FUNCTION void merge(int /*i*/, const Attended &other)
    {
        raise(other.largest);
        const R ratio = shrinking(other.largest, largest);
        GPU_UNROLL
        for (int i = 0; i < N; i++)
            value.at[i] += ratio * other.value.at[i];
        sum += ratio * other.sum;
    }
};

// A lane's part of grad_own and of grad_other. One that a pass lacks has one unused element.
template <class R, int Own, int Other>
struct Gradients {
    Vector<R, Other> other;
    Vector<R, Own> own;

    GPU_FUNCTION void clear(int /*i*/) { *this = {}; }
    GPU_FUNCTION void merge(int /*i*/, const Gradients &more)
    {
        GPU_UNROLL
        for (int i = 0; i < Own; i++)
            own.at[i] += more.own.at[i];
        GPU_UNROLL
        for (int i = 0; i < Other; i++)
            other.at[i] += more.other.at[i];
    }
};

template <class V>
using AttentionState =
    std::conditional_t<V::forward, Attended<typename V::R, V::width>,
                       Gradients<typename V::R, V::gat || (V::gatv2 && V::by_source) ? 1 : V::width,
                                 V::by_source || V::gatv2 ? V::width : 1>>;

template <class V>
class Attender : RowMerger<AttentionState<V>, 1> {
    using Base = RowMerger<AttentionState<V>, 1>;
    using Base::piece_, Base::r_, Base::state_;
    using T = typename V::T;
    using R = typename V::R;
    using Rows = typename Slice<V>::Rows;
    using Summary = Vector<R, 4>;

    // The one of four edges that this lane has.
    struct Edge {
        int64_t id;
        R far_score, bias, grad_weight;
        Summary summary;
        bool exists, dropped;
    };

public:
    GPU_FUNCTION Attender(const Reduction &r, const Attention &a, const Piece &piece)
        : Base(r, piece, r.shape.slots_log2), a_(a), job_(a.job),
          row_(piece.row < 0 ? 0 : piece.row), lanes_(Team::in_step(a.lanes_log2)),
          four_(Team::in_step(together_log2))
    {
        const auto unit = static_cast<int>((r.first_vector + this->vector_) >> a.lanes_log2);
        head_ = vendor::computed_once(unit / tiles());
        tile_ = unit % tiles();
        if constexpr (V::gat)
            own_score_ = scalar(a.ends.own_keys, row_);
        if (job_.dropout.threshold)
            key_ = dropout_key(&job_.dropout, head_);
        if constexpr (V::pass == EW_PASS_DESTINATIONS)
            summarise();
    }

    GPU_FUNCTION void walk(int longest)
    {
        const int length = vendor::computed_once(piece_.length());
        const int step = together << r_.shape.slots_log2;
        const int32_t *columns = vendor::computed_once(r_.layout.columns + piece_.begin);
        const auto end_at = [&](int i) { return i < length ? load_constant(columns + i) : -1; };
        int own = this->slot_ * together + four_.rank();
        int32_t next = end_at(own);
        Slice<V> slice(a_, row_, head_, tile_);
        GPU_NO_UNROLL
        for (int done = 0; done < longest; done += step, own += step) {
            // Asked for first, or it would wait behind this round's scores.
            const int32_t end = next;
            next = end_at(own + step);
            int32_t ends[together];
            GPU_UNROLL
            for (int n = 0; n < together; n++)
                ends[n] = four_.from(n, end);
            R scores[together] = {};
            R slopes[together] = {};
            if (!(V::gat && V::forward) && tiles() > 1) {
                GPU_NO_UNROLL
                for (int tile = 0; tile < tiles(); tile++) {
                    slice = Slice<V>(a_, row_, head_, tile);
                    slice.multiply(slice.load(ends), scores, slopes);
                }
                slice = Slice<V>(a_, row_, head_, tile_);
            }
            const Rows rows = slice.load(ends);
            const Edge edge = edge_at(piece_.begin + own, end);
            if (tiles() == 1)
                slice.multiply(rows, scores, slopes);
            const R raw = (V::gat     ? own_score_ + edge.far_score
                           : V::gatv2 ? add_up(lanes_, scores)
                                      : add_up(lanes_, scores) * a_.factor<R>()) +
                          edge.bias;
            const R passing = V::gat && !(raw > 0) ? a_.factor<R>() : 1;
            const R score = !edge.exists || raw == -INFINITY ? -INFINITY : raw * passing;
            if constexpr (V::forward)
                attend(edge, score, rows);
            else
                differentiate(edge, score, passing, add_up(lanes_, slopes), slice, rows, ends);
        }
        if constexpr (V::forward)
            state_.sum = four_.sum(state_.sum);
        else if constexpr (V::gat)
            state_.own.at[0] = four_.sum(state_.own.at[0]);
    }

    GPU_FUNCTION void finish()
    {
        int64_t begin = 0;
        int64_t degree = 0;
        if (piece_.row < 0 || !this->complete(begin, degree) || !this->stores())
            return;
        const Share<V> share(a_, head_, tile_);
        const bool leads = lanes_.rank() == 0 && tile_ == 0;
        if constexpr (V::forward) {
            const R factor = state_.sum == 0 ? 0 : a_.keep<R>() / state_.sum;
            share.store(job_.out, row_, job_.value_width, state_.value, factor);
            if (leads && job_.log_sums.data) {
                reals(job_.log_sums, row_)[2 * head_] = state_.largest;
                reals(job_.log_sums, row_)[2 * head_ + 1] =
                    state_.sum == 0 ? 0 : std::log(state_.sum);
            }
            if (leads && job_.factors.data) {
                reals(job_.shifts, row_)[head_] = state_.largest;
                reals(job_.factors, row_)[head_] = factor;
            }
        } else {
            if (leads && !V::by_source)
                reinterpret_cast<Summary *>(reals(job_.summaries, row_))[head_] = summary_;
            if constexpr (V::by_source || V::gatv2)
                share.store(job_.grad_other, row_, job_.value_width, state_.other, 1);
            if constexpr (V::gat) {
                if (leads && job_.grad_own.data)
                    store_reals<T>(job_.grad_own, row_ * job_.grad_own.stride + head_, state_.own);
            } else if constexpr (!V::gatv2 || !V::by_source) {
                share.store(job_.grad_own, row_, job_.key_width, state_.own,
                            V::gatv2 ? 1 : a_.factor<R>());
            }
        }
    }

private:
    GPU_FUNCTION int tiles() const { return V::aligned ? 1 : a_.tiles; }

    static GPU_FUNCTION R *reals(const ew_rows &rows, int64_t row)
    {
        return static_cast<R *>(rows.data) + row * rows.stride;
    }

    GPU_FUNCTION R scalar(const ew_rows &rows, int64_t row) const
    {
        return load_reals<T, 1>(rows, row * rows.stride + head_).at[0];
    }

    GPU_FUNCTION R far_score(int32_t end) const
    {
        if (sizeof(T) == 2 && job_.keys.dtype == EW_F32)
            return load_constant(Column<R, V::aligned>(job_.keys, head_)[end]);
        return widen(load_constant(Column<T, V::aligned>(job_.keys, head_)[end]));
    }

    // One lane for each edge and head.
    GPU_FUNCTION bool writes(const Edge &edge) const
    {
        return edge.exists && lanes_.rank() < together && tile_ == 0 && !this->repeats();
    }

    GPU_FUNCTION void summarise()
    {
        R correction = 0;
        GPU_NO_UNROLL
        for (int tile = 0; tile < tiles(); tile++) {
            const Share<V> share(a_, head_, tile);
            const auto out = share.load_own(job_.out, row_, job_.value_width);
            const auto grad = share.load_own(job_.grad_out, row_, job_.value_width);
            GPU_UNROLL
            for (int i = 0; i < V::width; i++)
                correction += out.at[i] * grad.at[i];
        }
        const R *logs = reals(job_.log_sums, row_) + 2 * head_;
        summary_.at[SUMMARY_SHIFT] = logs[0] == -INFINITY ? 0 : logs[0];
        summary_.at[SUMMARY_LOG] = logs[1];
        summary_.at[SUMMARY_QUERY] = own_score_;
        correction = lanes_.sum(correction);
        summary_.at[SUMMARY_CORRECTION] =
            job_.corrections.data ? correction + reals(job_.corrections, row_)[head_] : correction;
    }

    GPU_FUNCTION Edge edge_at(int64_t position, int32_t end) const
    {
        Edge edge = {0, 0, 0, 0, summary_, end >= 0, false};
        if (V::by_source && edge.exists)
            edge.summary = *reinterpret_cast<const Summary *>(
                Column<R, V::aligned>(job_.summaries, 4 * head_)[end]);
        if (V::gat && edge.exists)
            edge.far_score = V::by_source ? edge.summary.at[SUMMARY_QUERY] : far_score(end);
        if (a_.ends.needs_ids && edge.exists) {
            edge.id = edge_id_at(&r_.layout, position);
            edge.dropped = job_.dropout.threshold && is_dropped(&job_.dropout, key_, edge.id);
            if (job_.bias.data)
                edge.bias = scalar(job_.bias, edge.id);
            if (!V::forward && job_.grad_weights.data)
                edge.grad_weight = scalar(job_.grad_weights, edge.id);
        }
        return edge;
    }

    // Adds each of the four rows times its lane's weight.
    GPU_FUNCTION void add_rows(Vector<R, V::width> &sums, R weight,
                               const typename Slice<V>::Stored (&rows)[together]) const
    {
        GPU_UNROLL
        for (int n = 0; n < together; n++) {
            const R shared = four_.from(n, weight);
            GPU_UNROLL
            for (int i = 0; i < V::width; i++)
                sums.at[i] += shared * widen(rows[n].at[i]);
        }
    }

    GPU_FUNCTION void attend(const Edge &edge, R score, const Rows &rows)
    {
        R largest = vendor::max_or_nan(score, four_.from(four_.rank() ^ 1, score));
        largest = vendor::max_or_nan(largest, four_.from(four_.rank() ^ 2, largest));
        state_.raise(largest);
        const R weight = shrinking(score, state_.largest);
        state_.sum += weight;
        if (a_.ends.needs_ids && job_.scores.data && writes(edge))
            reals(job_.scores, edge.id)[head_] = edge.dropped ? -INFINITY : score;
        add_rows(state_.value, edge.dropped ? 0 : weight, rows.values);
    }

    GPU_FUNCTION void differentiate(const Edge &edge, R score, R passing, R of_weight,
                                    const Slice<V> &slice, const Rows &rows,
                                    const int32_t (&ends)[together])
    {
        const R shifted = score - edge.summary.at[SUMMARY_SHIFT];
        const R share = falling_exp((shifted > 0 ? 0 : shifted) - edge.summary.at[SUMMARY_LOG]);
        const R kept = edge.dropped ? 0 : a_.keep<R>();
        const R slope =
            edge.exists
                ? share * passing *
                      (kept * (of_weight + edge.grad_weight) - edge.summary.at[SUMMARY_CORRECTION])
                : 0;
        if (!V::by_source && a_.ends.needs_ids && job_.grad_bias.data && writes(edge))
            store_reals<T, 1>(job_.grad_bias, edge.id * job_.grad_bias.stride + head_, {slope});
        if constexpr (V::by_source)
            add_rows(state_.other, edge.exists ? share * kept : 0, rows.values);
        if constexpr (V::gat) {
            state_.own.at[0] += slope;
        } else if constexpr (V::gatv2) {
            GPU_UNROLL
            for (int n = 0; n < together; n++) {
                const R shared = four_.from(n, slope);
                if (ends[n] >= 0)
                    slice.add_leaky_slopes(rows.keys[n], shared, state_);
            }
        } else {
            add_rows(state_.own, slope, rows.keys);
        }
    }

    const Attention &a_;
    const ew_attention_job &job_;
    int32_t row_;
    Team lanes_, four_;
    int head_, tile_;
    R own_score_ = 0;
    uint64_t key_ = 0;
    Summary summary_ = {};
};

} // namespace gpu

#endif
