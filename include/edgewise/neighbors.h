/* Graphs from points: those within a radius, and the nearest. And farthest-point sampling.
 *
 * Sources are rows of `pos`, and destinations rows of `query`. An edge's vector is
 * pos[src] + shift @ cell - query[dst]. Its squared length is taken from differences, in f64 for
 * f64 points and else in f32. A system is a run of points with one value in `batch`, and no edge
 * leaves it. */
#ifndef EDGEWISE_NEIGHBORS_H
#define EDGEWISE_NEIGHBORS_H

#include <edgewise/graph.h>

EW_BEGIN_DECLS

typedef enum ew_metric { EW_METRIC_EUCLIDEAN = 0, EW_METRIC_COSINE = 1 } ew_metric;

typedef struct ew_neighbor_args {
    size_t size;
    const ew_tensor *pos;         /* [sources, D], floating-point and finite */
    const ew_tensor *query;       /* [destinations, D] in that dtype, or NULL for pos */
    const ew_tensor *batch;       /* [sources], integers from 0 on that never fall; or NULL */
    const ew_tensor *query_batch; /* likewise, if there are both of the two above */
    /* A lattice vector in each row, for D up to 3: [D, D], [systems, D, D] or NULL. The periodic
     * ones must be independent, and the others are not read. */
    const ew_tensor *cell;
    /* [D] or [systems, D], integers, or NULL. A lattice vector is periodic if its flag here is not
     * 0 and its bit in `periodic_axes` is set. */
    const ew_tensor *periodic;
    double radius;         /* of ew_radius_graph: an edge is shorter than this */
    int64_t max_neighbors; /* of ew_knn_graph, k. Of ew_radius_graph, a cap or -1 */
    int64_t max_edges;     /* the graph is padded to so many edges; or -1 */
    int32_t periodic_axes;
    int32_t loop;     /* without `query`: nonzero keeps a point's edge to itself with no shift */
    ew_metric metric; /* of ew_knn_graph without a cell */
    int32_t reserved;
} ew_neighbor_args;

#define EW_NEIGHBOR_ARGS_INIT                                                        \
    {sizeof(ew_neighbor_args), NULL, NULL, NULL, NULL, NULL, NULL, -1, -1, -1, 7, 0, \
     EW_METRIC_EUCLIDEAN,      0}

/* Edges are ordered by destination, then by source and then by shift. With k or a cap the nearest
 * are kept, and come first; ties go to the lower source. A destination has fewer than k edges only
 * if its system has no more to give.
 *
 * Counting the edges waits. With `max_edges` it does not, and neither for the nearest in one system
 * without a cell. Bad values, and more edges than that, are then found as bad indices are: see
 * ew_check. They leave every edge padding. */
EW_API EW_MUST_USE ew_status ew_radius_graph(ew_context *context, const ew_neighbor_args *args,
                                             ew_graph **graph);
EW_API EW_MUST_USE ew_status ew_knn_graph(ew_context *context, const ew_neighbor_args *args,
                                          ew_graph **graph);

/* Writes [edges, D] of any dtype, for a graph that those two have made with a cell. Padding gets
 * zeros. */
EW_API EW_MUST_USE ew_status ew_graph_shifts(ew_context *context, const ew_graph *graph,
                                             const ew_tensor *shifts);

typedef struct ew_farthest_args {
    size_t size;
    const ew_tensor *pos, *batch; /* as above */
    const ew_tensor *start;       /* [systems]: a row of pos in each; NULL for its first */
    const ew_tensor *counts;      /* [systems]: fewer to take from each; or NULL */
    const ew_tensor *out;         /* [count], or with a batch [systems, count]: rows, then -1 */
} ew_farthest_args;

#define EW_FARTHEST_ARGS_INIT {sizeof(ew_farthest_args), NULL, NULL, NULL, NULL, NULL}

/* Takes, time and again, the point of a system that is farthest from those taken so far. Ties go
 * to the lower row, and no point is taken twice. Bad values are found as bad indices are. */
EW_API EW_MUST_USE ew_status ew_farthest_points(ew_context *context, const ew_farthest_args *args);

EW_END_DECLS

#endif
