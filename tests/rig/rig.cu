#include "rig.h"

#include "vendor.h"

#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>

#ifdef SIMT_VENDOR_H
const int vendor::lanes = 32;
const bool vendor::has_kernels = true;
#endif

struct rig_gate {
    volatile int open;
    volatile int gave_up;
    GPU(Event_t) passed;
};

namespace {

// In clock ticks, which come 1 to 2 a nanosecond.
constexpr long long delay_ticks = 6'000'000;
constexpr long long gate_ticks = 6'000'000'000;

void must(GPU(Error_t) error)
{
    if (error == GPU(Success))
        return;
    fprintf(stderr, "rig: %s\n", GPU(GetErrorString)(error));
    abort();
}

GPU(Stream_t) as_stream(void *stream)
{
    return static_cast<GPU(Stream_t)>(stream);
}

GPU_KERNEL void wait_kernel(rig_gate *gate, long long ticks)
{
    const long long start = clock64();
    while (!(gate && gate->open) && clock64() - start < ticks)
        continue;
    if (gate && !gate->open)
        gate->gave_up = 1;
}

#if defined(SIMT_VENDOR_H)
uintptr_t thread_state()
{
    return static_cast<uintptr_t>(simt::this_thread().device + 256 * simt::this_thread().context);
}

simt::Thread before_own_context;

void *own_context_enter()
{
    before_own_context = simt::this_thread();
    simt::this_thread() = {0, 1, false};
    return &before_own_context;
}

void own_context_leave()
{
    simt::this_thread() = before_own_context;
}

void own_context_destroy(void * /*context*/) {}

int device_is_set_up(int device)
{
    return simt::was_ever_current(device);
}

void (*const fail_allocations_after)(int64_t) = simt::fail_allocations_after;
#elif defined(EW_CUDA_NVIDIA_H)
template <class... Arguments>
void call_driver(const char *name, Arguments... arguments)
{
    static void *const library = dlopen("libcuda.so.1", RTLD_NOW);
    reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...);
}

uintptr_t thread_state()
{
    uintptr_t context = 0;
    call_driver("cuCtxGetCurrent", &context);
    return context;
}

int device_is_set_up(int device)
{
    unsigned flags = 0;
    int active = -1;
    call_driver("cuDevicePrimaryCtxGetState", device, &flags, &active);
    return active;
}

void *own_context_enter()
{
    void *context = nullptr;
    call_driver("cuCtxCreate_v2", &context, 0U, 0);
    return context;
}

void own_context_leave()
{
    void *context = nullptr;
    call_driver("cuCtxPopCurrent_v2", &context);
}

void own_context_destroy(void *context)
{
    call_driver("cuCtxDestroy_v2", context);
}

void (*const fail_allocations_after)(int64_t) = nullptr;
#else
uintptr_t thread_state()
{
    int device = 0;
    must(hipGetDevice(&device));
    return static_cast<uintptr_t>(device);
}

int device_is_set_up(int /*device*/)
{
    return -1;
}

void *(*const own_context_enter)() = nullptr;
void (*const own_context_leave)() = nullptr;
void (*const own_context_destroy)(void *) = nullptr;
void (*const fail_allocations_after)(int64_t) = nullptr;
#endif

void *stream_create()
{
    GPU(Stream_t) stream = nullptr;
    must(GPU(StreamCreateWithFlags)(&stream, GPU(StreamNonBlocking)));
    return stream;
}

void follow(void *stream, void *other)
{
    GPU(Event_t) event = nullptr;
    must(GPU(EventCreateWithFlags)(&event, GPU(EventDisableTiming)));
    must(GPU(EventRecord)(event, as_stream(other)));
    must(GPU(StreamWaitEvent)(as_stream(stream), event, 0));
    must(GPU(EventDestroy)(event));
}

// Gates are allocated once, since allocating or freeing mapped memory waits for the device.
rig_gate *gate_close(void *stream)
{
    constexpr unsigned count = 8;
    static void *gates;
    static unsigned next;
    if (!gates)
        must(vendor::allocate_mapped(&gates, count * sizeof(rig_gate)));
    rig_gate *gate = static_cast<rig_gate *>(gates) + next++ % count;
    gate->open = 0;
    gate->gave_up = 0;
    must(GPU(EventCreateWithFlags)(&gate->passed, GPU(EventDisableTiming)));
    must(vendor::launch(wait_kernel, dim3(1), 1, as_stream(stream), gate, gate_ticks));
    must(GPU(EventRecord)(gate->passed, as_stream(stream)));
    return gate;
}

bool gate_open(rig_gate *gate)
{
    gate->open = 1;
    must(GPU(EventSynchronize)(gate->passed));
    must(GPU(EventDestroy)(gate->passed));
    return !gate->gave_up;
}

void delay(void *stream)
{
    must(vendor::launch(wait_kernel, dim3(1), 1, as_stream(stream),
                        static_cast<rig_gate *>(nullptr), delay_ticks));
}

bool gates_hold()
{
    static const bool hold = [] {
        void *other = stream_create();
        rig_gate *gate = gate_close(nullptr);
        delay(other);
        must(GPU(StreamSynchronize)(as_stream(other)));
        const bool held = gate_open(gate);
        must(GPU(StreamDestroy)(as_stream(other)));
        return held;
    }();
    return hold;
}

void *capture_end(void *stream)
{
    GPU(Graph_t) graph = nullptr;
    GPU(GraphExec_t) executable = nullptr;
    if (GPU(StreamEndCapture)(as_stream(stream), &graph) != GPU(Success)) {
        static_cast<void>(GPU(GetLastError)());
        return nullptr;
    }
    must(GPU(GraphInstantiateWithFlags)(&executable, graph, 0));
    must(GPU(GraphDestroy)(graph));
    return executable;
}

} // namespace

const test_rig *test_rig_table(void)
{
    static const test_rig table = {
        [](int device) { must(GPU(SetDevice)(device)); },
        thread_state,
        device_is_set_up,
        stream_create,
        [](void *stream) { must(GPU(StreamDestroy)(as_stream(stream))); },
        []() -> void * { return GPU(StreamPerThread); },
        [](void *to, const void *from, size_t bytes, void *stream) {
            must(GPU(MemcpyAsync)(to, from, bytes, GPU(MemcpyDeviceToDevice), as_stream(stream)));
        },
        follow,
        own_context_enter,
        own_context_leave,
        own_context_destroy,
        delay,
        gate_close,
        gate_open,
        gates_hold,
        [](void *stream) {
            must(GPU(StreamBeginCapture)(as_stream(stream), GPU(StreamCaptureModeGlobal)));
        },
        capture_end,
        [](void *captured, void *stream) {
            must(GPU(GraphLaunch)(static_cast<GPU(GraphExec_t)>(captured), as_stream(stream)));
        },
        [](void *captured) {
            must(GPU(GraphExecDestroy)(static_cast<GPU(GraphExec_t)>(captured)));
        },
        fail_allocations_after,
    };
    return &table;
}
