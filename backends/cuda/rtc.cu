// NVRTC, and the driver's loading of what it compiles.
#include "gpu/expr/program.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>

namespace vendor {

namespace {

template <class... Arguments>
bool drive(const char *name, Arguments... arguments)
{
    static void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    // Each list of types belongs to one function.
    static void *found = library ? dlsym(library, name) : nullptr;
    return found && reinterpret_cast<int (*)(Arguments...)>(found)(arguments...) == 0;
}

// NVIDIA's Python wheels lie side by side, off the loader's path. NVRTC opens its second library by
// name alone, so that one is loaded here.
int look_beside(dl_phdr_info *loaded, size_t /*size*/, void *user)
{
    const std::string path = loaded->dlpi_name;
    const size_t at = path.rfind("/nvidia/");
    glob_t found = {};
    if (at == std::string::npos ||
        glob((path.substr(0, at) + "/nvidia/*/lib/libnvrtc{-builtins,}.so.*").c_str(), GLOB_BRACE,
             nullptr, &found) != 0)
        return 0;
    static_cast<std::vector<std::string> *>(user)->assign(found.gl_pathv,
                                                          found.gl_pathv + found.gl_pathc);
    globfree(&found);
    return 1;
}

} // namespace

Compiler compiler(const ew_device_traits &traits)
{
    return {"nvrtc",
            "CUBIN",
            {"-std=c++17", "-default-device", "-w", std::string("-arch=") + traits.target},
            engine_text};
}

std::vector<std::string> compiler_libraries()
{
    std::vector<std::string> beside;
    std::vector<std::string> all = {"libnvrtc.so.13", "libnvrtc.so.12"};
    dl_iterate_phdr(look_beside, &beside);
    for (const std::string &path : beside)
        if (path.find("-builtins.so") == std::string::npos)
            all.push_back(path);
        else
            dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL);
    all.insert(all.end(), {"libnvrtc.so", "/usr/local/cuda/lib64/libnvrtc.so"});
    return all;
}

void *load_kernel(const std::string &image, const char *name)
{
    void *module = nullptr;
    void *kernel = nullptr;
    return drive("cuModuleLoadData", &module, image.data()) &&
                   drive("cuModuleGetFunction", &kernel, module, name)
               ? kernel
               : nullptr;
}

Failure launch_kernel(void *kernel, dim3 grid, unsigned threads, void *stream, gpu::Launch argument)
{
    void *arguments[] = {&argument};
    return drive("cuLaunchKernel", kernel, grid.x, grid.y, 1U, threads, 1U, 1U, 0U, stream,
                 +arguments, static_cast<void **>(nullptr))
               ? nullptr
               : "the driver refuses it, or the device has failed";
}

} // namespace vendor
