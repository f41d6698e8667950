/* The steps of a hop. Threads draw for ranges of its runs. */
#include "common/sample.h"

#include "cpu/cpu.h"
#include "cpu/tuning.h"

#include <string.h>

typedef struct hopping {
    const ew_hop_job *job;
    unsigned long long *bad_chunk; /* the complement of the first, or 0 */
} hopping;

static void split_range(const void *shared, int64_t begin, int64_t end)
{
    const ew_hop_job job = *((const hopping *)shared)->job;
    for (int64_t i = begin; i < end; i++)
        job.run_offsets[i + 1] = count_runs(&job, i);
}

static int64_t first_row(const ew_hop_job *job, int64_t i, int64_t end)
{
    const int64_t node = max64(job->frontier[min64(i, end - 1)], 0);
    return job->edges.of_row ? job->edges.of_row[node] : node;
}

/* Of the few edges from a position on. */
static void prefetch_edges(const ew_layout *layout, int64_t at)
{
    __builtin_prefetch(layout->columns + at);
    __builtin_prefetch(layout->columns + at + 15);
    for (int64_t n = 0; layout->edge_ids && n <= 16; n += 8)
        __builtin_prefetch((char *)layout->edge_ids + (at + n) * (layout->wide_edge_ids ? 8 : 4));
}

/* On a range of the frontier. It leaves each run's chunks, or else the room for its edges. */
static void open_range(const void *shared, int64_t begin, int64_t end)
{
    enum { NEAR = 4, FURTHER = 8, FURTHEST = 12 };
    const ew_hop_job job = *((const hopping *)shared)->job;
    const ew_layout *layout = &job.edges.layout;
    const int64_t *of_row = job.edges.of_row;
    for (int64_t i = begin; i < end; i++) {
        const int64_t row = first_row(&job, i + FURTHEST, end);
        __builtin_prefetch(layout->offsets + row);
        if (of_row) {
            const int64_t *own = job.run_offsets + min64(i + FURTHEST, end - 1);
            const int64_t runs = min64(own[1] - own[0], 24);
            __builtin_prefetch(of_row +
                               max64(job.frontier[min64(i + 2 * (int64_t)FURTHEST, end - 1)], 0));
            __builtin_prefetch(layout->offsets + row + runs / 2);
            __builtin_prefetch(layout->offsets + row + runs);
            __builtin_prefetch(job.edges.types + row);
            __builtin_prefetch(job.edges.types + row + runs);
        }
        if (job.is_sorted && job.edge_time.data && layout->num_edges) {
            const int64_t near = layout->offsets[first_row(&job, i + NEAR, end)];
            const int64_t id = edge_id_at(layout, min64(near, layout->num_edges - 1));
            const int64_t step = job.edge_time.stride * dtype_bytes(job.edge_time.dtype);
            prefetch_edges(layout, layout->offsets[first_row(&job, i + FURTHER, end)]);
            for (int64_t n = 0; n <= 24; n += 8)
                __builtin_prefetch((char *)job.edge_time.data + (id + n) * step);
        }
        for (int64_t r = of_row ? job.run_offsets[i] : i;
             r < (of_row ? job.run_offsets[i + 1] : i + 1); r++) {
            open_run(&job, i, r);
            if (job.weight.data)
                job.chunk_offsets[r + 1] = count_chunks(&job, r);
            else
                job.offsets[r + 1] = count_edges(&job, r);
        }
    }
}

static void weigh_range(const void *shared, int64_t begin, int64_t end)
{
    const hopping *h = shared;
    const ew_hop_job job = *h->job;
    for (int64_t r = begin; r < end; r++) {
        for (int64_t chunk = job.chunk_offsets[r]; chunk < job.chunk_offsets[r + 1]; chunk++)
            if (weigh_chunk(&job, r, chunk) >= 0)
                raise_to(h->bad_chunk, ~(unsigned long long)chunk);
        job.offsets[r + 1] = count_edges(&job, r);
    }
}

static void prefetch_times(const ew_hop_job *job, const ew_run *near)
{
    const ew_layout *layout = &job->edges.layout;
    const ew_rows times = job->edge_time.data ? job->edge_time : job->node_time;
    /* Edges with sorted times mostly have consecutive ids, and so share cache lines. */
    const int64_t step = job->is_sorted && job->edge_time.data ? 8 : 1;
    const int64_t end = near->begin + min64(near->degree, 32);
    for (int64_t n = near->begin; times.data && n < end + step - 1 && near->degree; n += step) {
        const int64_t at = min64(n, end - 1);
        const int64_t i = job->edge_time.data ? edge_id_at(layout, at) : layout->columns[at];
        __builtin_prefetch((char *)times.data + i * times.stride * dtype_bytes(times.dtype));
    }
}

/* The usual run, where any edge may be taken, and a word has a bit for each. The draws are those of
 * `draw_subset`, without a branch. */
static inline void draw_short_run(const ew_hop_job *job, int64_t r)
{
    const ew_run run = job->runs[r];
    const int64_t first = job->offsets[r];
    const int64_t room = job->offsets[r + 1] - first;
    uint64_t seen = -(uint64_t)(room == run.degree);
    for (int64_t n = 0; n < room; n++) {
        const int64_t last = run.degree - room + n;
        const int64_t drawn = random_below(run.key, (uint64_t)n, last + 1);
        const int64_t rank = drawn + ((last - drawn) & -(int64_t)(seen >> drawn & 1));
        seen |= UINT64_C(1) << rank;
        job->drawn.edge_ids[first + n] = run.begin + rank;
        label_edge(job, r, first + n, run.begin + rank);
    }
}

/* The reads of the graph have a loop of their own, where nothing keeps them from overlapping. */
static void draw_range(const void *shared, int64_t begin, int64_t end)
{
    const ew_hop_job job = *((const hopping *)shared)->job;
    const bool is_plain = !job.weight.data && !job.replace && !EW_HOP_REJECTS(&job);
    const int64_t ahead = max64(6, 3 * job.count / job.nodes);
    for (int64_t r = begin; r < end; r++) {
        prefetch_edges(&job.edges.layout, job.runs[min64(r + ahead, job.count - 1)].begin);
        if (has_times(&job))
            prefetch_times(&job, job.runs + min64(r + 2, end - 1));
        if (is_plain && job.runs[r].degree <= 64) {
            draw_short_run(&job, r);
            continue;
        }
        draw_run(&job, r);
        for (int64_t e = job.offsets[r]; e < job.offsets[r + 1]; e++) {
            job.drawn.edge_ids[e] = position_of(&job, r, e);
            label_edge(&job, r, e, job.drawn.edge_ids[e]);
        }
    }
    for (int64_t e = job.offsets[begin]; e < job.offsets[end]; e++)
        fetch_edge(&job, e, job.drawn.edge_ids[e]);
}

static int64_t prune(const ew_hop_job *job)
{
    int64_t kept = 0;
    for (int64_t e = 0; e < job->drawn.count; e++) {
        kept += job->drawn.sources[e] >= 0;
        keep_edge(job, e, kept);
    }
    return kept;
}

static void *zeroed_scratch(ew_exec *exec, int64_t count)
{
    void *memory = exec->scratch(exec, count, 8);
    return memory ? memset(memory, 0, (size_t)count * 8) : NULL;
}

static ew_status exclude(ew_exec *exec, ew_hop_job *job)
{
    job->excluded = table_for(2 * job->exclude_count, job->edges.layout.num_edges);
    job->excluded.entries = zeroed_scratch(exec, job->excluded.size);
    if (!job->excluded.entries)
        return EW_ERROR_MEMORY;
    for (int64_t i = 0; i < job->exclude_count; i++) {
        const uint32_t tag = tag_of(job->exclude[i], 0);
        if (job->exclude[i] >= 0)
            *find_entry(&job->excluded, tag) = entry_of(tag, 0);
    }
    return EW_OK;
}

static int64_t total_of(int64_t *offsets, int64_t count)
{
    offsets[0] = 0;
    return add_up(offsets, count + 1);
}

ew_status cpu_hop(ew_exec *exec, ew_hop_job *job, ew_hop_step step)
{
    unsigned long long bad_chunk = 0;
    const hopping h = {job, &bad_chunk};
    switch (step) {
    case EW_HOP_EXCLUDE:
        return exclude(exec, job);
    case EW_HOP_SPLIT:
        parallel_for(exec, job->nodes, POINT_GRAIN, split_range, &h);
        job->report->total = total_of(job->run_offsets, job->nodes);
        break;
    case EW_HOP_CHUNKS:
        parallel_for(exec, job->nodes, DRAWING_GRAIN, open_range, &h);
        job->report->total = total_of(job->chunk_offsets, job->count);
        break;
    case EW_HOP_COUNT:
        parallel_for(exec, job->weight.data ? job->count : job->nodes, DRAWING_GRAIN,
                     job->weight.data ? weigh_range : open_range, &h);
        job->report->total = total_of(job->offsets, job->count);
        if (bad_chunk)
            report_weight(job, (int64_t)~bad_chunk);
        break;
    case EW_HOP_DRAW:
        job->seen = needs_seen(job) ? zeroed_scratch(exec, 2 * job->drawn.count) : NULL;
        if (needs_seen(job) && !job->seen)
            return EW_ERROR_MEMORY;
        parallel_for(exec, job->count, DRAWING_GRAIN, draw_range, &h);
        break;
    case EW_HOP_PRUNE:
        job->report->total = prune(job);
        break;
    }
    return EW_OK;
}
