/* A plan in words. */
#include "expr/functions.h"
#include "expr/plan.h"

typedef struct teller {
    const plan *plan;
    const char *const *names;
    FILE *out;
} teller;

static void tell_array(const teller *t, const char *before, int32_t array)
{
    const int32_t first_scratch = t->plan->num_inputs + t->plan->num_results;
    if (array >= t->plan->num_inputs && array < first_scratch)
        fprintf(t->out, "%sresult %d", before, array - t->plan->num_inputs);
    else if (array < first_scratch)
        fprintf(t->out, "%s%s", before, t->names[array]);
    else
        fprintf(t->out, "%sscratch %d", before, array - first_scratch);
}

static const char *domain_word(const teller *t, int32_t domain)
{
    return domain < INDEXED ? domain_name(NULL, domain) : t->names[domain - INDEXED];
}

static void tell_pass(const teller *t, const stage *s)
{
    const ew_program *p = &s->program;
    if (s->by > EDGE)
        fprintf(t->out, "a pass over the edges by %s", domain_word(t, s->by));
    else
        fprintf(t->out, "a pass over the %s rows", domain_word(t, s->rows));
    fprintf(t->out, ", in %d steps of %d x %d lanes", p->num_steps, p->groups, p->columns);
    for (int writes = 0; writes < 2; writes++) {
        bool is_told[EW_MAX_PORTS] = {0};
        const char *before = writes ? "; writes " : "; reads ";
        for (const ew_step *step = p->steps; step < p->steps + p->num_steps; step++) {
            const bool reads = step->op >= EW_DO_LOAD && step->op <= EW_DO_RANDOM;
            if (!(writes ? step->op >= EW_DO_STORE : reads) || is_told[step->port])
                continue;
            for (int32_t i = 0; i < s->num_arrays; i++)
                is_told[i] |= s->arrays[i] == s->arrays[step->port];
            tell_array(t, before, s->arrays[step->port]);
            before = ", ";
            if (step->op > EW_DO_STORE)
                fprintf(t->out, " (%s)", reduction_names[step->op - EW_DO_SUM]);
        }
    }
}

static void tell_stage(const teller *t, const stage *s)
{
    if (s->kind == STAGE_PASS) {
        tell_pass(t, s);
        return;
    }
    if (s->kind == STAGE_DEGREE)
        fprintf(t->out, "the degrees by %s", domain_word(t, s->rows));
    else
        fprintf(t->out, "a matrix product over the %s rows", domain_word(t, s->rows));
    for (int32_t i = 1; i < s->num_arrays; i++)
        tell_array(t, i == 1 ? "; reads " : ", ", s->arrays[i]);
    tell_array(t, "; writes ", s->arrays[0]);
}

ew_status plan_explain(const plan *p, const char *const *names, char **text)
{
    static const char *const reasons[] = {
        [KEPT_NOT] = "it is a result",
        [KEPT_BY_NATURE] = "it is a matrix product that is too large for registers",
        [KEPT_FOR_PRODUCT] = "a matrix product that is too large for registers reads it",
        [KEPT_FOR_SIZE] = "the expression is too large for one kernel",
        [KEPT_FOR_SHAPE] = "its elements do not line up with those of the rest",
        [KEPT_FOR_SPEED] =
            "it is a few numbers, which each lane of a wide row would compute again"};
    size_t length = 0;
    const teller t = {p, names, open_memstream(text, &length)};
    for (int32_t i = 0; t.out && i < p->num_stages; i++) {
        fprintf(t.out, "%d. ", i + 1);
        tell_stage(&t, &p->stages[i]);
        fputc('\n', t.out);
    }
    bool stores = false;
    for (int32_t i = p->num_inputs; t.out && i < p->num_arrays; i++) {
        const plan_array *a = &p->arrays[i];
        if (a->domain != EDGE)
            continue;
        tell_array(&t, "Stored for each edge: ", i);
        fprintf(t.out, ", %d of %s, because %s.\n", a->width, ew_dtype_name(a->dtype),
                reasons[i < p->num_inputs + p->num_results ? KEPT_NOT : a->reason]);
        stores = true;
    }
    if (t.out && !stores)
        fputs("Nothing is stored for each edge.\n", t.out);
    return text_finish(t.out, text);
}
