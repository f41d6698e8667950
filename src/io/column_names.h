/* What the names in an edge list's header mean. */
#ifndef EW_IO_COLUMN_NAMES_H
#define EW_IO_COLUMN_NAMES_H

#include "io/fields.h"

typedef enum role {
    UNKNOWN,
    SOURCE,
    TARGET,
    WEIGHT,
    AMOUNT, /* such as a cost or a score, which is the weight if nothing else could be */
    OTHER,  /* such as an id, a time or a type */
} role;

typedef struct meanings {
    role of[MAX_FIELDS];
    int src, dst; /* both are -1 unless the names tell both */
    bool is_sure; /* the ends have plain names, which no other column could outdo */
} meanings;

meanings meanings_of(const fields *header);

/* How many columns have a role, and the first of them. */
int count_role(const meanings *m, int columns, role wanted, int *first);

#endif
