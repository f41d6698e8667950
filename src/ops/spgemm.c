/* Products of sparse matrices. The gradient of b is that of a in the transposed product. */
#include "graph/graph.h"
#include "ops/values.h"
#include "runtime/rows.h"

#include <inttypes.h>

typedef struct factors {
    const ew_graph *a, *b;
} factors;

static ew_status check_factors(const call *c, const factors *f)
{
    if (!f->a || !f->b)
        return error_null(f->a ? "graph b" : "graph a");
    TRY(graph_check(c, f->a));
    TRY(graph_check(c, f->b));
    if (ew_graph_num_src(f->a) == ew_graph_num_dst(f->b))
        return EW_OK;
    return FAIL(EW_ERROR_ARGUMENT, "a has %" PRId64 " sources, but b has %" PRId64 " destinations",
                ew_graph_num_src(f->a), ew_graph_num_dst(f->b));
}

static ew_status multiply(call *c, const void *given, ew_graph **product)
{
    const factors *f = given;
    ew_layout a;
    ew_layout b;
    TRY(check_factors(c, f));
    TRY(graph_layout(c, f->a, BY_DESTINATION, &a));
    TRY(graph_layout(c, f->b, BY_DESTINATION, &b));
    const ew_layout sizes = {.num_rows = a.num_rows, .num_columns = b.num_columns, .num_edges = -1};
    making m;
    ew_status status = making_begin(c, &sizes, 0, &m);
    status = status == EW_OK ? c->backend->spgemm(&c->exec, &a, &b, &m.job) : status;
    return making_finish(c, status, &m, product);
}

ew_status ew_spgemm(ew_context *context, const ew_graph *a, const ew_graph *b, ew_graph **product)
{
    return graph_making_call(context, "spgemm", multiply, &(factors){a, b}, product);
}

static ew_status declare_by_edge(call *c, const char *name, const ew_tensor *t, int use,
                                 const ew_graph *graph, const ew_tensor *like)
{
    return declare_shaped(c, name, t, use, 1, (int64_t[]){ew_graph_num_edges(graph)}, like);
}

/* The product's own vector, `out`, has the dtype of all. */
static ew_status declare(call *c, const ew_graph *product, const ew_spgemm_args *a,
                         const char *name, int use)
{
    TRY(graph_check(c, product));
    TRY(check_factors(c, &(factors){a->a, a->b}));
    if (ew_graph_num_dst(product) != ew_graph_num_dst(a->a) ||
        ew_graph_num_src(product) != ew_graph_num_src(a->b))
        return FAIL(EW_ERROR_ARGUMENT, "the graph has other sizes than the product of a and b");
    TRY(declare_by_edge(c, name, a->out, use, product, NULL));
    TRY(declare_by_edge(c, "a_values", a->a_values, USE_READ | USE_OPTIONAL, a->a, a->out));
    return declare_by_edge(c, "b_values", a->b_values, USE_READ | USE_OPTIONAL, a->b, a->out);
}

static ew_status bind(call *c, const ew_graph *graph, grouping by, const ew_tensor *values,
                      ew_layout *layout, ew_rows *rows)
{
    TRY(graph_layout(c, graph, by, layout));
    return values ? rows_widened(c, values, rows) : EW_OK;
}

static ew_status write_values(call *c, ew_spgemm_job *job, ew_rows *rows, const ew_tensor *out)
{
    if (out->shape[0] == 0)
        return EW_OK;
    TRY(sums_begin(c, out, rows));
    if (job->is_gradient ? job->a.may_pad : job->c.may_pad)
        TRY(rows_fill(c, *rows, out->shape[0], 1, 0));
    TRY(c->backend->spgemm_values(&c->exec, job));
    return sums_end(c, out, *rows);
}

static ew_status forward(call *c, const ew_graph *product, const ew_spgemm_args *given)
{
    ew_spgemm_args a = EW_SPGEMM_ARGS_INIT;
    ew_spgemm_job job = {0};
    TRY(read_args(given, &a, SIZE_THROUGH(ew_spgemm_args, out)));
    TRY(declare(c, product, &a, "out", USE_WRITE));
    TRY(bind(c, a.a, BY_DESTINATION, a.a_values, &job.a, &job.a_values));
    TRY(bind(c, a.b, BY_DESTINATION, a.b_values, &job.b, &job.b_values));
    TRY(bind(c, product, BY_DESTINATION, NULL, &job.c, NULL));
    return write_values(c, &job, &job.c_values, a.out);
}

ew_status ew_spgemm_values(ew_context *context, const ew_graph *product, const ew_spgemm_args *args)
{
    RETURN_CALL(context, "spgemm_values", forward(&c, product, args));
}

static ew_status backward(call *c, const ew_graph *product, const ew_spgemm_backward_args *given)
{
    ew_spgemm_backward_args a = EW_SPGEMM_BACKWARD_ARGS_INIT;
    TRY(read_args(given, &a, SIZE_THROUGH(ew_spgemm_backward_args, grad_b_values)));
    TRY(declare(c, product, &(ew_spgemm_args){0, a.a, a.b, a.a_values, a.b_values, a.grad_out},
                "grad_out", USE_READ));
    const ew_graph *graphs[] = {a.a, a.b};
    const ew_tensor *values[] = {a.a_values, a.b_values};
    const ew_tensor *grads[] = {a.grad_a_values, a.grad_b_values};
    for (int own = 0; own < 2; own++)
        TRY(declare_by_edge(c, own ? "grad_b_values" : "grad_a_values", grads[own],
                            USE_WRITE | USE_OPTIONAL, graphs[own], a.grad_out));
    for (int own = 0; own < 2; own++) {
        if (!grads[own])
            continue;
        const grouping by = own ? BY_SOURCE : BY_DESTINATION;
        ew_spgemm_job job = {.is_gradient = true};
        TRY(bind(c, graphs[own], by, NULL, &job.a, NULL));
        TRY(bind(c, graphs[!own], by, values[!own], &job.b, &job.b_values));
        TRY(bind(c, product, by, a.grad_out, &job.c, &job.c_values));
        TRY(write_values(c, &job, &job.a_values, grads[own]));
    }
    return EW_OK;
}

ew_status ew_spgemm_backward(ew_context *context, const ew_graph *product,
                             const ew_spgemm_backward_args *args)
{
    RETURN_CALL(context, "spgemm_backward", backward(&c, product, args));
}
