/* A bad index that no call waits for, as in a replay, spoils the results and fails the next call.
 */
#include "support/scene.h"
#include "support/streams.h"

#include <math.h>

static void expect_spoiled(array *a)
{
    const bool integers = a->tensor.dtype == EW_I32 || a->tensor.dtype == EW_I64;
    const double *got = array_download(a);
    for (int64_t i = 0; i < a->count; i++)
        REQUIRE(integers ? got[i] == -2 : isnan(got[i]), "element %d is %g", (int)i, got[i]);
}

static void overwrite(array *a, int64_t at, double value)
{
    a->values[at] = value;
    array_upload(a);
}

static ew_status sum_by(ew_context *context, ew_groups groups, const array *x, const array *out)
{
    ew_scatter_args args = EW_SCATTER_ARGS_INIT;
    args.groups = groups;
    args.x = &x->tensor;
    args.out = &out->tensor;
    return ew_scatter(context, &args);
}

START_TEST(replayed_scatter_gives_nans_unless_checks_are_deferred)
{
    SKIP_ON_CPU();
    SKIP_IN_FALLBACK();
    const bool skips = _i == 1;
    void *stream = test_stream();
    ew_context *context = context_on(stream, skips ? EW_CHECK_DEFERRED : EW_CHECK_IMMEDIATE);
    ew_context *other = plain_context();
    const array *x = array_of(context, EW_F32, VALUES(1, 2, 3));
    array *index = array_of(context, EW_I64, VALUES(2, 0, 2));
    array *out = array_new(context, EW_F32, SPACED, SHAPE(4));
    const ew_groups groups = {.index = &index->tensor};
    rig()->capture_begin(stream);
    const ew_status status = sum_by(context, groups, x, out);
    void *captured = captured_from(stream);
    OK(status);
    overwrite(index, 2, 9);
    rig()->replay(captured, stream);
    if (skips)
        EXPECT_VALUES(out, 2, 0, 1, 0);
    else
        expect_spoiled(out);
    overwrite(index, 2, 3);
    FAILS(skips ? ew_synchronize(context) : sum_by(other, groups, x, out), EW_ERROR_INDEX,
          "scatter: index[2] is 9");
    OK(ew_synchronize(context));
    rig()->replay(captured, stream);
    EXPECT_VALUES(out, 2, 0, 1, 3);
    OK(ew_synchronize(context));
}
END_TEST

static int two(void)
{
    return 2;
}

START_TEST(fault_outlives_its_context)
{
    SKIP_ON_CPU();
    SKIP_IN_FALLBACK();
    ew_context *other = plain_context();
    const array *x = array_of(other, EW_F32, VALUES(1, 2));
    const array *index = array_of(other, EW_I32, VALUES(0, -1));
    array *out = array_new(other, EW_F32, DENSE, SHAPE(1));
    const int scope = scope_open();
    OK(sum_by(context_on(test_stream(), EW_CHECK_LATE), (ew_groups){.index = &index->tensor}, x,
              out));
    scope_close(scope);
    expect_spoiled(out);
    FAILS(ew_synchronize(other), EW_ERROR_INDEX, "index[1] is -1");
    OK(ew_synchronize(other));
}
END_TEST

START_TEST(is_immediate_where_the_host_computes)
{
    SKIP_IF(!tested.is_cpu && tested.info->usable, "a GPU computes");
    ew_context *context = context_on(NULL, EW_CHECK_LATE);
    const array *index = array_of(context, EW_I32, VALUES(1));
    FAILS(sum_by(context, (ew_groups){.index = &index->tensor},
                 array_of(context, EW_F32, VALUES(1)), array_new(context, EW_F32, DENSE, SHAPE(1))),
          EW_ERROR_INDEX, "index[0] is 1");
}
END_TEST

static void expect_spoiled_outputs(const scene *s)
{
    for (int i = 0; i < s->count; i++)
        if (s->op->operands[i].kind == OUTPUT) {
            describe("%s", s->op->operands[i].name);
            expect_spoiled(s->arrays[i]);
        }
}

/* The replay builds the graph, and the operation runs long after the fault has been reported. */
START_TEST(graph_of_bad_edges_spoils_every_operation)
{
    SKIP_ON_CPU();
    SKIP_IN_FALLBACK();
    const operation *op = operation_at(_i);
    SKIP_IF(!op->uses_graph, "it takes no graph");
    void *stream = test_stream();
    scene *s = scene_new(op, context_on(stream, EW_CHECK_IMMEDIATE), 1);
    const edge_set edges = scene_edges(op);
    array *src = array_of_indices(s->context, EW_I32, DENSE, EDGES, edges.src);
    const array *dst = array_of_indices(s->context, EW_I32, DENSE, EDGES, edges.dst);
    const ew_graph_args args = {sizeof args, SOURCES, DESTINATIONS, &src->tensor, &dst->tensor};
    rig()->capture_begin(stream);
    const ew_status built = ew_graph_from_coo(s->context, &args, &s->graph);
    void *captured = captured_from(stream);
    OK(built);
    overwrite(src, 5, SOURCES);
    rig()->replay(captured, stream);
    FAILS(ew_synchronize(s->context), EW_ERROR_INDEX, "graph_from_coo: src[5] is 13");
    OK(scene_complete(op, s->context, &s->graph));
    own_graph(s->graph);
    OK(scene_run(s));
    expect_spoiled_outputs(s);
}
END_TEST

START_TEST(bad_raw_index_spoils_the_outputs)
{
    SKIP_IF_IT_WAITS();
    SKIP_ON_CPU();
    SKIP_IN_FALLBACK();
    const operation *op = operation_at(_i);
    int first = 0;
    while (first < MOST_OPERANDS && op->operands[first].kind != INDICES &&
           op->operands[first].kind != OFFSETS)
        first++;
    SKIP_IF(first == MOST_OPERANDS, "it takes no raw indices");
    void *stream = test_stream();
    const scene *s = scene_new(op, context_on(stream, EW_CHECK_IMMEDIATE), 1);
    rig()->capture_begin(stream);
    const ew_status status = scene_run(s);
    void *captured = captured_from(stream);
    OK(status);
    for (int i = first; i < s->count; i++) {
        if (op->operands[i].kind != INDICES && op->operands[i].kind != OFFSETS)
            continue;
        const double good = s->arrays[i]->values[0];
        overwrite(s->arrays[i], 0, -1);
        rig()->replay(captured, stream);
        FAILS(ew_synchronize(s->context), EW_ERROR_INDEX, op->operands[i].name);
        expect_spoiled_outputs(s);
        overwrite(s->arrays[i], 0, good);
    }
    rig()->replay(captured, stream);
    scene_verify(s, scene_solved(op, 1));
}
END_TEST

const test_entry late_tests[] = {
    {&replayed_scatter_gives_nans_unless_checks_are_deferred, two, NULL},
    {&fault_outlives_its_context, NULL, NULL},
    {&is_immediate_where_the_host_computes, NULL, NULL},
    EACH_OPERATION(graph_of_bad_edges_spoils_every_operation),
    EACH_OPERATION(bad_raw_index_spoils_the_outputs),
    {0},
};
