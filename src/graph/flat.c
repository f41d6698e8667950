/* Where the parts of a buffer are, and writing a graph into them. */
#include "graph/flat.h"

#include "graph/types.h"
#include "runtime/rows.h"

#include <inttypes.h>

enum { UNIT = 16 }; /* bytes */

int64_t length_combine(const ew_symbols *symbols, char operation, int64_t a, int64_t b)
{
    if (symbols && (a < 0 || b < 0))
        return symbols->combine(symbols->user, operation, a, b);
    int64_t result = 0;
    if (operation == '/')
        return a / b;
    const bool overflows = operation == '+' ? __builtin_add_overflow(a, b, &result)
                                            : __builtin_mul_overflow(a, b, &result);
    return overflows ? INT64_MAX : result;
}

/* The room of a listing. A plan gets 17 bytes for each row and one for each edge. */
static int64_t listing_units(const ew_symbols *s, int64_t rows, int64_t edges, bool has_columns)
{
    const int64_t bytes = length_combine(s, '+', length_combine(s, '*', rows, 25),
                                         length_combine(s, '*', edges, has_columns ? 9 : 5));
    return length_combine(s, '/', length_combine(s, '+', bytes, 512), UNIT);
}

int64_t flat_length(const ew_graph_sizes *sizes, bool typed, const ew_symbols *s)
{
    const int64_t edges = sizes->num_edges;
    const bool is_graph = sizes->num_src != NO_SOURCES;
    int64_t units = length_combine(s, '+', listing_units(s, sizes->num_dst, edges, is_graph), 1);
    if (is_graph)
        units = length_combine(s, '+', units, listing_units(s, sizes->num_src, edges, true));
    if (typed)
        units = length_combine(s, '+', units,
                               length_combine(s, '/', length_combine(s, '+', edges, 3), 4));
    return length_combine(s, '*', units, UNIT / sizeof(int32_t));
}

static int64_t aligned(int64_t bytes)
{
    return (bytes + UNIT - 1) / UNIT * UNIT;
}

/* In bytes from the offsets of a listing. */
typedef struct starts {
    int64_t columns, edge_ids, plan;
} starts;

static starts starts_of(int64_t rows, int64_t edges, bool has_columns)
{
    starts at = {.columns = aligned((rows + 2) * 8)};
    at.edge_ids = at.columns + (has_columns ? aligned((edges + EW_COLUMN_PADDING) * 4) : 0);
    at.plan = at.edge_ids + aligned(edges * 4);
    return at;
}

static int64_t first_listing_at(const ew_graph_sizes *sizes)
{
    return UNIT + (sizes->num_types >= 0 ? aligned(sizes->num_edges * 4) : 0);
}

ew_graph_sizes sizes_of(const ew_graph *graph)
{
    return (ew_graph_sizes){graph_is_index(graph) ? NO_SOURCES : ew_graph_num_src(graph),
                            ew_graph_num_dst(graph), ew_graph_num_edges(graph),
                            ew_graph_num_types(graph)};
}

ew_status flat_check(const ew_graph_sizes *sizes)
{
    if (!sizes)
        return error_null("sizes");
    const int64_t counts[] = {sizes->num_src == NO_SOURCES ? 0 : sizes->num_src, sizes->num_dst,
                              sizes->num_edges, sizes->num_types == -1 ? 0 : sizes->num_types};
    const char *const names[] = {"sources", "destinations or groups", "edges or rows", "types"};
    for (int i = 0; i < 4; i++)
        if (counts[i] < 0 || counts[i] > INT32_MAX)
            return FAIL(EW_ERROR_ARGUMENT, "there are %" PRId64 " %s, but a buffer holds 0 to %d",
                        counts[i], names[i], INT32_MAX);
    return EW_OK;
}

ew_status flat_expect(const ew_graph_sizes *sizes, const ew_tensor *buffer, bool stored)
{
    TRY(flat_check(sizes));
    TRY(tensor_check("buffer", buffer));
    const ew_status status = stored ? EW_ERROR_FORMAT : EW_ERROR_ARGUMENT;
    if (buffer->dtype != EW_I32 || buffer->ndim != 1)
        return FAIL(status, "the buffer is %s of shape %s, but must be a vector of i32",
                    ew_dtype_name(buffer->dtype), shape_to_text(buffer->ndim, buffer->shape).text);
    const starts at = starts_of(sizes->num_dst, sizes->num_edges, sizes->num_src != NO_SOURCES);
    const int64_t length = stored ? (first_listing_at(sizes) + at.plan) / 4
                                  : flat_length(sizes, sizes->num_types >= 0, NULL);
    if (stored ? buffer->shape[0] < length : buffer->shape[0] != length)
        return FAIL(status, "the buffer has %" PRId64 " elements, but these sizes need %" PRId64,
                    buffer->shape[0], length);
    if (buffer->strides[0] != 1 || (uintptr_t)buffer->data % UNIT)
        return FAIL(EW_ERROR_ARGUMENT, "the buffer must be dense, and aligned to %d bytes", UNIT);
    return EW_OK;
}

/* No tuning is forced, since whoever views the buffer has to expect the same plan. */
static ew_exec untuned(const ew_context *context)
{
    return (ew_exec){.traits = &context->compute->traits};
}

ew_status flat_open(const ew_context *context, const ew_graph_sizes *sizes, void *memory, flat *f)
{
    const bool is_graph = sizes->num_src != NO_SOURCES;
    const int64_t rows[] = {sizes->num_dst, is_graph ? sizes->num_src : 0};
    ew_exec exec = untuned(context);
    char *next = (char *)memory + first_listing_at(sizes);
    *f = (flat){.header = memory,
                .types = sizes->num_types >= 0 ? (int32_t *)((char *)memory + UNIT) : NULL,
                .count = 1 + is_graph};
    for (int by = 0; by < f->count; by++) {
        const starts at = starts_of(rows[by], sizes->num_edges, is_graph);
        graph_listing *l = &f->listings[by];
        l->layout = (ew_layout){.num_rows = rows[by],
                                .num_columns = rows[!by],
                                .num_edges = sizes->num_edges,
                                .offsets = (int64_t *)next,
                                .columns = is_graph ? (int32_t *)(next + at.columns) : NULL,
                                .edge_ids = next + at.edge_ids,
                                .may_pad = true,
                                .plan = next + at.plan};
        l->flat_bytes = UNIT * listing_units(NULL, rows[by], sizes->num_edges, is_graph);
        l->shares_memory = by > 0;
        next += l->flat_bytes;
        if (context->compute->backend->graph->plan_bytes(&exec, &l->layout) >
            l->flat_bytes - at.plan)
            return FAIL(EW_ERROR_UNSUPPORTED, "the plans of %s do not fit a buffer",
                        context->compute->name);
    }
    return EW_OK;
}

ew_status flat_allocate(call *c, const ew_graph_sizes *sizes, bool keep, flat *f)
{
    graph_listing *first = f->listings;
    void *memory = NULL;
    *first = (graph_listing){0};
    TRY(keep ? listing_keep(c, first) : EW_OK);
    holding *held = first->memory;
    TRY(call_allocate(c, held, flat_length(sizes, false, NULL), sizeof(int32_t), (void *)&memory));
    const ew_status status = flat_open(c->context, sizes, memory, f);
    f->listings[0].memory = f->listings[1].memory = held;
    return status;
}

static ew_status copy_bytes(call *c, void *to, const void *from, int64_t bytes)
{
    return vector_copy(c, to, EW_I32, from, EW_I32, bytes / 4);
}

static ew_status store_plan(call *c, const ew_layout *from, const ew_layout *to)
{
    const ew_graph_ops *ops = c->backend->graph;
    if (from->piece_edges != to->piece_edges || from->plan_is_sorted != to->plan_is_sorted ||
        from->strip_items != to->strip_items)
        return ops->plan(&c->exec, to);
    ew_exec exec = untuned(c->context);
    ew_layout same = *to;
    return copy_bytes(c, to->plan, from->plan, ops->plan_bytes(&exec, &same));
}

static ew_status store_listing(call *c, const graph_listing *listing, const graph_listing *room)
{
    const ew_layout *from = &listing->layout;
    const ew_layout *to = &room->layout;
    const int64_t edges = from->num_edges;
    if (listing->flat_bytes)
        return copy_bytes(c, to->offsets, from->offsets, room->flat_bytes);
    TRY(c->backend->device->zero(&c->exec, to->offsets, (size_t)room->flat_bytes));
    TRY(copy_bytes(c, to->offsets, from->offsets, (from->num_rows + 1) * 8));
    TRY(c->backend->graph->ramp(&c->exec, to->offsets + from->num_rows + 1, 1, edges, 0));
    TRY(copy_bytes(c, to->columns, from->columns, from->columns ? edges * 4 : 0));
    int64_t *ids = from->edge_ids;
    if (!ids) {
        TRY(call_allocate(c, NULL, edges, sizeof *ids, (void *)&ids));
        TRY(c->backend->graph->edge_ids(&c->exec, from, ids));
    }
    const bool wide = from->wide_edge_ids || !from->edge_ids;
    TRY(vector_copy(c, to->edge_ids, EW_I32, ids, wide ? EW_I64 : EW_I32, edges));
    return store_plan(c, from, to);
}

ew_status flat_store(call *c, const ew_graph *graph, const ew_tensor *buffer)
{
    const ew_graph_sizes sizes = sizes_of(graph);
    ew_tensor view;
    flat f;
    TRY(flat_expect(&sizes, buffer, false));
    TRY(call_view(c, buffer, &view));
    TRY(flat_open(c->context, &sizes, view.data, &f));
    TRY(f.types ? c->backend->device->zero(&c->exec, f.header, (size_t)first_listing_at(&sizes))
                : EW_OK);
    TRY(c->backend->graph->ramp(&c->exec, (int64_t *)f.header, 2, FLAT_FORMAT, -FLAT_FORMAT));
    if (f.types) {
        TRY(types_use(c, graph));
        TRY(copy_bytes(c, f.types, graph->types->of_edge, sizes.num_edges * 4));
    }
    for (int by = 0; by < f.count; by++) {
        const memory_block *mark = c->scratch;
        graph_listing listing;
        TRY(graph_listing_of(c, graph, (grouping)by, &listing));
        TRY(store_listing(c, &listing, &f.listings[by]));
        call_release_to(c, mark);
    }
    const ew_tensor verdict = ew_vector(f.header + 1, view.device, EW_I32, 1);
    return call_spoil(c, &verdict);
}
