/* A context, and the one way to call the library through it. Work runs without the GIL, and a
 * mutex lets the threads that share a GPU stream share its context. */
#include "binding.h"

#include <pthread.h>

typedef struct context {
    PyObject base;
    ew_context *inner;
    PyObject *exporter, *allocate;
    pthread_mutex_t mutex;
} context;

/* As in _structure.py. */
typedef enum form {
    FORM_NONE,
    FORM_GRAPH,
    FORM_TRANSPOSED,
    FORM_CHECKED,
    FORM_INDEX,
    FORM_OFFSETS
} form;

/* The arrays of one call. */
typedef struct views {
    int count;
    ew_tensor tensors[2 * MOST_ARRAYS + 1];
    PyObject *exported[2 * MOST_ARRAYS + 1];
} views;

static PyObject *context_new(PyTypeObject *type, PyObject *given, PyObject *Py_UNUSED(keywords))
{
    ew_context_args args = EW_CONTEXT_ARGS_INIT;
    PyObject *stream = NULL;
    PyObject *exporter = NULL;
    PyObject *allocate = NULL;
    if (!PyArg_ParseTuple(given, "sOOO", &args.device, &stream, &exporter, &allocate))
        return NULL;
    args.stream = PyLong_AsVoidPtr(stream);
    context *self = PyErr_Occurred() ? NULL : (context *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    pthread_mutex_init(&self->mutex, NULL);
    self->exporter = Py_NewRef(exporter);
    self->allocate = Py_NewRef(allocate);
    const ew_allocator allocator = python_allocator(allocate);
    args.allocator = allocate == Py_None ? NULL : &allocator;
    PyThreadState *state = PyEval_SaveThread();
    const ew_status status = ew_context_create(&args, &self->inner);
    PyEval_RestoreThread(state);
    if (status == EW_OK)
        return &self->base;
    raise_status(status);
    Py_DECREF(&self->base);
    return NULL;
}

static void context_free(PyObject *object)
{
    context *self = (context *)object;
    PyObject *type = (PyObject *)Py_TYPE(object);
    ew_context_free(self->inner);
    pthread_mutex_destroy(&self->mutex);
    Py_DECREF(self->exporter);
    Py_DECREF(self->allocate);
    PyObject_Free(object);
    Py_DECREF(type);
}

static bool add_view(const context *self, views *v, PyObject *array, const ew_tensor **tensor)
{
    if (array == Py_None)
        return true;
    v->exported[v->count] = view_array(self->exporter, array, &v->tensors[v->count]);
    if (!v->exported[v->count])
        return false;
    *tensor = &v->tensors[v->count++];
    return true;
}

static bool fits(PyObject *tuple, Py_ssize_t most)
{
    if (PyTuple_Check(tuple) && PyTuple_Size(tuple) <= most)
        return true;
    PyErr_Format(PyExc_TypeError, "expected a tuple of at most %zd items", most);
    return false;
}

static bool read_arrays(const context *self, views *v, PyObject *tuple, const ew_tensor **tensors)
{
    bool good = fits(tuple, MOST_ARRAYS);
    for (Py_ssize_t i = 0; good && i < PyTuple_Size(tuple); i++)
        good = add_view(self, v, PyTuple_GetItem(tuple, i), &tensors[i]);
    return good;
}

static bool read_number(PyObject *object, int64_t *number)
{
    int overflow = 0;
    *number = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow)
        PyErr_Format(PyExc_ValueError, "%R does not fit in 64 bits", object);
    return *number != -1 || !PyErr_Occurred();
}

static bool read_option(PyObject *object, int64_t *number)
{
    if (Py_TYPE(object) != &PyFloat_Type)
        return read_number(object, number);
    const double value = PyFloat_AsDouble(object);
    memcpy(number, &value, sizeof value);
    return true;
}

static bool read_numbers(PyObject *tuple, Py_ssize_t most, bool (*read_one)(PyObject *, int64_t *),
                         int64_t *numbers)
{
    bool good = fits(tuple, most);
    for (Py_ssize_t i = 0; good && i < PyTuple_Size(tuple); i++)
        good = read_one(PyTuple_GetItem(tuple, i), &numbers[i]);
    return good;
}

static bool read_subject(const context *self, views *v, PyObject *subject, int64_t kind, request *r)
{
    if (kind == FORM_INDEX || kind == FORM_OFFSETS)
        return add_view(self, v, subject,
                        kind == FORM_INDEX ? &r->groups.index : &r->groups.offsets);
    if (Py_TYPE(subject) == handle_type) {
        r->graph = ((handle *)subject)->graphs[kind == FORM_TRANSPOSED];
        r->sample = ((handle *)subject)->sample;
        r->groups.checked = ((handle *)subject)->index;
    }
    return true;
}

static PyObject *perform(context *self, call_body body, request *r, int64_t threads, int64_t check)
{
    r->context = self->inner;
    PyThreadState *state = PyEval_SaveThread();
    pthread_mutex_lock(&self->mutex);
    ew_status status = ew_context_set_threads(r->context, (int32_t)threads);
    status = status == EW_OK ? ew_context_set_check(r->context, (ew_check)check) : status;
    status = status == EW_OK ? body(r) : status;
    pthread_mutex_unlock(&self->mutex);
    PyEval_RestoreThread(state);
    if (settle_allocations(status == EW_ERROR_MEMORY))
        return NULL;
    if (status != EW_OK)
        return raise_status(status);
    PyObject *result = r->made_graph || r->made_sample || r->made_index
                           ? handle_new(r->made_graph, r->made_sample, r->made_index)
                           : Py_NewRef(Py_None);
    if (result && !issue_warnings())
        Py_CLEAR(result);
    return result;
}

static PyObject *run(PyObject *object, PyObject *const *args, Py_ssize_t count)
{
    enum { NAME, SUBJECT, FORM, SIZES, IGNORED, INPUTS, OUTPUTS, OPTIONS, THREADS, CHECK, COUNT };
    context *self = (context *)object;
    const char *name = count == COUNT ? PyUnicode_AsUTF8AndSize(args[NAME], NULL) : NULL;
    const call_body body = name ? find_call(name) : NULL;
    if (!body)
        return PyErr_Format(PyExc_TypeError, "run takes the name of a call and %d more arguments",
                            COUNT - 1);
    int64_t options[MOST_OPTIONS];
    request r = {.options = options};
    views v;
    v.count = 0;
    int64_t kind = 0;
    int64_t ignored = 0;
    int64_t threads = 0;
    int64_t check = 0;
    r.groups.ignore_index = args[IGNORED] == Py_None ? NULL : &ignored;
    const bool good =
        read_number(args[FORM], &kind) && read_subject(self, &v, args[SUBJECT], kind, &r) &&
        read_numbers(args[SIZES], MOST_SIZES, read_number, r.sizes) &&
        (!r.groups.ignore_index || read_number(args[IGNORED], &ignored)) &&
        read_arrays(self, &v, args[INPUTS], r.in) && read_arrays(self, &v, args[OUTPUTS], r.out) &&
        read_numbers(args[OPTIONS], MOST_OPTIONS, read_option, options) &&
        read_number(args[THREADS], &threads) && read_number(args[CHECK], &check);
    PyObject *result = good ? perform(self, body, &r, threads, check) : NULL;
    while (v.count > 0)
        Py_DecRef(v.exported[--v.count]);
    return result;
}

static PyMethodDef methods[] = {{"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL, NULL},
                                {0}};
static PyType_Slot slots[] = {
    SLOT(Py_tp_new, context_new), SLOT(Py_tp_dealloc, context_free), {Py_tp_methods, methods}, {0}};

PyType_Spec context_spec = {"edgewise._core.Context", sizeof(context), 0, Py_TPFLAGS_DEFAULT,
                            slots};
