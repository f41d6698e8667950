// Runs a grid, a warp at a time, with a fiber for each thread that has to wait for others.
#include "simt.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <ucontext.h>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

namespace simt {

Position position;

namespace {

constexpr int most_lanes = 64;
constexpr int most_waiting = 1024;
constexpr size_t stack_bytes = size_t{64} << 10;

struct Fiber {
    std::array<void *, 5> jump;
    const void *stack;
    size_t size;
};

struct Lane {
    Fiber *fiber;
    uint64_t mask;
    int word, source, received;
};

Fiber scheduler;
std::array<Fiber, most_waiting> fibers;
alignas(64) std::array<std::array<char, stack_bytes>, most_waiting> stacks;
std::array<Lane, most_lanes> lanes;

// The block in progress: by thread, the fiber of each that waits at a barrier.
std::array<Fiber *, 1024> at_barrier;
unsigned barrier_count;
size_t fibers_used;

// The warp in progress.
const std::function<void()> *kernel;
unsigned first_thread;
int lane_count, next_lane, running_lane;
uint64_t waiting, released;
Fiber *running;

void arrive_on_fiber([[maybe_unused]] void *fake_stack, [[maybe_unused]] bool from_scheduler)
{
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_finish_switch_fiber(fake_stack, from_scheduler ? &scheduler.stack : nullptr,
                                    from_scheduler ? &scheduler.size : nullptr);
#endif
}

// swapcontext makes a system call, which would be most of the emulator's time, so it only starts a
// fiber. A function that jumps must not be inlined into one that can be jumped to.
void fiber_main();

[[gnu::noinline, gnu::no_sanitize("address")]] void jump_to(Fiber &to)
{
    if (to.jump[0] || to.jump[1])
        __builtin_longjmp(to.jump.data(), 1);
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack = {const_cast<void *>(to.stack), 0, to.size};
    makecontext(&start, fiber_main, 0);
    setcontext(&start);
}

[[gnu::noinline]] void switch_fiber(Fiber &from, Fiber &to)
{
    void *fake_stack = nullptr;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.size);
#endif
    running = &to;
    if (__builtin_setjmp(from.jump.data()) == 0)
        jump_to(to);
    arrive_on_fiber(fake_stack, &from != &scheduler);
}

void select_lane(int lane)
{
    running_lane = lane;
    position.thread.x = first_thread + static_cast<unsigned>(lane);
}

// A lane that ends hands its fiber to the next one that has not started.
void fiber_main()
{
    arrive_on_fiber(nullptr, true);
    for (;;) {
        while (next_lane < lane_count) {
            select_lane(next_lane++);
            (*kernel)();
        }
        switch_fiber(*running, scheduler);
    }
}

Fiber &fiber_at(size_t index)
{
    Fiber &fiber = fibers.at(index);
    fiber.stack = stacks.at(index).data();
    fiber.size = stack_bytes;
    return fiber;
}

[[noreturn]] void die(const char *cause)
{
    fprintf(stderr, "simt: block %u, thread %u: %s\n", position.block.x, position.thread.x, cause);
    abort();
}

// Starts the lanes, or takes them past a barrier, and runs them until they end or reach the next.
void run_warp(bool starts)
{
    next_lane = starts ? 0 : lane_count;
    while (next_lane < lane_count)
        switch_fiber(scheduler, fiber_at(fibers_used++));
    for (int lane = 0; !starts && lane < lane_count; lane++) {
        lanes.at(lane).fiber = at_barrier.at(first_thread + lane);
        released |= uint64_t{1} << lane;
    }
    while (released) {
        const int lane = __builtin_ctzll(released);
        released &= released - 1;
        select_lane(lane);
        switch_fiber(scheduler, *lanes.at(lane).fiber);
    }
    if (waiting)
        die("lanes wait for others of their mask that have exited");
    if (barrier_count == 0)
        fibers_used = 0;
}

// Warps take their turns forwards and backwards, so that a missing barrier shows either way.
void run_block(unsigned threads, unsigned lanes_in_warp)
{
    const unsigned warps = (threads + lanes_in_warp - 1) / lanes_in_warp;
    for (unsigned round = 0; round == 0 || barrier_count > 0; round++) {
        if (round > 0 && barrier_count != threads)
            die("threads wait at a barrier for others that have exited");
        barrier_count = 0;
        for (unsigned turn = 0; turn < warps; turn++) {
            first_thread = (round % 2 ? warps - 1 - turn : turn) * lanes_in_warp;
            lane_count = static_cast<int>(std::min(lanes_in_warp, threads - first_thread));
            run_warp(round == 0);
        }
    }
}

} // namespace

void barrier()
{
    at_barrier.at(position.thread.x) = running;
    barrier_count++;
    switch_fiber(*running, scheduler);
}

int exchange(uint64_t mask, int word, int source)
{
    const uint64_t self = uint64_t{1} << running_lane;
    if (!(mask & self) || !(mask >> source & 1))
        die("a lane or its source is not in the mask");
    Lane &lane = lanes.at(running_lane);
    lane = {running, mask, word, source, 0};
    waiting |= self;
    if ((waiting & mask) != mask) {
        switch_fiber(*running, scheduler);
        return lane.received;
    }
    for (uint64_t rest = mask; rest; rest &= rest - 1) {
        Lane &other = lanes.at(__builtin_ctzll(rest));
        if (other.mask != mask)
            die("lanes meet with different masks");
        other.received = lanes.at(other.source).word;
    }
    waiting &= ~mask;
    released |= mask & ~self;
    return lane.received;
}

void run_grid(dim3 grid, unsigned threads, int lanes_in_warp, const std::function<void()> &body)
{
    static std::minstd_rand random; // NOLINT(*-random-generator-seed): failures should repeat
    std::vector<unsigned> blocks(size_t{grid.x} * grid.y);
    std::iota(blocks.begin(), blocks.end(), 0);
    std::shuffle(blocks.begin(), blocks.end(), random);
    kernel = &body;
    for (const unsigned block : blocks) {
        position = {{0, 0, 0}, {block % grid.x, block / grid.x, 0}, {threads}, grid};
        run_block(threads, static_cast<unsigned>(lanes_in_warp));
    }
}

} // namespace simt
