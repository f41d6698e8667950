/* Runs a trained two-layer GraphSAGE on the best device.
 *
 *     cc sage.c $(pkg-config --cflags --libs edgewise) -o sage && ./sage GRAPH_FILE FOLDER
 *
 * The folder holds the features as x.npy, and the weights of PyG's GraphSAGE as saved by
 *
 *     for name, value in model.state_dict().items():
 *         numpy.save(f"{folder}/{name}.npy", value.numpy(force=True))
 *
 * The result is written there as out.npy. */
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

/* Reads FOLDER/PREFIXNAME.npy onto the context's device, as f32. */
static ew_tensor load(ew_context *context, const char *folder, const char *prefix, const char *name)
{
    char path[4096];
    ew_tensor read;
    ew_tensor loaded;
    snprintf(path, sizeof path, "%s/%s%s.npy", folder, prefix, name);
    check(ew_npy_read(path, &read));
    check(ew_allocate_tensor(context, EW_F32, read.ndim, read.shape, &loaded));
    check(ew_copy(context, &loaded, &read));
    ew_npy_free(&read);
    return loaded;
}

/* PyTorch keeps a weight as [out, in]. */
static ew_tensor transposed(ew_tensor matrix)
{
    ew_tensor view = matrix;
    for (int axis = 0; axis < 2; axis++) {
        view.shape[axis] = matrix.shape[1 - axis];
        view.strides[axis] = matrix.strides[1 - axis];
    }
    return view;
}

/* The neighbours' mean through one linear layer, plus the node's own row through another. Frees x.
 */
static ew_tensor sage_layer(ew_context *context, const ew_graph *graph, ew_tensor x,
                            const char *folder, const char *prefix, bool relu)
{
    const ew_tensor of_mean = transposed(load(context, folder, prefix, "lin_l.weight"));
    const ew_tensor of_own = transposed(load(context, folder, prefix, "lin_r.weight"));
    const ew_tensor bias = load(context, folder, prefix, "lin_l.bias");
    const int64_t shape[] = {x.shape[0], of_mean.shape[1]};
    ew_tensor mean;
    ew_tensor out;
    check(ew_allocate_tensor(context, EW_F32, x.ndim, x.shape, &mean));
    check(ew_allocate_tensor(context, EW_F32, 2, shape, &out));

    ew_spmm_args aggregate = EW_SPMM_ARGS_INIT;
    aggregate.x = &x;
    aggregate.out = &mean;
    aggregate.reduce = EW_REDUCE_MEAN;
    check(ew_spmm(context, graph, &aggregate));

    ew_linear_args linear = EW_LINEAR_ARGS_INIT;
    linear.x = &mean;
    linear.weight = &of_mean;
    linear.out = &out;
    check(ew_linear(context, &linear));
    linear.x = &x;
    linear.weight = &of_own;
    linear.bias = &bias;
    linear.accumulate = 1;
    linear.relu = relu;
    check(ew_linear(context, &linear));

    void *const done[] = {of_mean.data, of_own.data, bias.data, mean.data, x.data};
    for (size_t i = 0; i < sizeof done / sizeof *done; i++)
        ew_free(context, done[i]);
    return out;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "Usage: %s GRAPH_FILE FOLDER\n", argv[0]);
        return 2;
    }
    ew_context *context = NULL;
    check(ew_context_create(NULL, &context));
    ew_tensor x = load(context, argv[2], "", "x");

    ew_read_args reading = EW_READ_ARGS_INIT;
    ew_edges *edges = NULL;
    ew_graph *graph = NULL;
    reading.num_nodes = x.shape[0];
    check(ew_edges_read(argv[1], &reading, &edges));
    check(ew_graph_from_edges(context, edges, &graph));
    ew_edges_free(edges);

    x = sage_layer(context, graph, x, argv[2], "convs.0.", true);
    x = sage_layer(context, graph, x, argv[2], "convs.1.", false);

    char path[4096];
    void *values = malloc((size_t)(x.shape[0] * x.shape[1]) * sizeof(float) + 1);
    const ew_tensor result = ew_dense(values, ew_cpu(), EW_F32, 2, x.shape);
    snprintf(path, sizeof path, "%s/out.npy", argv[2]);
    check(ew_copy(context, &result, &x));
    check(ew_npy_write(path, &result));
    printf("wrote %s, computed on %s\n", path, ew_context_device_name(context));

    free(values);
    ew_free(context, x.data);
    ew_graph_free(graph);
    ew_context_free(context);
    return 0;
}
