/* Random walks and negative edges: how often each outcome comes up, and that devices agree. */
#include "support/draws.h"

#include <math.h>
#include <string.h>

enum { NODES = 6, LINKS = 13 };

/* With a duplicate, a loop, padding and a dead end. */
static edge_set links(void)
{
    return edges_of(NODES, NODES, VALUES(0, 0, 0, 1, 1, 1, 1, 1, 2, 2, 3, -1, 1),
                    VALUES(1, 2, 1, 0, 2, 3, 1, 4, 1, 3, 0, 2, 3));
}

static const int64_t types[LINKS] = {0, 1, 0, 1, 1, 0, 1, 1, 1, 0, 0, 0, 1};
static const double weights[LINKS] = {1, 2, 0.5, 3, 1, 0, 2, 1, 1, 4, 1, 9, 2};

static bool has_edge(const edge_set *edges, int64_t src, int64_t dst)
{
    for (int64_t e = 0; e < edges->count; e++)
        if (edges->src[e] == src && edges->dst[e] == dst)
            return true;
    return false;
}

typedef struct style {
    double p, q;
    bool is_weighted, has_path;
} style;

static const style styles[] = {{1, 1, false, false}, {1, 1, true, false}, {0.3, 2, false, false},
                               {4, 0.5, true, true}, {1, 1, false, true}, {1e4, 1e-3, true, false}};

static int style_count(void)
{
    return COUNT_OF(styles);
}

/* The nodes and then the edge ids of walks from node 0. */
static void walk(ew_context *context, const style *s, int64_t count, array **out)
{
    const edge_set edges = links();
    ew_walk_args args = EW_WALK_ARGS_INIT;
    out[0] = array_new(context, EW_I32, TRANSPOSED, SHAPE(count, 5));
    out[1] = array_new(context, EW_I64, PADDED, SHAPE(count, 4));
    args.starts = &array_upload(array_new(context, EW_I64, DENSE, SHAPE(count)))->tensor;
    args.weight = s->is_weighted ? &array_of(context, EW_F32, LINKS, weights)->tensor : NULL;
    args.types = s->has_path ? (const int64_t[]){0, 1} : NULL;
    args.type_count = 2;
    args.p = s->p;
    args.q = s->q;
    args.rng_seed = &(uint64_t){3};
    args.nodes = &out[0]->tensor;
    args.edge_ids = &out[1]->tensor;
    OK(ew_random_walks(context, with_types(context, graph_of(context, &edges), types, 2), &args));
    array_download(out[0]);
    array_download(out[1]);
}

static double chance_of(const style *s, int64_t before, int64_t node, int step, int64_t wanted)
{
    const edge_set edges = links();
    double total = 0;
    double own = 0;
    for (int64_t e = 0; e < LINKS; e++) {
        if (edges.src[e] != node || node < 0 || (s->has_path && types[e] != step % 2))
            continue;
        const double divisor = before < 0                               ? 1
                               : edges.dst[e] == before                 ? s->p
                               : has_edge(&edges, before, edges.dst[e]) ? 1
                                                                        : s->q;
        total += (s->is_weighted ? weights[e] : 1) / divisor;
        own += e == wanted ? (s->is_weighted ? weights[e] : 1) / divisor : 0;
    }
    return total > 0 ? own / total : wanted < 0;
}

START_TEST(steps_are_as_likely_as_they_should_be)
{
    const style *s = &styles[_i];
    const edge_set edges = links();
    const int64_t count = tested.small_tier ? 3000 : 40000;
    array *out[2];
    walk(exact_context(NULL), s, count, out);
    double counts[LINKS * LINKS] = {0};
    double chances[LINKS * LINKS];
    for (int64_t i = 0; i < count; i++) {
        const double *nodes = out[0]->values + 5 * i;
        const double *ids = out[1]->values + 4 * i;
        for (int step = 0; step < 4 && i < 500; step++) {
            const int64_t id = (int64_t)ids[step];
            REQUIRE(chance_of(s, step ? (int64_t)nodes[step - 1] : -1, (int64_t)nodes[step], step,
                              id) > 0 &&
                        nodes[step + 1] == (double)(id < 0 ? -1 : edges.dst[id]),
                    "step %d of walk %d", step, (int)i);
        }
        counts[(int)ids[0] * LINKS + (int)ids[1]]++;
    }
    for (int first = 0; first < LINKS; first++)
        for (int second = 0; second < LINKS; second++) {
            const int cell = first * LINKS + second;
            chances[cell] =
                chance_of(s, -1, 0, 0, first) * chance_of(s, 0, edges.dst[first], 1, second);
            /* The test needs a few of each outcome. */
            if (chances[cell] > 0 && chances[cell] * (double)count < 5) {
                ck_assert_double_lt(counts[cell], 20);
                chances[cell] = counts[cell] = 0;
            }
        }
    expect_frequencies(counts, chances, (int64_t)LINKS * LINKS);

    /* So few read their own weights, and add up none beforehand. */
    array *few[2];
    for (int64_t fewer = 2; fewer < 300; fewer *= 100) {
        walk(cpu_context(), s, fewer, few);
        ck_assert(memcmp(few[1]->values, out[1]->values, (size_t)fewer * 4 * sizeof(double)) == 0);
    }
}
END_TEST

START_TEST(bad_walks_are_named)
{
    ew_context *context = plain_context();
    const edge_set edges = links();
    const ew_graph *graph = graph_of(context, &edges);
    for (int64_t count = 1; count < 100; count *= 50) {
        array *weight = array_of(context, EW_F64, LINKS, weights);
        ew_walk_args args = EW_WALK_ARGS_INIT;
        args.starts = &array_upload(array_new(context, EW_I32, DENSE, SHAPE(count)))->tensor;
        args.nodes = &array_new(context, EW_I32, DENSE, SHAPE(count, 2))->tensor;
        args.weight = &weight->tensor;
        weight->values[9] = NAN;
        array_upload(weight);
        OK(ew_random_walks(context, graph, &args));
        weight->values[1] = -1;
        array_upload(weight);
        FAILS(ew_random_walks(context, graph, &args), EW_ERROR_ARGUMENT, "weight[1] is negative");
        args.q = 0;
        FAILS(ew_random_walks(context, graph, &args), EW_ERROR_ARGUMENT, "q is 0");
        args.types = (const int64_t[]){2};
        args.type_count = 1;
        FAILS(ew_random_walks(context, graph, &args), EW_ERROR_ARGUMENT, "no edge types");
        FAILS(ew_random_walks(context, with_types(context, graph, types, 2), &args), EW_ERROR_INDEX,
              "types[0] is 2");
    }
}
END_TEST

static int two(void)
{
    return 2;
}

/* Source 1 has every edge. */
START_TEST(negatives_are_absent_and_even)
{
    ew_context *context = exact_context(NULL);
    const edge_set edges =
        edges_of(4, 3, VALUES(0, 1, 1, 1, 0, 3, 1, -1, 3), VALUES(1, 2, 0, 1, 1, 2, 2, 0, 0));
    const edge_set flipped = reversed(edges);
    const int64_t count = 6000;
    array *out[2][2];
    for (int own = 0; own < 2; own++) {
        ew_context *c = own ? cpu_context() : context;
        const ew_graph *graph = own ? graph_of(c, &edges) : transpose_of(graph_of(c, &flipped));
        for (int end = 0; end < 2; end++)
            out[own][end] = array_new(c, index_dtypes[end], SPACED, SHAPE(count));
        ew_negative_args args = {sizeof args,
                                 _i ? &array_of(c, EW_I32, VALUES(3, 0, 2))->tensor : NULL,
                                 &(uint64_t){5}, &out[own][0]->tensor, &out[own][1]->tensor};
        OK(ew_sample_negatives(c, graph, &args));
        array_download(out[own][0]);
        array_download(out[own][1]);
    }
    EXPECT_EQUAL(out[0][1], out[1][1]->values);
    double counts[12] = {0};
    double chances[12];
    for (int64_t i = 0; i < count; i++)
        counts[(int)(out[0][0]->values[i] * 3 + out[0][1]->values[i])]++;
    for (int cell = 0; cell < 12; cell++)
        chances[cell] = has_edge(&edges, cell / 3, cell % 3) ? 0
                        : _i ? (double[]){0.5, 0, 1 / 3.0, 1}[cell / 3] / 3
                             : 1 / 6.0;
    expect_frequencies(counts, chances, 12);
    ck_assert(!_i || (out[0][0]->values[1999] == 3 && out[0][0]->values[2000] == 0));
}
END_TEST

START_TEST(no_negative_is_an_error)
{
    ew_context *context = plain_context();
    const edge_set edges = edges_of(2, 2, VALUES(0, 0, 1, 0), VALUES(0, 1, 1, 1));
    const edge_set full = edges_of(1, 1, VALUES(0), VALUES(0));
    ew_negative_args args = EW_NEGATIVE_ARGS_INIT;
    args.dst = &array_new(context, EW_I32, DENSE, SHAPE(4))->tensor;
    FAILS(ew_sample_negatives(context, graph_of(context, &full), &args), EW_ERROR_ARGUMENT,
          "every source has an edge to every");
    FAILS(ew_sample_negatives(context, graph_of(context, &(edge_set){0}), &args), EW_ERROR_ARGUMENT,
          "no negative");
    args.given_src = &array_of(context, EW_I32, VALUES(1, 0))->tensor;
    FAILS(ew_sample_negatives(context, graph_of(context, &edges), &args), EW_ERROR_ARGUMENT,
          "given_src[1] has an edge to every");
    args.given_src = &array_of(context, EW_I32, VALUES(1, 1, 1))->tensor;
    FAILS(ew_sample_negatives(context, graph_of(context, &edges), &args), EW_ERROR_ARGUMENT,
          "no multiple of the 3");
}
END_TEST

const test_entry walk_tests[] = {
    {&steps_are_as_likely_as_they_should_be, style_count, NULL},
    {&bad_walks_are_named, NULL, NULL},
    {&negatives_are_absent_and_even, two, NULL},
    {&no_negative_is_an_error, NULL, NULL},
    {0},
};
