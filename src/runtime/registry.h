/* The backends and devices of this process. Each is loaded or probed on first need, and kept. */
#ifndef EW_RUNTIME_REGISTRY_H
#define EW_RUNTIME_REGISTRY_H

#include <edgewise/backend.h>

#include <stdatomic.h>

typedef struct device_record {
    const ew_backend *backend;
    ew_device_traits traits;
    ew_device_info info;
    char name[48];
    int fork_depth; /* of the process that loaded the backend */
    atomic_bool warned;
    /* See late.c. The last two are under LOCK_SHARED. */
    atomic_bool may_be_late;
    ew_context *watched;
    ew_fault unreported;
} device_record;

/* The outcome of asking for a device by name. */
typedef struct device_choice {
    device_record *device; /* where tensors live; unusable only if it was asked for by name */
    device_record *gpu;    /* a GPU whose tensors are computed on the host, or NULL */
    const char *fallback;  /* why work meant for a GPU will run on the host, or NULL */
    atomic_bool *warned;   /* whether that has been logged */
    bool is_staged;        /* the named GPU cannot be reached, so `device` is the CPU */
} device_choice;

device_record *registry_cpu(void);

/* Resolves "auto", "cpu", "cuda" or "cuda:1", probing no more devices than it must. `can_stage`
 * is as in ew_context_args. */
ew_status registry_choose(const char *name, bool can_stage, device_choice *choice);

/* A GPU's driver state does not survive fork: the child must not touch a device that it inherited.
 */
bool device_inherited(const device_record *device);

static inline bool device_equal(ew_device a, ew_device b)
{
    return a.type == b.type && (a.index == b.index || a.type == EW_DEVICE_CPU);
}

/* A device's name for a message, whether or not it exists. */
typedef struct device_text {
    char text[64];
} device_text;

device_text device_to_text(ew_device device);

#endif
