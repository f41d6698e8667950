// Events that outlive their stream, and that can be asked while it captures.
//
// CUDA's are like that. A HIP event points to the stream that last recorded it: in ROCm 6.2 and
// 6.3, asking it reads that stream after it was destroyed, and spoils a capture that it has begun.
// There an event is a mark instead, a counter in mapped memory that the stream raises.
#include "gpu/gpu.h"

#include <mutex>

namespace gpu {

namespace {

namespace events {

GPU(Event_t) as_event(void *event)
{
    return static_cast<GPU(Event_t)>(event);
}

ew_status create(ew_exec *exec, void **event)
{
    GPU(Event_t) created = nullptr;
    TRY(status_of(exec, GPU(EventCreateWithFlags)(&created, GPU(EventDisableTiming)),
                  "making an event"));
    *event = created;
    return EW_OK;
}

void destroy(void *event)
{
    succeeded(GPU(EventDestroy)(as_event(event)));
}

ew_status record(ew_exec *exec, void *event)
{
    return status_of(exec, GPU(EventRecord)(as_event(event), stream_of(exec)),
                     "recording an event on the context's stream");
}

ew_status precede(ew_exec *exec, void *event)
{
    return status_of(exec, GPU(StreamWaitEvent)(stream_of(exec), as_event(event), 0),
                     "ordering the stream after an event");
}

bool done(void *event, bool wait)
{
    const OutsideCapture outside;
    return succeeded(wait ? GPU(EventSynchronize)(as_event(event))
                          : GPU(EventQuery)(as_event(event)));
}

} // namespace events

namespace marks {

// Both counts only rise, across reuse too, so a stream that still waits for an earlier one passes.
struct alignas(64) Mark {
    uint64_t reached; // by the device
    uint64_t queued;
    Mark *next;
};

constexpr int batch = 64;

// They are never freed, since that waits for the device.
std::mutex spare_mutex;
Mark *spare;

uint64_t queued_of(const Mark *mark)
{
    return __atomic_load_n(&mark->queued, __ATOMIC_ACQUIRE);
}

bool is_reached(const Mark *mark)
{
    const uint64_t queued = queued_of(mark);
    return __atomic_load_n(&mark->reached, __ATOMIC_ACQUIRE) >= queued;
}

void destroy(void *event)
{
    const std::lock_guard<std::mutex> locked(spare_mutex);
    auto *mark = static_cast<Mark *>(event);
    mark->next = spare;
    spare = mark;
}

// One that its last stream has yet to raise would be raised out of order.
Mark *take_spare()
{
    const std::lock_guard<std::mutex> locked(spare_mutex);
    Mark **link = &spare;
    while (*link && !is_reached(*link))
        link = &(*link)->next;
    Mark *mark = *link;
    if (mark)
        *link = mark->next;
    return mark;
}

ew_status create(ew_exec *exec, void **event)
{
    *event = take_spare();
    if (*event)
        return EW_OK;
    const OutsideCapture outside;
    void *memory = nullptr;
    TRY(status_of(exec, vendor::allocate_mapped(&memory, batch * sizeof(Mark)), "making an event"));
    auto *made = static_cast<Mark *>(memory);
    for (int i = 0; i < batch; i++) {
        made[i] = {};
        if (i > 0)
            destroy(made + i);
    }
    *event = made;
    return EW_OK;
}

ew_status record(ew_exec *exec, void *event)
{
    auto *mark = static_cast<Mark *>(event);
    const uint64_t next = queued_of(mark) + 1;
    TRY(status_of(exec, vendor::marks()->raise(stream_of(exec), &mark->reached, next),
                  "recording an event on the context's stream"));
    __atomic_store_n(&mark->queued, next, __ATOMIC_RELEASE);
    return EW_OK;
}

ew_status precede(ew_exec *exec, void *event)
{
    const auto *mark = static_cast<const Mark *>(event);
    if (is_reached(mark))
        return EW_OK;
    return status_of(exec,
                     vendor::marks()->precede(stream_of(exec), &mark->reached, queued_of(mark)),
                     "ordering the stream after an event");
}

bool done(void *event, bool wait)
{
    const auto *mark = static_cast<const Mark *>(event);
    return is_reached(mark) || (wait && vendor::marks()->wait(&mark->reached, queued_of(mark)));
}

} // namespace marks

} // namespace

void add_events(ew_stream_ops &ops)
{
    const bool marked = vendor::marks() != nullptr;
    ops.event_create = marked ? marks::create : events::create;
    ops.event_destroy = marked ? marks::destroy : events::destroy;
    ops.event_record = marked ? marks::record : events::record;
    ops.event_precede = marked ? marks::precede : events::precede;
    ops.event_done = marked ? marks::done : events::done;
}

} // namespace gpu
