/* Orders the rows by their labels, and keeps that order if a model of the cache misses less. */
#include "common/vote.h"
#include "cpu/cpu.h"
#include "cpu/tuning.h"

#include <string.h>

static void vote_range(const void *shared, int64_t begin, int64_t end)
{
    const ew_vote_job job = *(const ew_vote_job *)shared;
    for (int64_t row = begin; row < end; row++)
        job.row_labels[row] = elected_label(&job, row);
}

ew_status cpu_vote(ew_exec *exec, const ew_vote_job *job)
{
    parallel_for(exec, job->layout.num_rows, DRAWING_GRAIN, vote_range, job);
    return EW_OK;
}

static int64_t plan_size(const ew_layout *layout)
{
    return (int64_t)sizeof(cpu_plan) +
           ((const cpu_plan *)layout->plan)->count * (int64_t)sizeof(cpu_piece);
}

int64_t cpu_schedule_bytes(ew_exec *exec, const ew_layout *layout)
{
    const bool could_pay =
        layout->num_columns > MODEL_ROWS && layout->num_edges >= 2 * layout->num_columns;
    if (exec->tuning.schedule ? exec->tuning.schedule == 1 : !could_pay)
        return 0;
    return plan_size(layout) + (layout->num_rows + STOPS_AHEAD) * (int64_t)sizeof(cpu_stop) +
           (layout->num_rows + 1) * (int64_t)sizeof(int64_t) +
           (layout->num_edges + EW_COLUMN_PADDING) * (int64_t)sizeof(int32_t);
}

typedef struct trial {
    const ew_layout *layout;
    const int32_t *order; /* NULL for the rows as they are numbered */
    int64_t (*counts)[2]; /* of each stretch: edges and misses */
} trial;

/* A direct-mapped cache of rows, over the start of each stretch of the order. */
static void count_misses(const void *shared, int64_t stretch, int64_t next)
{
    const trial *t = shared;
    const ew_layout layout = *t->layout;
    int32_t held[MODEL_ROWS];
    memset(held, -1, sizeof held);
    int64_t edges = 0;
    int64_t misses = 0;
    for (int64_t i = stretch * layout.num_rows / MODEL_STRETCHES;
         i < next * layout.num_rows / MODEL_STRETCHES && edges < MODEL_EDGES; i++) {
        const int64_t *bounds = layout.offsets + (t->order ? t->order[i] : i);
        if (bounds[1] - bounds[0] > layout.piece_edges)
            continue;
        edges += bounds[1] - bounds[0];
        for (int64_t position = bounds[0]; position < bounds[1]; position++) {
            const int32_t column = layout.columns[position];
            misses += held[column % MODEL_ROWS] != column;
            held[column % MODEL_ROWS] = column;
        }
    }
    t->counts[stretch][0] = edges;
    t->counts[stretch][1] = misses;
}

static double miss_rate(const ew_exec *exec, const ew_layout *layout, const int32_t *order)
{
    int64_t counts[MODEL_STRETCHES][2];
    parallel_for(exec, MODEL_STRETCHES, 1, count_misses, &(trial){layout, order, counts});
    int64_t totals[2] = {1, 0};
    for (int i = 0; i < 2 * MODEL_STRETCHES; i++)
        totals[i % 2] += counts[i / 2][i % 2];
    return (double)totals[1] / (double)totals[0];
}

typedef struct copying {
    const int32_t *columns;
    cpu_schedule to;
} copying;

static void copy_columns(const void *shared, int64_t begin, int64_t end)
{
    const copying c = *(const copying *)shared;
    for (int64_t i = begin; i < end; i++)
        memcpy(c.to.columns + c.to.offsets[i], c.columns + c.to.stops[i].begin,
               (size_t)(c.to.offsets[i + 1] - c.to.offsets[i]) * sizeof *c.columns);
}

static cpu_schedule lay_out(const ew_exec *exec, const ew_layout *layout, const int32_t *order,
                            void *room)
{
    cpu_schedule s = {.stops = room};
    s.offsets = (int64_t *)(s.stops + layout->num_rows + STOPS_AHEAD);
    s.columns = (int32_t *)(s.offsets + layout->num_rows + 1);
    s.offsets[0] = 0;
    for (int64_t i = 0; i < layout->num_rows; i++) {
        const int64_t *bounds = layout->offsets + order[i];
        if (bounds[1] - bounds[0] > layout->piece_edges)
            continue;
        s.stops[s.count] = (cpu_stop){order[i], bounds[0]};
        s.offsets[s.count + 1] = s.offsets[s.count] + bounds[1] - bounds[0];
        s.count++;
    }
    memset(s.stops + s.count, 0, STOPS_AHEAD * sizeof *s.stops);
    memset(s.columns + s.offsets[s.count], 0, EW_COLUMN_PADDING * sizeof *s.columns);
    parallel_for(exec, s.count, DRAWING_GRAIN, copy_columns, &(copying){layout->columns, s});
    return s;
}

ew_status cpu_make_schedule(ew_exec *exec, ew_layout *layout, const int32_t *labels,
                            int64_t num_labels, void *room)
{
    const int64_t rows = layout->num_rows;
    int32_t *memory = exec->scratch(exec, 3 * rows, sizeof *memory);
    if (!memory)
        return EW_ERROR_MEMORY;
    const ew_pairs pairs = {memory, memory + rows, rows, num_labels};
    int32_t *order = memory + 2 * rows;
    memcpy(pairs.rows, labels, (size_t)rows * sizeof *labels);
    memset(pairs.columns, 0, (size_t)rows * sizeof *labels);
    const ew_status status = cpu_sort_pairs(exec, &pairs, order, false);
    if (status != EW_OK)
        return status;
    if (!exec->tuning.schedule &&
        100 * miss_rate(exec, layout, order) > MODEL_PERCENT * miss_rate(exec, layout, NULL))
        return EW_OK;
    cpu_plan *plan = memcpy(room, layout->plan, (size_t)plan_size(layout));
    plan->schedule = lay_out(exec, layout, order, (char *)room + plan_size(layout));
    layout->plan = plan;
    return EW_OK;
}
