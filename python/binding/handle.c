/* The Python object that owns an ew_graph or an ew_index. */
#include "binding.h"

PyTypeObject *handle_type;

PyObject *handle_new(ew_graph *graph, ew_index *index)
{
    handle *self = (handle *)PyType_GenericAlloc(handle_type, 0);
    if (!self) {
        ew_graph_free(graph);
        ew_index_free(index);
        return NULL;
    }
    self->graphs[0] = graph;
    self->index = index;
    const ew_status status = graph ? ew_graph_transpose(graph, &self->graphs[1]) : EW_OK;
    if (status == EW_OK)
        return &self->base;
    Py_DECREF(&self->base);
    return raise_status(status);
}

static void handle_free(PyObject *object)
{
    const handle *self = (handle *)object;
    PyObject *type = (PyObject *)Py_TYPE(object);
    ew_graph_free(self->graphs[1]);
    ew_graph_free(self->graphs[0]);
    ew_index_free(self->index);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyObject *num_edges(PyObject *object, PyObject *Py_UNUSED(none))
{
    return PyLong_FromLongLong(ew_graph_num_edges(((handle *)object)->graphs[0]));
}

static PyObject *bytes_held(PyObject *object, PyObject *Py_UNUSED(none))
{
    return PyLong_FromLongLong(ew_graph_bytes(((handle *)object)->graphs[0]));
}

static PyMethodDef methods[] = {{"num_edges", num_edges, METH_NOARGS, NULL},
                                {"bytes_held", bytes_held, METH_NOARGS, NULL},
                                {0}};
static PyType_Slot slots[] = {SLOT(Py_tp_dealloc, handle_free), {Py_tp_methods, methods}, {0}};

PyType_Spec handle_spec = {"edgewise._core.Handle", sizeof(handle), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
