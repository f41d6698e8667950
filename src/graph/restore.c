/* Checks a buffer that nothing vouches for, and builds its graph anew from the stored format. Each
 * step is safe whatever the ones before it have found, so that none has to wait. */
#include "graph/flat.h"
#include "runtime/rows.h"

enum { UNLISTED = -2 };

static ew_tensor part(const call *c, const void *data, ew_dtype dtype, int64_t length)
{
    return ew_vector(data, c->context->compute->info.device, dtype, length);
}

/* With a limit of 0, only the ignored value passes: the format beside a good verdict. */
static ew_status check_header(call *c, const flat *f)
{
    const ew_tensor header = part(c, f->header, EW_I64, 1);
    int32_t *unused = NULL;
    TRY(call_allocate(c, NULL, 1, sizeof *unused, (void *)&unused));
    return call_check_indices(c, "header", &header, 0, "the number of later formats",
                              &(int64_t){FLAT_FORMAT}, unused);
}

/* Replaces the offsets and the edge ids with sound ones. A bad id becomes num_edges. */
static ew_status check_order(call *c, ew_layout *layout)
{
    const int64_t edges = layout->num_edges;
    const ew_tensor offsets = part(c, layout->offsets, EW_I64, layout->num_rows + 2);
    const ew_tensor ids = part(c, layout->edge_ids, EW_I32, edges);
    ew_check_job job;
    TRY(call_allocate(c, NULL, layout->num_rows + 2, sizeof(int64_t), (void *)&layout->offsets));
    TRY(call_check_job(c, "offsets", &offsets, edges, "the number of edges", &job));
    TRY(c->backend->graph->check_offsets(&c->exec, &job, layout->offsets));
    ew_pairs sound;
    TRY(allocate_pairs(c, edges, edges, &sound));
    TRY(c->backend->device->zero(&c->exec, sound.columns, (size_t)edges * sizeof(int32_t)));
    TRY(call_check_indices(c, "edge_ids", &ids, edges, "the number of edges", NULL, sound.rows));
    layout->edge_ids = sound.rows;
    return c->backend->graph->mark_padding(&c->exec, &sound, NULL);
}

/* An id that stands twice leaves another edge unlisted. */
static ew_status read_pairs(call *c, const ew_layout *stored, const ew_pairs *pairs)
{
    const int64_t edges = stored->num_edges;
    ew_pairs found;
    TRY(allocate_pairs(c, edges + 1, 0, &found));
    TRY(rows_fill(c, (ew_rows){found.rows, 1, EW_I32}, edges, 1, UNLISTED));
    TRY(c->backend->device->zero(&c->exec, found.columns, (size_t)edges * sizeof(int32_t)));
    TRY(c->backend->graph->expand(&c->exec, stored, found.rows,
                                  stored->columns ? found.columns : NULL));
    const ew_tensor rows = part(c, found.rows, EW_I32, edges);
    const ew_tensor columns = part(c, found.columns, EW_I32, edges);
    ew_check_job job;
    TRY(call_check_indices(c, "dst", &rows, stored->num_rows, "num_dst", &(int64_t){-1},
                           pairs->rows));
    TRY(call_check_job(c, "src", &columns, stored->columns ? stored->num_columns : 1, "num_src",
                       &job));
    job.ends = pairs->rows;
    return c->backend->graph->check_indices(&c->exec, &job, pairs->columns);
}

static ew_status rebuild(call *c, const flat *f, graph_listing *listing)
{
    ew_layout stored = f->listings[0].layout;
    ew_pairs pairs;
    if (stored.columns) {
        TRY(listing_begin(c, listing, true, &stored, &pairs));
    } else {
        TRY(listing_open(c, listing, true, &stored));
        TRY(allocate_pairs(c, stored.num_edges, stored.num_rows, &pairs));
    }
    TRY(check_header(c, f));
    TRY(check_order(c, &stored));
    TRY(read_pairs(c, &stored, &pairs));
    TRY(listing_keep_verdict(c, listing));
    return listing_finish(c, listing, &pairs, ORDER_CHECKED);
}

typedef struct request {
    const ew_graph_sizes *sizes;
    const ew_tensor *buffer;
} request;

static ew_status restore(call *c, const void *given, ew_graph **graph)
{
    const request *r = given;
    ew_tensor view;
    flat f;
    graph_listing listing = {0};
    TRY(call_declare(c, "buffer", r->buffer, USE_READ | USE_HOST));
    TRY(flat_expect(r->sizes, r->buffer, true));
    TRY(call_view(c, r->buffer, &view));
    TRY(flat_open(c->context, r->sizes, view.data, &f));
    return graph_from_listings(c, rebuild(c, &f, &listing), &listing, 1, graph);
}

ew_status flat_restore(ew_context *context, const ew_graph_sizes *sizes, const ew_tensor *buffer,
                       ew_graph **graph)
{
    ew_status status =
        graph_making_call(context, "restore", restore, &(request){sizes, buffer}, graph);
    if (status == EW_OK && sizes->num_types >= 0) {
        ew_graph *plain = *graph;
        const ew_tensor types = ew_vector((int32_t *)buffer->data + FLAT_HEADER, buffer->device,
                                          EW_I32, sizes->num_edges);
        status = ew_graph_with_types(context, plain, &types, sizes->num_types, graph);
        ew_graph_free(plain);
    }
    /* A fault of an earlier call is no damage. */
    if ((status == EW_ERROR_INDEX && !error_is_late()) || status == EW_ERROR_FORMAT)
        return FAIL(EW_ERROR_FORMAT,
                    "the buffer of a graph or an index is damaged, or from a later release: %s",
                    ew_last_error());
    return status;
}

ew_status ew_graph_restore(ew_context *context, const ew_graph_sizes *sizes,
                           const ew_tensor *buffer, ew_graph **graph)
{
    return flat_restore(context, sizes, buffer, graph);
}

ew_status ew_index_restore(ew_context *context, int64_t num_rows, int64_t num_groups,
                           const ew_tensor *buffer, ew_index **index)
{
    const ew_graph_sizes sizes = index_sizes(num_rows, num_groups);
    return flat_restore(context, &sizes, buffer, (ew_graph **)index);
}
