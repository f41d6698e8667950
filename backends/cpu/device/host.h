/* What Linux says about this process and its machine. */
#ifndef EW_CPU_HOST_H
#define EW_CPU_HOST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Copies what follows `key` and its separators on the first line that starts with it. */
bool host_field(const char *path, const char *key, char *value, size_t size);
int64_t host_number(const char *path, const char *key, int64_t otherwise);

/* Whether the process came from a fork, and has not started another program since. */
bool host_was_forked(void);

/* In bytes, and INT64_MAX where there is no limit. */
typedef struct memory_limits {
    int64_t total;
    int64_t left; /* with the cache of files counted as free */
} memory_limits;

/* The tightest among the process's control groups of either version, and those above them. `root`
 * goes before every path. */
memory_limits host_memory_limits(const char *root);

#endif
