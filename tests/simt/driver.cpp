// The emulator as a vendor. Meson builds this once for each module: SIMT_LANES is 32 or 64, and
// SIMT_HAS_KERNELS is 0 for a card that the build has no code for.
#include "gpu/gpu.h"

#include <cstdio>
#include <numeric>
#include <vector>

namespace vendor {

const int32_t device_type = 1000 + SIMT_HAS_KERNELS * SIMT_LANES;
const int lanes = SIMT_LANES;
const bool has_kernels = SIMT_HAS_KERNELS;

int32_t count_devices(char * /*reason*/, bool * /*broken*/)
{
    return simt::device_count;
}

Failure enter(int32_t device, void * /*handle*/, void **saved)
{
    __builtin_memcpy(static_cast<void *>(saved), &simt::current_device(), sizeof(int));
    return simtSetDevice(device) == simtSuccess ? nullptr : "no such device";
}

void leave(void * /*handle*/, void *saved)
{
    __builtin_memcpy(&simt::current_device(), static_cast<const void *>(&saved), sizeof(int));
}

void inspect(int32_t /*device*/, const void * /*kernel*/, ew_device_traits *traits)
{
    snprintf(traits->model, sizeof traits->model, "emulated GPU with %d lanes", lanes);
    snprintf(traits->target, sizeof traits->target, "host");
    traits->lanes = lanes;
    traits->image = lanes == 32 ? 80 : 0; // tensor cores, or the portable matmul
    traits->processors = 1;
    traits->cache_bytes = 1 << 16;
    traits->memory_bytes = simt::device_bytes;
}

Failure sort_pairs(void *space, size_t &bytes, Buffers<uint32_t> &keys, Buffers<uint64_t> &values,
                   int64_t count, int bits, void *stream)
{
    bytes = 1;
    if (!space)
        return nullptr;
    const simtError_t error = simt::enqueue(static_cast<simtStream_t>(stream), [=] {
        const uint64_t mask = (uint64_t{1} << bits) - 1;
        std::vector<size_t> order(static_cast<size_t>(count));
        std::iota(order.begin(), order.end(), 0);
        std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
            return (keys.current[a] & mask) < (keys.current[b] & mask);
        });
        for (size_t i = 0; i < order.size(); i++) {
            keys.spare[i] = keys.current[order[i]];
            values.spare[i] = values.current[order[i]];
        }
    });
    std::swap(keys.current, keys.spare);
    std::swap(values.current, values.spare);
    return error == simtSuccess ? nullptr : simtGetErrorString(error);
}

Failure running_sums(void *space, size_t &bytes, int64_t *values, int64_t count, void *stream)
{
    bytes = 1;
    const auto add_up = [=] { std::partial_sum(values, values + count, values); };
    return !space || simt::enqueue(static_cast<simtStream_t>(stream), add_up) == simtSuccess
               ? nullptr
               : "the stream refused";
}

} // namespace vendor
