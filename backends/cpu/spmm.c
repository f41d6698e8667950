/* Drives SpMM: chooses the kernels, cuts the columns into panels and the edges into tasks. */
#include "spmm.h"

#include "common/half.h"
#include "tuning.h"
#include "variants.h"

#include <stdlib.h>

DECLARE_VARIANTS(spmm_kernels, spmm);

typedef struct spmm_run {
    spmm_panel panel;
    const spmm_kernels *kernels;
    const cpu_plan *plan;
    int64_t row_tasks;
} spmm_run;

typedef struct gathering {
    const ew_layout *layout;
    ew_rows weights;
    void *out;
} gathering;

static void gather_range(const void *shared, int64_t begin, int64_t end)
{
    const gathering *g = shared;
    const ew_layout layout = *g->layout;
    const ew_rows w = g->weights;
    for (int64_t position = begin; position < end; position++) {
        const int64_t at = edge_id_at(&layout, position) * w.stride;
        if (w.dtype == EW_F64)
            ((double *)g->out)[position] = ((const double *)w.data)[at];
        else if (w.dtype == EW_F32)
            ((float *)g->out)[position] = ((const float *)w.data)[at];
        else
            ((float *)g->out)[position] = (w.dtype == EW_F16 ? f16_to_float : bf16_to_float)(
                ((const uint16_t *)w.data)[at]);
    }
}

/* Kernels stream their weights, so any other form is put in order first. */
static ew_status order_weights(ew_exec *exec, const ew_spmm_job *job, size_t real_size,
                               const void **weights)
{
    *weights = job->weights.data;
    if (!*weights || (!job->layout->edge_ids && job->weights.stride == 1 &&
                      ew_dtype_size(job->weights.dtype) == real_size))
        return EW_OK;
    const int64_t edges = job->layout->num_edges;
    const gathering g = {job->layout, job->weights, exec->scratch(exec, edges, real_size)};
    if (!g.out)
        return EW_ERROR_MEMORY;
    parallel_for(exec, edges, STREAM_GRAIN, gather_range, &g);
    *weights = g.out;
    return EW_OK;
}

static int64_t cost_before(const ew_layout *layout, int64_t row)
{
    return layout->offsets[row] + row * ROW_COST;
}

/* The first row of a task, such that all tasks cost about the same. */
static int64_t first_row(const spmm_run *run, int64_t task)
{
    const ew_layout *layout = run->panel.layout;
    const int64_t cost = divide_up(cost_before(layout, layout->num_rows), run->row_tasks) * task;
    int64_t low = 0;
    int64_t high = layout->num_rows;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (cost_before(layout, middle) < cost)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void reduce_task(const void *shared, int64_t task, int64_t next)
{
    const spmm_run *run = shared;
    const int64_t pieces = run->plan->count;
    if (task < pieces)
        run->kernels->piece(&run->panel, task);
    else
        run->kernels->rows(&run->panel, first_row(run, task - pieces), first_row(run, next - pieces));
}

static void merge_task(const void *shared, int64_t begin, int64_t end)
{
    const spmm_run *run = shared;
    for (int64_t piece = begin; piece < end; piece++)
        if (piece == 0 || run->plan->pieces[piece - 1].row != run->plan->pieces[piece].row)
            run->kernels->merge(&run->panel, piece);
}

static ew_rows from_column(ew_rows rows, int64_t column)
{
    if (rows.data)
        rows.data = (char *)rows.data + column * (int64_t)ew_dtype_size(rows.dtype);
    return rows;
}

static int env(const char *n, int d) { const char *v = getenv(n); return v ? atoi(v) : d; }

static ew_status pack(ew_exec *exec, const ew_layout *layout, int64_t width, void *packed, ew_rows *x)
{
    ew_tensor from = ew_matrix(x->data, ew_cpu(), x->dtype, layout->num_columns, width);
    const ew_tensor to = ew_matrix(packed, ew_cpu(), x->dtype, layout->num_columns, width);
    from.strides[0] = x->stride;
    *x = (ew_rows){packed, width, x->dtype};
    return cpu_copy(exec, &to, &from);
}

ew_status cpu_spmm(ew_exec *exec, const ew_spmm_job *job)
{
    const ew_layout *layout = job->layout;
    const int64_t size = (int64_t)ew_dtype_size(job->x.dtype);
    const size_t real_size = job->x.dtype == EW_F64 ? 8 : 4;
    spmm_run run = {.panel = {.layout = layout, .reduce = job->reduce, .tile_vectors = exec->tuning.tile_vectors}, .plan = layout->plan};
    spmm_panel *panel = &run.panel;
    if (order_weights(exec, job, real_size, &panel->weights) != EW_OK)
        return EW_ERROR_MEMORY;
    int64_t columns = min64(job->width, env("PANEL", 1 << 20));
    const bool packs = env("PACK", 0);
    void *packed = packs ? exec->scratch(exec, layout->num_columns * columns, (size_t)size) : NULL;
    panel->prefetch = env("PF", 1);
    panel->stream = env("NT", 0);
    if (run.plan->count) {
        panel->partials = exec->scratch(exec, run.plan->count * columns, real_size);
        if (job->arg.data)
            panel->partial_args = exec->scratch(exec, run.plan->count * columns, sizeof(int64_t));
    }
    for (int64_t column = 0; column < job->width; column += columns) {
        panel->width = min64(columns, job->width - column);
        panel->x = from_column(job->x, column);
        panel->out = from_column(job->out, column);
        panel->arg = from_column(job->arg, column);
        if (packs) pack(exec, layout, panel->width, packed, &panel->x);
        const cpu_isa isa = isa_choose(exec, panel->width * (int64_t)real_size);
        run.kernels = spmm_variants[isa][job->x.dtype];
        const int64_t bytes = cost_before(layout, layout->num_rows) * max64(panel->width * size, 64);
        run.row_tasks = max64(1, min64(bytes / TASK_BYTES, (int64_t)env("TPT", TASKS_PER_THREAD) * thread_count(exec)));
        parallel_for(exec, run.plan->count + run.row_tasks, 1, reduce_task, &run);
        parallel_for(exec, run.plan->count, max64(1, STREAM_GRAIN / panel->width), merge_task, &run);
        exec->kernel = (ew_kernel_note){"spmm", isa_name(isa), {"panel"}, {(int)columns}};
    }
    return EW_OK;
}
