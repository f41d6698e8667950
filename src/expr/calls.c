/* The public calls, which bind tensors by name. */
#include "expr/expr.h"

#include <string.h>

typedef struct request {
    purpose purpose;
    const plan *plan;
    bool allow_tf32;
    const char *names[3 * MAX_ARRAYS];
    const ew_tensor *tensors[3 * MAX_ARRAYS];
    char grad_names[MAX_ARRAYS][NAME_BYTES + 8];
} request;

/* Puts each tensor at the number of the input that it names. */
static ew_status sort_named(const ew_expr *expr, const char *what, const ew_named *given,
                            int32_t count, const ew_tensor **sorted)
{
    if (count < 0 || (count && !given))
        return FAIL(EW_ERROR_ARGUMENT, "%s is NULL, or num_%s is negative", what, what);
    for (const ew_named *one = given; one < given + count; one++) {
        int32_t i = 0;
        while (one->name && i < expr->outline.num_inputs && strcmp(expr->names[i], one->name) != 0)
            i++;
        if (!one->name || i == expr->outline.num_inputs || sorted[i])
            return FAIL(EW_ERROR_ARGUMENT, "%s has '%.64s', which %s", what,
                        one->name ? one->name : "",
                        one->name && sorted[i] ? "it has twice" : "is no tensor of the expression");
        char name[NAME_BYTES + 8];
        snprintf(name, sizeof name, "%s%s", *what == 'g' ? "grad_" : "", one->name);
        TRY(tensor_check(name, one->tensor));
        sorted[i] = one->tensor;
    }
    return EW_OK;
}

static ew_status read_reduction(const ew_expr_args *args, purpose *p)
{
    static const uint8_t codes[] = {EW_DO_SUM,       EW_DO_MEAN, EW_DO_MAX, EW_DO_MIN,
                                    EW_DO_LOGSUMEXP, EW_DO_VAR,  EW_DO_STD};
    if ((unsigned)args->reduce > EW_REDUCE_STD)
        return FAIL(EW_ERROR_ARGUMENT, "reduce is %d, which is no ew_reduce", (int)args->reduce);
    if ((unsigned)args->by > EW_BY_SRC)
        return FAIL(EW_ERROR_ARGUMENT, "by is %d, which is no ew_end", (int)args->by);
    p->reduce = codes[args->reduce];
    p->by = args->by == EW_BY_SRC ? SRC : DST;
    return EW_OK;
}

/* The plan's arrays are the text's inputs, `out`, and then any gradients. */
static ew_status prepare(const ew_graph *graph, const ew_expr_args *given, bool aggregates,
                         request *r)
{
    ew_expr_args args = EW_EXPR_ARGS_INIT;
    const ew_tensor *grads[MAX_ARRAYS + 1] = {0};
    TRY(read_args(given, &args, SIZE_THROUGH(ew_expr_args, reserved)));
    if (!args.expr)
        return error_null("expr");
    const outline *o = &args.expr->outline;
    TRY(sort_named(args.expr, "inputs", args.inputs, args.num_inputs, r->tensors));
    TRY(sort_named(args.expr, "grads", args.grads, r->purpose.is_backward ? args.num_grads : 0,
                   grads));
    TRY(aggregates ? read_reduction(&args, &r->purpose) : EW_OK);
    int32_t next = o->num_inputs;
    for (int32_t i = 0; i < o->num_results; i++, next++) {
        r->names[next] = "out";
        r->tensors[next] = args.out ? args.out + i : NULL;
    }
    for (int32_t i = 0; i < o->num_inputs; i++) {
        r->names[i] = args.expr->names[i];
        r->purpose.wanted[i] = grads[i] != NULL;
        if (!grads[i])
            continue;
        snprintf(r->grad_names[i], sizeof *r->grad_names, "grad_%s", r->names[i]);
        r->names[next] = r->grad_names[i];
        r->tensors[next++] = grads[i];
    }
    r->allow_tf32 = args.allow_tf32;
    purpose_of_graph(graph, args.expr, r->tensors, &r->purpose);
    return expr_plan((ew_expr *)args.expr, &r->purpose, r->tensors, &r->plan);
}

static ew_status run(call *c, const ew_graph *graph, const ew_expr_args *args, bool aggregates,
                     bool is_backward)
{
    request r = {.purpose.is_backward = is_backward};
    if (args && !args->out)
        return error_null("out");
    TRY(prepare(graph, args, aggregates, &r));
    const ew_status status =
        plan_run(c, r.plan, &(bindings){graph, r.names, r.tensors, r.allow_tf32});
    plan_release(r.plan);
    return status;
}

ew_status ew_aggregate(ew_context *context, const ew_graph *graph, const ew_expr_args *args)
{
    RETURN_CALL(context, "aggregate", run(&c, graph, args, true, false));
}

ew_status ew_evaluate(ew_context *context, const ew_graph *graph, const ew_expr_args *args)
{
    RETURN_CALL(context, "evaluate", run(&c, graph, args, false, false));
}

ew_status ew_aggregate_backward(ew_context *context, const ew_graph *graph,
                                const ew_expr_args *args)
{
    RETURN_CALL(context, "aggregate_backward", run(&c, graph, args, true, true));
}

ew_status ew_evaluate_backward(ew_context *context, const ew_graph *graph, const ew_expr_args *args)
{
    RETURN_CALL(context, "evaluate_backward", run(&c, graph, args, false, true));
}

ew_status ew_expr_explain(const ew_graph *graph, const ew_expr_args *args, char **text)
{
    request r = {.purpose.is_backward = args && args->grads};
    ew_status status = text ? prepare(graph, args, false, &r) : error_null("text");
    status = status == EW_OK ? plan_explain(r.plan, r.names, text) : status;
    plan_release(r.plan);
    return error_prefix(status, "expr_explain");
}
