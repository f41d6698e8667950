/* Scores and ranks of triples. */
#ifndef EDGEWISE_BACKEND_TRIPLES_H
#define EDGEWISE_BACKEND_TRIPLES_H

#include <edgewise/backend/graph.h>

EW_BEGIN_DECLS

/* One of a triple's three factors: row ids[i] of a table for triple i, or row i without ids. Block
 * b is in parts[b], or in a table of one part starts at element b * width. */
typedef struct ew_factor {
    ew_rows parts[EW_MAX_PARTS];
    int32_t part_count; /* 0 if the factor is 1 */
    const int32_t *ids; /* -1 makes the result 0 */
} ew_factor;

/* A term's block of each factor. */
typedef struct ew_packed_term {
    uint8_t blocks[3];
    int8_t sign;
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
