/* The rows of operations.c for making graphs. */
#include "support/scene.h"

enum { POINTS = 6, ROOM = 200 };

/* Writes its in-degrees, and frees it. */
static ew_status finish(ew_context *context, ew_status status, ew_graph *made, const ew_tensor *out)
{
    status = status == EW_OK ? ew_graph_in_degrees(context, made, out) : status;
    ew_graph_free(made);
    return status;
}

static ew_status run_radius(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    (void)graph;
    ew_graph *made = NULL;
    const ew_neighbor_args args = {sizeof args, t[0], .radius = 3.5, -1, ROOM};
    const ew_status status = ew_radius_graph(context, &args, &made);
    return finish(context, status, made, t[1]);
}

static ew_status run_periodic(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    (void)graph;
    ew_graph *made = NULL;
    const ew_tensor cell = ew_matrix((double[]){4, 0, 1, 3}, ew_cpu(), EW_F64, 2, 2);
    const ew_neighbor_args args = {sizeof args, t[0], .cell = &cell, NULL, -1, 3, -1, 7};
    ew_status status = ew_knn_graph(context, &args, &made);
    status = status == EW_OK ? ew_graph_shifts(context, made, t[1]) : status;
    ew_graph_free(made);
    return status;
}

static ew_status run_farthest(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    (void)graph;
    return ew_farthest_points(context,
                              &(ew_farthest_args){sizeof(ew_farthest_args), t[0], .out = t[1]});
}

static ew_status run_spgemm(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    ew_graph *transposed = NULL;
    ew_graph *made = NULL;
    ew_status status = ew_graph_transpose(graph, &transposed);
    status = status == EW_OK ? ew_spgemm(context, graph, transposed, &made) : status;
    ew_graph_free(transposed);
    return finish(context, status, made, t[0]);
}

/* The values alone. A search gives the pattern of all entries without a wait. */
static ew_status run_values(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    ew_graph *transposed = NULL;
    ew_graph *whole = NULL;
    const ew_neighbor_args all = {
        sizeof all, t[0], .radius = 100, -1, (int64_t)DESTINATIONS * DESTINATIONS, .loop = 1};
    ew_status status = ew_graph_transpose(graph, &transposed);
    status = status == EW_OK ? ew_radius_graph(context, &all, &whole) : status;
    const ew_spgemm_args args = {sizeof args, graph, transposed, t[1], NULL, t[2]};
    const ew_spgemm_backward_args back = {sizeof back, graph, transposed, t[1],
                                          NULL,        t[2],  NULL,       t[3]};
    status = status == EW_OK ? ew_spgemm_values(context, whole, &args) : status;
    status = status == EW_OK ? ew_spgemm_backward(context, whole, &back) : status;
    ew_graph_free(transposed);
    ew_graph_free(whole);
    return status;
}

static ew_status run_union(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    ew_graph *made = NULL;
    ew_status status =
        ew_graph_disjoint_union(context, 2, (const ew_graph *[]){graph, graph}, &made);
    status = status == EW_OK ? ew_graph_edge_types(context, made, t[1]) : status;
    return finish(context, status, made, t[0]);
}

static ew_status run_line(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    (void)graph;
    ew_graph *square = NULL;
    ew_graph *made = NULL;
    ew_status status = ew_graph_from_coo(
        context, &(ew_graph_args){sizeof(ew_graph_args), SOURCES, -1, t[0], t[1]}, &square);
    status = status == EW_OK ? ew_graph_line_graph(context, square, false, &made) : status;
    ew_graph_free(square);
    return finish(context, status, made, t[2]);
}

#define POS(count) {"pos", INPUT, EW_F32, {count, 2}, 0, DENSE, SETS_SIZE}
#define DEGREES(count) {"degrees", OUTPUT, EW_I64, {count}, 0, DENSE, ANY_DTYPE | OWN_CALL}

const operation making_operations[] = {
    {"radius_graph", run_radius, false, {POS(POINTS), DEGREES(POINTS)}},
    {"knn_graph",
     run_periodic,
     false,
     {POS(POINTS),
      {"shifts", OUTPUT, EW_I32, {(int64_t)3 * POINTS, 2}, 0, DENSE, ANY_DTYPE | OWN_CALL}},
     WAITS},
    {"farthest_points",
     run_farthest,
     false,
     {POS(POINTS), {"out", OUTPUT, EW_I32, {4}, 0, DENSE, SETS_SIZE}}},
    {"spgemm", run_spgemm, true, {DEGREES(DESTINATIONS)}, WAITS},
    {"spgemm_values",
     run_values,
     true,
     {POS(DESTINATIONS),
      {"a_values", INPUT, EW_F32, {EDGES}, 0, DENSE, OPTIONAL},
      {"out", OUTPUT, EW_F32, {(int64_t)DESTINATIONS * DESTINATIONS}, 0, DENSE, 0},
      {"grad_b_values", OUTPUT, EW_F32, {EDGES}, 0, DENSE, OPTIONAL}}},
    {"graph_disjoint_union",
     run_union,
     true,
     {DEGREES((int64_t)2 * DESTINATIONS),
      {"edge_type", OUTPUT, EW_I32, {(int64_t)2 * EDGES}, 0, DENSE, OPTIONAL | OWN_CALL}},
     TYPED},
    {"graph_line_graph",
     run_line,
     false,
     {{"src", INDICES, EW_I32, {20}, SOURCES, DENSE, 0},
      {"dst", INDICES, EW_I32, {20}, SOURCES, DENSE, 0},
      DEGREES(20)},
     WAITS},
};

const int making_operation_count = COUNT_OF(making_operations);
