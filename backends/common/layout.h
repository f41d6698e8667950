/* Reading a layout. */
#ifndef EW_COMMON_LAYOUT_H
#define EW_COMMON_LAYOUT_H

#include "common/portable.h"

PORTABLE_FUNCTION int64_t edge_id_at(const ew_layout *layout, int64_t position)
{
    if (!layout->edge_ids)
        return position;
    return layout->wide_edge_ids ? ((const int64_t *)layout->edge_ids)[position]
                                 : ((const uint32_t *)layout->edge_ids)[position];
}

/* The row that holds a position, if that is known to be from `low` to `high`. */
PORTABLE_FUNCTION int64_t row_between(const ew_layout *layout, int64_t position, int64_t low,
                                      int64_t high)
{
    while (low < high) {
        const int64_t middle = (low + high + 1) >> 1;
        if (layout->offsets[middle] <= position)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

/* The row that holds a position; num_rows for padding. */
PORTABLE_FUNCTION int64_t row_at(const ew_layout *layout, int64_t position)
{
    return row_between(layout, position, 0, layout->num_rows);
}

/* Among sorted columns, the first position from `begin` on whose column is at least so large, or
 * `end`. */
PORTABLE_FUNCTION int64_t first_at_least(const int32_t *columns, int64_t begin, int64_t end,
                                         int64_t column)
{
    while (begin < end) {
        const int64_t middle = (begin + end) >> 1;
        if (columns[middle] < column)
            begin = middle + 1;
        else
            end = middle;
    }
    return begin;
}

/* Its position, or -1. */
PORTABLE_FUNCTION int64_t find_column(const int32_t *columns, int64_t begin, int64_t end,
                                      int32_t column)
{
    const int64_t at = first_at_least(columns, begin, end, column);
    return at < end && columns[at] == column ? at : -1;
}

/* Writes the id of the edge at a position, or -1 for -1, as element `at` of an arg output. */
PORTABLE_FUNCTION void store_arg(const ew_layout *layout, ew_rows arg, int64_t at, int64_t position)
{
    const int64_t id = position < 0 ? -1 : edge_id_at(layout, position);
    if (arg.dtype == EW_I32)
        ((int32_t *)arg.data)[at] = (int32_t)id;
    else
        ((int64_t *)arg.data)[at] = id;
}

#endif
