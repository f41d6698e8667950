/* One hop of sampling, a run or an edge at a time. Until `fetch_edge` runs, an edge's entry in
 * edge_ids holds its rank in its run, or -1. */
#ifndef EW_COMMON_SAMPLE_H
#define EW_COMMON_SAMPLE_H

#include "common/weighted.h"

/* Up to this fan-out, looking through a run's earlier draws beats a hash table. */
enum { SEARCHED_DRAWS = 32 };

/* Room for the edges of run i. */
PORTABLE_FUNCTION int64_t count_edges(const ew_hop_job *job, int64_t i)
{
    const ew_run *run = job->runs + i;
    const int64_t candidates = job->weight.data ? add_up_chunks(job, i) : run->degree;
    if (run->fanout < 0 || candidates == 0)
        return candidates;
    return job->replace ? run->fanout : min64(run->fanout, candidates);
}

PORTABLE_FUNCTION bool needs_seen(const ew_hop_job *job)
{
    return job->fanout > SEARCHED_DRAWS && !job->replace && !job->weight.data;
}

/* The draws of a run so far. */
typedef struct draws {
    const ew_run *run;
    int64_t *ranks;
    int64_t *table; /* twice as long as the fan-out, at first zeros; or NULL */
    int64_t count;
} draws;

/* Returns whether the rank is among them. If not, it must be the next. */
PORTABLE_FUNCTION bool was_seen(const draws *d, int64_t rank)
{
    const int64_t size = 2 * (int64_t)d->run->fanout;
    bool seen = false;
    if (!d->table) {
        for (int64_t earlier = 0; earlier < d->count; earlier++)
            seen |= d->ranks[earlier] == rank;
        return seen;
    }
    int64_t bucket = random_below(0, (uint64_t)rank, size);
    while (d->table[bucket] && d->table[bucket] != rank + 1)
        bucket = bucket + 1 < size ? bucket + 1 : 0;
    seen = d->table[bucket] != 0;
    d->table[bucket] = rank + 1;
    return seen;
}

/* Robert Floyd's algorithm: each subset is as likely, at one draw for each member. */
PORTABLE_FUNCTION void draw_subset(draws *d)
{
    const ew_run run = *d->run;
    for (; d->count < run.fanout; d->count++) {
        const int64_t last = run.degree - run.fanout + d->count;
        const int64_t rank = random_below(run.key, (uint64_t)d->count, last + 1);
        const bool seen = was_seen(d, rank);
        if (d->table && seen)
            was_seen(d, last);
        d->ranks[d->count] = seen ? last : rank;
    }
}

/* ---- Where not every edge may be taken ---- */

PORTABLE_FUNCTION bool is_earlier(const ew_hop_job *job, const ew_run *run, int64_t a, int64_t b)
{
    const int64_t first = job->takes_last ? time_at(job, run->begin + a) : 0;
    const int64_t second = job->takes_last ? time_at(job, run->begin + b) : 0;
    return first < second || (first == second && a < b);
}

/* In a heap with the earliest on top. */
PORTABLE_FUNCTION void sift_rank(const ew_hop_job *job, const draws *d, int64_t at, int64_t count,
                                 int64_t rank)
{
    for (int64_t child = 2 * at + 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && is_earlier(job, d->run, d->ranks[child + 1], d->ranks[child]);
        if (!is_earlier(job, d->run, d->ranks[child], rank))
            break;
        d->ranks[at] = d->ranks[child];
    }
    d->ranks[at] = rank;
}

PORTABLE_FUNCTION void make_heap(const ew_hop_job *job, const draws *d)
{
    for (int64_t at = d->count / 2 - 1; at >= 0; at--)
        sift_rank(job, d, at, d->count, d->ranks[at]);
}

/* Returns whether any of them has a time. */
PORTABLE_FUNCTION bool take_latest(const ew_hop_job *job, draws *d)
{
    const ew_run *run = d->run;
    bool is_timed = false;
    for (int64_t rank = run->degree - 1; rank >= 0; rank--) {
        if (!may_take(job, run, run->begin + rank))
            continue;
        is_timed |= time_at(job, run->begin + rank) != EW_NO_TIME;
        if (d->count < run->fanout) {
            d->ranks[d->count++] = rank;
            if (d->count == run->fanout && job->is_sorted)
                break;
            if (d->count == run->fanout)
                make_heap(job, d);
        } else if (is_earlier(job, run, d->ranks[0], rank)) {
            sift_rank(job, d, 0, d->count, rank);
        }
    }
    return is_timed;
}

/* Draws any edges, and keeps those that it may take. Whether that fills the fan-out does not depend
 * on which it has kept, so a run that gives up can start afresh. */
PORTABLE_FUNCTION bool draw_by_trial(const ew_hop_job *job, draws *d)
{
    const ew_run *run = d->run;
    const int64_t trials = run->degree / 2;
    for (int64_t n = 0; d->count < run->fanout && run->fanout - d->count <= trials - n; n++) {
        const int64_t rank =
            random_below(run->key, (uint64_t)(run->degree + run->fanout + n), run->degree);
        if (may_take(job, run, run->begin + rank) && (job->replace || !was_seen(d, rank)))
            d->ranks[d->count++] = rank;
    }
    return d->count == run->fanout;
}

/* Without replacement, a reservoir. With it, the draws are among their count, and a second pass
 * finds them in rising order. */
PORTABLE_FUNCTION void draw_from_all(const ew_hop_job *job, draws *d)
{
    const ew_run *run = d->run;
    int64_t found = 0;
    for (int64_t rank = 0; rank < run->degree; rank++) {
        if (!may_take(job, run, run->begin + rank))
            continue;
        const int64_t at =
            found < run->fanout ? found : random_below(run->key, (uint64_t)found, found + 1);
        if (at < run->fanout)
            d->ranks[at] = rank;
        found++;
    }
    d->count = job->replace && found ? run->fanout : min64(found, run->fanout);
    if (!job->replace)
        return;
    for (int64_t n = 0; n < d->count; n++)
        d->ranks[n] = random_below(run->key, (uint64_t)n, found);
    make_heap(job, d);
    for (int64_t rank = 0, left = d->count, passed = 0; left > 0; rank++) {
        if (!may_take(job, run, run->begin + rank))
            continue;
        for (; left > 0 && d->ranks[0] == passed; d->ranks[left] = rank) {
            left--;
            sift_rank(job, d, 0, left, d->ranks[left]);
        }
        passed++;
    }
}

/* ---- Runs and edges ---- */

/* Whether its draws depend on each other, so that `draw_run` makes them. */
PORTABLE_FUNCTION bool is_drawn_whole(const ew_hop_job *job, int64_t fanout, int64_t degree)
{
    return job->weight.data ||
           (fanout >= 0 && (job->replace ? EW_HOP_REJECTS(job) : degree > fanout));
}

PORTABLE_FUNCTION void draw_run(const ew_hop_job *job, int64_t i)
{
    const int64_t first = job->offsets[i];
    const int64_t room = job->offsets[i + 1] - first;
    const ew_run run = job->runs[i];
    draws d = {&run, job->drawn.edge_ids + first, needs_seen(job) ? job->seen + 2 * first : NULL,
               0};
    if (room == 0 || !is_drawn_whole(job, run.fanout, run.degree))
        return;
    if (job->weight.data) {
        draw_weighted(job, i, d.ranks, room);
    } else if (!EW_HOP_REJECTS(job)) {
        draw_subset(&d);
    } else {
        if (!job->takes_last || !take_latest(job, &d)) {
            d.count = 0;
            if (!draw_by_trial(job, &d))
                draw_from_all(job, &d);
        }
        for (; d.count < room; d.count++)
            d.ranks[d.count] = -1;
    }
}

/* The position in the graph of edge e of the hop, which belongs to run i; or -1. */
PORTABLE_FUNCTION int64_t position_of(const ew_hop_job *job, int64_t i, int64_t e)
{
    const ew_run *run = job->runs + i;
    const int64_t n = e - job->offsets[i];
    if (is_drawn_whole(job, run->fanout, run->degree))
        return job->drawn.edge_ids[e] < 0 ? -1 : run->begin + job->drawn.edge_ids[e];
    if (job->replace && run->fanout >= 0)
        return run->begin + random_below(run->key, (uint64_t)n, run->degree);
    return !EW_HOP_REJECTS(job) || may_take(job, run, run->begin + n) ? run->begin + n : -1;
}

PORTABLE_FUNCTION void label_edge(const ew_hop_job *job, int64_t i, int64_t e, int64_t position)
{
    const ew_run *run = job->runs + i;
    job->drawn.destinations[e] = (int32_t)(job->first_label + run->node);
    if (job->edges.of_row)
        job->drawn.types[e] = run->type;
    if (job->is_sorted && position >= 0 && time_at(job, position) > run->until)
        *(volatile int32_t *)&job->report->unsorted = 1;
}

PORTABLE_FUNCTION void fetch_edge(const ew_hop_job *job, int64_t e, int64_t position)
{
    const ew_layout *layout = &job->edges.layout;
    const int64_t id = job->drawn.edge_ids[e] = position < 0 ? -1 : edge_id_at(layout, position);
    job->drawn.sources[e] = position < 0 ? -1 : layout->columns[position];
    if (job->edge_types && !job->edges.of_row && position >= 0)
        job->drawn.types[e] = job->edge_types[id];
}

/* `kept` counts the edges with a source, up to and with this one. */
PORTABLE_FUNCTION void keep_edge(const ew_hop_job *job, int64_t e, int64_t kept)
{
    if (job->drawn.sources[e] < 0)
        return;
    job->kept.sources[kept - 1] = job->drawn.sources[e];
    job->kept.destinations[kept - 1] = job->drawn.destinations[e];
    job->kept.edge_ids[kept - 1] = job->drawn.edge_ids[e];
    if (job->edge_types)
        job->kept.types[kept - 1] = job->drawn.types[e];
}

#endif
