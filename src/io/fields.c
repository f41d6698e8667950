#include "io/fields.h"

#include <string.h>

/* A spreadsheet's error, such as #N/A, stands where a value should. */
static bool starts_comment(const char *at, const char *end)
{
    static const char *const errors[] = {"#n/a",   "#ref!", "#value!", "#div/0!",
                                         "#name?", "#num!", "#null!"};
    if (*at != '#')
        return false;
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
        if (text_starts((text){at, end}, errors[i]))
            return false;
    return true;
}

/* Spreadsheets save an empty row as its separators. */
static bool holds_no_data(text t)
{
    const char *at = t.begin;
    while (at < t.end && !is_digit(*at) && strchr(",;|\t ", *at))
        at++;
    if (at == t.end)
        return true;
    t.begin += !text_empty(t) && *t.begin == '"';
    return !text_empty(t) &&
           (starts_comment(t.begin, t.end) || *t.begin == '%' || text_starts(t, "//"));
}

char guess_separator(text line)
{
    static const char by_rank[] = ";\t|, ";
    const char *best = by_rank + 4;
    bool quoted = false;
    line = text_trim(line);
    for (const char *at = line.begin;
         at < line.end && (quoted || (!starts_comment(at, line.end) && *at != '{')); at++) {
        quoted ^= *at == '"';
        const char *found = quoted ? NULL : strchr(by_rank, *at);
        /* A tab beside a comma is padding. */
        const bool pads =
            *at == '\t' && (strchr(",|", at[-1]) || (at + 1 < line.end && strchr(",|", at[1])));
        if (found && found < best && !pads)
            best = found;
    }
    return *best;
}

static bool separates(char c, char separator)
{
    return separator == ' ' ? is_blank(c) : c == separator;
}

/* Takes one field and its separator off `rest`. */
static text take_field(text *rest, char separator, bool *unclosed)
{
    const char *at = rest->begin;
    while (at < rest->end && is_blank(*at) && (separator == ' ' || *at != separator))
        at++;
    text field = {at, at};
    const char quote = (char)(at < rest->end && (*at == '"' || *at == '\'') ? *at : '\0');
    const char closer = (char)(at < rest->end && *at == '{' ? '}' : quote);
    const char *closed = closer ? memchr(at + 1, closer, (size_t)(rest->end - at - 1)) : NULL;
    /* A doubled quote stands for one. */
    while (closed && quote && closed + 1 < rest->end && closed[1] == quote)
        closed = memchr(closed + 2, quote, (size_t)(rest->end - closed - 2));
    *unclosed |= closer == '"' && !closed;
    at = closed ? closed : at;
    while (at < rest->end && !separates(*at, separator) && !starts_comment(at, rest->end))
        at++;
    rest->begin = at < rest->end && *at != '#' ? at + 1 : rest->end;
    field = text_trim((text){field.begin, at});
    if (quote && closed && closed == field.end - 1)
        field = text_trim((text){field.begin + 1, closed});
    return field;
}

void split_fields(text line, char separator, fields *f)
{
    f->count = 0;
    f->separator = separator;
    f->unclosed = false;
    if (holds_no_data(text_trim(line)))
        return;
    for (int i = 0; !text_empty(line); i++) {
        f->at[i] = i < MAX_FIELDS - 1 ? take_field(&line, separator, &f->unclosed) : line;
        if (!text_empty(f->at[i]))
            f->count = i + 1;
        if (i == MAX_FIELDS - 1)
            break;
    }
}
