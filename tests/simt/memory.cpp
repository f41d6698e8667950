// Each device's memory is a reserved range of addresses that is inaccessible while it does not run.
#include "simt.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

namespace simt {

namespace {

constexpr size_t alignment = 256;
constexpr int junk = 0xcb;

struct Arena {
    char *base = static_cast<char *>(
        mmap(nullptr, device_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    std::map<size_t, size_t> blocks; // bytes by offset
};

Arena &arena_of(int device)
{
    static std::array<Arena, device_count> arenas;
    return arenas.at(device);
}

// With a gap after the block.
size_t footprint(size_t bytes)
{
    return (bytes / alignment + 2) * alignment;
}

} // namespace

void expose(int device)
{
    static int exposed = -1;
    if (device == exposed)
        return;
    if (exposed >= 0)
        mprotect(arena_of(exposed).base, device_bytes, PROT_NONE);
    if (device >= 0)
        mprotect(arena_of(device).base, device_bytes, PROT_READ | PROT_WRITE);
    exposed = device;
}

void *allocate(int device, size_t bytes)
{
    Arena &arena = arena_of(device);
    size_t offset = alignment;
    if (bytes > device_bytes)
        return nullptr;
    for (const auto &[start, size] : arena.blocks) {
        if (offset + footprint(bytes) <= start)
            break;
        offset = start + footprint(size);
    }
    if (offset + footprint(bytes) > device_bytes)
        return nullptr;
    arena.blocks[offset] = bytes;
    char *memory = arena.base + offset;
    ASAN_POISON_MEMORY_REGION(memory - alignment, alignment + footprint(bytes));
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    expose(device);
    memset(memory, junk, bytes);
    expose(-1);
    return memory;
}

bool release(void *memory)
{
    const int device = device_of(memory);
    if (device < 0)
        return false;
    Arena &arena = arena_of(device);
    const auto block = arena.blocks.find(static_cast<char *>(memory) - arena.base);
    if (block == arena.blocks.end())
        return false;
    ASAN_POISON_MEMORY_REGION(memory, footprint(block->second));
    arena.blocks.erase(block);
    return true;
}

size_t allocated_bytes(int device)
{
    size_t bytes = 0;
    for (const auto &block : arena_of(device).blocks)
        bytes += block.second;
    return bytes;
}

int device_of(const void *memory)
{
    for (int device = 0; device < device_count; device++)
        if (reinterpret_cast<uintptr_t>(memory) -
                reinterpret_cast<uintptr_t>(arena_of(device).base) <
            device_bytes)
            return device;
    return -1;
}

} // namespace simt
