/* Between the driver of sparse products and their template. */
#ifndef EW_CPU_SPGEMM_H
#define EW_CPU_SPGEMM_H

#include "common/spgemm.h"
#include "cpu/cpu.h"

enum {
    /* Columns are marked in bytes, and so is each run of so many. */
    MARKED_RUN = 64,
    WINDOW_UNIT = MARKED_RUN * MARKED_RUN,
};

typedef struct column_bounds {
    int32_t low, high;
} column_bounds;

typedef struct patterning {
    ew_layout a, b;
    const column_bounds *bounds; /* of each row of b */
    int64_t *offsets;
    int32_t *columns; /* NULL while rows are counted */
    int64_t window;
    int64_t most_sorted; /* products of a row */
    char *scratch;       /* each thread's marks, which are zeros between rows, and then its keys */
    int64_t thread_bytes;
    int64_t most_edges;
    int64_t *edges;
} patterning;

typedef struct multiplying {
    ew_spgemm_job job;
    const void *weights; /* b's, by position */
    void *tables;        /* a real for each thread and column, at first zeros; or NULL */
} multiplying;

/* Each on a range of rows. */
typedef struct spgemm_kernels {
    range_body pattern, values;
} spgemm_kernels;

#endif
