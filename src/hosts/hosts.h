/* What the runtimes that call operators without Python share. */
#ifndef EW_HOSTS_HOSTS_H
#define EW_HOSTS_HOSTS_H

#include "runtime/error.h"

#include <edgewise/operator.h>

/* Where a runtime wants a request run. */
typedef struct venue {
    const char *backend;
    int32_t device;
    void *stream;
    int32_t threads;
    int64_t check;
} venue;

/* On a context that is kept for that device and stream. Scratch is the library's own. */
ew_status host_run(const venue *where, const ew_operator *op, const ew_request *request);

#endif
