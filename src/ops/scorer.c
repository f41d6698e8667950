#include "ops/scorer.h"

#include "ops/values.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

enum { TILE_BYTES = 32 << 20 };

static const ew_score_term complex[] = {{0, 0, 0, 1}, {1, 0, 1, 1}, {0, 1, 1, 1}, {1, 1, 0, -1}};

#define PRESET(name, terms) {name, terms, sizeof(terms) / sizeof *(terms)}

ew_status ew_scorer_preset(ew_scorer *scorer, const char *name)
{
    static const ew_score_term distmult[] = {{0, 0, 0, 1}};
    static const ew_score_term simple[] = {{0, 0, 1, 1}, {1, 1, 0, 1}};
    static const ew_score_term autosf[] = {{0, 0, 0, 1}, {1, 1, 1, 1},  {2, 2, 2, 1},
                                           {3, 3, 3, 1}, {1, 2, 3, -1}, {3, 1, 1, -1}};
    static const ew_score_term transe[] = {{0, 0, 0, EW_TRANSE}};
    static const ew_score_term transe_l2[] = {{0, 0, 0, EW_TRANSE_L2}};
    static const ew_score_term rotate[] = {{0, 0, 0, EW_ROTATE}};
    static const struct {
        const char *name;
        const ew_score_term *terms;
        int64_t count;
    } presets[] = {PRESET("distmult", distmult), PRESET("complex", complex),
                   PRESET("simple", simple),     PRESET("autosf", autosf),
                   PRESET("transe", transe),     PRESET("transe_l2", transe_l2),
                   PRESET("rotate", rotate)};
    if (!scorer || !name)
        return error_prefix(error_null(scorer ? "name" : "scorer"), "scorer_preset");
    for (size_t i = 0; i < sizeof presets / sizeof *presets; i++)
        if (strcasecmp(name, presets[i].name) == 0) {
            scorer->terms = presets[i].terms;
            scorer->num_terms = presets[i].count;
            return EW_OK;
        }
    return FAIL(EW_ERROR_ARGUMENT,
                "scorer_preset: \"%.64s\" is none of distmult, complex, simple, autosf, transe, "
                "transe_l2 and rotate",
                name);
}

/* `like` is the first part of the entities, or NULL for that one. */
static ew_status declare_table(call *c, const char *name, const ew_table *given,
                               const ew_tensor *like, table *t)
{
    if (!given->parts)
        return error_null(name);
    if (given->count < 1 || given->count > EW_MAX_PARTS)
        return FAIL(EW_ERROR_ARGUMENT,
                    "%s comes in %" PRId64
                    " tensors, but must be one, or one for each of up to %d blocks",
                    name, given->count, EW_MAX_PARTS);
    const ew_tensor *first = given->parts;
    const bool whole = given->count == 1 && first->ndim != 2;
    TRY(declare_values(c, name, first, USE_READ, whole ? 3 : 2,
                       "[rows, blocks, D], or [rows, D] for each block", like));
    for (int64_t part = 1; part < given->count; part++)
        TRY(declare_shaped(c, name, first + part, USE_READ, 2, first->shape, first));
    const int64_t blocks = whole ? first->shape[1] : given->count;
    if (first->shape[0] > INT32_MAX || blocks > EW_MAX_BLOCKS)
        return FAIL(EW_ERROR_ARGUMENT,
                    "%s has shape %s, but may have at most %d rows and %d blocks", name,
                    shape_to_text(first->ndim, first->shape).text, INT32_MAX, EW_MAX_BLOCKS);
    *t = (table){given, first->shape[0], (int32_t)blocks,
                 .factor.part_count = (int32_t)given->count};
    return EW_OK;
}

static ew_status check_distance(scoring *s, int32_t model)
{
    s->turns = model == EW_ROTATE;
    s->measure = model == EW_TRANSE ? EW_L1 : EW_L2;
    if (s->scorer->num_terms > 1)
        return FAIL(EW_ERROR_ARGUMENT, "a distance model is one term, but there are %" PRId64,
                    s->scorer->num_terms);
    if (s->entity.blocks == 1 + s->turns && s->relation.blocks == 1)
        return EW_OK;
    return FAIL(EW_ERROR_ARGUMENT, "entity has %d blocks and relation %d, but %s", s->entity.blocks,
                s->relation.blocks,
                s->turns ? "RotatE takes real and imaginary parts, and one block of angles"
                         : "TransE takes one of each");
}

static ew_status check_terms(scoring *s)
{
    const ew_scorer *scorer = s->scorer;
    if (scorer->num_terms < 1 || scorer->num_terms > EW_MAX_TERMS)
        return FAIL(EW_ERROR_ARGUMENT, "there are %" PRId64 " terms, but must be 1 to %d",
                    scorer->num_terms, EW_MAX_TERMS);
    if (!scorer->terms)
        return error_null("terms");
    for (int i = 0; i < scorer->num_terms; i++) {
        const ew_score_term term = scorer->terms[i];
        const int32_t named[] = {term.head, term.relation, term.tail};
        for (int at = HEAD; at <= TAIL; at++) {
            const int32_t blocks = at == RELATION ? s->relation.blocks : s->entity.blocks;
            if (named[at] < 0 || named[at] >= blocks)
                return FAIL(EW_ERROR_INDEX, "terms[%d] has the %s block %d, but %s has %d blocks",
                            i, (const char *[]){"head", "relation", "tail"}[at], named[at],
                            at == RELATION ? "relation" : "entity", blocks);
        }
        if (term.sign >= EW_TRANSE && term.sign <= EW_ROTATE)
            return check_distance(s, term.sign);
        if (term.sign != 1 && term.sign != -1)
            return FAIL(EW_ERROR_ARGUMENT, "terms[%d] has the sign %d, but must have 1 or -1", i,
                        term.sign);
    }
    return EW_OK;
}

ew_status declare_triples(call *c, const char *name, const ew_tensor *triples, bool may_be_pairs)
{
    TRY(call_declare(c, name, triples, USE_READ));
    TRY(tensor_expect_integer(name, triples, 0));
    if (triples->ndim == 2 && (triples->shape[1] == 3 || (may_be_pairs && triples->shape[1] == 2)))
        return EW_OK;
    return FAIL(EW_ERROR_ARGUMENT, "%s has shape %s, but needs [count, 3]%s", name,
                shape_to_text(triples->ndim, triples->shape).text,
                may_be_pairs ? " or [count, 2]" : "");
}

static int64_t block_width(const table *t)
{
    return t->given->parts->shape[t->given->parts->ndim - 1];
}

ew_status scoring_declare(call *c, const ew_scorer *scorer, const ew_tensor *triples, role unread,
                          scoring *s)
{
    *s = (scoring){.scorer = scorer, .answer = unread == HEAD ? HEAD : TAIL};
    TRY(declare_table(c, "entity", &scorer->entity, NULL, &s->entity));
    TRY(declare_table(c, "relation", &scorer->relation, scorer->entity.parts, &s->relation));
    s->width = block_width(&s->entity);
    if (block_width(&s->relation) != s->width)
        return FAIL(EW_ERROR_ARGUMENT, "entity has blocks of %" PRId64 ", but relation of %" PRId64,
                    s->width, block_width(&s->relation));
    TRY(check_terms(s));
    TRY(check_sides(s->width, s->width));
    s->depth = s->entity.blocks * s->width;
    TRY(check_sides(s->depth, s->entity.rows));
    s->dtype = scorer->entity.parts->dtype;
    s->real = dtype_of_sums(s->dtype);
    TRY(declare_triples(c, "triples", triples, unread != NO_ROLE));
    s->count = triples->shape[0];
    return EW_OK;
}

ew_status declare_scores(call *c, const scoring *s, const char *name, const ew_tensor *t, int use,
                         bool all)
{
    return declare_shaped(c, name, t, use, all ? 2 : 1, (int64_t[]){s->count, s->entity.rows},
                          s->scorer->entity.parts);
}

ew_status check_triples(call *c, const scoring *s, const char *name, const ew_tensor *triples,
                        role unread, int32_t **ids)
{
    for (int at = HEAD; at <= TAIL; at++) {
        if (at == (int)unread)
            continue;
        const int column = at - (triples->shape[1] == 2 && unread == HEAD);
        ew_check_job job;
        ew_tensor view;
        TRY(call_view(c, triples, &view));
        TRY(call_check_job(c, name, triples, at == RELATION ? s->relation.rows : s->entity.rows,
                           at == RELATION ? "the number of relations" : "the number of entities",
                           &job));
        job.data = rows_at((ew_rows){view.data, view.strides[1], view.dtype}, column, 0).data;
        snprintf(job.names.column, sizeof job.names.column, ", %d", column);
        TRY(call_allocate(c, NULL, job.count, sizeof *ids[at], (void *)&ids[at]));
        TRY(c->backend->graph->check_indices(&c->exec, &job, ids[at]));
    }
    return EW_OK;
}

static ew_status bind_table(call *c, table *t)
{
    for (int part = 0; part < t->factor.part_count; part++)
        TRY(call_rows(c, t->given->parts + part, &t->factor.parts[part]));
    return EW_OK;
}

static ew_status turn_relations(call *c, scoring *s)
{
    ew_rows *rows = s->relation.factor.parts;
    ew_distance_job job = {EW_TURN, .count = s->relation.rows, .width = s->width};
    TRY(rows_allocate(c, s->real, job.count, 2 * s->width, &job.out));
    job.a = rows_at(job.out, 0, s->width);
    TRY(rows_copy(c, job.a, *rows, job.count, s->width));
    *rows = job.out;
    s->relation.blocks = 2;
    return c->backend->distances(&c->exec, &job);
}

ew_status scoring_bind(call *c, const ew_tensor *triples, role unread, scoring *s)
{
    TRY(bind_table(c, &s->entity));
    TRY(bind_table(c, &s->relation));
    TRY(s->turns ? turn_relations(c, s) : EW_OK);
    return check_triples(c, s, "triples", triples, unread, s->ids);
}

ew_status role_of_side(ew_side side, role *answer)
{
    *answer = side == EW_SIDE_HEAD ? HEAD : TAIL;
    if (side == EW_SIDE_HEAD || side == EW_SIDE_TAIL)
        return EW_OK;
    return FAIL(EW_ERROR_ARGUMENT, "side is %d, which is no ew_side", (int)side);
}

ew_triple_job triple_job(const scoring *s, role lead, int64_t first, int64_t count)
{
    static const ew_score_term to_tail[] = {{0, -1, 0, 1}, {-1, 0, 0, 1}};
    static const ew_score_term to_head[] = {{0, -1, 0, 1}, {0, 0, -1, -1}};
    const ew_score_term *terms = s->measure == EW_DOT ? s->scorer->terms
                                 : s->turns           ? complex
                                 : s->answer == TAIL  ? to_tail
                                                      : to_head;
    ew_triple_job job = {.term_count = s->measure == EW_DOT ? (int32_t)s->scorer->num_terms
                                       : s->turns           ? 4
                                                            : 2,
                         .dtype = s->dtype,
                         .count = count,
                         .width = s->width};
    for (int f = 0; f < 3; f++) {
        const int at = ((int)lead + f) % 3;
        job.factors[f] = at == RELATION ? s->relation.factor : s->entity.factor;
        job.factors[f].ids = s->ids[at] ? s->ids[at] + first : NULL;
        for (int i = 0; i < job.term_count; i++) {
            const ew_score_term *term = &terms[i];
            job.terms[i].blocks[f] = (int16_t)(at == HEAD   ? term->head
                                               : at == TAIL ? term->tail
                                                            : term->relation);
            job.terms[i].sign = (int16_t)term->sign;
        }
    }
    return job;
}

ew_status fold_triples(call *c, const scoring *s, role into, int64_t first, int64_t count,
                       ew_rows out)
{
    ew_triple_job job = triple_job(s, into, first, count);
    job.fold = s->entity.blocks;
    job.out = out;
    return s->width > 0 ? c->backend->triples(&c->exec, &job) : EW_OK;
}

/* By folding with terms that only copy. */
ew_status gather_answers(call *c, const scoring *s, int64_t first, int64_t count, ew_rows out)
{
    ew_triple_job job = triple_job(s, (role)((s->answer + 2) % 3), first, count);
    job.fold = job.term_count = s->entity.blocks;
    for (int block = 0; block < job.fold; block++)
        job.terms[block] = (ew_packed_term){{(int16_t)block, (int16_t)block, -1}, 1};
    job.out = out;
    return s->width > 0 ? c->backend->triples(&c->exec, &job) : EW_OK;
}

ew_distance_job distance_job(const scoring *s, ew_distance_step step, int64_t first, int64_t count)
{
    return (ew_distance_job){step, s->measure, count, s->depth,
                             .ids = {s->ids[RELATION] + first, s->ids[TAIL - s->answer] + first}};
}

bool entities_need_room(const scoring *s)
{
    return s->entity.factor.part_count > 1 || s->dtype != s->real;
}

ew_status entity_rows(call *c, const scoring *s, int64_t first, int64_t count, ew_rows room,
                      ew_rows *rows)
{
    const ew_factor *f = &s->entity.factor;
    const int64_t width = s->depth / f->part_count;
    *rows = entities_need_room(s) ? room : rows_at(f->parts[0], first, 0);
    for (int part = 0; entities_need_room(s) && part < f->part_count; part++)
        TRY(rows_copy(c, rows_at(room, 0, part * width), rows_at(f->parts[part], first, 0), count,
                      width));
    return EW_OK;
}

int64_t tile_rows(const call *c, const scoring *s, int64_t count, int64_t width)
{
    const int64_t usual = TILE_BYTES / (larger(width, 1) * (int64_t)ew_dtype_size(s->real));
    const int64_t rows = c->exec.tuning.tile_rows ? c->exec.tuning.tile_rows
                         : usual > 128            ? usual / 128 * 128
                                                  : usual;
    return larger(smaller(rows, count), 1);
}

ew_matmul_job score_job(const scoring *s, ew_rows queries, int64_t count, ew_rows rows,
                        int64_t entities, ew_rows out)
{
    return (ew_matmul_job){.segments = 1,
                           .batches = 1,
                           .count = count,
                           .depth = s->depth,
                           .width = entities,
                           .x.rows = queries,
                           .y.rows = out,
                           .weight = {.rows = rows, .transposed = true},
                           .allow_tf32 = s->allow_tf32,
                           .measure = s->measure};
}
