/* The types of a graph's edges, and its edges grouped into pairs of a type and one end.
 *
 * That end is the near one, and the other is far. The edges of a pair share a product with the
 * type's weight. Pairs come in tiles, so that a row for each pair of a tile takes bounded memory.
 */
#ifndef EW_GRAPH_TYPES_H
#define EW_GRAPH_TYPES_H

#include "graph/graph.h"

typedef struct pair_tile {
    int64_t count;         /* of its pairs, or a bound on them */
    int64_t *type_offsets; /* of the pairs, which are sorted by type */
    int32_t *nodes;        /* the near node of each */
    /* In the first two, edge ids are the graph's. */
    graph_listing collecting; /* rows are pairs, and columns far nodes */
    graph_listing spreading;  /* the transpose of that */
    graph_listing summing;    /* rows are near nodes, and edges are pairs */
} pair_tile;

typedef struct pair_plan {
    int64_t count; /* at least 1 */
    pair_tile tiles[];
} pair_plan;

/* The pairs at one end. */
typedef struct pairing {
    int64_t *order; /* edge ids by type and near node, with padding last */
    double *shares; /* by edge id: 1 / the edges of its pair */
    int64_t pairs;
    bool is_exact; /* else `pairs` is a bound, and tiles may cut a pair in two */
    int64_t tile_pairs, tile_count;
    int64_t *bounds;           /* on the host: where in `order` each tile starts, and the end */
    _Atomic(pair_plan *) plan; /* built on first need */
} pairing;

/* Shared by a typed graph and its transposes. */
struct graph_types {
    atomic_int references;
    int64_t count;
    holding *memory;
    int32_t *of_edge; /* -1 for padding */
    int32_t *verdict; /* as in graph_listing; it covers the edges too */
    bool replayed;    /* as in graph_storage */
    pairing ends[2];  /* by the storage's grouping */
    /* Those of a derived graph have no pairs, which few uses need. They get a twin that has. */
    bool is_bare;
    _Atomic(graph_types *) twin;
    _Atomic(graph_listing *) runs[2]; /* by the storage's grouping; see graph_runs */
};

/* Another graph on the same edges, with a declared `edge_type`, or else with types that have been
 * checked and that outlive it; for those nothing waits. After a failure too, the caller frees it.
 */
ew_status types_attach(call *c, const ew_graph *graph, const ew_tensor *edge_type, int32_t *checked,
                       int64_t count, ew_graph **typed);

/* Gives a graph that the call has made a copy of types that have been checked. */
ew_status types_copy(call *c, const int32_t *checked, int64_t count, ew_graph *graph);

/* Follows types_use, and gives a view of the graph whose types have pairs. After the call's last
 * launch, and after a failure too, the caller drops those types. */
ew_status types_pair(call *c, const ew_graph *graph, ew_graph *paired);

/* Whether the graph is present, on the context's device and typed. Readies the types for the call's
 * stream. */
ew_status types_use(call *c, const ew_graph *graph);

/* Under capture, and for what a replay rewrites, plans are made in each call. */
static inline bool types_may_cache(const call *c, const ew_graph *graph)
{
    return !c->capture && !graph->types->replayed && !graph->storage->replayed;
}

/* Builds the plans of both ends, if there are types. */
ew_status types_prepare(call *c, const ew_graph *graph);

/* Both take NULL. */
int64_t types_bytes(const graph_types *types);
void types_drop(graph_types *types);

/* Follows types_use, if there are pairs. `*passing` is what the caller frees after the call's last
 * launch, or NULL. */
ew_status pair_plan_use(call *c, const ew_graph *graph, grouping near, const pair_plan **plan,
                        pair_plan **passing);
void pair_plan_free(pair_plan *plan);

#endif
