/* Random draws that depend on a seed and two counters alone, so that any device and any thread
 * makes the same ones. */
#ifndef EW_COMMON_RANDOM_H
#define EW_COMMON_RANDOM_H

#include "common/portable.h"

/* A step of SplitMix64 (Steele, Lea and Flood, with Stafford's constants): output number `counter`
 * of the sequence that starts at `key`. It serves as the key of a further sequence too. */
PORTABLE_FUNCTION uint64_t random_at(uint64_t key, uint64_t counter)
{
    uint64_t bits = key + (counter + 1) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* Uniform in [0, 1). */
PORTABLE_FUNCTION double random_unit(uint64_t key, uint64_t counter)
{
    return (double)(random_at(key, counter) >> 11) * 0x1p-53;
}

/* Uniform below `bound`, to within bound / 2^64. A small bound gets the upper half of the product,
 * which spares a division. */
PORTABLE_FUNCTION int64_t random_below(uint64_t key, uint64_t counter, int64_t bound)
{
    const uint64_t bits = random_at(key, counter);
    const uint64_t n = (uint64_t)bound;
    if (n > UINT32_MAX)
        return (int64_t)(bits % n);
    return (int64_t)(((bits >> 32) * n + ((bits & UINT32_MAX) * n >> 32)) >> 32);
}

/* For programs: the key of a row, from a seed that may be aligned to 4 bytes only. */
PORTABLE_FUNCTION uint64_t row_key(const void *seed, int64_t row)
{
    const uint32_t *halves = (const uint32_t *)seed;
    return random_at(random_at((uint64_t)halves[1] << 32 | halves[0], 0), (uint64_t)row);
}

PORTABLE_FUNCTION float random_float(uint64_t key, int64_t counter)
{
    return (float)(int32_t)(random_at(key, (uint64_t)counter) >> 40) * 0x1p-24F;
}

/* The key of a head's sequence, in which an edge's id is the counter. */
PORTABLE_FUNCTION uint64_t dropout_key(const ew_dropout *d, int64_t head)
{
    const uint64_t seed = d->seed + (d->offset ? (uint64_t)*d->offset : 0);
    return random_at(random_at(seed, 0), (uint64_t)head);
}

PORTABLE_FUNCTION bool is_dropped(const ew_dropout *d, uint64_t key, int64_t edge)
{
    return random_at(key, (uint64_t)edge) >> 32 < d->threshold;
}

#endif
