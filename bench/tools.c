/* The graph tools, each with the freeing of its result. */
#include "bench.h"

#include <inttypes.h>
#include <stdio.h>

typedef enum tool {
    COALESCE,
    SYMMETRIZE,
    REMOVE_LOOPS,
    STORAGE_ORDER,
    ADD_LOOPS,
    NORMALIZE,
    TOOLS
} tool;

typedef struct tool_job {
    ew_context *context;
    const workload *w;
    tool which;
} tool_job;

static void run(const void *given)
{
    ew_status (*const mapping[])(ew_context *, const ew_graph *, const ew_tensor *, ew_graph **) = {
        ew_graph_coalesce, ew_graph_make_symmetric, ew_graph_remove_self_loops,
        ew_graph_in_storage_order};
    const tool_job *job = given;
    ew_graph *made = NULL;
    if (job->which == NORMALIZE)
        must(ew_graph_normalize(
            job->context, job->w->graph,
            &(ew_normalize_args){sizeof(ew_normalize_args), .out = &job->w->edge_data}));
    else if (job->which == ADD_LOOPS)
        must(ew_graph_add_self_loops(job->context, job->w->graph, &made));
    else
        must(mapping[job->which](job->context, job->w->graph, NULL, &made));
    ew_graph_free(made);
}

void bench_tools(const settings *s)
{
    printf("%-14s      edges  coalesce symmetric  no loops  in order add loops normalize (ms)\n",
           "graph");
    pattern p;
    int next = 0;
    for (const char *name; (name = next_workload(s, &next, &p));) {
        workload w;
        upload_workload(s, &p, &w);
        printf("%-14s %10" PRId64, name, p.edges);
        for (tool which = COALESCE; which < TOOLS; which++)
            printf(" %9.3f", measure(s, run, &(tool_job){s->context, &w, which}));
        printf("\n");
        free_workload(s, &w);
        free_pattern(&p);
    }
}
