/* A step holds those elements of a term that an ew_access names. Lowering asks a term for them, and
 * it asks its operands, so a rearrangement costs no step. It fails where the elements that an
 * operand would have to give are no such access. */
#include "expr/lower.h"

#include <math.h>
#include <string.h>

enum { MOST_UNROLLED = 64, NO_STEP = -1 };

/* An axis of a row, and how far a step along it goes in an operand's. */
typedef struct axis_map {
    int32_t length, stride;
} axis_map;

static int32_t give_up(lowering *l, term_id misfit)
{
    l->misfit = l->failed ? l->misfit : misfit;
    l->failed = true;
    return 0;
}

/* Its place in the table, where `attempt` tells whether it is there. */
static memo *find_memo(lowering *l, const void *key)
{
    size_t at = hash_of(key, sizeof l->memos->key) % MEMO_ROOM;
    while (l->memos[at].attempt == l->attempt &&
           memcmp(l->memos[at].key, key, sizeof l->memos->key) != 0)
        at = (at + 1) % MEMO_ROOM;
    return &l->memos[at];
}

static int32_t remember(lowering *l, const void *key, int32_t step)
{
    if (++l->num_memos > MEMO_ROOM * 3 / 4)
        return give_up(l, 0);
    memo *m = find_memo(l, key);
    *m = (memo){l->attempt, step, {0}};
    memcpy(m->key, key, sizeof m->key);
    return step;
}

/* Lanes that hold the same value still compute it, once for each vector. */
static int64_t cost_of(const lowering *l, const ew_step *s)
{
    const int64_t all = (int64_t)l->lanes.groups * l->lanes.columns;
    if (s->op == EW_DO_CONSTANT)
        return 0;
    if (s->op == EW_DO_GROUP_SUM || s->op == EW_DO_ROW_SUM)
        return 2 * (all + 4);
    const int vector = l->lanes.columns % 4 == 0 ? 4 : 2 - l->lanes.columns % 2;
    const int64_t own = 4 + (s->varies & EW_BY_COLUMN ? all : all / vector);
    return s->at.column_step > 1 && s->site != SHARED ? 4 * own : own;
}

static int32_t emit(lowering *l, ew_step s)
{
    _Static_assert(sizeof s == 40 && offsetof(ew_step, reserved) == 24, "the key below");
    if (l->failed)
        return 0;
    s.varies |= (s.at.group_step ? EW_BY_GROUP : 0) | (s.at.column_step ? EW_BY_COLUMN : 0);
    char key[sizeof l->memos->key];
    memcpy(key, &s, 24);
    memcpy(key + 24, &s.value, sizeof s.value);
    const memo *known = find_memo(l, key);
    if (known->attempt == l->attempt)
        return known->step;
    l->cost += cost_of(l, &s);
    if (l->num_steps == MAX_STEPS || l->cost >= l->budget)
        return give_up(l, 0);
    l->steps[l->num_steps] = s;
    return remember(l, key, l->num_steps++);
}

static int32_t constant(lowering *l, double value)
{
    return emit(l, (ew_step){EW_DO_CONSTANT, .of = {NO_STEP, NO_STEP, NO_STEP}, .value = value});
}

static bool is_constant(const lowering *l, int32_t step, double value)
{
    return l->steps[step].op == EW_DO_CONSTANT && l->steps[step].value == value;
}

static int32_t operate(lowering *l, ew_opcode op, int32_t a, int32_t b, int32_t c)
{
    if (l->failed)
        return 0;
    for (int turn = 0; turn < 2 && (op == EW_DO_ADD || op == EW_DO_MUL); turn++) {
        if (is_constant(l, turn ? a : b, op == EW_DO_MUL))
            return turn ? b : a;
    }
    for (int turn = 0; turn < 2 && op == EW_DO_ADD; turn++) {
        const ew_step *product = &l->steps[turn ? a : b];
        if (product->op == EW_DO_MUL &&
            product->varies == (l->steps[a].varies | l->steps[b].varies))
            return operate(l, EW_DO_FMA, product->of[0], product->of[1], turn ? b : a);
    }
    ew_step s = {(uint8_t)op, .of = {(int16_t)a, (int16_t)b, (int16_t)c}};
    for (int i = 0; i < 3 && s.of[i] != NO_STEP; i++)
        s.varies |= l->steps[s.of[i]].varies;
    s.varies &= op == EW_DO_ROW_SUM ? 0 : op == EW_DO_GROUP_SUM ? EW_BY_GROUP : 0xff;
    return emit(l, s);
}

static int32_t binary(lowering *l, ew_opcode op, int32_t a, int32_t b)
{
    return operate(l, op, a, b, NO_STEP);
}

static uint8_t port_of(lowering *l, int32_t what)
{
    int32_t port = 0;
    while (port < l->num_ports && l->ports[port] != what)
        port++;
    if (port == EW_MAX_PORTS)
        return (uint8_t)give_up(l, 0);
    l->ports[port] = what;
    l->num_ports += port == l->num_ports;
    return (uint8_t)port;
}

static int32_t source(lowering *l, ew_opcode op, term_id t, ew_access at, int32_t site)
{
    const size_t most = sizeof l->indices / sizeof *l->indices;
    size_t i = 0;
    while (site >= INDEXED && i < most && l->indices[i] && l->indices[i] != site)
        i++;
    if (i == most)
        return give_up(l, 0);
    l->indices[i] = site >= INDEXED ? site : l->indices[i];
    return emit(l, (ew_step){(uint8_t)op, .port = port_of(l, t), (uint8_t)site,
                             .of = {NO_STEP, NO_STEP, NO_STEP}, .at = at});
}

/* The same elements in an operand, if no lane carries from one axis into the next. `span` gets the
 * first and the last of their places on the last axis. */
static bool follow(const lowering *l, const axis_map *axes, int count, ew_access *at, int64_t *span)
{
    ew_access rest = *at;
    *at = (ew_access){0};
    for (int i = count - 1; i >= 0; i--) {
        const int32_t n = axes[i].length;
        const ew_access digit = {rest.first % n, rest.group_step % n, rest.column_step % n};
        const int64_t last = digit.first + (int64_t)digit.group_step * (l->lanes.groups - 1) +
                             (int64_t)digit.column_step * (l->lanes.columns - 1);
        if (last >= n)
            return false;
        if (span && i == count - 1) {
            span[0] = digit.first;
            span[1] = last;
        }
        at->first += digit.first * axes[i].stride;
        at->group_step += digit.group_step * axes[i].stride;
        at->column_step += digit.column_step * axes[i].stride;
        rest = (ew_access){rest.first / n, rest.group_step / n, rest.column_step / n};
    }
    return true;
}

/* For an expansion, a slice, a swap, or the first element of a sum. */
static bool follow_view(const lowering *l, const term *t, ew_access *at)
{
    const row_shape *from = &l->g->at[t->of[0]].shape;
    axis_map axes[EW_MAX_DIMS];
    int count = 0;
    for (int32_t axis = 0; axis < t->shape.ndim; axis++) {
        const bool swaps = t->kind == TERM_SWAP && (axis == t->first || axis == t->second);
        const int32_t own = swaps ? t->first + t->second - axis : axis;
        const axis_map a = {t->shape.at[axis], from->at[own] > 1 ? inner_length(from, own) : 0};
        if (count && axes[count - 1].stride == a.stride * a.length)
            axes[count - 1] = (axis_map){axes[count - 1].length * a.length, a.stride};
        else if (a.length > 1)
            axes[count++] = a;
    }
    const bool fits = follow(l, axes, count, at, NULL);
    at->first += t->kind == TERM_SLICE ? t->second * inner_length(from, t->first) : 0;
    return fits;
}

static int32_t lower(lowering *l, term_id id, ew_access at, int32_t site);

static int32_t lower_cat(lowering *l, term_id id, ew_access at, int32_t site)
{
    const term *t = &l->g->at[id];
    const int32_t outer = outer_length(&t->shape, t->first);
    const int32_t left = l->g->at[t->of[0]].width / outer;
    const int32_t run = t->width / outer;
    const bool is_right = at.first % run >= left;
    const axis_map axes[] = {{outer, is_right ? run - left : left}, {run, 1}};
    int64_t span[2] = {0};
    if (!follow(l, axes, 2, &at, span) || (!is_right && span[1] >= left))
        return give_up(l, id);
    at.first -= is_right ? left : 0;
    return lower(l, t->of[is_right], at, site);
}

/* Lanes that would all hold one sum share its terms. Any other sum is unrolled. */
static int32_t lower_sum(lowering *l, term_id id, ew_access at, int32_t site)
{
    const term *t = &l->g->at[id];
    const row_shape *from = &l->g->at[t->of[0]].shape;
    const int32_t length = from->at[t->first];
    const int32_t inner = inner_length(from, t->first);
    const lanes all = l->lanes;
    if (length == 0)
        return constant(l, 0);
    if (!follow_view(l, t, &at))
        return give_up(l, id);
    const bool whole_row = !at.group_step && !at.column_step && all.groups > 1 &&
                           all.groups <= EW_MAX_SUMMED_GROUPS &&
                           all.groups * all.columns <= EW_MAX_SUMMED;
    const bool by_columns = !at.column_step && all.columns > 1 && length % all.columns == 0;
    int32_t taken = by_columns ? all.columns : 1;
    const bool by_groups = whole_row && length % (taken * all.groups) == 0;
    at.column_step = by_columns ? inner : at.column_step;
    at.group_step = by_groups ? taken * inner : at.group_step;
    taken *= by_groups ? all.groups : 1;
    if (length / taken > MOST_UNROLLED)
        return give_up(l, id);
    int32_t total = constant(l, 0);
    for (int32_t k = 0; k < length && !l->failed; k += taken, at.first += taken * inner)
        total = binary(l, EW_DO_ADD, total, lower(l, t->of[0], at, site));
    if (taken == 1 || l->failed)
        return total;
    const uint8_t varies = l->steps[total].varies;
    const bool sums_row = by_groups && (varies & EW_BY_GROUP);
    const bool sums = sums_row || (by_columns && (varies & EW_BY_COLUMN));
    const int32_t summed = sums_row ? all.groups * all.columns : sums ? all.columns : 1;
    total = sums ? binary(l, sums_row ? EW_DO_ROW_SUM : EW_DO_GROUP_SUM, total, NO_STEP) : total;
    return binary(l, EW_DO_MUL, total, constant(l, (double)taken / summed));
}

static int32_t lower_anew(lowering *l, term_id id, ew_access at, int32_t site)
{
    const term *t = &l->g->at[id];
    const term_id x = t->of[0];
    int32_t of[] = {NO_STEP, NO_STEP, NO_STEP};
    if (l->kept[id] && id != l->opened)
        return source(l, EW_DO_LOAD, id, at, site);
    switch (t->kind) {
    case TERM_CONSTANT:
        return constant(l, t->value);
    case TERM_RANDOM:
        return source(l, EW_DO_RANDOM, x, at, site);
    case TERM_WON:
        return source(l, EW_DO_WON, term_core(l->g, x, 0), at, l->g->at[x].domain);
    case TERM_GATHER:
        return lower(l, x, at, l->g->at[x].domain);
    case TERM_APPLY:
        for (int i = 0; i < 3 && t->of[i]; i++)
            of[i] = lower(l, t->of[i], at, site);
        return operate(l, t->code, of[0], of[1], of[2]);
    case TERM_CAST:
        of[0] = lower(l, x, at, site);
        if (t->dtype == l->real || (t->dtype == EW_F32 && l->real != EW_F64))
            return of[0];
        return binary(l,
                      t->dtype == EW_F32   ? EW_DO_TO_F32
                      : t->dtype == EW_F16 ? EW_DO_TO_F16
                                           : EW_DO_TO_BF16,
                      of[0], NO_STEP);
    case TERM_SUM:
        return lower_sum(l, id, at, site);
    case TERM_CAT:
        return lower_cat(l, id, at, site);
    case TERM_ROWS:
    case TERM_RESHAPE:
        return lower(l, x, at, site);
    default:
        return follow_view(l, t, &at) ? lower(l, x, at, site) : give_up(l, id);
    }
}

static int32_t lower(lowering *l, term_id id, ew_access at, int32_t site)
{
    site = l->g->at[id].domain == SHARED ? SHARED : site;
    const int32_t key[8] = {-1, id, at.first, at.group_step, at.column_step, site};
    const memo *known = find_memo(l, key);
    if (l->failed || known->attempt == l->attempt)
        return l->failed ? 0 : known->step;
    return remember(l, key, lower_anew(l, id, at, site));
}

static void lower_sink(lowering *l, const goal *target, ew_access at)
{
    ew_step s = {(uint8_t)target->sink, .port = port_of(l, -1 - target->array),
                 .site = (uint8_t)(target->into == MIXED ? EDGE : target->into), .at = at};
    s.of[0] = (int16_t)lower(l, target->value, at, EDGE);
    s.of[1] = (int16_t)(target->score ? lower(l, target->score, at, EDGE) : NO_STEP);
    s.of[2] = NO_STEP;
    s.at.first += target->offset;
    const ew_step value = l->steps[s.of[0]];
    for (int i = 0; i < 2 && s.op == EW_DO_SUM && value.op == EW_DO_MUL && s.of[1] == NO_STEP; i++)
        if (!l->steps[value.of[1 - i]].varies) {
            s.of[0] = value.of[i];
            s.of[1] = value.of[1 - i];
        }
    l->state_words += EW_STATE_WORDS(s.op);
    if (l->state_words > MAX_STATE_WORDS)
        give_up(l, 0);
    emit(l, s);
}

bool lower_goals(lowering *l, const goal *goals, int count, lanes shape, int64_t budget)
{
    l->attempt++;
    l->lanes = shape;
    l->budget = budget;
    l->failed = false;
    l->misfit = 0;
    l->cost = l->num_steps = l->num_ports = l->num_memos = l->state_words = 0;
    memset(l->indices, 0, sizeof l->indices);
    for (const goal *own = goals; own < goals + count; own++) {
        ew_access at = own->cover;
        l->opened = own->opened;
        while (at.first < l->g->at[own->value].width && !l->failed) {
            /* What the lanes of an earlier step have taken is skipped. */
            if (at.column_step && at.first / at.column_step % shape.columns) {
                at.first += at.column_step * (shape.columns - 1);
            } else if (at.group_step && at.first / at.group_step % shape.groups) {
                at.first += at.group_step * (shape.groups - 1);
            } else {
                lower_sink(l, own, at);
                at.first++;
            }
        }
    }
    return !l->failed;
}

/* Whether steps of these accesses take each element once. */
static bool tiles(int32_t width, lanes shape, ew_access at)
{
    const int64_t by_group = (int64_t)at.group_step * shape.groups;
    const int64_t by_column = (int64_t)at.column_step * shape.columns;
    if ((by_group && (shape.groups == 1 || width % by_group)) ||
        (by_column && (shape.columns == 1 || width % by_column)))
        return false;
    return !by_group || !by_column || at.group_step % by_column == 0 ||
           at.column_step % by_group == 0;
}

bool lower_cheapest(lowering *l, goal *target, lanes shape)
{
    const term *t = &l->g->at[target->value];
    int32_t steps[EW_MAX_DIMS + 6] = {1,
                                      shape.columns,
                                      0,
                                      t->width / shape.groups,
                                      t->width / shape.columns,
                                      t->width / shape.columns / shape.groups};
    const int count = 6 + t->shape.ndim;
    for (int32_t axis = 0; axis < t->shape.ndim; axis++)
        steps[6 + axis] = inner_length(&t->shape, axis);
    bool repeats[EW_MAX_DIMS + 6] = {0};
    for (int i = 0; i < count; i++)
        for (int j = 0; j < i; j++)
            repeats[i] |= steps[i] == steps[j];
    bool found = false;
    term_id misfit = -1;
    for (int i = 0; i < count * count; i++) {
        goal trial = *target;
        trial.cover = (ew_access){0, steps[i % count], steps[i / count]};
        if (repeats[i % count] || repeats[i / count] || !tiles(t->width, shape, trial.cover))
            continue;
        const bool fits = lower_goals(l, &trial, 1, shape, target->cost);
        misfit = misfit < 0 ? l->misfit : misfit;
        trial.lanes = shape;
        trial.cost = l->cost;
        *target = fits ? trial : *target;
        found |= fits;
    }
    l->misfit = misfit < 0 ? 0 : misfit;
    return found;
}

static void drop_unused(lowering *l)
{
    int16_t places[MAX_STEPS] = {0};
    for (int32_t i = l->num_steps - 1; i >= 0; i--)
        for (int k = 0; k < 3 && (places[i] || l->steps[i].op >= EW_DO_STORE); k++)
            if (l->steps[i].of[k] != NO_STEP)
                places[l->steps[i].of[k]] = 1;
    int16_t count = 0;
    for (int32_t i = 0; i < l->num_steps; i++) {
        ew_step s = l->steps[i];
        if (!places[i] && s.op < EW_DO_STORE)
            continue;
        for (int k = 0; k < 3 && s.of[k] != NO_STEP; k++)
            s.of[k] = places[s.of[k]];
        places[i] = count;
        l->steps[count++] = s;
    }
    l->num_steps = count;
}

static void assign_slots(lowering *l, ew_program *p)
{
    int16_t last_use[MAX_STEPS] = {0};
    int16_t busy_until[MAX_STEPS];
    for (int32_t i = 0; i < l->num_steps; i++)
        for (int k = 0; k < 3 && l->steps[i].of[k] != NO_STEP; k++)
            last_use[l->steps[i].of[k]] = (int16_t)i;
    for (int32_t i = 0; i < l->num_steps; i++) {
        ew_step *s = &l->steps[i];
        if (s->op >= EW_DO_STORE) {
            s->slot = (int16_t)p->state_words;
            p->state_words += EW_STATE_WORDS(s->op);
            continue;
        }
        while (s->slot < p->registers && busy_until[s->slot] >= i)
            s->slot++;
        p->registers += s->slot == p->registers;
        busy_until[s->slot] = last_use[i];
    }
}

void lower_finish(lowering *l, const uint8_t *sites, ew_program *program)
{
    drop_unused(l);
    *program = (ew_program){.real = l->real,
                            l->lanes.groups,
                            l->lanes.columns,
                            l->num_steps,
                            l->num_ports,
                            .steps = l->steps};
    for (ew_step *s = l->steps; s < l->steps + l->num_steps; s++) {
        const bool has_site =
            s->op >= EW_DO_STORE || (s->op >= EW_DO_LOAD && s->op <= EW_DO_RANDOM);
        s->site = s->op > EW_DO_STORE ? EW_AT_ROW : sites[has_site ? s->site : SHARED];
        if (s->op == EW_DO_WON || (s->site != EW_AT_ROW && s->site != EW_AT_SHARED))
            s->varies |= EW_BY_EDGE;
        for (int k = 0; k < 3 && s->of[k] != NO_STEP; k++)
            s->varies |= l->steps[s->of[k]].varies & EW_BY_EDGE;
        program->sums_groups |= s->op == EW_DO_GROUP_SUM;
        program->sums_rows |= s->op == EW_DO_ROW_SUM;
    }
    assign_slots(l, program);
}
