/* A timeline is the work that one context queues on one stream, and the memory that serves it.
 *
 * Its fence is an event recorded after every call. Graphs keep the timelines that used them, so
 * that their memory is reused only once those fences have passed; nothing ever touches a stream
 * that its owner may have destroyed.
 *
 * With the default allocator, released blocks stay in the timeline's cache, where stream order
 * makes reuse safe without waiting and without the driver's memory pools. */
#ifndef EW_RUNTIME_TIMELINE_H
#define EW_RUNTIME_TIMELINE_H

#include "runtime/registry.h"

typedef struct timeline timeline;

typedef struct memory_block {
    struct memory_block *next;
    timeline *owner;
    void *memory;
    size_t bytes;
    /* The capture that allocated it, or 0. Replays use such a block, so it serves only that
     * capture again, and lasts as long as the context. */
    uint64_t capture;
    ew_allocator from; /* `release` is NULL for the device's own memory */
} memory_block;

struct timeline {
    timeline *next; /* the context's previous one */
    device_record *device;
    ew_allocator allocator; /* `allocate` is NULL for the default */
    void *stream;
    void *owner;            /* of the stream, as in ew_exec */
    void *fence;            /* NULL on the CPU */
    memory_block *counters; /* all zero between calls; holds no reference */
    bool captured;          /* it has allocated under capture */
    /* Under LOCK_SHARED: */
    memory_block *cache;
    int references;
    bool open; /* the context still queues work here */
};

/* Makes `device` current for code that runs outside a call. False if it must not be touched. */
typedef struct device_visit {
    const device_record *device;
    ew_exec exec;
    void *saved;
} device_visit;

bool visit_begin(device_visit *visit, const device_record *device, void *owner);
void visit_end(device_visit *visit);

ew_status timeline_create(device_record *device, const ew_allocator *allocator, void *stream,
                          void *owner, timeline **out);
timeline *timeline_retain(timeline *t);
void timeline_drop(timeline *t);

/* Whether the fence has passed. */
bool timeline_done(const timeline *t, bool wait);

/* Says that no more work will be queued on it. */
void timeline_close(timeline *t);

/* Moves the cache of a closed timeline to a fresh one, since freeing it would wait for the device
 * and take memory from under captures. False if it is too early for that. */
bool timeline_inherit(timeline *heir, timeline *closed);

/* The rest need the device to be current. */

/* A block of at least `bytes` that holds a reference to the timeline, or NULL. A `lasting` one is
 * the device's own and is cached, since a framework's pool may forbid memory that outlives a call.
 */
memory_block *block_acquire(timeline *t, size_t bytes, uint64_t capture, bool lasting);

/* The same for memory that `from` has handed out already. */
memory_block *block_borrow(timeline *t, void *memory, size_t bytes, uint64_t capture,
                           ew_allocator from);

typedef enum block_use {
    BLOCK_QUEUED,   /* only work on its own timeline may still use it */
    BLOCK_IDLE,     /* nothing uses it */
    BLOCK_REPLAYED, /* nothing uses it but, perhaps, a replay in flight */
} block_use;

void block_release(memory_block *block, block_use use);

/* Frees cached blocks until `keep` bytes at most are left. That may wait for the device. */
void timeline_trim(timeline *t, size_t keep);

/* Frees all that a finished timeline has cached, for captures too. */
void timeline_empty(timeline *t);

/* What a cache keeps when it is trimmed in passing. */
size_t timeline_cache_limit(const timeline *t);

#endif
