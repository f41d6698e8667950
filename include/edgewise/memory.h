/* Device memory and copies, for programs that include no vendor header. */
#ifndef EDGEWISE_MEMORY_H
#define EDGEWISE_MEMORY_H

#include <edgewise/context.h>
#include <edgewise/tensor.h>

EW_BEGIN_DECLS

/* Allocates on the context's device, through its allocator. Zero bytes give NULL. */
EW_API EW_MUST_USE ew_status ew_allocate(ew_context *context, size_t bytes, void **memory);

/* Allocates a dense tensor, whose `data` goes to ew_free. */
EW_API EW_MUST_USE ew_status ew_allocate_tensor(ew_context *context, ew_dtype dtype, int32_t ndim,
                                                const int64_t *shape, ew_tensor *tensor);

/* Frees memory from a context with the same device and allocator, after the work queued on this
 * one. With the default allocator that waits for the device. NULL is ignored. */
EW_API void ew_free(ew_context *context, void *memory);

/* Copies between tensors of one shape, each on the host or on the context's device, converting
 * strides and dtype. Floats round to nearest even, and i64 saturates into i32; floats do not
 * convert to integers. A copy that involves both the host and a GPU waits. */
EW_API EW_MUST_USE ew_status ew_copy(ew_context *context, const ew_tensor *to,
                                     const ew_tensor *from);

/* Locks host memory in place so that GPUs can read it, and undoes that after the work queued on
 * this context, for which it waits. Where the CPU computes, neither does anything. */
EW_API EW_MUST_USE ew_status ew_pin(ew_context *context, void *memory, size_t bytes);
EW_API EW_MUST_USE ew_status ew_unpin(ew_context *context, void *memory);

/* Gives the scratch memory that the context has cached back to the system. Waits. */
EW_API EW_MUST_USE ew_status ew_context_trim(ew_context *context);

/* An estimate of the bytes that can still be allocated on the context's device. */
EW_API EW_MUST_USE ew_status ew_available_memory(ew_context *context, int64_t *bytes);

EW_END_DECLS

#endif
