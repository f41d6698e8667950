/* edgewise info */
#include "cli/cli.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct backend_summary {
    const ew_backend_info *info;
    const char *reason; /* why none of its devices is usable, or NULL */
} backend_summary;

static int summarise(int32_t backend, backend_summary *s)
{
    OR_EXIT(NULL, ew_backend_describe(backend, &s->info));
    s->reason = s->info->reason;
    for (int32_t i = 0; i < s->info->device_count && s->reason; i++) {
        const ew_device_info *device = NULL;
        OR_EXIT(NULL, ew_device_describe((ew_device){s->info->device_type, i}, &device));
        s->reason = device->usable ? NULL : device->reason;
    }
    return 0;
}

static void print_verdict(const char *reason)
{
    printf(", \"usable\": %s, \"reason\": ", reason ? "false" : "true");
    print_json_string(reason ? reason : "");
    putchar('}');
}

static void print_backend(const backend_summary *s, bool json)
{
    const char *targets = s->info->targets;
    if (!json) {
        printf("backend %s%s%s: %s\n", s->info->name, *targets ? ", built for " : "", targets,
               s->reason ? s->reason : "usable");
        return;
    }
    fputs("{\"name\": ", stdout);
    print_json_string(s->info->name);
    fputs(", \"targets\": [", stdout);
    while (*targets) {
        const size_t length = strcspn(targets, ",");
        printf("\"%.*s\"%s", (int)length, targets, targets[length] ? ", " : "");
        targets += length + (targets[length] == ',');
    }
    putchar(']');
    print_verdict(s->reason);
}

static void print_device(const ew_device_info *d, bool json)
{
    if (!json) {
        printf("device %s: %s, %s, %.0f GiB%s\n", d->name, d->model, d->target,
               (double)d->memory_bytes / (1 << 30), d->usable ? "" : ", not usable");
        return;
    }
    fputs("{\"name\": ", stdout);
    print_json_string(d->name);
    fputs(", \"model\": ", stdout);
    print_json_string(d->model);
    fputs(", \"target\": ", stdout);
    print_json_string(d->target);
    printf(", \"memory_bytes\": %" PRId64, d->memory_bytes);
    print_verdict(d->usable ? NULL : d->reason);
}

static int print_lists(bool json)
{
    const int32_t count = ew_backend_count();
    backend_summary s;
    fputs(json ? ", \"backends\": [" : "", stdout);
    for (int32_t backend = 0; backend < count; backend++) {
        OR_RETURN(summarise(backend, &s));
        fputs(json && backend ? ", " : "", stdout);
        print_backend(&s, json);
    }
    fputs(json ? "], \"devices\": [" : "", stdout);
    for (int32_t backend = 0; backend < count; backend++) {
        OR_RETURN(summarise(backend, &s));
        for (int32_t i = 0; i < s.info->device_count; i++) {
            const ew_device_info *device = NULL;
            OR_EXIT(NULL, ew_device_describe((ew_device){s.info->device_type, i}, &device));
            fputs(json && backend ? ", " : "", stdout);
            print_device(device, json);
        }
    }
    fputs(json ? "]}\n" : "", stdout);
    return 0;
}

/* The lists come even if no device can be selected, since they say why. */
int command_info(const options *o)
{
    ew_context *context = NULL;
    const int selecting = open_context(NULL, &context);
    if (o->json) {
        printf("{\"version\": \"%s\", \"selected\": ", ew_version());
        if (context)
            print_json_string(ew_context_device_name(context));
        else
            fputs("null", stdout);
    } else {
        printf("edgewise %s\nselected: %s\n", ew_version(),
               context ? ew_context_device_name(context) : "none");
    }
    ew_context_free(context);
    OR_RETURN(print_lists(o->json));
    return selecting;
}
