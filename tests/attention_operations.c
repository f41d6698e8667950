/* The rows of operations.c for attention. */
#include "support/scene.h"

enum { H = 2, D = 4 };

static ew_status run_gat(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    return ew_gat(context, graph,
                  &(ew_gat_args){sizeof(ew_gat_args), t[0], t[1], t[2], t[3], NULL, t[4], t[5],
                                 t[6], 0.25, 0.5, 1});
}

static ew_status run_gatv2(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    return ew_gatv2(context, graph,
                    &(ew_gatv2_args){sizeof(ew_gatv2_args), t[0], t[1], t[2], .out = t[3]});
}

static ew_status run_dot(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)
{
    return ew_dot_attention(context, graph,
                            &(ew_dot_attention_args){sizeof(ew_dot_attention_args), t[0], t[1],
                                                     t[2], .out = t[3], .scale = NAN});
}

#define RUN_BACKWARD(name, ...)                                                                  \
    static ew_status run_##name##_backward(ew_context *context, const ew_graph *graph,           \
                                           const ew_tensor *const *t)                            \
    {                                                                                            \
        const ew_##name##_args forward = {sizeof forward,   t[0],       t[1], t[2], .out = t[3], \
                                          .log_sums = t[4], __VA_ARGS__};                        \
        const ew_##name##_backward_args args = {sizeof args, &forward, t[5], NULL,               \
                                                t[6],        t[7],     t[8]};                    \
        return ew_##name##_backward(context, graph, &args);                                      \
    }

RUN_BACKWARD(gat, .negative_slope = 0.25)
RUN_BACKWARD(gatv2, .negative_slope = 0.25)
RUN_BACKWARD(dot_attention, .scale = 0.25)

#define READS(name, ...) {name, INPUT, EW_F64, {__VA_ARGS__}, 0, DENSE, 0}
#define WRITES(name, flags, ...) {name, OUTPUT, EW_F64, {__VA_ARGS__}, 0, DENSE, flags}
#define GAT_INPUTS \
    READS("x", SOURCES, H, D), READS("score_src", SOURCES, H), READS("score_dst", DESTINATIONS, H)
#define GATV2_INPUTS \
    READS("x_src", SOURCES, H, D), READS("x_dst", DESTINATIONS, H, D), READS("att", H, D)
#define DOT_INPUTS \
    READS("q", DESTINATIONS, H, 3), READS("k", SOURCES, H, 3), READS("v", SOURCES, H, D)
#define SAVED                                                                \
    READS("out", DESTINATIONS, H, D), READS("log_sums", DESTINATIONS, H, 2), \
        READS("grad_out", DESTINATIONS, H, D)

const operation attention_operations[] = {
    {"gat",
     run_gat,
     true,
     {GAT_INPUTS,
      {"edge_bias", INPUT, EW_F64, {EDGES, H}, 0, TRANSPOSED, OPTIONAL},
      WRITES("out", 0, DESTINATIONS, H, D),
      WRITES("log_sums", OPTIONAL, DESTINATIONS, H, 2),
      WRITES("weights", OPTIONAL, EDGES, H)},
     ROUNDS},
    {"gatv2", run_gatv2, true, {GATV2_INPUTS, WRITES("out", 0, DESTINATIONS, H, D)}, ROUNDS},
    {"dot_attention", run_dot, true, {DOT_INPUTS, WRITES("out", 0, DESTINATIONS, H, D)}, ROUNDS},
    {"gat_backward",
     run_gat_backward,
     true,
     {GAT_INPUTS, SAVED, WRITES("grad_x", OPTIONAL, SOURCES, H, D),
      WRITES("grad_score_src", OPTIONAL, SOURCES, H),
      WRITES("grad_score_dst", OPTIONAL, DESTINATIONS, H)},
     ROUNDS | GROWS},
    {"gatv2_backward",
     run_gatv2_backward,
     true,
     {GATV2_INPUTS, SAVED, WRITES("grad_x_src", OPTIONAL, SOURCES, H, D),
      WRITES("grad_x_dst", OPTIONAL, DESTINATIONS, H, D), WRITES("grad_att", OPTIONAL, H, D)},
     ROUNDS | GROWS},
    {"dot_attention_backward",
     run_dot_attention_backward,
     true,
     {DOT_INPUTS, SAVED, WRITES("grad_q", OPTIONAL, DESTINATIONS, H, 3),
      WRITES("grad_k", OPTIONAL, SOURCES, H, 3), WRITES("grad_v", OPTIONAL, SOURCES, H, D)},
     ROUNDS | GROWS},
};

const int attention_operation_count = COUNT_OF(attention_operations);
