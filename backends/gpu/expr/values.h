// What a lane holds of a step's value, and a program's functions and reductions on that.
#ifndef EW_GPU_EXPR_VALUES_H
#define EW_GPU_EXPR_VALUES_H

#include "gpu/device/numeric.h"

#include <math.h> // NOLINT(*-deprecated-headers): run-time compilers have these names without std

namespace gpu {

// A value that is the same in all of a lane's columns has one element.
template <class R, int N>
struct Values {
    R at[N];

    GPU_FUNCTION R operator[](int i) const { return at[N > 1 ? i : 0]; }
};

template <class To, class From>
GPU_FUNCTION To same_bits(From from)
{
    To to = {};
    __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return to;
}

template <int Op, class R>
GPU_FUNCTION R unary(R a)
{
    if constexpr (Op == EW_DO_NEG)
        return -a;
    else if constexpr (Op == EW_DO_ABS)
        return fabs(a);
    else if constexpr (Op == EW_DO_EXP)
        return exp(a);
    else if constexpr (Op == EW_DO_EXPM1)
        return expm1(a);
    else if constexpr (Op == EW_DO_LOG)
        return log(a);
    else if constexpr (Op == EW_DO_LOG1P)
        return log1p(a);
    else if constexpr (Op == EW_DO_SQRT)
        return sqrt(a);
    else if constexpr (Op == EW_DO_SIN)
        return sin(a);
    else if constexpr (Op == EW_DO_COS)
        return cos(a);
    else if constexpr (Op == EW_DO_TANH)
        return tanh(a);
    else if constexpr (Op == EW_DO_SIGMOID)
        return vendor::small_inverse(1 + exp(-a));
    else if constexpr (Op == EW_DO_ERF)
        return erf(a);
    else if constexpr (Op == EW_DO_FLOOR)
        return floor(a);
    else if constexpr (Op == EW_DO_TO_F16)
        return widen(narrow<F16>(static_cast<float>(a)));
    else if constexpr (Op == EW_DO_TO_BF16)
        return widen(narrow<BF16>(static_cast<float>(a)));
    else
        return static_cast<float>(a);
}

template <int Op, class R>
GPU_FUNCTION R function(R a, R b, R c)
{
    if constexpr (Op < EW_DO_ADD)
        return unary<Op>(a);
    else if constexpr (Op <= EW_DO_MUL)
        return Op == EW_DO_ADD ? a + b : Op == EW_DO_SUB ? a - b : a * b;
    else if constexpr (Op == EW_DO_DIV)
        return a / b;
    else if constexpr (Op == EW_DO_POW)
        return pow(a, b);
    else if constexpr (Op <= EW_DO_MINIMUM)
        return Op == EW_DO_MAXIMUM ? vendor::max_or_nan(a, b) : -vendor::max_or_nan(-a, -b);
    else if constexpr (Op <= EW_DO_EQUAL)
        return (Op == EW_DO_LESS ? a < b : Op == EW_DO_AT_MOST ? a <= b : a == b) ? 1 : 0;
    else
        return Op == EW_DO_FMA ? a * b + c : a != 0 ? b : c;
}

template <int Op, int N, class R, int A, int B, int C>
GPU_FUNCTION Values<R, N> apply(const Values<R, A> &a, const Values<R, B> &b, const Values<R, C> &c)
{
    Values<R, N> result;
    GPU_UNROLL
    for (int i = 0; i < N; i++)
        result.at[i] = function<Op>(a[i], b[i], c[i]);
    return result;
}

// A reduction's state for N columns, whose score has S. Its words are a sum; or an extreme and its
// edge id's bits; or a peak, the mass of exponentials and their weighted sum; or a mean, a count
// and the sum of squared deviations. An edge is a state too, so one merge serves both.
template <int Op, class R, int N, int S = N>
struct Running {
    static constexpr bool is_extreme = Op >= EW_DO_MAX && Op <= EW_DO_ARGMIN;
    static constexpr bool is_soft = Op >= EW_DO_LOGSUMEXP && Op <= EW_DO_ATTEND;
    static constexpr R sign = Op == EW_DO_MIN || Op == EW_DO_ARGMIN ? -1 : 1;
    static constexpr int firsts = Op == EW_DO_ATTEND ? S : N;
    static constexpr int seconds = Op > EW_DO_ATTEND ? 1 : firsts;
    Values<R, firsts> first;
    Values<R, seconds> second;
    Values<R, N> third;

    template <class Body>
    GPU_FUNCTION void each_word(Body body)
    {
        GPU_UNROLL
        for (int i = 0; i < firsts; i++)
            body(first.at[i], 0);
        GPU_UNROLL
        for (int i = 0; i < (EW_STATE_WORDS(Op) > 1 ? seconds : 0); i++)
            body(second.at[i], 1);
        GPU_UNROLL
        for (int i = 0; i < (EW_STATE_WORDS(Op) > 2 ? N : 0); i++)
            body(third.at[i], 2);
    }

    GPU_FUNCTION void clear()
    {
        each_word([](R &word, int which) {
            word = which == 0 && (is_extreme || is_soft) ? static_cast<R>(-INFINITY)
                   : which == 1 && is_extreme            ? same_bits<R>(int32_t{-1})
                                                         : 0;
        });
    }

    template <int A, int B>
    GPU_FUNCTION void add(const Values<R, A> &x, const Values<R, B> &score, int32_t id)
    {
        Running edge;
        GPU_UNROLL
        for (int i = 0; i < N; i++) {
            edge.first.at[i % firsts] = Op == EW_DO_ATTEND ? score[i] : sign * x[i];
            edge.second.at[i % seconds] = is_extreme ? same_bits<R>(id) : 1;
            edge.third.at[i] = Op == EW_DO_ATTEND ? x[i] : 0;
        }
        merge(edge);
    }

    // `b` holds later edges.
    GPU_FUNCTION void merge(const Running &b)
    {
        const Running a = *this;
        GPU_UNROLL
        for (int i = 0; i < N; i++) {
            const R old = a.first[i];
            const R fresh = b.first[i];
            R &one = first.at[i % firsts];
            R &two = second.at[i % seconds];
            if constexpr (Op <= EW_DO_MEAN) {
                one = old + fresh;
            } else if constexpr (Op <= EW_DO_PEAK) {
                one = vendor::max_or_nan(old, fresh);
            } else if constexpr (is_extreme) {
                const bool beats = (!(fresh <= old) && old == old) || same_bits<int32_t>(two) < 0;
                one = beats ? fresh : old;
                two = beats ? b.second[i] : two;
            } else if constexpr (is_soft) {
                const R ratio = fresh == static_cast<R>(-INFINITY) ? 0 : exp(-fabs(fresh - old));
                const R mine = fresh > old ? ratio : 1;
                const R theirs = fresh > old ? 1 : ratio;
                one = vendor::max_or_nan(old, fresh);
                two = a.second[i] * mine + b.second[i] * theirs;
                if constexpr (Op == EW_DO_ATTEND)
                    third.at[i] = a.third[i] * mine + b.third[i] * theirs;
            } else {
                two = a.second[i] + b.second[i];
                const R shift =
                    (fresh - old) * (b.second[i] * vendor::small_inverse(two > 1 ? two : 1));
                one = old + shift;
                third.at[i] = a.third[i] + b.third[i] + shift * (fresh - old) * a.second[i];
            }
        }
    }

    // That of an arg is its bits.
    GPU_FUNCTION Values<R, N> result(int64_t degree) const
    {
        const R infinity = INFINITY;
        Values<R, N> all;
        GPU_UNROLL
        for (int i = 0; i < N; i++) {
            R &out = all.at[i];
            if constexpr (Op <= EW_DO_MEAN) {
                out = Op == EW_DO_SUM ? first[i] : first[i] / static_cast<R>(max64(degree, 1));
            } else if constexpr (Op <= EW_DO_PEAK) {
                out =
                    (Op == EW_DO_PEAK ? first[i] == -infinity : degree == 0) ? 0 : sign * first[i];
            } else if constexpr (is_extreme) {
                out = second[i];
            } else if constexpr (Op == EW_DO_LOGSUMEXP) {
                out = fabs(first[i]) < infinity ? first[i] + log(second[i]) : first[i];
            } else if constexpr (is_soft) {
                out = first[i] < infinity ? second[i] : static_cast<R>(NAN);
                if constexpr (Op == EW_DO_ATTEND)
                    out = third[i] * (1 / (out == 0 ? 1 : out));
            } else {
                out = third[i] / (second[i] > 1 ? second[i] : 1);
                out = Op == EW_DO_STD ? sqrt(out) : out;
            }
        }
        return all;
    }
};

} // namespace gpu

#endif
