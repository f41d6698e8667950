#include "cli/cli.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

const char *const reduce_names[4] = {"sum", "mean", "max", "min"};

int complain(int exit_status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("edgewise: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs(exit_status == EXIT_BAD_USAGE ? "\nTry 'edgewise --help'.\n" : "\n", stderr);
    va_end(arguments);
    return exit_status;
}

int library_failure(const char *subject)
{
    complain(EXIT_BAD_INPUT, "%s%s%s", subject ? subject : "", subject ? ": " : "",
             ew_last_error());
    return EXIT_BAD_INPUT;
}

int open_context(const char *device, ew_context **context)
{
    ew_context_args args = EW_CONTEXT_ARGS_INIT;
    args.device = device;
    const ew_status status = ew_context_create(&args, context);
    if (status == EW_OK)
        return 0;
    return complain(status == EW_ERROR_ARGUMENT ? EXIT_BAD_USAGE : EXIT_BAD_INPUT, "%s",
                    ew_last_error());
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

typedef struct progress {
    const char *file;
    double due;
    bool shown;
} progress;

static void show_progress(void *user, int64_t done, int64_t total)
{
    progress *p = user;
    if (seconds_now() < p->due)
        return;
    p->due = seconds_now() + 0.1;
    p->shown = true;
    if (total > 0)
        fprintf(stderr, "\rreading %s: %3.0f%%", p->file, 100.0 * (double)done / (double)total);
    else
        fprintf(stderr, "\rreading %s: %.0f MB", p->file, (double)done / 1e6);
}

int read_edges(const options *o, ew_edges **edges)
{
    progress p = {o->file, seconds_now() + 0.3, false};
    ew_read_args args = EW_READ_ARGS_INIT;
    args.num_nodes = o->nodes;
    args.columns = o->columns;
    args.first_id = o->first_id;
    args.progress = isatty(STDERR_FILENO) ? show_progress : NULL;
    args.user = &p;
    const ew_status status = ew_edges_read(o->file, &args, edges);
    if (p.shown)
        fputs("\r\033[K", stderr);
    return status == EW_OK ? 0 : library_failure(NULL);
}

int require_memory(ew_context *context, const char *file, double bytes)
{
    int64_t available = 0;
    OR_EXIT(file, ew_available_memory(context, &available));
    if (bytes <= (double)available)
        return 0;
    return complain(EXIT_BAD_INPUT,
                    "%s: this needs about %.0f MB of memory on %s, but %.0f MB are available", file,
                    bytes / 1e6, ew_context_device_name(context), (double)available / 1e6);
}

void print_json_string(const char *text)
{
    putchar('"');
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c == '"' || *c == '\\')
            printf("\\u%04x", *c);
        else
            putchar(*c);
    }
    putchar('"');
}
