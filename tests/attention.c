/* GAT, GATv2 and dot attention. */
#include "support/cases.h"
#include "support/slopes.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { VALS, KEYS, QUERIES, ATT, BIAS, ROLES };
enum { KINDS = 3 };

typedef struct problem {
    ew_context *context;
    const edge_set *edges;
    ew_graph *graph;
    reference_attention_inputs settings;
    array *in[ROLES], *grads[ROLES];
    array *out, *log_sums, *weights, *grad_out, *grad_weights, *offset;
} problem;

static const ew_tensor *tensor_of(const array *a)
{
    return a ? &a->tensor : NULL;
}

static const double *values_of(const array *a)
{
    return a ? a->values : NULL;
}

static ew_dtype real_of(ew_dtype dtype)
{
    return dtype == EW_F64 ? EW_F64 : EW_F32;
}

/* With `awkward`, arrays are laid out at random, and scalars may be f32 beside halves. */
static problem make_problem(ew_context *context, const edge_set *edges,
                            reference_attention_inputs s, ew_dtype dtype, bool awkward)
{
    s.key_width = s.kind == REFERENCE_GAT   ? 1
                  : s.kind == REFERENCE_DOT ? s.key_width
                                            : s.value_width;
    problem p = {context, edges, graph_of(context, edges), s};
    const int64_t shapes[ROLES][3] = {{edges->num_src, s.heads, s.value_width},
                                      {edges->num_src, s.heads, s.key_width},
                                      {edges->num_dst, s.heads, s.key_width},
                                      {s.heads, s.key_width},
                                      {edges->count, s.heads}};
#define ARRAY(dtype, ...)                                                                         \
    array_new(context, dtype, awkward ? (arrangement)random_below(WRITABLE_ARRANGEMENTS) : DENSE, \
              __VA_ARGS__)
    for (int role = 0; role < ROLES; role++) {
        const int32_t ndim = role >= ATT || (role != VALS && s.kind == REFERENCE_GAT) ? 2 : 3;
        const ew_dtype own = ndim == 2 && random_below(2) ? real_of(dtype) : dtype;
        if (role == (s.kind == REFERENCE_GATV2 ? KEYS : ATT))
            continue;
        p.in[role] = array_randomize(ARRAY(own, ndim, shapes[role]), SMOOTH);
        p.grads[role] = ARRAY(own, ndim, shapes[role]);
    }
    p.out = ARRAY(dtype, SHAPE(edges->num_dst, s.heads, s.value_width));
    p.grad_out = array_randomize(ARRAY(dtype, 3, p.out->tensor.shape), SMOOTH);
    p.log_sums = ARRAY(real_of(dtype), SHAPE(edges->num_dst, s.heads, 2));
    p.weights = ARRAY(dtype, 2, shapes[BIAS]);
    p.grad_weights = array_randomize(ARRAY(dtype, 2, shapes[BIAS]), SMOOTH);
#undef ARRAY
    describe("kind %d, %" PRId64 " edges, %" PRId64 " heads of %" PRId64 " and %" PRId64 ", %s",
             s.kind, edges->count, s.heads, s.key_width, s.value_width, ew_dtype_name(dtype));
    return p;
}

#define FORWARD_ARGS(type, a, b, c)                                                             \
    {sizeof(type),           tensor_of(p->in[a]),  tensor_of(p->in[b]), tensor_of(p->in[c]),    \
     tensor_of(p->in[BIAS]), tensor_of(p->offset), &p->out->tensor,     tensor_of(p->log_sums), \
     tensor_of(p->weights),  p->settings.factor,   p->settings.dropout, p->settings.seed}
#define BACKWARD_ARGS(type, forward, a, b, c)                   \
    &(type){sizeof(type),           forward,                    \
            &p->grad_out->tensor,   tensor_of(p->grad_weights), \
            tensor_of(p->grads[a]), tensor_of(p->grads[b]),     \
            tensor_of(p->grads[c]), tensor_of(p->grads[BIAS])}

static ew_status run(const problem *p, bool backward)
{
    const ew_gat_args gat = FORWARD_ARGS(ew_gat_args, VALS, KEYS, QUERIES);
    const ew_gatv2_args v2 = FORWARD_ARGS(ew_gatv2_args, VALS, QUERIES, ATT);
    const ew_dot_attention_args dot = FORWARD_ARGS(ew_dot_attention_args, QUERIES, KEYS, VALS);
    switch (p->settings.kind) {
    case REFERENCE_GAT:
        return backward
                   ? ew_gat_backward(p->context, p->graph,
                                     BACKWARD_ARGS(ew_gat_backward_args, &gat, VALS, KEYS, QUERIES))
                   : ew_gat(p->context, p->graph, &gat);
    case REFERENCE_GATV2:
        return backward ? ew_gatv2_backward(
                              p->context, p->graph,
                              BACKWARD_ARGS(ew_gatv2_backward_args, &v2, VALS, QUERIES, ATT))
                        : ew_gatv2(p->context, p->graph, &v2);
    default:
        return backward ? ew_dot_attention_backward(p->context, p->graph,
                                                    BACKWARD_ARGS(ew_dot_attention_backward_args,
                                                                  &dot, QUERIES, KEYS, VALS))
                        : ew_dot_attention(p->context, p->graph, &dot);
    }
}

static void forward(const void *job)
{
    OK(run(job, false));
}

static reference_result room_for(const array *a)
{
    return result_room(a->count);
}

static void expect_result(array *a, const reference_result *wanted)
{
    if (a)
        EXPECT_CLOSE(a, wanted->values, wanted->slack);
}

/* Leaves out what `choices` has a bit for: the options, and then the gradients. */
static void check(problem p, int64_t choices)
{
    const array *keys = p.in[KEYS] ? p.in[KEYS] : p.in[VALS];
    const reference_attention_results wanted = {
        room_for(p.out),         room_for(p.weights),
        room_for(p.in[VALS]),    room_for(keys),
        room_for(p.in[QUERIES]), result_room(p.settings.heads * p.settings.key_width),
        room_for(p.weights)};
    p.in[BIAS] = choices & 1 ? NULL : p.in[BIAS];
    p.weights = choices & 2 ? NULL : p.weights;
    p.grad_weights = choices & 6 || p.edges->count > 1000 ? NULL : p.grad_weights;
    for (int role = 0; role < ROLES; role++)
        p.grads[role] = choices & 8 << role || !p.in[role] ? NULL : p.grads[role];
    OK(run(&p, false));
    OK(run(&p, true));
    reference_attention_inputs in = p.settings;
    in.values = p.in[VALS]->values;
    in.keys = keys->values;
    in.queries = p.in[QUERIES]->values;
    in.att = values_of(p.in[ATT]);
    in.bias = values_of(p.in[BIAS]);
    in.out = array_download(p.out);
    in.weights = p.weights ? array_download(p.weights) : NULL;
    in.grad_out = p.grad_out->values;
    in.grad_weights = values_of(p.grad_weights);
    reference_attention(p.edges, &in, real_of(p.out->tensor.dtype), &wanted);
    expect_result(p.out, &wanted.out);
    expect_result(p.weights, &wanted.weights);
    expect_result(p.grads[VALS], &wanted.grad_values);
    expect_result(p.grads[KEYS], &wanted.grad_keys);
    expect_result(p.grads[QUERIES], &wanted.grad_queries);
    expect_result(p.grads[ATT], &wanted.grad_att);
    expect_result(p.grads[BIAS], &wanted.grad_bias);
}

/* Masks a fifth of the edges, and all those of one destination. */
static void mask(const problem *p)
{
    array *bias = p->in[BIAS];
    for (int64_t i = 0; i < bias->count; i++)
        if (random_below(5) == 0 || p->edges->dst[i / p->settings.heads] == 1)
            bias->values[i] = -INFINITY;
    array_upload(bias);
}

static void check_random(ew_context *context, const edge_set *edges, int kind, ew_dtype dtype,
                         int64_t heads, int64_t width)
{
    static const double factors[] = {0.2, 0, -0.5, 0.125};
    static const double dropouts[] = {0, 0, 0.6, 0.1};
    const int scope = scope_open();
    reference_attention_inputs s = {kind, heads, width, width};
    s.key_width = random_below(2) ? width : 8 * random_below(4) + random_below(2) * random_below(8);
    s.factor = PICK(factors);
    s.dropout = PICK(dropouts);
    s.seed = (uint64_t)random_below(INT32_MAX) << 33;
    const problem p = make_problem(context, edges, s, dtype, random_below(3) == 0);
    mask(&p);
    check(p, random_below(8) | (random_below(3) ? 0 : random_below(32) << 3));
    scope_close(scope);
}

START_TEST(matches_the_reference)
{
    static const int64_t shapes[][2] = {{1, 7}, {8, 8}, {3, 41}, {4, 32}, {2, 64}, {11, 1},
                                        {2, 0}, {0, 4}, {5, 16}, {1, 2},  {2, 24}};
    const ew_tuning *tuning = strategy(_i);
    SKIP_IF(!tuning, "this processor lacks the instructions");
    ew_context *context = exact_context(tuning);
    for (int round = 0; round < (tested.small_tier ? 12 : 132); round++) {
        const edge_set edges = random_edges(tested.small_tier ? 80 : 900);
        const int64_t *shape = shapes[(round + _i) % COUNT_OF(shapes)];
        check_random(context, &edges, round % KINDS, float_dtypes[round % 4], shape[0], shape[1]);
    }
}
END_TEST

START_TEST(every_graph)
{
    const edge_set edges[] = {graph_case(_i), reversed(graph_case(_i))};
    for (int i = 0; i < 2 * KINDS; i += 1 + tested.small_tier * 2)
        check_random(plain_context(), &edges[i % 2], (i + _i) % KINDS, EW_F32, 2, 8);
}
END_TEST

START_TEST(heads_wider_than_a_warp_or_the_sums)
{
    const edge_set edges = small_edges();
    ew_context *context = exact_context(&(ew_tuning){.piece_edges = 8});
    check_random(context, &edges, _i, EW_F32, 2, tested.small_tier ? 264 : 2056);
    check_random(context, &edges, _i, EW_BF16, 1, tested.small_tier ? 261 : 2101);
}
END_TEST

static problem plain_problem(const edge_set *edges, int kind, ew_dtype dtype, double dropout)
{
    return make_problem(plain_context(), edges,
                        (reference_attention_inputs){kind, 2, 4, 4, 0.2, dropout, 7}, dtype, false);
}

START_TEST(gradients_match_finite_differences)
{
    const edge_set edges = small_edges();
    problem p = plain_problem(&edges, _i, EW_F64, 0.3);
    array *const grad_weights = p.grad_weights;
    p.grad_weights = NULL;
    for (int of_weights = 0; of_weights < 2; of_weights++) {
        for (int role = 0; role < ROLES; role++) {
            if (!p.in[role])
                continue;
            OK(run(&p, false));
            OK(run(&p, true));
            expect_slopes(forward, &p, p.in[role], of_weights ? p.weights : p.out,
                          of_weights ? grad_weights : p.grad_out, p.grads[role]);
        }
        memset(p.grad_out->values, 0, (size_t)p.grad_out->count * sizeof(double));
        array_upload(p.grad_out);
        p.grad_weights = grad_weights;
    }
}
END_TEST

/* Each destination has two edges, whose scores are their biases. A log-sum-exp in one float would
 * give the second destination weights of 1 in the backward pass. */
START_TEST(extreme_scores)
{
    const edge_set edges =
        edges_of(10, 6, VALUES(0, 1, 2, 3, 4, 5, 6, 7, 8, 9), VALUES(0, 0, 1, 1, 2, 2, 3, 3, 4, 4));
    problem p = make_problem(plain_context(), &edges,
                             (reference_attention_inputs){_i, 1, 1, 1, 0.5}, EW_F32, false);
    for (int role = 0; role < BIAS; role++)
        for (int64_t i = 0; p.in[role] && i < p.in[role]->count; i++) {
            p.in[role]->values[i] = role == VALS ? (double)i : 0;
            array_upload(p.in[role]);
        }
    p.in[BIAS] =
        matrix_of(p.context, EW_F32, 1,
                  VALUES(1e30, -1e30, -3e38, -3e38, -INFINITY, -INFINITY, NAN, 0, INFINITY, 0));
    for (int64_t i = 0; i < p.grad_out->count; i++)
        p.grad_out->values[i] = 1;
    array_upload(p.grad_out);
    p.grad_weights = NULL;
    OK(run(&p, false));
    OK(run(&p, true));
    EXPECT_VALUES(p.out, 0, 2.5, 0, NAN, NAN, 0);
    EXPECT_VALUES(p.weights, 1, 0, 0.5, 0.5, 0, 0, NAN, NAN, NAN, NAN);
    const double *grad = array_download(p.grads[VALS]);
    REQUIRE(grad[0] == 1 && grad[1] == 0 && grad[4] == 0 && grad[5] == 0, "%g %g %g %g", grad[0],
            grad[1], grad[4], grad[5]);
    REQUIRE(fabs(grad[2] - 0.5) < 1e-6 && isnan(grad[7]) && isnan(grad[9]), "%g %g %g", grad[2],
            grad[7], grad[9]);
}
END_TEST

/* Of the elements that two masks both drop. */
static void expect_share(const double *a, const double *b, int64_t count, double wanted)
{
    double both = 0;
    for (int64_t i = 0; i < count; i++)
        both += a[i] == 0 && b[i] == 0;
    REQUIRE(fabs(both / (double)count - wanted) < 5 * sqrt(wanted * (1 - wanted) / (double)count),
            "%g of the edges are dropped, not %g", both / (double)count, wanted);
}

START_TEST(dropout_is_independent_between_edges_heads_and_seeds)
{
    const int64_t count = tested.small_tier ? 1500 : 100000;
    const edge_set edges = {1, 50, count, test_memory(count, 8), test_memory(count, 8)};
    for (int64_t e = 0; e < count; e++)
        edges.dst[e] = e % 50;
    problem p = plain_problem(&edges, REFERENCE_GAT, EW_F32, 0.25);
    OK(run(&p, false));
    const size_t bytes = (size_t)p.weights->count * sizeof(double);
    const double *first = memcpy(test_memory(1, bytes), array_download(p.weights), bytes);
    expect_share(first, first, 2 * count, 0.25);
    expect_share(first, first + 1, 2 * count - 1, 0.0625);
    expect_share(first, first + 2, 2 * count - 2, 0.0625);
    p.offset = array_of(p.context, EW_I64, VALUES(1));
    OK(run(&p, false));
    expect_share(first, array_download(p.weights), 2 * count, 0.0625);
    p.settings.seed--;
    OK(run(&p, false));
    EXPECT_EQUAL(p.weights, first);
    p.settings.dropout = 1;
    OK(run(&p, false));
    EXPECT_EQUAL(p.weights, test_memory(1, bytes));
    EXPECT_EQUAL(p.out, test_memory(1, bytes));
}
END_TEST

START_TEST(same_bits_at_any_thread_count)
{
    const edge_set edges = graph_case(graph_case_count() - 1 - 3 * tested.small_tier);
    const problem p = plain_problem(&edges, _i, EW_F32, 0.5);
    array *const outputs[] = {p.out, p.grads[VALS], p.grads[QUERIES], p.grads[BIAS]};
    double *first[COUNT_OF(outputs)] = {NULL};
    for (int32_t threads = 1; threads < 8; threads += threads * threads) {
        OK(ew_context_set_threads(p.context, threads));
        OK(run(&p, false));
        OK(run(&p, true));
        for (int i = 0; i < COUNT_OF(outputs); i++) {
            const size_t bytes = (size_t)outputs[i]->count * sizeof(double);
            if (!first[i])
                first[i] = memcpy(test_memory(1, bytes), array_download(outputs[i]), bytes);
            EXPECT_EQUAL(outputs[i], first[i]);
        }
    }
}
END_TEST

START_TEST(bad_options_are_named)
{
    const edge_set edges = small_edges();
    const problem good = plain_problem(&edges, _i, EW_F32, 0);
    problem p = good;
    p.settings.dropout = 1.5;
    FAILS(run(&p, false), EW_ERROR_ARGUMENT, "dropout is 1.5");
    p.settings.dropout = NAN;
    FAILS(run(&p, true), EW_ERROR_ARGUMENT, "dropout is");
    p = good;
    p.settings.factor = INFINITY;
    FAILS(run(&p, false), EW_ERROR_ARGUMENT, _i == REFERENCE_DOT ? "scale" : "negative_slope");
    p = good;
    p.weights = NULL;
    FAILS(run(&p, true), EW_ERROR_ARGUMENT, "weights", "NULL");
    p = good;
    p.in[BIAS] = NULL;
    FAILS(run(&p, true), EW_ERROR_ARGUMENT, "grad_edge_bias");
    p = good;
    p.offset = array_of(p.context, EW_I32, VALUES(1));
    FAILS(run(&p, false), EW_ERROR_ARGUMENT, "rng_offset");
    FAILS(ew_gat_backward(p.context, p.graph, &(ew_gat_backward_args)EW_GAT_BACKWARD_ARGS_INIT),
          EW_ERROR_ARGUMENT, "forward");
}
END_TEST

static int kind_count(void)
{
    return KINDS;
}

const test_entry attention_tests[] = {
    {&matches_the_reference, strategy_count, strategy_name},
    {&every_graph, graph_case_count, graph_case_name},
    {&heads_wider_than_a_warp_or_the_sums, kind_count, NULL},
    {&gradients_match_finite_differences, kind_count, NULL},
    {&extreme_scores, kind_count, NULL},
    {&dropout_is_independent_between_edges_heads_and_seeds, NULL, NULL},
    {&same_bits_at_any_thread_count, kind_count, NULL},
    {&bad_options_are_named, kind_count, NULL},
    {0},
};
