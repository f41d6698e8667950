/* A place's context. Work runs without the GIL, and a mutex lets the threads that share a GPU
 * stream share its context. */
#include "binding.h"

#include <sys/mman.h>

/* A call of the framework's allocator takes as long as a kernel that needs no more than this. */
enum { OWN_SCRATCH = 1 << 20 };

PyTypeObject *context_type;
_Thread_local ew_check thread_check;

static PyObject *context_new(PyTypeObject *type, PyObject *given, PyObject *Py_UNUSED(keywords))
{
    ew_context_args args = EW_CONTEXT_ARGS_INIT;
    PyObject *place = NULL;
    PyObject *stream = NULL;
    PyObject *allocate = NULL;
    if (!PyArg_ParseTuple(given, "OsOO", &place, &args.device, &stream, &allocate))
        return NULL;
    args.stream = PyLong_AsVoidPtr(stream);
    context *self = PyErr_Occurred() ? NULL : (context *)PyType_GenericAlloc(type, 0);
    if (!self)
        return NULL;
    pthread_mutex_init(&self->mutex, NULL);
    self->place = Py_NewRef(place);
    self->allocate = Py_NewRef(allocate);
    self->exporter = PyObject_GetAttrString(place, "export");
    self->empty = self->exporter ? PyObject_GetAttrString(place, "empty") : NULL;
    self->threads = self->empty ? PyObject_GetAttrString(place, "threads") : NULL;
    const ew_allocator allocator = python_allocator(allocate);
    args.allocator = allocate == Py_None ? NULL : &allocator;
    args.can_stage = 1;
    PyThreadState *state = PyEval_SaveThread();
    const ew_status status = ew_context_create(&args, &self->inner);
    PyEval_RestoreThread(state);
    if (self->inner)
        ew_context_keep_scratch(self->inner, OWN_SCRATCH);
    self->stages = (char)(ew_context_fallback(self->inner) &&
                          ew_context_device(self->inner).type == EW_DEVICE_CPU);
    if (self->threads && settle(status))
        return &self->base;
    Py_DECREF(&self->base);
    return NULL;
}

static void context_free(PyObject *object)
{
    context *self = (context *)object;
    PyObject *held[] = {self->place, self->allocate, self->exporter,
                        self->empty, self->threads,  (PyObject *)Py_TYPE(object)};
    ew_context_free(self->inner);
    pthread_mutex_destroy(&self->mutex);
    PyObject_Free(object);
    for (size_t i = 0; i < sizeof held / sizeof *held; i++)
        Py_DecRef(held[i]);
}

context *as_context(PyObject *object)
{
    if (object && Py_TYPE(object) == context_type)
        return (context *)object;
    PyErr_SetString(PyExc_TypeError, "the first argument must be a Context");
    return NULL;
}

bool context_run(context *self, ew_check check, context_work work, void *user)
{
    PyObject *counted = self->threads == Py_None ? NULL : PyObject_CallNoArgs(self->threads);
    const int32_t threads = counted ? (int32_t)PyLong_AsLong(counted) : 0;
    Py_XDECREF(counted);
    if (PyErr_Occurred())
        return false;
    PyThreadState *state = PyEval_SaveThread();
    pthread_mutex_lock(&self->mutex);
    ew_status status = ew_context_set_threads(self->inner, threads);
    status =
        status == EW_OK ? ew_context_set_check(self->inner, check ? check : thread_check) : status;
    status = status == EW_OK ? work(self->inner, user) : status;
    pthread_mutex_unlock(&self->mutex);
    PyEval_RestoreThread(state);
    return settle(status);
}

/* From 32 MiB on, glibc maps fresh pages for every block. PyTorch asks for no huge ones, and
 * faulting small ones in can outlast the kernel. */
static void prefer_huge_pages(const ew_tensor *t)
{
    enum { MAPPED = 32 << 20, HUGE_PAGE = 2 << 20 };
    const size_t bytes = (size_t)(t->shape[0] * t->strides[0]) * ew_dtype_size(t->dtype);
    const size_t before = -(uintptr_t)t->data % HUGE_PAGE;
    if (t->device.type == EW_DEVICE_CPU && t->data && bytes >= MAPPED)
        madvise((char *)t->data + before, (bytes - before) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

PyObject *context_array(const context *self, ew_tensor *t, PyObject **exported)
{
    PyObject *shape = shape_object(NULL, t->ndim, t->shape);
    PyObject *array = shape ? PyObject_CallFunction(self->empty, "Ni", shape, (int)t->dtype) : NULL;
    *exported = array ? view_array(self->exporter, array, t) : NULL;
    if (*exported)
        prefer_huge_pages(t);
    else
        Py_CLEAR(array);
    return array;
}

static ew_status report(ew_context *inner, void *waits)
{
    return waits ? ew_context_wait(inner) : ew_take_deferred_fault(inner);
}

static PyObject *take_fault(PyObject *self, PyObject *Py_UNUSED(none))
{
    return context_run((context *)self, EW_CHECK_IMMEDIATE, report, NULL) ? Py_NewRef(Py_None)
                                                                          : NULL;
}

static PyObject *wait_for_stream(PyObject *self, PyObject *Py_UNUSED(none))
{
    return context_run((context *)self, EW_CHECK_IMMEDIATE, report, self) ? Py_NewRef(Py_None)
                                                                          : NULL;
}

static PyMethodDef methods[] = {{"take_fault", take_fault, METH_NOARGS, NULL},
                                {"wait", wait_for_stream, METH_NOARGS, NULL},
                                {0}};
static PyMemberDef members[] = {{"stages", T_BOOL, offsetof(context, stages), READONLY, NULL}, {0}};
static PyType_Slot slots[] = {SLOT(Py_tp_new, context_new),
                              SLOT(Py_tp_dealloc, context_free),
                              {Py_tp_methods, methods},
                              {Py_tp_members, members},
                              {0}};

PyType_Spec context_spec = {"edgewise._core.Context", sizeof(context), 0, Py_TPFLAGS_DEFAULT,
                            slots};
