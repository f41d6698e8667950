/* A framework's memory. As an ew_allocator, each block's owner is held until it is released. */
#include "binding.h"

static PyObject *owners; /* by address */

/* What the latest failed allocation raised. The library may try again, and then reports its own
 * error, but the framework's says more and is what callers catch. */
static _Thread_local PyObject *failure[3];

bool memory_start(void)
{
    owners = PyDict_New();
    return owners != NULL;
}

bool settle_allocations(bool raise)
{
    raise = raise && failure[0];
    if (raise)
        PyErr_Restore(failure[0], failure[1], failure[2]);
    for (int i = 0; i < 3; i++) {
        PyObject *held = raise ? NULL : failure[i];
        failure[i] = NULL;
        Py_XDECREF(held);
    }
    return raise;
}

static void *call_allocator(PyObject *function, size_t bytes)
{
    PyObject *block = PyObject_CallFunction(function, "K", (unsigned long long)bytes);
    PyObject *address = block ? PyTuple_GetItem(block, 1) : NULL;
    void *memory =
        address && PyDict_SetItem(owners, address, block) == 0 ? PyLong_AsVoidPtr(address) : NULL;
    Py_XDECREF(block);
    return memory;
}

static void *allocate(void *user, size_t bytes, ew_device device, void *stream)
{
    (void)device;
    (void)stream;
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool interrupted =
        failure[0] && !PyErr_GivenExceptionMatches(failure[0], PyExc_Exception);
    void *memory = interrupted ? NULL : call_allocator(user, bytes);
    if (PyErr_Occurred()) {
        PyObject *raised[3];
        PyErr_Fetch(&raised[0], &raised[1], &raised[2]);
        settle_allocations(false);
        memcpy((void *)failure, (const void *)raised, sizeof raised);
    }
    PyGILState_Release(state);
    return memory;
}

/* It can run while an exception is on its way. */
static void release(void *user, void *memory, ew_device device, void *stream)
{
    (void)user;
    (void)device;
    (void)stream;
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *pending[3];
    PyErr_Fetch(&pending[0], &pending[1], &pending[2]);
    PyObject *address = PyLong_FromVoidPtr(memory);
    PyObject *block = address ? Py_XNewRef(PyDict_GetItem(owners, address)) : NULL;
    /* Forgotten first, since the address can be handed out again as soon as it is free. */
    PyObject *owner =
        block && PyDict_DelItem(owners, address) == 0 ? PyTuple_GetItem(block, 0) : NULL;
    if (owner && PyCallable_Check(owner))
        Py_XDECREF(PyObject_CallFunctionObjArgs(owner, address, NULL));
    if (PyErr_Occurred())
        PyErr_WriteUnraisable(owner);
    Py_XDECREF(block);
    Py_XDECREF(address);
    PyErr_Restore(pending[0], pending[1], pending[2]);
    PyGILState_Release(state);
}

ew_allocator python_allocator(PyObject *function)
{
    return (ew_allocator){allocate, release, function};
}

static void drop(void *owner, void *memory, ew_device device, void *stream)
{
    (void)memory;
    (void)device;
    (void)stream;
    const PyGILState_STATE state = PyGILState_Ensure();
    Py_DecRef(owner);
    PyGILState_Release(state);
}

ew_allocator python_owner(PyObject *owner)
{
    return (ew_allocator){NULL, drop, owner};
}
