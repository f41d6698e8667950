/* Logsumexp, and the statistics of softmax: a max, and then a sum of shifted exponentials. */
#include "cpu/kernels.h"
#include "cpu/tuning.h"

#include <math.h>

typedef struct statistics {
    const ew_reduce_job *job;
    ew_rows largest, sums; /* reals */
} statistics;

static double element_of(ew_rows rows, int64_t row, int64_t column)
{
    return load_element(rows.data, rows.dtype, row * rows.stride + column);
}

static void set_element(ew_rows rows, int64_t row, int64_t column, double value)
{
    convert_element(rows.data, rows.dtype, row * rows.stride + column, &value, EW_F64, 0);
}

static void finish_rows(const void *shared, int64_t begin, int64_t end)
{
    const statistics *s = shared;
    const ew_reduce_job *job = s->job;
    for (int64_t row = begin; row < end; row++)
        for (int64_t column = 0; column < job->width; column++) {
            const double sum = element_of(s->sums, row, column);
            if (job->factor.data) {
                set_element(job->factor, row, column,
                            job->log_factor ? log(sum)
                            : sum == 0      ? 0
                                            : 1 / sum);
                continue;
            }
            const double largest = element_of(s->largest, row, column);
            const double result = isfinite(largest) ? largest + log(sum) : largest;
            set_element(job->out, row, column,
                        job->accumulate ? element_of(job->out, row, column) + result : result);
        }
}

ew_status cpu_logsumexp(ew_exec *exec, const ew_reduce_job *job)
{
    statistics s = {job, job->out, job->factor};
    if (!job->factor.data) {
        const ew_dtype real = job->message.dtype == EW_F64 ? EW_F64 : EW_F32;
        const size_t row_bytes = (size_t)(job->width * real_bytes(real));
        s.largest =
            (ew_rows){exec->scratch(exec, job->layout->num_rows, row_bytes), job->width, real};
        s.sums = (ew_rows){exec->scratch(exec, job->layout->num_rows, row_bytes), job->width, real};
        if (!s.largest.data || !s.sums.data)
            return EW_ERROR_MEMORY;
    }
    ew_reduce_job step = {.layout = job->layout,
                          .message = job->message,
                          .width = job->width,
                          .out = s.largest,
                          .reduce = EW_REDUCE_MAX};
    if (cpu_reduce_any(exec, &step) != EW_OK)
        return EW_ERROR_MEMORY;
    step.message.formula = EW_EXP_SHIFTED;
    step.message.b = (ew_term){.rows = s.largest, .site = EW_AT_ROW, .repeat = 1};
    step.out = s.sums;
    step.reduce = EW_REDUCE_SUM;
    if (cpu_reduce_any(exec, &step) != EW_OK)
        return EW_ERROR_MEMORY;
    parallel_for(exec, job->layout->num_rows, divide_up(STREAM_GRAIN / 8, job->width), finish_rows,
                 &s);
    return EW_OK;
}
