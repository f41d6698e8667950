#include "runtime/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_BYTES = 2048 };

static _Thread_local char message[MESSAGE_BYTES];

ew_status error_set(ew_status status, const char *format, ...)
{
    char text[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
    return status;
}

ew_status read_args(const void *given, void *defaults, size_t oldest)
{
    if (!given)
        return error_null("args");
    const size_t size = *(const size_t *)given;
    const size_t known = *(const size_t *)defaults;
    if (size < oldest)
        return FAIL(EW_ERROR_ARGUMENT,
                    "args.size is %zu, not %zu; start from the struct's EW_..._ARGS_INIT", size,
                    known);
    if (size > known)
        return FAIL(EW_ERROR_ARGUMENT,
                    "args.size is %zu, but Edgewise %s knows %zu bytes; start from the struct's "
                    "EW_..._ARGS_INIT, or upgrade the library",
                    size, ew_version(), known);
    memcpy(defaults, given, size);
    return EW_OK;
}

const char *ew_last_error(void)
{
    return message;
}

const char *ew_status_name(ew_status status)
{
    static const char *const names[] = {
        "EW_OK",           "EW_ERROR_ARGUMENT",    "EW_ERROR_INDEX", "EW_ERROR_MEMORY",
        "EW_ERROR_DEVICE", "EW_ERROR_UNSUPPORTED", "EW_ERROR_IO",    "EW_ERROR_FORMAT"};
    return (size_t)status < sizeof names / sizeof *names ? names[status] : "unknown status";
}

const char *ew_version(void)
{
    return EW_VERSION_STRING;
}
