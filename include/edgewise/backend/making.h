/* Layouts whose edges a backend finds: neighbours, and products of sparse matrices. */
#ifndef EDGEWISE_BACKEND_MAKING_H
#define EDGEWISE_BACKEND_MAKING_H

#include <edgewise/backend/graph.h>

EW_BEGIN_DECLS

typedef struct ew_row_counts {
    int64_t edges;
    int64_t longest; /* row, before any cap */
    int64_t largest; /* system */
} ew_row_counts;

/* The backend queues the filling of the layout's offsets and of the report, calls `counted`, and
 * then fills the columns, with their padding, and any shifts. */
typedef struct ew_making ew_making;
struct ew_making {
    ew_layout *layout;
    int32_t *shifts;
    bool is_padded;        /* the layout has its num_edges from the start */
    int64_t most_edges;    /* that memory holds; counting may give up beyond them */
    ew_row_counts *report; /* mapped memory, or NULL if the host is not going to wait */
    ew_row_counts known;   /* after `counted`, if there is a report */
    ew_status (*counted)(ew_exec *exec, ew_making *making);
};

/* Views on the device. One that is absent has no axes. */
typedef struct ew_cloud {
    ew_tensor pos, batch;
} ew_cloud;

/* See common/points.h. */
typedef struct ew_points {
    ew_cloud clouds[2];       /* the sources, and any queries */
    ew_tensor cell, periodic; /* with an axis of systems, whose stride may be 0 */
    int64_t systems;          /* a batch is below this */
    int32_t periodic_axes;
    bool is_cosine;
    double radius;      /* negative for the nearest at any distance */
    ew_check_job check; /* its fault, its verdict and its names */
} ew_points;

typedef struct ew_search_job {
    ew_points points;
    int64_t cap; /* INT64_MAX for none */
    bool loop;
} ew_search_job;

typedef struct ew_farthest_job {
    ew_points points;
    ew_tensor start, counts;
    int64_t count;
    int32_t *out; /* [systems, count] */
} ew_farthest_job;

/* c = a b, where the rows of c are sorted and have no repeats. Values are f32 or f64 vectors by
 * edge id, and ones if absent. */
typedef struct ew_spgemm_job {
    ew_layout a, b, c;
    ew_rows a_values, b_values, c_values;
    bool is_gradient; /* it writes a's from the others, and not c's */
} ew_spgemm_job;

EW_END_DECLS

#endif
