// Any message, evaluated for `Width` columns at a time. Its branches are the same for every thread.
#ifndef EW_GPU_MESSAGE_H
#define EW_GPU_MESSAGE_H

#include "gpu/device/numeric.h"

#include "common/message.h"

#include <cmath>

namespace gpu {

template <class R>
GPU_FUNCTION R apply_formula(ew_formula formula, R a, R b, R c)
{
    switch (formula) {
    case EW_A:
        return a * c;
    case EW_A_PLUS_B:
        return (a + b) * c;
    case EW_A_MINUS_B:
        return (a - b) * c;
    case EW_A_TIMES_B:
        return a * b * c;
    case EW_A_OVER_B:
        return a / b * c;
    case EW_QUOTIENT_SLOPE:
        return -a / b / b * c;
    case EW_EXP_SHIFTED:
        return b == -INFINITY ? 0 : std::exp(a - b) * c;
    case EW_INVERSE:
        return a == 0 ? 0 : c / a;
    case EW_INVERSE_ROOTS:
        return a == 0 || b == 0 ? 0 : c / (std::sqrt(a) * std::sqrt(b));
    case EW_SHIFTED_TWICE:
        return b == -INFINITY ? b : a - b - c;
    default:
        return a - b * std::exp(c);
    }
}

template <class T, int Width>
struct AnyMessage {
    using Element = T;
    using R = Real<T>;
    using Loaded = Vector<R, Width>;
    static constexpr int width = Width;
    static constexpr int batch = 2;

    struct Edge {
        int64_t id;
        int64_t column;
    };

    // The elements of their rows that the terms give to one column.
    struct Elements {
        int64_t a, b, c, winners;
    };

    ew_message m;
    ew_layout layout;
    int64_t row = 0;
    int64_t first = 0; // of the columns that this lane's result folds
    Elements at_first = {};

    GPU_FUNCTION Elements elements(int64_t member) const
    {
        const int64_t column = m.members ? m.members[member] : member;
        return {term_element(&m.a, column), term_element(&m.b, column), term_element(&m.c, column),
                column};
    }

    GPU_FUNCTION void bind(int64_t own_row, int64_t result)
    {
        row = own_row;
        first = result * m.fold;
        if (m.fold > 0)
            at_first = elements(first);
    }

    GPU_FUNCTION Edge edge(int64_t position) const
    {
        return {edge_id_at(&layout, position),
                layout.columns ? load_constant(layout.columns + position) : 0};
    }

    GPU_FUNCTION int64_t offset(const ew_term &t, Edge e, int64_t element) const
    {
        return at_site(t.site, row, e.column, e.id) * t.rows.stride + element;
    }

    GPU_FUNCTION Loaded term(const ew_term &t, Edge e, int64_t element) const
    {
        if (t.rows.data && t.repeat == 1)
            return load_reals<T, Width>(t.rows, offset(t, e, element));
        return filled<R, Width>(t.rows.data ? load_reals<T, 1>(t.rows, offset(t, e, element)).at[0]
                                            : 1);
    }

    template <class Id>
    GPU_FUNCTION unsigned wins_among(Edge e, int64_t element) const
    {
        const auto ids = *reinterpret_cast<const Vector<Id, Width> *>(
            static_cast<const Id *>(m.winners.rows.data) + offset(m.winners, e, element));
        return matches(ids, e.id);
    }

    // An edge seldom wins, so the winners come first and spare the other loads.
    GPU_FUNCTION Loaded columns(Edge e, const Elements &at) const
    {
        unsigned wins = ~0U;
        if (m.winners.rows.data)
            wins = m.winners.rows.dtype == EW_I32 ? wins_among<int32_t>(e, at.winners)
                                                  : wins_among<int64_t>(e, at.winners);
        if (!wins)
            return filled<R, Width>(0);
        Loaded a = term(m.a, e, at.a);
        const Loaded b = term(m.b, e, at.b);
        const Loaded c = term(m.c, e, at.c);
        R factor = m.negate ? -1 : 1;
        if (m.mean_offsets)
            factor /= static_cast<R>(
                degree_of(m.mean_offsets, at_site(m.mean_site, row, e.column, e.id)));
        GPU_UNROLL
        for (int i = 0; i < Width; i++)
            a.at[i] =
                wins >> i & 1 ? factor * apply_formula(m.formula, a.at[i], b.at[i], c.at[i]) : 0;
        return a;
    }

    // A fold is serial here, and has single columns.
    GPU_FUNCTION Loaded load(Edge e) const
    {
        if constexpr (Width > 1) {
            return columns(e, at_first);
        } else {
            Loaded total = {};
            for (int64_t k = 0; k < m.fold; k++)
                total.at[0] += columns(e, k ? elements(first + k) : at_first).at[0];
            return total;
        }
    }

    GPU_FUNCTION R value(Edge /*e*/, const Loaded &loaded, int i) const { return loaded.at[i]; }
};

// Whether runs of `length` columns of the message can be read in vectors of `width`.
inline bool reads_in_vectors(const ew_message &m, int64_t length, int width)
{
    for (const ew_term *t : {&m.a, &m.b, &m.c, &m.winners})
        if (t->rows.data &&
            (t->map || (t->repeat == 1 ? aligned_elements(t->rows, length, width) < width
                                       : t->repeat % width != 0)))
            return false;
    return !m.members && length % width == 0;
}

} // namespace gpu

#endif
