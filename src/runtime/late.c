/* Late checks: how a fault that no call waited for reaches the results and the next call.
 *
 * Each check leaves a verdict on the device. A call collects those of its own checks and of the
 * graphs that it uses, and ends by spoiling its outputs if one is bad. The fault itself goes into
 * the context's report, which the device watches from then on. */
#include "runtime/call.h"
#include "runtime/lock.h"

#include <string.h>

static const char preface[] = "an earlier call or a replay has left NaNs";

static void watch(ew_context *context)
{
    if (context->is_watched)
        return;
    context->is_watched = true;
    lock(LOCK_SHARED);
    context->next_watched = context->compute->watched;
    context->compute->watched = context;
    atomic_store(&context->compute->may_be_late, true);
    unlock(LOCK_SHARED);
}

/* Under LOCK_SHARED. Of several faults, one is reported. */
static void collect(device_record *device)
{
    for (const ew_context *context = device->watched; context; context = context->next_watched) {
        const ew_fault fault = fault_take(&context->report->late);
        if (fault.kind != EW_FAULT_NONE && device->unreported.kind == EW_FAULT_NONE)
            device->unreported = fault;
    }
}

void late_unwatch(ew_context *context)
{
    device_record *device = context->compute;
    if (!context->is_watched || device_inherited(device))
        return;
    lock(LOCK_SHARED);
    collect(device);
    ew_context **link = &device->watched;
    while (*link != context)
        link = &(*link)->next_watched;
    *link = context->next_watched;
    unlock(LOCK_SHARED);
}

ew_status late_report(device_record *device)
{
    if (!atomic_load_explicit(&device->may_be_late, memory_order_relaxed) ||
        device_inherited(device))
        return EW_OK;
    lock(LOCK_SHARED);
    collect(device);
    const ew_fault fault = fault_take(&device->unreported);
    atomic_store(&device->may_be_late, device->watched != NULL);
    unlock(LOCK_SHARED);
    const ew_status status = error_prefix(fault_to_error(&fault), fault.names.operation);
    return error_prefix(status, preface);
}

bool error_is_late(void)
{
    return strstr(ew_last_error(), preface) != NULL;
}

ew_status call_depend(call *c, const int32_t *verdict)
{
    for (int32_t i = 0; i < c->verdict_count; i++)
        if (c->verdicts[i] == verdict)
            return EW_OK;
    if (c->verdict_count == EW_MAX_VERDICTS)
        return FAIL(EW_ERROR_UNSUPPORTED, "it depends on more than %d checks", EW_MAX_VERDICTS);
    c->verdicts[c->verdict_count++] = verdict;
    return EW_OK;
}

ew_fault *call_late_fault(call *c)
{
    watch(c->context);
    return &c->context->report->late;
}

ew_status call_add_verdict(call *c, ew_check_job *job)
{
    if (job->count == 0)
        return EW_OK;
    if (!c->own_verdicts)
        TRY(call_acquire(c, EW_MAX_VERDICTS, sizeof *job->verdict, &c->own_verdicts));
    job->verdict = (int32_t *)c->own_verdicts->memory + c->verdict_count;
    return call_depend(c, job->verdict);
}

ew_status call_spoil(call *c, const ew_tensor *out)
{
    if (c->verdict_count == 0 || tensor_elements(out) == 0)
        return EW_OK;
    ew_spoil_job job = {.count = c->verdict_count, .out = *out};
    for (int32_t i = 0; i < job.count; i++)
        job.verdicts[i] = c->verdicts[i];
    ew_tensor same = *out;
    tensors_merge_axes(&job.out, &same);
    return c->backend->stream->spoil(&c->exec, &job);
}

static ew_status join(call *c, holding *keeper, int32_t **verdict)
{
    TRY(call_allocate(c, keeper, 1, sizeof **verdict, (void *)verdict));
    TRY(c->backend->device->zero(&c->exec, *verdict, sizeof **verdict));
    const ew_tensor kept = ew_vector(*verdict, c->context->compute->info.device, EW_I32, 1);
    return call_spoil(c, &kept);
}

ew_status call_keep_verdict(call *c, holding *keeper, int32_t **verdict)
{
    return c->verdict_count && keeper ? join(c, keeper, verdict) : EW_OK;
}

ew_status call_join_verdicts(call *c)
{
    int32_t *joined = NULL;
    if (c->verdict_count < EW_MAX_VERDICTS / 2)
        return EW_OK;
    TRY(join(c, NULL, &joined));
    c->verdict_count = 0;
    return call_depend(c, joined);
}
