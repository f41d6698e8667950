#include "support/scene.h"

#include <math.h>

static const struct {
    const operation *rows;
    const int *count;
} tables[] = {
    {operations, &plain_operation_count},
    {typed_operations, &typed_operation_count},
    {expr_operations, &expr_operation_count},
    {attention_operations, &attention_operation_count},
    {sample_operations, &sample_operation_count},
    {making_operations, &making_operation_count},
};

const operation *operation_at(int i)
{
    for (int t = 0; t < COUNT_OF(tables); i -= *tables[t++].count)
        if (i < *tables[t].count)
            return &tables[t].rows[i];
    return &route_operations[i];
}

int operation_count(void)
{
    int count = 0;
    for (int t = 0; t < COUNT_OF(tables); t++)
        count += *tables[t].count;
    return count;
}

int operation_and_route_count(void)
{
    return operation_count() + route_operation_count;
}

const char *operation_name(int i)
{
    return operation_at(i)->name;
}

/* Three hubs among short rows, every tenth of which is empty. */
static edge_set route_edges(void)
{
    const edge_set edges = {ROUTE_NODES, ROUTE_NODES, ROUTE_EDGES, test_memory(ROUTE_EDGES, 8),
                            test_memory(ROUTE_EDGES, 8)};
    for (int64_t e = 0; e < ROUTE_EDGES; e++) {
        const int64_t row = e * 37 % ROUTE_NODES;
        edges.dst[e] = e % 4 == 0 ? 5 + e % 3 * 41 : row + (row % 10 == 0);
        edges.src[e] = e % 7 == 0 ? 3 : (row + e % 11) % ROUTE_NODES;
    }
    return edges;
}

/* With a hub at each end that a GPU splits, and a destination without edges. */
edge_set scene_edges(const operation *op)
{
    if (op->route)
        return route_edges();
    const edge_set edges = {SOURCES, DESTINATIONS, EDGES, test_memory(EDGES, 8),
                            test_memory(EDGES, 8)};
    for (int64_t e = 0; e < EDGES; e++) {
        edges.src[e] = e % 2 ? 3 : e * 7 % SOURCES;
        edges.dst[e] = e % 3 ? 2 : 1 + e * 5 % (DESTINATIONS - 1);
    }
    return edges;
}

void scene_tune(const operation *op, ew_context *context)
{
    if (op->route)
        ew_context_set_tuning(context, &op->route->tuning);
}

ew_status scene_complete(const operation *op, ew_context *context, ew_graph **graph)
{
    if (op->route && op->route->prepared)
        return ew_graph_prepare(context, *graph, NULL);
    if (!(op->traits & TYPED))
        return EW_OK;
    int32_t types[EDGES];
    for (int32_t e = 0; e < EDGES; e++)
        types[e] = e / 2 % (TYPES - 1);
    const ew_tensor given = ew_vector(types, ew_cpu(), EW_I32, EDGES);
    ew_graph *typed = NULL;
    const ew_status status = ew_graph_with_types(context, *graph, &given, TYPES, &typed);
    if (status == EW_OK) {
        ew_graph_free(*graph);
        *graph = typed;
    }
    return status;
}

ew_graph *scene_graph(const operation *op, ew_context *context)
{
    const edge_set edges = scene_edges(op);
    ew_graph *graph = NULL;
    scene_tune(op, context);
    OK(ew_graph_transpose(transpose_of(graph_of(context, &edges)), &graph));
    OK(scene_complete(op, context, &graph));
    return own_graph(graph);
}

static array *make_operand(ew_context *context, const operand_spec *spec)
{
    int32_t ndim = 0;
    while (ndim < 3 && spec->shape[ndim])
        ndim++;
    array *a = array_new(context, spec->dtype, spec->how, ndim, spec->shape);
    if (spec->kind == OUTPUT)
        return a;
    if (spec->kind == INPUT)
        return array_randomize(a, COARSE);
    for (int64_t i = 0; i < a->count; i++) {
        if (spec->kind == INDICES)
            a->values[i] = (double)random_below(spec->limit);
        else if (i == a->count - 1)
            a->values[i] = (double)spec->limit;
        else if (i > 0)
            a->values[i] =
                a->values[i - 1] +
                (double)random_below((spec->limit - (int64_t)a->values[i - 1]) * 2 / 3 + 1);
    }
    return array_upload(a);
}

scene *scene_new(const operation *op, ew_context *context, int seed)
{
    scene *s = test_memory(1, sizeof *s);
    *s = (scene){.op = op, .context = context};
    s->graph = op->uses_graph ? scene_graph(op, context) : NULL;
    random_seed((uint64_t)seed);
    for (; s->count < MOST_OPERANDS && op->operands[s->count].name; s->count++) {
        s->arrays[s->count] = make_operand(context, &op->operands[s->count]);
        s->tensors[s->count] = &s->arrays[s->count]->tensor;
    }
    return s;
}

ew_status scene_run(const scene *s)
{
    return s->op->run(s->context, s->graph, s->tensors);
}

const scene *scene_solved(const operation *op, int seed)
{
    const scene *s = scene_new(op, cpu_context(), seed);
    OK(scene_run(s));
    for (int i = 0; i < s->count; i++)
        array_download(s->arrays[i]);
    return s;
}

void scene_verify(const scene *s, const scene *solved)
{
    for (int i = 0; i < s->count; i++)
        if (s->op->operands[i].kind == OUTPUT) {
            double *slack = test_memory(s->arrays[i]->count, sizeof *slack);
            double size = 1;
            for (int64_t k = 0; (s->op->traits & GROWS) && k < s->arrays[i]->count; k++)
                size = fmax(size, fabs(solved->arrays[i]->values[k]));
            for (int64_t k = 0; (s->op->traits & ROUNDS) && k < s->arrays[i]->count; k++)
                slack[k] = size * exponential_slack(EW_F64, EDGES);
            EXPECT_CLOSE(s->arrays[i], solved->arrays[i]->values, slack);
            array_poison(s->arrays[i]);
        }
}
