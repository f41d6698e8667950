/* Sampling, and fetching the rows of a sample. */
#include "operators/operators.h"

static const ew_sample *sample_of(const ew_request *r)
{
    return r->subject ? r->subject->sample : NULL;
}

static ew_status sample_neighbors(const ew_request *r, ew_task *t)
{
    const uint64_t seed = (uint64_t)r->options[2].integer;
    const int64_t hops = r->options[0].integer;
    const ew_sample_args args = {sizeof args,
                                 r->in[0],
                                 r->list,
                                 r->in[1],
                                 &seed,
                                 hops > INT32_MAX ? INT32_MAX : (int32_t)hops,
                                 r->options[1].integer != 0};
    return ew_sample_neighbors(t->context, t->graph, &args, &t->made_sample);
}

static ew_status subgraph(const ew_request *r, ew_task *t)
{
    return ew_subgraph(t->context, t->graph, r->in[0], &t->made_sample);
}

static void describe_ids(const ew_request *r, ew_tensor *outputs)
{
    outputs[0] = indices(r->sizes[DESTINATIONS]);
    outputs[1] = indices(r->sizes[EDGES]);
}

static ew_status sample_ids(const ew_request *r, ew_task *t)
{
    return ew_sample_ids(t->context, sample_of(r), r->out[0], r->out[1]);
}

static ew_status sample_block(const ew_request *r, ew_task *t)
{
    return ew_sample_block(t->context, sample_of(r), (int32_t)r->options[0].integer, &t->made);
}

static ew_status fetch_rows(const ew_request *r, ew_task *t)
{
    return ew_fetch_rows(t->context,
                         &(ew_gather_args){sizeof(ew_gather_args), t->groups, r->in[0], r->out[0]});
}

enum { DRAWS = EW_MAKES | EW_UNTRACED };

const ew_operator sample_operators[] = {
    {"sample_neighbors",
     1,
     DRAWS,
     NULL,
     sample_neighbors,
     {"seeds", "weight"},
     {LIST("fanouts"), INTEGER("replace"), INTEGER("rng_seed")}},
    {"subgraph", 1, DRAWS, NULL, subgraph, .inputs = {"nodes"}},
    {"sample_ids", 2, EW_UNTRACED, describe_ids, .run = sample_ids},
    {"sample_block", 1, DRAWS, NULL, sample_block, .options = {INTEGER("layer")}},
    {"fetch_rows", 1, EW_UNTRACED, describe_spread, fetch_rows, .inputs = {"x"}},
    {0},
};
