/* Drives typed matmuls. A task is a block of one stretch and batch, and each thread takes tasks
 * with a workspace of its own. */
#include "cpu/matmul/matmul.h"

#include "cpu/device/variants.h"

#include <stdatomic.h>

DECLARE_VARIANTS(matmul_kernels, matmul);

typedef struct tasks {
    const ew_matmul_job *job;
    const matmul_kernels *kernels;
    bool gradient;
    int length_log2;
    int64_t stretches, down, across, count;
    void *partials;
    char *spaces;
    int64_t left_bytes, right_bytes, space_bytes;
    atomic_int_fast64_t *next;
} tasks;

static window listed(const ew_listed_rows *l, const stretch *s, int64_t batch, int64_t column)
{
    return (window){rows_from(l->rows, batch * l->batch_stride + column), l->ids, s->begin,
                    l->wide_ids};
}

static block_product product_of(const ew_matmul_job *job, const stretch *s, int64_t batch,
                                int64_t column)
{
    const bool is_rest = s->segment == job->segments;
    const ew_rows weight = matrix_of(&job->weight, is_rest ? 0 : s->segment, batch);
    block_product p = {
        .left = listed(&job->x, s, batch, 0),
        .right = {rows_from(weight, column * (job->weight.transposed ? weight.stride : 1))},
        .out = listed(&job->y, s, batch, column),
        .rows = s->end - s->begin,
        .depth = is_rest ? 0 : job->depth,
        .right_transposed = job->weight.transposed,
        .accumulate = job->accumulate,
        .relu = job->relu,
        .measure = job->measure};
    if (job->bias.data && !is_rest)
        p.bias = rows_from(job->bias, s->segment * job->bias.stride + column);
    return p;
}

static block_product gradient_of(const tasks *t, const stretch *s, int64_t batch, int64_t row,
                                 int64_t column)
{
    const ew_matmul_job *job = t->job;
    const ew_rows to = s->shelf < 0 ? matrix_of(&job->weight, s->segment, batch)
                                    : partial_of(job, t->partials, s->shelf, batch);
    return (block_product){.left = listed(&job->x, s, batch, row),
                           .right = listed(&job->y, s, batch, column),
                           .out = {.rows = rows_from(to, column), .first = row},
                           .rows = min64(BLOCK_COLUMNS, job->depth - row),
                           .depth = s->end - s->begin,
                           .left_transposed = true,
                           .accumulate = job->accumulate && s->shelf < 0};
}

/* Consecutive tasks share their weight, which a workspace then keeps packed. */
static void take_tasks(const void *shared, int64_t worker, int64_t unused)
{
    (void)unused;
    const tasks *t = shared;
    char *space = t->spaces + worker * t->space_bytes;
    workspace w = {space, space + t->left_bytes, space + t->left_bytes + t->right_bytes, NULL, 0};
    for (int64_t task; (task = atomic_fetch_add(t->next, 1)) < t->count;) {
        const int64_t batch = task % t->job->batches;
        const int64_t number = task / t->job->batches;
        const stretch s = stretch_at(t->job, t->length_log2, number % t->stretches);
        if (!stretch_has_work(t->job, &s, t->gradient))
            continue;
        const int64_t row = number / t->stretches / t->across * BLOCK_COLUMNS;
        const int64_t column = number / t->stretches % t->across * BLOCK_COLUMNS;
        block_product p = t->gradient ? gradient_of(t, &s, batch, row, column)
                                      : product_of(t->job, &s, batch, column);
        p.columns = min64(BLOCK_COLUMNS, t->job->width - column);
        t->kernels->multiply(&p, &w);
    }
}

/* The instruction set must not depend on sizes, or equal rows could give different results. */
static tasks tasks_of(ew_exec *exec, const ew_matmul_job *job, bool gradient)
{
    const cpu_isa isa = isa_choose(exec, INT64_MAX);
    exec->kernel =
        (ew_kernel_note){.name = gradient ? "weight_gradient" : "matmul", .variant = isa_name(isa)};
    return (tasks){.job = job,
                   .kernels = matmul_variants[isa][job->x.rows.dtype],
                   .gradient = gradient,
                   .down = gradient ? divide_up(job->depth, BLOCK_COLUMNS) : 1,
                   .across = divide_up(job->width, BLOCK_COLUMNS)};
}

static ew_status run_tasks(ew_exec *exec, tasks *t)
{
    const ew_matmul_job *job = t->job;
    const int64_t real = real_bytes(job->x.rows.dtype);
    const int64_t depth = t->gradient ? job->count : job->depth;
    const int64_t rows =
        t->gradient ? min64(job->depth, BLOCK_COLUMNS) : min64(job->count, BLOCK_ROWS);
    t->stretches = stretch_count(job, t->length_log2);
    t->count = t->stretches * job->batches * t->down * t->across;
    t->left_bytes = (t->gradient ? divide_up(rows, 16) * 16 + 16 : 16) * BLOCK_DEPTH * real;
    t->right_bytes =
        min64(depth, BLOCK_DEPTH) * min64(divide_up(job->width, 64) * 64, BLOCK_COLUMNS) * real;
    t->space_bytes =
        t->left_bytes + t->right_bytes + (depth > BLOCK_DEPTH ? rows * BLOCK_COLUMNS * real : 0);
    const double products = (double)(job->count + job->segments) * (double)job->batches *
                            (double)(job->depth + 1) * (double)job->width;
    const int64_t workers =
        products < 16.0 * STREAM_GRAIN ? 1 : min64(thread_count(exec), t->count);
    atomic_int_fast64_t next = 0;
    t->next = &next;
    t->spaces = exec->scratch(exec, workers, (size_t)t->space_bytes);
    if (t->spaces)
        parallel_for(exec, workers, 1, take_tasks, t);
    t->next = NULL;
    return t->spaces ? EW_OK : EW_ERROR_MEMORY;
}

ew_status cpu_matmul(ew_exec *exec, const ew_matmul_job *job)
{
    tasks t = tasks_of(exec, job, false);
    t.length_log2 = BLOCK_ROWS_LOG2;
    while (t.length_log2 > SHORTEST_BLOCK_LOG2 &&
           (job->count >> t.length_log2) * job->batches * t.across <
               4 * (int64_t)thread_count(exec))
        t.length_log2--;
    return run_tasks(exec, &t);
}

/* An item is a row of the weight, for each run of positions. */
static void merge_range(const void *shared, int64_t begin, int64_t end)
{
    const tasks *t = shared;
    const ew_matmul_job *job = t->job;
    const int64_t rows = job->batches * job->depth;
    for (int64_t item = begin; item < end; item++) {
        const stretch s = cut_segment_at(job, t->length_log2, item / rows);
        if (s.segment < 0) {
            item += rows - 1 - item % rows;
            continue;
        }
        const int64_t batch = item % rows / job->depth;
        const int64_t row = item % job->depth;
        const ew_rows to = matrix_of(&job->weight, s.segment, batch);
        t->kernels->merge(
            rows_from(partial_of(job, t->partials, s.shelf, batch), row * job->width).data,
            divide_up(s.end - s.begin, INT64_C(1) << t->length_log2), rows * job->width, job->width,
            rows_from(to, row * to.stride), job->accumulate);
    }
}

/* Stretches follow from the sizes alone, since they decide the order of sums. */
ew_status cpu_weight_gradient(ew_exec *exec, const ew_matmul_job *job)
{
    tasks t = tasks_of(exec, job, true);
    const int64_t wanted = divide_up(GRADIENT_TASKS, job->batches * t.down * t.across);
    const int64_t length = exec->tuning.piece_edges
                               ? exec->tuning.piece_edges
                               : max64(SHORTEST_STRETCH, divide_up(job->count, wanted));
    while (INT64_C(1) << t.length_log2 < length)
        t.length_log2++;
    const int64_t shelves = stretch_shelves(job, t.length_log2);
    if (shelves == 0)
        return run_tasks(exec, &t);
    const int64_t rows = job->batches * job->depth;
    t.partials =
        exec->scratch(exec, shelves * rows * job->width, (size_t)real_bytes(job->x.rows.dtype));
    const ew_status status = t.partials ? run_tasks(exec, &t) : EW_ERROR_MEMORY;
    if (status == EW_OK)
        parallel_for(exec, divide_up(job->count, INT64_C(1) << t.length_log2) * rows,
                     divide_up(STREAM_GRAIN / 8, job->width), merge_range, &t);
    return status;
}
