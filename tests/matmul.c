/* Typed matmuls, dense layers and groups of them. */
#include "support/groups.h"
#include "support/slopes.h"
#include "support/streams.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Two factors rounded to 11 bits. */
static const double tf32_error = 0x1.1p-10;

typedef struct problem {
    ew_context *context;
    grouped by;
    bool dense, tf32;
    array *x, *weight, *bias, *out, *upstream, *grad_x, *grad_weight, *grad_bias;
} problem;

static problem make_problem(ew_context *context, grouped by, bool dense, ew_dtype dtype,
                            int64_t depth, int64_t width)
{
    problem p = {context, by, dense};
    const int64_t rows = by.members.count;
    const int64_t weights[] = {by.members.num_dst, depth, width};
    const int64_t biases[] = {by.members.num_dst, width};
    p.x = array_randomize(random_rows(context, dtype, rows, depth), SMOOTH);
    p.weight = array_randomize(random_array(context, dtype, 3 - dense, weights + dense), SMOOTH);
    p.bias = array_randomize(random_array(context, dtype, 2 - dense, biases + dense), SMOOTH);
    p.upstream = array_randomize(random_rows(context, dtype, rows, width), SMOOTH);
    p.out = random_rows(context, dtype, rows, width);
    p.grad_x = random_rows(context, dtype, rows, depth);
    p.grad_weight = random_array(context, dtype, 3 - dense, weights + dense);
    p.grad_bias = random_array(context, dtype, 2 - dense, biases + dense);
    describe("%" PRId64 " x %" PRId64 " x %" PRId64 ", %" PRId64 " types, %s", rows, depth, width,
             weights[0], ew_dtype_name(dtype));
    return p;
}

static void forward(const void *job)
{
    const problem *p = job;
    const ew_matmul_args args = {sizeof args,
                                 p->by.groups,
                                 &p->x->tensor,
                                 &p->weight->tensor,
                                 &p->bias->tensor,
                                 &p->out->tensor,
                                 0,
                                 p->tf32};
    OK((p->by.groups.offsets ? ew_segment_matmul : ew_gather_matmul)(p->context, &args));
}

static void backward(const problem *p)
{
    const ew_matmul_backward_args args = {sizeof args,
                                          p->by.groups,
                                          &p->x->tensor,
                                          &p->weight->tensor,
                                          &p->upstream->tensor,
                                          &p->grad_x->tensor,
                                          &p->grad_weight->tensor,
                                          &p->grad_bias->tensor,
                                          p->tf32};
    OK(ew_matmul_backward(p->context, &args));
}

/* The bias's gradient takes the place of the edge data's. */
static reference_typed_results solve(const problem *p)
{
    const edge_set *members = &p->by.members;
    const int64_t width = p->out->tensor.shape[1];
    edge_set loops = {members->count, members->count, members->count, members->src,
                      test_memory(members->count, 8)};
    reference_typed_results r = {result_room(p->out->count), result_room(p->x->count),
                                 result_room(p->weight->count)};
    for (int64_t i = 0; i < members->count; i++)
        loops.dst[i] = members->dst[i] < 0 ? -1 : i;
    reference_typed(&loops,
                    &(reference_typed_inputs){members->dst, p->x->values, p->weight->values,
                                              p->upstream->values, NULL, NULL, 1,
                                              p->x->tensor.shape[1], width},
                    &r);
    r.grad_edge_data = result_room(p->bias->count);
    for (int64_t i = 0; i < p->out->count; i++)
        if (members->dst[i / width] >= 0) {
            const int64_t at = members->dst[i / width] * width + i % width;
            reference_add(&r.out, i, p->bias->values[at]);
            reference_add(&r.grad_edge_data, at, p->upstream->values[i]);
        }
    return r;
}

static void expect_all(const problem *p, const reference_typed_results *wanted)
{
    const double relative = p->tf32 ? tf32_error : 0;
    expect_sums(p->out, &wanted->out, relative);
    expect_sums(p->grad_x, &wanted->grad_x, relative);
    expect_sums(p->grad_weight, &wanted->grad_weight, relative);
    expect_sums(p->grad_bias, &wanted->grad_edge_data, 0);
}

/* Type 1 has half the rows, many have none or one, and some rows have no type. */
static edge_set skewed_types(int64_t rows, int64_t types)
{
    const edge_set edges = {1, types, rows, test_memory(rows, 8), test_memory(rows, 8)};
    for (int64_t i = 0; i < rows; i++)
        edges.dst[i] = random_below(2) ? 1 % types : random_below(1 + random_below(types + 1)) - 1;
    return edges;
}

static int64_t random_side(void)
{
    static const int64_t sides[] = {0, 1, 3, 8, 10, 16, 24, 32, 41, 64, 72, 136, 264};
    return sides[random_below(COUNT_OF(sides) - (tested.small_tier ? 2 : 0))];
}

static void check_typed(ew_context *context, const edge_set *types, ew_dtype dtype, int64_t depth,
                        int64_t width, bool tf32)
{
    const int scope = scope_open();
    problem p =
        make_problem(context, groups_of(context, types, (group_form)random_below(GROUP_FORMS)),
                     false, dtype, depth, width);
    p.tf32 = tf32;
    forward(&p);
    backward(&p);
    const reference_typed_results wanted = solve(&p);
    expect_all(&p, &wanted);
    scope_close(scope);
}

START_TEST(matches_the_reference)
{
    const ew_tuning *tuning = strategy(_i);
    SKIP_IF(!tuning, "this processor lacks the instructions");
    ew_context *context = exact_context(tuning);
    for (int round = 0; round < (tested.small_tier ? 5 : 40); round++) {
        const int64_t rows = random_below(tested.small_tier ? 200 : 700);
        const edge_set types = skewed_types(rows, 1 + random_below(tested.small_tier ? 4 : 12));
        const int64_t depth = random_side();
        check_typed(context, &types, float_dtypes[round % 5 % 4], depth, random_side(),
                    round % 5 == 4);
    }
}
END_TEST

static void make_dense(problem *p)
{
    array **all[] = {&p->x,   &p->weight, &p->bias,       &p->upstream,
                     &p->out, &p->grad_x, &p->grad_weight};
    for (int i = 0; i < COUNT_OF(all); i++) {
        *all[i] = array_new(p->context, (*all[i])->tensor.dtype, DENSE, (*all[i])->tensor.ndim,
                            (*all[i])->tensor.shape);
        if (i < 4)
            array_randomize(*all[i], SMOOTH);
    }
}

/* Only such operands reach the large tile and the vector loads. Each form has ragged edges. */
START_TEST(every_tile_on_dense_operands)
{
    SKIP_ON_CPU();
    ew_context *context =
        exact_context(&(ew_tuning){.matmul_tile = 1 + _i % 4, .piece_edges = 128});
    const edge_set types = skewed_types(tested.small_tier ? 270 : 1000, 2);
    const ew_dtype dtype = float_dtypes[_i / 4 % 4];
    problem p = make_problem(context, groups_of(context, &types, CHECKED_INDEX), false, dtype,
                             tested.small_tier ? 72 : 136, 136);
    make_dense(&p);
    p.tf32 = _i >= 16;
    forward(&p);
    backward(&p);
    const reference_typed_results wanted = solve(&p);
    expect_all(&p, &wanted);
}
END_TEST

/* Four tiles in four dtypes, and in TF32. */
static int tile_case_count(void)
{
    return 20;
}

/* Ranks compare products that different kernels made. Depth 10 leaves x unaligned. */
START_TEST(streaming_gives_the_bits_of_tiles)
{
    SKIP_ON_CPU();
    const int64_t shapes[][2] = {{10, 136}, {24, 8}, {64, 40}, {72, 72}, {248, 24}, {8, 256}};
    const edge_set types = skewed_types(tested.small_tier ? 300 : 3000, 3);
    for (int i = 0; i < COUNT_OF(shapes); i++) {
        ew_context *context = exact_context(&(ew_tuning){.piece_edges = i % 2 ? 512 : 0});
        problem p = make_problem(context, groups_of(context, &types, (group_form)(i % GROUP_FORMS)),
                                 false, _i ? EW_BF16 : EW_F16, shapes[i][0], shapes[i][1]);
        make_dense(&p);
        forward(&p);
        backward(&p);
        const reference_typed_results wanted = solve(&p);
        expect_all(&p, &wanted);
        problem tiled = p;
        tiled.out = array_new(context, p.x->tensor.dtype, DENSE, 2, p.out->tensor.shape);
        ew_context_set_tuning(context, &(ew_tuning){.matmul_tile = 2});
        forward(&tiled);
        EXPECT_EQUAL(tiled.out, p.out->values);
    }
}
END_TEST

static int half_count(void)
{
    return 2;
}

START_TEST(thousands_of_types_long_segments_and_no_rows)
{
    const int64_t shapes[][4] = {{3000, 2500, 8, 5}, {9000, 2, 16, 8}, {0, 3, 4, 4},
                                 {0, 0, 4, 4},       {40, 2, 600, 3},  {17000, 3, 16, 128}};
    for (int i = tested.small_tier; i < COUNT_OF(shapes) - tested.small_tier; i++) {
        const edge_set types = skewed_types(shapes[i][0], shapes[i][1]);
        check_typed(plain_context(), &types, float_dtypes[_i], shapes[i][2], shapes[i][3], false);
    }
}
END_TEST

static int dtype_count(void)
{
    return COUNT_OF(float_dtypes);
}

/* On the GPU even if that is old, and with the offsets on the host too. */
START_TEST(the_product_that_old_cards_refuse_elsewhere)
{
    ew_context *context = plain_context();
    array *x = array_new(context, float_dtypes[_i], DENSE, SHAPE(8, 16));
    array *weight = array_new(context, float_dtypes[_i], DENSE, SHAPE(2, 16, 32));
    array *out = array_new(context, float_dtypes[_i], DENSE, SHAPE(8, 32));
    double wanted[8 * 32];
    for (int64_t i = 0; i < x->count; i++)
        x->values[i] = 1;
    for (int64_t i = 0; i < weight->count; i++)
        weight->values[i] = i < weight->count / 2 ? 2 : -3;
    for (int i = 0; i < COUNT_OF(wanted); i++)
        wanted[i] = i < 5 * 32 ? 32 : -48;
    int32_t bounds[] = {0, 5, 8};
    const ew_tensor offsets = ew_vector(bounds, ew_cpu(), EW_I32, 3);
    const ew_matmul_args args = {
        sizeof args, {.offsets = &offsets}, &array_upload(x)->tensor, &array_upload(weight)->tensor,
        NULL,        &out->tensor};
    OK(ew_segment_matmul(context, &args));
    EXPECT_EQUAL(out, wanted);
    bounds[2] = 7;
    FAILS(ew_segment_matmul(context, &args), EW_ERROR_INDEX, "offsets[2] is 7",
          "must be the number of rows, 8");
}
END_TEST

static grouped one_type(int64_t rows)
{
    const edge_set edges = {1, 1, rows, test_memory(rows, 8), test_memory(rows, 8)};
    return (grouped){.members = edges_by_id(&edges)};
}

START_TEST(linear_adds_bias_and_old_values_before_its_relu)
{
    const ew_tuning *tuning = strategy(_i);
    SKIP_IF(!tuning, "this processor lacks the instructions");
    ew_context *context = exact_context(tuning);
    for (int round = 0; round < (tested.small_tier ? 4 : 16); round++) {
        const int64_t depth = random_side();
        const problem p =
            make_problem(context, one_type(70), true, PICK(float_dtypes), depth, random_side());
        const ew_linear_args args = {sizeof args,     &p.x->tensor,   &p.weight->tensor,
                                     &p.bias->tensor, &p.out->tensor, round % 2,
                                     round / 2 % 2};
        const reference_result wanted = solve(&p).out;
        if (args.accumulate)
            array_randomize(p.out, SMOOTH);
        for (int64_t i = 0; i < p.out->count; i++) {
            reference_add(&wanted, i, args.accumulate ? p.out->values[i] : 0);
            wanted.values[i] = args.relu ? fmax(wanted.values[i], 0) : wanted.values[i];
        }
        OK(ew_linear(context, &args));
        expect_sums(p.out, &wanted, 0);
    }
}
END_TEST

START_TEST(grouped_products_have_shapes_of_their_own)
{
    enum { COUNT = 14 };
    ew_context *context = plain_context();
    problem p[COUNT];
    ew_tensor t[8][COUNT];
    for (int i = 0; i < COUNT; i++) {
        p[i] = make_problem(context, one_type(i * 7 % 40), true, float_dtypes[i % 4],
                            (i * 5 + 3) % 34, (i * 3 + 8) % 26);
        const array *all[] = {p[i].x,        p[i].weight, p[i].bias,        p[i].out,
                              p[i].upstream, p[i].grad_x, p[i].grad_weight, p[i].grad_bias};
        for (int k = 0; k < 8; k++)
            t[k][i] = all[k]->tensor;
    }
    const ew_grouped_matmul_args args = {sizeof args, COUNT, t[0], t[1], t[2], t[3]};
    const ew_grouped_matmul_backward_args back = {sizeof back, COUNT, t[0], t[1],
                                                  t[4],        t[5],  t[6], t[7]};
    OK(ew_grouped_matmul(context, &args));
    OK(ew_grouped_matmul_backward(context, &back));
    for (int i = 0; i < COUNT; i++) {
        const reference_typed_results wanted = solve(&p[i]);
        expect_all(&p[i], &wanted);
    }
    t[3][1] =
        ew_matrix(t[0][5].data, t[0][5].device, t[3][1].dtype, t[3][1].shape[0], t[3][1].shape[1]);
    FAILS(ew_grouped_matmul(context, &args), EW_ERROR_ARGUMENT,
          "product 1 overlaps a tensor of product 5");
    t[1][3].shape[0]--;
    FAILS(ew_grouped_matmul_backward(context, &back), EW_ERROR_ARGUMENT, "product 3: ");
}
END_TEST

START_TEST(gradients_match_finite_differences)
{
    ew_context *context = plain_context();
    const edge_set types = skewed_types(12, 4);
    const problem p =
        make_problem(context, groups_of(context, &types, CHECKED_INDEX), false, EW_F64, 3, 2);
    backward(&p);
    expect_slopes(forward, &p, p.x, p.out, p.upstream, p.grad_x);
    expect_slopes(forward, &p, p.weight, p.out, p.upstream, p.grad_weight);
    expect_slopes(forward, &p, p.bias, p.out, p.upstream, p.grad_bias);
}
END_TEST

static void expect_dot(ew_dtype dtype, int64_t count, const double *values, double wanted)
{
    ew_context *context = plain_context();
    const array *x = matrix_of(context, dtype, count, count, values);
    array *ones = array_new(context, dtype, DENSE, SHAPE(count, 1));
    array *out = array_new(context, dtype, DENSE, SHAPE(1, 1));
    for (int64_t i = 0; i < count; i++)
        ones->values[i] = 1;
    OK(ew_linear(context,
                 &(ew_linear_args){sizeof(ew_linear_args), &x->tensor, &array_upload(ones)->tensor,
                                   NULL, &out->tensor, .relu = 1}));
    EXPECT_VALUES(out, wanted);
}

START_TEST(halves_round_once_and_f32_keeps_its_bits)
{
    double ones[2050];
    for (int i = 0; i < COUNT_OF(ones); i++)
        ones[i] = 1;
    expect_dot(EW_F16, 2050, ones, 2050);
    expect_dot(EW_BF16, 258, ones, 258);
    expect_dot(EW_F16, VALUES(40000, 40000, -40000), 40000);
    expect_dot(EW_F32, VALUES(1 + 0x1p-20), 1 + 0x1p-20);
    for (int i = 0; i < COUNT_OF(float_dtypes); i++) {
        expect_dot(float_dtypes[i], VALUES(1, INFINITY, 2), INFINITY);
        expect_dot(float_dtypes[i], VALUES(1, NAN), NAN);
    }
}
END_TEST

START_TEST(same_bits_at_any_thread_count)
{
    ew_context *context = plain_context();
    const edge_set types = skewed_types(tested.small_tier ? 600 : 30000, 3);
    const problem p =
        make_problem(context, groups_of(context, &types, RAW_INDEX), false, EW_F32, 24, 20);
    array *const outputs[] = {p.out, p.grad_x, p.grad_weight, p.grad_bias};
    double *first[COUNT_OF(outputs)] = {NULL};
    for (int32_t threads = 1; threads < 8; threads += threads * threads) {
        OK(ew_context_set_threads(context, threads));
        forward(&p);
        backward(&p);
        for (int i = 0; i < COUNT_OF(outputs); i++) {
            if (!first[i])
                first[i] = memcpy(test_memory(outputs[i]->count, 8), array_download(outputs[i]),
                                  (size_t)outputs[i]->count * 8);
            EXPECT_EQUAL(outputs[i], first[i]);
        }
    }
}
END_TEST

const test_entry matmul_tests[] = {
    {&matches_the_reference, strategy_count, strategy_name},
    {&every_tile_on_dense_operands, tile_case_count, NULL},
    {&streaming_gives_the_bits_of_tiles, half_count, NULL},
    {&thousands_of_types_long_segments_and_no_rows, dtype_count, NULL},
    {&the_product_that_old_cards_refuse_elsewhere, dtype_count, NULL},
    {&linear_adds_bias_and_old_values_before_its_relu, strategy_count, strategy_name},
    {&grouped_products_have_shapes_of_their_own, NULL, NULL},
    {&gradients_match_finite_differences, NULL, NULL},
    {&halves_round_once_and_f32_keeps_its_bits, NULL, NULL},
    {&same_bits_at_any_thread_count, NULL, NULL},
    {0},
};
