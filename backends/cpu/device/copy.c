/* Strided copies, with conversion. */
#include "common/convert.h"
#include "cpu/cpu.h"
#include "cpu/tuning.h"

#include <string.h>

typedef struct copy_job {
    const ew_tensor *to;
    const ew_tensor *from;
} copy_job;

/* Elements along the last axis. */
typedef struct run {
    void *data;
    int64_t stride;
    ew_dtype dtype;
} run;

static inline void move_elements(run to, run from, int64_t count, int64_t size)
{
    for (int64_t i = 0; i < count; i++)
        memcpy((char *)to.data + i * to.stride * size,
               (const char *)from.data + i * from.stride * size, (size_t)size);
}

static void move(run to, run from, int64_t count)
{
    const size_t size = ew_dtype_size(to.dtype);
    if (to.stride == 1 && from.stride == 1)
        memcpy(to.data, from.data, (size_t)count * size);
    else if (size == 2)
        move_elements(to, from, count, 2);
    else if (size == 4)
        move_elements(to, from, count, 4);
    else
        move_elements(to, from, count, 8);
}

static inline void convert_as(run to, ew_dtype to_dtype, run from, ew_dtype from_dtype,
                              int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        convert_element(to.data, to_dtype, i * to.stride, from.data, from_dtype, i * from.stride);
}

/* The library's own integers leave it in bulk, so these get loops that are vectorised. */
static void convert(run to, run from, int64_t count)
{
    const run dense[] = {{to.data, 1, to.dtype}, {from.data, 1, from.dtype}};
    const bool is_bulk = from.dtype == EW_I32 && to.stride == 1 && from.stride == 1;
    if (is_bulk && to.dtype == EW_I64)
        convert_as(dense[0], EW_I64, dense[1], EW_I32, count);
    else if (is_bulk && to.dtype == EW_F32)
        convert_as(dense[0], EW_F32, dense[1], EW_I32, count);
    else if (is_bulk && to.dtype == EW_F64)
        convert_as(dense[0], EW_F64, dense[1], EW_I32, count);
    else
        convert_as(to, to.dtype, from, from.dtype, count);
}

static run run_at(const ew_tensor *t, int64_t element)
{
    return (run){(char *)t->data + element_offset(t, element) * dtype_bytes(t->dtype),
                 t->strides[t->ndim - 1], t->dtype};
}

static void copy_range(const void *shared, int64_t begin, int64_t end)
{
    const copy_job *job = shared;
    const bool same = job->to->dtype == job->from->dtype;
    const int64_t length = job->to->shape[job->to->ndim - 1];
    while (begin < end) {
        const int64_t count = min64(end - begin, length - begin % length);
        (same ? move : convert)(run_at(job->to, begin), run_at(job->from, begin), count);
        begin += count;
    }
}

ew_status cpu_copy(ew_exec *exec, const ew_tensor *to, const ew_tensor *from)
{
    parallel_for(exec, element_count(to), STREAM_GRAIN, copy_range, &(copy_job){to, from});
    return EW_OK;
}
