/* From terms to text: a statement for each term. */
#include "expr/functions.h"

#include <locale.h>
#include <stdlib.h>

typedef struct printer {
    terms *g;
    FILE *out;
    int32_t *labels;
    int32_t numbers[MAX_ARRAYS];
} printer;

static void print_domain(const printer *p, int32_t domain)
{
    fputs(domain < INDEXED ? domain_name(NULL, domain)
                           : input_name(NULL, p->numbers[domain - INDEXED]),
          p->out);
}

static const char *name_of(const term *t)
{
    static const char *const names[] = {
        [TERM_CONSTANT] = "expand", [TERM_DEGREE] = "degree",    [TERM_RANDOM] = "random",
        [TERM_OUTER] = "outer",     [TERM_SOFTMAX] = "softmax",  [TERM_WON] = "won",
        [TERM_ROWS] = "rows",       [TERM_CAT] = "cat",          [TERM_RESHAPE] = "reshape",
        [TERM_EXPAND] = "expand",   [TERM_SLICE] = "slice",      [TERM_SWAP] = "swap",
        [TERM_INPUT] = "rows",      [TERM_SUM] = "unsqueeze(sum"};
    if (t->kind == TERM_SOFTMAX && t->second)
        return "softmax_strict";
    if (t->kind == TERM_REDUCE)
        return t->domain == SHARED ? "total" : reduction_names[t->code - EW_DO_SUM];
    return t->kind == TERM_APPLY  ? function_of(t->code)->name
           : t->kind == TERM_CAST ? ew_dtype_name(t->dtype)
                                  : names[t->kind];
}

/* The domain that its text names last, or SHARED. */
static int32_t named_domain(const terms *g, const term *t)
{
    if (t->kind == TERM_WON || t->kind == TERM_GATHER)
        return g->at[t->of[0]].domain;
    return t->kind == TERM_SOFTMAX ? t->first : t->kind < TERM_MATMUL ? t->domain : SHARED;
}

static void print_call(const printer *p, const term *t)
{
    fprintf(p->out, "%s(", name_of(t));
    if (t->kind == TERM_CONSTANT)
        fprintf(p->out, "%.17g", t->value);
    if (t->kind == TERM_INPUT)
        fputs(input_name(NULL, p->numbers[t->first]), p->out);
    for (int i = 0; i < 3 && t->of[i]; i++)
        fprintf(p->out, "%st%d", i ? ", " : "", p->labels[t->of[i]]);
    if (named_domain(p->g, t) != SHARED) {
        fputs(t->kind == TERM_DEGREE ? "" : ", ", p->out);
        print_domain(p, named_domain(p->g, t));
    }
    if (t->kind == TERM_SUM)
        fprintf(p->out, ", %d), %d", t->first, t->first);
    if (t->kind == TERM_CAT || t->kind == TERM_SLICE || t->kind == TERM_SWAP)
        fprintf(p->out, ", %d", t->first);
    if (t->kind == TERM_SLICE || t->kind == TERM_SWAP)
        fprintf(p->out, ", %d", t->second);
    if (t->kind == TERM_SLICE)
        fprintf(p->out, ", %d", t->second + t->shape.at[t->first]);
    const bool has_shape = t->kind == TERM_CONSTANT || t->kind == TERM_RANDOM ||
                           t->kind == TERM_RESHAPE || t->kind == TERM_EXPAND;
    for (int32_t axis = 0; has_shape && axis < t->shape.ndim; axis++)
        fprintf(p->out, ", %d", t->shape.at[axis]);
    fputc(')', p->out);
}

static void print_term(const printer *p, const term *t)
{
    if (t->kind == TERM_INPUT && t->domain == SHARED) {
        fputs(input_name(NULL, p->numbers[t->first]), p->out);
    } else if (t->kind == TERM_MATMUL) {
        fprintf(p->out, "t%d @ t%d", p->labels[t->of[0]], p->labels[t->of[1]]);
    } else if (t->kind == TERM_GATHER) {
        fprintf(p->out, "t%d[", p->labels[t->of[0]]);
        print_domain(p, named_domain(p->g, t));
        fputc(']', p->out);
    } else {
        print_call(p, t);
    }
}

/* An input tells how many rows a domain has even where its values are not needed. */
static void keep_extents(terms *g, bool *reached)
{
    bool needed[DOMAINS] = {0};
    bool told[DOMAINS] = {0};
    for (term_id t = 1; t < g->count; t++) {
        needed[g->at[t].domain] |= reached[t];
        told[g->at[t].domain] |= reached[t] && g->at[t].kind == TERM_INPUT;
    }
    for (term_id t = 1; t < g->count; t++) {
        const int32_t domain = g->at[t].domain;
        if (g->at[t].kind == TERM_INPUT && domain >= NODE && needed[domain] && !told[domain])
            told[domain] = reached[t] = true;
    }
}

static void number_inputs(printer *p, const bool *reached, bool *used)
{
    for (int32_t i = 0; used && i < p->g->num_inputs; i++)
        used[i] = false;
    for (term_id t = 1; used && t < p->g->count; t++) {
        const term *own = &p->g->at[t];
        if (reached[t] && own->kind == TERM_INPUT)
            used[own->first] = true;
        if (reached[t] && own->domain >= INDEXED)
            used[own->domain - INDEXED] = true;
        if (reached[t] && own->kind == TERM_SOFTMAX && own->first >= INDEXED)
            used[own->first - INDEXED] = true;
    }
    for (int32_t i = 0, next = 0; i < p->g->num_inputs; i++)
        p->numbers[i] = !used || used[i] ? next++ : -1;
}

static void print_all(printer *p, const term_list *roots, const bool *reached)
{
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    const locale_t before = uselocale(plain);
    for (term_id t = 1, next = 0; t < p->g->count; t++) {
        if (!reached[t])
            continue;
        fprintf(p->out, "t%d = ", p->labels[t] = next++);
        print_term(p, &p->g->at[t]);
        fputs("; ", p->out);
    }
    for (int32_t i = 0; i < roots->count; i++)
        fprintf(p->out, "%st%d", i ? ", " : "", p->labels[roots->at[i]]);
    uselocale(before);
    if (plain)
        freelocale(plain);
}

ew_status text_finish(FILE *stream, char **text)
{
    const bool failed = !stream || ferror(stream);
    if (stream && fclose(stream) == 0 && !failed && *text)
        return EW_OK;
    free(stream ? *text : NULL);
    *text = NULL;
    return error_host_memory();
}

ew_status print_terms(terms *g, const term_list *roots, bool *used, char **text)
{
    size_t length = 0;
    bool *reached = terms_reached(g, roots);
    printer p = {g, .labels = terms_notes(g, sizeof *p.labels)};
    p.out = reached && p.labels ? open_memstream(text, &length) : NULL;
    if (p.out) {
        keep_extents(g, reached);
        number_inputs(&p, reached, used);
        print_all(&p, roots, reached);
    }
    free(reached);
    free(p.labels);
    return g->status == EW_OK ? text_finish(p.out, text) : g->status;
}
