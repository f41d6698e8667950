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
    int is_far; // whether some stride is negative, or 2 GiB or more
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
            const T *from = address<T>(port, row, at, place(at, chunk + first / U));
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

    // Asks the cache for so many bytes, from where the team's first lane reads.
    template <class T, int Bytes>
    GPU_FUNCTION void prefetch(const ew_rows &port, int32_t row, ew_access at) const
    {
        constexpr int apart = 64;
        const int leader = number_ - team.rank();
        const int first =
            leader / g_.threads * at.group_step + leader % g_.threads * g_.vector * at.column_step;
        const char *from = reinterpret_cast<const char *>(address<T>(port, row, at, first));
        GPU_UNROLL
        for (int byte = 0; byte < Bytes; byte += apart)
            vendor::prefetch(from + byte);
        if (Bytes < apart || !at.column_step)
            vendor::prefetch(from + Bytes - 1);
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
            T *to = address<T>(port, row, at, place(at, own));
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
            values.at[i] =
                random_float(key, at.first + place(at, chunk + i / U) + i % U * at.column_step);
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

    // The sums of K shares over each run of 2^Log2 lanes. Their shuffles overlap.
    template <int Log2, class R, int K>
    GPU_FUNCTION Values<R, K> sums(Values<R, K> own) const
    {
        if constexpr (K < 3 || Log2 < 3) {
            GPU_UNROLL
            for (int bit = 0; bit < Log2; bit++) {
                GPU_UNROLL
                for (int k = 0; k < K; k++)
                    own.at[k] += team.from(team.rank() ^ (1 << bit), own.at[k]);
            }
        } else {
            const auto dealt = deal<Log2>(own);
            GPU_UNROLL
            for (int k = 0; k < K; k++) {
                int holder = team.rank() >> Log2 << Log2;
                int at = k;
                GPU_UNROLL
                for (int bit = Log2 - 1, count = K; bit >= 0; bit--) {
                    count = (count + 1) / 2;
                    holder |= at >= count ? 1 << bit : 0;
                    at -= at >= count ? count : 0;
                }
                own.at[k] = team.from(holder, dealt.at[at]);
            }
        }
        return own;
    }

    // Writes those sums to neighbouring elements, each from the lane that ends up with it.
    template <class T, int Log2, class R, int K>
    GPU_FUNCTION void write_sums(const ew_rows &port, int32_t row, ew_access at,
                                 const Values<R, K> &own) const
    {
        const auto dealt = deal<Log2>(own);
        int first = 0;
        int held = at.group_step && number_ >= g_.groups * g_.threads ? 0 : K;
        GPU_UNROLL
        for (int bit = Log2 - 1, count = K; bit >= 0; bit--) {
            const bool is_upper = team.rank() >> bit & 1;
            count = (count + 1) / 2;
            first += is_upper ? count : 0;
            held = is_upper ? held - count : held < count ? held : count;
        }
        T *to = address<T>(port, row, at, group_ * at.group_step + first);
        GPU_UNROLL
        for (int i = 0; i < ((K - 1) >> Log2) + 1; i++)
            if (i < held)
                to[i] = narrow<T>(static_cast<Real<T>>(dealt.at[i]));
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

    // At each bit of the rank, a lane hands half of its values to its partner and adds up the other
    // half, so K sums take about K shuffles.
    template <int Bits, class R, int K>
    GPU_FUNCTION auto deal(const Values<R, K> &own) const
    {
        if constexpr (Bits == 0) {
            return own;
        } else {
            constexpr int half = (K + 1) / 2;
            const bool is_upper = team.rank() >> (Bits - 1) & 1;
            Values<R, half> kept;
            GPU_UNROLL
            for (int i = 0; i < half; i++) {
                const R upper = i + half < K ? own.at[(i + half) % K] : 0;
                kept.at[i] =
                    (is_upper ? upper : own.at[i]) +
                    team.from(team.rank() ^ (1 << (Bits - 1)), is_upper ? own.at[i] : upper);
            }
            return deal<Bits - 1>(kept);
        }
    }

    // Written so, it takes one instruction for each edge.
    template <class T>
    GPU_FUNCTION T *address(const ew_rows &port, int32_t row, ew_access at, int own) const
    {
        constexpr uint32_t size = sizeof(T);
        const uint64_t near = uint64_t{static_cast<uint32_t>(row)} *
                              static_cast<uint32_t>(static_cast<uint32_t>(port.stride) * size);
        const int64_t bytes = g_.is_far ? row * port.stride * size : static_cast<int64_t>(near);
        return reinterpret_cast<T *>(reinterpret_cast<char *>(static_cast<T *>(port.data) + own) +
                                     bytes) +
               at.first;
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

    // Of this lane's element, from the first.
    GPU_FUNCTION int place(ew_access at, int chunk) const
    {
        return group_ * at.group_step + (has_column(chunk) ? column(chunk) : 0) * at.column_step;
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
