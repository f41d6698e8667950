#include "reference.h"

static int64_t group_of(const edge_set *edges, int64_t e)
{
    return edges->src[e] < 0 || edges->dst[e] < 0 ? edges->num_dst : edges->dst[e];
}

void reference_csr(const edge_set *edges, double *offsets, double *src, double *ids)
{
    for (int64_t row = 0; row <= edges->num_dst; row++)
        offsets[row] = 0;
    for (int64_t e = 0; e < edges->count; e++)
        offsets[group_of(edges, e)]++;
    for (int64_t row = 1; row <= edges->num_dst; row++)
        offsets[row] += offsets[row - 1];
    for (int64_t e = edges->count - 1; e >= 0; e--) {
        const int64_t position = (int64_t)--offsets[group_of(edges, e)];
        src[position] = group_of(edges, e) == edges->num_dst ? -1 : (double)edges->src[e];
        ids[position] = (double)e;
    }
}
