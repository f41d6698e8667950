#include "expr/expr.h"

#include "runtime/lock.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_PLANS = 32, MOST_TEXTS = 512 };

struct kept_plan {
    plan plan;
    atomic_int references;
    kept_plan *next;
    purpose purpose;
    size_t length;
    int64_t key[];
};

void plan_release(const plan *p)
{
    kept_plan *k = (kept_plan *)p;
    if (k && atomic_fetch_sub(&k->references, 1) == 1) {
        plan_clear(&k->plan);
        free(k);
    }
}

static ew_status create(const char *text, size_t length, ew_expr **expr)
{
    ew_expr *e = malloc(sizeof *e + length + 1);
    if (!e)
        return error_host_memory();
    atomic_init(&e->references, 1);
    e->hash = hash_of(text, length);
    e->plans = NULL;
    memcpy(e->text, text, length);
    e->text[length] = '\0';
    const ew_status status = parse_outline(e->text, &e->outline);
    for (int32_t i = 0; i < MAX_ARRAYS; i++)
        e->names[i] = *e->outline.names[i] ? e->outline.names[i] : input_name(NULL, i);
    if (status != EW_OK)
        free(e);
    *expr = status == EW_OK ? e : NULL;
    return status;
}

ew_status ew_expr_parse(const char *text, ew_expr **expr)
{
    if (expr)
        *expr = NULL;
    return error_prefix(text && expr ? create(text, strnlen(text, EW_EXPR_MAX_BYTES + 1), expr)
                                     : error_null(text ? "expr" : "text"),
                        "expr_parse");
}

void ew_expr_free(ew_expr *expr)
{
    if (!expr || atomic_fetch_sub(&expr->references, 1) != 1)
        return;
    for (kept_plan *k = expr->plans, *next; k; k = next) {
        next = k->next;
        plan_release(&k->plan);
    }
    free(expr);
}

ew_status expr_find(const char *text, ew_expr **expr)
{
    static struct {
        uint64_t hash, used;
        ew_expr *expr;
    } known[MOST_TEXTS];
    static uint64_t clock;
    const size_t length = strnlen(text, EW_EXPR_MAX_BYTES + 1);
    const uint64_t hash = hash_of(text, length);
    size_t oldest = 0;
    *expr = NULL;
    lock(LOCK_SHARED);
    for (size_t i = 0; i < MOST_TEXTS && !*expr; i++) {
        oldest = known[i].used < known[oldest].used ? i : oldest;
        if (known[i].hash == hash && known[i].expr && strcmp(known[i].expr->text, text) == 0) {
            known[i].used = ++clock;
            *expr = known[i].expr;
            atomic_fetch_add(&(*expr)->references, 1);
        }
    }
    unlock(LOCK_SHARED);
    if (*expr)
        return EW_OK;
    TRY(create(text, length, expr));
    atomic_fetch_add(&(*expr)->references, 1);
    lock(LOCK_SHARED);
    ew_expr *dropped = known[oldest].expr;
    known[oldest].hash = hash;
    known[oldest].used = ++clock;
    known[oldest].expr = *expr;
    unlock(LOCK_SHARED);
    ew_expr_free(dropped);
    return EW_OK;
}

sparsity sparsity_of(const int64_t *sizes, const ew_expr *expr, const ew_tensor *const *inputs)
{
    sparsity s = {sizes[0] < sizes[2], sizes[1] < sizes[2], true};
    for (int32_t i = 0; expr && i < expr->outline.num_inputs; i++) {
        const int64_t rows =
            expr->outline.roles[i] == ROLE_NODES && inputs[i] ? inputs[i]->shape[0] : 0;
        s.few_indexed &= rows < sizes[2] || rows == sizes[0] || rows == sizes[1];
    }
    return s;
}

void purpose_of_graph(const ew_graph *graph, const ew_expr *expr, const ew_tensor *const *inputs,
                      purpose *p)
{
    if (!graph)
        return;
    const int64_t sizes[] = {ew_graph_num_src(graph), ew_graph_num_dst(graph),
                             ew_graph_num_edges(graph)};
    p->may_pad = atomic_load(&graph->storage->listings[BY_DESTINATION])->layout.may_pad;
    p->sparsity = sparsity_of(sizes, expr, inputs);
}

ew_status expr_terms(const ew_expr *expr, int32_t count, const ew_tensor *const *inputs, terms **g,
                     term_list *results)
{
    *g = terms_create();
    if (!*g)
        return error_host_memory();
    (*g)->num_inputs = count;
    for (int32_t i = 0; i < count; i++) {
        (*g)->inputs[i] = inputs[i] ? *inputs[i] : (ew_tensor){0};
        (*g)->names[i] = expr->names[i];
    }
    return parse_terms(*g, expr->text, NULL, results);
}

static ew_status make_plan(const ew_expr *expr, const purpose *what, const ew_tensor *const *inputs,
                           terms **graph, plan *made)
{
    term_list results;
    TRY(expr_terms(expr, expr->outline.num_inputs, inputs, graph, &results));
    terms *g = *graph;
    if (what->only_shapes)
        return plan_shapes(g, &results, made);
    for (int32_t i = 0; what->reduce && i < results.count; i++)
        results.at[i] = term_reduce(g, what->reduce, results.at[i], 0, what->by);
    terms_normalise(g, &results, what->sparsity);
    if (what->is_backward) {
        const term_list forward = results;
        term_id grads[MAX_ARRAYS];
        for (int32_t i = 0; i < forward.count; i++)
            grads[i] = input_like(g, forward.at[i], result_dtype(g, forward.at[i]));
        terms_pull_back(g, &forward, grads, what->wanted, &results);
        terms_normalise(g, &results, what->sparsity);
    }
    terms_move_to_nodes(g, &results, what->sparsity);
    return plan_create(g, &results, what->may_pad, made);
}

/* The inputs' dtypes, and their shapes without the counts of rows. Returns its bytes. */
static size_t make_key(const ew_expr *expr, const ew_tensor *const *inputs, int64_t *key)
{
    size_t length = 0;
    for (int32_t i = 0; i < expr->outline.num_inputs; i++) {
        const ew_tensor *t = inputs[i];
        key[length++] = t ? t->dtype * (EW_MAX_DIMS + 1) + t->ndim : 0;
        for (int32_t axis = expr->outline.roles[i] != ROLE_SHARED; t && axis < t->ndim; axis++)
            key[length++] = t->shape[axis];
    }
    return length * sizeof *key;
}

/* Puts `fresh`, or else the plan that matches, first. Returns it, with a reference. */
static kept_plan *promote(ew_expr *expr, const purpose *what, const int64_t *key, size_t length,
                          kept_plan *fresh)
{
    kept_plan *found = NULL;
    lock(LOCK_SHARED);
    kept_plan **link = &expr->plans;
    for (int place = 1; *link && !found; place++) {
        const kept_plan *k = *link;
        if (fresh ? place == MOST_PLANS
                  : k->length == length && memcmp(k->key, key, length) == 0 &&
                        memcmp(&k->purpose, what, sizeof *what) == 0) {
            found = *link;
            *link = k->next;
        } else {
            link = &(*link)->next;
        }
    }
    kept_plan *first = fresh ? fresh : found;
    if (first) {
        first->next = expr->plans;
        expr->plans = first;
        atomic_fetch_add(&first->references, 1);
    }
    unlock(LOCK_SHARED);
    if (fresh && found)
        plan_release(&found->plan);
    return first;
}

ew_status expr_plan(ew_expr *expr, const purpose *what, const ew_tensor *const *inputs,
                    const plan **made)
{
    int64_t key[MAX_ARRAYS * (EW_MAX_DIMS + 1)];
    const size_t length = make_key(expr, inputs, key);
    *made = (const plan *)promote(expr, what, key, length, NULL);
    if (*made)
        return EW_OK;
    kept_plan *k = calloc(1, sizeof *k + length);
    if (!k)
        return error_host_memory();
    atomic_init(&k->references, 1);
    k->purpose = *what;
    k->length = length;
    memcpy(k->key, key, length);
    terms *g = NULL;
    const ew_status status = make_plan(expr, what, inputs, &g, &k->plan);
    free(g);
    if (status == EW_OK)
        *made = &promote(expr, what, key, length, k)->plan;
    else
        plan_release(&k->plan);
    return status;
}
