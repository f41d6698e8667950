/* The inside of a context. */
#ifndef EW_RUNTIME_CONTEXT_H
#define EW_RUNTIME_CONTEXT_H

#include "runtime/timeline.h"

#include <pthread.h>

/* What checks write and the host reads. For a GPU it is mapped memory. */
typedef struct check_report {
    ew_fault immediate;
    ew_fault deferred;
    int32_t unsorted;
    int64_t count;
    ew_sample_report sample;
} check_report;

struct ew_context {
    device_record *device;  /* where the caller's tensors and graphs live */
    device_record *compute; /* where kernels run: the same, or the CPU in a fallback */
    device_record *gpu;     /* the GPU that `stream` belongs to, or NULL */
    const char *fallback;
    ew_allocator allocator; /* for `device` */
    void *stream;
    int32_t threads;
    ew_check check;
    ew_tuning tuning;
    timeline
        *timeline;    /* on `compute`; behind it, those of earlier streams that are still needed */
    pthread_t thread; /* that last queued work */
    check_report *report; /* made on first need */
    ew_kernel_note kernel;
    char kernel_text[160];
};

/* Starts a new timeline if the stream's handle means another stream on this thread. */
ew_status context_follow_thread(ew_context *context);

#endif
