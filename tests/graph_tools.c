#include "support/cases.h"

#include <math.h>

typedef ew_status mapping_tool(ew_context *, const ew_graph *, const ew_tensor *, ew_graph **);

static edge_set room_for(const edge_set *like, int64_t count)
{
    return (edge_set){like->num_src, like->num_dst, 0, test_memory(count, 8),
                      test_memory(count, 8)};
}

static int64_t append(edge_set *edges, int64_t src, int64_t dst)
{
    edges->src[edges->count] = dst < 0 ? -1 : src;
    edges->dst[edges->count] = src < 0 ? -1 : dst;
    return edges->count++;
}

/* Compares the grouped form too, since that is what operations read. */
static void expect_edges(ew_context *context, ew_graph *graph, const edge_set *wanted)
{
    own_graph(graph);
    ck_assert(ew_graph_num_edges(graph) == wanted->count &&
              ew_graph_num_src(graph) == wanted->num_src &&
              ew_graph_num_dst(graph) == wanted->num_dst);
    const reference_result csr = result_room(wanted->count + wanted->num_dst + 1);
    reference_csr(wanted, csr.values, csr.slack, csr.args);
    array *offsets = array_new(context, EW_I64, DENSE, SHAPE(wanted->num_dst + 1));
    array *src = array_new(context, EW_I64, DENSE, SHAPE(wanted->count));
    array *ids = array_new(context, EW_I64, DENSE, SHAPE(wanted->count));
    OK(ew_graph_to_csr(context, graph, &offsets->tensor, &src->tensor, &ids->tensor));
    EXPECT_EQUAL(offsets, csr.values);
    EXPECT_EQUAL(src, csr.slack);
    EXPECT_EQUAL(ids, csr.args);
}

static void expect_tool(ew_context *context, mapping_tool *tool, const ew_graph *graph,
                        const edge_set *wanted, int64_t count, const double *map)
{
    const ew_dtype dtype = PICK(index_dtypes);
    array *got =
        array_new(context, dtype, (arrangement)random_below(WRITABLE_ARRANGEMENTS), SHAPE(count));
    ew_graph *result = NULL;
    OK(tool(context, graph, &got->tensor, &result));
    expect_edges(context, result, wanted);
    EXPECT_EQUAL(got, map);
}

/* Through a dense table of the pairs. */
static void expect_coalesced(ew_context *context, mapping_tool *tool, const ew_graph *graph,
                             const edge_set *edges)
{
    int64_t *table = test_memory(edges->num_src * edges->num_dst, sizeof *table);
    double *map = test_memory(edges->count, sizeof *map);
    edge_set wanted = room_for(edges, edges->count);
    for (int64_t e = 0; e < edges->count; e++)
        if (edges->src[e] >= 0 && edges->dst[e] >= 0)
            table[edges->dst[e] * edges->num_src + edges->src[e]] = 1;
    for (int64_t i = 0; i < edges->num_src * edges->num_dst; i++)
        table[i] = table[i] ? append(&wanted, i % edges->num_src, i / edges->num_src) : 0;
    for (int64_t e = 0; e < edges->count; e++)
        map[e] = edges->src[e] < 0 || edges->dst[e] < 0
                     ? -1
                     : (double)table[edges->dst[e] * edges->num_src + edges->src[e]];
    expect_tool(context, tool, graph, &wanted, edges->count, map);
}

static void check_tools(ew_context *context, edge_set edges)
{
    const ew_graph *graph = graph_of(context, &edges);
    expect_coalesced(context, ew_graph_coalesce, graph, &edges);
    const edge_set backwards = reversed(edges);
    expect_coalesced(context, ew_graph_coalesce, transpose_of(graph), &backwards);

    const reference_result room = result_room(edges.count + edges.num_dst + 1);
    edge_set wanted = room_for(&edges, edges.count);
    for (int64_t e = 0; e < edges.count; e++) {
        const bool stays = edges.src[e] >= 0 && edges.dst[e] >= 0 && edges.src[e] != edges.dst[e];
        room.values[e] = stays ? (double)append(&wanted, edges.src[e], edges.dst[e]) : -1;
    }
    expect_tool(context, ew_graph_remove_self_loops, graph, &wanted, edges.count, room.values);

    reference_csr(&edges, room.values, room.slack, room.args);
    wanted = room_for(&edges, edges.count);
    for (int64_t e = 0; e < edges.count; e++)
        append(&wanted, edges.src[(int64_t)room.args[e]], edges.dst[(int64_t)room.args[e]]);
    expect_tool(context, ew_graph_in_storage_order, graph, &wanted, edges.count, room.args);

    edges.num_src = edges.num_dst = edges.num_src > edges.num_dst ? edges.num_src : edges.num_dst;
    graph = graph_of(context, &edges);
    wanted = room_for(&edges, 2 * edges.count + edges.num_dst);
    for (int64_t e = 0; e < 2 * edges.count; e++)
        append(&wanted, (e < edges.count ? edges.src : edges.dst)[e % edges.count],
               (e < edges.count ? edges.dst : edges.src)[e % edges.count]);
    expect_coalesced(context, ew_graph_make_symmetric, graph, &wanted);
    wanted.count = edges.count;
    for (int64_t node = 0; node < edges.num_dst; node++)
        append(&wanted, node, node);
    ew_graph *result = NULL;
    OK(ew_graph_add_self_loops(context, graph, &result));
    expect_edges(context, result, &wanted);
}

START_TEST(reshape_every_case)
{
    check_tools(exact_context(&(ew_tuning){.wide_edge_ids = _i % 2}), graph_case(_i));
}
END_TEST

START_TEST(reshape_a_graph_of_many_ranges)
{
    edge_set edges = room_for(&(edge_set){.num_src = 300, .num_dst = 290}, 70000);
    while (edges.count < (tested.small_tier ? 2000 : 70000)) {
        const int64_t src = random_below(300);
        append(&edges, src, random_below(290));
    }
    check_tools(plain_context(), edges);
    ew_context *context = plain_context();
    ew_graph *result = NULL;
    FAILS(ew_graph_add_self_loops(context, graph_of(context, &edges), &result), EW_ERROR_ARGUMENT,
          "must be square");
}
END_TEST

static void expect_types(ew_context *context, ew_graph *graph, int64_t types, int64_t count,
                         const double *wanted)
{
    ck_assert(ew_graph_num_types(own_graph(graph)) == types && ew_graph_num_edges(graph) == count);
    array *got = array_new(context, EW_I32, DENSE, SHAPE(count));
    OK(ew_graph_edge_types(context, graph, &got->tensor));
    EXPECT_EQUAL(got, wanted);
}

START_TEST(types_are_kept)
{
    ew_context *context = exact_context(NULL);
    const edge_set edges = edges_of(3, 3, VALUES(1, 0, 1, -1, 2, 1), VALUES(2, 0, 2, 1, 1, 2));
    const ew_graph *graph =
        with_types(context, graph_of(context, &edges), (int64_t[]){3, 2, 1, 0, 1, 3}, 4);
    array *map = array_new(context, EW_I32, DENSE, SHAPE(6));
    ew_graph *result = NULL;
    OK(ew_graph_coalesce(context, graph, &map->tensor, &result));
    expect_types(context, result, 4, VALUES(2, 1, 1, 3));
    EXPECT_VALUES(map, 3, 0, 2, -1, 1, 3);
    OK(ew_graph_coalesce(context, transpose_of(graph), NULL, &result));
    expect_types(context, result, 4, VALUES(2, 1, 3, 1));
    OK(ew_graph_make_symmetric(context, graph, NULL, &result));
    expect_types(context, result, 4, VALUES(2, 1, 3, 1, 3));
    OK(ew_graph_remove_self_loops(context, graph, NULL, &result));
    expect_types(context, result, 4, VALUES(3, 1, 1, 3));
    OK(ew_graph_in_storage_order(context, graph, NULL, &result));
    expect_types(context, result, 4, VALUES(2, 1, 3, 1, 3, -1));
    OK(ew_graph_add_self_loops(context, graph, &result));
    expect_types(context, result, 5, VALUES(3, 2, 1, -1, 1, 3, 4, 4, 4));

    /* The second call finds the pairs that the first has made. */
    array *weight = array_new(context, EW_F32, DENSE, SHAPE(5, 1, 1));
    for (int type = 0; type < 5; type++)
        weight->values[type] = pow(10, type);
    for (int i = 0; i < 2; i++) {
        array *out = array_new(context, EW_F32, DENSE, SHAPE(3, 1));
        ew_relational_conv_args args = EW_RELATIONAL_CONV_ARGS_INIT;
        args.x = &matrix_of(context, EW_F32, 1, VALUES(1, 2, 3))->tensor;
        args.weight = &array_upload(weight)->tensor;
        args.out = &out->tensor;
        args.reduce = EW_REDUCE_SUM;
        OK(ew_relational_conv(context, result, &args));
        EXPECT_VALUES(out, 10100, 20030, 34020);
    }
    FAILS(ew_graph_disjoint_union(context, 2,
                                  (const ew_graph *[]){graph, graph_of(context, &edges)}, &result),
          EW_ERROR_ARGUMENT, "only one has edge types");
}
END_TEST

static int several(void)
{
    return 6;
}

START_TEST(union_and_line_graph)
{
    ew_context *context = exact_context(NULL);
    const ew_graph *parts[20];
    edge_set all = room_for(&(edge_set){0}, 1000);
    for (int i = 0; i < 4 * _i; i++) {
        const edge_set own = random_edges(30);
        const edge_set flipped = reversed(own);
        parts[i] = i % 2 ? graph_of(context, &own) : transpose_of(graph_of(context, &flipped));
        for (int64_t e = 0; e < own.count; e++)
            append(&all, own.src[e] < 0 ? -1 : own.src[e] + all.num_src,
                   own.dst[e] < 0 ? -1 : own.dst[e] + all.num_dst);
        all.num_src += own.num_src;
        all.num_dst += own.num_dst;
    }
    ew_graph *result = NULL;
    OK(ew_graph_disjoint_union(context, 4 * (int64_t)_i, parts, &result));
    expect_edges(context, result, &all);

    all = room_for(&(edge_set){6, 6, 0, NULL, NULL}, 40);
    while (all.count < 8 * (int64_t)_i) {
        const int64_t src = random_below(7) - 1;
        append(&all, src, random_below(6));
    }
    edge_set line = room_for(&(edge_set){all.count, all.count, 0, NULL, NULL}, 1600);
    for (int64_t f = 0; f < all.count; f++)
        for (int64_t e = 0; e < all.count; e++)
            if (e != f && all.src[f] >= 0 && all.dst[e] == all.src[f] &&
                (_i % 2 || all.src[e] != all.dst[f]))
                append(&line, e, f);
    OK(ew_graph_line_graph(context, graph_of(context, &all), _i % 2, &result));
    expect_edges(context, result, &line);
}
END_TEST

START_TEST(normalize_every_case)
{
    ew_context *context = exact_context(NULL);
    const edge_set edges = graph_case(_i);
    const ew_graph *graph = graph_of(context, &edges);
    for (int i = 0; i < 24; i++) {
        const ew_dtype dtype = float_dtypes[i % 4];
        array *weights = array_new(context, dtype, DENSE, SHAPE(edges.count));
        array *out = array_new(context, dtype, (arrangement)random_below(WRITABLE_ARRANGEMENTS),
                               SHAPE(edges.count));
        const ew_normalize_args args = {sizeof args, i & 4 ? &weights->tensor : NULL, &out->tensor,
                                        (ew_norm)(i / 8), 0};
        if (args.norm == EW_NORM_GCN && edges.num_src != edges.num_dst) {
            FAILS(ew_graph_normalize(context, graph, &args), EW_ERROR_ARGUMENT, "one set of nodes");
            continue;
        }
        const reference_result wanted = result_room(edges.count);
        double *in = test_memory(edges.num_dst, sizeof *in);
        double *from = test_memory(edges.num_src, sizeof *from);
        for (int64_t e = 0; e < edges.count; e++) {
            weights->values[e] = args.weights ? (double)random_below(3) : 1;
            if (edges.src[e] >= 0 && edges.dst[e] >= 0) {
                in[edges.dst[e]] += weights->values[e];
                from[edges.src[e]] += weights->values[e];
            }
        }
        for (int64_t e = 0; e < edges.count; e++)
            if (edges.src[e] >= 0 && edges.dst[e] >= 0 && weights->values[e] > 0) {
                const double other =
                    args.norm == EW_NORM_SYMMETRIC
                        ? from[edges.src[e]]
                        : in[args.norm == EW_NORM_GCN ? edges.src[e] : edges.dst[e]];
                wanted.values[e] =
                    other > 0 ? weights->values[e] / sqrt(in[edges.dst[e]] * other) : 0;
                wanted.slack[e] =
                    wanted.values[e] * 6 * reference_unit(dtype == EW_F64 ? EW_F64 : EW_F32);
            }
        array_upload(weights);
        OK(ew_graph_normalize(context, graph, &args));
        EXPECT_CLOSE(out, wanted.values, wanted.slack);
    }
}
END_TEST

const test_entry graph_tool_tests[] = {
    {&reshape_every_case, graph_case_count, graph_case_name},
    {&reshape_a_graph_of_many_ranges, NULL, NULL},
    {&types_are_kept, NULL, NULL},
    {&union_and_line_graph, several, NULL},
    {&normalize_every_case, graph_case_count, graph_case_name},
    {0},
};
