/* The inside of a graph. */
#ifndef EW_GRAPH_GRAPH_H
#define EW_GRAPH_GRAPH_H

#include "runtime/call.h"

/* Which end of an edge is the row of a layout. */
typedef enum grouping { BY_DESTINATION, BY_SOURCE } grouping;

/* A layout and the memory that it lives in: a holding, or else scratch or a caller's buffer. */
typedef struct graph_listing {
    ew_layout layout;
    holding *memory;
    int32_t *verdict;   /* of the late checks of what it was made from, or NULL */
    int64_t flat_bytes; /* from its offsets on, if it lies as in a buffer; else 0 */
    bool shares_memory; /* with the other listing of its graph, which retires it */
    int32_t *shifts;    /* [edges][shift_width], if a search in a cell has made it */
    int64_t shift_width;
    int64_t *runs_of_row; /* with these two, the layout is that of an ew_runs */
    int32_t *run_types;
} graph_listing;

/* What a graph and its transposes share. */
typedef struct graph_storage {
    atomic_int references;
    device_record *device;
    int64_t num_rows[2]; /* by grouping */
    int64_t num_edges;
    bool replayed;                        /* built under capture, so that each replay rewrites it */
    _Atomic(graph_listing *) listings[2]; /* by grouping; the second is built on first need */
    /* Of a prepared graph: those layouts with other plans, which are all that these hold. */
    _Atomic(graph_listing *) schedules[2];
    _Atomic(graph_listing *) distinct[2]; /* see graph_distinct */
} graph_storage;

typedef struct graph_types graph_types;

struct ew_graph {
    graph_storage *storage;
    bool transposed;
    graph_types *types; /* or NULL */
};

/* An index is a graph with one listing, which has no columns. */
struct ew_index {
    ew_graph graph;
};

static inline bool graph_is_index(const ew_graph *graph)
{
    return !atomic_load(&graph->storage->listings[BY_DESTINATION])->layout.columns;
}

/* Another graph on what these hold; NULL when out of memory. */
ew_graph *graph_view(graph_storage *storage, bool transposed, graph_types *types);

/* Whether the graph is present and on the context's device. */
ew_status graph_check(const call *c, const ew_graph *graph);

/* The same, and whether it has as many sources as destinations. */
ew_status graph_check_square(const call *c, const ew_graph *graph);

/* Gives a layout that the call's stream may use, building it if need be. */
ew_status graph_layout(call *c, const ew_graph *graph, grouping by, ew_layout *layout);

/* The same without its schedule, and with what is known of it. */
ew_status graph_listing_of(call *c, const ew_graph *graph, grouping by, graph_listing *listing);

/* Whether the graph and its listings may be kept past this call with what they hold now. */
bool graph_may_cache(const call *c, const graph_storage *storage);

/* The whole of a public function that makes a graph. */
ew_status graph_making_call(ew_context *context, const char *name,
                            ew_status (*body)(call *c, const void *request, ew_graph **graph),
                            const void *request, ew_graph **graph);

/* Makes a graph of one listing, or of two in one memory, whose building gave `built`. Takes them
 * over in any case. */
ew_status graph_from_listings(call *c, ew_status built, graph_listing *listings, int count,
                              ew_graph **graph);

/* A graph of one or two finished listings, outside any call; NULL when out of memory. */
ew_graph *graph_create(device_record *device, const graph_listing *listings, int count);

/* ---- listing.c ---- */

/* What is known of the order of pairs. */
typedef enum pair_order {
    ORDER_UNKNOWN,
    ORDER_SORTED,
    ORDER_CHECKED, /* unknown, but the one wait for the caller's checks can tell */
} pair_order;

/* listing_begin gives the pairs for the caller to fill, in edge order and with -1 for padding, and
 * listing_finish sorts and plans them. After a failure of any step, listing_discard. */
ew_status listing_begin(call *c, graph_listing *listing, bool keep, const ew_layout *sizes,
                        ew_pairs *pairs);
ew_status listing_finish(call *c, graph_listing *listing, const ew_pairs *pairs, pair_order order);
void listing_discard(call *c, graph_listing *listing);

/* Their steps: room for the offsets alone, the sort that fills them, and the plan. */
ew_status listing_keep(call *c, graph_listing *listing); /* gives it a holding */
ew_status listing_open(call *c, graph_listing *listing, bool keep, const ew_layout *sizes);
ew_status listing_sort(call *c, graph_listing *listing, const ew_pairs *pairs, pair_order order);
ew_status listing_plan(call *c, graph_listing *listing);

/* For the listing that a new graph or index starts with, after its checks and before its plan. */
ew_status listing_keep_verdict(call *c, graph_listing *listing);

/* Puts a listing from malloc, whose building gave `built`, into an empty holder. Takes it over in
 * any case. Threads that race each build one, and all but one discard theirs: a lock would be held
 * while a backend runs. */
ew_status listing_install(call *c, ew_status built, graph_listing *listing,
                          _Atomic(graph_listing *) *holder);

/* Gives the layout of a kept listing, ready for the call's stream. */
ew_status listing_use(call *c, const graph_listing *listing, ew_layout *layout);

/* These three work in scratch. A flat layout has one row of edges in order, and no columns. */
ew_status flat_layout(call *c, int64_t edges, ew_layout *layout);
ew_status allocate_pairs(call *c, int64_t count, int64_t num_rows, ew_pairs *pairs);

/* Sorts by row and then by column, with padding last, and writes where each pair was. */
ew_status sort_fully(call *c, const ew_pairs *pairs, int64_t num_columns, int64_t *ids);

/* ---- orders.c: built on first need, and kept ---- */

/* Each row's columns, sorted and without repeats. It has neither edge ids nor a plan. */
ew_status graph_distinct(call *c, const ew_graph *graph, grouping by, ew_layout *layout);

/* Its rows, or with `by_type` each row's edges of each type. */
ew_status graph_runs(call *c, const ew_graph *graph, grouping by, bool by_type, ew_runs *runs);

/* ---- making.c ---- */

/* A listing whose edges the backend finds. */
typedef struct making {
    ew_making job; /* first, so that its callback finds the rest */
    graph_listing listing;
} making;

/* With a num_edges of -1 the call is going to wait for the count. The backend's step follows, and
 * then in any case making_finish, with the status so far. */
ew_status making_begin(call *c, const ew_layout *sizes, int64_t shift_width, making *m);
ew_status making_finish(call *c, ew_status status, making *m, ew_graph **graph);

/* ---- edges.c ---- */

/* Edges on their way into a graph, in scratch. */
typedef struct edge_list {
    ew_pairs pairs;
    int64_t num_columns;
    int32_t *types; /* or NULL */
    int64_t num_types;
    bool may_pad;
} edge_list;

/* With types unless num_types is -1. */
ew_status edges_allocate(call *c, const ew_graph_sizes *sizes, edge_list *edges);

/* Writes a graph's edges, in its order, from `first` on. */
ew_status edges_append(call *c, const ew_graph *graph, int64_t first, edge_list *edges);

/* Drops padding and either loops or repeats. The latter sorts them. Waits. */
ew_status edges_compact(call *c, bool loops, const ew_tensor *edge_map, edge_list *edges);
ew_status graph_from_edges(call *c, const edge_list *edges, pair_order order, ew_graph **graph);

/* ---- schedule.c ---- */

/* Both listings have been built. */
ew_status schedules_prepare(call *c, graph_storage *storage);

/* ---- export.c ---- */

/* Declares an optional output: a vector of `length` of `what`, with integers up to `largest`. */
ew_status declare_indices(call *c, const char *name, const ew_tensor *t, int64_t length,
                          const char *what, int64_t largest);

/* Declares an input: a vector of integers, which may be on the host. Unless `what` is NULL, it has
 * `length` of that. */
ew_status declare_integers(call *c, const char *name, const ew_tensor *t, int64_t length,
                           const char *what);

/* Writes the edge id of each position into an output. */
ew_status store_edge_ids(call *c, const ew_layout *layout, const ew_tensor *output);

#endif
