/* The library's two locks. Both are held across fork, so that a child finds them free. */
#ifndef EW_RUNTIME_LOCK_H
#define EW_RUNTIME_LOCK_H

typedef enum lock_name {
    LOCK_REGISTRY, /* held while a module loads or a device is probed */
    LOCK_SHARED,   /* lists and counts that threads share; never held while a backend runs */
    LOCK_COUNT
} lock_name;

void lock(lock_name name);
void unlock(lock_name name);

/* How many forks separate this process from the one that loaded the library. */
int fork_depth(void);

#endif
