/* Reading a message, and recognising the forms that have kernels of their own. */
#ifndef EW_COMMON_MESSAGE_H
#define EW_COMMON_MESSAGE_H

#include "common/convert.h"
#include "common/layout.h"

PORTABLE_FUNCTION int64_t at_site(ew_site site, int64_t row, int64_t column, int64_t id)
{
    return site == EW_AT_EDGE ? id : site == EW_AT_ROW ? row : column;
}

/* The element of its row that a term gives to a column of the message. */
PORTABLE_FUNCTION int64_t term_element(const ew_term *t, int64_t column)
{
    return t->map ? t->map[column] : t->repeat > 1 ? column / t->repeat : column;
}

PORTABLE_FUNCTION int64_t degree_of(const int64_t *offsets, int64_t node)
{
    return offsets[node + 1] - offsets[node];
}

PORTABLE_FUNCTION bool is_whole(const ew_term *t, ew_site site)
{
    return t->rows.data && t->site == site && t->repeat == 1 && !t->map;
}

/* Whether it has at most two terms and, if it has winners, 32-bit ones at this site. */
PORTABLE_FUNCTION bool is_plain(const ew_layout *layout, const ew_message *m, ew_site winners)
{
    return !m->c.rows.data && !m->members &&
           (!m->winners.rows.data ||
            (m->winners.site == winners && layout->num_edges <= INT32_MAX &&
             m->winners.rows.dtype == EW_I32 && !layout->wide_edge_ids));
}

/* The row of a column or of an edge, times a weight for each edge and head. With winners, it is a
 * sum of the rows of columns. */
typedef struct weighted_rows {
    ew_term x;
    ew_rows weights; /* `data` is NULL for ones */
    int64_t heads;
} weighted_rows;

/* Weights may be copied, so they must be few beside the columns. */
PORTABLE_FUNCTION bool as_weighted_rows(const ew_reduce_job *job, weighted_rows *form)
{
    const ew_message *m = &job->message;
    const bool weighted = m->formula == EW_A_TIMES_B;
    const bool b_weighs = !weighted || (m->b.site == EW_AT_EDGE && m->b.repeat >= m->a.repeat);
    const ew_term *w = b_weighs ? &m->b : &m->a;
    form->x = b_weighs ? m->a : m->b;
    form->weights = w->rows;
    form->heads = weighted ? job->width / w->repeat : 1;
    if (m->fold != 1 || !is_plain(job->layout, m, EW_AT_COLUMN) ||
        (!weighted && m->formula != EW_A) || form->x.rows.dtype != m->dtype ||
        (m->mean_offsets && m->mean_site != EW_AT_COLUMN))
        return false;
    if (weighted && (w->site != EW_AT_EDGE || w->map || (form->heads > 1 && w->repeat < 4)))
        return false;
    if (m->winners.rows.data)
        return is_whole(&form->x, EW_AT_COLUMN) && job->reduce == EW_REDUCE_SUM;
    return is_whole(&form->x, EW_AT_COLUMN) ||
           (is_whole(&form->x, EW_AT_EDGE) && job->layout->num_edges <= INT32_MAX);
}

/* Whether kernels can stream the weights as they are: by position, in the accumulating type. */
PORTABLE_FUNCTION bool weights_are_ready(const ew_reduce_job *job, const weighted_rows *form)
{
    return !job->message.mean_offsets &&
           (!form->weights.data || (!job->layout->edge_ids && form->weights.stride == form->heads &&
                                    dtype_bytes(form->weights.dtype) > 2));
}

/* The weight of a position and a head otherwise, with any division by a degree. */
PORTABLE_FUNCTION double weight_at(const ew_layout *layout, ew_rows weights,
                                   const int64_t *mean_offsets, int64_t position, int64_t head)
{
    const double weight = weights.data
                              ? load_element(weights.data, weights.dtype,
                                             edge_id_at(layout, position) * weights.stride + head)
                              : 1;
    if (!mean_offsets || layout->columns[position] < 0)
        return weight;
    return weight / (double)degree_of(mean_offsets, layout->columns[position]);
}

/* Dot products of the rows at an edge's two ends, one for each head. Winners are by row. */
typedef struct end_products {
    ew_rows by_column, by_row;
} end_products;

PORTABLE_FUNCTION bool as_end_products(const ew_map_job *job, end_products *form)
{
    const ew_message *m = &job->message;
    const ew_term *column = m->a.site == EW_AT_COLUMN ? &m->a : &m->b;
    const ew_term *row = m->a.site == EW_AT_COLUMN ? &m->b : &m->a;
    form->by_column = column->rows;
    form->by_row = row->rows;
    return m->formula == EW_A_TIMES_B && m->fold > 1 && is_plain(job->layout, m, EW_AT_ROW) &&
           !m->negate && is_whole(column, EW_AT_COLUMN) && is_whole(row, EW_AT_ROW) &&
           (!m->mean_offsets || m->mean_site == EW_AT_ROW);
}

#endif
