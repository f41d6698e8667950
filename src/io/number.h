/* Numbers in text, read the same way in every locale. */
#ifndef EW_IO_NUMBER_H
#define EW_IO_NUMBER_H

#include "io/lines.h"

typedef enum number_result {
    NUMBER_OK,
    NUMBER_INVALID,
    NUMBER_TOO_LARGE,
    NUMBER_FRACTIONAL,
    NUMBER_ROUNDED, /* an integer such as 1.23457E+06, whose last digits a spreadsheet dropped */
} number_result;

/* A decimal number with `mark` as its decimal mark, or inf or nan. Correctly rounded. */
number_result parse_real(text t, char mark, double *value);

/* An integer, which may be written as 3.0 or 3e2. */
number_result parse_integer(text t, char mark, int64_t *value);

/* Completes "'text' ..." for a result that is not NUMBER_OK. */
const char *number_problem(number_result result);

/* Whether `mark` could be a thousands separator here, as in 1,234. */
bool could_group_thousands(text t, char mark);

#endif
