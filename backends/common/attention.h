/* A pass of attention as its rows see it. Scores are symmetric in the key and the query, and the
 * gradient of a weight in the value and grad_out, so all three passes are one walk. */
#ifndef EW_COMMON_ATTENTION_H
#define EW_COMMON_ATTENTION_H

#include "common/portable.h"

/* The four reals that the pass by source gathers for a destination and head. An edge's softmax is
 * exp(score - shift - log). GAT's score_dst may ride along, which spares a second gather. */
enum { SUMMARY_SHIFT, SUMMARY_LOG, SUMMARY_CORRECTION, SUMMARY_QUERY };

typedef struct attention_ends {
    ew_rows own_keys, far_keys, own_values, far_values;
    bool needs_ids;
    bool needs_edges; /* false if the summaries are all that is wanted */
} attention_ends;

PORTABLE_FUNCTION attention_ends ends_of(const ew_attention_job *job, ew_pass pass)
{
    const bool by_source = pass == EW_PASS_SOURCES;
    const attention_ends ends = {by_source ? job->keys : job->queries,
                                 by_source ? job->queries : job->keys,
                                 by_source ? job->values : job->grad_out,
                                 by_source ? job->grad_out : job->values,
                                 job->bias.data || job->dropout.threshold || job->scores.data ||
                                     job->grad_weights.data,
                                 pass != EW_PASS_DESTINATIONS || job->grad_own.data ||
                                     job->grad_other.data || job->grad_bias.data};
    return ends;
}

#endif
