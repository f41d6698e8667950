/* Segment matmul and its gradients on the five typed shapes, beside one dense GEMM of their size.
 */
#include "bench.h"
#include "peer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct matmul_job {
    ew_context *context;
    ew_matmul_args forward;
    ew_matmul_backward_args backward;
} matmul_job;

static void run_forward(const void *given)
{
    const matmul_job *job = given;
    must(ew_segment_matmul(job->context, &job->forward));
}

/* Every row by the first type's weight. */
static void run_linear(const void *given)
{
    const matmul_job *job = given;
    const ew_tensor *all = job->forward.weight;
    const ew_tensor first =
        ew_matrix(all->data, all->device, all->dtype, all->shape[1], all->shape[2]);
    must(ew_linear(job->context, &(ew_linear_args){sizeof(ew_linear_args), job->forward.x, &first,
                                                   .out = job->forward.out}));
}

static void run_backward(const void *given)
{
    const matmul_job *job = given;
    must(ew_matmul_backward(job->context, &job->backward));
}

/* Type t has a share of the rows in proportion to 1 / (t + 1). Gives the rows of the first. */
static ew_index *make_types(const settings *s, int64_t rows, int64_t types, int64_t *first_rows)
{
    int64_t *offsets = must_allocate((size_t)(types + 1) * sizeof *offsets);
    double total = 0;
    double so_far = 0;
    for (int64_t t = 1; t <= types; t++)
        total += 1 / (double)t;
    for (int64_t t = 1; t <= types; t++) {
        so_far += 1 / (double)t;
        offsets[t] = t == types ? rows : (int64_t)((double)rows * so_far / total);
    }
    const ew_tensor given = ew_vector(offsets, ew_cpu(), EW_I64, types + 1);
    ew_index *index = NULL;
    must(ew_index_create(s->context, &(ew_groups){.offsets = &given}, rows, types, &index));
    *first_rows = offsets[1];
    free(offsets);
    return index;
}

/* The peer multiplies every row by the first type's weight, so they agree on that type's rows. */
static double measure_dense(const settings *s, const matmul_job *job, int64_t first_rows)
{
#if BENCH_CUBLAS
    if (ew_context_device(s->context).type != EW_DEVICE_CUDA)
        return 0;
    ew_tensor ours = *job->forward.out;
    ew_tensor theirs = device_matrix(s, s->dtype, ours.shape[0], ours.shape[1]);
    const double time = cublas_gemm(s, job->forward.x, job->forward.weight, &theirs);
    ours.shape[0] = theirs.shape[0] = first_rows;
    must_agree(s, &ours, &theirs, "cuBLAS");
    ew_free(s->context, theirs.data);
    return time;
#else
    (void)s, (void)job, (void)first_rows;
    return 0;
#endif
}

static void measure_shape(const settings *s, const int64_t *shape, ratios *results)
{
    const int64_t rows = shape[0], depth = shape[1], width = shape[2], types = shape[3];
    int64_t first_rows = 0;
    ew_index *index = make_types(s, rows, types, &first_rows);
    const ew_tensor x = random_matrix(s, rows, depth, 1);
    const ew_tensor out = device_matrix(s, s->dtype, rows, width);
    const ew_tensor grad_x = device_matrix(s, s->dtype, rows, depth);
    ew_tensor weights[] = {random_matrix(s, types * depth, width, 2),
                           device_matrix(s, s->dtype, types * depth, width)};
    for (int i = 0; i < 2; i++)
        weights[i] =
            ew_dense(weights[i].data, x.device, s->dtype, 3, (int64_t[]){types, depth, width});
    matmul_job job = {
        s->context,
        {sizeof job.forward, {.checked = index}, &x, &weights[0], .out = &out},
        {sizeof job.backward, {.checked = index}, &x, &weights[0], &out, .grad_x = &grad_x}};
    const double linear = measure(s, run_linear, &job);
    const double forward = measure(s, run_forward, &job);
    const double dense = measure_dense(s, &job, first_rows);
    const double of_input = measure(s, run_backward, &job);
    job.backward.grad_x = NULL;
    job.backward.grad_weight = &weights[1];
    const double of_weight = measure(s, run_backward, &job);
    printf("%8" PRId64 " %4" PRId64 " %4" PRId64 " %5" PRId64 " %9.4f %9.4f %9.4f %9.4f %6.2f",
           rows, depth, width, types, linear, forward, of_input, of_weight, of_weight / forward);
    start_case("%" PRId64 " x %" PRId64 " x %" PRId64, rows, depth, width);
    ratios_add(&results[1], of_weight / forward);
    if (dense > 0) {
        printf(" %9.4f %6.2f", dense, forward / dense);
        ratios_add(&results[0], forward / dense);
    }
    printf("\n");
    ew_index_free(index);
    void *const memory[] = {x.data, out.data, grad_x.data, weights[0].data, weights[1].data};
    for (size_t i = 0; i < sizeof memory / sizeof *memory; i++)
        ew_free(s->context, memory[i]);
}

void bench_matmul(const settings *s)
{
    static const int64_t shapes[][4] = {{409600, 10, 256, 3},
                                        {544230, 128, 128, 474},
                                        {5668682, 32, 32, 108},
                                        {2000000, 256, 256, 16},
                                        {100000, 64, 64, 1000}};
    ratios results[2] = {{0}};
    printf("    rows    K    M types linear ms   ours ms    grad x  grad weight, ratio  dense ms, "
           "ratio\n");
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        measure_shape(s, shapes[i], results);
    ratios_print(&results[0], "time over the dense GEMM's");
    ratios_print(&results[1], "weight gradient over forward");
}
