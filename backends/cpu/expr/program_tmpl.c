/* The interpreter. A register holds a row for each edge of a tile, and each step is a loop over
 * those. Rows that are no whole vectors lie without gaps, so that the loop runs across them. */
#include "cpu/expr/tile.h"

/* `factor`, if it is not NULL, stands for a, with one real for each line. */
ALWAYS_INLINE void apply_lines(ew_opcode op, const cpu_register *of, const real *factor, real *out,
                               int32_t lines, int32_t length)
{
    for (int32_t e = 0; e < lines; e++, out += length) {
        const real *a = factor ? NULL : row_in(of[0], e);
        const real *b = op >= EW_DO_ADD ? row_in(of[1], e) : a;
        const real *c = op >= EW_DO_WHERE ? row_in(of[2], e) : b;
        const vec same = vec_all(factor ? factor[e] : 0);
        _Pragma("GCC unroll 2") for (int32_t i = 0; i < length; i += LANES)
            reals_store(out + i, vec_apply(op, factor ? same : reals_load(a + i), reals_load(b + i),
                                           reals_load(c + i)));
    }
}

static void apply(const tile *t, ew_step s, real *out)
{
    const ew_step *steps = t->program->steps;
    const int32_t width = width_of(t, s.varies);
    const bool multiplies =
        (s.op == EW_DO_MUL || s.op == EW_DO_FMA) && width % LANES == 0 && LANES > 1;
    if (multiplies && width_of(t, steps[s.of[1]].varies) == 1) {
        const int16_t first = s.of[0];
        s.of[0] = s.of[1];
        s.of[1] = first;
    }
    const bool scales = multiplies && width_of(t, steps[s.of[0]].varies) == 1;
    const cpu_register none = {out, width, t->own};
    cpu_register of[] = {none, none, none};
    bool is_dense = !scales;
    for (int i = scales; i < 3 && s.of[i] >= 0; i++) {
        of[i] = spread(t, &s, i);
        is_dense &= of[i].index == t->own && of[i].stride == width;
    }
    const real *factor = scales ? t->held[steps[s.of[0]].slot].data : NULL;
    if (factor && s.op == EW_DO_MUL)
        apply_lines(EW_DO_MUL, of, factor, out, t->count, width);
    else if (factor)
        apply_lines(EW_DO_FMA, of, factor, out, t->count, width);
#define APPLY(name)                                                       \
    case EW_DO_##name:                                                    \
        apply_lines(EW_DO_##name, of, NULL, out, is_dense ? 1 : t->count, \
                    is_dense ? t->count *width : width);                  \
        break;
    switch (factor ? EW_DO_CONSTANT : s.op) {
        EW_EACH_FUNCTION(APPLY)
    default:
        break;
    }
}

static void sum_lanes(const tile *t, const ew_step *s, real *out)
{
    const cpu_register x = spread(t, &(ew_step){.varies = EW_BY_COLUMN, .of = {s->of[0]}}, 0);
    const int32_t sums = width_of(t, s->varies);
    const int32_t length = t->window.columns * (s->op == EW_DO_ROW_SUM ? t->window.groups : 1);
    for (int32_t e = 0; e < t->count; e++)
        for (int32_t k = 0; k < sums; k++) {
            const real *from = row_in(x, e) + (int64_t)k * length;
            vec sum = vec_all(0);
            int32_t i = 0;
            for (; i + LANES <= length; i += LANES)
                sum += reals_load(from + i);
            real total = i ? vec_total(sum) : 0;
            for (; i < length; i++)
                total += from[i];
            *out++ = total;
        }
}

ALWAYS_INLINE running state_load(const tile *t, ew_opcode op, const real *words)
{
    running r = running_empty(op);
    for (int i = 0; i < EW_STATE_WORDS(op); i++)
        r.word[i] = reals_load(words + i * t->work->word_reals);
    return r;
}

ALWAYS_INLINE void state_store(const tile *t, ew_opcode op, real *words, running r)
{
    for (int i = 0; i < EW_STATE_WORDS(op); i++)
        reals_store(words + i * t->work->word_reals, r.word[i]);
}

/* A piece leaves its state among the partial results. */
ALWAYS_INLINE void reduce_segments(const tile *t, const ew_step *s, ew_opcode op, bool scales)
{
    const int32_t width = width_of(t, s->varies);
    const cpu_register x = spread(t, s, 0);
    const cpu_register y = op == EW_DO_ATTEND ? spread(t, s, 1)
                           : scales           ? t->held[t->program->steps[s->of[1]].slot]
                                              : x;
    real *words = t->state + s->slot * t->work->word_reals;
    real *results = t->spares + 2 * t->work->register_reals;
    int32_t begin = 0;
    for (const segment *g = t->segments; g < t->segments + t->num_segments; begin = g++->end) {
        const bool finishes = g->closes && t->piece < 0;
        for (int32_t i = 0; i < width; i += LANES) {
            running r = g->opens ? running_empty(op) : state_load(t, op, words + i);
            for (int32_t e = begin; e < g->end; e++) {
                const vec value = reals_load(row_in(x, e) + i);
                const vec other = scales ? vec_all(*row_in(y, e)) : reals_load(row_in(y, e) + i);
                r = running_merge(op, r,
                                  running_of_edge(op, scales ? value * other : value, other,
                                                  t->sites[EW_AT_EDGE][e]));
            }
            if (finishes)
                reals_store(results + i, running_result(op, r, g->degree));
            else
                state_store(t, op, words + i, r);
        }
        if (finishes)
            store(t, s, g->row, results);
    }
}

static void run_sink(const tile *t, const ew_step *s)
{
#define REDUCE(name)                                \
    case EW_DO_##name:                              \
        reduce_segments(t, s, EW_DO_##name, false); \
        return;
    if (s->op == EW_DO_SUM && s->of[1] >= 0) {
        reduce_segments(t, s, EW_DO_SUM, true);
        return;
    }
    switch (s->op) {
        EW_EACH_REDUCTION(REDUCE)
    default:
        break;
    }
    const cpu_register x = spread(t, s, 0);
    for (int32_t e = 0; e < t->count; e++)
        store(t, s, t->sites[EW_AT_EDGE][e], row_in(x, e));
}

/* All the rows of a tile are asked for before any is needed. */
static void prefetch_rows(const tile *t)
{
    for (const ew_step *s = t->program->steps; s < t->program->steps + t->program->num_steps; s++) {
        const ew_rows from = t->work->job->ports[s->port];
        if (s->op != EW_DO_LOAD || s->at.column_step != 1 || s->site == EW_AT_SHARED ||
            s->site == EW_AT_ROW)
            continue;
        const int64_t size = dtype_bytes(from.dtype);
        const int64_t bytes = width_of(t, s->varies) * size;
        const char *first = (const char *)from.data + first_element(&t->window, s->at) * size;
        for (int32_t e = 0; e < t->count; e++)
            for (int64_t at = 0; at < bytes; at += 64)
                __builtin_prefetch(first + t->sites[s->site][e] * from.stride * size + at, 0, 2);
    }
}

static void run_tile(tile *t)
{
    prefetch_rows(t);
    for (const ew_step *s = t->program->steps; s < t->program->steps + t->program->num_steps; s++) {
        if (s->op >= EW_DO_STORE) {
            run_sink(t, s);
            continue;
        }
        real *out = t->registers + s->slot * t->work->register_reals;
        t->held[s->slot] = (cpu_register){out, width_of(t, s->varies), t->own};
        if (s->op == EW_DO_CONSTANT)
            for (int32_t e = 0; e < max64(t->count, 1); e += LANES)
                reals_store(out + e, vec_all((real)s->value));
        else if (s->op == EW_DO_LOAD)
            t->held[s->slot] = load(t, s, out);
        else if (s->op <= EW_DO_RANDOM)
            derive_from_ids(t, s, out);
        else if (s->op <= EW_DO_ROW_SUM)
            sum_lanes(t, s, out);
        else
            apply(t, *s, out);
    }
    t->count = t->num_segments = 0;
}

static void begin_tile(tile *t, const interpretation *p, int64_t piece)
{
    t->work = p;
    t->program = p->job->program;
    t->window = p->window;
    t->registers = (real *)(p->room + thread_number() * p->room_bytes);
    t->spares = t->registers + t->program->registers * p->register_reals;
    t->state = t->spares + SPARE_REGISTERS * p->register_reals;
    t->held = (cpu_register *)(t->state + t->program->state_words * p->word_reals);
    if (piece >= 0)
        t->state = (real *)p->partials + piece * t->program->state_words * p->word_reals;
    t->piece = piece;
    t->count = t->num_segments = 0;
    for (int32_t e = 0; e < p->tile_edges; e++) {
        t->own[e] = e;
        t->sites[EW_AT_SHARED][e] = 0;
    }
}

/* Adds an edge to the tile, unless a lookup rules it out. */
static inline void take_edge(tile *t, int64_t row, int32_t column, int64_t id)
{
    static const real zeros[EW_MAX_SUMMED];
    const ew_program *p = t->program;
    int32_t any = 0;
    t->sites[EW_AT_ROW][t->count] = (int32_t)row;
    t->sites[EW_AT_COLUMN][t->count] = column;
    t->sites[EW_AT_EDGE][t->count] = (int32_t)id;
    for (int32_t k = 0; k < p->num_lookups; k++)
        any |= t->sites[EW_AT_LOOKUP + k][t->count] = t->work->job->lookups[k][id];
    t->count += any >= 0;
    for (const ew_step *s = p->steps; any < 0 && s < p->steps + p->num_steps; s++)
        if (s->op == EW_DO_STORE)
            store(t, s, id, zeros);
}

static void walk(const void *shared, const span *s)
{
    const interpretation *p = shared;
    const ew_layout layout = p->job->layout;
    tile t;
    begin_tile(&t, p, s->piece);
    for (int64_t i = s->first; i < s->last; i++) {
        const visit v = visit_of(s, i);
        if (s->piece < 0 && v.end - v.begin > layout.piece_edges)
            continue;
        int64_t at = v.begin;
        do {
            const bool opens = at == v.begin;
            for (; at < v.end && t.count < p->tile_edges; at++)
                take_edge(&t, v.row, s->columns ? s->columns[at + v.shift] : 0,
                          edge_id_at(&layout, at));
            t.segments[t.num_segments++] =
                (segment){v.row, v.end - v.begin, t.count, opens, at == v.end};
            if (t.count == p->tile_edges || t.num_segments == MOST_TILE_EDGES)
                run_tile(&t);
        } while (at < v.end);
    }
    if (t.num_segments)
        run_tile(&t);
}

static void merge(const interpretation *p, int64_t row, int64_t degree, int64_t piece,
                  int64_t count)
{
    tile t;
    begin_tile(&t, p, piece);
    const int64_t apart = t.program->state_words * p->word_reals;
    for (const ew_step *s = t.program->steps; s < t.program->steps + t.program->num_steps; s++) {
        if (s->op <= EW_DO_STORE)
            continue;
        for (int32_t i = 0; i < width_of(&t, s->varies); i += LANES) {
            const real *words = t.state + s->slot * p->word_reals + i;
            running r = state_load(&t, s->op, words);
            for (int64_t k = 1; k < count; k++)
                r = running_merge(s->op, r, state_load(&t, s->op, words + k * apart));
            reals_store(t.spares + i, running_result(s->op, r, degree));
        }
        store(&t, s, row, t.spares);
    }
}

const program_kernels TMPL_NAME(program) = {walk, merge};
