#include "runtime/log.h"

#include "runtime/lock.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

enum { LEVEL_UNREAD = -1 };

static const char *const level_names[] = {"off", "warning", "info", "debug"};
static atomic_int current_level = LEVEL_UNREAD;
static ew_log_callback current_callback;
static void *current_user;

static void deliver(ew_log_level level, const char *message)
{
    lock(LOCK_SHARED);
    const ew_log_callback callback = current_callback;
    void *user = current_user;
    unlock(LOCK_SHARED);
    if (callback)
        callback(user, level, message);
    else
        fprintf(stderr, "edgewise: %s: %s\n", level_names[level], message);
}

static void read_environment(void)
{
    const char *text = getenv("EDGEWISE_LOG");
    int level = text && *text ? LEVEL_UNREAD : EW_LOG_WARNING;
    for (int i = EW_LOG_OFF; text && i <= EW_LOG_DEBUG; i++)
        if (strcasecmp(text, level_names[i]) == 0)
            level = i;
    int expected = LEVEL_UNREAD;
    const int chosen = level == LEVEL_UNREAD ? EW_LOG_WARNING : level;
    if (atomic_compare_exchange_strong(&current_level, &expected, chosen) && level == LEVEL_UNREAD)
        deliver(EW_LOG_WARNING, "EDGEWISE_LOG is ignored; use off, warning, info or debug");
}

bool log_enabled(ew_log_level level)
{
    if (atomic_load(&current_level) == LEVEL_UNREAD)
        read_environment();
    return (int)level <= atomic_load(&current_level);
}

void log_message(ew_log_level level, const char *format, ...)
{
    if (!log_enabled(level))
        return;
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    deliver(level, message);
}

void ew_set_log_callback(ew_log_callback callback, void *user)
{
    lock(LOCK_SHARED);
    current_callback = callback;
    current_user = user;
    unlock(LOCK_SHARED);
}

void ew_set_log_level(ew_log_level level)
{
    atomic_store(&current_level, (int)level < 0 ? EW_LOG_OFF : (int)level);
}
