// Cuts a schedule into panels.
#include "gpu/graph/panels.h"

namespace gpu {

namespace {

// With these, every key fits a sort.
constexpr int64_t most_panels = 1 << 16;
constexpr int64_t most_labels = 1 << (30 - tuning::range_bits);

// Gives the schedule's ordinals by label, and within a label by the sources that pieces read.
ew_status group_pieces(ew_exec *exec, const ew_layout &layout, const int32_t *labels,
                       int64_t num_labels, uint32_t *&keys, uint64_t *&ordinals)
{
    constexpr int bits = tuning::range_bits + 1;
    const int64_t count = piece_count(layout);
    TRY(scratch(exec, count, keys));
    TRY(scratch(exec, count, ordinals));
    TRY(for_each(exec, count, [=] GPU_LAMBDA(int64_t ordinal) {
        const Piece piece = static_cast<const Piece *>(layout.plan)[ordinal];
        const int64_t label = piece.row < 0 ? num_labels : labels[piece.row];
        keys[ordinal] =
            static_cast<uint32_t>(label << bits) |
            (piece.is_split() ? 1 + source_range(layout, piece, tuning::range_bits) : 0);
        ordinals[ordinal] = static_cast<uint64_t>(ordinal);
    }));
    return radix_sort(exec, keys, ordinals, count, bit_count(num_labels) + bits);
}

} // namespace

int32_t panel_count(const ew_exec *exec, const ew_layout &layout)
{
    if (exec->tuning.panels < 0 || piece_count(layout) > INT32_MAX ||
        max64(layout.num_rows, layout.num_columns) >= most_labels)
        return 0;
    if (exec->tuning.panels)
        return static_cast<int32_t>(min64(exec->tuning.panels, most_panels));
    const int64_t processors = exec->traits->processors;
    // Where most rows are split, the schedule's order by sources serves better.
    const int64_t degree = layout.num_edges / layout.num_rows;
    if (degree < tuning::panel_degree || degree >= layout.piece_edges ||
        layout.num_edges < processors * tuning::panel_edges)
        return 0;
    const int64_t waves = max64(piece_count(layout) / (processors * tuning::panel_pieces), 1);
    return static_cast<int32_t>(min64(waves * processors, most_panels));
}

int64_t panel_bytes(const ew_layout &layout, int32_t panels)
{
    constexpr int64_t piece = sizeof(Piece);
    const int64_t starts = (panels + 1) * static_cast<int64_t>(sizeof(uint32_t));
    return panels ? (piece_count(layout) + divide_up(starts, piece)) * piece : 0;
}

ew_status make_panels(ew_exec *exec, const ew_layout &layout, const int32_t *labels,
                      int64_t num_labels)
{
    const int64_t count = piece_count(layout);
    const auto *schedule = static_cast<const Piece *>(layout.plan);
    uint32_t *keys = nullptr;
    uint64_t *ordinals = nullptr;
    TRY(group_pieces(exec, layout, labels, num_labels, keys, ordinals));
    int64_t *work = nullptr;
    TRY(scratch(exec, count, work));
    TRY(for_each(exec, count, [=] GPU_LAMBDA(int64_t i) {
        const Piece piece = schedule[ordinals[i]];
        work[i] =
            piece.row < 0 ? 0 : piece.length() + tuning::piece_cost * (piece.is_split() ? 3 : 1);
    }));
    TRY(running_sums(exec, work, count));
    const uint32_t limit = short_edges(layout);
    TRY(for_each(exec, count, [=] GPU_LAMBDA(int64_t i) {
        const Piece piece = schedule[ordinals[i]];
        const int64_t panel = piece.row < 0
                                  ? layout.panels
                                  : (work[i] - 1) / divide_up(work[count - 1], layout.panels);
        keys[i] = static_cast<uint32_t>(panel) << length_bits | length_key(layout, piece, limit);
    }));
    TRY(radix_sort(exec, keys, ordinals, count, bit_count(layout.panels) + length_bits));
    const Panels panels = panels_of(layout);
    return for_each(exec, count + 1, [=] GPU_LAMBDA(int64_t i) {
        const int64_t own = i < count ? keys[i] >> length_bits : layout.panels;
        for (int64_t panel = i > 0 ? (keys[i - 1] >> length_bits) + 1 : 0; panel <= own; panel++)
            panels.starts[panel] = static_cast<uint32_t>(i);
        if (i < count)
            panels.pieces[i] = schedule[ordinals[i]];
    });
}

} // namespace gpu
