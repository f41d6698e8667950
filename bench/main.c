#include "bench.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    void (*run)(const settings *s);
} benchmarks[] = {
    {"spmm", bench_spmm},           {"sddmm", bench_sddmm},       {"backward", bench_backward},
    {"forms", bench_forms},         {"segments", bench_segments}, {"graph", bench_graph},
    {"prepare", bench_prepare},     {"tools", bench_tools},       {"matmul", bench_matmul},
    {"attention", bench_attention}, {"heads", bench_heads}};

static int usage(void)
{
    fputs("Usage: edgewise-bench BENCHMARK [--device D] [--graphs NAME,...] [--widths N,...]\n"
          "                      [--dtype f32|f64|f16|bf16] [--order row|random]\n"
          "A graph's name may be that of a family: small, large or shapes.\nBenchmarks:",
          stderr);
    for (size_t i = 0; i < sizeof benchmarks / sizeof *benchmarks; i++)
        fprintf(stderr, " %s", benchmarks[i].name);
    fputs("\n", stderr);
    return 2;
}

static bool parse_widths(char *text, settings *s)
{
    for (s->width_count = 0; *text && s->width_count < MOST_WIDTHS; text += *text == ',') {
        s->widths[s->width_count] = strtoll(text, &text, 10);
        if (s->widths[s->width_count++] <= 0)
            return false;
    }
    return !*text;
}

static bool parse_option(const char *name, char *value, settings *s, ew_context_args *context)
{
    if (strcmp(name, "--device") == 0) {
        context->device = value;
    } else if (strcmp(name, "--graphs") == 0) {
        s->graphs = value;
    } else if (strcmp(name, "--order") == 0) {
        s->shuffled = strcmp(value, "random") == 0;
        return s->shuffled || strcmp(value, "row") == 0;
    } else if (strcmp(name, "--dtype") == 0) {
        for (s->dtype = EW_BF16; s->dtype && strcmp(value, ew_dtype_name(s->dtype)) != 0;)
            s->dtype--;
        return s->dtype != 0;
    } else {
        return strcmp(name, "--widths") == 0 && parse_widths(value, s);
    }
    return true;
}

int main(int argc, char **argv)
{
    settings s = {.width_count = 4, .widths = {16, 64, 128, 256}, .dtype = EW_F32};
    ew_context_args args = EW_CONTEXT_ARGS_INIT;
    args.fallback = EW_FALLBACK_ERROR;
    size_t chosen = sizeof benchmarks / sizeof *benchmarks;
    while (argc % 2 == 0 && chosen > 0 && strcmp(argv[1], benchmarks[chosen - 1].name) != 0)
        chosen--;
    if (argc % 2 != 0 || chosen == 0)
        return usage();
    for (int i = 2; i < argc; i += 2)
        if (!parse_option(argv[i], argv[i + 1], &s, &args))
            return usage();
    must(ew_context_create(&args, &s.context));
    args.device = "cpu";
    must(ew_context_create(&args, &s.host));
    const ew_device_info *device = NULL;
    must(ew_device_describe(ew_context_device(s.context), &device));
    printf("%s, %s, on %s: %s (%s), %d host threads\n", argv[1], ew_dtype_name(s.dtype),
           device->name, device->model, device->target, omp_get_max_threads());
    benchmarks[chosen - 1].run(&s);
    ew_context_free(s.context);
    ew_context_free(s.host);
    return 0;
}
