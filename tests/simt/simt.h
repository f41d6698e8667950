// A small GPU emulator, with as much of a CUDA-like runtime as Edgewise and its tests use.
//
// It is strict where real hardware forgives. Streams run as late as they may, so a missing
// dependency gives a wrong result. Each of its two devices can touch its own memory alone, and the
// host neither's. Blocks run in a shuffled order, and a shuffle that misses a lane aborts.
#ifndef SIMT_SIMT_H
#define SIMT_SIMT_H

#include <cstddef>
#include <cstdint>
#include <functional>

#pragma GCC visibility push(default)

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned across = 1, unsigned down = 1, unsigned deep = 1) noexcept
        : x(across), y(down), z(deep)
    {
    }
};

enum simtError_t : uint8_t {
    simtSuccess,
    simtErrorInvalidValue,
    simtErrorMemoryAllocation,
    simtErrorNotReady,
    simtErrorWrongDevice,
    simtErrorCapture,
    simtErrorNoKernelImage,
};

enum simtMemcpyKind : uint8_t {
    simtMemcpyHostToDevice,
    simtMemcpyDeviceToHost,
    simtMemcpyDeviceToDevice
};
enum simtStreamCaptureMode : uint8_t { simtStreamCaptureModeGlobal, simtStreamCaptureModeRelaxed };
enum simtStreamCaptureStatus : uint8_t {
    simtStreamCaptureStatusNone,
    simtStreamCaptureStatusActive
};
constexpr unsigned simtStreamNonBlocking = 1;
constexpr unsigned simtEventDisableTiming = 2;
constexpr unsigned simtHostRegisterPortable = 1, simtHostRegisterMapped = 2;

namespace simt {

struct Stream;
struct Event;
struct Graph;

constexpr int device_count = 2;
constexpr size_t device_bytes = size_t{1} << 30;

// Aborts, saying that `what` has happened.
void require(bool condition, const char *what);

// ---- Inside a kernel ----

struct Position {
    dim3 thread, block, block_size, grid_size;
};

// Of the running thread. One kernel runs at a time in the whole process.
extern Position position;

// Waits for every lane of `mask`, and returns the word that `source` passed.
int exchange(uint64_t mask, int word, int source);

// Waits for every thread of the block.
void barrier();

void run_grid(dim3 grid, unsigned threads, int lanes, const std::function<void()> &kernel);

// ---- Device memory; the caller holds the runtime's lock ----

void *allocate(int device, size_t bytes);
bool release(void *memory);
size_t allocated_bytes(int device);
int device_of(const void *memory); // -1 for the host

// Makes one device's memory accessible, or for -1 none.
void expose(int device);

// ---- For the backend and its tests ----

// Queues host code that has the device's memory.
simtError_t enqueue(Stream *stream, std::function<void()> work);

struct Thread {
    int16_t device = -1;       // until one is set
    int16_t context = 0;       // the device's usual one, or one of the program's own
    bool acts_as_rocm = false; // the events that it makes point to their streams
};

Thread &this_thread();
int16_t context_of(Stream *stream);
bool was_ever_current(int device);

// Has `ended` called once the capture in progress, its executables and their launches are gone.
void watch_capture(Stream *stream, void (*ended)(void *user), void *user);

// Queues a store to a word of the host, and runs what it takes for the word to reach a value.
simtError_t raise_word(Stream *stream, uint64_t *word, uint64_t value);
simtError_t enqueue_wait_for_word(Stream *stream, const uint64_t *word, uint64_t value);
void wait_for_word(const uint64_t *word, uint64_t value);

// Lets so many allocations succeed and fails those after them; -1 ends that.
void fail_allocations_after(int64_t count);

} // namespace simt

using simtStream_t = simt::Stream *;
using simtEvent_t = simt::Event *;
using simtGraph_t = simt::Graph *;
using simtGraphExec_t = simt::Graph *;
extern simt::Stream *const simtStreamPerThread;

const char *simtGetErrorString(simtError_t error);
simtError_t simtGetLastError();
simtError_t simtSetDevice(int device);

simtError_t simtMalloc(void **memory, size_t bytes);
simtError_t simtFree(void *memory);
simtError_t simtHostAlloc(void **memory, size_t bytes);
simtError_t simtFreeHost(void *memory);
simtError_t simtHostRegister(void *memory, size_t bytes, unsigned flags);
simtError_t simtHostUnregister(void *memory);
simtError_t simtHostGetDevicePointer(void **address, void *host, unsigned flags);
simtError_t simtMemGetInfo(size_t *free, size_t *total);
simtError_t simtMemsetAsync(void *memory, int byte, size_t bytes, simtStream_t stream);
simtError_t simtMemcpyAsync(void *to, const void *from, size_t bytes, simtMemcpyKind kind,
                            simtStream_t stream);
simtError_t simtMemcpy2DAsync(void *to, size_t to_pitch, const void *from, size_t from_pitch,
                              size_t bytes, size_t height, simtMemcpyKind kind,
                              simtStream_t stream);

simtError_t simtStreamCreateWithFlags(simtStream_t *stream, unsigned flags);
simtError_t simtStreamDestroy(simtStream_t stream);
simtError_t simtStreamSynchronize(simtStream_t stream);
simtError_t simtStreamWaitEvent(simtStream_t stream, simtEvent_t event, unsigned flags);

simtError_t simtEventCreateWithFlags(simtEvent_t *event, unsigned flags);
simtError_t simtEventDestroy(simtEvent_t event);
simtError_t simtEventRecord(simtEvent_t event, simtStream_t stream);
simtError_t simtEventQuery(simtEvent_t event);
simtError_t simtEventSynchronize(simtEvent_t event);

simtError_t simtThreadExchangeStreamCaptureMode(simtStreamCaptureMode *mode);
simtError_t simtStreamGetCaptureInfo(simtStream_t stream, simtStreamCaptureStatus *status,
                                     unsigned long long *id);
simtError_t simtStreamBeginCapture(simtStream_t stream, simtStreamCaptureMode mode);
simtError_t simtStreamEndCapture(simtStream_t stream, simtGraph_t *graph);
simtError_t simtGraphInstantiateWithFlags(simtGraphExec_t *executable, simtGraph_t graph,
                                          unsigned flags);
simtError_t simtGraphLaunch(simtGraphExec_t executable, simtStream_t stream);
simtError_t simtGraphDestroy(simtGraph_t graph);
simtError_t simtGraphExecDestroy(simtGraphExec_t executable);

#pragma GCC visibility pop

#endif
