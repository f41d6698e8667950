#include "runtime/context.h"

#include "runtime/error.h"
#include "runtime/holding.h"
#include "runtime/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

/* OpenMP ends the process when it cannot start a thread. */
enum { MAX_THREADS = 1024 };

static ew_status check_threads(int32_t threads)
{
    if (threads >= 0 && threads <= MAX_THREADS)
        return EW_OK;
    return FAIL(EW_ERROR_ARGUMENT, "threads is %d, but must be 0 to %d", threads, MAX_THREADS);
}

static ew_status check_mode(ew_check check)
{
    if ((unsigned)check <= EW_CHECK_LATE)
        return EW_OK;
    return FAIL(EW_ERROR_ARGUMENT, "check is %d, which is no ew_check", (int)check);
}

static ew_status resolve_fallback(ew_fallback *fallback)
{
    if ((unsigned)*fallback > EW_FALLBACK_ERROR)
        return FAIL(EW_ERROR_ARGUMENT, "fallback is %d, which is no ew_fallback", (int)*fallback);
    const char *text = getenv("EDGEWISE_FALLBACK");
    if (*fallback != EW_FALLBACK_DEFAULT || !text || !*text || strcasecmp(text, "host") == 0)
        return EW_OK;
    if (strcasecmp(text, "error") != 0)
        return FAIL(EW_ERROR_ARGUMENT, "EDGEWISE_FALLBACK is '%s', but must be host or error",
                    text);
    *fallback = EW_FALLBACK_ERROR;
    return EW_OK;
}

static void *owner_of(const ew_context *c, void *stream)
{
    if (!c->gpu || device_inherited(c->gpu))
        return NULL;
    return c->gpu->backend->stream->owner_of(&(ew_exec){
        .traits = &c->gpu->traits, .device = c->gpu->info.device.index, .stream = stream});
}

/* Replaces the timeline, and lets go of earlier ones that have finished. */
static ew_status start_timeline(ew_context *c, void *stream, void *owner)
{
    const bool own_allocator = c->compute == c->device && c->allocator.allocate;
    timeline *fresh = NULL;
    const bool queues = c->compute->backend->stream != NULL;
    TRY(timeline_create(c->compute, own_allocator ? &c->allocator : NULL, queues ? stream : NULL,
                        queues ? owner : NULL, &fresh));
    if (c->timeline)
        timeline_close(c->timeline);
    fresh->next = c->timeline;
    for (timeline **link = &fresh->next; *link;) {
        timeline *earlier = *link;
        if (timeline_inherit(fresh, earlier)) {
            *link = earlier->next;
            timeline_drop(earlier);
        } else {
            link = &earlier->next;
        }
    }
    c->timeline = fresh;
    c->thread = pthread_self();
    return EW_OK;
}

ew_status context_follow_thread(ew_context *context)
{
    const ew_stream_ops *ops = context->compute->backend->stream;
    if (!ops || pthread_equal(context->thread, pthread_self()) ||
        !ops->is_per_thread(context->stream))
        return EW_OK;
    return start_timeline(context, context->stream, context->owner);
}

static ew_status create(const ew_context_args *given, ew_context **out)
{
    if (!out)
        return error_null("context");
    *out = NULL;
    ew_context_args args = EW_CONTEXT_ARGS_INIT;
    if (given)
        TRY(read_args(given, &args, SIZE_THROUGH(ew_context_args, can_stage)));
    TRY(check_threads(args.threads));
    TRY(check_mode(args.check));
    TRY(resolve_fallback(&args.fallback));
    if (args.allocator && (!args.allocator->allocate || !args.allocator->release))
        return FAIL(EW_ERROR_ARGUMENT, "allocator needs both allocate and release");

    device_choice choice;
    TRY(registry_choose(args.device, args.can_stage, &choice));
    if (choice.fallback && args.fallback == EW_FALLBACK_ERROR)
        return FAIL(EW_ERROR_DEVICE, "%s (falling back to the CPU is set to be an error)",
                    choice.fallback);
    if (choice.fallback && !atomic_exchange(choice.warned, true))
        log_message(EW_LOG_WARNING, "computing on the CPU: %s", choice.fallback);

    ew_context *c = malloc(sizeof *c);
    if (!c)
        return error_host_memory();
    *c = (ew_context){
        .device = choice.device,
        .compute = choice.fallback ? registry_cpu() : choice.device,
        .gpu = choice.device->backend->stream ? choice.device : choice.gpu,
        .fallback = choice.fallback,
        .allocator = args.allocator && !choice.is_staged ? *args.allocator : (ew_allocator){0},
        .stream = args.stream,
        .threads = args.threads,
        .check = args.check,
    };
    c->owner = owner_of(c, args.stream);
    const ew_status status = start_timeline(c, args.stream, c->owner);
    if (status == EW_OK)
        *out = c;
    else
        free(c);
    return status;
}

ew_status ew_context_create(const ew_context_args *args, ew_context **context)
{
    return error_prefix(create(args, context), "context_create");
}

void ew_context_free(ew_context *context)
{
    if (!context)
        return;
    device_visit visit;
    const bool current = visit_begin(&visit, context->compute, context->timeline->owner);
    for (timeline *t = context->timeline; t; t = t->next) {
        timeline_close(t);
        timeline_done(t, true);
    }
    captures_end(&context->captures);
    late_unwatch(context);
    holdings_collect(NULL);
    while (context->timeline) {
        timeline *t = context->timeline;
        context->timeline = t->next;
        timeline_empty(t);
        timeline_drop(t);
    }
    if (current && context->report)
        context->compute->backend->device->release(context->report, true);
    if (current)
        visit_end(&visit);
    free(context);
}

ew_device ew_context_device(const ew_context *context)
{
    return context ? context->device->info.device : (ew_device){0, 0};
}

const char *ew_context_device_name(const ew_context *context)
{
    return context ? context->device->name : "";
}

const char *ew_context_fallback(const ew_context *context)
{
    return context ? context->fallback : NULL;
}

const char *ew_context_last_kernel(ew_context *context)
{
    if (!context || !context->kernel.name)
        return "none";
    const ew_kernel_note *note = &context->kernel;
    char *text = context->kernel_text;
    const size_t size = sizeof context->kernel_text;
    size_t used = (size_t)snprintf(text, size, "%s_%s", note->name, note->variant);
    for (size_t i = 0; i < 4 && note->keys[i] && used < size; i++)
        used +=
            (size_t)snprintf(text + used, size - used, " %s=%d", note->keys[i], note->values[i]);
    return text;
}

static ew_status set_stream(ew_context *context, void *stream)
{
    if (!context)
        return error_null("context");
    void *owner = owner_of(context, stream);
    if ((stream != context->stream || owner != context->owner) && context->compute->backend->stream)
        TRY(start_timeline(context, stream, owner));
    context->stream = stream;
    context->owner = owner;
    return EW_OK;
}

ew_status ew_context_set_stream(ew_context *context, void *stream)
{
    return error_prefix(set_stream(context, stream), "context_set_stream");
}

ew_status ew_context_set_threads(ew_context *context, int32_t threads)
{
    TRY(error_prefix(context ? check_threads(threads) : error_null("context"),
                     "context_set_threads"));
    context->threads = threads;
    return EW_OK;
}

ew_status ew_context_set_check(ew_context *context, ew_check check)
{
    TRY(error_prefix(context ? check_mode(check) : error_null("context"), "context_set_check"));
    context->check = check;
    return EW_OK;
}

void ew_context_set_tuning(ew_context *context, const ew_tuning *tuning)
{
    if (context)
        context->tuning = tuning ? *tuning : (ew_tuning){0};
}
