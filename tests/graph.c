#include "support/cases.h"

#include <inttypes.h>

/* On the device or on the host, in either index type and any arrangement. */
static array *any_output(ew_context *context, ew_context *host, int64_t length)
{
    ew_context *side = random_below(4) ? context : host;
    const ew_dtype dtype = PICK(index_dtypes);
    return array_new(side, dtype, (arrangement)random_below(WRITABLE_ARRANGEMENTS), SHAPE(length));
}

static array *any_input(ew_context *context, ew_context *host, int64_t length,
                        const int64_t *indices)
{
    array *a = any_output(context, host, length);
    for (int64_t i = 0; i < length; i++)
        a->values[i] = (double)indices[i];
    return array_upload(a);
}

static void expect_coo(ew_context *context, const ew_graph *graph, const edge_set *edges)
{
    ew_context *host = cpu_context();
    ck_assert(ew_graph_num_src(graph) == edges->num_src &&
              ew_graph_num_dst(graph) == edges->num_dst &&
              ew_graph_num_edges(graph) == edges->count);
    array *src = any_output(context, host, edges->count);
    array *dst = any_output(context, host, edges->count);
    OK(ew_graph_to_coo(context, graph, &src->tensor, &dst->tensor));
    array_download(src);
    array_download(dst);
    for (int64_t e = 0; e < edges->count; e++) {
        const bool padding = edges->src[e] < 0 || edges->dst[e] < 0;
        REQUIRE(src->values[e] == (padding ? -1 : edges->src[e]) &&
                    dst->values[e] == (padding ? -1 : edges->dst[e]),
                "edge %" PRId64 " came back as %g > %g", e, src->values[e], dst->values[e]);
    }
}

/* Checks CSR and in-degrees, or CSC and out-degrees, and builds a graph from that format again. */
static void expect_compressed(ew_context *context, const ew_graph *graph, const edge_set *given,
                              bool by_source)
{
    ew_context *host = cpu_context();
    const edge_set edges = by_source ? reversed(*given) : *given;
    array *outputs[] = {any_output(context, host, edges.num_dst + 1), NULL, NULL, NULL};
    double *wanted[4];
    for (int i = 0; i < 4; i++) {
        outputs[i] =
            i ? any_output(context, host, i < 3 ? edges.count : edges.num_dst) : outputs[i];
        wanted[i] = test_memory(outputs[i]->count, sizeof(double));
    }
    reference_csr(&edges, wanted[0], wanted[1], wanted[2]);
    for (int64_t row = 0; row < edges.num_dst; row++)
        wanted[3][row] = wanted[0][row + 1] - wanted[0][row];
    OK((by_source ? ew_graph_to_csc : ew_graph_to_csr)(context, graph, &outputs[0]->tensor,
                                                       &outputs[1]->tensor, &outputs[2]->tensor));
    OK((by_source ? ew_graph_out_degrees : ew_graph_in_degrees)(context, graph,
                                                                &outputs[3]->tensor));
    for (int i = 0; i < 4; i++)
        EXPECT_EQUAL(outputs[i], wanted[i]);

    edge_set sorted = {edges.num_src, edges.num_dst, (int64_t)wanted[0][edges.num_dst],
                       test_memory(edges.count, 8), test_memory(edges.count, 8)};
    for (int64_t e = 0; e < sorted.count; e++) {
        sorted.src[e] = edges.src[(int64_t)wanted[2][e]];
        sorted.dst[e] = edges.dst[(int64_t)wanted[2][e]];
    }
    sorted = by_source ? reversed(sorted) : sorted;
    outputs[1]->tensor.shape[0] = sorted.count;
    ew_graph_args args = {sizeof args, given->num_src, given->num_dst,
                          .offsets = &outputs[0]->tensor};
    *(by_source ? &args.dst : &args.src) = &outputs[1]->tensor;
    ew_graph *again = NULL;
    OK((by_source ? ew_graph_from_csc : ew_graph_from_csr)(context, &args, &again));
    expect_coo(context, own_graph(again), &sorted);
}

static void check_all_formats(ew_context *context, const edge_set *edges)
{
    const int scope = scope_open();
    ew_context *host = cpu_context();
    const array *src = any_input(context, host, edges->count, edges->src);
    const array *dst = any_input(context, host, edges->count, edges->dst);
    const ew_graph_args args = {sizeof args,  edges->num_src, edges->num_dst, &src->tensor,
                                &dst->tensor, NULL,           &(int64_t){-1}};
    ew_graph *graph = NULL;
    OK(ew_graph_from_coo(context, &args, &graph));
    own_graph(graph);
    array_poison(src);
    array_poison(dst);
    const edge_set backwards = reversed(*edges);
    expect_coo(context, graph, edges);
    expect_coo(context, transpose_of(graph), &backwards);
    expect_compressed(context, graph, edges, false);
    expect_compressed(context, graph, edges, true);
    expect_compressed(context, transpose_of(graph), &backwards, false);
    OK(ew_synchronize(context));
    scope_close(scope);
}

START_TEST(round_trips_through_every_format)
{
    const edge_set edges = graph_case(_i);
    for (int variant = 0; variant < 3; variant++) {
        ew_context *context = exact_context(&(ew_tuning){.wide_edge_ids = variant == 1});
        OK(ew_context_set_check(context, variant == 2 ? EW_CHECK_DEFERRED : EW_CHECK_IMMEDIATE));
        check_all_formats(context, &edges);
    }
}
END_TEST

START_TEST(round_trips_random_graphs)
{
    ew_context *context = plain_context();
    for (int i = 0; i < 6; i++) {
        const edge_set edges = random_edges(tested.small_tier ? 2000 : 200000);
        OK(ew_context_set_threads(context, 1 + i));
        check_all_formats(context, &edges);
    }
}
END_TEST

START_TEST(sorts_ids_of_more_than_22_bits)
{
    SKIP_IF(tested.small_tier, "too large for the small tier");
    const edge_set edges =
        edges_of(3, 5000000, VALUES(0, 1, 2, 0, 1), VALUES(4999999, 4194304, 5, 4999999, 0));
    expect_compressed(plain_context(), graph_of(plain_context(), &edges), &edges, false);
}
END_TEST

START_TEST(sorted_input_needs_no_permutation)
{
    enum { COUNT = 4096 };
    ew_context *context = exact_context(&(ew_tuning){.one_launch = 1});
    const edge_set edges = {2, 2, COUNT, test_memory(COUNT, 8), test_memory(COUNT, 8)};
    edges.dst[COUNT - 1] = 1;
    const int64_t sorted = ew_graph_bytes(graph_of(context, &edges));
    edges.dst[0] = 1;
    const ew_graph *unsorted = graph_of(context, &edges);
    ck_assert_int_eq(ew_graph_bytes(unsorted), sorted + INT64_C(4) * COUNT);
    OK(ew_graph_prepare(context, unsorted, NULL));
    ck_assert_int_ge(ew_graph_bytes(unsorted), 2 * sorted);
}
END_TEST

START_TEST(names_the_first_bad_index)
{
    ew_context *context = plain_context();
    array *dst = array_new(context, EW_I64, DENSE, SHAPE(100000));
    const array *src = array_upload(array_new(context, EW_I32, DENSE, SHAPE(100000)));
    dst->values[40017] = 3;
    dst->values[40018] = dst->values[99999] = -5;
    ew_graph_args args = {sizeof args, 3, -1, &src->tensor, &array_upload(dst)->tensor, NULL, NULL};
    ew_graph *graph = NULL;
    FAILS(ew_graph_from_coo(context, &args, &graph), EW_ERROR_INDEX,
          "graph_from_coo: dst[40017] is 3, but num_dst is 3 (indices 0 to 2)");
    args.ignore_index = &(int64_t){3};
    FAILS(ew_graph_from_coo(context, &args, &graph), EW_ERROR_INDEX, "dst[40018] is -5");
    args.num_src = 0;
    FAILS(ew_graph_from_coo(context, &args, &graph), EW_ERROR_INDEX,
          "src[0] is 0, but num_src is 0");
    args.num_src = INT64_C(1) << 31;
    FAILS(ew_graph_from_coo(context, &args, &graph), EW_ERROR_ARGUMENT, "num_src is 2147483648");
    args.num_src = 3;
    FAILS(ew_graph_from_csr(context, &args, &graph), EW_ERROR_ARGUMENT, "dst is given");
    dst->tensor.shape[0] = 5;
    FAILS(ew_graph_from_coo(context, &args, &graph), EW_ERROR_ARGUMENT,
          "dst has 5 elements, but needs 100000");
    ck_assert_ptr_null(graph);
}
END_TEST

START_TEST(says_what_is_wrong_with_offsets)
{
    static const struct {
        double offsets[3];
        const char *message;
    } cases[] = {
        {{1, 2, 3}, "offsets[0] is 1, but offsets must start at 0"},
        {{0, 2, 1}, "offsets[2] is 1, but the one before is 2"},
        {{0, 4, 3}, "offsets[1] is 4, but the number of edges is 3"},
        {{0, 1, 2}, "offsets[2] is 2, but the last offset must be the number of edges, 3"},
    };
    ew_context *context = plain_context();
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const ew_graph_args args = {
            sizeof args, 2, 2, &array_of(context, EW_I32, VALUES(0, 1, 0))->tensor,
            .offsets = &array_of(context, EW_I64, 3, cases[i].offsets)->tensor};
        ew_graph *graph = NULL;
        FAILS(ew_graph_from_csr(context, &args, &graph), EW_ERROR_INDEX, cases[i].message);
    }
}
END_TEST

START_TEST(deferred_checks_turn_bad_edges_into_padding)
{
    ew_context *context = test_context((ew_context_args){.check = EW_CHECK_DEFERRED});
    ew_graph_args args = {sizeof args, 2, 2, &array_of(context, EW_I32, VALUES(0, 9, 1))->tensor,
                          .offsets = &array_of(context, EW_I64, VALUES(0, 2, 3))->tensor};
    ew_graph *graph = NULL;
    OK(ew_graph_from_csr(context, &args, &graph));
    edge_set edges = edges_of(2, 2, VALUES(0, -1, 1), VALUES(0, -1, 1));
    expect_compressed(context, own_graph(graph), &edges, false);
    FAILS(ew_synchronize(context), EW_ERROR_INDEX, "synchronize: graph_from_csr: src[1] is 9");

    args.offsets = &array_of(context, EW_I64, VALUES(0, 7, 3))->tensor;
    args.num_src = 10;
    OK(ew_graph_from_csr(context, &args, &graph));
    edges = edges_of(10, 2, VALUES(-1, -1, -1), VALUES(-1, -1, -1));
    expect_coo(context, own_graph(graph), &edges);
    FAILS(ew_synchronize(context), EW_ERROR_INDEX, "offsets[1] is 7");
}
END_TEST

const test_entry graph_tests[] = {
    {&round_trips_through_every_format, graph_case_count, graph_case_name},
    {&round_trips_random_graphs, NULL, NULL},
    {&sorts_ids_of_more_than_22_bits, NULL, NULL},
    {&sorted_input_needs_no_permutation, NULL, NULL},
    {&names_the_first_bad_index, NULL, NULL},
    {&says_what_is_wrong_with_offsets, NULL, NULL},
    {&deferred_checks_turn_bad_edges_into_padding, NULL, NULL},
    {0},
};
