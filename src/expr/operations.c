/* Terms that compute, or that go between domains. Only what is exact is simplified: x * 0 stays. */
#include "expr/functions.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

term_id term_number(terms *g, double value)
{
    return term_constant(g, value, (row_shape){0});
}

term_id term_input(terms *g, int32_t input, int32_t domain)
{
    const ew_tensor *given = &g->inputs[input];
    const int32_t skipped = domain != SHARED;
    if (input >= g->num_inputs || !given->dtype)
        return terms_fail(g, "no tensor is given for %s", input_name(g, input));
    if (given->ndim < skipped || given->ndim - skipped >= EW_MAX_DIMS)
        return terms_fail(g, "%s has %d axes, but needs %d to %d", input_name(g, input),
                          given->ndim, skipped, EW_MAX_DIMS - 1 + skipped);
    term t = {TERM_INPUT, .dtype = given->dtype, domain, .first = input,
              .shape = {.ndim = given->ndim - skipped}};
    for (int32_t axis = 0; axis < t.shape.ndim; axis++) {
        const int64_t length = given->shape[axis + skipped];
        t.shape.at[axis] = length < 0 || length > INT32_MAX ? INT32_MAX : (int32_t)length;
    }
    if (domain != SHARED)
        terms_tie(g, DOMAINS + input, domain);
    return terms_add(g, t);
}

static bool is_number(const terms *g, term_id x, double value)
{
    return x && g->at[x].kind == TERM_CONSTANT && g->at[x].value == value;
}

/* A whole power, or a square root or its inverse; else 0. */
static term_id simple_power(terms *g, term_id x, double power)
{
    if (power == 0 || fabs(power) > 16 || (fabs(power) != 0.5 && power != floor(power)))
        return 0;
    if (power < 0)
        return term_apply(g, EW_DO_DIV, term_number(g, 1), simple_power(g, x, -power), 0);
    if (power <= 1)
        return power == 1 ? x : term_apply(g, EW_DO_SQRT, x, 0, 0);
    const term_id root = simple_power(g, x, floor(power / 2));
    const term_id square = term_apply(g, EW_DO_MUL, root, root, 0);
    return fmod(power, 2) ? term_apply(g, EW_DO_MUL, square, x, 0) : square;
}

static term_id folded(terms *g, const term *t)
{
    const term *a = &g->at[t->of[0]];
    const term *b = &g->at[t->of[1]];
    if (t->code == EW_DO_POW && b->kind == TERM_CONSTANT)
        return simple_power(g, t->of[0], b->value);
    if (t->code == EW_DO_WHERE && a->kind == TERM_CONSTANT)
        return t->of[a->value != 0 ? 1 : 2];
    if (t->code == EW_DO_NEG && a->kind == TERM_APPLY && a->code == EW_DO_NEG)
        return a->of[0];
    if ((t->code == EW_DO_MUL || t->code == EW_DO_DIV) && is_number(g, t->of[1], 1))
        return t->of[0];
    if (t->code == EW_DO_MUL && is_number(g, t->of[0], 1))
        return t->of[1];
    if (a->kind != TERM_CONSTANT || b->kind != TERM_CONSTANT)
        return 0;
    switch (t->code) {
    case EW_DO_NEG:
        return term_constant(g, -a->value, t->shape);
    case EW_DO_ADD:
        return term_constant(g, a->value + b->value, t->shape);
    case EW_DO_SUB:
        return term_constant(g, a->value - b->value, t->shape);
    case EW_DO_MUL:
        return term_constant(g, a->value * b->value, t->shape);
    case EW_DO_DIV:
        return term_constant(g, a->value / b->value, t->shape);
    case EW_DO_EQUAL:
        return term_constant(g, a->value == b->value, t->shape);
    default:
        return 0;
    }
}

term_id term_apply(terms *g, ew_opcode code, term_id a, term_id b, term_id c)
{
    if (g->stopped)
        return 0;
    const function *f = function_of(code);
    term t = {TERM_APPLY, code, .of = {a, b, c}};
    t.domain = terms_broadcast(g, t.of, f->arity, f->name);
    t.shape = g->at[t.of[0]].shape;
    for (int i = code == EW_DO_WHERE; i < 3 && (code < EW_DO_LESS || code > EW_DO_EQUAL); i++)
        t.dtype = promoted(t.dtype, g->at[t.of[i]].dtype);
    const term_id simpler = folded(g, &t);
    if (simpler && g->at[simpler].dtype == t.dtype && g->at[simpler].domain == t.domain)
        return simpler;
    return terms_add(g, t);
}

term_id term_plus(terms *g, term_id a, term_id b)
{
    return a && b ? term_apply(g, EW_DO_ADD, a, b, 0) : a + b;
}

term_id term_cast(terms *g, term_id x, ew_dtype dtype)
{
    const term *t = &g->at[x];
    return terms_add(g, (term){TERM_CAST, .dtype = dtype, t->domain, {x}, .shape = t->shape});
}

term_id term_rows(terms *g, term_id x, int32_t domain)
{
    const term *t = &g->at[x];
    if (t->domain == domain)
        return x;
    if (t->domain != SHARED && (t->domain == EDGE || domain == EDGE))
        return terms_fail(g, "%s cannot be taken as rows of %s", term_shape_text(g, x).text,
                          domain_name(g, domain));
    if (t->domain != SHARED)
        terms_tie(g, t->domain, domain);
    return terms_add(g, (term){TERM_ROWS, .dtype = t->dtype, domain, {x}, .shape = t->shape});
}

term_id term_gather(terms *g, term_id x, int32_t domain)
{
    if (domain == EDGE || domain == NODE)
        return term_rows(g, x, domain);
    x = term_rows(g, x, domain);
    return terms_add(
        g, (term){TERM_GATHER, .dtype = g->at[x].dtype, EDGE, {x}, .shape = g->at[x].shape});
}

static term_id on_edges(terms *g, term_id x, int32_t domain, const char *what)
{
    if (domain == EDGE || domain == NODE || (g->at[x].domain != EDGE && g->at[x].domain != SHARED))
        return terms_fail(g, "%s goes from edges to src, dst or an index, but gets %s and %s", what,
                          term_shape_text(g, x).text, domain_name(g, domain));
    return term_rows(g, x, EDGE);
}

term_id term_reduce(terms *g, ew_opcode code, term_id x, term_id score, int32_t domain)
{
    term t = {TERM_REDUCE, code, .domain = domain, .of = {x, score}};
    if (domain == SHARED && g->at[x].domain == SHARED)
        return terms_fail(g, "total gets %s, which has no rows", term_shape_text(g, x).text);
    if (score)
        terms_broadcast(g, t.of, 2, "attend");
    for (int i = 0; i < 2 && t.of[i] && domain != SHARED; i++)
        t.of[i] = on_edges(g, t.of[i], domain, reduction_names[code - EW_DO_SUM]);
    t.shape = g->at[t.of[0]].shape;
    t.dtype = is_arg(&t) ? EW_I32 : promoted(g->at[x].dtype, g->at[score].dtype);
    return terms_add(g, t);
}

term_id term_softmax(terms *g, term_id x, int32_t domain, bool is_strict)
{
    x = on_edges(g, x, domain, "softmax");
    return terms_add(g, (term){TERM_SOFTMAX,
                               .dtype = promoted(g->at[x].dtype, 0),
                               EDGE,
                               {x},
                               domain,
                               is_strict,
                               .shape = g->at[x].shape});
}

term_id term_won(terms *g, term_id arg, int32_t domain)
{
    const term *core = &g->at[term_core(g, arg, 0)];
    if (core->domain != domain || domain == EDGE || domain == NODE || core->dtype != EW_I32 ||
        (core->kind != TERM_INPUT && !is_arg(core)))
        return terms_fail(g, "won takes the i32 args of %s", domain_name(g, domain));
    return terms_add(g, (term){TERM_WON, .domain = EDGE, {arg}, .shape = g->at[arg].shape});
}

term_id term_degree(terms *g, int32_t domain)
{
    if (domain == EDGE || domain == NODE)
        return terms_fail(g, "degree takes src, dst or an index");
    return terms_add(g, (term){TERM_DEGREE, .domain = domain});
}

term_id term_random(terms *g, term_id seed, int32_t domain, row_shape shape)
{
    const term *t = &g->at[seed];
    if (t->kind != TERM_INPUT || t->domain != SHARED || dtype_is_float(t->dtype) ||
        t->width * ew_dtype_size(t->dtype) != 8)
        return terms_fail(g, "a seed is an input of one i64, or of two i32");
    shape = g->at[term_expand(g, term_number(g, 0), shape)].shape;
    return terms_add(g, (term){TERM_RANDOM, .domain = domain, {seed}, .shape = shape});
}

term_id term_matmul(terms *g, term_id x, term_id weight)
{
    const term *w = &g->at[weight];
    row_shape shape = g->at[x].shape;
    if (w->domain != SHARED || w->shape.ndim != 2 || shape.ndim == 0 ||
        shape.at[shape.ndim - 1] != w->shape.at[0])
        return terms_fail(g, "@ gets %s and %s, but needs [..., K] and a shared [K, M]",
                          term_shape_text(g, x).text, term_shape_text(g, weight).text);
    shape.at[shape.ndim - 1] = w->shape.at[1];
    return terms_add(g, (term){TERM_MATMUL,
                               .dtype = promoted(g->at[x].dtype, w->dtype),
                               g->at[x].domain,
                               {x, weight},
                               .shape = shape});
}

term_id term_outer(terms *g, term_id a, term_id b)
{
    const int32_t domain = common_domain(g, a, b, "outer");
    const row_shape shape = {2, {term_length(g, a, -1), term_length(g, b, -1)}};
    if (!g->stopped && outer_length(&g->at[a].shape, g->at[a].shape.ndim - 1) !=
                           outer_length(&g->at[b].shape, g->at[b].shape.ndim - 1))
        return terms_fail(g, "outer gets %s and %s, which differ before their last axes",
                          term_shape_text(g, a).text, term_shape_text(g, b).text);
    return terms_add(g, (term){TERM_OUTER,
                               .dtype = promoted(g->at[a].dtype, g->at[b].dtype),
                               SHARED,
                               {term_rows(g, a, domain), term_rows(g, b, domain)},
                               .shape = shape});
}

term_id term_like(terms *g, term_id old, term_id a, term_id b, term_id c)
{
    const term *t = &g->at[old];
    if (g->stopped || (t->of[0] == a && t->of[1] == b && t->of[2] == c))
        return g->stopped ? 0 : old;
    switch (t->kind) {
    case TERM_REDUCE:
        return term_reduce(g, t->code, a, b, t->domain);
    case TERM_OUTER:
        return term_outer(g, a, b);
    case TERM_SOFTMAX:
        return term_softmax(g, a, t->first, t->second);
    case TERM_WON:
        return term_won(g, a, g->at[a].domain);
    case TERM_GATHER:
        return term_gather(g, a, g->at[t->of[0]].domain);
    case TERM_ROWS:
        return term_rows(g, a, t->domain);
    case TERM_MATMUL:
        return term_matmul(g, a, b);
    case TERM_APPLY:
        return term_apply(g, t->code, a, b, c);
    case TERM_CAST:
        return term_cast(g, a, t->dtype);
    case TERM_SUM:
        return term_sum(g, a, t->first);
    case TERM_CAT:
        return term_cat(g, a, b, t->first);
    case TERM_RESHAPE:
        return term_reshape(g, a, t->shape);
    case TERM_EXPAND:
        return term_expand(g, a, t->shape);
    case TERM_SLICE:
        return term_slice(g, a, t->first, t->second, t->second + t->shape.at[t->first]);
    case TERM_SWAP:
        return term_swap(g, a, t->first, t->second);
    default:
        return old;
    }
}
