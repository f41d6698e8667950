// Sampling: a thread for each node where draws depend on each other, and else for each edge.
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

ew_status find_chunks(ew_exec *exec, const ew_hop_job job)
{
    TRY(add_up(exec, job.chunk_offsets, job.count,
               [=] GPU_LAMBDA(int64_t i) { return count_chunks(&job, i); }));
    return report_total(exec, job.report, job.chunk_offsets + job.count);
}

ew_status find_counts(ew_exec *exec, const ew_hop_job job)
{
    TRY(find_first(
        exec, job.chunks,
        [=] GPU_LAMBDA(int64_t chunk) {
            return weigh_chunk(&job, owner_of(&job, job.chunk_offsets, chunk), chunk) >= 0;
        },
        [=] GPU_LAMBDA(int64_t bad) {
            if (bad >= 0)
                report_weight(&job, bad);
        }));
    TRY(add_up(exec, job.offsets, job.count,
               [=] GPU_LAMBDA(int64_t i) { return count_edges(&job, i); }));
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
    if (is_drawn_whole(&job, INT64_MAX))
        TRY(for_each(exec, job.count, [=] GPU_LAMBDA(int64_t i) { draw_node(&job, i); }));
    return for_each(exec, job.drawn.count, [=] GPU_LAMBDA(int64_t e) {
        const int64_t i = owner_of(&job, job.offsets, e);
        fetch_edge(&job, e, position_of(&job, i, e));
        job.drawn.destinations[e] = static_cast<int32_t>(job.first_label + i);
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

// A ordinal counts through the known nodes and then the ids. An entry ends up with the complement
// of its node's first ordinal, whichever thread comes first.
GPU_FUNCTION void claim(const node_table &table, int32_t node, int64_t ordinal)
{
    const unsigned long long own = entry_of(node, ~static_cast<uint32_t>(ordinal));
    for (int64_t bucket = first_bucket(&table, node);; bucket = next_bucket(&table, bucket)) {
        const unsigned long long before = atomicCAS(table.entries + bucket, 0ULL, own);
        if (is_taken_by_another(before, node))
            continue;
        if (before && before < own)
            atomicMax(table.entries + bucket, own);
        return;
    }
}

// -1 for a node that has none.
GPU_FUNCTION int64_t first_ordinal(const node_table &table, int32_t node)
{
    const unsigned long long entry = node < 0 ? 0 : *find_entry(&table, node);
    return entry ? int64_t{~static_cast<uint32_t>(entry)} : -1;
}

} // namespace

ew_status hop(ew_exec *exec, const ew_hop_job *job, ew_hop_step step)
{
    return step == EW_HOP_CHUNKS  ? find_chunks(exec, *job)
           : step == EW_HOP_COUNT ? find_counts(exec, *job)
           : step == EW_HOP_DRAW  ? draw(exec, *job)
                                  : prune(exec, *job);
}

ew_status relabel(ew_exec *exec, const ew_relabel_job *given)
{
    const ew_relabel_job job = *given;
    node_table table = table_for(&job);
    int64_t *fresh = nullptr;
    TRY(zeroed_scratch(exec, table.size, table.entries));
    TRY(for_each(exec, job.known + (job.grows ? job.count : 0), [=] GPU_LAMBDA(int64_t ordinal) {
        const int32_t node =
            ordinal < job.known ? job.nodes[ordinal] : job.ids[ordinal - job.known];
        if (node >= 0)
            claim(table, node, ordinal);
    }));
    if (job.grows) {
        TRY(scratch(exec, job.count + 1, fresh));
        TRY(add_up(exec, fresh, job.count, [=] GPU_LAMBDA(int64_t i) {
            return int64_t{first_ordinal(table, job.ids[i]) == job.known + i};
        }));
    }
    return for_each(exec, job.count, [=] GPU_LAMBDA(int64_t i) {
        const int64_t ordinal = first_ordinal(table, job.ids[i]);
        const int64_t label =
            ordinal < job.known ? ordinal : job.known + fresh[ordinal - job.known];
        if (ordinal == job.known + i)
            job.nodes[label] = job.ids[i];
        job.ids[i] = static_cast<int32_t>(label);
        if (i == 0)
            job.report->total = job.known + (job.grows ? fresh[job.count] : 0);
    });
}

} // namespace gpu
