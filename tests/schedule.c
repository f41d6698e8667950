/* Preparing a graph. Some strategies of cases.c also run every suite on prepared graphs. */
#include "support/allocators.h"
#include "support/cases.h"

#include <string.h>

enum { HEADS = 2, HEAD_WIDTH = 12, RESULTS = 13 };

/* Nine edges in ten stay in their community, and node 0 is a hub. Unless they are sorted, the
 * communities interleave. */
static edge_set planted(int64_t communities, int64_t members, int64_t degree, bool sorted)
{
    const int64_t nodes = communities * members;
    const edge_set e = {nodes + 3, nodes + 1, nodes * degree, test_memory(nodes * degree, 8),
                        test_memory(nodes * degree, 8)};
    for (int64_t i = 0; i < e.count; i++) {
        const int64_t own = random_below(communities);
        int64_t *const ends[] = {e.src + i, e.dst + i};
        for (int end = 0; end < 2; end++) {
            const int64_t community = end || random_below(10) ? own : random_below(communities);
            const int64_t member = random_below(members);
            *ends[end] = sorted ? community * members + member : member * communities + community;
        }
        e.dst[i] = i % 97 == 1 ? -1 : i % 31 == 2 ? 0 : e.dst[i];
    }
    return e;
}

static array *rows_of(ew_context *context, ew_dtype dtype, int64_t rows)
{
    return array_new(context, dtype, DENSE, SHAPE(rows, HEADS, HEAD_WIDTH));
}

/* Every kind of kernel that walks a graph, in both directions. */
static void run_all(ew_context *context, const ew_graph *graph, const edge_set *e, ew_dtype dtype,
                    array **results)
{
    random_seed(5);
    const ew_tensor *x = &array_randomize(rows_of(context, dtype, e->num_src), SMOOTH)->tensor;
    const ew_tensor *y = &array_randomize(rows_of(context, dtype, e->num_dst), SMOOTH)->tensor;
    const ew_tensor *w =
        &array_randomize(array_new(context, dtype, DENSE, SHAPE(e->count)), SMOOTH)->tensor;
    const ew_tensor *t[RESULTS];
    for (int i = 0; i < RESULTS; i++) {
        const ew_dtype real = dtype == EW_F64 ? EW_F64 : EW_F32;
        results[i] = i < 5     ? rows_of(context, dtype, e->num_dst)
                     : i < 8   ? rows_of(context, dtype, e->num_src)
                     : i == 8  ? rows_of(context, EW_I32, e->num_dst)
                     : i == 9  ? array_new(context, dtype, DENSE, SHAPE(e->count, HEADS))
                     : i == 10 ? array_new(context, real, DENSE, SHAPE(e->num_dst, HEADS, 2))
                     : i == 11 ? array_new(context, dtype, DENSE, SHAPE(e->count))
                               : rows_of(context, dtype, e->count);
        t[i] = &results[i]->tensor;
    }
    const size_t size = sizeof(ew_spmm_args);
    OK(ew_spmm(context, graph, &(ew_spmm_args){size, x, w, t[0], NULL, EW_REDUCE_MEAN}));
    OK(ew_spmm(context, graph, &(ew_spmm_args){size, x, w, t[1], t[8], EW_REDUCE_MAX}));
    OK(ew_spmm(context, graph, &(ew_spmm_args){size, x, w, t[2], .op = EW_OP_ADD}));
    OK(ew_spmm(context, transpose_of(graph), &(ew_spmm_args){size, y, w, t[5]}));
    OK(ew_sddmm(context, graph,
                &(ew_sddmm_args){sizeof(ew_sddmm_args), x, y, NULL, t[9], EW_OP_DOT}));
    OK(ew_sddmm(context, graph,
                &(ew_sddmm_args){sizeof(ew_sddmm_args), x, y, NULL, t[12], EW_OP_SUB}));
    OK(ew_edge_softmax(context, graph,
                       &(ew_softmax_args){sizeof(ew_softmax_args), EW_GROUPS_INIT, -1, w, t[11]}));
    const ew_dot_attention_args dot = {
        sizeof dot, y, x, x, .out = t[3], .log_sums = t[10], .scale = 1, .dropout = 0.25};
    OK(ew_dot_attention(context, graph, &dot));
    OK(ew_dot_attention_backward(
        context, graph,
        &(ew_dot_attention_backward_args){sizeof(ew_dot_attention_backward_args), &dot, y, NULL,
                                          t[4], t[6], t[7]}));
}

START_TEST(changes_no_bit)
{
    SKIP_IF(!strategy(_i), "this processor lacks the instructions");
    ew_tuning tuning = *strategy(_i);
    tuning.schedule = 1;
    ew_context *context = exact_context(&tuning);
    const edge_set edges =
        tested.small_tier ? planted(3, 12, 12, false) : planted(9, 700, 14, false);
    const ew_graph *graph = graph_of(context, &edges);
    array *results[2][RESULTS];
    run_all(context, graph, &edges, float_dtypes[_i % 4], results[0]);
    const int64_t before = ew_graph_bytes(graph);
    tuning.schedule = 2;
    ew_context_set_tuning(context, &tuning);
    OK(ew_graph_prepare(context, graph, NULL));
    const int64_t after = ew_graph_bytes(graph);
    ck_assert_int_gt(after, before);
    OK(ew_graph_prepare(context, transpose_of(graph), NULL));
    ck_assert_int_eq(ew_graph_bytes(graph), after);
    run_all(context, graph, &edges, float_dtypes[_i % 4], results[1]);
    for (int i = 0; i < RESULTS; i++) {
        describe("result %d", i);
        EXPECT_EQUAL(results[1][i], array_download(results[0][i]));
    }
}
END_TEST

/* The CPU has loops for each count of vectors, and others again for rows that follow a schedule. */
START_TEST(changes_no_bit_of_an_spmm_of_any_width)
{
    SKIP_IF(!tested.is_cpu, "only the CPU has such loops");
    SKIP_IF(!strategy(_i), "this processor lacks the instructions");
    ew_tuning tuning = *strategy(_i);
    tuning.schedule = 2;
    ew_context *context = exact_context(&tuning);
    const edge_set edges = planted(3, 12, 6, false);
    const ew_graph *graph = graph_of(context, &edges);
    OK(ew_graph_prepare(context, graph, NULL));
    for (int64_t width = 1; width < 140; width += tested.small_tier ? 15 : 3)
        for (ew_reduce reduce = EW_REDUCE_SUM; reduce <= EW_REDUCE_MIN; reduce++) {
            const int scope = scope_open();
            const ew_dtype dtype = PICK(float_dtypes);
            describe("width %d, reduction %d, %s", (int)width, (int)reduce, ew_dtype_name(dtype));
            const array *x = array_randomize(
                array_new(context, dtype, DENSE, SHAPE(edges.num_src, width)), SMOOTH);
            const array *w =
                array_randomize(array_new(context, dtype, DENSE, SHAPE(edges.count)), SMOOTH);
            array *out[2];
            for (int i = 0; i < 2; i++) {
                out[i] = array_new(context, dtype, DENSE, SHAPE(edges.num_dst, width));
                tuning.schedule = 1 + i;
                ew_context_set_tuning(context, &tuning);
                OK(ew_spmm(context, graph,
                           &(ew_spmm_args){sizeof(ew_spmm_args), &x->tensor, &w->tensor,
                                           &out[i]->tensor, NULL, reduce}));
                const char *kernel = ew_context_last_kernel(context);
                REQUIRE(strstr(kernel, i ? "scheduled=1" : "scheduled=0"), "%s ran", kernel);
            }
            EXPECT_EQUAL(out[1], array_download(out[0]));
            scope_close(scope);
        }
}
END_TEST

static int both_orders(void)
{
    return 2;
}

/* The CPU keeps a schedule only if it spares cache misses, so this shows the communities found. */
START_TEST(finds_communities_and_leaves_a_good_order_alone)
{
    SKIP_IF(!tested.is_cpu || tested.small_tier, "only the CPU judges a schedule, at full size");
    ew_context *context = plain_context();
    const edge_set edges = planted(50, 1000, 12, _i);
    const ew_graph *graph = graph_of(context, &edges);
    OK(ew_graph_prepare(context, graph, NULL));
    for (int reverse = 0; reverse < 2; reverse++) {
        const int64_t rows[] = {edges.num_src, edges.num_dst};
        const array *x = array_new(context, EW_F32, DENSE, SHAPE(rows[reverse], 128));
        const array *out = array_new(context, EW_F32, DENSE, SHAPE(rows[!reverse], 128));
        OK(ew_spmm(context, reverse ? transpose_of(graph) : graph,
                   &(ew_spmm_args){sizeof(ew_spmm_args), &x->tensor, NULL, &out->tensor}));
        const char *kernel = ew_context_last_kernel(context);
        REQUIRE(strstr(kernel, _i ? "scheduled=0" : "scheduled=1"), "%s", kernel);
    }
}
END_TEST

START_TEST(the_cpu_follows_a_schedule_only_for_large_features)
{
    SKIP_IF(!tested.is_cpu || tested.small_tier, "only the CPU judges a schedule, at full size");
    ew_context *context = plain_context();
    const edge_set edges = planted(50, 1000, 12, false);
    const ew_graph *graph = graph_of(context, &edges);
    OK(ew_graph_prepare(context, graph, NULL));
    /* About 12, 24 and 49 MiB. */
    for (int64_t width = 64; width <= 256; width *= 2) {
        const int scope = scope_open();
        describe("width %d", (int)width);
        const array *x = array_new(context, EW_F32, DENSE, SHAPE(edges.num_src, width));
        const array *y = array_new(context, EW_F32, DENSE, SHAPE(edges.num_dst, width));
        const array *dots = array_new(context, EW_F32, DENSE, SHAPE(edges.count));
        OK(ew_spmm(context, graph,
                   &(ew_spmm_args){sizeof(ew_spmm_args), &x->tensor, NULL, &y->tensor}));
        const char *kernel = ew_context_last_kernel(context);
        REQUIRE(strstr(kernel, width >= 128 ? "scheduled=1" : "scheduled=0"), "%s", kernel);
        ew_sddmm_args args = EW_SDDMM_ARGS_INIT;
        args.x_src = &x->tensor;
        args.x_dst = &y->tensor;
        args.out = &dots->tensor;
        OK(ew_sddmm(context, graph, &args));
        kernel = ew_context_last_kernel(context);
        REQUIRE(strstr(kernel, width >= 256 ? "scheduled=1" : "scheduled=0"), "%s", kernel);
        scope_close(scope);
    }
}
END_TEST

START_TEST(a_dense_graph_is_summed_in_panels_with_the_same_bits)
{
    SKIP_IF(tested.is_cpu || !tested.info->usable, "only a GPU has panels");
    SKIP_IF(tested.is_emulated && _i > 0, "one dtype takes the emulator long enough");
    ew_context *context = plain_context();
    const edge_set edges = planted(tested.is_emulated ? 6 : 20, 1000, 90, false);
    const ew_graph *graph = graph_of(context, &edges);
    const ew_dtype dtype = _i ? EW_F64 : EW_F32;
    const int64_t width = tested.is_emulated ? 128 : 200;
    const array *x =
        array_randomize(array_new(context, dtype, DENSE, SHAPE(edges.num_src, width)), SMOOTH);
    const array *w = array_randomize(array_new(context, dtype, DENSE, SHAPE(edges.count)), SMOOTH);
    array *out[2];
    for (int prepared = 0; prepared < 2; prepared++) {
        if (prepared)
            OK(ew_graph_prepare(context, graph, NULL));
        out[prepared] = array_new(context, dtype, DENSE, SHAPE(edges.num_dst, width));
        OK(ew_spmm(
            context, graph,
            &(ew_spmm_args){sizeof(ew_spmm_args), &x->tensor, &w->tensor, &out[prepared]->tensor}));
    }
    const char *kernel = ew_context_last_kernel(context);
    REQUIRE(strstr(kernel, "spmm_panels"), "%s", kernel);
    EXPECT_EQUAL(out[1], array_download(out[0]));
}
END_TEST

static int both_dtypes(void)
{
    return 2;
}

START_TEST(a_failed_allocation_leaves_the_graph_usable)
{
    test_allocator *allocator = counting_allocator();
    ew_context *context = test_context((ew_context_args){.allocator = &allocator->allocator});
    ew_context_set_tuning(context, &(ew_tuning){.schedule = 2, .panels = 2});
    allocation_budget *budget = _i || !tested.info->usable ? &host_budget : &allocator->budget;
    const edge_set edges = planted(2, 6, 4, false);
    const array *x = array_randomize(rows_of(context, EW_F32, edges.num_src), SMOOTH);
    array *out = rows_of(context, EW_F32, edges.num_dst);
    const ew_spmm_args args = {sizeof args, &x->tensor, NULL, &out->tensor};
    OK(ew_spmm(context, graph_of(context, &edges), &args));
    const double *wanted = array_download(out);
    int64_t allowed = 0;
    for (ew_status status = EW_ERROR_MEMORY; status != EW_OK; allowed++) {
        const int scope = scope_open();
        const ew_graph *graph = graph_of(context, &edges);
        budget->left = allowed;
        status = ew_graph_prepare(context, graph, NULL);
        budget->left = -1;
        if (status != EW_OK)
            FAILS(status, EW_ERROR_MEMORY, "out of");
        for (int again = 0; again < 2; again++) {
            array_poison(out);
            OK(ew_spmm(context, graph, &args));
            EXPECT_EQUAL(out, wanted);
            OK(ew_graph_prepare(context, graph, NULL));
        }
        scope_close(scope);
    }
    ck_assert_int_gt(allowed, 8);
}
END_TEST

const test_entry schedule_tests[] = {
    {&changes_no_bit, strategy_count, strategy_name},
    {&changes_no_bit_of_an_spmm_of_any_width, strategy_count, strategy_name},
    {&finds_communities_and_leaves_a_good_order_alone, both_orders, NULL},
    {&the_cpu_follows_a_schedule_only_for_large_features, NULL, NULL},
    {&a_dense_graph_is_summed_in_panels_with_the_same_bits, both_dtypes, NULL},
    {&a_failed_allocation_leaves_the_graph_usable, both_orders, NULL},
    {0}};
