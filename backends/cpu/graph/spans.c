/* Cuts a layout into tasks of about equal cost. */
#include "cpu/kernels.h"
#include "cpu/tuning.h"

#include <math.h>

typedef struct spanning {
    const cpu_plan *plan;
    span rows; /* all of them */
    const int32_t *piece_columns;
    int64_t row_tasks;
    span_body body;
    const void *shared;
} spanning;

static int64_t cost_before(const span *rows, int64_t i)
{
    return rows->offsets[i] + i * ROW_COST;
}

static int64_t first_row(const spanning *s, int64_t task)
{
    const int64_t cost = divide_up(cost_before(&s->rows, s->rows.last), s->row_tasks) * task;
    int64_t low = 0;
    int64_t high = s->rows.last;
    while (low < high) {
        const int64_t middle = (low + high) / 2;
        if (cost_before(&s->rows, middle) < cost)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void run_task(const void *shared, int64_t task, int64_t next)
{
    const spanning *s = shared;
    span own = s->rows;
    if (task < s->plan->count) {
        const cpu_piece *piece = &s->plan->pieces[task];
        own = (span){piece->bounds, 0, 1, task, piece->row, s->piece_columns, NULL};
    } else {
        own.first = first_row(s, task - s->plan->count);
        own.last = first_row(s, next - s->plan->count);
    }
    s->body(s->shared, &own);
}

bool follows_schedule(const ew_exec *exec, const ew_layout *layout, int64_t gathered_bytes,
                      int64_t least_bytes)
{
    const bool pays = gathered_bytes >= SCHEDULED_ROW_BYTES &&
                      (double)layout->num_columns * (double)gathered_bytes >= (double)least_bytes;
    return ((const cpu_plan *)layout->plan)->schedule.stops && gathered_bytes > 0 &&
           (exec->tuning.schedule ? exec->tuning.schedule == 2 : pays);
}

void for_each_span(const ew_exec *exec, const ew_layout *layout, int64_t bytes_per_edge,
                   bool scheduled, span_body body, const void *shared)
{
    const cpu_plan *plan = layout->plan;
    const cpu_schedule *order = &plan->schedule;
    const span rows =
        scheduled ? (span){order->offsets, 0, order->count, -1, -1, order->columns, order->stops}
                  : (span){layout->offsets, 0, layout->num_rows, -1, -1, layout->columns, NULL};
    const double bytes = (double)cost_before(&rows, rows.last) * (double)max64(bytes_per_edge, 64);
    const double threads = thread_count(exec);
    const bool is_short = plan->count == 0 && bytes <= threads * SHORT_SHARE_BYTES;
    const double shares = fmin(ceil(bytes / SHARE_BYTES), threads);
    const double tasks =
        is_short ? shares : fmax(shares, fmin(bytes / TASK_BYTES, TASKS_PER_THREAD * threads));
    const spanning s = {plan, rows, layout->columns, (int64_t)tasks, body, shared};
    parallel_for(exec, plan->count + s.row_tasks, 1, run_task, &s);
}
