/* Statuses become exceptions, and logged warnings become Python's. */
#include "binding.h"

static PyObject *errors; /* the module edgewise._errors */

/* The library logs without the GIL, and in places where nothing can be raised. */
static _Thread_local char warning[2048];

static void take_message(void *user, ew_log_level level, const char *message)
{
    (void)user;
    if (level == EW_LOG_WARNING && !warning[0])
        snprintf(warning, sizeof warning, "%s", message);
    else
        fprintf(stderr, "edgewise: %s\n", message);
}

bool errors_start(void)
{
    ew_set_log_callback(take_message, NULL);
    errors = PyImport_ImportModule("edgewise._errors");
    return errors != NULL;
}

PyObject *raise_status(ew_status status)
{
    const char *message = ew_last_error();
    PyObject *text = PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "replace");
    PyObject *type =
        text ? PyObject_CallMethod(errors, "exception_for", "s", ew_status_name(status)) : NULL;
    if (type)
        PyErr_SetObject(type, text);
    Py_XDECREF(type);
    Py_XDECREF(text);
    return NULL;
}

bool settle(ew_status status)
{
    if (settle_allocations(status == EW_ERROR_MEMORY))
        return false;
    if (status != EW_OK)
        return raise_status(status);
    if (!warning[0])
        return true;
    PyObject *text = PyUnicode_DecodeFSDefault(warning);
    warning[0] = '\0';
    PyObject *result = PyObject_CallMethod(errors, "warn", "N", text);
    Py_XDECREF(result);
    return result != NULL;
}
