#include "runtime/registry.h"

#include "runtime/cards.h"
#include "runtime/error.h"
#include "runtime/lock.h"
#include "runtime/log.h"
#include "runtime/module.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_BACKENDS = 16, MAX_DEVICES = 64, NAME_BYTES = 32, BUILT_IN_NAMES = 3 };

typedef struct backend_record {
    char name[NAME_BYTES];
    char reason[EW_REASON_BYTES];
    const ew_backend *table;
    ew_backend_info info;
    device_record *devices[MAX_DEVICES];
    int fork_depth;
    bool loaded;
    bool broken;
    atomic_bool warned;
} backend_record;

static backend_record backends[MAX_BACKENDS] = {
    {.name = "cpu", .info.device_type = EW_DEVICE_CPU},
    {.name = "cuda", .info.device_type = EW_DEVICE_CUDA},
    {.name = "hip", .info.device_type = EW_DEVICE_HIP},
};
static int32_t backend_count = BUILT_IN_NAMES;
static bool listed;

static void add_backend(const char *name)
{
    for (int32_t i = 0; i < backend_count; i++)
        if (strcmp(backends[i].name, name) == 0)
            return;
    if (backend_count < MAX_BACKENDS && strlen(name) < NAME_BYTES)
        memcpy(backends[backend_count++].name, name, strlen(name) + 1);
}

int32_t ew_backend_count(void)
{
    lock(LOCK_REGISTRY);
    if (!listed)
        module_list(add_backend);
    listed = true;
    const int32_t count = backend_count;
    unlock(LOCK_REGISTRY);
    return count;
}

static void load(backend_record *b)
{
    b->loaded = true;
    b->fork_depth = fork_depth();
    b->info.name = b->name;
    b->info.reason = b->reason;
    b->info.targets = "";
    b->table = b == backends ? ew_backend_table() : module_load(b->name, b->reason, &b->broken);
    if (b->table) {
        const int32_t count = b->table->device->count(b->reason, &b->broken);
        b->info.targets = b->table->targets;
        b->info.device_type = b->table->device_type;
        b->info.device_count = count < MAX_DEVICES ? count : MAX_DEVICES;
    }
    const char *maker = b->info.device_count || b->broken ? NULL : card_maker(b->info.device_type);
    if (maker) {
        char cause[EW_REASON_BYTES];
        memcpy(cause, b->reason, sizeof cause);
        snprintf(b->reason, sizeof b->reason, "an %.8s card is present, but %.470s", maker, cause);
        b->broken = true;
    }
}

static backend_record *loaded_backend(int32_t index)
{
    backend_record *b = &backends[index];
    lock(LOCK_REGISTRY);
    const bool fresh = !b->loaded;
    if (fresh)
        load(b);
    if (index > 0 && b->info.device_count > 0 && b->fork_depth != fork_depth()) {
        b->info.device_count = 0;
        b->broken = true;
        snprintf(b->reason, sizeof b->reason,
                 "the GPU driver was started before this process was forked; fork earlier, or "
                 "start the process afresh");
    }
    unlock(LOCK_REGISTRY);
    if (fresh && index > 0)
        log_message(EW_LOG_INFO, "backend %s: %d device(s)%s%s", b->name, b->info.device_count,
                    b->reason[0] ? ": " : "", b->reason);
    return b;
}

static void probe(const backend_record *b, int32_t index, device_record *d)
{
    d->backend = b->table;
    d->fork_depth = b->fork_depth;
    if (b == backends)
        snprintf(d->name, sizeof d->name, "%.32s", b->name);
    else
        snprintf(d->name, sizeof d->name, "%.32s:%d", b->name, index);
    b->table->device->probe(index, &d->traits);
    /* The CPU is always usable: a reason from it is a remark about its settings. */
    const bool usable = b == backends || !d->traits.reason[0];
    d->info = (ew_device_info){.name = d->name,
                               .model = d->traits.model,
                               .target = d->traits.target,
                               .reason = usable ? "" : d->traits.reason,
                               .memory_bytes = d->traits.memory_bytes,
                               .device = {b->info.device_type, index},
                               .usable = usable};
}

device_record *registry_cpu(void)
{
    static device_record cpu;
    const backend_record *b = loaded_backend(0);
    lock(LOCK_REGISTRY);
    const bool fresh = !cpu.backend;
    if (fresh)
        probe(b, 0, &cpu);
    unlock(LOCK_REGISTRY);
    if (fresh && cpu.traits.reason[0])
        log_message(EW_LOG_WARNING, "%s", cpu.traits.reason);
    return &cpu;
}

static ew_status probed_device(backend_record *b, int64_t index, device_record **device)
{
    if (b->info.device_count == 0)
        return FAIL(EW_ERROR_DEVICE, "there is no %s device: %s", b->name, b->reason);
    if (index < 0 || index >= b->info.device_count)
        return FAIL(EW_ERROR_DEVICE, "there is no %s:%lld; %s has %d device(s), counted from 0",
                    b->name, (long long)index, b->name, b->info.device_count);
    if (b == backends) {
        *device = registry_cpu();
        return EW_OK;
    }
    lock(LOCK_REGISTRY);
    const bool fresh = !b->devices[index];
    device_record *d = fresh ? calloc(1, sizeof *d) : b->devices[index];
    if (fresh && d)
        probe(b, (int32_t)index, d);
    b->devices[index] = d;
    unlock(LOCK_REGISTRY);
    if (!d)
        return error_host_memory();
    if (fresh)
        log_message(EW_LOG_INFO, "device %s (%s): %s", d->name, d->traits.model,
                    d->info.usable ? "usable" : d->traits.reason);
    *device = d;
    return EW_OK;
}

static void fall_back_from(device_record *gpu, device_choice *choice)
{
    choice->gpu = gpu->traits.reachable ? gpu : NULL;
    choice->fallback = gpu->traits.reason;
    choice->warned = &gpu->warned;
}

static ew_status choose_best(device_choice *choice)
{
    const int32_t count = ew_backend_count();
    for (int32_t i = 1; i < count; i++) {
        backend_record *b = loaded_backend(i);
        if (b->broken && !choice->fallback)
            *choice = (device_choice){.fallback = b->reason, .warned = &b->warned};
        for (int32_t index = 0; index < b->info.device_count; index++) {
            device_record *gpu = NULL;
            TRY(probed_device(b, index, &gpu));
            if (gpu->info.usable) {
                *choice = (device_choice){.device = gpu};
                return EW_OK;
            }
            if (!choice->gpu)
                fall_back_from(gpu, choice);
        }
    }
    choice->device = registry_cpu();
    return EW_OK;
}

static ew_status choose_named(const char *name, bool can_stage, device_choice *choice)
{
    const size_t length = strcspn(name, ":");
    char *end = NULL;
    const long long index = name[length] ? strtoll(name + length + 1, &end, 10) : 0;
    const bool well_formed = !end || (isdigit((unsigned char)name[length + 1]) && !*end);
    const int32_t count = well_formed ? ew_backend_count() : 0;
    for (int32_t i = 0; i < count; i++) {
        if (strlen(backends[i].name) != length || strncmp(backends[i].name, name, length) != 0)
            continue;
        backend_record *b = loaded_backend(i);
        if (can_stage && b->info.device_count == 0) {
            *choice = (device_choice){registry_cpu(), NULL, b->reason, &b->warned, true};
            return EW_OK;
        }
        TRY(probed_device(b, index, &choice->device));
        if (choice->device->info.usable)
            return EW_OK;
        fall_back_from(choice->device, choice);
        choice->is_staged = !choice->gpu;
        choice->device = choice->gpu ? choice->gpu : registry_cpu();
        return choice->gpu || can_stage ? EW_OK : FAIL(EW_ERROR_DEVICE, "%s", choice->fallback);
    }
    return FAIL(EW_ERROR_ARGUMENT,
                "'%s' is no device name; use auto, cpu, cuda, cuda:N, hip or hip:N", name);
}

ew_status registry_choose(const char *name, bool can_stage, device_choice *choice)
{
    *choice = (device_choice){0};
    if (name && strcmp(name, "auto") != 0)
        return choose_named(name, can_stage, choice);
    const char *preset = getenv("EDGEWISE_DEVICE");
    if (preset && *preset && strcmp(preset, "auto") != 0)
        return error_prefix(choose_named(preset, can_stage, choice), "EDGEWISE_DEVICE");
    return choose_best(choice);
}

bool device_inherited(const device_record *device)
{
    return device->backend->stream && device->fork_depth != fork_depth();
}

/* The backend of a device type, or -1. Only a type without a fixed name makes modules load. */
static int32_t backend_of_type(int32_t type)
{
    static const int32_t fixed[BUILT_IN_NAMES] = {EW_DEVICE_CPU, EW_DEVICE_CUDA, EW_DEVICE_HIP};
    for (int32_t i = 0; i < BUILT_IN_NAMES; i++)
        if (fixed[i] == type)
            return i;
    const int32_t count = ew_backend_count();
    for (int32_t i = BUILT_IN_NAMES; i < count; i++)
        if (loaded_backend(i)->table && backends[i].info.device_type == type)
            return i;
    return -1;
}

device_text device_to_text(ew_device device)
{
    device_text name = {"cpu"};
    const int32_t backend = backend_of_type(device.type);
    if (backend < 0)
        snprintf(name.text, sizeof name.text, "a device of unknown type %d", device.type);
    else if (backend > 0)
        snprintf(name.text, sizeof name.text, "%.32s:%d", backends[backend].name, device.index);
    return name;
}

ew_status ew_backend_describe(int32_t backend, const ew_backend_info **info)
{
    if (!info)
        return error_prefix(error_null("info"), "backend_describe");
    const int32_t count = ew_backend_count();
    if (backend < 0 || backend >= count)
        return FAIL(EW_ERROR_ARGUMENT, "backend_describe: backend is %d, but there are %d", backend,
                    count);
    *info = &loaded_backend(backend)->info;
    return EW_OK;
}

ew_status ew_device_describe(ew_device device, const ew_device_info **info)
{
    if (!info)
        return error_prefix(error_null("info"), "device_describe");
    const int32_t backend = backend_of_type(device.type);
    if (backend < 0)
        return FAIL(EW_ERROR_DEVICE, "device_describe: no backend has device type %d", device.type);
    device_record *record = NULL;
    TRY(error_prefix(probed_device(loaded_backend(backend), device.index, &record),
                     "device_describe"));
    *info = &record->info;
    return EW_OK;
}
