/* Between the drivers and the templates. A `real` is an f32, or an f64 for f64. */
#ifndef EW_CPU_KERNELS_H
#define EW_CPU_KERNELS_H

#include "common/message.h"
#include "cpu.h"

/* One task's edges: the rows of a range that have no pieces, or one piece of the plan. */
typedef struct span {
    const int64_t *offsets; /* entries first to last bound the rows' edges */
    int64_t first, last;
    int64_t piece; /* or -1 */
    int64_t row;   /* of the piece */
} span;

/* Runs `body` on spans of about equal cost that cover the layout. */
typedef void (*span_body)(const void *shared, const span *s);
void for_each_span(const ew_exec *exec, const ew_layout *layout, int64_t bytes_per_edge,
                   span_body body, const void *shared);

/* A range of columns of one reduction. */
typedef struct panel {
    const ew_layout *layout;
    const ew_message *message;
    int64_t first_column, width;
    ew_rows out, arg; /* from the panel's first column */
    ew_reduce reduce;
    bool accumulate;
    void *partials;        /* [pieces][width] reals */
    int64_t *partial_args; /* likewise, positions; NULL without arg */
    /* For weighted rows, of which the width fills a vector: */
    ew_rows x;              /* from the panel's first column */
    ew_rows winners;        /* likewise */
    const int32_t *sources; /* by position, and padded like a layout's columns */
    const void *weights;    /* reals by position, or NULL */
    int32_t tile_vectors;   /* 0 for as many as fit the registers */
    bool stream;            /* out is too large for the cache, and its rows are whole cache lines */
} panel;

/* Each reduces a span of a panel. */
typedef struct spmm_kernels {
    span_body reduce;
} spmm_kernels;

typedef struct message_kernels {
    span_body reduce;
    void (*merge)(const panel *p, int64_t piece); /* finishes the row whose first piece this is */
    span_body map;                                /* of an ew_map_job */
} message_kernels;

/* Of an ew_map_job of end products, each of which fills a vector. */
typedef struct sddmm_kernels {
    span_body map;
} sddmm_kernels;

/* On a range of the triples of an ew_triple_job, and of the queries of an ew_rank_job. */
typedef struct triple_kernels {
    range_body triples;
    range_body rank;
} triple_kernels;

typedef struct attending {
    const ew_attention_job *job;
    int32_t tile_vectors; /* 0 for as many as there is room for */
    void *partials;       /* [pieces][heads][head_reals] */
    int64_t head_reals;   /* two scalars, and two sums as wide as the wider of keys and values */
} attending;

/* Of an `attending`: a span, and then the rows that start in a range of the plan's pieces. */
typedef struct attention_kernels {
    span_body walk;
    range_body merge;
} attention_kernels;

static inline int64_t real_bytes(ew_dtype dtype)
{
    return dtype == EW_F64 ? 8 : 4;
}

#endif
