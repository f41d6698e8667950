#include "runtime/lock.h"

#include <pthread.h>

static pthread_mutex_t mutexes[LOCK_COUNT] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static int depth;

void lock(lock_name name)
{
    pthread_mutex_lock(&mutexes[name]);
}

void unlock(lock_name name)
{
    pthread_mutex_unlock(&mutexes[name]);
}

int fork_depth(void)
{
    return depth;
}

static void before_fork(void)
{
    lock(LOCK_REGISTRY);
    lock(LOCK_SHARED);
}

static void after_fork(void)
{
    unlock(LOCK_SHARED);
    unlock(LOCK_REGISTRY);
}

static void in_child(void)
{
    depth++;
    after_fork();
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork, in_child);
}
