#include "cpu.h"

#include <omp.h>
#include <pthread.h>

/* OpenMP's threads do not exist in a child, which would wait for them for ever. */
static bool forked;

static void note_fork(void)
{
    forked = true;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, note_fork);
}

int32_t thread_count(const ew_exec *exec)
{
    if (forked)
        return 1;
    return exec->threads ? exec->threads : omp_get_max_threads();
}

void parallel_for(const ew_exec *exec, int64_t count, int64_t grain, range_body body,
                  const void *shared)
{
    const int32_t threads = count > grain ? thread_count(exec) : 1;
    if (threads == 1) {
        for (int64_t begin = 0; begin < count; begin += grain)
            body(shared, begin, min64(begin + grain, count));
        return;
    }
    /* The whole team even for few ranges: libgomp ends the threads that a smaller team omits. */
#pragma omp parallel for schedule(dynamic) num_threads(threads)
    for (int64_t begin = 0; begin < count; begin += grain)
        body(shared, begin, min64(begin + grain, count));
}
