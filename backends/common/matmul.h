/* A matmul's segments cut into stretches of at most 2^n positions, without a plan.
 *
 * The stretches of segment s are numbered from offsets[s] / 2^n + s on. That leaves each segment
 * enough numbers, and one even if it is empty; the others are holes. The positions after the last
 * offset count as one more segment. */
#ifndef EW_COMMON_MATMUL_H
#define EW_COMMON_MATMUL_H

#include "common/convert.h"

typedef struct stretch {
    int64_t segment; /* -1 for a hole */
    int64_t begin, end;
    int64_t shelf; /* for its partial result, or -1 if it is the whole segment */
} stretch;

PORTABLE_FUNCTION int64_t stretch_count(const ew_matmul_job *job, int length_log2)
{
    return (job->count >> length_log2) + (job->offsets ? job->segments + 1 : 1);
}

/* A segment of d > 2^n positions has at most 2 d / 2^n stretches, so none share a shelf. */
PORTABLE_FUNCTION int64_t stretch_shelves(const ew_matmul_job *job, int length_log2)
{
    return job->count > (int64_t)1 << length_log2 ? 2 * job->count >> length_log2 : 0;
}

PORTABLE_FUNCTION stretch whole_segment(const ew_matmul_job *job, int64_t segment)
{
    stretch s = {segment, 0, job->count, -1};
    if (job->offsets) {
        s.begin = job->offsets[segment];
        if (segment < job->segments)
            s.end = job->offsets[segment + 1];
    }
    return s;
}

/* The last segment s for which offsets[s] / 2^shift + s * spacing is at most `wanted`. */
PORTABLE_FUNCTION stretch find_segment(const ew_matmul_job *job, int shift, int spacing,
                                       int64_t wanted)
{
    int64_t low = 0;
    for (int64_t high = job->offsets ? job->segments : 0; low < high;) {
        const int64_t middle = (low + high + 1) >> 1;
        if ((job->offsets[middle] >> shift) + middle * spacing <= wanted)
            low = middle;
        else
            high = middle - 1;
    }
    return whole_segment(job, low);
}

/* The stretch with this number, given the whole of the segment that it belongs to. */
PORTABLE_FUNCTION stretch stretch_within(stretch s, int length_log2, int64_t number)
{
    const int64_t length = (int64_t)1 << length_log2;
    const int64_t own = number - (s.begin >> length_log2) - s.segment;
    if (s.end - s.begin > length)
        s.shelf = (2 * s.begin >> length_log2) + own;
    s.begin += own * length;
    s.end = min64(s.end, s.begin + length);
    if (own > 0 && s.begin >= s.end)
        s.segment = -1;
    return s;
}

PORTABLE_FUNCTION stretch stretch_at(const ew_matmul_job *job, int length_log2, int64_t number)
{
    return stretch_within(find_segment(job, length_log2, 1, number), length_log2, number);
}

/* The whole of a segment that is cut, with its first shelf, if its first multiple of 2^n is the one
 * with this number; else a hole. */
PORTABLE_FUNCTION stretch cut_segment_at(const ew_matmul_job *job, int length_log2, int64_t number)
{
    const int64_t length = (int64_t)1 << length_log2;
    stretch s = find_segment(job, 0, 0, number * length);
    s.shelf = 2 * s.begin >> length_log2;
    if (s.segment == job->segments || s.end - s.begin <= length ||
        number * length - s.begin >= length)
        s.segment = -1;
    return s;
}

/* Whether a stretch of a product, or of a weight gradient, has anything to write. */
PORTABLE_FUNCTION bool stretch_has_work(const ew_matmul_job *job, const stretch *s, bool gradient)
{
    if (s->segment == job->segments)
        return !gradient && job->clears_rest && !job->accumulate && s->begin < s->end;
    return s->segment >= 0 && (s->begin < s->end || (gradient && !job->accumulate));
}

PORTABLE_FUNCTION int64_t listed_row(const void *ids, bool wide, int64_t position)
{
    if (!ids)
        return position;
    return wide ? ((const int64_t *)ids)[position] : ((const uint32_t *)ids)[position];
}

PORTABLE_FUNCTION ew_rows rows_from(ew_rows rows, int64_t element)
{
    rows.data = (char *)rows.data + element * dtype_bytes(rows.dtype);
    return rows;
}

PORTABLE_FUNCTION ew_rows matrix_of(const ew_matrices *m, int64_t segment, int64_t batch)
{
    return rows_from(m->rows, segment * m->segment_stride + batch * m->batch_stride);
}

/* Where a stretch leaves its part of a weight gradient. Partials are [shelves, batches, depth,
 * width] in the type that sums are kept in. */
PORTABLE_FUNCTION ew_rows partial_of(const ew_matmul_job *job, void *partials, int64_t shelf,
                                     int64_t batch)
{
    const ew_rows all = {partials, job->width, job->x.rows.dtype == EW_F64 ? EW_F64 : EW_F32};
    return rows_from(all, (shelf * job->batches + batch) * job->depth * job->width);
}

#endif
