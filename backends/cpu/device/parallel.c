#include "cpu/cpu.h"
#include "cpu/device/host.h"

#include <omp.h>
#include <pthread.h>
#include <stdatomic.h>

/* OpenMP's threads do not exist in a child, which would wait for them for ever. */
static bool forked;

static void note_fork(void)
{
    forked = true;
}

/* The library may be loaded after the fork, beside a runtime whose threads the parent started. */
__attribute__((constructor)) static void watch_forks(void)
{
    forked = host_was_forked();
    pthread_atfork(NULL, NULL, note_fork);
}

int32_t thread_count(const ew_exec *exec)
{
    if (forked)
        return 1;
    return exec->threads ? exec->threads : omp_get_max_threads();
}

static _Thread_local int32_t own_number;

int32_t thread_number(void)
{
    return own_number;
}

/* Consecutive ranges that one thread starts on. It then finds its data in its own cache again in
 * the next call, and others touch its counter only when they have run out. */
typedef struct share {
    _Alignas(64) _Atomic int64_t next;
    int64_t end;
} share;

enum { MOST_SHARES = 64 };

void parallel_for(const ew_exec *exec, int64_t count, int64_t grain, range_body body,
                  const void *shared)
{
    const int32_t threads = count > grain ? thread_count(exec) : 1;
    if (threads == 1) {
        own_number = 0;
        for (int64_t begin = 0; begin < count; begin += grain)
            body(shared, begin, min64(begin + grain, count));
        return;
    }
    const int64_t ranges = divide_up(count, grain);
    /* Both regions take the whole team: libgomp ends the threads that a smaller team omits. */
    if (ranges <= threads) {
#pragma omp parallel for num_threads(threads) schedule(static, 1)
        for (int64_t i = 0; i < ranges; i++) {
            own_number = omp_get_thread_num();
            body(shared, i * grain, min64((i + 1) * grain, count));
        }
        return;
    }
    const int64_t parts = min64(threads, MOST_SHARES);
    share shares[MOST_SHARES];
    for (int64_t i = 0; i < parts; i++) {
        atomic_init(&shares[i].next, divide_up(ranges * i, parts) * grain);
        shares[i].end = min64(divide_up(ranges * (i + 1), parts) * grain, count);
    }
#pragma omp parallel num_threads(threads)
    for (int64_t i = 0; i < parts; i++) {
        own_number = omp_get_thread_num();
        share *s = &shares[(own_number + i) % parts];
        while (atomic_load_explicit(&s->next, memory_order_relaxed) < s->end) {
            const int64_t begin = atomic_fetch_add_explicit(&s->next, grain, memory_order_relaxed);
            if (begin < s->end)
                body(shared, begin, min64(begin + grain, count));
        }
    }
}
