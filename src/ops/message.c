#include "ops/message.h"

#include "runtime/rows.h"

#include <stdio.h>
#include <string.h>

/* Of an axis after the first; a vector has 1 on all of them. */
static int64_t length_of(const ew_tensor *t, int32_t axis)
{
    return axis < t->ndim ? t->shape[axis] : 1;
}

static ew_status check_operand(call *c, const ew_graph *graph, const sited *p)
{
    TRY(call_declare(c, p->name, p->tensor, USE_READ));
    TRY(tensor_expect_float(p->name, p->tensor));
    if (p->site == EW_AT_EDGE)
        return tensor_expect_rows(p->name, p->tensor, ew_graph_num_edges(graph), "edges");
    if (p->site == EW_AT_ROW)
        return tensor_expect_rows(p->name, p->tensor, ew_graph_num_dst(graph), "destinations");
    return tensor_expect_rows(p->name, p->tensor, ew_graph_num_src(graph), "sources");
}

/* Writes the shape of `lower` with axes of 1 put in before `at`, and says whether that fits. */
static bool padded_shape(const ew_tensor *lower, const ew_tensor *higher, int32_t at,
                         int64_t *shape)
{
    const int32_t added = higher->ndim - lower->ndim;
    bool fits = true;
    for (int32_t axis = 0; axis < higher->ndim; axis++) {
        shape[axis] = axis < at           ? lower->shape[axis]
                      : axis < at + added ? 1
                                          : lower->shape[axis - added];
        fits &= axis == 0 || shape[axis] == higher->shape[axis] || shape[axis] == 1 ||
                higher->shape[axis] == 1;
    }
    return fits;
}

/* Suggests every view of the operand with fewer axes that would fit. */
static ew_status refuse_ranks(const sited *first, const sited *second)
{
    const ew_tensor *a = first->tensor;
    const ew_tensor *b = second->tensor;
    const sited *lower = a->ndim < b->ndim ? first : second;
    const ew_tensor *higher = a->ndim < b->ndim ? b : a;
    char advice[512] = "";
    for (int32_t at = 1; at <= lower->tensor->ndim; at++) {
        int64_t shape[EW_MAX_DIMS];
        const size_t used = strlen(advice);
        if (!padded_shape(lower->tensor, higher, at, shape) ||
            strstr(advice, shape_to_text(higher->ndim, shape).text))
            continue;
        snprintf(advice + used, sizeof advice - used, "%s%s as %s", used ? " or" : "; view ",
                 used ? "" : lower->name, shape_to_text(higher->ndim, shape).text);
    }
    return FAIL(EW_ERROR_ARGUMENT, "%s has shape %s and %s has %s, but they need the same rank%s",
                first->name, shape_to_text(a->ndim, a->shape).text, second->name,
                shape_to_text(b->ndim, b->shape).text, advice);
}

/* Edge data, if present, is the second. */
static ew_status broadcast(const sited *first, const sited *second, ew_tensor *shape)
{
    const ew_tensor *a = first->tensor;
    const ew_tensor *b = second->tensor;
    const bool on_edges = second->site == EW_AT_EDGE;
    if (b->dtype != a->dtype && !(on_edges && b->dtype == EW_F32 && dtype_is_half(a->dtype)))
        return FAIL(EW_ERROR_ARGUMENT, "%s is %s, but %s is %s", second->name,
                    ew_dtype_name(b->dtype), first->name, ew_dtype_name(a->dtype));
    if (a->ndim != b->ndim && !(on_edges && b->ndim == 1))
        return refuse_ranks(first, second);
    for (int32_t axis = 1; axis < b->ndim; axis++) {
        if (a->shape[axis] != b->shape[axis] && a->shape[axis] != 1 && b->shape[axis] != 1)
            return FAIL(
                EW_ERROR_ARGUMENT,
                "%s has shape %s and %s has %s, which differ on axis %d, and neither is 1 there",
                first->name, shape_to_text(a->ndim, a->shape).text, second->name,
                shape_to_text(b->ndim, b->shape).text, axis);
        shape->shape[axis] = a->shape[axis] == 1 ? b->shape[axis] : a->shape[axis];
    }
    shape->shape[0] = 1;
    return tensor_check_shape("the broadcast message", shape);
}

ew_status combination_check(call *c, const ew_graph *graph, const sited *operands, int count,
                            combination *k)
{
    TRY(graph_check(c, graph));
    int present = 0;
    k->operands[1] = (sited){0};
    for (int i = 0; i < count; i++) {
        if (!operands[i].tensor)
            continue;
        if (present == 2)
            return FAIL(EW_ERROR_ARGUMENT, "all three operands are given, but at most two combine");
        TRY(check_operand(c, graph, &operands[i]));
        k->operands[present++] = operands[i];
    }
    if (present == 0)
        return FAIL(EW_ERROR_ARGUMENT, "%s is NULL, and there is no other operand",
                    operands[0].name);
    k->shape = *k->operands[0].tensor;
    return present == 2 ? broadcast(&k->operands[0], &k->operands[1], &k->shape) : EW_OK;
}

ew_status declare_like(call *c, const char *name, const ew_tensor *t, int use,
                       const ew_tensor *like, int64_t rows)
{
    TRY(call_declare(c, name, t, use));
    if (t->dtype != like->dtype)
        return FAIL(EW_ERROR_ARGUMENT, "%s is %s, but must be %s", name, ew_dtype_name(t->dtype),
                    ew_dtype_name(like->dtype));
    ew_tensor wanted = *like;
    wanted.shape[0] = rows;
    return tensor_expect_shape(name, t, wanted.ndim, wanted.shape);
}

ew_status declare_arg(call *c, ew_reduce reduce, ew_reduce last, const ew_tensor *arg, int use,
                      const ew_tensor *out, int64_t count)
{
    if ((unsigned)reduce > (unsigned)last)
        return FAIL(EW_ERROR_ARGUMENT, "reduce is %d, which is no ew_reduce of this operation",
                    (int)reduce);
    if (reduce != EW_REDUCE_MAX && reduce != EW_REDUCE_MIN)
        return arg ? FAIL(EW_ERROR_ARGUMENT, "arg is given, but only max and min have one") : EW_OK;
    if (!arg && use == USE_WRITE)
        return EW_OK;
    TRY(call_declare(c, "arg", arg, use));
    TRY(tensor_expect_integer("arg", arg, count - 1));
    return tensor_expect_shape("arg", arg, out->ndim, out->shape);
}

ew_status declare_gradient(call *c, const char *name, const ew_tensor *grad, const ew_tensor *of)
{
    if (grad && !of)
        return FAIL(EW_ERROR_ARGUMENT, "%s is wanted, but %s is NULL", name,
                    name + strlen("grad_"));
    return grad ? declare_like(c, name, grad, USE_WRITE, of, of->shape[0]) : EW_OK;
}

ew_status bind_whole(call *c, const ew_tensor *t, ew_site site, ew_term *term)
{
    *term = (ew_term){.site = site, .repeat = 1};
    return call_rows(c, t, &term->rows);
}

ew_status bind_winners(call *c, const ew_tensor *arg, int64_t count, ew_term *winners)
{
    if (!arg || arg->dtype == EW_I32 || count > INT32_MAX || tensor_elements(arg) == 0)
        return bind_whole(c, arg, EW_AT_ROW, winners);
    ew_tensor wide;
    TRY(call_view(c, arg, &wide));
    ew_tensor narrow = ew_dense(NULL, wide.device, EW_I32, wide.ndim, wide.shape);
    TRY(call_allocate(c, NULL, tensor_elements(arg), sizeof(int32_t), (void *)&narrow.data));
    *winners = (ew_term){{narrow.data, tensor_width(arg), EW_I32}, EW_AT_ROW, 1, NULL};
    return call_copy(c, narrow, wide);
}

ew_status scratch_term(call *c, ew_dtype dtype, int64_t rows, int64_t width, ew_site site,
                       ew_term *term)
{
    *term = (ew_term){.site = site, .repeat = 1};
    return rows_allocate(c, dtype_of_sums(dtype), rows, width, &term->rows);
}

/* How many consecutive columns of the messages share one of t's, or 0 if they are not consecutive.
 */
static int64_t trailing_repeat(const ew_tensor *t, const ew_tensor *shape)
{
    int64_t repeat = 1;
    int32_t axis = shape->ndim - 1;
    for (; axis > 0 && length_of(t, axis) == 1; axis--)
        repeat *= shape->shape[axis];
    for (; axis > 0; axis--)
        if (length_of(t, axis) != shape->shape[axis])
            return 0;
    return repeat;
}

/* A table of the offsets that a view with these axes and strides, all below its size, visits. */
static ew_status offset_table(call *c, ew_tensor view, const int64_t **table)
{
    const ew_layout counting = {.num_edges = tensor_elements(&view)};
    int64_t *offsets = NULL;
    TRY(call_allocate(c, NULL, counting.num_edges, sizeof *offsets, (void *)&view.data));
    TRY(call_allocate(c, NULL, counting.num_edges, sizeof *offsets, (void *)&offsets));
    TRY(c->backend->graph->edge_ids(&c->exec, &counting, view.data));
    view.dtype = EW_I64;
    *table = offsets;
    return call_copy(c, ew_dense(offsets, view.device, EW_I64, view.ndim, view.shape), view);
}

static ew_status bind_term(call *c, const sited *p, const ew_tensor *shape, ew_term *term)
{
    TRY(bind_whole(c, p->tensor, p->site, term));
    if (!p->tensor || tensor_width(shape) == 0)
        return EW_OK;
    term->repeat = trailing_repeat(p->tensor, shape);
    if (term->repeat > 0)
        return EW_OK;
    term->repeat = 1;
    ew_tensor view = ew_dense(NULL, shape->device, EW_I64, p->tensor->ndim, p->tensor->shape);
    for (int32_t axis = 0; axis < shape->ndim; axis++) {
        view.strides[axis] = length_of(p->tensor, axis) == 1 ? 0 : view.strides[axis];
        view.shape[axis] = axis ? shape->shape[axis] : 1;
    }
    view.ndim = shape->ndim;
    return offset_table(c, view, &term->map);
}

/* Makes each column of `target` the sum of the columns of the messages that it was broadcast to. */
static ew_status fold_into(call *c, const ew_tensor *target, const ew_tensor *shape, ew_message *m)
{
    m->fold = tensor_width(shape) / tensor_width(target);
    if (m->fold == 0 || trailing_repeat(target, shape) > 0)
        return EW_OK;
    int64_t strides[EW_MAX_DIMS] = {0};
    for (int64_t axis = shape->ndim - 1, stride = 1; axis > 0; stride *= shape->shape[axis--])
        strides[axis] = stride;
    ew_tensor view = {.device = shape->device};
    for (int folded = 0; folded < 2; folded++)
        for (int32_t axis = 1; axis < shape->ndim; axis++)
            if ((length_of(target, axis) == 1) == folded) {
                view.shape[view.ndim] = shape->shape[axis];
                view.strides[view.ndim++] = strides[axis];
            }
    return offset_table(c, view, &m->members);
}

ew_status combination_message(call *c, const combination *k, ew_message *message)
{
    static const ew_formula formulas[] = {[EW_OP_MUL] = EW_A_TIMES_B, [EW_OP_ADD] = EW_A_PLUS_B,
                                          [EW_OP_SUB] = EW_A_MINUS_B, [EW_OP_DIV] = EW_A_OVER_B,
                                          [EW_OP_COPY] = EW_A,        [EW_OP_DOT] = EW_A_TIMES_B};
    *message = (ew_message){.formula = formulas[k->op],
                            .dtype = k->shape.dtype,
                            .fold = k->op == EW_OP_DOT ? k->shape.shape[k->shape.ndim - 1] : 1};
    TRY(bind_term(c, &k->operands[0], &k->shape, &message->a));
    return bind_term(c, &k->operands[1], &k->shape, &message->b);
}

/* The gradient of a message with respect to one of its operands. */
static ew_status derivative(call *c, const combination *k, const sited *grad, int which,
                            ew_message *m)
{
    *m = (ew_message){
        .formula = EW_A, .dtype = k->shape.dtype, .negate = k->op == EW_OP_SUB && which == 1};
    if (k->op == EW_OP_DIV && which == 1) {
        m->formula = EW_QUOTIENT_SLOPE;
        TRY(bind_term(c, &k->operands[0], &k->shape, &m->a));
        TRY(bind_term(c, &k->operands[1], &k->shape, &m->b));
        return bind_term(c, grad, &k->shape, &m->c);
    }
    if (k->op == EW_OP_MUL || k->op == EW_OP_DOT || k->op == EW_OP_DIV) {
        m->formula = k->op == EW_OP_DIV ? EW_A_OVER_B : EW_A_TIMES_B;
        TRY(bind_term(c, &k->operands[!which], &k->shape, &m->b));
    }
    return bind_term(c, grad, &k->shape, &m->a);
}

static void swap_ends(ew_message *m)
{
    ew_site *sites[] = {&m->a.site, &m->b.site, &m->c.site, &m->winners.site, &m->mean_site};
    for (size_t i = 0; i < sizeof sites / sizeof *sites; i++)
        if (*sites[i] != EW_AT_EDGE)
            *sites[i] = *sites[i] == EW_AT_ROW ? EW_AT_COLUMN : EW_AT_ROW;
}

ew_status combination_gradient(call *c, const ew_graph *graph, const combination *k,
                               const upstream *up, ew_site site, const ew_tensor *grad)
{
    if (!grad || tensor_elements(grad) == 0)
        return EW_OK;
    ew_layout layout;
    ew_reduce_job job = {.layout = &layout, .products = up->products};
    ew_message *m = &job.message;
    TRY(graph_layout(c, graph, BY_DESTINATION, &layout));
    TRY(derivative(c, k, &up->grad, k->operands[0].site != site, m));
    TRY(fold_into(c, grad, &k->shape, m));
    m->winners = up->winners;
    m->mean_offsets = up->mean ? layout.offsets : NULL;
    m->mean_site = EW_AT_ROW;
    if (site == EW_AT_EDGE)
        return run_map(c, &layout, m, grad);
    if (site == EW_AT_COLUMN) {
        TRY(graph_layout(c, graph, BY_SOURCE, &layout));
        swap_ends(m);
    }
    return run_reduce(c, &job, grad, NULL);
}

ew_status run_reduce(call *c, ew_reduce_job *job, const ew_tensor *out, const ew_tensor *arg)
{
    if (tensor_elements(out) == 0)
        return EW_OK;
    job->width = tensor_width(out);
    TRY(call_rows(c, out, &job->out));
    TRY(call_rows(c, arg, &job->arg));
    return c->backend->reduce(&c->exec, job);
}

ew_status run_map(call *c, const ew_layout *layout, const ew_message *message, const ew_tensor *out)
{
    if (tensor_elements(out) == 0)
        return EW_OK;
    ew_map_job job = {.layout = layout, .message = *message, .width = tensor_width(out)};
    TRY(call_rows(c, out, &job.out));
    return c->backend->map(&c->exec, &job);
}
