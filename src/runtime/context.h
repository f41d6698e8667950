/* The inside of a context. */
#ifndef EW_RUNTIME_CONTEXT_H
#define EW_RUNTIME_CONTEXT_H

#include "runtime/capture.h"
#include "runtime/timeline.h"

#include <pthread.h>

enum { REPORTED_ORDERS = 64 };

/* What checks write and the host reads. For a GPU it is mapped memory. */
typedef struct check_report {
    ew_fault immediate;
    ew_fault deferred;
    ew_fault late;
    int32_t unsorted[REPORTED_ORDERS]; /* for each graph of a call */
    int32_t done;                      /* the checks of a small build have reported */
    int64_t count;
    ew_sample_report sample;
    ew_row_counts rows;
} check_report;

struct ew_context {
    device_record *device;  /* where the caller's tensors and graphs live */
    device_record *compute; /* where kernels run: the same, or the CPU in a fallback */
    device_record *gpu;     /* the GPU that `stream` belongs to, or NULL */
    const char *fallback;
    ew_allocator allocator; /* for `device` */
    void *stream;
    void *owner; /* of the stream, as in ew_exec */
    int32_t threads;
    ew_check check;
    ew_tuning tuning;
    int64_t own_scratch; /* see ew_context_keep_scratch */
    timeline
        *timeline;    /* on `compute`; behind it, those of earlier streams that are still needed */
    pthread_t thread; /* that last queued work */
    check_report *report; /* made on first need */
    capture *captures;
    bool is_watched; /* by its device, for late faults */
    ew_context *next_watched;
    ew_kernel_note kernel;
    char kernel_text[160];
};

/* Starts a new timeline if the stream's handle means another stream on this thread. */
ew_status context_follow_thread(ew_context *context);

/* Fails, once, if a late check on the device has found a fault. */
ew_status late_report(device_record *device);

/* Whether the thread's latest error is such a report. */
bool error_is_late(void);

/* Leaves any such fault of a context that is being freed to its device. */
void late_unwatch(ew_context *context);

#endif
