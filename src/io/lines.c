#include "io/lines.h"

#include "runtime/error.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BUFFER_BYTES = 1 << 20, END_OF_FILE_MARK = 0x1a };

/* Keeps the ASCII of wide units, since nothing else means anything in these formats. */
static size_t narrow_units(const lines *l, char *bytes, size_t count)
{
    const size_t unit = (size_t)l->unit;
    for (size_t i = 0; i < count / unit; i++) {
        uint32_t code = 0;
        for (size_t k = 0; k < unit; k++)
            code = code << 8 | (unsigned char)bytes[i * unit + (l->big_endian ? k : unit - 1 - k)];
        const bool is_space = code == 0xa0 || code == 0xfeff;
        bytes[i] = (char)(code < 0x80 ? code : is_space ? ' ' : code == 0x2212 ? '-' : '?');
    }
    return count / unit;
}

/* By a byte-order mark or, without one, by where the zeros of an ASCII character are. */
static void detect_encoding(lines *l, size_t count)
{
    const unsigned char *b = (const unsigned char *)l->buffer;
    l->unit = 1;
    if (count >= 4 && ((!b[0] && !b[1] && b[3]) || (!b[2] && !b[3] && b[0])))
        l->unit = 4;
    else if (count >= 2 && (!b[0] != !b[1] || (b[0] >= 0xfe && b[0] + b[1] == 0xfe + 0xff)))
        l->unit = 2;
    l->big_endian = l->unit > 1 && (b[0] == 0 || b[0] == 0xfe);
    if (l->unit > 1 && (b[0] >= 0xfe || b[l->unit - 1] >= 0xfe))
        l->next = 1;
    else if (count >= 3 && memcmp(b, "\xef\xbb\xbf", 3) == 0)
        l->next = 3;
}

static ew_status refill(lines *l)
{
    memmove(l->buffer, l->buffer + l->next, l->filled - l->next);
    l->filled -= l->next;
    l->next = 0;
    const size_t wanted = (BUFFER_BYTES - l->filled) / 4 * 4;
    if (wanted == 0)
        return FAIL(EW_ERROR_FORMAT, "line %" PRId64 ": the line is longer than 1 MB",
                    l->number + 1);
    size_t got = 0;
    const ew_status status = input_read(l->in, l->buffer + l->filled, wanted, &got);
    if (status != EW_OK)
        return FAIL(status, "after line %" PRId64 ": %s", l->number, ew_last_error());
    l->ended = got < wanted;
    if (l->unit == 0)
        detect_encoding(l, got);
    if (got % (size_t)l->unit != 0)
        return FAIL(EW_ERROR_FORMAT, "the file is no text, or UTF-%d that is cut short",
                    l->unit * 8);
    l->filled += l->unit > 1 ? narrow_units(l, l->buffer + l->filled, got) : got;
    if (l->ended && l->filled > l->next && l->buffer[l->filled - 1] == END_OF_FILE_MARK)
        l->filled--;
    return EW_OK;
}

ew_status lines_open(lines *l, const char *path, const ew_read_args *args)
{
    *l = (lines){.buffer = malloc(BUFFER_BYTES)};
    return l->buffer ? input_open(path, args, &l->in) : error_host_memory();
}

void lines_close(lines *l)
{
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
