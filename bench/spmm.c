/* SpMM beside the device's peer, and max and min beside our own sum. */
#include "peer.h"

#include <inttypes.h>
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

static void measure_width(const settings *s, const workload *w, int64_t width, ratios *speedups,
                          ratios *extremes)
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
    ratios_add(extremes, max / sum);
    ratios_add(extremes, min / sum);
    const peer_result peer = peer_of(s) ? peer_of(s)(s, w, &x, &theirs, &ours) : (peer_result){0};
    if (peer.algorithm)
        ratios_add(speedups, peer.milliseconds / sum);
    printf("%5" PRId64 " %9.4f %9.4f %-8s %7.2f %7.2f %7.2f  %s\n", width, sum,
           peer.algorithm ? peer.milliseconds : NAN, peer.algorithm ? peer.algorithm : "none",
           peer.algorithm ? peer.milliseconds / sum : NAN, max / sum, min / sum,
           ew_context_last_kernel(s->context));
    fflush(stdout);
    ew_free(s->context, x.data);
    ew_free(s->context, ours.data);
    ew_free(s->context, theirs.data);
}

void bench_spmm(const settings *s)
{
    ratios speedups = {0};
    ratios extremes = {0};
    printf("%-14s width   ours ms   peer ms peer     speedup max/sum min/sum  kernel\n", "graph");
    pattern p;
    int next = 0;
    for (const char *name; (name = next_workload(s, &next, &p));) {
        workload w;
        upload_workload(s, &p, &w);
        free_pattern(&p);
        for (int i = 0; i < s->width_count; i++) {
            printf("%-14s ", name);
            measure_width(s, &w, s->widths[i], &speedups, &extremes);
        }
        free_workload(s, &w);
    }
    ratios_print(&speedups, "speedup over the peer");
    ratios_print(&extremes, "time of max and min over sum");
}
