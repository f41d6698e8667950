/* Reading a gather job. */
#ifndef EW_COMMON_GATHER_H
#define EW_COMMON_GATHER_H

#include "common/convert.h"

PORTABLE_FUNCTION int64_t gathered_row(const ew_gather_job *job, int64_t i)
{
    return job->wide ? ((const int64_t *)job->index)[i] : ((const int32_t *)job->index)[i];
}

/* Copies the bits of one element of out[i] from a table with any strides. */
PORTABLE_FUNCTION void gather_element(const ew_gather_job *job, const ew_tensor *x, int64_t i,
                                      int64_t column)
{
    const int64_t row = gathered_row(job, i);
    const int64_t halves = dtype_bytes(x->dtype) / 2;
    const int64_t from = row < 0 ? 0 : (row * x->strides[0] + element_offset(x, column)) * halves;
    const int64_t to = (i * job->out.stride + column) * halves;
    for (int64_t k = 0; k < halves; k++) {
        uint16_t bits = 0;
        if (row >= 0)
            __builtin_memcpy(&bits, (const uint16_t *)x->data + from + k, sizeof bits);
        __builtin_memcpy((uint16_t *)job->out.data + to + k, &bits, sizeof bits);
    }
}

#endif
