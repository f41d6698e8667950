// Compiles programs, and keeps their kernels. EDGEWISE_RTC names the compiler's library, or none.
#include "gpu/expr/program.h"

#include <cstdlib>
#include <dlfcn.h>
#include <mutex>
#include <unordered_map>

namespace gpu {

namespace {

// Programs come and go, and their serial numbers with them.
constexpr size_t most_serials = 1 << 12;

struct Found {
    void *kernel;
    std::string reason;
};

struct Kernels {
    std::mutex mutex;
    std::unordered_map<std::string, Found> by_serial, by_source;
};

// One that the process has already goes first.
void *open_library(const char *chosen)
{
    if (chosen)
        return dlopen(chosen, RTLD_NOW | RTLD_LOCAL);
    const std::vector<std::string> names = vendor::compiler_libraries();
    for (const int flags : {RTLD_NOLOAD, 0})
        for (const std::string &name : names)
            if (void *library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | flags))
                return library;
    return nullptr;
}

// Gives the code, or else says why not.
bool compile(const vendor::Compiler &compiler, const char *chosen, const std::string &source,
             std::string &result)
{
    void *library = open_library(chosen);
    const auto call = [&](const std::string &name, auto... arguments) {
        void *found = library ? dlsym(library, (compiler.prefix + name).c_str()) : nullptr;
        return found && reinterpret_cast<int (*)(decltype(arguments)...)>(found)(arguments...) == 0;
    };
    const char *const *none = nullptr;
    void *program = nullptr;
    result = std::string("no ") + compiler.prefix + " library is found";
    if (!call("CreateProgram", &program, (compiler.engine + source).c_str(), +"program.cu", 0, none,
              none))
        return false;
    std::vector<const char *> options;
    options.reserve(compiler.options.size());
    for (const std::string &option : compiler.options)
        options.push_back(option.c_str());
    const bool is_good =
        call("CompileProgram", program, static_cast<int>(options.size()), options.data());
    const std::string part = std::string("Get") + (is_good ? compiler.code : "ProgramLog");
    size_t size = 0;
    const bool has_size = call(part + "Size", program, &size);
    result.assign(size, '\0');
    const bool has_part = has_size && call(part, program, result.data());
    call("DestroyProgram", &program);
    return is_good && has_part;
}

Found build(const ew_exec *exec, const char *chosen, const std::string &source)
{
    const OutsideCapture outside;
    const vendor::Compiler compiler = vendor::compiler(*exec->traits);
    std::string key = std::to_string(digest(compiler.engine));
    for (const std::string &option : compiler.options)
        key += " " + option;
    key += source;
    std::string image;
    if (read_cached(key, image))
        if (void *kernel = vendor::load_kernel(image, "program"))
            return {kernel, ""};
    if (!compile(compiler, chosen, source, image))
        return {nullptr, image};
    void *kernel = vendor::load_kernel(image, "program");
    if (kernel)
        write_cached(key, image);
    return {kernel, kernel ? "" : "the driver refuses the compiler's code"};
}

template <class T>
void append(std::string &key, const T &value)
{
    key.append(reinterpret_cast<const char *>(&value), sizeof value); // NOLINT(*-sizeof-expression)
}

} // namespace

void *compiled(const ew_exec *exec, const ew_program_job &job, const Geometry &g,
               std::string &reason)
{
    // It outlives the threads that may still launch while the process ends.
    static Kernels &all = *new Kernels;
    const char *chosen = std::getenv("EDGEWISE_RTC");
    chosen = chosen && *chosen ? chosen : nullptr;
    if (chosen && std::string(chosen) == "none") {
        reason = "EDGEWISE_RTC is none";
        return nullptr;
    }
    std::string place = chosen ? chosen : "";
    append(place, exec->device);
    append(place, exec->owner);
    std::string key = place;
    append(key, job.program->serial);
    append(key, g);
    for (int32_t i = 0; i < job.program->num_ports; i++)
        key += static_cast<char>(aligned_elements(job.ports[i], 0, 4));
    std::unique_lock<std::mutex> lock(all.mutex);
    auto known = all.by_serial.find(key);
    if (known == all.by_serial.end()) {
        const std::string source = generate(job, g);
        auto same = all.by_source.find(place + source);
        if (same == all.by_source.end()) {
            lock.unlock();
            const Found made = build(exec, chosen, source);
            lock.lock();
            same = all.by_source.emplace(place + source, made).first;
        }
        if (all.by_serial.size() >= most_serials)
            all.by_serial.clear();
        known = all.by_serial.emplace(key, same->second).first;
    }
    reason = known->second.reason;
    return known->second.kernel;
}

} // namespace gpu
