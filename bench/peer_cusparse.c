/* cuSPARSE, on the default stream like the benchmark's context. */
#include "peer.h"

#include <cusparse.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct product {
    cusparseSpMatDescr_t a;
    cusparseDnMatDescr_t x, y;
    cusparseSpMMAlg_t algorithm;
    cudaDataType compute;
    const void *one, *zero;
    void *buffer;
} product;

static const cusparseOperation_t as_is = CUSPARSE_OPERATION_NON_TRANSPOSE;

static void must_succeed(cusparseStatus_t status)
{
    if (status == CUSPARSE_STATUS_SUCCESS)
        return;
    fprintf(stderr, "cuSPARSE: %s\n", cusparseGetErrorString(status));
    exit(1);
}

static cusparseHandle_t handle(void)
{
    static cusparseHandle_t created;
    if (!created)
        must_succeed(cusparseCreate(&created));
    return created;
}

static cudaDataType data_type(ew_dtype dtype)
{
    static const cudaDataType types[] = {[EW_F32] = CUDA_R_32F,
                                         [EW_F64] = CUDA_R_64F,
                                         [EW_F16] = CUDA_R_16F,
                                         [EW_BF16] = CUDA_R_16BF};
    return types[dtype];
}

static cusparseDnMatDescr_t dense(const ew_tensor *t)
{
    cusparseDnMatDescr_t matrix = NULL;
    must_succeed(cusparseCreateDnMat(&matrix, t->shape[0], t->shape[1], t->shape[1], t->data,
                                     data_type(t->dtype), CUSPARSE_ORDER_ROW));
    return matrix;
}

static cusparseSpMatDescr_t sparse(const workload *w, bool coo)
{
    cusparseSpMatDescr_t matrix = NULL;
    const cudaDataType type = data_type(w->weights.dtype);
    must_succeed(coo ? cusparseCreateCoo(&matrix, w->rows, w->cols, w->edges, w->dst.data,
                                         w->src.data, w->weights.data, CUSPARSE_INDEX_32I,
                                         CUSPARSE_INDEX_BASE_ZERO, type)
                     : cusparseCreateCsr(&matrix, w->rows, w->cols, w->edges, w->offsets.data,
                                         w->src.data, w->weights.data, CUSPARSE_INDEX_32I,
                                         CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, type));
    return matrix;
}

static void release(const settings *s, const product *p)
{
    ew_free(s->context, p->buffer);
    cusparseDestroySpMat(p->a);
    cusparseDestroyDnMat(p->x);
    cusparseDestroyDnMat(p->y);
}

static cusparseStatus_t try_spmm(const product *p)
{
    return cusparseSpMM(handle(), as_is, as_is, p->one, p->a, p->x, p->zero, p->y, p->compute,
                        p->algorithm, p->buffer);
}

static void run_spmm(const void *job)
{
    must_succeed(try_spmm(job));
}

/* False if cuSPARSE lacks this algorithm for these operands. */
static bool prepare_spmm(const settings *s, product *p)
{
    size_t bytes = 0;
    if (cusparseSpMM_bufferSize(handle(), as_is, as_is, p->one, p->a, p->x, p->zero, p->y,
                                p->compute, p->algorithm, &bytes) != CUSPARSE_STATUS_SUCCESS)
        return false;
    must(ew_allocate(s->context, bytes + 256, &p->buffer));
    cusparseSpMM_preprocess(handle(), as_is, as_is, p->one, p->a, p->x, p->zero, p->y, p->compute,
                            p->algorithm, p->buffer);
    return try_spmm(p) == CUSPARSE_STATUS_SUCCESS;
}

peer_result cusparse_spmm(const settings *s, const workload *w, const ew_tensor *x,
                          const ew_tensor *out, const ew_tensor *expected)
{
    static const struct {
        const char *name;
        cusparseSpMMAlg_t algorithm;
    } ways[] = {{"CSR_ALG3", CUSPARSE_SPMM_CSR_ALG3}, {"CSR_ALG2", CUSPARSE_SPMM_CSR_ALG2},
                {"CSR_ALG1", CUSPARSE_SPMM_CSR_ALG1}, {"COO_ALG4", CUSPARSE_SPMM_COO_ALG4},
                {"COO_ALG3", CUSPARSE_SPMM_COO_ALG3}, {"COO_ALG2", CUSPARSE_SPMM_COO_ALG2},
                {"COO_ALG1", CUSPARSE_SPMM_COO_ALG1}};
    static const float floats[] = {1, 0};
    static const double doubles[] = {1, 0};
    const bool wide = x->dtype == EW_F64;
    peer_result best = {0};
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        product p = {sparse(w, ways[i].name[1] == 'O'),
                     dense(x),
                     dense(out),
                     ways[i].algorithm,
                     wide ? CUDA_R_64F : CUDA_R_32F,
                     wide ? (const void *)doubles : floats,
                     wide ? (const void *)(doubles + 1) : floats + 1,
                     NULL};
        if (prepare_spmm(s, &p) && could_win(s, &best, run_spmm, &p)) {
            keep_fastest(&best, measure(s, run_spmm, &p), ways[i].name);
            must_agree(s, expected, out, ways[i].name);
        }
        release(s, &p);
    }
    return best;
}

static void run_sddmm(const void *job)
{
    const product *p = job;
    must_succeed(cusparseSDDMM(handle(), as_is, CUSPARSE_OPERATION_TRANSPOSE, p->one, p->y, p->x,
                               p->zero, p->a, p->compute, CUSPARSE_SDDMM_ALG_DEFAULT, p->buffer));
}

double cusparse_sddmm(const settings *s, const workload *w, const ew_tensor *x, const ew_tensor *y,
                      const ew_tensor *out)
{
    static const float factors[] = {1, 0};
    workload pattern_only = *w;
    pattern_only.weights = *out;
    must(ew_copy(s->context, out, &w->weights));
    product p = {sparse(&pattern_only, false),
                 dense(x),
                 dense(y),
                 CUSPARSE_SPMM_ALG_DEFAULT,
                 CUDA_R_32F,
                 factors,
                 factors + 1,
                 NULL};
    size_t bytes = 0;
    must_succeed(cusparseSDDMM_bufferSize(handle(), as_is, CUSPARSE_OPERATION_TRANSPOSE, p.one, p.y,
                                          p.x, p.zero, p.a, p.compute, CUSPARSE_SDDMM_ALG_DEFAULT,
                                          &bytes));
    must(ew_allocate(s->context, bytes + 256, &p.buffer));
    must_succeed(cusparseSDDMM_preprocess(handle(), as_is, CUSPARSE_OPERATION_TRANSPOSE, p.one, p.y,
                                          p.x, p.zero, p.a, p.compute, CUSPARSE_SDDMM_ALG_DEFAULT,
                                          p.buffer));
    const double milliseconds = measure(s, run_sddmm, &p);
    release(s, &p);
    return milliseconds;
}
