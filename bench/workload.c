/* The suite: eight real graphs from EDGEWISE_DATA and four stand-ins; and three of other shapes. */
#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum family { SMALL, LARGE, SHAPES, BY_NAME } family;

static ew_graph *nearest_points(const settings *s);
static ew_graph *roads(const settings *s);

static const struct {
    const char *name;
    family family;
    standin spec;                         /* or */
    ew_graph *(*make)(const settings *s); /* or else a file */
} suite[] = {
    {"cora", .family = SMALL},
    {"pubmed", .family = SMALL},
    {"nci1", .family = SMALL},
    {"cit_hepph", .family = SMALL},
    {"github", .family = SMALL},
    {"tolokers", .family = SMALL},
    {"ogbl_ddi", .family = SMALL},
    {"ego_twitter", .family = SMALL},
    {"arxiv-like", SMALL, .spec = {169343, 2315598, 1.5, 40, false}},
    {"proteins-like", LARGE, .spec = {132534, 79122504, 0.7, 8, false}},
    {"reddit-like", LARGE, .spec = {232965, 114615892, 1.0, 41, false}},
    {"products-like", LARGE, .spec = {2449029, 123718280, 1.2, 400, false}},
    {"uniform", SHAPES, .spec = {200000, 3200000, 0, 1, false}},
    {"nearest", SHAPES, .make = nearest_points},
    {"roads", SHAPES, .make = roads},
    {"arxiv-sorted", BY_NAME, .spec = {169343, 2315598, 1.5, 40, true}},
    {"products-sorted", BY_NAME, .spec = {2449029, 123718280, 1.2, 400, true}},
};

/* Uniform in a cube, and numbered at random. */
static ew_graph *nearest_points(const settings *s)
{
    enum { POINTS = 100000, AXES = 3, NEIGHBOURS = 24 };
    double *points = must_allocate(sizeof *points * POINTS * AXES);
    for (int i = 0; i < POINTS * AXES; i++)
        points[i] = random_unit(1, (uint64_t)i);
    const ew_tensor pos = ew_matrix(points, ew_cpu(), EW_F64, POINTS, AXES);
    ew_neighbor_args args = EW_NEIGHBOR_ARGS_INIT;
    args.pos = &pos;
    args.max_neighbors = NEIGHBOURS;
    ew_graph *graph = NULL;
    must(ew_knn_graph(s->host, &args, &graph));
    free(points);
    return graph;
}

/* A square grid, numbered row by row, with 70% of its two-way streets. */
static ew_graph *roads(const settings *s)
{
    enum { SIDE = 700, NODES = SIDE * SIDE };
    int32_t *ends = must_allocate(sizeof *ends * 8 * NODES);
    int32_t *others = ends + (ptrdiff_t)4 * NODES;
    int64_t count = 0;
    for (int32_t street = 0; street < 2 * NODES; street++) {
        const int32_t from = street / 2;
        const int32_t to = from + (street % 2 ? SIDE : 1);
        if (to >= NODES || (street % 2 == 0 && to % SIDE == 0) ||
            random_unit(2, (uint64_t)street) > 0.7)
            continue;
        ends[count] = others[count + 1] = from;
        others[count] = ends[count + 1] = to;
        count += 2;
    }
    const ew_tensor src = ew_vector(ends, ew_cpu(), EW_I32, count);
    const ew_tensor dst = ew_vector(others, ew_cpu(), EW_I32, count);
    ew_graph *graph = NULL;
    must(ew_graph_from_coo(
        s->host, &(ew_graph_args){sizeof(ew_graph_args), NODES, NODES, &src, .dst = &dst}, &graph));
    free(ends);
    return graph;
}

static ew_graph *from_file(const settings *s, const char *folder, const char *name)
{
    char path[4096];
    ew_edges *edges = NULL;
    ew_graph *graph = NULL;
    snprintf(path, sizeof path, "%s/graphs/%s.mtx.gz", folder, name);
    must(ew_edges_read(path, NULL, &edges));
    must(ew_graph_from_edges(s->host, edges, &graph));
    ew_edges_free(edges);
    return graph;
}

/* Through the transpose, so that the sources of a row rise, which the peers prefer. */
static void take_pattern(const settings *s, ew_graph *graph, pattern *p)
{
    *p = (pattern){(int32_t)ew_graph_num_dst(graph), (int32_t)ew_graph_num_src(graph),
                   .edges = ew_graph_num_edges(graph)};
    p->offsets = must_allocate((size_t)(p->rows + p->cols + 1) * sizeof(int64_t));
    p->indices = must_allocate((size_t)p->edges * sizeof(int32_t));
    ew_tensor offsets = ew_vector(p->offsets, ew_cpu(), EW_I64, p->cols + 1);
    const ew_tensor indices = ew_vector(p->indices, ew_cpu(), EW_I32, p->edges);
    must(ew_graph_to_csc(s->host, graph, &offsets, &indices, NULL));
    ew_graph_free(graph);
    ew_graph_args args = EW_GRAPH_ARGS_INIT;
    args.num_src = p->cols;
    args.num_dst = p->rows;
    args.offsets = &offsets;
    args.dst = &indices;
    must(ew_graph_from_csc(s->host, &args, &graph));
    offsets.shape[0] = p->rows + 1;
    must(ew_graph_to_csr(s->host, graph, &offsets, &indices, NULL));
    ew_graph_free(graph);
}

static bool is_chosen(const settings *s, int index)
{
    if (!s->graphs)
        return suite[index].family <= LARGE;
    if (suite[index].family <= SHAPES &&
        strstr(s->graphs, (const char *[]){"small", "large", "shapes"}[suite[index].family]))
        return true;
    return strstr(s->graphs, suite[index].name) != NULL;
}

const char *next_workload(const settings *s, int *next, pattern *p)
{
    const char *data = getenv("EDGEWISE_DATA");
    while (*next < (int)(sizeof suite / sizeof *suite)) {
        const int index = (*next)++;
        if (!is_chosen(s, index))
            continue;
        if (suite[index].spec.nodes) {
            if (standin_generate(&suite[index].spec, p))
                return suite[index].name;
            free_pattern(p);
            printf("%s: skipped, out of memory\n", suite[index].name);
        } else if (data || suite[index].make) {
            take_pattern(
                s, suite[index].make ? suite[index].make(s) : from_file(s, data, suite[index].name),
                p);
            return suite[index].name;
        } else {
            printf("%s: skipped, EDGEWISE_DATA is not set\n", suite[index].name);
        }
    }
    return NULL;
}

void free_pattern(pattern *p)
{
    free(p->offsets);
    free(p->indices);
}

ew_tensor upload(const settings *s, ew_tensor host, ew_dtype dtype)
{
    ew_tensor t;
    must(ew_allocate_tensor(s->context, dtype, host.ndim, host.shape, &t));
    must(ew_copy(s->context, &t, &host));
    return t;
}

ew_tensor device_matrix(const settings *s, ew_dtype dtype, int64_t rows, int64_t columns)
{
    ew_tensor t;
    must(ew_allocate_tensor(s->context, dtype, 2, (int64_t[]){rows, columns}, &t));
    return t;
}

/* Element i is number order[i] of the stream, or number i. */
static ew_tensor random_vector(const settings *s, int64_t count, uint64_t stream,
                               const int32_t *order)
{
    ew_tensor host;
    must(ew_allocate_tensor(s->host, EW_F32, 1, &count, &host));
#pragma omp parallel for
    for (int64_t i = 0; i < count; i++)
        ((float *)host.data)[i] = (float)(2 * random_unit(stream, order ? order[i] : i) - 1);
    const ew_tensor t = upload(s, host, s->dtype);
    ew_free(s->host, host.data);
    return t;
}

ew_tensor random_matrix(const settings *s, int64_t rows, int64_t columns, uint64_t stream)
{
    const ew_tensor t = random_vector(s, rows * columns, stream, NULL);
    return ew_matrix(t.data, t.device, t.dtype, rows, columns);
}

/* A random permutation of [0, count): a Feistel network, repeated until it lands inside. */
static int64_t shuffled_position(int64_t i, int64_t count)
{
    const int half = (65 - __builtin_clzll((uint64_t)count)) / 2;
    const uint64_t mask = ((uint64_t)1 << half) - 1;
    uint64_t at = (uint64_t)i;
    do
        for (uint64_t round = 0; round < 4; round++)
            at = (at & mask) << half | ((at >> half ^ random_bits(round, at & mask)) & mask);
    while (at >= (uint64_t)count);
    return (int64_t)at;
}

void pattern_to_coo(const pattern *p, bool shuffled, int32_t **dst, int32_t **src, int32_t **order)
{
    *dst = must_allocate((size_t)p->edges * sizeof **dst);
    *src = must_allocate((size_t)p->edges * sizeof **src);
    *order = must_allocate((size_t)p->edges * sizeof **order);
#pragma omp parallel for schedule(dynamic, 256)
    for (int32_t row = 0; row < p->rows; row++)
        for (int64_t e = p->offsets[row]; e < p->offsets[row + 1]; e++) {
            const int64_t at = shuffled ? shuffled_position(e, p->edges) : e;
            (*dst)[at] = row;
            (*src)[at] = p->indices[e];
            (*order)[at] = (int32_t)e;
        }
}

/* Uploads the ends and weights in one of the two orders. */
static void upload_edges(const settings *s, const pattern *p, bool shuffled, ew_tensor *dst,
                         ew_tensor *src, ew_tensor *weights)
{
    int32_t *arrays[3];
    pattern_to_coo(p, shuffled, &arrays[0], &arrays[1], &arrays[2]);
    *dst = upload(s, ew_vector(arrays[0], ew_cpu(), EW_I32, p->edges), EW_I32);
    *src = upload(s, ew_vector(arrays[1], ew_cpu(), EW_I32, p->edges), EW_I32);
    *weights = random_vector(s, p->edges, 100, arrays[2]);
    for (int i = 0; i < 3; i++)
        free(arrays[i]);
}

void upload_workload(const settings *s, const pattern *p, workload *w)
{
    *w = (workload){.rows = p->rows, .cols = p->cols, .edges = p->edges};
    w->offsets = upload(s, ew_vector(p->offsets, ew_cpu(), EW_I64, p->rows + 1), EW_I32);
    upload_edges(s, p, false, &w->dst, &w->src, &w->weights);
    ew_tensor dst = w->dst;
    ew_tensor src = w->src;
    w->edge_data = w->weights;
    if (s->shuffled)
        upload_edges(s, p, true, &dst, &src, &w->edge_data);
    ew_graph_args args = EW_GRAPH_ARGS_INIT;
    args.num_src = p->cols;
    args.num_dst = p->rows;
    args.src = &src;
    args.dst = &dst;
    must(ew_graph_from_coo(s->context, &args, &w->graph));
    must(ew_graph_from_coo(s->context, &args, &w->prepared));
    must(ew_graph_prepare(s->context, w->prepared, NULL));
    if (s->shuffled) {
        ew_free(s->context, dst.data);
        ew_free(s->context, src.data);
    }
}

void free_workload(const settings *s, workload *w)
{
    ew_graph_free(w->graph);
    ew_graph_free(w->prepared);
    ew_free(s->context, w->offsets.data);
    ew_free(s->context, w->dst.data);
    ew_free(s->context, w->src.data);
    ew_free(s->context, w->weights.data);
    if (s->shuffled)
        ew_free(s->context, w->edge_data.data);
}

void for_each_case(const settings *s, const char *columns,
                   void (*measure_case)(const settings *s, const workload *w, int64_t width,
                                        ratios *results),
                   ratios *results)
{
    printf("%-14s width %s\n", "graph", columns);
    pattern p;
    int next = 0;
    for (const char *name; (name = next_workload(s, &next, &p));) {
        workload w;
        upload_workload(s, &p, &w);
        free_pattern(&p);
        for (int i = 0; i < s->width_count; i++) {
            printf("%-14s %5lld ", name, (long long)s->widths[i]);
            start_case("%s, %lld", name, (long long)s->widths[i]);
            measure_case(s, &w, s->widths[i], results);
            fflush(stdout);
        }
        free_workload(s, &w);
    }
}
