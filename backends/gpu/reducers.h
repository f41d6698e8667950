// What a lane holds while it reduces N columns. `add` takes messages by rising position, and
// `merge` takes another state, in any order of positions.
#ifndef EW_GPU_REDUCERS_H
#define EW_GPU_REDUCERS_H

#include "gpu/numeric.h"

#include <cmath>

namespace gpu {

template <class R, int N>
struct Sum {
    static constexpr const char *name = "sum";
    static constexpr bool is_max = false;
    static constexpr bool has_arg = false;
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

} // namespace gpu

#endif
