/* The inside of a sample. */
#ifndef EW_GRAPH_SAMPLE_H
#define EW_GRAPH_SAMPLE_H

#include "graph/graph.h"

/* What there is after some hops. */
typedef struct sample_stage {
    int64_t nodes, edges;
    ew_sampled_edges last_hop; /* in scratch, while the sample is being made */
} sample_stage;

struct ew_sample {
    ew_graph *graph;
    int32_t *nodes; /* these three are in the memory of the graph's first listing */
    int32_t *trees; /* NULL unless it is disjoint */
    int64_t *edge_ids;
    int64_t whole_edges; /* of the graph that it is from */
    int32_t hops;
    sample_stage stages[]; /* [hops + 1] */
};

/* Makes the graph and the ids of a sample whose stages are filled. num_types may be -1. */
ew_status sample_assemble(call *c, ew_sample *sample, const int32_t *nodes, const int32_t *trees,
                          int64_t num_types);

/* What the caller has given, or else a fresh one. */
ew_status seed_of(const uint64_t *given, uint64_t *seed);

/* Declares and binds an optional vector with a float for each edge. */
ew_status bind_weight(call *c, const ew_graph *graph, const ew_tensor *weight, ew_rows *rows);

#endif
