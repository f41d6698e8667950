/* One line of a table, cut into fields. */
#ifndef EW_IO_FIELDS_H
#define EW_IO_FIELDS_H

#include "io/lines.h"

enum { MAX_FIELDS = 64 };

typedef struct fields {
    int count;           /* without the empty ones at the end; 0 for a blank line or a comment */
    char separator;      /* ';', '\t', ',', '|', or ' ' for runs of blanks */
    bool unclosed;       /* a quote is never closed */
    text at[MAX_FIELDS]; /* trimmed and unquoted; the last holds the rest of a longer line */
} fields;

/* The separator that a line uses, judged by itself. */
char guess_separator(text line);

/* Comments start with #, % or //, and # may also follow the data. A Python dictionary in braces,
 * which NetworkX writes, is one field. */
void split_fields(text line, char separator, fields *f);

#endif
