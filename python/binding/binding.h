/* What the files of edgewise._core share. It uses Python's limited API alone. */
#ifndef EW_BINDING_H
#define EW_BINDING_H

#include <Python.h>

#include <edgewise/edgewise.h>

/* Python's tables hold functions as object pointers, which ISO C has no cast for. */
#define SLOT(id, function) {id, __extension__(void *)(function)}

/* ---- errors.c ---- */

bool errors_start(void);

/* Raises the exception of a failed call, and returns NULL. */
PyObject *raise_status(ew_status status);

/* Issues what the library has warned of on this thread. False if that raised. */
bool issue_warnings(void);

/* ---- arrays.c ---- */

/* Views an array through what `exporter` makes of it, and returns that, to be held while the view
 * is in use; or NULL with an exception. */
PyObject *view_array(PyObject *exporter, PyObject *array, ew_tensor *view);

/* ---- memory.c ---- */

bool memory_start(void);

/* Advises the system on the huge pages that lie wholly inside (address, bytes). */
PyObject *prefer_huge_pages(PyObject *module, PyObject *arguments);

/* Memory from a function that takes bytes and returns (owner, address). An owner that can be
 * called gets the address back on release. */
ew_allocator python_allocator(PyObject *allocate);

/* Forgets what that function raised on this thread, after raising it again if `raise` is set.
 * Returns whether it did. */
bool settle_allocations(bool raise);

/* ---- handle.c ---- */

/* A graph and its transpose, and the sample that they are of, if any; or an index. */
typedef struct handle {
    PyObject base;
    ew_graph *graphs[2];
    ew_sample *sample;
    ew_index *index;
} handle;

extern PyType_Spec handle_spec;
extern PyTypeObject *handle_type;

/* Takes over whichever of the three is given, even if it fails. */
PyObject *handle_new(ew_graph *graph, ew_sample *sample, ew_index *index);

/* ---- calls.c ---- */

enum { MOST_ARRAYS = 2 * EW_MAX_PARTS + 1, MOST_SIZES = 4, MOST_OPTIONS = 8 + 4 * EW_MAX_TERMS };

/* One call. The order of its arrays and numbers is in _primitives.py. */
typedef struct request {
    ew_context *context;
    const ew_graph *graph;
    const ew_sample *sample;
    ew_groups groups;
    int64_t sizes[MOST_SIZES];
    const int64_t *options; /* a float is there as its bits */
    const ew_tensor *in[MOST_ARRAYS], *out[MOST_ARRAYS];
    ew_graph *made_graph;
    ew_sample *made_sample;
    ew_index *made_index;
} request;

typedef ew_status (*call_body)(request *r);

typedef struct named_call {
    const char *name;
    call_body body;
} named_call;

#define NAMED(body) {#body, body}

/* NULL if there is none of that name. */
call_body find_call(const char *name);

/* ---- typed_calls.c, attention_calls.c, sample_calls.c ---- */

/* Each ends with a NULL name. */
extern const named_call typed_calls[], attention_calls[], sample_calls[];
PyObject *preset_terms(PyObject *module, PyObject *name);

/* ---- context.c, files.c ---- */

extern PyType_Spec context_spec;
PyObject *read_edges(PyObject *module, PyObject *args);

#endif
