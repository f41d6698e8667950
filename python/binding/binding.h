/* What the files of edgewise._core share. It uses Python's limited API alone. */
#ifndef EW_BINDING_H
#define EW_BINDING_H

#include <Python.h>
#include <structmember.h>

#include <edgewise/operator.h>

#include <pthread.h>

/* Python's tables hold functions as object pointers, which ISO C has no cast for. */
#define SLOT(id, function) {id, __extension__(void *)(function)}

/* ---- errors.c ---- */

bool errors_start(void);

/* Raises the exception of a failed call, and returns NULL. */
PyObject *raise_status(ew_status status);

/* Ends a call of the library: raises its failure, or what an allocation raised, or issues its
 * warnings. False if anything was raised. */
bool settle(ew_status status);

/* ---- arrays.c ---- */

void refuse_dtype(const char *name);

/* Views an array through what `exporter` makes of it, and returns that, to be held while the view
 * is in use; or NULL with an exception. */
PyObject *view_array(PyObject *exporter, PyObject *array, ew_tensor *view);

/* ---- memory.c ---- */

bool memory_start(void);

/* Memory from a function that takes bytes and returns (owner, address). An owner that can be
 * called gets the address back on release. */
ew_allocator python_allocator(PyObject *allocate);

/* Forgets what that function raised on this thread, after raising it again if `raise` is set.
 * Returns whether it did. */
bool settle_allocations(bool raise);

/* Drops a reference, its `user`, on release. */
ew_allocator python_owner(PyObject *owner);

/* ---- context.c ---- */

typedef struct context {
    PyObject base;
    ew_context *inner;
    PyObject *place, *allocate;
    PyObject *exporter, *empty, *threads; /* the place's */
    char stages;
    pthread_mutex_t mutex;
} context;

extern PyType_Spec context_spec;
extern PyTypeObject *context_type;
extern _Thread_local ew_check thread_check;

/* NULL with an exception for any other object. */
context *as_context(PyObject *object);

/* Runs work(inner, user) without the GIL, under the thread's check mode unless `check` is set. */
typedef ew_status (*context_work)(ew_context *inner, void *user);
bool context_run(context *self, ew_check check, context_work work, void *user);

/* A new array of the place's, which `t` describes and then views while `*exported` is held. */
PyObject *context_array(const context *self, ew_tensor *t, PyObject **exported);

/* ---- handle.c ---- */

typedef struct handle {
    PyObject base;
    ew_subject *subject;
    PyObject *place, *dict, *weak;
} handle;

extern PyType_Spec handle_spec;
extern PyTypeObject *handle_type;

/* Takes over the subject, even if it fails. */
PyObject *handle_new(ew_subject *subject, const context *maker);

/* ---- request.c ---- */

/* A request, and what it points to. */
typedef struct arguments {
    ew_request request;
    int64_t ignored, check;
    PyObject *exporter; /* NULL to read shapes and dtypes alone, */
    PyObject *symbols;  /* and then a list of the lengths that are no ints */
    ew_subject *subject;
    int64_t *list;
    ew_other_graph *others; /* up to one without a subject */
    int count;
    ew_tensor tensors[2 * EW_EXPR_MAX_ARRAYS + 1];
    PyObject *exported[2 * EW_EXPR_MAX_ARRAYS + 1];
    const ew_tensor *arrays[2 * EW_EXPR_MAX_ARRAYS]; /* of an expression */
} arguments;

/* Reads a structure, the inputs and the options: from `skipped` on in `given`, and then by name.
 * An expression's inputs are followed by its text. arguments_clear follows in any case. */
bool arguments_read(arguments *a, const ew_operator *op, PyObject *exporter, PyObject *given,
                    Py_ssize_t skipped, PyObject *keywords);
void arguments_clear(arguments *a);

/* Returns how many there are, or -1. */
int32_t read_lengths(PyObject *symbols, PyObject *tuple, int64_t *lengths, int32_t most);

/* A length as an int, or as the symbol that it names. */
PyObject *length_object(PyObject *symbols, int64_t length);
PyObject *shape_object(PyObject *symbols, int32_t ndim, const int64_t *shape);
int64_t combine_symbols(void *symbols, char operation, int64_t a, int64_t b);

/* ---- operator.c, files.c, texts.c ---- */

bool operators_start(PyObject *module);
PyObject *make_graphs(PyObject *module, PyObject *given);
PyObject *read_edges(PyObject *module, PyObject *args);
PyObject *compose_text(PyObject *module, PyObject *given);
PyObject *derive_text(PyObject *module, PyObject *given);
PyObject *outline_text(PyObject *module, PyObject *text);

#endif
