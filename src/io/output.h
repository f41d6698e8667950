/* Writing a file so that it appears whole or not at all. */
#ifndef EW_IO_OUTPUT_H
#define EW_IO_OUTPUT_H

#include <edgewise/base.h>

#include <stdio.h>

/* `write` fills a temporary file beside `path`, which then takes its place; it returns false, with
 * errno set, when a write fails. A pipe or a device is written directly. */
ew_status write_whole_file(const char *path, bool (*write)(FILE *file, const void *content),
                           const void *content);

#endif
