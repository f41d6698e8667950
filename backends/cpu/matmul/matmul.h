/* Between the matmul's driver and its template. */
#ifndef EW_CPU_MATMUL_H
#define EW_CPU_MATMUL_H

#include "common/matmul.h"
#include "cpu/kernels.h"
#include "cpu/tuning.h"

enum { BLOCK_ROWS = 1 << BLOCK_ROWS_LOG2 };

/* Rows of a matrix: row r is that of position first + r, from `rows.data` on. */
typedef struct window {
    ew_rows rows;
    const void *ids;
    int64_t first;
    bool wide_ids;
} window;

/* out [rows, columns] = left [rows, depth] times right [depth, columns], within the BLOCK sizes but
 * for the depth. In a weight gradient, the rows of `left` run along the depth. */
typedef struct block_product {
    window left, right, out;
    ew_rows bias;
    int64_t rows, columns, depth;
    bool left_transposed, right_transposed, accumulate, relu;
    ew_measure measure;
} block_product;

/* One thread's reals. */
typedef struct workspace {
    void *left;       /* [rows, BLOCK_DEPTH] */
    void *right;      /* [BLOCK_DEPTH, columns], in slivers */
    void *sums;       /* [rows, BLOCK_COLUMNS], if the depth is more than a block */
    const void *held; /* the weight that `right` holds whole, or NULL */
    int64_t held_columns;
} workspace;

typedef struct matmul_kernels {
    void (*multiply)(const block_product *p, workspace *w);
    /* Adds up `count` rows of partial results, `pitch` reals apart, into a row of `out`. */
    void (*merge)(const void *partials, int64_t count, int64_t pitch, int64_t width, ew_rows out,
                  bool accumulate);
} matmul_kernels;

#endif
