/* Tensors: plain views that own nothing. */
#ifndef EDGEWISE_TENSOR_H
#define EDGEWISE_TENSOR_H

#include <edgewise/device.h>

EW_BEGIN_DECLS

#define EW_MAX_DIMS 8

typedef enum ew_dtype {
    EW_F32 = 1,
    EW_F64 = 2,
    EW_F16 = 3,
    EW_BF16 = 4,
    EW_I32 = 5,
    EW_I64 = 6
} ew_dtype;

/* Element (i, j, ...) is at data + i * strides[0] + j * strides[1] + ..., counted in elements.
 * Strides may be negative, and zero in an input. `data` is aligned to the element size, and may
 * be NULL when there are no elements. */
typedef struct ew_tensor {
    void *data;
    ew_device device;
    ew_dtype dtype;
    int32_t ndim;
    int64_t shape[EW_MAX_DIMS];
    int64_t strides[EW_MAX_DIMS];
} ew_tensor;

/* The size of one element in bytes; 0 for a value that is no dtype. */
EW_API size_t ew_dtype_size(ew_dtype dtype);

/* "f32", "bf16", "i64" and so on. */
EW_API const char *ew_dtype_name(ew_dtype dtype);

/* A dense row-major view. These three check nothing: the call that gets the view does. */
EW_API ew_tensor ew_dense(const void *data, ew_device device, ew_dtype dtype, int32_t ndim,
                          const int64_t *shape);
EW_API ew_tensor ew_vector(const void *data, ew_device device, ew_dtype dtype, int64_t length);
EW_API ew_tensor ew_matrix(const void *data, ew_device device, ew_dtype dtype, int64_t rows,
                           int64_t columns);

EW_END_DECLS

#endif
