// What every file of the GPU backend shares, and what a vendor has to supply.
//
// vendor.h comes from the folder of the vendor that is being built for. It maps GPU(Name) to that
// vendor's runtime, and defines the function qualifiers and the device intrinsics.
#ifndef EW_GPU_GPU_H
#define EW_GPU_GPU_H

#include "vendor.h"

#include "common/layout.h"

// Returns from the caller with the status of `expression`, unless that is EW_OK.
#define TRY(...)                               \
    do {                                       \
        const ew_status tried = (__VA_ARGS__); \
        if (tried != EW_OK)                    \
            return tried;                      \
    } while (0)

// Host functions that differ by vendor. A failure is a static message, and success is null.
namespace vendor {

using Failure = const char *;

// As ew_device_ops::count.
int32_t count_devices(char *reason, bool *broken);

// In these three, `handle` is what `inspect` left, or null, and an owner is as in ew_exec.
void *owner_of(int32_t device, void *handle, void *stream);

// Makes a device current without setting up any other.
Failure enter(int32_t device, void *handle, void *owner, void **saved);
void leave(void *handle, void *owner, void *saved);

// As ew_stream_ops::watch_capture.
bool watch_capture(void *stream, void (*ended)(void *user), void *user);

// What stands in for events where those keep a pointer to their stream: a word of mapped memory
// that a stream raises. See events.cu.
struct Marks {
    GPU(Error_t) (*raise)(GPU(Stream_t) stream, uint64_t *word, uint64_t value);
    GPU(Error_t) (*precede)(GPU(Stream_t) stream, const uint64_t *word, uint64_t value);
    bool (*wait)(const uint64_t *word, uint64_t value); // on the host; false if the device failed
};

// Null where the runtime's events serve.
const Marks *marks();

// Describes the current device, and writes a reason if it cannot run `kernel`.
void inspect(int32_t device, const void *kernel, ew_device_traits *traits);

// Two buffers that a sort goes back and forth between. It starts and ends in `current`.
template <class T>
struct Buffers {
    T *current;
    T *spare;
};

// A stable sort by the low `bits` of the keys. With null `space`, only sets the bytes it needs.
Failure sort_pairs(void *space, size_t &bytes, Buffers<uint32_t> &keys, Buffers<uint64_t> &values,
                   int64_t count, int bits, void *stream);

// Replaces each value with the sum of those up to and with it. `space` is as for the sort.
Failure running_sums(void *space, size_t &bytes, int64_t *values, int64_t count, void *stream);

} // namespace vendor

namespace gpu {

// A runtime remembers a failure, and the next sort would take it for its own.
inline bool succeeded(GPU(Error_t) error)
{
    if (error != GPU(Success))
        static_cast<void>(GPU(GetLastError)());
    return error == GPU(Success);
}

// While any thread captures a stream, the runtime refuses allocations and waits, and spoils that
// capture, unless the calling thread declares that they are no part of it.
class OutsideCapture {
public:
    OutsideCapture() { exchange(); }
    ~OutsideCapture() { exchange(); }
    OutsideCapture(const OutsideCapture &) = delete;
    OutsideCapture &operator=(const OutsideCapture &) = delete;

private:
    void exchange() { succeeded(GPU(ThreadExchangeStreamCaptureMode)(&mode_)); }

    GPU(StreamCaptureMode) mode_ = GPU(StreamCaptureModeRelaxed);
};

// Turns a runtime's result into a status with a message.
ew_status status_of(ew_exec *exec, GPU(Error_t) error, const char *what);

inline GPU(Stream_t) stream_of(const ew_exec *exec)
{
    return static_cast<GPU(Stream_t)>(exec->stream);
}

template <class T>
ew_status scratch(ew_exec *exec, int64_t count, T *&memory)
{
    memory = static_cast<T *>(exec->scratch(exec, count, sizeof(T)));
    return memory ? EW_OK : EW_ERROR_MEMORY;
}

// Calls a vendor's primitive twice: for the size of its working space, and then with it.
template <class Primitive>
ew_status with_space(ew_exec *exec, const char *what, Primitive primitive)
{
    size_t bytes = 0;
    char *space = nullptr;
    vendor::Failure failure = primitive(space, bytes);
    if (!failure) {
        TRY(scratch(exec, static_cast<int64_t>(bytes), space));
        failure = primitive(space, bytes);
    }
    return failure
               ? exec->fail(EW_ERROR_DEVICE, "%s failed on GPU %d: %s", what, exec->device, failure)
               : EW_OK;
}

inline ew_status running_sums(ew_exec *exec, int64_t *values, int64_t count)
{
    return with_space(exec, "a scan", [&](void *space, size_t &bytes) {
        return vendor::running_sums(space, bytes, values, count, exec->stream);
    });
}

// The number of bits that `value` takes, which is 0 for 0.
inline int bit_count(int64_t value)
{
    int bits = 0;
    for (; value > 0; value >>= 1)
        bits++;
    return bits;
}

// The smallest n with 2^n >= value.
inline int log2_up(int64_t value)
{
    return bit_count(value - 1);
}

// Sorts `count` pairs, with keys of at most 31 `bits`, in scratch of its own. Both arrays are
// overwritten, and the pointers move to wherever the result is.
ew_status radix_sort(ew_exec *exec, uint32_t *&keys, uint64_t *&values, int64_t count, int bits);

// The same for several sorts in a row, of which the first allocates spares that are null.
ew_status radix_sort(ew_exec *exec, vendor::Buffers<uint32_t> &keys,
                     vendor::Buffers<uint64_t> &values, int64_t count, int bits);

ew_status clear_padding(ew_exec *exec, const ew_layout &layout, ew_rows out, int64_t width);

// The table's entries.
const ew_device_ops *device_ops();
const ew_stream_ops *stream_ops();
const ew_graph_ops *graph_ops();
ew_status check_indices(ew_exec *exec, const ew_check_job *job, int32_t *out);
ew_status check_offsets(ew_exec *exec, const ew_check_job *job, int64_t *out);
ew_status spoil(ew_exec *exec, const ew_spoil_job *job);
void add_events(ew_stream_ops &ops);
ew_status sort_pairs(ew_exec *exec, const ew_pairs *pairs, void *edge_ids, bool wide);
int64_t plan_bytes(ew_exec *exec, ew_layout *layout);
ew_status make_plan(ew_exec *exec, const ew_layout *layout);
ew_status vote(ew_exec *exec, const ew_vote_job *job);
int64_t schedule_bytes(ew_exec *exec, const ew_layout *layout);
ew_status make_schedule(ew_exec *exec, ew_layout *layout, const int32_t *labels, int64_t num_labels,
                        void *room);
bool is_small(const ew_exec *exec, const ew_layout *sizes);
ew_status build_small(ew_exec *exec, const ew_small_build *builds, int64_t count, int32_t *done);
ew_status copy(ew_exec *exec, const ew_tensor *to, const ew_tensor *from);
ew_status reduce(ew_exec *exec, const ew_reduce_job *job);
ew_status map(ew_exec *exec, const ew_map_job *job);
ew_status run(ew_exec *exec, const ew_program_job *job);
ew_status gather(ew_exec *exec, const ew_gather_job *job);
ew_status matmul(ew_exec *exec, const ew_matmul_job *job);
ew_status weight_gradient(ew_exec *exec, const ew_matmul_job *job);
ew_status triples(ew_exec *exec, const ew_triple_job *job);
ew_status distances(ew_exec *exec, const ew_distance_job *job);
ew_status rank(ew_exec *exec, const ew_rank_job *job);
ew_status attention(ew_exec *exec, const ew_attention_job *job);
ew_status hop(ew_exec *exec, ew_hop_job *job, ew_hop_step step);
ew_status relabel(ew_exec *exec, const ew_relabel_job *job);
ew_status negatives(ew_exec *exec, const ew_negative_job *job);
ew_status walk(ew_exec *exec, const ew_walk_job *job);
ew_status search(ew_exec *exec, const ew_search_job *job, ew_making *making);
ew_status farthest(ew_exec *exec, const ew_farthest_job *job);
ew_status spgemm(ew_exec *exec, const ew_layout *a, const ew_layout *b, ew_making *making);
ew_status spgemm_values(ew_exec *exec, const ew_spgemm_job *job);

} // namespace gpu

#endif
