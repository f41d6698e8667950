#include "reference/reference.h"

#include <math.h>
#include <stdlib.h>

typedef reference_attention_inputs inputs;

/* One edge and head. `size` is the sum of the sizes of the score's terms. */
typedef struct scored {
    double score, size, passing;
} scored;

static uint64_t split_mix(uint64_t state, uint64_t steps)
{
    state += steps * 0x9e3779b97f4a7c15;
    state = (state ^ (state >> 30)) * 0xbf58476d1ce4e5b9;
    state = (state ^ (state >> 27)) * 0x94d049bb133111eb;
    return state ^ (state >> 31);
}

static double kept_of(const inputs *in, int64_t e, int64_t h)
{
    const uint64_t bits =
        split_mix(split_mix(split_mix(in->seed, 1), (uint64_t)h + 1), (uint64_t)e + 1);
    return (double)(bits >> 32) < floor(ldexp(in->dropout, 32)) ? 0 : 1 / (1 - in->dropout);
}

static scored score_of(const edge_set *edges, const inputs *in, int64_t e, int64_t h)
{
    const double *key = in->keys + (edges->src[e] * in->heads + h) * in->key_width;
    const double *query = in->queries + (edges->dst[e] * in->heads + h) * in->key_width;
    const double bias = in->bias ? in->bias[e * in->heads + h] : 0;
    scored s = {bias, isfinite(bias) ? fabs(bias) : 0, 1};
    for (int64_t i = 0; i < in->key_width; i++) {
        const double z = key[i] + query[i];
        const double term = in->kind == REFERENCE_GAT ? z
                            : in->kind == REFERENCE_DOT
                                ? in->factor * key[i] * query[i]
                                : in->att[h * in->key_width + i] * (z > 0 ? z : in->factor * z);
        s.score += term;
        s.size += fabs(term);
    }
    if (in->kind == REFERENCE_GAT && s.score <= 0 && isfinite(s.score))
        s = (scored){s.score * in->factor, s.size, in->factor};
    return s;
}

/* Duplicate edges round alike, so the sum is compensated, in the room for args. */
static void add(const reference_result *to, int64_t at, double term, double size)
{
    const double before = to->values[at];
    const double owed = term + to->args[at];
    to->values[at] += owed;
    to->args[at] = owed - (to->values[at] - before);
    to->slack[at] += fabs(size);
}

/* `p` is the edge's softmax, and `error` how far that and the sums may be off, relatively. */
static void add_edge(const edge_set *edges, const inputs *in, int64_t e, int64_t h, double p,
                     double error, const reference_attention_results *r)
{
    const int64_t u = edges->src[e] * in->heads + h;
    const int64_t v = edges->dst[e] * in->heads + h;
    const int64_t own = e * in->heads + h;
    const double kept = kept_of(in, e, h);
    double slope = in->grad_weights ? kept * in->grad_weights[own] : 0;
    double size = fabs(slope);
    add(&r->weights, own, p * kept, p * kept * error);
    for (int64_t i = 0; i < in->value_width; i++) {
        const double value = in->values[u * in->value_width + i];
        const double grad = in->grad_out[v * in->value_width + i];
        const double out = in->out[v * in->value_width + i];
        add(&r->out, v * in->value_width + i, p * kept * value, p * kept * value * error);
        add(&r->grad_values, u * in->value_width + i, p * kept * grad, p * kept * grad * error);
        slope += grad * (kept * value - out);
        size += fabs(grad) * (kept * fabs(value) + fabs(out));
    }
    for (int64_t other = 0; in->grad_weights && other < edges->count; other++)
        if (edges->dst[other] == edges->dst[e] && edges->src[other] >= 0) {
            const int64_t at = other * in->heads + h;
            slope -= in->weights[at] * in->grad_weights[at];
            size += fabs(in->weights[at] * in->grad_weights[at]);
        }
    slope *= p * score_of(edges, in, e, h).passing;
    size *= p * error * (in->kind == REFERENCE_GAT ? fmax(fabs(in->factor), 1) : 1);
    add(&r->grad_bias, own, slope, size);
    for (int64_t i = 0; i < in->key_width; i++) {
        const double key = in->keys[u * in->key_width + i];
        const double query = in->queries[v * in->key_width + i];
        double of_key = in->kind == REFERENCE_DOT ? in->factor * query : 1;
        double of_query = in->kind == REFERENCE_DOT ? in->factor * key : 1;
        if (in->kind == REFERENCE_GATV2) {
            const double passing = key + query > 0 ? 1 : in->factor;
            const double leaked = passing * (key + query);
            of_key = of_query = passing * in->att[h * in->key_width + i];
            add(&r->grad_att, h * in->key_width + i, slope * leaked, size * leaked);
        }
        add(in->kind == REFERENCE_GATV2 ? &r->grad_values : &r->grad_keys, u * in->key_width + i,
            slope * of_key, size * of_key);
        add(&r->grad_queries, v * in->key_width + i, slope * of_query, size * of_query);
    }
}

void reference_attention(const edge_set *edges, const inputs *in, ew_dtype real,
                         const reference_attention_results *results)
{
    double *scores = calloc((size_t)(edges->count + 2 * edges->num_dst + 1), sizeof *scores);
    if (!scores)
        abort();
    double *largest = scores + edges->count;
    double *logs = largest + edges->num_dst;
    for (int64_t h = 0; h < in->heads; h++) {
        double size = 0;
        for (int64_t e = 0; e < edges->count; e++)
            if (edges->src[e] >= 0 && edges->dst[e] >= 0) {
                const scored s = score_of(edges, in, e, h);
                scores[e] = s.score;
                size = fmax(size, s.size);
            }
        reference_logsumexp(edges, scores, 1, largest, logs);
        /* Roundings add up like a random walk, here with room for four standard deviations. */
        const double steps = (double)(edges->count + in->key_width + in->value_width);
        const double error = reference_unit(real) *
                             (16 + 4 * sqrt(steps) + 8 * size * sqrt((double)in->key_width + 1));
        for (int64_t e = 0; e < edges->count; e++)
            if (edges->src[e] >= 0 && edges->dst[e] >= 0 && scores[e] != -INFINITY)
                add_edge(edges, in, e, h,
                         exp(scores[e] - largest[edges->dst[e]] - logs[edges->dst[e]]), error,
                         results);
    }
    free(scores);
}
