/* What every job gets from its call. */
#ifndef EDGEWISE_BACKEND_EXEC_H
#define EDGEWISE_BACKEND_EXEC_H

#include <edgewise/edgewise.h>

EW_BEGIN_DECLS

#define EW_REASON_BYTES 512

/* Choices that backends make from the input, forced for tests and benchmarks. 0 leaves one free. */
typedef struct ew_tuning {
    int32_t piece_edges;   /* longer rows are split; a power of two, read when a graph is built */
    int32_t wide_edge_ids; /* 1 sorts and keeps edge ids as graphs past 2^32 edges do */
    int32_t vector_bytes;  /* the widest vector load */
    int32_t tile_vectors;  /* vectors of a row that one pass over its edges covers */
    int32_t edge_slots;    /* GPU: edges side by side in a piece; -n for n in long ones alone */
    int32_t staging;       /* 1 never, 2 always: shuffle indices (GPU), prefetch and stream (CPU) */
    int32_t launch_blocks; /* GPU: the most blocks in one launch */
    int32_t partial_bytes; /* the most scratch for partial results */
    int32_t row_order;     /* GPU: 1 as numbered, 2 by length; read when a graph is built */
    int32_t pass_bytes;    /* GPU: bytes of each dot product that one launch covers */
    int32_t matmul_tile;   /* GPU: the shape of a matmul's tiles, counted from 1 */
    int32_t tensor_cores;  /* GPU: 1 never, 2 for every sum of bf16 that can use them */
    int32_t tile_rows;    /* pairs, triples or entities in a tile; for pairs, read with the types */
    int32_t pair_end;     /* 1 pairs types with destinations, 2 with sources */
    int32_t schedule;     /* 1 never, 2 always: a prepared graph's rows go by community */
    int32_t padding;      /* GPU: 1 never, 2 always: gather from a copy with aligned rows */
    int32_t panels;       /* GPU: how many a schedule is cut into, or -1 for none */
    int32_t strip_items;  /* GPU: rows and edges in a strip, or -1; read when a graph is built */
    int32_t compiling;    /* GPU: 1 never, 2 or fail: programs are compiled */
    int32_t one_launch;   /* GPU: 1 never, 2 on the emulator too: a small graph is built at once */
    int32_t small_system; /* points that are searched without an order; -1 for none */
    int32_t column_window; /* columns of a sparse product that are marked at once */
    int32_t weight_order;  /* GPU: 1 a launch puts weights in order, 2 a sum finds them itself */
    int32_t tile_turns;    /* GPU: tiles of columns that a team takes in turn, unless it stages */
} ew_tuning;

EW_API void ew_context_set_tuning(ew_context *context, const ew_tuning *tuning);

/* What the probe found out about a device. */
typedef struct ew_device_traits {
    char model[256];
    char target[64];
    char reason[EW_REASON_BYTES]; /* why kernels cannot run and what cures that, or "" */
    bool reachable;               /* allocations and copies work, even if kernels do not */
    int32_t lanes;                /* GPU: lanes in a warp. CPU: bytes in a vector */
    int32_t processors;
    int32_t image; /* NVIDIA: the architecture that the loaded code was compiled for, such as 80 */
    int64_t cache_bytes; /* of the second level: shared on a GPU, of one core on a CPU */
    int64_t memory_bytes;
    void *handle; /* the backend's own */
} ew_device_traits;

/* The kernel that a call chose. Strings are static, and unused keys NULL. */
typedef struct ew_kernel_note {
    const char *name;
    const char *variant;
    const char *keys[4];
    int32_t values[4];
} ew_kernel_note;

/* One call's view of its context. */
typedef struct ew_exec ew_exec;
struct ew_exec {
    const ew_device_traits *traits;
    int32_t device;
    int32_t threads;
    void *stream;
    void *owner; /* the driver's context that the stream belongs to; NULL for the device's usual one
                  */
    ew_tuning tuning;
    ew_kernel_note kernel;
    /* Memory for count * size bytes until the call ends. On NULL, return EW_ERROR_MEMORY. */
    void *(*scratch)(ew_exec *exec, int64_t count, size_t size);
    /* Likewise, but all zero, and a kernel that uses them leaves them all zero. */
    uint32_t *(*counters)(ew_exec *exec, int64_t count);
    /* Sets the thread's error message and returns `status`. */
    ew_status (*fail)(ew_status status, const char *format, ...)
        __attribute__((format(printf, 2, 3)));
};

/* A matrix whose rows are contiguous; `data` is NULL if the operand is absent. */
typedef struct ew_rows {
    void *data;
    int64_t stride; /* in elements */
    ew_dtype dtype;
} ew_rows;

EW_END_DECLS

#endif
