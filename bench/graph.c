/* From int64 COO on the device to a usable graph, with the checks and the plan. */
#include "bench.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct graph_job {
    ew_context *context;
    ew_graph_args args;
} graph_job;

static void build(const void *given)
{
    const graph_job *job = given;
    ew_graph *graph = NULL;
    must(ew_graph_from_coo(job->context, &job->args, &graph));
    ew_graph_free(graph);
}

static void measure_order(const settings *s, const pattern *p, bool shuffled)
{
    int32_t *arrays[3];
    pattern_to_coo(p, shuffled, &arrays[0], &arrays[1], &arrays[2]);
    const ew_tensor dst = upload(s, ew_vector(arrays[0], ew_cpu(), EW_I32, p->edges), EW_I64);
    const ew_tensor src = upload(s, ew_vector(arrays[1], ew_cpu(), EW_I32, p->edges), EW_I64);
    for (int i = 0; i < 3; i++)
        free(arrays[i]);
    graph_job job = {s->context, EW_GRAPH_ARGS_INIT};
    job.args.num_src = p->cols;
    job.args.num_dst = p->rows;
    job.args.src = &src;
    job.args.dst = &dst;
    must(ew_context_trim(s->context));
    const double start = seconds_now();
    build(&job);
    must(ew_synchronize(s->context));
    const double cold = (seconds_now() - start) * 1e3;
    const double warm = measure(s, build, &job);
    printf("%10" PRId64 " %-8s %9.3f %12.3f\n", p->edges, shuffled ? "random" : "by row", warm,
           cold);
    ew_free(s->context, dst.data);
    ew_free(s->context, src.data);
}

void bench_graph(const settings *s)
{
    printf("%-14s      edges order     build ms  empty cache\n", "graph");
    pattern p;
    int next = 0;
    for (const char *name; (name = next_workload(s, &next, &p));) {
        for (int shuffled = 1; shuffled >= 0; shuffled--) {
            printf("%-14s ", name);
            measure_order(s, &p, shuffled);
        }
        free_pattern(&p);
    }
}
