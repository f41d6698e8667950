/* Every operation, for the contract and fault suites. A new one joins both by adding a row. */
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
     {{"x", INPUT, EW_F32, {SOURCES, 16}, 0, DENSE, 0},
      {"edge_data", INPUT, EW_F32, {EDGES}, 0, DENSE, OPTIONAL},
      {"out", OUTPUT, EW_F32, {DESTINATIONS, 16}, 0, DENSE, 0}}},
    {"spmm, transposed max",
     run_transposed_max,
     true,
     {{"x", INPUT, EW_BF16, {DESTINATIONS, 3}, 0, TRANSPOSED, 0},
      {"out", OUTPUT, EW_BF16, {SOURCES, 3}, 0, TRANSPOSED, 0},
      {"arg", OUTPUT, EW_I64, {SOURCES, 3}, 0, REVERSED, OPTIONAL}}},
};

int operation_count(void)
{
    return COUNT_OF(operations);
}
