// hipRTC, and the runtime's loading of what it compiles.
#include "gpu/expr/program.h"

namespace vendor {

Compiler compiler(const ew_device_traits &traits)
{
    return {"hiprtc",
            "Code",
            {"-std=c++17", "-O3", "-w", std::string("--gpu-architecture=") + traits.target},
            engine_text};
}

// Before ROCm 6, it is part of the runtime.
std::vector<std::string> compiler_libraries()
{
    const std::string version = ".so." + std::to_string(HIP_VERSION_MAJOR);
    if (HIP_VERSION_MAJOR < 6)
        return {"libamdhip64" + version};
    return {"libhiprtc" + version, "libhiprtc.so"};
}

void *load_kernel(const std::string &image, const char *name)
{
    hipModule_t module = nullptr;
    hipFunction_t kernel = nullptr;
    return gpu::succeeded(hipModuleLoadData(&module, image.data())) &&
                   gpu::succeeded(hipModuleGetFunction(&kernel, module, name))
               ? kernel
               : nullptr;
}

Failure launch_kernel(void *kernel, dim3 grid, unsigned threads, void *stream, gpu::Launch argument)
{
    void *arguments[] = {&argument};
    const hipError_t error =
        hipModuleLaunchKernel(static_cast<hipFunction_t>(kernel), grid.x, grid.y, 1, threads, 1, 1,
                              0, static_cast<hipStream_t>(stream), arguments, nullptr);
    return gpu::succeeded(error) ? nullptr : hipGetErrorString(error);
}

} // namespace vendor
