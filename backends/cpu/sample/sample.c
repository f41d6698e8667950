/* Sampling. Threads draw for ranges of nodes; one thread then numbers what they found, in order. */
#include "common/sample.h"

#include "cpu/cpu.h"
#include "cpu/tuning.h"

#include <stdatomic.h>
#include <string.h>

typedef struct hopping {
    const ew_hop_job *job;
    _Atomic int64_t *bad_chunk;
} hopping;

static void chunks_range(const void *shared, int64_t begin, int64_t end)
{
    const ew_hop_job job = *((const hopping *)shared)->job;
    for (int64_t i = begin; i < end; i++)
        job.chunk_offsets[i + 1] = count_chunks(&job, i);
}

static void weigh_node(const hopping *h, const ew_hop_job *job, int64_t i)
{
    for (int64_t chunk = job->chunk_offsets[i]; chunk < job->chunk_offsets[i + 1]; chunk++) {
        if (weigh_chunk(job, i, chunk) < 0)
            continue;
        int64_t first = atomic_load(h->bad_chunk);
        while (chunk < first && !atomic_compare_exchange_weak(h->bad_chunk, &first, chunk)) {
        }
    }
}

static void count_range(const void *shared, int64_t begin, int64_t end)
{
    const ew_hop_job job = *((const hopping *)shared)->job;
    for (int64_t i = begin; i < end; i++) {
        if (job.weight.data)
            weigh_node(shared, &job, i);
        job.offsets[i + 1] = count_edges(&job, i);
    }
}

/* The reads of the graph have a loop of their own, where nothing keeps them from overlapping. */
static void draw_range(const void *shared, int64_t begin, int64_t end)
{
    const ew_hop_job job = *((const hopping *)shared)->job;
    for (int64_t i = begin; i < end; i++) {
        draw_node(&job, i);
        for (int64_t e = job.offsets[i]; e < job.offsets[i + 1]; e++) {
            job.drawn.edge_ids[e] = position_of(&job, i, e);
            job.drawn.destinations[e] = (int32_t)(job.first_label + i);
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

ew_status cpu_hop(ew_exec *exec, const ew_hop_job *given, ew_hop_step step)
{
    ew_hop_job job = *given;
    _Atomic int64_t bad_chunk = INT64_MAX;
    const hopping h = {&job, &bad_chunk};
    if (step == EW_HOP_CHUNKS) {
        parallel_for(exec, job.count, STREAM_GRAIN, chunks_range, &h);
        job.chunk_offsets[0] = 0;
        job.report->total = add_up(job.chunk_offsets, job.count + 1);
    } else if (step == EW_HOP_COUNT) {
        parallel_for(exec, job.count, job.weight.data ? DRAWING_GRAIN : STREAM_GRAIN, count_range,
                     &h);
        job.offsets[0] = 0;
        job.report->total = add_up(job.offsets, job.count + 1);
        if (bad_chunk != INT64_MAX)
            report_weight(&job, bad_chunk);
    } else if (step == EW_HOP_DRAW) {
        if (needs_seen(&job)) {
            job.seen = exec->scratch(exec, 2 * job.drawn.count, sizeof *job.seen);
            if (!job.seen)
                return EW_ERROR_MEMORY;
            memset(job.seen, 0, (size_t)(2 * job.drawn.count) * sizeof *job.seen);
        }
        parallel_for(exec, job.count, DRAWING_GRAIN, draw_range, &h);
    } else {
        job.report->total = prune(&job);
    }
    return EW_OK;
}

ew_status cpu_relabel(ew_exec *exec, const ew_relabel_job *given)
{
    enum { AHEAD = 16 };
    const ew_relabel_job job = *given;
    node_table table = table_for(&job);
    table.entries = exec->scratch(exec, table.size, sizeof *table.entries);
    if (!table.entries)
        return EW_ERROR_MEMORY;
    memset(table.entries, 0, (size_t)table.size * sizeof *table.entries);
    for (int64_t label = 0; label < job.known; label++)
        *find_entry(&table, job.nodes[label]) = entry_of(job.nodes[label], (uint32_t)label);
    int64_t total = job.known;
    for (int64_t i = 0; i < job.count; i++) {
        if (i + AHEAD < job.count && job.ids[i + AHEAD] >= 0)
            __builtin_prefetch(table.entries + first_bucket(&table, job.ids[i + AHEAD]));
        const int32_t node = job.ids[i];
        if (node < 0)
            continue;
        unsigned long long *entry = find_entry(&table, node);
        if (!job.grows) {
            job.ids[i] = *entry ? (int32_t)(uint32_t)*entry : -1;
            continue;
        }
        /* Whether a node is new cannot be predicted, so nothing branches on it. */
        const uint32_t is_new = *entry == 0;
        const uint32_t label = (uint32_t)*entry | ((uint32_t)total & -is_new);
        *entry = entry_of(node, label);
        job.nodes[total] = node;
        job.ids[i] = (int32_t)label;
        total += is_new;
    }
    job.report->total = total;
    return EW_OK;
}
