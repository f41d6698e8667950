/* New graphs from old ones, and normalisation weights, all on the graph's device.
 *
 * Where edges merge or vanish, the new size has to be read back: those calls wait, and cannot be
 * captured. They drop padding. Their optional `edge_map`, an integer vector, gives each old edge's
 * new id or -1, so that ew_scatter with -1 as ignore_index carries edge data over.
 *
 * Edges keep their types, and are duplicates only if those are the same too. */
#ifndef EDGEWISE_GRAPH_TOOLS_H
#define EDGEWISE_GRAPH_TOOLS_H

#include <edgewise/graph.h>

EW_BEGIN_DECLS

/* Merges duplicates. The new edges are ordered by destination, source and type. Waits. */
EW_API EW_MUST_USE ew_status ew_graph_coalesce(ew_context *context, const ew_graph *graph,
                                               const ew_tensor *edge_map, ew_graph **result);

/* Keeps the order of the other edges. Waits. */
EW_API EW_MUST_USE ew_status ew_graph_remove_self_loops(ew_context *context, const ew_graph *graph,
                                                        const ew_tensor *edge_map,
                                                        ew_graph **result);

/* Coalesces a square graph together with its transpose. edge_map is [2 * edges]: the old edges,
 * then their reversals. Waits. */
EW_API EW_MUST_USE ew_status ew_graph_make_symmetric(ew_context *context, const ew_graph *graph,
                                                     const ew_tensor *edge_map, ew_graph **result);

/* Appends the loop of node v of a square graph as edge num_edges + v, even if v has one already.
 * In a typed graph these loops have a further type, the last. */
EW_API EW_MUST_USE ew_status ew_graph_add_self_loops(ew_context *context, const ew_graph *graph,
                                                     ew_graph **result);

/* The same edges, renumbered in the order in which they are stored, so that operations read edge
 * data without indirection. New edge p is old edge edge_ids[p], which may be NULL. */
EW_API EW_MUST_USE ew_status ew_graph_in_storage_order(ew_context *context, const ew_graph *graph,
                                                       const ew_tensor *edge_ids,
                                                       ew_graph **result);

/* The sources, the destinations and the edges of each graph follow those of the one before. Either
 * all have types or none. */
EW_API EW_MUST_USE ew_status ew_graph_disjoint_union(ew_context *context, int64_t count,
                                                     const ew_graph *const *graphs,
                                                     ew_graph **result);

/* Its nodes are the edges of a square graph. It has an edge from one to another that starts where
 * the first ends, and that without `backtracking` does not end where the first starts. These are
 * ordered by destination, then source, and have no types. Waits. */
EW_API EW_MUST_USE ew_status ew_graph_line_graph(ew_context *context, const ew_graph *graph,
                                                 bool backtracking, ew_graph **result);

/* Degrees are sums of the weights. An edge at a node of degree 0 gets 0. */
typedef enum ew_norm {
    /* weight / sqrt(out-degree of the source * in-degree of the destination) */
    EW_NORM_SYMMETRIC = 0,
    /* weight / in-degree of the destination */
    EW_NORM_ROW = 1,
    /* weight / sqrt(the product of both ends' in-degrees), as PyG's GCN has it. It adds no loops,
     * and needs as many sources as destinations. */
    EW_NORM_GCN = 2
} ew_norm;

typedef struct ew_normalize_args {
    size_t size;
    const ew_tensor *weights; /* [edges] in out's dtype, or NULL for ones */
    const ew_tensor *out;     /* [edges], floating-point */
    ew_norm norm;
    int32_t reserved;
} ew_normalize_args;

#define EW_NORMALIZE_ARGS_INIT {sizeof(ew_normalize_args), NULL, NULL, EW_NORM_SYMMETRIC, 0}

/* Bipartite graphs too. Does not wait. */
EW_API EW_MUST_USE ew_status ew_graph_normalize(ew_context *context, const ew_graph *graph,
                                                const ew_normalize_args *args);

EW_END_DECLS

#endif
