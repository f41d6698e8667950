/* The functions of single elements, and the text of expressions. */
#ifndef EW_EXPR_FUNCTIONS_H
#define EW_EXPR_FUNCTIONS_H

#include "expr/terms.h"

#include <stdio.h>

/* ---- functions.c ---- */

/* In its texts, the operands are a, b and c, the result is y, and a gradient or a tangent is g. */
typedef struct function {
    const char *name;
    int arity;
    ew_opcode code;
    const char *slopes[3];  /* NULL where that is zero */
    const char *definition; /* instead of those two */
} function;

const function *function_of(ew_opcode code);
const function *function_named(const char *name, size_t length); /* or NULL */

/* In the order of their opcodes, from EW_DO_SUM on. They end with NULL. */
extern const char *const reduction_names[];

/* ---- parse.c ---- */

typedef enum input_role { ROLE_NONE, ROLE_SHARED, ROLE_EDGES, ROLE_NODES, ROLE_INDEX } input_role;

enum { NAME_BYTES = 64 };

/* What a text says without any shapes. */
typedef struct outline {
    int32_t num_inputs, num_results;
    uint8_t roles[MAX_ARRAYS];
    char names[MAX_ARRAYS][NAME_BYTES];
} outline;

ew_status parse_outline(const char *text, outline *o);

/* Unless NULL, `numbers` says which of the graph's inputs each of the text's is. */
ew_status parse_terms(terms *g, const char *text, const int32_t *numbers, term_list *results);

/* A text of the library's own, whose names are single letters: letters[i] stands for values[i]. */
term_id parse_with(terms *g, const char *text, const char *letters, const term_id *values);

/* ---- print.c ---- */

/* A text that parses to the same terms, from malloc. Unless `used` is NULL, it gets a flag for each
 * input, and the text numbers those that it uses afresh. */
ew_status print_terms(terms *g, const term_list *roots, bool *used, char **text);

/* Closes a stream from open_memstream, and frees its text if it is not whole. */
ew_status text_finish(FILE *stream, char **text);

#endif
