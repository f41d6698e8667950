/* The start of an edge list: titles, comments and a header, and what they say about the columns. */
#ifndef EW_IO_EDGE_COLUMNS_H
#define EW_IO_EDGE_COLUMNS_H

#include "io/fields.h"

typedef struct edge_columns {
    char separator;
    int count;  /* fields of the widest line allowed */
    int margin; /* empty fields before the table */
    int src, dst;
    int weight;       /* or -1 */
    char header[256]; /* its line, if there is one, since joined files repeat it */
    int64_t promised; /* edges, by a comment like SNAP's "# Nodes: 9 Edges: 20"; or 0 */
    int64_t promised_at;
    int64_t short_title_at; /* the line of a title with a word for each column but one, or 0 */
} edge_columns;

#define NUMBER_THE_NODES                                                                 \
    "Number the nodes from 0 first, as pandas.factorize does for the two columns taken " \
    "together"

/* Reads up to the first edge and leaves that line to be repeated, or reads to the end if there is
 * none. Starts on the current line. `asked` is as ew_read_args.columns. */
ew_status find_edge_columns(lines *l, const char *asked, edge_columns *columns);

/* For a file with such a title whose sources turn out to be 1, 2, 3 and so on. */
ew_status refuse_row_numbers(const edge_columns *columns);

/* Splits a line of the table, allowing spaces where tabs are usual and the reverse. */
void split_edge_line(text line, char separator, fields *f);

#endif
