#include "support/slopes.h"

#include <math.h>

enum { SINGLE_ELEMENTS = 3 };

void expect_slopes(void (*forward)(const void *job), const void *job, array *input, array *out,
                   const array *upstream, array *gradient)
{
    const double step = 0x1p-24;
    double *direction = test_memory(input->count, sizeof *direction);
    double *original = test_memory(input->count, sizeof *original);
    array_download(gradient);
    for (int trial = 0; trial <= SINGLE_ELEMENTS && input->count > 0; trial++) {
        const int64_t chosen = random_below(input->count);
        double claimed = 0;
        for (int64_t i = 0; i < input->count; i++) {
            original[i] = input->values[i];
            direction[i] = trial < SINGLE_ELEMENTS ? i == chosen : (double)(random_below(5) - 2);
            claimed += direction[i] * gradient->values[i];
        }
        double measured = 0;
        for (int side = -1; side <= 1; side += 2) {
            for (int64_t i = 0; i < input->count; i++)
                input->values[i] = original[i] + side * step * direction[i];
            array_upload(input);
            forward(job);
            array_download(out);
            for (int64_t i = 0; i < out->count; i++)
                measured +=
                    isfinite(out->values[i]) ? side * out->values[i] * upstream->values[i] : 0;
        }
        measured /= 2 * step;
        for (int64_t i = 0; i < input->count; i++)
            input->values[i] = original[i];
        array_upload(input);
        REQUIRE(fabs(measured - claimed) < 1e-4 * (1 + fabs(claimed)),
                "the slope is %.9g, but the gradient says %.9g", measured, claimed);
    }
}
