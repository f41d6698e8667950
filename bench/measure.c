#include "bench.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { LEAST_BATCHES = 3, MOST_BATCHES = 15, COMPARED_ELEMENTS = 1 << 22 };

void must(ew_status status)
{
    if (status == EW_OK)
        return;
    fprintf(stderr, "%s\n", ew_last_error());
    exit(1);
}

void *must_allocate(size_t bytes)
{
    void *memory = calloc(bytes + 1, 1);
    if (memory)
        return memory;
    fprintf(stderr, "out of memory\n");
    exit(1);
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static double time_batch(const settings *s, void (*run)(const void *job), const void *job, int runs)
{
    const double start = seconds_now();
    for (int i = 0; i < runs; i++)
        run(job);
    must(ew_synchronize(s->context));
    return (seconds_now() - start) * 1e3 / runs;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double measure(const settings *s, void (*run)(const void *job), const void *job)
{
    const bool on_cpu = ew_context_device(s->context).type == EW_DEVICE_CPU;
    time_batch(s, run, job, 1);
    const double once = time_batch(s, run, job, 1);
    const int runs = (int)ceil(3 / once);
    const double deadline = seconds_now() + (on_cpu ? 0.3 : 0.03);
    double times[MOST_BATCHES];
    size_t count = 0;
    while (count < LEAST_BATCHES || (count < MOST_BATCHES && seconds_now() < deadline))
        times[count++] = time_batch(s, run, job, runs);
    qsort(times, count, sizeof *times, compare_times);
    return times[count / 2];
}

/* Every row, or of a large matrix evenly spaced rows. */
static double *sample(const settings *s, const ew_tensor *t, int64_t *count)
{
    ew_tensor from = *t;
    from.shape[1] = from.ndim > 1 ? from.shape[1] : 1;
    from.ndim = 2;
    const int64_t step = from.shape[0] * from.shape[1] / COMPARED_ELEMENTS + 1;
    from.shape[0] = (from.shape[0] + step - 1) / step;
    from.strides[0] *= step;
    *count = from.shape[0] * from.shape[1];
    double *values = must_allocate((size_t)*count * sizeof *values);
    const ew_tensor to = ew_matrix(values, ew_cpu(), EW_F64, from.shape[0], from.shape[1]);
    must(ew_copy(s->context, &to, &from));
    return values;
}

void must_agree(const settings *s, const ew_tensor *ours, const ew_tensor *theirs, const char *peer)
{
    int64_t count = 0;
    double *a = sample(s, ours, &count);
    double *b = sample(s, theirs, &count);
    double error = 0;
    double norm = 0;
    for (int64_t i = 0; i < count; i++) {
        error += (a[i] - b[i]) * (a[i] - b[i]);
        norm += b[i] * b[i];
    }
    free(a);
    free(b);
    if (sqrt(error / norm) < (ew_dtype_size(ours->dtype) == 2 ? 5e-2 : 1e-5))
        return;
    fprintf(stderr, "%s disagrees: relative error %g\n", peer, sqrt(error / norm));
    exit(1);
}

static char current_case[CASE_BYTES];

void start_case(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current_case, sizeof current_case, format, arguments);
    va_end(arguments);
}

void ratios_add(ratios *r, double ratio)
{
    if (r->count == MOST_CASES)
        return;
    memcpy(r->cases[r->count], current_case, sizeof current_case);
    r->values[r->count++] = ratio;
}

void ratios_print(const ratios *r, const char *what)
{
    if (r->count == 0)
        return;
    double log_sum = 0;
    int least = 0;
    int most = 0;
    for (int i = 0; i < r->count; i++) {
        log_sum += log(r->values[i]);
        least = r->values[i] < r->values[least] ? i : least;
        most = r->values[i] > r->values[most] ? i : most;
    }
    printf("| %s | %.2f | %.2f (%s) | %.2f (%s) |", what, exp(log_sum / r->count), r->values[least],
           r->cases[least], r->values[most], r->cases[most]);
    const char *separator = " ";
    for (int i = 0; strstr(what, "over the peer") && i < r->count; i++)
        if (r->values[i] < 0.995) {
            printf("%s%s: %.2f", separator, r->cases[i], r->values[i]);
            separator = "; ";
        }
    printf(" |\n");
}
