// What a lane holds while it reduces N columns. `add` takes messages by rising position, and
// `merge` takes another state, in any order of positions.
#ifndef EW_GPU_REDUCERS_H
#define EW_GPU_REDUCERS_H

#include "gpu/device/numeric.h"

#include <cmath>

namespace gpu {

template <class R, int N>
struct Sum {
    static constexpr const char *name = "sum";
    static constexpr bool is_max = false;
    static constexpr bool has_arg = false;
    static constexpr bool has_sums = false;
    Vector<R, N> value;

    GPU_FUNCTION void clear(int i) { value.at[i] = 0; }
    GPU_FUNCTION void add(int i, R message, int64_t /*position*/) { value.at[i] += message; }
    GPU_FUNCTION void merge(int i, const Sum &other) { value.at[i] += other.value.at[i]; }
};

// Min is the negated max of negated messages.
template <class R, int N>
struct Max {
    static constexpr const char *name = "max";
    static constexpr bool is_max = true;
    static constexpr bool has_arg = false;
    static constexpr bool has_sums = false;
    Vector<R, N> value;

    GPU_FUNCTION void clear(int i) { value.at[i] = -INFINITY; }
    GPU_FUNCTION void add(int i, R message, int64_t /*position*/)
    {
        value.at[i] = vendor::max_or_nan(value.at[i], message);
    }
    GPU_FUNCTION void merge(int i, const Max &other) { add(i, other.value.at[i], 0); }
};

template <class R, int N>
struct ArgMax {
    static constexpr const char *name = "argmax";
    static constexpr bool is_max = true;
    static constexpr bool has_arg = true;
    static constexpr bool has_sums = false;
    // Nothing has beaten -inf, so the row's first edge wins.
    static constexpr int64_t first_edge = INT64_MAX;
    Vector<R, N> value;
    Vector<int64_t, N> position;

    static GPU_FUNCTION bool beats(R a, R b) { return !(a <= b) && b == b; }

    GPU_FUNCTION void clear(int i)
    {
        value.at[i] = -INFINITY;
        position.at[i] = first_edge;
    }
    GPU_FUNCTION void add(int i, R message, int64_t at)
    {
        if (beats(message, value.at[i])) {
            value.at[i] = message;
            position.at[i] = at;
        }
    }
    GPU_FUNCTION void merge(int i, const ArgMax &other)
    {
        const R theirs = other.value.at[i];
        if (other.position.at[i] < position.at[i] ? !beats(value.at[i], theirs)
                                                  : beats(theirs, value.at[i])) {
            value.at[i] = theirs;
            position.at[i] = other.position.at[i];
        }
    }
};

// The running maximum, and the sum of exponentials shifted by it.
template <class R, int N>
struct LogSumExp {
    static constexpr const char *name = "logsumexp";
    static constexpr bool is_max = false;
    static constexpr bool has_arg = false;
    static constexpr bool has_sums = true;
    Vector<R, N> value;
    Vector<R, N> sum;

    GPU_FUNCTION void clear(int i)
    {
        value.at[i] = -INFINITY;
        sum.at[i] = 0;
    }
    GPU_FUNCTION void take(int i, R largest, R weight)
    {
        const R ratio = largest == -INFINITY ? 0 : std::exp(-std::fabs(largest - value.at[i]));
        sum.at[i] = largest > value.at[i] ? sum.at[i] * ratio + weight : sum.at[i] + weight * ratio;
        value.at[i] = vendor::max_or_nan(value.at[i], largest);
    }
    GPU_FUNCTION void add(int i, R message, int64_t /*position*/) { take(i, message, 1); }
    GPU_FUNCTION void merge(int i, const LogSumExp &other)
    {
        take(i, other.value.at[i], other.sum.at[i]);
    }

    // NaN and +inf spoil the whole group.
    GPU_FUNCTION R factor(int i, bool as_log) const
    {
        const R total = value.at[i] < INFINITY ? sum.at[i] : NAN;
        return as_log ? std::log(total) : total == 0 ? 0 : 1 / total;
    }
    GPU_FUNCTION R result(int i) const
    {
        return std::fabs(value.at[i]) < INFINITY ? value.at[i] + std::log(sum.at[i]) : value.at[i];
    }
};

} // namespace gpu

#endif
