/* Scores of triples. Against all entities, a query is folded into one row, and its scores are a
 * product with the table. */
#include "ops/scorer.h"

/* Binds the table of one role or, where that would copy much more, just the triples' rows. */
static ew_status bind_factor(call *c, const table *t, int64_t count, ew_factor *f)
{
    const ew_tensor *parts = t->given->parts;
    bool picks = false;
    for (int part = 0; part < f->part_count; part++)
        picks |= packing_is_wasteful(parts + part, count);
    for (int part = 0; part < f->part_count; part++) {
        ew_rows *rows = &f->parts[part];
        TRY(picks ? rows_allocate(c, parts->dtype, count, tensor_width(parts), rows)
                  : call_rows(c, parts + part, rows));
        TRY(picks ? rows_pick(c, parts + part, f->ids, count, *rows) : EW_OK);
    }
    f->ids = picks ? NULL : f->ids;
    return EW_OK;
}

static ew_status score(call *c, const scoring *s, const ew_tensor *out)
{
    ew_triple_job job = triple_job(s, HEAD, 0, s->count);
    for (role at = HEAD; at <= TAIL; at++)
        TRY(bind_factor(c, at == RELATION ? &s->relation : &s->entity, s->count, &job.factors[at]));
    TRY(call_rows(c, out, &job.out));
    return c->backend->triples(&c->exec, &job);
}

static ew_status score_distances(call *c, const scoring *s, const ew_tensor *out)
{
    const int64_t tile = tile_rows(c, s, s->count, 4 * s->depth);
    ew_rows queries, answers, scores;
    TRY(rows_allocate(c, s->real, tile, s->depth, &queries));
    TRY(rows_allocate(c, s->real, tile, s->depth, &answers));
    TRY(rows_allocate(c, s->real, s->count, 1, &scores));
    for (int64_t first = 0; first < s->count; first += tile) {
        ew_distance_job job = distance_job(s, EW_PAIR, first, smaller(tile, s->count - first));
        job.a = queries;
        job.b = answers;
        job.out = rows_at(scores, first, 0);
        TRY(fold_triples(c, s, TAIL, first, job.count, queries));
        TRY(gather_answers(c, s, first, job.count, answers));
        TRY(c->backend->distances(&c->exec, &job));
    }
    return call_store(c, out, scores.data, s->real);
}

static ew_status score_all(call *c, const scoring *s, role answer, const ew_tensor *out)
{
    const bool rounds = s->dtype != s->real;
    const int64_t entities =
        entities_need_room(s) ? tile_rows(c, s, s->entity.rows, s->depth) : s->entity.rows;
    const int64_t queries =
        tile_rows(c, s, s->count, rounds ? larger(entities, s->depth) : s->depth);
    ew_rows room, folded, scores, to;
    TRY(rows_allocate(c, s->real, entities_need_room(s) ? entities : 0, s->depth, &room));
    TRY(rows_allocate(c, s->real, queries, s->depth, &folded));
    TRY(rows_allocate(c, s->real, rounds ? queries : 0, entities, &scores));
    TRY(call_rows(c, out, &to));
    for (int64_t e = 0; e < s->entity.rows; e += entities) {
        const int64_t across = smaller(entities, s->entity.rows - e);
        ew_rows rows;
        TRY(entity_rows(c, s, e, across, room, &rows));
        for (int64_t q = 0; q < s->count; q += queries) {
            const memory_block *mark = c->scratch;
            const int64_t down = smaller(queries, s->count - q);
            const ew_matmul_job job =
                score_job(s, folded, down, rows, across, rounds ? scores : rows_at(to, q, e));
            TRY(fold_triples(c, s, answer, q, down, folded));
            TRY(c->backend->matmul(&c->exec, &job));
            ew_distance_job of_bad_ids = distance_job(s, EW_WEIGH, q, down);
            of_bad_ids.a = of_bad_ids.out = job.y.rows;
            of_bad_ids.width = across;
            if (s->measure != EW_DOT && call_defers_checks(c))
                TRY(c->backend->distances(&c->exec, &of_bad_ids));
            TRY(rounds ? rows_copy(c, rows_at(to, q, e), scores, down, across) : EW_OK);
            call_release_to(c, mark);
        }
    }
    return EW_OK;
}

static ew_status forward(call *c, const ew_triple_score_args *given, bool all)
{
    ew_triple_score_args a = EW_TRIPLE_SCORE_ARGS_INIT;
    TRY(read_args(given, &a, SIZE_THROUGH(ew_triple_score_args, allow_tf32)));
    role answer = NO_ROLE;
    scoring s;
    TRY(all ? role_of_side(a.side, &answer) : EW_OK);
    TRY(scoring_declare(c, &a.scorer, a.triples, answer, &s));
    s.allow_tf32 = a.allow_tf32;
    TRY(declare_scores(c, &s, "out", a.out, USE_WRITE, all));
    TRY(all || s.measure != EW_DOT ? scoring_bind(c, a.triples, answer, &s)
                                   : check_triples(c, &s, "triples", a.triples, answer, s.ids));
    TRY(call_verdict(c));
    if (tensor_elements(a.out) == 0)
        return EW_OK;
    if (all)
        return score_all(c, &s, answer, a.out);
    return s.measure == EW_DOT ? score(c, &s, a.out) : score_distances(c, &s, a.out);
}

ew_status ew_triple_score(ew_context *context, const ew_triple_score_args *args)
{
    RETURN_CALL(context, "triple_score", forward(&c, args, false));
}

ew_status ew_triple_score_all(ew_context *context, const ew_triple_score_args *args)
{
    RETURN_CALL(context, "triple_score_all", forward(&c, args, true));
}
