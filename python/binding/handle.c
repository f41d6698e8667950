/* The Python object that owns a subject: a graph or an index with all that is known of it. */
#include "binding.h"

PyTypeObject *handle_type;

PyObject *handle_new(ew_subject *subject, const context *maker)
{
    handle *self = (handle *)PyType_GenericAlloc(handle_type, 0);
    if (!self) {
        ew_subject_release(subject);
        return NULL;
    }
    self->subject = subject;
    self->place = Py_NewRef(maker->place);
    return &self->base;
}

static void handle_free(PyObject *object)
{
    const handle *self = (handle *)object;
    PyObject *type = (PyObject *)Py_TYPE(object);
    if (self->weak)
        PyObject_ClearWeakRefs(object);
    ew_subject_release(self->subject);
    Py_DecRef(self->place);
    Py_DecRef(self->dict);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyObject *sizes(PyObject *object, void *Py_UNUSED(unused))
{
    int64_t own[4];
    return shape_object(NULL, ew_subject_sizes(((handle *)object)->subject, own), own);
}

static PyObject *bytes_held(PyObject *object, void *Py_UNUSED(unused))
{
    return PyLong_FromLongLong(ew_subject_bytes(((handle *)object)->subject));
}

/* torch.compile runs a getter of C where it would trace one of Python. */
static PyObject *tensor(PyObject *object, void *Py_UNUSED(unused))
{
    PyObject *dict = ((handle *)object)->dict;
    PyObject *known = dict ? PyDict_GetItemString(dict, "torch") : NULL;
    if (known)
        return Py_NewRef(known);
    PyObject *module = PyImport_ImportModule("edgewise._torch.buffers");
    PyObject *buffer = module ? PyObject_CallMethod(module, "buffer_of", "O", object) : NULL;
    Py_XDECREF(module);
    return buffer;
}

static PyObject *stages(PyObject *object, PyObject *Py_UNUSED(none))
{
    const ew_sample *sample = ew_subject_sample(((handle *)object)->subject);
    PyObject *list = PyList_New((Py_ssize_t)ew_sample_hops(sample) + 1);
    for (int32_t hops = 0; list && hops <= ew_sample_hops(sample); hops++) {
        PyObject *pair = Py_BuildValue("LL", (long long)ew_sample_num_nodes(sample, hops),
                                       (long long)ew_sample_num_edges(sample, hops));
        if (!pair || PyList_SetItem(list, hops, pair) != 0)
            Py_CLEAR(list);
    }
    return list;
}

typedef struct removal {
    ew_subject *from, *to;
    ew_tensor buffer;
    PyObject *exported;
} removal;

static ew_status run_move(ew_context *inner, void *user)
{
    removal *m = user;
    const ew_allocator owner = python_owner(m->exported);
    m->exported = NULL;
    return ew_subject_move(inner, m->from, &m->buffer, &owner, &m->to);
}

static PyObject *move(PyObject *object, PyObject *given)
{
    handle *self = (handle *)object;
    context *c = as_context(given);
    removal m = {.from = ew_subject_retain(self->subject)};
    ew_request r = {.form = EW_FORM_GRAPH};
    r.size_count = ew_subject_sizes(m.from, r.sizes);
    r.form = r.size_count == 2 ? EW_FORM_CHECKED : r.form;
    const bool described =
        c && settle(ew_operator_describe(ew_operator_find("store"), &r, &m.buffer));
    PyObject *buffer = described ? context_array(c, &m.buffer, &m.exported) : NULL;
    if (buffer && !context_run(c, EW_CHECK_IMMEDIATE, run_move, &m))
        Py_CLEAR(buffer);
    ew_subject *left = m.to ? self->subject : NULL;
    self->subject = m.to ? m.to : self->subject;
    ew_subject_release(left);
    ew_subject_release(m.from);
    Py_XDECREF(m.exported);
    return buffer ? Py_BuildValue("NO", buffer, m.to ? Py_True : Py_False) : NULL;
}

static PyMethodDef methods[] = {
    {"stages", stages, METH_NOARGS, NULL}, {"move", move, METH_O, NULL}, {0}};
static PyGetSetDef getters[] = {
    {"sizes", .get = sizes}, {"nbytes", .get = bytes_held}, {"tensor", .get = tensor}, {0}};
static PyMemberDef members[] = {
    {"place", T_OBJECT_EX, offsetof(handle, place), 0, NULL},
    {"__dictoffset__", T_PYSSIZET, offsetof(handle, dict), READONLY, NULL},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(handle, weak), READONLY, NULL},
    {0}};
static PyType_Slot slots[] = {SLOT(Py_tp_dealloc, handle_free),
                              {Py_tp_methods, methods},
                              {Py_tp_getset, getters},
                              {Py_tp_members, members},
                              {0}};

PyType_Spec handle_spec = {"edgewise._core.Handle", sizeof(handle), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
