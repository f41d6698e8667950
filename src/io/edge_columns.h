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
} edge_columns;

/* Reads up to the first edge and leaves that line to be repeated, or reads to the end if there is
 * none. Starts on the current line. */
ew_status find_edge_columns(lines *l, edge_columns *columns);

/* Splits a line of the table, allowing spaces where tabs are usual and the reverse. */
void split_edge_line(text line, char separator, fields *f);

#endif
