/* SpMM beside the device's peer, max and min beside our own sum, and what preparing costs. */
#include "peer.h"

#include <math.h>
#include <stdio.h>

typedef struct spmm_job {
    ew_context *context;
    const ew_graph *graph;
    ew_spmm_args args;
} spmm_job;

static void run_spmm(const void *given)
{
    const spmm_job *job = given;
    must(ew_spmm(job->context, job->graph, &job->args));
}

static spmm_peer *peer_of(const settings *s)
{
    const int32_t type = ew_context_device(s->context).type;
#if BENCH_CUSPARSE
    if (type == EW_DEVICE_CUDA)
        return cusparse_spmm;
#endif
#if BENCH_MKL
    if (type == EW_DEVICE_CPU)
        return mkl_spmm;
#endif
    (void)type;
    return NULL;
}

enum { PREPARED, UNPREPARED, GAIN, EXTREMES, RESULTS };

static void measure_width(const settings *s, const workload *w, int64_t width, ratios *results)
{
    const ew_tensor x = random_matrix(s, w->cols, width, 101);
    const ew_tensor ours = device_matrix(s, s->dtype, w->rows, width);
    const ew_tensor theirs = device_matrix(s, s->dtype, w->rows, width);
    spmm_job job = {s->context, w->graph, EW_SPMM_ARGS_INIT};
    job.args.x = &x;
    job.args.edge_data = &w->edge_data;
    job.args.out = &ours;
    job.args.reduce = EW_REDUCE_MAX;
    const double max = measure(s, run_spmm, &job);
    job.args.reduce = EW_REDUCE_MIN;
    const double min = measure(s, run_spmm, &job);
    job.args.reduce = EW_REDUCE_SUM;
    const double sum = measure(s, run_spmm, &job);
    job.graph = w->prepared;
    const double prepared = measure(s, run_spmm, &job);
    ratios_add(&results[GAIN], sum / prepared);
    ratios_add(&results[EXTREMES], max / sum);
    ratios_add(&results[EXTREMES], min / sum);
    char kernel[256];
    snprintf(kernel, sizeof kernel, "%s", ew_context_last_kernel(s->context));
    const peer_result peer = peer_of(s) ? peer_of(s)(s, w, &x, &theirs, &ours) : (peer_result){0};
    const double rival = peer.algorithm ? peer.milliseconds : NAN;
    if (peer.algorithm) {
        ratios_add(&results[PREPARED], rival / prepared);
        ratios_add(&results[UNPREPARED], rival / sum);
    }
    printf("%9.4f %9.4f %9.4f %-8s %7.2f %7.2f %7.2f  %s\n", sum, prepared, rival,
           peer.algorithm ? peer.algorithm : "none", rival / prepared, max / sum, min / sum,
           kernel);
    ew_free(s->context, x.data);
    ew_free(s->context, ours.data);
    ew_free(s->context, theirs.data);
}

void bench_spmm(const settings *s)
{
    ratios results[RESULTS] = {0};
    for_each_case(s, "  ours ms  prepared   peer ms peer     speedup max/sum min/sum  kernel",
                  measure_width, results);
    ratios_print(&results[PREPARED], "speedup over the peer, prepared");
    ratios_print(&results[UNPREPARED], "speedup over the peer, unprepared");
    ratios_print(&results[GAIN], "speedup from preparing");
    ratios_print(&results[EXTREMES], "time of max and min over sum");
}

typedef struct build_job {
    ew_context *context;
    ew_graph_args args;
    bool prepares;
} build_job;

static void run_build(const void *given)
{
    const build_job *job = given;
    ew_graph *graph = NULL;
    must(ew_graph_from_coo(job->context, &job->args, &graph));
    if (job->prepares)
        must(ew_graph_prepare(job->context, graph, NULL));
    ew_graph_free(graph);
}

static void measure_preparing(const settings *s, const workload *w, int64_t width, ratios *costs)
{
    build_job build = {
        s->context, {sizeof build.args, w->cols, w->rows, &w->src, .dst = &w->dst}, false};
    const double plain = measure(s, run_build, &build);
    build.prepares = true;
    const double cost = measure(s, run_build, &build) - plain;
    const ew_tensor x = random_matrix(s, w->cols, width, 101);
    const ew_tensor out = device_matrix(s, s->dtype, w->rows, width);
    spmm_job job = {s->context, w->graph, EW_SPMM_ARGS_INIT};
    job.args.x = &x;
    job.args.edge_data = &w->edge_data;
    job.args.out = &out;
    const double before = measure(s, run_spmm, &job);
    job.graph = w->prepared;
    const double after = measure(s, run_spmm, &job);
    printf("%10.3f %9.4f %9.4f %8.1f %10.0f\n", cost, before, after, cost / before,
           after < 0.97 * before ? ceil(cost / (before - after)) : INFINITY);
    ratios_add(costs, cost / fmax(30 * before, 2));
    ew_free(s->context, x.data);
    ew_free(s->context, out.data);
}

void bench_prepare(const settings *s)
{
    settings own = *s;
    own.width_count = 1;
    own.widths[0] = 128;
    ratios costs = {0};
    for_each_case(&own, "prepare ms   SpMM ms  prepared in SpMMs pays after", measure_preparing,
                  &costs);
    ratios_print(&costs, "cost over the greater of 30 SpMMs and 2 ms");
}
