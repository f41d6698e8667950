/* Drives what writes a row for each edge. */
#include "common/gather.h"
#include "cpu/device/variants.h"
#include "cpu/kernels.h"
#include "cpu/tuning.h"

#include <string.h>

DECLARE_VARIANTS(sddmm_kernels, sddmm);
DECLARE_VARIANTS(message_kernels, message);

static char *row_of(ew_rows rows, int64_t row)
{
    return (char *)rows.data + row * rows.stride * dtype_bytes(rows.dtype);
}

static void clear_range(const void *shared, int64_t begin, int64_t end)
{
    const ew_map_job *job = shared;
    const int64_t first = job->layout->offsets[job->layout->num_rows];
    for (int64_t i = begin; i < end; i++)
        memset(row_of(job->out, edge_id_at(job->layout, first + i)), 0,
               (size_t)(job->width * dtype_bytes(job->out.dtype)));
}

void clear_padding(const ew_exec *exec, const ew_layout *layout, ew_rows out, int64_t width)
{
    parallel_for(exec, layout->num_edges - layout->offsets[layout->num_rows],
                 divide_up(STREAM_GRAIN, width), clear_range,
                 &(ew_map_job){.layout = layout, .width = width, .out = out});
}

/* Whether it is whole, or gives one element to all columns. */
static bool is_simple(const ew_message *m, const ew_term *t, int64_t columns)
{
    return t->rows.data && t->rows.dtype == m->dtype && !t->map &&
           (t->repeat == 1 || t->repeat == columns);
}

static bool is_narrow(const ew_map_job *job)
{
    const ew_message *m = &job->message;
    const int64_t columns = job->width * m->fold;
    return columns > 0 && columns <= NARROW_COLUMNS && (m->fold == 1 || job->width == 1) &&
           m->formula >= EW_A_PLUS_B && m->formula <= EW_A_OVER_B && job->out.dtype == m->dtype &&
           (m->a.site == EW_AT_EDGE) != (m->b.site == EW_AT_EDGE) && !m->c.rows.data &&
           !m->winners.rows.data && !m->mean_offsets && !m->members && !m->negate &&
           is_simple(m, &m->a, columns) && is_simple(m, &m->b, columns);
}

static void list_columns(const void *shared, int64_t begin, int64_t end)
{
    const narrow_map *n = shared;
    const ew_layout layout = *n->job->layout;
    int32_t *nodes = n->nodes;
    for (int64_t position = begin; position < end; position++) {
        __builtin_prefetch(nodes + edge_id_at(&layout, min64(position + 32, end - 1)), 1);
        nodes[edge_id_at(&layout, position)] = layout.columns[position];
    }
}

/* Going by rows would take a cache line of the edge data and of the output for a few bytes. */
static ew_status map_by_edge(ew_exec *exec, const ew_map_job *job)
{
    const ew_layout *layout = job->layout;
    const bool by_column =
        job->message.a.site == EW_AT_COLUMN || job->message.b.site == EW_AT_COLUMN;
    narrow_map n = {job, layout->columns};
    if (!by_column || layout->edge_ids) {
        n.nodes = exec->scratch(exec, layout->num_edges + EW_COLUMN_PADDING, sizeof *n.nodes);
        if (!n.nodes)
            return EW_ERROR_MEMORY;
        memset(n.nodes + layout->num_edges, 0, EW_COLUMN_PADDING * sizeof *n.nodes);
    }
    if (!by_column)
        cpu_graph_ops.expand(exec, layout, n.nodes, NULL);
    else if (layout->edge_ids)
        parallel_for(exec, layout->num_edges, STREAM_GRAIN, list_columns, &n);
    const cpu_isa isa = isa_choose(exec, INT64_MAX);
    parallel_for(exec, layout->num_edges, STREAM_GRAIN / 4,
                 message_variants[isa][job->message.dtype]->narrow, &n);
    exec->kernel = (ew_kernel_note){.name = "narrow_map", .variant = isa_name(isa)};
    return EW_OK;
}

ew_status cpu_map(ew_exec *exec, const ew_map_job *job)
{
    if (is_narrow(job))
        return map_by_edge(exec, job);
    const ew_layout *layout = job->layout;
    const ew_message *m = &job->message;
    end_products form;
    const bool products = as_end_products(job, &form);
    const cpu_isa isa = isa_choose(exec, products ? m->fold * real_bytes(m->dtype) : INT64_MAX);
    const bool scheduled =
        follows_schedule(exec, layout, gathered_bytes_of(m, job->width), SCHEDULED_PAIR_BYTES);
    for_each_span(
        exec, layout, job->width * m->fold * dtype_bytes(m->dtype), scheduled,
        products ? sddmm_variants[isa][m->dtype]->map : message_variants[isa][m->dtype]->map, job);
    clear_padding(exec, layout, job->out, job->width);
    exec->kernel =
        (ew_kernel_note){products ? "sddmm" : "map", isa_name(isa), {"scheduled"}, {scheduled}};
    return EW_OK;
}

static inline void gather_rows(const ew_gather_job *job, int64_t begin, int64_t end, size_t bytes)
{
    const ew_gather_job j = *job;
    for (int64_t i = begin; i < end; i++) {
        const int64_t row = gathered_row(&j, i);
        if (row < 0)
            memset(row_of(j.out, i), 0, bytes);
        else
            memcpy(row_of(j.out, i), row_of(j.x, row), bytes);
    }
}

static void gather_range(const void *shared, int64_t begin, int64_t end)
{
    const ew_gather_job *job = shared;
    const size_t bytes = (size_t)(job->width * dtype_bytes(job->out.dtype));
    if (bytes == 4)
        gather_rows(job, begin, end, 4);
    else if (bytes == 8)
        gather_rows(job, begin, end, 8);
    else
        gather_rows(job, begin, end, bytes);
}

static void gather_strided(const void *shared, int64_t begin, int64_t end)
{
    const ew_gather_job j = *(const ew_gather_job *)shared;
    for (int64_t i = begin; i < end; i++)
        for (int64_t column = 0; column < j.width; column++)
            gather_element(&j, j.strided, i, column);
}

ew_status cpu_gather(ew_exec *exec, const ew_gather_job *job)
{
    parallel_for(exec, job->count, divide_up(STREAM_GRAIN, job->width),
                 job->strided ? gather_strided : gather_range, job);
    exec->kernel = (ew_kernel_note){.name = "gather", .variant = job->strided ? "strided" : "rows"};
    return EW_OK;
}
