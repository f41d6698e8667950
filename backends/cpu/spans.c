/* Cuts a layout into tasks of about equal cost. */
#include "kernels.h"
#include "tuning.h"

#include <math.h>

typedef struct spanning {
    const ew_layout *layout;
    int64_t row_tasks;
    span_body body;
    const void *shared;
} spanning;

static int64_t cost_before(const ew_layout *layout, int64_t row)
{
    return layout->offsets[row] + row * ROW_COST;
}

static int64_t first_row(const spanning *s, int64_t task)
{
    const ew_layout *layout = s->layout;
    const int64_t cost = divide_up(cost_before(layout, layout->num_rows), s->row_tasks) * task;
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

static void run_task(const void *shared, int64_t task, int64_t next)
{
    const spanning *s = shared;
    const cpu_plan *plan = s->layout->plan;
    if (task < plan->count)
        s->body(s->shared, &(span){plan->pieces[task].bounds, 0, 1, task, plan->pieces[task].row});
    else
        s->body(s->shared, &(span){s->layout->offsets, first_row(s, task - plan->count),
                                   first_row(s, next - plan->count), -1, -1});
}

void for_each_span(const ew_exec *exec, const ew_layout *layout, int64_t bytes_per_edge,
                   span_body body, const void *shared)
{
    const double bytes =
        (double)cost_before(layout, layout->num_rows) * (double)max64(bytes_per_edge, 64);
    const spanning s = {
        layout,
        (int64_t)fmin(ceil(bytes / TASK_BYTES), (double)TASKS_PER_THREAD * thread_count(exec)),
        body, shared};
    parallel_for(exec, ((const cpu_plan *)layout->plan)->count + s.row_tasks, 1, run_task, &s);
}
