/* A callable for each of the library's operators. It allocates the outputs that that describes. */
#include "binding.h"

typedef struct callable {
    PyObject base;
    const ew_operator *op;
    PyObject *fields; /* a tuple, in the order of `getters` */
} callable;

typedef struct running {
    const ew_operator *op;
    const ew_request *request;
    int64_t count;
    ew_subject **made;
} running;

static ew_status run(ew_context *inner, void *user)
{
    const running *r = user;
    return r->op ? ew_operator_run(inner, r->op, r->request, r->made)
                 : ew_operator_make_graphs(inner, r->count, r->request, r->made);
}

static bool ask_tf32(const context *c, ew_request *r)
{
    PyObject *answer = PyObject_CallMethod(c->place, "allows_tf32", NULL);
    r->allow_tf32 = answer == Py_True;
    Py_XDECREF(answer);
    return answer != NULL;
}

/* They follow the inputs among the tensors. Returns how many there are, or -1. */
static int32_t describe_outputs(const ew_operator *op, arguments *a)
{
    ew_request *r = &a->request;
    r->num_results = op->num_outputs;
    const ew_status status = op->flags & EW_LISTS
                                 ? ew_expression_describe(r, a->tensors + a->count, &r->num_results)
                                 : ew_operator_describe(op, r, a->tensors + a->count);
    if (status != EW_OK && !PyErr_Occurred())
        raise_status(status);
    return PyErr_Occurred() ? -1 : r->num_results;
}

/* So many of the last are None. */
static PyObject *allocate_outputs(const context *c, const ew_operator *op, arguments *a,
                                  int32_t omitted)
{
    ew_tensor *outputs = a->tensors + a->count;
    const ew_tensor **out =
        op->flags & EW_LISTS ? a->arrays + a->request.num_inputs : a->request.out;
    const int32_t count = describe_outputs(op, a);
    PyObject *results = count < 0 ? NULL : PyTuple_New(count);
    for (int32_t i = 0; results && i < count; i++) {
        const bool wanted = i < count - omitted && outputs[i].dtype;
        PyObject *array =
            wanted ? context_array(c, &outputs[i], &a->exported[a->count++]) : Py_NewRef(Py_None);
        out[i] = wanted ? &outputs[i] : NULL;
        if (!array || PyTuple_SetItem(results, i, array) != 0)
            Py_CLEAR(results);
    }
    return results;
}

/* What it makes is a Handle, or else `flat` a buffer. */
static PyObject *invoke(const ew_operator *op, PyObject *given, PyObject *keywords, bool flat)
{
    context *c = as_context(PyTuple_Size(given) ? PyTuple_GetItem(given, 0) : NULL);
    if (!c)
        return NULL;
    arguments a;
    ew_subject *made = NULL;
    const bool gives_handle = !flat && (op->flags & EW_MAKES);
    const bool good = arguments_read(&a, op, c->exporter, given, 1, keywords) &&
                      (!(op->flags & EW_MULTIPLIES) || ask_tf32(c, &a.request));
    PyObject *results = good ? allocate_outputs(c, op, &a, gives_handle) : NULL;
    if (results && !context_run(c, (ew_check)a.check, run,
                                &(running){op, &a.request, 1, gives_handle ? &made : NULL}))
        Py_CLEAR(results);
    arguments_clear(&a);
    PyObject *last = made ? handle_new(made, c) : NULL;
    if (made &&
        (!last || !results || PyTuple_SetItem(results, op->num_outputs - 1, Py_NewRef(last)) != 0))
        Py_CLEAR(results);
    Py_XDECREF(last);
    return results;
}

static PyObject *call(PyObject *self, PyObject *given, PyObject *keywords)
{
    return invoke(((callable *)self)->op, given, keywords, false);
}

static PyObject *call_flat(PyObject *self, PyObject *given)
{
    return invoke(((callable *)self)->op, given, NULL, true);
}

static PyObject *describe(PyObject *self, PyObject *given)
{
    const ew_operator *op = ((callable *)self)->op;
    arguments a;
    const bool good = arguments_read(&a, op, NULL, given, 0, NULL);
    a.request.symbols = &(ew_symbols){combine_symbols, a.symbols};
    const int32_t count = good ? describe_outputs(op, &a) : -1;
    PyObject *results = count < 0 ? NULL : PyTuple_New(count);
    for (int32_t i = 0; results && i < count; i++) {
        const ew_tensor *t = &a.tensors[a.count + i];
        PyObject *one = t->dtype ? Py_BuildValue("Ni", shape_object(a.symbols, t->ndim, t->shape),
                                                 (int)t->dtype)
                                 : Py_NewRef(Py_None);
        if (!one || PyTuple_SetItem(results, i, one) != 0)
            Py_CLEAR(results);
    }
    arguments_clear(&a);
    return results;
}

static PyObject *packed(const ew_operator *op, arguments *a)
{
    const ew_request *r = &a->request;
    ew_xla_call head = {r->form, r->size_count, .has_ignored = r->ignore_index != NULL, a->ignored,
                        a->check ? a->check : thread_check};
    const ew_tensor *outputs = a->tensors + a->count;
    if (describe_outputs(op, a) < 0)
        return NULL;
    memcpy(head.sizes, r->sizes, sizeof head.sizes);
    memcpy(head.options, r->options, sizeof head.options);
    int64_t listed = 0;
    for (int i = 0; i < EW_MAX_ARRAYS; i++) {
        head.inputs |= (int64_t)(r->in[i] != NULL) << i;
        head.outputs |= (int64_t)(i < op->num_outputs && outputs[i].dtype) << i;
        if (i < EW_MAX_OPTIONS && op->options[i].kind == EW_OPTION_LIST)
            listed = r->options[i].integer;
    }
    PyObject *bytes = PyBytes_FromStringAndSize((const char *)&head, sizeof head);
    PyBytes_ConcatAndDel(&bytes, PyBytes_FromStringAndSize((const char *)r->list, listed * 8));
    return bytes;
}

static PyObject *pack(PyObject *self, PyObject *given)
{
    const ew_operator *op = ((callable *)self)->op;
    arguments a;
    const bool good = arguments_read(&a, op, NULL, given, 0, NULL);
    if (good && PyList_Size(a.symbols) > 0)
        PyErr_Format(PyExc_TypeError, "sizes must be known, but these are not: %R", a.symbols);
    PyObject *bytes = PyErr_Occurred() ? NULL : packed(op, &a);
    arguments_clear(&a);
    return bytes;
}

/* Takes a context, and a tuple with the other arguments of make_graph for each graph. */
PyObject *make_graphs(PyObject *Py_UNUSED(module), PyObject *given)
{
    PyObject *first = NULL;
    PyObject *each = NULL;
    context *c =
        PyArg_ParseTuple(given, "OO!", &first, &PyTuple_Type, &each) ? as_context(first) : NULL;
    if (!c)
        return NULL;
    const size_t count = (size_t)PyTuple_Size(each);
    arguments *all = PyMem_Malloc(count * sizeof *all);
    ew_request *requests = PyMem_Malloc(count * sizeof *requests);
    ew_subject **made = (ew_subject **)PyMem_Calloc(count, sizeof(ew_subject *));
    const ew_operator *op = ew_operator_find("make_graph");
    bool good = all && requests && made;
    if (!good)
        PyErr_NoMemory();
    size_t read = 0;
    for (; good && read < count; read++) {
        good = arguments_read(&all[read], op, c->exporter, PyTuple_GetItem(each, (Py_ssize_t)read),
                              0, NULL);
        requests[read] = all[read].request;
    }
    good = good && context_run(c, EW_CHECK_IMMEDIATE, run,
                               &(running){NULL, requests, (int64_t)count, made});
    PyObject *results = good ? PyTuple_New((Py_ssize_t)count) : NULL;
    for (size_t i = 0; i < read; i++) {
        arguments_clear(&all[i]);
        PyObject *one = made[i] ? handle_new(made[i], c) : NULL;
        if (!one || !results || PyTuple_SetItem(results, (Py_ssize_t)i, Py_NewRef(one)) != 0)
            Py_CLEAR(results);
        Py_XDECREF(one);
    }
    PyMem_Free(all);
    PyMem_Free(requests);
    PyMem_Free((void *)made);
    return results;
}

static PyObject *field(PyObject *self, void *at);

/* Getters, since PyTorch 2.7 cannot trace the members of a type. */
#define FIELD(name, at) {name, field, NULL, NULL, &getters[at]}
static PyGetSetDef getters[] = {
    FIELD("name", 0),       FIELD("inputs", 1), FIELD("options", 2),      FIELD("schema", 3),
    FIELD("num_inputs", 4), FIELD("makes", 5),  FIELD("is_traceable", 6), {0}};

static PyObject *field(PyObject *self, void *at)
{
    return Py_NewRef(PyTuple_GetItem(((callable *)self)->fields, (PyGetSetDef *)at - getters));
}

static PyMethodDef methods[] = {{"flat", call_flat, METH_VARARGS, NULL},
                                {"describe", describe, METH_VARARGS, NULL},
                                {"pack", pack, METH_VARARGS, NULL},
                                {0}};
static PyType_Slot slots[] = {
    SLOT(Py_tp_call, call), {Py_tp_getset, getters}, {Py_tp_methods, methods}, {0}};
static PyType_Spec spec = {"edgewise._core.Operator", sizeof(callable), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};

/* The first field of each item, up to one that is NULL. */
static PyObject *names_of(const void *items, size_t size)
{
    PyObject *names = PyList_New(0);
    for (const char *at = items; names && *(const char *const *)at; at += size) {
        PyObject *name = PyUnicode_FromString(*(const char *const *)at);
        if (!name || PyList_Append(names, name) != 0)
            Py_CLEAR(names);
        Py_XDECREF(name);
    }
    return names;
}

/* They last as long as the process. */
bool operators_start(PyObject *module)
{
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(&spec);
    bool good = type && PyModule_AddType(module, type) == 0;
    for (int32_t i = 0; good && ew_operator_at(i); i++) {
        const ew_operator *op = ew_operator_at(i);
        /* Its inputs are then all its arguments but the last. */
        const bool is_open = op->flags & EW_LISTS;
        callable *self = (callable *)PyType_GenericAlloc(type, 0);
        if (!self)
            return false;
        self->op = op;
        PyObject *inputs = names_of((const void *)op->inputs, sizeof *op->inputs);
        self->fields = Py_BuildValue(
            "NNNsnNN", PyUnicode_InternFromString(op->name), inputs,
            names_of(op->options, sizeof *op->options), ew_torch_schema(op).text,
            inputs && !is_open ? PyList_Size(inputs) : -1, PyBool_FromLong(op->flags & EW_MAKES),
            PyBool_FromLong(!(op->flags & EW_UNTRACED)));
        good = self->fields && PyModule_AddObjectRef(module, op->name, &self->base) == 0;
    }
    return good;
}
