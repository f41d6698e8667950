// The shared GPU code on HIP, for AMD cards or for HIP's NVIDIA platform.
#ifndef EW_HIP_VENDOR_H
#define EW_HIP_VENDOR_H

#include <hip/hip_runtime.h>

#define GPU(name) hip##name

#ifdef __HIP_PLATFORM_NVIDIA__
#include "cuda/nvidia.h"
#else
#include "hip/amd.h"
#endif

namespace vendor {

constexpr int32_t device_type = EW_DEVICE_HIP;
constexpr bool has_tensor_cores = false;

inline hipError_t allocate_mapped(void **memory, size_t bytes)
{
    return hipHostMalloc(memory, bytes, hipHostMallocMapped);
}

inline hipError_t release_mapped(void *memory)
{
    return hipHostFree(memory);
}

} // namespace vendor

#include "gpu/device/real_device.h"

#endif
