/* The sample object: its graph, its ids and its blocks. */
#include "graph/sample.h"

#include "graph/types.h"
#include "runtime/rows.h"

#include <stdlib.h>

static ew_status join_hops(call *c, ew_sample *sample, const int32_t *nodes, const int32_t *trees,
                           graph_listing *listing)
{
    const sample_stage *all = &sample->stages[sample->hops];
    const ew_layout sizes = {
        .num_rows = all->nodes, .num_columns = all->nodes, .num_edges = all->edges};
    ew_pairs pairs;
    TRY(listing_begin(c, listing, true, &sizes, &pairs));
    TRY(call_allocate(c, listing->memory, all->nodes, sizeof *nodes, (void *)&sample->nodes));
    TRY(call_allocate(c, listing->memory, all->edges, sizeof *sample->edge_ids,
                      (void *)&sample->edge_ids));
    TRY(vector_copy(c, sample->nodes, EW_I32, nodes, EW_I32, all->nodes));
    if (trees) {
        TRY(call_allocate(c, listing->memory, all->nodes, sizeof *trees, (void *)&sample->trees));
        TRY(vector_copy(c, sample->trees, EW_I32, trees, EW_I32, all->nodes));
    }
    for (int32_t hop = 1; hop <= sample->hops; hop++) {
        const ew_sampled_edges *e = &sample->stages[hop].last_hop;
        const int64_t at = sample->stages[hop - 1].edges;
        TRY(vector_copy(c, pairs.rows + at, EW_I32, e->destinations, EW_I32, e->count));
        TRY(vector_copy(c, pairs.columns + at, EW_I32, e->sources, EW_I32, e->count));
        TRY(vector_copy(c, sample->edge_ids + at, EW_I64, e->edge_ids, EW_I64, e->count));
    }
    TRY(c->backend->graph->find_offsets(&c->exec, &pairs, listing->layout.offsets));
    TRY(listing_keep_verdict(c, listing));
    return listing_plan(c, listing);
}

ew_status sample_assemble(call *c, ew_sample *sample, const int32_t *nodes, const int32_t *trees,
                          int64_t num_types)
{
    graph_listing listing = {0};
    TRY(graph_from_listings(c, join_hops(c, sample, nodes, trees, &listing), &listing, 1,
                            &sample->graph));
    if (num_types < 0)
        return EW_OK;
    int32_t *types = NULL;
    TRY(call_allocate(c, NULL, sample->stages[sample->hops].edges, sizeof *types, (void *)&types));
    for (const sample_stage *s = sample->stages; s < sample->stages + sample->hops; s++)
        TRY(vector_copy(c, types + s->edges, EW_I32, s[1].last_hop.types, EW_I32,
                        s[1].last_hop.count));
    return types_copy(c, types, num_types, sample->graph);
}

void ew_sample_free(ew_sample *sample)
{
    if (sample)
        ew_graph_free(sample->graph);
    free(sample);
}

int32_t ew_sample_hops(const ew_sample *sample)
{
    return sample ? sample->hops : -1;
}

int64_t ew_sample_num_nodes(const ew_sample *sample, int32_t hops)
{
    return sample && hops >= 0 && hops <= sample->hops ? sample->stages[hops].nodes : -1;
}

int64_t ew_sample_num_edges(const ew_sample *sample, int32_t hops)
{
    return sample && hops >= 0 && hops <= sample->hops ? sample->stages[hops].edges : -1;
}

ew_status ew_sample_graph(const ew_sample *sample, ew_graph **graph)
{
    if (!sample || !graph)
        return error_prefix(error_null(sample ? "graph" : "sample"), "sample_graph");
    *graph = graph_view(sample->graph->storage, false, sample->graph->types);
    return *graph ? EW_OK : error_prefix(error_host_memory(), "sample_graph");
}

static ew_status use_sample(call *c, const ew_sample *sample, ew_layout *layout)
{
    if (!sample)
        return error_null("sample");
    TRY(graph_check(c, sample->graph));
    return graph_layout(c, sample->graph, BY_DESTINATION, layout);
}

static ew_status store_ids(call *c, const ew_sample *sample, const ew_tensor *nodes,
                           const ew_tensor *edge_ids)
{
    ew_layout layout;
    TRY(use_sample(c, sample, &layout));
    TRY(declare_indices(c, "nodes", nodes, layout.num_rows, "one for each node of the sample", 0));
    TRY(declare_indices(c, "edge_ids", edge_ids, layout.num_edges,
                        "one for each edge of the sample", sample->whole_edges - 1));
    TRY(call_store(c, nodes, sample->nodes, EW_I32));
    return call_store(c, edge_ids, sample->edge_ids, EW_I64);
}

ew_status ew_sample_ids(ew_context *context, const ew_sample *sample, const ew_tensor *nodes,
                        const ew_tensor *edge_ids)
{
    RETURN_CALL(context, "sample_ids", store_ids(&c, sample, nodes, edge_ids));
}

static ew_status store_trees(call *c, const ew_sample *sample, const ew_tensor *trees)
{
    ew_layout layout;
    TRY(use_sample(c, sample, &layout));
    if (!sample->trees)
        return FAIL(EW_ERROR_ARGUMENT, "the sample is not disjoint");
    TRY(declare_indices(c, "trees", trees, layout.num_rows, "one for each node of the sample", 0));
    return call_store(c, trees, sample->trees, EW_I32);
}

ew_status ew_sample_trees(ew_context *context, const ew_sample *sample, const ew_tensor *trees)
{
    RETURN_CALL(context, "sample_trees", store_trees(&c, sample, trees));
}

typedef struct block_request {
    const ew_sample *sample;
    int32_t layer;
} block_request;

/* A block's layout is the start of the sample's. */
static ew_status copy_start(call *c, const ew_layout *whole, const sample_stage *stage,
                            graph_listing *listing)
{
    const ew_layout sizes = {
        .num_rows = stage[-1].nodes, .num_columns = stage->nodes, .num_edges = stage->edges};
    ew_pairs pairs;
    TRY(listing_begin(c, listing, true, &sizes, &pairs));
    TRY(vector_copy(c, pairs.columns, EW_I32, whole->columns, EW_I32, sizes.num_edges));
    TRY(vector_copy(c, listing->layout.offsets, EW_I64, whole->offsets, EW_I64,
                    sizes.num_rows + 1));
    TRY(listing_keep_verdict(c, listing));
    return listing_plan(c, listing);
}

static ew_status make_block(call *c, const void *given, ew_graph **block)
{
    const block_request *r = given;
    ew_layout whole;
    TRY(use_sample(c, r->sample, &whole));
    const int32_t hops = r->sample->hops;
    if (r->layer < 0 || r->layer >= hops)
        return FAIL(EW_ERROR_ARGUMENT, "layer is %d, but the sample has %d hops", r->layer, hops);
    graph_listing listing = {0};
    const ew_graph *own = r->sample->graph;
    TRY(graph_from_listings(c, copy_start(c, &whole, &r->sample->stages[hops - r->layer], &listing),
                            &listing, 1, block));
    TRY(own->types ? types_use(c, own) : EW_OK);
    return own->types ? types_copy(c, own->types->of_edge, own->types->count, *block) : EW_OK;
}

ew_status ew_sample_block(ew_context *context, const ew_sample *sample, int32_t layer,
                          ew_graph **block)
{
    return graph_making_call(context, "sample_block", make_block, &(block_request){sample, layer},
                             block);
}
