/* What the files of operators share. Each holds a table, and for each row how to describe and run
 * it.
 */
#ifndef EW_OPERATORS_OPERATORS_H
#define EW_OPERATORS_OPERATORS_H

#include "graph/flat.h"

struct ew_subject {
    atomic_int references;
    ew_graph *graphs[2]; /* itself and its transpose; an index is the first */
    ew_sample *sample;   /* or NULL */
};

/* Takes over the sample, even if it fails. */
ew_status subject_of_sample(ew_sample *sample, ew_subject **subject);

/* A request's subject in the form that the library's functions take, and what they make. */
struct ew_task {
    ew_context *context;
    const ew_graph *graph; /* an index too */
    ew_groups groups;
    const ew_tensor *buffer; /* for what is made, until that is in it; or NULL */
    ew_graph *made;
    ew_sample *made_sample;
};

/* Each ends with a NULL name. */
extern const ew_operator message_operators[], graph_operators[], typed_operators[],
    attention_operators[], sample_operators[], making_operators[], expression_operators[];

/* In the order of ew_reduce, to sum and mean, to max and min, and to logsumexp. */
extern const char *const linear_reductions[], *const edge_reductions[], *const group_reductions[];

#define INTEGER(name) {name, EW_OPTION_INTEGER, NULL}
#define REAL(name) {name, EW_OPTION_REAL, NULL}
#define CHOICE(name, choices) {name, EW_OPTION_CHOICE, choices}
#define LIST(name) {name, EW_OPTION_LIST, NULL}
#define GRAPHS(name) {name, EW_OPTION_GRAPHS, NULL}

/* The indices of a request's sizes. */
enum { SOURCES, DESTINATIONS, EDGES, TYPES };
enum { ROWS, GROUPS };

ew_status check_request(const ew_operator *op, const ew_request *r);

/* Of the subject's buffer, as it was stored. */
ew_graph_sizes stored_sizes(const ew_request *r);

/* ---- Describing. These take NULL and scalars, for the run to refuse. ---- */

int64_t length_at(const ew_tensor *t,
                  int32_t axis); /* from the end if negative; 0 if there is none */
int64_t length_sum(const ew_request *r, int64_t a, int64_t b);
int64_t length_product(const ew_request *r, int64_t a, int64_t b);
ew_dtype dtype_of(const ew_tensor *t);

ew_tensor shaped(ew_dtype dtype, int32_t ndim, const int64_t *shape);
ew_tensor with_rows(const ew_tensor *like, int64_t rows);
ew_tensor indices(int64_t length); /* a caller may give i32 instead */
ew_tensor buffer_for(const ew_request *r, ew_graph_sizes sizes, bool typed);

/* A gradient for each of the first inputs whose bit is in `wanted`. */
void describe_gradients(const ew_request *r, int64_t wanted, int count, ew_tensor *outputs);

/* One output with a row for each row of the groups, like the last input that is present. */
void describe_spread(const ew_request *r, ew_tensor *outputs);

#endif
