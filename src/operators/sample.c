/* Sampling, and fetching the rows of a sample. */
#include "graph/sample.h"

#include "operators/operators.h"

static const ew_sample *sample_of(const ew_request *r)
{
    return r->subject ? r->subject->sample : NULL;
}

static const char *const strategies[] = {"uniform", "last", NULL};

enum { REPLACES = 1, IS_DISJOINT = 2, IS_SORTED = 4 };

/* The list has a fan-out for each hop, and then perhaps one for each hop and type. */
static ew_status sample_neighbors(const ew_request *r, ew_task *t)
{
    const int64_t listed = r->options[0].integer;
    const int64_t hops = r->options[1].integer;
    const uint64_t seed = (uint64_t)r->options[2].integer;
    const int64_t flags = r->options[3].integer;
    if (hops < 0 || hops > INT32_MAX ||
        (listed != hops && listed != hops * (1 + ew_graph_num_types(t->graph))))
        return FAIL(EW_ERROR_ARGUMENT, "sample_neighbors: the fan-outs fit neither hops nor types");
    const ew_sample_args args = {sizeof args,
                                 r->in[0],
                                 r->list,
                                 r->in[1],
                                 &seed,
                                 (int32_t)hops,
                                 (flags & REPLACES) != 0,
                                 listed > hops ? r->list + hops : NULL,
                                 r->in[2],
                                 r->in[3],
                                 r->in[4],
                                 r->in[5],
                                 (flags & IS_DISJOINT) != 0,
                                 (ew_time_strategy)r->options[4].integer,
                                 .is_sorted = (flags & IS_SORTED) != 0};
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
    if (sample_of(r) && sample_of(r)->trees)
        outputs[2] = outputs[0];
}

static ew_status sample_ids(const ew_request *r, ew_task *t)
{
    TRY(r->out[2] ? ew_sample_trees(t->context, sample_of(r), r->out[2]) : EW_OK);
    return ew_sample_ids(t->context, sample_of(r), r->out[0], r->out[1]);
}

static void describe_negatives(const ew_request *r, ew_tensor *outputs)
{
    outputs[0] = outputs[1] =
        indices(length_product(r, r->options[0].integer, r->in[0] ? length_at(r->in[0], 0) : 1));
}

static ew_status sample_negatives(const ew_request *r, ew_task *t)
{
    const uint64_t seed = (uint64_t)r->options[1].integer;
    const ew_negative_args args = {sizeof args, r->in[0], &seed, r->out[0], r->out[1]};
    return ew_sample_negatives(t->context, t->graph, &args);
}

static void describe_walks(const ew_request *r, ew_tensor *outputs)
{
    for (int i = 0; i < 2; i++)
        outputs[i] =
            shaped(EW_I64, 2, (int64_t[]){length_at(r->in[0], 0), r->options[1].integer + 1 - i});
}

static ew_status random_walks(const ew_request *r, ew_task *t)
{
    const uint64_t seed = (uint64_t)r->options[4].integer;
    const int64_t types = r->options[0].integer;
    const ew_walk_args args = {
        sizeof args, r->in[0],           r->in[1],           types ? r->list : NULL,
        types,       r->options[2].real, r->options[3].real, &seed,
        r->out[0],   r->out[1]};
    return ew_random_walks(t->context, t->graph, &args);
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

enum { DRAWS = EW_MAKES | EW_UNTRACED | EW_TYPED };

const ew_operator sample_operators[] = {
    {"sample_neighbors",
     1,
     DRAWS,
     NULL,
     sample_neighbors,
     {"seeds", "weight", "node_time", "edge_time", "seed_time", "exclude"},
     {LIST("fanouts"), INTEGER("hops"), INTEGER("rng_seed"), INTEGER("flags"),
      CHOICE("strategy", strategies)}},
    {"sample_negatives",
     2,
     EW_UNTRACED,
     describe_negatives,
     sample_negatives,
     {"src"},
     {INTEGER("count"), INTEGER("rng_seed")}},
    {"random_walks",
     2,
     EW_UNTRACED | EW_TYPED,
     describe_walks,
     random_walks,
     {"starts", "weight"},
     {LIST("types"), INTEGER("length"), REAL("p"), REAL("q"), INTEGER("rng_seed")}},
    {"subgraph", 1, DRAWS, NULL, subgraph, .inputs = {"nodes"}},
    {"sample_ids", 3, EW_UNTRACED, describe_ids, .run = sample_ids},
    {"sample_block", 1, DRAWS, NULL, sample_block, .options = {INTEGER("layer")}},
    {"fetch_rows", 1, EW_UNTRACED, describe_spread, fetch_rows, .inputs = {"x"}},
    {0},
};
