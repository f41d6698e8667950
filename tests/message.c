/* General SpMM and SDDMM with their gradients: every op, pair of operands and way to broadcast. */
#include "support/allocators.h"
#include "support/cases.h"
#include "support/slopes.h"

#include <inttypes.h>
#include <math.h>

/* The rank of two operands, and their axes after the first. */
static const struct {
    int32_t ndim;
    int64_t axes[2][3];
} shapes[] = {
    {1, {{1, 1, 1}, {1, 1, 1}}},   {2, {{16, 1, 1}, {16, 1, 1}}},   {2, {{7, 1, 1}, {7, 1, 1}}},
    {2, {{40, 1, 1}, {1, 1, 1}}},  {2, {{1, 1, 1}, {8, 1, 1}}},     {2, {{300, 1, 1}, {300, 1, 1}}},
    {3, {{4, 8, 1}, {4, 1, 1}}},   {3, {{3, 6, 1}, {3, 1, 1}}},     {3, {{2, 1, 1}, {2, 16, 1}}},
    {3, {{2, 24, 1}, {2, 24, 1}}}, {3, {{3, 19, 1}, {3, 19, 1}}},   {3, {{3, 4, 1}, {1, 4, 1}}},
    {3, {{3, 1, 1}, {1, 5, 1}}},   {4, {{2, 1, 3}, {1, 4, 3}}},     {4, {{2, 3, 2}, {2, 1, 2}}},
    {3, {{2, 0, 1}, {2, 1, 1}}},   {2, {{128, 1, 1}, {128, 1, 1}}}, {2, {{2, 1, 1}, {2, 1, 1}}},
    {2, {{132, 1, 1}, {1, 1, 1}}}, {2, {{37, 1, 1}, {1, 1, 1}}},    {2, {{3, 1, 1}, {3, 1, 1}}},
    {2, {{3, 1, 1}, {1, 1, 1}}},
};

typedef struct problem {
    ew_context *context;
    const ew_graph *graph;
    const edge_set *edges;
    bool is_spmm;
    bool swap;
    ew_reduce reduce;
    ew_dtype dtype, real;
    reference_combination k;
    int count;        /* of operands */
    array *inputs[3]; /* by reference_site */
    array *gradients[3];
    array *out, *arg, *upstream;
    int64_t width, fold;
} problem;

static const ew_tensor *tensor_of(const array *a)
{
    return a ? &a->tensor : NULL;
}

static array *shaped(const problem *p, ew_dtype dtype, int64_t rows, int32_t ndim,
                     const int64_t *axes)
{
    const arrangement how =
        random_below(3) ? DENSE : (arrangement)random_below(WRITABLE_ARRANGEMENTS);
    return array_new(p->context, dtype, how, ndim, (int64_t[]){rows, axes[0], axes[1], axes[2]});
}

/* Sizes from 1/2 to 3/2, so that anything can divide. */
static array *randomized(array *a)
{
    for (int64_t i = 0; i < a->count; i++)
        a->values[i] =
            (0.5 + (double)random_below(INT64_C(1) << 40) * 0x1p-40) * (random_below(2) ? 1 : -1);
    return array_upload(a);
}

static void add_operand(problem *p, reference_site at, int32_t ndim, const int64_t *axes)
{
    const int64_t rows[] = {p->edges->num_src, p->edges->num_dst, p->edges->count};
    const bool second_on_edges = at == AT_EDGE && p->count == 1;
    const ew_dtype dtype = second_on_edges && random_below(2) ? p->real : p->dtype;
    if (second_on_edges && axes[0] * axes[1] * axes[2] == 1 && random_below(2))
        ndim = 1;
    p->inputs[at] = randomized(shaped(p, dtype, rows[at], ndim, axes));
    p->gradients[at] = shaped(p, dtype, rows[at], ndim, axes);
    reference_operand *o = &p->k.operands[p->swap ? 1 - p->count : p->count];
    *o = (reference_operand){p->inputs[at]->values, at, {axes[0], axes[1], axes[2]}};
    for (int axis = 0; axis < 3; axis++)
        p->k.axes[axis] = p->count == 0 || p->k.axes[axis] == 1 ? axes[axis] : p->k.axes[axis];
    p->count++;
}

static void set_up(problem *p, int shape, ew_op op)
{
    const int32_t ndim = shapes[shape].ndim;
    p->k.op = op == EW_OP_DOT && (p->is_spmm || ndim == 1) ? EW_OP_MUL : op;
    p->real = p->dtype == EW_F64 ? EW_F64 : EW_F32;
    p->swap = !p->is_spmm && p->k.op != EW_OP_COPY && random_below(2);
    const int left_out = p->is_spmm        ? AT_DESTINATION
                         : random_below(2) ? AT_EDGE
                                           : (int)random_below(2);
    const int alone = p->k.op == EW_OP_COPY ? (left_out + 1 + (int)random_below(2)) % 3 : -1;
    for (int at = AT_SOURCE; at <= AT_EDGE; at++)
        if (alone < 0 ? at != left_out : at == alone)
            add_operand(p, (reference_site)at, ndim, shapes[shape].axes[p->count]);
    p->width = p->k.axes[0] * p->k.axes[1] * p->k.axes[2];
    p->fold = p->k.op == EW_OP_DOT ? p->k.axes[ndim - 2] : 1;
    const int64_t rows = p->is_spmm ? p->edges->num_dst : p->edges->count;
    const int32_t out_ndim = ndim - (p->k.op == EW_OP_DOT);
    p->out = shaped(p, p->dtype, rows, out_ndim, p->k.axes);
    p->upstream = randomized(shaped(p, p->dtype, rows, out_ndim, p->k.axes));
    const ew_dtype arg_dtype = PICK(index_dtypes);
    p->arg = p->is_spmm && p->reduce >= EW_REDUCE_MAX ? shaped(p, arg_dtype, rows, ndim, p->k.axes)
                                                      : NULL;
    describe("%s, %" PRId64 " edges, %s, shape %d, op %d, reduce %d, without %d",
             p->is_spmm ? "spmm" : "sddmm", p->edges->count, ew_dtype_name(p->dtype), shape,
             (int)p->k.op, (int)p->reduce, left_out);
}

static ew_spmm_args spmm_args(const problem *p)
{
    return (ew_spmm_args){sizeof(ew_spmm_args),
                          tensor_of(p->inputs[AT_SOURCE]),
                          tensor_of(p->inputs[AT_EDGE]),
                          &p->out->tensor,
                          tensor_of(p->arg),
                          p->reduce,
                          p->k.op,
                          0,
                          0};
}

static void forward(const void *job)
{
    const problem *p = job;
    const ew_spmm_args spmm = spmm_args(p);
    const ew_sddmm_args sddmm = {sizeof sddmm,   spmm.x,   tensor_of(p->inputs[AT_DESTINATION]),
                                 spmm.edge_data, spmm.out, p->k.op,
                                 p->swap};
    OK(p->is_spmm ? ew_spmm(p->context, p->graph, &spmm) : ew_sddmm(p->context, p->graph, &sddmm));
}

static void backward(const problem *p)
{
    const ew_tensor *in[3];
    const ew_tensor *grads[3];
    for (int at = 0; at < 3; at++) {
        in[at] = tensor_of(p->inputs[at]);
        grads[at] = tensor_of(p->gradients[at]);
    }
    const ew_spmm_backward_args spmm = {
        sizeof spmm, in[0],     in[2],  tensor_of(p->arg), &p->upstream->tensor, grads[0],
        grads[2],    p->reduce, p->k.op};
    const ew_sddmm_backward_args sddmm = {
        sizeof sddmm, in[0],    in[1],    in[2],   &p->upstream->tensor,
        grads[0],     grads[1], grads[2], p->k.op, p->swap};
    OK(p->is_spmm ? ew_spmm_backward(p->context, p->graph, &spmm)
                  : ew_sddmm_backward(p->context, p->graph, &sddmm));
}

/* Also reduces once more, without args, on top of other values. */
static void expect_reduction(const problem *p, const double *messages)
{
    const edge_set own = edges_by_id(p->edges);
    const reference_result wanted = result_room(p->out->count);
    reference_spmm(&own, messages, NULL, p->width, p->reduce, p->real, &wanted);
    EXPECT_CLOSE(p->out, wanted.values, wanted.slack);
    if (p->arg)
        EXPECT_EQUAL(p->arg, wanted.args);
    randomized(p->out);
    for (int64_t i = 0; i < p->out->count; i++) {
        wanted.slack[i] +=
            2 * reference_unit(p->real) * (fabs(wanted.values[i]) + fabs(p->out->values[i]));
        wanted.values[i] += p->out->values[i];
    }
    ew_spmm_args args = spmm_args(p);
    args.arg = NULL;
    args.accumulate = 1;
    OK(ew_spmm(p->context, p->graph, &args));
    EXPECT_CLOSE(p->out, wanted.values, wanted.slack);
}

static void expect_map(const problem *p, const double *messages)
{
    const reference_result wanted = result_room(p->out->count);
    for (int64_t i = 0; i < p->out->count * p->fold; i++) {
        wanted.values[i / p->fold] += messages[i];
        wanted.slack[i / p->fold] +=
            p->fold > 1 ? fabs(messages[i]) * (double)(p->fold + 1) * 2 * reference_unit(p->real)
                        : 0;
    }
    EXPECT_CLOSE(p->out, wanted.values, wanted.slack);
}

/* The gradient that reaches each column of each edge's message. */
static const double *spread_upstream(const problem *p)
{
    double *spread = test_memory(p->edges->count * p->width, sizeof *spread);
    const double *degrees = degrees_of(p->edges);
    for (int64_t i = 0; i < p->edges->count * p->width; i++) {
        const int64_t e = i / p->width;
        const int64_t at = p->edges->dst[e] * p->width + i % p->width;
        if (!p->is_spmm)
            spread[i] = p->upstream->values[i / p->fold];
        else if (at >= 0 && p->edges->src[e] >= 0 && (!p->arg || p->arg->values[at] == (double)e))
            spread[i] = p->upstream->values[at] /
                        (p->reduce == EW_REDUCE_MEAN ? degrees[p->edges->dst[e]] : 1);
    }
    return spread;
}

static void compare_with_reference(problem p, int shape, ew_op op)
{
    const int scope = scope_open();
    set_up(&p, shape, op);
    double *messages = test_memory(p.edges->count * p.width, sizeof *messages);
    reference_messages(p.edges, &p.k, p.real, messages);
    forward(&p);
    (p.is_spmm ? expect_reduction : expect_map)(&p, messages);
    backward(&p);
    const double *upstream = spread_upstream(&p);
    for (int operand = 0; operand < p.count; operand++) {
        array *gradient = p.gradients[p.k.operands[operand].at];
        const reference_result wanted = result_room(gradient->count);
        reference_gradient(p.edges, &p.k, operand, upstream, p.real, gradient->count, &wanted);
        EXPECT_CLOSE(gradient, wanted.values, wanted.slack);
    }
    scope_close(scope);
}

static problem random_problem(ew_context *context, const ew_graph *graph, const edge_set *edges,
                              bool is_spmm)
{
    const ew_dtype dtype = PICK(float_dtypes);
    return (problem){context,       graph, edges, is_spmm, .reduce = (ew_reduce)random_below(4),
                     .dtype = dtype};
}

START_TEST(matches_the_reference_on_every_case)
{
    SKIP_IF(!strategy(_i), "this processor lacks the instructions");
    ew_context *context = exact_context(strategy(_i));
    for (int c = 0; c < graph_case_count(); c++) {
        const edge_set edges = graph_case(c);
        const ew_graph *graph = graph_of(context, &edges);
        const int rounds = tested.small_tier   ? (edges.count > 300 ? 1 : 4)
                           : edges.count > 300 ? 6
                                               : 24;
        for (int i = 0; i < rounds; i++) {
            const int shape = (int)random_below(COUNT_OF(shapes));
            const problem p = random_problem(context, graph, &edges, (i + _i) % 2);
            compare_with_reference(
                p, shape, random_below(3) ? (ew_op)random_below(EW_OP_DOT + 1) : EW_OP_DOT);
        }
    }
}
END_TEST

static int shape_count(void)
{
    return COUNT_OF(shapes);
}

START_TEST(matches_the_reference_for_every_op)
{
    ew_context *context = exact_context(&(ew_tuning){.piece_edges = 8});
    const edge_set edges = small_edges();
    const ew_graph *graph = graph_of(context, &edges);
    for (int i = 0; i < (tested.small_tier ? 12 : 12 * 8); i++)
        compare_with_reference(random_problem(context, graph, &edges, i % 2), _i,
                               (ew_op)(i / 2 % 6));
}
END_TEST

/* Shapes with a scalar on the edge, by row or by head, which have kernels of their own. */
START_TEST(gradients_of_weighted_rows_match_the_reference)
{
    SKIP_IF(!strategy(_i), "this processor lacks the instructions");
    ew_context *context = exact_context(strategy(_i));
    const int weighted[] = {3, 6, 7, 18, 19};
    for (int i = 0; i < (tested.small_tier ? 10 : 80); i++) {
        const edge_set edges = random_edges(tested.small_tier ? 90 : 600);
        problem p = random_problem(context, graph_of(context, &edges), &edges, true);
        p.reduce = (ew_reduce)(i % 4);
        compare_with_reference(p, weighted[i % COUNT_OF(weighted)], EW_OP_MUL);
    }
}
END_TEST

START_TEST(gradients_match_finite_differences)
{
    ew_context *context = plain_context();
    const edge_set edges = small_edges();
    const ew_graph *graph = graph_of(context, &edges);
    for (int i = tested.small_tier ? _i % 12 : 0; i < 12; i += tested.small_tier ? 12 : 1) {
        problem p = random_problem(context, graph, &edges, i % 2);
        p.dtype = EW_F64;
        set_up(&p, _i, (ew_op)(i / 2));
        forward(&p);
        backward(&p);
        for (int at = 0; at < 3; at++)
            if (p.inputs[at])
                expect_slopes(forward, &p, p.inputs[at], p.out, p.upstream, p.gradients[at]);
    }
}
END_TEST

START_TEST(dot_is_right_on_the_last_device)
{
    ew_context *context = test_context(
        (ew_context_args){.device = test_text("%s:%d", tested.name, tested.count - 1)});
    const edge_set edges = edges_of(2, 2, VALUES(0, 1, 0, 1), VALUES(0, 0, 1, 1));
    array *out = array_new(context, EW_F32, DENSE, SHAPE(4));
    const ew_sddmm_args args = {sizeof args,
                                &matrix_of(context, EW_F32, 1, VALUES(1, 100))->tensor,
                                &matrix_of(context, EW_F32, 1, VALUES(10, 20))->tensor,
                                NULL,
                                &out->tensor,
                                EW_OP_DOT,
                                0};
    OK(ew_sddmm(context, graph_of(context, &edges), &args));
    EXPECT_VALUES(out, 10, 1000, 20, 2000);
}
END_TEST

/* A gradient of ones with stride 0, like that of a sum. */
static ew_tensor ones_like(ew_context *context, const array *a)
{
    ew_tensor ones = ew_dense(array_of(context, a->tensor.dtype, VALUES(1))->tensor.data,
                              a->tensor.device, a->tensor.dtype, a->tensor.ndim, a->tensor.shape);
    ones.strides[0] = ones.strides[1] = 0;
    return ones;
}

START_TEST(gradient_of_one_edge_among_many_nodes_is_not_dense)
{
    const int64_t nodes = tested.small_tier ? 1000 : 1000000;
    test_allocator *allocator = counting_allocator();
    ew_context *context = test_context((ew_context_args){.allocator = &allocator->allocator});
    const edge_set edges = edges_of(nodes, nodes, VALUES(1), VALUES(0));
    array *x = array_new(context, EW_F32, DENSE, SHAPE(nodes, 2));
    x->values[2] = 3;
    x->values[3] = 4;
    array *grad_x = array_new(context, EW_F32, DENSE, SHAPE(nodes, 2));
    array *grad_weight = array_new(context, EW_F32, DENSE, SHAPE(1));
    const ew_tensor ones = ones_like(context, x);
    const ew_spmm_backward_args args = {
        sizeof args,       &array_upload(x)->tensor,  &array_of(context, EW_F32, VALUES(2))->tensor,
        .grad_out = &ones, .grad_x = &grad_x->tensor, .grad_edge_data = &grad_weight->tensor};
    ew_context_set_tuning(context, &(ew_tuning){.one_launch = 2});
    const ew_graph *graph = graph_of(context, &edges);
    /* All arrays of a small graph are one allocation. */
    ck_assert_uint_le(allocator->largest, 64 * (size_t)nodes);
    allocator->largest = 0;
    OK(ew_spmm_backward(context, graph, &args));
    EXPECT_VALUES(grad_weight, 7);
    x->values[2] = x->values[3] = 2;
    EXPECT_EQUAL(grad_x, x->values);
    ck_assert_uint_le(allocator->largest, 20 * (size_t)nodes);
}
END_TEST

START_TEST(gradients_follow_strides_and_skip_empty_rows_and_losers)
{
    ew_context *context = plain_context();
    edge_set edges = edges_of(2, 2, VALUES(0, 1), VALUES(0, 1));
    array *grad = array_new(context, EW_F32, TRANSPOSED, SHAPE(2, 2));
    ew_tensor ones = ones_like(context, grad);
    ew_spmm_backward_args args = {sizeof args, &ones,
                                  &array_of(context, EW_F32, VALUES(1, 2))->tensor,
                                  .grad_out = &ones, .grad_x = &grad->tensor};
    OK(ew_spmm_backward(context, graph_of(context, &edges), &args));
    EXPECT_VALUES(grad, 1, 1, 2, 2);

    /* The loser's infinite weight must not turn its zero into a NaN. */
    edges = edges_of(3, 3, VALUES(0, 2), VALUES(1, 1));
    const ew_graph *graph = graph_of(context, &edges);
    array *out = array_new(context, EW_F32, DENSE, SHAPE(3));
    array *arg = array_new(context, EW_I64, DENSE, SHAPE(3));
    grad = array_new(context, EW_F32, DENSE, SHAPE(3));
    ones = ones_like(context, grad);
    args = (ew_spmm_backward_args){sizeof args,
                                   &array_of(context, EW_F32, VALUES(-4, 8, 8))->tensor,
                                   &array_of(context, EW_F32, VALUES(1, -INFINITY))->tensor,
                                   &arg->tensor,
                                   &ones,
                                   &grad->tensor,
                                   .reduce = EW_REDUCE_MAX};
    OK(ew_spmm(context, graph,
               &(ew_spmm_args){sizeof(ew_spmm_args), args.x, args.edge_data, &out->tensor, args.arg,
                               EW_REDUCE_MAX}));
    OK(ew_spmm_backward(context, graph, &args));
    EXPECT_VALUES(out, 0, -4, 0);
    EXPECT_VALUES(arg, -1, 0, -1);
    EXPECT_VALUES(grad, 1, 0, 0);
}
END_TEST

START_TEST(refuses_operands_that_do_not_combine)
{
    ew_context *context = plain_context();
    const edge_set edges = edges_of(2, 2, VALUES(0, 1, 1), VALUES(0, 1, 0));
    const ew_graph *graph = graph_of(context, &edges);
    const ew_tensor *x = &array_new(context, EW_F32, DENSE, SHAPE(2, 4, 5))->tensor;
    const ew_tensor *out = &array_new(context, EW_F32, DENSE, SHAPE(2, 4, 5))->tensor;
    const ew_tensor *heads = &array_new(context, EW_F32, DENSE, SHAPE(3, 4))->tensor;
    const ew_tensor *other = &array_new(context, EW_F32, DENSE, SHAPE(3, 2, 5))->tensor;
    FAILS(ew_spmm(context, graph, &(ew_spmm_args){sizeof(ew_spmm_args), x, heads, out}),
          EW_ERROR_ARGUMENT, "view edge_data as [3, 4, 1]");
    FAILS(ew_spmm(context, graph, &(ew_spmm_args){sizeof(ew_spmm_args), x, other, out}),
          EW_ERROR_ARGUMENT, "differ on axis 1");
    FAILS(ew_spmm(context, graph,
                  &(ew_spmm_args){sizeof(ew_spmm_args), x, NULL, out, .op = EW_OP_DOT}),
          EW_ERROR_ARGUMENT, "op is 5");
    FAILS(
        ew_spmm(context, graph,
                &(ew_spmm_args){sizeof(ew_spmm_args), x, NULL, out, .reduce = EW_REDUCE_LOGSUMEXP}),
        EW_ERROR_ARGUMENT, "reduce is 4");
    FAILS(ew_sddmm(context, graph,
                   &(ew_sddmm_args){sizeof(ew_sddmm_args), x, .out = heads, .op = EW_OP_DOT}),
          EW_ERROR_ARGUMENT, "takes two");
    FAILS(ew_sddmm(context, graph,
                   &(ew_sddmm_args){sizeof(ew_sddmm_args), x, x, .out = heads, .op = EW_OP_COPY}),
          EW_ERROR_ARGUMENT, "takes one");
    FAILS(ew_sddmm(context, graph, &(ew_sddmm_args){sizeof(ew_sddmm_args), x, x, other, heads}),
          EW_ERROR_ARGUMENT, "at most two");
    FAILS(ew_spmm_backward(context, graph,
                           &(ew_spmm_backward_args){sizeof(ew_spmm_backward_args), x, .grad_out = x,
                                                    .reduce = EW_REDUCE_MAX}),
          EW_ERROR_ARGUMENT, "arg is NULL");
    FAILS(ew_spmm_backward(context, graph,
                           &(ew_spmm_backward_args){sizeof(ew_spmm_backward_args), x, .grad_out = x,
                                                    .grad_edge_data = heads}),
          EW_ERROR_ARGUMENT, "edge_data is NULL");
}
END_TEST

const test_entry message_tests[] = {
    {&matches_the_reference_on_every_case, strategy_count, strategy_name},
    {&matches_the_reference_for_every_op, shape_count, NULL},
    {&gradients_of_weighted_rows_match_the_reference, strategy_count, strategy_name},
    {&gradients_match_finite_differences, shape_count, NULL},
    {&dot_is_right_on_the_last_device, NULL, NULL},
    {&gradient_of_one_edge_among_many_nodes_is_not_dense, NULL, NULL},
    {&gradients_follow_strides_and_skip_empty_rows_and_losers, NULL, NULL},
    {&refuses_operands_that_do_not_combine, NULL, NULL},
    {0},
};
