/* Graphs and indices in the caller's memory, and those that are built in one launch. */
#include "support/allocators.h"
#include "support/cases.h"
#include "support/streams.h"

#include <math.h>

enum { IN_STEPS = 1, AT_ONCE = 2 };

static ew_context *building(int32_t how)
{
    return exact_context(&(ew_tuning){.one_launch = how});
}

static ew_graph_sizes sizes_of(const ew_graph *graph)
{
    return (ew_graph_sizes){ew_graph_num_src(graph), ew_graph_num_dst(graph),
                            ew_graph_num_edges(graph), ew_graph_num_types(graph)};
}

static array *room_for(ew_context *context, ew_graph_sizes sizes)
{
    return array_new(context, EW_I32, DENSE, SHAPE(ew_graph_buffer_length(&sizes)));
}

static array *stored(ew_context *context, const ew_graph *graph)
{
    array *buffer = room_for(context, sizes_of(graph));
    OK(ew_graph_store(context, graph, &buffer->tensor));
    return buffer;
}

static array *copy_on(ew_context *context, array *buffer)
{
    return array_of(context, EW_I32, buffer->count, array_download(buffer));
}

static ew_graph_args *args_of(ew_context *context, const edge_set *edges)
{
    static const int64_t padding = -1;
    const ew_dtype dtype = PICK(index_dtypes);
    ew_graph_args *args = test_memory(1, sizeof *args);
    *args = (ew_graph_args){
        sizeof *args,
        edges->num_src,
        edges->num_dst,
        &array_of_indices(context, dtype, SPACED, edges->count, edges->src)->tensor,
        &array_of_indices(context, EW_I64, REVERSED, edges->count, edges->dst)->tensor,
        .ignore_index = &padding};
    return args;
}

static void expect_edges(ew_context *context, const ew_graph *graph, const edge_set *edges)
{
    for (int by = 0; by < 2; by++) {
        const edge_set seen = by ? reversed(*edges) : *edges;
        array *out[3];
        double *wanted[3];
        for (int i = 0; i < 3; i++) {
            out[i] = array_new(context, EW_I64, DENSE, SHAPE(i ? seen.count : seen.num_dst + 1));
            wanted[i] = test_memory(out[i]->count, sizeof(double));
        }
        reference_csr(&seen, wanted[0], wanted[1], wanted[2]);
        OK((by ? ew_graph_to_csc : ew_graph_to_csr)(context, graph, &out[0]->tensor,
                                                    &out[1]->tensor, &out[2]->tensor));
        for (int i = 0; i < 3; i++)
            EXPECT_EQUAL(out[i], wanted[i]);
    }
}

static array *sums(ew_context *context, const ew_graph *graph, const array *x)
{
    array *out = array_new(context, EW_F32, DENSE, SHAPE(ew_graph_num_dst(graph), 8));
    OK(ew_spmm(context, graph,
               &(ew_spmm_args){sizeof(ew_spmm_args), &x->tensor, NULL, &out->tensor}));
    return out;
}

static array *features(ew_context *context, int64_t rows)
{
    return array_randomize(array_new(context, EW_F32, DENSE, SHAPE(rows, 8)), SMOOTH);
}

static void expect_same(array *a, array *b)
{
    REQUIRE(a->count == b->count, "the lengths differ");
    EXPECT_EQUAL(a, array_download(b));
}

static void check_every_way(const edge_set *edges)
{
    const int scope = scope_open();
    ew_context *context = building(IN_STEPS);
    const ew_graph *own = graph_of(context, edges);
    const ew_graph_sizes sizes = sizes_of(own);
    array *first = stored(context, own);
    for (int32_t how = IN_STEPS; how <= AT_ONCE; how++) {
        ew_graph_args *args = args_of(context, edges);
        array *buffer = room_for(context, sizes);
        ew_graph *built = NULL;
        args->buffer = &buffer->tensor;
        OK(ew_graph_from_coo(building(how), args, &built));
        expect_edges(context, own_graph(built), edges);
        expect_same(buffer, first);
    }
    expect_same(stored(context, graph_of(building(AT_ONCE), edges)), first);
    ew_context *tuned = exact_context(&(ew_tuning){.piece_edges = 64, .wide_edge_ids = 1});
    expect_same(stored(tuned, graph_of(tuned, edges)), first);

    ew_graph *view = NULL;
    OK(ew_graph_view(context, &sizes, &copy_on(context, first)->tensor, &view));
    expect_edges(context, own_graph(view), edges);
    const array *x = features(context, edges->num_src);
    expect_same(sums(context, view, x), sums(context, own, x));

    const edge_set backwards = reversed(*edges);
    expect_same(stored(context, transpose_of(view)),
                stored(context, graph_of(context, &backwards)));
    ew_context *host = cpu_context();
    OK(ew_graph_restore(context, &sizes, &stored(host, graph_of(host, edges))->tensor, &view));
    expect_same(stored(context, own_graph(view)), first);
    scope_close(scope);
}

START_TEST(every_way_to_fill_a_buffer_gives_the_same_bytes)
{
    const edge_set edges = graph_case(_i);
    check_every_way(&edges);
}
END_TEST

START_TEST(random_graphs_too)
{
    for (int i = 0; i < (tested.small_tier ? 3 : 30); i++) {
        const edge_set edges = random_edges(tested.small_tier ? 1500 : i % 5 ? 60000 : 400000);
        check_every_way(&edges);
    }
}
END_TEST

START_TEST(rows_at_the_edges_of_blocks)
{
    for (int64_t nodes = 511; nodes <= 513; nodes++) {
        const double last = (double)nodes - 1;
        const edge_set edges =
            edges_of(2 * nodes, nodes, VALUES(512, -1, 0, last + 511), VALUES(last, 3, last, 0));
        check_every_way(&edges);
    }
}
END_TEST

START_TEST(loops_are_replaced)
{
    ew_context *context = building(IN_STEPS + _i);
    const edge_set given = edges_of(4, 3, VALUES(1, 3, 2, -1, 1), VALUES(1, 0, 0, 2, 1));
    const edge_set wanted =
        edges_of(4, 3, VALUES(-1, 3, 2, -1, -1, 0, 1, 2), VALUES(-1, 0, 0, -1, -1, 0, 1, 2));
    ew_graph_args *args = args_of(context, &given);
    ew_graph *graph = NULL;
    args->replace_loops = 1;
    OK(ew_graph_from_coo(context, args, &graph));
    expect_edges(context, own_graph(graph), &wanted);
}
END_TEST

START_TEST(a_typed_graph_keeps_its_types)
{
    ew_context *context = plain_context();
    const edge_set edges = edges_of(2, 2, VALUES(0, 1, -1, 1), VALUES(1, 1, 0, 0));
    const ew_graph *own =
        with_types(context, graph_of(context, &edges), (int64_t[]){1, 0, 7, 1}, 2);
    const ew_graph_sizes sizes = sizes_of(own);
    ew_graph *graph = NULL;
    OK((_i ? ew_graph_restore : ew_graph_view)(context, &sizes, &stored(context, own)->tensor,
                                               &graph));
    array *types = array_new(context, EW_I32, DENSE, SHAPE(4));
    OK(ew_graph_edge_types(context, own_graph(graph), &types->tensor));
    EXPECT_VALUES(types, 1, 0, -1, 1);
    array *weight = array_new(context, EW_F32, DENSE, SHAPE(2, 1, 1));
    array *out = array_new(context, EW_F32, DENSE, SHAPE(2, 1));
    weight->values[0] = 2;
    weight->values[1] = 3;
    const ew_relational_conv_args args = {sizeof args,
                                          &matrix_of(context, EW_F32, 1, VALUES(1, 10))->tensor,
                                          &array_upload(weight)->tensor, .out = &out->tensor};
    OK(ew_relational_conv(context, graph, &args));
    EXPECT_VALUES(out, 30, 23);
}
END_TEST

static void free_index(void *index)
{
    ew_index_free(index);
}

START_TEST(an_index_in_a_buffer)
{
    array *buffers[2];
    for (int32_t how = IN_STEPS; how <= AT_ONCE; how++) {
        ew_context *context = building(how);
        const ew_groups raw = {&array_of(context, EW_I64, VALUES(2, 0, 9, 2, 0))->tensor,
                               .ignore_index = &(int64_t){9}};
        ew_index *index = NULL;
        OK(ew_index_create(context, &raw, 5, 3, &index));
        defer(free_index, index);
        array *buffer = array_new(context, EW_I32, DENSE, SHAPE(ew_index_buffer_length(5, 3)));
        OK(ew_index_store(context, index, &buffer->tensor));
        OK((how == AT_ONCE ? ew_index_view : ew_index_restore)(context, 5, 3, &buffer->tensor,
                                                               &index));
        defer(free_index, index);
        array *rows = array_new(context, EW_I32, DENSE, SHAPE(5));
        array *offsets = array_new(context, EW_I32, DENSE, SHAPE(4));
        OK(ew_index_sort(context, index, NULL, &rows->tensor, &offsets->tensor));
        EXPECT_VALUES(rows, 1, 4, 0, 3, 2);
        EXPECT_VALUES(offsets, 0, 2, 2, 4);
        buffers[how - IN_STEPS] = buffer;
    }
    expect_same(buffers[0], buffers[1]);
}
END_TEST

/* The stored format of 0>1 of type 1, padding, and 1>0 of type 0. No release may refuse it. */
static array *format_one(ew_context *context)
{
    array *buffer = array_new(context, EW_I32, DENSE, SHAPE(88));
    const double start[] = {0x31475745, 0, 0, 0, 1, -1, 0, 0, 0, 0, 1, 0, 2, 0, 3, 0, 1, 0, -1};
    for (int i = 0; i < 88; i++)
        buffer->values[i] = i < COUNT_OF(start) ? start[i] : i == 84 ? 2 : i == 86;
    return array_upload(buffer);
}

START_TEST(the_stored_format_is_restored)
{
    ew_context *context = plain_context();
    const edge_set edges = edges_of(2, 2, VALUES(0, -1, 1), VALUES(1, -1, 0));
    ew_graph *graph = NULL;
    OK(ew_graph_restore(context, &(ew_graph_sizes){2, 2, 3, 2}, &format_one(context)->tensor,
                        &graph));
    expect_edges(context, own_graph(graph), &edges);
}
END_TEST

START_TEST(damage_is_named)
{
    static const struct {
        int at;
        double value;
        const char *words;
    } cases[] = {{0, 0x32475745, "header"}, {1, 1, "header"},         {4, 2, "edge_type[0] is 2"},
                 {10, 3, "offsets[2]"},     {11, 9, "offsets[1]"},    {14, 2, "offsets[3]"},
                 {16, 2, "src[2] is 2"},    {17, -1, "src[0] is -1"}, {84, 3, "edge_ids[0] is 3"},
                 {85, 2, "dst[0] is -2"}};
    const ew_graph_sizes sizes = {2, 2, 3, 2};
    ew_context *context = plain_context();
    ew_graph *graph = NULL;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        array *buffer = format_one(context);
        buffer->values[cases[i].at] = cases[i].value;
        FAILS(ew_graph_restore(context, &sizes, &array_upload(buffer)->tensor, &graph),
              EW_ERROR_FORMAT, "damaged", cases[i].words);
        ck_assert_ptr_null(graph);
    }
    ew_tensor cut = format_one(context)->tensor;
    if (tested.info->usable)
        FAILS(ew_graph_view(context, &sizes, &cut, &graph), EW_ERROR_ARGUMENT, "88 elements");
    cut.shape[0] = 87;
    FAILS(ew_graph_restore(context, &sizes, &cut, &graph), EW_ERROR_FORMAT, "87 elements");
    ck_assert_int_eq(ew_graph_buffer_length(&(ew_graph_sizes){2, 2, INT64_MAX, -1}), -1);
}
END_TEST

START_TEST(random_damage_leaves_a_sound_graph_or_an_error)
{
    ew_context *context = exact_context(NULL);
    const edge_set edges = small_edges();
    const ew_graph *own = graph_of(context, &edges);
    const ew_graph_sizes sizes = sizes_of(own);
    array *good = stored(context, own);
    const array *x = features(context, edges.num_src);
    int refused = 0;
    for (int i = 0; i < 60; i++) {
        const int scope = scope_open();
        array *buffer = copy_on(context, good);
        for (int64_t n = 1 + random_below(8); n > 0; n--)
            buffer->values[random_below(140)] =
                (double)(random_below(2) ? random_below(30) - 2 : random_below(INT32_MAX));
        array_upload(buffer);
        ew_graph *graph = NULL;
        OK(ew_context_set_check(context, (ew_check)(i % 3)));
        const ew_status status = ew_graph_restore(context, &sizes, &buffer->tensor, &graph);
        REQUIRE(status == EW_OK || status == EW_ERROR_FORMAT, "%s", ew_last_error());
        refused += status != EW_OK || ew_synchronize(context) != EW_OK;
        if (graph)
            array_download(sums(context, own_graph(graph), x));
        scope_close(scope);
    }
    ck_assert_int_gt(refused, 30);
}
END_TEST

START_TEST(several_graphs_in_one_call)
{
    enum { COUNT = 25 };
    ew_context *context = building(AT_ONCE);
    edge_set edges[COUNT];
    ew_graph_args *args[COUNT];
    ew_graph *graphs[COUNT];
    for (int i = 0; i < COUNT; i++) {
        edges[i] = random_edges(tested.small_tier ? 60 : i == 3 ? 300000 : 30000);
        args[i] = args_of(i % 4 ? context : cpu_context(), &edges[i]);
    }
    const ew_graph_args *const *given = (const ew_graph_args *const *)args;
    OK(ew_graphs_from_coo(context, 0, NULL, NULL));
    OK(ew_graphs_from_coo(context, COUNT, given, graphs));
    for (int i = 0; i < COUNT; i++)
        expect_edges(context, own_graph(graphs[i]), &edges[i]);
    const edge_set bad = edges_of(2, 3, VALUES(0, 1, 1), VALUES(0, 3, 4));
    args[23] = args_of(context, &bad);
    FAILS(ew_graphs_from_coo(context, COUNT, given, graphs), EW_ERROR_INDEX,
          "graph 23: graph_from_coo: dst[1] is 3, but num_dst is 3");
    for (int i = 0; i < COUNT; i++)
        ck_assert_ptr_null(graphs[i]);
    OK(ew_context_set_check(context, EW_CHECK_DEFERRED));
    OK(ew_graphs_from_coo(context, 3, given + 21, graphs));
    for (int i = 0; i < 3; i++)
        own_graph(graphs[i]);
    FAILS(ew_synchronize(context), EW_ERROR_INDEX, "dst[1] is 3");
}
END_TEST

START_TEST(a_small_graph_takes_one_allocation_and_names_its_first_fault)
{
    SKIP_ON_CPU();
    SKIP_IN_FALLBACK();
    test_allocator *allocator = counting_allocator();
    ew_context *context = test_context((ew_context_args){.allocator = &allocator->allocator});
    ew_context_set_tuning(context, &(ew_tuning){.one_launch = AT_ONCE});
    const edge_set edges = small_edges();
    const edge_set bad = edges_of(3, 2, VALUES(0, 1, 3, 4), VALUES(7, 1, 1, 0));
    ew_graph *graph = NULL;
    FAILS(ew_graph_from_coo(context, args_of(context, &bad), &graph), EW_ERROR_INDEX,
          "graph_from_coo: src[2] is 3, but num_src is 3 (indices 0 to 2)");
    const ew_graph_args *args = args_of(context, &edges);
    allocator->budget.left = 1;
    OK(ew_graph_from_coo(context, args, &graph));
    allocator->budget.left = -1;
    const int64_t bytes = ew_graph_bytes(own_graph(graph));
    expect_edges(context, graph, &edges);
    ck_assert_int_eq(ew_graph_bytes(graph), bytes);
}
END_TEST

START_TEST(a_replay_refills_a_buffer_and_its_verdict)
{
    SKIP_ON_CPU();
    SKIP_IN_FALLBACK();
    void *stream = test_stream();
    ew_context *context = context_on(stream, EW_CHECK_IMMEDIATE);
    ew_context_set_tuning(context, &(ew_tuning){.one_launch = IN_STEPS + _i});
    const ew_graph_sizes sizes = {2, 2, 3, -1};
    array *dst = array_of(context, EW_I32, VALUES(1, 0, 1));
    const ew_graph_args args = {sizeof args,
                                2,
                                2,
                                &array_of(context, EW_I64, VALUES(0, 1, 1))->tensor,
                                &dst->tensor,
                                .buffer = &room_for(context, sizes)->tensor};
    array *out = array_new(context, EW_F32, DENSE, SHAPE(2));
    const ew_spmm_args sum = {sizeof sum, &array_of(context, EW_F32, VALUES(1, 10))->tensor, NULL,
                              &out->tensor};
    ew_graph *built = NULL;
    ew_graph *view = NULL;
    rig()->capture_begin(stream);
    ew_status status = ew_graph_from_coo(context, &args, &built);
    ew_graph_free(built);
    status = status ? status : ew_graph_view(context, &sizes, args.buffer, &view);
    status = status ? status : ew_spmm(context, view, &sum);
    ew_graph_free(view);
    void *captured = captured_from(stream);
    OK(status);
    dst->values[2] = 2;
    array_upload(dst);
    rig()->replay(captured, stream);
    ck_assert(isnan(array_download(out)[0]));
    FAILS(ew_synchronize(context), EW_ERROR_INDEX, "dst[2] is 2");
    dst->values[2] = 0;
    array_upload(dst);
    rig()->replay(captured, stream);
    EXPECT_VALUES(out, 20, 1);
}
END_TEST

START_TEST(each_host_allocation_may_fail)
{
    ew_context *context = building(IN_STEPS + _i);
    const edge_set edges = small_edges();
    const ew_graph_sizes sizes = {edges.num_src, edges.num_dst, edges.count, -1};
    ew_graph_args *args[] = {args_of(context, &edges), args_of(context, &edges)};
    args[1]->buffer = &room_for(context, sizes)->tensor;
    ew_status status = EW_ERROR_MEMORY;
    for (int64_t allowed = 0; status != EW_OK; allowed++) {
        ew_graph *graphs[4] = {0};
        host_budget.left = allowed;
        status = ew_graphs_from_coo(context, 2, (const ew_graph_args *const *)args, graphs);
        status = status ? status : ew_graph_view(context, &sizes, args[1]->buffer, &graphs[2]);
        status = status ? status : ew_graph_restore(context, &sizes, args[1]->buffer, &graphs[3]);
        host_budget.left = -1;
        REQUIRE(status == EW_OK || status == EW_ERROR_MEMORY, "%s", ew_last_error());
        for (int i = 0; i < 4; i++)
            if (own_graph(graphs[i]) && status == EW_OK)
                expect_edges(context, graphs[i], &edges);
    }
}
END_TEST

static int two(void)
{
    return 2;
}

const test_entry buffer_tests[] = {
    {&every_way_to_fill_a_buffer_gives_the_same_bytes, graph_case_count, graph_case_name},
    {&random_graphs_too, NULL, NULL},
    {&rows_at_the_edges_of_blocks, NULL, NULL},
    {&loops_are_replaced, two, NULL},
    {&a_typed_graph_keeps_its_types, two, NULL},
    {&an_index_in_a_buffer, NULL, NULL},
    {&the_stored_format_is_restored, NULL, NULL},
    {&damage_is_named, NULL, NULL},
    {&random_damage_leaves_a_sound_graph_or_an_error, NULL, NULL},
    {&several_graphs_in_one_call, NULL, NULL},
    {&a_small_graph_takes_one_allocation_and_names_its_first_fault, NULL, NULL},
    {&a_replay_refills_a_buffer_and_its_verdict, two, NULL},
    {&each_host_allocation_may_fail, two, NULL},
    {0},
};
