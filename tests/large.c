/* Arrays past 2^31 elements and graphs past 2^31 edges. Inputs are small patterns that zero strides
 * repeat, and results are checked where 32-bit arithmetic would first go wrong. */
#include "support/cases.h"
#include "support/streams.h"

#include <inttypes.h>

#define TWO_TO_31 (INT64_C(1) << 31)

static bool lacks_memory(ew_context *context, int64_t gigabytes)
{
    int64_t available = 0;
    OK(ew_available_memory(context, &available));
    return available < gigabytes << 30;
}

typedef struct big {
    ew_tensor tensor;
    ew_context *context;
} big;

static void free_big(void *object)
{
    ew_free(((big *)object)->context, ((big *)object)->tensor.data);
}

static ew_tensor big_tensor(ew_context *context, ew_dtype dtype, int32_t ndim, const int64_t *shape)
{
    big *b = test_memory(1, sizeof *b);
    b->context = context;
    OK(ew_allocate_tensor(context, dtype, ndim, shape, &b->tensor));
    defer(free_big, b);
    return b->tensor;
}

static ew_tensor repeated(ew_context *context, ew_dtype dtype, double value, int64_t count)
{
    ew_tensor t = array_of(context, dtype, 1, &value)->tensor;
    t.shape[0] = count;
    t.strides[0] = 0;
    return t;
}

static ew_tensor slice(const ew_tensor *dense, int64_t first, int64_t count)
{
    return ew_vector((char *)dense->data + first * (int64_t)ew_dtype_size(dense->dtype),
                     dense->device, dense->dtype, count);
}

static void fill(ew_context *context, const ew_tensor *dense, int64_t first, int64_t count,
                 double value)
{
    const ew_tensor to = slice(dense, first, count);
    const ew_tensor from = repeated(context, dense->dtype, value, count);
    OK(ew_copy(context, &to, &from));
}

static void expect_at(ew_context *context, const ew_tensor *dense, int64_t index, double wanted)
{
    double got = 0;
    const ew_tensor from = slice(dense, index, 1);
    const ew_tensor to = ew_vector(&got, ew_cpu(), EW_F64, 1);
    OK(ew_copy(context, &to, &from));
    REQUIRE(got == wanted, "element %" PRId64 " is %.17g, not %.17g", index, got, wanted);
}

static ew_graph *graph_from(ew_context *context, int64_t nodes, const ew_tensor *src,
                            const ew_tensor *dst)
{
    ew_graph *graph = NULL;
    OK(ew_graph_from_coo(
        context, &(ew_graph_args){sizeof(ew_graph_args), nodes, nodes, src, dst, NULL, NULL},
        &graph));
    return own_graph(graph);
}

START_TEST(features_past_2_to_31_elements)
{
    enum { NODES = (1 << 22) + 8, WIDTH = 512 };
    ew_context *context = plain_context();
    SKIP_IF(lacks_memory(context, 10), "it needs 10 GiB");
    const int64_t last_row = (int64_t)(NODES - 1) * WIDTH;
    const ew_tensor x = big_tensor(context, EW_F16, SHAPE(NODES, WIDTH));
    const ew_tensor out = big_tensor(context, EW_F16, SHAPE(NODES, WIDTH));
    fill(context, &x, 0, last_row, 1);
    fill(context, &x, last_row, WIDTH, 5);
    fill(context, &out, 0, last_row + WIDTH, -1);
    const edge_set edges = edges_of(NODES, NODES, VALUES(NODES - 1, NODES - 2, NODES - 1),
                                    VALUES(NODES - 1, NODES - 1, 0));
    OK(ew_spmm(context, graph_of(context, &edges),
               &(ew_spmm_args){sizeof(ew_spmm_args), .x = &x, .out = &out}));
    expect_at(context, &out, WIDTH - 1, 5);
    expect_at(context, &out, TWO_TO_31, 0);
    expect_at(context, &out, last_row + WIDTH - 1, 6);
}
END_TEST

START_TEST(one_row_of_2_to_31_edges)
{
    ew_context *context = plain_context();
    SKIP_IF(lacks_memory(context, 18), "it needs 18 GiB");
    const ew_tensor zeros = repeated(context, EW_I32, 0, TWO_TO_31);
    const ew_graph *graph = graph_from(context, 1, &zeros, &zeros);
    array *out = array_new(context, EW_F64, DENSE, SHAPE(1));
    OK(ew_spmm(context, graph,
               &(ew_spmm_args){sizeof(ew_spmm_args),
                               .x = &array_of(context, EW_F64, VALUES(1))->tensor,
                               .out = &out->tensor}));
    EXPECT_VALUES(out, 2147483648.0);
    FAILS(ew_graph_in_degrees(context, graph, &array_new(context, EW_I32, DENSE, SHAPE(1))->tensor),
          EW_ERROR_ARGUMENT, "use i64");
}
END_TEST

/* The second row starts past 2^31, and the first crosses a million strips. */
START_TEST(strips_past_2_to_31_edges)
{
    SKIP_ON_CPU();
    const int64_t count = TWO_TO_31 + 64;
    ew_context *context = plain_context();
    SKIP_IF(lacks_memory(context, 26), "it needs 26 GiB");
    ew_context_set_tuning(context, &(ew_tuning){.strip_items = INT32_MAX});
    const ew_tensor src = repeated(context, EW_I32, 1, count);
    const ew_tensor dst = big_tensor(context, EW_I32, SHAPE(count));
    fill(context, &dst, 0, count - 16, 0);
    fill(context, &dst, count - 16, 16, 1);
    array *out = array_new(context, EW_F64, DENSE, SHAPE(2));
    OK(ew_spmm(context, graph_from(context, 2, &src, &dst),
               &(ew_spmm_args){sizeof(ew_spmm_args),
                               .x = &array_of(context, EW_F64, VALUES(5, 3))->tensor,
                               .out = &out->tensor}));
    EXPECT_VALUES(out, 3 * (double)(count - 16), 48);
}
END_TEST

/* The last 16 edges go to node 0, so the sort moves them to the front, and the rest past 2^31. */
START_TEST(unsorted_edges_past_2_to_31)
{
    const int64_t count = TWO_TO_31 + 64;
    ew_context *context = plain_context();
    SKIP_IF(lacks_memory(context, 75), "it needs 75 GiB");
    const ew_tensor src = repeated(context, EW_I32, 1, count);
    const ew_tensor dst = big_tensor(context, EW_I32, SHAPE(count));
    fill(context, &dst, 0, count - 16, 1);
    fill(context, &dst, count - 16, 16, 0);
    const ew_graph *graph = graph_from(context, 2, &src, &dst);
    const ew_tensor weights = big_tensor(context, EW_F32, SHAPE(count));
    fill(context, &weights, 0, count, 1);
    fill(context, &weights, count - 3, 1, 7);
    fill(context, &weights, count - 20, 1, 9);
    array *out = array_new(context, EW_F32, DENSE, SHAPE(2));
    array *arg = array_new(context, EW_I64, DENSE, SHAPE(2));
    const ew_spmm_args args = {
        sizeof args,           .x = &array_of(context, EW_F32, VALUES(0, 2))->tensor,
        .edge_data = &weights, .out = &out->tensor,
        .arg = &arg->tensor,   .reduce = EW_REDUCE_MAX};
    OK(ew_spmm(context, graph, &args));
    EXPECT_VALUES(out, 14, 18);
    EXPECT_VALUES(arg, (double)count - 3, (double)count - 20);
    OK(ew_graph_in_degrees(context, graph, &arg->tensor));
    EXPECT_VALUES(arg, 16, (double)count - 16);
}
END_TEST

/* The last row, of the second type, lies past 2^31 elements in x, in out and in their gradients. */
START_TEST(typed_rows_past_2_to_31_elements)
{
    ew_context *context = plain_context();
    SKIP_IF(lacks_memory(context, 10), "it needs 10 GiB");
    const int64_t rows = TWO_TO_31 / 8 + 1;
    const ew_tensor x = big_tensor(context, EW_F16, SHAPE(rows, 8));
    const ew_tensor out = big_tensor(context, EW_F16, SHAPE(rows, 8));
    const ew_tensor weight = big_tensor(context, EW_F16, SHAPE(2, 8, 8));
    const ew_groups types = {
        .offsets = &array_of(context, EW_I64, VALUES(0, (double)rows - 1, (double)rows))->tensor};
    fill(context, &x, 0, TWO_TO_31, 1);
    fill(context, &x, TWO_TO_31, 8, 3);
    fill(context, &weight, 0, 64, 1);
    fill(context, &weight, 64, 64, 2);
    OK(ew_segment_matmul(
        context, &(ew_matmul_args){sizeof(ew_matmul_args), types, &x, &weight, .out = &out}));
    expect_at(context, &out, TWO_TO_31 - 1, 8);
    expect_at(context, &out, TWO_TO_31 + 7, 48);
    OK(ew_matmul_backward(context,
                          &(ew_matmul_backward_args){sizeof(ew_matmul_backward_args), types, &x,
                                                     .grad_out = &out, .grad_weight = &weight}));
    expect_at(context, &weight, 127, 144);
}
END_TEST

const test_entry large_tests[] = {
    {&features_past_2_to_31_elements, NULL, NULL}, {&typed_rows_past_2_to_31_elements, NULL, NULL},
    {&one_row_of_2_to_31_edges, NULL, NULL},       {&strips_past_2_to_31_edges, NULL, NULL},
    {&unsorted_edges_past_2_to_31, NULL, NULL},    {0},
};
