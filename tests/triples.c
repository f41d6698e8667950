/* Scores, gradients and ranks of triples. */
#include "support/groups.h"
#include "support/slopes.h"
#include "support/streams.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

typedef struct problem {
    ew_context *context;
    ew_scorer scorer;
    reference_scorer plain;
    int64_t entities, relations;
    bool split, all;
    ew_side side;
    array *entity, *relation, *triples, *out, *upstream, *gradients[2];
} problem;

/* The array itself, or a view of each block. */
static ew_table table_of(const array *a, bool split)
{
    if (!split)
        return (ew_table){&a->tensor, 1};
    const ew_tensor *t = &a->tensor;
    ew_tensor *parts = test_memory(t->shape[1], sizeof *parts);
    for (int64_t block = 0; block < t->shape[1]; block++)
        parts[block] =
            (ew_tensor){(char *)t->data + block * t->strides[1] * (int64_t)ew_dtype_size(t->dtype),
                        t->device,
                        t->dtype,
                        2,
                        {t->shape[0], t->shape[2]},
                        {t->strides[0], t->strides[2]}};
    return (ew_table){parts, t->shape[1]};
}

static array *random_triples(const problem *p, int64_t count)
{
    array *triples = random_array(p->context, PICK(index_dtypes), SHAPE(count, 3));
    for (int64_t i = 0; i < triples->count; i++)
        triples->values[i] = (double)random_below(i % 3 == 1 ? p->relations : p->entities);
    return array_upload(triples);
}

/* `model` is a distance model's sign. With 0, a block may have several terms, or none. */
static problem make_model(ew_context *context, int32_t model, ew_dtype dtype, int64_t entities,
                          int64_t count, int64_t width, flavour taste)
{
    problem p = {context, .entities = entities, .relations = 3};
    const int64_t blocks = model ? 1 + (model == EW_ROTATE) : 1 + random_below(4);
    const int64_t relation_blocks = model ? 1 : 1 + random_below(4);
    ew_score_term *terms = test_memory(6, sizeof *terms);
    terms->sign = model;
    for (int i = 0; !model && i < 6; i++)
        terms[i] =
            (ew_score_term){(int32_t)random_below(blocks), (int32_t)random_below(relation_blocks),
                            (int32_t)random_below(blocks), random_below(2) ? 1 : -1};
    p.split = random_below(2);
    p.side = (ew_side)random_below(2);
    p.entity = array_randomize(random_array(context, dtype, SHAPE(entities, blocks, width)), taste);
    p.relation = array_randomize(
        random_array(context, dtype, SHAPE(p.relations, relation_blocks, width)), taste);
    p.scorer = (ew_scorer){table_of(p.entity, p.split), table_of(p.relation, p.split), terms,
                           model ? 1 : 1 + random_below(6)};
    p.plain = (reference_scorer){p.entity->values, p.relation->values, terms, p.scorer.num_terms,
                                 blocks,           relation_blocks,    width};
    p.triples = random_triples(&p, count);
    describe("%" PRId64 " triples, %" PRId64 " x %" PRId64 " x %" PRId64 ", %s, split %d, side %d",
             count, entities, blocks, width, ew_dtype_name(dtype), p.split, (int)p.side);
    return p;
}

static problem make_problem(ew_context *context, ew_dtype dtype, int64_t entities, int64_t count,
                            int64_t width, flavour taste)
{
    return make_model(context, 0, dtype, entities, count, width, taste);
}

static const int32_t models[] = {0, EW_TRANSE, EW_TRANSE_L2, EW_ROTATE};

static void add_outputs(problem *p, bool all)
{
    const ew_dtype dtype = p->entity->tensor.dtype;
    const int64_t shape[] = {p->triples->tensor.shape[0], p->entities};
    p->all = all;
    p->out = random_array(p->context, dtype, 1 + all, shape);
    p->upstream = array_randomize(random_array(p->context, dtype, 1 + all, shape), SMOOTH);
    p->gradients[0] = array_new(p->context, dtype, DENSE, 3, p->entity->tensor.shape);
    p->gradients[1] = array_new(p->context, dtype, DENSE, 3, p->relation->tensor.shape);
}

static void forward(const void *job)
{
    const problem *p = job;
    const ew_triple_score_args args = {sizeof args, p->scorer, &p->triples->tensor, &p->out->tensor,
                                       p->side};
    OK((p->all ? ew_triple_score_all : ew_triple_score)(p->context, &args));
}

static void backward(const problem *p)
{
    const ew_triple_score_backward_args args = {sizeof args,
                                                p->scorer,
                                                &p->triples->tensor,
                                                &p->upstream->tensor,
                                                table_of(p->gradients[0], p->split).parts,
                                                table_of(p->gradients[1], p->split).parts,
                                                p->side};
    OK((p->all ? ew_triple_score_all_backward : ew_triple_score_backward)(p->context, &args));
}

/* Triple i, with another answer unless that is -1. */
static void triple_at(const problem *p, const array *triples, int64_t i, int64_t answer,
                      int64_t *triple)
{
    for (int at = 0; at < 3; at++)
        triple[at] = (int64_t)triples->values[3 * i + at];
    if (answer >= 0)
        triple[p->side == EW_SIDE_HEAD ? 0 : 2] = answer;
}

/* `skipped` is a triple with a bad id, or -1. */
static void expect_scores(const problem *p, int64_t skipped)
{
    const reference_result scores = result_room(p->out->count);
    const reference_result gradients[] = {result_room(p->entity->count),
                                          result_room(p->relation->count)};
    for (int64_t i = 0; i < p->out->count; i++) {
        int64_t triple[3];
        const int64_t row = p->all ? i / p->entities : i;
        triple_at(p, p->triples, row, p->all ? i % p->entities : -1, triple);
        if (row != skipped)
            reference_triple(&p->plain, triple, &scores, i, p->upstream->values[i], gradients);
    }
    /* The rounding of a difference follows its operands, which are about 1, and not itself. */
    const reference_result *results[] = {&scores, &gradients[0], &gradients[1]};
    const int64_t counts[] = {p->out->count, p->entity->count, p->relation->count};
    for (int k = 0; p->scorer.terms->sign > 1 && k < 3; k++)
        for (int64_t i = 0; i < counts[k]; i++)
            results[k]->slack[i] += k ? 8 : 2;
    forward(p);
    backward(p);
    expect_sums(p->out, &scores, 0);
    expect_sums(p->gradients[0], &gradients[0], 0);
    expect_sums(p->gradients[1], &gradients[1], 0);
}

static int64_t random_block_width(void)
{
    static const int64_t widths[] = {0, 1, 3, 4, 8, 8, 17, 36, 160};
    return widths[random_below(COUNT_OF(widths) - (tested.small_tier ? 2 : 0))];
}

START_TEST(scores_and_gradients_match_the_reference)
{
    const ew_tuning *tuning = strategy(_i);
    SKIP_IF(!tuning, "this processor lacks the instructions");
    ew_context *context = exact_context(tuning);
    for (int round = 0; round < (tested.small_tier ? 4 : 32); round++) {
        const int scope = scope_open();
        const int64_t entities = 1 + random_below(tested.small_tier ? 45 : 140);
        const int64_t count = round == 3 ? 0 : random_below(tested.small_tier ? 45 : 140);
        const int64_t width = random_block_width();
        problem p = make_problem(context, PICK(float_dtypes), entities, count, width, SMOOTH);
        add_outputs(&p, round % 2);
        expect_scores(&p, -1);
        scope_close(scope);
    }
}
END_TEST

/* TransE's values are small integers, whose differences are exact and often 0. */
START_TEST(distances_and_gradients_match_the_reference)
{
    const ew_tuning *tuning = strategy(_i);
    SKIP_IF(!tuning, "this processor lacks the instructions");
    ew_context *context = exact_context(tuning);
    for (int round = 0; round < (tested.small_tier ? 6 : 30); round++) {
        const int scope = scope_open();
        const int32_t model = models[1 + round % 3];
        const int64_t entities = 1 + random_below(tested.small_tier ? 25 : 100);
        const int64_t count = random_below(tested.small_tier ? 20 : 100);
        const int64_t width = random_block_width();
        problem p = make_model(context, model, PICK(float_dtypes), entities, count, width,
                               model == EW_ROTATE ? SMOOTH : COARSE);
        add_outputs(&p, round % 2);
        expect_scores(&p, -1);
        scope_close(scope);
    }
}
END_TEST

START_TEST(a_product_with_many_entities_is_cut_along_them)
{
    for (int64_t entities = 300; entities < 302; entities++) {
        problem p = make_problem(plain_context(), EW_F32, entities, 5, 3, SMOOTH);
        add_outputs(&p, true);
        expect_scores(&p, -1);
    }
}
END_TEST

START_TEST(gradients_match_finite_differences)
{
    for (int round = 0; round < 2 * COUNT_OF(models); round++) {
        problem p = make_model(plain_context(), models[round / 2], EW_F64, 4, 6, 2, SMOOTH);
        add_outputs(&p, round % 2);
        backward(&p);
        expect_slopes(forward, &p, p.entity, p.out, p.upstream, p.gradients[0]);
        expect_slopes(forward, &p, p.relation, p.out, p.upstream, p.gradients[1]);
    }
}
END_TEST

static void rank(const problem *p, const array *known, array **ranks)
{
    for (int i = 0; i < 2; i++)
        ranks[i] = random_array(p->context, index_dtypes[i], 1, p->triples->tensor.shape);
    const ew_triple_rank_args args = {sizeof args,
                                      p->scorer,
                                      &p->triples->tensor,
                                      known ? &known->tensor : NULL,
                                      &ranks[0]->tensor,
                                      &ranks[1]->tensor,
                                      p->side};
    OK(ew_triple_rank(p->context, &args));
}

static double score_of(const problem *p, const int64_t *triple)
{
    double room[3] = {0};
    reference_triple(&p->plain, triple, &(reference_result){room, room + 1, room + 2}, 0, 0, NULL);
    return room[0];
}

/* The values are small integers, so scores are exact and often tie. */
static void expect_ranks(const problem *p, const array *known)
{
    const int64_t count = p->triples->tensor.shape[0];
    const reference_result wanted = result_room(count);
    bool *is_known = test_memory(p->entities * p->relations * p->entities, sizeof *is_known);
    int64_t own[3];
    int64_t rival[3];
    for (int64_t k = 0; known && k < known->tensor.shape[0]; k++) {
        triple_at(p, known, k, -1, own);
        is_known[(own[0] * p->relations + own[1]) * p->entities + own[2]] = true;
    }
    for (int64_t i = 0; i < count; i++) {
        triple_at(p, p->triples, i, -1, own);
        const double truth = score_of(p, own);
        wanted.values[i] = wanted.args[i] = 1;
        for (int64_t e = 0; e < p->entities; e++) {
            triple_at(p, p->triples, i, e, rival);
            if (memcmp(own, rival, sizeof own) == 0 ||
                is_known[(rival[0] * p->relations + rival[1]) * p->entities + rival[2]])
                continue;
            wanted.values[i] += score_of(p, rival) > truth;
            wanted.args[i] += score_of(p, rival) >= truth;
        }
    }
    array *ranks[2];
    rank(p, known, ranks);
    EXPECT_EQUAL(ranks[0], wanted.values);
    EXPECT_EQUAL(ranks[1], wanted.args);
}

START_TEST(filtered_ranks_match_the_reference)
{
    const ew_tuning *tuning = strategy(_i);
    SKIP_IF(!tuning, "this processor lacks the instructions");
    ew_context *context = exact_context(tuning);
    for (int round = 0; round < (tested.small_tier ? 2 : 16); round++) {
        const int scope = scope_open();
        const int64_t entities = 1 + random_below(tested.small_tier ? 50 : 160);
        const int64_t count = random_below(tested.small_tier ? 80 : 200);
        const int64_t width = random_block_width();
        const problem p = make_model(context, round % 2 ? 0 : models[(_i + round / 2) % 3],
                                     PICK(float_dtypes), entities, count, width, COARSE);
        expect_ranks(&p, round % 4 == 1
                             ? NULL
                             : random_triples(&p, entities * (tested.small_tier ? 8 : entities)));
        scope_close(scope);
    }
}
END_TEST

/* With values whose sums round, wherever the twin stands in a tile. */
START_TEST(equal_entities_tie_exactly)
{
    const ew_tuning *tuning = strategy(_i);
    SKIP_IF(!tuning, "this processor lacks the instructions");
    const int64_t entities = tested.small_tier ? 75 : 333;
    const problem p =
        make_model(exact_context(tuning), _i % 2 ? models[1 + _i / 2 % 3] : 0, float_dtypes[_i % 4],
                   entities, tested.small_tier ? 5 : 150, tested.small_tier ? 9 : 150, SMOOTH);
    for (int64_t i = 0; i < p.entity->count; i++)
        p.entity->values[i] = p.entity->values[i % (p.entity->count / entities)];
    array_upload(p.entity);
    array *ranks[2];
    rank(&p, NULL, ranks);
    const double *optimistic = array_download(ranks[0]);
    const double *pessimistic = array_download(ranks[1]);
    for (int64_t i = 0; i < ranks[0]->count; i++)
        REQUIRE(optimistic[i] == 1 && pessimistic[i] == (double)entities, "ranks %g to %g",
                optimistic[i], pessimistic[i]);
}
END_TEST

START_TEST(a_nan_ranks_last)
{
    ew_context *context = plain_context();
    for (int i = 0; i < COUNT_OF(float_dtypes); i++) {
        problem p = {context, EW_SCORER_INIT};
        OK(ew_scorer_preset(&p.scorer, "DistMult"));
        p.scorer.entity =
            table_of(matrix_of(context, float_dtypes[i], 1, VALUES(NAN, 0.2, 0.9)), false);
        p.scorer.relation = table_of(matrix_of(context, float_dtypes[i], 1, VALUES(1)), false);
        p.triples = matrix_of(context, EW_I32, 3, VALUES(1, 0, 0, 1, 0, 1, 0, 0, 2));
        array *ranks[2];
        rank(&p, NULL, ranks);
        EXPECT_VALUES(ranks[0], 3, 2, 3);
        EXPECT_VALUES(ranks[1], 3, 2, 3);
        rank(&p, matrix_of(context, EW_I64, 3, VALUES(1, 0, 2, 1, 0, 2, 1, 0, 0)), ranks);
        EXPECT_VALUES(ranks[0], 2, 1, 3);
    }
}
END_TEST

START_TEST(a_deferred_bad_id_costs_its_own_triple)
{
    for (int round = 0; round < 2 * COUNT_OF(models); round++) {
        const bool all = round % 2;
        problem p = make_model(context_on(NULL, EW_CHECK_DEFERRED), models[round / 2], EW_F32, 5, 6,
                               4, SMOOTH);
        p.triples->values[3 * 2 + 1] = 3;
        array_upload(p.triples);
        add_outputs(&p, all);
        expect_scores(&p, 2);
        array *ranks[2];
        rank(&p, p.triples, ranks);
        ck_assert(array_download(ranks[0])[2] == 0 && ranks[0]->values[3] > 0);
        FAILS(ew_synchronize(p.context), EW_ERROR_INDEX, "triples[2, 1] is 3",
              "the number of relations is 3");
    }
}
END_TEST

START_TEST(bad_terms_and_tables_are_ordinary_errors)
{
    problem p = make_problem(plain_context(), EW_F32, 5, 6, 4, SMOOTH);
    add_outputs(&p, false);
    const ew_triple_score_args good = {sizeof good, p.scorer, &p.triples->tensor, &p.out->tensor};
    ew_triple_score_args args = good;
    args.scorer.num_terms = 1;
    args.scorer.terms = &(ew_score_term){0, 4, 0, 1};
    FAILS(ew_triple_score(p.context, &args), EW_ERROR_INDEX, "terms[0] has the relation block 4");
    args.scorer.terms = &(ew_score_term){0, 0, -1, 1};
    FAILS(ew_triple_score(p.context, &args), EW_ERROR_INDEX, "terms[0] has the tail block -1");
    args.scorer.terms = &(ew_score_term){0, 0, 0, 2};
    FAILS(ew_triple_score(p.context, &args), EW_ERROR_ARGUMENT, "the sign 2");
    args.scorer.num_terms = EW_MAX_TERMS + 1;
    FAILS(ew_triple_score(p.context, &args), EW_ERROR_ARGUMENT, "257 terms");
    args = good;
    args.scorer.entity.count = EW_MAX_PARTS + 1;
    FAILS(ew_triple_score(p.context, &args), EW_ERROR_ARGUMENT, "entity comes in 9 tensors");
    args = good;
    args.side = (ew_side)2;
    FAILS(ew_triple_score_all(p.context, &args), EW_ERROR_ARGUMENT, "side is 2");
    FAILS(ew_scorer_preset(&args.scorer, "transh"), EW_ERROR_ARGUMENT, "transh", "autosf");
    problem moved = make_model(p.context, EW_TRANSE, EW_F32, 5, 6, 4, SMOOTH);
    args.scorer = moved.scorer;
    OK(ew_scorer_preset(&args.scorer, "RotatE"));
    FAILS(ew_triple_score(p.context, &args), EW_ERROR_ARGUMENT, "entity has 1 blocks", "angles");
    args.scorer.terms = (ew_score_term[]){{0, 0, 0, 1}, {0, 0, 0, EW_TRANSE}};
    args.scorer.num_terms = 2;
    FAILS(ew_triple_score(p.context, &args), EW_ERROR_ARGUMENT, "one term, but there are 2");
    expect_scores(&p, -1);
}
END_TEST

START_TEST(a_few_triples_of_a_large_table_in_any_layout)
{
    for (int round = 0; round < 24; round++) {
        problem p =
            make_problem(exact_context(&(ew_tuning){0}), float_dtypes[round % 4], 90, 5, 7, SMOOTH);
        add_outputs(&p, false);
        expect_scores(&p, -1);
    }
}
END_TEST

START_TEST(known_triples_may_share_an_entity_and_repeat)
{
    for (int round = 0; round < 4; round++) {
        problem p = make_problem(plain_context(), EW_F32, 9, 12, 2, COARSE);
        array *known = random_triples(&p, 400);
        const int anchor = p.side == EW_SIDE_HEAD ? 2 : 0;
        for (int64_t i = 0; i < 400; i++) {
            known->values[3 * i + anchor] = p.triples->values[anchor];
            known->values[3 * i + 2 - anchor] =
                (double)random_below(3 + 2 * (int64_t)known->values[3 * i + 1]);
        }
        expect_ranks(&p, array_upload(known));
    }
}
END_TEST

const test_entry triple_tests[] = {
    {&a_few_triples_of_a_large_table_in_any_layout, NULL, NULL},
    {&known_triples_may_share_an_entity_and_repeat, NULL, NULL},
    {&scores_and_gradients_match_the_reference, strategy_count, strategy_name},
    {&distances_and_gradients_match_the_reference, strategy_count, strategy_name},
    {&a_product_with_many_entities_is_cut_along_them, NULL, NULL},
    {&gradients_match_finite_differences, NULL, NULL},
    {&filtered_ranks_match_the_reference, strategy_count, strategy_name},
    {&equal_entities_tie_exactly, strategy_count, strategy_name},
    {&a_nan_ranks_last, NULL, NULL},
    {&a_deferred_bad_id_costs_its_own_triple, NULL, NULL},
    {&bad_terms_and_tables_are_ordinary_errors, NULL, NULL},
    {0},
};
