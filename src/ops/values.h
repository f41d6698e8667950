/* Declaring and binding the tensors of operations that multiply by weights. */
#ifndef EW_OPS_VALUES_H
#define EW_OPS_VALUES_H

#include "runtime/call.h"

/* Declares a tensor of floats with this many axes, which are called `axes` in messages, and of the
 * dtype of `like` if that is not NULL. */
ew_status declare_values(call *c, const char *name, const ew_tensor *t, int use, int32_t ndim,
                         const char *axes, const ew_tensor *like);

/* The same with exactly this shape. NULL passes if `use` allows it. */
ew_status declare_shaped(call *c, const char *name, const ew_tensor *t, int use, int32_t ndim,
                         const int64_t *shape, const ew_tensor *like);

/* Whether kernels serve matrices with these sides. */
ew_status check_sides(int64_t depth, int64_t width);

/* Binds a declared [K, M], [R, K, M] or [R, B, K, M]. An output is never transposed. */
ew_status bind_matrices(call *c, const ew_tensor *t, bool is_output, ew_matrices *m);

/* The same matrices, each transposed. */
static inline ew_matrices flipped(ew_matrices m)
{
    m.transposed = !m.transposed;
    return m;
}

#endif
