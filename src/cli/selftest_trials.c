/* A trial for each operation. */
#include "cli/selftest.h"

static ew_status graph_formats(trial *t)
{
    const bool by_source = t->variant;
    const int64_t rows = by_source ? TRIAL_SOURCES : TRIAL_DESTINATIONS;
    const ew_tensor *offsets = TRIAL_OUTPUT(t, EW_I32, rows + 1);
    const ew_tensor *indices = TRIAL_OUTPUT(t, EW_I64, TRIAL_EDGES);
    ew_status status = (by_source ? ew_graph_to_csc : ew_graph_to_csr)(
        t->context, t->graph, offsets, indices, TRIAL_OUTPUT(t, EW_I64, TRIAL_EDGES));
    ew_graph_args args = EW_GRAPH_ARGS_INIT;
    args.num_src = TRIAL_SOURCES;
    args.num_dst = TRIAL_DESTINATIONS;
    args.offsets = offsets;
    *(by_source ? &args.dst : &args.src) = indices;
    ew_graph *again = NULL;
    if (status == EW_OK)
        status = (by_source ? ew_graph_from_csc : ew_graph_from_csr)(t->context, &args, &again);
    if (status == EW_OK)
        status = ew_graph_to_coo(t->context, again, TRIAL_OUTPUT(t, EW_I32, TRIAL_EDGES),
                                 TRIAL_OUTPUT(t, EW_I32, TRIAL_EDGES));
    ew_graph_free(again);
    return status;
}

static ew_status degrees(trial *t)
{
    return t->variant
               ? ew_graph_out_degrees(t->context, t->graph, TRIAL_OUTPUT(t, EW_I64, TRIAL_SOURCES))
               : ew_graph_in_degrees(t->context, t->graph,
                                     TRIAL_OUTPUT(t, EW_F32, TRIAL_DESTINATIONS));
}

/* The status is the output: the device has to refuse the index, and go on working. */
static ew_status bad_index(trial *t)
{
    ew_graph_args args = EW_GRAPH_ARGS_INIT;
    args.num_src = 50;
    args.src = trial_indices(t, 1000, 50);
    args.dst = trial_indices(t, 1000, 51);
    ew_graph *graph = NULL;
    const int32_t status = (int32_t)ew_graph_from_coo(t->context, &args, &graph);
    ew_graph_free(graph);
    const ew_tensor reported = ew_vector(&status, ew_cpu(), EW_I32, 1);
    return ew_copy(t->context, TRIAL_OUTPUT(t, EW_I32, 1), &reported);
}

static ew_status copy(trial *t)
{
    ew_tensor transposed = *TRIAL_INPUT(t, TRIAL_SOURCES, t->width);
    transposed = (ew_tensor){transposed.data,           transposed.device, t->dtype, 2,
                             {t->width, TRIAL_SOURCES}, {1, t->width}};
    return ew_copy(t->context,
                   TRIAL_OUTPUT(t, t->variant ? EW_F16 : EW_F64, t->width, TRIAL_SOURCES),
                   &transposed);
}

/* Variants: sum, mean, max, min, and the last two with args. */
static ew_status spmm(trial *t)
{
    ew_spmm_args args = EW_SPMM_ARGS_INIT;
    args.reduce = (ew_reduce)(t->variant < 4 ? t->variant : t->variant - 2);
    args.x = TRIAL_INPUT(t, TRIAL_SOURCES, t->width);
    args.edge_data = t->variant % 3 == 1 ? NULL : TRIAL_INPUT(t, TRIAL_EDGES);
    args.out = TRIAL_OUTPUT(t, t->dtype, TRIAL_DESTINATIONS, t->width);
    args.arg = t->variant < 4 ? NULL : TRIAL_OUTPUT(t, EW_I64, TRIAL_DESTINATIONS, t->width);
    return ew_spmm(t->context, t->graph, &args);
}

const trial_kind trial_kinds[] = {
    {"graph formats", graph_formats, 2, false},
    {"degrees", degrees, 2, false},
    {"bad index", bad_index, 1, false},
    {"copy", copy, 2, true},
    {"spmm", spmm, 6, true},
    {NULL, NULL, 0, false},
};
