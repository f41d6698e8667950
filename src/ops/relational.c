/* The relational convolution, a tile of pairs at a time.
 *
 * Features move between the near and the far ends of the edges in one of two ways. Collecting sums
 * the far rows of each pair, multiplies by the weight, and sums the pairs of each near node.
 * Spreading multiplies the near row of each pair, and sums the pairs over the edges of each far
 * node. With destinations near, the forward pass collects and the backward pass spreads; with
 * sources near, it is the other way round. */
#include "graph/types.h"
#include "ops/message.h"
#include "ops/values.h"
#include "runtime/rows.h"

#include <inttypes.h>
#include <stdlib.h>

/* The features at one end: x at the sources, and at the destinations grad_out if there is one. */
typedef struct end {
    const ew_tensor *given;
    const ew_tensor *output;
    int64_t width;
    ew_rows rows, widened; /* of `given`, as it is and in the dtype of sums */
    ew_rows sums;          /* for `output` */
} end;

typedef struct convolution {
    const ew_tensor *weight, *edge_data, *grad_weight, *grad_edge_data;
    bool mean, allow_tf32;
    end near, far;
    bool destinations_near;
    int64_t types, blocks, edges;
    ew_dtype real;
    ew_matrices outward, inward;   /* from near to far as given, and from far to near widened */
    ew_rows shares;                /* of a mean, by edge id */
    ew_rows scales;                /* those times the edge data; either may be absent */
    ew_rows far_pairs, near_pairs; /* a row for each pair of a tile, as wide as that end */
    ew_rows weight_sums, edge_sums;
} convolution;

static ew_term term_of(ew_rows rows, ew_site site, int64_t repeat)
{
    return (ew_term){.rows = rows, .site = site, .repeat = repeat};
}

/* Sums the scaled rows of a layout's columns. */
static ew_status sum_edges(call *c, const convolution *v, const graph_listing *listing,
                           ew_rows from, ew_rows to, bool accumulate)
{
    const ew_reduce_job job = {.layout = &listing->layout,
                               .message = {.formula = v->scales.data ? EW_A_TIMES_B : EW_A,
                                           .dtype = from.dtype,
                                           .a = term_of(from, EW_AT_COLUMN, 1),
                                           .b = term_of(v->scales, EW_AT_EDGE, v->far.width),
                                           .fold = 1},
                               .width = v->far.width,
                               .out = to,
                               .accumulate = accumulate};
    return c->backend->reduce(&c->exec, &job);
}

/* A product of a tile's pairs. `nodes` picks the rows of the near end. */
static ew_matmul_job product_of(const convolution *v, const pair_tile *tile, bool from_near,
                                ew_rows near, const int32_t *nodes)
{
    const ew_listed_rows ends[] = {{near, v->near.width / v->blocks, nodes, false},
                                   {v->far_pairs, v->far.width / v->blocks, NULL, false}};
    return (ew_matmul_job){.offsets = tile->type_offsets,
                           .segments = v->types,
                           .batches = v->blocks,
                           .count = tile->count,
                           .depth = ends[!from_near].batch_stride,
                           .width = ends[from_near].batch_stride,
                           .x = ends[!from_near],
                           .y = ends[from_near],
                           .allow_tf32 = v->allow_tf32};
}

static ew_status collect(call *c, const convolution *v, const pair_tile *tile, bool accumulate)
{
    TRY(sum_edges(c, v, &tile->collecting, v->far.rows, v->far_pairs, false));
    if (v->grad_weight) {
        ew_matmul_job job =
            product_of(v, tile, !v->destinations_near, v->near.widened, tile->nodes);
        job.weight = (ew_matrices){{v->weight_sums.data, job.width, v->real},
                                   v->weight_sums.stride,
                                   job.depth * job.width,
                                   false};
        job.accumulate = accumulate;
        TRY(c->backend->weight_gradient(&c->exec, &job));
    }
    if (!v->near.output)
        return EW_OK;
    ew_matmul_job job = product_of(v, tile, false, v->near_pairs, NULL);
    job.weight = v->inward;
    TRY(c->backend->matmul(&c->exec, &job));
    const ew_reduce_job sum = {.layout = &tile->summing.layout,
                               .message = {.formula = EW_A,
                                           .dtype = v->real,
                                           .a = term_of(v->near_pairs, EW_AT_EDGE, 1),
                                           .fold = 1},
                               .width = v->near.width,
                               .out = v->near.sums,
                               .accumulate = accumulate};
    return c->backend->reduce(&c->exec, &sum);
}

static ew_status spread(call *c, const convolution *v, const pair_tile *tile, bool accumulate)
{
    ew_matmul_job job = product_of(v, tile, true, v->near.rows, tile->nodes);
    job.weight = v->outward;
    TRY(c->backend->matmul(&c->exec, &job));
    if (v->far.output)
        TRY(sum_edges(c, v, &tile->spreading, v->far_pairs, v->far.sums, accumulate));
    if (!v->grad_edge_data)
        return EW_OK;
    const ew_map_job dots = {.layout = &tile->collecting.layout,
                             .message = {.formula = EW_A_TIMES_B,
                                         .dtype = v->real,
                                         .a = term_of(v->far.widened, EW_AT_COLUMN, 1),
                                         .b = term_of(v->far_pairs, EW_AT_ROW, 1),
                                         .fold = v->far.width},
                             .width = 1,
                             .out = v->edge_sums};
    return c->backend->map(&c->exec, &dots);
}

/* to = from times the shares. */
static ew_status times_shares(call *c, const convolution *v, ew_rows to, ew_rows from)
{
    ew_layout flat;
    TRY(flat_layout(c, v->edges, &flat));
    const ew_map_job job = {.layout = &flat,
                            .message = {.formula = EW_A_TIMES_B,
                                        .dtype = v->weight->dtype,
                                        .a = term_of(from, EW_AT_EDGE, 1),
                                        .b = term_of(v->shares, EW_AT_EDGE, 1),
                                        .fold = 1},
                            .width = 1,
                            .out = to};
    return c->backend->map(&c->exec, &job);
}

static ew_status bind_scales(call *c, const double *shares, convolution *v)
{
    TRY(v->edge_data ? rows_widened(c, v->edge_data, &v->scales) : EW_OK);
    if (!v->mean)
        return EW_OK;
    v->shares = (ew_rows){(void *)shares, 1, EW_F64};
    if (v->real != EW_F64) {
        TRY(rows_allocate(c, v->real, v->edges, 1, &v->shares));
        TRY(vector_copy(c, v->shares.data, v->real, shares, EW_F64, v->edges));
    }
    const ew_rows given = v->scales;
    v->scales = v->shares;
    if (!v->edge_data)
        return EW_OK;
    TRY(rows_allocate(c, v->real, v->edges, 1, &v->scales));
    return times_shares(c, v, v->scales, given);
}

static ew_status bind_weights(call *c, convolution *v)
{
    ew_matrices given;
    TRY(bind_matrices(c, v->weight, false, &given));
    v->outward = v->destinations_near ? flipped(given) : given;
    if (v->near.output && v->real != v->weight->dtype) {
        const int64_t *sides = v->weight->shape + v->weight->ndim - 2;
        ew_rows widened;
        TRY(rows_widened(c, v->weight, &widened));
        given = (ew_matrices){
            {widened.data, sides[1], v->real}, widened.stride, sides[0] * sides[1], false};
    }
    v->inward = v->destinations_near ? given : flipped(given);
    return EW_OK;
}

static ew_status bind_end(call *c, end *e, bool widens)
{
    TRY(call_rows(c, e->given, &e->rows));
    TRY(widens ? rows_widened(c, e->given, &e->widened) : EW_OK);
    return sums_begin(c, e->output, &e->sums);
}

static ew_status bind(call *c, const pair_plan *plan, convolution *v)
{
    TRY(bind_weights(c, v));
    TRY(bind_end(c, &v->near, v->grad_weight));
    TRY(bind_end(c, &v->far, v->grad_edge_data));
    TRY(sums_begin(c, v->grad_weight, &v->weight_sums));
    if (v->grad_edge_data)
        TRY(rows_allocate(c, v->real, v->edges, 1, &v->edge_sums));
    TRY(rows_allocate(c, v->real, plan->tiles[0].count, v->far.width, &v->far_pairs));
    return rows_allocate(c, v->real, v->near.output ? plan->tiles[0].count : 0, v->near.width,
                         &v->near_pairs);
}

static ew_status deliver(call *c, const convolution *v)
{
    TRY(sums_end(c, v->near.output, v->near.sums));
    TRY(sums_end(c, v->far.output, v->far.sums));
    TRY(sums_end(c, v->grad_weight, v->weight_sums));
    if (!v->grad_edge_data || !v->mean)
        return call_store(c, v->grad_edge_data, v->edge_sums.data, v->real);
    ew_rows out;
    TRY(call_rows(c, v->grad_edge_data, &out));
    return times_shares(c, v, out, v->edge_sums);
}

static ew_status run_tiles(call *c, const pair_plan *plan, convolution *v)
{
    TRY(bind(c, plan, v));
    for (int64_t t = 0; t < plan->count; t++) {
        const memory_block *mark = c->scratch;
        if (v->near.output || v->grad_weight)
            TRY(collect(c, v, &plan->tiles[t], t > 0));
        if (v->far.output || v->grad_edge_data)
            TRY(spread(c, v, &plan->tiles[t], t > 0));
        call_release_to(c, mark);
    }
    TRY(deliver(c, v));
    c->exec.kernel = (ew_kernel_note){"relational",
                                      v->destinations_near ? "aggregate first" : "transform first",
                                      {"tiles"},
                                      {(int32_t)plan->count}};
    return EW_OK;
}

/* Elements moved by a forward and a backward pass, which share their plan. A multiply-add counts as
 * a sixteenth of one. */
static double cost_of(const convolution *v, const pairing *p, const end *far, int edge_passes)
{
    const double depth = (double)v->far.width;
    const double width = (double)v->near.width;
    return (double)edge_passes * (double)v->edges * (double)far->width +
           (double)p->pairs * (4 * (depth + width) + 3 * depth * width / (double)v->blocks / 16);
}

/* `v` arrives with its destinations near. */
static ew_status convolve_pairs(call *c, const ew_graph *graph, convolution *v)
{
    const pairing *at_destinations = &graph->types->ends[graph->transposed];
    const pairing *at_sources = &graph->types->ends[!graph->transposed];
    if (at_destinations->pairs == 0 || at_sources->pairs == 0 || tensor_elements(v->weight) == 0) {
        TRY(call_clear(c, v->near.output));
        TRY(call_clear(c, v->far.output));
        TRY(call_clear(c, v->grad_weight));
        return call_clear(c, v->grad_edge_data);
    }
    const int32_t forced = c->exec.tuning.pair_end;
    v->destinations_near =
        forced ? forced == 1
               : cost_of(v, at_destinations, &v->far, 3) < cost_of(v, at_sources, &v->near, 2);
    if (!v->destinations_near) {
        const end destinations = v->near;
        v->near = v->far;
        v->far = destinations;
    }
    const pair_plan *plan = NULL;
    pair_plan *passing = NULL;
    ew_status status = pair_plan_use(
        c, graph, (grouping)(v->destinations_near == graph->transposed), &plan, &passing);
    status = status == EW_OK ? bind_scales(c, at_destinations->shares, v) : status;
    status = status == EW_OK ? run_tiles(c, plan, v) : status;
    pair_plan_free(passing);
    return status;
}

static ew_status convolve(call *c, const ew_graph *graph, convolution *v)
{
    ew_graph paired;
    ew_status status = types_pair(c, graph, &paired);
    status = status == EW_OK ? convolve_pairs(c, &paired, v) : status;
    if (graph->types->is_bare)
        call_abandon(c, NULL);
    types_drop(paired.types);
    return status;
}

static ew_status declare_weight(call *c, const ew_tensor *x, convolution *v)
{
    const ew_tensor *weight = v->weight;
    TRY(declare_values(c, "weight", weight, USE_READ, weight && weight->ndim == 4 ? 4 : 3,
                       "[types, K, M] or [types, blocks, K / blocks, M / blocks]", x));
    TRY(tensor_expect_rows("weight", weight, v->types, "types"));
    const int64_t *sides = weight->shape + weight->ndim - 2;
    TRY(check_sides(sides[0], sides[1]));
    v->blocks = weight->ndim == 4 ? weight->shape[1] : 1;
    TRY(check_sides(v->blocks, v->blocks));
    v->near.width = v->blocks * sides[1];
    v->far.width = v->blocks * sides[0];
    if (x->shape[1] == v->far.width)
        return EW_OK;
    return FAIL(EW_ERROR_ARGUMENT, "x has %" PRId64 " columns, but weight takes %" PRId64,
                x->shape[1], v->far.width);
}

static ew_status declare_inputs(call *c, const ew_graph *graph, ew_reduce reduce, convolution *v)
{
    const ew_tensor *x = v->far.given;
    TRY(types_use(c, graph));
    if (reduce != EW_REDUCE_SUM && reduce != EW_REDUCE_MEAN)
        return FAIL(EW_ERROR_ARGUMENT, "reduce is %d, but must be sum or mean", (int)reduce);
    v->mean = reduce == EW_REDUCE_MEAN;
    v->types = graph->types->count;
    v->edges = ew_graph_num_edges(graph);
    TRY(declare_values(c, "x", x, USE_READ, 2, "[sources, K]", NULL));
    TRY(tensor_expect_rows("x", x, ew_graph_num_src(graph), "sources"));
    v->real = dtype_of_sums(x->dtype);
    TRY(declare_weight(c, x, v));
    const bool is_real = v->edge_data && v->edge_data->dtype == v->real;
    return declare_shaped(c, "edge_data", v->edge_data, USE_READ | USE_OPTIONAL, 1, &v->edges,
                          is_real ? NULL : x);
}

static ew_status forward(call *c, const ew_graph *graph, const ew_relational_conv_args *given)
{
    ew_relational_conv_args a = EW_RELATIONAL_CONV_ARGS_INIT;
    TRY(read_args(given, &a, SIZE_THROUGH(ew_relational_conv_args, allow_tf32)));
    convolution v = {a.weight, a.edge_data, .allow_tf32 = a.allow_tf32, .near.output = a.out,
                     .far.given = a.x};
    TRY(declare_inputs(c, graph, a.reduce, &v));
    TRY(declare_shaped(c, "out", a.out, USE_WRITE, 2,
                       (int64_t[]){ew_graph_num_dst(graph), v.near.width}, a.x));
    return convolve(c, graph, &v);
}

static ew_status backward(call *c, const ew_graph *graph,
                          const ew_relational_conv_backward_args *given)
{
    ew_relational_conv_backward_args a = EW_RELATIONAL_CONV_BACKWARD_ARGS_INIT;
    TRY(read_args(given, &a, SIZE_THROUGH(ew_relational_conv_backward_args, allow_tf32)));
    convolution v = {a.weight,
                     a.edge_data,
                     a.grad_weight,
                     a.grad_edge_data,
                     .allow_tf32 = a.allow_tf32,
                     .near.given = a.grad_out,
                     .far = {a.x, a.grad_x}};
    TRY(declare_inputs(c, graph, a.reduce, &v));
    TRY(declare_shaped(c, "grad_out", a.grad_out, USE_READ, 2,
                       (int64_t[]){ew_graph_num_dst(graph), v.near.width}, a.x));
    TRY(declare_gradient(c, "grad_x", a.grad_x, a.x));
    TRY(declare_gradient(c, "grad_weight", a.grad_weight, a.weight));
    TRY(declare_gradient(c, "grad_edge_data", a.grad_edge_data, a.edge_data));
    return convolve(c, graph, &v);
}

ew_status ew_relational_conv(ew_context *context, const ew_graph *graph,
                             const ew_relational_conv_args *args)
{
    RETURN_CALL(context, "relational_conv", forward(&c, graph, args));
}

ew_status ew_relational_conv_backward(ew_context *context, const ew_graph *graph,
                                      const ew_relational_conv_backward_args *args)
{
    RETURN_CALL(context, "relational_conv_backward", backward(&c, graph, args));
}
