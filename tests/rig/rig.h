/* What a program that uses a vendor's runtime itself would do around Edgewise: streams, captures
 * and the current device. It is a module for each backend, with a runtime of its own. Any failure
 * aborts. */
#ifndef TESTS_RIG_H
#define TESTS_RIG_H

#include <edgewise/base.h>

EW_BEGIN_DECLS

typedef struct rig_gate rig_gate;

typedef struct test_rig {
    void (*set_device)(int device);
    /* Identifies the thread's current device and context, without changing them. */
    uintptr_t (*thread_state)(void);
    /* Whether the process has set anything up on a device; -1 if the vendor cannot tell. */
    int (*device_is_set_up)(int device);

    void *(*stream_create)(void); /* non-blocking, on the current device */
    void (*stream_destroy)(void *stream);
    void *(*per_thread_stream)(void);
    void (*copy)(void *to, const void *from, size_t bytes, void *stream);

    /* Later work on `stream` waits for that on `other`, and joins its capture if there is one. */
    void (*follow)(void *stream, void *other);

    /* Makes a context of the program's own on device 0 current, with any stream made until `leave`,
     * which returns the thread to what it was. NULL where there are no such contexts. */
    void *(*own_context_enter)(void);
    void (*own_context_leave)(void);
    void (*own_context_destroy)(void *context);

    /* Queues work that takes a few milliseconds. */
    void (*delay)(void *stream);
    /* Holds a stream until the gate is opened, or for some seconds. Opening returns whether it
     * held, which means that nobody waited for it. */
    rig_gate *(*gate_close)(void *stream);
    bool (*gate_open)(rig_gate *gate);
    /* False under tools, such as compute-sanitizer, that run one kernel at a time. */
    bool (*gates_hold)(void);

    void (*capture_begin)(void *stream);
    void *(*capture_end)(void *stream); /* NULL if the capture was spoiled */
    void (*replay)(void *captured, void *stream);
    void (*capture_free)(void *captured);

    /* Emulator only, else NULL: makes the runtime's allocations fail after so many; -1 for never.
     */
    void (*fail_allocations_after)(int64_t count);
} test_rig;

EW_API const test_rig *test_rig_table(void);

EW_END_DECLS

#endif
