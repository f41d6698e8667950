/* Logging from inside the library. No lock may be held, because the callback may call back. */
#ifndef EW_RUNTIME_LOG_H
#define EW_RUNTIME_LOG_H

#include <edgewise/log.h>

bool log_enabled(ew_log_level level);
void log_message(ew_log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
