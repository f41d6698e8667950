// Streams, events and captures. Queued work runs only when the host waits for it.
#include "simt.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace simt {

// A branch for each stream that took part in the capture. A replay runs the first, and the others
// only as far as it waits for them.
struct Graph {
    struct Node {
        std::function<void()> work; // or else it waits for so many nodes of a branch
        size_t branch, mark;
    };

    std::vector<std::vector<Node>> branches;
    std::vector<std::shared_ptr<void>> watchers;
    uint64_t id = 0;
    bool spoiled = false;

    // NOLINTNEXTLINE(misc-no-recursion): once for each branch at most
    void run(size_t branch, size_t mark, std::vector<size_t> &started) const
    {
        while (started[branch] < mark) {
            const Node &node = branches[branch][started[branch]++];
            if (node.work)
                node.work();
            else
                run(node.branch, node.mark, started);
        }
    }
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
    int16_t context = 0;
    std::shared_ptr<Graph> capture;
    size_t branch = 0;
    std::shared_ptr<Stream *> self = std::make_shared<Stream *>(this);
};

// Recorded on a queue, or on a branch of a capture.
struct Event {
    int device = 0;
    int16_t context = 0;
    bool points_to_stream = false;
    std::weak_ptr<Stream *> stream;
    std::shared_ptr<Queue> queue;
    std::weak_ptr<Graph> capture;
    bool is_captured = false;
    size_t branch = 0;
    uint64_t mark = 0;
};

namespace {

struct Runtime {
    std::mutex mutex;
    std::vector<std::shared_ptr<Queue>> queues;
    std::vector<Stream *> capturing;
    std::array<Stream, device_count> default_streams;
    std::array<bool, device_count> was_current = {};
    std::map<std::pair<const uint64_t *, uint64_t>, Event> raises; // by word and value
    uint64_t captures = 0;
    int64_t allocations_left = -1;
};

// NOLINTBEGIN(bugprone-throwing-static-initialization): without memory, a test may as well end
Runtime state;
Stream per_thread_handle;
thread_local std::array<Stream, device_count> per_thread_streams;
// NOLINTEND(bugprone-throwing-static-initialization)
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
    const int device = std::max<int>(this_thread().device, 0);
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
        stream->capture->spoiled = true;
    return !state.capturing.empty();
}

simtError_t refuse_in_capture(Stream &stream)
{
    if (stream.capture)
        stream.capture->spoiled = true;
    return simtErrorCapture;
}

// The default streams are those of whichever context is current.
bool is_current(Stream *handle, const Stream &stream)
{
    return stream.queue->device == device_in_use() &&
           (handle != &stream || stream.context == this_thread().context);
}

// As ROCm 6.2 and 6.3 do when an event is asked or waited for.
simtError_t look_at_stream_of(const Event &event)
{
    if (event.is_captured)
        return simtErrorCapture;
    if (!event.points_to_stream || !event.queue)
        return simtSuccess;
    const std::shared_ptr<Stream *> stream = event.stream.lock();
    require(stream != nullptr, "a use of an event whose stream has been destroyed");
    return (*stream)->capture ? refuse_in_capture(**stream) : simtSuccess;
}

void run_until_word(const uint64_t *word, uint64_t value)
{
    if (*word >= value)
        return;
    const Event at = state.raises.at({word, value});
    at.queue->run_until(at.mark);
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

void require(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "simt: %s\n", what);
    abort();
}

Thread &this_thread()
{
    static thread_local Thread thread;
    return thread;
}

int16_t context_of(Stream *stream)
{
    return stream && stream != &per_thread_handle ? stream->context : this_thread().context;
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
    if (!is_current(handle, stream))
        return simtErrorWrongDevice;
    if (stream.capture)
        stream.capture->branches[stream.branch].push_back({std::move(work), 0, 0});
    else
        stream.queue->pending.push_back(std::move(work));
    return simtSuccess;
}

void watch_capture(Stream *handle, void (*ended)(void *user), void *user)
{
    const Locked locked;
    resolve(handle).capture->watchers.emplace_back(user, ended);
}

simtError_t raise_word(Stream *handle, uint64_t *word, uint64_t value)
{
    const Locked locked;
    Stream &stream = resolve(handle);
    if (stream.capture)
        return refuse_in_capture(stream);
    if (!is_current(handle, stream))
        return simtErrorWrongDevice;
    stream.queue->pending.emplace_back([=] {
        __atomic_store_n(word, value, __ATOMIC_RELEASE);
        state.raises.erase({word, value});
    });
    Event &at = state.raises[{word, value}];
    at.queue = stream.queue;
    at.mark = stream.queue->end();
    return simtSuccess;
}

simtError_t enqueue_wait_for_word(Stream *stream, const uint64_t *word, uint64_t value)
{
    return enqueue(stream, [=] { run_until_word(word, value); });
}

void wait_for_word(const uint64_t *word, uint64_t value)
{
    const Locked locked;
    run_until_word(word, value);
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
    this_thread().device = static_cast<int16_t>(device);
    this_thread().context = 0;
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
    *memory = may_allocate() ? aligned_alloc(64, (bytes + 63) / 64 * 64) : nullptr;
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
    (*stream)->context = this_thread().context;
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
    if (const std::shared_ptr<Graph> capture = event->capture.lock()) {
        if (!stream.capture) {
            stream.capture = capture;
            stream.branch = capture->branches.size();
            capture->branches.emplace_back();
            state.capturing.push_back(&stream);
        }
        if (stream.capture != capture)
            return refuse_in_capture(stream);
        capture->branches[stream.branch].push_back({nullptr, event->branch, event->mark});
        return simtSuccess;
    }
    if (stream.capture || look_at_stream_of(*event) != simtSuccess)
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
    *event = new Event;
    (*event)->device = device_in_use();
    (*event)->context = this_thread().context;
    (*event)->points_to_stream = this_thread().acts_as_rocm;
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
    if (stream.queue->device != event->device || context_of(handle) != event->context)
        return simtErrorWrongDevice;
    event->stream = stream.self;
    event->capture = stream.capture;
    event->is_captured = stream.capture != nullptr;
    event->queue = stream.capture ? nullptr : stream.queue;
    event->branch = stream.branch;
    event->mark =
        stream.capture ? stream.capture->branches[stream.branch].size() : stream.queue->end();
    return simtSuccess;
}

simtError_t simtEventQuery(simtEvent_t event)
{
    const Locked locked;
    if (disturbs_captures() || look_at_stream_of(*event) != simtSuccess)
        return simtErrorCapture;
    return !event->queue || event->queue->started >= event->mark ? simtSuccess : simtErrorNotReady;
}

simtError_t simtEventSynchronize(simtEvent_t event)
{
    const Locked locked;
    if (disturbs_captures() || look_at_stream_of(*event) != simtSuccess)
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
    *id = stream.capture ? stream.capture->id : 0;
    return simtSuccess;
}

simtError_t simtStreamBeginCapture(simtStream_t stream, simtStreamCaptureMode /*mode*/)
{
    const Locked locked;
    stream->capture = std::make_shared<Graph>();
    stream->capture->id = state.captures++;
    stream->capture->branches.emplace_back();
    stream->branch = 0;
    state.capturing.push_back(stream);
    return simtSuccess;
}

simtError_t simtStreamEndCapture(simtStream_t stream, simtGraph_t *graph)
{
    const Locked locked;
    const std::shared_ptr<Graph> captured = stream->capture;
    for (Stream *member : std::exchange(state.capturing, {}))
        if (member->capture == captured)
            member->capture = nullptr;
        else
            state.capturing.push_back(member);
    *graph = captured->spoiled ? nullptr : new Graph(std::move(*captured));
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
        std::vector<size_t> started(graph.branches.size());
        graph.run(0, graph.branches[0].size(), started);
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
