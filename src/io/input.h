/* The bytes of a file, with gzip undone. */
#ifndef EW_IO_INPUT_H
#define EW_IO_INPUT_H

#include <edgewise/io.h>

typedef struct input input;

/* `args` supplies the progress callback, and may be NULL. */
ew_status input_open(const char *path, const ew_read_args *args, input **in);
void input_close(input *in);

/* Reads `wanted` bytes, or fewer at the end of the file. */
ew_status input_read(input *in, void *buffer, size_t wanted, size_t *got);

/* After a first read: no more bytes than this can come out of the file in all. INT64_MAX for a
 * pipe. */
int64_t input_capacity(const input *in);

/* Fails if the host lacks `bytes` of memory for `what`. */
ew_status require_host_memory(double bytes, const char *what);

#endif
