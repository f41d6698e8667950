/* Checks points, and places them as searches read them.
 *
 * Placed points lie in leaves of 32, with an axis at a time in each, so that neighbouring lanes
 * read neighbouring points. In a cell, each is moved by whole lattice vectors to about the origin,
 * which never costs precision. Anything that decides an edge uses fma, so that no compiler has a
 * choice. */
#ifndef EW_COMMON_POINTS_H
#define EW_COMMON_POINTS_H

#include "common/convert.h"

#include <float.h>
#include <math.h>

enum {
    LEAF_LOG2 = 5,
    LEAF = 1 << LEAF_LOG2,
    SPACE = 3, /* so many axes at least are placed */
    /* The farthest image along a lattice vector, and the most within a radius. */
    FARTHEST_IMAGE = 511,
    MOST_IMAGES = 1 << 24,
    MOST_WRAPS = 1 << 29,
};

/* Rows of zeros stand for vectors that are not periodic. */
typedef struct lattice {
    double vectors[SPACE][SPACE];
    double duals[SPACE][SPACE]; /* a point's product with one counts cells along its vector */
    double reach[SPACE];        /* their lengths: cells for each unit of distance */
} lattice;

typedef struct point_range {
    int32_t begin, end;
} point_range;

typedef struct placed {
    void *coordinates;
    int32_t *wraps;      /* [points][SPACE]: the vectors taken off each; NULL without a cell */
    point_range *ranges; /* of the sources of each one's system; NULL without a batch */
} placed;

/* What all threads add to. It starts as zeros. */
typedef struct tally {
    unsigned long long flaw; /* the largest of flaw_at */
    unsigned long long edges, longest, largest;
} tally;

typedef struct placing {
    ew_points given;
    int64_t axes;
    bool is_double;
    lattice *lattices; /* NULL without a cell */
    placed clouds[2];
    tally *totals;
} placing;

/* Where a flaw is: after the two clouds. */
enum { IN_CELL = 2, IN_START };

/* Those that cause others are larger, and then those that come first. */
PORTABLE_FUNCTION unsigned long long flaw_at(ew_fault_kind kind, int where, int64_t position)
{
    return ~((unsigned long long)kind << 56 | (unsigned long long)where << 48 |
             (unsigned long long)position);
}

PORTABLE_FUNCTION placing placing_of(const ew_points *given)
{
    const ew_tensor *pos = &given->clouds[0].pos;
    const placing p = {*given, max64(pos->shape[1] + given->is_cosine, SPACE), pos->dtype == EW_F64,
                       NULL,   {{NULL, NULL, NULL}, {NULL, NULL, NULL}},       NULL};
    return p;
}

PORTABLE_FUNCTION int query_cloud(const placing *p)
{
    return p->given.clouds[1].pos.ndim > 0;
}

PORTABLE_FUNCTION int64_t point_count(const placing *p, int cloud)
{
    return p->given.clouds[cloud].pos.shape[0];
}

PORTABLE_FUNCTION int64_t lattice_count(const placing *p)
{
    const ew_points *g = &p->given;
    return g->cell.ndim == 0 ? 0 : max64(g->cell.shape[0], g->periodic.shape[0]);
}

/* Of whole leaves. */
PORTABLE_FUNCTION int64_t placed_bytes(const placing *p, int64_t points, int64_t axes)
{
    return divide_up(points, LEAF) * LEAF * axes * (p->is_double ? 8 : 4);
}

/* Each further axis is LEAF elements on. */
PORTABLE_FUNCTION int64_t placed_at(int64_t point, int64_t axes)
{
    return (point & -(int64_t)LEAF) * axes + (point & (LEAF - 1));
}

PORTABLE_FUNCTION double placed_value(const placing *p, const void *coordinates, int64_t at)
{
    return load_element(coordinates, p->is_double ? EW_F64 : EW_F32, at);
}

PORTABLE_FUNCTION void place_value(const placing *p, void *coordinates, int64_t at, double value)
{
    if (p->is_double)
        ((double *)coordinates)[at] = value;
    else
        ((float *)coordinates)[at] = (float)value;
}

PORTABLE_FUNCTION int64_t integer_at(const ew_tensor *t, int64_t offset)
{
    return t->dtype == EW_I64 ? ((const int64_t *)t->data)[offset]
                              : ((const int32_t *)t->data)[offset];
}

PORTABLE_FUNCTION int64_t system_of(const placing *p, int cloud, int64_t point)
{
    const ew_tensor *batch = &p->given.clouds[cloud].batch;
    return batch->ndim ? integer_at(batch, point * batch->strides[0]) : 0;
}

PORTABLE_FUNCTION point_range sources_of(const placing *p, int64_t system)
{
    int64_t bounds[2];
    for (int side = 0; side < 2; side++) {
        int64_t low = side ? bounds[0] : 0;
        for (int64_t high = point_count(p, 0); low < high;) {
            const int64_t middle = (low + high) >> 1;
            const int64_t found = system_of(p, 0, middle);
            if (side ? found <= system : found < system)
                low = middle + 1;
            else
                high = middle;
        }
        bounds[side] = low;
    }
    const point_range range = {(int32_t)bounds[0], (int32_t)bounds[1]};
    return range;
}

PORTABLE_FUNCTION point_range range_of(const placing *p, int cloud, int64_t point)
{
    const point_range all = {0, (int32_t)point_count(p, 0)};
    return p->clouds[cloud].ranges ? p->clouds[cloud].ranges[point] : all;
}

/* NULL without a cell. The point's batch is good. */
PORTABLE_FUNCTION const lattice *lattice_of(const placing *p, int cloud, int64_t point)
{
    return !p->lattices ? NULL
                        : p->lattices + (lattice_count(p) > 1 ? system_of(p, cloud, point) : 0);
}

PORTABLE_FUNCTION double dot3(const double *a, const double *b)
{
    return fma(a[2], b[2], fma(a[1], b[1], a[0] * b[0]));
}

PORTABLE_FUNCTION bool is_finite(double value)
{
    return fabs(value) <= DBL_MAX;
}

/* Through the Gram matrix of its unit vectors, in which one that is not periodic stands alone. */
PORTABLE_FUNCTION bool find_duals(lattice *l, const double *lengths)
{
    double units[SPACE][SPACE];
    double gram[SPACE][SPACE];
    double cofactors[SPACE][SPACE];
    for (int a = 0; a < SPACE; a++)
        for (int x = 0; x < SPACE; x++)
            units[a][x] = lengths[a] > 0 ? l->vectors[a][x] / lengths[a] : 0;
    for (int a = 0; a < SPACE; a++)
        for (int b = 0; b < SPACE; b++)
            gram[a][b] = a == b ? 1 : dot3(units[a], units[b]);
    for (int a = 0; a < SPACE; a++)
        for (int b = 0; b < SPACE; b++) {
            const double *u = gram[(a + 1) % SPACE];
            const double *v = gram[(a + 2) % SPACE];
            cofactors[a][b] = fma(u[(b + 1) % SPACE], v[(b + 2) % SPACE],
                                  -(u[(b + 2) % SPACE] * v[(b + 1) % SPACE]));
        }
    /* The square of a volume. Rounding to f32 leaves dependent vectors a tenth of its root. */
    const double determinant = dot3(gram[0], cofactors[0]);
    if (!(determinant > 1e-12))
        return false;
    for (int a = 0; a < SPACE; a++) {
        for (int x = 0; x < SPACE; x++) {
            const double column[SPACE] = {units[0][x], units[1][x], units[2][x]};
            l->duals[a][x] =
                lengths[a] > 0 ? dot3(cofactors[a], column) / (determinant * lengths[a]) : 0;
        }
        l->reach[a] = sqrt(dot3(l->duals[a], l->duals[a]));
    }
    return true;
}

/* These two return a flaw, or 0. A bad lattice has duals of zero. */
PORTABLE_FUNCTION unsigned long long make_lattice(const placing *p, int64_t system)
{
    const ew_tensor *cell = &p->given.cell;
    const ew_tensor *flags = &p->given.periodic;
    const lattice none = {{{0}}, {{0}}, {0}};
    lattice l = none;
    double lengths[SPACE] = {0, 0, 0};
    p->lattices[system] = none;
    for (int a = 0; a < cell->shape[1]; a++) {
        if (!(p->given.periodic_axes >> a & 1) ||
            (flags->ndim && !integer_at(flags, system * flags->strides[0] + a * flags->strides[1])))
            continue;
        for (int x = 0; x < cell->shape[1]; x++)
            l.vectors[a][x] = load_element(cell->data, cell->dtype,
                                           system * cell->strides[0] + a * cell->strides[1] +
                                               x * cell->strides[2]);
        lengths[a] = sqrt(dot3(l.vectors[a], l.vectors[a]));
        if (!is_finite(lengths[a]) || lengths[a] == 0)
            return flaw_at(lengths[a] == 0 ? EW_FAULT_SINGULAR : EW_FAULT_NOT_FINITE, IN_CELL,
                           system);
    }
    if (!find_duals(&l, lengths))
        return flaw_at(EW_FAULT_SINGULAR, IN_CELL, system);
    double images = 1;
    for (int a = 0; a < SPACE && p->given.radius > 0; a++) {
        const double farthest = l.reach[a] > 0 ? l.reach[a] * p->given.radius : 0;
        images *= farthest < FARTHEST_IMAGE - 2 ? 2 * farthest + 1 : HUGE_VAL;
    }
    if (!(images < MOST_IMAGES))
        return flaw_at(EW_FAULT_THIN, IN_CELL, system);
    p->lattices[system] = l;
    return 0;
}

PORTABLE_FUNCTION double given_value(const ew_tensor *pos, int64_t point, int64_t axis)
{
    return axis < pos->shape[1] ? load_element(pos->data, pos->dtype,
                                               point * pos->strides[0] + axis * pos->strides[1])
                                : 0;
}

PORTABLE_FUNCTION bool place_in_cell(const placing *p, int cloud, int64_t point)
{
    const lattice *l = lattice_of(p, cloud, point);
    const ew_tensor *pos = &p->given.clouds[cloud].pos;
    const double at[SPACE] = {given_value(pos, point, 0), given_value(pos, point, 1),
                              given_value(pos, point, 2)};
    double wraps[SPACE];
    for (int a = 0; a < SPACE; a++) {
        wraps[a] = floor(dot3(at, l->duals[a]) + 0.5);
        if (!(fabs(wraps[a]) < MOST_WRAPS))
            return false;
        p->clouds[cloud].wraps[point * SPACE + a] = (int32_t)wraps[a];
    }
    for (int64_t x = 0; x < SPACE; x++) {
        double moved = at[x];
        for (int a = 0; a < SPACE; a++)
            moved = fma(-wraps[a], l->vectors[a][x], moved);
        place_value(p, p->clouds[cloud].coordinates, placed_at(point, SPACE) + x * LEAF, moved);
    }
    return true;
}

/* A vector of zeros lies along a further axis, at a right angle to all others. */
PORTABLE_FUNCTION void place_on_sphere(const placing *p, int cloud, int64_t point, double size)
{
    const ew_tensor *pos = &p->given.clouds[cloud].pos;
    double sum = 0;
    for (int64_t x = 0; x < pos->shape[1] && size > 0; x++)
        sum = fma(given_value(pos, point, x) / size, given_value(pos, point, x) / size, sum);
    for (int64_t x = 0; x < p->axes; x++)
        place_value(p, p->clouds[cloud].coordinates, placed_at(point, p->axes) + x * LEAF,
                    size > 0 ? given_value(pos, point, x) / size / sqrt(sum) : x == pos->shape[1]);
}

/* Follows make_lattice. Whatever the flaw, the point has finite coordinates. */
PORTABLE_FUNCTION unsigned long long place_point(const placing *p, int cloud, int64_t point)
{
    const ew_tensor *pos = &p->given.clouds[cloud].pos;
    bool is_good = true;
    double size = 0;
    for (int64_t x = 0; x < p->axes; x++) {
        const double value = given_value(pos, point, x);
        is_good &= is_finite(value);
        size = fabs(value) > size ? fabs(value) : size;
        place_value(p, p->clouds[cloud].coordinates, placed_at(point, p->axes) + x * LEAF,
                    is_good ? value : 0);
    }
    const int64_t system = system_of(p, cloud, point);
    if (system < 0 || system >= p->given.systems)
        return flaw_at(EW_FAULT_INDEX, cloud, point);
    if (point > 0 && system < system_of(p, cloud, point - 1))
        return flaw_at(EW_FAULT_BATCH_FALLS, cloud, point);
    if (!is_good)
        return flaw_at(EW_FAULT_NOT_FINITE, cloud, point);
    if (p->given.is_cosine)
        place_on_sphere(p, cloud, point, size);
    return p->lattices && !place_in_cell(p, cloud, point) ? flaw_at(EW_FAULT_FAR, cloud, point) : 0;
}

/* The first point that farthest-point sampling takes, or -1 if it is of another system. */
PORTABLE_FUNCTION int64_t start_of(const ew_farthest_job *job, int64_t system, point_range range)
{
    const int64_t start =
        job->start.ndim ? integer_at(&job->start, system * job->start.strides[0]) : range.begin;
    return start >= range.begin && start < range.end ? start : -1;
}

PORTABLE_FUNCTION int64_t count_of(const ew_farthest_job *job, int64_t system, point_range range)
{
    const int64_t own =
        job->counts.ndim ? integer_at(&job->counts, system * job->counts.strides[0]) : job->count;
    return min64(min64(own, job->count), range.end - range.begin);
}

/* Fills all of the fault but its kind, which it returns; none if there is a fault already. `value`
 * and `limit` are for the flaws that are not of a batch. */
PORTABLE_FUNCTION ew_fault_kind describe_flaw(const placing *p, int64_t value, int64_t limit)
{
    const unsigned long long flaw = ~p->totals->flaw;
    const ew_fault_kind kind = (ew_fault_kind)(flaw >> 56);
    const int where = (int)(flaw >> 48 & 0xff);
    const int64_t position = (int64_t)(flaw << 16 >> 16);
    const bool of_batch = kind == EW_FAULT_INDEX || kind == EW_FAULT_BATCH_FALLS;
    const char *name = where == IN_CELL    ? "cell"
                       : where == IN_START ? "start"
                       : of_batch          ? (where ? "query_batch" : "batch")
                                           : (where ? "query" : "pos");
    ew_fault *fault = p->given.check.fault;
    if (fault->kind != EW_FAULT_NONE)
        return EW_FAULT_NONE;
    fault->names = p->given.check.names;
    for (int i = 0; name[i]; i++)
        fault->names.argument[i] = name[i];
    fault->position = where == IN_CELL && lattice_count(p) == 1 ? -1 : position;
    fault->value = of_batch ? system_of(p, where, position) : value;
    fault->limit = kind == EW_FAULT_INDEX ? p->given.systems
                   : of_batch             ? system_of(p, where, position - 1)
                                          : limit;
    return kind;
}

#endif
