// The shared GPU code on CUDA.
#ifndef EW_CUDA_VENDOR_H
#define EW_CUDA_VENDOR_H

#include <cuda_runtime.h>

#define GPU(name) cuda##name

#include "cuda/nvidia.h"
#include "cuda/tensor_cores.h"

namespace vendor {

constexpr int32_t device_type = EW_DEVICE_CUDA;
constexpr bool has_tensor_cores = true;

inline cudaError_t allocate_mapped(void **memory, size_t bytes)
{
    return cudaHostAlloc(memory, bytes, cudaHostAllocMapped);
}

inline cudaError_t release_mapped(void *memory)
{
    return cudaFreeHost(memory);
}

} // namespace vendor

#include "gpu/device/real_device.h"

#endif
