/* The edges of a file, as bytes that NumPy views. */
#include "binding.h"

static PyObject *bytes_of(const ew_tensor *t)
{
    return PyByteArray_FromStringAndSize(
        t->data, (Py_ssize_t)((size_t)t->shape[0] * ew_dtype_size(t->dtype)));
}

PyObject *read_edges(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *path = NULL;
    long long num_nodes = -1;
    long long first_id = 0;
    ew_read_args options = EW_READ_ARGS_INIT;
    if (!PyArg_ParseTuple(args, "O&LzL", PyUnicode_FSConverter, &path, &num_nodes, &options.columns,
                          &first_id))
        return NULL;
    options.first_id = first_id;
    options.num_nodes = num_nodes;
    const char *name = PyBytes_AsString(path);
    ew_edges *edges = NULL;
    PyThreadState *state = PyEval_SaveThread();
    const ew_status status = ew_edges_read(name, &options, &edges);
    PyEval_RestoreThread(state);
    Py_DECREF(path);
    if (status != EW_OK)
        return raise_status(status);
    PyObject *result = Py_BuildValue(
        "LLNNN", (long long)edges->num_src, (long long)edges->num_dst, bytes_of(&edges->src),
        bytes_of(&edges->dst), edges->weighted ? bytes_of(&edges->weights) : Py_NewRef(Py_None));
    ew_edges_free(edges);
    return result;
}
