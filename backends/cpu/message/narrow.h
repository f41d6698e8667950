/* Maps of a few columns in the order of edge ids, for message_tmpl.c. */
#ifndef EW_CPU_NARROW_H
#define EW_CPU_NARROW_H

#include "cpu/device/simd.h"
#include "cpu/kernels.h"

ALWAYS_INLINE real combined(ew_formula formula, real a, real b)
{
    if (formula == EW_A_TIMES_B)
        return a * b;
    if (formula == EW_A_OVER_B)
        return a / b;
    return formula == EW_A_PLUS_B ? a + b : a - b;
}

/* `whole` says that neither term is broadcast. */
ALWAYS_INLINE void narrow_edges(const narrow_map *n, int64_t begin, int64_t end, ew_formula formula,
                                bool whole, bool folds, int64_t columns)
{
    const ew_message *m = &n->job->message;
    const bool swaps = m->a.site == EW_AT_EDGE;
    const ew_term node = swaps ? m->b : m->a;
    const ew_term edge = swaps ? m->a : m->b;
    const ew_rows out = n->job->out;
    const int32_t *nodes = n->nodes;
    const int64_t node_step = whole || node.repeat == 1;
    const int64_t edge_step = whole || edge.repeat == 1;
    const stored *table = node.rows.data;
    const stored *restrict data = (const stored *)edge.rows.data + begin * edge.rows.stride;
    stored *restrict to = (stored *)out.data + begin * out.stride;
    for (int64_t id = begin; id < end; id++, data += edge.rows.stride, to += out.stride) {
        __builtin_prefetch(table + max64(nodes[id + EW_COLUMN_PADDING / 2], 0) * node.rows.stride);
        if (__builtin_expect(nodes[id] < 0, 0)) {
            memset(to, 0, (size_t)n->job->width * sizeof *to);
            continue;
        }
        const stored *restrict row = table + nodes[id] * node.rows.stride;
        real total = 0;
        for (int64_t j = 0; j < columns; j++) {
            const real x = widen(row[j * node_step]);
            const real y = widen(data[j * edge_step]);
            const real value = swaps && formula != EW_A_TIMES_B ? combined(formula, y, x)
                                                                : combined(formula, x, y);
            if (folds)
                total += value;
            else
                to[j] = narrow(value);
        }
        if (folds)
            *to = narrow(total);
    }
}

ALWAYS_INLINE void narrow_products(const narrow_map *n, int64_t begin, int64_t end, bool folds,
                                   int64_t columns)
{
    if (columns == 2)
        narrow_edges(n, begin, end, EW_A_TIMES_B, true, folds, 2);
    else if (columns == 3)
        narrow_edges(n, begin, end, EW_A_TIMES_B, true, folds, 3);
    else
        narrow_edges(n, begin, end, EW_A_TIMES_B, true, folds, columns);
}

static void map_narrow(const void *shared, int64_t begin, int64_t end)
{
    const narrow_map *n = shared;
    const ew_message *m = &n->job->message;
    const int64_t columns = n->job->width * m->fold;
    const bool is_product = m->formula == EW_A_TIMES_B && m->a.repeat == 1 && m->b.repeat == 1;
    if (columns == 1)
        narrow_edges(n, begin, end, m->formula, true, false, 1);
    else if (is_product && m->fold > 1)
        narrow_products(n, begin, end, true, columns);
    else if (is_product)
        narrow_products(n, begin, end, false, columns);
    else
        narrow_edges(n, begin, end, m->formula, false, m->fold > 1, columns);
}

#endif
