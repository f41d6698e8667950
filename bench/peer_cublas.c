/* One dense GEMM, with f32 sums and without TF32. */
#include "peer.h"

#include <cublas_v2.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct gemm {
    cublasHandle_t handle;
    const ew_tensor *x, *weight, *out;
} gemm;

static void must_succeed(cublasStatus_t status)
{
    if (status == CUBLAS_STATUS_SUCCESS)
        return;
    fprintf(stderr, "cuBLAS failed: %s\n", cublasGetStatusString(status));
    exit(1);
}

/* In column-major terms, the transposed result is the transposed weight times the transposed x. */
static void run(const void *given)
{
    static const cudaDataType types[] = {[EW_F32] = CUDA_R_32F,
                                         [EW_F64] = CUDA_R_64F,
                                         [EW_F16] = CUDA_R_16F,
                                         [EW_BF16] = CUDA_R_16BF};
    static const float floats[] = {1, 0};
    static const double doubles[] = {1, 0};
    const gemm *g = given;
    const cudaDataType type = types[g->x->dtype];
    const bool wide = type == CUDA_R_64F;
    const int depth = (int)g->x->shape[1];
    const int width = (int)g->out->shape[1];
    must_succeed(cublasGemmEx(
        g->handle, CUBLAS_OP_N, CUBLAS_OP_N, width, (int)g->x->shape[0], depth,
        wide ? (const void *)doubles : floats, g->weight->data, type, width, g->x->data, type,
        depth, wide ? (const void *)(doubles + 1) : floats + 1, g->out->data, type, width,
        wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
}

double cublas_gemm(const settings *s, const ew_tensor *x, const ew_tensor *weight,
                   const ew_tensor *out)
{
    gemm g = {NULL, x, weight, out};
    must_succeed(cublasCreate(&g.handle));
    const double time = measure(s, run, &g);
    must_succeed(cublasDestroy(g.handle));
    return time;
}
