/* The rows of operations.c for expressions. */
#include "support/scene.h"

typedef ew_status expr_call(ew_context *context, const ew_graph *graph, const ew_expr_args *args);

/* `t` has the inputs, `out`, and then any gradients of the first inputs. */
static ew_status run_text(expr_call *function, const char *text, const char *const *names,
                          int grads, ew_context *context, const ew_graph *graph,
                          const ew_tensor *const *t)
{
    ew_named named[MOST_OPERANDS];
    ew_expr *expr = NULL;
    int count = 0;
    for (; names[count]; count++)
        named[count] = (ew_named){names[count], t[count]};
    for (int i = 0; i < grads; i++)
        named[count + i] = (ew_named){names[i], t[count + 1 + i]};
    ew_status status = ew_expr_parse(text, &expr);
    const ew_expr_args args = {sizeof args, expr, named, t[count], named + count, count, grads};
    status = status == EW_OK ? function(context, graph, &args) : status;
    ew_expr_free(expr);
    return status;
}

#define RUN(name, function, text, grads, ...)                                                     \
    static ew_status name(ew_context *context, const ew_graph *graph, const ew_tensor *const *t)  \
    {                                                                                             \
        return run_text(function, text, (const char *const[]){__VA_ARGS__, NULL}, grads, context, \
                        graph, t);                                                                \
    }

#define MESSAGE "relu(x[src] - y[dst]) * scale"
RUN(run_aggregate, ew_aggregate, MESSAGE, 0, "x", "y", "scale")
RUN(run_backward, ew_aggregate_backward, MESSAGE, 3, "x", "y", "scale")
RUN(run_evaluate, ew_evaluate, "x[src] * table[index]", 0, "x", "table", "index")
RUN(run_table_backward, ew_evaluate_backward, "table[index] * x[src]", 1, "table", "x", "index")

#define READS(name, flags, ...) {name, INPUT, EW_F64, {__VA_ARGS__}, 0, DENSE, flags}
#define WRITES(name, ...) {name, OUTPUT, EW_F64, {__VA_ARGS__}, 0, PADDED, 0}
#define MESSAGE_INPUTS \
    READS("x", 0, SOURCES, 4), READS("y", 0, DESTINATIONS, 4), READS("scale", 0, 4)
#define INDEX {"index", INDICES, EW_I64, {EDGES}, TYPES, DENSE, 0}

const operation expr_operations[] = {
    {"aggregate", run_aggregate, true, {MESSAGE_INPUTS, WRITES("out", DESTINATIONS, 4)}, 0},
    {"aggregate_backward",
     run_backward,
     true,
     {MESSAGE_INPUTS, READS("out", 0, DESTINATIONS, 4), WRITES("grad_x", SOURCES, 4),
      WRITES("grad_y", DESTINATIONS, 4), WRITES("grad_scale", 4)},
     0},
    {"evaluate",
     run_evaluate,
     true,
     {READS("x", 0, SOURCES, 4), READS("table", SETS_SIZE, TYPES, 4), INDEX,
      WRITES("out", EDGES, 4)},
     0},
    {"evaluate_backward",
     run_table_backward,
     true,
     {READS("table", SETS_SIZE, TYPES, 4), READS("x", 0, SOURCES, 4), INDEX,
      READS("out", 0, EDGES, 4), WRITES("grad_table", TYPES, 4)},
     0},
};

const int expr_operation_count = COUNT_OF(expr_operations);
