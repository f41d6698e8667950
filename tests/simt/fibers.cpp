// Runs a grid, a warp at a time, with a fiber for each lane that has to wait for others.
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
constexpr size_t stack_bytes = size_t{64} << 10;

struct Fiber {
    ucontext_t context;
    const void *stack;
    size_t size;
};

struct Lane {
    Fiber *fiber;
    uint64_t mask;
    int word, source, received;
};

Fiber scheduler;
std::array<Fiber, most_lanes> fibers;
alignas(64) std::array<std::array<char, stack_bytes>, most_lanes> stacks;
std::array<Lane, most_lanes> lanes;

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

void switch_fiber(Fiber &from, Fiber &to)
{
    void *fake_stack = nullptr;
#ifdef __SANITIZE_ADDRESS__
    __sanitizer_start_switch_fiber(&fake_stack, to.stack, to.size);
#endif
    running = &to;
    swapcontext(&from.context, &to.context);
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
    if (!fiber.stack) {
        fiber.stack = stacks.at(index).data();
        fiber.size = stack_bytes;
        getcontext(&fiber.context);
        fiber.context.uc_stack.ss_sp = stacks.at(index).data();
        fiber.context.uc_stack.ss_size = stack_bytes;
        makecontext(&fiber.context, fiber_main, 0);
        // AddressSanitizer would otherwise clear this stack's shadow at every switch.
        fiber.context.uc_stack = {};
    }
    return fiber;
}

[[noreturn]] void die(const char *cause)
{
    fprintf(stderr, "simt: block %u, thread %u: %s\n", position.block.x, position.thread.x, cause);
    abort();
}

void run_warp()
{
    next_lane = 0;
    for (size_t used = 0; next_lane < lane_count; used++)
        switch_fiber(scheduler, fiber_at(used));
    while (released) {
        const int lane = __builtin_ctzll(released);
        released &= released - 1;
        select_lane(lane);
        switch_fiber(scheduler, *lanes.at(lane).fiber);
    }
    if (waiting)
        die("lanes wait for others of their mask that have exited");
}

} // namespace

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
        for (first_thread = 0; first_thread < threads; first_thread += lanes_in_warp) {
            lane_count = std::min(lanes_in_warp, static_cast<int>(threads - first_thread));
            run_warp();
        }
    }
}

} // namespace simt
