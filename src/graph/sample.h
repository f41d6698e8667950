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
    int32_t *nodes; /* these two are in the memory of the graph's first listing */
    int64_t *edge_ids;
    int64_t whole_edges; /* of the graph that it is from */
    int32_t hops;
    sample_stage stages[]; /* [hops + 1] */
};

/* Makes the graph and the ids of a sample whose stages are filled. */
ew_status sample_assemble(call *c, ew_sample *sample, const int32_t *nodes);

#endif
