/* A libFuzzer target for expressions. Whatever parses is planned, and whatever is planned runs,
 * forwards and backwards. An input's kind follows from its number. */
#include <edgewise/operator.h>

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { NODES = 6, INPUTS = 8, MOST_ELEMENTS = 1 << 14 };

static ew_context *context;
static ew_request request = {EW_FORM_GRAPH, 3, .sizes = {NODES, NODES, NODES}};
static ew_tensor tensors[2 * EW_EXPR_MAX_ARRAYS];
static const ew_tensor *arrays[2 * EW_EXPR_MAX_ARRAYS];

static void start(void)
{
    static const int32_t ends[] = {0, 0, 0, 2, 5, 2, 1, 4, 4, 3, 0, 1};
    static const float values[NODES * 64] = {1, -2, 3, 0.5F};
    const ew_tensor src = ew_vector(ends, ew_cpu(), EW_I32, NODES);
    const ew_tensor dst = ew_vector(ends + NODES, ew_cpu(), EW_I32, NODES);
    ew_graph_args args = EW_GRAPH_ARGS_INIT;
    args.src = &src;
    args.dst = &dst;
    args.num_src = args.num_dst = NODES;
    ew_graph *graph = NULL;
    ew_subject *subject = NULL;
    if (ew_context_create(&(ew_context_args){sizeof(ew_context_args), .device = "cpu"}, &context) ||
        ew_graph_from_coo(context, &args, &graph) || ew_subject_create(graph, &subject))
        abort();
    request.subject = subject;
    request.arrays = arrays;
    for (int i = 0; i < 2 * EW_EXPR_MAX_ARRAYS; i++)
        arrays[i] = &tensors[i];
    for (int i = 0; i < INPUTS - 2; i++)
        tensors[i] = ew_dense(values, ew_cpu(), i == 5 ? EW_BF16 : EW_F32, 1 + i % 3,
                              (int64_t[]){NODES, i < 3 ? NODES : 3, 10});
    tensors[INPUTS - 2] = src;
    tensors[INPUTS - 1] = ew_vector(ends, ew_cpu(), EW_I32, 2);
}

static void run(const char *text)
{
    ew_request r = request;
    ew_tensor *results = tensors + INPUTS;
    r.text = text;
    r.num_inputs = INPUTS;
    int32_t made = 0;
    if (ew_expression_describe(&r, results, &r.num_results) != EW_OK)
        return;
    for (; made < r.num_results; made++) {
        double elements = 1;
        for (int32_t axis = 0; axis < results[made].ndim; axis++)
            elements *= (double)results[made].shape[axis];
        if (elements > MOST_ELEMENTS)
            break;
        results[made].data = malloc((size_t)elements * ew_dtype_size(results[made].dtype) + 1);
    }
    if (made == r.num_results &&
        ew_operator_run(context, ew_operator_find("expression"), &r, NULL) == EW_ERROR_DEVICE)
        abort();
    while (made > 0)
        free(results[--made].data);
}

/* What the library prints has to parse. */
static void derive(const char *text, ew_derivation how, bool *flags)
{
    ew_request r = request;
    int32_t picks[EW_EXPR_MAX_ARRAYS + 1];
    char *derived = NULL;
    ew_expr *expr = NULL;
    r.text = text;
    r.num_inputs = INPUTS;
    if (ew_expression_derive(&r, how, flags, picks, &derived) != EW_OK)
        return;
    if (ew_expr_parse(derived, &expr) != EW_OK)
        abort();
    if (how == EW_SAVING)
        run(derived);
    ew_expr_free(expr);
    free(derived);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!context)
        start();
    char *text = strndup((const char *)data, size);
    bool flags[INPUTS + EW_EXPR_MAX_ARRAYS] = {true, [INPUTS] = true};
    run(text);
    derive(text, EW_SAVING, flags);
    derive(text, EW_BACKWARD, flags);
    derive(text, EW_FORWARD, flags);
    free(text);
    return 0;
}
