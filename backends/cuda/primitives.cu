// Device-wide primitives over CUB, compiled once.
#include "gpu/gpu.h"

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

namespace vendor {

static Failure failure_of(cudaError_t error)
{
    if (error == cudaSuccess)
        return nullptr;
    static_cast<void>(cudaGetLastError());
    return cudaGetErrorString(error);
}

Failure sort_pairs(void *space, size_t &bytes, Buffers<uint32_t> &keys, Buffers<uint64_t> &values,
                   int64_t count, int bits, void *stream)
{
    cub::DoubleBuffer<uint32_t> key_pair(keys.current, keys.spare);
    cub::DoubleBuffer<uint64_t> value_pair(values.current, values.spare);
    const cudaError_t error = cub::DeviceRadixSort::SortPairs(
        space, bytes, key_pair, value_pair, count, 0, bits, static_cast<cudaStream_t>(stream));
    keys = {key_pair.Current(), key_pair.Alternate()};
    values = {value_pair.Current(), value_pair.Alternate()};
    return failure_of(error);
}

Failure running_sums(void *space, size_t &bytes, int64_t *values, int64_t count, void *stream)
{
    return failure_of(cub::DeviceScan::InclusiveSum(space, bytes, values, values, count,
                                                    static_cast<cudaStream_t>(stream)));
}

} // namespace vendor
