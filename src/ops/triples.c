/* Scores of triples and their gradients. Against all entities, a query is folded into one row, and
 * its scores are a product with the table. */
#include "graph/graph.h"
#include "ops/scorer.h"
#include "ops/values.h"

/* A wanted gradient of a table, as rows of sums for each part. */
typedef struct table_gradient {
    const char *name;
    const ew_tensor *parts; /* or NULL */
    const table *of;
    ew_rows sums[EW_MAX_PARTS];
    bool is_started;
} table_gradient;

static ew_status declare_scores(call *c, const scoring *s, const char *name, const ew_tensor *t,
                                int use, bool all)
{
    return declare_shaped(c, name, t, use, all ? 2 : 1, (int64_t[]){s->count, s->entity.rows},
                          s->scorer->entity.parts);
}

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
    TRY(all ? scoring_bind(c, a.triples, answer, &s)
            : check_triples(c, &s, "triples", a.triples, answer, s.ids));
    TRY(call_verdict(c));
    if (tensor_elements(a.out) == 0)
        return EW_OK;
    return all ? score_all(c, &s, answer, a.out) : score(c, &s, a.out);
}

/* Adds row i of `slopes` to row ids[i] of the gradient, in the order of i. */
static ew_status scatter_slopes(call *c, const int32_t *ids, int64_t count, ew_rows slopes,
                                int64_t width, table_gradient *g)
{
    graph_listing listing;
    ew_pairs pairs;
    TRY(listing_open(c, &listing, false,
                     &(ew_layout){.num_rows = g->of->rows, .num_edges = count, .may_pad = true}));
    TRY(allocate_pairs(c, count, g->of->rows, &pairs));
    TRY(vector_copy(c, pairs.rows, EW_I32, ids, EW_I32, count));
    TRY(rows_fill(c, (ew_rows){pairs.columns, 1, EW_I32}, count, 1, 0));
    TRY(listing_finish(c, &listing, &pairs, ORDER_UNKNOWN));
    ew_reduce_job job = {.layout = &listing.layout,
                         .message = {.formula = EW_A, .dtype = slopes.dtype, .fold = 1},
                         .width = width / g->of->factor.part_count,
                         .accumulate = g->is_started};
    for (int part = 0; part < g->of->factor.part_count; part++) {
        job.message.a = (ew_term){rows_at(slopes, 0, part * job.width), EW_AT_EDGE, 1, NULL};
        job.out = g->sums[part];
        TRY(c->backend->reduce(&c->exec, &job));
    }
    g->is_started = true;
    return EW_OK;
}

/* The gradient through one role. Each score is weighed by `scale`; or, against all entities, the
 * rows of `folded` stand in the role `answer`. A tile has as many triples as the table has rows at
 * least, since each costs a pass over the table. */
static ew_status role_gradient(call *c, const scoring *s, role into, ew_rows scale, role answer,
                               ew_rows folded, table_gradient *g)
{
    const int64_t width = g->of->blocks * s->width;
    const int64_t least = c->exec.tuning.tile_rows ? 0 : smaller(g->of->rows, s->count);
    const int64_t tile = larger(tile_rows(c, s, s->count, width), least);
    for (int64_t first = 0; g->parts && first < s->count; first += tile) {
        const memory_block *mark = c->scratch;
        ew_triple_job job = triple_job(s, into, first, smaller(tile, s->count - first));
        job.fold = g->of->blocks;
        job.scale = rows_at(scale, first, 0);
        if (answer != NO_ROLE)
            job.factors[(answer + 3 - into) % 3] =
                (ew_factor){{rows_at(folded, first, 0)}, 1, NULL};
        TRY(rows_allocate(c, s->real, job.count, width, &job.out));
        TRY(c->backend->triples(&c->exec, &job));
        TRY(scatter_slopes(c, s->ids[into] + first, job.count, job.out, width, g));
        call_release_to(c, mark);
    }
    return EW_OK;
}

/* Through the product with the table: writes the entities' gradient, and that of the queries. */
static ew_status product_gradients(call *c, const scoring *s, role answer, ew_rows grad,
                                   table_gradient *g, ew_rows slopes)
{
    const bool widens = s->dtype != s->real;
    const int64_t tile = entities_need_room(s) ? tile_rows(c, s, s->entity.rows,
                                                           larger(s->depth, widens ? s->count : 0))
                                               : s->entity.rows;
    const int64_t part_width = s->depth / s->entity.factor.part_count;
    ew_rows room, folded, widened;
    TRY(rows_allocate(c, s->real, entities_need_room(s) ? tile : 0, s->depth, &room));
    TRY(rows_allocate(c, s->real, widens ? s->count : 0, tile, &widened));
    TRY(rows_allocate(c, s->real, g->parts ? s->count : 0, s->depth, &folded));
    TRY(g->parts ? fold_triples(c, s, answer, 0, s->count, folded) : EW_OK);
    for (int64_t e = 0; e < s->entity.rows; e += tile) {
        const memory_block *mark = c->scratch;
        ew_matmul_job job =
            score_job(s, widens ? widened : rows_at(grad, 0, e), s->count, room, s->depth, slopes);
        job.depth = smaller(tile, s->entity.rows - e);
        job.weight.transposed = false;
        job.accumulate = e > 0;
        TRY(widens ? rows_copy(c, widened, rows_at(grad, 0, e), s->count, job.depth) : EW_OK);
        TRY(entity_rows(c, s, e, job.depth, room, &job.weight.rows));
        TRY(c->backend->matmul(&c->exec, &job));
        job.accumulate = false;
        job.width = part_width;
        for (int part = 0; g->parts && part < s->entity.factor.part_count; part++) {
            job.y.rows = rows_at(folded, 0, part * part_width);
            job.weight.rows = rows_at(g->sums[part], e, 0);
            TRY(c->backend->weight_gradient(&c->exec, &job));
        }
        call_release_to(c, mark);
    }
    g->is_started = true;
    return EW_OK;
}

static ew_status gradients(call *c, const scoring *s, role answer, const ew_tensor *grad_out,
                           table_gradient *by_table)
{
    ew_rows grad;
    ew_rows slopes = {0};
    TRY(call_rows(c, grad_out, &grad));
    if (answer != NO_ROLE) {
        TRY(rows_allocate(c, s->real, s->count, s->depth, &slopes));
        TRY(product_gradients(c, s, answer, grad, &by_table[0], slopes));
        grad = (ew_rows){0};
    }
    for (role into = HEAD; into <= TAIL; into++)
        if (into != answer)
            TRY(role_gradient(c, s, into, grad, answer, slopes, &by_table[into == RELATION]));
    return EW_OK;
}

/* Calls `step` on each part of both gradients. */
static ew_status each_part(call *c, table_gradient *by_table,
                           ew_status (*step)(call *c, table_gradient *g, int part))
{
    for (table_gradient *g = by_table; g < by_table + 2; g++)
        for (int part = 0; g->parts && part < g->of->factor.part_count; part++)
            TRY(step(c, g, part));
    return EW_OK;
}

static ew_status declare_part(call *c, table_gradient *g, int part)
{
    const ew_tensor *of = g->of->given->parts;
    return declare_shaped(c, g->name, g->parts + part, USE_WRITE, of->ndim, of->shape, of);
}

static ew_status clear_part(call *c, table_gradient *g, int part)
{
    return call_clear(c, g->parts + part);
}

static ew_status begin_part(call *c, table_gradient *g, int part)
{
    return sums_begin(c, g->parts + part, &g->sums[part]);
}

static ew_status end_part(call *c, table_gradient *g, int part)
{
    return sums_end(c, g->parts + part, g->sums[part]);
}

static ew_status backward(call *c, const ew_triple_score_backward_args *given, bool all)
{
    ew_triple_score_backward_args a = EW_TRIPLE_SCORE_BACKWARD_ARGS_INIT;
    TRY(read_args(given, &a, SIZE_THROUGH(ew_triple_score_backward_args, allow_tf32)));
    role answer = NO_ROLE;
    scoring s;
    TRY(all ? role_of_side(a.side, &answer) : EW_OK);
    TRY(scoring_declare(c, &a.scorer, a.triples, answer, &s));
    s.allow_tf32 = a.allow_tf32;
    TRY(declare_scores(c, &s, "grad_out", a.grad_out, USE_READ, all));
    table_gradient by_table[] = {
        {.name = "grad_entity", .parts = a.grad_entity, .of = &s.entity},
        {.name = "grad_relation", .parts = a.grad_relation, .of = &s.relation}};
    TRY(each_part(c, by_table, declare_part));
    TRY(scoring_bind(c, a.triples, answer, &s));
    TRY(call_verdict(c));
    if (s.count == 0 || s.width == 0 || s.entity.rows == 0 || s.relation.rows == 0)
        return each_part(c, by_table, clear_part);
    TRY(each_part(c, by_table, begin_part));
    TRY(gradients(c, &s, answer, a.grad_out, by_table));
    return each_part(c, by_table, end_part);
}

ew_status ew_triple_score(ew_context *context, const ew_triple_score_args *args)
{
    RETURN_CALL(context, "triple_score", forward(&c, args, false));
}

ew_status ew_triple_score_all(ew_context *context, const ew_triple_score_args *args)
{
    RETURN_CALL(context, "triple_score_all", forward(&c, args, true));
}

ew_status ew_triple_score_backward(ew_context *context, const ew_triple_score_backward_args *args)
{
    RETURN_CALL(context, "triple_score_backward", backward(&c, args, false));
}

ew_status ew_triple_score_all_backward(ew_context *context,
                                       const ew_triple_score_backward_args *args)
{
    RETURN_CALL(context, "triple_score_all_backward", backward(&c, args, true));
}
