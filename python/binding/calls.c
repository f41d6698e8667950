/* The library's functions by name. Each runs without the GIL. */
#include "binding.h"

static ew_status spmm(request *r)
{
    const ew_spmm_args args = {sizeof args,
                               r->in[0],
                               r->in[1],
                               r->out[0],
                               r->out[1],
                               .reduce = (ew_reduce)r->options[0],
                               .op = (ew_op)r->options[1]};
    return ew_spmm(r->context, r->graph, &args);
}

static ew_status spmm_backward(request *r)
{
    const ew_spmm_backward_args args = {sizeof args,
                                        r->in[0],
                                        r->in[1],
                                        r->in[2],
                                        r->in[3],
                                        r->out[0],
                                        r->out[1],
                                        (ew_reduce)r->options[0],
                                        (ew_op)r->options[1]};
    return ew_spmm_backward(r->context, r->graph, &args);
}

static ew_status sddmm(request *r)
{
    const ew_sddmm_args args = {sizeof args,       r->in[0],  r->in[1],
                                r->in[2],          r->out[0], (ew_op)r->options[0],
                                r->options[1] != 0};
    return ew_sddmm(r->context, r->graph, &args);
}

static ew_status sddmm_backward(request *r)
{
    const ew_sddmm_backward_args args = {sizeof args,       r->in[0],  r->in[1],
                                         r->in[2],          r->in[3],  r->out[0],
                                         r->out[1],         r->out[2], (ew_op)r->options[0],
                                         r->options[1] != 0};
    return ew_sddmm_backward(r->context, r->graph, &args);
}

static ew_status softmax(request *r)
{
    const ew_softmax_args args = {sizeof args, r->groups, r->sizes[1],       r->in[0],
                                  r->out[0],   EW_BY_DST, r->options[0] != 0};
    return r->graph ? ew_edge_softmax(r->context, r->graph, &args)
                    : ew_segment_softmax(r->context, &args);
}

static ew_status softmax_backward(request *r)
{
    const ew_softmax_backward_args args = {sizeof args, r->groups, r->sizes[1], r->in[0],
                                           r->in[1],    r->out[0], EW_BY_DST,   r->options[0] != 0};
    return r->graph ? ew_edge_softmax_backward(r->context, r->graph, &args)
                    : ew_segment_softmax_backward(r->context, &args);
}

static ew_status scatter(request *r)
{
    const ew_scatter_args args = {sizeof args, r->groups, r->in[0],
                                  r->out[0],   r->out[1], .reduce = (ew_reduce)r->options[0]};
    return (r->groups.offsets ? ew_segment_reduce : ew_scatter)(r->context, &args);
}

static ew_status scatter_backward(request *r)
{
    const ew_scatter_backward_args args = {
        sizeof args, r->groups, r->in[0],  r->in[1],
        r->in[2],    r->in[3],  r->out[0], .reduce = (ew_reduce)r->options[0]};
    return ew_scatter_backward(r->context, &args);
}

static ew_status gather(request *r)
{
    return ew_gather(r->context,
                     &(ew_gather_args){sizeof(ew_gather_args), r->groups, r->in[0], r->out[0]});
}

static ew_status make_index(request *r)
{
    return ew_index_create(r->context, &r->groups, r->sizes[0], r->sizes[1], &r->made_index);
}

static ew_status sort_index(request *r)
{
    return ew_index_sort(r->context, r->groups.checked, r->out[0], r->out[1], r->out[2]);
}

static ew_status make_graph(request *r)
{
    const ew_graph_args args = {sizeof args, r->sizes[0], r->sizes[1],           r->in[0],
                                r->in[1],    r->in[2],    r->groups.ignore_index};
    return (!args.offsets ? ew_graph_from_coo
            : args.src    ? ew_graph_from_csr
                          : ew_graph_from_csc)(r->context, &args, &r->made_graph);
}

static ew_status to_coo(request *r)
{
    return ew_graph_to_coo(r->context, r->graph, r->out[0], r->out[1]);
}

static ew_status to_csr(request *r)
{
    return ew_graph_to_csr(r->context, r->graph, r->out[0], r->out[1], r->out[2]);
}

static ew_status in_degrees(request *r)
{
    return ew_graph_in_degrees(r->context, r->graph, r->out[0]);
}

static ew_status prepare(request *r)
{
    return ew_graph_prepare(r->context, r->graph, NULL);
}

static ew_status coalesce(request *r)
{
    return ew_graph_coalesce(r->context, r->graph, r->out[0], &r->made_graph);
}

static ew_status remove_self_loops(request *r)
{
    return ew_graph_remove_self_loops(r->context, r->graph, r->out[0], &r->made_graph);
}

static ew_status make_symmetric(request *r)
{
    return ew_graph_make_symmetric(r->context, r->graph, r->out[0], &r->made_graph);
}

static ew_status add_self_loops(request *r)
{
    return ew_graph_add_self_loops(r->context, r->graph, &r->made_graph);
}

static ew_status in_storage_order(request *r)
{
    return ew_graph_in_storage_order(r->context, r->graph, r->out[0], &r->made_graph);
}

static ew_status normalize(request *r)
{
    const ew_normalize_args args = {sizeof args, r->in[0], r->out[0],
                                    .norm = (ew_norm)r->options[0]};
    return ew_graph_normalize(r->context, r->graph, &args);
}

static ew_status take_fault(request *r)
{
    return ew_take_deferred_fault(r->context);
}

call_body find_call(const char *name)
{
    static const named_call calls[] = {
        NAMED(spmm),           NAMED(spmm_backward),    NAMED(sddmm),
        NAMED(sddmm_backward), NAMED(softmax),          NAMED(softmax_backward),
        NAMED(scatter),        NAMED(scatter_backward), NAMED(gather),
        NAMED(make_index),     NAMED(sort_index),       NAMED(make_graph),
        NAMED(to_coo),         NAMED(to_csr),           NAMED(in_degrees),
        NAMED(prepare),        NAMED(coalesce),         NAMED(remove_self_loops),
        NAMED(make_symmetric), NAMED(add_self_loops),   NAMED(in_storage_order),
        NAMED(normalize),      NAMED(take_fault)};
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++)
        if (strcmp(calls[i].name, name) == 0)
            return calls[i].body;
    const named_call *const tables[] = {typed_calls, attention_calls, sample_calls};
    for (size_t table = 0; table < sizeof tables / sizeof *tables; table++)
        for (const named_call *call = tables[table]; call->name; call++)
            if (strcmp(call->name, name) == 0)
                return call->body;
    return NULL;
}
