/* Devices, and the backends that drive them. */
#ifndef EDGEWISE_DEVICE_H
#define EDGEWISE_DEVICE_H

#include <edgewise/base.h>

EW_BEGIN_DECLS

/* The numbers are DLPack's. A backend from elsewhere brings its own. */
enum { EW_DEVICE_CPU = 1, EW_DEVICE_CUDA = 2, EW_DEVICE_HIP = 10 };

typedef struct ew_device {
    int32_t type;
    int32_t index;
} ew_device;

static inline ew_device ew_cpu(void)
{
    const ew_device device = {EW_DEVICE_CPU, 0};
    return device;
}

/* The library owns both descriptions and never frees them. Later releases may append fields. */
typedef struct ew_backend_info {
    const char *name;    /* "cpu", "cuda", "hip" */
    const char *targets; /* what it was compiled for, separated by commas */
    const char *reason;  /* why it offers no device, or "" */
    int32_t device_type;
    int32_t device_count;
} ew_backend_info;

typedef struct ew_device_info {
    const char *name;   /* "cpu", "cuda:0" */
    const char *model;  /* the maker's name for it */
    const char *target; /* its architecture, or the instruction set in use */
    const char *reason; /* why it cannot run this build's kernels and what cures that, or "" */
    int64_t memory_bytes;
    ew_device device;
    bool usable;
} ew_device_info;

/* Backends are numbered from 0, the CPU first. One whose module is absent is listed too. */
EW_API int32_t ew_backend_count(void);

/* Describes a backend, loading its module if need be. Sets up no device. */
EW_API EW_MUST_USE ew_status ew_backend_describe(int32_t backend, const ew_backend_info **info);

/* Describes a device. The first call for a GPU runs a probe kernel on it and waits for that. */
EW_API EW_MUST_USE ew_status ew_device_describe(ew_device device, const ew_device_info **info);

EW_END_DECLS

#endif
