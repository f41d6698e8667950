/* The trials that make graphs, walks and negative edges. */
#include "cli/selftest.h"

/* Outputs its edges, and frees it. */
static ew_status finish(trial *t, ew_status status, ew_graph *graph)
{
    if (status == EW_OK) {
        const ew_tensor *src = TRIAL_OUTPUT(t, EW_I32, ew_graph_num_edges(graph));
        status = ew_graph_to_coo(t->context, graph, src,
                                 TRIAL_OUTPUT(t, EW_I32, ew_graph_num_edges(graph)));
    }
    ew_graph_free(graph);
    return status;
}

/* Variants: bins and a tree in a cell, wide points, and the farthest. */
ew_status trial_points(trial *t)
{
    static const double vectors[] = {4, 0, 0, 1, 3.5, 0, -0.5, 0.25, 5};
    const ew_tensor cell = ew_matrix(vectors, ew_cpu(), EW_F64, 3, 3);
    const int64_t width = t->variant == 2 ? 10 : 3;
    ew_neighbor_args args = EW_NEIGHBOR_ARGS_INIT;
    t->dtype = EW_F32;
    args.pos = TRIAL_INPUT(t, 1100, width);
    if (t->variant == 3)
        return ew_farthest_points(t->context,
                                  &(ew_farthest_args){sizeof(ew_farthest_args), args.pos,
                                                      .out = TRIAL_OUTPUT(t, EW_I32, 8)});
    args.query = TRIAL_INPUT(t, 20, width);
    args.cell = t->variant < 2 ? &cell : NULL;
    args.radius = 1;
    args.max_neighbors = t->variant ? 10 : -1;
    ew_graph *graph = NULL;
    ew_status status = (t->variant ? ew_knn_graph : ew_radius_graph)(t->context, &args, &graph);
    if (status == EW_OK && args.cell)
        status = ew_graph_shifts(t->context, graph,
                                 TRIAL_OUTPUT(t, EW_I32, ew_graph_num_edges(graph), 3));
    return finish(t, status, graph);
}

ew_status trial_spgemm(trial *t)
{
    enum { EDGES = 60 };
    ew_graph_args few = EW_GRAPH_ARGS_INIT;
    few.num_src = TRIAL_DESTINATIONS;
    few.num_dst = 12;
    few.src = trial_indices(t, EDGES, few.num_src);
    few.dst = trial_indices(t, EDGES, few.num_dst);
    ew_graph *a = NULL;
    ew_graph *product = NULL;
    t->dtype = EW_F64;
    ew_status status = ew_graph_from_coo(t->context, &few, &a);
    status = status == EW_OK ? ew_spgemm(t->context, a, t->graph, &product) : status;
    if (status == EW_OK) {
        ew_spgemm_args args = {sizeof args, a, t->graph, .a_values = TRIAL_INPUT(t, EDGES)};
        args.out = TRIAL_OUTPUT(t, EW_F64, ew_graph_num_edges(product));
        status = ew_spgemm_values(t->context, product, &args);
    }
    ew_graph_free(a);
    return finish(t, status, product);
}

/* Variants: node2vec's walks on a graph of their own, and negative edges. */
ew_status trial_walks(trial *t)
{
    enum { WALKS = 100 };
    const uint64_t seed = 1;
    if (t->variant) {
        const ew_negative_args args = {sizeof args, NULL, &seed,
                                       .dst = TRIAL_OUTPUT(t, EW_I64, WALKS)};
        return ew_sample_negatives(t->context, t->graph, &args);
    }
    ew_graph_args ends = EW_GRAPH_ARGS_INIT;
    ends.num_src = TRIAL_SOURCES;
    ends.src = trial_indices(t, TRIAL_EDGES, TRIAL_SOURCES);
    ends.dst = trial_indices(t, TRIAL_EDGES, TRIAL_SOURCES);
    ew_walk_args args = {sizeof args, trial_indices(t, WALKS, TRIAL_SOURCES), .p = 2, 0.5, &seed};
    args.nodes = TRIAL_OUTPUT(t, EW_I32, WALKS, 8);
    ew_graph *square = NULL;
    ew_status status = ew_graph_from_coo(t->context, &ends, &square);
    status = status == EW_OK ? ew_random_walks(t->context, square, &args) : status;
    ew_graph_free(square);
    return status;
}
