/* Runs a GCN, a GAT or a GraphSAGE that was trained in PyG, on the best device.
 *
 *     predict gcn|gat|sage GRAPH_FILE FOLDER
 *
 * The folder holds the features as x.npy, and each entry of the model's state_dict as NAME.npy.
 * The result is written there as out.npy. docs/c.md shows both ends. */
#include <edgewise/edgewise.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) ((int32_t)(sizeof(array) / sizeof *(array)))

static ew_context *context;
static const char *folder;

static void check(ew_status status)
{
    if (status != EW_OK) {
        fprintf(stderr, "%s\n", ew_last_error());
        exit(1);
    }
}

/* A layer's file, or for layer -1 one of the whole model. */
static const char *path_of(int layer, const char *name)
{
    static char path[4096];
    if (layer < 0)
        snprintf(path, sizeof path, "%s/%s.npy", folder, name);
    else
        snprintf(path, sizeof path, "%s/convs.%d.%s.npy", folder, layer, name);
    return path;
}

static ew_tensor allocate(int32_t ndim, const int64_t *shape)
{
    ew_tensor tensor;
    check(ew_allocate_tensor(context, EW_F32, ndim, shape, &tensor));
    return tensor;
}

static ew_tensor load(int layer, const char *name)
{
    ew_tensor read;
    check(ew_npy_read(path_of(layer, name), &read));
    const ew_tensor loaded = allocate(read.ndim, read.shape);
    check(ew_copy(context, &loaded, &read));
    ew_npy_free(&read);
    return loaded;
}

/* x through one of a layer's matrices, which PyTorch keeps as [out, in]. */
static ew_tensor project(const ew_tensor *x, int layer, const char *name)
{
    const ew_tensor stored = load(layer, name);
    ew_tensor weight = stored;
    for (int axis = 0; axis < 2; axis++) {
        weight.shape[axis] = stored.shape[1 - axis];
        weight.strides[axis] = stored.strides[1 - axis];
    }
    const ew_tensor out = allocate(2, (int64_t[]){x->shape[0], weight.shape[1]});
    ew_linear_args args = EW_LINEAR_ARGS_INIT;
    args.x = x;
    args.weight = &weight;
    args.out = &out;
    check(ew_linear(context, &args));
    ew_free(context, stored.data);
    return out;
}

/* A row of `width` for each node, from an expression. Frees its inputs. */
static ew_tensor evaluate(const ew_graph *graph, const char *text, const ew_named *inputs,
                          int32_t count, int64_t width)
{
    const ew_tensor out = allocate(2, (int64_t[]){inputs[0].tensor->shape[0], width});
    ew_expr *expr = NULL;
    check(ew_expr_parse(text, &expr));
    ew_expr_args args = EW_EXPR_ARGS_INIT;
    args.expr = expr;
    args.inputs = inputs;
    args.num_inputs = count;
    args.out = &out;
    check(ew_evaluate(context, graph, &args));
    ew_expr_free(expr);
    for (int32_t i = 0; i < count; i++)
        ew_free(context, inputs[i].tensor->data);
    return out;
}

static ew_tensor gcn(const ew_graph *graph, const ew_tensor *x, int layer)
{
    const ew_tensor h = project(x, layer, "lin.weight");
    const ew_tensor bias = load(layer, "bias");
    const ew_tensor norm = allocate(1, (int64_t[]){ew_graph_num_edges(graph)});
    ew_normalize_args args = EW_NORMALIZE_ARGS_INIT;
    args.out = &norm;
    args.norm = EW_NORM_GCN;
    check(ew_graph_normalize(context, graph, &args));
    const ew_named inputs[] = {{"h", &h}, {"norm", &norm}, {"bias", &bias}};
    return evaluate(graph, "sum(norm[edge] * h[src], dst) + bias", inputs, COUNT(inputs),
                    h.shape[1]);
}

/* The bias tells whether the heads are joined or, as in a last layer, averaged. */
static ew_tensor gat(const ew_graph *graph, const ew_tensor *x, int layer)
{
    const ew_tensor h = project(x, layer, "lin.weight");
    const ew_tensor of_src = load(layer, "att_src");
    const ew_tensor of_dst = load(layer, "att_dst");
    const ew_tensor bias = load(layer, "bias");
    const int heads = (int)of_src.shape[1];
    char text[512];
    snprintf(text, sizeof text,
             "from = reshape(h[src], %d, -1);"
             "to = reshape(h[dst], %d, -1);"
             "score = leaky_relu(sum(from * of_src, -1) + sum(to * of_dst, -1), 0.2);"
             "heads = sum(reshape(softmax(score), -1, 1) * from, dst);"
             "%s + bias",
             heads, heads, bias.shape[0] == h.shape[1] ? "reshape(heads, -1)" : "mean(heads, 0)");
    const ew_named inputs[] = {
        {"h", &h}, {"of_src", &of_src}, {"of_dst", &of_dst}, {"bias", &bias}};
    return evaluate(graph, text, inputs, COUNT(inputs), bias.shape[0]);
}

static ew_tensor sage(const ew_graph *graph, const ew_tensor *x, int layer)
{
    const ew_tensor h = project(x, layer, "lin_l.weight");
    const ew_tensor mean =
        evaluate(graph, "mean(h[src], dst)", &(ew_named){"h", &h}, 1, h.shape[1]);
    const ew_tensor own = project(x, layer, "lin_r.weight");
    const ew_tensor bias = load(layer, "lin_l.bias");
    const ew_named inputs[] = {{"near", &mean}, {"own", &own}, {"bias", &bias}};
    return evaluate(NULL, "near[node] + own[node] + bias", inputs, COUNT(inputs), h.shape[1]);
}

static const struct model {
    const char *name, *bias;
    ew_tensor (*layer)(const ew_graph *graph, const ew_tensor *x, int layer);
    bool has_loops;
} models[] = {
    {"gcn", "bias", gcn, true}, {"gat", "bias", gat, true}, {"sage", "lin_l.bias", sage, false}};

/* With `has_loops`, each node gets exactly one edge to itself, as in PyG. */
static ew_graph *read_graph(const char *path, int64_t num_nodes, bool has_loops)
{
    ew_read_args args = EW_READ_ARGS_INIT;
    ew_edges *edges = NULL;
    ew_graph *graph = NULL;
    args.num_nodes = num_nodes;
    check(ew_edges_read(path, &args, &edges));
    check(ew_graph_from_edges(context, edges, &graph));
    ew_edges_free(edges);
    if (has_loops) {
        ew_graph *plain = NULL;
        check(ew_graph_remove_self_loops(context, graph, NULL, &plain));
        ew_graph_free(graph);
        check(ew_graph_add_self_loops(context, plain, &graph));
        ew_graph_free(plain);
    }
    return graph;
}

static void save(const ew_tensor *x)
{
    void *values = malloc((size_t)(x->shape[0] * x->shape[1]) * sizeof(float) + 1);
    const ew_tensor result = ew_dense(values, ew_cpu(), EW_F32, 2, x->shape);
    check(ew_copy(context, &result, x));
    check(ew_npy_write(path_of(-1, "out"), &result));
    free(values);
}

int main(int argc, char **argv)
{
    const struct model *model = NULL;
    for (int i = 0; argc == 4 && i < COUNT(models); i++)
        if (strcmp(argv[1], models[i].name) == 0)
            model = &models[i];
    if (!model) {
        fprintf(stderr, "Usage: %s gcn|gat|sage GRAPH_FILE FOLDER\n", argv[0]);
        return 2;
    }
    folder = argv[3];
    check(ew_context_create(NULL, &context));
    ew_tensor x = load(-1, "x");
    ew_graph *graph = read_graph(argv[2], x.shape[0], model->has_loops);

    for (int layer = 0;; layer++) {
        const ew_tensor y = model->layer(graph, &x, layer);
        ew_free(context, x.data);
        x = y;
        if (access(path_of(layer + 1, model->bias), F_OK) != 0)
            break;
        x = evaluate(NULL, "relu(y[node])", &(ew_named){"y", &y}, 1, y.shape[1]);
    }
    save(&x);
    printf("wrote %s, computed on %s\n", path_of(-1, "out"), ew_context_device_name(context));

    ew_free(context, x.data);
    ew_graph_free(graph);
    ew_context_free(context);
    return 0;
}
