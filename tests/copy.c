#include "support/cases.h"

#include <math.h>

static int six(void)
{
    return 6;
}

static const char *dtype_label(int i)
{
    return ew_dtype_name((ew_dtype)(i + 1));
}

START_TEST(converts_every_arrangement_between_every_side)
{
    const ew_dtype from_dtype = (ew_dtype)(_i + 1);
    ew_context *sides[] = {exact_context(NULL), cpu_context()};
    for (int i = 0; i < ARRANGEMENTS * WRITABLE_ARRANGEMENTS * 4; i++) {
        const int scope = scope_open();
        const ew_dtype to_dtype = random_below(3)
                                      ? (ew_dtype)(1 + random_below(from_dtype > EW_BF16 ? 6 : 4))
                                      : from_dtype;
        const int32_t ndim = (int32_t)random_below(4);
        const int64_t shape[] = {random_below(9), 1 + random_below(3), 1 + random_below(5)};
        describe("case %d, to %s", i, ew_dtype_name(to_dtype));
        array *from =
            array_new(sides[i % 2], from_dtype, (arrangement)(i / 4 % ARRANGEMENTS), ndim, shape);
        array *to =
            array_new(sides[i / 2 % 2], to_dtype, (arrangement)(i / 4 / ARRANGEMENTS), ndim, shape);
        array_randomize(from, from_dtype > EW_BF16 ? COARSE : (flavour)random_below(FLAVOURS));
        OK(ew_copy(sides[0], &to->tensor, &from->tensor));
        EXPECT_EQUAL(to, from->values);
        scope_close(scope);
    }
}
END_TEST

/* Every half, the midpoint to the next one, and the doubles on both sides of that. */
START_TEST(rounds_to_halves_once)
{
    ew_context *context = plain_context();
    for (ew_dtype dtype = EW_F16; dtype <= EW_BF16; dtype++) {
        array *from = array_new(context, EW_F64, DENSE, SHAPE(1 << 16, 4));
        for (int64_t bits = 0; bits < 1 << 16; bits++) {
            const double value = reference_decode(dtype, &(uint16_t){(uint16_t)bits});
            const double next = reference_decode(dtype, &(uint16_t){(uint16_t)(bits + 1)});
            const double middle =
                isinf(next) ? value * (1 + reference_unit(dtype) / (2 - 2 * reference_unit(dtype)))
                            : (value + next) / 2;
            double *row = from->values + 4 * bits;
            row[0] = value;
            row[1] = middle;
            row[2] = nextafter(middle, INFINITY);
            row[3] = nextafter(middle, -INFINITY);
        }
        array *half = array_new(context, dtype, DENSE, SHAPE(1 << 16, 4));
        array *back = array_new(context, EW_F32, DENSE, SHAPE(1 << 16, 4));
        OK(ew_copy(context, &half->tensor, &array_upload(from)->tensor));
        OK(ew_copy(context, &back->tensor, &half->tensor));
        EXPECT_EQUAL(half, from->values);
        EXPECT_EQUAL(back, half->values);
    }
}
END_TEST

START_TEST(saturates_indices_and_refuses_floats_as_integers)
{
    ew_context *context = plain_context();
    array *to = array_new(context, EW_I32, DENSE, SHAPE(3));
    OK(ew_copy(context, &to->tensor,
               &array_of(context, EW_I64, VALUES(0x1p32, -0x1p40, 7))->tensor));
    EXPECT_VALUES(to, INT32_MAX, INT32_MIN, 7);
    FAILS(ew_copy(context, &to->tensor, &array_of(context, EW_F32, VALUES(1, 2, 3))->tensor),
          EW_ERROR_ARGUMENT, "floats do not convert");
}
END_TEST

START_TEST(takes_overlapping_windows_and_slices_of_one_buffer)
{
    ew_context *context = plain_context();
    array *buffer = matrix_of(context, EW_F32, 4, VALUES(1, 2, 0, 0, 5, 6, 0, 0));
    ew_tensor left = buffer->tensor;
    left.shape[1] = 2;
    ew_tensor right = left;
    right.data = (float *)left.data + 2;
    OK(ew_copy(context, &right, &left));
    EXPECT_VALUES(buffer, 1, 2, 1, 2, 5, 6, 5, 6);
    right.data = (float *)left.data + 1;
    FAILS(ew_copy(context, &right, &left), EW_ERROR_ARGUMENT, "to overlaps from");

    const ew_tensor windows = {left.data, left.device, EW_F32, 2, {3, 3}, {1, 1}};
    array *host = array_new(cpu_context(), EW_F64, DENSE, SHAPE(3, 3));
    OK(ew_copy(context, &host->tensor, &windows));
    EXPECT_VALUES(host, 1, 2, 1, 2, 1, 2, 1, 2, 5);
}
END_TEST

const test_entry copy_tests[] = {
    {&converts_every_arrangement_between_every_side, six, dtype_label},
    {&rounds_to_halves_once, NULL, NULL},
    {&saturates_indices_and_refuses_floats_as_integers, NULL, NULL},
    {&takes_overlapping_windows_and_slices_of_one_buffer, NULL, NULL},
    {0},
};
