/* What the runtime contract adds to a prepared call: ew_spmm on a tiny graph, beside the backend's
 * own function called with ready-made arguments. It links the library's inside to reach that. */
#include "bench.h"

#include "graph/graph.h"

#include <stdio.h>

enum { NODES = 16, WIDTH = 16, ROUNDS = 9 };

typedef struct calls {
    ew_context *context;
    ew_graph *graph;
    ew_spmm_args args;
    call bare;
    ew_reduce_job job;
} calls;

static void call_public(const void *job)
{
    const calls *c = job;
    must(ew_spmm(c->context, c->graph, &c->args));
}

static void call_backend(const void *job)
{
    calls *c = (calls *)job;
    must(c->bare.backend->reduce(&c->bare.exec, &c->job));
}

static double time_bare(const settings *s, calls *c)
{
    ew_layout layout;
    const ew_term x = {.rows = {c->args.x->data, WIDTH, EW_F32}, .repeat = 1};
    c->job = (ew_reduce_job){.layout = &layout,
                             .message = {.dtype = EW_F32, .a = x, .fold = 1},
                             .width = WIDTH,
                             .out = {c->args.out->data, WIDTH, EW_F32}};
    must(call_begin(&c->bare, c->context, "bare"));
    must(graph_layout(&c->bare, c->graph, BY_DESTINATION, &layout));
    const double time = measure(s, call_backend, c);
    must(call_end(&c->bare, EW_OK));
    c->job.layout = NULL;
    return time;
}

int main(int argc, char **argv)
{
    ew_context_args context_args = EW_CONTEXT_ARGS_INIT;
    context_args.device = argc > 1 ? argv[1] : NULL;
    context_args.fallback = EW_FALLBACK_ERROR;
    calls c = {.args = EW_SPMM_ARGS_INIT};
    must(ew_context_create(&context_args, &c.context));
    const settings s = {.context = c.context};

    int32_t nodes[NODES];
    for (int32_t i = 0; i < NODES; i++)
        nodes[i] = i;
    const ew_tensor ends = ew_vector(nodes, ew_cpu(), EW_I32, NODES);
    ew_graph_args graph_args = EW_GRAPH_ARGS_INIT;
    graph_args.num_src = NODES;
    graph_args.src = graph_args.dst = &ends;
    must(ew_graph_from_coo(c.context, &graph_args, &c.graph));
    ew_tensor x;
    ew_tensor out;
    const ew_tensor values = {nodes, ew_cpu(), EW_I32, 2, {NODES, WIDTH}, {1, 0}};
    must(ew_allocate_tensor(c.context, EW_F32, 2, values.shape, &x));
    must(ew_allocate_tensor(c.context, EW_F32, 2, values.shape, &out));
    must(ew_copy(c.context, &x, &values));
    c.args.x = &x;
    c.args.out = &out;

    double whole = 0;
    double bare = 0;
    for (int round = 0; round < ROUNDS; round++) {
        whole += measure(&s, call_public, &c) * 1e3 / ROUNDS;
        bare += time_bare(&s, &c) * 1e3 / ROUNDS;
    }
    printf("%s: ew_spmm %.2f us, the backend alone %.2f us, so the contract adds %.2f us\n",
           ew_context_device_name(c.context), whole, bare, whole - bare);
    ew_free(c.context, x.data);
    ew_free(c.context, out.data);
    ew_graph_free(c.graph);
    ew_context_free(c.context);
    return 0;
}
