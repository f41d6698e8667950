/* Scatter, segments, gather and the index sort. */
#include "support/groups.h"
#include "support/slopes.h"
#include "support/streams.h"

#include <inttypes.h>
#include <math.h>

typedef struct problem {
    ew_context *context;
    grouped by;
    ew_reduce reduce;
    int64_t width;
    array *x, *out, *arg, *upstream, *gradient;
} problem;

static problem make_problem(ew_context *context, grouped by, ew_dtype dtype, ew_reduce reduce,
                            int64_t width, flavour taste)
{
    problem p = {context, by, reduce, width};
    const int64_t groups = by.members.num_dst;
    p.x = array_randomize(random_rows(context, dtype, by.members.count, width), taste);
    p.gradient = random_rows(context, dtype, by.members.count, width);
    p.out = random_rows(context, dtype, groups, width);
    p.upstream = array_randomize(random_rows(context, dtype, groups, width), SMOOTH);
    const ew_dtype arg_dtype = PICK(index_dtypes);
    p.arg = reduce == EW_REDUCE_MAX || reduce == EW_REDUCE_MIN
                ? random_rows(context, arg_dtype, groups, width)
                : NULL;
    describe("%" PRId64 " rows, %s, reduce %d, width %" PRId64, by.members.count,
             ew_dtype_name(dtype), (int)reduce, width);
    return p;
}

static void forward(const void *job)
{
    const problem *p = job;
    const ew_scatter_args args = {sizeof args,
                                  p->by.groups,
                                  &p->x->tensor,
                                  &p->out->tensor,
                                  p->arg ? &p->arg->tensor : NULL,
                                  p->reduce,
                                  0};
    OK((p->by.groups.offsets ? ew_segment_reduce : ew_scatter)(p->context, &args));
}

static void backward(const problem *p)
{
    const ew_scatter_backward_args args = {sizeof args,
                                           p->by.groups,
                                           &p->x->tensor,
                                           &p->out->tensor,
                                           p->arg ? &p->arg->tensor : NULL,
                                           &p->upstream->tensor,
                                           &p->gradient->tensor,
                                           p->reduce,
                                           0};
    OK(ew_scatter_backward(p->context, &args));
}

static void expect_forward(const problem *p, ew_dtype real, const double *degrees)
{
    const reference_result wanted = result_room(p->out->count);
    if (p->reduce != EW_REDUCE_LOGSUMEXP)
        reference_spmm(&p->by.members, p->x->values, NULL, p->width, p->reduce, real, &wanted);
    else
        reference_logsumexp(&p->by.members, p->x->values, p->width, wanted.values, wanted.args);
    for (int64_t i = 0; p->reduce == EW_REDUCE_LOGSUMEXP && i < p->out->count; i++) {
        wanted.values[i] += isfinite(wanted.values[i]) ? wanted.args[i] : 0;
        wanted.slack[i] = exponential_slack(real, degrees[i / p->width]);
    }
    EXPECT_CLOSE(p->out, wanted.values, wanted.slack);
    if (p->arg)
        EXPECT_EQUAL(p->arg, wanted.args);
}

static void expect_backward(const problem *p, ew_dtype real, const double *degrees)
{
    const reference_result wanted = result_room(p->x->count);
    for (int64_t i = 0; i < p->x->count; i++) {
        const int64_t row = i / p->width;
        const int64_t group = p->by.members.dst[row];
        const int64_t at = group * p->width + i % p->width;
        if (group < 0 || (p->arg && p->arg->values[at] != (double)row))
            continue;
        wanted.values[i] =
            p->upstream->values[at] / (p->reduce == EW_REDUCE_MEAN ? degrees[group] : 1);
        if (p->reduce == EW_REDUCE_LOGSUMEXP)
            wanted.values[i] *=
                p->out->values[at] == -INFINITY ? 0 : exp(p->x->values[i] - p->out->values[at]);
        wanted.slack[i] = fabs(wanted.values[i]) * exponential_slack(real, 0);
    }
    EXPECT_CLOSE(p->gradient, wanted.values, wanted.slack);
}

static void expect_gather(const problem *p)
{
    const ew_dtype dtype = (ew_dtype)(1 + random_below(6));
    const array *x =
        array_randomize(random_rows(p->context, dtype, p->by.members.num_dst, p->width), COARSE);
    array *out = random_rows(p->context, dtype, p->by.members.count, p->width);
    OK(ew_gather(p->context, &(ew_gather_args){sizeof(ew_gather_args), p->by.groups, &x->tensor,
                                               &out->tensor}));
    double *wanted = test_memory(out->count, sizeof *wanted);
    for (int64_t i = 0; i < out->count; i++) {
        const int64_t group = p->by.members.dst[i / p->width];
        wanted[i] = group < 0 ? 0 : x->values[group * p->width + i % p->width];
    }
    EXPECT_EQUAL(out, wanted);
}

START_TEST(matches_the_reference_on_every_case)
{
    SKIP_IF(!strategy(_i), "this processor lacks the instructions");
    ew_context *context = exact_context(strategy(_i));
    for (int c = 0; c < graph_case_count(); c++) {
        const edge_set edges = graph_case(c);
        for (int i = 0; i < (tested.small_tier ? 2 : 5 * GROUP_FORMS); i++) {
            const int scope = scope_open();
            const grouped by = groups_of(context, &edges, (group_form)((i + c) % GROUP_FORMS));
            const ew_dtype dtype = PICK(float_dtypes);
            const int64_t width = random_width();
            const problem p = make_problem(context, by, dtype, (ew_reduce)((i + c + _i) % 5), width,
                                           (flavour)random_below(FLAVOURS));
            const ew_dtype real = dtype == EW_F64 ? EW_F64 : EW_F32;
            forward(&p);
            expect_forward(&p, real, degrees_of(&edges));
            backward(&p);
            expect_backward(&p, real, degrees_of(&edges));
            expect_gather(&p);
            scope_close(scope);
        }
    }
}
END_TEST

START_TEST(gradients_match_finite_differences)
{
    ew_context *context = plain_context();
    const edge_set edges = small_edges();
    for (int i = 0; i < 10; i++) {
        const problem p =
            make_problem(context, groups_of(context, &edges, (group_form)(i % GROUP_FORMS)), EW_F64,
                         (ew_reduce)(i % 5), 3, SMOOTH);
        forward(&p);
        backward(&p);
        expect_slopes(forward, &p, p.x, p.out, p.upstream, p.gradient);
    }
}
END_TEST

static ew_scatter_args vector_args(const array *x, const array *index, const array *out,
                                   ew_reduce reduce)
{
    return (ew_scatter_args){sizeof(ew_scatter_args),
                             {.index = &index->tensor},
                             &x->tensor,
                             &out->tensor,
                             .reduce = reduce};
}

START_TEST(bad_indices_are_named_and_the_next_call_works)
{
    ew_context *context = plain_context();
    array *out = array_new(context, EW_F32, DENSE, SHAPE(2));
    ew_scatter_args args =
        vector_args(array_of(context, EW_F32, VALUES(8, 9)),
                    array_of(context, EW_I64, VALUES(0, -1)), out, EW_REDUCE_SUM);
    FAILS(ew_scatter(context, &args), EW_ERROR_INDEX, "scatter: index[1] is -1");
    args.groups.index = &array_of(context, EW_I64, VALUES(0, 2))->tensor;
    FAILS(ew_scatter(context, &args), EW_ERROR_INDEX,
          "index[1] is 2, but the number of groups is 2");
    args.groups.index = &array_of(context, EW_I64, VALUES(0, 1))->tensor;
    OK(ew_scatter(context, &args));
    EXPECT_VALUES(out, 8, 9);
    args.accumulate = 1;
    OK(ew_scatter(context, &args));
    EXPECT_VALUES(out, 16, 18);
    args.groups.offsets = args.groups.index;
    FAILS(ew_scatter(context, &args), EW_ERROR_ARGUMENT, "several sources");
    const edge_set edges = small_edges();
    args.groups = groups_of(context, &edges, CHECKED_INDEX).groups;
    FAILS(ew_scatter(context, &args), EW_ERROR_ARGUMENT,
          "2 rows and 2 groups, but the ew_index has");
}
END_TEST

START_TEST(keeps_infinities_and_gives_a_tie_to_the_first)
{
    ew_context *context = plain_context();
    array *out = array_new(context, EW_F32, DENSE, SHAPE(3));
    ew_scatter_args args =
        vector_args(array_of(context, EW_F32, VALUES(-INFINITY, 3, -INFINITY, NAN)),
                    array_of(context, EW_I32, VALUES(0, 1, 1, 2)), out, EW_REDUCE_LOGSUMEXP);
    OK(ew_scatter(context, &args));
    EXPECT_VALUES(out, -INFINITY, 3, NAN);

    const edge_set edges = edges_of(1, 1, VALUES(0, 0, 0), VALUES(0, 0, 0));
    problem p = make_problem(context, groups_of(context, &edges, RAW_OFFSETS), EW_F32,
                             EW_REDUCE_MAX, 1, COARSE);
    p.x = matrix_of(context, EW_F32, 1, VALUES(6, 6, 1));
    p.upstream = matrix_of(context, EW_F32, 1, VALUES(1));
    forward(&p);
    backward(&p);
    EXPECT_VALUES(p.gradient, 1, 0, 0);
}
END_TEST

/* The loss is the sum of squared segment sums, so its Hessian is twice a gather of a sum. */
START_TEST(second_derivatives_compose_from_gather_and_sum)
{
    ew_context *context = plain_context();
    const ew_groups groups = {.offsets = &array_of(context, EW_I32, VALUES(0, 2, 3))->tensor};
    const array *sums = array_new(context, EW_F64, DENSE, SHAPE(2, 3));
    array *hessian = array_new(context, EW_F64, DENSE, SHAPE(3, 3));
    const array *twice = matrix_of(context, EW_F64, 3, VALUES(2, 0, 0, 0, 2, 0, 0, 0, 2));
    OK(ew_segment_reduce(context, &(ew_scatter_args){sizeof(ew_scatter_args), groups,
                                                     &twice->tensor, &sums->tensor}));
    OK(ew_gather(context, &(ew_gather_args){sizeof(ew_gather_args), groups, &sums->tensor,
                                            &hessian->tensor}));
    EXPECT_VALUES(hessian, 2, 2, 0, 2, 2, 0, 0, 0, 2);
}
END_TEST

START_TEST(replay_reads_the_new_index)
{
    SKIP_ON_CPU();
    SKIP_IN_FALLBACK();
    void *stream = test_stream();
    ew_context *context = context_on(stream, EW_CHECK_IMMEDIATE);
    const array *x = array_of(context, EW_F32, VALUES(1, 2, 3));
    const array *index = array_of(context, EW_I64, VALUES(2, 0, 2));
    array *out = array_new(context, EW_F32, DENSE, SHAPE(4));
    const ew_scatter_args args = vector_args(x, index, out, EW_REDUCE_SUM);
    rig()->capture_begin(stream);
    const ew_status status = ew_scatter(context, &args);
    void *captured = captured_from(stream);
    OK(status);
    rig()->replay(captured, stream);
    EXPECT_VALUES(out, 2, 0, 4, 0);
    OK(ew_copy(context, &x->tensor, &array_of(context, EW_F32, VALUES(5, 6, 7))->tensor));
    OK(ew_copy(context, &index->tensor, &array_of(context, EW_I64, VALUES(1, 1, 3))->tensor));
    rig()->replay(captured, stream);
    EXPECT_VALUES(out, 0, 11, 0, 7);
}
END_TEST

START_TEST(index_sort_is_stable)
{
    ew_context *context = exact_context(NULL);
    const edge_set edges = graph_case(_i);
    const grouped by = groups_of(context, &edges, CHECKED_INDEX);
    array *sorted = array_new(context, EW_I32, DENSE, SHAPE(edges.count));
    array *permutation = array_new(context, EW_I64, SPACED, SHAPE(edges.count));
    array *offsets = array_new(context, EW_I32, DENSE, SHAPE(edges.num_dst + 1));
    OK(ew_index_sort(context, by.groups.checked, &sorted->tensor, &permutation->tensor,
                     &offsets->tensor));
    const reference_result wanted = result_room(edges.count + edges.num_dst + 1);
    reference_csr(&by.members, wanted.values, wanted.slack, wanted.args);
    for (int64_t i = 0; i < edges.count; i++)
        wanted.slack[i] = (double)by.members.dst[(int64_t)wanted.args[i]];
    EXPECT_EQUAL(offsets, wanted.values);
    EXPECT_EQUAL(sorted, wanted.slack);
    EXPECT_EQUAL(permutation, wanted.args);
}
END_TEST

START_TEST(a_few_rows_of_a_strided_table_are_not_packed)
{
    static const arrangement strided[] = {SPACED, TRANSPOSED, REVERSED};
    static const int64_t rows[] = {98, 0, -1, 98, 41};
    for (int round = 0; round < 12; round++) {
        ew_context *context = exact_context(&(ew_tuning){0});
        const ew_dtype dtype = float_dtypes[round % 4];
        array *x =
            array_randomize(array_new(context, dtype, strided[round / 4], SHAPE(99, 2, 3)), SMOOTH);
        array *index = array_of_indices(context, EW_I64, DENSE, COUNT_OF(rows), rows);
        array *out = array_new(context, dtype, PADDED, SHAPE(COUNT_OF(rows), 2, 3));
        const ew_groups groups = {.index = &index->tensor, .ignore_index = &rows[2]};
        OK(ew_gather(context,
                     &(ew_gather_args){sizeof(ew_gather_args), groups, &x->tensor, &out->tensor}));
        ck_assert_ptr_nonnull(strstr(ew_context_last_kernel(context), "strided"));
        double wanted[COUNT_OF(rows) * 6];
        for (int i = 0; i < COUNT_OF(wanted); i++)
            wanted[i] = rows[i / 6] < 0 ? 0 : x->values[rows[i / 6] * 6 + i % 6];
        EXPECT_EQUAL(out, wanted);
    }
}
END_TEST

const test_entry scatter_tests[] = {
    {&a_few_rows_of_a_strided_table_are_not_packed, NULL, NULL},
    {&matches_the_reference_on_every_case, strategy_count, strategy_name},
    {&gradients_match_finite_differences, NULL, NULL},
    {&bad_indices_are_named_and_the_next_call_works, NULL, NULL},
    {&keeps_infinities_and_gives_a_tie_to_the_first, NULL, NULL},
    {&second_derivatives_compose_from_gather_and_sum, NULL, NULL},
    {&replay_reads_the_new_index, NULL, NULL},
    {&index_sort_is_stable, graph_case_count, graph_case_name},
    {0},
};
