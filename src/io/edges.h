/* The edges that a reader collects, and the two readers. */
#ifndef EW_IO_EDGES_H
#define EW_IO_EDGES_H

#include "io/lines.h"
#include "runtime/error.h"

typedef struct edge_store {
    ew_edges edges; /* first, so that ew_edges_free finds the store */
    int64_t capacity;
} edge_store;

/* Set edges.weighted before the first of these. */
ew_status edges_add(edge_store *store, int64_t src, int64_t dst, double weight);

/* Each starts on the file's first line that is not blank. */
bool is_matrix_market_banner(text line);
ew_status read_matrix_market(lines *l, int64_t num_nodes, edge_store *store);
ew_status read_edge_list(lines *l, const ew_read_args *args, edge_store *store);

#endif
