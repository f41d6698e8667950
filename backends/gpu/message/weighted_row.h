// The message of SpMM, scatter and segments: a row times a weight.
#ifndef EW_GPU_WEIGHTED_ROW_H
#define EW_GPU_WEIGHTED_ROW_H

#include "gpu/device/numeric.h"
#include "gpu/tuning.h"

namespace gpu {

template <class T, int Width>
struct WeightedRow {
    using Element = T;
    using Loaded = Vector<T, Width>;
    static constexpr int width = Width;
    static constexpr int batch = tuning::loads_in_flight;
    using Pads = std::bool_constant<Width * sizeof(T) == 16>;

    struct Edge {
        int32_t source;
        Real<T> weight;
    };

    const char *x;
    const int32_t *sources; // null if they count upward
    const Real<T> *weights; // [positions][heads], or null
    Real<T> sign;
    uint32_t stride; // in bytes, which makes a row's address one instruction
    uint32_t heads;
    uint32_t head_width : 31;
    uint32_t half_weights
        : 1; // they are really of type T, and an Edge has their bits until settled

    GPU_FUNCTION Real<T> weight(int64_t at) const
    {
        if constexpr (sizeof(T) == 2) {
            if (half_weights)
                return bits_float(
                    vendor::load_once(reinterpret_cast<const uint16_t *>(weights) + at));
        }
        return vendor::load_once(weights + at);
    }
    GPU_FUNCTION void skip_weights(int64_t count)
    {
        const int64_t size = sizeof(T) == 2 && half_weights ? sizeof(T) : sizeof(Real<T>);
        weights = vendor::computed_once(reinterpret_cast<const Real<T> *>(
            reinterpret_cast<const char *>(weights) + count * size));
    }
    GPU_FUNCTION Edge edge(int64_t position) const
    {
        Edge e = {static_cast<int32_t>(position), 1};
        if (sources)
            e.source = vendor::load_once(sources + position);
        if (weights)
            e.weight = weight(position * heads);
        return e;
    }
    GPU_FUNCTION Edge shared_edge(int64_t position) const
    {
        Edge e = {vendor::load_once(sources + position), 1};
        if (weights)
            e.weight = weight(position);
        return e;
    }
    GPU_FUNCTION void settle(Edge &e) const
    {
        if constexpr (sizeof(T) == 2) {
            if (half_weights)
                e.weight = widen(T{static_cast<uint16_t>(float_bits(e.weight))});
        }
        e.weight *= sign;
    }
    GPU_FUNCTION void bind(int64_t /*row*/, int64_t column)
    {
        x = vendor::computed_once(x + column * sizeof(T));
        if (heads > 1)
            weights += static_cast<uint32_t>(column) / head_width;
    }
    GPU_FUNCTION Loaded load(Edge e) const
    {
        return load_constant(reinterpret_cast<const Loaded *>(
            x + uint64_t{static_cast<uint32_t>(e.source)} * stride));
    }
    GPU_FUNCTION Real<T> value(Edge e, const Loaded &row, int i) const
    {
        return e.weight * widen(row.at[i]);
    }
};

} // namespace gpu

#endif
