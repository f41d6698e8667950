#include "runtime/timeline.h"

#include "runtime/error.h"
#include "runtime/lock.h"

#include <stdlib.h>

enum {
    SMALLEST_BLOCK = 512,
    CACHE_SHARE = 16, /* of the device's memory: on an H100, the scratch of a 200 M edge sort */
};

bool visit_begin(device_visit *visit, const device_record *device, void *owner)
{
    *visit = (device_visit){
        .device = device,
        .exec = {.traits = &device->traits,
                 .device = device->info.device.index,
                 .owner = owner,
                 .fail = error_set},
    };
    const ew_stream_ops *ops = device->backend->stream;
    return !ops || (!device_inherited(device) && ops->enter(&visit->exec, &visit->saved) == EW_OK);
}

void visit_end(device_visit *visit)
{
    if (visit->device->backend->stream)
        visit->device->backend->stream->leave(&visit->exec, visit->saved);
}

static ew_status create_fence(timeline *t)
{
    device_visit visit;
    if (!visit_begin(&visit, t->device, t->owner))
        return FAIL(EW_ERROR_DEVICE, "%s cannot be made current", t->device->name);
    const ew_status status = t->device->backend->stream->event_create(&visit.exec, &t->fence);
    visit_end(&visit);
    return status;
}

ew_status timeline_create(device_record *device, const ew_allocator *allocator, void *stream,
                          void *owner, timeline **out)
{
    timeline *t = malloc(sizeof *t);
    if (!t)
        return error_host_memory();
    *t = (timeline){
        .device = device, .stream = stream, .owner = owner, .references = 1, .open = true};
    if (allocator)
        t->allocator = *allocator;
    const ew_status status = device->backend->stream ? create_fence(t) : EW_OK;
    if (status != EW_OK) {
        free(t);
        return status;
    }
    *out = t;
    return EW_OK;
}

timeline *timeline_retain(timeline *t)
{
    lock(LOCK_SHARED);
    t->references++;
    unlock(LOCK_SHARED);
    return t;
}

static void give_back(const timeline *t, memory_block *block, void *stream)
{
    if (device_inherited(t->device))
        ; /* the parent's memory, which a child cannot free */
    else if (block->from.release)
        block->from.release(block->from.user, block->memory, t->device->info.device, stream);
    else
        t->device->backend->device->release(block->memory, false);
    free(block);
}

static void give_back_all(const timeline *t, memory_block *list)
{
    while (list) {
        memory_block *next = list->next;
        give_back(t, list, NULL);
        list = next;
    }
}

static memory_block *take_everything(timeline *t)
{
    lock(LOCK_SHARED);
    memory_block *list = t->cache;
    if (t->counters) {
        t->counters->next = list;
        list = t->counters;
    }
    t->cache = t->counters = NULL;
    unlock(LOCK_SHARED);
    return list;
}

void timeline_empty(timeline *t)
{
    give_back_all(t, take_everything(t));
}

bool timeline_inherit(timeline *heir, timeline *closed)
{
    lock(LOCK_SHARED);
    const bool awaits_blocks = closed->captured && closed->references > 1;
    unlock(LOCK_SHARED);
    if (awaits_blocks || heir->owner != closed->owner || !timeline_done(closed, false))
        return false;
    heir->captured |= closed->captured;
    for (memory_block *block = closed->allocator.allocate ? NULL : take_everything(closed);
         block;) {
        memory_block *next = block->next;
        block->owner = heir;
        block->next = heir->cache;
        heir->cache = block;
        block = next;
    }
    return true;
}

void timeline_drop(timeline *t)
{
    lock(LOCK_SHARED);
    const bool last = --t->references == 0;
    unlock(LOCK_SHARED);
    if (!last)
        return;
    device_visit visit;
    const bool current = visit_begin(&visit, t->device, t->owner);
    timeline_empty(t);
    if (current && t->fence)
        t->device->backend->stream->event_destroy(t->fence);
    if (current)
        visit_end(&visit);
    free(t);
}

bool timeline_done(const timeline *t, bool wait)
{
    device_visit visit;
    if (!t->fence || !visit_begin(&visit, t->device, t->owner))
        return true;
    const bool done = t->device->backend->stream->event_done(t->fence, wait);
    visit_end(&visit);
    return done;
}

void timeline_close(timeline *t)
{
    lock(LOCK_SHARED);
    t->open = false;
    unlock(LOCK_SHARED);
}

size_t timeline_cache_limit(const timeline *t)
{
    return (size_t)t->device->traits.memory_bytes / CACHE_SHARE;
}

void timeline_trim(timeline *t, size_t keep)
{
    memory_block *evicted = NULL;
    lock(LOCK_SHARED);
    for (memory_block **link = &t->cache; *link;) {
        memory_block *block = *link;
        if (block->capture || block->bytes <= keep) {
            keep -= block->capture ? 0 : block->bytes;
            link = &block->next;
        } else {
            *link = block->next;
            block->next = evicted;
            evicted = block;
        }
    }
    unlock(LOCK_SHARED);
    give_back_all(t, evicted);
}

/* The smallest cached block that fits and is at most twice too large. */
static memory_block *take_cached(timeline *t, size_t bytes, uint64_t capture)
{
    memory_block **best = NULL;
    lock(LOCK_SHARED);
    for (memory_block **link = &t->cache; *link; link = &(*link)->next) {
        const size_t size = (*link)->bytes;
        if ((*link)->capture == capture && size >= bytes && size / 2 <= bytes &&
            (!best || size < (*best)->bytes))
            best = link;
        if (best && (*best)->bytes == bytes)
            break;
    }
    memory_block *block = best ? *best : NULL;
    if (block) {
        *best = block->next;
        t->references++;
    }
    unlock(LOCK_SHARED);
    return block;
}

/* Sixteen sizes to each doubling, so that jobs of nearly one size share their blocks. */
static size_t size_class(size_t bytes)
{
    size_t step = SMALLEST_BLOCK;
    while (step * 32 <= bytes)
        step *= 2;
    return (bytes + step - 1) / step * step;
}

memory_block *block_borrow(timeline *t, void *memory, size_t bytes, uint64_t capture,
                           ew_allocator from)
{
    memory_block *block = malloc(sizeof *block);
    if (block)
        *block = (memory_block){NULL, timeline_retain(t), memory, bytes, capture, from};
    return block;
}

memory_block *block_acquire(timeline *t, size_t bytes, uint64_t capture, bool lasting)
{
    const ew_allocator *own = t->allocator.allocate && !lasting ? &t->allocator : NULL;
    bytes = bytes ? bytes : 1;
    t->captured |= capture != 0;
    if (!own) {
        bytes = size_class(bytes);
        memory_block *cached = take_cached(t, bytes, capture);
        if (cached)
            return cached;
        if (!capture)
            timeline_trim(t, timeline_cache_limit(t));
    }
    memory_block *block = malloc(sizeof *block);
    if (!block)
        return NULL;
    void *memory = own ? own->allocate(own->user, bytes, t->device->info.device, t->stream)
                       : t->device->backend->device->allocate(bytes, false);
    if (!memory) {
        free(block);
        return NULL;
    }
    *block = (memory_block){
        NULL, timeline_retain(t), memory, bytes, capture, own ? *own : (ew_allocator){0}};
    return block;
}

void block_release(memory_block *block, block_use use)
{
    timeline *t = block->owner;
    /* An idle block goes back to the system on the CPU, where that is cheap. On a GPU it would
     * wait for the whole device, which only a replay or a full cache is worth. */
    const bool caches = !block->from.release;
    bool keep = caches && (use == BLOCK_QUEUED || block->capture);
    lock(LOCK_SHARED);
    if (!keep && caches && use == BLOCK_IDLE && t->fence && t->open) {
        size_t cached = block->bytes;
        for (const memory_block *other = t->cache; other; other = other->next)
            cached += other->bytes;
        keep = cached <= timeline_cache_limit(t);
    }
    if (keep) {
        if (block->capture && use != BLOCK_QUEUED)
            block->capture = UINT64_MAX; /* other streams of its capture may use it */
        block->next = t->cache;
        t->cache = block;
    }
    unlock(LOCK_SHARED);
    if (!keep)
        give_back(t, block, use == BLOCK_QUEUED || block->capture ? t->stream : NULL);
    timeline_drop(t);
}
