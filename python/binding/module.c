/* The module edgewise._core; _core.pyi describes it. */
#include "binding.h"

static PyObject *preset_terms(PyObject *Py_UNUSED(module), PyObject *name)
{
    ew_scorer scorer = EW_SCORER_INIT;
    const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
    PyObject *list =
        text && settle(ew_scorer_preset(&scorer, text)) ? PyList_New(scorer.num_terms) : NULL;
    for (Py_ssize_t i = 0; list && i < scorer.num_terms; i++) {
        const ew_score_term t = scorer.terms[i];
        PyObject *term = Py_BuildValue("iiii", t.head, t.relation, t.tail, t.sign);
        if (!term || PyList_SetItem(list, i, term) != 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *check_mode(PyObject *Py_UNUSED(module), PyObject *given)
{
    int mode = (int)thread_check;
    PyObject *before = PyArg_ParseTuple(given, "|i", &mode) ? PyLong_FromLong(thread_check) : NULL;
    thread_check = (ew_check)mode;
    return before;
}

static PyObject *xla_handler(PyObject *Py_UNUSED(module), PyObject *backend)
{
    const char *name = PyUnicode_AsUTF8AndSize(backend, NULL);
    return name ? PyCapsule_New(__extension__(void *) ew_xla_handler_for(name), NULL, NULL) : NULL;
}

static PyObject *take_runtimes_fault(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    return settle(ew_runtimes_take_fault()) ? Py_NewRef(Py_None) : NULL;
}

static PyMethodDef functions[] = {{"read_edges", read_edges, METH_VARARGS, NULL},
                                  {"make_graphs", make_graphs, METH_VARARGS, NULL},
                                  {"compose_text", compose_text, METH_VARARGS, NULL},
                                  {"derive_text", derive_text, METH_VARARGS, NULL},
                                  {"outline_text", outline_text, METH_O, NULL},
                                  {"preset_terms", preset_terms, METH_O, NULL},
                                  {"check_mode", check_mode, METH_VARARGS, NULL},
                                  {"xla_handler", xla_handler, METH_O, NULL},
                                  {"take_runtimes_fault", take_runtimes_fault, METH_NOARGS, NULL},
                                  {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "edgewise._core", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__core(void); // NOLINT(*-reserved-identifier)

PyMODINIT_FUNC PyInit__core(void) // NOLINT(*-reserved-identifier)
{
    if (!errors_start() || !memory_start())
        return NULL;
    handle_type = (PyTypeObject *)PyType_FromSpec(&handle_spec);
    context_type = handle_type ? (PyTypeObject *)PyType_FromSpec(&context_spec) : NULL;
    PyObject *module = context_type ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddType(module, handle_type) != 0 ||
                   PyModule_AddType(module, context_type) != 0 || !operators_start(module) ||
                   PyModule_AddStringConstant(module, "version", ew_version()) != 0))
        Py_CLEAR(module);
    return module;
}
