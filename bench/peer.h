/* Another library's kernels, with its preprocessing done and its outputs allocated. */
#ifndef BENCH_PEER_H
#define BENCH_PEER_H

#include "bench.h"

typedef struct peer_result {
    double milliseconds;
    const char *algorithm; /* the fastest of those tried, or NULL if the peer has none */
} peer_result;

/* Each times the sum SpMM into `out` in every way that the peer offers, and checks it against
 * `expected`. */
typedef peer_result spmm_peer(const settings *s, const workload *w, const ew_tensor *x,
                              const ew_tensor *out, const ew_tensor *expected);
spmm_peer cusparse_spmm;
spmm_peer mkl_spmm;

/* The milliseconds of the dot products of x, by source, and y, by destination, into `out`. */
double cusparse_sddmm(const settings *s, const workload *w, const ew_tensor *x, const ew_tensor *y,
                      const ew_tensor *out);

/* Whether a warm algorithm is worth measuring: one run takes under twice the best so far, plus the
 * cost of waiting for it. */
static inline bool could_win(const settings *s, const peer_result *best,
                             void (*run)(const void *job), const void *job)
{
    must(ew_synchronize(s->context));
    const double start = seconds_now();
    run(job);
    must(ew_synchronize(s->context));
    return !best->algorithm || (seconds_now() - start) * 1e3 < 2 * best->milliseconds + 0.1;
}

static inline void keep_fastest(peer_result *best, double milliseconds, const char *algorithm)
{
    if (!best->algorithm || milliseconds < best->milliseconds)
        *best = (peer_result){milliseconds, algorithm};
}

/* The milliseconds of out = x times the first matrix of `weight`. */
double cublas_gemm(const settings *s, const ew_tensor *x, const ew_tensor *weight,
                   const ew_tensor *out);

#endif
