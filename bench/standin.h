/* Seeded stand-ins for the large public graph benchmarks. */
#ifndef BENCH_STANDIN_H
#define BENCH_STANDIN_H

#include <stdbool.h>
#include <stdint.h>

typedef struct standin {
    int32_t nodes;
    int64_t draws; /* edges drawn, before duplicates are dropped */
    double sigma;  /* of the log-normal node weights */
    int32_t communities;
    bool sorted; /* nodes are numbered by community, and not shuffled */
} standin;

/* A sparse pattern in row order; both arrays come from malloc. */
typedef struct pattern {
    int32_t rows, cols;
    int64_t edges;
    int64_t *offsets;
    int32_t *indices;
} pattern;

/* The n-th 64 random bits of a stream. */
static inline uint64_t random_bits(uint64_t stream, uint64_t n)
{
    uint64_t z = stream * 0xd1342543de82ef95U + (n + 1) * 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

/* The n-th number of a stream, uniform in (0, 1). */
static inline double random_unit(uint64_t stream, uint64_t n)
{
    return ((double)(random_bits(stream, n) >> 12) + 0.5) * 0x1p-52;
}

/* Gives the same graph at any thread count. False when memory runs out. */
bool standin_generate(const standin *spec, pattern *out);

#endif
