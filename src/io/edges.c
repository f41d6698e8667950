/* Reading a graph file, whatever its format. */
#include "io/edges.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool resize(ew_tensor *t, int64_t count)
{
    void *moved = realloc(t->data, (size_t)count * ew_dtype_size(t->dtype));
    t->data = moved ? moved : t->data;
    return moved != NULL;
}

/* Grows with what the file really holds, never with what a header promises. */
static ew_status grow(edge_store *store)
{
    ew_edges *e = &store->edges;
    const int64_t more = store->capacity / 2 + 1024;
    TRY(require_host_memory((double)more * (e->weighted ? 16 : 8), "the further edges"));
    if (!resize(&e->src, store->capacity + more) || !resize(&e->dst, store->capacity + more) ||
        (e->weighted && !resize(&e->weights, store->capacity + more)))
        return error_host_memory();
    store->capacity += more;
    return EW_OK;
}

ew_status edges_add(edge_store *store, int64_t src, int64_t dst, double weight)
{
    ew_edges *e = &store->edges;
    if (e->num_edges == store->capacity)
        TRY(grow(store));
    ((int32_t *)e->src.data)[e->num_edges] = (int32_t)src;
    ((int32_t *)e->dst.data)[e->num_edges] = (int32_t)dst;
    if (e->weighted)
        ((double *)e->weights.data)[e->num_edges] = weight;
    e->num_edges++;
    return EW_OK;
}

static bool is_named_matrix_market(const char *path)
{
    const text name = {path, path + strlen(path)};
    const ptrdiff_t length = name.end - name.begin;
    return (length >= 4 && text_equals((text){name.end - 4, name.end}, ".mtx")) ||
           (length >= 7 && text_equals((text){name.end - 7, name.end}, ".mtx.gz"));
}

static ew_status read_lines(lines *l, const char *path, const ew_read_args *args, edge_store *store)
{
    do
        TRY(lines_next(l));
    while (l->line.begin && text_empty(text_trim(l->line)));
    if (!l->line.begin)
        return FAIL(EW_ERROR_FORMAT, "the file is empty");
    if (is_matrix_market_banner(l->line) && (args->columns || args->first_id))
        return FAIL(EW_ERROR_ARGUMENT,
                    "a Matrix Market file has its columns and its first id fixed, "
                    "so neither may be given");
    if (is_matrix_market_banner(l->line))
        return read_matrix_market(l, args->num_nodes, store);
    /* Read as an edge list, its size line would become an edge. */
    if (is_named_matrix_market(path))
        return LINE_FAIL(l, "a .mtx file must start with a line like '%%%%MatrixMarket matrix "
                            "coordinate real general'");
    return read_edge_list(l, args, store);
}

static ew_status read_file(const char *path, const ew_read_args *given, edge_store *store)
{
    ew_read_args args = EW_READ_ARGS_INIT;
    if (given)
        TRY(read_args(given, &args, SIZE_THROUGH(ew_read_args, user)));
    if (args.num_nodes < -1 || args.num_nodes > INT32_MAX)
        return FAIL(EW_ERROR_ARGUMENT, "num_nodes is %" PRId64 ", but must be -1 or 0 to %d",
                    args.num_nodes, INT32_MAX);
    if (args.first_id < 0 || args.first_id > INT32_MAX)
        return FAIL(EW_ERROR_ARGUMENT, "first_id is %" PRId64 ", but must be 0 to %d",
                    args.first_id, INT32_MAX);
    ew_edges *e = &store->edges;
    e->src = e->dst = ew_vector(NULL, ew_cpu(), EW_I32, 0);
    e->weights = ew_vector(NULL, ew_cpu(), EW_F64, 0);
    lines l;
    ew_status status = lines_open(&l, path, &args);
    if (status == EW_OK)
        status = read_lines(&l, path, &args, store);
    lines_close(&l);
    e->src.shape[0] = e->dst.shape[0] = e->num_edges;
    e->weights.shape[0] = e->weighted ? e->num_edges : 0;
    return status;
}

ew_status ew_edges_read(const char *path, const ew_read_args *args, ew_edges **edges)
{
    if (!path || !edges)
        return error_prefix(error_null(path ? "edges" : "path"), "edges_read");
    edge_store *store = calloc(1, sizeof *store);
    const ew_status status = store ? read_file(path, args, store) : error_host_memory();
    *edges = store ? &store->edges : NULL;
    if (status != EW_OK) {
        ew_edges_free(*edges);
        *edges = NULL;
    }
    return error_prefix(status, path);
}

void ew_edges_free(ew_edges *edges)
{
    if (!edges)
        return;
    free(edges->src.data);
    free(edges->dst.data);
    free(edges->weights.data);
    free(edges);
}

ew_status ew_graph_from_edges(ew_context *context, const ew_edges *edges, ew_graph **graph)
{
    if (!edges)
        return error_prefix(error_null("edges"), "graph_from_edges");
    ew_graph_args args = EW_GRAPH_ARGS_INIT;
    args.num_src = edges->num_src;
    args.num_dst = edges->num_dst;
    args.src = &edges->src;
    args.dst = &edges->dst;
    return ew_graph_from_coo(context, &args, graph);
}
