#include "io/output.h"

#include "runtime/error.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static ew_status failure(int error)
{
    return FAIL(EW_ERROR_IO, "cannot be written: %s", strerror(error));
}

/* Closes the file, and returns 0 or the first errno. */
static int finish(FILE *file, bool written, bool durable)
{
    const int error =
        written && fflush(file) == 0 && (!durable || fsync(fileno(file)) == 0) ? 0 : errno;
    return fclose(file) != 0 && !error ? errno : error;
}

static FILE *open_temporary(const char *target, char *name, size_t size)
{
    static atomic_uint serial;
    const char *slash = strrchr(target, '/');
    FILE *file = NULL;
    do {
        snprintf(name, size, "%.*s.edgewise-%ld-%u.tmp", slash ? (int)(slash + 1 - target) : 0,
                 target, (long)getpid(), atomic_fetch_add(&serial, 1));
        file = fopen(name, "wbxe");
    } while (!file && errno == EEXIST);
    return file;
}

ew_status write_whole_file(const char *path, bool (*write)(FILE *file, const void *content),
                           const void *content)
{
    struct stat old;
    const bool exists = stat(path, &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) {
        FILE *file = fopen(path, "wbe");
        const int error = file ? finish(file, write(file, content), false) : errno;
        return error ? failure(error) : EW_OK;
    }
    /* An existing file keeps its permissions, and a link to it stays a link. */
    char resolved[PATH_MAX];
    if (exists && (access(path, W_OK) != 0 || !realpath(path, resolved)))
        return failure(errno);
    const char *target = exists ? resolved : path;
    if (strlen(target) >= PATH_MAX)
        return failure(ENAMETOOLONG);
    char temporary[PATH_MAX + 64];
    FILE *file = open_temporary(target, temporary, sizeof temporary);
    if (!file)
        return failure(errno);
    if (exists)
        fchmod(fileno(file), old.st_mode & 0777);
    int error = finish(file, write(file, content), true);
    if (!error && rename(temporary, target) != 0)
        error = errno;
    if (!error)
        return EW_OK;
    unlink(temporary);
    return failure(error);
}
