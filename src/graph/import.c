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
    ew_check_job job;
    if (!end->compressed) {
        TRY(call_check_job(c, end->name, end->tensor, end->nodes, end->size_name, &job));
        job.has_ignored = ignored != NULL;
        job.ignored = ignored ? *ignored : 0;
        return ops->check_indices(&c->exec, &job, out);
    }
    ew_layout groups = {.num_rows = end->nodes, .num_edges = edges};
    TRY(call_check_job(c, end->name, end->tensor, edges, "the number of edges", &job));
    TRY(call_allocate(c, NULL, end->nodes + 1, sizeof *groups.offsets, (void *)&groups.offsets));
    TRY(ops->check_offsets(&c->exec, &job, groups.offsets));
    return ops->expand(&c->exec, &groups, out, NULL);
}

static ew_status build(call *c, const edge_end *src, const edge_end *dst, const int64_t *ignored,
                       graph_side *side)
{
    const ew_layout sizes = {.num_rows = dst->nodes,
                             .num_columns = src->nodes,
                             .num_edges = (src->compressed ? dst : src)->tensor->shape[0]};
    ew_pairs pairs;
    TRY(side_begin(c, side, true, &sizes, &pairs));
    TRY(read_end(c, src, sizes.num_edges, ignored, pairs.columns));
    TRY(read_end(c, dst, sizes.num_edges, ignored, pairs.rows));
    return side_finish(c, side, &pairs, true);
}

static ew_status import(call *c, format from, const ew_graph_args *given, ew_graph **graph)
{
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

    holdings_collect(NULL);
    graph_side side = {0};
    const ew_status status = build(c, &src, &dst, args.ignore_index, &side);
    if (status == EW_OK)
        return graph_from_side(c, &side, graph);
    side_discard(c, &side);
    return status;
}

static ew_status import_call(ew_context *context, const char *name, format from,
                             const ew_graph_args *args, ew_graph **graph)
{
    if (!graph)
        return error_prefix(error_null("graph"), name);
    *graph = NULL;
    call c;
    ew_status status = call_begin(&c, context, name);
    status = call_end(&c, status == EW_OK ? import(&c, from, args, graph) : status);
    if (status != EW_OK) {
        ew_graph_free(*graph);
        *graph = NULL;
    }
    return status;
}

ew_status ew_graph_from_coo(ew_context *context, const ew_graph_args *args, ew_graph **graph)
{
    return import_call(context, "graph_from_coo", FORMAT_COO, args, graph);
}

ew_status ew_graph_from_csr(ew_context *context, const ew_graph_args *args, ew_graph **graph)
{
    return import_call(context, "graph_from_csr", FORMAT_CSR, args, graph);
}

ew_status ew_graph_from_csc(ew_context *context, const ew_graph_args *args, ew_graph **graph)
{
    return import_call(context, "graph_from_csc", FORMAT_CSC, args, graph);
}
