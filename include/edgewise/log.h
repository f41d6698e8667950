/* Log messages. By default warnings go to standard error; EDGEWISE_LOG sets another level. */
#ifndef EDGEWISE_LOG_H
#define EDGEWISE_LOG_H

#include <edgewise/base.h>

EW_BEGIN_DECLS

typedef enum ew_log_level {
    EW_LOG_OFF = 0,
    EW_LOG_WARNING = 1, /* fallbacks and ignored settings */
    EW_LOG_INFO = 2,    /* modules loaded and devices probed */
    EW_LOG_DEBUG = 3    /* the kernel chosen for each call */
} ew_log_level;

/* Called on the thread that logs, possibly on several at once. */
typedef void (*ew_log_callback)(void *user, ew_log_level level, const char *message);

/* Sends messages to `callback`; NULL restores standard error. */
EW_API void ew_set_log_callback(ew_log_callback callback, void *user);

/* Drops messages above `level`, whatever EDGEWISE_LOG says. */
EW_API void ew_set_log_level(ew_log_level level);

EW_END_DECLS

#endif
