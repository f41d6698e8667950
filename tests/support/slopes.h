/* Finite differences. */
#ifndef TESTS_SLOPES_H
#define TESTS_SLOPES_H

#include "support/array.h"

/* `forward` computes `out` from `input`, both f64. Checks that `gradient` is the slope of the sum
 * of out * upstream, by central differences in some elements one at a time and in all at once. */
void expect_slopes(void (*forward)(const void *job), const void *job, array *input, array *out,
                   const array *upstream, array *gradient);

#endif
