/* Segment sums beside a copy of the same bytes. */
#include "bench.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct job {
    ew_context *context;
    ew_scatter_args args;
    ew_tensor copy;
} job;

static void run_sum(const void *given)
{
    const job *j = given;
    must(ew_segment_reduce(j->context, &j->args));
}

static void run_copy(const void *given)
{
    const job *j = given;
    must(ew_copy(j->context, &j->copy, j->args.x));
}

static void run_gradient(const void *given)
{
    const job *j = given;
    const ew_scatter_backward_args args = {sizeof args, j->args.groups, .grad_out = j->args.out,
                                           .grad_x = &j->copy};
    must(ew_scatter_backward(j->context, &args));
}

/* Bytes are those of x, out and the offsets. */
static void measure_segments(const settings *s, const ew_tensor *values, int64_t rows,
                             int64_t width, int64_t length)
{
    const int64_t count = (rows + length - 1) / length;
    int64_t *bounds = must_allocate((size_t)(count + 1) * sizeof *bounds);
    for (int64_t i = 1; i <= count; i++)
        bounds[i] = i < count
                        ? i * length - (int64_t)(random_bits(1, (uint64_t)i) % (uint64_t)length)
                        : rows;
    const ew_tensor offsets = upload(s, ew_vector(bounds, ew_cpu(), EW_I64, count + 1), EW_I64);
    free(bounds);
    const ew_tensor x = ew_matrix(values->data, values->device, s->dtype, rows, width);
    const ew_tensor out = device_matrix(s, s->dtype, count, width);
    job j = {s->context,
             {sizeof j.args, {.offsets = &offsets}, &x, &out, NULL, EW_REDUCE_SUM, 0},
             device_matrix(s, s->dtype, rows, width)};
    const int64_t row_bytes = width * (int64_t)ew_dtype_size(s->dtype);
    const double at_copy_rate = measure(s, run_copy, &j) *
                                (double)((rows + count) * row_bytes + count * 8) /
                                (double)(2 * rows * row_bytes);
    const double raw = measure(s, run_sum, &j);
    ew_index *index = NULL;
    must(ew_index_create(s->context, &j.args.groups, rows, count, &index));
    j.args.groups = (ew_groups){.checked = index};
    const double checked = measure(s, run_sum, &j);
    printf("%10" PRId64 " %5" PRId64 " %10" PRId64 " %11.3f %5.0f%% %11.3f %5.0f%% %9.2f\n", rows,
           width, count, checked, 100 * at_copy_rate / checked, raw, 100 * at_copy_rate / raw,
           measure(s, run_gradient, &j) / checked);
    ew_index_free(index);
    ew_free(s->context, offsets.data);
    ew_free(s->context, out.data);
    ew_free(s->context, j.copy.data);
}

void bench_segments(const settings *s)
{
    const int64_t elements =
        ew_context_device(s->context).type == EW_DEVICE_CPU ? 100000000 : 400000000;
    const ew_tensor values = random_matrix(s, elements, 1, 103);
    printf("Rates are shares of the copy's bandwidth, and backward is over forward.\n"
           "      rows width   segments ew_index ms  rate  offsets ms  rate  backward\n");
    for (int i = 0; i < s->width_count; i++) {
        const int64_t rows = elements / (s->widths[i] < 4 ? 4 : s->widths[i]);
        const int64_t lengths[] = {1, 32, 1000, rows};
        for (int k = 0; k < 4; k++)
            measure_segments(s, &values, rows, s->widths[i], lengths[k]);
    }
    ew_free(s->context, values.data);
}
