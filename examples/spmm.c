/* Averages each node's incoming neighbours on the best device.
 *
 *     cc spmm.c $(pkg-config --cflags --libs edgewise) -o spmm && ./spmm [GRAPH_FILE]
 *
 * It is valid C++ too. */
#include <edgewise/edgewise.h>

#include <stdio.h>
#include <stdlib.h>

static void check(ew_status status)
{
    if (status != EW_OK) {
        fprintf(stderr, "%s\n", ew_last_error());
        exit(1);
    }
}

static ew_graph *make_graph(ew_context *context, const char *path)
{
    ew_graph *graph = NULL;
    if (path) {
        ew_edges *edges = NULL;
        check(ew_edges_read(path, NULL, &edges));
        check(ew_graph_from_edges(context, edges, &graph));
        ew_edges_free(edges);
        return graph;
    }
    const int32_t sources[] = {1, 2, 3, 0, 3};
    const int32_t destinations[] = {0, 0, 1, 2, 2};
    const ew_tensor src = ew_vector(sources, ew_cpu(), EW_I32, 5);
    const ew_tensor dst = ew_vector(destinations, ew_cpu(), EW_I32, 5);
    ew_graph_args args = EW_GRAPH_ARGS_INIT;
    args.num_src = 4;
    args.src = &src;
    args.dst = &dst;
    check(ew_graph_from_coo(context, &args, &graph));
    return graph;
}

int main(int argc, char **argv)
{
    ew_context *context = NULL;
    check(ew_context_create(NULL, &context));
    ew_graph *graph = make_graph(context, argc > 1 ? argv[1] : NULL);
    const int64_t num_src = ew_graph_num_src(graph);
    const int64_t num_dst = ew_graph_num_dst(graph);

    /* Each node's one feature is its own number. */
    float *values = (float *)calloc((size_t)(num_src + num_dst + 1), sizeof(float));
    if (!values)
        return 1;
    for (int64_t node = 0; node < num_src; node++)
        values[node] = (float)node;
    const ew_tensor features = ew_vector(values, ew_cpu(), EW_F32, num_src);
    const ew_tensor result = ew_vector(values + num_src, ew_cpu(), EW_F32, num_dst);

    ew_tensor x;
    ew_tensor y;
    check(ew_allocate_tensor(context, EW_F32, 1, &num_src, &x));
    check(ew_allocate_tensor(context, EW_F32, 1, &num_dst, &y));
    check(ew_copy(context, &x, &features));

    ew_spmm_args args = EW_SPMM_ARGS_INIT;
    args.x = &x;
    args.out = &y;
    args.reduce = EW_REDUCE_MEAN;
    check(ew_spmm(context, graph, &args));
    check(ew_copy(context, &result, &y));

    printf("means on %s:", ew_context_device_name(context));
    for (int64_t node = 0; node < num_dst && node < 8; node++)
        printf(" %g", values[num_src + node]);
    printf("\n");

    free(values);
    ew_free(context, x.data);
    ew_free(context, y.data);
    ew_graph_free(graph);
    ew_context_free(context);
    return 0;
}
