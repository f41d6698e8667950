/* The graphs and the strategies that every operation is tested on. */
#ifndef TESTS_CASES_H
#define TESTS_CASES_H

#include "support/array.h"

int graph_case_count(void);
const char *graph_case_name(int i);
edge_set graph_case(int i);

/* Up to `most` edges, of any skew and order. */
edge_set random_edges(int64_t most);

/* Edges from their two lists of ends. */
edge_set edges_of(int64_t num_src, int64_t num_dst, int64_t count, const double *src,
                  int64_t same_count, const double *dst);
edge_set reversed(edge_set edges);

/* A few dozen edges with a hub, an empty row and padding, and no two between the same nodes. */
edge_set small_edges(void);

/* The same destinations, with each edge as its own source, and -1 as the destination of padding. */
edge_set edges_by_id(const edge_set *edges);
const double *degrees_of(const edge_set *edges);

/* Three zeroed arrays. */
reference_result result_room(int64_t count);

/* Compares with the terms that a result has collected, each of which may be off by `relative`. */
void expect_sums(array *a, const reference_result *wanted, double relative);

/* The relative error of a sum of n exponentials of numbers below 16 in size, each rescaled once. */
double exponential_slack(ew_dtype real, double n);

/* With -1 as the ignored index. Prepared, if the latest exact_context forces a schedule. */
ew_graph *graph_of(ew_context *context, const edge_set *edges);
ew_graph *with_types(ew_context *context, const ew_graph *graph, const int64_t *types,
                     int64_t count);
ew_graph *transpose_of(const ew_graph *graph);
ew_graph *own_graph(ew_graph *graph); /* until the test or the scope ends */

/* Forced choices: each instruction set on the CPU, and each way to shape a team on a GPU. */
int strategy_count(void);
const char *strategy_name(int i);

/* NULL if this processor lacks the instructions. */
const ew_tuning *strategy(int i);

/* A context whose every allocation has exactly its size, so that checkers see any overrun. */
ew_context *exact_context(const ew_tuning *tuning);

#endif
