/* The host as a device: what it is, and its memory. */
#include "cpu/cpu.h"
#include "cpu/device/host.h"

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
    CHECKED_BYTES = 32 << 20,
};

static int64_t physical_bytes(void)
{
    return (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

static int64_t available(void)
{
    const int64_t system = (host_number("/proc/meminfo", "MemAvailable", physical_bytes() / 1024) +
                            host_number("/proc/meminfo", "SwapFree", 0)) *
                           1024;
    return min64(system, host_memory_limits("").left);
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
    if (!host_field("/proc/cpuinfo", "model name", traits->model, sizeof traits->model))
        snprintf(traits->model, sizeof traits->model, "host processor");
    isa_probe(traits);
    traits->reachable = true;
    traits->processors = (int32_t)sysconf(_SC_NPROCESSORS_ONLN);
    traits->memory_bytes = min64(physical_bytes(), host_memory_limits("").total);
    traits->cache_bytes = host_number("/sys/devices/system/cpu/cpu0/cache/index2/size", "", 512)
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
