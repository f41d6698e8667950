/* Expressions for frameworks, whose gradients are expressions again, passed as text. */
#include "expr/expr.h"
#include "operators/operators.h"

#include <stdlib.h>
#include <string.h>

static ew_status find_text(const ew_request *r, ew_expr **expr)
{
    *expr = NULL;
    TRY(check_request(expression_operators, r));
    TRY(r->text ? expr_find(r->text, expr) : error_null("text"));
    if (r->num_inputs >= (*expr)->outline.num_inputs && r->num_inputs <= MAX_ARRAYS)
        return EW_OK;
    return FAIL(EW_ERROR_ARGUMENT, "the expression has %d inputs, but %d are given",
                (*expr)->outline.num_inputs, r->num_inputs);
}

static ew_status run_text(call *c, const ew_request *r, const ew_graph *graph, ew_expr *expr)
{
    const char *names[2 * MAX_ARRAYS];
    const ew_tensor *tensors[2 * MAX_ARRAYS];
    const outline *o = &expr->outline;
    purpose what = {0};
    const plan *p = NULL;
    if (r->num_results != o->num_results)
        return FAIL(EW_ERROR_ARGUMENT, "there is room for %d of %d results", r->num_results,
                    o->num_results);
    for (int32_t i = 0; i < o->num_inputs + o->num_results; i++) {
        tensors[i] = r->arrays[i < o->num_inputs ? i : i - o->num_inputs + r->num_inputs];
        names[i] = i < o->num_inputs ? expr->names[i] : "a result";
    }
    purpose_of_graph(graph, expr, tensors, &what);
    TRY(expr_plan(expr, &what, tensors, &p));
    const ew_status status = plan_run(c, p, &(bindings){graph, names, tensors, r->allow_tf32});
    plan_release(p);
    return status;
}

static ew_status run_in(call *c, const ew_request *r, const ew_graph *graph)
{
    ew_expr *expr = NULL;
    ew_status status = find_text(r, &expr);
    status = status == EW_OK ? run_text(c, r, graph, expr) : status;
    ew_expr_free(expr);
    return status;
}

static ew_status run(const ew_request *r, ew_task *t)
{
    RETURN_CALL(t->context, "expression", run_in(&c, r, t->graph));
}

const ew_operator expression_operators[] = {
    {"expression", .flags = EW_MULTIPLIES | EW_LISTS, .run = run},
    {0},
};

/* A kernel is made for the shapes of rows, so a tracer may leave only their counts open. */
static ew_status describe(const ew_request *r, ew_expr *expr, ew_tensor *results, int32_t *count)
{
    ew_tensor known[MAX_ARRAYS];
    const ew_tensor *inputs[MAX_ARRAYS];
    const plan *p = NULL;
    for (int32_t i = 0; i < expr->outline.num_inputs; i++) {
        inputs[i] = r->symbols ? &known[i] : r->arrays[i];
        for (int32_t axis = -1; r->symbols && axis < r->arrays[i]->ndim; axis++)
            if (axis < 0)
                known[i] = *r->arrays[i];
            else if (known[i].shape[axis] < 0 && (axis || expr->outline.roles[i] == ROLE_SHARED))
                known[i].shape[axis] =
                    r->symbols->combine(r->symbols->user, '=', known[i].shape[axis], 0);
    }
    TRY(expr_plan(expr, &(purpose){.only_shapes = true}, inputs, &p));
    *count = p->num_results;
    for (int32_t i = 0, teller = 0; i < *count; i++) {
        const plan_array *a = &p->arrays[p->num_inputs + i];
        int64_t shape[EW_MAX_DIMS] = {domain_rows(p, r->sizes, inputs, a->domain, &teller)};
        for (int32_t axis = 0; axis < a->shape.ndim; axis++)
            shape[axis + 1] = a->shape.at[axis];
        results[i] =
            shaped(a->dtype, a->shape.ndim + (a->domain != SHARED), shape + (a->domain == SHARED));
    }
    plan_release(p);
    return EW_OK;
}

ew_status ew_expression_describe(const ew_request *request, ew_tensor *results, int32_t *count)
{
    ew_expr *expr = NULL;
    ew_status status = find_text(request, &expr);
    status = status == EW_OK ? describe(request, expr, results, count) : status;
    ew_expr_free(expr);
    return error_prefix(status, "expression");
}

ew_status ew_expression_outline(const char *text, uint8_t *roles, int32_t *num_results)
{
    ew_expr *expr = NULL;
    TRY(expr_find(text, &expr));
    memcpy(roles, expr->outline.roles, MAX_ARRAYS);
    *num_results = expr->outline.num_results;
    ew_expr_free(expr);
    return EW_OK;
}

static ew_status compose(terms *g, const ew_request *r, const ew_expression_part *parts,
                         int32_t count, term_list *result)
{
    char letters[] = "abcdefghijklmnopqrstuvwxyz";
    term_id values[sizeof letters];
    if (count >= (int32_t)sizeof letters || r->num_inputs > MAX_ARRAYS)
        return FAIL(EW_ERROR_ARGUMENT, "an operation has too many operands");
    for (g->num_inputs = 0; g->num_inputs < r->num_inputs; g->num_inputs++)
        g->inputs[g->num_inputs] = *r->arrays[g->num_inputs];
    letters[count] = '\0';
    for (int32_t i = 0; i < count; i++) {
        int32_t numbers[MAX_ARRAYS] = {0};
        for (int32_t k = 0; k < parts[i].count && k < MAX_ARRAYS; k++)
            numbers[k] = (int32_t)((uint32_t)parts[i].numbers[k] % MAX_ARRAYS);
        TRY(parse_terms(g, parts[i].text, numbers, result));
        values[i] = result->at[0];
    }
    *result = (term_list){1, {parse_with(g, r->text, letters, values)}};
    return g->status;
}

ew_status ew_expression_compose(const ew_request *request, const ew_expression_part *parts,
                                int32_t count, ew_tensor *row, bool *is_dense, char **text)
{
    terms *g = terms_create();
    term_list result;
    ew_status status = g ? compose(g, request, parts, count, &result) : error_host_memory();
    status = status == EW_OK ? print_terms(g, &result, NULL, text) : status;
    if (status == EW_OK) {
        const term *t = &g->at[result.at[0]];
        *row = (ew_tensor){.dtype = t->dtype, .ndim = t->shape.ndim};
        for (int32_t axis = 0; axis < row->ndim; axis++)
            row->shape[axis] = t->shape.at[axis];
        if (t->kind == TERM_MATMUL)
            terms_normalise(g, &result, sparsity_of(request->sizes, NULL, NULL));
        *is_dense = t->kind == TERM_MATMUL && g->at[result.at[0]].kind == TERM_MATMUL;
    }
    free(g);
    return status;
}

/* A derivative in the making. */
typedef struct deriving {
    terms *g;
    const bool *flags;
    ew_dtype real;
    int32_t num_inputs;
    term_list results, found;
    int32_t origins[MAX_ARRAYS]; /* of each of the graph's inputs, as a pick */
    term_id stand_ins[MAX_TERMS];
} deriving;

static term_id further_input(deriving *d, int32_t result, int32_t origin)
{
    const term_id like = d->results.at[result];
    const term_id made = input_like(d->g, like, result_dtype(d->g, like));
    if (made)
        d->origins[d->g->num_inputs - 1] = origin;
    return made;
}

static void pull_back(deriving *d, bool from_all)
{
    term_id grads[MAX_ARRAYS] = {0};
    bool wanted[MAX_ARRAYS] = {0};
    memcpy(wanted, d->flags, (size_t)d->num_inputs);
    for (int32_t i = 0; i < d->results.count; i++)
        if ((from_all || d->flags[d->num_inputs + i]) &&
            result_dtype(d->g, d->results.at[i]) != EW_I32)
            grads[i] = further_input(d, i, d->num_inputs + d->results.count + i);
    terms_pull_back(d->g, &d->results, grads, wanted, &d->found);
}

/* The heavy term that a result holds without rounding, or 0. */
static term_id held_by(const deriving *d, term_id result)
{
    const term_id core = term_core(d->g, result, d->real);
    const term *t = &d->g->at[core];
    const bool is_exact =
        t->kind != TERM_REDUCE || is_arg(t) || result_dtype(d->g, result) == d->real;
    return is_heavy(t) && is_exact ? core : 0;
}

/* Adds the heavy terms that the gradients read, and that the forward pass can know. */
static void add_saved(deriving *d)
{
    terms *g = d->g;
    bool *needs_grads = terms_notes(g, sizeof *needs_grads);
    bool *reached = needs_grads ? terms_notes(g, sizeof *reached) : NULL;
    const term_id count = reached ? g->count : 0;
    for (term_id t = 1; t < count; t++) {
        const term *own = &g->at[t];
        needs_grads[t] = (own->kind == TERM_INPUT && own->first >= d->num_inputs) ||
                         needs_grads[own->of[0]] || needs_grads[own->of[1]] ||
                         needs_grads[own->of[2]];
    }
    for (int32_t i = 0; reached && i < d->found.count; i++)
        reached[d->found.at[i]] = true;
    for (int32_t i = 0; i < d->results.count; i++)
        d->stand_ins[held_by(d, d->results.at[i])] = d->results.at[i];
    for (term_id t = count - 1; t > 0; t--) {
        const term *own = &g->at[t];
        const bool saves = is_heavy(own) && !needs_grads[t];
        const bool widens =
            own->kind == TERM_REDUCE && !is_arg(own) && result_dtype(g, t) != d->real;
        if (reached[t] && saves && !d->stand_ins[t] && d->results.count < MAX_ARRAYS / 4)
            list_append(g, &d->results, widens ? term_cast(g, t, d->real) : t);
        for (int i = 0; reached[t] && !saves && i < 3; i++)
            reached[own->of[i]] = true;
    }
    free(needs_grads);
    free(reached);
}

static term_id substituted(terms *g, term_id old, term_id made, const void *user)
{
    const deriving *d = user;
    return d->stand_ins[old] ? term_reshape(g, d->stand_ins[old], g->at[old].shape) : made;
}

static void read_results(deriving *d)
{
    for (int32_t i = 0; i < d->results.count; i++) {
        const term_id held = held_by(d, d->results.at[i]);
        if (held && !d->stand_ins[held])
            d->stand_ins[held] = further_input(d, i, d->num_inputs + i);
    }
    const term_list before = d->found;
    terms_rewrite(d->g, &d->found, substituted, d);
    for (int32_t i = 0; i < before.count; i++)
        d->found.at[i] = term_in_dtype(d->g, d->found.at[i], result_dtype(d->g, before.at[i]));
}

static void push_forward(deriving *d)
{
    terms *g = d->g;
    int32_t tangents[MAX_ARRAYS];
    for (int32_t i = 0; i < MAX_ARRAYS; i++) {
        tangents[i] = i < d->num_inputs && d->flags[i] ? g->num_inputs : -1;
        if (tangents[i] == MAX_ARRAYS)
            tangents[i] = terms_fail(g, "a derivative needs more than %d tensors", MAX_ARRAYS);
        if (tangents[i] > 0) {
            d->origins[g->num_inputs] = d->num_inputs + d->results.count + i;
            g->inputs[g->num_inputs++] = g->inputs[i];
        }
    }
    terms_push_forward(g, &d->results, tangents, &d->found);
}

static ew_status derive(deriving *d, const ew_request *r, const ew_expr *expr, ew_derivation how,
                        int32_t *picks, char **text)
{
    TRY(expr_terms(expr, d->num_inputs, r->arrays, &d->g, &d->results));
    terms_normalise(d->g, &d->results, sparsity_of(r->sizes, expr, r->arrays));
    d->real = terms_real(d->g, &d->results);
    for (int32_t i = 0; i < d->num_inputs; i++)
        d->origins[i] = i;
    if (how == EW_FORWARD)
        push_forward(d);
    else
        pull_back(d, how == EW_SAVING);
    if (how == EW_SAVING) {
        add_saved(d);
        return print_terms(d->g, &d->results, NULL, text);
    }
    bool used[MAX_ARRAYS];
    read_results(d);
    TRY(print_terms(d->g, &d->found, used, text));
    for (int32_t i = 0; i < d->g->num_inputs; i++)
        if (used[i])
            *picks++ = d->origins[i];
    *picks = -1;
    return EW_OK;
}

static ew_status explain(const ew_request *r, ew_expr *expr, char **text)
{
    const purpose what = {.sparsity = sparsity_of(r->sizes, expr, r->arrays)};
    const plan *p = NULL;
    TRY(expr_plan(expr, &what, r->arrays, &p));
    const ew_status status = plan_explain(p, expr->names, text);
    plan_release(p);
    return status;
}

ew_status ew_expression_derive(const ew_request *request, ew_derivation how, const bool *flags,
                               int32_t *picks, char **text)
{
    ew_expr *expr = NULL;
    deriving *d = calloc(1, sizeof *d);
    ew_status status = d ? find_text(request, &expr) : error_host_memory();
    *picks = -1;
    if (status == EW_OK) {
        d->flags = flags;
        d->num_inputs = request->num_inputs;
        status = how == EW_EXPLAINED ? explain(request, expr, text)
                                     : derive(d, request, expr, how, picks, text);
        free(d->g);
    }
    free(d);
    ew_expr_free(expr);
    return error_prefix(status, "expression");
}
