/* SpMM beside the device's peer, and max and min beside our own sum. */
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

static void measure_width(const settings *s, const workload *w, int64_t width, ratios *results)
{
    ratios *speedups = &results[0];
    ratios *extremes = &results[1];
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
    ratios_add(extremes, max / sum);
    ratios_add(extremes, min / sum);
    const peer_result peer = peer_of(s) ? peer_of(s)(s, w, &x, &theirs, &ours) : (peer_result){0};
    if (peer.algorithm)
        ratios_add(speedups, peer.milliseconds / sum);
    printf("%9.4f %9.4f %-8s %7.2f %7.2f %7.2f  %s\n", sum,
           peer.algorithm ? peer.milliseconds : NAN, peer.algorithm ? peer.algorithm : "none",
           peer.algorithm ? peer.milliseconds / sum : NAN, max / sum, min / sum,
           ew_context_last_kernel(s->context));
    ew_free(s->context, x.data);
    ew_free(s->context, ours.data);
    ew_free(s->context, theirs.data);
}

void bench_spmm(const settings *s)
{
    ratios results[2] = {0};
    for_each_case(s, "  ours ms   peer ms peer     speedup max/sum min/sum  kernel", measure_width,
                  results);
    ratios_print(&results[0], "speedup over the peer");
    ratios_print(&results[1], "time of max and min over sum");
}
