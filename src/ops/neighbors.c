/* Graphs from points, and farthest-point sampling. */
#include "graph/graph.h"
#include "runtime/rows.h"

#include <inttypes.h>

enum { MOST_AXES = 1 << 20 };

static ew_status bind_integers(call *c, const char *name, const ew_tensor *t, int64_t length,
                               const char *what, ew_tensor *view)
{
    if (!t)
        return EW_OK;
    TRY(declare_integers(c, name, t, length, what));
    return call_view(c, t, view);
}

static ew_status declare_cloud(call *c, int which, const ew_tensor *pos, const ew_tensor *batch,
                               ew_points *points)
{
    const char *name = which ? "query" : "pos";
    const ew_tensor *first = &points->clouds[0].pos;
    ew_cloud *cloud = &points->clouds[which];
    TRY(call_declare(c, name, pos, USE_READ));
    TRY(tensor_expect_float(name, pos));
    if (pos->ndim != 2 || pos->shape[0] > INT32_MAX - 64 || pos->shape[1] > MOST_AXES)
        return FAIL(EW_ERROR_ARGUMENT,
                    "%s has shape %s, but needs [points, D], with at most %d points and a D of %d",
                    name, shape_to_text(pos->ndim, pos->shape).text, INT32_MAX - 64, MOST_AXES);
    if (which && (pos->dtype != first->dtype || pos->shape[1] != first->shape[1]))
        return FAIL(
            EW_ERROR_ARGUMENT, "query has %" PRId64 " columns of %s, but pos has %" PRId64 " of %s",
            pos->shape[1], ew_dtype_name(pos->dtype), first->shape[1], ew_dtype_name(first->dtype));
    TRY(call_view(c, pos, &cloud->pos));
    return bind_integers(c, which ? "query_batch" : "batch", batch, pos->shape[0],
                         "one for each point", &cloud->batch);
}

/* Gives it an axis of systems, with a stride of 0 if all share one. */
static ew_status declare_by_system(call *c, const char *name, const ew_tensor *t, int32_t ndim,
                                   ew_points *points, ew_tensor *view)
{
    const int64_t width = points->clouds[0].pos.shape[1];
    TRY(call_declare(c, name, t, USE_READ | USE_HOST));
    TRY(ndim == 2 ? tensor_expect_float(name, t) : tensor_expect_integer(name, t, 0));
    const bool is_shared = t->ndim <= ndim;
    const int64_t shape[] = {is_shared ? 1 : t->shape[0], width, width};
    TRY(tensor_expect_shape(name, t, ndim + !is_shared, shape + is_shared));
    if (!is_shared && points->systems < INT64_MAX && shape[0] != points->systems)
        return FAIL(EW_ERROR_ARGUMENT,
                    "periodic is for %" PRId64 " systems, but cell is for %" PRId64, shape[0],
                    points->systems);
    if (!is_shared && shape[0] != 1 && !points->clouds[0].batch.ndim)
        return FAIL(EW_ERROR_ARGUMENT, "%s is for %" PRId64 " systems, but there is no batch", name,
                    shape[0]);
    points->systems = is_shared ? points->systems : shape[0];
    TRY(call_view(c, t, view));
    for (int32_t axis = ndim; is_shared && axis >= 0; axis--) {
        view->shape[axis] = shape[axis];
        view->strides[axis] = axis ? view->strides[axis - 1] : 0;
    }
    view->ndim = ndim + 1;
    return EW_OK;
}

static ew_status declare_points(call *c, const ew_neighbor_args *a, ew_points *points)
{
    if (!a->query_batch != !(a->query && a->batch))
        return FAIL(EW_ERROR_ARGUMENT, "query_batch is needed if there are both a query and a "
                                       "batch, and only then");
    TRY(declare_cloud(c, 0, a->pos, a->batch, points));
    TRY(a->query ? declare_cloud(c, 1, a->query, a->query_batch, points) : EW_OK);
    if (!a->cell)
        return a->periodic ? FAIL(EW_ERROR_ARGUMENT, "periodic is given, but there is no cell")
                           : EW_OK;
    if (a->pos->shape[1] < 1 || a->pos->shape[1] > 3)
        return FAIL(EW_ERROR_ARGUMENT, "pos has %" PRId64 " columns, but a cell needs 1 to 3",
                    a->pos->shape[1]);
    TRY(declare_by_system(c, "cell", a->cell, 2, points, &points->cell));
    return a->periodic ? declare_by_system(c, "periodic", a->periodic, 1, points, &points->periodic)
                       : EW_OK;
}

static ew_status check_options(const ew_neighbor_args *a, bool is_knn)
{
    if (!is_knn && !(a->radius >= 0))
        return FAIL(EW_ERROR_ARGUMENT, "the radius is %g, but must be 0 or more", a->radius);
    if (a->max_neighbors < (is_knn ? 0 : -1) || a->max_neighbors > INT32_MAX)
        return FAIL(EW_ERROR_ARGUMENT, "%s is %" PRId64 ", but must be 0 to %d",
                    is_knn ? "k" : "max_neighbors", a->max_neighbors, INT32_MAX);
    if (a->max_edges < -1)
        return FAIL(EW_ERROR_ARGUMENT, "max_edges is %" PRId64 ", but must be 0 or more, or -1",
                    a->max_edges);
    if ((unsigned)a->metric > EW_METRIC_COSINE)
        return FAIL(EW_ERROR_ARGUMENT, "metric is %d, which is no ew_metric", (int)a->metric);
    if (a->metric == EW_METRIC_COSINE && (a->cell || !is_knn))
        return FAIL(EW_ERROR_ARGUMENT, "the cosine metric takes neither a cell nor a radius");
    return EW_OK;
}

static ew_status open_check(call *c, bool waits, ew_points *points)
{
    const char *limit = points->systems < INT64_MAX ? "the number of systems" : "its limit";
    TRY(call_open_check(c, limit, waits, &points->check));
    return !waits && call_checks_late(c) ? call_add_verdict(c, &points->check) : EW_OK;
}

typedef struct request {
    const ew_neighbor_args *args;
    bool is_knn;
} request;

static ew_status search(call *c, const void *given, ew_graph **graph)
{
    const request *r = given;
    ew_neighbor_args a = EW_NEIGHBOR_ARGS_INIT;
    TRY(read_args(r->args, &a, SIZE_THROUGH(ew_neighbor_args, reserved)));
    TRY(check_options(&a, r->is_knn));
    ew_search_job job = {{.systems = INT64_MAX,
                          .periodic_axes = a.periodic_axes,
                          .is_cosine = a.metric == EW_METRIC_COSINE,
                          .radius = r->is_knn ? -1 : a.radius},
                         a.max_neighbors < 0 ? INT64_MAX : a.max_neighbors,
                         a.loop != 0};
    TRY(declare_points(c, &a, &job.points));
    const int64_t sources = a.pos->shape[0];
    const int64_t rows = a.query ? a.query->shape[0] : sources;
    const int64_t known = r->is_knn && !a.batch && !a.cell
                              ? rows * smaller(job.cap, sources - (!a.loop && !a.query))
                              : -1;
    const int64_t edges = a.max_edges < 0 ? known : a.max_edges;
    const ew_layout sizes = {.num_rows = rows,
                             .num_columns = sources,
                             .num_edges = edges,
                             .may_pad = edges >= 0 && (edges != known || call_defers_checks(c))};
    making m;
    ew_status status = making_begin(c, &sizes, job.points.cell.shape[1], &m);
    status = status == EW_OK ? open_check(c, edges < 0, &job.points) : status;
    status = status == EW_OK ? c->backend->search(&c->exec, &job, &m.job) : status;
    /* Filling finds out whether the nearest lie too many cells away. */
    c->unread_checks |=
        status == EW_OK && r->is_knn && a.cell && (edges < 0 || !call_defers_checks(c));
    return making_finish(c, status, &m, graph);
}

ew_status ew_radius_graph(ew_context *context, const ew_neighbor_args *args, ew_graph **graph)
{
    return graph_making_call(context, "radius_graph", search, &(request){args, false}, graph);
}

ew_status ew_knn_graph(ew_context *context, const ew_neighbor_args *args, ew_graph **graph)
{
    return graph_making_call(context, "knn_graph", search, &(request){args, true}, graph);
}

static ew_status store_shifts(call *c, const ew_graph *graph, const ew_tensor *shifts)
{
    graph_listing listing;
    TRY(graph_check(c, graph));
    TRY(graph_listing_of(c, graph, (grouping)graph->transposed, &listing));
    if (!listing.shift_width || graph->transposed)
        return FAIL(EW_ERROR_ARGUMENT, "the graph is not what a search in a cell has made");
    TRY(call_declare(c, "shifts", shifts, USE_WRITE | USE_HOST));
    TRY(tensor_expect_shape("shifts", shifts, 2,
                            (int64_t[]){listing.layout.num_edges, listing.shift_width}));
    return call_store(c, shifts, listing.shifts, EW_I32);
}

ew_status ew_graph_shifts(ew_context *context, const ew_graph *graph, const ew_tensor *shifts)
{
    RETURN_CALL(context, "graph_shifts", store_shifts(&c, graph, shifts));
}

static ew_status take_farthest(call *c, const ew_farthest_args *given)
{
    ew_farthest_args a = EW_FARTHEST_ARGS_INIT;
    TRY(read_args(given, &a, SIZE_THROUGH(ew_farthest_args, out)));
    TRY(call_declare(c, "out", a.out, USE_WRITE | USE_HOST));
    TRY(tensor_expect_integer("out", a.out, 0));
    if (a.out->ndim != 1 + !!a.batch)
        return FAIL(EW_ERROR_ARGUMENT, "out has shape %s, but needs [%scount]",
                    shape_to_text(a.out->ndim, a.out->shape).text, a.batch ? "systems, " : "");
    const int64_t systems = a.batch ? a.out->shape[0] : 1;
    ew_farthest_job job = {{.systems = systems}, .count = a.out->shape[a.out->ndim - 1]};
    TRY(declare_cloud(c, 0, a.pos, a.batch, &job.points));
    TRY(bind_integers(c, "start", a.start, systems, "one for each system", &job.start));
    TRY(bind_integers(c, "counts", a.counts, systems, "one for each system", &job.counts));
    TRY(call_allocate(c, NULL, systems * job.count, sizeof *job.out, (void *)&job.out));
    TRY(open_check(c, false, &job.points));
    TRY(c->backend->farthest(&c->exec, &job));
    TRY(call_verdict(c));
    return call_store(c, a.out, job.out, EW_I32);
}

ew_status ew_farthest_points(ew_context *context, const ew_farthest_args *args)
{
    RETURN_CALL(context, "farthest_points", take_farthest(&c, args));
}
