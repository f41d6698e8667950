/* The steps of distance models, but for the distances of all pairs, which are a matmul. */
#include "common/triples.h"
#include "cpu/device/simd.h"
#include "cpu/kernels.h"

/* A patch of sums stays in registers while a block of the other rows, which fits the cache, passes.
 */
enum { PATCH_ROWS = 4, OTHER_BYTES = 128 << 10 };

ALWAYS_INLINE real *row_in(ew_rows rows, int64_t row)
{
    return (real *)rows.data + row * rows.stride;
}

ALWAYS_INLINE real sign_of(real difference)
{
    return difference > 0 ? 1 : difference < 0 ? -1 : difference;
}

static real distance_of(const real *a, const real *b, int64_t width, bool is_l1)
{
    vec sums = vec_all(0);
    int64_t k = 0;
    for (; k + LANES <= width; k += LANES) {
        const vec difference = reals_load(a + k) - reals_load(b + k);
        sums += is_l1 ? vec_abs(difference) : difference * difference;
    }
    real sum = vec_total(sums);
    for (; k < width; k++)
        sum += (a[k] - b[k]) * (is_l1 ? sign_of(a[k] - b[k]) : a[k] - b[k]);
    return is_l1 ? sum : (real)sqrt(sum);
}

static void take_pair(const ew_distance_job *job, int64_t i)
{
    const bool is_l1 = job->measure == EW_L1;
    const int64_t width = job->width;
    real *restrict a = row_in(job->a, i);
    real *restrict b = row_in(job->b, i);
    const real distance = distance_of(a, b, width, is_l1);
    if (job->step == EW_PAIR) {
        *row_in(job->out, i) = 0 - distance;
        return;
    }
    const real factor = distance == 0 ? 0 : *row_in(job->scale, i) / (is_l1 ? 1 : distance);
    for (int64_t k = 0; k < width; k++) {
        b[k] = factor * (is_l1 ? sign_of(a[k] - b[k]) : a[k] - b[k]);
        a[k] = -b[k];
    }
}

/* One vector of up to PATCH_ROWS rows. Its first `repeated` lanes have been added already. */
ALWAYS_INLINE void add_slopes(const ew_distance_job *job, int64_t top, int64_t rows, int64_t column,
                              int repeated, int64_t first, int64_t last, bool is_l1)
{
    vec own[PATCH_ROWS];
    vec sums[PATCH_ROWS];
    const real *scales[PATCH_ROWS];
    UNROLLED
    for (int n = 0; n < PATCH_ROWS; n++) {
        own[n] = reals_load(row_in(job->a, top + min64(n, rows - 1)) + column);
        scales[n] = row_in(job->scale, top + min64(n, rows - 1));
        sums[n] = vec_all(0);
    }
    for (int64_t j = first; j < last; j++) {
        const vec other = reals_load(row_in(job->b, j) + column);
        UNROLLED
        for (int n = 0; n < PATCH_ROWS; n++) {
            const vec difference = other - own[n];
            sums[n] += scales[n][j * job->scale_step] * (is_l1 ? vec_sign(difference) : difference);
        }
    }
    real found[PATCH_ROWS][LANES];
    memcpy(found, sums, sizeof found);
    for (int n = 0; n < rows; n++)
        for (int lane = repeated; lane < LANES; lane++)
            row_in(job->out, top + n)[column + lane] += found[n][lane];
}

static void all_slopes(const ew_distance_job *job, int64_t begin, int64_t end)
{
    const int64_t block = max64(OTHER_BYTES / (job->width * (int64_t)sizeof(real)), 16);
    for (int64_t i = begin; !job->accumulate && i < end; i++)
        memset(row_in(job->out, i), 0, (size_t)job->width * sizeof(real));
    for (int64_t first = 0; first < job->others; first += block)
        for (int64_t top = begin; top < end; top += PATCH_ROWS)
            for (int64_t k = 0; k < job->width; k += LANES) {
                const int64_t rows = min64(PATCH_ROWS, end - top);
                const int64_t column = min64(k, job->width - LANES);
                const int64_t last = min64(first + block, job->others);
                if (job->measure == EW_L1)
                    add_slopes(job, top, rows, column, (int)(k - column), first, last, true);
                else
                    add_slopes(job, top, rows, column, (int)(k - column), first, last, false);
            }
}

static void take_rows(const void *shared, int64_t begin, int64_t end)
{
    const ew_distance_job job = *(const ew_distance_job *)shared;
    if (job.step == EW_ALL_SLOPES)
        all_slopes(&job, begin, end);
    for (int64_t i = begin; job.step != EW_ALL_SLOPES && i < end; i++) {
        if (job.step >= EW_PAIR)
            take_pair(&job, i);
        for (int64_t k = 0; job.step <= EW_WEIGH && k < job.width; k++)
            map_distance(&job, i, k);
    }
}

const distance_kernels TMPL_NAME(distances) = {take_rows};
