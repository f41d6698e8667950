/* Neighbour samples and induced subgraphs, a hop at a time. Each size is read back before anything
 * of that size is allocated. */
#include "graph/sample.h"

#include "graph/types.h"
#include "runtime/rows.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

enum { MOST_DISJOINT_NODES = 1 << 30 };

typedef struct sampling {
    ew_sample_args args;
    const char *seeds_name;
    bool induced;
    const ew_graph *graph;
    ew_tensor fanout_table; /* by type, on the host */
    ew_hop_job hop;         /* with what all hops share */
    int32_t *nodes, *trees;
    int64_t known;
} sampling;

ew_status seed_of(const uint64_t *given, uint64_t *seed)
{
    if (given)
        *seed = *given;
    else if (getrandom(seed, sizeof *seed, 0) != sizeof *seed)
        return FAIL(EW_ERROR_UNSUPPORTED, "the system gives no random bytes; pass an rng_seed");
    return EW_OK;
}

ew_status bind_weight(call *c, const ew_graph *graph, const ew_tensor *weight, ew_rows *rows)
{
    if (!weight)
        return EW_OK;
    TRY(call_declare(c, "weight", weight, USE_READ));
    TRY(tensor_expect_float("weight", weight));
    TRY(tensor_expect_vector("weight", weight, ew_graph_num_edges(graph), "one for each edge"));
    return weight->shape[0] ? call_rows(c, weight, rows) : EW_OK;
}

static ew_status read_total(call *c, const sampling *s, int64_t *total)
{
    TRY(c->backend->stream ? call_wait(c) : EW_OK);
    *total = s->hop.report->total;
    return s->hop.report->unsorted
               ? FAIL(EW_ERROR_ARGUMENT,
                      "is_sorted is set, but the times of some node's edges fall")
               : EW_OK;
}

static ew_status run_step(call *c, const sampling *s, ew_hop_job *job, ew_hop_step step,
                          int64_t *total)
{
    TRY(c->backend->hop(&c->exec, job, step));
    return read_total(c, s, total);
}

static ew_status grow(call *c, int32_t **list, int64_t known, int64_t room)
{
    const int32_t *before = *list;
    TRY(call_allocate(c, NULL, room + 1, sizeof **list, (void *)list));
    return vector_copy(c, *list, EW_I32, before, EW_I32, known);
}

/* Turns sources into labels, and unless the sample is closed adds the new nodes to it. */
static ew_status relabel(call *c, sampling *s, const ew_sampled_edges *e, bool grows)
{
    const int64_t num_nodes = ew_graph_num_dst(s->graph);
    const int64_t room = s->known + e->count;
    if (e->count == 0 || num_nodes == 0)
        return EW_OK;
    if (s->trees && room > MOST_DISJOINT_NODES)
        return FAIL(EW_ERROR_UNSUPPORTED, "a disjoint sample may have %d nodes at most",
                    MOST_DISJOINT_NODES);
    TRY(grows ? grow(c, &s->nodes, s->known, s->trees ? room : smaller(room, num_nodes)) : EW_OK);
    TRY(s->trees ? grow(c, &s->trees, s->known, room) : EW_OK);
    const memory_block *mark = c->scratch;
    const ew_relabel_job job = {s->nodes, s->known,      e->sources, e->count,       num_nodes,
                                grows,    s->hop.report, s->trees,   e->destinations};
    TRY(c->backend->relabel(&c->exec, &job));
    call_release_to(c, mark);
    return grows ? read_total(c, s, &s->known) : EW_OK;
}

static ew_status allocate_edges(call *c, const sampling *s, ew_sampled_edges *e, int64_t count)
{
    e->count = count;
    TRY(call_allocate(c, NULL, count, sizeof *e->sources, (void *)&e->sources));
    TRY(call_allocate(c, NULL, count, sizeof *e->destinations, (void *)&e->destinations));
    TRY(s->graph->types ? call_allocate(c, NULL, count, sizeof *e->types, (void *)&e->types)
                        : EW_OK);
    return call_allocate(c, NULL, count, sizeof *e->edge_ids, (void *)&e->edge_ids);
}

static ew_status split_by_type(call *c, const sampling *s, int32_t hop, ew_hop_job *job)
{
    const int64_t types = s->graph->types->count;
    job->fanout = -1;
    for (int64_t type = 0; type < types; type++)
        job->fanout = larger(job->fanout, s->args.type_fanouts[hop * types + type]);
    job->type_fanouts += hop * types;
    TRY(call_allocate(c, NULL, job->nodes + 1, sizeof *job->run_offsets,
                      (void *)&job->run_offsets));
    return run_step(c, s, job, EW_HOP_SPLIT, &job->count);
}

static ew_status count_draws(call *c, const sampling *s, ew_hop_job *job, int64_t *count)
{
    TRY(call_allocate(c, NULL, job->count, sizeof *job->runs, (void *)&job->runs));
    if (job->weight.data) {
        TRY(call_allocate(c, NULL, job->count + 1, sizeof *job->chunk_offsets,
                          (void *)&job->chunk_offsets));
        TRY(run_step(c, s, job, EW_HOP_CHUNKS, &job->chunks));
        TRY(call_allocate(c, NULL, 2 * job->chunks, sizeof *job->sums, (void *)&job->sums));
        TRY(call_allocate(c, NULL, job->chunks, sizeof *job->live, (void *)&job->live));
    }
    TRY(call_allocate(c, NULL, job->count + 1, sizeof *job->offsets, (void *)&job->offsets));
    TRY(run_step(c, s, job, EW_HOP_COUNT, count));
    if (job->report->bad_edge >= 0)
        return FAIL(EW_ERROR_ARGUMENT,
                    "weight[%" PRId64 "] is %g, but must be finite and not negative",
                    job->report->bad_edge, job->report->bad_weight);
    if (*count > INT32_MAX)
        return FAIL(EW_ERROR_UNSUPPORTED, "a hop has %" PRId64 " edges, but may have %d at most",
                    *count, INT32_MAX);
    return EW_OK;
}

static ew_status prune(call *c, const sampling *s, ew_hop_job *job)
{
    TRY(allocate_edges(c, s, &job->kept, job->drawn.count));
    TRY(run_step(c, s, job, EW_HOP_PRUNE, &job->kept.count));
    job->drawn = job->kept;
    return EW_OK;
}

/* Expands the nodes from `first` on. */
static ew_status take_hop(call *c, sampling *s, int64_t first, int32_t hop, ew_sampled_edges *edges)
{
    ew_hop_job job = s->hop;
    job.fanout = s->args.fanouts[hop];
    if (first == s->known || job.fanout == 0 || ew_graph_num_edges(s->graph) == 0)
        return EW_OK;
    job.frontier = s->nodes + first;
    job.trees = s->trees ? s->trees + first : NULL;
    job.first_label = first;
    job.count = job.nodes = s->known - first;
    TRY(graph_runs(c, s->graph, BY_DESTINATION, job.fanout == EW_FANOUT_BY_TYPE, &job.edges));
    TRY(job.edges.of_row ? split_by_type(c, s, hop, &job) : EW_OK);
    int64_t count = 0;
    TRY(count_draws(c, s, &job, &count));
    if (count == 0)
        return EW_OK;
    TRY(allocate_edges(c, s, &job.drawn, count));
    TRY(c->backend->hop(&c->exec, &job, EW_HOP_DRAW));
    TRY(EW_HOP_REJECTS(&job) ? prune(c, s, &job) : EW_OK);
    TRY(relabel(c, s, &job.drawn, !s->induced));
    TRY(s->induced ? prune(c, s, &job) : EW_OK);
    *edges = job.drawn;
    return EW_OK;
}

static ew_status check_fanout(int64_t fanout, int32_t hop, int64_t type)
{
    char index[32] = "";
    if (fanout >= -1 && fanout <= INT32_MAX)
        return EW_OK;
    if (type >= 0)
        snprintf(index, sizeof index, "[%" PRId64 "]", type);
    return FAIL(EW_ERROR_ARGUMENT,
                "fanouts[%d]%s is %" PRId64 ", but must be 0 to %d, or -1 for all", hop, index,
                fanout, INT32_MAX);
}

static ew_status bind_fanouts(call *c, sampling *s)
{
    const ew_sample_args *a = &s->args;
    const int64_t types = ew_graph_num_types(s->graph);
    if (a->hops < 0)
        return FAIL(EW_ERROR_ARGUMENT, "hops is %d, but must be 0 or more", a->hops);
    if (a->hops > 0 && !a->fanouts)
        return error_null("fanouts");
    TRY(a->type_fanouts ? types_use(c, s->graph) : EW_OK);
    for (int32_t hop = 0; hop < a->hops; hop++) {
        const bool by_type = a->type_fanouts && a->fanouts[hop] == EW_FANOUT_BY_TYPE;
        TRY(by_type ? EW_OK : check_fanout(a->fanouts[hop], hop, -1));
        for (int64_t type = 0; by_type && type < types; type++)
            TRY(check_fanout(a->type_fanouts[hop * types + type], hop, type));
    }
    if (!a->type_fanouts)
        return EW_OK;
    ew_tensor view;
    s->fanout_table = ew_vector(a->type_fanouts, ew_cpu(), EW_I64, a->hops * types);
    TRY(call_declare(c, "type_fanouts", &s->fanout_table, USE_READ | USE_HOST));
    TRY(call_view(c, &s->fanout_table, &view));
    s->hop.type_fanouts = view.data;
    return EW_OK;
}

static ew_status bind_times(call *c, sampling *s)
{
    const ew_sample_args *a = &s->args;
    const bool has_times = a->node_time || a->edge_time;
    const struct {
        const char *name, *what;
        const ew_tensor *given;
        int64_t length;
        ew_rows *rows;
    } all[] = {
        {"node_time", "one for each node", a->node_time, ew_graph_num_dst(s->graph),
         &s->hop.node_time},
        {"edge_time", "one for each edge", a->edge_time, ew_graph_num_edges(s->graph),
         &s->hop.edge_time},
        {"seed_time", "one for each seed", a->seed_time, a->seeds->shape[0], &s->hop.seed_time},
    };
    if ((unsigned)a->strategy > EW_TIME_LAST)
        return FAIL(EW_ERROR_ARGUMENT, "strategy is %d, which is no ew_time_strategy",
                    (int)a->strategy);
    if (!has_times && (a->seed_time || a->strategy == EW_TIME_LAST))
        return FAIL(EW_ERROR_ARGUMENT, "%s needs node_time or edge_time",
                    a->seed_time ? "seed_time" : "the strategy last");
    if (has_times && !a->seed_time && !a->node_time)
        return FAIL(EW_ERROR_ARGUMENT, "edge_time needs seed_time");
    if (a->strategy == EW_TIME_LAST && (a->weight || a->replace))
        return FAIL(EW_ERROR_ARGUMENT, "the strategy last takes no %s",
                    a->weight ? "weight" : "replace");
    for (int i = 0; i < 3; i++) {
        TRY(all[i].given
                ? declare_integers(c, all[i].name, all[i].given, all[i].length, all[i].what)
                : EW_OK);
        TRY(call_rows(c, all[i].given, all[i].rows));
    }
    s->hop.takes_last = a->strategy == EW_TIME_LAST;
    s->hop.is_sorted = has_times && a->is_sorted;
    return EW_OK;
}

static ew_status check_ids(call *c, const char *name, const ew_tensor *ids, int64_t limit,
                           const char *limit_name, int32_t **checked)
{
    if (ids->shape[0] > INT32_MAX)
        return FAIL(EW_ERROR_UNSUPPORTED, "%s has %" PRId64 " elements, but may have %d at most",
                    name, ids->shape[0], INT32_MAX);
    if (limit > INT32_MAX)
        return FAIL(EW_ERROR_UNSUPPORTED, "%s needs %s to be %d at most", name, limit_name,
                    INT32_MAX);
    TRY(call_allocate(c, NULL, ids->shape[0], sizeof **checked, (void *)checked));
    return call_check_indices(c, name, ids, limit, limit_name, NULL, *checked);
}

static ew_status exclude(call *c, sampling *s)
{
    const ew_tensor *given = s->args.exclude;
    int32_t *ids = NULL;
    TRY(declare_integers(c, "exclude", given, 0, NULL));
    TRY(check_ids(c, "exclude", given, ew_graph_num_edges(s->graph), "the number of edges", &ids));
    s->hop.exclude = ids;
    s->hop.exclude_count = s->hop.edges.layout.num_edges ? given->shape[0] : 0;
    return s->hop.exclude_count ? c->backend->hop(&c->exec, &s->hop, EW_HOP_EXCLUDE) : EW_OK;
}

static ew_status plant_trees(call *c, sampling *s, int32_t *seeds, int64_t count)
{
    int64_t *numbers = NULL;
    s->nodes = seeds;
    s->known = count;
    TRY(call_allocate(c, NULL, count, sizeof *numbers, (void *)&numbers));
    TRY(call_allocate(c, NULL, count, sizeof *s->trees, (void *)&s->trees));
    TRY(c->backend->graph->ramp(&c->exec, numbers, count, 0, 1));
    TRY(vector_copy(c, s->trees, EW_I32, numbers, EW_I64, count));
    if (!s->args.node_time || s->args.seed_time || count == 0)
        return EW_OK;
    s->hop.seed_time = (ew_rows){numbers, 1, s->hop.node_time.dtype};
    const ew_gather_job job = {seeds, false, count, 1, s->hop.node_time, s->hop.seed_time, NULL};
    return c->backend->gather(&c->exec, &job);
}

static ew_status start(call *c, sampling *s)
{
    const ew_sample_args *a = &s->args;
    const ew_graph *graph = s->graph;
    check_report *report = NULL;
    TRY(graph_check_square(c, graph));
    TRY(declare_integers(c, s->seeds_name, a->seeds, 0, NULL));
    TRY(call_may_wait(c, "counting the sample"));
    TRY(call_report(c, &report));
    report->sample = (ew_sample_report){.bad_edge = -1};
    s->hop = (ew_hop_job){.replace = a->replace != 0, .report = &report->sample};
    TRY(bind_fanouts(c, s));
    TRY(bind_weight(c, graph, a->weight, &s->hop.weight));
    TRY(bind_times(c, s));
    TRY(seed_of(a->rng_seed, &s->hop.seed));
    TRY(graph_runs(c, graph, BY_DESTINATION, false, &s->hop.edges));
    TRY(graph->types ? types_use(c, graph) : EW_OK);
    s->hop.edge_types = graph->types ? graph->types->of_edge : NULL;
    ew_sampled_edges seeds = {.count = a->seeds->shape[0]};
    TRY(check_ids(c, s->seeds_name, a->seeds, ew_graph_num_dst(graph), "the number of nodes",
                  &seeds.sources));
    TRY(a->exclude ? exclude(c, s) : EW_OK);
    TRY(a->disjoint || a->node_time || a->edge_time ? plant_trees(c, s, seeds.sources, seeds.count)
                                                    : relabel(c, s, &seeds, true));
    return call_verdict(c);
}

static ew_status make_sample(call *c, const ew_graph *graph, sampling *s, ew_sample **result)
{
    s->graph = graph;
    TRY(start(c, s));
    ew_sample *sample =
        calloc(1, sizeof *sample + ((size_t)s->args.hops + 1) * sizeof *sample->stages);
    if (!sample)
        return error_host_memory();
    *result = sample;
    sample->hops = s->args.hops;
    sample->whole_edges = ew_graph_num_edges(graph);
    sample->stages[0].nodes = s->known;
    for (int32_t hop = 0; hop < sample->hops; hop++) {
        sample_stage *stage = &sample->stages[hop + 1];
        TRY(take_hop(c, s, hop ? stage[-2].nodes : 0, hop, &stage->last_hop));
        stage->nodes = s->known;
        stage->edges = stage[-1].edges + stage->last_hop.count;
    }
    return sample_assemble(c, sample, s->nodes, s->trees, ew_graph_num_types(graph));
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
    const ew_sample_args args = {sizeof args, nodes,          &(int64_t){-1},
                                 NULL,        &(uint64_t){0}, .hops = 1};
    return sampling_call(context, graph, &args, true, sample);
}
