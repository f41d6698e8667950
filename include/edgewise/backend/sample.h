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
    int32_t unsorted; /* becomes 1 if times that should be sorted have let a late edge through */
} ew_sample_report;

typedef struct ew_sampled_edges {
    int32_t *sources, *destinations;
    int64_t *edge_ids;
    int32_t *types; /* or NULL */
    int64_t count;
} ew_sampled_edges;

/* A layout's edges in runs. Without `of_row`, the runs are its rows. Else a run has the edges of
 * one row and one type, by rising type, and the layout's own rows are those runs. */
typedef struct ew_runs {
    ew_layout layout;
    const int64_t *of_row;
    const int32_t *types;
} ew_runs;

/* The edges among which a node of the frontier draws. */
typedef struct ew_run {
    int64_t begin, degree;
    int64_t until; /* its seed's time */
    uint64_t key;
    int32_t node; /* its place in the frontier */
    int32_t type;
    int32_t fanout;
} ew_run;

/* Open addressing. An entry is 0, or has a tag in its upper half. */
typedef struct ew_id_table {
    unsigned long long *entries;
    int64_t size;
    int32_t shift; /* of the hash; 0 if each id has an entry of its own */
} ew_id_table;

/* The core reads the total of one step, and allocates for the next. */
typedef enum ew_hop_step {
    EW_HOP_EXCLUDE, /* makes `excluded`, in the call's scratch */
    EW_HOP_SPLIT,   /* by type: fills run_offsets, and reports the runs */
    EW_HOP_CHUNKS,  /* with weights: fills the runs and chunk_offsets, and reports the chunks */
    EW_HOP_COUNT,   /* fills the runs or else the sums, and `offsets`, and reports the edges */
    EW_HOP_DRAW,    /* fills `drawn`, with the graph's own ids as sources, or -1 for no edge */
    EW_HOP_PRUNE    /* copies those whose source is not -1 into `kept`, and reports them */
} ew_hop_step;

/* Draws edges into the nodes of a frontier, which is not empty. See common/sample.h. */
typedef struct ew_hop_job {
    ew_runs edges;
    const int32_t *edge_types;       /* by id, or NULL */
    const int32_t *frontier, *trees; /* the second is NULL unless the sample is disjoint */
    int64_t nodes, first_label;
    const int64_t *type_fanouts;
    int64_t fanout; /* positive, or -1; by type, the largest */
    bool replace, takes_last, is_sorted;
    uint64_t seed;
    ew_rows weight, node_time, edge_time, seed_time;
    const int32_t *exclude; /* with -1 for none */
    int64_t exclude_count;
    ew_id_table excluded;
    int64_t *run_offsets; /* [nodes + 1] */
    ew_run *runs;
    int64_t count, chunks;
    int64_t *chunk_offsets, *offsets; /* [count + 1] */
    double *sums;                     /* [2 * chunks] */
    uint32_t *live;                   /* [chunks]: a bit for each edge that can be drawn */
    int64_t *seen;                    /* the backend's own */
    ew_sampled_edges drawn, kept;
    ew_sample_report *report;
} ew_hop_job;

/* Whether EW_HOP_DRAW may leave room empty, so that EW_HOP_PRUNE has to follow. */
#define EW_HOP_REJECTS(job)   \
    (!(job)->weight.data &&   \
     ((job)->exclude_count || \
      !!(job)->node_time.data + !!(job)->edge_time.data > (job)->is_sorted))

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
    /* Unless NULL, a node is known only within its tree, and an id is of its parent's. There are at
     * most 2^30 of both together. */
    int32_t *trees;
    const int32_t *parents;
} ew_relabel_job;

/* In these two, inputs are checked and -1 where bad, outputs are views of integers or have no axes,
 * and the rows of `distinct` are sources, sorted and without repeats. */
typedef struct ew_negative_job {
    ew_layout distinct;
    const int32_t *given; /* or NULL */
    int64_t share;        /* of each given source */
    uint64_t seed;
    ew_tensor src, dst;
    ew_check_job check; /* its fault, its verdict and its names */
} ew_negative_job;

typedef struct ew_walk_job {
    ew_runs edges;
    ew_layout distinct; /* if p or q is not 1 */
    const int32_t *starts;
    ew_rows weight;
    double *sums; /* by position, for the backend to fill with running sums in each run; or NULL */
    const int64_t *types;
    int64_t type_count;
    double chances[3]; /* back, to a neighbour of the node before, and farther; the largest is 1 */
    uint64_t seed;
    ew_tensor nodes, edge_ids;
    ew_check_job check; /* as above, with weights */
} ew_walk_job;

EW_END_DECLS

#endif
