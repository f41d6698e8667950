/* Between the drivers and the templates. A `real` is an f32, or an f64 for f64. */
#ifndef EW_CPU_KERNELS_H
#define EW_CPU_KERNELS_H

#include "common/message.h"
#include "cpu/cpu.h"

/* One task's edges: the rows of a range that have no pieces, or one piece of the plan. */
typedef struct span {
    const int64_t *offsets; /* entries first to last bound the rows' edges */
    int64_t first, last;
    int64_t piece;          /* or -1 */
    int64_t row;            /* of the piece */
    const int32_t *columns; /* that the offsets point into */
    const cpu_stop *stops;  /* if not NULL, all of these are a schedule's */
} span;

/* A row of a span. The column of a position is the span's at `position + shift`. */
typedef struct visit {
    int64_t row, begin, end, shift;
} visit;

static inline visit visit_of(const span *s, int64_t i)
{
    const int64_t start = s->offsets[i];
    if (!s->stops)
        return (visit){s->piece < 0 ? i : s->row, start, s->offsets[i + 1], 0};
    const int64_t shift = start - s->stops[i].begin;
    return (visit){s->stops[i].row, start - shift, s->offsets[i + 1] - shift, shift};
}

/* Asks for some elements of a later stop's row, which no hardware prefetcher expects. */
static inline void prefetch_stop(const span *s, int64_t i, ew_rows rows, int64_t elements)
{
    if (!s->stops || !rows.data)
        return;
    const int64_t size = dtype_bytes(rows.dtype);
    const char *row = (const char *)rows.data + s->stops[i + STOPS_AHEAD].row * rows.stride * size;
    for (int64_t at = 0; at < min64(elements * size, 1024); at += 64)
        __builtin_prefetch(row + at);
}

/* Whether a call that gathers so many bytes from each column should follow the plan's schedule,
 * which pays once they come to `least_bytes` in all. */
bool follows_schedule(const ew_exec *exec, const ew_layout *layout, int64_t gathered_bytes,
                      int64_t least_bytes);

static inline int64_t gathered_bytes_of(const ew_message *m, int64_t width)
{
    const bool gathers = (m->a.rows.data && m->a.site == EW_AT_COLUMN) ||
                         (m->b.rows.data && m->b.site == EW_AT_COLUMN);
    return gathers ? width * m->fold * dtype_bytes(m->dtype) : 0;
}

/* Runs `body` on spans of about equal cost that cover the layout. */
typedef void (*span_body)(const void *shared, const span *s);
void for_each_span(const ew_exec *exec, const ew_layout *layout, int64_t bytes_per_edge,
                   bool scheduled, span_body body, const void *shared);

void clear_padding(const ew_exec *exec, const ew_layout *layout, ew_rows out, int64_t width);

/* A range of columns of one reduction. */
typedef struct band {
    const ew_layout *layout;
    const ew_message *message;
    int64_t first_column, width;
    ew_rows out, arg; /* from the band's first column */
    ew_reduce reduce;
    bool accumulate;
    void *partials;        /* [pieces][width] reals */
    int64_t *partial_args; /* likewise, positions; NULL without arg */
    /* For weighted rows, of which the width fills a vector: */
    ew_rows x;              /* from the band's first column */
    ew_rows winners;        /* likewise */
    const int32_t *sources; /* by position and padded like columns, or NULL for the columns */
    const void *weights;    /* reals by position, or NULL */
    ew_formula joining;     /* of x and a weight: a product, sum, difference or quotient */
    int32_t tile_vectors;   /* 0 for as many as fit the registers */
    bool is_near;           /* x is small enough to stay in the caches */
    bool stream;            /* out is too large for the cache, and its rows are whole cache lines */
    const ew_products *products; /* if not NULL, weights are the message's own */
} band;

/* The most vectors in a row of a sum with products. */
enum { PRODUCT_VECTORS = 256 };

/* Each reduces a span of a band. */
typedef struct spmm_kernels {
    span_body reduce;
} spmm_kernels;

/* A map of edge data and one end's row, of a few columns. */
typedef struct narrow_map {
    const ew_map_job *job;
    int32_t *nodes; /* that end, by edge id; -1 for padding. Zeros follow, as after columns */
} narrow_map;

typedef struct message_kernels {
    span_body reduce;
    void (*merge)(const band *p, int64_t piece); /* finishes the row whose first piece this is */
    span_body map;                               /* of an ew_map_job */
    range_body narrow;                           /* on the edge ids of a narrow_map */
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

/* On a range of the rows of an ew_distance_job. Those of EW_ALL_SLOPES fill a vector. */
typedef struct distance_kernels {
    range_body rows;
} distance_kernels;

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
