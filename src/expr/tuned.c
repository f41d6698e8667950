/* Recognises the programs that SpMM and SDDMM have kernels for. */
#include "expr/plan.h"
#include "runtime/rows.h"

/* Whether the step takes a run of a row, each element for `repeat` lanes. */
static bool as_term(const ew_program_job *job, const ew_step *s, ew_term *made)
{
    const ew_program *p = job->program;
    const int32_t per_group = s->at.column_step ? p->columns : 1;
    const bool by_group = p->groups > 1 && s->at.group_step;
    *made = (ew_term){rows_at(job->ports[s->port], 0, s->at.first), (ew_site)s->site,
                      s->at.column_step ? 1
                      : by_group        ? p->columns
                                        : p->groups * p->columns,
                      NULL};
    return s->site <= EW_AT_EDGE && s->at.column_step <= 1 && dtype_is_float(made->rows.dtype) &&
           (s->at.group_step == per_group || p->groups == 1 || (!by_group && per_group == 1));
}

/* The first step is a whole row. Any second is another, or its weights. */
static bool as_message(const ew_program_job *job, const ew_step *a, const ew_step *b, ew_message *m)
{
    *m = (ew_message){
        .formula = b ? EW_A_TIMES_B : EW_A, .dtype = job->ports[a->port].dtype, .fold = 1};
    return a->op == EW_DO_LOAD && as_term(job, a, &m->a) && m->a.repeat == 1 &&
           dtype_of_sums(m->dtype) == job->program->real &&
           (!b || (b->op == EW_DO_LOAD && as_term(job, b, &m->b) && m->b.rows.dtype == m->dtype));
}

bool run_if_tuned(call *c, const ew_program_job *job, ew_status *status)
{
    const ew_program *p = job->program;
    const ew_step *sink = &p->steps[p->num_steps - 1];
    const bool is_dot = p->num_steps == 5 && sink->op == EW_DO_STORE && p->sums_groups;
    if (!job->layout.columns || p->num_lookups || p->num_steps > 5 || job->layout.num_edges == 0)
        return false;
    const ew_step *value = &p->steps[is_dot ? p->steps[sink->of[0]].of[0] : sink->of[0]];
    const ew_step *product = value->op == EW_DO_MUL ? value : sink;
    const ew_step *a = &p->steps[product->of[0]];
    const ew_step *b = product->of[1] < 0 ? NULL : &p->steps[product->of[1]];
    ew_message m;
    ew_term out;
    if (p->num_steps != 2 + (b != NULL) + (product != sink) + is_dot || a == b ||
        !(b && b->site == EW_AT_COLUMN ? as_message(job, b, a, &m) : as_message(job, a, b, &m)) ||
        m.a.site != EW_AT_COLUMN || !as_term(job, sink, &out) || out.rows.dtype != m.dtype)
        return false;
    if (is_dot && b && m.b.site == EW_AT_ROW && m.b.repeat == 1 && out.repeat == p->columns) {
        m.fold = p->columns;
        *status = c->backend->map(&c->exec, &(ew_map_job){&job->layout, m, p->groups, out.rows});
        return true;
    }
    if (sink->op < EW_DO_SUM || sink->op > EW_DO_MIN || out.repeat != 1 ||
        (product == value && sink->of[1] >= 0) || (b && (m.b.site != EW_AT_EDGE || m.b.repeat < 4)))
        return false;
    *status = c->backend->reduce(
        &c->exec, &(ew_reduce_job){&job->layout, m, (int64_t)p->groups * p->columns, out.rows,
                                   .reduce = (ew_reduce)(sink->op - EW_DO_SUM)});
    return true;
}
