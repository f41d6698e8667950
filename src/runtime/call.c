/* The frame of a call: its device, its stream and its memory. */
#include "runtime/call.h"

#include "runtime/log.h"

#include <inttypes.h>
#include <string.h>

enum { AMPLE_COUNTERS = 1 << 16 };

static ew_status acquire(call *c, int64_t count, size_t size, bool lasting, memory_block **block)
{
    int64_t bytes = 0;
    if (count < 0 || __builtin_mul_overflow(count, size, &bytes) || bytes > INT64_MAX / 2)
        return FAIL(EW_ERROR_MEMORY, "%" PRId64 " elements of %zu bytes overflow any memory", count,
                    size);
    timeline *t = c->context->timeline;
    const uint64_t capture_id = t->fence ? c->capture : 0;
    *block = block_acquire(t, (size_t)bytes, capture_id, lasting);
    if (!*block && !capture_id) {
        holdings_collect(t->device);
        timeline_trim(t, 0);
        *block = block_acquire(t, (size_t)bytes, capture_id, lasting);
    }
    if (!*block)
        return FAIL(EW_ERROR_MEMORY, "out of memory on %s: %" PRId64 " more bytes are needed",
                    t->device->name, bytes);
    return EW_OK;
}

ew_status call_acquire(call *c, int64_t count, size_t size, memory_block **block)
{
    return acquire(c, count, size, false, block);
}

ew_status call_allocate(call *c, holding *keeper, int64_t count, size_t size, void *pointer_out)
{
    memory_block *block = NULL;
    TRY(call_acquire(c, count, size, &block));
    if (keeper) {
        holding_adopt(keeper, block);
    } else {
        block->next = c->scratch;
        c->scratch = block;
    }
    memcpy(pointer_out, (const void *)&block->memory, sizeof block->memory);
    return EW_OK;
}

ew_status call_use(call *c, holding *h)
{
    if (!h)
        return EW_OK;
    capture *in = NULL;
    if (c->capture && c->backend->stream) {
        in = capture_find(&c->context->captures, c->backend->stream, &c->exec, c->capture);
        if (!in)
            return error_host_memory();
    }
    return holding_use(h, c->context->timeline, &c->exec, in);
}

void call_release_to(call *c, const memory_block *mark)
{
    while (c->scratch != mark) {
        memory_block *block = c->scratch;
        c->scratch = block->next;
        block_release(block, BLOCK_QUEUED);
    }
}

static void *exec_scratch(ew_exec *exec, int64_t count, size_t size)
{
    call *c = (call *)exec;
    const bool is_own =
        !c->capture && count <= c->context->own_scratch / (int64_t)(size ? size : 1);
    memory_block *block = NULL;
    if ((!is_own || !c->context->own_scratch || acquire(c, count, size, true, &block) != EW_OK) &&
        call_acquire(c, count, size, &block) != EW_OK)
        return NULL;
    block->next = c->scratch;
    c->scratch = block;
    return block->memory;
}

/* Counters stay with the timeline, which saves a launch to zero them in every call. A capture gets
 * its own, because its replays are not ordered with the timeline. */
static uint32_t *exec_counters(ew_exec *exec, int64_t count)
{
    call *c = (call *)exec;
    timeline *t = c->context->timeline;
    if (!c->capture && t->counters && t->counters->bytes / sizeof(uint32_t) >= (size_t)count)
        return t->counters->memory;
    /* Replacing lasting memory may wait for the device, so it starts ample and doubles. */
    const int64_t room = c->capture ? count : count < AMPLE_COUNTERS ? AMPLE_COUNTERS : 2 * count;
    memory_block *block = NULL;
    if (acquire(c, room, sizeof(uint32_t), !c->capture, &block) != EW_OK)
        return NULL;
    block->next = c->scratch;
    c->scratch = block;
    uint32_t *counters = block->memory;
    if (c->backend->device->zero(exec, counters, block->bytes) != EW_OK)
        return NULL;
    if (c->capture)
        return counters;
    /* The new block and the outgrown one swap places, and with them the timeline's reference. */
    memory_block *outgrown = t->counters;
    t->counters = c->scratch;
    c->scratch = c->scratch->next;
    if (outgrown) {
        outgrown->next = c->scratch;
        c->scratch = outgrown;
    } else {
        timeline_drop(t);
    }
    return counters;
}

ew_status call_enter_gpu(call *c)
{
    if (c->on_gpu)
        return EW_OK;
    const device_record *gpu = c->context->gpu;
    if (device_inherited(gpu))
        return FAIL(EW_ERROR_DEVICE,
                    "%s was in use before this process was forked, and a child cannot share it; "
                    "make a context on the CPU",
                    gpu->name);
    if (!visit_begin(&c->gpu, gpu, c->context->owner))
        return EW_ERROR_DEVICE;
    c->on_gpu = true;
    c->gpu.exec.stream = c->context->stream;
    return gpu->backend->stream->capture_id(&c->gpu.exec, &c->capture);
}

ew_status call_open(call *c, ew_context *context, const char *name)
{
    memset(c, 0, offsetof(call, operands));
    c->operands = c->usual_operands;
    c->operand_room = CALL_MAX_OPERANDS;
    c->name = name;
    if (!context)
        return error_null("context");
    c->context = context;
    c->backend = context->compute->backend;
    c->exec = (ew_exec){.traits = &context->compute->traits,
                        .device = context->compute->info.device.index,
                        .threads = context->threads,
                        .stream = context->stream,
                        .owner = context->owner,
                        .tuning = context->tuning,
                        .scratch = exec_scratch,
                        .counters = exec_counters,
                        .fail = error_set};
    if (context->device != context->gpu)
        return EW_OK;
    TRY(call_enter_gpu(c));
    return context_follow_thread(context);
}

ew_status call_begin(call *c, ew_context *context, const char *name)
{
    TRY(call_open(c, context, name));
    c->reports_late = true;
    return late_report(context->compute);
}

ew_status call_may_wait(const call *c, const char *what)
{
    if (!c->capture)
        return EW_OK;
    return FAIL(EW_ERROR_UNSUPPORTED, "%s has to wait for the stream, which is being captured",
                what);
}

ew_status call_wait(call *c)
{
    if (!c->on_gpu)
        return EW_OK;
    TRY(call_may_wait(c, "this call"));
    c->owes_wait = false;
    c->has_waited = true;
    return c->gpu.device->backend->stream->synchronize(&c->gpu.exec);
}

static ew_status record_fence(call *c)
{
    void *fence = c->context->timeline->fence;
    if (!fence || !c->on_gpu || c->capture)
        return EW_OK;
    return c->backend->stream->event_record(&c->exec, fence);
}

void call_abandon(call *c, holding *h)
{
    record_fence(c);
    holding_retire(h);
}

/* Runs every step of closing a call, and keeps the first error. */
static ew_status finish(call *c, ew_status status)
{
    /* A call that failed between a check and its verdict must not leave a fault to the next. */
    if (c->unread_checks) {
        call_wait(c);
        c->context->report->immediate.kind = EW_FAULT_NONE;
    }
    if (status == EW_OK)
        status = call_write_back(c);
    if (c->owes_wait) {
        const ew_status waited = call_wait(c);
        status = status == EW_OK ? waited : status;
    }
    if (status == EW_OK && c->has_waited && c->reports_late)
        status = late_report(c->context->compute);
    const ew_status recorded = record_fence(c);
    call_release_to(c, NULL);
    if (c->own_verdicts)
        block_release(c->own_verdicts, BLOCK_QUEUED);
    timeline *t = c->context->timeline;
    if (c->has_waited || !t->fence)
        timeline_trim(t, timeline_cache_limit(t));
    if (c->on_gpu)
        visit_end(&c->gpu);
    return status == EW_OK ? recorded : status;
}

ew_status call_end(call *c, ew_status status)
{
    if (c->context)
        status = finish(c, status);
    if (status == EW_OK && c->context && c->exec.kernel.name) {
        c->context->kernel = c->exec.kernel;
        if (log_enabled(EW_LOG_DEBUG))
            log_message(EW_LOG_DEBUG, "%s on %s: %s", c->name, c->context->compute->name,
                        ew_context_last_kernel(c->context));
    }
    return error_prefix(status, c->name);
}
