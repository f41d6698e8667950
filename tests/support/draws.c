#include "support/draws.h"

#include <inttypes.h>
#include <math.h>

static void free_sample(void *sample)
{
    ew_sample_free(sample);
}

fetched fetch(ew_context *context, ew_sample *sample)
{
    defer(free_sample, sample);
    const int32_t hops = ew_sample_hops(sample);
    const int64_t nodes = ew_sample_num_nodes(sample, hops);
    const int64_t edges = ew_sample_num_edges(sample, hops);
    array *out[4];
    for (int i = 0; i < 4; i++)
        out[i] = array_new(context, index_dtypes[i % 2], i < 2 ? REVERSED : DENSE,
                           SHAPE(i ? edges : nodes));
    ew_graph *graph = NULL;
    OK(ew_sample_ids(context, sample, &out[0]->tensor, &out[1]->tensor));
    OK(ew_sample_graph(sample, &graph));
    OK(ew_graph_to_coo(context, own_graph(graph), &out[2]->tensor, &out[3]->tensor));
    ck_assert(ew_graph_num_src(graph) == nodes && ew_graph_num_dst(graph) == nodes);
    return (fetched){sample,
                     nodes,
                     edges,
                     array_download(out[0]),
                     array_download(out[1]),
                     array_download(out[2]),
                     array_download(out[3])};
}

void expect_frequencies(const double *counts, const double *chances, int64_t cells)
{
    double trials = 0;
    double statistic = 0;
    double freedom = -1;
    for (int64_t i = 0; i < cells; i++)
        trials += counts[i];
    for (int64_t i = 0; i < cells; i++) {
        const double expected = trials * chances[i];
        REQUIRE(expected > 0 || counts[i] == 0, "the impossible outcome %" PRId64 " came up", i);
        statistic += expected > 0 ? pow(counts[i] - expected, 2) / expected : 0;
        freedom += expected > 0;
    }
    const double variance = 2 / (9 * freedom);
    const double sigmas = (cbrt(statistic / freedom) - 1 + variance) / sqrt(variance);
    REQUIRE(fabs(sigmas) < 4.5, "chi-square is %g at %g degrees of freedom", statistic, freedom);
}
