/* The lines of a text file in UTF-8, a one-byte encoding, UTF-16 or UTF-32, with any line ending.
 */
#ifndef EW_IO_LINES_H
#define EW_IO_LINES_H

#include "io/input.h"

#include <iconv.h>

/* Characters that belong to someone else, without a terminator. */
typedef struct text {
    const char *begin;
    const char *end;
} text;

typedef struct lines {
    input *in;
    char *buffer;
    size_t next, filled;
    size_t raw;           /* bytes that are not decoded yet */
    const char *encoding; /* NULL unless it is a wide one */
    iconv_t converter;
    bool ended; /* the input has no more */
    bool after_cr;
    bool repeat;
    int64_t number; /* of `line`, from 1 */
    text line;      /* valid until the next one; `begin` is NULL at the end of the file */
} lines;

/* lines_close follows even if this fails. */
ew_status lines_open(lines *l, const char *path, const ew_read_args *args);
void lines_close(lines *l);

/* Moves to the next line. If `repeat` is set, stays on this one once. */
ew_status lines_next(lines *l);

/* Fails with EW_ERROR_FORMAT, and the current line's number before the message. */
ew_status lines_fail(const lines *l, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define LINE_FAIL(l, ...) (lines_fail(l, __VA_ARGS__), EW_ERROR_FORMAT)

static inline bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\f' || c == '\v';
}

static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Letters in ASCII, whatever the locale. */
static inline char lower_case(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

static inline bool text_empty(text t)
{
    return t.begin == t.end;
}

/* Drops blanks at both ends, no-break spaces and stray byte-order marks among them. */
text text_trim(text t);

/* Takes the first run of characters between blanks off `rest`; empty if there is none. */
text text_word(text *rest);

/* Compare with a lower-case string, ignoring case. */
bool text_equals(text t, const char *lower);
bool text_starts(text t, const char *lower);

/* For messages: the start of a text, with control characters replaced. */
typedef struct excerpt {
    char text[44];
} excerpt;

excerpt text_excerpt(text t);

#endif
