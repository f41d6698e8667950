// Devices, memory and streams, over the vendor's runtime.
#include "gpu/device/launch.h"

#include <cstdio>

namespace gpu {

namespace {

GPU_KERNEL void probe_kernel(int /*unused*/) {}

// On a stream of its own, which waits for nothing of the caller's.
GPU(Error_t) run_probe_kernel()
{
    GPU(Stream_t) stream = nullptr;
    GPU(Error_t) error = GPU(StreamCreateWithFlags)(&stream, GPU(StreamNonBlocking));
    if (error != GPU(Success))
        return error;
    error = vendor::launch(probe_kernel, dim3(1), 1, stream, 0);
    if (error == GPU(Success))
        error = GPU(StreamSynchronize)(stream);
    succeeded(GPU(StreamDestroy)(stream));
    return error;
}

void probe(int32_t device, ew_device_traits *traits)
{
    void *saved = nullptr;
    if (const vendor::Failure failure = vendor::enter(device, nullptr, nullptr, &saved)) {
        snprintf(traits->reason, sizeof traits->reason,
                 "GPU %d cannot be opened: %s; another process may hold it or its memory", device,
                 failure);
        return;
    }
    {
        const OutsideCapture outside;
        traits->reachable = true;
        vendor::inspect(device, reinterpret_cast<const void *>(probe_kernel), traits);
        const GPU(Error_t) error = traits->reason[0] ? GPU(Success) : run_probe_kernel();
        if (!succeeded(error))
            snprintf(traits->reason, sizeof traits->reason, "%s cannot run a kernel: %s",
                     traits->model, GPU(GetErrorString)(error));
    }
    vendor::leave(nullptr, nullptr, saved);
}

void *allocate(size_t bytes, bool mapped)
{
    const OutsideCapture outside;
    void *memory = nullptr;
    return succeeded(mapped ? vendor::allocate_mapped(&memory, bytes) : GPU(Malloc)(&memory, bytes))
               ? memory
               : nullptr;
}

void release(void *memory, bool mapped)
{
    const OutsideCapture outside;
    succeeded(mapped ? vendor::release_mapped(memory) : GPU(Free)(memory));
}

int64_t available()
{
    const OutsideCapture outside;
    size_t free = 0;
    size_t total = 0;
    return succeeded(GPU(MemGetInfo)(&free, &total)) ? static_cast<int64_t>(free) : 0;
}

ew_status zero(ew_exec *exec, void *memory, size_t bytes)
{
    return status_of(exec, GPU(MemsetAsync)(memory, 0, bytes, stream_of(exec)), "a fill");
}

void *owner_of(const ew_exec *exec)
{
    return vendor::owner_of(exec->device, exec->traits->handle, exec->stream);
}

ew_status enter(ew_exec *exec, void **saved)
{
    const vendor::Failure failure =
        vendor::enter(exec->device, exec->traits->handle, exec->owner, saved);
    return failure ? exec->fail(EW_ERROR_DEVICE, "GPU %d cannot be made current: %s", exec->device,
                                failure)
                   : EW_OK;
}

void leave(ew_exec *exec, void *saved)
{
    vendor::leave(exec->traits->handle, exec->owner, saved);
}

ew_status capture_id(ew_exec *exec, uint64_t *id)
{
    GPU(StreamCaptureStatus) state = GPU(StreamCaptureStatusNone);
    unsigned long long sequence = 0;
    TRY(status_of(exec, GPU(StreamGetCaptureInfo)(stream_of(exec), &state, &sequence),
                  "a query of the stream"));
    *id = state == GPU(StreamCaptureStatusNone) ? 0 : sequence + 1;
    return EW_OK;
}

bool watch_capture(ew_exec *exec, void (*ended)(void *user), void *user)
{
    return vendor::watch_capture(exec->stream, ended, user);
}

ew_status synchronize(ew_exec *exec)
{
    const OutsideCapture outside;
    return status_of(exec, GPU(StreamSynchronize)(stream_of(exec)), "a wait for the stream");
}

ew_status transfer(ew_exec *exec, const ew_transfer *t)
{
    const OutsideCapture outside;
    const auto kind = t->to_device ? GPU(MemcpyHostToDevice) : GPU(MemcpyDeviceToHost);
    return status_of(exec,
                     t->height == 1
                         ? GPU(MemcpyAsync)(t->to, t->from, t->bytes, kind, stream_of(exec))
                         : GPU(Memcpy2DAsync)(t->to, t->to_pitch, t->from, t->from_pitch, t->bytes,
                                              t->height, kind, stream_of(exec)),
                     "a copy between the host and the device");
}

bool is_per_thread(void *stream)
{
    return stream == GPU(StreamPerThread);
}

ew_status pin(ew_exec *exec, void *memory, size_t bytes)
{
    const OutsideCapture outside;
    if (bytes == 0)
        return status_of(exec, GPU(HostUnregister)(memory), "unpinning host memory");
    return status_of(
        exec, GPU(HostRegister)(memory, bytes, GPU(HostRegisterPortable) | GPU(HostRegisterMapped)),
        "pinning host memory");
}

void *device_address(void *host)
{
    const OutsideCapture outside;
    void *address = nullptr;
    return succeeded(GPU(HostGetDevicePointer)(&address, host, 0)) ? address : nullptr;
}

} // namespace

ew_status status_of(ew_exec *exec, GPU(Error_t) error, const char *what)
{
    if (succeeded(error))
        return EW_OK;
    return exec->fail(error == GPU(ErrorMemoryAllocation) ? EW_ERROR_MEMORY : EW_ERROR_DEVICE,
                      "%s failed on GPU %d: %s", what, exec->device, GPU(GetErrorString)(error));
}

const ew_device_ops *device_ops()
{
    static const ew_device_ops ops = {
        vendor::count_devices, probe, allocate, release, available, zero};
    return &ops;
}

const ew_stream_ops *stream_ops()
{
    static const ew_stream_ops ops = [] {
        ew_stream_ops t{};
        t.owner_of = owner_of;
        t.enter = enter;
        t.leave = leave;
        t.capture_id = capture_id;
        t.watch_capture = watch_capture;
        t.synchronize = synchronize;
        t.transfer = transfer;
        t.is_per_thread = is_per_thread;
        t.pin = pin;
        t.device_address = device_address;
        t.spoil = spoil;
        add_events(t);
        return t;
    }();
    return &ops;
}

} // namespace gpu
