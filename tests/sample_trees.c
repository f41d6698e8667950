/* Samples by type, by time, disjoint, and with excluded edges. */
#include "support/draws.h"

#include <string.h>

enum { TYPES = 5, HOPS = 2 };

typedef struct order {
    edge_set edges;
    int64_t *types, *node_time, *edge_time, *seed_time, *seeds, *exclude;
    double *weights;
    int64_t seed_count, exclude_count;
    int64_t fanouts[HOPS], type_fanouts[HOPS][TYPES];
    ew_sample_args args;
} order;

static const ew_tensor *vector_of(ew_context *context, int64_t count, const int64_t *values)
{
    return values ? &array_of_indices(context, EW_I64, SPACED, count, values)->tensor : NULL;
}

static ew_status try_order(ew_context *context, const order *o, ew_sample **sample)
{
    ew_sample_args a = o->args;
    a.seeds = vector_of(context, o->seed_count, o->seeds);
    a.node_time = vector_of(context, o->edges.num_dst, o->node_time);
    a.edge_time = vector_of(context, o->edges.count, o->edge_time);
    a.seed_time = vector_of(context, o->seed_count, o->seed_time);
    a.exclude = vector_of(context, o->exclude_count, o->exclude);
    a.weight = o->weights ? &array_of(context, EW_F64, o->edges.count, o->weights)->tensor : NULL;
    a.fanouts = o->fanouts;
    a.type_fanouts = o->type_fanouts[0];
    a.rng_seed = &(uint64_t){7};
    return ew_sample_neighbors(
        context, with_types(context, graph_of(context, &o->edges), o->types, TYPES), &a, sample);
}

static fetched draw(ew_context *context, const order *o)
{
    ew_sample *sample = NULL;
    OK(try_order(context, o, &sample));
    return fetch(context, sample);
}

static int64_t *random_values(int64_t count, int64_t bound)
{
    int64_t *values = test_memory(count, sizeof *values);
    for (int64_t i = 0; i < count; i++)
        values[i] = random_below(bound);
    return values;
}

static order random_order(int i)
{
    static const int64_t fanouts[] = {-1, 0, 1, 2, 3, 3, 40};
    const int64_t nodes = 2 + random_below(30);
    const int64_t count = 1 + random_below(i % 4 ? 300 : 3000);
    order o = {{nodes, nodes, count, random_values(count, nodes + 1), random_values(count, nodes)},
               random_values(count, TYPES),
               .seed_count = i % 10 == 5 ? 60 : random_below(6), /* for several groves */
               .args = EW_SAMPLE_ARGS_INIT};
    for (int64_t e = 0; e < count; e++) {
        o.edges.src[e]--;
        o.edges.dst[e] = e % 2 ? o.edges.dst[e] : 0;
    }
    o.seeds = random_values(o.seed_count, nodes / 2);
    o.node_time = random_below(3) ? NULL : random_values(nodes, 9);
    o.edge_time = random_below(2) ? NULL : random_values(count, 9);
    const bool has_times = o.node_time || o.edge_time;
    o.seed_time =
        has_times && (!o.node_time || random_below(2)) ? random_values(o.seed_count, 10) : NULL;
    o.args.is_sorted = o.edge_time && random_below(2);
    for (int64_t e = 0; o.args.is_sorted && e < count; e++)
        o.edge_time[e] = e * 9 / count;
    o.exclude_count = random_below(count);
    o.exclude = random_below(2) ? NULL : random_values(o.exclude_count, count);
    o.args.strategy = has_times && random_below(3) == 0 ? EW_TIME_LAST : EW_TIME_UNIFORM;
    o.args.replace = !o.args.strategy && random_below(3) == 0;
    o.args.disjoint = has_times || i % 10 == 5 || random_below(2);
    o.args.hops = HOPS;
    o.weights = !o.args.strategy && random_below(4) == 0 ? test_memory(count, 8) : NULL;
    for (int64_t e = 0; o.weights && e < count; e++)
        o.weights[e] = (double)random_below(3);
    for (int hop = 0; hop < HOPS; hop++) {
        o.fanouts[hop] = random_below(3) ? EW_FANOUT_BY_TYPE : PICK(fanouts);
        for (int type = 0; type < TYPES; type++)
            o.type_fanouts[hop][type] = PICK(fanouts);
    }
    return o;
}

static int64_t time_of(const order *o, int64_t e)
{
    return o->edge_time ? o->edge_time[e] : o->node_time ? o->node_time[o->edges.src[e]] : 0;
}

/* Lists the edges that a node may take, of a type or for -1 of any. */
static int64_t candidates_of(const order *o, const bool *excluded, int64_t node, int64_t tree,
                             int64_t type, int64_t *found)
{
    const int64_t until = o->seed_time   ? o->seed_time[tree]
                          : o->node_time ? o->node_time[o->seeds[tree]]
                                         : 0;
    int64_t count = 0;
    for (int64_t e = 0; e < o->edges.count; e++)
        if (o->edges.dst[e] == node && o->edges.src[e] >= 0 && (type < 0 || o->types[e] == type) &&
            !excluded[e] && (!o->weights || o->weights[e] > 0) && time_of(o, e) <= until &&
            (!o->node_time || o->node_time[o->edges.src[e]] <= until))
            found[count++] = e;
    return count;
}

/* Of the drawn edges from `first` on. Returns how many belong to these candidates. */
static int64_t expect_draws(const order *o, const fetched *f, int64_t first, int64_t fanout,
                            const int64_t *candidates, int64_t count)
{
    const bool whole = fanout < 0 || count == 0 || (!o->args.replace && count < fanout);
    const int64_t drawn = whole ? count : fanout;
    REQUIRE(first + drawn <= f->num_edges, "too few edges");
    for (int64_t e = first; e < first + drawn; e++) {
        const int64_t id = (int64_t)f->edge_ids[e];
        int64_t later = 0;
        bool is_among = false;
        for (const int64_t *other = candidates; other < candidates + count; other++) {
            is_among |= *other == id;
            later += time_of(o, *other) > time_of(o, id) ||
                     (time_of(o, *other) == time_of(o, id) && *other > id);
        }
        REQUIRE(is_among && (!o->args.strategy || later < drawn), "edge %d cannot be %d", (int)e,
                (int)id);
        for (int64_t earlier = first; earlier < e && (whole || !o->args.replace); earlier++)
            REQUIRE(f->edge_ids[earlier] != (double)id, "%d is drawn twice", (int)id);
    }
    return drawn;
}

static void expect_numbering(const order *o, const fetched *f, const double *trees,
                             const double *types)
{
    int64_t known = ew_sample_num_nodes(f->sample, 0);
    for (int64_t i = 0; i < o->seed_count && o->args.disjoint; i++)
        ck_assert(known == o->seed_count && f->nodes[i] == (double)o->seeds[i] &&
                  trees[i] == (double)i);
    for (int64_t e = 0; e < f->num_edges; e++) {
        const int64_t id = (int64_t)f->edge_ids[e];
        int64_t label = 0;
        while (label < f->num_nodes && (f->nodes[label] != (double)o->edges.src[id] ||
                                        trees[label] != trees[(int64_t)f->dst[e]]))
            label++;
        REQUIRE(f->src[e] == (double)label && label <= known && types[e] == (double)o->types[id] &&
                    f->nodes[(int64_t)f->dst[e]] == (double)o->edges.dst[id],
                "edge %d has wrong ends or a wrong type", (int)e);
        known += label == known;
    }
    ck_assert_int_eq(known, f->num_nodes);
}

static void expect_lawful(ew_context *context, const order *o, const fetched *f)
{
    array *trees = array_upload(array_new(context, EW_I32, DENSE, SHAPE(f->num_nodes)));
    array *types = array_new(context, EW_I32, DENSE, SHAPE(f->num_edges));
    ew_graph *block = NULL;
    OK(ew_sample_block(context, f->sample, 0, &block));
    OK(ew_graph_edge_types(context, own_graph(block), &types->tensor));
    if (o->args.disjoint)
        OK(ew_sample_trees(context, f->sample, &trees->tensor));
    expect_numbering(o, f, array_download(trees), array_download(types));
    bool *excluded = test_memory(o->edges.count, 1);
    int64_t *candidates = test_memory(o->edges.count, sizeof *candidates);
    for (int64_t i = 0; o->exclude && i < o->exclude_count; i++)
        excluded[o->exclude[i]] = true;
    int64_t e = 0;
    for (int64_t hop = 0, row = 0; hop < HOPS; hop++) {
        const bool by_type = o->fanouts[hop] == EW_FANOUT_BY_TYPE;
        for (; row < ew_sample_num_nodes(f->sample, (int32_t)hop); row++)
            for (int64_t type = by_type ? 0 : -1; type < (by_type ? TYPES : 0); type++) {
                const int64_t count = candidates_of(o, excluded, (int64_t)f->nodes[row],
                                                    (int64_t)trees->values[row], type, candidates);
                e += expect_draws(o, f, e, by_type ? o->type_fanouts[hop][type] : o->fanouts[hop],
                                  candidates, count);
            }
        ck_assert_int_eq(ew_sample_num_edges(f->sample, (int32_t)hop + 1), e);
    }
}

static int order_count(void)
{
    return tested.small_tier ? 50 : 200;
}

START_TEST(are_lawful_and_like_the_cpus)
{
    ew_context *context = exact_context(&(ew_tuning){.wide_edge_ids = _i % 3 == 0});
    const order o = random_order(_i);
    const fetched f = draw(context, &o);
    expect_lawful(context, &o, &f);
    const fetched wanted = draw(cpu_context(), &o);
    ck_assert(f.num_edges == wanted.num_edges &&
              memcmp(f.edge_ids, wanted.edge_ids, (size_t)f.num_edges * sizeof *f.edge_ids) == 0);
}
END_TEST

/* One node with 60 edges of each of two types. Every tree draws two of each, from its first three.
 */
static order star(int64_t trees)
{
    order o = {{2, 2, 120, test_memory(120, 8), test_memory(120, 8)},
               test_memory(120, 8),
               .edge_time = test_memory(120, 8),
               .seed_time = test_memory(trees, 8),
               .seeds = test_memory(trees, 8),
               .seed_count = trees,
               .fanouts = {EW_FANOUT_BY_TYPE},
               .type_fanouts = {{2, 2}},
               .args = EW_SAMPLE_ARGS_INIT};
    for (int64_t e = 0; e < 120; e++) {
        o.types[e] = e % 2;
        o.edge_time[e] = e >= 6;
    }
    o.args.hops = 1;
    return o;
}

static int variants(void)
{
    return 5;
}

/* Trials succeed in some trees and give up in others. A key without the type or the tree would make
 * the outcomes depend on each other. */
START_TEST(types_and_trees_draw_evenly_and_apart)
{
    order o = star(tested.small_tier ? 1500 : 20000);
    o.args.replace = _i % 2;
    o.args.is_sorted = _i / 2 == 1;
    o.args.strategy = _i == 4 ? EW_TIME_LAST : EW_TIME_UNIFORM;
    for (int64_t e = 0; e < 6 && _i == 4; e++)
        o.edge_time[e] = EW_NO_TIME;
    const fetched f = draw(plain_context(), &o);
    ck_assert_int_eq(f.num_edges, 4 * o.seed_count);
    double counts[81] = {0};
    double chances[81];
    for (const double *ids = f.edge_ids; ids < f.edge_ids + f.num_edges; ids += 4) {
        int cell = 0;
        for (int first = 0; first < 4; first += 2) {
            const int a = (int)ids[first] / 2;
            const int b = (int)ids[first + 1] / 2;
            cell = cell * 9 + (a < b ? a * 3 + b : b * 3 + a);
        }
        counts[cell]++;
    }
    for (int cell = 0; cell < 81; cell++) {
        chances[cell] = 1;
        for (int type = 0, pair = cell % 9; type < 2; type++, pair = cell / 9)
            chances[cell] *= pair / 3 > pair % 3 ? 0
                             : _i % 2            ? (pair % 4 ? 2 : 1) / 9.0
                                                 : (pair % 4 ? 1 : 0) / 3.0;
    }
    expect_frequencies(counts, chances, 81);
}
END_TEST

START_TEST(what_does_not_fit_is_named)
{
    ew_context *context = plain_context();
    ew_sample *sample = NULL;
    order o = star(9);
    o.type_fanouts[0][3] = -4;
    FAILS(try_order(context, &o, &sample), EW_ERROR_ARGUMENT, "fanouts[0][3] is -4");
    o = star(9);
    o.seed_time = NULL;
    FAILS(try_order(context, &o, &sample), EW_ERROR_ARGUMENT, "edge_time needs seed_time");
    o = star(9);
    o.args.strategy = EW_TIME_LAST;
    o.args.replace = 1;
    FAILS(try_order(context, &o, &sample), EW_ERROR_ARGUMENT, "last takes no replace");
    o = star(9);
    o.exclude = (int64_t[]){120};
    o.exclude_count = 1;
    FAILS(try_order(context, &o, &sample), EW_ERROR_INDEX, "exclude[0] is 120");
    o = star(9);
    for (int64_t e = 0; e < 120; e++)
        o.edge_time[e] = e < 50;
    o.args.is_sorted = 1;
    FAILS(try_order(context, &o, &sample), EW_ERROR_ARGUMENT, "is_sorted is set");
}
END_TEST

const test_entry sample_tree_tests[] = {
    {&are_lawful_and_like_the_cpus, order_count, NULL},
    {&types_and_trees_draw_evenly_and_apart, variants, NULL},
    {&what_does_not_fit_is_named, NULL, NULL},
    {0},
};
