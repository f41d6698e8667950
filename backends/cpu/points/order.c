/* Orders the sources of a search: by a counting sort into bins, or by selection into a k-d tree. */
#include "cpu/points/points.h"
#include "cpu/tuning.h"

#include <string.h>

typedef struct spot {
    double at[SPACE];
    int32_t id;
} spot;

typedef struct ordering {
    const searching *s;
    int32_t *buckets;
    spot *spots;
    int64_t span;
    int level;
} ordering;

static void arrange_range(const void *shared, int64_t begin, int64_t end)
{
    const ordering *o = shared;
    const searching s = *o->s;
    for (int64_t position = begin; position < end; position++) {
        if (o->spots)
            s.sources.ids[position] = o->spots[position].id;
        arrange_source(&s, position);
    }
}

static void arrange(ew_exec *exec, const ordering *o)
{
    const placing *p = &o->s->points;
    clear_last_leaf(p, o->s->sources.coordinates, point_count(p, 0), SPACE);
    parallel_for(exec, point_count(p, 0), POINT_GRAIN, arrange_range, o);
}

static void bucket_range(const void *shared, int64_t begin, int64_t end)
{
    const ordering *o = shared;
    const searching s = *o->s;
    for (int64_t i = begin; i < end; i++)
        o->buckets[i] = (int32_t)bucket_of(&s, i);
}

ew_status order_by_bins(ew_exec *exec, searching *s)
{
    const int64_t count = point_count(&s->points, 0);
    const ordering o = {s, .buckets = exec->scratch(exec, count, sizeof *o.buckets)};
    int64_t *starts = exec->scratch(exec, count + 2, sizeof *starts);
    if (!o.buckets || !starts || !allocate_order(exec, s))
        return EW_ERROR_MEMORY;
    parallel_for(exec, count, POINT_GRAIN, bucket_range, &o);
    memset(starts, 0, (size_t)(count + 2) * sizeof *starts);
    for (int64_t i = 0; i < count; i++)
        starts[o.buckets[i] + 2]++;
    add_up(starts, count + 2);
    for (int64_t i = 0; i < count; i++)
        s->sources.ids[starts[o.buckets[i] + 1]++] = (int32_t)i;
    s->sources.starts = starts;
    arrange(exec, &o);
    return EW_OK;
}

static void spot_range(const void *shared, int64_t begin, int64_t end)
{
    const ordering *o = shared;
    const placing *p = &o->s->points;
    for (int64_t i = begin; i < end; i++) {
        for (int64_t x = 0; x < SPACE; x++)
            o->spots[i].at[x] =
                placed_value(p, p->clouds[0].coordinates, placed_at(i, SPACE) + x * LEAF);
        o->spots[i].id = (int32_t)i;
    }
}

static int axis_to_cut(const spot *spots, int64_t begin, int64_t end)
{
    double low[SPACE] = {DBL_MAX, DBL_MAX, DBL_MAX};
    double high[SPACE] = {-DBL_MAX, -DBL_MAX, -DBL_MAX};
    for (int n = 0; n < SAMPLED_POINTS; n++)
        for (int x = 0; x < SPACE; x++) {
            const double value = spots[sampled_position(begin, end, n)].at[x];
            low[x] = value < low[x] ? value : low[x];
            high[x] = value > high[x] ? value : high[x];
        }
    return widest_axis(low, high);
}

static inline bool is_before(const spot *a, const spot *b, int axis)
{
    return (a->at[axis] < b->at[axis]) | ((a->at[axis] == b->at[axis]) & (a->id < b->id));
}

/* Quickselect, with the median of three random spots as each pivot and no branch on a comparison.
 */
static void cut(spot *spots, int64_t begin, int64_t middle, int64_t end)
{
    const int axis = axis_to_cut(spots, begin, end);
    for (uint64_t round = 0; begin < middle && middle < end; round += 3) {
        spot *drawn[3];
        for (uint64_t n = 0; n < 3; n++)
            drawn[n] = spots + begin + random_below((uint64_t)end, round + n, end - begin);
        const bool rises = is_before(drawn[0], drawn[1], axis);
        spot *median = is_before(drawn[1], drawn[2], axis) == rises   ? drawn[1]
                       : is_before(drawn[0], drawn[2], axis) == rises ? drawn[2]
                                                                      : drawn[0];
        const spot pivot = *median;
        *median = spots[end - 1];
        int64_t split = begin;
        for (int64_t i = begin; i < end - 1; i++) {
            const spot own = spots[i];
            spots[i] = spots[split];
            spots[split] = own;
            split += is_before(&own, &pivot, axis);
        }
        spots[end - 1] = spots[split];
        spots[split] = pivot;
        if (split < middle)
            begin = split + 1;
        else
            end = split;
    }
}

static void cut_range(const void *shared, int64_t begin, int64_t end)
{
    const ordering *o = shared;
    const placing *p = &o->s->points;
    for (int64_t run = begin; run < end; run++) {
        const int64_t first = run * o->span;
        const int64_t middle = first + o->span / 2;
        if (middle >= point_count(p, 0))
            return;
        const point_range range = range_of(p, 0, middle);
        if (range.begin < middle)
            cut(o->spots, max64(first, range.begin), middle, min64(first + o->span, range.end));
    }
}

static void box_range(const void *shared, int64_t begin, int64_t end)
{
    const ordering *o = shared;
    const searching s = *o->s;
    for (int64_t box = begin; box < end; box++)
        for (int64_t x = 0; x <= BOX_AXES; x++)
            make_box(&s, o->level, box, x);
}

ew_status order_by_tree(ew_exec *exec, searching *s)
{
    const int64_t count = point_count(&s->points, 0);
    ordering o = {s, .spots = exec->scratch(exec, count, sizeof *o.spots), .span = LEAF};
    if (!o.spots || !allocate_order(exec, s))
        return EW_ERROR_MEMORY;
    parallel_for(exec, count, POINT_GRAIN, spot_range, &o);
    while (o.span < count)
        o.span *= 2;
    for (; o.span > LEAF; o.span /= 2)
        parallel_for(exec, divide_up(count, o.span), divide_up(POINT_GRAIN, o.span), cut_range, &o);
    s->sources.starts = NULL;
    arrange(exec, &o);
    for (; o.level <= top_level((point_range){0, (int32_t)count}); o.level++) {
        if (!allocate_boxes(exec, s, o.level))
            return EW_ERROR_MEMORY;
        clear_last_leaf(&s->points, s->sources.boxes[o.level], box_count(s, o.level), BOX_AXES);
        parallel_for(exec, box_count(s, o.level), POINT_GRAIN / LEAF, box_range, &o);
    }
    return EW_OK;
}
