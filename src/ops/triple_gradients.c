/* The gradients of the scores of triples. A role's slopes are a row for each triple, which are then
 * added up by id. Against all entities or by a distance, the query's slopes come first, and stand
 * in for the answer. */
#include "graph/graph.h"
#include "ops/scorer.h"
#include "ops/values.h"

/* A product with the table is cut along the entities into up to so many parts of whole runs, until
 * their results have so many elements: enough to fill a GPU. */
enum { MOST_SPLITS = 16, SPLIT_RUN = 128, FILLING_ELEMENTS = 1 << 22 };

/* A wanted gradient of a table, as rows of sums for each part. */
typedef struct table_gradient {
    const char *name;
    const ew_tensor *parts; /* or NULL */
    const table *of;
    ew_rows sums[EW_MAX_PARTS];
    bool is_started;
} table_gradient;

/* Some triples, and what their roles' slopes follow from. */
typedef struct share {
    int64_t first, count;
    ew_rows scale;   /* of each score; or */
    ew_rows queries; /* their slopes */
    ew_rows answers; /* likewise, if those have ids */
} share;

/* Adds row i of `slopes` to row pairs->rows[i] of the gradient, in the order of i. */
static ew_status scatter_slopes(call *c, const ew_pairs *pairs, ew_rows slopes, table_gradient *g)
{
    graph_listing listing;
    TRY(listing_open(
        c, &listing, false,
        &(ew_layout){.num_rows = g->of->rows, .num_edges = pairs->count, .may_pad = true}));
    TRY(rows_fill(c, (ew_rows){pairs->columns, 1, EW_I32}, pairs->count, 1, 0));
    TRY(listing_finish(c, &listing, pairs, ORDER_UNKNOWN));
    ew_reduce_job job = {.layout = &listing.layout,
                         .message = {.formula = EW_A, .dtype = slopes.dtype, .fold = 1},
                         .width = slopes.stride / g->of->factor.part_count,
                         .accumulate = g->is_started};
    for (int part = 0; part < g->of->factor.part_count; part++) {
        job.message.a = (ew_term){rows_at(slopes, 0, part * job.width), EW_AT_EDGE, 1, NULL};
        job.out = g->sums[part];
        TRY(c->backend->reduce(&c->exec, &job));
    }
    g->is_started = true;
    return EW_OK;
}

static ew_status role_slopes(call *c, const scoring *s, const share *own, role into, ew_rows out)
{
    if (into == s->answer && own->answers.data)
        return rows_copy(c, out, own->answers, own->count, s->depth);
    ew_triple_job job = triple_job(s, into, own->first, own->count);
    job.fold = (into == RELATION ? s->relation : s->entity).blocks;
    job.scale = own->scale;
    job.out = out;
    if (own->queries.data)
        job.factors[(s->answer + 3 - into) % 3] = (ew_factor){{own->queries}, 1, NULL};
    return c->backend->triples(&c->exec, &job);
}

/* Heads and tails are sorted together. */
static ew_status add_share(call *c, const scoring *s, const share *own, table_gradient *g)
{
    const role roles[] = {g->of == &s->relation ? RELATION : (role)(TAIL - s->answer), s->answer};
    const int64_t count = g->of == &s->entity && s->ids[s->answer] ? 2 : 1;
    const memory_block *mark = c->scratch;
    ew_pairs pairs;
    ew_rows slopes;
    TRY(allocate_pairs(c, count * own->count, g->of->rows, &pairs));
    TRY(rows_allocate(c, s->real, pairs.count, g->of->blocks * s->width, &slopes));
    for (int i = 0; i < count; i++) {
        TRY(role_slopes(c, s, own, roles[i], rows_at(slopes, i * own->count, 0)));
        TRY(vector_copy(c, pairs.rows + i * own->count, EW_I32, s->ids[roles[i]] + own->first,
                        EW_I32, own->count));
    }
    TRY(scatter_slopes(c, &pairs, slopes, g));
    call_release_to(c, mark);
    return EW_OK;
}

static ew_status pair_slopes(call *c, const scoring *s, share *own)
{
    ew_distance_job job = distance_job(s, EW_PAIR_SLOPES, own->first, own->count);
    TRY(rows_allocate(c, s->real, own->count, s->depth, &job.a));
    TRY(rows_allocate(c, s->real, own->count, s->depth, &job.b));
    TRY(rows_allocate(c, s->real, own->count, 1, &job.scale));
    TRY(rows_copy(c, job.scale, own->scale, own->count, 1));
    TRY(fold_triples(c, s, TAIL, own->first, own->count, job.a));
    TRY(gather_answers(c, s, own->first, own->count, job.b));
    *own = (share){own->first, own->count, .queries = job.a, .answers = job.b};
    return c->backend->distances(&c->exec, &job);
}

/* A tile has as many triples as the table has rows at least, since each costs a pass over it. On a
 * GPU it is larger, since each also costs the launches of two sorts. */
static ew_status add_shares(call *c, const scoring *s, share all, table_gradient *by_table)
{
    const int64_t width = larger(s->depth, s->relation.blocks * s->width);
    const int64_t least = c->exec.tuning.tile_rows ? 0 : smaller(s->entity.rows, s->count);
    const int64_t tile =
        larger(tile_rows(c, s, s->count, c->backend->stream ? width / 2 : 2 * width), least);
    for (int64_t first = 0; first < s->count; first += tile) {
        const memory_block *mark = c->scratch;
        share own = {first, smaller(tile, s->count - first), rows_at(all.scale, first, 0),
                     .queries = rows_at(all.queries, first, 0)};
        TRY(s->measure != EW_DOT && own.scale.data ? pair_slopes(c, s, &own) : EW_OK);
        for (table_gradient *g = by_table; g < by_table + 2; g++)
            TRY(g->parts ? add_share(c, s, &own, g) : EW_OK);
        call_release_to(c, mark);
    }
    return EW_OK;
}

/* The queries against a tile of entities. */
typedef struct crossing {
    int64_t first, count; /* of those */
    ew_rows entities, grad, folded;
    int64_t splits;
    ew_rows slopes; /* [splits][queries][depth], which are added to */
} crossing;

static ew_status cross_products(call *c, const scoring *s, const crossing *x, table_gradient *g)
{
    const int64_t part_width = s->depth / s->entity.factor.part_count;
    ew_matmul_job job = score_job(s, x->grad, s->count, x->entities, s->depth, x->slopes);
    job.weight.transposed = false;
    job.depth = x->count;
    ew_matmul_job split = job;
    split.batches = x->count % SPLIT_RUN ? 1 : x->splits;
    split.depth = split.x.batch_stride = x->count / split.batches;
    split.weight.batch_stride = split.depth * x->entities.stride;
    split.y.batch_stride = s->count * s->depth;
    split.accumulate = true;
    TRY(c->backend->matmul(&c->exec, &split));
    job.width = part_width;
    for (int part = 0; g->parts && part < s->entity.factor.part_count; part++) {
        job.y.rows = rows_at(x->folded, 0, part * part_width);
        job.weight.rows = rows_at(g->sums[part], x->first, 0);
        TRY(c->backend->weight_gradient(&c->exec, &job));
    }
    return EW_OK;
}

static ew_status cross_distances(call *c, const scoring *s, const crossing *x, table_gradient *g)
{
    const int64_t part_width = s->depth / s->entity.factor.part_count;
    ew_distance_job weigh = distance_job(s, EW_WEIGH, 0, s->count);
    weigh.width = x->count;
    weigh.a = x->grad;
    TRY(rows_allocate(c, s->real, s->count, x->count, &weigh.out));
    const ew_matmul_job scores =
        score_job(s, x->folded, s->count, x->entities, x->count, weigh.out);
    if (s->measure == EW_L2) {
        weigh.b = weigh.out;
        TRY(c->backend->matmul(&c->exec, &scores));
    }
    TRY(c->backend->distances(&c->exec, &weigh));
    ew_distance_job job = {EW_ALL_SLOPES, s->measure, s->count,          s->depth,
                           x->count,      x->folded,  x->entities,       weigh.out,
                           x->slopes,     1,          .accumulate = true};
    TRY(c->backend->distances(&c->exec, &job));
    for (int part = 0; g->parts && part < s->entity.factor.part_count; part++) {
        job = (ew_distance_job){EW_ALL_SLOPES,
                                s->measure,
                                x->count,
                                part_width,
                                s->count,
                                rows_at(x->entities, 0, part * part_width),
                                rows_at(x->folded, 0, part * part_width),
                                {weigh.out.data, 1, s->real},
                                rows_at(g->sums[part], x->first, 0),
                                .scale_step = weigh.out.stride};
        TRY(c->backend->distances(&c->exec, &job));
    }
    return EW_OK;
}

static ew_status add_up_splits(call *c, const scoring *s, const crossing *x, ew_rows *slopes)
{
    ew_layout flat;
    const ew_rows parts = {x->slopes.data, s->count * s->depth, s->real};
    ew_reduce_job job = {
        &flat, {EW_A, s->real, {parts, EW_AT_EDGE, 1, NULL}, .fold = 1}, .width = parts.stride};
    *slopes = x->slopes;
    if (x->splits == 1)
        return EW_OK;
    TRY(rows_allocate(c, s->real, s->count, s->depth, slopes));
    TRY(flat_layout(c, x->splits, &flat));
    job.out = (ew_rows){slopes->data, job.width, s->real};
    return c->backend->reduce(&c->exec, &job);
}

/* Writes the entities' gradient as answers, and the queries' slopes. A GPU gets rows of the
 * gradient that it can load in vectors, and the odd entities last. */
static ew_status cross_all(call *c, const scoring *s, ew_rows grad, table_gradient *g,
                           ew_rows *slopes)
{
    const bool splits = c->backend->stream && s->measure == EW_DOT;
    const bool copies = s->dtype != s->real || (splits && grad.stride % 4);
    const bool by_query = copies || s->measure != EW_DOT;
    const int64_t tile =
        by_query || entities_need_room(s)
            ? tile_rows(c, s, s->entity.rows, larger(s->depth, by_query * s->count / 2))
            : s->entity.rows;
    crossing x = {.splits = 1};
    while (splits && x.splits < MOST_SPLITS && x.splits * SPLIT_RUN <= tile &&
           x.splits * s->count * s->depth < FILLING_ELEMENTS)
        x.splits *= 2;
    ew_rows room, copy;
    TRY(rows_allocate(c, s->real, entities_need_room(s) ? tile : 0, s->depth, &room));
    TRY(rows_allocate(c, s->real, copies ? s->count : 0, (tile + 3) / 4 * 4, &copy));
    TRY(rows_allocate(c, s->real, s->count, s->depth, &x.folded));
    TRY(rows_allocate(c, s->real, x.splits * s->count, s->depth, &x.slopes));
    TRY(rows_fill(c, x.slopes, x.splits * s->count, s->depth, 0));
    TRY(fold_triples(c, s, s->answer, 0, s->count, x.folded));
    for (; x.first < s->entity.rows; x.first += x.count) {
        const memory_block *mark = c->scratch;
        x.count = smaller(tile, s->entity.rows - x.first);
        x.count -= splits && x.count > SPLIT_RUN ? x.count % SPLIT_RUN : 0;
        x.grad = copies ? copy : rows_at(grad, 0, x.first);
        TRY(copies ? rows_copy(c, copy, rows_at(grad, 0, x.first), s->count, x.count) : EW_OK);
        TRY(entity_rows(c, s, x.first, x.count, room, &x.entities));
        TRY((s->measure == EW_DOT ? cross_products : cross_distances)(c, s, &x, g));
        call_release_to(c, mark);
    }
    g->is_started = true;
    return add_up_splits(c, s, &x, slopes);
}

static ew_status gradients(call *c, const scoring *s, bool all, const ew_tensor *grad_out,
                           table_gradient *by_table)
{
    ew_rows grad;
    share whole = {0};
    TRY(call_rows(c, grad_out, &grad));
    TRY(all ? cross_all(c, s, grad, by_table, &whole.queries) : EW_OK);
    whole.scale = all ? whole.scale : grad;
    table_gradient *turned = &by_table[1];
    if (!s->turns || !turned->parts)
        return add_shares(c, s, whole, by_table);
    /* An angle's slope is its cosine times its sine's slope, less its sine times its cosine's. */
    ew_triple_job job = {.factors = {[1] = s->relation.factor, [2] = {.part_count = 1}},
                         .terms = {{{0, 0, 1}, 1}, {{0, 1, 0}, -1}},
                         .term_count = 2,
                         .fold = 1,
                         .dtype = s->real,
                         .count = s->relation.rows,
                         .width = s->width,
                         .out = turned->sums[0]};
    TRY(rows_allocate(c, s->real, job.count, 2 * s->width, job.factors[2].parts));
    turned->sums[0] = job.factors[2].parts[0];
    TRY(add_shares(c, s, whole, by_table));
    turned->sums[0] = job.out;
    return c->backend->triples(&c->exec, &job);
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
    TRY(gradients(c, &s, all, a.grad_out, by_table));
    return each_part(c, by_table, end_part);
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
