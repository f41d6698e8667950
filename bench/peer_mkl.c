/* MKL's inspector-executor interface, on the same OpenMP runtime and threads. */
#include "peer.h"

#include <mkl_spblas.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct product {
    sparse_matrix_t a;
    const ew_tensor *x, *y;
} product;

static const struct matrix_descr general = {.type = SPARSE_MATRIX_TYPE_GENERAL};

static void must_succeed(sparse_status_t status)
{
    if (status == SPARSE_STATUS_SUCCESS)
        return;
    fprintf(stderr, "MKL: status %d\n", (int)status);
    exit(1);
}

static void run_spmm(const void *job)
{
    const product *p = job;
    const MKL_INT width = (MKL_INT)p->x->shape[1];
    must_succeed(mkl_sparse_s_mm(SPARSE_OPERATION_NON_TRANSPOSE, 1, p->a, general,
                                 SPARSE_LAYOUT_ROW_MAJOR, p->x->data, width, width, 0, p->y->data,
                                 width));
}

peer_result mkl_spmm(const settings *s, const workload *w, const ew_tensor *x, const ew_tensor *out,
                     const ew_tensor *expected)
{
    peer_result best = {0};
    if (x->dtype != EW_F32)
        return best;
    product p = {NULL, x, out};
    MKL_INT *offsets = w->offsets.data;
    must_succeed(mkl_sparse_s_create_csr(&p.a, SPARSE_INDEX_BASE_ZERO, (MKL_INT)w->rows,
                                         (MKL_INT)w->cols, offsets, offsets + 1, w->src.data,
                                         w->weights.data));
    must_succeed(mkl_sparse_set_mm_hint(p.a, SPARSE_OPERATION_NON_TRANSPOSE, general,
                                        SPARSE_LAYOUT_ROW_MAJOR, (MKL_INT)x->shape[1], 100000));
    must_succeed(mkl_sparse_set_memory_hint(p.a, SPARSE_MEMORY_AGGRESSIVE));
    must_succeed(mkl_sparse_optimize(p.a));
    keep_fastest(&best, measure(s, run_spmm, &p), "MKL");
    must_agree(s, expected, out, "MKL");
    mkl_sparse_destroy(p.a);
    return best;
}
