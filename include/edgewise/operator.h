/* Every operation behind one description, for bindings and frameworks. Programs that use Edgewise
 * do not need it, and unlike the other headers it changes between releases.
 *
 * An operator runs over a subject, takes input tensors and options, and tells the shapes of its
 * outputs. Its name and those of its arguments are stable, since saved programs hold them. */
#ifndef EDGEWISE_OPERATOR_H
#define EDGEWISE_OPERATOR_H

#include <edgewise/edgewise.h>

EW_BEGIN_DECLS

#define EW_MAX_ARRAYS (2 * EW_MAX_PARTS + 1)
#define EW_MAX_OPTIONS 5

/* ---- Subjects ---- */

/* A graph or an index in the library's memory, which may be the graph of a sample. Thread-safe. */
typedef struct ew_subject ew_subject;

/* Takes over the graph, even if it fails. */
EW_API EW_MUST_USE ew_status ew_subject_create(ew_graph *graph, ew_subject **subject);
EW_API ew_subject *ew_subject_retain(ew_subject *subject);
EW_API void ew_subject_release(ew_subject *subject);

/* Writes its sizes as a request has them, and returns how many there are. */
EW_API int32_t ew_subject_sizes(const ew_subject *subject, int64_t *sizes);
EW_API int64_t ew_subject_bytes(const ew_subject *subject);
EW_API const ew_sample *ew_subject_sample(const ew_subject *subject); /* or NULL */

/* Stores it in a buffer. *moved is the same subject, if possible in that memory, with all that is
 * known of it and with the lifetime rules of any ew_graph. It is NULL if the buffer is not right
 * for good, as under capture. In every case `owner` releases the memory once, as if it had
 * allocated it.
 */
EW_API EW_MUST_USE ew_status ew_subject_move(ew_context *context, ew_subject *subject,
                                             const ew_tensor *buffer, const ew_allocator *owner,
                                             ew_subject **moved);

/* For an allocator that is slow to call: outside captures, a kernel's scratch of at most so many
 * bytes comes from the library's own cache. */
EW_API void ew_context_keep_scratch(ew_context *context, int64_t bytes);

/* Waits for the context's stream, and reports no fault. */
EW_API EW_MUST_USE ew_status ew_context_wait(ew_context *context);

/* ---- Requests ---- */

/* What an operator runs over. The three after the first are a subject or its buffer. */
typedef enum ew_form {
    EW_FORM_NONE,
    EW_FORM_GRAPH,
    EW_FORM_TRANSPOSED,
    EW_FORM_CHECKED, /* an ew_index */
    EW_FORM_INDEX,
    EW_FORM_OFFSETS
} ew_form;

/* For a tracer's unknown sizes. A negative length then names one, and `combine` applies '+', '*' or
 * '/', which rounds down, to two lengths; '=' makes the first one known. An unknown length is never
 * 1. */
typedef struct ew_symbols {
    int64_t (*combine)(void *user, char operation, int64_t a, int64_t b);
    void *user;
} ew_symbols;

typedef union ew_value {
    int64_t integer; /* also the number of a choice, and the length of a list */
    double real;
} ew_value;

typedef struct ew_other_graph {
    ew_subject *subject;
    bool transposed;
} ew_other_graph;

typedef struct ew_request {
    ew_form form;
    int32_t size_count;
    /* Sources, destinations, edges and any types, after transposing; or rows and groups. */
    int64_t sizes[4];
    const ew_subject *subject;
    const ew_tensor *array; /* without a subject: a buffer, a raw index or raw offsets */
    const int64_t *ignore_index;
    const ew_tensor *in[EW_MAX_ARRAYS], *out[EW_MAX_ARRAYS];
    ew_value options[EW_MAX_OPTIONS];
    const int64_t *list;
    const ew_other_graph *others;
    bool allow_tf32;
    const ew_symbols *symbols; /* for describing alone */
    /* Of an expression, instead of `in`, `out` and the options: */
    const char *text;
    int32_t num_inputs, num_results;
    const ew_tensor *const *arrays; /* its inputs, and then its results */
} ew_request;

/* ---- Operators ---- */

typedef enum ew_option_kind {
    EW_OPTION_INTEGER,
    EW_OPTION_REAL,
    EW_OPTION_CHOICE,
    EW_OPTION_LIST,  /* of integers; an operator has one at most */
    EW_OPTION_GRAPHS /* the request's `others`; only the first option, and only if untraced */
} ew_option_kind;

typedef struct ew_option {
    const char *name;
    ew_option_kind kind;
    const char *const *choices; /* they end with NULL */
} ew_option;

enum {
    EW_MAKES = 1,      /* a subject, whose buffer is its last output */
    EW_UNTRACED = 2,   /* only running it tells its sizes, or it needs a subject */
    EW_MULTIPLIES = 4, /* allow_tf32 matters */
    EW_TYPED = 8,      /* it reads the types of edges */
    EW_DISTRUSTS = 16, /* it checks the buffer that it runs over */
    EW_LISTS = 32      /* it is the operator of expressions */
};

typedef struct ew_task ew_task;

typedef struct ew_operator {
    const char *name;
    int32_t num_outputs;
    int32_t flags;
    void (*describe)(const ew_request *request, ew_tensor *outputs);
    ew_status (*run)(const ew_request *request, ew_task *task);
    const char *inputs[EW_MAX_ARRAYS + 1]; /* these two end with a NULL name */
    ew_option options[EW_MAX_OPTIONS + 1];
} ew_operator;

/* NULL past the last, and for an unknown name. */
EW_API const ew_operator *ew_operator_at(int32_t number);
EW_API const ew_operator *ew_operator_find(const char *name);

EW_API EW_MUST_USE ew_status ew_option_choose(const ew_option *option, const char *choice,
                                              ew_value *value);

/* Writes the dtype and the shape of each output, with a dtype of 0 for one that is not wanted.
 * It reads no data, and leaves operands that do not fit for ew_operator_run to refuse. */
EW_API EW_MUST_USE ew_status ew_operator_describe(const ew_operator *op, const ew_request *request,
                                                  ew_tensor *outputs);

/* What it makes goes into its buffer, unless `made` is given to receive it. */
EW_API EW_MUST_USE ew_status ew_operator_run(ew_context *context, const ew_operator *op,
                                             const ew_request *request, ew_subject **made);

/* "make_graph" from COO for each request, as ew_graphs_from_coo. Each of `made` that is not NULL is
 * the caller's, after a failure too. */
EW_API EW_MUST_USE ew_status ew_operator_make_graphs(ew_context *context, int64_t count,
                                                     const ew_request *requests, ew_subject **made);

/* ---- Expressions ---- */

/* As ew_operator_describe for the operator "expression", into room for EW_EXPR_MAX_ARRAYS results.
 */
EW_API EW_MUST_USE ew_status ew_expression_describe(const ew_request *request, ew_tensor *results,
                                                    int32_t *count);

/* For each of EW_EXPR_MAX_ARRAYS inputs: 0 if it is not used, 1 if it is shared, and more if its
 * first axis counts rows. */
EW_API EW_MUST_USE ew_status ew_expression_outline(const char *text, uint8_t *roles,
                                                   int32_t *num_results);

/* The rest write a text, for `free`, and read only the inputs' dtypes and the shapes of their rows.
 * Of the sizes, it matters which are below the edges'. */

typedef struct ew_expression_part {
    const char *text;
    const int32_t *numbers; /* which of the request's inputs each of its own is */
    int32_t count;
} ew_expression_part;

/* The request's text, in which the letters from a on stand for the parts. `*is_dense` says whether
 * that is a matrix product over the edges, and so gains nothing from being an expression. */
EW_API EW_MUST_USE ew_status ew_expression_compose(const ew_request *request,
                                                   const ew_expression_part *parts, int32_t count,
                                                   ew_tensor *row, bool *is_dense, char **text);

typedef enum ew_derivation {
    EW_SAVING,   /* the same, with further results that spare its gradients work */
    EW_BACKWARD, /* the gradient of each flagged input, from those of the flagged results */
    EW_FORWARD,  /* the tangent of each result that has floats, from those of the flagged inputs */
    EW_EXPLAINED /* as ew_expr_explain */
} ew_derivation;

/* `flags` has one for each input, and then room for EW_EXPR_MAX_ARRAYS results. The new text's
 * inputs are `picks`, up to a -1, among the inputs, the results, and then the gradients of the
 * results or the tangents of the inputs. */
EW_API EW_MUST_USE ew_status ew_expression_derive(const ew_request *request, ew_derivation how,
                                                  const bool *flags, int32_t *picks, char **text);

/* ---- Runtimes that call operators without Python ---- */

/* The operator's declaration for PyTorch, under the overload EW_TORCH_OVERLOAD. */
#define EW_TORCH_OVERLOAD "v2"
typedef struct ew_schema {
    char text[1024];
} ew_schema;
EW_API ew_schema ew_torch_schema(const ew_operator *op);

/* Defines them in libtorch 2.10 or later, which the program has loaded, so that it can run a
 * package of AOTInductor's. Call it before other threads do. A process with Python imports edgewise
 * instead. */
EW_API EW_MUST_USE ew_status ew_torch_register(void);

/* A request without its tensors, which any list follows. */
typedef struct ew_xla_call {
    int64_t form, size_count, sizes[4];
    int64_t has_ignored, ignored, check;
    int64_t inputs, outputs; /* a bit for each that is present */
    ew_value options[EW_MAX_OPTIONS];
} ew_xla_call;

/* A handler for XLA's foreign-function interface, for "cpu", "cuda" or "hip"; else NULL. Its
 * attributes are `call`, that struct as an array of i64, the operator's `name`, and any
 * expression's `text`. Its operands are the request's array, if the form has one, and then the
 * inputs. */
typedef void *ew_xla_handler(void *frame);
EW_API ew_xla_handler *ew_xla_handler_for(const char *backend);

/* ew_take_deferred_fault for the contexts that those two have made. */
EW_API EW_MUST_USE ew_status ew_runtimes_take_fault(void);

EW_END_DECLS

#endif
