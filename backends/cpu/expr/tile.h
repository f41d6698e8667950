/* The edges that the interpreter works on at once, and moving their rows in and out of registers.
 */
#ifndef EW_CPU_TILE_H
#define EW_CPU_TILE_H

#include "common/random.h"
#include "cpu/expr/program.h"
#include "cpu/expr/reductions.h"

/* Consecutive edges of one row. */
typedef struct segment {
    int64_t row, degree;
    int32_t end;
    bool opens, closes;
} segment;

typedef struct tile {
    const interpretation *work;
    const ew_program *program;
    window window;
    real *registers, *spares, *state;
    cpu_register *held; /* by slot */
    int64_t piece;
    int32_t count, num_segments;
    int32_t own[MOST_TILE_EDGES]; /* 0, 1, 2, ... */
    int32_t sites[EW_SITES][MOST_TILE_EDGES];
    segment segments[MOST_TILE_EDGES];
} tile;

/* The lanes of the window that differ in a value. */
static inline window lanes_of(const tile *t, int varies)
{
    window w = t->window;
    w.groups = varies & (EW_BY_GROUP | EW_BY_COLUMN) ? w.groups : 1;
    w.columns = varies & EW_BY_COLUMN ? w.columns : 1;
    return w;
}

static inline int32_t width_of(const tile *t, int varies)
{
    const window w = lanes_of(t, varies);
    return w.groups * w.columns;
}

ALWAYS_INLINE const real *row_in(cpu_register r, int32_t edge)
{
    return (const real *)r.data + r.index[edge] * r.stride;
}

static inline int64_t first_element(const window *w, ew_access at)
{
    return at.first + (int64_t)w->first_group * at.group_step +
           (int64_t)w->first_column * at.column_step;
}

/* Turns groups that follow each other into one, and gives that the column step. */
static inline void join_groups(window *w, ew_access *at)
{
    if (w->columns == 1)
        at->column_step = at->group_step;
    if (w->columns == 1 || at->group_step == w->columns * at->column_step) {
        w->columns *= w->groups;
        w->groups = 1;
    }
}

ALWAYS_INLINE int32_t id_in(const real *lane)
{
    real_bits bits = 0;
    memcpy(&bits, lane, sizeof bits);
    return (int32_t)bits;
}

#define FOR_ELEMENTS(statement)                                                         \
    for (int32_t g = 0; g < w.groups; g++, lane += w.columns)                           \
        for (int64_t i = 0, at = first + (int64_t)g * access.group_step; i < w.columns; \
             i++, at += step)                                                           \
    statement

/* `step` is a constant where the compiler should vectorise. */
ALWAYS_INLINE void read_row(ew_rows from, int64_t first, window w, ew_access access, int64_t step,
                            real *lane)
{
    if (from.dtype == EW_F32)
        FOR_ELEMENTS(lane[i] = ((const float *)from.data)[at]);
    else if (from.dtype == EW_BF16)
        FOR_ELEMENTS(lane[i] = bf16_to_float(((const uint16_t *)from.data)[at]));
    else if (from.dtype == EW_F16)
        FOR_ELEMENTS(lane[i] = f16_to_float(((const uint16_t *)from.data)[at]));
    else
        FOR_ELEMENTS(lane[i] = (real)load_element(from.data, from.dtype, at));
}

ALWAYS_INLINE void write_row(ew_rows to, int64_t first, window w, ew_access access, int64_t step,
                             const real *lane)
{
    if (to.dtype == EW_F32)
        FOR_ELEMENTS(((float *)to.data)[at] = (float)lane[i]);
    else if (to.dtype == EW_F64)
        FOR_ELEMENTS(((double *)to.data)[at] = lane[i]);
    else if (to.dtype == EW_BF16)
        FOR_ELEMENTS(((uint16_t *)to.data)[at] = float_to_bf16((float)lane[i]));
    else if (to.dtype == EW_F16)
        FOR_ELEMENTS(((uint16_t *)to.data)[at] = float_to_f16((float)lane[i]));
    else
        FOR_ELEMENTS(((int32_t *)to.data)[at] = id_in(lane + i));
}

/* Rows of whole vectors of reals are read where they lie. */
static inline cpu_register load(const tile *t, const ew_step *s, real *out)
{
    const ew_rows from = t->work->job->ports[s->port];
    const int32_t *rows = t->sites[s->site];
    const int32_t width = width_of(t, s->varies);
    window w = lanes_of(t, s->varies);
    ew_access access = s->at;
    const int64_t start = first_element(&w, access);
    join_groups(&w, &access);
    const bool is_run = w.groups == 1 && access.column_step == 1;
    if (is_run && from.dtype == t->program->real && width % LANES == 0)
        return (cpu_register){(const real *)from.data + start, from.stride, rows};
    for (int32_t e = 0; width == 1 && from.dtype == t->program->real && e < t->count; e++)
        out[e] = ((const real *)from.data)[start + rows[e] * from.stride];
    for (int32_t e = 0; (width > 1 || from.dtype != t->program->real) && e < t->count; e++)
        if (is_run)
            read_row(from, start + rows[e] * from.stride, w, access, 1, out + (int64_t)e * width);
        else
            read_row(from, start + rows[e] * from.stride, w, access, access.column_step,
                     out + (int64_t)e * width);
    return (cpu_register){out, width, t->own};
}

/* WON and RANDOM. */
static inline void derive_from_ids(const tile *t, const ew_step *s, real *lane)
{
    const ew_rows from = t->work->job->ports[s->port];
    window w = lanes_of(t, s->varies);
    ew_access access = s->at;
    const int64_t start = first_element(&w, access);
    join_groups(&w, &access);
    for (int32_t e = 0; e < t->count; e++) {
        const int64_t row = t->sites[s->site][e];
        const int64_t first = start + (s->op == EW_DO_WON ? row * from.stride : 0);
        const int64_t step = access.column_step;
        const int32_t id = t->sites[EW_AT_EDGE][e];
        const uint64_t key = s->op == EW_DO_WON ? 0 : row_key(from.data, row);
        if (s->op == EW_DO_WON)
            FOR_ELEMENTS(lane[i] = (real)(((const int32_t *)from.data)[at] == id));
        else
            FOR_ELEMENTS(lane[i] = random_float(key, at));
    }
}

/* Writes a value that is as wide as the step. Other windows share a narrow one, and the first
 * writes. */
static inline void store(const tile *t, const ew_step *s, int64_t row, const real *lanes)
{
    const ew_rows to = t->work->job->ports[s->port];
    window w = lanes_of(t, s->varies);
    ew_access access = s->at;
    if ((w.first_column && !access.column_step) || (w.first_group && !access.group_step))
        return;
    const int64_t first = first_element(&w, access) + row * to.stride;
    w.groups = access.group_step ? w.groups : 1;
    join_groups(&w, &access);
    if (access.column_step == 1)
        write_row(to, first, w, access, 1, lanes);
    else
        write_row(to, first, w, access, access.column_step, lanes);
}

/* An operand with a value for each lane that differs in its user. */
static inline cpu_register spread(const tile *t, const ew_step *user, int which)
{
    const ew_step *from = &t->program->steps[user->of[which]];
    const cpu_register held = t->held[from->slot];
    const int32_t own = width_of(t, from->varies);
    const int32_t width = width_of(t, user->varies);
    if (own == width)
        return held;
    real *spare = t->spares + which * t->work->register_reals;
    const bool is_fixed = from->op == EW_DO_CONSTANT && width % LANES == 0;
    const int32_t repeat = width / own;
    real *out = spare;
    for (int32_t e = 0; e < (is_fixed ? 1 : t->count); e++)
        for (int32_t k = 0; k < own; k++, out += repeat)
            for (int32_t i = 0; i < repeat; i += LANES)
                reals_store(out + i, vec_all(row_in(held, e)[k]));
    return (cpu_register){spare, is_fixed ? 0 : width, t->own};
}

#endif
