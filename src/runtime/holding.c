#include "runtime/holding.h"

#include "runtime/error.h"
#include "runtime/lock.h"

#include <stdlib.h>

typedef struct user {
    struct user *next;
    timeline *timeline;
    capture *capture; /* or NULL */
    bool fills;
} user;

struct holding {
    holding *next; /* among the retired */
    device_record *device;
    void *owner; /* of the stream that fills it */
    memory_block *blocks;
    int64_t bytes;
    void *filled; /* an event, or NULL on the CPU and under capture */
    user *users;  /* under LOCK_SHARED until it is retired */
    atomic_bool captured;
};

static holding *retired; /* under LOCK_SHARED */

holding *holding_create(device_record *device)
{
    holding *h = calloc(1, sizeof *h);
    if (h)
        h->device = device;
    return h;
}

void *holding_adopt(holding *h, memory_block *block)
{
    block->next = h->blocks;
    h->blocks = block;
    h->bytes += (int64_t)block->bytes;
    return block->memory;
}

int64_t holding_bytes(const holding *h)
{
    return h->bytes;
}

ew_status holding_publish(holding *h, ew_exec *exec, bool capturing)
{
    const ew_stream_ops *ops = h->device->backend->stream;
    if (!ops || capturing)
        return EW_OK;
    TRY(ops->event_create(exec, &h->filled));
    return ops->event_record(exec, h->filled);
}

/* A capture that fills a holding takes its memory as it takes scratch, in the order of that stream.
 * So its replays are the allocator's business, and those of any other use are ours. */
static bool is_done(const user *u, bool wait)
{
    return (u->fills || capture_is_over(u->capture)) && timeline_done(u->timeline, wait);
}

static void forget(user *u)
{
    timeline_drop(u->timeline);
    capture_drop(u->capture);
    free(u);
}

/* Forgets the users that are closed and finished, so that short-lived contexts leave no trail. */
static void prune_users(holding *h)
{
    user *closed = NULL;
    lock(LOCK_SHARED);
    for (user **link = &h->users; *link;) {
        user *u = *link;
        if (u->timeline->open) {
            link = &u->next;
        } else {
            *link = u->next;
            u->next = closed;
            closed = u;
        }
    }
    unlock(LOCK_SHARED);
    while (closed) {
        user *u = closed;
        closed = u->next;
        if (is_done(u, false)) {
            forget(u);
            continue;
        }
        lock(LOCK_SHARED);
        u->next = h->users;
        h->users = u;
        unlock(LOCK_SHARED);
    }
}

ew_status holding_use(holding *h, timeline *t, ew_exec *exec, capture *in)
{
    const ew_stream_ops *ops = h->device->backend->stream;
    if (!ops)
        return EW_OK;
    if (in)
        atomic_store(&h->captured, true);
    lock(LOCK_SHARED);
    const user *known = h->users;
    while (known && (known->timeline != t || known->capture != in))
        known = known->next;
    unlock(LOCK_SHARED);
    if (known)
        return EW_OK;

    /* A capture cannot depend on an event from outside it, so the host waits in its place. */
    if (h->filled && in && !ops->event_done(h->filled, true))
        return FAIL(EW_ERROR_DEVICE, "%s failed while it built the graph", h->device->name);
    if (h->filled && !in)
        TRY(ops->event_precede(exec, h->filled));
    if (!in)
        prune_users(h);
    user *u = malloc(sizeof *u);
    if (!u)
        return error_host_memory();
    *u = (user){.timeline = timeline_retain(t), .capture = capture_retain(in), .fills = !h->blocks};
    if (u->fills)
        h->owner = t->owner;
    lock(LOCK_SHARED);
    u->next = h->users;
    h->users = u;
    unlock(LOCK_SHARED);
    return EW_OK;
}

static void release(holding *h, block_use use)
{
    device_visit visit;
    const bool current = visit_begin(&visit, h->device, h->owner);
    while (h->blocks) {
        memory_block *block = h->blocks;
        h->blocks = block->next;
        block_release(block, use);
    }
    while (h->users) {
        user *u = h->users;
        h->users = u->next;
        forget(u);
    }
    if (current && h->filled)
        h->device->backend->stream->event_destroy(h->filled);
    if (current)
        visit_end(&visit);
    free(h);
}

static bool users_are_done(const holding *h, bool wait)
{
    for (const user *u = h->users; u; u = u->next)
        if (!is_done(u, wait))
            return false;
    return true;
}

/* Whether stream order alone protects it: its one user is the open timeline that allocated it. */
static bool is_private(const holding *h)
{
    if (!h->blocks || !h->users || h->users->next || atomic_load(&h->captured))
        return false;
    lock(LOCK_SHARED);
    const bool open = h->users->timeline->open;
    unlock(LOCK_SHARED);
    return open && h->users->timeline == h->blocks->owner;
}

static void release_or_keep(holding *h, bool wait)
{
    if (users_are_done(h, wait)) {
        release(h, atomic_load(&h->captured) ? BLOCK_REPLAYED : BLOCK_IDLE);
    } else if (is_private(h)) {
        release(h, BLOCK_QUEUED);
    } else {
        lock(LOCK_SHARED);
        h->next = retired;
        retired = h;
        unlock(LOCK_SHARED);
    }
}

void holding_retire(holding *h)
{
    if (h)
        release_or_keep(h, false);
}

void holdings_collect(const device_record *wait_on)
{
    lock(LOCK_SHARED);
    holding *list = retired;
    retired = NULL;
    unlock(LOCK_SHARED);
    while (list) {
        holding *h = list;
        list = h->next;
        release_or_keep(h, h->device == wait_on);
    }
}
