/* Finds the work that the results need, orders it, and packs goals into passes. */
#include "expr/plan.h"

#include "expr/rewrite.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_TASKS = 1 << 13, MOST_SPLITS = 12, MERGED_STATE_WORDS = 24, STORING_STATE_WORDS = 12 };

/* A goal, or a kept term that a kernel of its own computes. */
typedef struct task {
    goal goal;
    stage_kind kind;
    bool is_flipped, is_done;
    int32_t height; /* the most passes over the edges that wait for it in a row */
    int32_t num_reads;
    int32_t reads[EW_MAX_PORTS];
} task;

typedef struct planner {
    cutter cutter;
    terms *g;
    plan *plan;
    ew_dtype real;
    bool may_pad;
    int32_t num_tasks;
    int32_t homes[MAX_TERMS]; /* one more than the array of each kept term that is read */
    plan_array arrays[MOST_TASKS + 2 * MAX_ARRAYS];
    int32_t heights[MOST_TASKS + 2 * MAX_ARRAYS]; /* of the tasks that write each */
    int32_t writers[MOST_TASKS + 2 * MAX_ARRAYS]; /* that have not run */
    task tasks[MOST_TASKS];
} planner;

static ew_dtype stored_dtype(const planner *p, term_id id)
{
    const term *t = &p->g->at[id];
    if (t->kind == TERM_DEGREE)
        return EW_I64;
    const bool is_exact = t->kind == TERM_INPUT || t->kind == TERM_CAST || is_arg(t) ||
                          t->kind == TERM_MATMUL || t->kind == TERM_OUTER;
    return is_exact && t->dtype ? t->dtype : p->real;
}

static int32_t add_array(planner *p, term_id id, ew_dtype dtype)
{
    const term *t = &p->g->at[id];
    if (p->plan->num_arrays == sizeof p->arrays / sizeof *p->arrays)
        return terms_fail(p->g, "the expression needs more than %d arrays", MOST_TASKS);
    p->arrays[p->plan->num_arrays] =
        (plan_array){t->domain, dtype, t->shape, t->width, .reason = p->cutter.kept[id]};
    return p->plan->num_arrays++;
}

static void add_task(planner *p, stage_kind kind, goal target)
{
    if (p->num_tasks == MOST_TASKS)
        terms_fail(p->g, "the expression needs more than %d passes", MOST_TASKS);
    else if (p->g->at[target.value].width)
        p->tasks[p->num_tasks++] = (task){.goal = target, kind};
}

/* The parts of a concatenation go to their own columns, and a reduction straight to its place. */
static void add_goals(planner *p, goal target, int splits)
{
    const term *t = &p->g->at[target.value];
    const bool is_open = !p->cutter.kept[target.value] || target.value == target.opened;
    const bool is_stored = target.into == MIXED;
    const bool is_needless =
        t->kind == TERM_RESHAPE ||
        (t->kind == TERM_CAST &&
         (t->dtype == p->real || (is_stored && t->dtype == p->arrays[target.array].dtype)));
    if (is_open && is_needless && !target.score && splits < 4 * MOST_SPLITS) {
        target.value = t->of[0];
        add_goals(p, target, splits + 1);
    } else if (t->kind == TERM_REDUCE && is_stored && t->domain == target.rows &&
               is_arg(t) == (p->arrays[target.array].dtype == EW_I32)) {
        add_goals(p,
                  (goal){t->of[0], t->of[1], 0, t->code, p->g->at[t->of[0]].domain, t->domain,
                         target.array, .offset = target.offset},
                  splits);
    } else if (is_open && t->kind == TERM_CAT && outer_length(&t->shape, t->first) == 1 &&
               !target.score && splits < MOST_SPLITS) {
        for (int i = 0; i < 2; target.offset += p->g->at[t->of[i++]].width) {
            target.value = t->of[i];
            add_goals(p, target, splits + 1);
        }
    } else {
        add_task(p, STAGE_PASS, target);
    }
}

static void compute_into(planner *p, term_id id, int32_t array, bool is_home)
{
    const term *t = &p->g->at[id];
    const goal target = {id, 0, is_home ? id : 0, EW_DO_STORE, t->domain, MIXED, .array = array};
    if (is_home)
        p->homes[id] = array + 1;
    if (is_home && (t->kind == TERM_MATMUL || t->kind == TERM_OUTER || t->kind == TERM_DEGREE))
        add_task(p,
                 t->kind == TERM_MATMUL  ? STAGE_MATMUL
                 : t->kind == TERM_OUTER ? STAGE_OUTER
                                         : STAGE_DEGREE,
                 target);
    else
        add_goals(p, target, 0);
}

static int32_t home_of(planner *p, term_id id)
{
    const term *t = &p->g->at[id];
    if (t->kind == TERM_INPUT)
        return t->first;
    if (!p->homes[id])
        compute_into(p, id, add_array(p, id, stored_dtype(p, id)), true);
    return p->homes[id] - 1;
}

/* An operand as a product's kernel takes it: in memory, in its dtype, and with zeros for padding.
 */
static int32_t factor_of(planner *p, term_id x, ew_dtype dtype)
{
    term_id core = term_core(p->g, x, p->real);
    const term *t = &p->g->at[core];
    if (stored_dtype(p, core) != dtype ||
        (p->may_pad && t->domain == EDGE && t->kind == TERM_INPUT))
        core = term_cast(p->g, core, dtype);
    keep(&p->cutter, core, KEPT_FOR_PRODUCT);
    return home_of(p, core);
}

static void find_reads(planner *p, task *own)
{
    const term *t = &p->g->at[own->goal.value];
    if (own->kind == STAGE_PASS) {
        const lowering *l = &p->cutter.lowering;
        cuts_settle(&p->cutter, &own->goal);
        for (int32_t i = 0; i < l->num_ports && !p->g->stopped; i++)
            if (l->ports[i] > 0)
                own->reads[own->num_reads++] = home_of(p, l->ports[i]);
    }
    for (int i = 0; i < 2 && (own->kind == STAGE_MATMUL || own->kind == STAGE_OUTER); i++) {
        const term *x = &p->g->at[t->of[i]];
        own->is_flipped = own->kind == STAGE_MATMUL && i && x->kind == TERM_SWAP;
        own->reads[own->num_reads++] =
            factor_of(p, own->is_flipped ? x->of[0] : t->of[i], stored_dtype(p, own->goal.value));
    }
}

/* A cut changes what earlier goals read, so this goes on until there is none. */
static void find_tasks(planner *p, const term_list *roots)
{
    terms *g = p->g;
    do {
        p->cutter.has_cut = false;
        p->num_tasks = 0;
        p->plan->num_arrays = g->num_inputs + roots->count;
        memset(p->homes, 0, (size_t)g->count * sizeof *p->homes);
        for (int32_t i = 0; i < roots->count; i++) {
            const term_id core = term_core(g, roots->at[i], p->real);
            const int32_t array = g->num_inputs + i;
            compute_into(p, core, array,
                         p->cutter.kept[core] && !p->homes[core] &&
                             g->at[core].kind != TERM_INPUT &&
                             stored_dtype(p, core) == p->arrays[array].dtype);
        }
        for (int32_t i = 0; i < p->num_tasks && !g->stopped; i++)
            find_reads(p, &p->tasks[i]);
    } while (p->cutter.has_cut && !g->stopped);
}

static void find_heights(planner *p)
{
    for (bool changed = true; changed;) {
        changed = false;
        for (task *t = p->tasks; t < p->tasks + p->num_tasks; t++) {
            t->height = p->heights[t->goal.array];
            const int32_t above = t->height + (t->goal.rows == EDGE);
            for (int32_t i = 0; i < t->num_reads; i++) {
                changed |= p->heights[t->reads[i]] < above;
                p->heights[t->reads[i]] =
                    p->heights[t->reads[i]] < above ? above : p->heights[t->reads[i]];
            }
        }
    }
}

/* Work on nodes comes as soon as it can, and then what others wait for, so that as many goals as
 * possible can join each pass over the edges. Reductions into nodes lead, and stores join them. */
static int by_turn(const void *left, const void *right)
{
    const task *both[] = {left, right};
    int64_t keys[2][6];
    for (int i = 0; i < 2; i++) {
        const goal *own = &both[i]->goal;
        const int64_t key[] = {own->rows == EDGE,
                               -both[i]->height,
                               own->into == MIXED ? 2 : own->into != SRC && own->into != DST,
                               -own->cost,
                               own->array,
                               own->offset};
        memcpy(keys[i], key, sizeof key);
    }
    for (int k = 0; k < 6; k++)
        if (keys[0][k] != keys[1][k])
            return keys[0][k] < keys[1][k] ? -1 : 1;
    return 0;
}

/* The first from here on that has not run and can; or NULL. */
static task *next_ready(planner *p, task *t)
{
    for (; t < p->tasks + p->num_tasks; t++) {
        bool is_ready = !t->is_done;
        for (int32_t i = 0; is_ready && i < t->num_reads; i++)
            is_ready = p->writers[t->reads[i]] == 0;
        if (is_ready)
            return t;
    }
    return NULL;
}

/* Takes other goals into the pass while that makes none of them dearer. */
static void pack(planner *p, task *first)
{
    lowering *l = &p->cutter.lowering;
    goal goals[EW_MAX_PORTS] = {first->goal};
    const lanes shape = first->goal.lanes;
    int64_t cost = first->goal.cost;
    int count = 1;
    for (task *t = first; (t = next_ready(p, t + 1));) {
        if (t->kind != STAGE_PASS || t->goal.rows != goals->rows || count == EW_MAX_PORTS ||
            (t->goal.into != MIXED && t->goal.into != goals->into))
            continue;
        const int64_t budget = cost + t->goal.cost + t->goal.cost / 8 + 1;
        goals[count] = t->goal;
        goals[count].cost = budget;
        t->is_done =
            lower_cheapest(l, &goals[count], shape) &&
            lower_goals(l, goals, count + 1, shape, budget) &&
            l->state_words <= (t->goal.into == MIXED ? STORING_STATE_WORDS : MERGED_STATE_WORDS);
        cost = t->is_done ? l->cost : cost;
        count += t->is_done;
    }
    lower_goals(l, goals, count, shape, INT64_MAX);
    for (int i = 1; i < count; i++)
        p->writers[goals[i].array]--;
}

/* Chooses how the pass goes through its rows, and so where each domain's row comes from. */
static int32_t find_sites(const planner *p, stage *s, uint8_t *sites)
{
    const lowering *l = &p->cutter.lowering;
    bool is_used[DOMAINS] = {[DST] = p->may_pad && s->rows == EDGE};
    for (const ew_step *step = l->steps; step < l->steps + l->num_steps; step++)
        is_used[step->site] = true;
    if (s->by == MIXED && (is_used[SRC] || is_used[DST]))
        s->by = DST;
    int32_t count = 0;
    sites[SHARED] = EW_AT_SHARED;
    sites[EDGE] = EW_AT_EDGE;
    for (int32_t d = SRC; d < DOMAINS; d++) {
        const bool is_column = d <= DST && s->by == SRC + DST - d;
        sites[d] = (uint8_t)(d == s->by  ? EW_AT_ROW
                             : is_column ? EW_AT_COLUMN
                                         : EW_AT_LOOKUP + count);
        if (is_used[d] && d != s->by && !is_column)
            s->lookups[count++] = d;
    }
    return count;
}

static ew_status make_pass(planner *p, task *first, stage *s)
{
    static atomic_uint_fast64_t serials;
    lowering *l = &p->cutter.lowering;
    uint8_t sites[DOMAINS];
    pack(p, first);
    const int32_t lookups = find_sites(p, s, sites);
    lower_finish(l, sites, &s->program);
    s->program.num_lookups = lookups;
    s->program.serial = atomic_fetch_add(&serials, 1);
    s->num_arrays = l->num_ports;
    for (int32_t i = 0; i < l->num_ports; i++)
        s->arrays[i] = l->ports[i] < 0 ? -1 - l->ports[i] : home_of(p, l->ports[i]);
    for (const ew_step *step = l->steps; step < l->steps + l->num_steps; step++)
        s->stores |= (uint64_t)(step->op == EW_DO_STORE) << step->port;
    const size_t bytes = (size_t)l->num_steps * sizeof *l->steps;
    ew_step *steps = malloc(bytes);
    s->program.steps = steps ? memcpy(steps, l->steps, bytes) : NULL;
    return steps ? EW_OK : error_host_memory();
}

static ew_status make_stages(planner *p)
{
    plan *made = p->plan;
    find_heights(p);
    for (const task *t = p->tasks; t < p->tasks + p->num_tasks; t++)
        p->writers[t->goal.array]++;
    qsort(p->tasks, (size_t)p->num_tasks, sizeof *p->tasks, by_turn);
    made->stages = calloc((size_t)p->num_tasks + 1, sizeof *made->stages);
    free(made->arrays);
    made->arrays = calloc((size_t)made->num_arrays + 1, sizeof *made->arrays);
    if (!made->stages || !made->arrays)
        return error_host_memory();
    for (task *t; (t = next_ready(p, p->tasks));) {
        stage *s = &made->stages[made->num_stages++];
        *s = (stage){t->kind,
                     t->goal.rows,
                     t->goal.into,
                     1 + t->num_reads,
                     {t->goal.array, t->reads[0], t->reads[1]},
                     .is_flipped = t->is_flipped};
        const term *own = &p->g->at[t->goal.value];
        if (t->kind == STAGE_MATMUL || t->kind == STAGE_OUTER) {
            s->rows = p->g->at[own->of[0]].domain;
            s->depth = term_length(p->g, own->of[0], -1);
            s->width = term_length(p->g, t->goal.value, -1);
        }
        TRY(t->kind == STAGE_PASS ? make_pass(p, t, s) : EW_OK);
        t->is_done = true;
        p->writers[t->goal.array]--;
        for (int32_t i = 0; i < s->num_arrays; i++)
            p->arrays[s->arrays[i]].last_stage = made->num_stages - 1;
    }
    memcpy(made->arrays, p->arrays, (size_t)made->num_arrays * sizeof *made->arrays);
    return EW_OK;
}

static plan_array array_like(const term *t, ew_dtype dtype)
{
    return (plan_array){t->domain, dtype, t->shape, .width = t->width};
}

ew_status plan_shapes(terms *g, const term_list *roots, plan *made)
{
    const int32_t count = g->num_inputs + roots->count;
    *made = (plan){g->num_inputs, roots->count, count, .num_ties = g->num_ties};
    made->arrays = calloc((size_t)count + 1, sizeof *made->arrays);
    if (!made->arrays)
        return error_host_memory();
    memcpy(made->ties, g->ties, sizeof g->ties);
    for (int32_t i = 0; i < g->num_inputs; i++)
        made->arrays[i].domain = MIXED;
    for (const term *t = g->at + 1; t < g->at + g->count; t++) {
        made->uses_graph |= t->domain != SHARED && t->domain != NODE;
        if (t->kind == TERM_INPUT)
            made->arrays[t->first] = array_like(t, t->dtype);
    }
    for (int32_t i = 0; i < roots->count; i++) {
        made->arrays[g->num_inputs + i] =
            array_like(&g->at[roots->at[i]], result_dtype(g, roots->at[i]));
        if (g->at[roots->at[i]].shape.ndim == EW_MAX_DIMS)
            terms_fail(g, "a result's row has more than %d axes", EW_MAX_DIMS - 1);
    }
    return g->status;
}

ew_status plan_create(terms *g, const term_list *roots, bool may_pad, plan *made)
{
    TRY(plan_shapes(g, roots, made));
    planner *p = calloc(1, sizeof *p);
    if (!p)
        return error_host_memory();
    p->g = g;
    p->plan = made;
    p->real = terms_real(g, roots);
    p->may_pad = may_pad;
    memcpy(p->arrays, made->arrays, (size_t)made->num_arrays * sizeof *p->arrays);
    cuts_begin(&p->cutter, g, roots);
    find_tasks(p, roots);
    const ew_status status = g->status == EW_OK ? make_stages(p) : g->status;
    free(p);
    return status;
}

void plan_clear(plan *p)
{
    for (int32_t i = 0; i < p->num_stages; i++)
        free((void *)p->stages[i].program.steps);
    free(p->stages);
    free(p->arrays);
}
