/* The destinations of a set of edges as groups, in each form that ew_groups has. */
#ifndef TESTS_GROUPS_H
#define TESTS_GROUPS_H

#include "support/cases.h"

typedef enum group_form {
    RAW_INDEX,
    CHECKED_INDEX,
    RAW_OFFSETS,
    CHECKED_OFFSETS,
    GROUP_FORMS
} group_form;

typedef struct grouped {
    edge_set members; /* each is its own source; for offsets, sorted and without padding */
    ew_groups groups;
} grouped;

grouped groups_of(ew_context *context, const edge_set *edges, group_form form);

/* In any arrangement, but mostly dense. */
array *random_array(ew_context *context, ew_dtype dtype, int32_t ndim, const int64_t *shape);

/* Any width that takes a path of its own, and a matrix of that width in any arrangement. */
int64_t random_width(void);
array *random_rows(ew_context *context, ew_dtype dtype, int64_t rows, int64_t width);

#endif
