/* Checks and geometry of tensors. All but tensor_check expect a tensor that has passed it. */
#ifndef EW_RUNTIME_TENSOR_H
#define EW_RUNTIME_TENSOR_H

#include <edgewise/tensor.h>

/* Whether the view is well formed: present, aligned, and with sizes that do not overflow. */
ew_status tensor_check(const char *name, const ew_tensor *t);

/* The same for a shape alone. */
ew_status tensor_check_shape(const char *name, const ew_tensor *t);

/* Whether it has exactly this shape. */
ew_status tensor_expect_shape(const char *name, const ew_tensor *t, int32_t ndim,
                              const int64_t *shape);

/* Whether its first axis has the length of `what`, such as "sources of the graph". */
ew_status tensor_expect_rows(const char *name, const ew_tensor *t, int64_t rows, const char *what);

/* Whether it is a vector; of that many of `what` unless `what` is NULL. */
ew_status tensor_expect_vector(const char *name, const ew_tensor *t, int64_t length,
                               const char *what);

/* Whether it has an axis at least. */
ew_status tensor_expect_axis(const char *name, const ew_tensor *t);

ew_status tensor_expect_float(const char *name, const ew_tensor *t);

/* Whether it has an integer dtype that can hold `largest`. */
ew_status tensor_expect_integer(const char *name, const ew_tensor *t, int64_t largest);

static inline bool dtype_is_float(ew_dtype dtype)
{
    return dtype != EW_I32 && dtype != EW_I64;
}

static inline bool dtype_is_half(ew_dtype dtype)
{
    return dtype == EW_F16 || dtype == EW_BF16;
}

int64_t tensor_elements(const ew_tensor *t);

/* The elements in one row: the product of every axis but the first. */
int64_t tensor_width(const ew_tensor *t);

bool tensor_rows_are_contiguous(const ew_tensor *t);

/* Whether two indices may name one element, and whether two tensors may share a byte. Column
 * slices and other regular interleavings of one buffer are told apart. */
bool tensor_overlaps_itself(const ew_tensor *t);
bool tensors_overlap(const ew_tensor *a, const ew_tensor *b);

/* Lists the axes longer than 1 by falling size of stride, and returns how many there are. */
int32_t tensor_axes_by_stride(const ew_tensor *t, int32_t *axes);

/* Rewrites two tensors of one shape with as few axes as pair the same elements, at least one, in
 * the order of a's strides. */
void tensors_merge_axes(ew_tensor *a, ew_tensor *b);

typedef struct shape_text {
    char text[EW_MAX_DIMS * 22 + 2];
} shape_text;

shape_text shape_to_text(int32_t ndim, const int64_t *shape);

#endif
