#include "reference.h"

#include <math.h>
#include <stdlib.h>

static bool replaces(ew_reduce reduce, double message, double best)
{
    if (isnan(best) || isnan(message))
        return !isnan(best);
    return reduce == EW_REDUCE_MAX ? message > best : message < best;
}

void reference_spmm(const edge_set *edges, const double *x, const double *weights, int64_t width,
                    ew_reduce reduce, ew_dtype real, const reference_result *result)
{
    const bool sums = reduce == EW_REDUCE_SUM || reduce == EW_REDUCE_MEAN;
    bool whole_numbers = true;
    double *degrees = calloc((size_t)edges->num_dst + 1, sizeof *degrees);
    if (!degrees)
        abort();
    for (int64_t i = 0; i < edges->num_dst * width; i++) {
        result->values[i] = result->slack[i] = 0;
        result->args[i] = -1;
    }
    for (int64_t e = 0; e < edges->count; e++) {
        if (edges->src[e] < 0 || edges->dst[e] < 0)
            continue;
        degrees[edges->dst[e]]++;
        for (int64_t column = 0; column < width; column++) {
            const int64_t i = edges->dst[e] * width + column;
            const double message = reference_round(real, x[edges->src[e] * width + column] *
                                                             (weights ? weights[e] : 1));
            if (sums) {
                result->values[i] += message;
                result->slack[i] += fabs(message);
                whole_numbers &= !(message > floor(message));
            } else if (result->args[i] < 0 || replaces(reduce, message, result->values[i])) {
                result->values[i] = message;
                result->args[i] = (double)e;
            }
        }
    }
    /* The worst case of n additions in any order, there and here. Small integers add exactly. */
    const double unit = reference_unit(real) + reference_unit(EW_F64);
    for (int64_t i = 0; i < edges->num_dst * width; i++) {
        const double degree = degrees[i / width];
        const bool exact = whole_numbers && result->slack[i] < 0x1p24;
        result->slack[i] *= exact ? 0 : unit * (degree + 1);
        if (reduce == EW_REDUCE_MEAN && degree > 0) {
            result->values[i] /= degree;
            result->slack[i] = result->slack[i] / degree + unit * fabs(result->values[i]);
        }
    }
    free(degrees);
}
