#include "graph/index.h"
#include "ops/message.h"
#include "runtime/rows.h"

/* Declares a tensor with a row for each group, and one like it with a row for each member. */
static ew_status declare_sides(call *c, const ew_groups *groups, const operand *by_group,
                               const operand *by_row)
{
    TRY(call_declare(c, by_group->name, by_group->given, by_group->use));
    TRY(tensor_expect_axis(by_group->name, by_group->given));
    if (!by_row->given)
        return error_null(by_row->name);
    TRY(declare_like(c, by_row->name, by_row->given, by_row->use, by_group->given,
                     by_row->given->shape[0]));
    return groups_check(c, groups, by_row->given->shape[0], by_group->given->shape[0], 0);
}

static ew_status scatter(call *c, const ew_scatter_args *given)
{
    ew_scatter_args args = EW_SCATTER_ARGS_INIT;
    TRY(read_args(given, &args, SIZE_THROUGH(ew_scatter_args, accumulate)));
    TRY(call_declare(c, "x", args.x, USE_READ));
    TRY(tensor_expect_axis("x", args.x));
    TRY(tensor_expect_float("x", args.x));
    if (!args.out)
        return error_null("out");
    TRY(declare_like(c, "out", args.out, USE_WRITE | (args.accumulate ? USE_READ : 0), args.x,
                     args.out->shape[0]));
    TRY(declare_arg(c, args.reduce, EW_REDUCE_LOGSUMEXP, args.arg, USE_WRITE, args.out,
                    args.x->shape[0]));
    TRY(groups_check(c, &args.groups, args.x->shape[0], args.out->shape[0], 0));
    ew_layout layout;
    ew_reduce_job job = {.layout = &layout,
                         .message = {.formula = EW_A, .dtype = args.x->dtype, .fold = 1},
                         .reduce = args.reduce,
                         .accumulate = args.accumulate};
    TRY(groups_layout(c, &args.groups, args.x->shape[0], args.out->shape[0], &layout));
    TRY(bind_whole(c, args.x, EW_AT_EDGE, &job.message.a));
    return run_reduce(c, &job, args.out, args.arg);
}

/* Whether a GPU reads it from the host. */
static bool is_fetched(const call *c, const ew_tensor *x)
{
    return c->backend->stream && x->device.type == EW_DEVICE_CPU;
}

/* Binds a declared table where it is, on the host too. */
static ew_status bind_table(call *c, const ew_tensor *x, ew_rows *rows)
{
    if (!is_fetched(c, x) || tensor_elements(x) == 0)
        return call_rows(c, x, rows);
    if (!tensor_rows_are_contiguous(x))
        return FAIL(EW_ERROR_ARGUMENT, "x is on the host, but its rows are not contiguous");
    void *(*const device_address)(void *) = c->backend->stream->device_address;
    const ew_rows host = {x->data, x->shape[0] > 1 ? x->strides[0] : 0, x->dtype};
    for (int corner = 0; corner < 4; corner++)
        if (!device_address(
                rows_at(host, corner / 2 * (x->shape[0] - 1), corner % 2 * (tensor_width(x) - 1))
                    .data))
            return FAIL(EW_ERROR_ARGUMENT, "x is on the host, but not pinned; see ew_pin");
    *rows = (ew_rows){device_address(host.data), host.stride, host.dtype};
    return EW_OK;
}

/* Copies rows without sorting anything. */
static ew_status gather_rows(call *c, const ew_groups *groups, const ew_tensor *x,
                             const ew_tensor *out)
{
    ew_gather_job job = {.count = out->shape[0], .width = tensor_width(out)};
    int32_t *index = NULL;
    TRY(groups_of_rows(c, groups, job.count, x->shape[0], &index));
    if (tensor_elements(out) == 0)
        return EW_OK;
    job.index = index;
    TRY(call_rows(c, out, &job.out));
    if (!is_fetched(c, x) && packing_is_wasteful(x, job.count))
        return rows_pick(c, x, index, job.count, job.out);
    TRY(bind_table(c, x, &job.x));
    return c->backend->gather(&c->exec, &job);
}

static ew_status gather(call *c, const ew_gather_args *given, int use)
{
    ew_gather_args args = EW_GATHER_ARGS_INIT;
    TRY(read_args(given, &args, SIZE_THROUGH(ew_gather_args, out)));
    TRY(declare_sides(c, &args.groups, &(operand){.name = "x", .given = args.x, .use = use},
                      &(operand){.name = "out", .given = args.out, .use = USE_WRITE}));
    return gather_rows(c, &args.groups, args.x, args.out);
}

static ew_status scatter_backward(call *c, const ew_scatter_backward_args *given)
{
    ew_scatter_backward_args args = EW_SCATTER_BACKWARD_ARGS_INIT;
    TRY(read_args(given, &args, SIZE_THROUGH(ew_scatter_backward_args, reserved)));
    TRY(tensor_check("grad_out", args.grad_out));
    TRY(tensor_expect_float("grad_out", args.grad_out));
    TRY(declare_sides(c, &args.groups,
                      &(operand){.name = "grad_out", .given = args.grad_out, .use = USE_READ},
                      &(operand){.name = "grad_x", .given = args.grad_x, .use = USE_WRITE}));
    const int64_t rows = args.grad_x->shape[0];
    const int64_t groups = args.grad_out->shape[0];
    TRY(declare_arg(c, args.reduce, EW_REDUCE_LOGSUMEXP, args.arg, USE_READ, args.grad_out, rows));
    if (args.reduce == EW_REDUCE_SUM)
        return gather_rows(c, &args.groups, args.grad_out, args.grad_x);
    ew_message m = {
        .formula = EW_A, .dtype = args.grad_out->dtype, .fold = 1, .mean_site = EW_AT_ROW};
    if (args.reduce == EW_REDUCE_LOGSUMEXP) {
        TRY(declare_like(c, "x", args.x, USE_READ, args.grad_out, rows));
        TRY(declare_like(c, "out", args.out, USE_READ, args.grad_out, groups));
        m.formula = EW_EXP_SHIFTED;
        TRY(bind_whole(c, args.x, EW_AT_EDGE, &m.a));
        TRY(bind_whole(c, args.out, EW_AT_ROW, &m.b));
    }
    TRY(bind_whole(c, args.grad_out, EW_AT_ROW, m.formula == EW_A ? &m.a : &m.c));
    TRY(bind_whole(c, args.arg, EW_AT_ROW, &m.winners));
    ew_layout layout;
    TRY(groups_layout(c, &args.groups, rows, groups, &layout));
    m.mean_offsets = args.reduce == EW_REDUCE_MEAN ? layout.offsets : NULL;
    return run_map(c, &layout, &m, args.grad_x);
}

ew_status ew_scatter(ew_context *context, const ew_scatter_args *args)
{
    RETURN_CALL(context, "scatter", scatter(&c, args));
}

ew_status ew_segment_reduce(ew_context *context, const ew_scatter_args *args)
{
    RETURN_CALL(context, "segment_reduce", scatter(&c, args));
}

ew_status ew_scatter_backward(ew_context *context, const ew_scatter_backward_args *args)
{
    RETURN_CALL(context, "scatter_backward", scatter_backward(&c, args));
}

ew_status ew_gather(ew_context *context, const ew_gather_args *args)
{
    RETURN_CALL(context, "gather", gather(&c, args, USE_READ));
}

ew_status ew_fetch_rows(ew_context *context, const ew_gather_args *args)
{
    RETURN_CALL(context, "fetch_rows", gather(&c, args, USE_READ | USE_HOST));
}
