/* Files: Matrix Market, edge lists and NumPy's .npy. Everything here is in host memory.
 *
 * Readers recognise gzip and the format by content. They fail with EW_ERROR_IO, EW_ERROR_FORMAT or
 * EW_ERROR_MEMORY, and the message names the file, the line and the cause. */
#ifndef EDGEWISE_IO_H
#define EDGEWISE_IO_H

#include <edgewise/graph.h>

EW_BEGIN_DECLS

/* The edges of a file, in its order. The library allocates this; later releases may append. */
typedef struct ew_edges {
    int64_t num_src;
    int64_t num_dst;
    int64_t num_edges;
    ew_tensor src;     /* [num_edges] i32 */
    ew_tensor dst;     /* [num_edges] i32 */
    ew_tensor weights; /* [num_edges] f64 if `weighted`, else empty */
    bool weighted;
    bool is_edge_list; /* and no matrix */
} ew_edges;

typedef struct ew_read_args {
    size_t size;
    int64_t num_nodes; /* -1: a matrix's own size, or an edge list's largest id + 1 */
    /* Called now and then with the bytes read and the file's size (0 if unknown). May be NULL. */
    void (*progress)(void *user, int64_t done, int64_t total);
    void *user;
    /* Of an edge list: "SOURCE,TARGET" or "SOURCE,TARGET,WEIGHT", each a name in its header or a
     * number from 1. NULL goes by the header, and refuses one that it does not understand. */
    const char *columns;
    int64_t first_id; /* of an edge list: the id that is node 0 */
} ew_read_args;

#define EW_READ_ARGS_INIT {sizeof(ew_read_args), -1, NULL, NULL, NULL, 0}

/* Reads a Matrix Market file, where entry (i, j) is an edge from j to i and symmetry is expanded,
 * or an edge list, where the line "u v" is an edge from u to v. `args` may be NULL. */
EW_API EW_MUST_USE ew_status ew_edges_read(const char *path, const ew_read_args *args,
                                           ew_edges **edges);
EW_API void ew_edges_free(ew_edges *edges);

/* ew_graph_from_coo on the edges of a file. */
EW_API EW_MUST_USE ew_status ew_graph_from_edges(ew_context *context, const ew_edges *edges,
                                                 ew_graph **graph);

/* Reads an array of floats, integers or booleans, in either byte order. Fortran order shows in the
 * strides. Integers other than i32 and i64, and booleans, widen to one of those two. */
EW_API EW_MUST_USE ew_status ew_npy_read(const char *path, ew_tensor *tensor);

/* Frees what ew_npy_read allocated. */
EW_API void ew_npy_free(ew_tensor *tensor);

/* Writes a host tensor with any strides; bf16, which NumPy lacks, is written as f32. The file
 * appears whole or not at all. */
EW_API EW_MUST_USE ew_status ew_npy_write(const char *path, const ew_tensor *tensor);

EW_END_DECLS

#endif
