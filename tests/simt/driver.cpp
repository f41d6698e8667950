// The emulator as a vendor. Meson builds this once for each module: SIMT_LANES is 32 or 64, and
// SIMT_HAS_KERNELS is 0 for a card that the build has no code for. The runtime behaves as CUDA's at
// 32 lanes, and as ROCm's at 64.
#include "gpu/expr/program.h"

#include <array>
#include <cstdio>
#include <dlfcn.h>
#include <numeric>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

namespace vendor {

const int32_t device_type = 1000 + SIMT_HAS_KERNELS * SIMT_LANES;
const int lanes = SIMT_LANES;
const bool has_kernels = SIMT_HAS_KERNELS;

int32_t count_devices(char * /*reason*/, bool * /*broken*/)
{
    return simt::device_count;
}

namespace {

constexpr bool acts_as_rocm = SIMT_LANES == 64;

// An owner is the address of its context's entry.
std::array<char, 256> owners;

} // namespace

void *owner_of(int32_t /*device*/, void * /*handle*/, void *stream)
{
    const int16_t context = simt::context_of(static_cast<simtStream_t>(stream));
    return context ? &owners.at(context) : nullptr;
}

Failure enter(int32_t device, void * /*handle*/, void *owner, void **saved)
{
    simt::Thread &thread = simt::this_thread();
    __builtin_memcpy(static_cast<void *>(saved), &thread, sizeof thread);
    if (simtSetDevice(device) != simtSuccess)
        return "no such device";
    thread.context = static_cast<int16_t>(owner ? static_cast<char *>(owner) - owners.data() : 0);
    thread.acts_as_rocm = acts_as_rocm;
    return nullptr;
}

void leave(void * /*handle*/, void * /*owner*/, void *saved)
{
    __builtin_memcpy(static_cast<void *>(&simt::this_thread()), static_cast<const void *>(&saved),
                     sizeof(simt::Thread));
}

bool watch_capture(void *stream, void (*ended)(void *user), void *user)
{
    if (!acts_as_rocm)
        simt::watch_capture(static_cast<simtStream_t>(stream), ended, user);
    return !acts_as_rocm;
}

const Marks *marks()
{
    static const Marks table = {simt::raise_word, simt::enqueue_wait_for_word,
                                [](const uint64_t *word, uint64_t value) {
                                    simt::wait_for_word(word, value);
                                    return true;
                                }};
    return acts_as_rocm ? &table : nullptr;
}

void inspect(int32_t /*device*/, const void * /*kernel*/, ew_device_traits *traits)
{
    snprintf(traits->model, sizeof traits->model, "emulated GPU with %d lanes", lanes);
    snprintf(traits->target, sizeof traits->target, "host");
    traits->lanes = lanes;
    traits->image = lanes == 32 ? 80 : 0; // tensor cores, or the portable matmul
    traits->processors = 1;
    traits->cache_bytes = 1 << 16;
    traits->memory_bytes = simt::device_bytes;
}

Compiler compiler(const ew_device_traits & /*traits*/)
{
    return {"simtrtc",
            "Code",
            {"-DSIMT_LANES=" + std::to_string(lanes)},
            "#include \"gpu/expr/engine.h\"\nconst int vendor::lanes = SIMT_LANES;"};
}

std::vector<std::string> compiler_libraries()
{
    return {};
}

// The file stays open, so that no two kernels have one path.
void *load_kernel(const std::string &image, const char *name)
{
    const int file = memfd_create(name, MFD_CLOEXEC);
    if (file < 0 || write(file, image.data(), image.size()) != static_cast<ssize_t>(image.size()))
        return nullptr;
    void *library =
        dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW | RTLD_LOCAL);
    return library ? dlsym(library, name) : nullptr;
}

Failure launch_kernel(void *kernel, dim3 grid, unsigned threads, void *stream, gpu::Launch argument)
{
    const simtError_t error = launch(reinterpret_cast<void (*)(gpu::Launch)>(kernel), grid, threads,
                                     static_cast<simtStream_t>(stream), argument);
    return error == simtSuccess ? nullptr : simtGetErrorString(error);
}

Failure sort_pairs(void *space, size_t &bytes, Buffers<uint32_t> &keys, Buffers<uint64_t> &values,
                   int64_t count, int bits, void *stream)
{
    bytes = 1;
    if (!space)
        return nullptr;
    const simtError_t error = simt::enqueue(static_cast<simtStream_t>(stream), [=] {
        const uint64_t mask = (uint64_t{1} << bits) - 1;
        std::vector<size_t> order(static_cast<size_t>(count));
        std::iota(order.begin(), order.end(), 0);
        std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) {
            return (keys.current[a] & mask) < (keys.current[b] & mask);
        });
        for (size_t i = 0; i < order.size(); i++) {
            keys.spare[i] = keys.current[order[i]];
            values.spare[i] = values.current[order[i]];
        }
    });
    std::swap(keys.current, keys.spare);
    std::swap(values.current, values.spare);
    return error == simtSuccess ? nullptr : simtGetErrorString(error);
}

Failure running_sums(void *space, size_t &bytes, int64_t *values, int64_t count, void *stream)
{
    bytes = 1;
    const auto add_up = [=] { std::partial_sum(values, values + count, values); };
    return !space || simt::enqueue(static_cast<simtStream_t>(stream), add_up) == simtSuccess
               ? nullptr
               : "the stream refused";
}

} // namespace vendor
