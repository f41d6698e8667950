/* Statuses, error messages and the version. */
#ifndef EDGEWISE_BASE_H
#define EDGEWISE_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EW_API __attribute__((visibility("default")))
#define EW_MUST_USE __attribute__((warn_unused_result))

#ifdef __cplusplus
#define EW_BEGIN_DECLS extern "C" {
#define EW_END_DECLS }
#else
#define EW_BEGIN_DECLS
#define EW_END_DECLS
#endif

EW_BEGIN_DECLS

typedef enum ew_status {
    EW_OK = 0,
    EW_ERROR_ARGUMENT = 1,    /* a wrong shape, dtype, device, pointer or option */
    EW_ERROR_INDEX = 2,       /* an index or offset out of range */
    EW_ERROR_MEMORY = 3,      /* an allocation failed */
    EW_ERROR_DEVICE = 4,      /* no such device, a forbidden fallback, or a driver error */
    EW_ERROR_UNSUPPORTED = 5, /* a valid request that this build or this state cannot serve */
    EW_ERROR_IO = 6,          /* a file could not be opened, read or written */
    EW_ERROR_FORMAT = 7       /* a file's content is malformed or ambiguous */
} ew_status;

/* The message of this thread's latest failed call, or "". Valid until the thread's next failure. */
EW_API const char *ew_last_error(void);

/* The status as spelled above, such as "EW_ERROR_INDEX". */
EW_API const char *ew_status_name(ew_status status);

/* The loaded library's version, such as "0.2.0". */
EW_API const char *ew_version(void);

EW_END_DECLS

#endif
