/* The Python object that owns an ew_graph, an ew_sample or an ew_index. */
#include "binding.h"

PyTypeObject *handle_type;

PyObject *handle_new(ew_graph *graph, ew_sample *sample, ew_index *index)
{
    handle *self = (handle *)PyType_GenericAlloc(handle_type, 0);
    if (!self) {
        ew_graph_free(graph);
        ew_sample_free(sample);
        ew_index_free(index);
        return NULL;
    }
    self->graphs[0] = graph;
    self->index = index;
    self->sample = sample;
    ew_status status = sample ? ew_sample_graph(sample, &self->graphs[0]) : EW_OK;
    if (self->graphs[0])
        status = ew_graph_transpose(self->graphs[0], &self->graphs[1]);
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
    ew_sample_free(self->sample);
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

static PyObject *stages(PyObject *object, PyObject *Py_UNUSED(none))
{
    const ew_sample *sample = ((handle *)object)->sample;
    PyObject *list = PyList_New((Py_ssize_t)ew_sample_hops(sample) + 1);
    for (int32_t hops = 0; list && hops <= ew_sample_hops(sample); hops++) {
        PyObject *pair = Py_BuildValue("LL", (long long)ew_sample_num_nodes(sample, hops),
                                       (long long)ew_sample_num_edges(sample, hops));
        if (!pair || PyList_SetItem(list, hops, pair) != 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyMethodDef methods[] = {{"stages", stages, METH_NOARGS, NULL},
                                {"num_edges", num_edges, METH_NOARGS, NULL},
                                {"bytes_held", bytes_held, METH_NOARGS, NULL},
                                {0}};
static PyType_Slot slots[] = {SLOT(Py_tp_dealloc, handle_free), {Py_tp_methods, methods}, {0}};

PyType_Spec handle_spec = {"edgewise._core.Handle", sizeof(handle), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
