/* The thread's error message. */
#ifndef EW_RUNTIME_ERROR_H
#define EW_RUNTIME_ERROR_H

#include <edgewise/base.h>

/* Returns from the caller with the status of `expression`, unless that is EW_OK. */
#define TRY(expression)                       \
    do {                                      \
        const ew_status tried = (expression); \
        if (tried != EW_OK)                   \
            return tried;                     \
    } while (0)

/* Sets the message and returns `status`. An argument may be ew_last_error(). */
ew_status error_set(ew_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* As error_set, in a form that lets analysers see which status comes back. */
#define FAIL(status, ...) (error_set(status, __VA_ARGS__), (status))

/* Puts "prefix: " before the message of a failed status, and returns the status. */
static inline ew_status error_prefix(ew_status status, const char *prefix)
{
    return status == EW_OK ? EW_OK : FAIL(status, "%s: %s", prefix, ew_last_error());
}

static inline ew_status error_null(const char *name)
{
    return FAIL(EW_ERROR_ARGUMENT, "%s is NULL", name);
}

static inline ew_status error_host_memory(void)
{
    return FAIL(EW_ERROR_MEMORY, "out of host memory");
}

/* Copies a caller's argument struct over `defaults`, whose first field is its size. Fields that the
 * caller's version of the header lacked keep their defaults. `oldest` is the first version's size.
 */
ew_status read_args(const void *given, void *defaults, size_t oldest);

/* The size that a struct had when `field` was its last. */
#define SIZE_THROUGH(type, field) (offsetof(type, field) + sizeof(__typeof__(((type *)0)->field)))

#endif
