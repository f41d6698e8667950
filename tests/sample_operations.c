/* The rows of operations.c for sampling. */
#include "support/scene.h"

enum { SEEDS = 5 };

/* Writes checksums of the degrees of a sample's input block, and of its edge ids. */
static ew_status add_up_ids(ew_context *context, const ew_sample *sample, const ew_tensor *total)
{
    int64_t ids[EDGES] = {0};
    int64_t degrees[SOURCES] = {0};
    const int32_t hops = ew_sample_hops(sample);
    const ew_tensor edge_ids = ew_vector(ids, ew_cpu(), EW_I64, ew_sample_num_edges(sample, hops));
    const ew_tensor in =
        ew_vector(degrees, ew_cpu(), EW_I64, ew_sample_num_nodes(sample, hops - 1));
    ew_graph *block = NULL;
    ew_status status = ew_sample_ids(context, sample, NULL, &edge_ids);
    status = status == EW_OK ? ew_sample_block(context, sample, 0, &block) : status;
    status = status == EW_OK ? ew_graph_in_degrees(context, block, &in) : status;
    ew_graph_free(block);
    int64_t sums[2] = {0, 0};
    for (int64_t i = 0; status == EW_OK && i < edge_ids.shape[0] + in.shape[0]; i++)
        sums[i >= in.shape[0]] += (i + 1) * (i < in.shape[0] ? degrees[i] : ids[i - in.shape[0]]);
    const ew_tensor from = ew_vector(sums, ew_cpu(), EW_I64, 2);
    return status == EW_OK ? ew_copy(context, total, &from) : status;
}

typedef enum method { UNIFORM, WEIGHTED, INDUCED } method;

/* The scenes' own graph is not square. */
static ew_status sample_square(ew_context *context, const ew_tensor *const *t, method how)
{
    ew_graph *square = NULL;
    ew_sample *sample = NULL;
    const ew_tensor *weight = how == WEIGHTED ? t[4] : NULL;
    const ew_sample_args args = {sizeof args, t[2], (int64_t[]){2, 33}, weight, &(uint64_t){1}, 2};
    ew_status status = ew_graph_from_coo(
        context, &(ew_graph_args){sizeof(ew_graph_args), SOURCES, -1, t[0], t[1]}, &square);
    if (status == EW_OK && how == WEIGHTED)
        status = ew_graph_normalize(context, square,
                                    &(ew_normalize_args){sizeof(ew_normalize_args), .out = weight});
    if (status == EW_OK)
        status = how == INDUCED ? ew_subgraph(context, square, t[2], &sample)
                                : ew_sample_neighbors(context, square, &args, &sample);
    ew_graph_free(square);
    status = status == EW_OK ? add_up_ids(context, sample, t[3]) : status;
    ew_sample_free(sample);
    return status;
}

#define RUN(name, how)                                                                           \
    static ew_status name(ew_context *context, const ew_graph *graph, const ew_tensor *const *t) \
    {                                                                                            \
        (void)graph;                                                                             \
        return sample_square(context, t, how);                                                   \
    }

RUN(run_uniform, UNIFORM)
RUN(run_weighted, WEIGHTED)
RUN(run_induced, INDUCED)

static ew_status run_fetch(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    (void)graph;
    return ew_fetch_rows(context, &(ew_gather_args){sizeof(ew_gather_args), {t[0]}, t[1], t[2]});
}

/* By type, by time and with excluded edges. */
static ew_status run_trees(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    (void)graph;
    ew_graph *square = NULL;
    ew_graph *typed = NULL;
    ew_sample *sample = NULL;
    const ew_sample_args args = {
        sizeof args, t[2], (int64_t[]){EW_FANOUT_BY_TYPE}, NULL, &(uint64_t){1},
        1,           0,    (int64_t[]){2, -1, 0, 1},       t[5], .exclude = t[6]};
    ew_status status = ew_graph_from_coo(
        context, &(ew_graph_args){sizeof(ew_graph_args), SOURCES, -1, t[0], t[1]}, &square);
    status = status == EW_OK ? ew_graph_with_types(context, square, t[4], TYPES, &typed) : status;
    status = status == EW_OK ? ew_sample_neighbors(context, typed, &args, &sample) : status;
    ew_graph_free(square);
    ew_graph_free(typed);
    status = status == EW_OK ? add_up_ids(context, sample, t[3]) : status;
    ew_sample_free(sample);
    return status;
}

static ew_status run_negatives(ew_context *context, const ew_graph *graph,
                               const ew_tensor *const *t)
{
    const ew_negative_args args = {sizeof args, t[0], &(uint64_t){1}, t[1], t[2]};
    return ew_sample_negatives(context, graph, &args);
}

static ew_status run_walks(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    (void)graph;
    ew_graph *square = NULL;
    const ew_walk_args args = {sizeof args, t[2], .p = 2, 0.5, &(uint64_t){1}, t[3]};
    ew_status status = ew_graph_from_coo(
        context, &(ew_graph_args){sizeof(ew_graph_args), SOURCES, -1, t[0], t[1]}, &square);
    status = status == EW_OK ? ew_random_walks(context, square, &args) : status;
    ew_graph_free(square);
    return status;
}

#define IDS(name, count) {name, INDICES, EW_I32, {count}, SOURCES, DENSE, 0}
#define CHECKSUMS {"to", OUTPUT, EW_I64, {2}, 0, DENSE, ANY_DTYPE | OWN_CALL}

const operation sample_operations[] = {
    {"sample_neighbors",
     run_uniform,
     false,
     {IDS("src", EDGES), IDS("dst", EDGES), IDS("seeds", SEEDS), CHECKSUMS},
     WAITS},
    {"sample_neighbors by weight",
     run_weighted,
     false,
     {IDS("src", EDGES),
      IDS("dst", EDGES),
      IDS("seeds", SEEDS),
      CHECKSUMS,
      {"out", OUTPUT, EW_F64, {EDGES}, 0, DENSE, OWN_CALL}},
     WAITS | ROUNDS},
    {"subgraph",
     run_induced,
     false,
     {IDS("src", EDGES), IDS("dst", EDGES), IDS("nodes", SEEDS), CHECKSUMS},
     WAITS},
    {"sample_neighbors by type and time",
     run_trees,
     false,
     {IDS("src", EDGES),
      IDS("dst", EDGES),
      IDS("seeds", SEEDS),
      CHECKSUMS,
      {"edge_type", INDICES, EW_I32, {EDGES}, TYPES, DENSE, 0},
      {"node_time", INPUT, EW_I32, {SOURCES}, 0, DENSE, OPTIONAL},
      {"exclude", INDICES, EW_I64, {9}, EDGES, DENSE, OPTIONAL}},
     WAITS},
    {"sample_negatives",
     run_negatives,
     true,
     {{"given_src", INDICES, EW_I32, {SEEDS}, SOURCES, DENSE, OPTIONAL},
      {"src", OUTPUT, EW_I32, {SEEDS}, 0, DENSE, OPTIONAL},
      {"dst", OUTPUT, EW_I64, {SEEDS}, 0, DENSE, 0}}},
    {"random_walks",
     run_walks,
     false,
     {IDS("src", EDGES),
      IDS("dst", EDGES),
      IDS("starts", SEEDS),
      {"nodes", OUTPUT, EW_I32, {SEEDS, 4}, 0, DENSE, 0}}},
    {"fetch_rows",
     run_fetch,
     false,
     {IDS("index", SEEDS),
      {"x", INPUT, EW_F32, {SOURCES, 2}, 0, DENSE, SETS_SIZE | ANY_DTYPE},
      {"out", OUTPUT, EW_F32, {SEEDS, 2}, 0, DENSE, 0}}},
};

const int sample_operation_count = COUNT_OF(sample_operations);
