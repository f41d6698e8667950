/* Random walks and negative edges, one at a time. Each depends on the seed and its number alone. */
#ifndef EW_COMMON_WALKS_H
#define EW_COMMON_WALKS_H

#include "common/runs.h"

enum {
    /* Proposals of node2vec before a step weighs all its edges instead. */
    MOST_PROPOSALS = 32,
    DEAD_END = -1,
    /* Below it, this less the position of a bad weight. */
    BAD_WEIGHT = -2,
};

PORTABLE_FUNCTION void put_integer(const ew_tensor *out, int64_t offset, int64_t value)
{
    if (out->ndim && out->dtype == EW_I64)
        ((int64_t *)out->data)[offset] = value;
    else if (out->ndim)
        ((int32_t *)out->data)[offset] = (int32_t)value;
}

/* Fills all of the check's fault but its kind. False if it holds a fault already. */
PORTABLE_FUNCTION bool describe_position(const ew_check_job *check, int64_t position)
{
    if (check->fault->kind != EW_FAULT_NONE)
        return false;
    check->fault->position = position;
    check->fault->names = check->names;
    return true;
}

/* ---- Negative edges: the absent pairs are numbered, and a binary search finds one ---- */

PORTABLE_FUNCTION int64_t absent_before(const ew_layout *layout, int64_t row)
{
    return row * layout->num_columns - layout->offsets[row];
}

/* Returns whether there is none. */
PORTABLE_FUNCTION bool draw_negative(const ew_negative_job *job, int64_t i)
{
    const ew_layout *layout = &job->distinct;
    int64_t row = job->given ? job->given[i / job->share] : 0;
    int64_t last = job->given ? row : layout->num_rows - 1;
    const int64_t first = row < 0 ? 0 : absent_before(layout, row);
    const int64_t absent = absent_before(layout, last + 1) - first;
    put_integer(&job->src, i * job->src.strides[0], -1);
    put_integer(&job->dst, i * job->dst.strides[0], -1);
    if (absent == 0)
        return row >= 0;
    int64_t number = first + random_below(random_at(job->seed, 2), (uint64_t)i, absent);
    while (row < last) {
        const int64_t middle = (row + last + 1) >> 1;
        const bool is_before = absent_before(layout, middle) <= number;
        row = is_before ? middle : row;
        last = is_before ? last : middle - 1;
    }
    number -= absent_before(layout, row);
    const int32_t *columns = layout->columns + layout->offsets[row];
    int64_t below = 0;
    for (int64_t high = layout->offsets[row + 1] - layout->offsets[row]; below < high;) {
        const int64_t middle = (below + high) >> 1;
        const bool is_before = columns[middle] - middle <= number;
        below = is_before ? middle + 1 : below;
        high = is_before ? high : middle;
    }
    put_integer(&job->src, i * job->src.strides[0], row);
    put_integer(&job->dst, i * job->dst.strides[0], number + below);
    return false;
}

/* ---- Walks ---- */

typedef struct walker {
    uint64_t key;
    int32_t node, before; /* -1 if there is none */
} walker;

/* A bad weight makes the sum negative for good. Whether they are kept or not, sums are taken in
 * one order, so they decide alike. */
PORTABLE_FUNCTION double plus_weight(const ew_walk_job *job, double sum, int64_t position,
                                     double share)
{
    const double weight =
        job->weight.data ? weight_at(&job->edges.layout, job->weight, position) : 1;
    if (is_bad_weight(weight) || sum < 0)
        return -1;
    return weight > 0 ? sum + scaled_weight(weight * share) : sum;
}

PORTABLE_FUNCTION void add_up_weights(const ew_walk_job *job, int64_t run)
{
    const int64_t *bounds = job->edges.layout.offsets + run;
    double sum = 0;
    for (int64_t position = bounds[0]; position < bounds[1]; position++)
        job->sums[position] = sum = plus_weight(job, sum, position, 1);
}

PORTABLE_FUNCTION double chance_of(const ew_walk_job *job, const walker *w, int64_t position)
{
    const int32_t next = job->edges.layout.columns[position];
    const int64_t *bounds = job->distinct.offsets + w->before;
    if (next == w->before || job->chances[1] == job->chances[2])
        return job->chances[next != w->before];
    return job->chances[find_column(job->distinct.columns, bounds[0], bounds[1], next) < 0 ? 2 : 1];
}

/* Reads the whole run, twice. With a walker, each weight counts by its chance. */
PORTABLE_FUNCTION int64_t pick_among_all(const ew_walk_job *job, const walker *w, int64_t begin,
                                         int64_t end, double unit)
{
    double total = 0;
    for (int64_t position = begin; position < end; position++) {
        total = plus_weight(job, total, position, w ? chance_of(job, w, position) : 1);
        if (total < 0)
            return BAD_WEIGHT - position;
    }
    double sum = 0;
    for (int64_t position = begin; position < end && total > 0; position++) {
        sum = plus_weight(job, sum, position, w ? chance_of(job, w, position) : 1);
        if (sum > unit * total || sum == total)
            return position;
    }
    return DEAD_END;
}

PORTABLE_FUNCTION int64_t propose(const ew_walk_job *job, int64_t begin, int64_t end, uint64_t key,
                                  uint64_t counter)
{
    if (!job->weight.data)
        return begin + random_below(key, counter, end - begin);
    const double unit = random_unit(key, counter);
    const double total = job->sums ? job->sums[end - 1] : -1;
    if (!job->sums || total <= 0)
        return total < 0 ? pick_among_all(job, NULL, begin, end, unit) : (int64_t)DEAD_END;
    while (begin < end) {
        const int64_t middle = (begin + end) >> 1;
        const bool is_past = job->sums[middle] > unit * total || job->sums[middle] == total;
        begin = is_past ? begin : middle + 1;
        end = is_past ? middle : end;
    }
    return begin;
}

PORTABLE_FUNCTION walker start_walk(const ew_walk_job *job, int64_t i)
{
    const walker w = {random_at(random_at(job->seed, 3), (uint64_t)i), job->starts[i], -1};
    put_integer(&job->nodes, i * job->nodes.strides[0], w.node);
    return w;
}

/* The position of the edge to take, or what is negative. */
PORTABLE_FUNCTION int64_t choose_step(const ew_walk_job *job, const walker *w, int64_t step)
{
    const ew_runs *edges = &job->edges;
    int64_t run = w->node;
    if (run >= 0 && edges->of_row)
        run = find_column(edges->types, edges->of_row[run], edges->of_row[run + 1],
                          (int32_t)job->types[step % job->type_count]);
    const int64_t begin = run < 0 ? 0 : edges->layout.offsets[run];
    const int64_t end = run < 0 ? 0 : edges->layout.offsets[run + 1];
    if (begin == end)
        return DEAD_END;
    if (!job->distinct.offsets || w->before < 0)
        return propose(job, begin, end, w->key, (uint64_t)step);
    const uint64_t key = random_at(w->key, (uint64_t)step);
    for (uint64_t n = 1; n < 2 * (uint64_t)MOST_PROPOSALS; n += 2) {
        const int64_t position = propose(job, begin, end, key, n);
        if (position < 0 || random_unit(key, n + 1) < chance_of(job, w, position))
            return position;
    }
    return pick_among_all(job, w, begin, end, random_unit(key, 0));
}

PORTABLE_FUNCTION void take_step(const ew_walk_job *job, walker *w, int64_t i, int64_t step,
                                 int64_t position)
{
    const ew_layout *layout = &job->edges.layout;
    const int64_t *strides = job->edge_ids.strides;
    w->before = w->node;
    w->node = position < 0 ? -1 : layout->columns[position];
    put_integer(&job->nodes, i * job->nodes.strides[0] + (step + 1) * job->nodes.strides[1],
                w->node);
    if (job->edge_ids.ndim)
        put_integer(&job->edge_ids, i * strides[0] + step * strides[1],
                    position < 0 ? -1 : edge_id_at(layout, position));
}

/* Returns the id of an edge with a bad weight, or -1. */
PORTABLE_FUNCTION int64_t walk_whole(const ew_walk_job *job, int64_t i)
{
    walker w = start_walk(job, i);
    int64_t bad = -1;
    for (int64_t step = 0; step + 1 < job->nodes.shape[1]; step++) {
        const int64_t position = choose_step(job, &w, step);
        if (position <= BAD_WEIGHT)
            bad = edge_id_at(&job->edges.layout, BAD_WEIGHT - position);
        take_step(job, &w, i, step, position);
    }
    return bad;
}

#endif
