/* Sorts one row in a template. */
#ifndef EW_CPU_SORTING_H
#define EW_CPU_SORTING_H

#include "cpu/device/simd.h"

enum { WORD_LANES = TMPL_BYTES ? TMPL_BYTES / 4 : 4, RANKED_LOG2 = 8 };

typedef int32_t word_vector __attribute__((vector_size(4 * WORD_LANES)));

/* Each key's place is the number of smaller ones, which takes no branch. */
static inline void sort_by_rank(const uint64_t *keys, uint64_t *sorted, int count, uint32_t least)
{
    int32_t words[(1 << RANKED_LOG2) + 2 * WORD_LANES];
    int32_t ranks[(1 << RANKED_LOG2) + 2 * WORD_LANES];
    for (int i = 0; i < count; i++)
        words[i] = (int32_t)(((uint32_t)(keys[i] >> 32) - least) << RANKED_LOG2) | i;
    memset(words + count, 0, sizeof *words * 2 * WORD_LANES);
    for (int first = 0; first < count; first += 2 * WORD_LANES) {
        word_vector own[2];
        word_vector rank[2] = {{0}, {0}};
        memcpy(own, words + first, sizeof own);
        for (int other = 0; other < count; other++) {
            rank[0] -= own[0] > words[other];
            rank[1] -= own[1] > words[other];
        }
        memcpy(ranks + first, rank, sizeof rank);
    }
    for (int i = 0; i < count; i++)
        sorted[ranks[i]] = keys[i];
}

/* A stable sort by the upper halves, which are from `least` to `most`. Returns whichever of the two
 * arrays holds the result. */
static inline uint64_t *sort_row(uint64_t *keys, uint64_t *spare, int64_t count, uint32_t least,
                                 uint32_t most)
{
    if (count < 2)
        return keys;
    if (count <= 1 << RANKED_LOG2 && (most - least) >> (31 - RANKED_LOG2) == 0) {
        sort_by_rank(keys, spare, (int)count, least);
        return spare;
    }
    for (int shift = 0; shift < 32 && (most - least) >> shift; shift += 8) {
        int64_t places[257] = {0};
        for (int64_t i = 0; i < count; i++)
            places[(((keys[i] >> 32) - least) >> shift & 255) + 1]++;
        for (int digit = 0; digit < 256; digit++)
            places[digit + 1] += places[digit];
        for (int64_t i = 0; i < count; i++)
            spare[places[((keys[i] >> 32) - least) >> shift & 255]++] = keys[i];
        uint64_t *sorted = spare;
        spare = keys;
        keys = sorted;
    }
    return keys;
}

#endif
