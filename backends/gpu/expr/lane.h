// Which of a program's lanes a thread stands for, and what it reads and writes for them.
#ifndef EW_GPU_EXPR_LANE_H
#define EW_GPU_EXPR_LANE_H

#include "gpu/device/lanes.h"
#include "gpu/expr/values.h"

#include "common/random.h"

namespace gpu {

// A group has `threads` threads. Each takes `chunks` vectors of its columns, that many apart. Where
// a program sums over lanes, those are within a team.
struct Geometry {
    int groups, columns;
    int vector, chunks;
    int threads;
    int threads_log2; // where it sums
    int team_log2;
};

// A thread past the last lane repeats a real one, so that it can join the shuffles.
class Lane {
public:
    GPU_FUNCTION Lane(const Geometry &g, int tile)
        : team(g.team_log2), g_(g), number_((tile << g.team_log2) + team.rank()),
          group_(number_ / g.threads < g.groups ? number_ / g.threads : 0)
    {
    }

    template <class T, class R, int U, int N, bool InVectors>
    GPU_FUNCTION Values<R, N> read(const ew_rows &port, int32_t row, ew_access at,
                                   int chunk = 0) const
    {
        Values<R, N> values;
        GPU_UNROLL
        for (int first = 0; first < N; first += U) {
            const T *from = static_cast<const T *>(port.data) + row * port.stride +
                            element(at, chunk + first / U);
            Vector<T, U> stored;
            if constexpr (InVectors)
                stored = load_constant(reinterpret_cast<const Vector<T, U> *>(from));
            GPU_UNROLL
            for (int i = 0; i < U; i++)
                values.at[first + i] =
                    as_real<R>(InVectors ? stored.at[i] : load_constant(from + i * at.column_step));
        }
        return values;
    }

    template <class T, int U, int N, bool InVectors>
    GPU_FUNCTION void prefetch(const ew_rows &port, int32_t row, ew_access at) const
    {
        GPU_UNROLL
        for (int chunk = 0; chunk < N / U; chunk++)
            vendor::prefetch(static_cast<const T *>(port.data) + row * port.stride +
                             element(at, chunk));
    }

    // To i32 go the bits of edge ids.
    template <class T, int U, int N, bool InVectors, class R, int A>
    GPU_FUNCTION void write(const ew_rows &port, int32_t row, ew_access at,
                            const Values<R, A> &values, int chunk = 0) const
    {
        GPU_UNROLL
        for (int first = 0; first < N; first += U) {
            const int own = chunk + first / U;
            if (!is_real(own) || (!at.group_step && group_) || (!at.column_step && column(own)))
                continue;
            T *to = static_cast<T *>(port.data) + row * port.stride + element(at, own);
            Vector<T, U> stored;
            GPU_UNROLL
            for (int i = 0; i < U; i++) {
                if constexpr (std::is_same_v<T, int32_t>)
                    stored.at[i] = same_bits<int32_t>(values[first + i]);
                else
                    stored.at[i] = narrow<T>(static_cast<Real<T>>(values[first + i]));
                if (!InVectors && (at.column_step || i == 0))
                    to[int64_t{i} * at.column_step] = stored.at[i];
            }
            if constexpr (InVectors)
                *reinterpret_cast<Vector<T, U> *>(to) = stored;
        }
    }

    template <class R, int U, int N>
    GPU_FUNCTION Values<R, N> draw(const ew_rows &seed, int32_t row, ew_access at,
                                   int chunk = 0) const
    {
        const uint64_t key = row_key(seed.data, row);
        Values<R, N> values;
        GPU_UNROLL
        for (int i = 0; i < N; i++)
            values.at[i] = random_float(key, element(at, chunk + i / U) + i % U * at.column_step);
        return values;
    }

    // This thread's share of a sum.
    template <int U, int N, class R, int A>
    GPU_FUNCTION R share(const Values<R, A> &values, int chunk = 0) const
    {
        R total = 0;
        GPU_UNROLL
        for (int first = 0; first < N; first += U) {
            R part = values[first];
            GPU_UNROLL
            for (int i = 1; i < U; i++)
                part += values[first + i];
            part = is_real(chunk + first / U) ? part : 0;
            total = first ? total + part : part;
        }
        return total;
    }

    template <class R>
    GPU_FUNCTION Values<R, 1> sum(R own, bool of_row) const
    {
        return {Team(of_row ? g_.team_log2 : g_.threads_log2).sum(own)};
    }

    Team team;

private:
    template <class R, class T>
    static GPU_FUNCTION R as_real(T value)
    {
        if constexpr (sizeof(T) == 2)
            return widen(value);
        else
            return static_cast<R>(value);
    }

    GPU_FUNCTION int column(int chunk) const
    {
        return (chunk * g_.threads + number_ % g_.threads) * g_.vector;
    }

    // The constants spare generated code the tests.
    GPU_FUNCTION bool has_column(int chunk) const
    {
        return (chunk + 1) * g_.threads * g_.vector <= g_.columns || column(chunk) < g_.columns;
    }

    GPU_FUNCTION bool is_real(int chunk) const
    {
        const bool fills_teams = ((g_.groups * g_.threads) & ((1 << g_.team_log2) - 1)) == 0;
        return has_column(chunk) && (fills_teams || number_ < g_.groups * g_.threads);
    }

    GPU_FUNCTION int element(ew_access at, int chunk) const
    {
        return at.first + group_ * at.group_step +
               (has_column(chunk) ? column(chunk) : 0) * at.column_step;
    }

    Geometry g_;
    int number_, group_;
};

template <class R, int N>
GPU_FUNCTION Values<R, N> is_winner(const Values<int32_t, N> &ids, int32_t id)
{
    Values<R, N> values;
    GPU_UNROLL
    for (int i = 0; i < N; i++)
        values.at[i] = ids.at[i] == id ? 1 : 0;
    return values;
}

} // namespace gpu

#endif
