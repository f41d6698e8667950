/* What the tests of random draws share. */
#ifndef TESTS_DRAWS_H
#define TESTS_DRAWS_H

#include "support/cases.h"

/* A sample, fetched. */
typedef struct fetched {
    ew_sample *sample;
    int64_t num_nodes, num_edges;
    const double *nodes, *edge_ids, *src, *dst;
} fetched;

/* It lasts until the test or the scope ends. */
fetched fetch(ew_context *context, ew_sample *sample);

/* Pearson's statistic, which Wilson and Hilferty's cube root makes normal, within 4.5 sigma. */
void expect_frequencies(const double *counts, const double *chances, int64_t cells);

#endif
