/* Between the SpMM driver and its kernels. */
#ifndef EW_CPU_SPMM_H
#define EW_CPU_SPMM_H

#include "cpu.h"

/* A range of columns of one SpMM. Partial results hold f32, or f64 for f64. */
typedef struct spmm_panel {
    const ew_layout *layout;
    const void *weights; /* by position, in the type of partial results; or NULL */
    ew_rows x, out, arg; /* from the panel's first column */
    int64_t width;       /* one vector at least */
    ew_reduce reduce;
    int32_t tile_vectors;  /* 0 for as many as fit the registers */
    bool stream;           /* out is too large for the cache, and its rows are whole cache lines */
    void *partials;        /* [pieces][width] */
    int64_t *partial_args; /* likewise, positions; NULL without arg */
} spmm_panel;

typedef struct spmm_kernels {
    /* Reduces the rows of a range that have no pieces. */
    void (*rows)(const spmm_panel *panel, int64_t first, int64_t last);
    /* Reduces one piece of the plan into its partial result. */
    void (*piece)(const spmm_panel *panel, int64_t piece);
    /* Finishes the row whose first piece this is. */
    void (*merge)(const spmm_panel *panel, int64_t piece);
} spmm_kernels;

#endif
