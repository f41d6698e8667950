/* Which terms are written to memory, and with which lanes the others are computed. */
#include "expr/plan.h"

#include <stdlib.h>

enum {
    LONGEST_CHAIN = 256,
    MOST_CANDIDATES = 40,
    /* Lanes repeat the work on rows of a few elements. From so much on it gets its own pass: before
     * wide rows, after their sums, and between the two, where a head's lanes do only its share. */
    NARROW = 32,
    WIDE = 64,
    WORK_BEFORE = 24,
    WORK_AFTER = 64,
    WORK_BETWEEN = 512,
    /* Lanes that cost so many times the work itself are worth a cut. */
    WASTE = 4,
};

void keep(cutter *c, term_id t, keeping reason)
{
    c->has_cut |= !c->kept[t];
    c->kept[t] = c->kept[t] ? c->kept[t] : (uint8_t)reason;
}

static void visit(region *r, term_id t)
{
    if (t && r->stamps[t] != r->stamp) {
        r->stamps[t] = r->stamp;
        r->at[r->count++] = t;
    }
}

/* With the kept terms and those of more than `widest` elements, but not what lies below them. */
static const region *region_of(cutter *c, const goal *target, int32_t widest)
{
    region *r = &c->region;
    r->stamp++;
    r->count = 0;
    visit(r, target->value);
    visit(r, target->score);
    for (int32_t i = 0; i < r->count; i++) {
        const term *t = &c->g->at[r->at[i]];
        if ((!c->kept[r->at[i]] || r->at[i] == target->opened) && t->width <= widest)
            for (int k = 0; k < 3; k++)
                visit(r, t->of[k]);
    }
    return r;
}

static bool is_costly(const term *t)
{
    return t->kind == TERM_APPLY &&
           ((t->code >= EW_DO_EXP && t->code <= EW_DO_ERF) || t->code == EW_DO_POW);
}

static int64_t work_of(const cutter *c, term_id id)
{
    const term *t = &c->g->at[id];
    if (c->kept[id] || (t->kind != TERM_APPLY && t->kind != TERM_SUM))
        return 0;
    return (int64_t)c->g->at[t->of[0]].width * (is_costly(t) ? 12 : t->code == EW_DO_DIV ? 6 : 1);
}

static term_id below_views(const cutter *c, term_id t)
{
    while (!c->kept[t] && (c->g->at[t].kind >= TERM_RESHAPE || c->g->at[t].kind == TERM_ROWS))
        t = c->g->at[t].of[0];
    return t;
}

/* Work on nodes is done again at each edge only if that reads and computes next to nothing more. */
static void keep_at_nodes(cutter *c, term_id t)
{
    const region *r = region_of(c, &(goal){.value = t}, INT32_MAX);
    const int64_t width = c->g->at[t].width;
    int64_t read = 0;
    int64_t work = 0;
    for (int32_t i = 0; i < r->count; i++) {
        const term *own = &c->g->at[r->at[i]];
        read += c->kept[r->at[i]] && own->domain != SHARED ? own->width : 0;
        work += own->domain != SHARED ? work_of(c, r->at[i]) : 0;
    }
    if (read > width + width / 4 + 8 || work > 3 * width + 64)
        keep(c, t, KEPT_FOR_SPEED);
}

static bool is_wide_sum(const cutter *c, const term *t)
{
    return t->kind == TERM_SUM && t->domain == EDGE && t->width <= NARROW &&
           c->g->at[t->of[0]].width >= WIDE;
}

/* Gives much work on narrow rows a pass of its own: it reads the sums of wide rows that it starts
 * from, and keeps its result if that is spread over wide ones. */
static void isolate(cutter *c, term_id t, bool is_spread)
{
    const region *r = region_of(c, &(goal){.value = t}, NARROW);
    int64_t work = 0;
    bool has_sums = false;
    for (int32_t i = 0; i < r->count; i++) {
        const term *own = &c->g->at[r->at[i]];
        const bool is_narrow = own->width <= NARROW && c->g->at[own->of[0]].width <= NARROW;
        work += is_narrow && own->domain == EDGE ? work_of(c, r->at[i]) : 0;
        has_sums |= !c->kept[r->at[i]] && is_wide_sum(c, own);
    }
    const int64_t worth = !is_spread ? WORK_AFTER
                          : has_sums ? WORK_BETWEEN
                                     : WORK_BEFORE + 4 * c->g->at[t].width;
    for (int32_t i = 0; i < r->count && work >= worth; i++)
        if (is_wide_sum(c, &c->g->at[r->at[i]]) || (i == 0 && is_spread))
            keep(c, r->at[i], KEPT_FOR_SPEED);
}

static void consider(cutter *c, term_id id, int32_t *chains)
{
    const term *t = &c->g->at[id];
    const term_id x = below_views(c, t->of[0]);
    const term *below = &c->g->at[x];
    if (t->kind == TERM_GATHER && !c->kept[x] && below->kind != TERM_CONSTANT)
        keep_at_nodes(c, x);
    const bool spreads = t->kind == TERM_EXPAND && t->width >= WIDE;
    const bool is_soft = t->code == EW_DO_PEAK || t->code == EW_DO_MASS;
    if ((spreads || (t->kind == TERM_REDUCE && !is_soft)) && !c->kept[x] && below->domain == EDGE &&
        below->width <= NARROW)
        isolate(c, x, spreads);
    if (t->kind == TERM_INPUT || t->kind == TERM_DEGREE || is_heavy(t) ||
        (t->kind == TERM_SUM && t->domain == SHARED))
        keep(c, id, KEPT_BY_NATURE);
    for (int k = 0; k < 3; k++)
        if (!c->kept[t->of[k]] && chains[t->of[k]] >= chains[id])
            chains[id] = chains[t->of[k]] + 1;
    if (chains[id] > LONGEST_CHAIN)
        keep(c, id, KEPT_FOR_SIZE);
}

void cuts_begin(cutter *c, terms *g, const term_list *roots)
{
    c->g = c->lowering.g = g;
    c->lowering.kept = c->kept;
    c->lowering.real = terms_real(g, roots);
    bool *reached = terms_reached(g, roots);
    int32_t *chains = reached ? terms_notes(g, sizeof *chains) : NULL;
    for (term_id t = 1; chains && t < g->count; t++)
        if (reached[t])
            consider(c, t, chains);
    for (int32_t i = 0; chains && i < roots->count; i++)
        if (g->at[roots->at[i]].domain == EDGE && g->at[roots->at[i]].width <= NARROW)
            isolate(c, roots->at[i], false);
    free(reached);
    free(chains);
}

typedef struct candidates {
    int count;
    lanes at[MOST_CANDIDATES];
} candidates;

static void propose(candidates *all, int32_t groups, int32_t columns)
{
    const lanes one = columns == 1 ? (lanes){1, groups} : (lanes){groups, columns};
    for (int i = 0; i < all->count; i++)
        if (all->at[i].groups == one.groups && all->at[i].columns == one.columns)
            return;
    if (groups && columns && all->count < MOST_CANDIDATES)
        all->at[all->count++] = one;
}

static void propose_for(candidates *all, const term *t, bool every_pair)
{
    const row_shape *s = &t->shape;
    for (int32_t axis = s->ndim - 1; axis >= 0 && t->width; axis--) {
        const int32_t run = s->at[axis] * inner_length(s, axis);
        propose(all, 1, run);
        propose(all, t->width / run, run);
        for (int32_t other = 0; every_pair && other < s->ndim; other++)
            propose(all, other == axis ? 1 : s->at[other], s->at[axis]);
    }
}

/* A narrow term from the middle of a region that is too large, or 0. */
static term_id waist_of(const cutter *c, const region *r, const goal *target)
{
    term_id best = 0;
    double least = 0;
    for (int32_t i = 0; i < r->count; i++) {
        const term *t = &c->g->at[r->at[i]];
        const bool computes = t->kind == TERM_APPLY || t->kind == TERM_SUM || t->kind == TERM_CAT;
        if (c->kept[r->at[i]] || (i == 0 && target->into == MIXED) || t->kind == TERM_CONSTANT)
            continue;
        const double off_centre = abs(2 * i - r->count) / (double)r->count;
        const double price =
            (t->width + 64) * (1 + 8 * off_centre * off_centre) * (computes ? 1 : 1e9);
        if (!best || price < least) {
            best = r->at[i];
            least = price;
        }
    }
    return best;
}

/* Returns a term to keep before trying again, or 0. */
static term_id choose_lanes(cutter *c, goal *target, keeping *reason)
{
    const region *r = region_of(c, target, INT32_MAX);
    const term *value = &c->g->at[target->value];
    candidates all = {0};
    propose(&all, 1, value->width);
    propose(&all, 1, 1);
    int64_t ideal = 0;
    for (int round = 0; round < 2; round++)
        for (int32_t i = 0; i < r->count; i++) {
            const term *t = &c->g->at[r->at[i]];
            propose_for(&all, t, round);
            ideal += round && t->kind < TERM_CAT ? t->width + 4 : 0;
        }
    term_id misfit = 0;
    target->cost = INT64_MAX;
    for (int i = 0; i < all.count; i++) {
        lower_cheapest(&c->lowering, target, all.at[i]);
        misfit = i ? misfit : c->lowering.misfit;
    }
    misfit = misfit == target->value && target->into == MIXED ? 0 : misfit;
    const term_kind kind = c->g->at[misfit].kind;
    *reason = misfit ? KEPT_FOR_SHAPE : KEPT_FOR_SIZE;
    if (target->cost < INT64_MAX)
        return target->cost > WASTE * ideal && (kind == TERM_SUM || kind == TERM_CAT) ? misfit : 0;
    const term_id cut = misfit ? misfit : waist_of(c, r, target);
    return cut ? cut
               : terms_fail(c->g, "a row of %s is rearranged in more than %d pieces",
                            term_shape_text(c->g, target->value).text, MAX_STEPS / 2);
}

void cuts_settle(cutter *c, goal *target)
{
    keeping reason = KEPT_NOT;
    for (term_id cut; (cut = choose_lanes(c, target, &reason));)
        keep(c, cut, reason);
    lower_goals(&c->lowering, target, 1, target->lanes, INT64_MAX);
}
