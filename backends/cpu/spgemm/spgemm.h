/* Between the driver of sparse products and their template. */
#ifndef EW_CPU_SPGEMM_H
#define EW_CPU_SPGEMM_H

#include "cpu/cpu.h"

enum {
    /* Columns are marked in bytes, and so is each run of so many. */
    MARKED_RUN = 64,
    WINDOW_UNIT = MARKED_RUN * MARKED_RUN,
    /* Entries of b that are read at once, past the end of a row too. */
    STRIDE = 16,
};

typedef struct column_bounds {
    int32_t low, high;
} column_bounds;

typedef struct patterning {
    ew_layout a, b;
    column_bounds *bounds; /* of each row of b */
    uint64_t *packed;      /* its dense rows as bits, at half their offsets */
    int64_t *offsets;
    int32_t *columns; /* NULL while rows are counted */
    int64_t window;
    int64_t most_sorted; /* products of a row */
    char *scratch;       /* each thread's; its marks are zeros between rows */
    int64_t thread_bytes;
    int64_t most_edges;
    int64_t *edges;
} patterning;

/* Of a row of b, or 0 if it is not dense enough. */
static inline int64_t packed_words(const patterning *p, int64_t row)
{
    const int64_t length = p->b.offsets[row + 1] - p->b.offsets[row];
    const int64_t words = p->bounds[row].high / MARKED_RUN - p->bounds[row].low / MARKED_RUN + 1;
    return length > STRIDE && words <= length / 2 ? words : 0;
}

typedef struct multiplying {
    ew_spgemm_job job;
    const void *weights; /* b's, by position, and a stride of zeros */
    void *tables;        /* a real for each thread and column, at first zeros; or NULL */
} multiplying;

/* Each on a range of rows. */
typedef struct spgemm_kernels {
    range_body pattern, values;
} spgemm_kernels;

#endif
