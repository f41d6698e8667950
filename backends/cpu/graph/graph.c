/* The steps that build and export layouts. */
#include "common/compact.h"
#include "cpu/cpu.h"
#include "cpu/tuning.h"

#include <stdatomic.h>

typedef struct pairs_step {
    const ew_pairs *pairs;
    int64_t *offsets;
    atomic_bool *unsorted;
    int64_t given;
} pairs_step;

typedef struct layout_step {
    const ew_layout *layout;
    int32_t *rows;
    int32_t *columns;
    int64_t *out;
} layout_step;

static void mark_range(const void *shared, int64_t begin, int64_t end)
{
    const ew_pairs pairs = *((const pairs_step *)shared)->pairs;
    for (int64_t i = begin; i < end; i++)
        if ((pairs.rows[i] | pairs.columns[i]) < 0) {
            pairs.rows[i] = (int32_t)pairs.num_rows;
            pairs.columns[i] = -1;
        }
}

static void compare_range(const void *shared, int64_t begin, int64_t end)
{
    const pairs_step *step = shared;
    const int32_t *rows = step->pairs->rows;
    int falls = 0;
    for (int64_t i = max64(begin, 1); i < end; i++)
        falls |= rows[i] < rows[i - 1];
    if (falls)
        atomic_store(step->unsorted, true);
}

static ew_status mark_padding(ew_exec *exec, const ew_pairs *pairs, int32_t *unsorted)
{
    atomic_bool falls = false;
    const pairs_step step = {.pairs = pairs, .unsorted = &falls};
    parallel_for(exec, pairs->count, STREAM_GRAIN, mark_range, &step);
    parallel_for(exec, pairs->count, STREAM_GRAIN, compare_range, &step);
    if (unsorted && falls)
        *unsorted = 1;
    return EW_OK;
}

/* Position i starts every row after the one at i - 1, up to its own. */
static void offsets_range(const void *shared, int64_t begin, int64_t end)
{
    const pairs_step *step = shared;
    const ew_pairs pairs = *step->pairs;
    int64_t row = begin == 0 ? -1 : pairs.rows[begin - 1];
    for (int64_t i = begin; i < end; i++)
        while (row < (i < pairs.count ? pairs.rows[i] : pairs.num_rows))
            step->offsets[++row] = i;
}

static ew_status find_offsets(ew_exec *exec, const ew_pairs *pairs, int64_t *offsets)
{
    parallel_for(exec, pairs->count + 1, STREAM_GRAIN, offsets_range,
                 &(pairs_step){.pairs = pairs, .offsets = offsets});
    return EW_OK;
}

/* Where a short row ends cannot be predicted. So each row marks its first position in a tile, and a
 * position is of the last row that is marked up to there. */
static void expand_range(const void *shared, int64_t begin, int64_t end)
{
    enum { TILE = 1024 };
    const layout_step step = *(const layout_step *)shared;
    const ew_layout layout = *step.layout;
    int64_t next = row_at(&layout, begin) + 1;
    for (int64_t first = begin; first < end; first += TILE) {
        const int64_t count = min64(end - first, TILE);
        int32_t marks[TILE] = {(int32_t)(next - 1)};
        for (; next <= layout.num_rows && layout.offsets[next] < first + count; next++)
            marks[layout.offsets[next] - first] = (int32_t)next;
        for (int64_t i = 0, row = 0; i < count; i++) {
            const int64_t id = edge_id_at(&layout, first + i);
            row = max64(row, marks[i]);
            step.rows[id] = row < layout.num_rows ? (int32_t)row : -1;
            if (step.columns)
                step.columns[id] = layout.columns[first + i];
        }
    }
}

static ew_status expand(ew_exec *exec, const ew_layout *layout, int32_t *rows, int32_t *columns)
{
    parallel_for(exec, layout->num_edges, STREAM_GRAIN, expand_range,
                 &(layout_step){.layout = layout, .rows = rows, .columns = columns});
    return EW_OK;
}

static void ids_range(const void *shared, int64_t begin, int64_t end)
{
    const layout_step *step = shared;
    for (int64_t position = begin; position < end; position++)
        step->out[position] = edge_id_at(step->layout, position);
}

static ew_status edge_ids(ew_exec *exec, const ew_layout *layout, int64_t *out)
{
    parallel_for(exec, layout->num_edges, STREAM_GRAIN, ids_range,
                 &(layout_step){.layout = layout, .out = out});
    return EW_OK;
}

static void degrees_range(const void *shared, int64_t begin, int64_t end)
{
    const layout_step *step = shared;
    for (int64_t row = begin; row < end; row++)
        step->out[row] = step->layout->offsets[row + 1] - step->layout->offsets[row];
}

static ew_status degrees(ew_exec *exec, const ew_layout *layout, int64_t *out)
{
    parallel_for(exec, layout->num_rows, STREAM_GRAIN, degrees_range,
                 &(layout_step){.layout = layout, .out = out});
    return EW_OK;
}

typedef struct ramp_step {
    int64_t *out;
    int64_t first, step;
} ramp_step;

static void ramp_range(const void *shared, int64_t begin, int64_t end)
{
    const ramp_step r = *(const ramp_step *)shared;
    for (int64_t i = begin; i < end; i++)
        r.out[i] = r.first + i * r.step;
}

static ew_status ramp(ew_exec *exec, int64_t *out, int64_t count, int64_t first, int64_t step)
{
    parallel_for(exec, count, STREAM_GRAIN, ramp_range, &(ramp_step){out, first, step});
    return EW_OK;
}

static void loops_range(const void *shared, int64_t begin, int64_t end)
{
    const pairs_step *step = shared;
    for (int64_t i = begin; i < end; i++)
        replace_loop(step->pairs, step->given, i);
}

static ew_status replace_loops(ew_exec *exec, const ew_pairs *pairs, int64_t given)
{
    parallel_for(exec, pairs->count, STREAM_GRAIN, loops_range,
                 &(pairs_step){.pairs = pairs, .given = given});
    return EW_OK;
}

typedef struct shift_step {
    const ew_pairs *pairs;
    int32_t rows, columns;
} shift_step;

static void shift_range(const void *shared, int64_t begin, int64_t end)
{
    const shift_step step = *(const shift_step *)shared;
    for (int64_t i = begin; i < end; i++)
        shift_pair(step.pairs, step.rows, step.columns, i);
}

static ew_status shift_pairs(ew_exec *exec, const ew_pairs *pairs, int32_t rows, int32_t columns)
{
    parallel_for(exec, pairs->count, STREAM_GRAIN, shift_range,
                 &(shift_step){pairs, rows, columns});
    return EW_OK;
}

static ew_status running_sums(ew_exec *exec, int64_t *values, int64_t count)
{
    (void)exec;
    add_up(values, count);
    return EW_OK;
}

static void join_range(const void *shared, int64_t begin, int64_t end)
{
    for (int64_t i = begin; i < end; i++)
        join_pair(shared, i);
}

static ew_status join_edges(ew_exec *exec, const ew_join_job *job)
{
    parallel_for(exec, job->joined.count, STREAM_GRAIN, join_range, job);
    return EW_OK;
}

const ew_graph_ops cpu_graph_ops = {
    .check_indices = cpu_check_indices,
    .check_offsets = cpu_check_offsets,
    .mark_padding = mark_padding,
    .sort_pairs = cpu_sort_pairs,
    .find_offsets = find_offsets,
    .expand = expand,
    .edge_ids = edge_ids,
    .degrees = degrees,
    .plan_bytes = cpu_plan_bytes,
    .plan = cpu_make_plan,
    .compact = cpu_compact,
    .ramp = ramp,
    .vote = cpu_vote,
    .schedule_bytes = cpu_schedule_bytes,
    .schedule = cpu_make_schedule,
    .replace_loops = replace_loops,
    .shift_pairs = shift_pairs,
    .running_sums = running_sums,
    .join_edges = join_edges,
};
