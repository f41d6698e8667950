// The instructions of the tensor-core kernel, for sm_80 and later. The emulator has a model of
// each.
#ifndef EW_CUDA_TENSOR_CORES_H
#define EW_CUDA_TENSOR_CORES_H

#include "gpu/device/qualifiers.h"

namespace vendor {

GPU_FUNCTION uint32_t shared_address(const void *pointer)
{
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Starts to copy 16 bytes into shared memory, or zeros if they do not exist.
GPU_FUNCTION void start_copy(uint4 *to, const void *from, bool exists)
{
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(exists ? 16 : 0)
                 : "memory");
}

GPU_FUNCTION void end_copy_group()
{
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits for all of this thread's groups but the latest `Pending`.
template <int Pending>
GPU_FUNCTION void await_copies()
{
    asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// Loads four matrices of 8 by 8 halves from shared memory. Each lane names a row, and gets two
// neighbours from each matrix.
template <bool Transposed>
GPU_FUNCTION void load_matrices(uint32_t (&words)[4], const uint4 *row)
{
#define LOAD(order)                                                                       \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" order ".shared.b16 {%0,%1,%2,%3}, [%4];" \
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])         \
                 : "r"(shared_address(row))                                               \
                 : "memory")
    if constexpr (Transposed) // NOLINT(bugprone-branch-clone): the instructions differ
        LOAD(".trans");
    else
        LOAD("");
#undef LOAD
}

GPU_FUNCTION uint32_t round_to_tf32(uint32_t word)
{
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(word) : "f"(__uint_as_float(word)));
    return word;
}

// A warp adds the product of 16 rows and 8 columns, each 32 bytes deep. EW_F32 stands for TF32.
template <ew_dtype Dtype>
GPU_FUNCTION void multiply_add(float (&sums)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1)
{
#define MMA(shape_and_types)                                                           \
    asm("mma.sync.aligned." shape_and_types " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, " \
        "{%0,%1,%2,%3};"                                                               \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                   \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
    if constexpr (Dtype == EW_F16)
        // NOLINTNEXTLINE(bugprone-branch-clone): the instructions differ
        MMA("m16n8k16.row.col.f32.f16.f16.f32");
    else if constexpr (Dtype == EW_BF16)
        MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
    else
        MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
#undef MMA
}

} // namespace vendor

#endif
