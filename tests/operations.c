/* Every operation without types, for the contract and fault suites. A new one joins both by adding
 * a row. */
#include "support/scene.h"

static ew_status run_copy(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    (void)graph;
    return ew_copy(context, t[1], t[0]);
}

typedef ew_status importer(ew_context *, const ew_graph_args *, ew_graph **);

/* Builds a graph, sums over it, and frees it while that may still be queued. */
static ew_status import_and_use(ew_context *context, importer *import, ew_graph_args args,
                                const ew_tensor *const *t)
{
    args.size = sizeof args;
    args.num_src = SOURCES;
    args.num_dst = DESTINATIONS;
    ew_graph *graph = NULL;
    ew_status status = import(context, &args, &graph);
    if (status == EW_OK)
        status =
            ew_spmm(context, graph, &(ew_spmm_args){sizeof(ew_spmm_args), .x = t[2], .out = t[3]});
    ew_graph_free(graph);
    return status;
}

static ew_status run_from_coo(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    (void)graph;
    return import_and_use(context, ew_graph_from_coo, (ew_graph_args){.src = t[0], .dst = t[1]}, t);
}

static ew_status run_from_csr(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    (void)graph;
    return import_and_use(context, ew_graph_from_csr, (ew_graph_args){.offsets = t[0], .src = t[1]},
                          t);
}

static ew_status run_from_csc(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    (void)graph;
    return import_and_use(context, ew_graph_from_csc, (ew_graph_args){.offsets = t[0], .dst = t[1]},
                          t);
}

static ew_status run_to_coo(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    return ew_graph_to_coo(context, graph, t[0], t[1]);
}

static ew_status run_to_csr(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    return ew_graph_to_csr(context, graph, t[0], t[1], t[2]);
}

static ew_status run_to_csc(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    return ew_graph_to_csc(context, graph, t[0], t[1], t[2]);
}

static ew_status run_in_degrees(ew_context *context, const ew_graph *graph,
                                const ew_tensor *const *t)
{
    return ew_graph_in_degrees(context, graph, t[0]);
}

static ew_status run_out_degrees(ew_context *context, const ew_graph *graph,
                                 const ew_tensor *const *t)
{
    const ew_status status = ew_graph_prepare(context, graph, NULL);
    return status == EW_OK ? ew_graph_out_degrees(context, graph, t[0]) : status;
}

static ew_status run_spmm(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    return ew_spmm(
        context, graph,
        &(ew_spmm_args){sizeof(ew_spmm_args), .x = t[0], .edge_data = t[1], .out = t[2]});
}

static ew_status run_transposed_max(ew_context *context, const ew_graph *graph,
                                    const ew_tensor *const *t)
{
    const ew_spmm_args args = {sizeof args, .x = t[0], .out = t[1], .arg = t[2],
                               .reduce = EW_REDUCE_MAX};
    ew_graph *transposed = NULL;
    ew_status status = ew_graph_transpose(graph, &transposed);
    if (status == EW_OK)
        status = ew_spmm(context, transposed, &args);
    ew_graph_free(transposed);
    return status;
}

static ew_status run_heads(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    return ew_spmm(context, graph,
                   &(ew_spmm_args){sizeof(ew_spmm_args), t[0], t[1], t[2], .op = EW_OP_SUB});
}

static ew_status run_spmm_backward(ew_context *context, const ew_graph *graph,
                                   const ew_tensor *const *t)
{
    return ew_spmm_backward(context, graph,
                            &(ew_spmm_backward_args){sizeof(ew_spmm_backward_args), t[0], t[1],
                                                     NULL, t[2], t[3], t[4]});
}

static ew_status run_sddmm(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    return ew_sddmm(context, graph,
                    &(ew_sddmm_args){sizeof(ew_sddmm_args), t[0], t[1], NULL, t[2], EW_OP_DOT});
}

static ew_status run_sddmm_backward(ew_context *context, const ew_graph *graph,
                                    const ew_tensor *const *t)
{
    return ew_sddmm_backward(context, graph,
                             &(ew_sddmm_backward_args){sizeof(ew_sddmm_backward_args), t[0], t[1],
                                                       NULL, t[2], t[3], t[4], NULL, EW_OP_DOT});
}

static ew_status run_scatter(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    (void)graph;
    return ew_scatter(context,
                      &(ew_scatter_args){sizeof(ew_scatter_args), {.index = t[0]}, t[1], t[2]});
}

static ew_status run_segment_reduce(ew_context *context, const ew_graph *graph,
                                    const ew_tensor *const *t)
{
    (void)graph;
    return ew_segment_reduce(
        context, &(ew_scatter_args){
                     sizeof(ew_scatter_args), {.offsets = t[0]}, t[1], t[2], t[3], EW_REDUCE_MIN});
}

static ew_status run_scatter_backward(ew_context *context, const ew_graph *graph,
                                      const ew_tensor *const *t)
{
    (void)graph;
    return ew_scatter_backward(context,
                               &(ew_scatter_backward_args){sizeof(ew_scatter_backward_args),
                                                           {.index = t[0]},
                                                           .grad_out = t[1],
                                                           .grad_x = t[2],
                                                           .reduce = EW_REDUCE_MEAN});
}

static ew_status run_gather(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    (void)graph;
    return ew_gather(context,
                     &(ew_gather_args){sizeof(ew_gather_args), {.index = t[0]}, t[1], t[2]});
}

static ew_status run_index_sort(ew_context *context, const ew_graph *graph,
                                const ew_tensor *const *t)
{
    (void)graph;
    ew_index *index = NULL;
    ew_status status =
        ew_index_create(context, &(ew_groups){.index = t[0]}, EDGES, DESTINATIONS, &index);
    if (status == EW_OK)
        status = ew_index_sort(context, index, t[1], t[2], NULL);
    ew_index_free(index);
    return status;
}

static ew_status run_edge_softmax(ew_context *context, const ew_graph *graph,
                                  const ew_tensor *const *t)
{
    return ew_edge_softmax(
        context, graph,
        &(ew_softmax_args){sizeof(ew_softmax_args), .x = t[0], .out = t[1], .by = EW_BY_SRC});
}

static ew_status run_edge_softmax_backward(ew_context *context, const ew_graph *graph,
                                           const ew_tensor *const *t)
{
    return ew_edge_softmax_backward(context, graph,
                                    &(ew_softmax_backward_args){sizeof(ew_softmax_backward_args),
                                                                .out = t[0], .grad_out = t[1],
                                                                .grad_x = t[2]});
}

static ew_status run_segment_softmax(ew_context *context, const ew_graph *graph,
                                     const ew_tensor *const *t)
{
    (void)graph;
    return ew_segment_softmax(
        context,
        &(ew_softmax_args){
            sizeof(ew_softmax_args), {.offsets = t[0]}, DESTINATIONS, t[1], t[2], .log = 1});
}

static ew_status run_segment_softmax_backward(ew_context *context, const ew_graph *graph,
                                              const ew_tensor *const *t)
{
    (void)graph;
    return ew_segment_softmax_backward(
        context,
        &(ew_softmax_backward_args){
            sizeof(ew_softmax_backward_args), {.index = t[0]}, DESTINATIONS, t[1], t[2], t[3]});
}

static ew_status run_normalize(ew_context *context, const ew_graph *graph,
                               const ew_tensor *const *t)
{
    return ew_graph_normalize(context, graph,
                              &(ew_normalize_args){sizeof(ew_normalize_args), .out = t[0]});
}

/* Writes the in-degrees of a new graph, if there is one, and frees it. */
static ew_status use_result(ew_context *context, ew_status status, ew_graph **result,
                            const ew_tensor *degrees)
{
    status = status == EW_OK ? ew_graph_in_degrees(context, *result, degrees) : status;
    ew_graph_free(*result);
    return status;
}

static ew_status run_coalesce(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    ew_graph *result = NULL;
    return use_result(context, ew_graph_coalesce(context, graph, t[0], &result), &result, t[1]);
}

static ew_status run_remove_loops(ew_context *context, const ew_graph *graph,
                                  const ew_tensor *const *t)
{
    ew_graph *result = NULL;
    return use_result(context, ew_graph_remove_self_loops(context, graph, t[0], &result), &result,
                      t[1]);
}

static ew_status run_storage_order(ew_context *context, const ew_graph *graph,
                                   const ew_tensor *const *t)
{
    ew_graph *result = NULL;
    return use_result(context, ew_graph_in_storage_order(context, graph, t[0], &result), &result,
                      t[1]);
}

/* These two need a square graph. */
static ew_status run_on_square(ew_context *context, const ew_tensor *const *t, bool symmetric)
{
    ew_graph *square = NULL;
    ew_graph *result = NULL;
    ew_status status = ew_graph_from_coo(
        context, &(ew_graph_args){sizeof(ew_graph_args), SOURCES, -1, t[0], t[1]}, &square);
    if (status == EW_OK)
        status = symmetric ? ew_graph_make_symmetric(context, square, NULL, &result)
                           : ew_graph_add_self_loops(context, square, &result);
    ew_graph_free(square);
    return use_result(context, status, &result, t[2]);
}

static ew_status run_make_symmetric(ew_context *context, const ew_graph *graph,
                                    const ew_tensor *const *t)
{
    (void)graph;
    return run_on_square(context, t, true);
}

static ew_status run_add_loops(ew_context *context, const ew_graph *graph,
                               const ew_tensor *const *t)
{
    (void)graph;
    return run_on_square(context, t, false);
}

/* Name, kind, dtype, shape, limit, arrangement, flags. */
const operation operations[] = {
    {"copy",
     run_copy,
     false,
     {{"from", INPUT, EW_I32, {5, 6}, 0, TRANSPOSED, ANY_DTYPE},
      {"to", OUTPUT, EW_BF16, {5, 6}, 0, PADDED, ANY_DTYPE}}},
    {"graph_from_coo",
     run_from_coo,
     false,
     {{"src", INDICES, EW_I64, {EDGES}, SOURCES, DENSE, 0},
      {"dst", INDICES, EW_I32, {EDGES}, DESTINATIONS, SPACED, 0},
      {"x", INPUT, EW_F32, {SOURCES, 4}, 0, DENSE, 0},
      {"out", OUTPUT, EW_F32, {DESTINATIONS, 4}, 0, DENSE, 0}}},
    {"graph_from_csr",
     run_from_csr,
     false,
     {{"offsets", OFFSETS, EW_I64, {DESTINATIONS + 1}, EDGES, DENSE, 0},
      {"src", INDICES, EW_I32, {EDGES}, SOURCES, DENSE, 0},
      {"x", INPUT, EW_F64, {SOURCES}, 0, DENSE, 0},
      {"out", OUTPUT, EW_F64, {DESTINATIONS}, 0, DENSE, 0}}},
    {"graph_from_csc",
     run_from_csc,
     false,
     {{"offsets", OFFSETS, EW_I32, {SOURCES + 1}, EDGES, REVERSED, 0},
      {"dst", INDICES, EW_I64, {EDGES}, DESTINATIONS, DENSE, 0},
      {"x", INPUT, EW_F16, {SOURCES, 2}, 0, DENSE, 0},
      {"out", OUTPUT, EW_F16, {DESTINATIONS, 2}, 0, DENSE, 0}}},
    {"graph_to_coo",
     run_to_coo,
     true,
     {{"src", OUTPUT, EW_I32, {EDGES}, 0, DENSE, OPTIONAL},
      {"dst", OUTPUT, EW_I64, {EDGES}, 0, DENSE, OPTIONAL}}},
    {"graph_to_csr",
     run_to_csr,
     true,
     {{"offsets", OUTPUT, EW_I64, {DESTINATIONS + 1}, 0, DENSE, OPTIONAL},
      {"src", OUTPUT, EW_I64, {EDGES}, 0, DENSE, OPTIONAL},
      {"edge_ids", OUTPUT, EW_I32, {EDGES}, 0, DENSE, OPTIONAL}}},
    {"graph_to_csc",
     run_to_csc,
     true,
     {{"offsets", OUTPUT, EW_I32, {SOURCES + 1}, 0, DENSE, OPTIONAL},
      {"dst", OUTPUT, EW_I32, {EDGES}, 0, SPACED, OPTIONAL},
      {"edge_ids", OUTPUT, EW_I64, {EDGES}, 0, DENSE, OPTIONAL}}},
    {"graph_in_degrees",
     run_in_degrees,
     true,
     {{"degrees", OUTPUT, EW_I64, {DESTINATIONS}, 0, DENSE, ANY_DTYPE}}},
    {"graph_prepare, graph_out_degrees",
     run_out_degrees,
     true,
     {{"degrees", OUTPUT, EW_F32, {SOURCES}, 0, DENSE, ANY_DTYPE}}},
    {"spmm",
     run_spmm,
     true,
     {{"x", INPUT, EW_F32, {SOURCES, 16}, 0, DENSE, OPTIONAL},
      {"edge_data", INPUT, EW_F32, {EDGES}, 0, DENSE, OPTIONAL},
      {"out", OUTPUT, EW_F32, {DESTINATIONS, 16}, 0, DENSE, 0}}},
    {"spmm, transposed max",
     run_transposed_max,
     true,
     {{"x", INPUT, EW_BF16, {DESTINATIONS, 3}, 0, TRANSPOSED, 0},
      {"out", OUTPUT, EW_BF16, {SOURCES, 3}, 0, TRANSPOSED, 0},
      {"arg", OUTPUT, EW_I64, {SOURCES, 3}, 0, REVERSED, OPTIONAL}}},
    {"spmm, broadcast sub",
     run_heads,
     true,
     {{"x", INPUT, EW_F32, {SOURCES, 2, 3}, 0, DENSE, OPTIONAL},
      {"edge_data", INPUT, EW_F32, {EDGES, 1, 3}, 0, DENSE, OPTIONAL},
      {"out", OUTPUT, EW_F32, {DESTINATIONS, 2, 3}, 0, DENSE, 0}}},
    {"spmm_backward",
     run_spmm_backward,
     true,
     {{"x", INPUT, EW_F32, {SOURCES, 8}, 0, DENSE, OPTIONAL},
      {"edge_data", INPUT, EW_F32, {EDGES}, 0, DENSE, 0},
      {"grad_out", INPUT, EW_F32, {DESTINATIONS, 8}, 0, DENSE, 0},
      {"grad_x", OUTPUT, EW_F32, {SOURCES, 8}, 0, DENSE, OPTIONAL},
      {"grad_edge_data", OUTPUT, EW_F32, {EDGES}, 0, DENSE, OPTIONAL}}},
    {"sddmm",
     run_sddmm,
     true,
     {{"x_src", INPUT, EW_F16, {SOURCES, 8}, 0, DENSE, OPTIONAL},
      {"x_dst", INPUT, EW_F16, {DESTINATIONS, 8}, 0, DENSE, OPTIONAL},
      {"out", OUTPUT, EW_F16, {EDGES}, 0, DENSE, 0}}},
    {"sddmm_backward",
     run_sddmm_backward,
     true,
     {{"x_src", INPUT, EW_F64, {SOURCES, 2}, 0, DENSE, OPTIONAL},
      {"x_dst", INPUT, EW_F64, {DESTINATIONS, 2}, 0, DENSE, OPTIONAL},
      {"grad_out", INPUT, EW_F64, {EDGES}, 0, DENSE, 0},
      {"grad_x_src", OUTPUT, EW_F64, {SOURCES, 2}, 0, DENSE, OPTIONAL},
      {"grad_x_dst", OUTPUT, EW_F64, {DESTINATIONS, 2}, 0, DENSE, OPTIONAL}}},
    {"scatter",
     run_scatter,
     false,
     {{"index", INDICES, EW_I64, {EDGES}, DESTINATIONS, DENSE, 0},
      {"x", INPUT, EW_F32, {EDGES, 4}, 0, DENSE, 0},
      {"out", OUTPUT, EW_F32, {DESTINATIONS, 4}, 0, DENSE, SETS_SIZE}}},
    {"segment_reduce",
     run_segment_reduce,
     false,
     {{"offsets", OFFSETS, EW_I32, {DESTINATIONS + 1}, EDGES, DENSE, 0},
      {"x", INPUT, EW_BF16, {EDGES, 3}, 0, DENSE, SETS_SIZE},
      {"out", OUTPUT, EW_BF16, {DESTINATIONS, 3}, 0, DENSE, 0},
      {"arg", OUTPUT, EW_I32, {DESTINATIONS, 3}, 0, DENSE, OPTIONAL}}},
    {"scatter_backward",
     run_scatter_backward,
     false,
     {{"index", INDICES, EW_I64, {EDGES}, DESTINATIONS, DENSE, 0},
      {"grad_out", INPUT, EW_F64, {DESTINATIONS, 2}, 0, DENSE, SETS_SIZE},
      {"grad_x", OUTPUT, EW_F64, {EDGES, 2}, 0, DENSE, 0}},
     ROUNDS},
    {"gather",
     run_gather,
     false,
     {{"index", INDICES, EW_I64, {EDGES}, DESTINATIONS, DENSE, 0},
      {"x", INPUT, EW_I32, {DESTINATIONS, 2}, 0, DENSE, SETS_SIZE | ANY_DTYPE},
      {"out", OUTPUT, EW_I32, {EDGES, 2}, 0, DENSE, 0}}},
    {"index_create, index_sort",
     run_index_sort,
     false,
     {{"index", INDICES, EW_I64, {EDGES}, DESTINATIONS, DENSE, 0},
      {"sorted", OUTPUT, EW_I32, {EDGES}, 0, DENSE, OPTIONAL | OWN_CALL},
      {"permutation", OUTPUT, EW_I64, {EDGES}, 0, DENSE, OPTIONAL}}},
    {"edge_softmax",
     run_edge_softmax,
     true,
     {{"x", INPUT, EW_F64, {EDGES, 2}, 0, DENSE, 0},
      {"out", OUTPUT, EW_F64, {EDGES, 2}, 0, DENSE, 0}},
     ROUNDS},
    {"edge_softmax_backward",
     run_edge_softmax_backward,
     true,
     {{"out", INPUT, EW_F32, {EDGES, 4}, 0, DENSE, 0},
      {"grad_out", INPUT, EW_F32, {EDGES, 4}, 0, DENSE, 0},
      {"grad_x", OUTPUT, EW_F32, {EDGES, 4}, 0, DENSE, 0}}},
    {"segment_softmax",
     run_segment_softmax,
     false,
     {{"offsets", OFFSETS, EW_I32, {DESTINATIONS + 1}, EDGES, DENSE, 0},
      {"x", INPUT, EW_F64, {EDGES}, 0, DENSE, 0},
      {"out", OUTPUT, EW_F64, {EDGES}, 0, DENSE, 0}},
     ROUNDS},
    {"segment_softmax_backward",
     run_segment_softmax_backward,
     false,
     {{"index", INDICES, EW_I64, {EDGES}, DESTINATIONS, DENSE, 0},
      {"out", INPUT, EW_F32, {EDGES}, 0, DENSE, 0},
      {"grad_out", INPUT, EW_F32, {EDGES}, 0, DENSE, 0},
      {"grad_x", OUTPUT, EW_F32, {EDGES}, 0, DENSE, 0}}},
    {"graph_normalize",
     run_normalize,
     true,
     {{"out", OUTPUT, EW_F64, {EDGES}, 0, DENSE, 0}},
     ROUNDS},
    {"graph_coalesce",
     run_coalesce,
     true,
     {{"edge_map", OUTPUT, EW_I64, {EDGES}, 0, DENSE, OPTIONAL | OWN_CALL},
      {"degrees", OUTPUT, EW_I32, {DESTINATIONS}, 0, DENSE, ANY_DTYPE | OWN_CALL}},
     WAITS},
    {"graph_remove_self_loops",
     run_remove_loops,
     true,
     {{"edge_map", OUTPUT, EW_I32, {EDGES}, 0, DENSE, OPTIONAL | OWN_CALL},
      {"degrees", OUTPUT, EW_I32, {DESTINATIONS}, 0, DENSE, ANY_DTYPE | OWN_CALL}},
     WAITS},
    {"graph_make_symmetric",
     run_make_symmetric,
     false,
     {{"src", INDICES, EW_I32, {EDGES}, SOURCES, DENSE, 0},
      {"dst", INDICES, EW_I32, {EDGES}, SOURCES, DENSE, 0},
      {"degrees", OUTPUT, EW_I32, {SOURCES}, 0, DENSE, ANY_DTYPE | OWN_CALL}},
     WAITS},
    {"graph_add_self_loops",
     run_add_loops,
     false,
     {{"src", INDICES, EW_I32, {EDGES}, SOURCES, DENSE, 0},
      {"dst", INDICES, EW_I32, {EDGES}, SOURCES, DENSE, 0},
      {"degrees", OUTPUT, EW_I32, {SOURCES}, 0, DENSE, ANY_DTYPE | OWN_CALL}}},
    {"graph_in_storage_order",
     run_storage_order,
     true,
     {{"edge_ids", OUTPUT, EW_I64, {EDGES}, 0, DENSE, OPTIONAL | OWN_CALL},
      {"degrees", OUTPUT, EW_I32, {DESTINATIONS}, 0, DENSE, ANY_DTYPE | OWN_CALL}}},
};

const int plain_operation_count = COUNT_OF(operations);
