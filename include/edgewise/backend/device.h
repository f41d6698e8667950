/* Devices, their memory and their streams. */
#ifndef EDGEWISE_BACKEND_DEVICE_H
#define EDGEWISE_BACKEND_DEVICE_H

#include <edgewise/backend/check.h>

EW_BEGIN_DECLS

/* A block of `height` runs of `bytes`, between the host and the device. */
typedef struct ew_transfer {
    void *to;
    const void *from;
    size_t to_pitch;
    size_t from_pitch;
    size_t bytes;
    size_t height;
    bool to_device;
} ew_transfer;

/* Devices and their memory. All of these are safe while a stream is being captured. */
typedef struct ew_device_ops {
    /* Returns the number of devices. If none, writes why, and sets *broken if there seems to be
     * hardware that the user would expect to work. */
    int32_t (*count)(char *reason, bool *broken);
    /* Fills zeroed traits by running a kernel, on that device alone. Waits. */
    void (*probe)(int32_t device, ew_device_traits *traits);
    /* NULL when out of memory. Mapped memory is host memory that kernels can write. */
    void *(*allocate)(size_t bytes, bool mapped);
    void (*release)(void *memory, bool mapped); /* after all work on the device; may wait */
    int64_t (*available)(void);
    ew_status (*zero)(ew_exec *exec, void *memory, size_t bytes);
} ew_device_ops;

/* Only for backends whose work is asynchronous; the CPU has none. */
typedef struct ew_stream_ops {
    /* What exec->owner is to be for a stream that the caller has just given. */
    void *(*owner_of)(const ew_exec *exec);
    /* Makes the device current, and `leave` restores the thread exactly. */
    ew_status (*enter)(ew_exec *exec, void **saved);
    void (*leave)(ew_exec *exec, void *saved);
    /* Gives a number that identifies the capture in progress, or 0. */
    ew_status (*capture_id)(ew_exec *exec, uint64_t *id);
    /* Has `ended` called, on any thread, once nothing can replay the capture in progress any more.
     * False if the runtime cannot tell. */
    bool (*watch_capture)(ew_exec *exec, void (*ended)(void *user), void *user);
    ew_status (*synchronize)(ew_exec *exec);
    /* The host's side must stay valid until the stream has been synchronized. */
    ew_status (*transfer)(ew_exec *exec, const ew_transfer *transfer);
    /* Whether a stream handle names another stream on each thread. */
    bool (*is_per_thread)(void *stream);
    /* An event may be used after its stream has been destroyed, and while that one captures. */
    ew_status (*event_create)(ew_exec *exec, void **event);
    void (*event_destroy)(void *event);
    ew_status (*event_record)(ew_exec *exec, void *event);
    ew_status (*event_precede)(ew_exec *exec, void *event); /* later work on the stream waits */
    bool (*event_done)(void *event, bool wait);             /* false too if the device has failed */
    /* Pins host memory for every device, or for 0 bytes unpins it. */
    ew_status (*pin)(ew_exec *exec, void *memory, size_t bytes);
    /* Where kernels find a byte of the host's memory, or NULL if it is not pinned. */
    void *(*device_address)(void *host);
    ew_status (*spoil)(ew_exec *exec, const ew_spoil_job *job);
} ew_stream_ops;

EW_END_DECLS

#endif
