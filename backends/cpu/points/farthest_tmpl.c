/* A step of farthest-point sampling, with a point in each lane. */
#include "cpu/device/simd.h"
#include "cpu/points/points.h"

ALWAYS_INLINE void update_chunk(const spreading *s, int64_t chunk, int64_t axes)
{
    const real *coordinates = s->points->clouds[0].coordinates;
    const real *taken = coordinates + placed_at(s->taken, axes);
    const int64_t first = s->range.begin & -LEAF;
    const int64_t end = min64(s->range.end - first, (chunk + 1) * FARTHEST_CHUNK);
    const vec space[SPACE] = {vec_all(taken[0]), vec_all(taken[LEAF]), vec_all(taken[LEAF + LEAF])};
    real *squares = s->squares;
    vec largest = vec_all(-1);
    for (int64_t i = chunk * FARTHEST_CHUNK; i < end; i += LANES) {
        const real *own = coordinates + placed_at(first + i, axes);
        vec square = vec_all(0);
        for (int64_t x = 0; x < axes; x++) {
            const vec d =
                reals_load(own + x * LEAF) - (axes == SPACE ? space[x] : vec_all(taken[x * LEAF]));
            square = vec_fma(d, d, square);
        }
        square = -vec_max(-square, -reals_load(squares + i));
        reals_store(squares + i, square);
        largest = vec_max(largest, square);
    }
    s->largest[chunk] = vec_largest(largest);
}

static void update(const void *shared, int64_t begin, int64_t end)
{
    const spreading *s = shared;
    for (int64_t chunk = begin; chunk < end; chunk++)
        if (s->points->axes == SPACE)
            update_chunk(s, chunk, SPACE);
        else
            update_chunk(s, chunk, s->points->axes);
}

static int64_t find(const spreading *s, int64_t chunk)
{
    const vec largest = vec_all((real)s->largest[chunk]);
    for (int64_t i = chunk * FARTHEST_CHUNK;; i += LANES) {
        const uint32_t found = ivec_lanes(MASK(reals_load((real *)s->squares + i) == largest));
        if (found)
            return (s->range.begin & -LEAF) + i + __builtin_ctz(found);
    }
}

const farthest_kernels TMPL_NAME(farthest) = {update, find};
