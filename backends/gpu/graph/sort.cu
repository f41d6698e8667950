// Sorting edges by row. A pair's column and its old position travel together in one 64-bit value,
// which spares a random gather afterwards, unless positions need all 64 bits.
#include "gpu/device/lanes.h"
#include "gpu/device/launch.h"

namespace gpu {

namespace {

constexpr int ranked_together = 4;
constexpr int rank_lanes_log2 = 5;

// A pair's ordinal is the number of pairs that sort before it. A team counts that for four pairs,
// over all keys. For few pairs, the quadratic work takes less time than a radix sort's launches.
GPU_KERNEL void rank_kernel(vendor::Buffers<uint32_t> keys, vendor::Buffers<uint64_t> values,
                            int count)
{
    const Team team(rank_lanes_log2);
    const int first = static_cast<int>(global_thread() >> rank_lanes_log2) * ranked_together;
    if (first >= count)
        return;
    uint32_t own[ranked_together];
    int ordinals[ranked_together] = {};
    GPU_UNROLL
    for (int n = 0; n < ranked_together; n++)
        own[n] = keys.current[first + n < count ? first + n : first];
    GPU_UNROLL_BY_FOUR
    for (int other = team.rank(); other < count; other += team.size()) {
        const uint32_t key = vendor::load_constant(keys.current + other);
        GPU_UNROLL
        for (int n = 0; n < ranked_together; n++)
            ordinals[n] += key < own[n] + (other < first + n) ? 1 : 0;
    }
    GPU_UNROLL
    for (int n = 0; n < ranked_together; n++) {
        ordinals[n] = team.sum(ordinals[n]);
        if (team.rank() == n && first + n < count) {
            keys.spare[ordinals[n]] = own[n];
            values.spare[ordinals[n]] = values.current[first + n];
        }
    }
}

} // namespace

ew_status radix_sort(ew_exec *exec, vendor::Buffers<uint32_t> &keys,
                     vendor::Buffers<uint64_t> &values, int64_t count, int bits)
{
    if (count == 0)
        return EW_OK;
    TRY(keys.spare ? EW_OK : scratch(exec, count, keys.spare));
    TRY(values.spare ? EW_OK : scratch(exec, count, values.spare));
    const bool ranks = vendor::launches_are_costly || exec->tuning.row_order == 2;
    if (!ranks || count > tuning::ranked_pairs >> (bits <= 8) || exec->tuning.wide_edge_ids)
        return with_space(exec, "a sort", [&](void *space, size_t &bytes) {
            return vendor::sort_pairs(space, bytes, keys, values, count, bits, exec->stream);
        });
    const int64_t threads = divide_up(count, ranked_together) << rank_lanes_log2;
    TRY(launch(exec, rank_kernel,
               dim3(static_cast<unsigned>(divide_up(threads, tuning::stride_threads))),
               tuning::stride_threads, keys, values, static_cast<int>(count)));
    keys = {keys.spare, keys.current};
    values = {values.spare, values.current};
    return EW_OK;
}

ew_status radix_sort(ew_exec *exec, uint32_t *&keys, uint64_t *&values, int64_t count, int bits)
{
    vendor::Buffers<uint32_t> key_buffers = {keys, nullptr};
    vendor::Buffers<uint64_t> value_buffers = {values, nullptr};
    TRY(radix_sort(exec, key_buffers, value_buffers, count, bits));
    keys = key_buffers.current;
    values = value_buffers.current;
    return EW_OK;
}

ew_status sort_pairs(ew_exec *exec, const ew_pairs *given, void *edge_ids, bool wide)
{
    const ew_pairs pairs = *given;
    auto *keys = reinterpret_cast<uint32_t *>(pairs.rows);
    uint64_t *values = nullptr;
    int32_t *old_columns = nullptr;
    TRY(scratch(exec, pairs.count, values));
    if (wide)
        TRY(scratch(exec, pairs.count, old_columns));
    TRY(for_each(exec, pairs.count, [=] GPU_LAMBDA(int64_t i) {
        const auto column = static_cast<uint32_t>(wide ? 0 : pairs.columns[i]);
        values[i] = static_cast<uint64_t>(i) | uint64_t{column} << 32;
        if (wide)
            old_columns[i] = pairs.columns[i];
    }));
    TRY(radix_sort(exec, keys, values, pairs.count, bit_count(pairs.num_rows | 1)));
    return for_each(exec, pairs.count, [=] GPU_LAMBDA(int64_t i) {
        const uint64_t value = values[i];
        pairs.rows[i] = static_cast<int32_t>(keys[i]);
        pairs.columns[i] = wide ? old_columns[value] : static_cast<int32_t>(value >> 32);
        if (wide)
            static_cast<uint64_t *>(edge_ids)[i] = value;
        else
            static_cast<uint32_t *>(edge_ids)[i] = static_cast<uint32_t>(value);
    });
}

} // namespace gpu
