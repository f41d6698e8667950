#include "reference/reference.h"

#include <math.h>

/* Until reference_finish, the slack is the sum of the terms' sizes, and args counts them. */
void reference_add(const reference_result *result, int64_t at, double term)
{
    if (!result->values)
        return;
    result->values[at] += term;
    result->slack[at] += fabs(term);
    result->args[at]++;
}

/* Tensor cores round their sums towards zero, which costs two units. */
void reference_finish(const reference_result *result, int64_t count, ew_dtype real, double relative)
{
    for (int64_t i = 0; i < count; i++)
        result->slack[i] *= 2 * (result->args[i] + 4) * reference_unit(real) + relative;
}

void reference_typed(const edge_set *edges, const reference_typed_inputs *in,
                     const reference_typed_results *results)
{
    const int64_t depth = in->blocks * in->depth;
    const int64_t width = in->blocks * in->width;
    for (int64_t e = 0; e < edges->count; e++) {
        if (edges->src[e] < 0 || edges->dst[e] < 0)
            continue;
        const double share = in->shares ? in->shares[e] : 1;
        const double scale = share * (in->edge_data ? in->edge_data[e] : 1);
        for (int64_t k = 0; k < depth; k++)
            for (int64_t j = 0; j < in->width; j++) {
                const int64_t from = edges->src[e] * depth + k;
                const int64_t to = edges->dst[e] * width + k / in->depth * in->width + j;
                const int64_t by = (in->types[e] * depth + k) * in->width + j;
                reference_add(&results->out, to, scale * in->x[from] * in->weight[by]);
                reference_add(&results->grad_x, from, scale * in->upstream[to] * in->weight[by]);
                reference_add(&results->grad_weight, by, scale * in->upstream[to] * in->x[from]);
                reference_add(&results->grad_edge_data, e,
                              share * in->upstream[to] * in->x[from] * in->weight[by]);
            }
    }
}

static void reference_distance(const reference_scorer *s, const int64_t *triple,
                               const reference_result *score, int64_t at, double upstream,
                               const reference_result *gradients)
{
    const bool turns = s->terms->sign == EW_ROTATE;
    const bool is_l1 = s->terms->sign == EW_TRANSE;
    const int64_t depth = s->entity_blocks * s->width;
    double sum = 0;
    for (int pass = 0; pass < 2; pass++)
        for (int64_t k = 0; k < depth; k++) {
            const int64_t head = triple[0] * depth + k;
            const int64_t twin = triple[0] * depth + (k + s->width) % depth;
            const int64_t relation = triple[1] * s->width + k % s->width;
            const double h = s->entity[head];
            const double r = s->relation[relation];
            const double side = k < s->width ? -1 : 1;
            const double gap = (turns ? h * cos(r) + side * s->entity[twin] * sin(r) : h + r) -
                               s->entity[triple[2] * depth + k];
            if (pass == 0) {
                sum += is_l1 ? fabs(gap) : gap * gap;
                continue;
            }
            const double share = gap == 0 ? 0 : -gap / (is_l1 ? fabs(gap) : sqrt(sum));
            const double slope = share * upstream;
            reference_add(score, at, share * gap);
            if (!gradients)
                continue;
            reference_add(&gradients[0], head, slope * (turns ? cos(r) : 1));
            reference_add(&gradients[0], twin, turns ? slope * side * sin(r) : 0);
            reference_add(&gradients[0], triple[2] * depth + k, -slope);
            reference_add(&gradients[1], relation,
                          slope * (turns ? side * s->entity[twin] * cos(r) - h * sin(r) : 1));
        }
    /* Exactly, so that equal distances tie. */
    score->values[at] = is_l1 ? -sum : -sqrt(sum);
}

void reference_triple(const reference_scorer *s, const int64_t *triple,
                      const reference_result *score, int64_t at, double upstream,
                      const reference_result *gradients)
{
    if (s->terms->sign > 1) {
        reference_distance(s, triple, score, at, upstream, gradients);
        return;
    }
    for (const ew_score_term *t = s->terms; t < s->terms + s->count; t++)
        for (int64_t d = 0; d < s->width; d++) {
            const int64_t head = (triple[0] * s->entity_blocks + t->head) * s->width + d;
            const int64_t relation = (triple[1] * s->relation_blocks + t->relation) * s->width + d;
            const int64_t tail = (triple[2] * s->entity_blocks + t->tail) * s->width + d;
            const double h = s->entity[head];
            const double r = s->relation[relation];
            const double e = s->entity[tail];
            reference_add(score, at, t->sign * h * r * e);
            if (!gradients)
                continue;
            reference_add(&gradients[0], head, upstream * t->sign * r * e);
            reference_add(&gradients[1], relation, upstream * t->sign * h * e);
            reference_add(&gradients[0], tail, upstream * t->sign * h * r);
        }
}
