/* What the operations on triples share: a checked scorer, its triples, and folding. */
#ifndef EW_OPS_SCORER_H
#define EW_OPS_SCORER_H

#include "runtime/rows.h"

/* The columns of a triple. */
typedef enum role { HEAD, RELATION, TAIL, NO_ROLE } role;

typedef struct table {
    const ew_table *given;
    int64_t rows;
    int32_t blocks;
    ew_factor factor;
} table;

typedef struct scoring {
    const ew_scorer *scorer;
    table entity, relation;
    ew_dtype dtype, real;
    int64_t width; /* of a block */
    int64_t depth; /* of an entity's row */
    int64_t count;
    int32_t *ids[3]; /* by role */
    bool allow_tf32;
    /* A distance model folds a triple into a query for this role, as a bilinear one does. */
    ew_measure measure;
    role answer;
    bool turns; /* its relations are angles, and are bound as their cosines and sines */
} scoring;

/* Declares and checks the scorer and the triples. They may lack the column `unread`. */
ew_status scoring_declare(call *c, const ew_scorer *scorer, const ew_tensor *triples, role unread,
                          scoring *s);
ew_status declare_triples(call *c, const char *name, const ew_tensor *triples, bool may_be_pairs);

/* One for each triple or, with `all`, for each triple and entity. */
ew_status declare_scores(call *c, const scoring *s, const char *name, const ew_tensor *t, int use,
                         bool all);

/* Binds the tables, and queues the check of the triples. The verdict is the caller's. */
ew_status scoring_bind(call *c, const ew_tensor *triples, role unread, scoring *s);
ew_status check_triples(call *c, const scoring *s, const char *name, const ew_tensor *triples,
                        role unread, int32_t **ids);

ew_status role_of_side(ew_side side, role *answer);

/* A job on `count` triples from `first` on, whose first factor is that of role `lead`; the others
 * follow cyclically. */
ew_triple_job triple_job(const scoring *s, role lead, int64_t first, int64_t count);

/* Writes the slopes of those triples' scores in one role, as rows of reals. */
ew_status fold_triples(call *c, const scoring *s, role into, int64_t first, int64_t count,
                       ew_rows out);

/* Writes those triples' entities in the role of the answer, likewise. */
ew_status gather_answers(call *c, const scoring *s, int64_t first, int64_t count, ew_rows out);

/* The rows of `count` entities from `first` on as reals: the table's own, or a copy in `room`. */
bool entities_need_room(const scoring *s);
ew_status entity_rows(call *c, const scoring *s, int64_t first, int64_t count, ew_rows room,
                      ew_rows *rows);

/* How many rows of `width` reals a tile has, of `count` in all. */
int64_t tile_rows(const call *c, const scoring *s, int64_t count, int64_t width);

/* A step on `count` triples from `first` on, without its rows. It is as wide as an entity. */
ew_distance_job distance_job(const scoring *s, ew_distance_step step, int64_t first, int64_t count);

/* out [count, entities] = the queries' scores against those rows. */
ew_matmul_job score_job(const scoring *s, ew_rows queries, int64_t count, ew_rows rows,
                        int64_t entities, ew_rows out);

#endif
