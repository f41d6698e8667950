/* Memory that the caller owns, and the context's cache. */
#include "runtime/call.h"

static void *allocate_once(const ew_context *context, size_t bytes)
{
    const ew_allocator *own = &context->allocator;
    if (own->allocate)
        return own->allocate(own->user, bytes, context->device->info.device, context->stream);
    return context->device->backend->device->allocate(bytes, false);
}

static ew_status trim(call *c)
{
    TRY(call_wait(c));
    holdings_collect(c->context->compute);
    for (timeline *t = c->context->timeline; t; t = t->next)
        timeline_trim(t, 0);
    return EW_OK;
}

static ew_status allocate(call *c, size_t bytes, void **memory)
{
    if (!memory)
        return error_null("memory");
    *memory = NULL;
    if (bytes == 0)
        return EW_OK;
    if (bytes <= INT64_MAX / 2) {
        *memory = allocate_once(c->context, bytes);
        if (!*memory && !c->capture && trim(c) == EW_OK)
            *memory = allocate_once(c->context, bytes);
    }
    if (!*memory)
        return FAIL(EW_ERROR_MEMORY, "out of memory on %s: %zu bytes were asked for",
                    c->context->device->name, bytes);
    return EW_OK;
}

ew_status ew_allocate(ew_context *context, size_t bytes, void **memory)
{
    RETURN_MEMORY_CALL(context, "allocate", allocate(&c, bytes, memory));
}

static ew_status allocate_tensor(call *c, ew_dtype dtype, int32_t ndim, const int64_t *shape,
                                 ew_tensor *tensor)
{
    if (!tensor || (!shape && ndim != 0))
        return error_null(tensor ? "shape" : "tensor");
    *tensor = ew_dense(NULL, c->context->device->info.device, dtype, ndim, shape);
    TRY(tensor_check_shape("the tensor", tensor));
    return allocate(c, (size_t)tensor_elements(tensor) * ew_dtype_size(dtype), &tensor->data);
}

ew_status ew_allocate_tensor(ew_context *context, ew_dtype dtype, int32_t ndim,
                             const int64_t *shape, ew_tensor *tensor)
{
    RETURN_MEMORY_CALL(context, "allocate_tensor", allocate_tensor(&c, dtype, ndim, shape, tensor));
}

void ew_free(ew_context *context, void *memory)
{
    device_visit visit;
    if (!context || !memory || !visit_begin(&visit, context->device, context->owner))
        return;
    const ew_allocator *own = &context->allocator;
    if (own->allocate)
        own->release(own->user, memory, context->device->info.device, context->stream);
    else
        context->device->backend->device->release(memory, false);
    visit_end(&visit);
}

static ew_status pin(call *c, void *memory, size_t bytes, bool pins)
{
    if (!memory)
        return error_null("memory");
    if (pins && bytes == 0)
        return FAIL(EW_ERROR_ARGUMENT, "bytes is 0, so there is nothing to pin");
    if (!c->backend->stream)
        return EW_OK;
    TRY(pins ? EW_OK : call_wait(c));
    return c->backend->stream->pin(&c->exec, memory, bytes);
}

ew_status ew_pin(ew_context *context, void *memory, size_t bytes)
{
    RETURN_MEMORY_CALL(context, "pin", pin(&c, memory, bytes, true));
}

ew_status ew_unpin(ew_context *context, void *memory)
{
    RETURN_MEMORY_CALL(context, "unpin", pin(&c, memory, 0, false));
}

ew_status ew_context_trim(ew_context *context)
{
    RETURN_MEMORY_CALL(context, "context_trim", trim(&c));
}

static ew_status available(const call *c, int64_t *bytes)
{
    if (!bytes)
        return error_null("bytes");
    *bytes = c->context->device->backend->device->available();
    return EW_OK;
}

ew_status ew_available_memory(ew_context *context, int64_t *bytes)
{
    RETURN_MEMORY_CALL(context, "available_memory", available(&c, bytes));
}
