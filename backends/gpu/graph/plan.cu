// Sorting pieces by falling length gives the teams of a warp equal work and leaves no long piece
// for last. The sort is stable and lengths are rounded, so that neighbours stay together.
// A schedule does that within each window of the pieces, once these are in the order of their
// rows' labels.
// An index streams its rows and is often used once, so its plan is not sorted.
#include "gpu/message/strips.h"

#include "common/vote.h"

namespace gpu {

namespace {

// Gives all ordinals in the order of key(piece), which has so many bits.
template <class Key>
ew_status sort_ordinals(ew_exec *exec, const ew_layout &layout, int bits, Key key, uint32_t *&keys,
                        uint64_t *&ordinals)
{
    const int64_t count = piece_count(layout);
    TRY(scratch(exec, count, keys));
    TRY(scratch(exec, count, ordinals));
    TRY(for_each(exec, count, [=] GPU_LAMBDA(int64_t ordinal) {
        keys[ordinal] = key(piece_at(layout, ordinal));
        ordinals[ordinal] = static_cast<uint64_t>(ordinal);
    }));
    return radix_sort(exec, keys, ordinals, count, bits);
}

// Lists piece(i) in each ordinal i, and cuts the strips in the same launch.
template <class Listed>
ew_status list_with_cuts(ew_exec *exec, const ew_layout &layout, Listed piece)
{
    Cut *cuts = cuts_of(layout);
    const int64_t count = cut_count(layout);
    return for_each(exec, count + listed_pieces(layout), [=] GPU_LAMBDA(int64_t i) {
        if (i < count)
            cuts[i] = cut_at(layout, i);
        else
            static_cast<Piece *>(layout.plan)[i - count] = piece(i - count);
    });
}

ew_status list_pieces(ew_exec *exec, const ew_layout &layout, const uint64_t *ordinals)
{
    return list_with_cuts(exec, layout, [=] GPU_LAMBDA(int64_t i) {
        return piece_at(layout, static_cast<int64_t>(ordinals[i]));
    });
}

} // namespace

int64_t plan_bytes(ew_exec *exec, ew_layout *layout)
{
    const int bits = bit_count(layout->num_edges);
    const int64_t degree = layout->num_edges / max64(layout->num_rows, 1);
    const int64_t usual = min64((bits - 6) / 2, bit_count(degree * tuning::piece_degrees) - 1);
    const int64_t piece_log2 =
        max64(max64(tuning::shortest_piece_log2, usual), bits - tuning::most_pieces_log2);
    layout->piece_edges = exec->tuning.piece_edges ? exec->tuning.piece_edges : 1 << piece_log2;
    layout->plan_is_sorted = exec->tuning.row_order
                                 ? exec->tuning.row_order == 2
                                 : layout->columns && degree >= tuning::sorting_degree;
    layout->strip_items = strip_items(exec, *layout);
    return listed_pieces(*layout) * static_cast<int64_t>(sizeof(Piece)) + cut_bytes(*layout);
}

ew_status make_plan(ew_exec *exec, const ew_layout *given)
{
    const ew_layout layout = *given;
    if (!layout.plan_is_sorted)
        return list_with_cuts(exec, layout, [=] GPU_LAMBDA(int64_t run) {
            return piece_at(layout, layout.num_rows + run);
        });
    uint32_t *keys = nullptr;
    uint64_t *ordinals = nullptr;
    const uint32_t limit = short_edges(layout);
    const auto by_length = [=] GPU_LAMBDA(const Piece &piece) {
        return length_key(layout, piece, limit);
    };
    TRY(sort_ordinals(exec, layout, length_bits, by_length, keys, ordinals));
    return list_pieces(exec, layout, ordinals);
}

ew_status vote(ew_exec *exec, const ew_vote_job *given)
{
    const ew_vote_job job = *given;
    return for_each(exec, job.layout.num_rows, [=] GPU_LAMBDA(int64_t row) {
        job.row_labels[row] = elected_label(&job, row);
    });
}

int64_t schedule_bytes(ew_exec *exec, const ew_layout *layout)
{
    const bool wanted = exec->tuning.schedule ? exec->tuning.schedule == 2 : layout->plan_is_sorted;
    return wanted ? piece_count(*layout) * static_cast<int64_t>(sizeof(Piece)) +
                        panel_bytes(*layout, panel_count(exec, *layout)) + cut_bytes(*layout)
                  : 0;
}

ew_status make_schedule(ew_exec *exec, ew_layout *given, const int32_t *labels, int64_t num_labels,
                        void *room)
{
    given->plan = room;
    given->plan_is_sorted = given->plan_is_scheduled = true;
    given->panels = panel_count(exec, *given);
    const ew_layout layout = *given;
    const int64_t count = piece_count(layout);
    uint32_t *keys = nullptr;
    uint64_t *ordinals = nullptr;
    const auto by_label = [=] GPU_LAMBDA(const Piece &piece) {
        return static_cast<uint32_t>(piece.row < 0 ? num_labels : labels[piece.row]);
    };
    TRY(sort_ordinals(exec, layout, bit_count(num_labels), by_label, keys, ordinals));
    const int64_t degree = layout.num_edges / layout.num_rows;
    const uint32_t limit = short_edges(layout);
    const int range_bits = degree >= tuning::range_degree ? tuning::range_bits : 0;
    // Windows are so few that the key fits 32 bits.
    const int64_t window =
        max64(degree >= tuning::dense_degree ? tuning::long_window : tuning::window, count >> 14);
    const int64_t last = max64(layout.num_rows - tuning::long_window, 0) / window;
    TRY(for_each(exec, count, [=] GPU_LAMBDA(int64_t i) {
        const Piece piece = piece_at(layout, static_cast<int64_t>(ordinals[i]));
        const int64_t own = (piece.row < 0 ? last : min64(i / window, last)) +
                            (piece.exceeds(limit) ? 0 : last + 1);
        keys[i] = static_cast<uint32_t>(
            (own << length_bits | length_key(layout, piece, limit)) << range_bits |
            (piece.is_split() ? source_range(layout, piece, range_bits) : 0));
    }));
    TRY(radix_sort(exec, keys, ordinals, count,
                   bit_count(2 * last + 1) + length_bits + range_bits));
    TRY(list_pieces(exec, layout, ordinals));
    return layout.panels ? make_panels(exec, layout, labels, num_labels) : EW_OK;
}

} // namespace gpu
