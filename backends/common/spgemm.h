/* Finding the entries of a sparse product. */
#ifndef EW_COMMON_SPGEMM_H
#define EW_COMMON_SPGEMM_H

#include "common/layout.h"

/* The first position from `begin` on whose column is at least so large, or `end`. */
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

#endif
