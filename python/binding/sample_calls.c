/* As calls.c, for sampling. */
#include "binding.h"

static ew_status sample_neighbors(request *r)
{
    const uint64_t seed = (uint64_t)r->options[0];
    const ew_sample_args args = {sizeof args,       r->in[0], r->options + 3,
                                 r->in[1],          &seed,    (int32_t)r->options[2],
                                 r->options[1] != 0};
    return ew_sample_neighbors(r->context, r->graph, &args, &r->made_sample);
}

static ew_status subgraph(request *r)
{
    return ew_subgraph(r->context, r->graph, r->in[0], &r->made_sample);
}

static ew_status sample_ids(request *r)
{
    return ew_sample_ids(r->context, r->sample, r->out[0], r->out[1]);
}

static ew_status sample_block(request *r)
{
    return ew_sample_block(r->context, r->sample, (int32_t)r->options[0], &r->made_graph);
}

static ew_status fetch_rows(request *r)
{
    return ew_fetch_rows(r->context,
                         &(ew_gather_args){sizeof(ew_gather_args), r->groups, r->in[0], r->out[0]});
}

const named_call sample_calls[] = {NAMED(sample_neighbors), NAMED(subgraph),   NAMED(sample_ids),
                                   NAMED(sample_block),     NAMED(fetch_rows), {0}};
