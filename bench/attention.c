/* The attention kernels with four heads, beside the weighted sum of the same width. */
#include "bench.h"

#include <stdio.h>

enum { HEADS = 4, KINDS = 3 };

typedef struct attention_job {
    ew_context *context;
    const ew_graph *graph;
    int kind;
    bool backward;
    ew_spmm_args sum;
    ew_tensor rows[3], scores[2], att, out, log_sums; /* and their gradients: */
    ew_tensor grad_rows[3], grad_scores[2], grad_att;
} attention_job;

static void run_sum(const void *given)
{
    const attention_job *j = given;
    must(ew_spmm(j->context, j->graph, &j->sum));
}

#define RUN(name, ...)                                                                        \
    (j->backward ? ew_##name##_backward(                                                      \
                       j->context, j->graph,                                                  \
                       &(ew_##name##_backward_args){sizeof(ew_##name##_backward_args), &name, \
                                                    &j->rows[0], NULL, __VA_ARGS__, NULL})    \
                 : ew_##name(j->context, j->graph, &name))

static void run_attention(const void *given)
{
    const attention_job *j = given;
    const ew_tensor *x = j->rows;
    const ew_tensor *grads = j->grad_rows;
    const ew_gat_args gat = {sizeof gat,           x,
                             &j->scores[0],        &j->scores[1],
                             .out = &j->out,       .log_sums = &j->log_sums,
                             .negative_slope = 0.2};
    const ew_gatv2_args gatv2 = {
        sizeof gatv2,         x, x + 1, &j->att, .out = &j->out, .log_sums = &j->log_sums,
        .negative_slope = 0.2};
    const ew_dot_attention_args dot_attention = {
        sizeof dot_attention,     x,           x + 1, x + 2, .out = &j->out,
        .log_sums = &j->log_sums, .scale = NAN};
    must(j->kind == 0   ? RUN(gat, grads, &j->grad_scores[0], &j->grad_scores[1])
         : j->kind == 1 ? RUN(gatv2, grads, grads + 1, &j->grad_att)
                        : RUN(dot_attention, grads, grads + 1, grads + 2));
}

static ew_tensor by_heads(ew_tensor matrix)
{
    return ew_dense(matrix.data, matrix.device, matrix.dtype, 3,
                    (int64_t[]){matrix.shape[0], HEADS, matrix.shape[1] / HEADS});
}

/* Of the sum, and of each kind forward and backward. */
typedef struct times {
    double sum, forward[KINDS], backward[KINDS], prepared[KINDS];
} times;

/* The suite's graphs are square. */
static times times_at(const settings *s, const workload *w, int64_t head_width)
{
    const int64_t width = HEADS * head_width;
    const ew_tensor x = random_matrix(s, w->rows, width, 1);
    const ew_tensor out = device_matrix(s, s->dtype, w->rows, width);
    attention_job j = {
        s->context,
        w->graph,
        .sum = {sizeof j.sum, &x, &w->edge_data, &out, .reduce = EW_REDUCE_SUM, .op = EW_OP_MUL},
        .att = random_matrix(s, HEADS, width / HEADS, 2),
        .out = by_heads(out),
        .log_sums = by_heads(
            device_matrix(s, s->dtype == EW_F64 ? EW_F64 : EW_F32, w->rows, INT64_C(2) * HEADS)),
        .grad_att = device_matrix(s, s->dtype, HEADS, width / HEADS)};
    for (int i = 0; i < 3; i++) {
        j.rows[i] = by_heads(i ? random_matrix(s, w->rows, width, 2 + (uint64_t)i) : x);
        j.grad_rows[i] = by_heads(device_matrix(s, s->dtype, w->rows, width));
    }
    for (int i = 0; i < 2; i++) {
        j.scores[i] = random_matrix(s, w->rows, HEADS, 5 + (uint64_t)i);
        j.grad_scores[i] = device_matrix(s, s->dtype, w->rows, HEADS);
    }
    times t = {.sum = measure(s, run_sum, &j)};
    for (; j.kind < KINDS; j.kind++) {
        j.graph = w->prepared;
        j.backward = false;
        t.prepared[j.kind] = measure(s, run_attention, &j);
        j.graph = w->graph;
        t.forward[j.kind] = measure(s, run_attention, &j);
        j.backward = true;
        t.backward[j.kind] = measure(s, run_attention, &j);
    }
    const ew_tensor all[] = {
        j.rows[0],      j.rows[1],   j.rows[2],   j.grad_rows[0],   j.grad_rows[1],
        j.grad_rows[2], j.scores[0], j.scores[1], j.grad_scores[0], j.grad_scores[1],
        j.att,          j.grad_att,  j.out,       j.log_sums};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        ew_free(s->context, all[i].data);
    return t;
}

static void measure_width(const settings *s, const workload *w, int64_t width, ratios *results)
{
    const times t = times_at(s, w, (width + HEADS - 1) / HEADS);
    printf("%9.4f", t.sum);
    for (int kind = 0; kind < KINDS; kind++) {
        printf(" %7.2f %5.2f", t.forward[kind] / t.sum, t.backward[kind] / t.forward[kind]);
        ratios_add(&results[kind], t.forward[kind] / t.sum);
        ratios_add(&results[KINDS], t.backward[kind] / t.forward[kind]);
        ratios_add(&results[KINDS + 1], t.forward[kind] / t.prepared[kind]);
    }
    printf("  %s\n", ew_context_last_kernel(s->context));
}

/* Beside the next multiple of 16 bytes, or for each element beside heads of 256. */
static void measure_head(const settings *s, const workload *w, int64_t width, ratios *results)
{
    const int64_t vector = 16 / (int64_t)ew_dtype_size(s->dtype);
    const int64_t usual = width > 256 ? 256 : (width + vector - 1) / vector * vector;
    const times own = times_at(s, w, width);
    const times near = times_at(s, w, usual);
    for (int kind = 0; kind < KINDS; kind++) {
        const double ratio = (own.forward[kind] + own.backward[kind]) /
                             (near.forward[kind] + near.backward[kind]) /
                             (width > 256 ? (double)width / 256 : 1);
        printf(" %7.2f", ratio);
        ratios_add(&results[width > 256], ratio);
    }
    printf("\n");
}

void bench_heads(const settings *s)
{
    ratios results[2] = {0};
    for_each_case(s, "    gat   gatv2     dot", measure_head, results);
    ratios_print(&results[0], "forward and backward, over the next multiple of 16 bytes");
    ratios_print(&results[1], "the same for each element, over heads of 256");
}

void bench_attention(const settings *s)
{
    static const char *const names[] = {"gat over the sum", "gatv2 over the sum",
                                        "dot attention over the sum", "backward over forward",
                                        "speedup from preparing"};
    ratios results[KINDS + 2] = {0};
    for_each_case(s, "   sum ms     gat  back   gatv2  back     dot  back  kernel", measure_width,
                  results);
    for (int i = 0; i < KINDS + 2; i++)
        ratios_print(&results[i], names[i]);
}
