/* Drives a program: cuts its lanes into windows, and its edges into tasks. */
#include "cpu/expr/program.h"

#include "cpu/device/variants.h"
#include "cpu/tuning.h"

DECLARE_REAL_VARIANTS(program_kernels, program);

typedef struct driver {
    interpretation work;
    const program_kernels *kernels;
    int64_t run; /* edges in a task, without offsets */
} driver;

static void walk_run(const void *shared, int64_t piece, int64_t next)
{
    const driver *d = shared;
    const int64_t bounds[] = {piece * d->run, min64(next * d->run, d->work.job->layout.num_edges)};
    d->kernels->walk(&d->work, &(span){bounds, 0, 1, piece, 0, NULL, NULL});
}

static void merge_rows(const void *shared, int64_t begin, int64_t end)
{
    const driver *d = shared;
    const ew_layout *layout = &d->work.job->layout;
    const cpu_plan *plan = layout->plan;
    for (int64_t piece = begin; piece < end; piece++) {
        const int64_t row = plan->pieces[piece].row;
        int64_t count = 0;
        if (piece > 0 && plan->pieces[piece - 1].row == row)
            continue;
        while (piece + count < plan->count && plan->pieces[piece + count].row == row)
            count++;
        d->kernels->merge(&d->work, row, degree_of(layout->offsets, row), piece, count);
    }
}

static void merge_runs(const void *shared, int64_t begin, int64_t end)
{
    const driver *d = shared;
    d->kernels->merge(&d->work, 0, d->work.job->layout.num_edges, begin, end);
}

static void run_window(ew_exec *exec, const driver *d, int64_t pieces)
{
    const ew_layout *layout = &d->work.job->layout;
    const ew_program *p = d->work.job->program;
    const int64_t bytes = d->work.word_reals * real_bytes(p->real);
    if (layout->offsets)
        for_each_span(exec, layout, bytes * max64(p->num_steps / 2, 1),
                      layout->columns &&
                          follows_schedule(exec, layout, bytes, SCHEDULED_PAIR_BYTES),
                      d->kernels->walk, &d->work);
    else
        parallel_for(exec, pieces, 1, walk_run, d);
    if (p->state_words)
        parallel_for(exec, pieces, layout->offsets ? 1 : pieces,
                     layout->offsets ? merge_rows : merge_runs, d);
}

ew_status cpu_run(ew_exec *exec, const ew_program_job *job)
{
    const ew_program *p = job->program;
    const ew_layout *layout = &job->layout;
    const cpu_isa isa = isa_choose(exec, INT64_MAX);
    const int32_t columns = (int32_t)min64(p->columns, EW_MAX_SUMMED);
    const int32_t groups = (int32_t)min64(p->groups, EW_MAX_SUMMED / columns);
    const int64_t lanes = (int64_t)groups * columns;
    const int64_t size = real_bytes(p->real);
    driver d = {{.job = job}, program_variants[isa][p->real == EW_F64], 0};
    interpretation *w = &d.work;
    w->tile_edges = (int32_t)min64(max64(TILE_BYTES / (lanes * size), 4), MOST_TILE_EDGES);
    w->word_reals = divide_up(lanes, SPARE_REALS) * SPARE_REALS;
    w->register_reals = (divide_up(w->tile_edges * lanes, SPARE_REALS) + 1) * SPARE_REALS;
    const int64_t reals =
        (p->registers + SPARE_REGISTERS) * w->register_reals + p->state_words * w->word_reals;
    w->room_bytes = divide_up(reals * size + p->registers * (int64_t)sizeof(cpu_register), 64) * 64;
    d.run = max64(divide_up(TASK_BYTES, lanes * size * p->num_steps),
                  divide_up(layout->num_edges, GRADIENT_TASKS));
    const int64_t pieces = layout->offsets ? ((const cpu_plan *)layout->plan)->count
                                           : max64(divide_up(layout->num_edges, d.run), 1);
    const int64_t room = thread_count(exec) * w->room_bytes;
    char *memory =
        exec->scratch(exec, 64 + room + pieces * p->state_words * w->word_reals * size, 1);
    if (!memory)
        return EW_ERROR_MEMORY;
    w->room = memory + (64 - (uintptr_t)memory % 64);
    w->partials = w->room + room;
    for (int32_t group = 0; group < p->groups; group += groups)
        for (int32_t column = 0; column < p->columns; column += columns) {
            w->window = (window){group, (int32_t)min64(groups, p->groups - group), column,
                                 (int32_t)min64(columns, p->columns - column)};
            run_window(exec, &d, pieces);
        }
    for (int32_t i = 0; layout->offsets && i < p->num_ports; i++)
        if (job->stored_widths[i])
            clear_padding(exec, layout, job->ports[i], job->stored_widths[i]);
    exec->kernel = (ew_kernel_note){
        "program", isa_name(isa), {"steps", "tile_edges"}, {p->num_steps, w->tile_edges}};
    return EW_OK;
}
