// The reduction engine: reduces a message per edge into the rows of a layout, in one launch.
#ifndef EW_GPU_REDUCE_H
#define EW_GPU_REDUCE_H

#include "gpu/message/reduce_piece.h"
#include "gpu/message/weighted_row.h"

#include "common/message.h"

namespace gpu {

// The bytes of each column's row that the L2 cache holds. Each of its halves keeps its own copy of
// what every multiprocessor reads.
inline int64_t cached_row_bytes(const ew_exec *exec, const ew_layout &layout)
{
    return exec->traits->cache_bytes / 2 / max64(layout.num_columns, 1);
}

// Without a shape, for vectors of so many elements.
Reduction reduction_of(const ew_reduce_job &job, int elements);
// From properties of the input alone. Rows have `vectors` vectors of `vector_bytes`. If the job
// `gathers` the rows of columns, narrow tiles can keep them in the cache.
TeamShape choose_shape(const ew_exec *exec, const ew_layout &layout, int64_t vectors,
                       int vector_bytes, bool gathers);
TeamShape choose_product_shape(const ew_exec *exec, const ew_layout &layout, int64_t vectors);
// Gives long pieces more slots than the others, if that pays, and says so.
bool sets_long_apart(const ew_exec *exec, Reduction &r, int vector_bytes);
// Narrows a tile until the gathered rows stay in the cache or no lanes idle, or widens it where a
// schedule keeps them there anyway. The slots stay, and with them the order of sums.
void fit_tile(const ew_exec *exec, Reduction &r, int vector_bytes);
// Gives each block a panel, if the graph has them and that pays, and says so.
bool takes_panels(const ew_exec *exec, Reduction &r, int vector_bytes);
// Gives each team all the tiles of its piece, if rows are short and that pays, and says so.
bool takes_turns(const ew_exec *exec, Reduction &r, int vector_bytes);
unsigned block_threads(const ew_exec *exec, const Reduction &r);
void note_shape(ew_exec *exec, const char *variant, const TeamShape &shape, int vector_bytes);

// What `reduce` hands over to.
ew_status reduce_any(ew_exec *exec, const ew_reduce_job &job);
ew_status reduce_logsumexp(ew_exec *exec, const ew_reduce_job &job);
// Does nothing unless it can do both.
ew_status reduce_with_products(ew_exec *exec, const ew_reduce_job &job, const weighted_rows &form);
// On NVIDIA cards, in spmm_mma.cu. Each weight has to be a value of bf16.
ew_status sum_on_tensor_cores(ew_exec *exec, const ew_reduce_job &job,
                              const WeightedRow<BF16, 8> &message);

// Covers the pieces and the vectors with as few calls of `start` as grids and scratch allow.
// A map has no state.
using StartReduction = ew_status (*)(ew_exec *, const Reduction &, dim3 grid, const void *message);
ew_status run_reduction(ew_exec *exec, Reduction r, size_t state_bytes, StartReduction start,
                        const void *message);

// The blocks of a multiprocessor, which sets the registers: as few as leave room for all the loads,
// and for the pointers of a large message.
template <class Message, class State, bool Staged>
constexpr int resident_blocks = Message::batch < tuning::loads_in_flight || sizeof(State) > 48 ? 4
                                : follows<Message> || sizeof(Message) > 96                     ? 7
                                : sizeof(State) <= 16 && sizeof(State::value.at[0]) == 4 &&
                                        !State::has_arg
                                    ? (Staged ? 9 : 12)
                                    : (Staged ? 7 : 8);

template <class Message, class State, bool Staged>
GPU_KERNEL GPU_BOUNDS(tuning::reduce_threads,
                      (resident_blocks<Message, State, Staged>)) void reduce_kernel(Reduction r,
                                                                                    Message message)
{
    reduce_piece<Message, State, Staged>(r, message, own_piece(r), r.shape.slots_log2);
}

// A team finds the edges of a short row once for all its tiles, and reads each source's row in one
// visit to the memory.
template <class Message, class State>
GPU_KERNEL GPU_BOUNDS(tuning::reduce_threads, (resident_blocks<Message, State, false> -
                                               2)) void reduce_turns_kernel(Reduction r,
                                                                            Message message)
{
    const Piece piece = own_piece(r);
    GPU_NO_UNROLL
    for (int turn = 0; turn < r.turns; turn++)
        reduce_piece<Message, State, false>(r, message, piece, r.shape.slots_log2, turn);
}

// With teams of two sizes. Slots that shorten a long piece would idle on the many short ones.
template <class Message, class State, bool Staged>
GPU_KERNEL GPU_BOUNDS(tuning::reduce_threads,
                      (resident_blocks<Message, State, Staged> -
                       (Staged ? 0 : 2))) void reduce_apart_kernel(Reduction r, Message message)
{
    const bool is_long = blockIdx.x < r.long_blocks;
    const int slots_log2 = is_long ? r.long_slots_log2 : r.shape.slots_log2;
    const int team_log2 = r.shape.columns_log2 + slots_log2;
    const uint32_t long_threads = r.long_blocks * tuning::reduce_threads;
    uint32_t index = (launch_thread() - (is_long ? 0 : long_threads)) >> team_log2;
    do {
        Piece piece = {0, -1, 0};
        if (index < (is_long ? r.long_limit : r.listed))
            piece = load_constant(r.list + index);
        if (piece.exceeds(r.short_edges) != is_long)
            piece = {0, -1, 0};
        if (is_long && longest_in_warp(r, team_log2, piece.length()) == 0)
            return;
        reduce_piece<Message, State, Staged>(r, message, piece, slots_log2);
        index += long_threads >> team_log2;
    } while (is_long);
}

// Warps take a panel's pieces as they fall free.
template <class Message, class State>
GPU_KERNEL GPU_BOUNDS(tuning::panel_threads, 1) void reduce_panel_kernel(Reduction r,
                                                                         Message message)
{
    GPU_SHARED uint32_t next;
    if (threadIdx.x == 0)
        next = load_constant(r.panels.starts + blockIdx.x);
    const uint32_t end = load_constant(r.panels.starts + blockIdx.x + 1);
    __syncthreads();
    const Team warp = Team::in_step(r.warp_log2);
    const int team_log2 = r.shape.columns_log2 + r.shape.slots_log2;
    const auto teams = static_cast<uint32_t>(warp.size() >> team_log2);
    for (;;) {
        const uint32_t first = warp.from(0, warp.rank() == 0 ? atomicAdd(&next, teams) : 0);
        if (first >= end)
            return;
        const uint32_t index = first + static_cast<uint32_t>(warp.rank() >> team_log2);
        const Piece piece = index < end ? load_constant(r.panels.pieces + index) : Piece{0, -1, 0};
        reduce_piece<Message, State, true>(r, message, piece, r.shape.slots_log2);
    }
}

template <class Message>
ew_status run_kernel(ew_exec *exec, const Reduction &r, size_t state_bytes,
                     void (*kernel)(Reduction, Message), const Message &message)
{
    struct Bound {
        void (*kernel)(Reduction, Message);
        const Message &message;
    };
    const Bound bound = {kernel, message};
    const auto start = [](ew_exec *on, const Reduction &share, dim3 grid, const void *given) {
        const Bound &b = *static_cast<const Bound *>(given);
        return launch(on, b.kernel, grid, block_threads(on, share), share, b.message);
    };
    return run_reduction(exec, r, state_bytes, start, &bound);
}

// Whether the lanes of a team may share an Edge, and whether it is so costly that they should.
enum class Sharing : uint8_t { never, allowed, wanted };

// For min, the message has to be negated already.
template <class State, bool CanStage = false, bool Apart = false, class Message>
ew_status reduce_with(ew_exec *exec, const ew_reduce_job &job, const Message &message, bool gathers,
                      Sharing sharing = Sharing::never)
{
    constexpr int vector_bytes = Message::width * sizeof(typename Message::Element);
    Reduction r = reduction_of(job, Message::width);
    if (aligned_elements(job.out, job.width, Message::width) < Message::width)
        r.ragged_width = job.width;
    r.shape = choose_shape(exec, r.layout, r.all_vectors, vector_bytes, gathers);
    r.shape.staged |=
        sharing == Sharing::wanted && 1 << r.shape.columns_log2 >= tuning::loads_in_flight;
    r.shape.staged &= CanStage && sharing != Sharing::never;
    void (*kernel)(Reduction, Message) = r.shape.staged ? reduce_kernel<Message, State, CanStage>
                                                        : reduce_kernel<Message, State, false>;
    if constexpr (Apart) {
        if (gathers && sets_long_apart(exec, r, vector_bytes))
            kernel = r.shape.staged ? reduce_apart_kernel<Message, State, CanStage>
                                    : reduce_apart_kernel<Message, State, false>;
    }
    // Halves gain nothing from panels.
    if constexpr (Apart && CanStage && !State::is_max && sizeof(typename Message::Element) > 2) {
        if (gathers && takes_panels(exec, r, vector_bytes))
            kernel = reduce_panel_kernel<Message, State>;
    }
    if (gathers)
        fit_tile(exec, r, vector_bytes);
    if constexpr (Apart && vector_bytes >= 4) {
        if (gathers && takes_turns(exec, r, vector_bytes))
            kernel = reduce_turns_kernel<Message, State>;
    }
    note_shape(exec,
               r.panels.starts ? "panels"
               : r.turns       ? "turns"
                               : State::name,
               r.shape, vector_bytes);
    return run_kernel(exec, r, sizeof(State), kernel, message);
}

} // namespace gpu

#endif
