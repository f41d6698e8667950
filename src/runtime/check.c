/* Checks of raw indices and offsets: where a backend reports a fault, and how that is worded. */
#include "runtime/call.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

bool call_defers_checks(const call *c)
{
    return c->capture || c->context->check == EW_CHECK_DEFERRED;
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

ew_status call_check_job(call *c, const char *name, const ew_tensor *tensor, int64_t limit,
                         const char *limit_name, ew_check_job *job)
{
    check_report *report = NULL;
    ew_tensor view;
    TRY(call_report(c, &report));
    TRY(call_view(c, tensor, &view));
    *job = (ew_check_job){.data = view.data,
                          .count = view.shape[0],
                          .stride = view.strides[0],
                          .limit = limit,
                          .wide = view.dtype == EW_I64,
                          .fault = call_defers_checks(c) ? &report->deferred : &report->immediate};
    ew_fault_names *names = &job->names;
    snprintf(names->operation, sizeof names->operation, "%s", c->name);
    snprintf(names->limit, sizeof names->limit, "%s", limit_name);
    snprintf(names->argument, sizeof names->argument, "%s", name);
    c->unread_checks |= !call_defers_checks(c);
    return EW_OK;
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
    return fault_take(&c->context->report->immediate);
}

ew_status fault_take(ew_fault *fault)
{
    const ew_fault f = *fault;
    if (f.kind == EW_FAULT_NONE)
        return EW_OK;
    fault->kind = EW_FAULT_NONE;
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
    check_report *report = context->report;
    return report ? error_prefix(fault_take(&report->deferred), report->deferred.names.operation)
                  : EW_OK;
}

static ew_status synchronize(call *c)
{
    TRY(call_wait(c));
    return ew_take_deferred_fault(c->context);
}

ew_status ew_synchronize(ew_context *context)
{
    RETURN_CALL(context, "synchronize", synchronize(&c));
}
