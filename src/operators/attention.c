/* Attention. The outputs are the result, the weights and the log-sums. `factor` is the slope or the
 * scale. `rng_offset` may be two i32 in place of one i64, for frameworks that have none. */
#include "operators/operators.h"

enum { FACTOR, DROPOUT, SEED, WEIGHTS, WANTED = WEIGHTS };
enum { RNG_OFFSET = 4, RESULTS, GRAD_OUT = RESULTS + 3, GRAD_WEIGHTS };

static void describe_results(const ew_request *r, const ew_tensor *values, ew_tensor *outputs)
{
    const int64_t heads = length_at(values, 1);
    outputs[0] = with_rows(values, r->sizes[DESTINATIONS]);
    if (r->options[WEIGHTS].integer)
        outputs[1] = shaped(dtype_of(values), 2, (int64_t[]){r->sizes[EDGES], heads});
    outputs[2] = shaped(dtype_of(values) == EW_F64 ? EW_F64 : EW_F32, 3,
                        (int64_t[]){r->sizes[DESTINATIONS], heads, 2});
}

static void describe_first(const ew_request *r, ew_tensor *outputs)
{
    describe_results(r, r->in[0], outputs);
}

static void describe_third(const ew_request *r, ew_tensor *outputs)
{
    describe_results(r, r->in[2], outputs);
}

static void describe_backward(const ew_request *r, ew_tensor *outputs)
{
    describe_gradients(r, r->options[WANTED].integer, 4, outputs);
}

static const ew_tensor *offset_of(const ew_request *r, ew_tensor *joined)
{
    const ew_tensor *t = r->in[RNG_OFFSET];
    if (!t || t->dtype != EW_I32 || t->ndim != 1 || t->shape[0] != 2 || t->strides[0] != 1)
        return t;
    *joined = ew_vector(t->data, t->device, EW_I64, 1);
    return joined;
}

#define FORWARD_ARGS(name, results)                                                              \
    (ew_##name##_args)                                                                           \
    {                                                                                            \
        sizeof(ew_##name##_args), r->in[0], r->in[1], r->in[2], r->in[3], offset_of(r, &joined), \
            (results)[0], (results)[2], (results)[1], r->options[FACTOR].real,                   \
            r->options[DROPOUT].real, (uint64_t)r->options[SEED].integer                         \
    }

#define BOTH_PASSES(name)                                                    \
    static ew_status name(const ew_request *r, ew_task *t)                   \
    {                                                                        \
        ew_tensor joined;                                                    \
        return ew_##name(t->context, t->graph, &FORWARD_ARGS(name, r->out)); \
    }                                                                        \
    static ew_status name##_backward(const ew_request *r, ew_task *t)        \
    {                                                                        \
        ew_tensor joined;                                                    \
        const ew_##name##_backward_args args = {                             \
            sizeof args,     &FORWARD_ARGS(name, r->in + RESULTS),           \
            r->in[GRAD_OUT], r->in[GRAD_WEIGHTS],                            \
            r->out[0],       r->out[1],                                      \
            r->out[2],       r->out[3]};                                     \
        return ew_##name##_backward(t->context, t->graph, &args);            \
    }

BOTH_PASSES(gat)
BOTH_PASSES(gatv2)
BOTH_PASSES(dot_attention)

#define OPTIONS(last) {REAL("factor"), REAL("dropout"), INTEGER("rng_seed"), INTEGER(last)}
#define BOTH_ROWS(name, describe, ...)                                \
    {#name,                                                           \
     3,                                                               \
     0,                                                               \
     describe,                                                        \
     name,                                                            \
     {__VA_ARGS__, "edge_bias", "rng_offset"},                        \
     OPTIONS("return_weights")},                                      \
    {                                                                 \
        #name "_backward", 4, 0, describe_backward, name##_backward,  \
            {__VA_ARGS__, "edge_bias", "rng_offset", "result",        \
             "weights",   "log_sums",  "grad_out",   "grad_weights"}, \
            OPTIONS("wanted")                                         \
    }

const ew_operator attention_operators[] = {
    BOTH_ROWS(gat, describe_first, "x", "score_src", "score_dst"),
    BOTH_ROWS(gatv2, describe_first, "x_src", "x_dst", "att"),
    BOTH_ROWS(dot_attention, describe_third, "q", "k", "v"),
    {0},
};
