/* Checks of raw indices and offsets: where a backend reports a fault, and how that is worded. */
#include "runtime/call.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

static ew_check mode_of(const call *c)
{
    const ew_check asked = c->context->check;
    if (asked == EW_CHECK_DEFERRED)
        return asked;
    return !c->backend->stream ? EW_CHECK_IMMEDIATE : c->capture ? EW_CHECK_LATE : asked;
}

bool call_defers_checks(const call *c)
{
    return mode_of(c) != EW_CHECK_IMMEDIATE;
}

bool call_checks_late(const call *c)
{
    return mode_of(c) == EW_CHECK_LATE;
}

ew_status call_report(call *c, check_report **report)
{
    ew_context *context = c->context;
    if (!context->report) {
        context->report = c->backend->device->allocate(sizeof *context->report, true);
        if (!context->report)
            return error_host_memory();
        memset(context->report, 0, sizeof *context->report);
    }
    *report = context->report;
    return EW_OK;
}

ew_status call_open_check(call *c, const char *limit_name, bool waits, ew_check_job *job)
{
    check_report *report = NULL;
    TRY(call_report(c, &report));
    const bool is_immediate = waits || !call_defers_checks(c);
    *job = (ew_check_job){.count = 1,
                          .fault = is_immediate          ? &report->immediate
                                   : call_checks_late(c) ? call_late_fault(c)
                                                         : &report->deferred};
    strncpy(job->names.operation, c->name, sizeof job->names.operation - 1);
    strncpy(job->names.limit, limit_name, sizeof job->names.limit - 1);
    c->unread_checks |= is_immediate;
    return EW_OK;
}

ew_status call_describe_check(call *c, const char *name, const ew_tensor *tensor, int64_t limit,
                              const char *limit_name, ew_check_job *job)
{
    ew_tensor view;
    TRY(call_view(c, tensor, &view));
    TRY(call_open_check(c, limit_name, false, job));
    job->data = view.data;
    job->count = view.shape[0];
    job->stride = view.strides[0];
    job->limit = limit;
    job->wide = view.dtype == EW_I64;
    strncpy(job->names.argument, name, sizeof job->names.argument - 1);
    return EW_OK;
}

ew_status call_check_job(call *c, const char *name, const ew_tensor *tensor, int64_t limit,
                         const char *limit_name, ew_check_job *job)
{
    TRY(call_describe_check(c, name, tensor, limit, limit_name, job));
    return call_checks_late(c) ? call_add_verdict(c, job) : EW_OK;
}

ew_status call_check_indices(call *c, const char *name, const ew_tensor *tensor, int64_t limit,
                             const char *limit_name, const int64_t *ignored, int32_t *out)
{
    ew_check_job job;
    TRY(call_check_job(c, name, tensor, limit, limit_name, &job));
    job.has_ignored = ignored != NULL;
    job.ignored = ignored ? *ignored : 0;
    return c->backend->graph->check_indices(&c->exec, &job, out);
}

bool call_sees_checks(const call *c)
{
    return !c->backend->stream || !call_defers_checks(c);
}

ew_status call_verdict(call *c)
{
    if (!c->unread_checks)
        return EW_OK;
    c->unread_checks = false;
    if (c->backend->stream)
        TRY(call_wait(c));
    const ew_fault fault = fault_take(&c->context->report->immediate);
    return fault_to_error(&fault);
}

static int64_t nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* A stream that is far behind, or a device that has failed, is left to the driver's wait. */
ew_status call_early_verdict(call *c)
{
    enum { PATIENCE = 300000 };
    check_report *report = c->context->report;
    const int64_t end = c->unread_checks ? nanoseconds() + PATIENCE : 0;
    while (!__atomic_load_n(&report->done, __ATOMIC_ACQUIRE))
        if (!c->unread_checks || nanoseconds() > end)
            return call_verdict(c);
    c->has_waited |= c->unread_checks;
    c->unread_checks = false;
    const ew_fault fault = fault_take(&report->immediate);
    return fault_to_error(&fault);
}

ew_fault fault_take(ew_fault *fault)
{
    if (__atomic_load_n(&fault->kind, __ATOMIC_ACQUIRE) == EW_FAULT_NONE)
        return (ew_fault){.kind = EW_FAULT_NONE};
    const ew_fault taken = *fault;
    __atomic_store_n(&fault->kind, EW_FAULT_NONE, __ATOMIC_RELEASE);
    return taken;
}

static ew_status error_of_values(const ew_fault *f)
{
    static const char *const flaws[] = {
        "has a coordinate that is not finite",
        "is singular: its periodic vectors are not independent",
        "is too thin: the search would take over 2^24 of its images, or 1,000 along one vector",
        "lies more than 2^29 cells from the origin",
        "is negative or not finite",
        "has an edge to every destination, so there is no negative one"};
    if (f->kind == EW_FAULT_EDGES && f->value < 0)
        return FAIL(EW_ERROR_INDEX,
                    "max_edges is %" PRId64 ", but there are more edges than fit in memory",
                    f->limit);
    if (f->kind == EW_FAULT_EDGES)
        return FAIL(EW_ERROR_INDEX, "max_edges is %" PRId64 ", but there are %" PRId64 " edges",
                    f->limit, f->value);
    if (f->kind == EW_FAULT_START)
        return FAIL(EW_ERROR_INDEX, "start[%" PRId64 "] is no point of system %" PRId64,
                    f->position, f->position);
    if (f->kind == EW_FAULT_BATCH_FALLS)
        return FAIL(EW_ERROR_ARGUMENT,
                    "%s[%" PRId64 "] is %" PRId64 ", but the one before is %" PRId64
                    ", and a batch must be sorted",
                    f->names.argument, f->position, f->value, f->limit);
    const char *flaw = flaws[f->kind - EW_FAULT_NOT_FINITE];
    if (f->position < 0)
        return FAIL(EW_ERROR_ARGUMENT, "%s %s", f->names.argument, flaw);
    return FAIL(EW_ERROR_ARGUMENT, "%s[%" PRId64 "] %s", f->names.argument, f->position, flaw);
}

ew_status fault_to_error(const ew_fault *fault)
{
    const ew_fault f = *fault;
    if (f.kind == EW_FAULT_NONE)
        return EW_OK;
    if (f.kind > EW_FAULT_OFFSET_LAST)
        return error_of_values(&f);
    char rule[128];
    if (f.kind == EW_FAULT_INDEX && f.limit > 0)
        snprintf(rule, sizeof rule, "%s is %" PRId64 " (indices 0 to %" PRId64 ")", f.names.limit,
                 f.limit, f.limit - 1);
    else if (f.kind == EW_FAULT_OFFSET_FIRST)
        snprintf(rule, sizeof rule, "offsets must start at 0");
    else if (f.kind == EW_FAULT_OFFSET_FALLS)
        snprintf(rule, sizeof rule, "the one before is %" PRId64 ", and offsets must not fall",
                 f.limit);
    else if (f.kind == EW_FAULT_OFFSET_LAST)
        snprintf(rule, sizeof rule, "the last offset must be %s, %" PRId64, f.names.limit, f.limit);
    else
        snprintf(rule, sizeof rule, "%s is %" PRId64, f.names.limit, f.limit);
    return FAIL(EW_ERROR_INDEX, "%s[%" PRId64 "%s] is %" PRId64 ", but %s", f.names.argument,
                f.position, f.names.column, f.value, rule);
}

ew_status ew_take_deferred_fault(ew_context *context)
{
    if (!context)
        return error_prefix(error_null("context"), "take_deferred_fault");
    holdings_collect(NULL);
    const ew_status late = late_report(context->compute);
    if (!context->report)
        return late;
    const ew_fault fault = fault_take(&context->report->deferred);
    return late != EW_OK ? late : error_prefix(fault_to_error(&fault), fault.names.operation);
}

static ew_status synchronize(call *c)
{
    TRY(call_wait(c));
    return ew_take_deferred_fault(c->context);
}

ew_status ew_synchronize(ew_context *context)
{
    RETURN_FRAMED(call_open, context, "synchronize", synchronize(&c));
}
