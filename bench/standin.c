/* Each node has a log-normal weight and belongs to one of k equal communities. An edge picks its
 * destination by weight, and its source by weight too, 80% of the time within the destination's
 * community. Duplicates are dropped and node ids shuffled. */
#include "standin.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { RADIUS = 1, ANGLE, SHUFFLE, DESTINATION, LOCALITY, SOURCE };

/* Nodes are numbered by community here; `label` holds the shuffled id of each. */
typedef struct model {
    const standin *spec;
    double *cumulative; /* nodes + 1 running sums of the weights */
    int32_t *guide;     /* the node at each of nodes + 1 equal steps of the total weight */
    int32_t *label;
} model;

static void fill_model(const model *m)
{
    const int32_t n = m->spec->nodes;
    m->cumulative[0] = 0;
    for (int32_t i = 0; i < n; i++) {
        const double normal =
            sqrt(-2 * log(random_unit(RADIUS, i))) * cos(2 * M_PI * random_unit(ANGLE, i));
        m->cumulative[i + 1] = m->cumulative[i] + exp(m->spec->sigma * normal);
        const int32_t other =
            m->spec->sorted ? i : (int32_t)(random_bits(SHUFFLE, i) % (uint64_t)(i + 1));
        m->label[i] = m->label[other];
        m->label[other] = i;
    }
    for (int32_t step = 0, node = 0; step <= n; step++) {
        while (node < n - 1 && m->cumulative[node + 1] <= m->cumulative[n] * step / n)
            node++;
        m->guide[step] = node;
    }
}

/* A node of [first, last), by weight. */
static int32_t pick(const model *m, int32_t first, int32_t last, double unit)
{
    const int32_t n = m->spec->nodes;
    const double at = m->cumulative[first] + unit * (m->cumulative[last] - m->cumulative[first]);
    int32_t node = m->guide[(int32_t)(at / m->cumulative[n] * n)];
    while (node < last - 1 && m->cumulative[node + 1] <= at)
        node++;
    return node;
}

static int compare_ids(const void *a, const void *b)
{
    return *(const int32_t *)a - *(const int32_t *)b;
}

/* Draws the sources of one node and returns how many are distinct. */
static int32_t draw_row(const model *m, int32_t node, const pattern *p)
{
    const int64_t n = m->spec->nodes;
    const int64_t k = m->spec->communities;
    const int64_t community = node * k / n;
    const int32_t first = (int32_t)((community * n + k - 1) / k);
    const int32_t last = (int32_t)(((community + 1) * n + k - 1) / k);
    const int64_t begin = p->offsets[m->label[node]];
    const int64_t count = p->offsets[m->label[node] + 1] - begin;
    int32_t *row = p->indices + begin;
    for (int64_t i = 0; i < count; i++) {
        const bool local = random_unit(LOCALITY, begin + i) < 0.8;
        row[i] = m->label[pick(m, local ? first : 0, local ? last : (int32_t)n,
                               random_unit(SOURCE, begin + i))];
    }
    qsort(row, (size_t)count, sizeof *row, compare_ids);
    int32_t kept = 0;
    for (int64_t i = 0; i < count; i++)
        if (kept == 0 || row[i] != row[kept - 1])
            row[kept++] = row[i];
    return kept;
}

static void draw_edges(const model *m, int32_t *kept, pattern *p)
{
    const int32_t n = m->spec->nodes;
#pragma omp parallel for
    for (int64_t e = 0; e < m->spec->draws; e++) {
        const int32_t row = m->label[pick(m, 0, n, random_unit(DESTINATION, e))];
#pragma omp atomic
        p->offsets[row + 1]++;
    }
    for (int32_t row = 0; row < n; row++)
        p->offsets[row + 1] += p->offsets[row];
#pragma omp parallel for schedule(dynamic, 256)
    for (int32_t node = 0; node < n; node++)
        kept[m->label[node]] = draw_row(m, node, p);
    for (int32_t row = 0; row < n; row++) {
        memmove(p->indices + p->edges, p->indices + p->offsets[row],
                (size_t)kept[row] * sizeof *p->indices);
        p->offsets[row] = p->edges;
        p->edges += kept[row];
    }
    p->offsets[n] = p->edges;
}

bool standin_generate(const standin *spec, pattern *out)
{
    const size_t n = (size_t)spec->nodes;
    const model m = {spec, calloc(n + 1, sizeof(double)), calloc(n + 1, sizeof(int32_t)),
                     calloc(n, sizeof(int32_t))};
    int32_t *kept = calloc(n, sizeof *kept);
    *out = (pattern){spec->nodes, spec->nodes, 0, calloc(n + 1, sizeof(int64_t)),
                     malloc((size_t)spec->draws * sizeof(int32_t))};
    const bool ok = m.cumulative && m.guide && m.label && kept && out->offsets && out->indices;
    if (ok) {
        fill_model(&m);
        draw_edges(&m, kept, out);
    }
    free(m.cumulative);
    free(m.guide);
    free(m.label);
    free(kept);
    return ok;
}
