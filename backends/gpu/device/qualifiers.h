// The start of vendor.h for CUDA and HIP alike.
#ifndef EW_GPU_QUALIFIERS_H
#define EW_GPU_QUALIFIERS_H

#define GPU_KERNEL __global__
#define GPU_FUNCTION __device__ __forceinline__
#define GPU_LAMBDA __device__
#define GPU_SHARED __shared__
#define GPU_UNROLL _Pragma("unroll")
#define GPU_UNROLL_BY_FOUR _Pragma("unroll 4")
#define GPU_NO_UNROLL _Pragma("unroll 1")
#define PORTABLE_FUNCTION static __host__ __device__ __forceinline__

#include <edgewise/backend.h>

#endif
