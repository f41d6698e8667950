/* Moving tensors between the host and a GPU. No kernel runs, so it works on an unusable GPU too. */
#ifndef EW_RUNTIME_TRANSFER_H
#define EW_RUNTIME_TRANSFER_H

#include "runtime/call.h"

/* Queues a copy between two tensors of one shape and dtype, whose strides agree in sign and order.
 * The call then waits before it ends. */
ew_status transfer(call *c, const char *name, ew_tensor to, ew_tensor from);

/* Makes a stand-in in scratch for a tensor on the other side, filled if `use` has USE_READ. */
ew_status mirror_create(call *c, const char *name, const ew_tensor *tensor, int use,
                        ew_tensor *mirror);

#endif
