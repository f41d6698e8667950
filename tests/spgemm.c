/* Sparse products against a list of all paths, with values that add up exactly. */
#include "support/cases.h"

#include <stdlib.h>

typedef struct path {
    int64_t entry; /* the row times the columns, plus the column */
    int64_t a, b;
} path;

static int by_entry(const void *left, const void *right)
{
    const int64_t step = ((const path *)left)->entry - ((const path *)right)->entry;
    return (step > 0) - (step < 0);
}

/* Counts them, and unless that is NULL lists them. */
static int64_t find_paths(const edge_set *a, const edge_set *b, path *paths)
{
    int64_t count = 0;
    for (int64_t i = 0; i < a->count; i++)
        for (int64_t j = 0; j < b->count && a->src[i] >= 0 && a->dst[i] >= 0; j++) {
            if (b->dst[j] != a->src[i] || b->src[j] < 0)
                continue;
            if (paths)
                paths[count] = (path){a->dst[i] * b->num_src + b->src[j], i, j};
            count++;
        }
    return count;
}

/* With duplicates, padding, and a hub at each end. Ids are multiples of `gap`. */
static edge_set factor(int64_t rows, int64_t columns, int64_t gap, int64_t count)
{
    const edge_set e = {columns * gap, rows, count, test_memory(count, 8), test_memory(count, 8)};
    for (int64_t i = 0; i < count; i++) {
        e.src[i] = random_below(40) ? (random_below(9) ? random_below(columns) * gap : 0) : -1;
        e.dst[i] = random_below(5) ? random_below(rows) : 0;
    }
    return e;
}

static array *values_of(ew_context *context, ew_dtype dtype, int64_t count, bool are_ones)
{
    array *a =
        array_new(context, dtype, (arrangement)random_below(WRITABLE_ARRANGEMENTS), SHAPE(count));
    for (int64_t i = 0; i < count; i++)
        a->values[i] = are_ones ? 1 : (double)(random_below(5) - 2);
    return array_upload(a);
}

static void expect_product(ew_context *context, const edge_set *a, const edge_set *b, int variant)
{
    const int64_t count = find_paths(a, b, NULL);
    path *paths = test_memory(count, sizeof *paths);
    find_paths(a, b, paths);
    qsort(paths, (size_t)count, sizeof *paths, by_entry);
    const edge_set flipped = reversed(*b);
    const ew_graph *left = graph_of(context, a);
    const ew_graph *right =
        variant % 3 ? graph_of(context, b) : transpose_of(graph_of(context, &flipped));
    ew_graph *product = NULL;
    OK(ew_spgemm(context, left, right, &product));
    const int64_t edges = ew_graph_num_edges(own_graph(product));
    const ew_dtype dtype = float_dtypes[variant % 4];
    const array *x = values_of(context, dtype, a->count, variant % 5 == 0);
    const array *y = values_of(context, dtype, b->count, variant % 7 == 0);
    const array *upstream = values_of(context, dtype, edges, false);
    const reference_result c = result_room(edges);
    const reference_result grads = result_room(a->count + b->count);
    int64_t e = -1;
    for (const path *p = paths; p < paths + count; p++) {
        e += p == paths || p->entry != p[-1].entry;
        REQUIRE(e < edges, "there are only %d edges", (int)edges);
        const int64_t row = p->entry / b->num_src;
        c.slack[e] = (double)(p->entry % b->num_src);
        c.args[e] = (double)row;
        c.values[e] += x->values[p->a] * y->values[p->b];
        grads.values[p->a] += upstream->values[e] * y->values[p->b];
        grads.values[a->count + p->b] += upstream->values[e] * x->values[p->a];
    }
    ck_assert_int_eq(e + 1, edges);
    array *src = array_new(context, EW_I32, DENSE, SHAPE(edges));
    array *dst = array_new(context, EW_I32, DENSE, SHAPE(edges));
    OK(ew_graph_to_coo(context, product, &src->tensor, &dst->tensor));
    EXPECT_EQUAL(src, c.slack);
    EXPECT_EQUAL(dst, c.args);
    array *out = values_of(context, dtype, edges, true);
    array *slopes[] = {values_of(context, dtype, a->count, true),
                       values_of(context, dtype, b->count, true)};
    const ew_spgemm_args args = {
        sizeof args, left, right, variant % 5 ? &x->tensor : NULL, variant % 7 ? &y->tensor : NULL,
        &out->tensor};
    const ew_spgemm_backward_args back = {sizeof back,
                                          left,
                                          right,
                                          args.a_values,
                                          args.b_values,
                                          &upstream->tensor,
                                          &slopes[0]->tensor,
                                          &slopes[1]->tensor};
    const double *no_slack = test_memory(edges + a->count + b->count, sizeof *no_slack);
    OK(ew_spgemm_values(context, product, &args));
    OK(ew_spgemm_backward(context, product, &back));
    EXPECT_CLOSE(out, c.values, no_slack);
    EXPECT_CLOSE(slopes[0], grads.values, no_slack);
    EXPECT_CLOSE(slopes[1], grads.values + a->count, no_slack);
}

static int product_count(void)
{
    return tested.small_tier ? 24 : 120;
}

START_TEST(matches_all_paths)
{
    const ew_tuning *forced = tested.is_cpu ? strategy(_i % strategy_count()) : NULL;
    ew_tuning tuning = forced ? *forced : (ew_tuning){.launch_blocks = _i % 3};
    tuning.column_window = _i % 4 == 1 ? 96 * (tested.is_emulated ? 30 : 1) : 0;
    const int64_t most = tested.small_tier ? 500 : 3000;
    const int64_t inner = 1 + random_below(most / 10);
    const int64_t gap = PICK(((int64_t[]){1, 1, 13, _i % 4 == 1 ? 7 : 2003}));
    const edge_set a = factor(1 + random_below(most / 8), inner, 1, random_below(most / 3));
    const edge_set b = factor(inner, 1 + random_below(most * 2), gap, random_below(most * 2));
    expect_product(exact_context(&tuning), &a, &b, _i);
}
END_TEST

START_TEST(takes_empty_factors_and_refuses_others_that_do_not_fit)
{
    ew_context *context = plain_context();
    const edge_set some = factor(3, 4, 1, 9);
    expect_product(context, &some, &(edge_set){0, 4, 0, NULL, NULL}, 1);
    expect_product(context, &(edge_set){3, 0, 0, NULL, NULL}, &some, 1);
    expect_product(context, &(edge_set){0, 2, 0, NULL, NULL}, &(edge_set){2, 0, 0, NULL, NULL}, 1);
    const ew_graph *graph = graph_of(context, &some);
    ew_graph *product = NULL;
    FAILS(ew_spgemm(context, graph, graph, &product), EW_ERROR_ARGUMENT,
          "a has 4 sources, but b has 3");
    const ew_spgemm_args args = {sizeof args, graph, transpose_of(graph)};
    FAILS(ew_spgemm_values(context, graph, &args), EW_ERROR_ARGUMENT, "other sizes");
}
END_TEST

const test_entry spgemm_tests[] = {
    {&matches_all_paths, product_count, NULL},
    {&takes_empty_factors_and_refuses_others_that_do_not_fit, NULL, NULL},
    {0},
};
