/* Products with a weight for each segment. */
#ifndef EDGEWISE_BACKEND_MATMUL_H
#define EDGEWISE_BACKEND_MATMUL_H

#include <edgewise/backend/exec.h>

EW_BEGIN_DECLS

/* Position p is row ids[p], or row p without ids. Batches start batch_stride elements apart. */
typedef struct ew_listed_rows {
    ew_rows rows;
    int64_t batch_stride;
    const void *ids; /* uint32_t, or int64_t if wide */
    bool wide_ids;
} ew_listed_rows;

/* A [depth, width] matrix for each segment and batch. */
typedef struct ew_matrices {
    ew_rows rows; /* of the first matrix, or its columns if it is transposed */
    int64_t segment_stride, batch_stride;
    bool transposed;
} ew_matrices;

/* What an element of y is of its row and its column: their dot product, or minus their distance. */
typedef enum ew_measure { EW_DOT, EW_L1, EW_L2 } ew_measure;

/* For each batch and each position p of segment s, y[p] = x[p] weight[s] + bias[s]; or, as a weight
 * gradient, weight[s] = the sum over p of the outer products of x[p] and y[p]. Inputs have one
 * dtype, and the output that one or f32 beside halves. The output has elements, and depth and width
 * are below 2^31. An element of y depends on its own row and column alone, wherever they stand. */
typedef struct ew_matmul_job {
    const int64_t *offsets; /* [segments + 1] positions, or NULL for one segment of them all */
    int64_t segments, batches;
    int64_t count; /* of positions, which may go on after the last offset */
    int64_t depth, width;
    ew_listed_rows x, y;
    ew_matrices weight;
    ew_rows bias;
    bool accumulate, relu, allow_tf32;
    bool clears_rest;   /* y is 0 after the last offset, and not left alone */
    ew_measure measure; /* a distance takes f32 or f64, a transposed weight, and no other option */
} ew_matmul_job;

EW_END_DECLS

#endif
