/* Drives what writes a row for each edge. */
#include "kernels.h"
#include "tuning.h"
#include "variants.h"

#include <string.h>

DECLARE_VARIANTS(sddmm_kernels, sddmm);
DECLARE_VARIANTS(message_kernels, message);

static char *row_of(ew_rows rows, int64_t row)
{
    return (char *)rows.data + row * rows.stride * dtype_bytes(rows.dtype);
}

static void clear_padding(const void *shared, int64_t begin, int64_t end)
{
    const ew_map_job *job = shared;
    const int64_t first = job->layout->offsets[job->layout->num_rows];
    for (int64_t i = begin; i < end; i++)
        memset(row_of(job->out, edge_id_at(job->layout, first + i)), 0,
               (size_t)(job->width * dtype_bytes(job->out.dtype)));
}

ew_status cpu_map(ew_exec *exec, const ew_map_job *job)
{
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
    parallel_for(exec, layout->num_edges - layout->offsets[layout->num_rows],
                 divide_up(STREAM_GRAIN, job->width), clear_padding, job);
    exec->kernel =
        (ew_kernel_note){products ? "sddmm" : "map", isa_name(isa), {"scheduled"}, {scheduled}};
    return EW_OK;
}

static inline void gather_rows(const ew_gather_job *job, int64_t begin, int64_t end, size_t bytes)
{
    const ew_gather_job j = *job;
    for (int64_t i = begin; i < end; i++) {
        const int64_t row = j.wide ? ((const int64_t *)j.index)[i] : ((const int32_t *)j.index)[i];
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

ew_status cpu_gather(ew_exec *exec, const ew_gather_job *job)
{
    parallel_for(exec, job->count, divide_up(STREAM_GRAIN, job->width), gather_range, job);
    exec->kernel = (ew_kernel_note){.name = "gather", .variant = "rows"};
    return EW_OK;
}
