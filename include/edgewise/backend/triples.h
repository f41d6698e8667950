/* Scores and ranks of triples. */
#ifndef EDGEWISE_BACKEND_TRIPLES_H
#define EDGEWISE_BACKEND_TRIPLES_H

#include <edgewise/backend/graph.h>
#include <edgewise/backend/matmul.h>

EW_BEGIN_DECLS

/* One of a triple's three factors: row ids[i] of a table for triple i, or row i without ids. Block
 * b is in parts[b], or in a table of one part starts at element b * width. */
typedef struct ew_factor {
    ew_rows parts[EW_MAX_PARTS];
    int32_t part_count;
    const int32_t *ids; /* -1 makes the result 0 */
} ew_factor;

/* A term's block of each factor. In a fold, -1 stands for the factor 1. */
typedef struct ew_packed_term {
    int16_t blocks[3];
    int16_t sign;
} ew_packed_term;

/* Without `fold`, out[i] is the score of triple i. With it, out[i] is the slope of that score in
 * the first factor, which is not read: `fold` blocks, times scale[i] if that is present. Tensors
 * have `dtype`, except that beside halves a fold's output is f32, and its factors may be. */
typedef struct ew_triple_job {
    ew_factor factors[3];
    ew_packed_term terms[EW_MAX_TERMS];
    int32_t term_count;
    int32_t fold;
    ew_dtype dtype;
    int64_t count;
    int64_t width; /* of a block */
    ew_rows scale;
    ew_rows out;
} ew_triple_job;

/* The steps of distance models, each on `count` rows of `width` reals. A slope is that of minus the
 * distance, and 0 where a difference or the whole L2 distance is. */
typedef enum ew_distance_step {
    EW_TURN,  /* out[i] = the cosines of a[i], and then its sines, which may overwrite it */
    EW_WEIGH, /* out = a, over -b if that is present; 0 where b is 0 or one of the ids is -1 */
    EW_PAIR,  /* out[i] = minus the distance from a[i] to b[i] */
    EW_PAIR_SLOPES, /* a[i] and b[i] become their slopes, times scale[i] */
    /* out[i] = the sum over `others` rows j of a[i]'s slope against b[j], times scale[i, j]; for
     * L2, times the distance too. */
    EW_ALL_SLOPES,
} ew_distance_step;

typedef struct ew_distance_job {
    ew_distance_step step;
    ew_measure measure;
    int64_t count, width, others;
    ew_rows a, b, scale, out;
    int64_t scale_step; /* from j to j + 1 */
    const int32_t *ids[2];
    bool accumulate; /* of EW_ALL_SLOPES */
} ew_distance_job;

/* Adds to the ranks of `count` queries the rivals among one tile of entities. Scores are f32 or
 * f64, and those of the tile are overwritten. */
typedef struct ew_rank_job {
    ew_rows scores; /* [count, entities] */
    ew_rows truths; /* [count, 1]: the scores of the answers */
    int64_t count, first_entity, entities;
    const int32_t *anchors, *relations, *answers; /* a query with a -1 has no rivals */
    /* Known triples by anchor, then relation, then answer, which is the column; or no `offsets`. */
    ew_layout known;
    const int32_t *known_relations; /* by position */
    int64_t *optimistic, *pessimistic;
} ew_rank_job;

EW_END_DECLS

#endif
