#include "io/input.h"

#include "runtime/error.h"

#include <edgewise/backend.h>

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#if EW_HAVE_ZLIB
#include <zlib.h>
#endif

enum {
    BUFFER_BYTES = 1 << 17,
    DEFLATE_BEST_RATIO = 1032,
};

struct input {
    int file;
    int64_t size; /* 0 if it is no regular file */
    int64_t done;
    ew_read_args args;
    bool gzipped;
    unsigned char *next; /* the unread part of `buffer` */
    size_t left;
#if EW_HAVE_ZLIB
    z_stream inflater;
    bool inside_member;
#endif
    unsigned char buffer[BUFFER_BYTES];
};

/* Refills an empty buffer, which stays empty at the end of the file. */
static ew_status refill(input *in)
{
    if (in->left > 0)
        return EW_OK;
    in->next = in->buffer;
    while (in->left < sizeof in->buffer) {
        const ssize_t got = read(in->file, in->buffer + in->left, sizeof in->buffer - in->left);
        if (got < 0 && errno != EINTR)
            return FAIL(EW_ERROR_IO, "cannot be read: %s", strerror(errno));
        if (got == 0)
            break;
        in->left += got > 0 ? (size_t)got : 0;
    }
    in->done += (int64_t)in->left;
    if (in->args.progress)
        in->args.progress(in->args.user, in->done, in->size);
    return EW_OK;
}

#if EW_HAVE_ZLIB
static ew_status start_gzip(input *in)
{
    return inflateInit2(&in->inflater, 16 + MAX_WBITS) == Z_OK ? EW_OK : error_host_memory();
}

/* A gzip file is a sequence of members, perhaps followed by zeros. */
static ew_status take_gzip(input *in, unsigned char *buffer, size_t wanted, size_t *got)
{
    z_stream *z = &in->inflater;
    z->next_out = buffer;
    z->avail_out = wanted < 1U << 30 ? (unsigned)wanted : 1U << 30;
    while (z->next_out == buffer) {
        TRY(refill(in));
        if (in->left == 0 && !in->inside_member)
            break;
        if (!in->inside_member && *in->next == 0) {
            in->next++;
            in->left--;
            continue;
        }
        z->next_in = in->next;
        z->avail_in = (unsigned)in->left;
        const int result = inflate(z, Z_NO_FLUSH);
        in->next = z->next_in;
        in->left = z->avail_in;
        in->inside_member = result != Z_STREAM_END;
        if (result == Z_STREAM_END)
            inflateReset(z);
        else if (result == Z_MEM_ERROR)
            return error_host_memory();
        else if (result == Z_BUF_ERROR)
            return FAIL(EW_ERROR_FORMAT, "the gzip data is cut short");
        else if (result != Z_OK)
            return FAIL(EW_ERROR_FORMAT, "the gzip data is damaged: %s", z->msg ? z->msg : "");
    }
    *got = (size_t)(z->next_out - buffer);
    return EW_OK;
}
#else
static ew_status start_gzip(input *in)
{
    (void)in;
    return FAIL(
        EW_ERROR_UNSUPPORTED,
        "is gzipped, but this build has no zlib; gunzip it, or rebuild with -Dzlib=enabled");
}
#endif

static ew_status take(input *in, unsigned char *buffer, size_t wanted, size_t *got)
{
#if EW_HAVE_ZLIB
    if (in->gzipped)
        return take_gzip(in, buffer, wanted, got);
#endif
    TRY(refill(in));
    *got = wanted < in->left ? wanted : in->left;
    memcpy(buffer, in->next, *got);
    in->next += *got;
    in->left -= *got;
    return EW_OK;
}

static bool starts_with(const input *in, const char *magic)
{
    return in->left >= strlen(magic) && memcmp(in->next, magic, strlen(magic)) == 0;
}

static ew_status start(input *in, const char *path)
{
    static const char *const archives[][2] = {{"PK\3\4", "zip archive, .npz or spreadsheet"},
                                              {"BZh91AY", "bzip2 file"},
                                              {"\3757zXZ", "xz file"},
                                              {"\x28\xb5\x2f\xfd", "zstd file"}};
    in->file = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (in->file < 0 || fstat(in->file, &status) != 0)
        return FAIL(EW_ERROR_IO, "cannot be opened: %s", strerror(errno));
    in->size = S_ISREG(status.st_mode) ? status.st_size : 0;
    TRY(refill(in));
    for (size_t i = 0; i < sizeof archives / sizeof *archives; i++)
        if (starts_with(in, archives[i][0]))
            return FAIL(EW_ERROR_FORMAT,
                        "is a %s; unpack or export it first (gzip is read as it is)",
                        archives[i][1]);
    if (!starts_with(in, "\x1f\x8b"))
        return EW_OK;
    TRY(start_gzip(in));
    in->gzipped = true;
    return EW_OK;
}

ew_status input_open(const char *path, const ew_read_args *args, input **in)
{
    *in = calloc(1, sizeof **in);
    if (!*in)
        return error_host_memory();
    if (args)
        (*in)->args = *args;
    const ew_status status = start(*in, path);
    if (status != EW_OK) {
        input_close(*in);
        *in = NULL;
    }
    return status;
}

void input_close(input *in)
{
    if (!in)
        return;
#if EW_HAVE_ZLIB
    if (in->gzipped)
        inflateEnd(&in->inflater);
#endif
    if (in->file >= 0)
        close(in->file);
    free(in);
}

ew_status input_read(input *in, void *buffer, size_t wanted, size_t *got)
{
    size_t step = 1;
    for (*got = 0; *got < wanted && step > 0; *got += step)
        TRY(take(in, (unsigned char *)buffer + *got, wanted - *got, &step));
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
