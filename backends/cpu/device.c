/* The host as a device: what it is, and its memory. */
#include "cpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    CACHE_LINE = 64,
    HUGE_PAGE = 2 << 20,
    /* Linux grants more than it has and kills the process later, so large requests are compared
     * with what is available. That reads a few files. */
    CHECKED_BYTES = 256 << 20,
};

/* Copies what follows `key` and its separators on the first line that starts with it. */
static bool read_field(const char *path, const char *key, char *value, size_t size)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char line[256];
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, key, strlen(key)) == 0;
    fclose(file);
    if (found) {
        const char *text = line + strlen(key);
        text += strspn(text, " \t:");
        snprintf(value, size, "%.*s", (int)strcspn(text, "\n"), text);
    }
    return found;
}

static int64_t read_number(const char *path, const char *key, int64_t otherwise)
{
    char text[32];
    if (!read_field(path, key, text, sizeof text))
        return otherwise;
    char *end = NULL;
    const int64_t number = strtoll(text, &end, 10);
    return end == text ? otherwise : number;
}

static int64_t physical_bytes(void)
{
    return (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

static int64_t available(void)
{
    const int64_t system = (read_number("/proc/meminfo", "MemAvailable", physical_bytes() / 1024) +
                            read_number("/proc/meminfo", "SwapFree", 0)) *
                           1024;
    const int64_t container = read_number("/sys/fs/cgroup/memory.max", "", INT64_MAX) -
                              read_number("/sys/fs/cgroup/memory.stat", "anon ", 0);
    return min64(system, container);
}

static int32_t count(char *reason, bool *broken)
{
    *reason = '\0';
    *broken = false;
    return 1;
}

static void probe(int32_t device, ew_device_traits *traits)
{
    (void)device;
    if (!read_field("/proc/cpuinfo", "model name", traits->model, sizeof traits->model))
        snprintf(traits->model, sizeof traits->model, "host processor");
    isa_probe(traits);
    traits->reachable = true;
    traits->processors = (int32_t)sysconf(_SC_NPROCESSORS_ONLN);
    traits->memory_bytes = physical_bytes();
    traits->cache_bytes = read_number("/sys/devices/system/cpu/cpu0/cache/index2/size", "", 512)
                          << 10;
}

static void *allocate(size_t bytes, bool mapped)
{
    (void)mapped;
    if (bytes >= CHECKED_BYTES && bytes > (size_t)max64(available(), 0))
        return NULL;
    /* Gathers touch pages at random, so huge pages save many TLB misses. */
    const bool huge = bytes >= HUGE_PAGE;
    void *memory = NULL;
    if (posix_memalign(&memory, huge ? HUGE_PAGE : CACHE_LINE, bytes) != 0)
        return NULL;
    if (huge)
        madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
}

static void release(void *memory, bool mapped)
{
    (void)mapped;
    free(memory);
}

static ew_status zero(ew_exec *exec, void *memory, size_t bytes)
{
    (void)exec;
    memset(memory, 0, bytes);
    return EW_OK;
}

const ew_device_ops cpu_device_ops = {
    .count = count,
    .probe = probe,
    .allocate = allocate,
    .release = release,
    .available = available,
    .zero = zero,
};
