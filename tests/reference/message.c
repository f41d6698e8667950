#include "reference.h"

#include <math.h>

static bool is_padding(const edge_set *edges, int64_t e)
{
    return edges->src[e] < 0 || edges->dst[e] < 0;
}

static int64_t width_of(const int64_t *axes)
{
    return axes[0] * axes[1] * axes[2];
}

/* The element of an operand that one column of an edge's message reads. */
static int64_t element(const edge_set *edges, const reference_operand *o, const int64_t *axes,
                       int64_t e, int64_t column)
{
    const int64_t index[] = {column / axes[2] / axes[1], column / axes[2] % axes[1],
                             column % axes[2]};
    int64_t at = o->at == AT_EDGE ? e : o->at == AT_SOURCE ? edges->src[e] : edges->dst[e];
    for (int axis = 0; axis < 3; axis++)
        at = at * o->axes[axis] + index[axis] % o->axes[axis];
    return at;
}

void reference_messages(const edge_set *edges, const reference_combination *k, ew_dtype real,
                        double *messages)
{
    const int64_t width = width_of(k->axes);
    for (int64_t i = 0; i < edges->count * width; i++) {
        const int64_t e = i / width;
        messages[i] = 0;
        if (is_padding(edges, e))
            continue;
        const double a =
            k->operands[0].values[element(edges, &k->operands[0], k->axes, e, i % width)];
        const double b =
            k->op == EW_OP_COPY
                ? 1
                : k->operands[1].values[element(edges, &k->operands[1], k->axes, e, i % width)];
        messages[i] = reference_round(real, k->op == EW_OP_ADD   ? a + b
                                            : k->op == EW_OP_SUB ? a - b
                                            : k->op == EW_OP_DIV ? a / b
                                                                 : a * b);
    }
}

void reference_gradient(const edge_set *edges, const reference_combination *k, int operand,
                        const double *upstream, ew_dtype real, int64_t count,
                        const reference_result *result)
{
    const int64_t width = width_of(k->axes);
    double *terms = result->args;
    for (int64_t i = 0; i < count; i++)
        result->values[i] = result->slack[i] = terms[i] = 0;
    for (int64_t i = 0; i < edges->count * width; i++) {
        const int64_t e = i / width;
        if (is_padding(edges, e))
            continue;
        int64_t at[2] = {0};
        double values[2] = {1, 1};
        for (int n = 0; n < (k->op == EW_OP_COPY ? 1 : 2); n++) {
            at[n] = element(edges, &k->operands[n], k->axes, e, i % width);
            values[n] = k->operands[n].values[at[n]];
        }
        double slope = k->op == EW_OP_SUB && operand ? -1 : 1;
        if (k->op == EW_OP_MUL || k->op == EW_OP_DOT)
            slope = values[!operand];
        else if (k->op == EW_OP_DIV)
            slope = operand ? -values[0] / (values[1] * values[1]) : 1 / values[1];
        result->values[at[operand]] += slope * upstream[i];
        result->slack[at[operand]] += fabs(slope * upstream[i]);
        terms[at[operand]] += upstream[i] != 0;
    }
    /* Each term takes up to five roundings, and the sum one for each term. */
    for (int64_t i = 0; i < count; i++)
        result->slack[i] *= (terms[i] + 5) * (reference_unit(real) + reference_unit(EW_F64));
}
