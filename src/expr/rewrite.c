#include "expr/rewrite.h"

#include <stdlib.h>

/* A product stays in an edge's registers if its inner size or its result is this small. Up to the
 * last size, gathering its operand is cheaper than gathering its result. */
enum { SMALL_DEPTH = 32, SMALL_RESULT = 8, TINY_DEPTH = 8 };
enum { MOST_PARTS = 64, MOST_STEPS = 16 };

static bool has_few_rows(const sparsity *s, int32_t domain)
{
    return domain == SRC   ? s->few_sources
           : domain == DST ? s->few_destinations
                           : domain >= INDEXED && s->few_indexed;
}

static term_id moved_to_nodes(terms *g, term_id old, term_id made, const void *user)
{
    const term *t = &g->at[made];
    (void)old;
    if (t->kind < TERM_MATMUL || (user && !has_few_rows(user, t->end)) || t->end <= EDGE)
        return made;
    term_id of[3];
    for (int i = 0; i < 3; i++)
        of[i] = g->at[t->of[i]].kind == TERM_GATHER ? g->at[t->of[i]].of[0] : t->of[i];
    return term_gather(g, term_like(g, made, of[0], of[1], of[2]), t->end);
}

/* A sum of all edges starts from their sums by node, if those are wanted anyway. */
static term_id total_of_sums(terms *g, term_id old, term_id made, const void *user)
{
    const int32_t *summed_by = user;
    const term *t = &g->at[old];
    if (t->kind != TERM_REDUCE || t->domain != SHARED || !summed_by[t->of[0]])
        return made;
    const term_id sums = term_reduce(g, EW_DO_SUM, g->at[made].of[0], 0, summed_by[t->of[0]]);
    return term_reduce(g, EW_DO_SUM, sums, 0, SHARED);
}

void terms_move_to_nodes(terms *g, term_list *roots, sparsity s)
{
    terms_rewrite(g, roots, moved_to_nodes, &s);
    bool *reached = terms_reached(g, roots);
    int32_t *summed_by = reached ? terms_notes(g, sizeof *summed_by) : NULL;
    for (const term *t = g->at + 1; summed_by && t < g->at + g->count; t++)
        if (reached[t - g->at] && t->kind == TERM_REDUCE && t->code == EW_DO_SUM &&
            has_few_rows(&s, t->domain))
            summed_by[t->of[0]] = t->domain;
    terms_rewrite(g, roots, total_of_sums, summed_by);
    free(reached);
    free(summed_by);
}

/* A node without edges must give a slope nothing to overflow on. */
static term_id moved_with_guard(terms *g, term_id old, term_id made, const void *user)
{
    if (g->at[old].kind != TERM_GATHER)
        return g->at[old].end == *(const int32_t *)user ? moved_to_nodes(g, old, made, NULL) : old;
    const term_id rows = g->at[old].of[0];
    const term_id values[] = {rows, term_degree(g, g->at[rows].domain)};
    return term_gather(g, parse_with(g, "where(b, a, 1)", "ab", values), g->at[rows].domain);
}

/* What x, which depends on one end, is at the nodes. */
static term_id at_nodes(terms *g, term_id x, int steps)
{
    const term *t = &g->at[x];
    if (t->kind == TERM_GATHER)
        return t->of[0];
    if (t->kind >= TERM_RESHAPE || t->kind == TERM_CAST)
        if (steps < MOST_STEPS)
            return term_like(g, x, at_nodes(g, t->of[0], steps + 1), 0, 0);
    term_list root = {1, {x}};
    terms_rewrite(g, &root, moved_with_guard, &t->end);
    return g->at[root.at[0]].of[0];
}

/* A product as a sum of operand @ weight, with each operand once. */
typedef struct product {
    const sparsity *sparsity;
    int count;
    term_id operands[MOST_PARTS], weights[MOST_PARTS];
} product;

static bool is_linear(const term *t)
{
    return t->kind == TERM_APPLY &&
           (t->code == EW_DO_ADD || t->code == EW_DO_SUB || t->code == EW_DO_NEG);
}

static bool is_last_cat(const term *t)
{
    return t->kind == TERM_CAT && t->first == t->shape.ndim - 1;
}

/* x, with the views at its top that leave the last axis alone moved into what they are views of. */
static term_id views_inside(terms *g, term_id x, int steps)
{
    const term *t = &g->at[x];
    const int32_t last = t->shape.ndim - 1;
    const bool is_view = t->kind == TERM_RESHAPE || (t->kind == TERM_SLICE && t->first != last);
    if (!is_view || t->end != MIXED || steps == MOST_STEPS / 2 || g->at[t->of[0]].shape.ndim == 0 ||
        term_length(g, t->of[0], -1) != t->shape.at[last])
        return x;
    const term_id whole = views_inside(g, t->of[0], steps + 1);
    const term *w = &g->at[whole];
    if (!is_linear(w) && !is_last_cat(w))
        return x;
    term_id parts[2] = {0};
    for (int i = 0; i < 2 && w->of[i]; i++) {
        row_shape shape = t->shape;
        shape.at[last] = term_length(g, w->of[i], -1);
        parts[i] = views_inside(g,
                                t->kind == TERM_SLICE ? term_like(g, x, w->of[i], 0, 0)
                                                      : term_reshape(g, w->of[i], shape),
                                steps + 1);
    }
    return is_linear(w) ? term_like(g, whole, parts[0], parts[1], 0)
                        : term_cat(g, parts[0], parts[1], last);
}

/* Whether splitting a product with x takes work from the edges. */
static bool is_movable(const terms *g, const sparsity *s, term_id x, int steps)
{
    const term *t = &g->at[x];
    if (t->end != MIXED || steps == MOST_STEPS / 2)
        return t->end == SHARED || has_few_rows(s, t->end);
    if (t->kind == TERM_CAST)
        return is_movable(g, s, t->of[0], steps + 1);
    if (!is_linear(t) && !is_last_cat(t))
        return false;
    const bool first = is_movable(g, s, t->of[0], steps + 1);
    const bool second = is_movable(g, s, t->of[1], steps + 1);
    return is_linear(t) ? first && second : first || second;
}

static void split(terms *g, product *p, term_id x, term_id weight, int room)
{
    const term *t = &g->at[x];
    if (room > 1 && t->end == MIXED && is_movable(g, p->sparsity, x, 0)) {
        const int32_t left = term_length(g, t->of[0], -1);
        const bool is_cat = t->kind == TERM_CAT;
        const term_id negated = term_apply(g, EW_DO_NEG, weight, 0, 0);
        const term_id first = is_cat ? term_slice(g, weight, 0, 0, left) : weight;
        const term_id rest = term_slice(g, weight, 0, is_cat ? left : 0, term_length(g, x, -1));
        split(g, p, t->of[0], t->code == EW_DO_NEG ? negated : first, room / 2);
        if (t->of[1])
            split(g, p, t->of[1], t->code == EW_DO_SUB ? negated : rest, room / 2);
        return;
    }
    int i = 0;
    while (i < p->count && p->operands[i] != x)
        i++;
    p->count += i == p->count;
    p->operands[i] = x;
    p->weights[i] = term_plus(g, p->weights[i], weight);
}

static term_id multiplied(terms *g, const sparsity *s, term_id x, term_id weight, ew_dtype dtype)
{
    const term *t = &g->at[x];
    const int32_t depth = term_length(g, weight, 0);
    const bool moves = depth > TINY_DEPTH && has_few_rows(s, t->end);
    const bool is_small =
        t->domain == EDGE && !moves
            ? depth <= SMALL_DEPTH ||
                  (term_length(g, weight, 1) <= SMALL_RESULT && depth <= EW_MAX_SUMMED)
            : depth <= TINY_DEPTH;
    if (is_small && t->shape.ndim < EW_MAX_DIMS)
        return parse_with(g, "sum(unsqueeze(a, -1) * b, -2)", "ab", (term_id[]){x, weight});
    term_id rows = moves ? at_nodes(g, x, 0) : x;
    rows = g->at[rows].dtype == dtype || !dtype ? rows : term_cast(g, rows, dtype);
    rows = term_matmul(g, rows, weight);
    return moves ? term_gather(g, rows, t->end) : rows;
}

static term_id split_product(terms *g, const sparsity *s, const term *t)
{
    product p = {.sparsity = s};
    if (term_length(g, t->of[1], 0) <= TINY_DEPTH)
        return multiplied(g, s, t->of[0], t->of[1], t->dtype);
    const term_id opened = views_inside(g, t->of[0], 0);
    split(g, &p, is_movable(g, s, opened, 0) ? opened : t->of[0], t->of[1], MOST_PARTS);
    term_id total = 0;
    for (int i = 0; i < p.count; i++)
        total = term_plus(g, total, multiplied(g, s, p.operands[i], p.weights[i], t->dtype));
    return total;
}

typedef struct weighting {
    term_id score;
    bool is_strict;
    int budget;
} weighting;

/* Writes x as the softmax of a score times what it returns, or returns 0. */
static term_id without_softmax(terms *g, term_id x, int32_t domain, weighting *w)
{
    const term *t = &g->at[x];
    if (t->kind == TERM_SOFTMAX && t->first == domain) {
        w->score = t->of[0];
        w->is_strict = t->second;
        return term_constant(g, 1, t->shape);
    }
    const bool is_view = t->kind >= TERM_RESHAPE;
    const bool scales = t->kind == TERM_APPLY && (t->code == EW_DO_MUL || t->code == EW_DO_DIV);
    for (int i = 0; (is_view || scales) && i <= (t->code == EW_DO_MUL) && --w->budget > 0; i++) {
        const term_id rest = without_softmax(g, t->of[i], domain, w);
        if (!rest)
            continue;
        w->score = is_view ? term_like(g, x, w->score, 0, 0) : w->score;
        return term_like(g, x, i ? t->of[0] : rest, i ? rest : t->of[1], 0);
    }
    return 0;
}

/* NaN at each node that has edges, all of which score -inf, and 0 elsewhere. */
static term_id nan_if_masked(terms *g, term_id score, int32_t domain)
{
    score = g->at[score].kind == TERM_EXPAND ? g->at[score].of[0] : score;
    const term_id values[] = {term_reduce(g, EW_DO_MASS, score, 0, domain), term_degree(g, domain)};
    return parse_with(g, "where((a == 0) * b, nan, 0)", "ab", values);
}

static term_id fused(terms *g, term_id old, term_id made, const void *user)
{
    const term *t = &g->at[made];
    (void)old;
    if (t->kind == TERM_MATMUL)
        return split_product(g, user, t);
    if (t->kind != TERM_REDUCE || t->code != EW_DO_SUM)
        return made;
    weighting w = {.budget = 4 * MOST_STEPS};
    const term_id rest = without_softmax(g, term_core(g, t->of[0], 0), t->domain, &w);
    if (!rest)
        return made;
    const term_id sums = term_reduce(g, EW_DO_ATTEND, rest, w.score, t->domain);
    return term_reshape(
        g, term_plus(g, sums, w.is_strict ? nan_if_masked(g, w.score, t->domain) : 0), t->shape);
}

/* The peak and the mass stay apart, since their sum would lose the mass beside a large peak. */
term_id softmax_weights(terms *g, term_id score, int32_t domain)
{
    const term_id mass = term_reduce(g, EW_DO_MASS, score, 0, domain);
    const term_id values[] = {
        score, term_gather(g, term_reduce(g, EW_DO_PEAK, score, 0, domain), domain),
        term_gather(g, parse_with(g, "1 / where(a == 0, 1, a)", "a", &mass), domain)};
    return parse_with(g, "exp(a - b) * c", "abc", values);
}

static term_id spelled_out(terms *g, term_id old, term_id made, const void *user)
{
    (void)old;
    (void)user;
    const term *t = &g->at[made];
    if (t->kind != TERM_SOFTMAX)
        return made;
    const term_id weights = softmax_weights(g, t->of[0], t->first);
    return t->second ? term_plus(g, weights,
                                 term_gather(g, nan_if_masked(g, t->of[0], t->first), t->first))
                     : weights;
}

void terms_normalise(terms *g, term_list *roots, sparsity s)
{
    const term_list before = *roots;
    terms_rewrite(g, roots, fused, &s);
    terms_rewrite(g, roots, spelled_out, NULL);
    for (int32_t i = 0; i < roots->count; i++)
        roots->at[i] = term_in_dtype(g, roots->at[i], result_dtype(g, before.at[i]));
}
