// Places and orders points, with a thread for each. Atomic counters sort them into bins: the order
// within one is left to chance, and no result depends on it. A tree takes a radix sort a level.
#include "gpu/points/points.h"

namespace gpu {

namespace {

struct Slot {
    int32_t bucket, rank;
};

GPU_FUNCTION void place(const placing &p, int cloud, int64_t point)
{
    const unsigned long long flaw = place_point(&p, cloud, point);
    if (flaw)
        raise_to(&p.totals->flaw, flaw);
    if (p.clouds[cloud].ranges)
        p.clouds[cloud].ranges[point] = sources_of(&p, system_of(&p, cloud, point));
    const point_range range = range_of(&p, cloud, point);
    if (cloud == 0 && point == range.begin)
        raise_to(&p.totals->largest, static_cast<unsigned long long>(range.end - range.begin));
}

GPU_FUNCTION double coordinate(const placing &p, uint64_t point, int64_t axis)
{
    return placed_value(&p, p.clouds[0].coordinates,
                        placed_at(static_cast<int64_t>(point), SPACE) + axis * LEAF);
}

// A node's leaf, and below it the leading bits of a float: the distance from one of its points, so
// that neither an outlier nor the origin takes the precision. A node of one leaf keeps its order.
GPU_FUNCTION uint32_t tree_key(const placing &p, const uint64_t *ids, int64_t position,
                               int64_t span, int bits)
{
    const point_range range = range_of(&p, 0, position);
    const int64_t begin = max64(position & -span, range.begin);
    const int64_t end = min64((position & -span) + span, range.end);
    const auto node = static_cast<uint32_t>(begin >> LEAF_LOG2) << bits;
    if (end - begin <= LEAF)
        return node;
    double low[SPACE] = {DBL_MAX, DBL_MAX, DBL_MAX};
    double high[SPACE] = {-DBL_MAX, -DBL_MAX, -DBL_MAX};
    for (int n = 0; n < SAMPLED_POINTS; n++) {
        GPU_UNROLL
        for (int x = 0; x < SPACE; x++) {
            const double value = coordinate(p, ids[sampled_position(begin, end, n)], x);
            low[x] = value < low[x] ? value : low[x];
            high[x] = value > high[x] ? value : high[x];
        }
    }
    const int axis = widest_axis(low, high);
    const int own = float_bits(static_cast<float>(coordinate(p, ids[position], axis) -
                                                  coordinate(p, ids[(begin + end) / 2], axis)));
    const uint32_t rising = static_cast<uint32_t>(own) ^ (own < 0 ? ~0U : 1U << 31);
    return node | static_cast<uint32_t>(max64(rising >> (32 - bits), 1));
}

} // namespace

ew_status place_points(ew_exec *exec, searching &into, bool bins)
{
    const int64_t count = point_count(&into.points, 0);
    const int64_t queries = query_cloud(&into.points) ? point_count(&into.points, 1) : 0;
    constexpr int64_t tally_words = sizeof(tally) / sizeof(int64_t);
    const int64_t words = tally_words + (bins ? count + 2 : 0);
    int64_t *zeros = nullptr;
    Slot *slots = nullptr;
    TRY(scratch(exec, words, zeros));
    TRY(device_ops()->zero(exec, zeros, static_cast<size_t>(words) * sizeof *zeros));
    TRY(bins ? scratch(exec, count, slots) : EW_OK);
    if (!allocate_clouds(exec, &into.points) || (bins && !allocate_order(exec, &into)))
        return EW_ERROR_MEMORY;
    into.points.totals = reinterpret_cast<tally *>(zeros);
    if (bins)
        into.sources.starts = zeros + tally_words;
    else
        into.sources.coordinates = into.points.clouds[0].coordinates;
    const searching s = into;
    TRY(for_each(exec, lattice_count(&s.points), [=] GPU_LAMBDA(int64_t system) {
        raise_to(&s.points.totals->flaw, make_lattice(&s.points, system));
    }));
    TRY(for_each(exec, count + queries, [=] GPU_LAMBDA(int64_t i) {
        if (i >= count) {
            place(s.points, 1, i - count);
            return;
        }
        place(s.points, 0, i);
        if (!slots)
            return;
        const int64_t bucket = bucket_of(&s, i);
        auto *counter = reinterpret_cast<unsigned long long *>(s.sources.starts + bucket + 1);
        slots[i] = {static_cast<int32_t>(bucket), static_cast<int32_t>(atomicAdd(counter, 1ULL))};
    }));
    if (!bins)
        return EW_OK;
    TRY(running_sums(exec, s.sources.starts, count + 2));
    return for_each(exec, count, [=] GPU_LAMBDA(int64_t i) {
        const int64_t position = s.sources.starts[slots[i].bucket] + slots[i].rank;
        s.sources.ids[position] = static_cast<int32_t>(i);
        arrange_source(&s, position);
    });
}

ew_status order_by_tree(ew_exec *exec, searching &into, int64_t largest)
{
    const placing p = into.points;
    const int64_t count = point_count(&p, 0);
    const int bits = 31 - bit_count((count - 1) >> LEAF_LOG2);
    const int top = top_level({0, static_cast<int32_t>(count)});
    vendor::Buffers<uint32_t> keys = {nullptr, nullptr};
    vendor::Buffers<uint64_t> order = {nullptr, nullptr};
    TRY(scratch(exec, count, keys.current));
    TRY(scratch(exec, count, order.current));
    if (!allocate_order(exec, &into))
        return EW_ERROR_MEMORY;
    for (int level = 0; level <= top; level++)
        if (!allocate_boxes(exec, &into, level))
            return EW_ERROR_MEMORY;
    into.sources.starts = nullptr;
    const searching s = into;
    TRY(graph_ops()->ramp(exec, reinterpret_cast<int64_t *>(order.current), count, 0, 1));
    // A system may lie across a boundary of the longest span, so it is first sorted whole.
    const int longest = log2_up(largest);
    for (int log2 = longest + (p.clouds[0].ranges ? 1 : 0); log2 > LEAF_LOG2; log2--) {
        const int64_t span = int64_t{1} << (log2 > longest ? 32 : log2);
        const uint64_t *ids = order.current;
        uint32_t *own = keys.current;
        TRY(for_each(exec, count, [=] GPU_LAMBDA(int64_t i) {
            own[i] = p.totals->flaw ? 0 : tree_key(p, ids, i, span, bits);
        }));
        TRY(radix_sort(exec, keys, order, count, 31));
    }
    const uint64_t *ids = order.current;
    TRY(for_each(exec, count, [=] GPU_LAMBDA(int64_t position) {
        s.sources.ids[position] = static_cast<int32_t>(ids[position]);
        arrange_source(&s, position);
    }));
    for (int level = 0; level <= top; level++)
        TRY(for_each(exec, box_count(&s, level) * (BOX_AXES + 1), [=] GPU_LAMBDA(int64_t i) {
            make_box(&s, level, i / (BOX_AXES + 1), i % (BOX_AXES + 1));
        }));
    return EW_OK;
}

} // namespace gpu
