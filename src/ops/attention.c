/* Attention. The three operations become one request, whose operands are keys, queries and values.
 *
 * With p an edge's softmax, m its dropout factor and g the gradient that reaches its weight, the
 * gradient of its score is p (m g - c). The correction c of a destination is the sum of p m g,
 * which is out . grad_out. So the backward pass recomputes each score, once by destination and once
 * by source, and keeps nothing for an edge. */
#include "ops/message.h"
#include "ops/values.h"
#include "runtime/rows.h"

#include <inttypes.h>

enum { VALUES, KEYS, QUERIES, ATT, BIAS, ROLES };

typedef struct input {
    const char *name, *grad_name;
    const ew_tensor *tensor, *grad;
} input;

typedef struct request {
    ew_scoring scoring;
    input in[ROLES];
    const ew_tensor *rng_offset, *out, *log_sums, *weights, *grad_out, *grad_weights;
    double factor, dropout;
    uint64_t rng_seed;
} request;

/* Features have the dtype of the values, and the other operands may be f32 beside halves. */
static ew_status declare_operand(call *c, const request *r, int role, int32_t ndim,
                                 const int64_t *shape)
{
    const input *in = &r->in[role];
    const ew_tensor *values = r->in[VALUES].tensor;
    const bool is_real =
        ndim < 3 && in->tensor && in->tensor->dtype == dtype_of_sums(values->dtype);
    return declare_shaped(c, in->name, in->tensor, USE_READ | (role == BIAS ? USE_OPTIONAL : 0),
                          ndim, shape, is_real ? NULL : values);
}

static ew_status declare_inputs(call *c, const ew_graph *graph, const request *r,
                                ew_attention_job *job)
{
    const input *in = r->in;
    const ew_tensor *values = in[VALUES].tensor;
    const ew_tensor *keys = in[KEYS].tensor;
    TRY(graph_check(c, graph));
    const int64_t sources = ew_graph_num_src(graph);
    TRY(declare_values(c, in[VALUES].name, values, USE_READ, 3, "[sources, heads, width]", NULL));
    TRY(tensor_expect_rows(in[VALUES].name, values, sources, "sources"));
    const int64_t heads = values->shape[1];
    const int32_t ndim = r->scoring == EW_SCORE_GAT ? 2 : 3;
    const int64_t width = ndim == 2                 ? 1
                          : keys && keys->ndim == 3 ? keys->shape[2]
                                                    : values->shape[2];
    if (r->scoring != EW_SCORE_GATV2)
        TRY(declare_operand(c, r, KEYS, ndim, (int64_t[]){sources, heads, width}));
    TRY(declare_operand(c, r, QUERIES, ndim, (int64_t[]){ew_graph_num_dst(graph), heads, width}));
    if (r->scoring == EW_SCORE_GATV2)
        TRY(declare_operand(c, r, ATT, 2, (int64_t[]){heads, width}));
    TRY(declare_operand(c, r, BIAS, 2, (int64_t[]){ew_graph_num_edges(graph), heads}));
    if (larger(width, larger(values->shape[2], 1)) > (1 << 28) / larger(heads, 1))
        return FAIL(EW_ERROR_UNSUPPORTED,
                    "there are %" PRId64 " heads of %" PRId64
                    ", but a node may have 2^28 features at most",
                    heads, larger(width, values->shape[2]));
    *job = (ew_attention_job){.scoring = r->scoring,
                              .dtype = values->dtype,
                              .heads = (int32_t)heads,
                              .key_width = (int32_t)width,
                              .value_width = (int32_t)values->shape[2]};
    return EW_OK;
}

static ew_status declare_options(call *c, const request *r, ew_attention_job *job)
{
    const bool scales = r->scoring == EW_SCORE_DOT;
    job->factor =
        scales && isnan(r->factor) ? 1 / sqrt((double)larger(job->key_width, 1)) : r->factor;
    if (!isfinite(job->factor))
        return FAIL(EW_ERROR_ARGUMENT, "%s is %g, but must be finite",
                    scales ? "scale" : "negative_slope", r->factor);
    if (!(r->dropout >= 0 && r->dropout <= 1))
        return FAIL(EW_ERROR_ARGUMENT, "dropout is %g, but must be 0 to 1", r->dropout);
    job->dropout = (ew_dropout){r->rng_seed, NULL, (uint64_t)(r->dropout * 0x1p32),
                                r->dropout < 1 ? 1 / (1 - r->dropout) : 0};
    TRY(call_declare(c, "rng_offset", r->rng_offset, USE_READ | USE_OPTIONAL));
    if (!r->rng_offset)
        return EW_OK;
    TRY(tensor_expect_shape("rng_offset", r->rng_offset, 1, (int64_t[]){1}));
    return tensor_expect_integer("rng_offset", r->rng_offset, INT64_MAX);
}

/* `use` is that of `out`. */
static ew_status declare_results(call *c, const ew_graph *graph, const request *r, int use,
                                 const ew_attention_job *job)
{
    const ew_tensor *values = r->in[VALUES].tensor;
    const int64_t rows = ew_graph_num_dst(graph);
    const ew_dtype real = dtype_of_sums(job->dtype);
    TRY(declare_like(c, "out", r->out, use, values, rows));
    TRY(declare_shaped(c, "log_sums", r->log_sums, use == USE_WRITE ? use | USE_OPTIONAL : use, 3,
                       (int64_t[]){rows, job->heads, 2}, NULL));
    if (r->log_sums && r->log_sums->dtype != real)
        return FAIL(EW_ERROR_ARGUMENT, "log_sums is %s, but must be %s",
                    ew_dtype_name(r->log_sums->dtype), ew_dtype_name(real));
    return declare_shaped(c, "weights", r->weights, r->grad_weights ? use : use | USE_OPTIONAL, 2,
                          (int64_t[]){ew_graph_num_edges(graph), job->heads}, values);
}

static ew_status bind(call *c, const request *r, ew_attention_job *job)
{
    ew_rows *const rows[ROLES] = {&job->values, &job->keys, &job->queries, &job->att, &job->bias};
    for (int role = 0; role < ROLES; role++)
        TRY(call_rows(c, r->in[role].tensor, rows[role]));
    if (r->scoring == EW_SCORE_GATV2)
        job->keys = job->values;
    ew_rows offset;
    TRY(call_rows(c, r->rng_offset, &offset));
    job->dropout.offset = offset.data;
    TRY(call_rows(c, r->out, &job->out));
    return call_rows(c, r->log_sums, &job->log_sums);
}

static ew_status run_pass(call *c, ew_attention_job *job, const ew_layout *layout, ew_pass pass)
{
    job->layout = layout;
    job->pass = pass;
    return layout->num_rows && job->heads ? c->backend->attention(&c->exec, job) : EW_OK;
}

static ew_status forward(call *c, const ew_graph *graph, const request *r)
{
    ew_attention_job job;
    ew_layout layout;
    TRY(declare_inputs(c, graph, r, &job));
    TRY(declare_options(c, r, &job));
    TRY(declare_results(c, graph, r, USE_WRITE, &job));
    TRY(bind(c, r, &job));
    TRY(graph_layout(c, graph, BY_DESTINATION, &layout));
    if (!r->weights)
        return run_pass(c, &job, &layout, EW_PASS_FORWARD);
    ew_message m = {.formula = EW_EXP_SHIFTED, .dtype = job.dtype, .fold = 1};
    TRY(scratch_term(c, job.dtype, layout.num_edges, job.heads, EW_AT_EDGE, &m.a));
    TRY(scratch_term(c, job.dtype, layout.num_rows, job.heads, EW_AT_ROW, &m.b));
    TRY(scratch_term(c, job.dtype, layout.num_rows, job.heads, EW_AT_ROW, &m.c));
    job.scores = m.a.rows;
    job.shifts = m.b.rows;
    job.factors = m.c.rows;
    TRY(run_pass(c, &job, &layout, EW_PASS_FORWARD));
    return run_map(c, &layout, &m, r->weights);
}

/* What a gradient of the weights adds to the corrections. */
static ew_status correct(call *c, const request *r, const ew_layout *layout, ew_attention_job *job)
{
    ew_reduce_job sum = {.layout = layout,
                         .message = {.formula = EW_A_TIMES_B, .dtype = job->dtype, .fold = 1},
                         .width = job->heads};
    if (!r->grad_weights || tensor_elements(r->grad_weights) == 0 || layout->num_rows == 0)
        return EW_OK;
    TRY(bind_whole(c, r->weights, EW_AT_EDGE, &sum.message.a));
    TRY(bind_whole(c, r->grad_weights, EW_AT_EDGE, &sum.message.b));
    TRY(rows_allocate(c, dtype_of_sums(job->dtype), layout->num_rows, job->heads, &sum.out));
    job->grad_weights = sum.message.b.rows;
    job->corrections = sum.out;
    return c->backend->reduce(&c->exec, &sum);
}

static ew_status add_att_parts(call *c, ew_rows parts, int64_t count, const ew_tensor *grad_att)
{
    ew_layout flat;
    ew_reduce_job sum = {.layout = &flat,
                         .message = {.formula = EW_A,
                                     .dtype = parts.dtype,
                                     .a = {parts, EW_AT_EDGE, 1, NULL},
                                     .fold = 1},
                         .width = parts.stride};
    if (count == 0 || sum.width == 0)
        return call_clear(c, grad_att);
    TRY(flat_layout(c, count, &flat));
    TRY(rows_allocate(c, parts.dtype, 1, sum.width, &sum.out));
    TRY(c->backend->reduce(&c->exec, &sum));
    return call_store(c, grad_att, sum.out.data, parts.dtype);
}

static ew_status by_destination(call *c, const ew_graph *graph, const request *r,
                                ew_attention_job *job)
{
    const ew_dtype real = dtype_of_sums(job->dtype);
    ew_layout layout;
    TRY(graph_layout(c, graph, BY_DESTINATION, &layout));
    TRY(rows_allocate(c, real, layout.num_rows, INT64_C(4) * job->heads, &job->summaries));
    TRY(correct(c, r, &layout, job));
    TRY(call_rows(c, r->in[QUERIES].grad, &job->grad_own));
    TRY(call_rows(c, r->in[BIAS].grad, &job->grad_bias));
    if (r->in[BIAS].grad && layout.may_pad)
        TRY(rows_fill(c, job->grad_bias, layout.num_edges, job->heads, 0));
    const memory_block *mark = c->scratch;
    if (r->in[ATT].grad)
        TRY(rows_allocate(c, real, layout.num_rows, (int64_t)job->heads * job->key_width,
                          &job->grad_other));
    TRY(run_pass(c, job, &layout, EW_PASS_DESTINATIONS));
    if (!r->in[ATT].grad)
        return EW_OK;
    const ew_kernel_note note = c->exec.kernel;
    TRY(add_att_parts(c, job->grad_other, layout.num_rows, r->in[ATT].grad));
    c->exec.kernel = note;
    call_release_to(c, mark);
    return EW_OK;
}

static ew_status backward(call *c, const ew_graph *graph, const request *r)
{
    ew_attention_job job;
    const ew_tensor *values = r->in[VALUES].tensor;
    TRY(declare_inputs(c, graph, r, &job));
    TRY(declare_options(c, r, &job));
    TRY(declare_results(c, graph, r, USE_READ, &job));
    TRY(declare_like(c, "grad_out", r->grad_out, USE_READ, values, ew_graph_num_dst(graph)));
    TRY(declare_shaped(c, "grad_weights", r->grad_weights, USE_READ | USE_OPTIONAL, 2,
                       (int64_t[]){ew_graph_num_edges(graph), job.heads}, values));
    for (const input *in = r->in; in < r->in + ROLES; in++)
        TRY(declare_gradient(c, in->grad_name, in->grad, in->tensor));
    TRY(bind(c, r, &job));
    TRY(call_rows(c, r->grad_out, &job.grad_out));
    /* Its stand-in has to outlive the scratch of the first pass. */
    ew_tensor grad_att;
    TRY(r->in[ATT].grad ? call_view(c, r->in[ATT].grad, &grad_att) : EW_OK);
    TRY(by_destination(c, graph, r, &job));
    if (!r->in[VALUES].grad && !r->in[KEYS].grad)
        return EW_OK;
    ew_layout layout;
    TRY(graph_layout(c, graph, BY_SOURCE, &layout));
    TRY(call_rows(c, r->in[KEYS].grad, &job.grad_own));
    TRY(call_rows(c, r->in[VALUES].grad, &job.grad_other));
    return run_pass(c, &job, &layout, EW_PASS_SOURCES);
}

/* From `a`, a forward call's arguments, and `b`, a backward call's or an empty one. */
#define INPUT(field) {#field, "grad_" #field, a.field, b.grad_##field}
#define SHARED_FIELDS                                                       \
    .in[BIAS] = INPUT(edge_bias), .rng_offset = a.rng_offset, .out = a.out, \
    .log_sums = a.log_sums, .weights = a.weights, .grad_out = b.grad_out,   \
    .grad_weights = b.grad_weights, .dropout = a.dropout, .rng_seed = a.rng_seed

/* Reads `a` from the forward arguments that are given or, going backward, that `b` points to. */
#define READ_BOTH(name)                                                                     \
    if (is_backward)                                                                        \
        TRY(read_args(given, &b, SIZE_THROUGH(ew_##name##_backward_args, grad_edge_bias))); \
    if (is_backward && !b.forward)                                                          \
        return error_null("forward");                                                       \
    TRY(read_args(is_backward ? (const void *)b.forward : given, &a,                        \
                  SIZE_THROUGH(ew_##name##_args, rng_seed)))

static ew_status gat(call *c, const ew_graph *graph, const void *given, bool is_backward)
{
    ew_gat_args a = EW_GAT_ARGS_INIT;
    ew_gat_backward_args b = EW_GAT_BACKWARD_ARGS_INIT;
    READ_BOTH(gat);
    const request r = {EW_SCORE_GAT,
                       .in[VALUES] = INPUT(x),
                       .in[KEYS] = INPUT(score_src),
                       .in[QUERIES] = INPUT(score_dst),
                       .factor = a.negative_slope,
                       SHARED_FIELDS};
    return (is_backward ? backward : forward)(c, graph, &r);
}

static ew_status gatv2(call *c, const ew_graph *graph, const void *given, bool is_backward)
{
    ew_gatv2_args a = EW_GATV2_ARGS_INIT;
    ew_gatv2_backward_args b = EW_GATV2_BACKWARD_ARGS_INIT;
    READ_BOTH(gatv2);
    const request r = {
        EW_SCORE_GATV2,        .in[VALUES] = INPUT(x_src), .in[QUERIES] = INPUT(x_dst),
        .in[ATT] = INPUT(att), .factor = a.negative_slope, SHARED_FIELDS};
    return (is_backward ? backward : forward)(c, graph, &r);
}

static ew_status dot(call *c, const ew_graph *graph, const void *given, bool is_backward)
{
    ew_dot_attention_args a = EW_DOT_ATTENTION_ARGS_INIT;
    ew_dot_attention_backward_args b = EW_DOT_ATTENTION_BACKWARD_ARGS_INIT;
    READ_BOTH(dot_attention);
    const request r = {EW_SCORE_DOT,         .in[VALUES] = INPUT(v),
                       .in[KEYS] = INPUT(k), .in[QUERIES] = INPUT(q),
                       .factor = a.scale,    SHARED_FIELDS};
    return (is_backward ? backward : forward)(c, graph, &r);
}

ew_status ew_gat(ew_context *context, const ew_graph *graph, const ew_gat_args *args)
{
    RETURN_CALL(context, "gat", gat(&c, graph, args, false));
}

ew_status ew_gat_backward(ew_context *context, const ew_graph *graph,
                          const ew_gat_backward_args *args)
{
    RETURN_CALL(context, "gat_backward", gat(&c, graph, args, true));
}

ew_status ew_gatv2(ew_context *context, const ew_graph *graph, const ew_gatv2_args *args)
{
    RETURN_CALL(context, "gatv2", gatv2(&c, graph, args, false));
}

ew_status ew_gatv2_backward(ew_context *context, const ew_graph *graph,
                            const ew_gatv2_backward_args *args)
{
    RETURN_CALL(context, "gatv2_backward", gatv2(&c, graph, args, true));
}

ew_status ew_dot_attention(ew_context *context, const ew_graph *graph,
                           const ew_dot_attention_args *args)
{
    RETURN_CALL(context, "dot_attention", dot(&c, graph, args, false));
}

ew_status ew_dot_attention_backward(ew_context *context, const ew_graph *graph,
                                    const ew_dot_attention_backward_args *args)
{
    RETURN_CALL(context, "dot_attention_backward", dot(&c, graph, args, true));
}
