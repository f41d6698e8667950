/* Parts of a large square graph, on its device: neighbour samples and induced subgraphs.
 *
 * Making one reads its sizes back, so it waits and cannot be captured. Time and memory follow the
 * part and not the graph. Edge types are dropped. A hop may have 2^31 - 1 edges. */
#ifndef EDGEWISE_SAMPLE_H
#define EDGEWISE_SAMPLE_H

#include <edgewise/graph.h>

EW_BEGIN_DECLS

/* Nodes and edges, numbered afresh. The seeds come first, and then the nodes in the order in which
 * they were found. Edges are ordered by destination, and so by hop. Like a graph, a sample is
 * immutable, outlives its context, and may be shared between threads and streams. */
typedef struct ew_sample ew_sample;

typedef struct ew_sample_args {
    size_t size;
    const ew_tensor *seeds; /* a vector of i32 or i64, on the host or the device; repeats merge */
    const int64_t *fanouts; /* [hops], the seeds' own first: edges for each node, or -1 for all */
    /* [edges], floating-point, or NULL for equal ones. Each draw picks an edge in proportion to its
     * weight, so one of weight 0 is never taken. The weights of the edges into expanded nodes are
     * read, and a negative or non-finite one among them is an error. */
    const ew_tensor *weight;
    /* One seed gives one uniform sample, on every device and at any thread count. NULL draws afresh
     * in each call. */
    const uint64_t *rng_seed;
    int32_t hops;
    int32_t replace; /* nonzero: each node that has an edge gets exactly its fan-out */
} ew_sample_args;

#define EW_SAMPLE_ARGS_INIT {sizeof(ew_sample_args), NULL, NULL, NULL, NULL, 0, 0}

/* Each hop draws among the edges into the nodes that the hop before it newly found. */
EW_API EW_MUST_USE ew_status ew_sample_neighbors(ew_context *context, const ew_graph *graph,
                                                 const ew_sample_args *args, ew_sample **sample);

/* All edges between `nodes`, which are given like seeds, as a sample of one hop. It looks at every
 * edge into those nodes. */
EW_API EW_MUST_USE ew_status ew_subgraph(ew_context *context, const ew_graph *graph,
                                         const ew_tensor *nodes, ew_sample **sample);

EW_API void ew_sample_free(ew_sample *sample);

/* The hops; and the nodes and the edges after so many of them, from 0 on. -1 for NULL or a number
 * out of range. */
EW_API int32_t ew_sample_hops(const ew_sample *sample);
EW_API int64_t ew_sample_num_nodes(const ew_sample *sample, int32_t hops);
EW_API int64_t ew_sample_num_edges(const ew_sample *sample, int32_t hops);

/* Writes the original id of each node and of each edge, into integer vectors or NULL. */
EW_API EW_MUST_USE ew_status ew_sample_ids(ew_context *context, const ew_sample *sample,
                                           const ew_tensor *nodes, const ew_tensor *edge_ids);

/* The square graph of the whole sample. It shares the sample's memory and may outlive it. */
EW_API EW_MUST_USE ew_status ew_sample_graph(const ew_sample *sample, ew_graph **graph);

/* The bipartite graph for one layer of a model, where 0 is the input layer. With h = hops - layer,
 * it has the edges of the first h hops, from the nodes after h hops to those after h - 1. Nodes and
 * edges keep their numbers. Does not wait. */
EW_API EW_MUST_USE ew_status ew_sample_block(ew_context *context, const ew_sample *sample,
                                             int32_t layer, ew_graph **block);

EW_END_DECLS

#endif
