/* SpMM and SDDMM down each route of the kernels, for the contract suite. */
#include "support/scene.h"

static ew_status run_sum(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    return ew_spmm(context, graph, &(ew_spmm_args){sizeof(ew_spmm_args), t[0], t[1], t[2]});
}

static ew_status run_max(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    const ew_spmm_args args = {sizeof args, t[0], t[1], t[2], t[3], .reduce = EW_REDUCE_MAX};
    return ew_spmm(context, graph, &args);
}

static ew_status run_dots(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    const ew_sddmm_args args = {sizeof args, t[0], t[1], NULL, t[2], .op = EW_OP_DOT};
    return ew_sddmm(context, graph, &args);
}

static ew_status run_gradients(ew_context *context, const ew_graph *graph,
                               const ew_tensor *const *t)
{
    const ew_spmm_backward_args args = {sizeof args, t[0], t[1], NULL, t[2], t[3], t[4]};
    return ew_spmm_backward(context, graph, &args);
}

static const route products = {{.piece_edges = 32}, false, "spmm_products", "spmm_products"};
static const route hubs = {
    {.piece_edges = 32, .strip_items = -1}, false, "spmm_arg", "hub_pieces=33"};
static const route strips = {
    {.piece_edges = 32, .strip_items = 100, .staging = 1}, false, "strips", "spmm_scalar"};
static const route panels = {
    {.schedule = 2, .panels = 3, .staging = 2, .edge_slots = 1, .weight_order = 1},
    true,
    "panels",
    "scheduled=1"};
static const route turns = {{.piece_edges = 32,
                             .tile_vectors = 2,
                             .edge_slots = 1,
                             .staging = 1,
                             .weight_order = 1,
                             .tile_turns = 3},
                            false,
                            "turns",
                            "spmm_"};
/* A GPU without them takes its usual kernel. */
static const route tensor_cores = {{.piece_edges = 32, .tensor_cores = 2}, false, "spmm_", "spmm_"};
static const route at_once = {{.one_launch = 2}, false, "spmm_", "spmm_"};
static const route aligned = {{.padding = 2}, false, "vector_bytes=16", "spmm_"};
static const route passes = {{.schedule = 2, .pass_bytes = 64}, true, "sddmm", "scheduled=1"};

#define ROWS(name, kind, dtype, width) {name, kind, dtype, {ROUTE_NODES, width}, 0, DENSE, 0}
#define BY_EDGE(name, kind) {name, kind, EW_F32, {ROUTE_EDGES}, 0, DENSE, 0}
#define WEIGHTED(width) \
    ROWS("x", INPUT, EW_F32, width), BY_EDGE("edge_data", INPUT), ROWS("out", OUTPUT, EW_F32, width)

const operation route_operations[] = {
    {"max over hubs", run_max, true, {WEIGHTED(8), ROWS("arg", OUTPUT, EW_I32, 8)}, 0, &hubs},
    {"sum in strips", run_sum, true, {WEIGHTED(1)}, 0, &strips},
    {"sum in panels", run_sum, true, {WEIGHTED(32)}, 0, &panels},
    {"sum of tiles in turn", run_sum, true, {WEIGHTED(32)}, 0, &turns},
    {"sum on tensor cores",
     run_sum,
     true,
     {ROWS("x", INPUT, EW_BF16, 128),
      {"edge_data", INPUT, EW_BF16, {ROUTE_EDGES}, 0, DENSE, 0},
      ROWS("out", OUTPUT, EW_BF16, 128)},
     0,
     &tensor_cores},
    {"sum over a graph of one launch", run_sum, true, {WEIGHTED(8)}, 0, &at_once},
    {"sum of an aligned copy", run_sum, true, {WEIGHTED(7)}, 0, &aligned},
    {"both gradients in one pass",
     run_gradients,
     true,
     {ROWS("x", INPUT, EW_F32, 96), BY_EDGE("edge_data", INPUT),
      ROWS("grad_out", INPUT, EW_F32, 96), ROWS("grad_x", OUTPUT, EW_F32, 96),
      BY_EDGE("grad_edge_data", OUTPUT)},
     0,
     &products},
    {"scheduled dots in passes",
     run_dots,
     true,
     {ROWS("x_src", INPUT, EW_F32, 32), ROWS("x_dst", INPUT, EW_F32, 32), BY_EDGE("out", OUTPUT)},
     0,
     &passes},
};

const int route_operation_count = COUNT_OF(route_operations);
