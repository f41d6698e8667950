/* Trains a message of its own by gradient descent, on the best device. The targets come from the
 * same message with a hidden matrix, so the loss falls towards 0. */
#include <edgewise/edgewise.h>

#include <stdio.h>
#include <stdlib.h>

enum { NODES = 2000, EDGES = 16000, IN = 8, OUT = 16, STEPS = 200 };

static ew_context *context;

static void check(ew_status status)
{
    if (status != EW_OK) {
        fprintf(stderr, "%s\n", ew_last_error());
        exit(1);
    }
}

static uint32_t draw(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1;
    return (uint32_t)(state >> 33);
}

/* On the device, with elements between -scale and scale. */
static ew_tensor matrix(int64_t rows, int64_t columns, float scale)
{
    static float values[NODES * OUT];
    const int64_t shape[] = {rows, columns};
    for (int64_t i = 0; i < rows * columns; i++)
        values[i] = scale * ((float)draw() * 0x1p-30F - 1);
    const ew_tensor host = ew_dense(values, ew_cpu(), EW_F32, 2, shape);
    ew_tensor tensor;
    check(ew_allocate_tensor(context, EW_F32, 2, shape, &tensor));
    check(ew_copy(context, &tensor, &host));
    return tensor;
}

static ew_graph *random_graph(void)
{
    static int32_t ends[2][EDGES];
    for (int e = 0; e < 2 * EDGES; e++)
        ends[e % 2][e / 2] = (int32_t)(draw() % NODES);
    const ew_tensor src = ew_dense(ends[0], ew_cpu(), EW_I32, 1, (int64_t[]){EDGES});
    const ew_tensor dst = ew_dense(ends[1], ew_cpu(), EW_I32, 1, (int64_t[]){EDGES});
    ew_graph_args args = EW_GRAPH_ARGS_INIT;
    args.src = &src;
    args.dst = &dst;
    args.num_src = args.num_dst = NODES;
    ew_graph *graph = NULL;
    check(ew_graph_from_coo(context, &args, &graph));
    return graph;
}

static ew_expr *parse(const char *text)
{
    ew_expr *expr = NULL;
    check(ew_expr_parse(text, &expr));
    return expr;
}

static ew_expr_args bind(const ew_expr *expr, const ew_named inputs[2], const ew_tensor *out)
{
    ew_expr_args args = EW_EXPR_ARGS_INIT;
    args.expr = expr;
    args.inputs = inputs;
    args.num_inputs = 2;
    args.out = out;
    args.reduce = EW_REDUCE_MEAN;
    return args;
}

int main(void)
{
    check(ew_context_create(NULL, &context));
    ew_graph *graph = random_graph();
    ew_expr *message = parse("tanh((x[src] - x[dst]) @ w) * sigmoid(norm(x[src], 0))");
    /* Half the sum of squared errors, after its slope in y. */
    ew_expr *loss = parse("miss = y[node] - target[node]; miss, total(sum(square(miss), 0)) / 2");
    ew_expr *descent = parse("w[node] - 0.0005 * slope[node]");

    const ew_tensor x = matrix(NODES, IN, 1);
    const ew_tensor hidden = matrix(IN, OUT, 0.5F);
    const ew_tensor target = matrix(NODES, OUT, 0);
    ew_expr_args args = bind(message, (ew_named[]){{"x", &x}, {"w", &hidden}}, &target);
    check(ew_aggregate(context, graph, &args));

    const ew_tensor weights[] = {matrix(IN, OUT, 0.1F), matrix(IN, OUT, 0)};
    const ew_tensor y = matrix(NODES, OUT, 0);
    const ew_tensor slope = matrix(IN, OUT, 0);
    ew_tensor of_loss[2] = {matrix(NODES, OUT, 0)};
    check(ew_allocate_tensor(context, EW_F32, 0, NULL, &of_loss[1]));

    for (int step = 0; step <= STEPS; step++) {
        /* No output may overlap an input, so two matrices take turns. */
        const ew_tensor *w = &weights[step % 2];
        const ew_named inputs[] = {{"x", &x}, {"w", w}};
        args = bind(message, inputs, &y);
        check(ew_aggregate(context, graph, &args));

        args = bind(loss, (ew_named[]){{"y", &y}, {"target", &target}}, of_loss);
        check(ew_evaluate(context, NULL, &args));

        args = bind(message, inputs, &of_loss[0]);
        args.grads = &(ew_named){"w", &slope};
        args.num_grads = 1;
        check(ew_aggregate_backward(context, graph, &args));

        args = bind(descent, (ew_named[]){{"w", w}, {"slope", &slope}}, &weights[1 - step % 2]);
        check(ew_evaluate(context, NULL, &args));

        if (step % 50 == 0) {
            float value = 0;
            const ew_tensor host = ew_dense(&value, ew_cpu(), EW_F32, 0, NULL);
            check(ew_copy(context, &host, &of_loss[1]));
            printf("step %d on %s: loss %.3g\n", step, ew_context_device_name(context), value);
        }
    }

    const ew_tensor all[] = {x, hidden, target,     weights[0], weights[1],
                             y, slope,  of_loss[0], of_loss[1]};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        ew_free(context, all[i].data);
    ew_expr_free(descent);
    ew_expr_free(loss);
    ew_expr_free(message);
    ew_graph_free(graph);
    ew_context_free(context);
    return 0;
}
