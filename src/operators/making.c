/* Graphs from points and from other graphs. A search has the sizes of its request. */
#include "operators/operators.h"

#include "runtime/rows.h"

#include <stdlib.h>

static const char *const metrics[] = {"euclidean", "cosine", NULL};

enum { RADIUS, MAX_NEIGHBORS, PERIODIC_AXES, LOOP, METRIC };

/* A negative radius asks for the nearest. */
static ew_status search(const ew_request *r, ew_task *t, int64_t max_edges)
{
    const ew_neighbor_args args = {sizeof args,
                                   r->in[0],
                                   r->in[1],
                                   r->in[2],
                                   r->in[3],
                                   r->in[4],
                                   r->in[5],
                                   r->options[RADIUS].real,
                                   r->options[MAX_NEIGHBORS].integer,
                                   max_edges,
                                   (int32_t)r->options[PERIODIC_AXES].integer,
                                   r->options[LOOP].integer != 0,
                                   .metric = (ew_metric)r->options[METRIC].integer};
    return (args.radius < 0 ? ew_knn_graph : ew_radius_graph)(t->context, &args, &t->made);
}

static ew_status find_neighbors(const ew_request *r, ew_task *t)
{
    return search(r, t, -1);
}

static void describe_shifts(const ew_request *r, ew_tensor *outputs)
{
    outputs[0] = shaped(dtype_of_sums(dtype_of(r->in[0])), 2,
                        (int64_t[]){r->sizes[EDGES], length_at(r->in[0], 1)});
}

static void describe_padded(const ew_request *r, ew_tensor *outputs)
{
    if (r->in[4])
        describe_shifts(r, outputs);
    outputs[1] = buffer_for(r, stored_sizes(r), false);
}

static ew_status pad_neighbors(const ew_request *r, ew_task *t)
{
    TRY(search(r, t, r->sizes[EDGES]));
    return r->in[4] ? ew_graph_shifts(t->context, t->made, r->out[0]) : EW_OK;
}

static ew_status shifts(const ew_request *r, ew_task *t)
{
    return ew_graph_shifts(t->context, t->graph, r->out[0]);
}

static void describe_farthest(const ew_request *r, ew_tensor *outputs)
{
    outputs[0] = shaped(EW_I64, r->size_count, r->sizes);
}

static ew_status farthest_points(const ew_request *r, ew_task *t)
{
    const ew_farthest_args args = {sizeof args, r->in[0], r->in[1], r->in[2], r->in[3], r->out[0]};
    return ew_farthest_points(t->context, &args);
}

/* NULL past the last. */
static const ew_graph *graph_at(const ew_request *r, int64_t i)
{
    if (i >= r->options[0].integer)
        return NULL;
    const ew_graph *graph = r->others[i].subject->graphs[r->others[i].transposed];
    return graph_is_index(graph) ? NULL : graph;
}

static ew_status spgemm(const ew_request *r, ew_task *t)
{
    return ew_spgemm(t->context, graph_at(r, 0), graph_at(r, 1), &t->made);
}

static void describe_values(const ew_request *r, ew_tensor *outputs)
{
    outputs[0] = shaped(dtype_of(r->in[0] ? r->in[0] : r->in[1]), 1, &r->sizes[EDGES]);
}

static ew_status spgemm_values(const ew_request *r, ew_task *t)
{
    const ew_spgemm_args args = {sizeof args, graph_at(r, 0), graph_at(r, 1),
                                 r->in[0],    r->in[1],       r->out[0]};
    return ew_spgemm_values(t->context, t->graph, &args);
}

static void describe_slopes(const ew_request *r, ew_tensor *outputs)
{
    const ew_graph *factor = graph_at(r, r->options[1].integer != 0);
    outputs[0] =
        shaped(dtype_of(r->in[1]), 1, (int64_t[]){factor ? ew_graph_num_edges(factor) : 0});
}

/* Of one factor, from the other's values. */
static ew_status spgemm_backward(const ew_request *r, ew_task *t)
{
    const bool of_b = r->options[1].integer != 0;
    ew_spgemm_backward_args args = {sizeof args, graph_at(r, 0), graph_at(r, 1),
                                    .grad_out = r->in[1]};
    *(of_b ? &args.a_values : &args.b_values) = r->in[0];
    *(of_b ? &args.grad_b_values : &args.grad_a_values) = r->out[0];
    return ew_spgemm_backward(t->context, t->graph, &args);
}

static ew_status disjoint_union(const ew_request *r, ew_task *t)
{
    const int64_t count = r->options[0].integer;
    const ew_graph **graphs = (const ew_graph **)calloc((size_t)count + 1, sizeof *graphs);
    if (!graphs)
        return error_host_memory();
    for (int64_t i = 0; i < count; i++)
        graphs[i] = graph_at(r, i);
    const ew_status status = ew_graph_disjoint_union(t->context, count, graphs, &t->made);
    free((void *)graphs);
    return status;
}

static ew_status line_graph(const ew_request *r, ew_task *t)
{
    return ew_graph_line_graph(t->context, t->graph, r->options[0].integer != 0, &t->made);
}

#define POINTS {"pos", "query", "batch", "query_batch", "cell", "periodic"}
#define SEARCH                                                                            \
    {REAL("radius"), INTEGER("max_neighbors"), INTEGER("periodic_axes"), INTEGER("loop"), \
     CHOICE("metric", metrics)}

enum { COUNTS = EW_MAKES | EW_UNTRACED };

const ew_operator making_operators[] = {
    {"find_neighbors", 1, COUNTS, NULL, find_neighbors, POINTS, SEARCH},
    {"pad_neighbors", 2, EW_MAKES, describe_padded, pad_neighbors, POINTS, SEARCH},
    {"shifts", 1, EW_UNTRACED, describe_shifts, shifts, .inputs = {"pos"}},
    {"farthest_points", 1, 0, describe_farthest, farthest_points,
     .inputs = {"pos", "batch", "start", "counts"}},
    {"spgemm", 1, COUNTS, NULL, spgemm, .options = {GRAPHS("factors")}},
    {"spgemm_values",
     1,
     EW_UNTRACED,
     describe_values,
     spgemm_values,
     {"a_values", "b_values"},
     {GRAPHS("factors")}},
    {"spgemm_backward",
     1,
     EW_UNTRACED,
     describe_slopes,
     spgemm_backward,
     {"values", "grad_out"},
     {GRAPHS("factors"), INTEGER("of_b")}},
    {"disjoint_union", 1, COUNTS, NULL, disjoint_union, .options = {GRAPHS("graphs")}},
    {"line_graph", 1, COUNTS, NULL, line_graph, .options = {INTEGER("backtracking")}},
    {0},
};
