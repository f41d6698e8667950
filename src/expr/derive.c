/* Derivatives, which are terms again. */
#include "expr/rewrite.h"

#include <stdlib.h>

ew_dtype result_dtype(const terms *g, term_id result)
{
    if (is_arg(&g->at[term_core(g, result, 0)]))
        return EW_I32;
    const ew_dtype dtype = promoted(g->at[result].dtype, 0);
    return dtype ? dtype : EW_F32;
}

term_id input_like(terms *g, term_id result, ew_dtype dtype)
{
    const term *t = &g->at[result];
    if (g->num_inputs == MAX_ARRAYS || t->shape.ndim == EW_MAX_DIMS)
        return terms_fail(g, "a derivative needs more than %d tensors, or %d axes in a row",
                          MAX_ARRAYS, EW_MAX_DIMS - 1);
    ew_tensor *input = &g->inputs[g->num_inputs];
    *input = (ew_tensor){.dtype = dtype, .ndim = t->domain != SHARED};
    for (int32_t axis = 0; axis < t->shape.ndim; axis++)
        input->shape[input->ndim++] = t->shape.at[axis];
    return term_input(g, g->num_inputs++, t->domain);
}

static term_id zeros_like(terms *g, term_id x)
{
    return term_constant(g, 0, g->at[x].shape);
}

static term_id times(terms *g, term_id a, term_id b)
{
    return term_apply(g, EW_DO_MUL, a, b, 0);
}

/* Whether a derivative goes through an operand. */
static bool passes(const terms *g, term_id y, int which)
{
    const term *t = &g->at[y];
    if (!t->of[which] || t->kind == TERM_RANDOM || t->kind == TERM_WON || is_arg(t))
        return false;
    if (t->kind == TERM_REDUCE)
        return t->code != EW_DO_PEAK;
    return t->kind != TERM_APPLY || function_of(t->code)->slopes[which];
}

static term_id through_function(terms *g, term_id y, int which, term_id change)
{
    const term *t = &g->at[y];
    return parse_with(g, function_of(t->code)->slopes[which], "abcyg",
                      (term_id[]){t->of[0], t->of[1], t->of[2], y, change});
}

/* A score as it was before it was broadcast to the values. */
static term_id narrow_score(const terms *g, const term *t)
{
    return g->at[t->of[1]].kind == TERM_EXPAND ? g->at[t->of[1]].of[0] : t->of[1];
}

/* Times the slope of a reduction in each edge's value. */
static term_id through_reduction(terms *g, term_id y, term_id change)
{
    const term *t = &g->at[y];
    const term_id x = t->of[0];
    const int32_t d = t->domain;
    if (t->code == EW_DO_SUM)
        return change;
    if (t->code == EW_DO_MAX || t->code == EW_DO_MIN) {
        const term_id arg =
            term_reduce(g, t->code == EW_DO_MAX ? EW_DO_ARGMAX : EW_DO_ARGMIN, x, 0, d);
        return term_apply(g, EW_DO_WHERE, term_won(g, arg, d), change, term_number(g, 0));
    }
    if (t->code == EW_DO_LOGSUMEXP || t->code == EW_DO_ATTEND)
        return times(g, change, softmax_weights(g, t->of[1] ? narrow_score(g, t) : x, d));
    const term_id centre = term_reduce(g, t->code == EW_DO_MASS ? EW_DO_PEAK : EW_DO_MEAN, x, 0, d);
    const term_id share = term_apply(g, EW_DO_DIV, term_number(g, 1), term_degree(g, d), 0);
    const char *text = t->code == EW_DO_MEAN   ? "g * n"
                       : t->code == EW_DO_MASS ? "g * exp(x - c)"
                       : t->code == EW_DO_VAR
                           ? "g * (2 * n) * (x - c)"
                           : "where(y == 0, 0, g * n / where(y == 0, 1, y)) * (x - c)";
    return parse_with(g, text, "gxcny",
                      (term_id[]){change, x, term_gather(g, centre, d), term_gather(g, share, d),
                                  term_gather(g, y, d)});
}

/* The gradient of the narrow score. The result stands in for a further pass over the edges. */
static term_id score_gradient(terms *g, term_id y, term_id grad)
{
    const term *t = &g->at[y];
    const term_id score = narrow_score(g, t);
    const row_shape shape = g->at[score].shape;
    const term_id own = term_sum_to(g, times(g, term_gather(g, grad, t->domain), t->of[0]), shape);
    const term_id mean = term_gather(g, term_sum_to(g, times(g, grad, y), shape), t->domain);
    return times(g, softmax_weights(g, score, t->domain), term_apply(g, EW_DO_SUB, own, mean, 0));
}

static term_id padded(terms *g, const term *t, term_id grad)
{
    const int32_t axis = t->first;
    row_shape rest = t->shape;
    rest.at[axis] = t->second;
    grad = rest.at[axis] ? term_cat(g, term_constant(g, 0, rest), grad, axis) : grad;
    rest.at[axis] = g->at[t->of[0]].shape.at[axis] - t->second - t->shape.at[axis];
    return rest.at[axis] ? term_cat(g, grad, term_constant(g, 0, rest), axis) : grad;
}

static term_id pulled(terms *g, term_id y, int which, term_id grad)
{
    const term *t = &g->at[y];
    const term *x = &g->at[t->of[which]];
    const int32_t start = t->kind == TERM_CAT && which ? g->at[t->of[0]].shape.at[t->first] : 0;
    switch (t->kind) {
    case TERM_REDUCE:
        if (t->domain == SHARED)
            return grad;
        return which ? score_gradient(g, y, grad)
                     : through_reduction(g, y, term_gather(g, grad, t->domain));
    case TERM_OUTER:
        return term_reshape(
            g, term_matmul(g, t->of[!which], which ? grad : term_swap(g, grad, 0, 1)), x->shape);
    case TERM_GATHER:
        return term_reduce(g, EW_DO_SUM, grad, 0, x->domain);
    case TERM_MATMUL:
        grad = t->dtype && g->at[grad].dtype != t->dtype ? term_cast(g, grad, t->dtype) : grad;
        return which ? term_outer(g, t->of[0], grad)
                     : term_matmul(g, grad, term_swap(g, t->of[1], 0, 1));
    case TERM_APPLY:
        return through_function(g, y, which, grad);
    case TERM_SUM:
        return term_expand(g, grad, x->shape);
    case TERM_CAT:
        return term_slice(g, grad, t->first, start, start + x->shape.at[t->first]);
    case TERM_RESHAPE:
        return term_reshape(g, grad, x->shape);
    case TERM_EXPAND:
        return term_sum_to(g, grad, x->shape);
    case TERM_SLICE:
        return padded(g, t, grad);
    case TERM_SWAP:
        return term_swap(g, grad, t->first, t->second);
    default:
        return grad;
    }
}

/* With the rows of a domain. A shared value's gradient is the sum over all that use it. */
static term_id placed(terms *g, term_id grad, int32_t user, int32_t domain)
{
    if (domain != SHARED)
        return term_rows(g, grad, domain);
    if (user == SHARED || g->at[grad].kind == TERM_OUTER)
        return grad;
    return term_reduce(g, EW_DO_SUM, term_rows(g, grad, user), 0, SHARED);
}

term_id term_in_dtype(terms *g, term_id x, ew_dtype dtype)
{
    return result_dtype(g, x) == dtype ? x : term_cast(g, x, dtype);
}

static term_id input_gradient(terms *g, int32_t input, const term_id *adjoints, term_id count)
{
    term_id first = 0;
    term_id total = 0;
    for (term_id t = 1; t < count; t++) {
        if (g->at[t].kind != TERM_INPUT || g->at[t].first != input)
            continue;
        first = first ? first : t;
        if (adjoints[t])
            total = total ? term_plus(g, total, term_rows(g, adjoints[t], g->at[total].domain))
                          : adjoints[t];
    }
    if (!first || !dtype_is_float(g->inputs[input].dtype))
        return terms_fail(g, "%s has no gradient, since it %s", input_name(g, input),
                          first ? "holds integers" : "is not used");
    total = total ? total : term_rows(g, zeros_like(g, first), g->at[first].domain);
    return term_in_dtype(g, total, g->inputs[input].dtype);
}

void terms_pull_back(terms *g, const term_list *results, const term_id *grads, const bool *wanted,
                     term_list *found)
{
    const term_id count = g->count;
    bool *varies = terms_notes(g, sizeof *varies);
    term_id *adjoints = terms_notes(g, sizeof *adjoints);
    found->count = 0;
    for (term_id t = 1; varies && t < count; t++) {
        varies[t] = g->at[t].kind == TERM_INPUT && wanted[g->at[t].first];
        for (int i = 0; i < 3; i++)
            varies[t] |= varies[g->at[t].of[i]] && passes(g, t, i);
    }
    for (int32_t i = 0; adjoints && i < results->count; i++)
        adjoints[results->at[i]] = term_plus(g, adjoints[results->at[i]], grads[i]);
    for (term_id y = count - 1; varies && adjoints && y > 0; y--) {
        const term *t = &g->at[y];
        for (int i = 0; adjoints[y] && i < 3; i++) {
            if (!varies[t->of[i]] || !passes(g, y, i))
                continue;
            const term_id x = t->kind == TERM_REDUCE && i ? narrow_score(g, t) : t->of[i];
            const term_id grad = pulled(g, y, i, adjoints[y]);
            adjoints[x] = term_plus(g, adjoints[x], placed(g, grad, t->domain, g->at[x].domain));
        }
    }
    for (int32_t i = 0; adjoints && i < g->num_inputs; i++)
        if (wanted[i])
            list_append(g, found, input_gradient(g, i, adjoints, count));
    free(varies);
    free(adjoints);
}

static term_id pushed(terms *g, term_id y, int which, term_id tangent)
{
    const term *t = &g->at[y];
    term_id of[] = {t->of[0], t->of[1]};
    if (t->kind == TERM_APPLY)
        return through_function(g, y, which, tangent);
    if (t->kind == TERM_REDUCE) {
        if (which)
            tangent =
                times(g, tangent, term_apply(g, EW_DO_SUB, of[0], term_gather(g, y, t->domain), 0));
        return term_reduce(g, EW_DO_SUM, through_reduction(g, y, tangent), 0, t->domain);
    }
    if (t->kind == TERM_CAT)
        of[!which] = zeros_like(g, of[!which]);
    of[which] = tangent;
    return t->kind == TERM_CAST ? tangent : term_like(g, y, of[0], of[1], 0);
}

void terms_push_forward(terms *g, const term_list *results, const int32_t *tangents,
                        term_list *found)
{
    bool *reached = terms_reached(g, results);
    term_id *changes = reached ? terms_notes(g, sizeof *changes) : NULL;
    found->count = 0;
    for (term_id y = 1, count = g->count; changes && y < count; y++) {
        const term *t = &g->at[y];
        if (reached[y] && t->kind == TERM_INPUT && tangents[t->first] >= 0)
            changes[y] = term_input(g, tangents[t->first], t->domain);
        for (int i = 0; reached[y] && i < 3; i++)
            if (changes[t->of[i]] && passes(g, y, i))
                changes[y] = term_plus(g, changes[y],
                                       term_rows(g, pushed(g, y, i, changes[t->of[i]]), t->domain));
    }
    for (int32_t i = 0; changes && i < results->count; i++) {
        const term_id y = results->at[i];
        const term_id change =
            changes[y] ? changes[y] : term_rows(g, zeros_like(g, y), g->at[y].domain);
        if (result_dtype(g, y) != EW_I32)
            list_append(g, found, term_in_dtype(g, change, result_dtype(g, y)));
    }
    free(reached);
    free(changes);
}
