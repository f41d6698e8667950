/* Typed matmuls and dense layers. A dense layer is a typed one whose tensors lack the first axis.
 */
#include "graph/index.h"
#include "ops/message.h"
#include "ops/values.h"
#include "runtime/rows.h"

#include <inttypes.h>

/* Every tensor of a product or of its gradients; `y` is out or grad_out. */
typedef struct product {
    const ew_groups *groups; /* NULL for a dense layer */
    const ew_tensor *x, *weight, *bias, *y;
    const ew_tensor *grad_x, *grad_weight, *grad_bias;
    bool backward, accumulate, relu, allow_tf32;
} product;

/* The sizes that the first of these tensors to be present implies. */
static ew_status find_sizes(const product *p, int64_t *sizes)
{
    const int32_t typed = p->groups != NULL;
    const ew_tensor *weight = p->weight ? p->weight : p->grad_weight;
    if (weight) {
        const char *name = p->weight ? "weight" : "grad_weight";
        TRY(tensor_check(name, weight));
        if (weight->ndim != 2 + typed)
            return FAIL(EW_ERROR_ARGUMENT, "%s has shape %s, but needs %s", name,
                        shape_to_text(weight->ndim, weight->shape).text,
                        typed ? "[types, K, M]" : "[K, M]");
        sizes[0] = typed ? weight->shape[0] : 1;
        sizes[1] = weight->shape[typed];
        sizes[2] = weight->shape[typed + 1];
        return check_sides(sizes[1], sizes[2]);
    }
    TRY(tensor_check("grad_bias", p->grad_bias));
    sizes[0] = typed && p->grad_bias->ndim > 0 ? p->grad_bias->shape[0] : 1;
    sizes[1] = 0;
    sizes[2] = p->y->shape[1];
    return EW_OK;
}

/* `sizes` becomes R, K and M. */
static ew_status declare_product(call *c, const product *p, int64_t *sizes)
{
    const ew_tensor *lead = p->backward ? p->y : p->x;
    TRY(declare_values(c, p->backward ? "grad_out" : "x", lead, USE_READ, 2,
                       p->backward ? "[rows, M]" : "[rows, K]", NULL));
    if (!p->weight && (!p->backward || p->grad_x || (!p->grad_weight && !p->grad_bias)))
        return error_null("weight");
    TRY(find_sizes(p, sizes));
    const int32_t typed = p->groups != NULL;
    const int64_t rows = lead->shape[0];
    const int64_t by_depth[] = {rows, sizes[1]};
    const int64_t by_width[] = {rows, sizes[2]};
    const int64_t biases[] = {sizes[0], sizes[2]};
    const int wanted = USE_WRITE | USE_OPTIONAL;
    TRY(declare_shaped(c, "weight", p->weight, USE_READ | USE_OPTIONAL, 2 + typed, sizes + !typed,
                       lead));
    if (p->backward) {
        TRY(tensor_expect_shape("grad_out", p->y, 2, by_width));
        TRY(p->grad_weight ? declare_shaped(c, "x", p->x, USE_READ, 2, by_depth, lead) : EW_OK);
        TRY(declare_shaped(c, "grad_x", p->grad_x, wanted, 2, by_depth, lead));
        TRY(declare_shaped(c, "grad_weight", p->grad_weight, wanted, 2 + typed, sizes + !typed,
                           lead));
        TRY(declare_shaped(c, "grad_bias", p->grad_bias, wanted, 1 + typed, biases + !typed, lead));
    } else {
        if (p->x->shape[1] != sizes[1])
            return FAIL(EW_ERROR_ARGUMENT, "x has %" PRId64 " columns, but weight takes %" PRId64,
                        p->x->shape[1], sizes[1]);
        TRY(declare_shaped(c, "bias", p->bias, USE_READ | USE_OPTIONAL, 1 + typed, biases + !typed,
                           lead));
        TRY(declare_shaped(c, "out", p->y, USE_WRITE | (p->accumulate ? USE_READ : 0), 2, by_width,
                           lead));
    }
    return typed ? groups_check(c, p->groups, rows, sizes[0], USE_HOST) : EW_OK;
}

static ew_status bind_listed(call *c, const ew_tensor *t, const ew_layout *layout,
                             ew_listed_rows *l)
{
    *l = (ew_listed_rows){.ids = layout->edge_ids, .wide_ids = layout->wide_edge_ids};
    return call_rows(c, t, &l->rows);
}

/* A dense layer's bias is a vector, which is one row if it is contiguous. */
static ew_status bind_bias(call *c, const ew_tensor *bias, bool is_output, ew_rows *rows)
{
    TRY(call_rows(c, bias, rows));
    if (!bias || bias->ndim == 2)
        return EW_OK;
    const ew_rows given = *rows;
    const bool contiguous = given.stride == 1 || bias->shape[0] <= 1;
    rows->stride = 0;
    if (contiguous)
        return EW_OK;
    TRY(call_allocate(c, NULL, bias->shape[0], ew_dtype_size(bias->dtype), (void *)&rows->data));
    return is_output
               ? EW_OK
               : rows_copy(c, (ew_rows){rows->data, 1, given.dtype}, given, bias->shape[0], 1);
}

static ew_status bias_gradient(call *c, const product *p, ew_layout layout)
{
    ew_reduce_job job = {.layout = &layout,
                         .message = {.formula = EW_A, .dtype = p->y->dtype, .fold = 1},
                         .width = p->y->shape[1]};
    if (!p->groups)
        TRY(flat_layout(c, p->y->shape[0], &layout));
    ew_rows given;
    TRY(call_rows(c, p->grad_bias, &given));
    TRY(bind_bias(c, p->grad_bias, true, &job.out));
    TRY(bind_whole(c, p->y, EW_AT_EDGE, &job.message.a));
    TRY(c->backend->reduce(&c->exec, &job));
    return job.out.data == given.data ? EW_OK
                                      : call_store(c, p->grad_bias, job.out.data, job.out.dtype);
}

static bool is_wanted(const ew_tensor *output)
{
    return output && tensor_elements(output) > 0;
}

static ew_status gradients(call *c, const product *p, const ew_layout *layout, ew_matmul_job job)
{
    if (is_wanted(p->grad_bias))
        TRY(bias_gradient(c, p, *layout));
    if (is_wanted(p->grad_weight)) {
        TRY(bind_listed(c, p->x, layout, &job.x));
        TRY(bind_listed(c, p->y, layout, &job.y));
        TRY(bind_matrices(c, p->grad_weight, true, &job.weight));
        TRY(c->backend->weight_gradient(&c->exec, &job));
    }
    if (!is_wanted(p->grad_x))
        return EW_OK;
    TRY(bind_listed(c, p->y, layout, &job.x));
    TRY(bind_listed(c, p->grad_x, layout, &job.y));
    TRY(bind_matrices(c, p->weight, false, &job.weight));
    job.weight = flipped(job.weight);
    job.width = job.depth;
    job.depth = p->y->shape[1];
    return c->backend->matmul(&c->exec, &job);
}

static ew_status multiply(call *c, const product *p)
{
    int64_t sizes[3];
    TRY(declare_product(c, p, sizes));
    ew_layout layout = {0};
    if (p->groups)
        TRY(groups_layout(c, p->groups, p->y->shape[0], sizes[0], &layout));
    ew_matmul_job job = {.offsets = layout.offsets,
                         .segments = sizes[0],
                         .batches = 1,
                         .count = p->y->shape[0],
                         .depth = sizes[1],
                         .width = sizes[2],
                         .accumulate = p->accumulate,
                         .relu = p->relu,
                         .allow_tf32 = p->allow_tf32,
                         .clears_rest = true};
    if (p->backward)
        return gradients(c, p, &layout, job);
    if (!is_wanted(p->y))
        return EW_OK;
    TRY(bind_listed(c, p->x, &layout, &job.x));
    TRY(bind_listed(c, p->y, &layout, &job.y));
    TRY(bind_matrices(c, p->weight, false, &job.weight));
    TRY(bind_bias(c, p->bias, false, &job.bias));
    return c->backend->matmul(&c->exec, &job);
}

static ew_status typed_matmul(call *c, const ew_matmul_args *given)
{
    ew_matmul_args a = EW_MATMUL_ARGS_INIT;
    TRY(read_args(given, &a, SIZE_THROUGH(ew_matmul_args, allow_tf32)));
    return multiply(c, &(product){&a.groups, a.x, a.weight, a.bias, a.out,
                                  .accumulate = a.accumulate, .allow_tf32 = a.allow_tf32});
}

static ew_status typed_backward(call *c, const ew_matmul_backward_args *given)
{
    ew_matmul_backward_args a = EW_MATMUL_BACKWARD_ARGS_INIT;
    TRY(read_args(given, &a, SIZE_THROUGH(ew_matmul_backward_args, reserved)));
    return multiply(c,
                    &(product){&a.groups, a.x, a.weight, NULL, a.grad_out, a.grad_x, a.grad_weight,
                               a.grad_bias, .backward = true, .allow_tf32 = a.allow_tf32});
}

static ew_status linear(call *c, const ew_linear_args *given)
{
    ew_linear_args a = EW_LINEAR_ARGS_INIT;
    TRY(read_args(given, &a, SIZE_THROUGH(ew_linear_args, reserved)));
    return multiply(c, &(product){NULL, a.x, a.weight, a.bias, a.out, .accumulate = a.accumulate,
                                  .relu = a.relu, .allow_tf32 = a.allow_tf32});
}

enum { PRODUCT_TENSORS = 7 };

/* Product i of a group, whose fields point to lists. */
static product member_of(product group, int64_t i, const ew_tensor **tensors)
{
    const ew_tensor **fields[PRODUCT_TENSORS] = {&group.x,        &group.weight, &group.bias,
                                                 &group.y,        &group.grad_x, &group.grad_weight,
                                                 &group.grad_bias};
    for (int f = 0; f < PRODUCT_TENSORS; f++)
        tensors[f] = *fields[f] = *fields[f] ? *fields[f] + i : NULL;
    if (group.backward && !group.grad_weight)
        tensors[0] = NULL;
    return group;
}

static ew_status check_apart(const product *group, int64_t i, int64_t other)
{
    const ew_tensor *own[PRODUCT_TENSORS];
    const ew_tensor *others[PRODUCT_TENSORS];
    member_of(*group, i, own);
    member_of(*group, other, others);
    for (int f = group->backward ? 4 : 3; f < PRODUCT_TENSORS; f++)
        for (int g = 0; own[f] && g < PRODUCT_TENSORS; g++)
            if (others[g] && tensors_overlap(own[f], others[g]))
                return FAIL(EW_ERROR_ARGUMENT,
                            "an output of product %" PRId64
                            " overlaps a tensor of product %" PRId64,
                            i, other);
    return EW_OK;
}

static ew_status in_product(ew_status status, int64_t i)
{
    return status == EW_OK ? EW_OK : FAIL(status, "product %" PRId64 ": %s", i, ew_last_error());
}

/* All are checked before any is computed. */
static ew_status multiply_each(call *c, const product *group, int64_t count)
{
    if (count < 0)
        return FAIL(EW_ERROR_ARGUMENT, "count is %" PRId64 ", but must not be negative", count);
    const ew_tensor *tensors[PRODUCT_TENSORS];
    for (int64_t i = 0; i < count; i++) {
        const product p = member_of(*group, i, tensors);
        const ew_status status = declare_product(c, &p, (int64_t[3]){0});
        c->operand_count = 0;
        TRY(in_product(status, i));
        for (int64_t other = 0; other < i; other++) {
            TRY(check_apart(group, i, other));
            TRY(check_apart(group, other, i));
        }
    }
    for (int64_t i = 0; i < count; i++) {
        const product p = member_of(*group, i, tensors);
        TRY(in_product(multiply(c, &p), i));
        TRY(call_write_back(c));
        c->operand_count = 0;
        if (!c->owes_wait)
            call_release_to(c, NULL);
    }
    return EW_OK;
}

static ew_status grouped(call *c, const ew_grouped_matmul_args *given)
{
    ew_grouped_matmul_args a = EW_GROUPED_MATMUL_ARGS_INIT;
    TRY(read_args(given, &a, SIZE_THROUGH(ew_grouped_matmul_args, reserved)));
    return multiply_each(
        c, &(product){NULL, a.x, a.weight, a.bias, a.out, .allow_tf32 = a.allow_tf32}, a.count);
}

static ew_status grouped_backward(call *c, const ew_grouped_matmul_backward_args *given)
{
    ew_grouped_matmul_backward_args a = EW_GROUPED_MATMUL_BACKWARD_ARGS_INIT;
    TRY(read_args(given, &a, SIZE_THROUGH(ew_grouped_matmul_backward_args, reserved)));
    return multiply_each(c,
                         &(product){NULL, a.x, a.weight, NULL, a.grad_out, a.grad_x, a.grad_weight,
                                    a.grad_bias, .backward = true, .allow_tf32 = a.allow_tf32},
                         a.count);
}

ew_status ew_segment_matmul(ew_context *context, const ew_matmul_args *args)
{
    RETURN_CALL(context, "segment_matmul", typed_matmul(&c, args));
}

ew_status ew_gather_matmul(ew_context *context, const ew_matmul_args *args)
{
    RETURN_CALL(context, "gather_matmul", typed_matmul(&c, args));
}

ew_status ew_matmul_backward(ew_context *context, const ew_matmul_backward_args *args)
{
    RETURN_CALL(context, "matmul_backward", typed_backward(&c, args));
}

ew_status ew_linear(ew_context *context, const ew_linear_args *args)
{
    RETURN_CALL(context, "linear", linear(&c, args));
}

ew_status ew_grouped_matmul(ew_context *context, const ew_grouped_matmul_args *args)
{
    RETURN_CALL(context, "grouped_matmul", grouped(&c, args));
}

ew_status ew_grouped_matmul_backward(ew_context *context,
                                     const ew_grouped_matmul_backward_args *args)
{
    RETURN_CALL(context, "grouped_matmul_backward", grouped_backward(&c, args));
}
