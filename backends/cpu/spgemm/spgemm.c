/* Drives sparse products. A thread's scratch is bounded by a window of columns. */
#include "cpu/spgemm/spgemm.h"

#include "common/convert.h"
#include "cpu/device/variants.h"
#include "cpu/tuning.h"

#include <string.h>

DECLARE_REAL_VARIANTS(spgemm_kernels, spgemm);

static int64_t window_of(const ew_exec *exec)
{
    return exec->tuning.column_window ? exec->tuning.column_window : COLUMN_WINDOW;
}

/* As many rows as have some thousands of products, were all rows alike. */
static int64_t row_grain(const ew_layout *a, const ew_layout *b)
{
    const int64_t products =
        (a->num_edges / max64(a->num_rows, 1) + 1) * (b->num_edges / max64(b->num_rows, 1) + 1);
    return divide_up(STREAM_GRAIN / 8, products);
}

static void bound_range(const void *shared, int64_t begin, int64_t end)
{
    const patterning *p = shared;
    for (int64_t row = begin; row < end; row++) {
        column_bounds own = {INT32_MAX, -1};
        for (int64_t at = p->b.offsets[row]; at < p->b.offsets[row + 1]; at++) {
            const int32_t column = p->b.columns[at];
            own.low = column < own.low ? column : own.low;
            own.high = column > own.high ? column : own.high;
        }
        p->bounds[row] = own;
        const int64_t words = packed_words(p, row);
        uint64_t *bits = p->packed + p->b.offsets[row] / 2;
        memset(bits, 0, (size_t)words * sizeof *bits);
        for (int64_t at = p->b.offsets[row]; words && at < p->b.offsets[row + 1]; at++)
            bits[p->b.columns[at] / MARKED_RUN - own.low / MARKED_RUN] |=
                UINT64_C(1) << p->b.columns[at] % MARKED_RUN;
    }
}

ew_status cpu_spgemm(ew_exec *exec, const ew_layout *a, const ew_layout *b, ew_making *making)
{
    const cpu_isa isa = isa_choose(exec, INT64_MAX);
    const range_body pattern = spgemm_variants[isa][0]->pattern;
    ew_layout *c = making->layout;
    int64_t edges = 0;
    patterning p = {*a,
                    *b,
                    exec->scratch(exec, b->num_rows, sizeof *p.bounds),
                    exec->scratch(exec, b->num_edges / 2, sizeof *p.packed),
                    c->offsets,
                    .window = divide_up(min64(window_of(exec), b->num_columns + 1), WINDOW_UNIT) *
                              WINDOW_UNIT,
                    .most_sorted = divide_up(b->num_columns / WINDOW_UNIT, 32) * 4,
                    .most_edges = making->most_edges,
                    .edges = &edges};
    p.thread_bytes = p.window + p.window / MARKED_RUN * 9 + 2 * p.most_sorted * 8;
    p.scratch = exec->scratch(exec, thread_count(exec), (size_t)p.thread_bytes);
    if (!p.bounds || !p.packed || !p.scratch)
        return EW_ERROR_MEMORY;
    memset(p.scratch, 0, (size_t)(thread_count(exec) * p.thread_bytes));
    memset(c->offsets, 0, (size_t)(c->num_rows + 1) * sizeof *c->offsets);
    parallel_for(exec, b->num_rows, POINT_GRAIN, bound_range, &p);
    parallel_for(exec, c->num_rows, row_grain(a, b), pattern, &p);
    making->report->edges = add_up(c->offsets, c->num_rows + 1);
    const ew_status status = making->counted(exec, making);
    if (status != EW_OK)
        return status;
    p.columns = c->columns;
    memset(c->columns + c->num_edges, 0, EW_COLUMN_PADDING * sizeof *c->columns);
    parallel_for(exec, c->num_rows, row_grain(a, b), pattern, &p);
    exec->kernel = (ew_kernel_note){.name = "spgemm", .variant = isa_name(isa)};
    return EW_OK;
}

static ew_dtype dtype_of(const ew_spgemm_job *job)
{
    return job->is_gradient ? job->a_values.dtype : job->c_values.dtype;
}

static void weight_range(const void *shared, int64_t begin, int64_t end)
{
    const multiplying *m = shared;
    const ew_rows given = m->job.b_values;
    const bool is_double = dtype_of(&m->job) == EW_F64;
    for (int64_t at = begin; at < end; at++) {
        const int64_t from = edge_id_at(&m->job.b, at) * given.stride;
        if (is_double)
            ((double *)m->weights)[at] = given.data ? ((const double *)given.data)[from] : 1;
        else
            ((float *)m->weights)[at] = given.data ? ((const float *)given.data)[from] : 1;
    }
}

ew_status cpu_spgemm_values(ew_exec *exec, const ew_spgemm_job *job)
{
    const cpu_isa isa = isa_choose(exec, INT64_MAX);
    const size_t size = (size_t)dtype_bytes(dtype_of(job));
    char *weights = exec->scratch(exec, job->b.num_edges + STRIDE, size);
    multiplying m = {*job, weights, NULL};
    if (!weights)
        return EW_ERROR_MEMORY;
    memset(weights + (size_t)job->b.num_edges * size, 0, STRIDE * size);
    parallel_for(exec, job->b.num_edges, STREAM_GRAIN, weight_range, &m);
    if (job->b.num_columns <= window_of(exec)) {
        const int64_t count = thread_count(exec) * (job->b.num_columns + 16);
        m.tables = exec->scratch(exec, count, size);
        if (!m.tables)
            return EW_ERROR_MEMORY;
        memset(m.tables, 0, (size_t)count * size);
    }
    parallel_for(exec, job->a.num_rows, row_grain(&job->a, &job->b),
                 spgemm_variants[isa][size == 8]->values, &m);
    exec->kernel = (ew_kernel_note){.name = "spgemm values", .variant = isa_name(isa)};
    return EW_OK;
}
