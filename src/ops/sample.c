/* Neighbour samples and induced subgraphs, a hop at a time. Each size is read back before anything
 * of that size is allocated. */
#include "graph/sample.h"

#include "runtime/rows.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>

typedef struct sampling {
    ew_sample_args args;
    const char *seeds_name;
    bool induced;
    ew_hop_job hop; /* with what all hops share */
    int32_t *nodes;
    int64_t known;
} sampling;

static ew_status read_total(call *c, const sampling *s, int64_t *total)
{
    TRY(c->backend->stream ? call_wait(c) : EW_OK);
    *total = s->hop.report->total;
    return EW_OK;
}

/* Turns ids into labels, and unless the sample is closed adds the new nodes to it. */
static ew_status relabel(call *c, sampling *s, int32_t *ids, int64_t count, bool grows)
{
    const int64_t num_nodes = s->hop.layout.num_rows;
    if (count == 0 || num_nodes == 0)
        return EW_OK;
    const int32_t *before = s->nodes;
    if (grows) {
        TRY(call_allocate(c, NULL, smaller(s->known + count, num_nodes) + 1, sizeof *s->nodes,
                          (void *)&s->nodes));
        TRY(vector_copy(c, s->nodes, EW_I32, before, EW_I32, s->known));
    }
    const memory_block *mark = c->scratch;
    const ew_relabel_job job = {s->nodes, s->known, ids, count, num_nodes, grows, s->hop.report};
    TRY(c->backend->relabel(&c->exec, &job));
    call_release_to(c, mark);
    return grows ? read_total(c, s, &s->known) : EW_OK;
}

static ew_status allocate_edges(call *c, ew_sampled_edges *e, int64_t count)
{
    e->count = count;
    TRY(call_allocate(c, NULL, count, sizeof *e->sources, (void *)&e->sources));
    TRY(call_allocate(c, NULL, count, sizeof *e->destinations, (void *)&e->destinations));
    return call_allocate(c, NULL, count, sizeof *e->edge_ids, (void *)&e->edge_ids);
}

static ew_status count_draws(call *c, const sampling *s, ew_hop_job *job, int64_t *count)
{
    if (job->weight.data) {
        TRY(call_allocate(c, NULL, job->count + 1, sizeof *job->chunk_offsets,
                          (void *)&job->chunk_offsets));
        TRY(c->backend->hop(&c->exec, job, EW_HOP_CHUNKS));
        TRY(read_total(c, s, &job->chunks));
        TRY(call_allocate(c, NULL, 2 * job->chunks, sizeof *job->trees, (void *)&job->trees));
        TRY(call_allocate(c, NULL, job->chunks, sizeof *job->live, (void *)&job->live));
    }
    job->report->bad_edge = -1;
    TRY(call_allocate(c, NULL, job->count + 1, sizeof *job->offsets, (void *)&job->offsets));
    TRY(c->backend->hop(&c->exec, job, EW_HOP_COUNT));
    TRY(read_total(c, s, count));
    if (job->report->bad_edge >= 0)
        return FAIL(EW_ERROR_ARGUMENT,
                    "weight[%" PRId64 "] is %g, but must be finite and not negative",
                    job->report->bad_edge, job->report->bad_weight);
    if (*count > INT32_MAX)
        return FAIL(EW_ERROR_UNSUPPORTED, "a hop has %" PRId64 " edges, but may have %d at most",
                    *count, INT32_MAX);
    return EW_OK;
}

/* Expands the nodes from `first` on. */
static ew_status take_hop(call *c, sampling *s, int64_t first, int64_t fanout,
                          ew_sampled_edges *edges)
{
    if (first == s->known || fanout == 0)
        return EW_OK;
    ew_hop_job job = s->hop;
    job.frontier = s->nodes + first;
    job.first_label = first;
    job.count = s->known - first;
    job.fanout = fanout;
    int64_t count = 0;
    TRY(count_draws(c, s, &job, &count));
    if (count == 0)
        return EW_OK;
    TRY(allocate_edges(c, &job.drawn, count));
    TRY(c->backend->hop(&c->exec, &job, EW_HOP_DRAW));
    TRY(relabel(c, s, job.drawn.sources, count, !s->induced));
    *edges = job.drawn;
    if (!s->induced)
        return EW_OK;
    TRY(allocate_edges(c, &job.kept, count));
    TRY(c->backend->hop(&c->exec, &job, EW_HOP_PRUNE));
    *edges = job.kept;
    return read_total(c, s, &edges->count);
}

static ew_status check_arguments(call *c, const ew_graph *graph, const sampling *s)
{
    const ew_sample_args *a = &s->args;
    TRY(graph_check_square(c, graph));
    TRY(call_declare(c, s->seeds_name, a->seeds, USE_READ | USE_HOST));
    TRY(tensor_expect_integer(s->seeds_name, a->seeds, 0));
    TRY(tensor_expect_vector(s->seeds_name, a->seeds, 0, NULL));
    if (a->seeds->shape[0] > INT32_MAX)
        return FAIL(EW_ERROR_UNSUPPORTED, "%s has %" PRId64 " elements, but may have %d at most",
                    s->seeds_name, a->seeds->shape[0], INT32_MAX);
    if (a->hops < 0)
        return FAIL(EW_ERROR_ARGUMENT, "hops is %d, but must be 0 or more", a->hops);
    if (a->hops > 0 && !a->fanouts)
        return error_null("fanouts");
    for (int32_t hop = 0; hop < a->hops; hop++)
        if (a->fanouts[hop] < -1 || a->fanouts[hop] > INT32_MAX)
            return FAIL(EW_ERROR_ARGUMENT,
                        "fanouts[%d] is %" PRId64 ", but must be 0 to %d, or -1 for all", hop,
                        a->fanouts[hop], INT32_MAX);
    TRY(call_declare(c, "weight", a->weight, USE_READ | USE_OPTIONAL));
    TRY(a->weight ? tensor_expect_float("weight", a->weight) : EW_OK);
    TRY(a->weight ? tensor_expect_vector("weight", a->weight, ew_graph_num_edges(graph),
                                         "one for each edge")
                  : EW_OK);
    return call_may_wait(c, "counting the sample");
}

static ew_status start(call *c, const ew_graph *graph, sampling *s)
{
    const ew_sample_args *a = &s->args;
    check_report *report = NULL;
    TRY(call_report(c, &report));
    s->hop = (ew_hop_job){.replace = a->replace != 0, .report = &report->sample};
    if (a->rng_seed)
        s->hop.seed = *a->rng_seed;
    else if (getrandom(&s->hop.seed, sizeof s->hop.seed, 0) != sizeof s->hop.seed)
        return FAIL(EW_ERROR_UNSUPPORTED, "the system gives no random bytes; pass an rng_seed");
    TRY(graph_layout(c, graph, BY_DESTINATION, &s->hop.layout));
    TRY(call_rows(c, a->weight, &s->hop.weight));
    int32_t *seeds = NULL;
    TRY(call_allocate(c, NULL, a->seeds->shape[0], sizeof *seeds, (void *)&seeds));
    TRY(call_check_indices(c, s->seeds_name, a->seeds, s->hop.layout.num_rows,
                           "the number of nodes", NULL, seeds));
    TRY(relabel(c, s, seeds, a->seeds->shape[0], true));
    return call_verdict(c);
}

static ew_status make_sample(call *c, const ew_graph *graph, sampling *s, ew_sample **result)
{
    TRY(check_arguments(c, graph, s));
    ew_sample *sample =
        calloc(1, sizeof *sample + ((size_t)s->args.hops + 1) * sizeof *sample->stages);
    if (!sample)
        return error_host_memory();
    *result = sample;
    sample->hops = s->args.hops;
    sample->whole_edges = ew_graph_num_edges(graph);
    TRY(start(c, graph, s));
    sample->stages[0].nodes = s->known;
    for (int32_t hop = 0; hop < sample->hops; hop++) {
        sample_stage *stage = &sample->stages[hop + 1];
        TRY(take_hop(c, s, hop ? stage[-2].nodes : 0, s->args.fanouts[hop], &stage->last_hop));
        stage->nodes = s->known;
        stage->edges = stage[-1].edges + stage->last_hop.count;
    }
    return sample_assemble(c, sample, s->nodes);
}

static ew_status sampling_call(ew_context *context, const ew_graph *graph,
                               const ew_sample_args *given, bool induced, ew_sample **sample)
{
    const char *name = induced ? "subgraph" : "sample_neighbors";
    if (!sample)
        return error_prefix(error_null("the pointer for the new sample"), name);
    *sample = NULL;
    holdings_collect(NULL);
    sampling s = {EW_SAMPLE_ARGS_INIT, induced ? "nodes" : "seeds", .induced = induced};
    call c;
    ew_status status = call_begin(&c, context, name);
    if (status == EW_OK)
        status = read_args(given, &s.args, SIZE_THROUGH(ew_sample_args, replace));
    status = call_end(&c, status == EW_OK ? make_sample(&c, graph, &s, sample) : status);
    if (status != EW_OK) {
        ew_sample_free(*sample);
        *sample = NULL;
    }
    return status;
}

ew_status ew_sample_neighbors(ew_context *context, const ew_graph *graph,
                              const ew_sample_args *args, ew_sample **sample)
{
    return sampling_call(context, graph, args, false, sample);
}

ew_status ew_subgraph(ew_context *context, const ew_graph *graph, const ew_tensor *nodes,
                      ew_sample **sample)
{
    const ew_sample_args args = {sizeof args, nodes, &(int64_t){-1}, NULL, &(uint64_t){0}, 1, 0};
    return sampling_call(context, graph, &args, true, sample);
}
