/* From an operator's Python arguments to a request. */
#include "binding.h"

/* The fields of a Structure. */
enum { ARRAY, FORM, SIZES, HOME, IGNORED, CHECK };

static bool read_integer(PyObject *object, int64_t *number)
{
    int overflow = 0;
    *number = object ? PyLong_AsLongLongAndOverflow(object, &overflow) : -1;
    if (overflow)
        PyErr_Format(PyExc_ValueError, "%R does not fit in 64 bits", object);
    return *number != -1 || !PyErr_Occurred();
}

static bool read_length(PyObject *symbols, PyObject *object, int64_t *length)
{
    if (!symbols || !object || (PyLong_CheckExact(object) && PyLong_AsDouble(object) >= 0))
        return read_integer(object, length);
    *length = -1 - PyList_Size(symbols);
    return PyList_Append(symbols, object) == 0;
}

PyObject *length_object(PyObject *symbols, int64_t length)
{
    return symbols && length < 0 ? Py_XNewRef(PyList_GetItem(symbols, -1 - length))
                                 : PyLong_FromLongLong(length);
}

PyObject *shape_object(PyObject *symbols, int32_t ndim, const int64_t *shape)
{
    PyObject *tuple = PyTuple_New(ndim);
    for (int32_t axis = 0; tuple && axis < ndim; axis++) {
        PyObject *length = length_object(symbols, shape[axis]);
        if (!length || PyTuple_SetItem(tuple, axis, length) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

/* After a failure it gives 0, and leaves the exception. */
int64_t combine_symbols(void *symbols, char operation, int64_t a, int64_t b)
{
    PyObject *left = PyErr_Occurred() ? NULL : length_object(symbols, a);
    PyObject *right = left ? length_object(symbols, b) : NULL;
    PyObject *result = !right             ? NULL
                       : operation == '=' ? PyNumber_Index(left)
                       : operation == '+' ? PyNumber_Add(left, right)
                       : operation == '*' ? PyNumber_Multiply(left, right)
                                          : PyNumber_FloorDivide(left, right);
    int64_t length = 0;
    const bool good = result && read_length(symbols, result, &length);
    Py_XDECREF(left);
    Py_XDECREF(right);
    Py_XDECREF(result);
    return good ? length : 0;
}

int32_t read_lengths(PyObject *symbols, PyObject *tuple, int64_t *lengths, int32_t most)
{
    const Py_ssize_t count = tuple ? PyTuple_Size(tuple) : -1;
    bool good = count >= 0 && count <= most;
    if (count > most)
        PyErr_Format(PyExc_ValueError, "an array has %zd axes, but at most %d are supported", count,
                     most);
    for (Py_ssize_t i = 0; good && i < count; i++)
        good = read_length(symbols, PyTuple_GetItem(tuple, i), &lengths[i]);
    return good ? (int32_t)count : -1;
}

static bool read_dtype(PyObject *array, ew_dtype *dtype)
{
    static const char *const names[] = {"",         "float32", "float64", "float16",
                                        "bfloat16", "int32",   "int64"};
    PyObject *own = PyObject_GetAttrString(array, "dtype");
    PyObject *text = own ? PyObject_Str(own) : NULL;
    const char *name = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    name = name && strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
    int found = EW_I64;
    while (name && found > 0 && strcmp(names[found], name) != 0)
        found--;
    *dtype = (ew_dtype)found;
    if (name && !found)
        refuse_dtype(name);
    Py_XDECREF(own);
    Py_XDECREF(text);
    return name && found;
}

static bool read_array(arguments *a, PyObject *array, const ew_tensor **tensor)
{
    if (!array || array == Py_None)
        return array != NULL;
    ew_tensor *t = &a->tensors[a->count];
    PyObject *held =
        a->exporter ? view_array(a->exporter, array, t) : PyObject_GetAttrString(array, "shape");
    a->exported[a->count++] = held;
    *tensor = t;
    if (a->exporter || !held)
        return held != NULL;
    t->ndim = read_lengths(a->symbols, held, t->shape, EW_MAX_DIMS);
    return t->ndim >= 0 && read_dtype(array, &t->dtype);
}

static bool read_structure(arguments *a, PyObject *structure)
{
    ew_request *r = &a->request;
    int64_t form = 0;
    if (!structure || !read_integer(PyTuple_GetItem(structure, CHECK), &a->check) ||
        !read_integer(PyTuple_GetItem(structure, FORM), &form))
        return false;
    r->form = (ew_form)form;
    r->size_count = read_lengths(a->symbols, PyTuple_GetItem(structure, SIZES), r->sizes, 4);
    PyObject *ignored = PyTuple_GetItem(structure, IGNORED);
    PyObject *array = PyTuple_GetItem(structure, ARRAY);
    r->ignore_index = ignored == Py_None ? NULL : &a->ignored;
    if (r->size_count < 0 || (r->ignore_index && !read_integer(ignored, &a->ignored)))
        return false;
    /* Another thread may move it meanwhile. */
    if (Py_TYPE(array) == handle_type)
        r->subject = a->subject = ew_subject_retain(((handle *)array)->subject);
    return r->subject || !a->exporter || read_array(a, array, &r->array);
}

static bool read_list(arguments *a, PyObject *given, int64_t *length)
{
    PyObject *items = PySequence_Tuple(given);
    *length = items ? PyTuple_Size(items) : 0;
    a->request.list = a->list = PyMem_Calloc((size_t)*length + 1, sizeof *a->list);
    bool good = items && a->list;
    if (items && !good)
        PyErr_NoMemory();
    for (Py_ssize_t i = 0; good && i < *length; i++)
        good = read_integer(PyTuple_GetItem(items, i), &a->list[i]);
    Py_XDECREF(items);
    return good;
}

/* A tuple of Structures, each of a Handle. */
static bool read_graphs(arguments *a, PyObject *given, int64_t *length)
{
    *length = PyTuple_Size(given);
    if (*length < 0)
        return false;
    a->request.others = a->others = PyMem_Calloc((size_t)*length + 1, sizeof *a->others);
    if (!a->others)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < *length; i++) {
        int64_t form = 0;
        PyObject *structure = PyTuple_GetItem(given, i);
        if (!read_integer(PyTuple_GetItem(structure, FORM), &form))
            return false;
        PyObject *own = PyTuple_GetItem(structure, ARRAY);
        if (Py_TYPE(own) != handle_type)
            return PyErr_Format(PyExc_TypeError, "graph %zd is being traced", i);
        a->others[i] = (ew_other_graph){ew_subject_retain(((handle *)own)->subject),
                                        form == EW_FORM_TRANSPOSED};
    }
    return true;
}

static bool read_option(arguments *a, const ew_option *option, PyObject *given, ew_value *value)
{
    if (option->kind == EW_OPTION_LIST)
        return read_list(a, given, &value->integer);
    if (option->kind == EW_OPTION_GRAPHS)
        return read_graphs(a, given, &value->integer);
    if (option->kind == EW_OPTION_INTEGER)
        return read_length(PyLong_Check(given) ? NULL : a->symbols, given, &value->integer);
    if (option->kind == EW_OPTION_REAL) {
        value->real = PyFloat_AsDouble(given);
        return !PyErr_Occurred();
    }
    PyObject *text = PyObject_Str(given);
    const char *choice = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    const ew_status status = choice ? ew_option_choose(option, choice, value) : EW_OK;
    Py_XDECREF(text);
    return choice && (status == EW_OK || raise_status(status));
}

typedef struct cursor {
    PyObject *given, *keywords;
    Py_ssize_t next, count;
} cursor;

static PyObject *take(cursor *c, const char *name)
{
    PyObject *found = c->next < c->count ? PyTuple_GetItem(c->given, c->next)
                      : c->keywords      ? PyDict_GetItemString(c->keywords, name)
                                         : NULL;
    c->next++;
    return found ? found : PyErr_Format(PyExc_TypeError, "the argument %s is missing", name);
}

static bool read_expression(arguments *a, cursor *c)
{
    ew_request *r = &a->request;
    r->arrays = a->arrays;
    bool good = c->count - c->next <= EW_EXPR_MAX_ARRAYS + 1;
    if (!good)
        PyErr_Format(PyExc_ValueError, "an expression has more than %d arrays", EW_EXPR_MAX_ARRAYS);
    for (; good && c->next < c->count - 1; r->num_inputs++) {
        PyObject *array = take(c, "inputs");
        good = array == Py_None ? PyErr_Format(PyExc_TypeError, "an input is None") != NULL
                                : read_array(a, array, &a->arrays[r->num_inputs]);
    }
    PyObject *text = good ? take(c, "text") : NULL;
    r->text = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    return r->text != NULL;
}

bool arguments_read(arguments *a, const ew_operator *op, PyObject *exporter, PyObject *given,
                    Py_ssize_t skipped, PyObject *keywords)
{
    memset(a, 0, offsetof(arguments, tensors));
    a->exporter = exporter;
    a->symbols = exporter ? NULL : PyList_New(0);
    cursor c = {given, keywords, skipped, PyTuple_Size(given)};
    bool good = (exporter || a->symbols) && read_structure(a, take(&c, "structure"));
    good = good && (!(op->flags & EW_LISTS) || read_expression(a, &c));
    for (int i = 0; good && op->inputs[i]; i++)
        good = read_array(a, take(&c, op->inputs[i]), &a->request.in[i]);
    for (int i = 0; good && op->options[i].name; i++) {
        PyObject *value = take(&c, op->options[i].name);
        good = value && read_option(a, &op->options[i], value, &a->request.options[i]);
    }
    if (good && c.count + (keywords ? PyDict_Size(keywords) : 0) > c.next)
        return PyErr_Format(PyExc_TypeError, "%s has been given too many arguments", op->name);
    return good;
}

void arguments_clear(arguments *a)
{
    while (a->count > 0)
        Py_DecRef(a->exported[--a->count]);
    ew_subject_release(a->subject);
    Py_XDECREF(a->symbols);
    PyMem_Free(a->list);
    for (const ew_other_graph *other = a->others; other && other->subject; other++)
        ew_subject_release(other->subject);
    PyMem_Free(a->others);
}
