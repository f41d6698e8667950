/* The rows of operations.c for matmuls, typed graphs and triples. */
#include "support/scene.h"

enum { K = 5, M = 8, TRIPLES = 12, ENTITIES = 7 };

static ew_status run_segment_matmul(ew_context *context, const ew_graph *graph,
                                    const ew_tensor *const *t)
{
    (void)graph;
    return ew_segment_matmul(
        context,
        &(ew_matmul_args){sizeof(ew_matmul_args), {.offsets = t[0]}, t[1], t[2], t[3], t[4]});
}

static ew_status run_gather_matmul(ew_context *context, const ew_graph *graph,
                                   const ew_tensor *const *t)
{
    (void)graph;
    return ew_gather_matmul(
        context,
        &(ew_matmul_args){sizeof(ew_matmul_args), {.index = t[0]}, t[1], t[2], NULL, t[3]});
}

static ew_status run_matmul_backward(ew_context *context, const ew_graph *graph,
                                     const ew_tensor *const *t)
{
    (void)graph;
    const ew_matmul_backward_args args = {
        sizeof args, {.index = t[0]}, t[1], t[2], t[3], t[4], t[5], t[6]};
    return ew_matmul_backward(context, &args);
}

static ew_status run_linear(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    (void)graph;
    return ew_linear(context,
                     &(ew_linear_args){sizeof(ew_linear_args), t[0], t[1], t[2], t[3], .relu = 1});
}

static ew_status run_grouped(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    (void)graph;
    return ew_grouped_matmul(context, &(ew_grouped_matmul_args){sizeof(ew_grouped_matmul_args), 1,
                                                                t[0], t[1], NULL, t[2]});
}

static ew_status run_grouped_backward(ew_context *context, const ew_graph *graph,
                                      const ew_tensor *const *t)
{
    (void)graph;
    const ew_grouped_matmul_backward_args args = {sizeof args, 1,    t[0], t[1],
                                                  t[2],        t[3], t[4], t[5]};
    return ew_grouped_matmul_backward(context, &args);
}

static ew_status run_relational(ew_context *context, const ew_graph *graph,
                                const ew_tensor *const *t)
{
    return ew_relational_conv(
        context, graph,
        &(ew_relational_conv_args){sizeof(ew_relational_conv_args), t[0], t[1], NULL, t[2]});
}

static ew_status run_relational_backward(ew_context *context, const ew_graph *graph,
                                         const ew_tensor *const *t)
{
    const ew_relational_conv_backward_args args = {sizeof args, t[0], t[1], t[2],          t[3],
                                                   t[4],        t[5], t[6], EW_REDUCE_MEAN};
    return ew_relational_conv_backward(context, graph, &args);
}

/* Frees the typed graph while its use may still be queued. */
static ew_status run_with_types(ew_context *context, const ew_graph *graph,
                                const ew_tensor *const *t)
{
    ew_graph *typed = NULL;
    ew_status status = ew_graph_with_types(context, graph, t[0], TYPES, &typed);
    status = status == EW_OK ? run_relational(context, typed, t + 1) : status;
    ew_graph_free(typed);
    return status;
}

static ew_status run_edge_types(ew_context *context, const ew_graph *graph,
                                const ew_tensor *const *t)
{
    return ew_graph_edge_types(context, graph, t[0]);
}

static ew_scorer scorer_of(const ew_tensor *const *t)
{
    static const ew_score_term terms[] = {{0, 0, 1, 1}, {1, 1, 1, -1}};
    return (ew_scorer){{t[1], 1}, {t[2], 1}, terms, 2};
}

static ew_status run_score(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    (void)graph;
    return ew_triple_score(
        context, &(ew_triple_score_args){sizeof(ew_triple_score_args), scorer_of(t), t[0], t[3]});
}

static ew_status run_score_all(ew_context *context, const ew_graph *graph,
                               const ew_tensor *const *t)
{
    (void)graph;
    return ew_triple_score_all(
        context, &(ew_triple_score_args){sizeof(ew_triple_score_args), scorer_of(t), t[0], t[3]});
}

static ew_status run_score_backward(ew_context *context, const ew_graph *graph,
                                    const ew_tensor *const *t)
{
    (void)graph;
    const ew_triple_score_backward_args args = {sizeof args, scorer_of(t), t[0], t[3], t[4], t[5]};
    return ew_triple_score_backward(context, &args);
}

static ew_status run_score_all_backward(ew_context *context, const ew_graph *graph,
                                        const ew_tensor *const *t)
{
    (void)graph;
    const ew_triple_score_backward_args args = {sizeof args, scorer_of(t), t[0], t[3], t[4], t[5]};
    return ew_triple_score_all_backward(context, &args);
}

static ew_status run_rank(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    (void)graph;
    return ew_triple_rank(context, &(ew_triple_rank_args){sizeof(ew_triple_rank_args), scorer_of(t),
                                                          t[0], t[3], t[4], t[5]});
}

#define SCORED(dtype)                                                    \
    {"triples", INDICES, EW_I64, {TRIPLES, 3}, ENTITIES, DENSE, 0},      \
        {"entity", INPUT, dtype, {ENTITIES, 2, 4}, 0, DENSE, SETS_SIZE}, \
    {                                                                    \
        "relation", INPUT, dtype, {ENTITIES, 2, 4}, 0, DENSE, SETS_SIZE  \
    }

const operation typed_operations[] = {
    {"segment_matmul",
     run_segment_matmul,
     false,
     {{"offsets", OFFSETS, EW_I64, {TYPES + 1}, EDGES, DENSE, 0},
      {"x", INPUT, EW_BF16, {EDGES, K}, 0, DENSE, 0},
      {"weight", INPUT, EW_BF16, {TYPES, K, M}, 0, DENSE, 0},
      {"bias", INPUT, EW_BF16, {TYPES, M}, 0, DENSE, OPTIONAL},
      {"out", OUTPUT, EW_BF16, {EDGES, M}, 0, DENSE, 0}}},
    {"gather_matmul",
     run_gather_matmul,
     false,
     {{"index", INDICES, EW_I32, {EDGES}, TYPES, DENSE, 0},
      {"x", INPUT, EW_F32, {EDGES, K}, 0, DENSE, 0},
      {"weight", INPUT, EW_F32, {TYPES, K, M}, 0, TRANSPOSED, SETS_SIZE},
      {"out", OUTPUT, EW_F32, {EDGES, M}, 0, DENSE, 0}}},
    {"matmul_backward",
     run_matmul_backward,
     false,
     {{"index", INDICES, EW_I64, {EDGES}, TYPES, DENSE, 0},
      {"x", INPUT, EW_F32, {EDGES, K}, 0, DENSE, 0},
      {"weight", INPUT, EW_F32, {TYPES, K, M}, 0, DENSE, 0},
      {"grad_out", INPUT, EW_F32, {EDGES, M}, 0, DENSE, 0},
      {"grad_x", OUTPUT, EW_F32, {EDGES, K}, 0, DENSE, OPTIONAL},
      {"grad_weight", OUTPUT, EW_F32, {TYPES, K, M}, 0, DENSE, OPTIONAL},
      {"grad_bias", OUTPUT, EW_F32, {TYPES, M}, 0, DENSE, OPTIONAL}}},
    {"linear",
     run_linear,
     false,
     {{"x", INPUT, EW_F16, {SOURCES, K}, 0, DENSE, 0},
      {"weight", INPUT, EW_F16, {K, M}, 0, TRANSPOSED, 0},
      {"bias", INPUT, EW_F16, {M}, 0, SPACED, OPTIONAL},
      {"out", OUTPUT, EW_F16, {SOURCES, M}, 0, DENSE, 0}}},
    {"grouped_matmul",
     run_grouped,
     false,
     {{"x", INPUT, EW_F32, {SOURCES, K}, 0, DENSE, 0},
      {"weight", INPUT, EW_F32, {K, M}, 0, DENSE, 0},
      {"out", OUTPUT, EW_F32, {SOURCES, M}, 0, TRANSPOSED, 0}}},
    {"grouped_matmul_backward",
     run_grouped_backward,
     false,
     {{"x", INPUT, EW_F32, {SOURCES, K}, 0, DENSE, 0},
      {"weight", INPUT, EW_F32, {K, M}, 0, DENSE, 0},
      {"grad_out", INPUT, EW_F32, {SOURCES, M}, 0, DENSE, 0},
      {"grad_x", OUTPUT, EW_F32, {SOURCES, K}, 0, DENSE, OPTIONAL},
      {"grad_weight", OUTPUT, EW_F32, {K, M}, 0, DENSE, OPTIONAL},
      {"grad_bias", OUTPUT, EW_F32, {M}, 0, SPACED, OPTIONAL}}},
    {"graph_with_types",
     run_with_types,
     true,
     {{"edge_type", INDICES, EW_I64, {EDGES}, TYPES, DENSE, 0},
      {"x", INPUT, EW_F32, {SOURCES, K}, 0, DENSE, 0},
      {"weight", INPUT, EW_F32, {TYPES, K, M}, 0, DENSE, 0},
      {"out", OUTPUT, EW_F32, {DESTINATIONS, M}, 0, DENSE, 0}}},
    {"graph_edge_types",
     run_edge_types,
     true,
     {{"edge_type", OUTPUT, EW_I64, {EDGES}, 0, DENSE, OPTIONAL}},
     TYPED},
    {"relational_conv",
     run_relational,
     true,
     {{"x", INPUT, EW_F16, {SOURCES, M}, 0, DENSE, 0},
      {"weight", INPUT, EW_F16, {TYPES, M, K}, 0, DENSE, 0},
      {"out", OUTPUT, EW_F16, {DESTINATIONS, K}, 0, DENSE, 0}},
     TYPED},
    {"relational_conv_backward",
     run_relational_backward,
     true,
     {{"x", INPUT, EW_F64, {SOURCES, 2}, 0, DENSE, 0},
      {"weight", INPUT, EW_F64, {TYPES, 2, 3}, 0, DENSE, 0},
      {"edge_data", INPUT, EW_F64, {EDGES}, 0, DENSE, 0},
      {"grad_out", INPUT, EW_F64, {DESTINATIONS, 3}, 0, DENSE, 0},
      {"grad_x", OUTPUT, EW_F64, {SOURCES, 2}, 0, DENSE, OPTIONAL},
      {"grad_weight", OUTPUT, EW_F64, {TYPES, 2, 3}, 0, DENSE, OPTIONAL},
      {"grad_edge_data", OUTPUT, EW_F64, {EDGES}, 0, DENSE, OPTIONAL}},
     TYPED | ROUNDS},
    {"triple_score",
     run_score,
     false,
     {SCORED(EW_BF16), {"out", OUTPUT, EW_BF16, {TRIPLES}, 0, DENSE, 0}}},
    {"triple_score_all",
     run_score_all,
     false,
     {SCORED(EW_F32), {"out", OUTPUT, EW_F32, {TRIPLES, ENTITIES}, 0, DENSE, 0}}},
    {"triple_score_backward",
     run_score_backward,
     false,
     {SCORED(EW_F32),
      {"grad_out", INPUT, EW_F32, {TRIPLES}, 0, DENSE, 0},
      {"grad_entity", OUTPUT, EW_F32, {ENTITIES, 2, 4}, 0, DENSE, OPTIONAL},
      {"grad_relation", OUTPUT, EW_F32, {ENTITIES, 2, 4}, 0, DENSE, OPTIONAL}}},
    {"triple_score_all_backward",
     run_score_all_backward,
     false,
     {SCORED(EW_F16),
      {"grad_out", INPUT, EW_F16, {TRIPLES, ENTITIES}, 0, DENSE, 0},
      {"grad_entity", OUTPUT, EW_F16, {ENTITIES, 2, 4}, 0, DENSE, OPTIONAL},
      {"grad_relation", OUTPUT, EW_F16, {ENTITIES, 2, 4}, 0, DENSE, OPTIONAL}}},
    {"triple_rank",
     run_rank,
     false,
     {SCORED(EW_F32),
      {"known", INDICES, EW_I32, {EDGES, 3}, ENTITIES, DENSE, OPTIONAL},
      {"optimistic", OUTPUT, EW_I32, {TRIPLES}, 0, DENSE, OPTIONAL},
      {"pessimistic", OUTPUT, EW_I64, {TRIPLES}, 0, DENSE, OPTIONAL}}},
};

const int typed_operation_count = COUNT_OF(typed_operations);
