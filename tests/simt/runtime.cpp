// Streams, events and captures. Queued work runs only when the host waits for it.
#include "simt.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace simt {

struct Graph {
    std::vector<std::function<void()>> work;
};

// Outlives its stream while work or events refer to it.
struct Queue {
    int device = 0;
    std::deque<std::function<void()>> pending;
    uint64_t started = 0;

    uint64_t end() const { return started + pending.size(); }

    void run_until(uint64_t mark)
    {
        while (started < mark) {
            const std::function<void()> work = std::move(pending.front());
            pending.pop_front();
            started++;
            expose(device);
            work();
        }
    }
};

struct Stream {
    std::shared_ptr<Queue> queue;
    std::unique_ptr<Graph> capture;
    uint64_t capture_id = 0;
    bool spoiled = false;
};

struct Event {
    int device;
    std::shared_ptr<Queue> queue;
    uint64_t mark;
};

namespace {

struct Runtime {
    std::mutex mutex;
    std::vector<std::shared_ptr<Queue>> queues;
    std::vector<Stream *> capturing;
    std::array<Stream, device_count> default_streams;
    std::array<bool, device_count> was_current = {};
    uint64_t captures = 0;
    int64_t allocations_left = -1;
};

Runtime state;
Stream per_thread_handle;
thread_local std::array<Stream, device_count> per_thread_streams;
thread_local simtStreamCaptureMode thread_mode = simtStreamCaptureModeGlobal;

// Held by every entry point. The host gets no device's memory back with the lock.
class Locked {
public:
    Locked() { state.mutex.lock(); }
    ~Locked()
    {
        expose(-1);
        state.mutex.unlock();
    }
    Locked(const Locked &) = delete;
    Locked &operator=(const Locked &) = delete;
};

int device_in_use()
{
    const int device = std::max(current_device(), 0);
    state.was_current.at(device) = true;
    return device;
}

Stream &resolve(Stream *handle)
{
    Stream &stream = !handle                        ? state.default_streams.at(device_in_use())
                     : handle == &per_thread_handle ? per_thread_streams.at(device_in_use())
                                                    : *handle;
    if (!stream.queue) {
        const auto unused = [](const auto &queue) {
            return queue.use_count() == 1 && queue->pending.empty();
        };
        state.queues.erase(std::remove_if(state.queues.begin(), state.queues.end(), unused),
                           state.queues.end());
        stream.queue = state.queues.emplace_back(std::make_shared<Queue>());
        stream.queue->device = device_in_use();
    }
    return stream;
}

// A call that no capture can record spoils them all, unless its thread has been relaxed.
bool disturbs_captures()
{
    if (thread_mode == simtStreamCaptureModeRelaxed)
        return false;
    for (Stream *stream : state.capturing)
        stream->spoiled = true;
    return !state.capturing.empty();
}

simtError_t refuse_in_capture(Stream &stream)
{
    stream.spoiled = true;
    return simtErrorCapture;
}

bool may_allocate()
{
    if (state.allocations_left <= 0)
        return state.allocations_left < 0;
    state.allocations_left--;
    return true;
}

void run_device(int device)
{
    for (const auto &queue : state.queues)
        if (queue->device == device)
            queue->run_until(queue->end());
}

} // namespace

int &current_device()
{
    static thread_local int device = -1;
    return device;
}

bool was_ever_current(int device)
{
    const Locked locked;
    return state.was_current.at(device);
}

void fail_allocations_after(int64_t count)
{
    const Locked locked;
    state.allocations_left = count;
}

simtError_t enqueue(Stream *handle, std::function<void()> work)
{
    const Locked locked;
    Stream &stream = resolve(handle);
    if (stream.queue->device != device_in_use())
        return simtErrorWrongDevice;
    if (stream.capture)
        stream.capture->work.push_back(std::move(work));
    else
        stream.queue->pending.push_back(std::move(work));
    return simtSuccess;
}

} // namespace simt

using namespace simt;

Stream *const simtStreamPerThread = &per_thread_handle;

const char *simtGetErrorString(simtError_t error)
{
    static const std::array<const char *, 7> messages = {"no error",
                                                         "invalid value",
                                                         "out of memory",
                                                         "not ready",
                                                         "the handle belongs to another device",
                                                         "not permitted during a capture",
                                                         "no kernel image"};
    return messages.at(error);
}

simtError_t simtGetLastError()
{
    return simtSuccess;
}

simtError_t simtSetDevice(int device)
{
    if (device < 0 || device >= device_count)
        return simtErrorInvalidValue;
    const Locked locked;
    current_device() = device;
    device_in_use();
    return simtSuccess;
}

simtError_t simtMalloc(void **memory, size_t bytes)
{
    const Locked locked;
    if (disturbs_captures())
        return simtErrorCapture;
    *memory = may_allocate() ? allocate(device_in_use(), bytes) : nullptr;
    return *memory ? simtSuccess : simtErrorMemoryAllocation;
}

simtError_t simtFree(void *memory)
{
    const Locked locked;
    if (disturbs_captures())
        return simtErrorCapture;
    run_device(device_of(memory));
    if (!release(memory))
        abort();
    return simtSuccess;
}

simtError_t simtHostAlloc(void **memory, size_t bytes)
{
    const Locked locked;
    if (disturbs_captures())
        return simtErrorCapture;
    *memory = may_allocate() ? malloc(bytes) : nullptr;
    return *memory ? simtSuccess : simtErrorMemoryAllocation;
}

simtError_t simtFreeHost(void *memory)
{
    const Locked locked;
    if (disturbs_captures())
        return simtErrorCapture;
    run_device(device_in_use());
    free(memory);
    return simtSuccess;
}

// By first byte.
static std::map<char *, size_t> &pinned_ranges()
{
    static std::map<char *, size_t> ranges;
    return ranges;
}

simtError_t simtHostRegister(void *memory, size_t bytes, unsigned /*flags*/)
{
    const Locked locked;
    if (disturbs_captures())
        return simtErrorCapture;
    const bool is_new = pinned_ranges().emplace(static_cast<char *>(memory), bytes).second;
    return is_new ? simtSuccess : simtErrorInvalidValue;
}

simtError_t simtHostUnregister(void *memory)
{
    const Locked locked;
    return pinned_ranges().erase(static_cast<char *>(memory)) ? simtSuccess : simtErrorInvalidValue;
}

simtError_t simtHostGetDevicePointer(void **address, void *host, unsigned /*flags*/)
{
    const Locked locked;
    *address = host;
    for (const auto &[first, bytes] : pinned_ranges())
        if (reinterpret_cast<uintptr_t>(host) - reinterpret_cast<uintptr_t>(first) < bytes)
            return simtSuccess;
    return simtErrorInvalidValue;
}

simtError_t simtMemGetInfo(size_t *free, size_t *total)
{
    const Locked locked;
    *total = device_bytes;
    *free = device_bytes - allocated_bytes(device_in_use());
    return simtSuccess;
}

simtError_t simtMemsetAsync(void *memory, int byte, size_t bytes, simtStream_t stream)
{
    return enqueue(stream, [=] { memset(memory, byte, bytes); });
}

simtError_t simtMemcpyAsync(void *to, const void *from, size_t bytes, simtMemcpyKind kind,
                            simtStream_t stream)
{
    return simtMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}

simtError_t simtMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                              size_t bytes, size_t height, simtMemcpyKind kind, simtStream_t stream)
{
    if (to_pitch < bytes || from_pitch < bytes ||
        (device_of(to) < 0) != (kind == simtMemcpyDeviceToHost) ||
        (device_of(from) < 0) != (kind == simtMemcpyHostToDevice))
        return simtErrorInvalidValue;
    return enqueue(stream, [=] {
        for (size_t row = 0; row < height; row++)
            memcpy(static_cast<char *>(to) + row * to_pitch,
                   static_cast<const char *>(from) + row * from_pitch, bytes);
    });
}

simtError_t simtStreamCreateWithFlags(simtStream_t *stream, unsigned /*flags*/)
{
    const Locked locked;
    *stream = &resolve(new Stream);
    return simtSuccess;
}

simtError_t simtStreamDestroy(simtStream_t stream)
{
    const Locked locked;
    delete stream;
    return simtSuccess;
}

simtError_t simtStreamSynchronize(simtStream_t handle)
{
    const Locked locked;
    Stream &stream = resolve(handle);
    if (stream.capture || disturbs_captures())
        return refuse_in_capture(stream);
    stream.queue->run_until(stream.queue->end());
    return simtSuccess;
}

simtError_t simtStreamWaitEvent(simtStream_t handle, simtEvent_t event, unsigned /*flags*/)
{
    const Locked locked;
    Stream &stream = resolve(handle);
    if (stream.capture)
        return refuse_in_capture(stream);
    if (event->queue)
        stream.queue->pending.emplace_back([at = *event] { at.queue->run_until(at.mark); });
    return simtSuccess;
}

simtError_t simtEventCreateWithFlags(simtEvent_t *event, unsigned /*flags*/)
{
    const Locked locked;
    if (!may_allocate())
        return simtErrorMemoryAllocation;
    *event = new Event{device_in_use(), nullptr, 0};
    return simtSuccess;
}

simtError_t simtEventDestroy(simtEvent_t event)
{
    const Locked locked;
    delete event;
    return simtSuccess;
}

simtError_t simtEventRecord(simtEvent_t event, simtStream_t handle)
{
    const Locked locked;
    Stream &stream = resolve(handle);
    if (stream.capture)
        return refuse_in_capture(stream);
    if (stream.queue->device != event->device)
        return simtErrorWrongDevice;
    *event = {event->device, stream.queue, stream.queue->end()};
    return simtSuccess;
}

simtError_t simtEventQuery(simtEvent_t event)
{
    const Locked locked;
    if (disturbs_captures())
        return simtErrorCapture;
    return !event->queue || event->queue->started >= event->mark ? simtSuccess : simtErrorNotReady;
}

simtError_t simtEventSynchronize(simtEvent_t event)
{
    const Locked locked;
    if (disturbs_captures())
        return simtErrorCapture;
    if (event->queue)
        event->queue->run_until(event->mark);
    return simtSuccess;
}

simtError_t simtThreadExchangeStreamCaptureMode(simtStreamCaptureMode *mode)
{
    std::swap(*mode, thread_mode);
    return simtSuccess;
}

simtError_t simtStreamGetCaptureInfo(simtStream_t handle, simtStreamCaptureStatus *status,
                                     unsigned long long *id)
{
    const Locked locked;
    const Stream &stream = resolve(handle);
    *status = stream.capture ? simtStreamCaptureStatusActive : simtStreamCaptureStatusNone;
    *id = stream.capture_id;
    return simtSuccess;
}

simtError_t simtStreamBeginCapture(simtStream_t stream, simtStreamCaptureMode /*mode*/)
{
    const Locked locked;
    stream->capture = std::make_unique<Graph>();
    stream->capture_id = state.captures++;
    stream->spoiled = false;
    state.capturing.push_back(stream);
    return simtSuccess;
}

simtError_t simtStreamEndCapture(simtStream_t stream, simtGraph_t *graph)
{
    const Locked locked;
    state.capturing.erase(std::find(state.capturing.begin(), state.capturing.end(), stream));
    std::unique_ptr<Graph> captured = std::move(stream->capture);
    *graph = stream->spoiled ? nullptr : captured.release();
    return *graph ? simtSuccess : simtErrorCapture;
}

simtError_t simtGraphInstantiateWithFlags(simtGraphExec_t *executable, simtGraph_t graph,
                                          unsigned /*flags*/)
{
    *executable = new Graph(*graph);
    return simtSuccess;
}

simtError_t simtGraphLaunch(simtGraphExec_t executable, simtStream_t stream)
{
    return enqueue(stream, [graph = *executable] {
        for (const auto &work : graph.work)
            work();
    });
}

simtError_t simtGraphDestroy(simtGraph_t graph)
{
    delete graph;
    return simtSuccess;
}

simtError_t simtGraphExecDestroy(simtGraphExec_t executable)
{
    return simtGraphDestroy(executable);
}
