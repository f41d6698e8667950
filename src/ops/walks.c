/* Random walks and negative edges. */
#include "graph/sample.h"
#include "graph/types.h"
#include "runtime/rows.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static ew_status open_check(call *c, const char *name, ew_check_job *check)
{
    TRY(call_open_check(c, "", false, check));
    snprintf(check->names.argument, sizeof check->names.argument, "%s", name);
    return call_checks_late(c) ? call_add_verdict(c, check) : EW_OK;
}

static ew_status check_nodes(call *c, const char *name, const ew_tensor *nodes, int64_t limit,
                             const int32_t **checked)
{
    int32_t *out = NULL;
    TRY(call_allocate(c, NULL, nodes->shape[0], sizeof *out, (void *)&out));
    *checked = out;
    return call_check_indices(c, name, nodes, limit, "num_src", NULL, out);
}

static ew_status draw_negatives(call *c, const ew_graph *graph, const ew_negative_args *given)
{
    ew_negative_args a = EW_NEGATIVE_ARGS_INIT;
    ew_negative_job job = {0};
    TRY(read_args(given, &a, SIZE_THROUGH(ew_negative_args, dst)));
    TRY(graph_check(c, graph));
    TRY(a.given_src ? declare_integers(c, "given_src", a.given_src, 0, NULL) : EW_OK);
    TRY(a.dst ? declare_indices(c, "dst", a.dst, 0, NULL, 0) : error_null("dst"));
    const int64_t count = a.dst->shape[0];
    TRY(declare_indices(c, "src", a.src, count, "as many as dst", 0));
    job.share = a.given_src ? count / larger(a.given_src->shape[0], 1) : 0;
    if (a.given_src && job.share * a.given_src->shape[0] != count)
        return FAIL(EW_ERROR_ARGUMENT,
                    "dst has %" PRId64 " elements, which is no multiple of the %" PRId64
                    " given sources",
                    count, a.given_src->shape[0]);
    TRY(seed_of(a.rng_seed, &job.seed));
    TRY(graph_distinct(c, graph, BY_SOURCE, &job.distinct));
    TRY(a.given_src ? check_nodes(c, "given_src", a.given_src, job.distinct.num_rows, &job.given)
                    : EW_OK);
    TRY(a.src ? call_view(c, a.src, &job.src) : EW_OK);
    TRY(call_view(c, a.dst, &job.dst));
    if (count > 0) {
        TRY(open_check(c, a.given_src ? "given_src" : "every source", &job.check));
        TRY(c->backend->negatives(&c->exec, &job));
    }
    return call_verdict(c);
}

ew_status ew_sample_negatives(ew_context *context, const ew_graph *graph,
                              const ew_negative_args *args)
{
    RETURN_CALL(context, "sample_negatives", draw_negatives(&c, graph, args));
}

static ew_status declare_paths(call *c, const ew_graph *graph, const ew_walk_args *a)
{
    TRY(declare_integers(c, "starts", a->starts, 0, NULL));
    TRY(call_declare(c, "nodes", a->nodes, USE_WRITE | USE_HOST));
    TRY(tensor_expect_integer("nodes", a->nodes, 0));
    const int64_t length = a->nodes->ndim == 2 ? larger(a->nodes->shape[1] - 1, 0) : 0;
    TRY(tensor_expect_shape("nodes", a->nodes, 2, (int64_t[]){a->starts->shape[0], length + 1}));
    if (!a->edge_ids)
        return EW_OK;
    TRY(call_declare(c, "edge_ids", a->edge_ids, USE_WRITE | USE_HOST));
    TRY(tensor_expect_integer("edge_ids", a->edge_ids, ew_graph_num_edges(graph) - 1));
    return tensor_expect_shape("edge_ids", a->edge_ids, 2,
                               (int64_t[]){a->starts->shape[0], length});
}

/* `path` views the types for as long as the call lasts. */
static ew_status bind_metapath(call *c, const ew_graph *graph, const ew_walk_args *a,
                               ew_tensor *path, ew_walk_job *job)
{
    TRY(types_use(c, graph));
    if (a->type_count < 1)
        return FAIL(EW_ERROR_ARGUMENT, "types is empty");
    for (int64_t i = 0; i < a->type_count; i++)
        if (a->types[i] < 0 || a->types[i] >= graph->types->count)
            return FAIL(EW_ERROR_INDEX,
                        "types[%" PRId64 "] is %" PRId64 ", but num_types is %" PRId64, i,
                        a->types[i], graph->types->count);
    ew_tensor view;
    *path = ew_vector(a->types, ew_cpu(), EW_I64, a->type_count);
    TRY(call_declare(c, "types", path, USE_READ | USE_HOST));
    TRY(call_view(c, path, &view));
    job->types = view.data;
    job->type_count = a->type_count;
    return EW_OK;
}

static ew_status bind_chances(call *c, const ew_graph *graph, const ew_walk_args *a,
                              ew_walk_job *job)
{
    if (!(a->p >= 1e-100 && a->p <= 1e100 && a->q >= 1e-100 && a->q <= 1e100))
        return FAIL(EW_ERROR_ARGUMENT, "p is %g and q is %g, but both must be 1e-100 to 1e100",
                    a->p, a->q);
    const double least = fmin(fmin(a->p, a->q), 1);
    job->chances[0] = least / a->p;
    job->chances[1] = least;
    job->chances[2] = least / a->q;
    return a->p == 1 && a->q == 1 ? EW_OK : graph_distinct(c, graph, BY_SOURCE, &job->distinct);
}

static ew_status walk(call *c, const ew_graph *graph, const ew_walk_args *given, ew_tensor *path)
{
    ew_walk_args a = EW_WALK_ARGS_INIT;
    ew_walk_job job = {0};
    TRY(read_args(given, &a, SIZE_THROUGH(ew_walk_args, edge_ids)));
    TRY(graph_check_square(c, graph));
    TRY(declare_paths(c, graph, &a));
    TRY(bind_weight(c, graph, a.weight, &job.weight));
    TRY(a.types ? bind_metapath(c, graph, &a, path, &job) : EW_OK);
    TRY(bind_chances(c, graph, &a, &job));
    TRY(seed_of(a.rng_seed, &job.seed));
    TRY(graph_runs(c, graph, BY_SOURCE, a.types != NULL, &job.edges));
    TRY(check_nodes(c, "starts", a.starts, ew_graph_num_src(graph), &job.starts));
    TRY(call_view(c, a.nodes, &job.nodes));
    TRY(a.edge_ids ? call_view(c, a.edge_ids, &job.edge_ids) : EW_OK);
    /* A few steps read their own edges' weights, even if those are a hub's. */
    const int64_t edges = ew_graph_num_edges(graph);
    const int64_t steps = tensor_elements(a.nodes);
    if (job.weight.data && (double)steps > 4 * sqrt((double)edges))
        TRY(call_allocate(c, NULL, edges, sizeof *job.sums, (void *)&job.sums));
    TRY(job.weight.data && steps > 0 ? open_check(c, "weight", &job.check) : EW_OK);
    TRY(c->backend->walk(&c->exec, &job));
    return call_verdict(c);
}

ew_status ew_random_walks(ew_context *context, const ew_graph *graph, const ew_walk_args *args)
{
    ew_tensor path;
    RETURN_CALL(context, "random_walks", walk(&c, graph, args, &path));
}
