/* Sorts one row in a template. */
#ifndef EW_CPU_SORTING_H
#define EW_CPU_SORTING_H

#include "cpu/device/simd.h"

enum {
    WORD_LANES = TMPL_BYTES ? TMPL_BYTES / 4 : 4,
    RANKED_LOG2 = 8,
    RANKING_ROOM = (1 << RANKED_LOG2) + 2 * WORD_LANES
};

typedef int32_t word_vector __attribute__((vector_size(4 * WORD_LANES)));

ALWAYS_INLINE word_vector words_at(const int32_t *words)
{
    word_vector v;
    memcpy(&v, words, sizeof v);
    return v;
}

ALWAYS_INLINE void store_words(int32_t *words, word_vector v)
{
    memcpy(words, &v, sizeof v);
}

/* The place of each of some distinct words is the number of smaller ones, which takes no branch.
 * Both arrays have RANKING_ROOM. */
static inline void rank_words(int32_t *words, int count, int32_t *ranks)
{
    for (int i = 0; i < 2 * WORD_LANES; i++)
        words[count + i] = INT32_MAX;
    for (int first = 0; first < count; first += 2 * WORD_LANES) {
        const word_vector low = words_at(words + first);
        const word_vector high = words_at(words + first + WORD_LANES);
        word_vector low_ranks = {0};
        word_vector high_ranks = {0};
        for (int other = 0; other < count; other += 2) {
            low_ranks -= (low > words[other]) + (low > words[other + 1]);
            high_ranks -= (high > words[other]) + (high > words[other + 1]);
        }
        store_words(ranks + first, low_ranks);
        store_words(ranks + first + WORD_LANES, high_ranks);
    }
}

static inline void sort_by_rank(const uint64_t *keys, uint64_t *sorted, int count, uint32_t least)
{
    int32_t words[RANKING_ROOM];
    int32_t ranks[RANKING_ROOM];
    for (int i = 0; i < count; i++)
        words[i] = (int32_t)(((uint32_t)(keys[i] >> 32) - least) << RANKED_LOG2) | i;
    rank_words(words, count, ranks);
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
