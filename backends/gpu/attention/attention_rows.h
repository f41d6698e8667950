// A lane's part of the rows that attention reads and writes.
#ifndef EW_GPU_ATTENTION_ROWS_H
#define EW_GPU_ATTENTION_ROWS_H

#include "gpu/message/fours.h"

#include "common/attention.h"

#include <cmath>

namespace gpu {

struct Attention {
    ew_attention_job job;
    attention_ends ends;
    int lanes_log2, tiles; // of a head
    float single_factor, single_keep;
    // If set, the rows at far ends are copies with heads of whole vectors, and all others move an
    // element at a time.
    bool is_ragged;
    int far_key_width, far_value_width;

    template <class R>
    GPU_FUNCTION R factor() const
    {
        return sizeof(R) == 4 ? single_factor : static_cast<R>(job.factor);
    }
    template <class R>
    GPU_FUNCTION R keep() const
    {
        return sizeof(R) == 4 ? single_keep : static_cast<R>(job.dropout.scale);
    }
};

// What a kernel is compiled for. In an aligned one, a lane loads so many vectors of 16 bytes from
// rows less than 4 GiB apart, and one tile covers a head. With 0, it loads elements and serves all.
template <class Element, int Vectors, ew_scoring Scoring, ew_pass Pass>
struct Variant {
    using T = Element;
    using R = Real<T>;
    static constexpr bool aligned = Vectors > 0;
    static constexpr int chunk = aligned ? 16 / sizeof(T) : 1;
    static constexpr int width = aligned ? Vectors * chunk : 4;
    static constexpr ew_pass pass = Pass;
    static constexpr bool forward = Pass == EW_PASS_FORWARD, by_source = Pass == EW_PASS_SOURCES;
    static constexpr bool gat = Scoring == EW_SCORE_GAT, gatv2 = Scoring == EW_SCORE_GATV2;
};

// One element of each row. Where rows are near, finding it takes one instruction.
template <class T, bool Near>
class Column {
public:
    GPU_FUNCTION Column(const ew_rows &rows, int at)
        : top_(vendor::computed_once(static_cast<const T *>(rows.data) + at)), stride_(rows.stride)
    {
    }

    GPU_FUNCTION const T *operator[](int32_t row) const
    {
        if constexpr (!Near)
            return top_ + row * stride_;
        const uint32_t bytes = static_cast<uint32_t>(stride_) * uint32_t{sizeof(T)};
        return reinterpret_cast<const T *>(reinterpret_cast<const char *>(top_) +
                                           uint64_t{static_cast<uint32_t>(row)} * bytes);
    }

private:
    const T *top_;
    int64_t stride_;
};

// A lane's elements of one tile of a head. Its chunks lie a tile's lanes apart, so that each load
// is coalesced. What lies past the head's width is 0.
template <class V>
class Share {
    using T = typename V::T;
    using Reals = Vector<typename V::R, V::width>;
    static constexpr int chunk = V::chunk;

public:
    using Stored = Vector<T, V::width>;
    using Rows = Column<T, V::aligned>;

    GPU_FUNCTION Share(const Attention &a, int head, int tile)
        : head_(head), apart_(1 << a.lanes_log2), is_ragged_(V::aligned && a.is_ragged)
    {
        const int lane = static_cast<int>(threadIdx.x) & (apart_ - 1);
        first_ = vendor::computed_once(tile * apart_ * V::width + lane * chunk);
    }

    GPU_FUNCTION Rows in(const ew_rows &rows, int width) const
    {
        return {rows, head_ * width + first_};
    }

    // A negative row is absent.
    GPU_FUNCTION Stored load(const Rows &rows, int32_t row, int width) const
    {
        Stored loaded = {};
        GPU_UNROLL
        for (int i = 0; i < V::width; i += chunk) {
            // With more than the load in it, the condition would become a branch.
            const T *from = vendor::computed_once(rows[row] + i * apart_);
            const bool inside = has(i, width);
            if (row >= 0 && inside)
                put(loaded, i, load_constant(reinterpret_cast<const Vector<T, chunk> *>(from)));
        }
        return loaded;
    }

    GPU_FUNCTION Reals load_own(const ew_rows &rows, int32_t row, int width) const
    {
        if (is_ragged_)
            return load_elements(rows, row * rows.stride + int64_t{head_} * width, width);
        const Stored loaded = load(in(rows, width), row, width);
        Reals reals;
        GPU_UNROLL
        for (int i = 0; i < V::width; i++)
            reals.at[i] = widen(loaded.at[i]);
        return reals;
    }

    // From a matrix with a row for each head, which may be f32 beside halves.
    GPU_FUNCTION Reals load_by_head(const ew_rows &rows, int width) const
    {
        if (is_ragged_)
            return load_elements(rows, head_ * rows.stride, width);
        Reals reals = {};
        GPU_UNROLL
        for (int i = 0; i < V::width; i += chunk)
            if (has(i, width))
                put(reals, i,
                    load_reals<T, chunk>(rows, head_ * rows.stride + (first_ + i * apart_)));
        return reals;
    }

    GPU_FUNCTION void store(const ew_rows &rows, int64_t row, int width, const Reals &sums,
                            typename V::R factor) const
    {
        if (is_ragged_) {
            const int64_t start = row * rows.stride + int64_t{head_} * width;
            GPU_UNROLL
            for (int i = 0; i < V::width; i++)
                if (rows.data && element(i) < width)
                    store_reals<T, 1>(rows, start + element(i), {sums.at[i] * factor});
            return;
        }
        GPU_UNROLL
        for (int i = 0; i < V::width; i += chunk) {
            Vector<typename V::R, chunk> part;
            GPU_UNROLL
            for (int k = 0; k < chunk; k++)
                part.at[k] = sums.at[i + k] * factor;
            if (rows.data && has(i, width))
                store_reals<T>(rows, row * rows.stride + (head_ * width + first_ + i * apart_),
                               part);
        }
    }

private:
    GPU_FUNCTION bool has(int i, int width) const { return first_ < width - i * apart_; }

    GPU_FUNCTION int element(int i) const
    {
        return first_ + i / chunk * chunk * apart_ + i % chunk;
    }

    GPU_FUNCTION Reals load_elements(const ew_rows &rows, int64_t start, int width) const
    {
        Reals reals = {};
        GPU_UNROLL
        for (int i = 0; i < V::width; i++)
            if (element(i) < width)
                reals.at[i] = load_reals<T, 1>(rows, start + element(i)).at[0];
        return reals;
    }

    template <class E>
    static GPU_FUNCTION void put(Vector<E, V::width> &to, int at, const Vector<E, chunk> &part)
    {
        GPU_UNROLL
        for (int k = 0; k < chunk; k++)
            to.at[at + k] = part.at[k];
    }

    int head_, apart_, first_;
    bool is_ragged_;
};

// That share of a row's own operands, and where to find it in the rows at the far ends.
template <class V>
class Slice {
    using T = typename V::T;
    using R = typename V::R;

public:
    using Stored = typename Share<V>::Stored;

    struct Rows {
        Stored keys[together], values[together];
    };

    GPU_FUNCTION Slice(const Attention &a, int32_t row, int head, int tile)
        : a_(&a), share_(a, head, tile), far_keys_(share_.in(a.ends.far_keys, a.far_key_width)),
          far_values_(share_.in(a.ends.far_values, a.far_value_width))
    {
        if constexpr (!V::gat)
            key_ = share_.load_own(a.ends.own_keys, row, a.job.key_width);
        if constexpr (V::gatv2)
            att_ = share_.load_by_head(a.job.att, a.job.key_width);
        if constexpr (V::gatv2 && V::by_source)
            value_ = key_;
        else if constexpr (!V::forward)
            value_ = share_.load_own(a.ends.own_values, row, a.job.value_width);
    }

    // An absent edge has a negative end.
    GPU_FUNCTION Rows load(const int32_t (&ends)[together]) const
    {
        Rows rows = {};
        GPU_UNROLL
        for (int n = 0; n < together; n++) {
            rows.values[n] = share_.load(far_values_, ends[n], a_->job.value_width);
            if constexpr (V::gatv2 && !V::by_source)
                rows.keys[n] = rows.values[n];
            else if constexpr (!V::gat)
                rows.keys[n] = share_.load(far_keys_, ends[n], a_->job.key_width);
        }
        return rows;
    }

    // Adds this share of each edge's score, and going backward of its weight's gradient.
    GPU_FUNCTION void multiply(const Rows &rows, R (&scores)[together], R (&slopes)[together]) const
    {
        GPU_UNROLL
        for (int n = 0; n < together; n++) {
            GPU_UNROLL
            for (int i = 0; i < V::width; i++) {
                if constexpr (V::gatv2) {
                    const R z = key_.at[i] + widen(rows.keys[n].at[i]);
                    scores[n] += att_.at[i] * (z > 0 ? z : z * a_->factor<R>());
                } else if constexpr (!V::gat) {
                    scores[n] += key_.at[i] * widen(rows.keys[n].at[i]);
                }
                if constexpr (!V::forward)
                    slopes[n] += value_.at[i] * widen(rows.values[n].at[i]);
            }
        }
    }

    // GATv2's gradients from one edge, whose score has this slope.
    template <class Gradients>
    GPU_FUNCTION void add_leaky_slopes(const Stored &far, R slope, Gradients &sums) const
    {
        const R leaked = slope * a_->factor<R>();
        GPU_UNROLL
        for (int i = 0; i < V::width; i++) {
            const R z = key_.at[i] + widen(far.at[i]);
            const R passed = z > 0 ? slope : leaked;
            if constexpr (!V::by_source)
                sums.own.at[i] += passed * att_.at[i];
            sums.other.at[i] += passed * (V::by_source ? att_.at[i] : z);
        }
    }

private:
    const Attention *a_;
    Share<V> share_;
    typename Share<V>::Rows far_keys_, far_values_;
    Vector<R, V::width> key_ = {}, value_ = {}, att_ = {};
};

} // namespace gpu

#endif
