/* Making one expression's text from another's. An input is described by a kind: its dtype's number
 * and its shape, in which the count of rows is 0. */
#include "binding.h"

#include <stdlib.h>

typedef struct described {
    ew_request request;
    ew_tensor kinds[EW_EXPR_MAX_ARRAYS];
    const ew_tensor *arrays[EW_EXPR_MAX_ARRAYS];
} described;

/* Returns how many there are, or -1. */
static Py_ssize_t count_up_to(PyObject *tuple, Py_ssize_t most)
{
    const Py_ssize_t count = PyTuple_Size(tuple);
    if (count > most)
        PyErr_Format(PyExc_ValueError,
                     "an expression has %zd arrays, but at most %zd are supported", count, most);
    return count > most ? -1 : count;
}

static bool describe(described *d, const char *text, PyObject *kinds, PyObject *sizes)
{
    ew_request *r = &d->request;
    *r = (ew_request){EW_FORM_GRAPH, .text = text, .arrays = d->arrays};
    r->num_inputs = (int32_t)count_up_to(kinds, EW_EXPR_MAX_ARRAYS);
    r->size_count = r->num_inputs < 0 ? -1 : read_lengths(NULL, sizes, r->sizes, 4);
    bool good = r->size_count >= 0;
    for (int32_t i = 0; good && i < r->num_inputs; i++) {
        ew_tensor *t = &d->kinds[i];
        PyObject *shape = NULL;
        *t = (ew_tensor){0};
        d->arrays[i] = t;
        good = PyArg_ParseTuple(PyTuple_GetItem(kinds, i), "iO", (int *)&t->dtype, &shape) &&
               (t->ndim = read_lengths(NULL, shape, t->shape, EW_MAX_DIMS)) >= 0;
    }
    return good;
}

static PyObject *take_text(char *text)
{
    PyObject *made = PyUnicode_FromString(text);
    free(text);
    return made;
}

PyObject *compose_text(PyObject *Py_UNUSED(module), PyObject *given)
{
    enum { MOST_PARTS = 26 };
    described d;
    ew_expression_part parts[MOST_PARTS];
    int32_t numbers[MOST_PARTS][EW_EXPR_MAX_ARRAYS];
    const char *form = NULL;
    PyObject *each = NULL;
    PyObject *kinds = NULL;
    PyObject *sizes = NULL;
    const bool is_read = PyArg_ParseTuple(given, "sOOO", &form, &each, &kinds, &sizes) &&
                         describe(&d, form, kinds, sizes);
    const Py_ssize_t count = is_read ? count_up_to(each, MOST_PARTS) : -1;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *own = NULL;
        int64_t wide[EW_EXPR_MAX_ARRAYS];
        const bool is_pair = PyArg_ParseTuple(PyTuple_GetItem(each, i), "sO", &parts[i].text, &own);
        parts[i].count = is_pair ? read_lengths(NULL, own, wide, EW_EXPR_MAX_ARRAYS) : -1;
        if (parts[i].count < 0)
            return NULL;
        for (int32_t k = 0; k < parts[i].count; k++)
            numbers[i][k] = (int32_t)wide[k];
        parts[i].numbers = numbers[i];
    }
    ew_tensor row;
    bool is_dense = false;
    char *text = NULL;
    if (count < 0 ||
        !settle(ew_expression_compose(&d.request, parts, (int32_t)count, &row, &is_dense, &text)))
        return NULL;
    return Py_BuildValue("NNiN", take_text(text), shape_object(NULL, row.ndim, row.shape),
                         (int)row.dtype, PyBool_FromLong(is_dense));
}

PyObject *derive_text(PyObject *Py_UNUSED(module), PyObject *given)
{
    described d;
    int how = 0;
    const char *source = NULL;
    PyObject *kinds = NULL;
    PyObject *sizes = NULL;
    PyObject *flagged = NULL;
    bool flags[2 * EW_EXPR_MAX_ARRAYS] = {0};
    const bool is_read =
        PyArg_ParseTuple(given, "isOOO", &how, &source, &kinds, &sizes, &flagged) &&
        describe(&d, source, kinds, sizes);
    const Py_ssize_t count = is_read ? count_up_to(flagged, sizeof flags) : -1;
    for (Py_ssize_t i = 0; i < count; i++)
        flags[i] = PyTuple_GetItem(flagged, i) == Py_True;
    int32_t picks[EW_EXPR_MAX_ARRAYS + 1];
    int64_t wide[EW_EXPR_MAX_ARRAYS];
    char *text = NULL;
    if (count < 0 ||
        !settle(ew_expression_derive(&d.request, (ew_derivation)how, flags, picks, &text)))
        return NULL;
    int32_t picked = 0;
    for (; picks[picked] >= 0; picked++)
        wide[picked] = picks[picked];
    return Py_BuildValue("NN", take_text(text), shape_object(NULL, picked, wide));
}

PyObject *outline_text(PyObject *Py_UNUSED(module), PyObject *text)
{
    uint8_t roles[EW_EXPR_MAX_ARRAYS];
    int32_t results = 0;
    const char *own = PyUnicode_AsUTF8AndSize(text, NULL);
    if (!own || !settle(ew_expression_outline(own, roles, &results)))
        return NULL;
    return Py_BuildValue("Ni", PyBytes_FromStringAndSize((const char *)roles, sizeof roles),
                         results);
}
