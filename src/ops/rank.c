/* Filtered ranks, from tiles of scores of queries by entities. */
#include "graph/graph.h"
#include "ops/scorer.h"

/* Answers are scored as the diagonals of products this large, so that their arithmetic is exactly
 * that of their rivals. */
enum { DIAGONAL = 64 };

typedef struct ranking {
    scoring s;
    role answer;
    int64_t queries, entities; /* in a tile */
    ew_rows folded, room, scores, truths;
    ew_rank_job job; /* for all queries */
} ranking;

static ew_status sort_known(call *c, int32_t *const *ids, int64_t count, ranking *r)
{
    const int64_t entities = r->s.entity.rows;
    const ew_graph_ops *ops = c->backend->graph;
    const ew_pairs by_relation = {ids[RELATION], ids[r->answer], count, r->s.relation.rows};
    ew_pairs by_anchor = {NULL, by_relation.columns, count, entities};
    int64_t *order = NULL;
    int32_t *relations = NULL;
    r->job.known =
        (ew_layout){.num_rows = entities, .num_edges = count, .columns = by_anchor.columns};
    TRY(call_allocate(c, NULL, entities + 1, sizeof(int64_t), (void *)&r->job.known.offsets));
    TRY(call_allocate(c, NULL, count, sizeof *relations, (void *)&relations));
    r->job.known_relations = relations;
    const memory_block *mark = c->scratch;
    TRY(call_allocate(c, NULL, count, sizeof *order, (void *)&order));
    TRY(sort_fully(c, &by_relation, entities, order));
    TRY(call_allocate(c, NULL, count, sizeof *by_anchor.rows, (void *)&by_anchor.rows));
    TRY(vector_gather(c, by_anchor.rows, ids[TAIL - r->answer], EW_I32, order, EW_I64, count));
    TRY(ops->mark_padding(&c->exec, &by_anchor, NULL));
    TRY(ops->sort_pairs(&c->exec, &by_anchor, order, true));
    TRY(vector_gather(c, relations, by_relation.rows, EW_I32, order, EW_I64, count));
    TRY(ops->find_offsets(&c->exec, &by_anchor, r->job.known.offsets));
    call_release_to(c, mark);
    return EW_OK;
}

static ew_status score_diagonals(call *c, const ranking *r, int64_t first, int64_t at, int64_t side,
                                 int64_t batches)
{
    const int64_t depth = r->s.depth;
    const ew_rows squares = {r->scores.data, DIAGONAL, r->s.real};
    ew_matmul_job job =
        score_job(&r->s, rows_at(r->folded, at, 0), side, rows_at(r->room, at, 0), side, squares);
    job.batches = batches;
    job.x.batch_stride = job.weight.batch_stride = side * depth;
    job.y.batch_stride = side * DIAGONAL;
    if (side * batches == 0)
        return EW_OK;
    TRY(c->backend->matmul(&c->exec, &job));
    const ew_device device = c->context->compute->info.device;
    return call_copy(
        c, ew_matrix(rows_at(r->truths, first + at, 0).data, device, r->s.real, batches, side),
        (ew_tensor){
            squares.data, device, r->s.real, 2, {batches, side}, {side * DIAGONAL, DIAGONAL + 1}});
}

static ew_status score_answers(call *c, const ranking *r)
{
    for (int64_t first = 0; first < r->s.count; first += r->queries) {
        const memory_block *mark = c->scratch;
        const int64_t count = smaller(r->queries, r->s.count - first);
        TRY(fold_triples(c, &r->s, r->answer, first, count, r->folded));
        TRY(gather_answers(c, &r->s, first, count, r->room));
        TRY(score_diagonals(c, r, first, 0, DIAGONAL, count / DIAGONAL));
        TRY(score_diagonals(c, r, first, count - count % DIAGONAL, count % DIAGONAL, 1));
        call_release_to(c, mark);
    }
    return EW_OK;
}

static ew_status count_rivals(call *c, const ranking *r, ew_rows rows, int64_t first_entity,
                              int64_t entities)
{
    for (int64_t first = 0; first < r->s.count; first += r->queries) {
        const memory_block *mark = c->scratch;
        ew_rank_job job = r->job;
        job.count = smaller(r->queries, r->s.count - first);
        job.first_entity = first_entity;
        job.entities = entities;
        job.scores = r->scores;
        job.truths = rows_at(r->truths, first, 0);
        job.anchors = r->s.ids[TAIL - r->answer] + first;
        job.relations = r->s.ids[RELATION] + first;
        job.answers = r->s.ids[r->answer] + first;
        job.optimistic += first;
        job.pessimistic += first;
        const ew_matmul_job product =
            score_job(&r->s, r->folded, job.count, rows, entities, r->scores);
        TRY(fold_triples(c, &r->s, r->answer, first, job.count, r->folded));
        TRY(c->backend->matmul(&c->exec, &product));
        TRY(c->backend->rank(&c->exec, &job));
        call_release_to(c, mark);
    }
    return EW_OK;
}

/* A tile of scores has twice the usual size, which makes fewer launches end half empty. */
static ew_status rank_all(call *c, ranking *r)
{
    const scoring *s = &r->s;
    r->entities = tile_rows(c, s, s->entity.rows, larger(s->depth, 1024));
    r->queries = tile_rows(c, s, s->count, larger(larger(s->depth, DIAGONAL), r->entities / 2));
    TRY(rows_allocate(c, s->real, r->queries, s->depth, &r->folded));
    TRY(rows_allocate(c, s->real, larger(r->queries, entities_need_room(s) ? r->entities : 0),
                      s->depth, &r->room));
    TRY(rows_allocate(c, s->real, r->queries, (larger(r->entities, DIAGONAL) + 3) / 4 * 4,
                      &r->scores));
    TRY(rows_allocate(c, s->real, s->count, 1, &r->truths));
    TRY(score_answers(c, r));
    for (int64_t first = 0; first < s->entity.rows; first += r->entities) {
        const int64_t entities = smaller(r->entities, s->entity.rows - first);
        ew_rows rows;
        TRY(entity_rows(c, s, first, entities, r->room, &rows));
        TRY(count_rivals(c, r, rows, first, entities));
    }
    return EW_OK;
}

static ew_status rank(call *c, const ew_triple_rank_args *given)
{
    ew_triple_rank_args a = EW_TRIPLE_RANK_ARGS_INIT;
    TRY(read_args(given, &a, SIZE_THROUGH(ew_triple_rank_args, allow_tf32)));
    ranking r = {0};
    int32_t *known[3] = {NULL};
    TRY(role_of_side(a.side, &r.answer));
    TRY(scoring_declare(c, &a.scorer, a.triples, NO_ROLE, &r.s));
    r.s.allow_tf32 = a.allow_tf32;
    r.s.answer = r.answer;
    TRY(a.known ? declare_triples(c, "known", a.known, false) : EW_OK);
    TRY(declare_indices(c, "optimistic", a.optimistic, r.s.count, "one for each triple", 0));
    TRY(declare_indices(c, "pessimistic", a.pessimistic, r.s.count, "one for each triple", 0));
    TRY(scoring_bind(c, a.triples, NO_ROLE, &r.s));
    TRY(a.known ? check_triples(c, &r.s, "known", a.known, NO_ROLE, known) : EW_OK);
    TRY(call_verdict(c));
    if (r.s.count == 0 || r.s.entity.rows == 0) {
        TRY(call_clear(c, a.optimistic));
        return call_clear(c, a.pessimistic);
    }
    if (a.known && a.known->shape[0] > 0)
        TRY(sort_known(c, known, a.known->shape[0], &r));
    TRY(call_allocate(c, NULL, r.s.count, sizeof(int64_t), (void *)&r.job.optimistic));
    TRY(call_allocate(c, NULL, r.s.count, sizeof(int64_t), (void *)&r.job.pessimistic));
    TRY(rank_all(c, &r));
    TRY(call_store(c, a.optimistic, r.job.optimistic, EW_I64));
    return call_store(c, a.pessimistic, r.job.pessimistic, EW_I64);
}

ew_status ew_triple_rank(ew_context *context, const ew_triple_rank_args *args)
{
    RETURN_CALL(context, "triple_rank", rank(&c, args));
}
