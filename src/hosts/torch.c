/* Operators in libtorch, through its stable C interface, whose functions are looked up at run time.
 *
 * A kernel there gets its arguments as a stack of 64-bit words, owns what they point to, and leaves
 * its results in their place. An optional is a pointer to a word, or NULL. It fails by having
 * libtorch throw, so this file is compiled with unwind tables, and holds nothing by then. */
#include "hosts/hosts.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The release whose conventions these are: 2.10. */
#define TORCH_ABI (UINT64_C(2) << 56 | UINT64_C(10) << 48)

typedef union word {
    int64_t integer;
    double real;
    void *handle;
    union word *optional;
} word;

typedef void kernel(word *stack, uint64_t arguments, uint64_t results);

/* Each but the last three returns 0, or else has printed why not. */
static struct {
    int32_t (*open_definitions)(const char *space, const char *file, uint32_t line, void **library);
    int32_t (*open_kernels)(const char *space, const char *key, const char *file, uint32_t line,
                            void **library);
    int32_t (*define)(void *library, const char *schema);
    int32_t (*implement)(void *library, const char *name, kernel *function, uint64_t abi);
    int32_t (*data)(void *tensor, void **data);
    int32_t (*rank)(void *tensor, int64_t *rank);
    int32_t (*shape)(void *tensor, int64_t **shape);
    int32_t (*strides)(void *tensor, int64_t **strides);
    int32_t (*dtype)(void *tensor, int32_t *dtype);
    int32_t (*device_type)(void *tensor, int32_t *type);
    int32_t (*device_index)(void *tensor, int32_t *index);
    int32_t (*empty)(int64_t rank, const int64_t *shape, const int64_t *strides, int32_t dtype,
                     int32_t device_type, int32_t device_index, void **tensor);
    int32_t (*delete_tensor)(void *tensor);
    int32_t (*list_length)(void *list, size_t *length);
    int32_t (*list_item)(void *list, size_t at, word *item);
    int32_t (*new_list)(size_t room, void **list);
    int32_t (*append)(void *list, word item);
    int32_t (*delete_list)(void *list);
    int32_t (*text)(void *string, const char **text);
    int32_t (*delete_string)(void *string);
    int32_t (*threads)(uint32_t *count);
    int32_t (*stream)(int32_t device, void **stream); /* only with a GPU */
    void (*delete_word)(void *optional);
    void (*require)(bool condition, const char *function, const char *file, uint32_t line,
                    const char *message);
} torch;

static int32_t torch_dtypes[EW_I64 + 1];
static int32_t torch_cpu, torch_gpu;
static bool is_rocm;

enum { STRUCTURE, FORM, SIZES, IGNORED, CHECK, INPUTS };

ew_schema ew_torch_schema(const ew_operator *op)
{
    static const char *const types[] = {"SymInt", "float", "str", "int[]", "Any"};
    ew_schema s;
    char *at = s.text;
    const char *end = s.text + sizeof s.text;
    at += snprintf(at, (size_t)(end - at),
                   "%s." EW_TORCH_OVERLOAD
                   "(Tensor? structure, int form, SymInt[] sizes, SymInt? ignored, int check",
                   op->name);
    if (op->flags & EW_LISTS) {
        snprintf(at, (size_t)(end - at), ", Tensor[] inputs, str text) -> Tensor[]");
        return s;
    }
    for (const char *const *input = op->inputs; *input; input++)
        at += snprintf(at, (size_t)(end - at), ", Tensor? %s", *input);
    for (const ew_option *option = op->options; option->name; option++)
        at += snprintf(at, (size_t)(end - at), ", %s %s", types[option->kind], option->name);
    at += snprintf(at, (size_t)(end - at), ") -> (");
    for (int32_t i = 0; i < op->num_outputs; i++)
        at += snprintf(at, (size_t)(end - at), "%sTensor", i ? ", " : "");
    snprintf(at, (size_t)(end - at), ")");
    return s;
}

/* One call, whose arguments have all been taken off the stack whatever its status. */
typedef struct visit {
    ew_request request;
    ew_status status;
    int64_t ignored, check;
    int64_t *list;
    int count;
    void *text;
    void *handles[EW_EXPR_MAX_ARRAYS + 1];
    ew_tensor tensors[EW_EXPR_MAX_ARRAYS + 1];
    ew_tensor outputs[EW_EXPR_MAX_ARRAYS];
    const ew_tensor *arrays[2 * EW_EXPR_MAX_ARRAYS];
} visit;

static bool take_optional(word given, word *value)
{
    if (!given.optional)
        return false;
    *value = *given.optional;
    torch.delete_word(given.optional);
    return true;
}

static ew_status view(void *handle, ew_tensor *t)
{
    int64_t rank = 0;
    int64_t *shape = NULL;
    int64_t *strides = NULL;
    int32_t dtype = 0;
    *t = (ew_tensor){0};
    if (torch.data(handle, &t->data) || torch.rank(handle, &rank) || torch.shape(handle, &shape) ||
        torch.strides(handle, &strides) || torch.dtype(handle, &dtype) ||
        torch.device_type(handle, &t->device.type) ||
        torch.device_index(handle, &t->device.index) || rank > EW_MAX_DIMS ||
        (t->device.type != torch_cpu && t->device.type != torch_gpu))
        return FAIL(EW_ERROR_ARGUMENT,
                    "a tensor is not dense, is on neither the CPU nor a GPU, or has too many axes");
    t->device = t->device.type == torch_cpu
                    ? ew_cpu()
                    : (ew_device){is_rocm ? EW_DEVICE_HIP : EW_DEVICE_CUDA, t->device.index};
    for (t->ndim = 0; t->ndim < rank; t->ndim++) {
        t->shape[t->ndim] = shape[t->ndim];
        t->strides[t->ndim] = strides[t->ndim];
    }
    for (int own = EW_F32; own <= EW_I64; own++)
        t->dtype = torch_dtypes[own] == dtype ? (ew_dtype)own : t->dtype;
    return t->dtype ? EW_OK
                    : FAIL(EW_ERROR_ARGUMENT, "a tensor holds neither floats, int32 nor int64");
}

static void note(visit *v, ew_status status)
{
    v->status = status == EW_OK ? v->status : status;
}

static const ew_tensor *hold(visit *v, void *handle)
{
    v->handles[v->count] = handle;
    note(v, view(handle, &v->tensors[v->count]));
    return &v->tensors[v->count++];
}

static const ew_tensor *take_tensor(visit *v, word given)
{
    word tensor;
    return take_optional(given, &tensor) ? hold(v, tensor.handle) : NULL;
}

static void take_expression(visit *v, void *inputs, void *text)
{
    size_t length = 0;
    torch.list_length(inputs, &length);
    for (size_t i = 0; i < length; i++) {
        word item = {0};
        torch.list_item(inputs, i, &item);
        if (i < EW_EXPR_MAX_ARRAYS)
            v->arrays[v->request.num_inputs++] = hold(v, item.handle);
        else
            torch.delete_tensor(item.handle);
    }
    torch.delete_list(inputs);
    torch.text(v->text = text, &v->request.text);
    v->request.arrays = v->arrays;
}

/* Returns how many there are, and writes those that fit. */
static int64_t take_list(void *list, int64_t *items, size_t room)
{
    size_t length = 0;
    torch.list_length(list, &length);
    for (size_t i = 0; i < length && i < room; i++) {
        word item = {0};
        torch.list_item(list, i, &item);
        items[i] = item.integer;
    }
    torch.delete_list(list);
    return (int64_t)length;
}

static void take_option(visit *v, const ew_option *option, word given, ew_value *value)
{
    size_t length = 0;
    const char *text = "";
    value->integer = given.integer;
    if (option->kind == EW_OPTION_CHOICE) {
        torch.text(given.handle, &text);
        note(v, ew_option_choose(option, text, value));
        torch.delete_string(given.handle);
    } else if (option->kind == EW_OPTION_LIST) {
        torch.list_length(given.handle, &length);
        v->request.list = v->list = calloc(length + 1, sizeof *v->list);
        value->integer = take_list(given.handle, v->list, v->list ? length : 0);
        note(v, v->list ? EW_OK : error_host_memory());
    }
}

static void take_arguments(visit *v, const ew_operator *op, const word *stack)
{
    ew_request *r = &v->request;
    word ignored = {0};
    const word *next = stack + INPUTS;
    if (op->flags & EW_LISTS)
        take_expression(v, next[0].handle, next[1].handle);
    for (int i = 0; op->inputs[i]; i++)
        r->in[i] = take_tensor(v, *next++);
    for (int i = 0; op->options[i].name; i++)
        take_option(v, &op->options[i], *next++, &r->options[i]);
    r->array = take_tensor(v, stack[STRUCTURE]);
    r->form = (ew_form)stack[FORM].integer;
    r->size_count = (int32_t)take_list(stack[SIZES].handle, r->sizes, 4);
    r->ignore_index = take_optional(stack[IGNORED], &ignored) ? &v->ignored : NULL;
    v->ignored = ignored.integer;
    v->check = stack[CHECK].integer;
}

/* An output that is not wanted is an empty tensor. */
static ew_status allocate(ew_device device, ew_tensor *t, void **handle)
{
    const bool on_cpu = device.type == EW_DEVICE_CPU;
    *t = t->dtype ? ew_dense(NULL, device, t->dtype, t->ndim, t->shape)
                  : ew_vector(NULL, device, EW_I32, 0);
    if (torch.empty(t->ndim, t->shape, t->strides, torch_dtypes[t->dtype],
                    on_cpu ? torch_cpu : torch_gpu, on_cpu ? -1 : device.index, handle))
        return FAIL(EW_ERROR_MEMORY, "libtorch cannot allocate an output");
    torch.data(*handle, &t->data);
    return EW_OK;
}

/* On the device of the first input, or else of the structure. */
static ew_status run(visit *v, const ew_operator *op, void **results)
{
    ew_request *r = &v->request;
    ew_tensor *outputs = v->outputs;
    const ew_tensor **out = v->text ? v->arrays + r->num_inputs : r->out;
    uint32_t threads = 0;
    TRY(v->status);
    TRY(!v->count ? error_null("every tensor")
        : v->text ? ew_expression_describe(r, outputs, &r->num_results)
                  : ew_operator_describe(op, r, outputs));
    const ew_device device = v->tensors[0].device;
    for (int32_t i = 0; i < r->num_results; i++) {
        out[i] = outputs[i].dtype ? &outputs[i] : NULL;
        TRY(allocate(device, &outputs[i], &results[i]));
    }
    torch.threads(&threads);
    venue where = {"cpu", device.index, NULL, (int32_t)threads, v->check};
    if (device.type != EW_DEVICE_CPU) {
        where.backend = is_rocm ? "hip" : "cuda";
        if (!torch.stream || torch.stream(device.index, &where.stream))
            return FAIL(EW_ERROR_DEVICE, "libtorch does not tell its current stream");
    }
    return host_run(&where, op, &v->request);
}

static void serve(int32_t number, word *stack)
{
    const ew_operator *op = ew_operator_at(number);
    visit v = {.request.num_results = op->num_outputs};
    void *results[EW_EXPR_MAX_ARRAYS] = {0};
    take_arguments(&v, op, stack);
    const ew_status status = run(&v, op, results);
    free(v.list);
    while (v.count > 0)
        torch.delete_tensor(v.handles[--v.count]);
    if (v.text)
        torch.delete_string(v.text);
    if (v.text && status == EW_OK)
        torch.new_list((size_t)v.request.num_results, &stack->handle);
    for (int32_t i = 0; i < v.request.num_results; i++)
        if (status != EW_OK && results[i])
            torch.delete_tensor(results[i]);
        else if (status == EW_OK && v.text)
            torch.append(stack->handle, (word){.handle = results[i]});
        else if (status == EW_OK)
            stack[i].handle = results[i];
    torch.require(status == EW_OK, op->name, "edgewise", 0, ew_last_error());
}

/* A kernel is told nothing but its stack, so each operator needs a function of its own. The numbers
 * are octal. */
#define EIGHT(each, high)                                                               \
    each(high##0) each(high##1) each(high##2) each(high##3) each(high##4) each(high##5) \
        each(high##6) each(high##7)
#define SIXTY_FOUR(each, high) \
    EIGHT(each, high##0)       \
    EIGHT(each, high##1)       \
    EIGHT(each, high##2)       \
    EIGHT(each, high##3)       \
    EIGHT(each, high##4) EIGHT(each, high##5) EIGHT(each, high##6) EIGHT(each, high##7)
#define NUMBERS(each) SIXTY_FOUR(each, 00) SIXTY_FOUR(each, 01)
#define DEFINE_KERNEL(number)                                                      \
    static void kernel_##number(word *stack, uint64_t arguments, uint64_t results) \
    {                                                                              \
        (void)arguments;                                                           \
        (void)results;                                                             \
        serve(number, stack);                                                      \
    }
#define NAME_KERNEL(number) kernel_##number,

NUMBERS(DEFINE_KERNEL)
static kernel *const kernels[] = {NUMBERS(NAME_KERNEL)};

static ew_status find(const char *name, void *function)
{
    const void *found = dlsym(RTLD_DEFAULT, name);
    memcpy(function, (const void *)&found, sizeof found);
    return found ? EW_OK
                 : FAIL(EW_ERROR_UNSUPPORTED,
                        "%s is missing; the program must link libtorch 2.10 or later", name);
}

static ew_status find_functions(void)
{
    const struct {
        const char *name;
        void *function;
    } all[] = {{"aoti_torch_library_init_fragment", (void *)&torch.open_definitions},
               {"aoti_torch_library_init_impl", (void *)&torch.open_kernels},
               {"aoti_torch_library_def", (void *)&torch.define},
               {"torch_library_impl", (void *)&torch.implement},
               {"aoti_torch_get_data_ptr", (void *)&torch.data},
               {"aoti_torch_get_dim", (void *)&torch.rank},
               {"aoti_torch_get_sizes", (void *)&torch.shape},
               {"aoti_torch_get_strides", (void *)&torch.strides},
               {"aoti_torch_get_dtype", (void *)&torch.dtype},
               {"aoti_torch_get_device_type", (void *)&torch.device_type},
               {"aoti_torch_get_device_index", (void *)&torch.device_index},
               {"aoti_torch_empty_strided", (void *)&torch.empty},
               {"aoti_torch_delete_tensor_object", (void *)&torch.delete_tensor},
               {"torch_list_size", (void *)&torch.list_length},
               {"torch_list_get_item", (void *)&torch.list_item},
               {"torch_new_list_reserve_size", (void *)&torch.new_list},
               {"torch_list_push_back", (void *)&torch.append},
               {"torch_delete_list", (void *)&torch.delete_list},
               {"torch_string_c_str", (void *)&torch.text},
               {"torch_delete_string", (void *)&torch.delete_string},
               {"torch_get_num_threads", (void *)&torch.threads},
               {"_ZdlPv", (void *)&torch.delete_word}, /* C++'s operator delete */
               {"aoti_torch_check", (void *)&torch.require}};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        TRY(find(all[i].name, all[i].function));
    find("aoti_torch_get_current_cuda_stream", (void *)&torch.stream);
    is_rocm = dlsym(RTLD_DEFAULT, "hipGetDeviceCount") != NULL;
    return EW_OK;
}

static ew_status find_constants(void)
{
    const struct {
        const char *name;
        int32_t *value;
    } all[] = {{"aoti_torch_dtype_float32", &torch_dtypes[EW_F32]},
               {"aoti_torch_dtype_float64", &torch_dtypes[EW_F64]},
               {"aoti_torch_dtype_float16", &torch_dtypes[EW_F16]},
               {"aoti_torch_dtype_bfloat16", &torch_dtypes[EW_BF16]},
               {"aoti_torch_dtype_int32", &torch_dtypes[EW_I32]},
               {"aoti_torch_dtype_int64", &torch_dtypes[EW_I64]},
               {"aoti_torch_device_type_cpu", &torch_cpu},
               {"aoti_torch_device_type_cuda", &torch_gpu}};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        int32_t (*get)(void) = NULL;
        TRY(find(all[i].name, (void *)&get));
        *all[i].value = get();
    }
    return EW_OK;
}

/* The two libraries are never closed, since that would take the operators away. */
static ew_status define_all(void)
{
    static void *definitions;
    static void *implementations;
    if (implementations)
        return EW_OK;
    if (ew_operator_at(sizeof kernels / sizeof *kernels))
        return FAIL(EW_ERROR_UNSUPPORTED, "this build has more operators than kernels for them");
    TRY(find_functions());
    TRY(find_constants());
    bool failed = torch.open_definitions("edgewise", "edgewise", 0, &definitions) ||
                  torch.open_kernels("edgewise", "CompositeExplicitAutograd", "edgewise", 0,
                                     &implementations);
    for (int32_t i = 0; !failed && ew_operator_at(i); i++) {
        const ew_operator *op = ew_operator_at(i);
        char name[64];
        snprintf(name, sizeof name, "%s." EW_TORCH_OVERLOAD, op->name);
        failed = !(op->flags & EW_UNTRACED) &&
                 (torch.define(definitions, ew_torch_schema(op).text) ||
                  torch.implement(implementations, name, kernels[i], TORCH_ABI));
    }
    implementations = failed ? NULL : implementations;
    return failed ? FAIL(EW_ERROR_UNSUPPORTED,
                         "libtorch refuses the operators; Python may have defined them already")
                  : EW_OK;
}

ew_status ew_torch_register(void)
{
    return error_prefix(define_all(), "torch_register");
}
