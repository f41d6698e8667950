/* The inside of a graph. */
#ifndef EW_GRAPH_GRAPH_H
#define EW_GRAPH_GRAPH_H

#include "runtime/call.h"

/* Which end of an edge is the row of a layout. */
typedef enum grouping { BY_DESTINATION, BY_SOURCE } grouping;

/* A layout and the memory that it lives in: a holding, or the call's scratch if that is NULL. */
typedef struct graph_side {
    ew_layout layout;
    holding *memory;
} graph_side;

/* What a graph and its transposes share. */
typedef struct graph_storage {
    atomic_int references;
    device_record *device;
    int64_t num_rows[2]; /* by grouping */
    int64_t num_edges;
    bool replayed;                  /* built under capture, so that each replay rewrites it */
    _Atomic(graph_side *) sides[2]; /* by grouping; the second is built on first need */
} graph_storage;

struct ew_graph {
    graph_storage *storage;
    bool transposed;
};

/* Whether the graph is present and on the context's device. */
ew_status graph_check(const call *c, const ew_graph *graph);

/* Gives a layout that the call's stream may use, building it if need be. */
ew_status graph_layout(call *c, const ew_graph *graph, grouping by, ew_layout *layout);

/* Makes a graph of a finished side, which it takes over even if it fails. */
ew_status graph_from_side(call *c, graph_side *side, ew_graph **graph);

/* A side is built in three steps. side_begin gives the pairs for the caller to fill, in edge order
 * and with -1 for padding. side_finish sorts and plans them; if `ask_verdict`, it first reports the
 * caller's checks, and with that one wait learns whether it can skip the sort. After a failure of
 * any step, side_discard. */
ew_status side_begin(call *c, graph_side *side, bool keep, const ew_layout *sizes, ew_pairs *pairs);
ew_status side_finish(call *c, graph_side *side, const ew_pairs *pairs, bool ask_verdict);
void side_discard(call *c, graph_side *side);

#endif
