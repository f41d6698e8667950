/* The passes of attention. */
#ifndef EDGEWISE_BACKEND_ATTENTION_H
#define EDGEWISE_BACKEND_ATTENTION_H

#include <edgewise/backend/graph.h>

EW_BEGIN_DECLS

typedef enum ew_scoring { EW_SCORE_GAT, EW_SCORE_GATV2, EW_SCORE_DOT } ew_scoring;

/* The backward passes come in this order, and only the last has a layout by source. */
typedef enum ew_pass { EW_PASS_FORWARD, EW_PASS_DESTINATIONS, EW_PASS_SOURCES } ew_pass;

typedef struct ew_dropout {
    uint64_t seed;
    const int64_t *offset; /* added to it, unless NULL */
    uint64_t threshold;    /* a draw of 32 bits below this drops its edge */
    double scale;          /* of the others */
} ew_dropout;

/* One pass of attention.h. There are rows and heads. GAT's keys and queries are its scores, of
 * width 1, and GATv2's keys are its values. "Reals" have the dtype of sums, and dense rows. */
typedef struct ew_attention_job {
    const ew_layout *layout;
    ew_scoring scoring;
    ew_pass pass;
    ew_dtype dtype;
    int32_t heads, key_width, value_width;
    double factor; /* the negative slope, or the scale */
    ew_dropout dropout;
    ew_rows values, keys, queries, att, bias;
    ew_rows out, log_sums; /* written forward, and read by destination */
    /* Reals, all or none, written forward: a weight is exp(score - shift) times its row's factor.
     */
    ew_rows scores, shifts, factors;
    ew_rows grad_out, grad_weights;
    ew_rows corrections; /* reals, with grad_weights: each row's sum of those times the weights */
    ew_rows summaries;   /* four reals a head, which the two backward passes share */
    /* Each may be absent. The gradient of the row's query or key; that of its value or, by
     * destination, its part of att's in reals; and by destination that of the bias. */
    ew_rows grad_own, grad_other, grad_bias;
} ew_attention_job;

EW_END_DECLS

#endif
