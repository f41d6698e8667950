/* Operators behind XLA's foreign-function interface.
 *
 * The structs here are the starts of those in its C interface, major version 0, so that building
 * needs no jaxlib. Each begins with its size and a chain of extensions, and grows only at its end.
 */
#include "hosts/hosts.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct head {
    size_t size;
    void *extensions;
} head;

typedef struct version {
    head head;
    int major, minor;
} version;

typedef struct error_args {
    head head;
    const char *message;
    int code;
} error_args;

typedef struct stream_args {
    head head;
    void *context;
    void *stream;
} stream_args;

typedef struct device_args {
    head head;
    void *context;
    int32_t device;
} device_args;

typedef struct functions {
    head head;
    version version;
    const void *internal;
    void *(*error_create)(error_args *args);
    void *unused_before[3];
    void *(*stream_get)(stream_args *args);
    void *unused_between[12];
    void *(*device_get)(device_args *args);
} functions;

typedef struct buffer {
    head head;
    int dtype;
    void *data;
    int64_t rank;
    const int64_t *shape;
} buffer;

typedef struct buffers {
    head head;
    int64_t count;
    const int *kinds;
    const buffer *const *at;
} buffers;

typedef struct span {
    const char *text;
    size_t length;
} span;

typedef struct array {
    int dtype;
    size_t count;
    const void *data;
} array;

typedef struct frame {
    head head;
    const functions *api;
    void *context;
    int stage;
    buffers operands, results;
    struct {
        head head;
        int64_t count;
        const int *kinds;
        const span *const *names; /* sorted */
        const void *const *values;
    } attributes;
} frame;

/* A frame with this extension asks what the handler is, and runs nothing. */
typedef struct inquiry {
    size_t size;
    int kind;
    void *next;
    struct {
        size_t size;
        version version;
        uint32_t traits;
    } *answer;
} inquiry;

enum { INQUIRY = 1, ARRAY = 1, STRING = 4 };
enum { INVALID_ARGUMENT = 3, RESOURCE_EXHAUSTED = 8, OUT_OF_RANGE = 11, INTERNAL = 13 };

static ew_status read_buffer(const buffers *all, int64_t *next, ew_device device, ew_tensor *t)
{
    static const ew_dtype dtypes[] = {[4] = EW_I32,  [5] = EW_I64,  [10] = EW_F16,
                                      [11] = EW_F32, [12] = EW_F64, [16] = EW_BF16};
    const buffer *b = *next < all->count ? all->at[(*next)++] : NULL;
    if (!b || b->dtype < 0 || b->dtype > 16 || b->rank > EW_MAX_DIMS)
        return FAIL(EW_ERROR_ARGUMENT,
                    "an array is missing, or has an unknown dtype or too many axes");
    *t = ew_dense(b->data, device, dtypes[b->dtype], (int32_t)b->rank, b->shape);
    return EW_OK;
}

static ew_status read_present(const buffers *all, int64_t next, int64_t present, ew_device device,
                              ew_tensor *room, const ew_tensor **tensors)
{
    for (int i = 0; i < EW_MAX_ARRAYS; i++) {
        tensors[i] = present >> i & 1 ? &room[i] : NULL;
        TRY(tensors[i] ? read_buffer(all, &next, device, &room[i]) : EW_OK);
    }
    return EW_OK;
}

static ew_status read_attributes(const frame *f, const ew_operator **op, const ew_xla_call **call)
{
    const bool are_ours = f->attributes.count == 3 && f->attributes.kinds[0] == ARRAY &&
                          f->attributes.kinds[1] == STRING && f->attributes.kinds[2] == STRING;
    const array *words = are_ours ? f->attributes.values[0] : NULL;
    const span *name = are_ours ? f->attributes.values[1] : &(span){"", 0};
    char text[32];
    snprintf(text, sizeof text, "%.*s", (int)name->length, name->text);
    *op = ew_operator_find(text);
    const int64_t listed = words ? (int64_t)words->count - (int64_t)(sizeof **call / 8) : -1;
    if (!*op || listed < 0)
        return FAIL(EW_ERROR_ARGUMENT, "this program is from another release of Edgewise");
    *call = words->data;
    for (int i = 0; (*op)->options[i].name; i++)
        if ((*op)->options[i].kind == EW_OPTION_LIST && (*call)->options[i].integer != listed)
            return FAIL(EW_ERROR_ARGUMENT, "%s is cut short", (*op)->options[i].name);
    return EW_OK;
}

/* The rest of the operands are its inputs. */
static ew_status run_expression(const frame *f, int64_t next, ew_device device, const venue *where,
                                const ew_operator *op, ew_request r)
{
    const span *text = f->attributes.values[2];
    ew_tensor tensors[2 * EW_EXPR_MAX_ARRAYS];
    const ew_tensor *arrays[2 * EW_EXPR_MAX_ARRAYS];
    if (f->operands.count - next > EW_EXPR_MAX_ARRAYS || f->results.count > EW_EXPR_MAX_ARRAYS)
        return FAIL(EW_ERROR_ARGUMENT, "an expression has more than %d arrays", EW_EXPR_MAX_ARRAYS);
    r.arrays = arrays;
    r.num_inputs = (int32_t)(f->operands.count - next);
    r.num_results = (int32_t)f->results.count;
    for (int64_t i = 0, written = 0; i < r.num_inputs + r.num_results; i++) {
        const bool is_input = i < r.num_inputs;
        TRY(read_buffer(is_input ? &f->operands : &f->results, is_input ? &next : &written, device,
                        &tensors[i]));
        arrays[i] = &tensors[i];
    }
    char *own = strndup(text->text, text->length);
    r.text = own;
    const ew_status status = own ? host_run(where, op, &r) : error_host_memory();
    free(own);
    return status;
}

static ew_status run(const frame *f, venue *where, int32_t device_type)
{
    const ew_operator *op = NULL;
    const ew_xla_call *call = NULL;
    TRY(read_attributes(f, &op, &call));
    const ew_device device = {device_type, where->device};
    ew_tensor subject;
    ew_tensor inputs[EW_MAX_ARRAYS];
    ew_tensor outputs[EW_MAX_ARRAYS];
    ew_request r = {.form = (ew_form)call->form,
                    .size_count = (int32_t)call->size_count,
                    .array = call->form == EW_FORM_NONE ? NULL : &subject,
                    .ignore_index = call->has_ignored ? &call->ignored : NULL,
                    .list = (const int64_t *)(call + 1)};
    memcpy(r.sizes, call->sizes, sizeof r.sizes);
    memcpy(r.options, call->options, sizeof r.options);
    int64_t next = 0;
    TRY(r.array ? read_buffer(&f->operands, &next, device, &subject) : EW_OK);
    where->check = call->check;
    if (op->flags & EW_LISTS)
        return run_expression(f, next, device, where, op, r);
    TRY(read_present(&f->operands, next, call->inputs, device, inputs, r.in));
    TRY(read_present(&f->results, 0, call->outputs, device, outputs, r.out));
    return host_run(where, op, &r);
}

static void *handle(const frame *f, const char *backend, int32_t device_type)
{
    const inquiry *asked = f->head.extensions;
    if (asked && asked->kind == INQUIRY) {
        asked->answer->version = (version){{sizeof(version), NULL}, 0, f->api->version.minor};
        asked->answer->traits = 0;
        return NULL;
    }
    stream_args stream = {{sizeof stream, NULL}, f->context, NULL};
    device_args device = {{sizeof device, NULL}, f->context, 0};
    void *error = device_type == EW_DEVICE_CPU ? NULL : f->api->stream_get(&stream);
    error = error || device_type == EW_DEVICE_CPU ? error : f->api->device_get(&device);
    if (error)
        return error;
    const ew_status status =
        run(f, &(venue){.backend = backend, .device = device.device, .stream = stream.stream},
            device_type);
    const int code = status == EW_ERROR_INDEX    ? OUT_OF_RANGE
                     : status == EW_ERROR_MEMORY ? RESOURCE_EXHAUSTED
                     : status == EW_ERROR_DEVICE ? INTERNAL
                                                 : INVALID_ARGUMENT;
    return status == EW_OK ? NULL
                           : f->api->error_create(
                                 &(error_args){{sizeof(error_args), NULL}, ew_last_error(), code});
}

static void *on_cpu(void *f)
{
    return handle(f, "cpu", EW_DEVICE_CPU);
}

static void *on_cuda(void *f)
{
    return handle(f, "cuda", EW_DEVICE_CUDA);
}

static void *on_hip(void *f)
{
    return handle(f, "hip", EW_DEVICE_HIP);
}

ew_xla_handler *ew_xla_handler_for(const char *backend)
{
    return strcmp(backend, "cpu") == 0    ? on_cpu
           : strcmp(backend, "cuda") == 0 ? on_cuda
           : strcmp(backend, "hip") == 0  ? on_hip
                                          : NULL;
}
