// Device-wide primitives over rocPRIM, compiled once.
#include "gpu/gpu.h"

#include <cstring>
#include <iostream> // rocPRIM uses both without including them

#include <rocprim/device/device_radix_sort.hpp>
#include <rocprim/device/device_scan.hpp>

namespace vendor {

Failure sort_pairs(void *space, size_t &bytes, Buffers<uint32_t> &keys, Buffers<uint64_t> &values,
                   int64_t count, int bits, void *stream)
{
    rocprim::double_buffer<uint32_t> key_pair(keys.current, keys.spare);
    rocprim::double_buffer<uint64_t> value_pair(values.current, values.spare);
    // HIP's last error is shared with the program, and rocPRIM would take an old one for its own.
    static_cast<void>(hipGetLastError());
    const hipError_t error =
        rocprim::radix_sort_pairs(space, bytes, key_pair, value_pair, static_cast<size_t>(count), 0,
                                  static_cast<unsigned>(bits), static_cast<hipStream_t>(stream));
    keys = {key_pair.current(), key_pair.alternate()};
    values = {value_pair.current(), value_pair.alternate()};
    return error == hipSuccess ? nullptr : hipGetErrorString(error);
}

Failure running_sums(void *space, size_t &bytes, int64_t *values, int64_t count, void *stream)
{
    static_cast<void>(hipGetLastError());
    const hipError_t error =
        rocprim::inclusive_scan(space, bytes, values, values, static_cast<size_t>(count),
                                rocprim::plus<int64_t>(), static_cast<hipStream_t>(stream));
    return error == hipSuccess ? nullptr : hipGetErrorString(error);
}

} // namespace vendor
