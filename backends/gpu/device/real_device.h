// The end of vendor.h for CUDA and HIP alike: what only the emulator does differently.
#ifndef EW_GPU_REAL_DEVICE_H
#define EW_GPU_REAL_DEVICE_H

namespace vendor {

// Whether it pays to spend more work on fewer launches.
constexpr bool launches_are_costly = true;

template <class... Arguments>
GPU(Error_t)
launch(void (*kernel)(Arguments...), dim3 grid, unsigned threads, GPU(Stream_t) stream,
       Arguments... arguments)
{
    void *pointers[] = {&arguments...};
    return GPU(LaunchKernel)(reinterpret_cast<const void *>(kernel), grid, dim3(threads), pointers,
                             0, stream);
}

} // namespace vendor

#endif
