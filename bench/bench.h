/* What the benchmarks share: workloads, timing and options. Any failure ends the program. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include "standin.h"

#include <edgewise/backend.h>

enum { MOST_WIDTHS = 16 };

typedef struct settings {
    ew_context *context;
    ew_context *host;
    const char *graphs; /* names or families between commas; NULL for "small,large" */
    int width_count;
    int64_t widths[MOST_WIDTHS];
    ew_dtype dtype;
    bool shuffled; /* edges are given in random order */
} settings;

void must(ew_status status);
void *must_allocate(size_t bytes);

/* ---- workload.c ---- */

/* Moves *next to the next chosen graph of the suite, loads it and returns its name, or NULL. */
const char *next_workload(const settings *s, int *next, pattern *p);
void free_pattern(pattern *p);

/* A pattern on the context's device. */
typedef struct workload {
    int64_t rows, cols, edges;
    ew_tensor offsets, dst, src; /* i32, in row order */
    ew_tensor weights;           /* in row order */
    ew_graph *graph;             /* of the edges as given: shuffled if the settings say so */
    ew_graph *prepared;          /* the same, after ew_graph_prepare */
    ew_tensor edge_data;         /* the weights in that order */
} workload;

void upload_workload(const settings *s, const pattern *p, workload *w);
void free_workload(const settings *s, workload *w);

ew_tensor upload(const settings *s, ew_tensor host, ew_dtype dtype);
ew_tensor device_matrix(const settings *s, ew_dtype dtype, int64_t rows, int64_t columns);

/* Uniform in (-1, 1). */
ew_tensor random_matrix(const settings *s, int64_t rows, int64_t columns, uint64_t stream);

/* The pattern's destinations and sources, in row order or shuffled; order[i] is where edge i is in
 * row order. All three come from malloc. */
void pattern_to_coo(const pattern *p, bool shuffled, int32_t **dst, int32_t **src, int32_t **order);

/* ---- measure.c ---- */

double seconds_now(void);

/* The median milliseconds of one run, after warming up, over batches that each end in a wait. */
double measure(const settings *s, void (*run)(const void *job), const void *job);

/* Ends the program unless the two agree to within what the dtype and long sums explain. */
void must_agree(const settings *s, const ew_tensor *ours, const ew_tensor *theirs,
                const char *peer);

enum { MOST_CASES = 400, CASE_BYTES = 40 };

typedef struct ratios {
    int count;
    double values[MOST_CASES];
    char cases[MOST_CASES][CASE_BYTES];
} ratios;

/* Names the case of the ratios that follow. */
void start_case(const char *format, ...) __attribute__((format(printf, 1, 2)));
void ratios_add(ratios *r, double ratio);

/* A row of a Markdown table: the geometric mean and the extremes. With a speedup over the peer, it
 * names every loss. */
void ratios_print(const ratios *r, const char *what);

/* Starts a line for each graph and width, which `measure_case` ends with these columns. */
void for_each_case(const settings *s, const char *columns,
                   void (*measure_case)(const settings *s, const workload *w, int64_t width,
                                        ratios *results),
                   ratios *results);

/* ---- The benchmarks ---- */

void bench_spmm(const settings *s);
void bench_sddmm(const settings *s);
void bench_backward(const settings *s);
void bench_forms(const settings *s);
void bench_segments(const settings *s);
void bench_graph(const settings *s);
void bench_prepare(const settings *s);
void bench_tools(const settings *s);
void bench_matmul(const settings *s);
void bench_attention(const settings *s);
void bench_heads(const settings *s);

#endif
