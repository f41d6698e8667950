#include "io/lines.h"

#include "runtime/error.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The buffer holds the start of a line, then room for a chunk as UTF-8, and then the raw chunk. */
enum {
    LINE_BYTES = 1 << 20,
    CHUNK_BYTES = 1 << 17,
    RAW_START = LINE_BYTES + 2 * CHUNK_BYTES,
    END_OF_FILE_MARK = 0x1a
};

/* By a byte-order mark, or by where the zeros of an ASCII character are. NULL for single bytes. */
static const char *wide_encoding(const unsigned char *b, size_t count)
{
    if (count >= 4 && ((!b[0] && !b[1] && b[3]) || (!b[2] && !b[3] && b[0])))
        return b[0] ? "UTF-32LE" : "UTF-32BE";
    if (count >= 2 && (!b[0] != !b[1] || (b[0] >= 0xfe && b[0] + b[1] == 0xfe + 0xff)))
        return b[0] == 0 || b[0] == 0xfe ? "UTF-16BE" : "UTF-16LE";
    return NULL;
}

static ew_status choose_encoding(lines *l)
{
    const char *name = wide_encoding((const unsigned char *)l->buffer + RAW_START, l->raw);
    iconv_t converter = name ? iconv_open("UTF-8", name) : NULL;
    if ((intptr_t)converter == -1)
        return FAIL(EW_ERROR_UNSUPPORTED, "is %s, which iconv cannot read here: %s", name,
                    strerror(errno));
    l->encoding = name;
    l->converter = converter;
    return EW_OK;
}

/* Moves the raw chunk behind the text, but for a character that it cuts. */
static ew_status decode(lines *l)
{
    char *from = l->buffer + RAW_START;
    char *to = l->buffer + l->filled;
    size_t room = RAW_START - l->filled;
    if (!l->encoding) {
        to = mempcpy(to, from, l->raw);
        l->raw = 0;
    } else if (iconv(l->converter, &from, &l->raw, &to, &room) == (size_t)-1 &&
               (errno != EINVAL || l->ended)) {
        return FAIL(EW_ERROR_FORMAT, "the file is no text, or %.6s that is cut short or damaged",
                    l->encoding);
    }
    memmove(l->buffer + RAW_START, from, l->raw);
    l->filled = (size_t)(to - l->buffer);
    return EW_OK;
}

static ew_status refill(lines *l)
{
    memmove(l->buffer, l->buffer + l->next, l->filled - l->next);
    l->filled -= l->next;
    l->next = 0;
    if (l->filled >= LINE_BYTES)
        return FAIL(EW_ERROR_FORMAT, "line %" PRId64 ": the line is longer than 1 MB",
                    l->number + 1);
    const bool is_first = l->number == 0 && l->filled == 0;
    size_t got = 0;
    const ew_status status =
        input_read(l->in, l->buffer + RAW_START + l->raw, CHUNK_BYTES - l->raw, &got);
    if (status != EW_OK)
        return is_first ? status
                        : FAIL(status, "after line %" PRId64 ": %s", l->number, ew_last_error());
    l->raw += got;
    l->ended = l->raw < CHUNK_BYTES;
    TRY(is_first ? choose_encoding(l) : EW_OK);
    TRY(decode(l));
    if (is_first && l->filled >= 3 && memcmp(l->buffer, "\xef\xbb\xbf", 3) == 0)
        l->next = 3;
    if (l->ended && l->filled > l->next && l->buffer[l->filled - 1] == END_OF_FILE_MARK)
        l->filled--;
    return EW_OK;
}

ew_status lines_open(lines *l, const char *path, const ew_read_args *args)
{
    *l = (lines){.buffer = malloc(RAW_START + CHUNK_BYTES)};
    return l->buffer ? input_open(path, args, &l->in) : error_host_memory();
}

void lines_close(lines *l)
{
    if (l->encoding)
        iconv_close(l->converter);
    input_close(l->in);
    free(l->buffer);
}

ew_status lines_next(lines *l)
{
    if (l->repeat) {
        l->repeat = false;
        return EW_OK;
    }
    for (;;) {
        if (l->after_cr && l->next < l->filled) {
            l->next += l->buffer[l->next] == '\n';
            l->after_cr = false;
        }
        const char *begin = l->buffer + l->next;
        const char *limit = l->buffer + l->filled;
        const char *end = begin;
        while (end < limit && *end != '\n' && *end != '\r' && *end != '\0')
            end++;
        if (end == limit && !l->ended) {
            TRY(refill(l));
            continue;
        }
        l->line = begin < limit ? (text){begin, end} : (text){NULL, NULL};
        l->number += begin < limit;
        l->after_cr = end < limit && *end == '\r';
        l->next = (size_t)(end - l->buffer) + (end < limit);
        if (end < limit && *end == '\0')
            return LINE_FAIL(l, "there is a zero byte, so this is no text file");
        return EW_OK;
    }
}

ew_status lines_fail(const lines *l, const char *format, ...)
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    return FAIL(EW_ERROR_FORMAT, "line %" PRId64 ": %s", l->number, message);
}

text text_trim(text t)
{
    for (;;) {
        const ptrdiff_t length = t.end - t.begin;
        if (length > 0 && is_blank(*t.begin))
            t.begin++;
        else if (length > 0 && is_blank(t.end[-1]))
            t.end--;
        else if (length >= 2 && memcmp(t.begin, "\xc2\xa0", 2) == 0)
            t.begin += 2;
        else if (length >= 2 && memcmp(t.end - 2, "\xc2\xa0", 2) == 0)
            t.end -= 2;
        else if (length >= 3 && memcmp(t.begin, "\xef\xbb\xbf", 3) == 0)
            t.begin += 3;
        else
            return t;
    }
}

text text_word(text *rest)
{
    const char *at = rest->begin;
    while (at < rest->end && is_blank(*at))
        at++;
    text word = {at, at};
    while (word.end < rest->end && !is_blank(*word.end))
        word.end++;
    rest->begin = word.end;
    return word;
}

bool text_starts(text t, const char *lower)
{
    for (; *lower; lower++, t.begin++)
        if (text_empty(t) || lower_case(*t.begin) != *lower)
            return false;
    return true;
}

bool text_equals(text t, const char *lower)
{
    return (size_t)(t.end - t.begin) == strlen(lower) && text_starts(t, lower);
}

excerpt text_excerpt(text t)
{
    excerpt e = {""};
    size_t used = 0;
    for (; t.begin < t.end && used < sizeof e.text - 4; t.begin++)
        e.text[used++] = (char)(*t.begin == '\t'                     ? ' '
                                : *t.begin >= ' ' && *t.begin <= '~' ? *t.begin
                                                                     : '?');
    if (t.begin < t.end)
        memcpy(e.text + used, "...", 3);
    return e;
}
