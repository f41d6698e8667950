/* Graphs from COO, CSR and CSC. */
#include "graph/flat.h"
#include "runtime/rows.h"

#include <inttypes.h>
#include <stdlib.h>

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
    return declare_integers(c, end->name, end->tensor, end->nodes + 1,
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

/* A request whose arguments have been checked and declared. */
typedef struct source {
    ew_graph_args args;
    edge_end src, dst;
    int64_t given; /* edges, without appended loops */
    ew_graph_sizes sizes;
} source;

static ew_status declare(call *c, format from, const ew_graph_args *given, source *s)
{
    ew_graph_args *args = &s->args;
    *args = (ew_graph_args)EW_GRAPH_ARGS_INIT;
    TRY(read_args(given, args, SIZE_THROUGH(ew_graph_args, ignore_index)));
    s->src = (edge_end){"src", "num_src", args->src, args->num_src, false};
    s->dst = (edge_end){"dst", "num_dst", args->dst,
                        args->num_dst == -1 ? args->num_src : args->num_dst, false};
    edge_end offsets = {.name = "offsets", .tensor = args->offsets};
    edge_end *replaced = from == FORMAT_CSR ? &s->dst : from == FORMAT_CSC ? &s->src : &offsets;
    if (replaced->tensor)
        return FAIL(EW_ERROR_ARGUMENT, "%s is given, but this format has none", replaced->name);
    *replaced = (edge_end){"offsets", replaced->size_name, args->offsets, replaced->nodes, true};
    TRY(check_end(c, &s->src));
    TRY(check_end(c, &s->dst));
    s->given = (s->src.compressed ? s->dst : s->src).tensor->shape[0];
    if (from == FORMAT_COO)
        TRY(tensor_expect_vector("dst", args->dst, s->given, "as many as src"));
    const int64_t loops = args->replace_loops ? smaller(s->src.nodes, s->dst.nodes) : 0;
    s->sizes = (ew_graph_sizes){s->src.nodes, s->dst.nodes, s->given + loops, -1};
    TRY(call_declare(c, "buffer", args->buffer, USE_WRITE | USE_OPTIONAL | USE_BUFFER));
    return args->buffer ? flat_expect(&s->sizes, args->buffer, false) : EW_OK;
}

static ew_status build(call *c, const source *s, graph_listing *listing)
{
    const int64_t *ignored = s->args.ignore_index;
    const ew_layout sizes = {.num_rows = s->dst.nodes,
                             .num_columns = s->src.nodes,
                             .num_edges = s->sizes.num_edges,
                             .may_pad = ignored || s->args.replace_loops || call_defers_checks(c)};
    ew_pairs pairs;
    TRY(listing_begin(c, listing, true, &sizes, &pairs));
    TRY(read_end(c, &s->src, s->given, ignored, pairs.columns));
    TRY(read_end(c, &s->dst, s->given, ignored, pairs.rows));
    if (s->args.replace_loops)
        TRY(c->backend->graph->replace_loops(&c->exec, &pairs, s->given));
    TRY(listing_keep_verdict(c, listing));
    return listing_finish(c, listing, &pairs, ORDER_CHECKED);
}

static bool is_small(const call *c, const source *s)
{
    return !s->args.offsets && small_serves(c, &s->sizes);
}

/* Makes the graph that a small build is going to fill. */
static ew_status begin_small(call *c, const source *s, int64_t which, ew_small_build *job,
                             ew_graph **graph)
{
    const small_edges edges = {{s->dst.tensor, s->src.tensor},
                               {s->dst.name, s->src.name},
                               {s->dst.size_name, s->src.size_name},
                               s->args.ignore_index,
                               s->args.replace_loops};
    flat f;
    ew_status status = s->args.buffer ? flat_open(c->context, &s->sizes, s->args.buffer->data, &f)
                                      : flat_allocate(c, &s->sizes, true, &f);
    status = status == EW_OK ? small_describe(c, &edges, &f, which, false, job) : status;
    return graph_from_listings(c, status, f.listings, 2, graph);
}

static graph_listing *first_listing(const ew_graph *graph)
{
    return atomic_load(&graph->storage->listings[BY_DESTINATION]);
}

/* Where the CPU computes for a GPU, the graph stays in the library's memory. */
static ew_status move_into(call *c, const source *s, ew_graph **graph)
{
    TRY(flat_store(c, *graph, s->args.buffer));
    if (c->context->compute != c->context->device)
        return EW_OK;
    ew_graph *built = *graph;
    const ew_status status = flat_view(c->context, &s->sizes, s->args.buffer, false, graph);
    call_abandon(c, NULL);
    ew_graph_free(built);
    if (status == EW_OK)
        (*graph)->storage->replayed = c->capture != 0;
    return status;
}

typedef struct request {
    format from;
    const ew_graph_args *args;
} request;

static ew_status import(call *c, const void *given, ew_graph **graph)
{
    const request *r = given;
    source s;
    TRY(declare(c, r->from, r->args, &s));
    if (is_small(c, &s)) {
        ew_small_build job;
        TRY(begin_small(c, &s, 0, &job, graph));
        return small_run(c, &job, (graph_listing *[]){first_listing(*graph)}, 1);
    }
    graph_listing listing = {0};
    TRY(graph_from_listings(c, build(c, &s, &listing), &listing, 1, graph));
    return s.args.buffer ? move_into(c, &s, graph) : EW_OK;
}

/* Builds the small ones, and leaves the others NULL. */
static ew_status import_small(call *c, int64_t count, const ew_graph_args *const *args,
                              ew_graph **graphs, ew_small_build *jobs, graph_listing **firsts)
{
    int64_t small = 0;
    for (int64_t i = 0; i < count; i++) {
        source s;
        TRY(declare(c, FORMAT_COO, args[i], &s));
        if (is_small(c, &s)) {
            TRY(begin_small(c, &s, small, &jobs[small], &graphs[i]));
            firsts[small++] = first_listing(graphs[i]);
        }
        /* Nothing of them is written back, so they can make room for the next. */
        c->operand_count = 0;
    }
    return small ? small_run(c, jobs, firsts, small) : EW_OK;
}

static void free_all(int64_t count, ew_graph **graphs)
{
    for (int64_t i = 0; i < count; i++) {
        ew_graph_free(graphs[i]);
        graphs[i] = NULL;
    }
}

static ew_status import_together(ew_context *context, int64_t count,
                                 const ew_graph_args *const *args, ew_graph **graphs)
{
    ew_small_build *jobs = calloc((size_t)count, sizeof *jobs);
    graph_listing **firsts = (graph_listing **)calloc((size_t)count, sizeof *firsts);
    holdings_collect(NULL);
    call c;
    ew_status status = call_begin(&c, context, "graph_from_coo");
    if (status == EW_OK)
        status = jobs && firsts ? import_small(&c, count, args, graphs, jobs, firsts)
                                : error_host_memory();
    status = call_end(&c, status);
    free(jobs);
    free((void *)firsts);
    return status;
}

ew_status ew_graphs_from_coo(ew_context *context, int64_t count, const ew_graph_args *const *args,
                             ew_graph **graphs)
{
    if (count < 0 || (count > 0 && (!args || !graphs)))
        return FAIL(EW_ERROR_ARGUMENT,
                    "graphs_from_coo: count is %" PRId64
                    ", and args or graphs may be NULL only for 0",
                    count);
    for (int64_t i = 0; i < count; i++)
        graphs[i] = NULL;
    ew_status status = count ? import_together(context, count, args, graphs) : EW_OK;
    /* One at a time, the same fault tells whose it is. */
    if (status != EW_OK)
        free_all(count, graphs);
    if (status != EW_OK && (status > EW_ERROR_INDEX || error_is_late()))
        return status;
    for (int64_t i = 0; i < count; i++) {
        status = graphs[i] ? EW_OK : ew_graph_from_coo(context, args[i], &graphs[i]);
        if (status != EW_OK) {
            free_all(count, graphs);
            return FAIL(status, "graph %" PRId64 ": %s", i, ew_last_error());
        }
    }
    return EW_OK;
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
