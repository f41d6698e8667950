// NVIDIA's driver: which devices there are, which is current, and why one cannot be used.
#include "gpu/gpu.h"

#include <cstdio>
#include <dlfcn.h>
#include <type_traits>

namespace vendor {

namespace {

template <class... Arguments>
int absent(Arguments... /*unused*/)
{
    return 1;
}

// The runtime can only set a current device, which creates a context on it. The driver can save
// and restore a thread that has none, or one of the caller's own.
struct Driver {
    int (*get_current)(void **context) = absent;
    int (*set_current)(void *context) = absent;
    int (*current_device)(int *device) = absent;
    int (*context_of)(void *stream, void **context) = absent;

    Driver()
    {
        void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
        const auto find = [library](auto &function, const char *name) {
            if (void *found = library ? dlsym(library, name) : nullptr)
                function = reinterpret_cast<std::decay_t<decltype(function)>>(found);
        };
        find(get_current, "cuCtxGetCurrent");
        find(set_current, "cuCtxSetCurrent");
        find(current_device, "cuCtxGetDevice");
        find(context_of, "cuStreamGetCtx");
    }
};

const Driver &driver()
{
    static const Driver loaded;
    return loaded;
}

constexpr int toolkit_major = CUDART_VERSION / 1000;
constexpr int toolkit_minor = CUDART_VERSION % 1000 / 10;

void explain(cudaError_t error, const cudaDeviceProp &card, char *reason)
{
    const int arch = card.major * 10 + card.minor;
    char cure[160];
    if (error == cudaErrorUnsupportedPtxVersion)
        snprintf(cure, sizeof cure,
                 "the driver is too old for the PTX of CUDA %d.%d; update it, or rebuild with "
                 "-Dnvidia_archs=%d",
                 toolkit_major, toolkit_minor, arch);
    else if (error != cudaErrorNoKernelImageForDevice && error != cudaErrorInvalidDeviceFunction)
        snprintf(cure, sizeof cure, "loading it failed: %s", cudaGetErrorString(error));
    else if (arch < 50)
        snprintf(cure, sizeof cure, "no supported CUDA toolkit can build for this card");
    else if (arch < 75 && toolkit_major >= 13)
        snprintf(cure, sizeof cure,
                 "CUDA %d cannot build for this card; rebuild with CUDA 12.9 and -Dnvidia_archs=%d",
                 toolkit_major, arch);
    else
        snprintf(cure, sizeof cure, "rebuild with -Dnvidia_archs=%d", arch);
    snprintf(reason, EW_REASON_BYTES,
             "%.100s (sm_%d) cannot run this build, which is for %.180s; %s", card.name, arch,
             EW_GPU_TARGETS, cure);
}

} // namespace

int32_t count_devices(char *reason, bool *broken)
{
    int count = 0;
    int version = 0;
    const cudaError_t error = cudaGetDeviceCount(&count);
    if (error == cudaSuccess && count > 0)
        return count;
    static_cast<void>(cudaGetLastError());
    if (cudaDriverGetVersion(&version) != cudaSuccess || version == 0 ||
        error == cudaErrorStubLibrary) {
        snprintf(reason, EW_REASON_BYTES, "no NVIDIA driver is installed");
    } else if (error == cudaSuccess || error == cudaErrorNoDevice) {
        snprintf(reason, EW_REASON_BYTES,
                 "the NVIDIA driver sees no device; check CUDA_VISIBLE_DEVICES");
    } else if (error == cudaErrorInsufficientDriver) {
        *broken = true;
        snprintf(reason, EW_REASON_BYTES,
                 "the NVIDIA driver supports CUDA %d.%d, but this build is for CUDA %d; update the "
                 "driver, or rebuild with an older toolkit",
                 version / 1000, version % 1000 / 10, toolkit_major);
    } else {
        *broken = true;
        snprintf(reason, EW_REASON_BYTES, "the NVIDIA driver does not start: %s",
                 cudaGetErrorString(error));
    }
    return 0;
}

// For the default streams, the driver names the current context.
void *owner_of(int32_t device, void *handle, void *stream)
{
    void *owner = nullptr;
    void *saved = nullptr;
    if (driver().context_of(stream, &owner) != 0 || owner == handle ||
        driver().get_current(&saved) != 0)
        return nullptr;
    int owners_device = -1;
    if (driver().set_current(owner) == 0)
        driver().current_device(&owners_device);
    driver().set_current(saved);
    return owners_device == device ? owner : nullptr;
}

// The graph holds the object, and so does each executable made from it until its launches end.
bool watch_capture(void *stream, void (*ended)(void *user), void *user)
{
    const gpu::OutsideCapture outside;
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    cudaGraph_t graph = nullptr;
    cudaUserObject_t object = nullptr;
    const bool watches =
        cudaStreamGetCaptureInfo(static_cast<cudaStream_t>(stream), &status, nullptr, &graph) ==
            cudaSuccess &&
        status == cudaStreamCaptureStatusActive &&
        cudaUserObjectCreate(&object, user, ended, 1, cudaUserObjectNoDestructorSync) ==
            cudaSuccess &&
        cudaGraphRetainUserObject(graph, object, 1, cudaGraphUserObjectMove) == cudaSuccess;
    if (!watches)
        static_cast<void>(cudaGetLastError());
    return watches;
}

const Marks *marks()
{
    return nullptr;
}

Failure enter(int32_t device, void *handle, void *owner, void **saved)
{
    if (driver().get_current(saved) != 0)
        return "the driver is shutting down, or was inherited through fork";
    if (owner)
        return *saved == owner || driver().set_current(owner) == 0
                   ? nullptr
                   : "the CUDA context of its stream has been destroyed";
    if (handle && *saved == handle)
        return nullptr;
    const cudaError_t error = cudaSetDevice(device);
    if (error == cudaSuccess)
        return nullptr;
    static_cast<void>(cudaGetLastError());
    driver().set_current(*saved);
    return cudaGetErrorString(error);
}

void leave(void *handle, void *owner, void *saved)
{
    const void *entered = owner ? owner : handle;
    if (!entered || saved != entered)
        driver().set_current(saved);
}

void inspect(int32_t device, const void *kernel, ew_device_traits *traits)
{
    cudaDeviceProp card = {};
    cudaFuncAttributes attributes = {};
    cudaError_t error = cudaGetDeviceProperties(&card, device);
    if (error == cudaSuccess)
        error = cudaFuncGetAttributes(&attributes, kernel);
    snprintf(traits->model, sizeof traits->model, "%s", card.name);
    snprintf(traits->target, sizeof traits->target, "sm_%d%d", card.major, card.minor);
    traits->lanes = card.warpSize;
    traits->processors = card.multiProcessorCount;
    traits->image = attributes.ptxVersion;
    traits->cache_bytes = card.l2CacheSize;
    traits->memory_bytes = static_cast<int64_t>(card.totalGlobalMem);
    driver().get_current(&traits->handle);
    if (error != cudaSuccess) {
        static_cast<void>(cudaGetLastError());
        explain(error, card, traits->reason);
    }
}

} // namespace vendor
