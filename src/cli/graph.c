/* edgewise graph */
#include "cli/cli.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { BINS = 65, BAR_WIDTH = 40 };

typedef struct resources {
    ew_edges *edges;
    ew_context *context;
    ew_graph *graph;
    ew_tensor degrees;
} resources;

/* Bin 0 counts the rows without entries, and bin b those with 2^(b-1) to 2^b - 1. */
typedef struct histogram {
    int64_t bins[BINS];
    int64_t largest;
} histogram;

/* With Neumaier's compensation, since values of a matrix often cancel. */
static double value_sum(const ew_edges *edges)
{
    if (!edges->weighted)
        return (double)edges->num_edges;
    double sum = 0;
    double lost = 0;
    for (int64_t i = 0; i < edges->num_edges; i++) {
        const double value = ((const double *)edges->weights.data)[i];
        const double next = sum + value;
        lost += fabs(sum) >= fabs(value) ? (sum - next) + value : (value - next) + sum;
        sum = next;
    }
    return isfinite(sum) ? sum + lost : sum;
}

static int count_degrees(const options *o, resources *r, histogram *h)
{
    const ew_edges *e = r->edges;
    OR_RETURN(open_context("cpu", &r->context));
    OR_RETURN(require_memory(r->context, o->file, 24.0 * (double)(e->num_dst + e->num_edges)));
    OR_EXIT(o->file, ew_graph_from_edges(r->context, e, &r->graph));
    OR_EXIT(o->file, ew_allocate_tensor(r->context, EW_I64, 1, &e->num_dst, &r->degrees));
    OR_EXIT(o->file, ew_graph_in_degrees(r->context, r->graph, &r->degrees));
    for (int64_t row = 0; row < e->num_dst; row++) {
        const int64_t degree = ((const int64_t *)r->degrees.data)[row];
        h->bins[degree ? 64 - __builtin_clzll((uint64_t)degree) : 0]++;
        h->largest = degree > h->largest ? degree : h->largest;
    }
    return 0;
}

static void print_json(const ew_edges *e, const histogram *h)
{
    printf("{\"rows\": %" PRId64 ", \"cols\": %" PRId64 ", \"entries\": %" PRId64
           ", \"value_sum\": ",
           e->num_dst, e->num_src, e->num_edges);
    const double sum = value_sum(e);
    if (isfinite(sum))
        printf("%.17g", sum);
    else
        fputs("null", stdout);
    printf(", \"weighted\": %s, \"empty_rows\": %" PRId64 ", \"max_in_degree\": %" PRId64 "}\n",
           e->weighted ? "true" : "false", h->bins[0], h->largest);
}

static void print_text(const ew_edges *e, const histogram *h)
{
    printf("rows       %" PRId64 " (destinations)\ncols       %" PRId64 " (sources)\n"
           "entries    %" PRId64 "%s\nvalue_sum  %.15g\n\nin-degree histogram (largest %" PRId64
           ")\n",
           e->num_dst, e->num_src, e->num_edges, e->weighted ? "" : " (unweighted)", value_sum(e),
           h->largest);
    int64_t fullest = 1;
    for (int bin = 0; bin < BINS; bin++)
        fullest = h->bins[bin] > fullest ? h->bins[bin] : fullest;
    for (int64_t bin = 0, low = 0, high = 0; low <= h->largest;
         bin++, low = high + 1, high = 2 * low - 1) {
        char range[48];
        snprintf(range, sizeof range, "%" PRId64 "-%" PRId64, low, high);
        printf("%15.*s %11" PRId64 " ", low == high ? 1 : (int)sizeof range, range, h->bins[bin]);
        for (int64_t i = 0; i * fullest < h->bins[bin] * BAR_WIDTH; i++)
            putchar('#');
        putchar('\n');
    }
}

static int describe(const options *o, resources *r)
{
    histogram h = {0};
    OR_RETURN(read_edges(o, &r->edges));
    OR_RETURN(count_degrees(o, r, &h));
    (o->json ? print_json : print_text)(r->edges, &h);
    return 0;
}

int command_graph(const options *o)
{
    resources r = {0};
    const int status = describe(o, &r);
    ew_free(r.context, r.degrees.data);
    ew_graph_free(r.graph);
    ew_context_free(r.context);
    ew_edges_free(r.edges);
    return status;
}
