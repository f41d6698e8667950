/* Parts of a large square graph, on its device: neighbour samples and induced subgraphs. And random
 * walks and negative edges.
 *
 * Making a sample reads its sizes back, so it waits and cannot be captured. Time and memory follow
 * the part and not the graph, and edges keep their types. A hop may have 2^31 - 1 edges.
 *
 * The first draw by type sorts the graph's edges, and so does the first that asks whether two nodes
 * have an edge. The graph keeps those orders. */
#ifndef EDGEWISE_SAMPLE_H
#define EDGEWISE_SAMPLE_H

#include <edgewise/graph.h>

EW_BEGIN_DECLS

/* Nodes and edges, numbered afresh. The seeds come first, and then the nodes in the order in which
 * they were found. Edges are ordered by destination, and so by hop. Like a graph, a sample is
 * immutable, outlives its context, and may be shared between threads and streams. */
typedef struct ew_sample ew_sample;

typedef enum ew_time_strategy { EW_TIME_UNIFORM = 0, EW_TIME_LAST = 1 } ew_time_strategy;

#define EW_FANOUT_BY_TYPE (-2)
/* It is before any other time. Where no edge that could be taken has one, the last are any. */
#define EW_NO_TIME INT64_MIN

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
    /* [hops][types], or NULL. It is read for the hops whose fan-out is EW_FANOUT_BY_TYPE. */
    const int64_t *type_fanouts;
    /* Integers, [nodes] and [edges], or NULL. An edge is taken only if it and its source are no
     * later than the seed of its tree. With either, the sample is disjoint. */
    const ew_tensor *node_time, *edge_time;
    const ew_tensor *seed_time; /* [seeds]; NULL for their node_time */
    const ew_tensor *exclude;   /* ids of edges that are never taken; or NULL */
    int32_t disjoint;           /* nonzero: each seed, repeated or not, grows a tree of its own */
    /* The last are by edge_time, else by node_time, and then by id. They take neither weights nor
     * replacement. */
    ew_time_strategy strategy;
    /* Nonzero if that time never falls along the edges into one node, or for a hop by type along
     * those of one type. A binary search then replaces reading them. */
    int32_t is_sorted;
    int32_t reserved;
} ew_sample_args;

#define EW_SAMPLE_ARGS_INIT                                                                 \
    {sizeof(ew_sample_args), NULL, NULL, NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, 0, \
     EW_TIME_UNIFORM,        0,    0}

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

/* Writes the tree of each node of a disjoint sample, which is the number of its seed. */
EW_API EW_MUST_USE ew_status ew_sample_trees(ew_context *context, const ew_sample *sample,
                                             const ew_tensor *trees);

/* The square graph of the whole sample. It shares the sample's memory and may outlive it. */
EW_API EW_MUST_USE ew_status ew_sample_graph(const ew_sample *sample, ew_graph **graph);

/* The bipartite graph for one layer of a model, where 0 is the input layer. With h = hops - layer,
 * it has the edges of the first h hops, from the nodes after h hops to those after h - 1. Nodes and
 * edges keep their numbers. Does not wait. */
EW_API EW_MUST_USE ew_status ew_sample_block(ew_context *context, const ew_sample *sample,
                                             int32_t layer, ew_graph **block);

/* These two take integer tensors, check them as any raw index, and otherwise do not wait. Their
 * `rng_seed` is as above. */

typedef struct ew_negative_args {
    size_t size;
    const ew_tensor *given_src; /* [n], or NULL */
    const uint64_t *rng_seed;
    /* [count] each. With given sources, count is a multiple of n, and each has its share in turn.
     * src may be NULL. */
    const ew_tensor *src, *dst;
} ew_negative_args;

#define EW_NEGATIVE_ARGS_INIT {sizeof(ew_negative_args), NULL, NULL, NULL, NULL}

/* Independent draws, uniform over the pairs that are no edge of any graph, loops included; or over
 * those of each given source. It is an error if there is none. */
EW_API EW_MUST_USE ew_status ew_sample_negatives(ew_context *context, const ew_graph *graph,
                                                 const ew_negative_args *args);

typedef struct ew_walk_args {
    size_t size;
    const ew_tensor *starts; /* [walks] */
    const ew_tensor *weight; /* as for a sample, but of the edges out of visited nodes */
    const int64_t *types;    /* [type_count], or NULL: step s takes types[s % type_count] */
    int64_t type_count;
    /* As in node2vec, the chance of going back is divided by p, and by q that of going to a node to
     * which the one before has no edge. */
    double p, q;
    const uint64_t *rng_seed;
    const ew_tensor *nodes;    /* [walks, length + 1] */
    const ew_tensor *edge_ids; /* [walks, length], or NULL */
} ew_walk_args;

#define EW_WALK_ARGS_INIT {sizeof(ew_walk_args), NULL, NULL, NULL, 0, 1, 1, NULL, NULL, NULL}

/* Each step goes from a source to a destination. After a dead end, both outputs are -1. */
EW_API EW_MUST_USE ew_status ew_random_walks(ew_context *context, const ew_graph *graph,
                                             const ew_walk_args *args);

EW_END_DECLS

#endif
