/* SDDMM dot beside the device's peer; backward passes and general messages beside our own sums. */
#include "peer.h"

#include <math.h>
#include <stdio.h>

typedef struct job {
    ew_context *context;
    const ew_graph *graph;
    const void *args;
} job;

/* What one width of one graph works on. */
typedef struct tensors {
    ew_tensor x, y, grad_x, grad_y, arg; /* by source, by destination, and like them */
    ew_tensor scores, grad_scores;       /* [edges] */
} tensors;

static void run_sddmm(const void *given)
{
    const job *j = given;
    must(ew_sddmm(j->context, j->graph, j->args));
}

static void run_sddmm_backward(const void *given)
{
    const job *j = given;
    must(ew_sddmm_backward(j->context, j->graph, j->args));
}

static void run_spmm(const void *given)
{
    const job *j = given;
    must(ew_spmm(j->context, j->graph, j->args));
}

static void run_spmm_backward(const void *given)
{
    const job *j = given;
    must(ew_spmm_backward(j->context, j->graph, j->args));
}

static double time_of(const settings *s, const workload *w, void (*run)(const void *),
                      const void *args)
{
    return measure(s, run, &(job){s->context, w->graph, args});
}

static tensors make_tensors(const settings *s, const workload *w, int64_t width)
{
    tensors t = {
        random_matrix(s, w->cols, width, 101),      random_matrix(s, w->rows, width, 102),
        device_matrix(s, s->dtype, w->cols, width), device_matrix(s, s->dtype, w->rows, width),
        device_matrix(s, EW_I32, w->rows, width),   device_matrix(s, s->dtype, w->edges, 1),
        device_matrix(s, s->dtype, w->edges, 1)};
    t.scores.ndim = t.grad_scores.ndim = 1;
    return t;
}

static void free_tensors(const settings *s, const tensors *t)
{
    void *memory[] = {t->x.data,   t->y.data,      t->grad_x.data,     t->grad_y.data,
                      t->arg.data, t->scores.data, t->grad_scores.data};
    for (size_t i = 0; i < sizeof memory / sizeof *memory; i++)
        ew_free(s->context, memory[i]);
}

static void measure_dot(const settings *s, const workload *w, int64_t width, ratios *speedups)
{
    const tensors t = make_tensors(s, w, width);
    const ew_sddmm_args args = {sizeof args, &t.x, &t.y, NULL, &t.scores, EW_OP_DOT, 0};
    const double ours = time_of(s, w, run_sddmm, &args);
    const double prepared = measure(s, run_sddmm, &(job){s->context, w->prepared, &args});
    double theirs = NAN;
#if BENCH_CUSPARSE
    if (ew_context_device(s->context).type == EW_DEVICE_CUDA && s->dtype == EW_F32 &&
        !s->shuffled) {
        theirs = cusparse_sddmm(s, w, &t.x, &t.y, &t.grad_scores);
        must_agree(s, &t.scores, &t.grad_scores, "cuSPARSE");
    }
#endif
    if (!isnan(theirs)) {
        ratios_add(&speedups[0], theirs / prepared);
        ratios_add(&speedups[1], theirs / ours);
    }
    ratios_add(&speedups[2], ours / prepared);
    printf("%9.4f %9.4f %9.4f %7.2f  %s\n", ours, prepared, theirs, theirs / prepared,
           ew_context_last_kernel(s->context));
    free_tensors(s, &t);
}

void bench_sddmm(const settings *s)
{
    ratios speedups[3] = {0};
    for_each_case(s, "  ours ms  prepared   peer ms speedup  kernel", measure_dot, speedups);
    ratios_print(&speedups[0], "speedup over the peer, prepared");
    ratios_print(&speedups[1], "speedup over the peer, unprepared");
    ratios_print(&speedups[2], "speedup from preparing");
}

enum { SUM_X, SUM_BOTH, MAX_X, MAX_BOTH, DOT, KINDS };

static void measure_backward(const settings *s, const workload *w, int64_t width, ratios *all)
{
    const tensors t = make_tensors(s, w, width);
    double costs[KINDS];
    for (int kind = SUM_X; kind <= MAX_BOTH; kind++) {
        const ew_tensor *weights = kind % 2 ? &w->edge_data : NULL;
        const ew_tensor *arg = kind >= MAX_X ? &t.arg : NULL;
        const ew_reduce reduce = arg ? EW_REDUCE_MAX : EW_REDUCE_SUM;
        const ew_spmm_args forward = {sizeof forward, &t.x,      weights, &t.grad_y, arg,
                                      reduce,         EW_OP_MUL, 0,       0};
        const ew_spmm_backward_args backward = {sizeof backward,
                                                &t.x,
                                                weights,
                                                arg,
                                                &t.y,
                                                &t.grad_x,
                                                weights ? &t.grad_scores : NULL,
                                                reduce,
                                                EW_OP_MUL};
        costs[kind] = 1 / time_of(s, w, run_spmm, &forward);
        costs[kind] *= time_of(s, w, run_spmm_backward, &backward);
    }
    const ew_sddmm_args forward = {sizeof forward, &t.x, &t.y, NULL, &t.scores, EW_OP_DOT, 0};
    const ew_sddmm_backward_args backward = {
        sizeof backward, &t.x, &t.y, NULL, &w->edge_data, &t.grad_x, &t.grad_y, NULL, EW_OP_DOT, 0};
    costs[DOT] = time_of(s, w, run_sddmm_backward, &backward) / time_of(s, w, run_sddmm, &forward);
    for (int kind = 0; kind < KINDS; kind++) {
        ratios_add(&all[kind], costs[kind]);
        printf("%9.2f", costs[kind]);
    }
    printf("\n");
    free_tensors(s, &t);
}

void bench_backward(const settings *s)
{
    static const char *const names[KINDS] = {"backward over forward, unweighted sum",
                                             "backward over forward, weighted sum, both gradients",
                                             "backward over forward, unweighted max",
                                             "backward over forward, weighted max, both gradients",
                                             "backward over forward, dot, both gradients"};
    ratios all[KINDS] = {0};
    for_each_case(s, "      sum weighted      max weighted      dot", measure_backward, all);
    for (int kind = 0; kind < KINDS; kind++)
        ratios_print(&all[kind], names[kind]);
}

static ew_tensor in_heads(ew_tensor t, int64_t heads)
{
    return ew_dense(t.data, t.device, t.dtype, 3,
                    (int64_t[]){t.shape[0], heads, t.shape[1] / heads});
}

enum { HEADS, HEADS_BACKWARD, EDGE_ROWS, END_SUMS, FORMS };

static void measure_forms(const settings *s, const workload *w, int64_t width, ratios *all)
{
    if (width % 4 || w->edges * width > 1000000000) {
        printf("skipped: needs four heads, and room for a row on each edge\n");
        return;
    }
    const tensors t = make_tensors(s, w, width);
    const ew_tensor rows = random_matrix(s, w->edges, width, 104);
    const ew_tensor spare = device_matrix(s, s->dtype, w->edges, width);
    const ew_tensor x = in_heads(t.x, 4);
    const ew_tensor y = in_heads(t.grad_y, 4);
    const ew_tensor grad_x = in_heads(t.grad_x, 4);
    const ew_tensor weights = in_heads(ew_matrix(rows.data, x.device, x.dtype, w->edges, 4), 4);
    ew_tensor grad_weights = weights;
    grad_weights.data = spare.data;
    const size_t size = sizeof(ew_spmm_args);
    const double sum =
        time_of(s, w, run_spmm, &(ew_spmm_args){size, &t.x, &w->edge_data, .out = &t.grad_y});
    const double heads = time_of(s, w, run_spmm, &(ew_spmm_args){size, &x, &weights, .out = &y});
    const double costs[FORMS] = {
        heads / sum,
        time_of(s, w, run_spmm_backward,
                &(ew_spmm_backward_args){sizeof(ew_spmm_backward_args), &x, &weights,
                                         .grad_out = &y, .grad_x = &grad_x,
                                         .grad_edge_data = &grad_weights}) /
            heads,
        time_of(s, w, run_spmm, &(ew_spmm_args){size, &t.x, &rows, .out = &t.grad_y}) / sum,
        time_of(
            s, w, run_sddmm,
            &(ew_sddmm_args){sizeof(ew_sddmm_args), &t.x, &t.y, .out = &spare, .op = EW_OP_ADD}) /
            sum};
    for (int form = 0; form < FORMS; form++) {
        ratios_add(&all[form], costs[form]);
        printf("%9.2f", costs[form]);
    }
    printf("\n");
    ew_free(s->context, rows.data);
    ew_free(s->context, spare.data);
    free_tensors(s, &t);
}

void bench_forms(const settings *s)
{
    static const char *const names[FORMS] = {
        "a weight for each of four heads, over the weighted sum",
        "its backward pass, over its forward pass",
        "x times a row for each edge, over the weighted sum", "SDDMM add, over the weighted sum"};
    ratios all[FORMS] = {0};
    for_each_case(s, "    heads backward   x edge    u + v", measure_forms, all);
    for (int form = 0; form < FORMS; form++)
        ratios_print(&all[form], names[form]);
}
