/* The steps of sampling. */
#ifndef EDGEWISE_BACKEND_SAMPLE_H
#define EDGEWISE_BACKEND_SAMPLE_H

#include <edgewise/backend/graph.h>

EW_BEGIN_DECLS

/* What the steps of sampling tell the host. It is mapped memory. */
typedef struct ew_sample_report {
    int64_t total;
    int64_t bad_edge; /* the first with a negative or non-finite weight; else left alone */
    double bad_weight;
} ew_sample_report;

typedef struct ew_sampled_edges {
    int32_t *sources, *destinations;
    int64_t *edge_ids;
    int64_t count;
} ew_sampled_edges;

/* The core reads the total of one step, and allocates for the next. */
typedef enum ew_hop_step {
    EW_HOP_CHUNKS, /* with weights: fills chunk_offsets, and reports the chunks */
    EW_HOP_COUNT,  /* fills the trees and `offsets`, and reports the edges */
    EW_HOP_DRAW,   /* fills `drawn`, with the graph's own ids as sources */
    EW_HOP_PRUNE   /* copies those whose source is not -1 into `kept`, and reports them */
} ew_hop_step;

/* Draws edges into the nodes of a frontier, which is not empty. See common/sample.h. */
typedef struct ew_hop_job {
    ew_layout layout;
    const int32_t *frontier;
    int64_t count, first_label;
    int64_t fanout; /* positive, or -1 */
    bool replace;
    uint64_t seed;
    ew_rows weight;
    int64_t chunks;
    int64_t *chunk_offsets, *offsets; /* [count + 1] */
    double *trees;                    /* [2 * chunks] */
    uint32_t *live;                   /* [chunks]: a bit for each edge that can be drawn */
    int64_t *seen;                    /* the backend's own */
    ew_sampled_edges drawn, kept;
    ew_sample_report *report;
} ew_hop_job;

/* Replaces each id, unless it is -1, with its position in `nodes`. One that is not among the known
 * ones becomes -1 or, if the list grows, is added in the order of first appearance. Reports the new
 * length, beyond which `nodes` has room for one more. There are ids. */
typedef struct ew_relabel_job {
    int32_t *nodes;
    int64_t known;
    int32_t *ids;
    int64_t count;
    int64_t num_nodes; /* of the graph */
    bool grows;
    ew_sample_report *report;
} ew_relabel_job;

EW_END_DECLS

#endif
