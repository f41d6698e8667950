/* Tensors for tests: laid out in awkward ways, poisoned, and set between guard regions. */
#ifndef TESTS_ARRAY_H
#define TESTS_ARRAY_H

#include "reference/reference.h"
#include "support/harness.h"

typedef enum arrangement {
    DENSE,
    SHIFTED,    /* starts one element into its allocation */
    PADDED,     /* rows have a gap that keeps their alignment */
    SPACED,     /* every other element */
    TRANSPOSED, /* the first axis is the fastest */
    REVERSED,   /* the first and the last axis run backwards */
    WRITABLE_ARRANGEMENTS,
    REPEATED = WRITABLE_ARRANGEMENTS, /* the first axis has stride 0 */
    ARRANGEMENTS
} arrangement;

typedef struct array {
    ew_tensor tensor;
    ew_context *context;
    int64_t count;
    double *values;  /* row-major; what array_upload sends and array_download fetches */
    ew_tensor whole; /* the allocation, guards included, as i32 */
    int64_t origin;  /* of the tensor's data within it, in elements */
} array;

/* ndim and shape. */
#define SHAPE(...)                                                                   \
    (int32_t)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (const int64_t[]) \
    {                                                                                \
        __VA_ARGS__                                                                  \
    }

/* A count and an array of doubles. */
#define VALUES(...)                                                               \
    (int64_t)(sizeof((double[]){__VA_ARGS__}) / sizeof(double)), (const double[]) \
    {                                                                             \
        __VA_ARGS__                                                               \
    }

/* All poison. */
array *array_new(ew_context *context, ew_dtype dtype, arrangement how, int32_t ndim,
                 const int64_t *shape);

/* A dense vector, or a matrix with rows of `width`, of these values. */
array *array_of(ew_context *context, ew_dtype dtype, int64_t count, const double *values);
array *matrix_of(ew_context *context, ew_dtype dtype, int64_t width, int64_t count,
                 const double *values);
array *array_of_indices(ew_context *context, ew_dtype dtype, arrangement how, int64_t count,
                        const int64_t *indices);

typedef enum flavour {
    SMOOTH,  /* uniform in (-1, 1) */
    COARSE,  /* small integers: exact sums, and many ties */
    EXTREME, /* those, with some infinities and NaNs */
    FLAVOURS
} flavour;

/* Fills with random values and uploads. */
array *array_randomize(array *a, flavour taste);

/* Rounds the values to the dtype and sends them, with poison everywhere else. */
array *array_upload(array *a);
void array_poison(const array *a);

/* Fetches the values, and fails if anything around or between them has changed. */
const double *array_download(array *a);

/* Downloads and compares. With `slack`, allows that plus one rounding to the array's dtype. */
#define EXPECT_CLOSE(a, wanted, slack) \
    array_expect(__FILE__, __LINE__, a, (a)->count, wanted, slack)
#define EXPECT_EQUAL(a, wanted) EXPECT_CLOSE(a, wanted, NULL)
#define EXPECT_VALUES(a, ...) array_expect(__FILE__, __LINE__, a, VALUES(__VA_ARGS__), NULL)
void array_expect(const char *file, int line, array *a, int64_t count, const double *wanted,
                  const double *slack);

extern const ew_dtype float_dtypes[4];
extern const ew_dtype index_dtypes[2];

#endif
