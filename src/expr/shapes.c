/* Terms that rearrange or sum the elements of a row, and broadcasting. */
#include "expr/terms.h"

#include <string.h>

static bool same_shape(const row_shape *a, const row_shape *b)
{
    return a->ndim == b->ndim && memcmp(a->at, b->at, (size_t)a->ndim * sizeof *a->at) == 0;
}

static shape_text row_text(const row_shape *s)
{
    int64_t lengths[EW_MAX_DIMS];
    for (int32_t axis = 0; axis < s->ndim; axis++)
        lengths[axis] = s->at[axis];
    return shape_to_text(s->ndim, lengths);
}

static int32_t axis_of(terms *g, term_id x, int32_t axis, int32_t ndim)
{
    if (axis >= -ndim && axis < ndim)
        return axis < 0 ? axis + ndim : axis;
    return terms_fail(g, "a row of %s has no axis %d", term_shape_text(g, x).text, axis);
}

int32_t term_length(terms *g, term_id x, int32_t axis)
{
    return g->at[x].shape.at[axis_of(g, x, axis, g->at[x].shape.ndim)];
}

term_id term_constant(terms *g, double value, row_shape shape)
{
    return terms_add(g, (term){TERM_CONSTANT, .shape = shape, .value = value});
}

static term_id view(terms *g, term_kind kind, term_id x, row_shape shape, int32_t first,
                    int32_t second)
{
    const term *t = &g->at[x];
    if (kind != TERM_SWAP && same_shape(&t->shape, &shape))
        return x;
    if (t->kind == TERM_CONSTANT && kind != TERM_SUM)
        return term_constant(g, t->value, shape);
    return terms_add(
        g, (term){kind, .dtype = t->dtype, t->domain, {x}, first, second, .shape = shape});
}

term_id term_reshape(terms *g, term_id x, row_shape shape)
{
    const row_shape given = shape;
    double known = 1;
    int32_t *unknown = NULL;
    for (int32_t axis = 0; axis < shape.ndim; axis++)
        if (shape.at[axis] == -1 && !unknown)
            unknown = &shape.at[axis];
        else
            known = shape.at[axis] < 0 || known < 0 ? -1 : known * shape.at[axis];
    if (unknown && known > 0) {
        *unknown = (int32_t)(g->at[x].width / known);
        known *= *unknown;
    }
    if (known != g->at[x].width || (unknown && *unknown < 0))
        return terms_fail(g, "a row of %s cannot take the shape %s", term_shape_text(g, x).text,
                          row_text(&given).text);
    return view(g, TERM_RESHAPE, g->at[x].kind == TERM_RESHAPE ? g->at[x].of[0] : x, shape, 0, 0);
}

term_id term_unsqueeze(terms *g, term_id x, int32_t axis)
{
    row_shape shape = g->at[x].shape;
    if (shape.ndim == EW_MAX_DIMS)
        return terms_fail(g, "a row has more than %d axes", EW_MAX_DIMS);
    axis = axis_of(g, x, axis, ++shape.ndim);
    memmove(shape.at + axis + 1, shape.at + axis,
            (size_t)(shape.ndim - 1 - axis) * sizeof(int32_t));
    shape.at[axis] = 1;
    return term_reshape(g, x, shape);
}

term_id term_squeeze(terms *g, term_id x, int32_t axis)
{
    row_shape shape = g->at[x].shape;
    axis = axis_of(g, x, axis, shape.ndim--);
    if (g->stopped)
        return 0;
    memmove(shape.at + axis, shape.at + axis + 1, (size_t)(shape.ndim - axis) * sizeof(int32_t));
    return term_reshape(g, x, shape);
}

term_id term_expand(terms *g, term_id x, row_shape shape)
{
    const term_id given = x;
    while (!g->stopped && g->at[x].shape.ndim < shape.ndim)
        x = term_unsqueeze(g, x, 0);
    bool fits = g->at[x].shape.ndim == shape.ndim;
    for (int32_t axis = 0; axis < shape.ndim; axis++)
        fits &= shape.at[axis] >= 0 &&
                (g->at[x].shape.at[axis] == 1 || g->at[x].shape.at[axis] == shape.at[axis]);
    if (!fits)
        return terms_fail(g, "a row of %s cannot be expanded to %s", term_shape_text(g, given).text,
                          row_text(&shape).text);
    return view(g, TERM_EXPAND, g->at[x].kind == TERM_EXPAND ? g->at[x].of[0] : x, shape, 0, 0);
}

term_id term_slice(terms *g, term_id x, int32_t axis, int32_t start, int32_t stop)
{
    row_shape shape = g->at[x].shape;
    axis = axis_of(g, x, axis, shape.ndim);
    if (start < 0 || stop < start || stop > shape.at[axis])
        return terms_fail(g, "axis %d of a row of %s has no elements %d to %d", axis,
                          term_shape_text(g, x).text, start, stop);
    shape.at[axis] = stop - start;
    for (const term *t = &g->at[x]; t->first == axis; t = &g->at[x]) {
        const int32_t left = g->at[t->of[0]].shape.at[axis];
        const bool is_right = t->kind == TERM_CAT && start >= left;
        const term_id part = t->of[is_right];
        if ((t->kind != TERM_SLICE && t->kind != TERM_CAT) ||
            (!is_right && t->kind == TERM_CAT && start + shape.at[axis] > left) ||
            g->at[part].domain != t->domain || g->at[part].dtype != t->dtype)
            break;
        start += is_right ? -left : t->second;
        x = part;
    }
    if (g->at[x].kind == TERM_EXPAND && g->at[g->at[x].of[0]].shape.at[axis] == 1 && shape.at[axis])
        return term_expand(g, g->at[x].of[0], shape);
    return view(g, TERM_SLICE, x, shape, axis, start);
}

term_id term_swap(terms *g, term_id x, int32_t axis, int32_t other)
{
    const term *t = &g->at[x];
    row_shape shape = t->shape;
    axis = axis_of(g, x, axis, shape.ndim);
    other = axis_of(g, x, other, shape.ndim);
    const int32_t low = axis < other ? axis : other;
    const int32_t high = axis + other - low;
    if (low == high || (t->kind == TERM_SWAP && t->first == low && t->second == high))
        return low == high ? x : t->of[0];
    shape.at[low] = t->shape.at[high];
    shape.at[high] = t->shape.at[low];
    return view(g, TERM_SWAP, x, shape, low, high);
}

term_id term_cat(terms *g, term_id a, term_id b, int32_t axis)
{
    row_shape shape = g->at[a].shape;
    axis = axis_of(g, a, axis, shape.ndim);
    shape.at[axis] = g->at[b].shape.at[axis];
    if (!same_shape(&shape, &g->at[b].shape))
        return terms_fail(g, "%s and %s cannot be joined along axis %d", term_shape_text(g, a).text,
                          term_shape_text(g, b).text, axis);
    shape.at[axis] += g->at[a].shape.at[axis];
    return terms_add(g, (term){TERM_CAT,
                               .dtype = promoted(g->at[a].dtype, g->at[b].dtype),
                               common_domain(g, a, b, "cat"),
                               {a, b},
                               axis,
                               .shape = shape});
}

/* In runs that fit a program's lanes. */
static term_id sum_in_runs(terms *g, term_id x, int32_t axis)
{
    enum { RUN = EW_MAX_SUMMED / 2 };
    const row_shape *s = &g->at[x].shape;
    const row_shape flat = {3, {outer_length(s, axis), s->at[axis], inner_length(s, axis)}};
    const int32_t whole = flat.at[1] / RUN * RUN;
    x = term_reshape(g, x, flat);
    const term_id runs = term_reshape(g, term_slice(g, x, 1, 0, whole),
                                      (row_shape){4, {flat.at[0], whole / RUN, RUN, flat.at[2]}});
    const term_id most = term_sum(g, term_squeeze(g, term_sum(g, runs, 2), 2), 1);
    return whole == flat.at[1]
               ? most
               : term_plus(g, most, term_sum(g, term_slice(g, x, 1, whole, flat.at[1]), 1));
}

term_id term_sum(terms *g, term_id x, int32_t axis)
{
    const term *t = &g->at[x];
    row_shape shape = t->shape;
    axis = axis_of(g, x, axis, shape.ndim);
    shape.at[axis] = 1;
    if (t->shape.at[axis] > EW_MAX_SUMMED && !g->stopped)
        return term_reshape(g, sum_in_runs(g, x, axis), shape);
    return view(g, TERM_SUM, x, shape, axis, 0);
}

term_id term_sum_to(terms *g, term_id x, row_shape shape)
{
    for (int32_t axis = shape.ndim - 1; axis >= 0; axis--)
        x = shape.at[axis] == 1 ? term_sum(g, x, axis) : x;
    return x;
}

ew_dtype promoted(ew_dtype a, ew_dtype b)
{
    a = dtype_is_float(a) ? a : 0;
    b = dtype_is_float(b) ? b : 0;
    return !a ? b : !b || a == b ? a : a == EW_F64 || b == EW_F64 ? EW_F64 : EW_F32;
}

int32_t common_domain(terms *g, term_id a, term_id b, const char *what)
{
    const int32_t left = g->at[a].domain;
    const int32_t right = g->at[b].domain;
    const bool differ = left != right && left != SHARED && right != SHARED;
    if (differ && (left == NODE || right == NODE) && left != EDGE && right != EDGE)
        terms_fail(g, "%s gets %s and %s, but x[node] is of no graph; join them in a further call",
                   what, term_shape_text(g, a).text, term_shape_text(g, b).text);
    else if (differ)
        terms_fail(g,
                   "%s gets %s and %s, whose rows are of different things; write x[%s] for a "
                   "node's row at an edge",
                   what, term_shape_text(g, a).text, term_shape_text(g, b).text,
                   domain_name(g, left == EDGE ? right : left));
    return left == SHARED ? right : left;
}

int32_t terms_broadcast(terms *g, term_id *of, int count, const char *what)
{
    term_id placed = of[0];
    row_shape shape = {0};
    for (int i = 0; i < count; i++) {
        placed = common_domain(g, placed, of[i], what) == g->at[placed].domain ? placed : of[i];
        shape.ndim = g->at[of[i]].shape.ndim > shape.ndim ? g->at[of[i]].shape.ndim : shape.ndim;
    }
    for (int32_t axis = 0; axis < shape.ndim; axis++) {
        term_id setter = 0;
        shape.at[axis] = 1;
        for (int i = 0; i < count; i++) {
            const row_shape *own = &g->at[of[i]].shape;
            const int32_t at = axis - shape.ndim + own->ndim;
            if (at < 0 || own->at[at] == 1)
                continue;
            if (setter && shape.at[axis] != own->at[at])
                return terms_fail(g, "%s gets %s and %s, which do not broadcast", what,
                                  term_shape_text(g, setter).text, term_shape_text(g, of[i]).text);
            setter = of[i];
            shape.at[axis] = own->at[at];
        }
    }
    const int32_t domain = g->at[placed].domain;
    for (int i = 0; i < count; i++)
        of[i] = term_expand(g, of[i], shape);
    return domain;
}
