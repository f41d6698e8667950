/* Rows on the computing device, for operations that take several steps. */
#ifndef EW_RUNTIME_ROWS_H
#define EW_RUNTIME_ROWS_H

#include "runtime/call.h"

/* The dtype that sums of `dtype` are kept in. */
static inline ew_dtype dtype_of_sums(ew_dtype dtype)
{
    return dtype == EW_F64 ? EW_F64 : EW_F32;
}

static inline int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* The same rows from this row and column on. */
ew_rows rows_at(ew_rows rows, int64_t row, int64_t column);

ew_status rows_allocate(call *c, ew_dtype dtype, int64_t count, int64_t width, ew_rows *rows);
ew_status rows_copy(call *c, ew_rows to, ew_rows from, int64_t count, int64_t width);
ew_status rows_fill(call *c, ew_rows rows, int64_t count, int64_t width, int64_t value);

/* Copies a vector, converting its dtype. */
ew_status vector_copy(call *c, void *to, ew_dtype to_dtype, const void *from, ew_dtype from_dtype,
                      int64_t count);

/* Queues a copy to the host, which has it after the call's next wait. */
ew_status vector_fetch(call *c, int64_t *to, const int64_t *from, int64_t count, int64_t stride);

/* to[i] = from[ids[i]], or 0 where that is -1. */
ew_status vector_gather(call *c, void *to, const void *from, ew_dtype dtype, const void *ids,
                        ew_dtype id_dtype, int64_t count);

/* Whether call_rows would copy a table of which only `count` rows, a small part, are wanted. */
bool packing_is_wasteful(const ew_tensor *table, int64_t count);

/* As vector_gather, for some rows of a declared table with any strides. They have elements. */
ew_status rows_pick(call *c, const ew_tensor *table, const int32_t *ids, int64_t count,
                    ew_rows out);

/* Binds a declared input as rows in the dtype of its sums, which for halves is a copy. */
ew_status rows_widened(call *c, const ew_tensor *input, ew_rows *rows);

/* Rows in the dtype of sums for a declared output, and their delivery. Both ignore NULL. */
ew_status sums_begin(call *c, const ew_tensor *output, ew_rows *sums);
ew_status sums_end(call *c, const ew_tensor *output, ew_rows sums);

/* Writes zeros to a declared output, unless it is NULL. */
ew_status call_clear(call *c, const ew_tensor *output);

#endif
