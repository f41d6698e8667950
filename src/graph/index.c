#include "graph/index.h"

#include "graph/flat.h"

#include <inttypes.h>

static const graph_listing *listing_of(const ew_index *index)
{
    return atomic_load(&index->graph.storage->listings[BY_DESTINATION]);
}

ew_status groups_count(const ew_groups *groups, int64_t *count)
{
    if (*count != -1)
        return EW_OK;
    if (groups->index)
        return FAIL(EW_ERROR_ARGUMENT, "num_groups must be given with a raw index");
    if (groups->offsets) {
        TRY(tensor_check("offsets", groups->offsets));
        TRY(tensor_expect_vector("offsets", groups->offsets, 0, NULL));
    }
    *count = groups->checked ? ew_index_num_groups(groups->checked) : 0;
    if (groups->offsets && groups->offsets->shape[0] > 0)
        *count = groups->offsets->shape[0] - 1;
    return EW_OK;
}

static ew_status check_checked(const call *c, const ew_index *index)
{
    if (!index)
        return error_null("index");
    if (index->graph.storage->device != c->context->device)
        return FAIL(EW_ERROR_ARGUMENT, "the ew_index is on %s, but the context is on %s",
                    index->graph.storage->device->name, c->context->device->name);
    return EW_OK;
}

ew_status groups_check(call *c, const ew_groups *groups, int64_t rows, int64_t count, int use)
{
    const int given =
        (groups->index != NULL) + (groups->offsets != NULL) + (groups->checked != NULL);
    if (given != 1)
        return FAIL(EW_ERROR_ARGUMENT, "%s; give one of index, offsets and checked",
                    given ? "groups has several sources"
                          : "index is NULL, offsets is NULL and checked is NULL");
    if (groups->ignore_index && !groups->index)
        return FAIL(EW_ERROR_ARGUMENT, "ignore_index is given, but it belongs to a raw index");
    if (rows < 0 || count < 0 || count > INT32_MAX)
        return FAIL(EW_ERROR_ARGUMENT,
                    "there are %" PRId64 " rows in %" PRId64
                    " groups, but rows must be 0 or more, and groups 0 to %d",
                    rows, count, INT32_MAX);
    if (groups->checked) {
        TRY(check_checked(c, groups->checked));
        const ew_layout *layout = &listing_of(groups->checked)->layout;
        if (layout->num_edges == rows && layout->num_rows == count)
            return EW_OK;
        return FAIL(EW_ERROR_ARGUMENT,
                    "the tensors have %" PRId64 " rows and %" PRId64
                    " groups, but the ew_index has %" PRId64 " and %" PRId64,
                    rows, count, layout->num_edges, layout->num_rows);
    }
    const char *name = groups->index ? "index" : "offsets";
    const ew_tensor *raw = groups->index ? groups->index : groups->offsets;
    TRY(call_declare(c, name, raw, USE_READ | use));
    TRY(tensor_expect_integer(name, raw, 0));
    return groups->index ? tensor_expect_vector(name, raw, rows, "one for each row")
                         : tensor_expect_vector(name, raw, count + 1, "one more than the groups");
}

static ew_status check_index(call *c, const ew_groups *groups, int64_t count, int32_t *out)
{
    return call_check_indices(c, "index", groups->index, count, "the number of groups",
                              groups->ignore_index, out);
}

static ew_status check_offsets(call *c, const ew_groups *groups, const ew_layout *layout)
{
    ew_check_job job;
    TRY(call_check_job(c, "offsets", groups->offsets, layout->num_edges, "the number of rows",
                       &job));
    return c->backend->graph->check_offsets(&c->exec, &job, layout->offsets);
}

static ew_status build_small(call *c, const ew_groups *groups, const ew_graph_sizes *sizes,
                             bool keep, graph_listing *listing)
{
    const small_edges rows = {
        {groups->index}, {"index"}, {"the number of groups"}, .ignored = groups->ignore_index};
    flat f;
    ew_small_build job;
    ew_status status = flat_allocate(c, sizes, keep, &f);
    status = status == EW_OK ? small_describe(c, &rows, &f, 0, !keep, &job) : status;
    *listing = f.listings[0];
    return status == EW_OK ? small_run(c, &job, &listing, 1) : status;
}

static ew_status build(call *c, const ew_groups *groups, int64_t rows, int64_t count, bool keep,
                       graph_listing *listing)
{
    const ew_graph_sizes whole = index_sizes(rows, count);
    if (groups->index && small_serves(c, &whole))
        return build_small(c, groups, &whole, keep, listing);
    const ew_layout sizes = {.num_rows = count,
                             .num_edges = rows,
                             .may_pad = groups->ignore_index || call_defers_checks(c)};
    TRY(listing_open(c, listing, keep, &sizes));
    if (groups->offsets) {
        TRY(check_offsets(c, groups, &listing->layout));
        TRY(listing_keep_verdict(c, listing));
        TRY(listing_plan(c, listing));
        return call_verdict(c);
    }
    ew_pairs pairs;
    TRY(allocate_pairs(c, rows, count, &pairs));
    TRY(c->backend->device->zero(&c->exec, pairs.columns, (size_t)rows * sizeof *pairs.columns));
    TRY(check_index(c, groups, count, pairs.rows));
    TRY(listing_keep_verdict(c, listing));
    return listing_finish(c, listing, &pairs, ORDER_CHECKED);
}

ew_status groups_layout(call *c, const ew_groups *groups, int64_t rows, int64_t count,
                        ew_layout *layout)
{
    if (groups->checked)
        return listing_use(c, listing_of(groups->checked), layout);
    graph_listing listing;
    TRY(build(c, groups, rows, count, false, &listing));
    *layout = listing.layout;
    return EW_OK;
}

ew_status groups_of_rows(call *c, const ew_groups *groups, int64_t rows, int64_t count,
                         int32_t **index)
{
    TRY(call_allocate(c, NULL, rows, sizeof **index, (void *)index));
    if (groups->index) {
        TRY(check_index(c, groups, count, *index));
        return call_verdict(c);
    }
    ew_layout layout = {.num_rows = count, .num_edges = rows};
    if (groups->checked) {
        TRY(listing_use(c, listing_of(groups->checked), &layout));
    } else {
        TRY(call_allocate(c, NULL, count + 1, sizeof *layout.offsets, (void *)&layout.offsets));
        TRY(check_offsets(c, groups, &layout));
    }
    TRY(c->backend->graph->expand(&c->exec, &layout, *index, NULL));
    return call_verdict(c);
}

typedef struct request {
    const ew_groups *raw;
    int64_t rows, count;
} request;

static ew_status create(call *c, const void *given, ew_graph **index)
{
    const request *r = given;
    if (!r->raw)
        return error_null("raw");
    if (r->raw->checked)
        return FAIL(EW_ERROR_ARGUMENT, "raw holds an ew_index already");
    TRY(groups_check(c, r->raw, r->rows, r->count, USE_HOST));
    graph_listing listing = {0};
    return graph_from_listings(c, build(c, r->raw, r->rows, r->count, true, &listing), &listing, 1,
                               index);
}

ew_status ew_index_create(ew_context *context, const ew_groups *raw, int64_t num_rows,
                          int64_t num_groups, ew_index **index)
{
    if (!index)
        return error_prefix(error_null("index"), "index_create");
    return graph_making_call(context, "index_create", create, &(request){raw, num_rows, num_groups},
                             (ew_graph **)index);
}

void ew_index_free(ew_index *index)
{
    ew_graph_free((ew_graph *)index);
}

int64_t ew_index_num_rows(const ew_index *index)
{
    return index ? listing_of(index)->layout.num_edges : -1;
}

int64_t ew_index_num_groups(const ew_index *index)
{
    return index ? listing_of(index)->layout.num_rows : -1;
}

static ew_status sort(call *c, const ew_index *index, const ew_tensor *sorted,
                      const ew_tensor *permutation, const ew_tensor *offsets)
{
    TRY(check_checked(c, index));
    const int64_t rows = ew_index_num_rows(index);
    TRY(declare_indices(c, "sorted", sorted, rows, "one for each row", 0));
    TRY(declare_indices(c, "permutation", permutation, rows, "one for each row", rows - 1));
    TRY(declare_indices(c, "offsets", offsets, ew_index_num_groups(index) + 1,
                        "one more than the groups", rows));
    ew_layout layout;
    TRY(listing_use(c, listing_of(index), &layout));
    TRY(call_store(c, offsets, layout.offsets, EW_I64));
    TRY(store_edge_ids(c, &layout, permutation));
    if (!sorted)
        return EW_OK;
    int32_t *groups = NULL;
    layout.edge_ids = NULL;
    TRY(call_allocate(c, NULL, rows, sizeof *groups, (void *)&groups));
    TRY(c->backend->graph->expand(&c->exec, &layout, groups, NULL));
    return call_store(c, sorted, groups, EW_I32);
}

ew_status ew_index_sort(ew_context *context, const ew_index *index, const ew_tensor *sorted,
                        const ew_tensor *permutation, const ew_tensor *offsets)
{
    RETURN_CALL(context, "index_sort", sort(&c, index, sorted, permutation, offsets));
}
