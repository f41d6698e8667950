/* A graph as it lies in a buffer. Each part starts on a multiple of 16 bytes, and gaps are zero.
 *
 *   header    FLAT_FORMAT, the verdict of its checks, and two zeros, as i32
 *   types     i32 [edges], if it has types
 *   offsets   i64 [destinations + 1], and then the number of edges
 *   columns   i32 [edges], and EW_COLUMN_PADDING zeros; not in an index
 *   edge ids  i32 [edges]
 *
 * That much is the stored format, which every later release restores. What follows belongs to this
 * release and to one backend: the plan, and then the listing by source in the same way. */
#ifndef EW_GRAPH_FLAT_H
#define EW_GRAPH_FLAT_H

#include "graph/graph.h"

#include <edgewise/operator.h>

enum {
    FLAT_FORMAT = 0x31475745, /* "EWG1" */
    FLAT_HEADER = 4,
};

/* As num_src in the sizes of an index, whose rows are the edges and whose groups the destinations.
 */
#define NO_SOURCES INT64_MIN

static inline ew_graph_sizes index_sizes(int64_t rows, int64_t groups)
{
    return (ew_graph_sizes){NO_SOURCES, groups, rows, -1};
}

ew_graph_sizes sizes_of(const ew_graph *graph);

typedef struct flat {
    int32_t *header;
    int32_t *types; /* or NULL */
    int count;      /* of listings */
    graph_listing listings[2];
} flat;

/* As ew_symbols.combine, for known lengths too. It saturates. */
int64_t length_combine(const ew_symbols *symbols, char operation, int64_t a, int64_t b);

/* In i32, for sizes that are not negative or that `symbols` names. */
int64_t flat_length(const ew_graph_sizes *sizes, bool typed, const ew_symbols *symbols);

/* Whether a buffer can hold those sizes. */
ew_status flat_check(const ew_graph_sizes *sizes);

/* Whether this is a buffer for them, or with `stored` holds at least the stored format. */
ew_status flat_expect(const ew_graph_sizes *sizes, const ew_tensor *buffer, bool stored);

/* Finds the parts in memory of the computing device. Knows nothing of their contents. */
ew_status flat_open(const ew_context *context, const ew_graph_sizes *sizes, void *memory, flat *f);

/* The same in new memory: a holding of the listings, or without `keep` the call's scratch. After a
 * failure, listing_discard the first. */
ew_status flat_allocate(call *c, const ew_graph_sizes *sizes, bool keep, flat *f);

/* Writes the graph into a declared buffer. */
ew_status flat_store(call *c, const ew_graph *graph, const ew_tensor *buffer);

/* ---- buffer.c ---- */

/* ew_graph_view and ew_index_view. Without `typed`, it leaves out any types. */
ew_status flat_view(ew_context *context, const ew_graph_sizes *sizes, const ew_tensor *buffer,
                    bool typed, ew_graph **graph);

typedef struct moving {
    const ew_graph *graph;
    const ew_tensor *buffer;
    const ew_allocator *owner; /* NULL to store it alone */
    bool lasts;                /* these two are results: no replay rewrites the buffer, */
    bool is_adopted;           /* and the owner will be told of its release */
} moving;

/* Stores the graph, and if it can makes the same one in that memory. */
ew_status flat_move(ew_context *context, moving *m, ew_graph **moved);

/* ---- restore.c ---- */

/* ew_graph_restore and ew_index_restore. */
ew_status flat_restore(ew_context *context, const ew_graph_sizes *sizes, const ew_tensor *buffer,
                       ew_graph **graph);

/* ---- small.c ---- */

/* Declared raw ends, by the grouping whose rows they give, and their names in messages. */
typedef struct small_edges {
    const ew_tensor *ends[2];
    const char *names[2], *size_names[2];
    const int64_t *ignored;
    bool replace_loops;
} small_edges;

/* Whether the backend builds it in one step. */
bool small_serves(const call *c, const ew_graph_sizes *sizes);

/* Describes the build into an open `f`, as number `which` of the call, and tells its listings what
 * to expect. One in scratch is `passing`. */
ew_status small_describe(call *c, const small_edges *edges, flat *f, int64_t which, bool passing,
                         ew_small_build *build);

/* Runs them, with the call's verdict. Each has a first listing, which learns of its order. */
ew_status small_run(call *c, const ew_small_build *builds, graph_listing *const *firsts,
                    int64_t count);

#endif
