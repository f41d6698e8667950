/* As calls.c, for attention. Inputs are the three operands, the bias and the seed's offset; going
 * backward, the three results and the gradients of the first two follow. */
#include "binding.h"

enum { FACTOR, DROPOUT, SEED };

static double real_option(const request *r, int at)
{
    double value;
    memcpy(&value, &r->options[at], sizeof value);
    return value;
}

#define FORWARD_ARGS(name, results)                                                               \
    (ew_##name##_args)                                                                            \
    {                                                                                             \
        sizeof(ew_##name##_args), r->in[0], r->in[1], r->in[2], r->in[3], r->in[4], (results)[0], \
            (results)[2], (results)[1], real_option(r, FACTOR), real_option(r, DROPOUT),          \
            (uint64_t)r->options[SEED]                                                            \
    }

#define BOTH_PASSES(name)                                                                    \
    static ew_status name(request *r)                                                        \
    {                                                                                        \
        return ew_##name(r->context, r->graph, &FORWARD_ARGS(name, r->out));                 \
    }                                                                                        \
    static ew_status name##_backward(request *r)                                             \
    {                                                                                        \
        const ew_##name##_backward_args args = {sizeof args, &FORWARD_ARGS(name, r->in + 5), \
                                                r->in[8],    r->in[9],                       \
                                                r->out[0],   r->out[1],                      \
                                                r->out[2],   r->out[3]};                     \
        return ew_##name##_backward(r->context, r->graph, &args);                            \
    }

BOTH_PASSES(gat)
BOTH_PASSES(gatv2)
BOTH_PASSES(dot_attention)

const named_call attention_calls[] = {
    NAMED(gat),           NAMED(gat_backward),           NAMED(gatv2), NAMED(gatv2_backward),
    NAMED(dot_attention), NAMED(dot_attention_backward), {NULL, NULL}};
