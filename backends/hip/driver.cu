// AMD's runtime: which devices there are, which is current, and why one cannot be used.
#include "gpu/gpu.h"

#include "hip/targets.h"

#include <cstdio>

namespace vendor {

int32_t count_devices(char *reason, bool *broken)
{
    int count = 0;
    const hipError_t error = hipGetDeviceCount(&count);
    if (error == hipSuccess && count > 0)
        return count;
    static_cast<void>(hipGetLastError());
    *broken = error != hipSuccess && error != hipErrorNoDevice && error != hipErrorInvalidDevice;
    if (*broken)
        snprintf(reason, EW_REASON_BYTES, "the ROCm runtime does not start: %s",
                 hipGetErrorString(error));
    else
        snprintf(reason, EW_REASON_BYTES,
                 "the ROCm runtime sees no device; with an AMD card, check the amdgpu driver, "
                 "access to /dev/kfd and HIP_VISIBLE_DEVICES");
    return 0;
}

// A device has one context.
void *owner_of(int32_t /*device*/, void * /*handle*/, void * /*stream*/)
{
    return nullptr;
}

// ROCm 5.2 has no user objects, and AMD tests that they wait for a graph's launches only from 6.3.
bool watch_capture(void * /*stream*/, void (* /*ended*/)(void *user), void * /*user*/)
{
    return false;
}

// Setting the device only changes a variable of the thread. `saved` is its number.
Failure enter(int32_t device, void * /*handle*/, void * /*owner*/, void **saved)
{
    int current = 0;
    hipError_t error = hipGetDevice(&current);
    if (error == hipSuccess)
        error = hipSetDevice(device);
    __builtin_memcpy(static_cast<void *>(saved), &current, sizeof current);
    return error == hipSuccess ? nullptr : hipGetErrorString(error);
}

void leave(void * /*handle*/, void * /*owner*/, void *saved)
{
    int previous = 0;
    __builtin_memcpy(&previous, static_cast<const void *>(&saved), sizeof previous);
    static_cast<void>(hipSetDevice(previous));
}

// Before ROCm 6.2, touching a kernel that has no code for the card can end the process. So this
// compares names, and only then does the probe launch anything.
void inspect(int32_t device, const void * /*kernel*/, ew_device_traits *traits)
{
    hipDeviceProp_t card = {};
    const hipError_t error = hipGetDeviceProperties(&card, device);
    snprintf(traits->model, sizeof traits->model, "%s", card.name);
    snprintf(traits->target, sizeof traits->target, "%.63s", card.gcnArchName);
    traits->lanes = card.warpSize;
    traits->processors = card.multiProcessorCount;
    traits->cache_bytes = card.l2CacheSize;
    traits->memory_bytes = static_cast<int64_t>(card.totalGlobalMem);
    if (error != hipSuccess)
        snprintf(traits->reason, sizeof traits->reason, "GPU %d cannot be described: %s", device,
                 hipGetErrorString(error));
    else if (!amd_targets_cover(EW_GPU_TARGETS, card.gcnArchName))
        snprintf(
            traits->reason, sizeof traits->reason,
            "%.100s (%s) cannot run this build, which is for %.180s; rebuild with -Damd_archs=%.*s",
            card.name, traits->target, EW_GPU_TARGETS,
            static_cast<int>(strcspn(traits->target, ":")), traits->target);
}

} // namespace vendor
