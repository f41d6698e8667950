/* The oracle: serial float64 code that shares nothing with the library. Arrays are dense. */
#ifndef TESTS_REFERENCE_H
#define TESTS_REFERENCE_H

#include <edgewise/edgewise.h>

/* Edges in the caller's order. One with a negative end is padding. */
typedef struct edge_set {
    int64_t num_src, num_dst, count;
    int64_t *src, *dst;
} edge_set;

/* ---- dtype.c ---- */

/* The nearest value that a dtype holds, ties to even. */
double reference_round(ew_dtype dtype, double value);

/* Half the gap between 1 and the next value; 0 for integers. */
double reference_unit(ew_dtype dtype);

void reference_encode(ew_dtype dtype, double value, void *element);
double reference_decode(ew_dtype dtype, const void *element);

/* ---- graph.c ---- */

/* Groups edges by destination: offsets[num_dst + 1], and src and ids [count]. */
void reference_csr(const edge_set *edges, double *offsets, double *src, double *ids);

/* ---- spmm.c ---- */

typedef struct reference_result {
    double *values;
    double *slack; /* how far rounding in the accumulating type can move each value */
    double *args;
} reference_result;

/* Messages are rounded to `real`, the accumulating type, since that decides ties. `weights` may be
 * NULL. The result is [num_dst, width]. */
void reference_spmm(const edge_set *edges, const double *x, const double *weights, int64_t width,
                    ew_reduce reduce, ew_dtype real, const reference_result *result);

/* ---- message.c ---- */

typedef enum reference_site { AT_SOURCE, AT_DESTINATION, AT_EDGE } reference_site;

/* Shapes are the three axes after the first, filled up with ones. */
typedef struct reference_operand {
    const double *values;
    reference_site at;
    int64_t axes[3];
} reference_operand;

typedef struct reference_combination {
    reference_operand operands[2];
    ew_op op; /* dot is taken as mul */
    int64_t axes[3];
} reference_combination;

/* A row for each edge, rounded to `real`; zeros for padding. */
void reference_messages(const edge_set *edges, const reference_combination *k, ew_dtype real,
                        double *messages);

/* The `count` elements of one operand's gradient, from that of the messages. */
void reference_gradient(const edge_set *edges, const reference_combination *k, int operand,
                        const double *upstream, ew_dtype real, int64_t count,
                        const reference_result *result);

/* ---- softmax.c ---- */

/* For each destination and column of x [edges, width]: the maximum, and the log of the sum of the
 * exponentials shifted by it. */
void reference_logsumexp(const edge_set *edges, const double *x, int64_t width, double *largest,
                         double *logs);

/* ---- matmul.c ---- */

/* A zeroed result collects terms, unless its values are NULL. Finishing sets the slack of sums in
 * `real` whose terms may each be off by `relative`. */
void reference_add(const reference_result *result, int64_t at, double term);
void reference_finish(const reference_result *result, int64_t count, ew_dtype real,
                      double relative);

/* Weights are [types, blocks, depth, width]. Shares and edge data may be NULL. */
typedef struct reference_typed_inputs {
    const int64_t *types;
    const double *x, *weight, *upstream, *shares, *edge_data;
    int64_t blocks, depth, width;
} reference_typed_inputs;

typedef struct reference_typed_results {
    reference_result out, grad_x, grad_weight, grad_edge_data;
} reference_typed_results;

/* A relational convolution and its gradients. In a typed matmul, each row is an edge to itself. */
void reference_typed(const edge_set *edges, const reference_typed_inputs *in,
                     const reference_typed_results *results);

typedef struct reference_scorer {
    const double *entity, *relation;
    const ew_score_term *terms;
    int64_t count, entity_blocks, relation_blocks, width;
} reference_scorer;

/* Adds a triple's score to score[at] and, unless that is NULL, its gradients to both tables'. */
void reference_triple(const reference_scorer *s, const int64_t *triple,
                      const reference_result *score, int64_t at, double upstream,
                      const reference_result *gradients);

/* ---- attention.c ---- */

enum { REFERENCE_GAT, REFERENCE_GATV2, REFERENCE_DOT };

/* GAT's keys and queries are its scores, and GATv2's keys its values. The gradients take `out` and
 * `weights` as given, since a backward pass gets them rounded. */
typedef struct reference_attention_inputs {
    int kind;
    int64_t heads, key_width, value_width;
    double factor, dropout;
    uint64_t seed;
    const double *values, *keys, *queries, *att, *bias;
    const double *out, *weights, *grad_out, *grad_weights;
} reference_attention_inputs;

typedef struct reference_attention_results {
    reference_result out, weights, grad_values, grad_keys, grad_queries, grad_att, grad_bias;
} reference_attention_results;

/* Adds to zeroed results, with their slack. */
void reference_attention(const edge_set *edges, const reference_attention_inputs *in, ew_dtype real,
                         const reference_attention_results *results);

#endif
