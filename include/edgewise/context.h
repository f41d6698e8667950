/* Contexts: where work runs. A context is used by one thread at a time. */
#ifndef EDGEWISE_CONTEXT_H
#define EDGEWISE_CONTEXT_H

#include <edgewise/device.h>

EW_BEGIN_DECLS

typedef struct ew_context ew_context;

/* A source of memory on the context's device, for scratch, graphs and ew_allocate.
 *
 * `allocate` returns memory aligned to 64 bytes and ready for work on `stream`, or NULL. `release`
 * may get memory that work queued on `stream` still uses, and must order any reuse after that
 * work, as PyTorch's allocator and cudaFreeAsync do. For a graph's memory it may be called on any
 * thread, and until every context and graph that used the allocator has been freed. */
typedef struct ew_allocator {
    void *(*allocate)(void *user, size_t bytes, ew_device device, void *stream);
    void (*release)(void *user, void *memory, ew_device device, void *stream);
    void *user;
} ew_allocator;

/* What happens to a bad index or offset. */
typedef enum ew_check {
    /* The call that got it fails, which on a GPU waits once. Under stream capture, as if late. */
    EW_CHECK_IMMEDIATE = 0,
    /* Nothing waits. The element is skipped, and only ew_synchronize reports it. */
    EW_CHECK_DEFERRED = 1,
    /* Nothing waits. The call's outputs are spoiled: floats are NaN, and integers -2. So are those
     * of any call on a graph or an index that was made from it. Once that work has run, the next
     * operation or ew_synchronize on the device fails, with any context; ew_copy and the functions
     * of memory.h go on working. On the CPU, as if immediate. */
    EW_CHECK_LATE = 2
} ew_check;

/* What happens when a GPU is present but cannot run this build's kernels. */
typedef enum ew_fallback {
    EW_FALLBACK_DEFAULT = 0, /* as EDGEWISE_FALLBACK says, else EW_FALLBACK_HOST */
    EW_FALLBACK_HOST = 1,    /* compute on the CPU, and warn once */
    EW_FALLBACK_ERROR = 2    /* ew_context_create fails with EW_ERROR_DEVICE */
} ew_fallback;

typedef struct ew_context_args {
    size_t size;
    const char *device;            /* "auto" (or NULL), "cpu", "cuda", "cuda:1", "hip:0" */
    void *stream;                  /* a cudaStream_t or hipStream_t; NULL is the default stream */
    const ew_allocator *allocator; /* copied; NULL is a cache over the device's own allocator */
    int32_t threads;               /* CPU threads; 0 follows OpenMP at each call */
    ew_check check;
    ew_fallback fallback;
    /* Nonzero if the caller can bring the device's tensors to the host itself. If the library
     * cannot even copy them, that is then a fallback too, and the context is on the CPU. */
    int32_t can_stage;
} ew_context_args;

#define EW_CONTEXT_ARGS_INIT \
    {sizeof(ew_context_args), NULL, NULL, NULL, 0, EW_CHECK_IMMEDIATE, EW_FALLBACK_DEFAULT, 0}

/* Makes a context; `args` may be NULL. "auto" is EDGEWISE_DEVICE if that is set, else the first
 * usable GPU, else the CPU. Fails with EW_ERROR_DEVICE if a named device does not exist. */
EW_API EW_MUST_USE ew_status ew_context_create(const ew_context_args *args, ew_context **context);

/* Waits for the context's work and frees it. Work captured with it must not be replayed later. */
EW_API void ew_context_free(ew_context *context);

/* The device that the context's tensors and graphs live on, and its name, such as "cuda:0". */
EW_API ew_device ew_context_device(const ew_context *context);
EW_API const char *ew_context_device_name(const ew_context *context);

/* Why work meant for a GPU runs on the CPU, and the cure; NULL if it does not. */
EW_API const char *ew_context_fallback(const ew_context *context);

/* The kernel that the latest operation chose, for people to read. Valid until the next call. */
EW_API const char *ew_context_last_kernel(ew_context *context);

/* Later work goes to `stream`. It is not ordered after work on the previous one. Never waits.
 *
 * Here and in ew_context_create, a stream may be of a CUDA context of the caller's own; the default
 * stream is that of the current one, if that is on this device. Free all that was made on it before
 * destroying that CUDA context. */
EW_API EW_MUST_USE ew_status ew_context_set_stream(ew_context *context, void *stream);
EW_API EW_MUST_USE ew_status ew_context_set_threads(ew_context *context, int32_t threads);
EW_API EW_MUST_USE ew_status ew_context_set_check(ew_context *context, ew_check check);

/* Waits for the context's stream. Returns EW_ERROR_INDEX, once, for the first bad index or offset
 * that deferred or late checks have met since the last report. An error under stream capture. */
EW_API EW_MUST_USE ew_status ew_synchronize(ew_context *context);

/* That report alone, for callers who have waited in their own way, such as for a replay on another
 * stream. It does not wait, and does not touch the context's stream. */
EW_API EW_MUST_USE ew_status ew_take_deferred_fault(ew_context *context);

EW_END_DECLS

#endif
