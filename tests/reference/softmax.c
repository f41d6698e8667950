#include "reference.h"

#include <math.h>

void reference_logsumexp(const edge_set *edges, const double *x, int64_t width, double *largest,
                         double *logs)
{
    for (int64_t i = 0; i < edges->num_dst * width; i++) {
        largest[i] = -INFINITY;
        logs[i] = 0;
    }
    for (int pass = 0; pass < 2; pass++)
        for (int64_t i = 0; i < edges->count * width; i++) {
            if (edges->src[i / width] < 0 || edges->dst[i / width] < 0)
                continue;
            const int64_t at = edges->dst[i / width] * width + i % width;
            if (pass == 0)
                largest[at] = isnan(x[i]) || x[i] > largest[at] ? x[i] : largest[at];
            else if (largest[at] != -INFINITY)
                logs[at] += exp(x[i] - largest[at]);
        }
    for (int64_t i = 0; i < edges->num_dst * width; i++)
        logs[i] = log(logs[i]);
}
