/* Drives SpMM: chooses the kernels, cuts the columns into panels and the edges into tasks. */
#include "spmm.h"

#include "common/convert.h"
#include "tuning.h"
#include "variants.h"

#include <math.h>

DECLARE_VARIANTS(spmm_kernels, spmm);

typedef struct spmm_run {
    spmm_panel panel;
    const spmm_kernels *kernels;
    const cpu_plan *plan;
    int64_t row_tasks;
} spmm_run;

static int64_t real_bytes(ew_dtype dtype)
{
    return dtype == EW_F64 ? 8 : 4;
}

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
            ((float *)g->out)[position] =
                (w.dtype == EW_F16 ? f16_to_float : bf16_to_float)(((const uint16_t *)w.data)[at]);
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
        run->kernels->rows(&run->panel, first_row(run, task - pieces),
                           first_row(run, next - pieces));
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

/* A store that skips the cache spares reading the line first, if it writes the whole line. */
static bool should_stream(const ew_exec *exec, const ew_layout *layout, ew_rows out, int64_t width)
{
    const int64_t size = (int64_t)ew_dtype_size(out.dtype);
    const bool whole_lines =
        ((uintptr_t)out.data | (uintptr_t)((out.stride | width) * size)) % 64 == 0;
    const bool large =
        layout->num_rows * width * size >= STREAMING_CACHES * exec->traits->cache_bytes;
    return whole_lines && (exec->tuning.staging ? exec->tuning.staging == 2 : large);
}

static void run_panel(ew_exec *exec, spmm_run *run)
{
    spmm_panel *panel = &run->panel;
    const ew_layout *layout = panel->layout;
    const ew_dtype dtype = panel->out.dtype;
    const cpu_isa isa = isa_choose(exec, panel->width * real_bytes(dtype));
    run->kernels = spmm_variants[isa][dtype];
    panel->stream = should_stream(exec, layout, panel->out, panel->width);
    const double bytes = (double)cost_before(layout, layout->num_rows) *
                         (double)max64(panel->width * dtype_bytes(dtype), 64);
    run->row_tasks =
        (int64_t)fmin(ceil(bytes / TASK_BYTES), (double)TASKS_PER_THREAD * thread_count(exec));
    parallel_for(exec, run->plan->count + run->row_tasks, 1, reduce_task, run);
    parallel_for(exec, run->plan->count, max64(1, STREAM_GRAIN / panel->width), merge_task, run);
    if (!exec->kernel.name)
        exec->kernel = (ew_kernel_note){"spmm",
                                        isa_name(isa),
                                        {"hub_pieces", "streaming"},
                                        {(int32_t)run->plan->count, panel->stream}};
}

ew_status cpu_spmm(ew_exec *exec, const ew_spmm_job *job)
{
    const ew_tuning *forced = &exec->tuning;
    const size_t real_size = (size_t)real_bytes(job->x.dtype);
    spmm_run run = {.panel = {.layout = job->layout,
                              .reduce = job->reduce,
                              .tile_vectors = forced->tile_vectors},
                    .plan = job->layout->plan};
    spmm_panel *panel = &run.panel;
    if (order_weights(exec, job, real_size, &panel->weights) != EW_OK)
        return EW_ERROR_MEMORY;
    int64_t columns = job->width;
    const int64_t pieces = run.plan->count;
    if (pieces > 0) {
        /* By the largest state, so that args change no bit; and in whole tiles of any variant. */
        const int64_t budget = forced->partial_bytes ? forced->partial_bytes : PARTIAL_BYTES;
        columns = min64(columns, max64(budget / (pieces * 16) / 128, 1) * 128);
        panel->partials = exec->scratch(exec, pieces * columns, real_size);
        if (panel->partials && job->arg.data)
            panel->partial_args = exec->scratch(exec, pieces * columns, sizeof(int64_t));
        if (!panel->partials || (job->arg.data && !panel->partial_args))
            return EW_ERROR_MEMORY;
    }
    for (int64_t column = 0; column < job->width; column += columns) {
        panel->width = min64(columns, job->width - column);
        panel->x = from_column(job->x, column);
        panel->out = from_column(job->out, column);
        panel->arg = from_column(job->arg, column);
        run_panel(exec, &run);
    }
    return EW_OK;
}
