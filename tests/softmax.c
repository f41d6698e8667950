#include "support/allocators.h"
#include "support/groups.h"
#include "support/slopes.h"

#include <inttypes.h>
#include <math.h>

enum { BY_DST = GROUP_FORMS, BY_SRC, FORMS };

typedef struct problem {
    ew_context *context;
    const ew_graph *graph; /* or NULL for segments */
    grouped by;
    int64_t width;
    ew_softmax_args args;
    array *x, *out, *upstream, *gradient;
} problem;

static problem make_problem(ew_context *context, const edge_set *edges, int form, ew_dtype dtype,
                            bool logs, int64_t width)
{
    problem p = {.context = context, .width = width, .args = EW_SOFTMAX_ARGS_INIT};
    const edge_set turned = form == BY_SRC ? reversed(*edges) : *edges;
    p.graph = form >= BY_DST ? graph_of(context, edges) : NULL;
    p.by = p.graph ? (grouped){edges_by_id(&turned), EW_GROUPS_INIT}
                   : groups_of(context, edges, (group_form)form);
    const int64_t rows = p.by.members.count;
    p.x = array_randomize(random_rows(context, dtype, rows, width), SMOOTH);
    p.out = random_rows(context, dtype, rows, width);
    p.upstream = array_randomize(random_rows(context, dtype, rows, width), SMOOTH);
    p.gradient = random_rows(context, dtype, rows, width);
    p.args =
        (ew_softmax_args){sizeof p.args, p.by.groups,    form == RAW_INDEX ? edges->num_dst : -1,
                          &p.x->tensor,  &p.out->tensor, form == BY_SRC ? EW_BY_SRC : EW_BY_DST,
                          logs};
    describe("%" PRId64 " rows, form %d, %s, log %d, width %" PRId64, rows, form,
             ew_dtype_name(dtype), logs, width);
    return p;
}

static void forward(const void *job)
{
    const problem *p = job;
    OK(p->graph ? ew_edge_softmax(p->context, p->graph, &p->args)
                : ew_segment_softmax(p->context, &p->args));
}

static void backward(const problem *p)
{
    const ew_softmax_backward_args args = {
        sizeof args,          p->args.groups,       p->args.num_groups, &p->out->tensor,
        &p->upstream->tensor, &p->gradient->tensor, p->args.by,         p->args.log};
    OK(p->graph ? ew_edge_softmax_backward(p->context, p->graph, &args)
                : ew_segment_softmax_backward(p->context, &args));
}

/* Where the statistics of an element's group are, or -1. */
static int64_t group_at(const problem *p, int64_t i)
{
    const int64_t group = p->by.members.dst[i / p->width];
    return group < 0 ? -1 : group * p->width + i % p->width;
}

static void expect_forward(const problem *p, ew_dtype real, const double *degrees)
{
    const reference_result groups = result_room(p->by.members.num_dst * p->width);
    const reference_result wanted = result_room(p->x->count);
    reference_logsumexp(&p->by.members, p->x->values, p->width, groups.values, groups.args);
    for (int64_t i = 0; i < p->x->count; i++) {
        const int64_t at = group_at(p, i);
        if (at < 0)
            continue;
        const double logarithm = groups.values[at] == -INFINITY
                                     ? -INFINITY
                                     : p->x->values[i] - groups.values[at] - groups.args[at];
        wanted.values[i] = p->args.log ? logarithm : exp(logarithm);
        wanted.slack[i] =
            exponential_slack(real, degrees[at / p->width]) * (p->args.log ? 1 : wanted.values[i]);
    }
    EXPECT_CLOSE(p->out, wanted.values, wanted.slack);
}

/* From the result as it was stored. */
static void expect_backward(const problem *p, ew_dtype real, const double *degrees)
{
    const double *y = p->out->values;
    const double *g = p->upstream->values;
    const reference_result sums = result_room(p->by.members.num_dst * p->width);
    const reference_result wanted = result_room(p->x->count);
    for (int64_t i = 0; i < p->x->count; i++)
        if (group_at(p, i) >= 0) {
            sums.values[group_at(p, i)] += g[i] * (p->args.log ? 1 : y[i]);
            sums.slack[group_at(p, i)] += fabs(g[i] * (p->args.log ? 1 : y[i]));
        }
    for (int64_t i = 0; i < p->x->count; i++) {
        const int64_t at = group_at(p, i);
        if (at < 0)
            continue;
        const double share = p->args.log ? exp(y[i]) : y[i];
        wanted.values[i] = g[i] * (p->args.log ? 1 : share) - share * sums.values[at];
        wanted.slack[i] = exponential_slack(real, degrees[at / p->width]) *
                          (fabs(g[i]) * (p->args.log ? 1 : share) + share * sums.slack[at]);
    }
    EXPECT_CLOSE(p->gradient, wanted.values, wanted.slack);
}

START_TEST(matches_the_reference_on_every_case)
{
    SKIP_IF(!strategy(_i), "this processor lacks the instructions");
    ew_context *context = exact_context(strategy(_i));
    for (int c = 0; c < graph_case_count(); c++) {
        const edge_set edges = graph_case(c);
        for (int i = 0; i < (tested.small_tier ? 2 : 2 * FORMS); i++) {
            const int scope = scope_open();
            const ew_dtype dtype = PICK(float_dtypes);
            const problem p = make_problem(context, &edges, (i / 2 + c + _i) % FORMS, dtype, i % 2,
                                           random_width());
            /* Far from zero, a shift by anything but the group's maximum loses digits. */
            const double offset = random_below(2) ? 0 : -200;
            array_randomize(p.x, (flavour)random_below(FLAVOURS));
            for (int64_t k = 0; k < p.x->count; k++)
                p.x->values[k] += offset;
            array_upload(p.x);
            const ew_dtype real = dtype == EW_F64 ? EW_F64 : EW_F32;
            forward(&p);
            expect_forward(&p, real, degrees_of(&p.by.members));
            backward(&p);
            expect_backward(&p, real, degrees_of(&p.by.members));
            scope_close(scope);
        }
    }
}
END_TEST

START_TEST(gradients_match_finite_differences)
{
    ew_context *context = plain_context();
    const edge_set edges = small_edges();
    for (int i = 0; i < 2 * FORMS; i++) {
        const problem p = make_problem(context, &edges, i / 2, EW_F64, i % 2, 2);
        forward(&p);
        backward(&p);
        expect_slopes(forward, &p, p.x, p.out, p.upstream, p.gradient);
    }
}
END_TEST

START_TEST(masked_group_gives_zeros_and_no_gradient)
{
    ew_context *context = plain_context();
    const edge_set edges = edges_of(1, 2, VALUES(0, 0, 0, 0), VALUES(0, 0, 1, 1));
    problem p = make_problem(context, &edges, RAW_OFFSETS, EW_F32, false, 1);
    p.args.x = &matrix_of(context, EW_F32, 1, VALUES(-INFINITY, -INFINITY, 2, -INFINITY))->tensor;
    forward(&p);
    backward(&p);
    EXPECT_VALUES(p.out, 0, 0, 1, 0);
    EXPECT_VALUES(p.gradient, 0, 0, 0, 0);
}
END_TEST

/* Beside a zero, each value's share is its exponential, down through the subnormal numbers. */
START_TEST(exponential_is_accurate_over_its_range)
{
    enum { WIDTH = 1200 };
    ew_context *context = plain_context();
    const edge_set edges = edges_of(1, 1, VALUES(0, 0), VALUES(0, 0));
    const problem p = make_problem(context, &edges, BY_DST, EW_F32, false, WIDTH);
    for (int i = 0; i < WIDTH; i++) {
        p.x->values[i] = 0;
        p.x->values[WIDTH + i] = -0.1 * i;
    }
    array_upload(p.x);
    forward(&p);
    const reference_result wanted = result_room(p.x->count);
    for (int i = 0; i < 2 * WIDTH; i++) {
        wanted.values[i] = exp(p.x->values[i]) / (1 + exp(p.x->values[WIDTH + i % WIDTH]));
        wanted.slack[i] = 10 * reference_unit(EW_F32) * wanted.values[i] + 0x1p-148;
    }
    EXPECT_CLOSE(p.out, wanted.values, wanted.slack);
}
END_TEST

START_TEST(takes_no_scratch_for_each_edge)
{
    SKIP_IF(!tested.info->usable, "a fallback allocates on the host");
    enum { COUNT = 8192, HEADS = 8 };
    test_allocator *allocator = counting_allocator();
    ew_context *context = test_context((ew_context_args){.allocator = &allocator->allocator});
    ew_context_set_tuning(context, &(ew_tuning){.piece_edges = 256});
    const edge_set edges = {1, 1, COUNT, test_memory(COUNT, 8), test_memory(COUNT, 8)};
    const ew_graph *graph = graph_of(context, &edges);
    const array *x =
        array_randomize(array_new(context, EW_F32, DENSE, SHAPE(COUNT, HEADS)), SMOOTH);
    const array *out = array_new(context, EW_F32, DENSE, SHAPE(COUNT, HEADS));
    allocator->largest = 0;
    OK(ew_edge_softmax(
        context, graph,
        &(ew_softmax_args){sizeof(ew_softmax_args), .x = &x->tensor, .out = &out->tensor}));
    ck_assert_uint_lt(allocator->largest, COUNT);
}
END_TEST

const test_entry softmax_tests[] = {
    {&matches_the_reference_on_every_case, strategy_count, strategy_name},
    {&gradients_match_finite_differences, NULL, NULL},
    {&masked_group_gives_zeros_and_no_gradient, NULL, NULL},
    {&exponential_is_accurate_over_its_range, NULL, NULL},
    {&takes_no_scratch_for_each_edge, NULL, NULL},
    {0},
};
