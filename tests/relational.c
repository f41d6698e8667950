/* Typed graphs and the relational convolution. */
#include "support/groups.h"
#include "support/slopes.h"
#include "support/streams.h"

#include <inttypes.h>
#include <string.h>

typedef struct problem {
    ew_context *context;
    edge_set edges;
    int64_t *types;
    ew_graph *graph;
    ew_reduce reduce;
    int64_t blocks, depth, width; /* no blocks for a full weight */
    array *x, *weight, *edge_data, *out, *upstream, *grad_x, *grad_weight, *grad_edge_data;
} problem;

/* Padding has any type. */
static problem typed_problem(ew_context *context, edge_set edges, int64_t types, bool transposed)
{
    problem p = {context, transposed ? reversed(edges) : edges, test_memory(edges.count, 8)};
    for (int64_t e = 0; e < edges.count; e++)
        p.types[e] =
            edges.src[e] < 0 || edges.dst[e] < 0 ? -7 : random_below(1 + random_below(types));
    p.graph = graph_of(context, &edges);
    const bool turns_first = transposed && random_below(2);
    p.graph = with_types(context, turns_first ? transpose_of(p.graph) : p.graph, p.types, types);
    p.graph = transposed && !turns_first ? transpose_of(p.graph) : p.graph;
    return p;
}

static void add_values(problem *p, ew_dtype dtype, ew_dtype edge_dtype)
{
    ew_context *context = p->context;
    const int64_t blocks = p->blocks ? p->blocks : 1;
    const int64_t types = ew_graph_num_types(p->graph);
    const int32_t ndim = p->blocks ? 4 : 3;
    const int64_t *shape = p->blocks ? (int64_t[]){types, blocks, p->depth, p->width}
                                     : (int64_t[]){types, p->depth, p->width};
    p->x =
        array_randomize(random_rows(context, dtype, p->edges.num_src, blocks * p->depth), SMOOTH);
    p->weight = array_randomize(random_array(context, dtype, ndim, shape), SMOOTH);
    p->upstream =
        array_randomize(random_rows(context, dtype, p->edges.num_dst, blocks * p->width), SMOOTH);
    p->out = random_rows(context, dtype, p->edges.num_dst, blocks * p->width);
    p->grad_x = random_rows(context, dtype, p->edges.num_src, blocks * p->depth);
    p->grad_weight = random_array(context, dtype, ndim, shape);
    if (edge_dtype) {
        p->edge_data =
            array_randomize(random_array(context, edge_dtype, 1, &p->edges.count), SMOOTH);
        p->grad_edge_data = random_array(context, edge_dtype, 1, &p->edges.count);
    }
    describe("%" PRId64 " edges, %" PRId64 " types, %" PRId64 " x %" PRId64 " x %" PRId64
             ", %s, reduce %d, edge data %d",
             p->edges.count, types, p->blocks, p->depth, p->width, ew_dtype_name(dtype),
             (int)p->reduce, (int)edge_dtype);
}

static const ew_tensor *tensor_of(const array *a)
{
    return a ? &a->tensor : NULL;
}

static void forward(const void *job)
{
    const problem *p = job;
    const ew_relational_conv_args args = {sizeof args,        &p->x->tensor,
                                          &p->weight->tensor, tensor_of(p->edge_data),
                                          &p->out->tensor,    p->reduce};
    OK(ew_relational_conv(p->context, p->graph, &args));
}

static void backward(const problem *p)
{
    const ew_relational_conv_backward_args args = {sizeof args,
                                                   &p->x->tensor,
                                                   &p->weight->tensor,
                                                   tensor_of(p->edge_data),
                                                   &p->upstream->tensor,
                                                   tensor_of(p->grad_x),
                                                   tensor_of(p->grad_weight),
                                                   tensor_of(p->grad_edge_data),
                                                   p->reduce};
    OK(ew_relational_conv_backward(p->context, p->graph, &args));
}

static const double *shares_of(const problem *p)
{
    const int64_t types = ew_graph_num_types(p->graph);
    double *counts = test_memory(p->edges.num_dst * types, sizeof *counts);
    double *shares = test_memory(p->edges.count, sizeof *shares);
    for (int pass = 0; pass < 2; pass++)
        for (int64_t e = 0; e < p->edges.count; e++)
            if (p->edges.src[e] >= 0 && p->edges.dst[e] >= 0) {
                double *count = &counts[p->edges.dst[e] * types + p->types[e]];
                *count += !pass;
                shares[e] = 1 / *count;
            }
    return shares;
}

static void expect_results(const problem *p)
{
    const reference_typed_inputs in = {p->types,
                                       p->x->values,
                                       p->weight->values,
                                       p->upstream->values,
                                       p->reduce == EW_REDUCE_MEAN ? shares_of(p) : NULL,
                                       p->edge_data ? p->edge_data->values : NULL,
                                       p->blocks ? p->blocks : 1,
                                       p->depth,
                                       p->width};
    const reference_typed_results wanted = {result_room(p->out->count), result_room(p->x->count),
                                            result_room(p->weight->count),
                                            result_room(p->edges.count)};
    reference_typed(&p->edges, &in, &wanted);
    forward(p);
    backward(p);
    expect_sums(p->out, &wanted.out, 0);
    if (p->grad_x)
        expect_sums(p->grad_x, &wanted.grad_x, 0);
    if (p->grad_weight)
        expect_sums(p->grad_weight, &wanted.grad_weight, 0);
    if (p->grad_edge_data)
        expect_sums(p->grad_edge_data, &wanted.grad_edge_data, 0);
}

static void check_edges(ew_context *context, edge_set edges)
{
    static const int64_t sides[] = {0, 1, 5, 5, 8, 8, 8, 12, 16, 16, 40, 72};
    const int scope = scope_open();
    const int64_t types = 1 + random_below(tested.small_tier ? 3 : 9);
    problem p = typed_problem(context, edges, types, !random_below(3));
    const int64_t choices = COUNT_OF(sides) - (tested.small_tier || edges.count > 3000 ? 2 : 0);
    const ew_dtype dtype = PICK(float_dtypes);
    const ew_dtype edge_dtypes[] = {0, dtype, dtype == EW_F64 ? EW_F64 : EW_F32};
    p.reduce = (ew_reduce)random_below(2);
    p.blocks = random_below(2) ? 0 : 1 + random_below(3);
    p.depth = sides[random_below(choices)];
    p.width = sides[random_below(choices)];
    add_values(&p, dtype, PICK(edge_dtypes));
    p.grad_x = random_below(5) ? p.grad_x : NULL;
    p.grad_weight = random_below(5) ? p.grad_weight : NULL;
    expect_results(&p);
    scope_close(scope);
}

START_TEST(matches_the_reference)
{
    const ew_tuning *tuning = strategy(_i);
    SKIP_IF(!tuning, "this processor lacks the instructions");
    ew_context *context = exact_context(tuning);
    for (int round = 0; round < (tested.small_tier ? 4 : 30); round++)
        check_edges(context, round ? random_edges(tested.small_tier ? 120 : 900) : small_edges());
}
END_TEST

START_TEST(matches_it_on_each_kind_of_graph)
{
    for (int round = 0; round < (tested.small_tier ? 1 : 4); round++)
        check_edges(plain_context(), graph_case(_i));
}
END_TEST

/* The host does not learn how many pairs there are, so tiles cut through them. */
START_TEST(types_given_with_deferred_checks_skip_the_bad_ones)
{
    ew_context *context = context_on(NULL, EW_CHECK_DEFERRED);
    for (int round = 0; round < 4; round++) {
        ew_context_set_tuning(
            context, &(ew_tuning){.tile_rows = round < 2 ? 7 : 0, .pair_end = 1 + round % 2});
        problem p = typed_problem(context, small_edges(), 2, false);
        int64_t bad = 5;
        while (p.types[bad] < 0)
            bad++;
        p.types[bad] = 2;
        p.graph = with_types(context, p.graph, p.types, 2);
        FAILS(ew_synchronize(context), EW_ERROR_INDEX,
              test_text("edge_type[%" PRId64 "] is 2", bad), "num_types is 2");
        p.edges.dst[bad] = -1;
        p.reduce = EW_REDUCE_MEAN;
        p.depth = p.width = 4;
        add_values(&p, EW_F32, EW_F32);
        expect_results(&p);
    }
}
END_TEST

START_TEST(gradients_match_finite_differences)
{
    problem p = typed_problem(plain_context(), small_edges(), 3, false);
    p.reduce = EW_REDUCE_MEAN;
    p.blocks = p.depth = 2;
    p.width = 3;
    add_values(&p, EW_F64, EW_F64);
    backward(&p);
    expect_slopes(forward, &p, p.x, p.out, p.upstream, p.grad_x);
    expect_slopes(forward, &p, p.weight, p.out, p.upstream, p.grad_weight);
    expect_slopes(forward, &p, p.edge_data, p.out, p.upstream, p.grad_edge_data);
}
END_TEST

START_TEST(a_pair_may_sum_to_more_than_a_half_holds)
{
    for (int32_t end = 1; end <= 2; end++) {
        ew_context *context = exact_context(&(ew_tuning){.pair_end = end});
        const edge_set edges = edges_of(3, 1, VALUES(0, 1, 2), VALUES(0, 0, 0));
        problem p = {context, .graph = with_types(context, graph_of(context, &edges),
                                                  (int64_t[]){0, 0, 1}, 2)};
        p.x = matrix_of(context, EW_F16, 1, VALUES(40000, 40000, -40000));
        p.weight = array_new(context, EW_F16, DENSE, SHAPE(2, 1, 1));
        p.weight->values[0] = p.weight->values[1] = 1;
        array_upload(p.weight);
        p.out = array_new(context, EW_F16, DENSE, SHAPE(1, 1));
        forward(&p);
        EXPECT_VALUES(p.out, 40000);
    }
}
END_TEST

START_TEST(pairs_are_made_at_the_end_that_has_fewer)
{
    ew_context *context = plain_context();
    const edge_set star = {100, 100, 100, test_memory(100, 8), test_memory(100, 8)};
    for (int64_t e = 0; e < star.count; e++)
        star.src[e] = e;
    for (int transposed = 0; transposed < 2; transposed++) {
        problem p = typed_problem(context, star, 2, transposed);
        p.depth = p.width = 8;
        add_values(&p, EW_F32, 0);
        expect_results(&p);
        REQUIRE(strstr(ew_context_last_kernel(context),
                       transposed ? "transform first" : "aggregate first"),
                "%s", ew_context_last_kernel(context));
    }
}
END_TEST

START_TEST(types_are_exported_counted_and_required)
{
    ew_context *context = plain_context();
    const edge_set edges = edges_of(3, 3, VALUES(0, -1, 2), VALUES(1, 1, 0));
    const ew_graph *plain = graph_of(context, &edges);
    const ew_graph *typed = with_types(context, plain, (int64_t[]){4, 99, 0}, 5);
    array *types = array_new(context, EW_I32, DENSE, SHAPE(3));
    OK(ew_graph_edge_types(context, transpose_of(typed), &types->tensor));
    EXPECT_VALUES(types, 4, -1, 0);
    ck_assert(ew_graph_num_types(typed) == 5 && ew_graph_num_types(plain) == -1);
    const int64_t unprepared = ew_graph_bytes(typed);
    OK(ew_graph_prepare(context, typed, NULL));
    ck_assert(ew_graph_bytes(typed) - ew_graph_bytes(plain) > unprepared);
    FAILS(ew_graph_edge_types(context, plain, &types->tensor), EW_ERROR_ARGUMENT, "no edge types");
    FAILS(ew_graph_with_types(context, plain, &types->tensor, -1, &(ew_graph *){NULL}),
          EW_ERROR_ARGUMENT, "num_types is -1");
    FAILS(ew_relational_conv(
              context, typed,
              &(ew_relational_conv_args){sizeof(ew_relational_conv_args), .reduce = EW_REDUCE_MAX}),
          EW_ERROR_ARGUMENT, "sum or mean");
}
END_TEST

/* 10,240 nodes, 409,600 edges, 3 types and 10 to 256 features, with x still being written. */
START_TEST(another_stream_gives_the_same_bits)
{
    SKIP_ON_CPU();
    SKIP_IF(tested.small_tier || !tested.info->usable, "it is too large for this device");
    const edge_set edges = {10240, 10240, 409600, test_memory(409600, 8), test_memory(409600, 8)};
    for (int64_t e = 0; e < edges.count; e++) {
        edges.src[e] = random_below(edges.num_src);
        edges.dst[e] = random_below(edges.num_dst);
    }
    problem p = typed_problem(plain_context(), edges, 3, false);
    p.depth = 10;
    p.width = 256;
    add_values(&p, EW_F32, 0);
    forward(&p);
    const double *wanted =
        memcpy(test_memory(p.out->count, 8), array_download(p.out), (size_t)p.out->count * 8);
    const size_t bytes = (size_t)p.x->whole.shape[0] * 4;
    const array *kept = array_new(p.context, EW_I32, DENSE, SHAPE(p.x->whole.shape[0]));
    void *stream = test_stream();
    rig()->copy(kept->tensor.data, p.x->whole.data, bytes, NULL);
    OK(ew_synchronize(p.context));
    OK(ew_context_set_stream(p.context, stream));
    for (int pass = 0; pass < 10; pass++) {
        array_poison(p.x);
        array_poison(p.out);
        rig()->delay(stream);
        rig()->copy(p.x->whole.data, kept->tensor.data, bytes, stream);
        forward(&p);
        EXPECT_EQUAL(p.out, wanted);
    }
    OK(ew_context_set_stream(p.context, NULL));
}
END_TEST

const test_entry relational_tests[] = {
    {&matches_the_reference, strategy_count, strategy_name},
    {&matches_it_on_each_kind_of_graph, graph_case_count, graph_case_name},
    {&types_given_with_deferred_checks_skip_the_bad_ones, NULL, NULL},
    {&gradients_match_finite_differences, NULL, NULL},
    {&a_pair_may_sum_to_more_than_a_half_holds, NULL, NULL},
    {&pairs_are_made_at_the_end_that_has_fewer, NULL, NULL},
    {&types_are_exported_counted_and_required, NULL, NULL},
    {&another_stream_gives_the_same_bits, NULL, NULL},
    {0},
};
