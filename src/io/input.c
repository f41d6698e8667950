#include "io/input.h"

#include "runtime/error.h"

#include <edgewise/backend.h>

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#if EW_HAVE_ZLIB
#include <zlib.h>
#endif

enum { STEP_BYTES = 1 << 17, DEFLATE_BEST_RATIO = 1032 };

struct input {
    int file;
    int64_t size; /* 0 if it is no regular file */
    int64_t taken;
    ew_read_args args;
    void *stream; /* it owns `file` */
    bool gzipped;
};

#if EW_HAVE_ZLIB
static bool start(input *in)
{
    in->stream = gzdopen(in->file, "r");
    return in->stream && gzbuffer(in->stream, STEP_BYTES) == 0;
}

static void stop(input *in)
{
    gzclose(in->stream);
}

static int64_t bytes_done(const input *in)
{
    return in->gzipped && in->size ? gzoffset(in->stream) : in->taken;
}

/* zlib would drop what follows the last member, whose own last four bytes give its size. */
static bool has_more(const input *in, int64_t total)
{
    uint32_t last = 0;
    return pread(in->file, &last, sizeof last, in->size - 4) == sizeof last && last > total;
}

static ew_status take(input *in, void *buffer, size_t wanted, size_t *got)
{
    const int count = gzread(in->stream, buffer, (unsigned)wanted);
    int code = Z_OK;
    const char *message = gzerror(in->stream, &code);
    if (code == Z_MEM_ERROR)
        return error_host_memory();
    if (code == Z_ERRNO)
        return FAIL(EW_ERROR_IO, "cannot be read%s", strrchr(message, ':'));
    if (code == Z_BUF_ERROR)
        return FAIL(EW_ERROR_FORMAT, "the gzip data is cut short");
    if (count < 0)
        return FAIL(EW_ERROR_FORMAT, "the gzip data is damaged%s", strrchr(message, ':'));
    *got = (size_t)count;
    in->gzipped = !gzdirect(in->stream);
    if (in->gzipped && *got < wanted && has_more(in, in->taken + count))
        return FAIL(EW_ERROR_FORMAT, "the gzip data is damaged: other data follows it");
    return EW_OK;
}
#else
static bool start(input *in)
{
    in->stream = fdopen(in->file, "r");
    return in->stream;
}

static void stop(input *in)
{
    fclose(in->stream);
}

static int64_t bytes_done(const input *in)
{
    return in->taken;
}

static ew_status take(input *in, void *buffer, size_t wanted, size_t *got)
{
    *got = fread(buffer, 1, wanted, in->stream);
    if (ferror(in->stream))
        return FAIL(EW_ERROR_IO, "cannot be read: %s", strerror(errno));
    if (in->taken == 0 && *got >= 2 && memcmp(buffer, "\x1f\x8b", 2) == 0)
        return FAIL(
            EW_ERROR_UNSUPPORTED,
            "is gzipped, but this build has no zlib; gunzip it, or rebuild with -Dzlib=enabled");
    return EW_OK;
}
#endif

static ew_status refuse_archives(const void *bytes, size_t count)
{
    static const char *const archives[][2] = {{"PK\3\4", "zip archive, .npz or spreadsheet"},
                                              {"BZh91AY", "bzip2 file"},
                                              {"\3757zXZ", "xz file"},
                                              {"\x28\xb5\x2f\xfd", "zstd file"}};
    for (size_t i = 0; i < sizeof archives / sizeof *archives; i++)
        if (count >= strlen(archives[i][0]) &&
            memcmp(bytes, archives[i][0], strlen(archives[i][0])) == 0)
            return FAIL(EW_ERROR_FORMAT,
                        "is a %s; unpack or export it first (gzip is read as it is)",
                        archives[i][1]);
    return EW_OK;
}

static ew_status open_file(input *in, const char *path)
{
    in->file = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (in->file < 0 || fstat(in->file, &status) != 0)
        return FAIL(EW_ERROR_IO, "cannot be opened: %s", strerror(errno));
    in->size = S_ISREG(status.st_mode) ? status.st_size : 0;
    return start(in) ? EW_OK : error_host_memory();
}

ew_status input_open(const char *path, const ew_read_args *args, input **in)
{
    *in = calloc(1, sizeof **in);
    if (!*in)
        return error_host_memory();
    if (args)
        (*in)->args = *args;
    const ew_status status = open_file(*in, path);
    if (status != EW_OK) {
        input_close(*in);
        *in = NULL;
    }
    return status;
}

void input_close(input *in)
{
    if (in && in->stream)
        stop(in);
    else if (in && in->file >= 0)
        close(in->file);
    free(in);
}

ew_status input_read(input *in, void *buffer, size_t wanted, size_t *got)
{
    size_t step = 1;
    for (*got = 0; *got < wanted && step > 0; *got += step) {
        const size_t left = wanted - *got;
        TRY(take(in, (char *)buffer + *got, left < STEP_BYTES ? left : STEP_BYTES, &step));
        TRY(in->taken == 0 ? refuse_archives(buffer, step) : EW_OK);
        in->taken += (int64_t)step;
        if (in->args.progress)
            in->args.progress(in->args.user, bytes_done(in), in->size);
    }
    return EW_OK;
}

int64_t input_capacity(const input *in)
{
    if (in->size == 0 || in->size > INT64_MAX / DEFLATE_BEST_RATIO)
        return INT64_MAX;
    return in->gzipped ? in->size * DEFLATE_BEST_RATIO : in->size;
}

ew_status require_host_memory(double bytes, const char *what)
{
    if (bytes < 1 << 26)
        return EW_OK;
    const double available = (double)ew_backend_table()->device->available();
    if (bytes <= available)
        return EW_OK;
    return FAIL(EW_ERROR_MEMORY, "%s would take %.0f MB of memory, but %.0f MB are available", what,
                bytes / 1e6, available / 1e6);
}
