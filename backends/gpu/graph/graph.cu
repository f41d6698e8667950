// The steps that build and export layouts. Each is a thread for each element, with a binary search
// wherever a loop over a row or over empty rows could be long.
#include "gpu/device/launch.h"

#include "common/compact.h"

namespace gpu {

namespace {

// The same before, while and after another thread marks the pair.
GPU_FUNCTION int32_t sort_key(const ew_pairs &pairs, int64_t i)
{
    const int32_t row = pairs.rows[i];
    return (row | pairs.columns[i]) < 0 ? static_cast<int32_t>(pairs.num_rows) : row;
}

ew_status mark_padding(ew_exec *exec, const ew_pairs *given, int32_t *unsorted)
{
    const ew_pairs pairs = *given;
    const auto mark = [=] GPU_LAMBDA(int64_t i) {
        const int32_t key = sort_key(pairs, i);
        if (key == pairs.num_rows) {
            pairs.rows[i] = key;
            pairs.columns[i] = -1;
        }
        return i > 0 && key < sort_key(pairs, i - 1);
    };
    if (!unsorted)
        return for_each(exec, pairs.count, mark);
    return find_first(exec, pairs.count, mark, [=] GPU_LAMBDA(int64_t falls) {
        if (falls >= 0)
            *unsorted = 1;
    });
}

ew_status find_offsets(ew_exec *exec, const ew_pairs *given, int64_t *offsets)
{
    const ew_pairs pairs = *given;
    return for_each(exec, pairs.num_rows + 1, [=] GPU_LAMBDA(int64_t row) {
        int64_t low = 0;
        int64_t high = pairs.count;
        while (low < high) {
            const int64_t middle = (low + high) >> 1;
            if (pairs.rows[middle] < row)
                low = middle + 1;
            else
                high = middle;
        }
        offsets[row] = low;
    });
}

ew_status expand(ew_exec *exec, const ew_layout *given, int32_t *rows, int32_t *columns)
{
    const ew_layout layout = *given;
    // In a large layout, the rows of every so many positions bound the searches of the others.
    constexpr int mark_log2 = 6;
    int32_t *marks = nullptr;
    if (layout.num_edges > tuning::marking_edges || exec->tuning.launch_blocks) {
        const int64_t count = (layout.num_edges >> mark_log2) + 2;
        TRY(scratch(exec, count, marks));
        TRY(for_each(exec, count, [=] GPU_LAMBDA(int64_t i) {
            marks[i] = static_cast<int32_t>(row_at(&layout, i << mark_log2));
        }));
    }
    return for_each(exec, layout.num_edges, [=] GPU_LAMBDA(int64_t position) {
        const int64_t mark = position >> mark_log2;
        const int64_t row = marks ? row_between(&layout, position, marks[mark], marks[mark + 1])
                                  : row_at(&layout, position);
        const int64_t id = edge_id_at(&layout, position);
        rows[id] = row < layout.num_rows ? static_cast<int32_t>(row) : -1;
        if (columns)
            columns[id] = layout.columns[position];
    });
}

ew_status edge_ids(ew_exec *exec, const ew_layout *given, int64_t *out)
{
    const ew_layout layout = *given;
    return for_each(exec, layout.num_edges, [=] GPU_LAMBDA(int64_t position) {
        out[position] = edge_id_at(&layout, position);
    });
}

ew_status degrees(ew_exec *exec, const ew_layout *layout, int64_t *out)
{
    const int64_t *offsets = layout->offsets;
    return for_each(exec, layout->num_rows,
                    [=] GPU_LAMBDA(int64_t row) { out[row] = offsets[row + 1] - offsets[row]; });
}

ew_status compact(ew_exec *exec, const ew_compact_job *given)
{
    const ew_compact_job job = *given;
    const int64_t count = job.from.count;
    int64_t *kept = nullptr;
    TRY(scratch(exec, count, kept));
    TRY(for_each(exec, count, [=] GPU_LAMBDA(int64_t i) { kept[i] = pair_stays(&job, i); }));
    TRY(running_sums(exec, kept, count));
    return for_each(exec, count, [=] GPU_LAMBDA(int64_t i) { position_pair(&job, i, kept[i]); });
}

ew_status ramp(ew_exec *exec, int64_t *out, int64_t count, int64_t first, int64_t step)
{
    return for_each(exec, count, [=] GPU_LAMBDA(int64_t i) { out[i] = first + i * step; });
}

ew_status replace_loops(ew_exec *exec, const ew_pairs *all, int64_t given)
{
    const ew_pairs pairs = *all;
    return for_each(exec, pairs.count,
                    [=] GPU_LAMBDA(int64_t i) { replace_loop(&pairs, given, i); });
}

ew_status shift_pairs(ew_exec *exec, const ew_pairs *given, int32_t rows, int32_t columns)
{
    const ew_pairs pairs = *given;
    return for_each(exec, pairs.count,
                    [=] GPU_LAMBDA(int64_t i) { shift_pair(&pairs, rows, columns, i); });
}

ew_status join_edges(ew_exec *exec, const ew_join_job *given)
{
    const ew_join_job job = *given;
    return for_each(exec, job.joined.count, [=] GPU_LAMBDA(int64_t i) { join_pair(&job, i); });
}

} // namespace

const ew_graph_ops *graph_ops()
{
    static const ew_graph_ops ops = {
        check_indices, check_offsets,  mark_padding,  sort_pairs,    find_offsets, expand,
        edge_ids,      degrees,        plan_bytes,    make_plan,     compact,      ramp,
        vote,          schedule_bytes, make_schedule, replace_loops, shift_pairs,  running_sums,
        join_edges,    is_small,       build_small};
    return &ops;
}

} // namespace gpu
