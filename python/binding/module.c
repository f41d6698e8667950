/* The module edgewise._core; _core.pyi describes it. */
#include "binding.h"

static PyMethodDef functions[] = {{"read_edges", read_edges, METH_VARARGS, NULL},
                                  {"preset_terms", preset_terms, METH_O, NULL},
                                  {"prefer_huge_pages", prefer_huge_pages, METH_VARARGS, NULL},
                                  {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "edgewise._core", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__core(void); // NOLINT(*-reserved-identifier)

PyMODINIT_FUNC PyInit__core(void) // NOLINT(*-reserved-identifier)
{
    if (!errors_start() || !memory_start())
        return NULL;
    handle_type = (PyTypeObject *)PyType_FromSpec(&handle_spec);
    PyObject *context_type = handle_type ? PyType_FromSpec(&context_spec) : NULL;
    PyObject *module = context_type ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddType(module, handle_type) != 0 ||
                   PyModule_AddType(module, (PyTypeObject *)context_type) != 0 ||
                   PyModule_AddStringConstant(module, "version", ew_version()) != 0))
        Py_CLEAR(module);
    Py_XDECREF(context_type);
    return module;
}
