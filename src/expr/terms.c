/* Keeping terms, and walking them. */
#include "expr/terms.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

terms *terms_create(void)
{
    terms *g = malloc(sizeof *g);
    if (g) {
        memset(g, 0, offsetof(terms, at[1]));
        g->count = 1;
    }
    return g;
}

term_id terms_fail(terms *g, const char *format, ...)
{
    if (g->stopped)
        return 0;
    char message[768];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    g->status = error_set(EW_ERROR_ARGUMENT, "%s", message);
    g->stopped = true;
    return 0;
}

uint64_t hash_of(const void *bytes, size_t size)
{
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, size - at < sizeof word ? size - at : sizeof word);
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 29;
    }
    return hash;
}

static int32_t end_of(const terms *g, const term *t)
{
    if (t->kind == TERM_GATHER)
        return g->at[t->of[0]].domain;
    if (t->domain == SHARED)
        return SHARED;
    int32_t end = t->kind >= TERM_MATMUL ? SHARED : MIXED;
    for (int i = 0; i < 3; i++) {
        const int32_t own = g->at[t->of[i]].end;
        end = end == SHARED ? own : own == SHARED || own == end ? end : MIXED;
    }
    return end;
}

term_id terms_add(terms *g, term t)
{
    _Static_assert(offsetof(term, value) == offsetof(term, end) + sizeof t.end, "no padding");
    if (g->stopped)
        return 0;
    for (int i = 0; i < 3; i++) {
        const term *x = &g->at[term_core(g, t.of[i], 0)];
        if (!dtype_is_float(x->dtype) && t.kind != TERM_WON && t.kind != TERM_RANDOM &&
            t.kind != TERM_RESHAPE)
            return terms_fail(g, "%s is %s, but only an index or a seed holds integers",
                              x->kind == TERM_INPUT ? input_name(g, x->first) : "an arg",
                              ew_dtype_name(x->dtype));
    }
    int64_t width = 1;
    int64_t bound = 1;
    for (int32_t axis = 0; axis < t.shape.ndim && bound <= EW_EXPR_MAX_WIDTH; axis++) {
        width *= t.shape.at[axis];
        bound *= t.shape.at[axis] ? t.shape.at[axis] : 1;
    }
    if (bound > EW_EXPR_MAX_WIDTH)
        return terms_fail(g, "a row has more than %d elements", EW_EXPR_MAX_WIDTH);
    for (int32_t axis = t.shape.ndim; axis < EW_MAX_DIMS; axis++)
        t.shape.at[axis] = 0;
    t.width = (int32_t)width;
    t.end = end_of(g, &t);
    const size_t size = sizeof g->table / sizeof *g->table;
    size_t at = hash_of(&t, sizeof t) % size;
    for (; g->table[at]; at = (at + 1) % size)
        // NOLINTNEXTLINE(*-memory-comparison): -0 is not 0, and a NaN is itself
        if (memcmp(&g->at[g->table[at]], &t, sizeof t) == 0)
            return g->table[at];
    if (g->count == MAX_TERMS)
        return terms_fail(g, "the expression has more than %d terms", MAX_TERMS);
    g->at[g->count] = t;
    g->table[at] = (uint16_t)g->count;
    return g->count++;
}

void terms_tie(terms *g, int32_t extent, int32_t domain)
{
    for (int32_t i = 0; i < g->num_ties; i++)
        if (g->ties[i].extent == extent && g->ties[i].domain == domain)
            return;
    if (g->num_ties == MAX_TIES)
        terms_fail(g, "arrays are indexed in more than %d ways", MAX_TIES);
    else
        g->ties[g->num_ties++] = (tie){(int16_t)extent, (int16_t)domain};
}

void *terms_notes(terms *g, size_t size)
{
    void *notes = g->stopped ? NULL : calloc(MAX_TERMS, size);
    if (!notes && !g->stopped) {
        g->status = error_host_memory();
        g->stopped = true;
    }
    return notes;
}

bool *terms_reached(terms *g, const term_list *roots)
{
    bool *reached = terms_notes(g, sizeof *reached);
    if (!reached)
        return NULL;
    for (int32_t i = 0; i < roots->count; i++)
        reached[roots->at[i]] = true;
    for (term_id t = g->count - 1; t > 0; t--)
        for (int i = 0; reached[t] && i < 3; i++)
            reached[g->at[t].of[i]] = true;
    reached[0] = false;
    return reached;
}

void terms_rewrite(terms *g, term_list *roots, term_rule rule, const void *user)
{
    bool *reached = terms_reached(g, roots);
    term_id *made = reached ? terms_notes(g, sizeof *made) : NULL;
    for (term_id t = 1, count = g->count; made && t < count; t++) {
        const term_id *of = g->at[t].of;
        if (reached[t])
            made[t] = rule(g, t, term_like(g, t, made[of[0]], made[of[1]], made[of[2]]), user);
    }
    for (int32_t i = 0; made && i < roots->count; i++)
        roots->at[i] = made[roots->at[i]];
    free(reached);
    free(made);
}

void list_append(terms *g, term_list *list, term_id t)
{
    if (list->count == MAX_ARRAYS)
        terms_fail(g, "the expression has more than %d results", MAX_ARRAYS);
    else
        list->at[list->count++] = t;
}

const char *input_name(const terms *g, int32_t input)
{
#define TEN(tens)                                                                       \
    "$" tens "0", "$" tens "1", "$" tens "2", "$" tens "3", "$" tens "4", "$" tens "5", \
        "$" tens "6", "$" tens "7", "$" tens "8", "$" tens "9"
    static const char *const numbered[] = {TEN(""),  TEN("1"), TEN("2"), TEN("3"), TEN("4"),
                                           TEN("5"), TEN("6"), TEN("7"), TEN("8"), TEN("9")};
    return g && g->names[input] ? g->names[input] : numbered[input];
}

const char *domain_name(const terms *g, int32_t domain)
{
    static const char *const names[] = {"shared", "edge", "src", "dst", "node"};
    return domain < INDEXED ? names[domain] : input_name(g, domain - INDEXED);
}

shape_text term_shape_text(const terms *g, term_id t)
{
    const term *own = &g->at[t];
    shape_text s;
    int used = snprintf(s.text, sizeof s.text, "[%.40s",
                        own->domain == SHARED ? "" : domain_name(g, own->domain));
    for (int32_t axis = 0; axis < own->shape.ndim; axis++)
        used += snprintf(s.text + used, sizeof s.text - (size_t)used, "%s%d", used > 1 ? ", " : "",
                         own->shape.at[axis]);
    snprintf(s.text + used, sizeof s.text - (size_t)used, "]");
    return s;
}

int32_t outer_length(const row_shape *s, int32_t axis)
{
    int32_t length = 1;
    while (axis > 0)
        length *= s->at[--axis];
    return length;
}

int32_t inner_length(const row_shape *s, int32_t axis)
{
    int32_t length = 1;
    while (++axis < s->ndim)
        length *= s->at[axis];
    return length;
}

ew_dtype terms_real(const terms *g, const term_list *roots)
{
    for (int32_t i = 0; i < g->num_inputs; i++)
        if (g->inputs[i].dtype == EW_F64)
            return EW_F64;
    term_id last = 0;
    for (int32_t i = 0; i < roots->count; i++)
        last = roots->at[i] > last ? roots->at[i] : last;
    while (last > 0 && g->at[last].dtype != EW_F64)
        last--;
    return last ? EW_F64 : EW_F32;
}

term_id term_core(const terms *g, term_id t, ew_dtype real)
{
    while (g->at[t].kind == TERM_RESHAPE || (g->at[t].kind == TERM_CAST && g->at[t].dtype == real))
        t = g->at[t].of[0];
    return t;
}
