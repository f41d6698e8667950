/* Layouts, and the steps that build them. */
#ifndef EDGEWISE_BACKEND_GRAPH_H
#define EDGEWISE_BACKEND_GRAPH_H

#include <edgewise/backend/check.h>

EW_BEGIN_DECLS

#define EW_COLUMN_PADDING 64

/* The edges of a graph grouped by one end, the row. Within a row, edge ids rise. Positions from
 * offsets[num_rows] to num_edges are padding, with column -1. */
typedef struct ew_layout {
    int64_t num_rows;
    int64_t num_columns;
    int64_t num_edges;
    int64_t *offsets;
    int32_t *columns; /* followed by EW_COLUMN_PADDING zeros, for prefetchers; NULL in an index */
    void *edge_ids;   /* of each position: uint32_t, or int64_t if wide; NULL for the identity */
    bool wide_edge_ids;
    bool may_pad;        /* false if there is known to be no padding */
    bool plan_is_sorted; /* this and the rest belong to the backend */
    bool plan_is_scheduled;
    int32_t piece_edges;
    int32_t panels;
    int32_t strip_items;
    void *plan;
} ew_layout;

/* Edges as pairs, on their way into a layout. */
typedef struct ew_pairs {
    int32_t *rows;
    int32_t *columns;
    int64_t count;
    int64_t num_rows;
} ew_pairs;

/* Keeps the pairs that are no padding (a negative column) and either no loop or no repeat of the
 * one before. There is one pair at least. */
typedef struct ew_compact_job {
    ew_pairs from, to;
    bool drop_loops;
    int64_t *ids;         /* of each pair of `from`, or NULL for the identity */
    int64_t *new_ids;     /* by those ids: the position in `to` of the pair or of its twin, or -1 */
    int64_t *kept;        /* mapped memory */
    const int32_t *types; /* by those ids, or NULL. Twins have the same. */
    int32_t *kept_types;
} ew_compact_job;

/* The pairs of a line graph. Their rows are edges, and the n-th of a row gets as its column the
 * n-th edge into that edge's source; or -1 if that one comes back and may not. */
typedef struct ew_join_job {
    ew_layout layout;
    ew_pairs edges, joined;
    const int64_t *offsets; /* of the rows of `joined` */
    bool backtracks;
} ew_join_job;

/* Gives each row the commonest label among some of its columns. There are labels. */
typedef struct ew_vote_job {
    ew_layout layout;
    const int32_t *column_labels; /* NULL if each column is its own */
    int32_t *row_labels;
    int64_t num_labels;
    uint64_t round;
} ew_vote_job;

/* A small graph, or an index, from raw ends to its finished layouts. The arrays of a layout lie in
 * the order of their fields, and its offsets are followed by num_edges. Up to its limit, every
 * other byte is zeroed. */
typedef struct ew_small_build {
    /* Of the rows of each layout. The first has the ignored value and the verdict of both. Builds
     * that go together share their fault and their names. */
    ew_check_job ends[2];
    ew_layout layouts[2]; /* an index has only the first */
    void *limits[2];
    int32_t *header; /* four words, which become `format` and zeros before the verdict is written */
    int32_t format;
    bool replace_loops;
    int32_t *unsorted; /* mapped memory or NULL: becomes whether the first layout's rows fall */
} ew_small_build;

/* The steps from which the core builds and exports layouts. Counts may be 0. */
typedef struct ew_graph_ops {
    /* Narrows indices into `out`, with -1 for bad and ignored ones. */
    ew_status (*check_indices)(ew_exec *exec, const ew_check_job *job, int32_t *out);
    /* Copies offsets that rise from 0 to the limit into `out`; writes zeros if they do not. */
    ew_status (*check_offsets)(ew_exec *exec, const ew_check_job *job, int64_t *out);
    /* Turns each pair with a -1 into (num_rows, -1). Sets *unsorted, which is mapped memory or
     * NULL, to 1 if the rows then fall anywhere. */
    ew_status (*mark_padding)(ew_exec *exec, const ew_pairs *pairs, int32_t *unsorted);
    /* Sorts by row, stably and where they are, and writes where each pair was. */
    ew_status (*sort_pairs)(ew_exec *exec, const ew_pairs *pairs, void *edge_ids, bool wide);
    /* offsets[r] = the first position of a row >= r, for r up to num_rows. */
    ew_status (*find_offsets)(ew_exec *exec, const ew_pairs *pairs, int64_t *offsets);
    /* Writes the row and, unless NULL, the column of each edge, by edge id; -1 for padding. */
    ew_status (*expand)(ew_exec *exec, const ew_layout *layout, int32_t *rows, int32_t *columns);
    ew_status (*edge_ids)(ew_exec *exec, const ew_layout *layout, int64_t *out);
    ew_status (*degrees)(ew_exec *exec, const ew_layout *layout, int64_t *out);
    /* Sets piece_edges from the sizes alone and returns the plan's size; `plan` then fills it. */
    int64_t (*plan_bytes)(ew_exec *exec, ew_layout *layout);
    ew_status (*plan)(ew_exec *exec, const ew_layout *layout);
    ew_status (*compact)(ew_exec *exec, const ew_compact_job *job);
    /* out[i] = first + i * step. */
    ew_status (*ramp)(ew_exec *exec, int64_t *out, int64_t count, int64_t first, int64_t step);
    ew_status (*vote)(ew_exec *exec, const ew_vote_job *job);
    /* The size of a second plan, which takes rows of one label together; 0 if none could pay.
     * `schedule` makes it in `room` and gives it to the layout, unless it finds that it does not.
     * No result may depend on the plan in any bit. There are rows, columns and edges. */
    int64_t (*schedule_bytes)(ew_exec *exec, const ew_layout *layout);
    ew_status (*schedule)(ew_exec *exec, ew_layout *layout, const int32_t *labels,
                          int64_t num_labels, void *room);
    /* Gives each loop among the first `given` pairs a -1, and makes pair given + v that of v. */
    ew_status (*replace_loops)(ew_exec *exec, const ew_pairs *pairs, int64_t given);
    /* Adds to both ends of each pair that is no padding. */
    ew_status (*shift_pairs)(ew_exec *exec, const ew_pairs *pairs, int32_t rows, int32_t columns);
    /* Replaces each value with the sum of those up to and with it. There are values. */
    ew_status (*running_sums)(ew_exec *exec, int64_t *values, int64_t count);
    ew_status (*join_edges)(ew_exec *exec, const ew_join_job *job);
    /* Optional: whether a layout of these sizes is small, and the builds that need no other step.
     * Unless NULL, *done, which is mapped memory, becomes 1 as soon as their checks have reported.
     */
    bool (*is_small)(const ew_exec *exec, const ew_layout *sizes);
    ew_status (*build_small)(ew_exec *exec, const ew_small_build *builds, int64_t count,
                             int32_t *done);
} ew_graph_ops;

EW_END_DECLS

#endif
