// Sampling: a thread for each run where draws depend on each other, and else for each edge.
#include "gpu/device/launch.h"

#include "common/sample.h"

namespace gpu {

namespace {

// Fills offsets[count + 1] with the running sums of size_of(i).
template <class Size>
ew_status add_up(ew_exec *exec, int64_t *offsets, int64_t count, Size size_of)
{
    TRY(for_each(exec, count + 1,
                 [=] GPU_LAMBDA(int64_t i) { offsets[i] = i ? size_of(i - 1) : 0; }));
    return running_sums(exec, offsets, count + 1);
}

ew_status report_total(ew_exec *exec, ew_sample_report *report, const int64_t *total)
{
    return for_each(exec, 1, [=] GPU_LAMBDA(int64_t /*i*/) { report->total = *total; });
}

ew_status split(ew_exec *exec, const ew_hop_job job)
{
    TRY(add_up(exec, job.run_offsets, job.nodes,
               [=] GPU_LAMBDA(int64_t i) { return count_runs(&job, i); }));
    return report_total(exec, job.report, job.run_offsets + job.nodes);
}

GPU_FUNCTION void open(const ew_hop_job &job, int64_t r)
{
    open_run(&job, job.edges.of_row ? owner_of(job.run_offsets, job.nodes, r) : r, r);
}

ew_status find_chunks(ew_exec *exec, const ew_hop_job job)
{
    TRY(add_up(exec, job.chunk_offsets, job.count, [=] GPU_LAMBDA(int64_t r) {
        open(job, r);
        return count_chunks(&job, r);
    }));
    return report_total(exec, job.report, job.chunk_offsets + job.count);
}

ew_status find_counts(ew_exec *exec, const ew_hop_job job)
{
    TRY(find_first(
        exec, job.chunks,
        [=] GPU_LAMBDA(int64_t chunk) {
            return weigh_chunk(&job, owner_of(job.chunk_offsets, job.count, chunk), chunk) >= 0;
        },
        [=] GPU_LAMBDA(int64_t bad) {
            if (bad >= 0)
                report_weight(&job, bad);
        }));
    TRY(add_up(exec, job.offsets, job.count, [=] GPU_LAMBDA(int64_t r) {
        if (!job.weight.data)
            open(job, r);
        return count_edges(&job, r);
    }));
    return report_total(exec, job.report, job.offsets + job.count);
}

template <class T>
ew_status zeroed_scratch(ew_exec *exec, int64_t count, T *&memory)
{
    TRY(scratch(exec, count, memory));
    return device_ops()->zero(exec, memory, static_cast<size_t>(count) * sizeof(T));
}

ew_status draw(ew_exec *exec, ew_hop_job job)
{
    if (needs_seen(&job))
        TRY(zeroed_scratch(exec, 2 * job.drawn.count, job.seen));
    if (is_drawn_whole(&job, job.fanout, INT64_MAX))
        TRY(for_each(exec, job.count, [=] GPU_LAMBDA(int64_t r) { draw_run(&job, r); }));
    return for_each(exec, job.drawn.count, [=] GPU_LAMBDA(int64_t e) {
        const int64_t r = owner_of(job.offsets, job.count, e);
        const int64_t position = position_of(&job, r, e);
        fetch_edge(&job, e, position);
        label_edge(&job, r, e, position);
    });
}

ew_status prune(ew_exec *exec, const ew_hop_job job)
{
    int64_t *kept = nullptr;
    TRY(scratch(exec, job.drawn.count + 1, kept));
    TRY(add_up(exec, kept, job.drawn.count,
               [=] GPU_LAMBDA(int64_t e) { return int64_t{job.drawn.sources[e] >= 0}; }));
    TRY(for_each(exec, job.drawn.count,
                 [=] GPU_LAMBDA(int64_t e) { keep_edge(&job, e, kept[e + 1]); }));
    return report_total(exec, job.report, kept + job.drawn.count);
}

ew_status exclude(ew_exec *exec, ew_hop_job &job)
{
    job.excluded = table_for(2 * job.exclude_count, job.edges.layout.num_edges);
    TRY(zeroed_scratch(exec, job.excluded.size, job.excluded.entries));
    const ew_id_table table = job.excluded;
    const int32_t *ids = job.exclude;
    return for_each(exec, job.exclude_count, [=] GPU_LAMBDA(int64_t i) {
        const uint32_t tag = tag_of(ids[i], 0);
        int64_t bucket = first_bucket(&table, tag);
        while (ids[i] >= 0 &&
               is_taken_by_another(atomicCAS(table.entries + bucket, 0ULL, entry_of(tag, 0)), tag))
            bucket = next_bucket(&table, bucket);
    });
}

// An entry's value ends up as the complement of its node's first ordinal, whichever thread comes
// first.
GPU_FUNCTION int64_t ordinal_in(unsigned long long entry)
{
    return ~static_cast<uint32_t>(entry);
}

GPU_FUNCTION bool is_anothers(const ew_relabel_job &job, unsigned long long entry, uint32_t tag,
                              int32_t tree)
{
    return is_taken_by_another(entry, tag) || (entry && tree_at(&job, ordinal_in(entry)) != tree);
}

GPU_FUNCTION void claim(const ew_relabel_job &job, const ew_id_table &table, int32_t node,
                        int64_t ordinal)
{
    const int32_t tree = tree_at(&job, ordinal);
    const uint32_t tag = tag_of(node, tree);
    const unsigned long long own = entry_of(tag, ~static_cast<uint32_t>(ordinal));
    for (int64_t bucket = first_bucket(&table, tag);; bucket = next_bucket(&table, bucket)) {
        const unsigned long long before = atomicCAS(table.entries + bucket, 0ULL, own);
        if (is_anothers(job, before, tag, tree))
            continue;
        if (before && before < own)
            atomicMax(table.entries + bucket, own);
        return;
    }
}

// Of id i; -1 if it has none.
GPU_FUNCTION int64_t first_ordinal(const ew_relabel_job &job, const ew_id_table &table, int64_t i)
{
    if (job.ids[i] < 0)
        return -1;
    const int32_t tree = tree_at(&job, job.known + i);
    const uint32_t tag = tag_of(job.ids[i], tree);
    int64_t bucket = first_bucket(&table, tag);
    while (is_anothers(job, table.entries[bucket], tag, tree))
        bucket = next_bucket(&table, bucket);
    return table.entries[bucket] ? ordinal_in(table.entries[bucket]) : -1;
}

} // namespace

ew_status hop(ew_exec *exec, ew_hop_job *job, ew_hop_step step)
{
    return step == EW_HOP_EXCLUDE  ? exclude(exec, *job)
           : step == EW_HOP_SPLIT  ? split(exec, *job)
           : step == EW_HOP_CHUNKS ? find_chunks(exec, *job)
           : step == EW_HOP_COUNT  ? find_counts(exec, *job)
           : step == EW_HOP_DRAW   ? draw(exec, *job)
                                   : prune(exec, *job);
}

ew_status relabel(ew_exec *exec, const ew_relabel_job *given)
{
    const ew_relabel_job job = *given;
    ew_id_table table = labels_for(&job);
    int64_t *fresh = nullptr;
    TRY(zeroed_scratch(exec, table.size, table.entries));
    TRY(for_each(exec, job.known + (job.grows ? job.count : 0), [=] GPU_LAMBDA(int64_t ordinal) {
        const int32_t node =
            ordinal < job.known ? job.nodes[ordinal] : job.ids[ordinal - job.known];
        if (node >= 0)
            claim(job, table, node, ordinal);
    }));
    if (job.grows) {
        TRY(scratch(exec, job.count + 1, fresh));
        TRY(add_up(exec, fresh, job.count, [=] GPU_LAMBDA(int64_t i) {
            return int64_t{first_ordinal(job, table, i) == job.known + i};
        }));
    }
    return for_each(exec, job.count, [=] GPU_LAMBDA(int64_t i) {
        const int64_t ordinal = first_ordinal(job, table, i);
        const int64_t label =
            ordinal < job.known ? ordinal : job.known + fresh[ordinal - job.known];
        if (ordinal == job.known + i)
            job.nodes[label] = job.ids[i];
        if (ordinal == job.known + i && job.trees)
            job.trees[label] = tree_at(&job, ordinal);
        job.ids[i] = static_cast<int32_t>(label);
        if (i == 0)
            job.report->total = job.known + (job.grows ? fresh[job.count] : 0);
    });
}

} // namespace gpu
