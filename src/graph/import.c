/* Graphs from COO, CSR and CSC. */
#include "graph/graph.h"

#include <inttypes.h>

typedef enum format { FORMAT_COO, FORMAT_CSR, FORMAT_CSC } format;

/* One end of the edges, as indices or as offsets. */
typedef struct edge_end {
    const char *name;
    const char *size_name;
    const ew_tensor *tensor;
    int64_t nodes;
    bool compressed;
} edge_end;

static ew_status check_end(call *c, const edge_end *end)
{
    if (end->nodes < 0 || end->nodes > INT32_MAX)
        return FAIL(EW_ERROR_ARGUMENT, "%s is %" PRId64 ", but must be 0 to %d", end->size_name,
                    end->nodes, INT32_MAX);
    TRY(call_declare(c, end->name, end->tensor, USE_READ | USE_HOST));
    TRY(tensor_expect_integer(end->name, end->tensor, 0));
    return tensor_expect_vector(end->name, end->tensor, end->nodes + 1,
                                end->compressed ? "one more than the nodes that it groups" : NULL);
}

/* Checks one end and writes its node for each edge, with -1 for padding. */
static ew_status read_end(call *c, const edge_end *end, int64_t edges, const int64_t *ignored,
                          int32_t *out)
{
    const ew_graph_ops *ops = c->backend->graph;
    if (!end->compressed)
        return call_check_indices(c, end->name, end->tensor, end->nodes, end->size_name, ignored,
                                  out);
    ew_check_job job;
    ew_layout groups = {.num_rows = end->nodes, .num_edges = edges};
    TRY(call_check_job(c, end->name, end->tensor, edges, "the number of edges", &job));
    TRY(call_allocate(c, NULL, end->nodes + 1, sizeof *groups.offsets, (void *)&groups.offsets));
    TRY(ops->check_offsets(&c->exec, &job, groups.offsets));
    return ops->expand(&c->exec, &groups, out, NULL);
}

static ew_status build(call *c, const edge_end *src, const edge_end *dst, const int64_t *ignored,
                       graph_listing *listing)
{
    const ew_layout sizes = {.num_rows = dst->nodes,
                             .num_columns = src->nodes,
                             .num_edges = (src->compressed ? dst : src)->tensor->shape[0],
                             .may_pad = ignored || call_defers_checks(c)};
    ew_pairs pairs;
    TRY(listing_begin(c, listing, true, &sizes, &pairs));
    TRY(read_end(c, src, sizes.num_edges, ignored, pairs.columns));
    TRY(read_end(c, dst, sizes.num_edges, ignored, pairs.rows));
    TRY(listing_keep_verdict(c, listing));
    return listing_finish(c, listing, &pairs, ORDER_CHECKED);
}

typedef struct request {
    format from;
    const ew_graph_args *args;
} request;

static ew_status import(call *c, const void *asked, ew_graph **graph)
{
    const format from = ((const request *)asked)->from;
    const ew_graph_args *given = ((const request *)asked)->args;
    ew_graph_args args = EW_GRAPH_ARGS_INIT;
    TRY(read_args(given, &args, SIZE_THROUGH(ew_graph_args, ignore_index)));
    edge_end src = {"src", "num_src", args.src, args.num_src, false};
    edge_end dst = {"dst", "num_dst", args.dst, args.num_dst == -1 ? args.num_src : args.num_dst,
                    false};
    edge_end offsets = {.name = "offsets", .tensor = args.offsets};
    edge_end *replaced = from == FORMAT_CSR ? &dst : from == FORMAT_CSC ? &src : &offsets;
    if (replaced->tensor)
        return FAIL(EW_ERROR_ARGUMENT, "%s is given, but this format has none", replaced->name);
    *replaced = (edge_end){"offsets", replaced->size_name, args.offsets, replaced->nodes, true};
    TRY(check_end(c, &src));
    TRY(check_end(c, &dst));
    if (from == FORMAT_COO)
        TRY(tensor_expect_vector("dst", args.dst, args.src->shape[0], "as many as src"));

    graph_listing listing = {0};
    return graph_from_listing(c, build(c, &src, &dst, args.ignore_index, &listing), &listing,
                              graph);
}

ew_status ew_graph_from_coo(ew_context *context, const ew_graph_args *args, ew_graph **graph)
{
    return graph_making_call(context, "graph_from_coo", import, &(request){FORMAT_COO, args},
                             graph);
}

ew_status ew_graph_from_csr(ew_context *context, const ew_graph_args *args, ew_graph **graph)
{
    return graph_making_call(context, "graph_from_csr", import, &(request){FORMAT_CSR, args},
                             graph);
}

ew_status ew_graph_from_csc(ew_context *context, const ew_graph_args *args, ew_graph **graph)
{
    return graph_making_call(context, "graph_from_csc", import, &(request){FORMAT_CSC, args},
                             graph);
}
