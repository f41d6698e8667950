#include "support/allocators.h"
#include "support/draws.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* What to draw, on the host. */
typedef struct order {
    edge_set edges;
    int64_t seed_count;
    int64_t *seeds;
    int64_t fanouts[3];
    int32_t hops;
    bool replace;
    const double *weights;
    ew_dtype weight_dtype;
    uint64_t rng_seed;
} order;

static ew_status try_order(ew_context *context, const order *o, ew_sample **sample)
{
    const array *seeds = array_of_indices(context, EW_I64, SPACED, o->seed_count, o->seeds);
    array *weight = NULL;
    if (o->weights) {
        weight = array_new(context, o->weight_dtype, SPACED, SHAPE(o->edges.count));
        memcpy(weight->values, o->weights, (size_t)o->edges.count * sizeof *o->weights);
        array_upload(weight);
    }
    const ew_sample_args args = {
        sizeof args,  &seeds->tensor, o->fanouts, weight ? &weight->tensor : NULL,
        &o->rng_seed, o->hops,        o->replace};
    return ew_sample_neighbors(context, graph_of(context, &o->edges), &args, sample);
}

static fetched draw(ew_context *context, const order *o)
{
    ew_sample *sample = NULL;
    OK(try_order(context, o, &sample));
    return fetch(context, sample);
}

/* Numbers nodes in the order in which they are shown to it, and compares that with a sample. */
typedef struct numbering {
    int64_t *labels; /* plus 1 */
    int64_t count;
} numbering;

static double label_of(numbering *n, const fetched *f, int64_t node)
{
    if (!n->labels[node]) {
        REQUIRE(n->count < f->num_nodes && f->nodes[n->count] == (double)node,
                "node %" PRId64 " of the sample should be %" PRId64, n->count, node);
        n->labels[node] = ++n->count;
    }
    return (double)(n->labels[node] - 1);
}

static numbering number_seeds(const order *o, const fetched *f)
{
    numbering n = {test_memory(o->edges.num_dst, 8), 0};
    for (int64_t i = 0; i < o->seed_count; i++)
        label_of(&n, f, o->seeds[i]);
    ck_assert_int_eq(ew_sample_num_nodes(f->sample, 0), n.count);
    return n;
}

static bool can_be_drawn(const order *o, int64_t id)
{
    return o->edges.src[id] >= 0 && o->edges.dst[id] >= 0 && (!o->weights || o->weights[id] > 0);
}

static void expect_lawful(const order *o, const fetched *f)
{
    int64_t *degrees = test_memory(o->edges.num_dst, 8);
    bool *drawn = test_memory(o->edges.count, 1);
    for (int64_t id = 0; id < o->edges.count; id++)
        if (can_be_drawn(o, id))
            degrees[o->edges.dst[id]]++;
    numbering n = number_seeds(o, f);
    int64_t e = 0;
    int64_t row = 0;
    for (int32_t hop = 0; hop < o->hops; hop++) {
        const int64_t fanout = o->fanouts[hop];
        for (const int64_t end = n.count; row < end; row++) {
            const int64_t degree = degrees[(int64_t)f->nodes[row]];
            const bool whole = fanout < 0 || degree == 0 || (!o->replace && degree < fanout);
            for (const int64_t last = e + (whole ? degree : fanout); e < last; e++) {
                REQUIRE(e < f->num_edges && f->dst[e] == (double)row, "too few edges");
                const int64_t id = (int64_t)f->edge_ids[e];
                REQUIRE(id >= 0 && id < o->edges.count && can_be_drawn(o, id) &&
                            (double)o->edges.dst[id] == f->nodes[row],
                        "edge %" PRId64 " cannot be %" PRId64, e, id);
                REQUIRE(!drawn[id] || (o->replace && !whole), "%" PRId64 " is drawn twice", id);
                REQUIRE(f->src[e] == label_of(&n, f, o->edges.src[id]), "wrong source");
                drawn[id] = true;
            }
        }
        ck_assert_int_eq(ew_sample_num_nodes(f->sample, hop + 1), n.count);
        ck_assert_int_eq(ew_sample_num_edges(f->sample, hop + 1), e);
    }
}

/* Through a sum, which reads the block's plan too. */
static void expect_blocks(ew_context *context, const fetched *f)
{
    const int32_t hops = ew_sample_hops(f->sample);
    for (int32_t layer = 0; layer < hops; layer++) {
        const int64_t sources = ew_sample_num_nodes(f->sample, hops - layer);
        const int64_t rows = ew_sample_num_nodes(f->sample, hops - layer - 1);
        const int64_t edges = ew_sample_num_edges(f->sample, hops - layer);
        const array *x = array_of(context, EW_F64, sources, f->nodes);
        const array *weights = array_of(context, EW_F64, edges, f->edge_ids);
        array *out = array_new(context, EW_F64, DENSE, SHAPE(rows));
        double *wanted = test_memory(rows, sizeof *wanted);
        for (int64_t e = 0; e < edges; e++)
            wanted[(int64_t)f->dst[e]] += f->nodes[(int64_t)f->src[e]] * f->edge_ids[e];
        ew_graph *block = NULL;
        OK(ew_sample_block(context, f->sample, layer, &block));
        OK(ew_spmm(
            context, own_graph(block),
            &(ew_spmm_args){sizeof(ew_spmm_args), &x->tensor, &weights->tensor, &out->tensor}));
        EXPECT_EQUAL(out, wanted);
    }
}

/* Half the time with so many nodes that labels go through the hash. */
static order random_order(edge_set edges)
{
    static const int64_t fanouts[] = {-1, 0, 1, 2, 3, 5, 17, 40};
    const int64_t used = edges.num_src > edges.num_dst ? edges.num_src : edges.num_dst;
    const int64_t apart = random_below(2) ? 1 : 1 + 4000 / (used + 1);
    order o = {edges, used ? random_below(2 * used) % 40 : 0, .hops = (int32_t)random_below(4),
               .replace = random_below(2), .rng_seed = (uint64_t)random_below(1000)};
    o.edges.num_src = o.edges.num_dst = used * apart;
    for (int64_t e = 0; e < edges.count; e++) {
        edges.src[e] *= edges.src[e] < 0 ? 1 : apart;
        edges.dst[e] *= edges.dst[e] < 0 ? 1 : apart;
    }
    o.seeds = test_memory(o.seed_count, 8);
    for (int64_t i = 0; i < o.seed_count; i++)
        o.seeds[i] = (i == 1 && edges.num_dst ? edges.num_dst - 1 : random_below(used)) * apart;
    for (int hop = 0; hop < 3; hop++)
        o.fanouts[hop] = PICK(fanouts);
    return o;
}

static void check_order(ew_context *context, order o)
{
    describe("%d hops, fan-outs from %" PRId64 ", replace %d", o.hops, o.fanouts[0], o.replace);
    const fetched f = draw(context, &o);
    expect_lawful(&o, &f);
    expect_blocks(context, &f);
    ew_context *host = cpu_context();
    OK(ew_context_set_threads(host, o.rng_seed % 2 ? 1 : 3));
    const fetched twin = draw(host, &o);
    ck_assert(twin.num_edges == f.num_edges &&
              memcmp(twin.edge_ids, f.edge_ids, (size_t)f.num_edges * sizeof(double)) == 0);
    double *weights = test_memory(o.edges.count, sizeof *weights);
    for (int64_t e = 0; e < o.edges.count; e++)
        weights[e] = (double)random_below(4) / 4;
    o.weights = weights;
    o.weight_dtype = PICK(float_dtypes);
    const fetched weighted = draw(context, &o);
    expect_lawful(&o, &weighted);
}

START_TEST(every_case_gives_lawful_samples_like_the_cpus)
{
    ew_context *context = exact_context(&(ew_tuning){.wide_edge_ids = _i % 2});
    for (int round = 0; round < (tested.small_tier ? 4 : 30); round++) {
        const int scope = scope_open();
        check_order(context, random_order(round % 2 ? random_edges(600) : graph_case(_i)));
        scope_close(scope);
    }
}
END_TEST

START_TEST(a_sample_of_many_ranges)
{
    const int64_t nodes = tested.small_tier ? 2000 : 200000;
    order o = {{nodes, nodes, 8 * nodes, test_memory(8 * nodes, 8), test_memory(8 * nodes, 8)},
               nodes / 100,
               .fanouts = {6, -1, 3},
               .hops = 3};
    for (int64_t e = 0; e < o.edges.count; e++) {
        o.edges.src[e] = random_below(e % 3 ? nodes : 50);
        o.edges.dst[e] = random_below(e % 9 ? nodes : 5);
    }
    o.seeds = o.edges.src;
    check_order(plain_context(), o);
}
END_TEST

START_TEST(subgraph_has_every_edge_between_its_nodes)
{
    ew_context *context = exact_context(&(ew_tuning){0});
    for (int round = 0; round < 4; round++) {
        const order o = random_order(graph_case(_i));
        const array *nodes = array_of_indices(context, EW_I32, DENSE, o.seed_count, o.seeds);
        ew_sample *sample = NULL;
        OK(ew_subgraph(context, graph_of(context, &o.edges), &nodes->tensor, &sample));
        const fetched f = fetch(context, sample);
        const numbering n = number_seeds(&o, &f);
        int64_t e = 0;
        for (int64_t row = 0; row < n.count; row++)
            for (int64_t id = 0; id < o.edges.count; id++) {
                if (!can_be_drawn(&o, id) || (double)o.edges.dst[id] != f.nodes[row] ||
                    !n.labels[o.edges.src[id]])
                    continue;
                REQUIRE(e < f.num_edges && f.edge_ids[e] == (double)id && f.dst[e] == (double)row &&
                            f.src[e] == (double)(n.labels[o.edges.src[id]] - 1),
                        "edge %" PRId64 " should be %" PRId64, e, id);
                e++;
            }
        ck_assert(e == f.num_edges && n.count == f.num_nodes);
        expect_blocks(context, &f);
    }
}
END_TEST

/* Each of so many seeds has `degree` edges from node 0, with these weights or none. */
static order stars(int64_t count, int64_t degree, const double *weights)
{
    order o = {{count, count, count * degree, test_memory(count * degree, 8),
                test_memory(count * degree, 8)},
               count,
               test_memory(count, 8),
               .hops = 1,
               .weight_dtype = EW_F64};
    double *all = test_memory(count * degree, sizeof *all);
    for (int64_t e = 0; e < count * degree; e++) {
        o.edges.dst[e] = o.seeds[e / degree] = e / degree;
        all[e] = weights ? weights[e % degree] : 1;
    }
    o.weights = weights ? all : NULL;
    return o;
}

/* Counts, for each seed, the mask of its ranks, or the two lowest that are drawn or left out. */
static int64_t outcome_of(const double *ids, int64_t fanout, int64_t degree)
{
    uint64_t mask = 0;
    for (int64_t n = 0; n < fanout; n++)
        mask |= UINT64_C(1) << (int64_t)ids[n] % degree;
    if (degree <= 8)
        return (int64_t)mask;
    mask = fanout > 2 ? ~mask & ((UINT64_C(1) << degree) - 1) : mask;
    return 64 * __builtin_ctzll(mask) + 63 - __builtin_clzll(mask);
}

enum { OUTCOMES = 64 * 64 };

static void expect_outcomes(order o, int64_t degree, const double *chances)
{
    const fetched f = draw(plain_context(), &o);
    double *counts = test_memory(OUTCOMES, sizeof *counts);
    ck_assert_int_eq(f.num_edges, o.seed_count * o.fanouts[0]);
    for (int64_t i = 0; i < o.seed_count; i++)
        counts[outcome_of(f.edge_ids + i * o.fanouts[0], o.fanouts[0], degree)]++;
    expect_frequencies(counts, chances, OUTCOMES);
}

static int64_t trials(void)
{
    return tested.small_tier ? 3500 : 60000;
}

START_TEST(each_subset_is_as_likely)
{
    static const double ones[7] = {1, 1, 1, 1, 1, 1, 1};
    double *chances = test_memory(OUTCOMES, sizeof *chances);
    for (unsigned mask = 0; mask < 128; mask++)
        chances[mask] = __builtin_popcount(mask) == 3 ? 1.0 / 35 : 0;
    for (int weighted = 0; weighted < 2; weighted++) {
        order o = stars(trials(), 7, weighted ? ones : NULL);
        o.fanouts[0] = 3;
        expect_outcomes(o, 7, chances);
    }
}
END_TEST

START_TEST(each_large_subset_is_as_likely)
{
    enum { DEGREE = 35 };
    double *chances = test_memory(OUTCOMES, sizeof *chances);
    for (int a = 0; a < DEGREE; a++)
        for (int b = a + 1; b < DEGREE; b++)
            chances[64 * a + b] = 2.0 / DEGREE / (DEGREE - 1);
    order o = stars(trials(), DEGREE, NULL);
    o.fanouts[0] = DEGREE - 2;
    expect_outcomes(o, DEGREE, chances);
}
END_TEST

/* Uniform with replacement; and weights in three chunks, with and without. */
START_TEST(pairs_come_up_as_often_as_they_should)
{
    enum { DEGREE = 40 };
    static const double weights[DEGREE] = {[1] = 1, [15] = 4, [16] = 2, [20] = 0.5, [39] = 2.5};
    for (int variant = 0; variant < 3; variant++) {
        const int64_t degree = variant ? DEGREE : 12;
        order o = stars(trials(), degree, variant ? weights : NULL);
        double *chances = test_memory(OUTCOMES, sizeof *chances);
        o.fanouts[0] = 2;
        o.replace = variant < 2;
        for (int64_t a = 0; a < degree; a++)
            for (int64_t b = 0; b < degree; b++) {
                const double first = variant ? weights[a] / 10 : 1.0 / 12;
                const double second = variant ? weights[b] / 10 : 1.0 / 12;
                chances[a < b ? 64 * a + b : 64 * b + a] +=
                    first * (o.replace ? second : (a != b) * second / (1 - first));
            }
        describe("variant %d", variant);
        expect_outcomes(o, degree, chances);
    }
}
END_TEST

START_TEST(one_node_draws_afresh_with_each_seed_and_without_one)
{
    ew_context *context = plain_context();
    const order o = stars(1, 5, NULL);
    const ew_graph *graph = graph_of(context, &o.edges);
    const ew_tensor seeds = ew_vector(o.seeds, ew_cpu(), EW_I64, 1);
    double counts[32] = {0};
    double chances[32];
    for (unsigned mask = 0; mask < 32; mask++)
        chances[mask] = __builtin_popcount(mask) == 2 ? 0.1 : 0;
    ew_sample_args args = {sizeof args, &seeds, &(int64_t){2}, .hops = 1};
    ew_sample *sample = NULL;
    for (uint64_t seed = 0; seed < (tested.small_tier ? 60 : 1000); seed++) {
        const int scope = scope_open();
        args.rng_seed = &seed;
        OK(ew_sample_neighbors(context, graph, &args, &sample));
        counts[outcome_of(fetch(context, sample).edge_ids, 2, 5)]++;
        scope_close(scope);
    }
    expect_frequencies(counts, chances, 32);
    args = (ew_sample_args){sizeof args, &seeds, &(int64_t){100}, .hops = 1, .replace = 1};
    OK(ew_sample_neighbors(context, graph, &args, &sample));
    const double *first = fetch(context, sample).edge_ids;
    OK(ew_sample_neighbors(context, graph, &args, &sample));
    const double *second = fetch(context, sample).edge_ids;
    int differing = 0;
    for (int e = 0; e < 100; e++)
        differing += first[e] != second[e];
    ck_assert_int_gt(differing, 0);
}
END_TEST

START_TEST(weights_may_be_of_any_size)
{
    static const double weights[36] = {1.7e308, 1.7e308, [17] = 1, [18] = 1e-150, [35] = 5e-324};
    order o = stars(50, 36, weights);
    for (int64_t fanout = 2; fanout <= 5; fanout++) {
        o.fanouts[0] = fanout;
        const fetched f = draw(plain_context(), &o);
        expect_lawful(&o, &f);
        for (int64_t e = 0; e < f.num_edges; e++)
            ck_assert(weights[(int64_t)f.edge_ids[e] % 36] >= (fanout == 2   ? 1e308
                                                               : fanout == 3 ? 1
                                                               : fanout == 4 ? 1e-150
                                                                             : 0));
    }
}
END_TEST

START_TEST(bad_arguments_are_named)
{
    ew_context *context = plain_context();
    ew_sample *sample = NULL;
    ew_graph *block = NULL;
    double weights[20] = {1};
    for (int kind = 0; kind < 3; kind++) {
        weights[18] = weights[19] = kind == 0 ? -2 : kind == 1 ? INFINITY : NAN;
        order o = stars(600, 20, weights);
        o.fanouts[0] = 1;
        o.seeds[0] = 400;
        FAILS(try_order(context, &o, &sample), EW_ERROR_ARGUMENT, "weight[8018] is ",
              kind == 0   ? "-2"
              : kind == 1 ? "inf"
                          : "nan");
        ck_assert_ptr_null(sample);
    }
    order o = stars(3, 2, NULL);
    o.fanouts[0] = -2;
    FAILS(try_order(context, &o, &sample), EW_ERROR_ARGUMENT, "fanouts[0] is -2");
    o.fanouts[0] = INT32_MAX;
    o.replace = true;
    FAILS(try_order(context, &o, &sample), EW_ERROR_UNSUPPORTED, "6442450941 edges");
    o.hops = -1;
    FAILS(try_order(context, &o, &sample), EW_ERROR_ARGUMENT, "hops is -1");
    o.hops = 0;
    const fetched f = draw(context, &o);
    FAILS(ew_sample_block(context, f.sample, 0, &block), EW_ERROR_ARGUMENT, "layer is 0", "0 hops");
    FAILS(ew_sample_ids(context, NULL, NULL, NULL), EW_ERROR_ARGUMENT, "sample is NULL");
    ck_assert(ew_sample_num_nodes(f.sample, 1) == -1 && ew_sample_num_edges(NULL, 0) == -1);
    o.edges.num_src++;
    FAILS(try_order(context, &o, &sample), EW_ERROR_ARGUMENT, "must be square");
}
END_TEST

START_TEST(memory_follows_the_sample)
{
    SKIP_IF(!tested.info->usable, "a fallback allocates on the host");
    order o = stars(1, tested.small_tier ? 20000 : 2000000, NULL);
    o.edges.num_src = o.edges.num_dst = o.edges.count;
    const ew_graph *graph = graph_of(plain_context(), &o.edges);
    test_allocator *allocator = counting_allocator();
    ew_context *context = test_context((ew_context_args){.allocator = &allocator->allocator});
    const ew_tensor seeds = ew_vector(o.seeds, ew_cpu(), EW_I64, 1);
    ew_sample *sample = NULL;
    OK(ew_sample_neighbors(
        context, graph,
        &(ew_sample_args){sizeof(ew_sample_args), &seeds, (int64_t[]){50, 5}, .hops = 2}, &sample));
    ck_assert_int_eq(fetch(plain_context(), sample).num_edges, 50);
    ck_assert_uint_lt(allocator->largest, 10000);
}
END_TEST

START_TEST(rows_are_fetched_from_pinned_memory)
{
    ew_context *context = plain_context();
    array *table =
        array_randomize(array_new(cpu_context(), EW_F32, PADDED, SHAPE(5000, 4)), SMOOTH);
    const array *index = array_of(context, EW_I32, VALUES(4999, 0, 77, 0));
    array *out = array_new(context, EW_F32, DENSE, SHAPE(4, 4));
    double wanted[16];
    for (int i = 0; i < 16; i++)
        wanted[i] = table->values[4 * (int64_t)index->values[i / 4] + i % 4];
    const ew_gather_args args = {sizeof args, {&index->tensor}, &table->tensor, &out->tensor};
    const bool on_gpu = !tested.is_cpu && tested.info->usable;
    const size_t bytes = (size_t)table->whole.shape[0] * 4;
    for (size_t pinned = bytes / 2; pinned <= bytes; pinned += bytes / 2) {
        OK(ew_pin(context, table->whole.data, pinned));
        if (on_gpu && pinned < bytes)
            FAILS(ew_fetch_rows(context, &args), EW_ERROR_ARGUMENT, "not pinned");
        else
            OK(ew_fetch_rows(context, &args));
        OK(ew_unpin(context, table->whole.data));
    }
    EXPECT_EQUAL(out, wanted);
    if (on_gpu)
        FAILS(ew_fetch_rows(context, &args), EW_ERROR_ARGUMENT, "not pinned");
    FAILS(ew_pin(context, NULL, 1), EW_ERROR_ARGUMENT, "memory is NULL");
}
END_TEST

const test_entry sample_tests[] = {
    {&every_case_gives_lawful_samples_like_the_cpus, graph_case_count, graph_case_name},
    {&a_sample_of_many_ranges, NULL, NULL},
    {&subgraph_has_every_edge_between_its_nodes, graph_case_count, graph_case_name},
    {&each_subset_is_as_likely, NULL, NULL},
    {&each_large_subset_is_as_likely, NULL, NULL},
    {&pairs_come_up_as_often_as_they_should, NULL, NULL},
    {&one_node_draws_afresh_with_each_seed_and_without_one, NULL, NULL},
    {&weights_may_be_of_any_size, NULL, NULL},
    {&bad_arguments_are_named, NULL, NULL},
    {&memory_follows_the_sample, NULL, NULL},
    {&rows_are_fetched_from_pinned_memory, NULL, NULL},
    {0},
};
