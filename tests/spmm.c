#include "support/allocators.h"
#include "support/cases.h"

#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <string.h>

/* Sum, mean, max, min, and the last two with args. */
enum { MODES = 6 };

static const int64_t widths[] = {0,  1,  2,  3,  4,  7,  8,   12,  16,  24,  33,
                                 40, 48, 56, 64, 65, 80, 100, 112, 128, 130, 272};

static arrangement mostly_dense(int choices)
{
    return random_below(2) ? DENSE : (arrangement)random_below(choices);
}

static void compare_with_reference(ew_context *context, const ew_graph *graph,
                                   const edge_set *edges, ew_dtype dtype, int mode, int64_t width)
{
    const int scope = scope_open();
    const flavour taste = (flavour)random_below(FLAVOURS);
    const ew_dtype real = dtype == EW_F64 ? EW_F64 : EW_F32;
    /* A vector, a matrix, or rows of two heads. */
    const int32_t ndim = width == 1                     ? 1 + (int32_t)random_below(2)
                         : width % 2 || random_below(4) ? 2
                                                        : 3;
    int64_t shape[] = {edges->num_src, ndim == 3 ? 2 : width, width / 2};
    const array *x =
        array_randomize(array_new(context, dtype, mostly_dense(ARRANGEMENTS), ndim, shape), taste);
    const ew_dtype weight_dtype = random_below(2) ? dtype : real;
    const array *weights =
        random_below(3)
            ? array_randomize(
                  array_new(context, weight_dtype, mostly_dense(ARRANGEMENTS), SHAPE(edges->count)),
                  taste == SMOOTH ? SMOOTH : COARSE)
            : NULL;
    shape[0] = edges->num_dst;
    array *out = array_new(context, dtype, mostly_dense(WRITABLE_ARRANGEMENTS), ndim, shape);
    const ew_dtype arg_dtype = PICK(index_dtypes);
    array *arg =
        mode >= 4 ? array_new(context, arg_dtype, mostly_dense(WRITABLE_ARRANGEMENTS), ndim, shape)
                  : NULL;
    const ew_spmm_args args = {sizeof args,
                               .x = &x->tensor,
                               .edge_data = weights ? &weights->tensor : NULL,
                               .out = &out->tensor,
                               .arg = arg ? &arg->tensor : NULL,
                               .reduce = (ew_reduce)(mode < 4 ? mode : mode - 2)};
    OK(ew_spmm(context, graph, &args));
    describe("%" PRId64 " edges, %s, mode %d, width %" PRId64 ", %s", edges->count,
             ew_dtype_name(dtype), mode, width, ew_context_last_kernel(context));

    const reference_result wanted = result_room(out->count);
    reference_spmm(edges, x->values, weights ? weights->values : NULL, width, args.reduce, real,
                   &wanted);
    EXPECT_CLOSE(out, wanted.values, wanted.slack);
    if (arg)
        EXPECT_EQUAL(arg, wanted.args);
    scope_close(scope);
}

/* The small tier takes each mode once and the full one each mode in each dtype, a few times over.
 */
START_TEST(matches_the_reference_on_every_case)
{
    SKIP_IF(!strategy(_i), "this processor lacks the instructions");
    ew_context *context = exact_context(strategy(_i));
    const int rounds = tested.small_tier ? MODES : MODES * 4 * 2;
    for (int c = 0; c < graph_case_count(); c++) {
        const int scope = scope_open();
        const edge_set edges = graph_case(c);
        const ew_graph *graph = graph_of(context, &edges);
        for (int i = 0; i < rounds; i++)
            compare_with_reference(context, graph, &edges, float_dtypes[(i / MODES + i + c) % 4],
                                   i % MODES, PICK(widths));
        const edge_set backwards = reversed(edges);
        compare_with_reference(context, transpose_of(graph), &backwards, EW_F32, 4, 16);
        scope_close(scope);
    }
}
END_TEST

START_TEST(matches_the_reference_at_every_width)
{
    SKIP_IF(!strategy(_i), "this processor lacks the instructions");
    ew_context *context = exact_context(strategy(_i));
    const edge_set edges = graph_case(4);
    const ew_graph *graph = graph_of(context, &edges);
    for (int64_t width = 0; width <= 150; width++)
        for (int i = 0; i < (tested.small_tier ? 1 : 12); i++) {
            const int kind = tested.small_tier ? (int)random_below(12) : i;
            compare_with_reference(context, graph, &edges, float_dtypes[kind % 4],
                                   kind / 4 * 2 + (int)random_below(2), width);
        }
}
END_TEST

/* Single columns have a kernel of their own on a GPU. */
START_TEST(matches_the_reference_on_every_case_at_width_one)
{
    SKIP_IF(!strategy(_i), "this processor lacks the instructions");
    ew_context *context = exact_context(strategy(_i));
    for (int c = 0; c < graph_case_count(); c++) {
        const int scope = scope_open();
        const edge_set edges = graph_case(c);
        const ew_graph *graph = graph_of(context, &edges);
        for (int i = 0; i < (tested.small_tier ? 4 : 16); i++) {
            if (i == 2)
                OK(ew_graph_prepare(context, graph, NULL));
            compare_with_reference(context, graph, &edges, float_dtypes[(i / 4 + i + c) % 4], i % 4,
                                   1);
        }
        scope_close(scope);
    }
}
END_TEST

static int random_rounds(void)
{
    return 8;
}

START_TEST(matches_the_reference_on_random_graphs)
{
    ew_context *context = test_context((ew_context_args){.threads = 1 + _i});
    const edge_set edges = random_edges(tested.small_tier ? 400 : 30000);
    const ew_graph *graph = graph_of(context, &edges);
    for (int mode = 0; mode < MODES; mode++) {
        const ew_dtype dtype = PICK(float_dtypes);
        compare_with_reference(context, graph, &edges, dtype, mode, PICK(widths));
    }
}
END_TEST

/* The result has the dtype of x, and its shape but for the first axis. */
static array *spmm_of(ew_context *context, const edge_set *edges, const array *x,
                      const array *weights, ew_reduce reduce, const array *arg)
{
    array *out = array_new(context, x->tensor.dtype, DENSE, x->tensor.ndim,
                           (int64_t[]){edges->num_dst, x->tensor.shape[1]});
    const ew_spmm_args args = {sizeof args,
                               .x = &x->tensor,
                               .edge_data = weights ? &weights->tensor : NULL,
                               .out = &out->tensor,
                               .arg = arg ? &arg->tensor : NULL,
                               .reduce = reduce};
    OK(ew_spmm(context, graph_of(context, edges), &args));
    return out;
}

/* One destination, with an edge from each source in turn. */
static edge_set one_row(int64_t sources, int64_t count)
{
    const edge_set edges = {sources, 1, count, test_memory(count, 8), test_memory(count, 8)};
    for (int64_t e = 0; e < count; e++)
        edges.src[e] = e % sources;
    return edges;
}

START_TEST(follows_the_callers_edge_order_alignment_and_strides)
{
    ew_context *context = plain_context();
    edge_set edges = edges_of(2, 2, VALUES(0, 1, 1), VALUES(1, 0, 1));
    array *x = array_new(context, EW_F32, SHIFTED, SHAPE(2));
    array *weights = array_new(context, EW_F32, SHIFTED, SHAPE(3));
    memcpy(x->values, (double[]){1, 10}, 2 * sizeof(double));
    memcpy(weights->values, (double[]){2, 3, 4}, 3 * sizeof(double));
    EXPECT_VALUES(
        spmm_of(context, &edges, array_upload(x), array_upload(weights), EW_REDUCE_SUM, NULL), 30,
        42);
    edges = edges_of(2, 2, VALUES(0, 1, 1), VALUES(0, 0, 1));
    EXPECT_VALUES(spmm_of(context, &edges, x, weights, EW_REDUCE_SUM, NULL), 32, 40);

    edges = edges_of(2, 2, VALUES(0, 1), VALUES(0, 1));
    x = matrix_of(context, EW_F32, 2, VALUES(5, 6, 7, 8));
    x->tensor.strides[0] = 1;
    x->tensor.strides[1] = 2;
    EXPECT_VALUES(
        spmm_of(context, &edges, x, array_of(context, EW_F32, VALUES(1, 2)), EW_REDUCE_SUM, NULL),
        5, 7, 12, 16);
}
END_TEST

START_TEST(max_and_min_keep_negatives_infinities_and_the_first_winner)
{
    ew_context *context = plain_context();
    array *arg = array_new(context, EW_I64, DENSE, SHAPE(3));
    edge_set edges = edges_of(3, 3, VALUES(0, 1, 2), VALUES(0, 0, 1));
    EXPECT_VALUES(spmm_of(context, &edges, array_of(context, EW_F32, VALUES(-7, -2, -5)), NULL,
                          EW_REDUCE_MAX, arg),
                  -2, -5, 0);
    EXPECT_VALUES(arg, 1, 2, -1);
    EXPECT_VALUES(spmm_of(context, &edges, array_of(context, EW_F32, VALUES(6, 6, INFINITY)), NULL,
                          EW_REDUCE_MIN, arg),
                  6, INFINITY, 0);
    EXPECT_VALUES(arg, 0, 2, -1);
    edges = edges_of(3, 3, VALUES(0, 1, 1, 2, 2), VALUES(1, 1, 1, 2, 2));
    EXPECT_VALUES(spmm_of(context, &edges, array_of(context, EW_F16, VALUES(9, NAN, -INFINITY)),
                          NULL, EW_REDUCE_MAX, arg),
                  0, NAN, -INFINITY);
    EXPECT_VALUES(arg, -1, 1, 3);
}
END_TEST

START_TEST(halves_accumulate_in_f32_and_rows_may_outgrow_a_warp)
{
    ew_context *context = plain_context();
    edge_set edges = one_row(1, 2050);
    EXPECT_VALUES(
        spmm_of(context, &edges, array_of(context, EW_F16, VALUES(1)), NULL, EW_REDUCE_SUM, NULL),
        2050);
    edges = one_row(1, 258);
    EXPECT_VALUES(
        spmm_of(context, &edges, array_of(context, EW_BF16, VALUES(1)), NULL, EW_REDUCE_SUM, NULL),
        258);
    edges = one_row(3, 3);
    EXPECT_VALUES(spmm_of(context, &edges, array_of(context, EW_F16, VALUES(40000, 40000, -40000)),
                          NULL, EW_REDUCE_SUM, NULL),
                  40000);
    edges = one_row(1, 65);
    double ones[65];
    double sums[65];
    for (int i = 0; i < 65; i++) {
        ones[i] = 1;
        sums[i] = 65;
    }
    for (int64_t width = 1; width <= 65; width += 32) {
        array *out = spmm_of(context, &edges, matrix_of(context, EW_F32, width, width, ones), NULL,
                             EW_REDUCE_SUM, NULL);
        EXPECT_EQUAL(out, sums);
    }
}
END_TEST

START_TEST(short_rows_take_their_tiles_in_turn)
{
    SKIP_IF(tested.is_cpu || !tested.info->usable, "only a GPU has teams");
    SKIP_IF(tested.small_tier && !tested.is_emulated, "it is too large for this tier");
    ew_context *context = plain_context();
    const int64_t nodes = tested.is_emulated ? 700 : 90000;
    const edge_set edges = {nodes, nodes, 2 * nodes, test_memory(2 * nodes, 8),
                            test_memory(2 * nodes, 8)};
    for (int64_t e = 0; e < edges.count; e++) {
        edges.src[e] = random_below(nodes);
        edges.dst[e] = e < 300 ? 0 : e / 2;
    }
    const ew_graph *graph = graph_of(context, &edges);
    for (int64_t width = 96; width <= 400; width += 304) {
        const array *x =
            array_randomize(array_new(context, EW_F32, DENSE, SHAPE(nodes, width)), COARSE);
        array *out = array_new(context, EW_F32, DENSE, SHAPE(nodes, width));
        OK(ew_spmm(context, graph,
                   &(ew_spmm_args){sizeof(ew_spmm_args), &x->tensor, NULL, &out->tensor}));
        const char *kernel = ew_context_last_kernel(context);
        REQUIRE(strstr(kernel, "spmm_turns"), "%s", kernel);
        const reference_result wanted = result_room(out->count);
        reference_spmm(&edges, x->values, NULL, width, EW_REDUCE_SUM, EW_F32, &wanted);
        EXPECT_CLOSE(out, wanted.values, wanted.slack);
    }
}
END_TEST

START_TEST(a_dense_sum_of_bf16_keeps_what_is_not_finite_in_its_place)
{
    enum { SOURCES = 36, DEGREE = 70, EDGES = 2 * DEGREE };
    ew_context *context = plain_context();
    const edge_set edges = {SOURCES, 2, EDGES, test_memory(EDGES, 8), test_memory(EDGES, 8)};
    /* Source 0 has no edge, and source 1 reaches only the first row. */
    for (int64_t e = 0; e < EDGES; e++) {
        edges.src[e] = e ? 2 + e % (SOURCES - 2) : 1;
        edges.dst[e] = e / DEGREE;
    }
    const int64_t width = _i ? 256 : 128;
    array *x = array_new(context, EW_BF16, DENSE, SHAPE(SOURCES, width));
    double *wanted = test_memory(2 * width, sizeof *wanted);
    for (int64_t i = 0; i < x->count; i++)
        x->values[i] = (double)(i % width % 4);
    for (int64_t i = 0; i < 2 * width; i++)
        wanted[i] = (double)(i % 4 * DEGREE);
    EXPECT_EQUAL(spmm_of(context, &edges, array_upload(x), NULL, EW_REDUCE_SUM, NULL), wanted);
    const char *kernel = ew_context_last_kernel(context);
    REQUIRE(strcmp(tested.name, "simt32") != 0 || strstr(kernel, "tensor_cores"), "%s", kernel);
    x->values[3] = NAN;
    x->values[width + 5] = wanted[5] = INFINITY;
    x->values[width + 100] = wanted[100] = NAN;
    EXPECT_EQUAL(spmm_of(context, &edges, array_upload(x), NULL, EW_REDUCE_SUM, NULL), wanted);
}
END_TEST

static int both_tiles(void)
{
    return 2;
}

START_TEST(gives_the_same_bits_at_any_thread_count_prepared_or_not)
{
    ew_context *context = plain_context();
    const edge_set sets[] = {one_row(4, 16384), random_edges(tested.small_tier ? 500 : 100000)};
    const array *inputs[] = {
        array_of(context, EW_F32, VALUES(1e8, 1, -1e8, 1)),
        array_randomize(array_new(context, EW_F32, DENSE, SHAPE(sets[1].num_src, 20)), SMOOTH)};
    for (int i = 0; i < 2; i++) {
        const double *first =
            array_download(spmm_of(context, &sets[i], inputs[i], NULL, EW_REDUCE_SUM, NULL));
        const ew_graph *graph = graph_of(context, &sets[i]);
        array *out = spmm_of(context, &sets[i], inputs[i], NULL, EW_REDUCE_MAX, NULL);
        for (int run = 0; run < (tested.small_tier ? 3 : 100); run++) {
            OK(ew_context_set_threads(context, (int32_t[]){1, 2, 7}[run % 3]));
            if (run == 2)
                OK(ew_graph_prepare(context, graph, NULL));
            OK(ew_spmm(context, graph,
                       &(ew_spmm_args){sizeof(ew_spmm_args), .x = &inputs[i]->tensor,
                                       .out = &out->tensor}));
            EXPECT_EQUAL(out, first);
        }
    }
}
END_TEST

typedef struct uploader {
    const array *target;
    _Atomic bool stop;
} uploader;

static void *upload_until_stopped(void *given)
{
    uploader *u = given;
    static const float zeros[1024];
    const ew_tensor host = ew_vector(zeros, ew_cpu(), EW_F32, 1024);
    for (int i = 0;
         i < 100000 && !u->stop && ew_copy(u->target->context, &u->target->tensor, &host) == EW_OK;
         i++)
        continue;
    return NULL;
}

START_TEST(is_undisturbed_by_another_threads_uploads)
{
    ew_context *context = plain_context();
    const edge_set edges = edges_of(3, 2, VALUES(0, 1, 2), VALUES(0, 0, 1));
    const ew_graph *graph = graph_of(context, &edges);
    const array *x = array_of(context, EW_F32, VALUES(3, 9, 4));
    const array *out = array_new(context, EW_F32, DENSE, SHAPE(2));
    const ew_spmm_args args = {sizeof args, .x = &x->tensor, .out = &out->tensor,
                               .reduce = EW_REDUCE_MAX};
    uploader u = {array_new(plain_context(), EW_F32, DENSE, SHAPE(1024)), false};
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, upload_until_stopped, &u), 0);
    int wrong = 0;
    for (int i = 0; i < (tested.small_tier ? 20 : 10000); i++) {
        float got[2] = {0};
        const ew_tensor host = ew_vector(got, ew_cpu(), EW_F32, 2);
        wrong += ew_copy(context, &out->tensor, &host) != EW_OK ||
                 ew_spmm(context, graph, &args) != EW_OK ||
                 ew_copy(context, &host, &out->tensor) != EW_OK || got[0] != 9 || got[1] != 4;
    }
    u.stop = true;
    pthread_join(thread, NULL);
    ck_assert_int_eq(wrong, 0);
}
END_TEST

START_TEST(scratch_is_far_below_edges_times_features)
{
    SKIP_IF(!tested.info->usable, "a fallback allocates on the host");
    enum { COUNT = 4096, WIDTH = 64 };
    test_allocator *allocator = counting_allocator();
    ew_context *context = test_context((ew_context_args){.allocator = &allocator->allocator});
    /* A small graph is itself one block, which is larger than the scratch. */
    ew_context_set_tuning(context, &(ew_tuning){.one_launch = 1});
    const edge_set edges = one_row(2, COUNT);
    spmm_of(context, &edges,
            array_randomize(array_new(context, EW_F32, DENSE, SHAPE(2, WIDTH)), COARSE), NULL,
            EW_REDUCE_SUM, NULL);
    ck_assert_uint_le(allocator->largest, sizeof(float) * COUNT * WIDTH / 16);
}
END_TEST

START_TEST(refuses_arguments_that_do_not_fit)
{
    ew_context *context = plain_context();
    const edge_set edges = one_row(2, 2);
    const ew_graph *graph = graph_of(context, &edges);
    const ew_spmm_args good = {sizeof good, .x = &array_of(context, EW_F32, VALUES(1, 2))->tensor,
                               .out = &array_of(context, EW_F32, VALUES(0))->tensor};
    ew_spmm_args args = good;
    args.reduce = (ew_reduce)17;
    FAILS(ew_spmm(context, graph, &args), EW_ERROR_ARGUMENT, "spmm: reduce is 17");
    args = good;
    args.arg = &array_of(context, EW_I64, VALUES(0))->tensor;
    FAILS(ew_spmm(context, graph, &args), EW_ERROR_ARGUMENT, "only max and min");
    args = good;
    args.edge_data = &array_of(context, EW_F64, VALUES(1, 1))->tensor;
    FAILS(ew_spmm(context, graph, &args), EW_ERROR_ARGUMENT, "edge_data is f64, but x is f32");
    args = good;
    args.size = 0;
    FAILS(ew_spmm(context, graph, &args), EW_ERROR_ARGUMENT, "ARGS_INIT");
    args.size = sizeof args + 8;
    FAILS(ew_spmm(context, graph, &args), EW_ERROR_ARGUMENT, "upgrade");
    FAILS(ew_spmm(context, graph, NULL), EW_ERROR_ARGUMENT, "args is NULL");
}
END_TEST

const test_entry spmm_tests[] = {
    {&matches_the_reference_on_every_case, strategy_count, strategy_name},
    {&matches_the_reference_at_every_width, strategy_count, strategy_name},
    {&matches_the_reference_on_every_case_at_width_one, strategy_count, strategy_name},
    {&matches_the_reference_on_random_graphs, random_rounds, NULL},
    {&follows_the_callers_edge_order_alignment_and_strides, NULL, NULL},
    {&max_and_min_keep_negatives_infinities_and_the_first_winner, NULL, NULL},
    {&halves_accumulate_in_f32_and_rows_may_outgrow_a_warp, NULL, NULL},
    {&short_rows_take_their_tiles_in_turn, NULL, NULL},
    {&a_dense_sum_of_bf16_keeps_what_is_not_finite_in_its_place, both_tiles, NULL},
    {&gives_the_same_bits_at_any_thread_count_prepared_or_not, NULL, NULL},
    {&is_undisturbed_by_another_threads_uploads, NULL, NULL},
    {&scratch_is_far_below_edges_times_features, NULL, NULL},
    {&refuses_arguments_that_do_not_fit, NULL, NULL},
    {0},
};
