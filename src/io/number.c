#include "io/number.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { EXACT_DIGITS = 15, EXACT_POWER = 22, LONGEST_NUMBER = 1100 };

/* The value is digits * 10^exponent, if `significant` is small enough for the digits to fit. */
typedef struct decimal {
    uint64_t digits;
    int64_t significant;
    int64_t exponent;
    int64_t written_fraction; /* digits after the mark, zeros included */
    int64_t written_exponent;
    bool negative;
} decimal;

static locale_t c_locale;

/* The C locale is built in, so this allocates nothing and cannot fail. */
__attribute__((constructor)) static void open_c_locale(void)
{
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

static bool take_sign(text *t)
{
    if (text_starts(*t, "\xe2\x88\x92")) { /* the typographic minus */
        t->begin += 3;
        return true;
    }
    const bool negative = !text_empty(*t) && *t->begin == '-';
    t->begin += negative || (!text_empty(*t) && *t->begin == '+');
    return negative;
}

/* Fortran writes D for E. */
static bool take_exponent(text *t, int64_t *exponent)
{
    if (text_empty(*t) || (lower_case(*t->begin) != 'e' && lower_case(*t->begin) != 'd'))
        return true;
    t->begin++;
    const bool negative = take_sign(t);
    const char *first = t->begin;
    for (; !text_empty(*t) && is_digit(*t->begin); t->begin++)
        *exponent = *exponent < 100000 ? *exponent * 10 + (*t->begin - '0') : *exponent;
    *exponent = negative ? -*exponent : *exponent;
    return t->begin > first;
}

static bool scan(text t, char mark, decimal *d)
{
    *d = (decimal){0};
    d->negative = take_sign(&t);
    int64_t zeros = 0; /* seen since the last other digit, and not yet in `digits` */
    bool any = false;
    bool in_fraction = false;
    for (; !text_empty(t); t.begin++) {
        const char c = *t.begin;
        if (c == mark && !in_fraction) {
            in_fraction = true;
            continue;
        }
        if (!is_digit(c))
            break;
        any = true;
        d->written_fraction += in_fraction;
        if (c == '0') {
            zeros += d->significant > 0;
            continue;
        }
        for (d->significant += zeros + 1; zeros > 0; zeros--)
            d->digits *= 10;
        d->digits = d->digits * 10 + (uint64_t)(c - '0');
    }
    if (!any || !take_exponent(&t, &d->written_exponent) || !text_empty(t))
        return false;
    d->exponent = d->significant ? zeros - d->written_fraction + d->written_exponent : 0;
    return true;
}

static number_result parse_special(text t, double *value)
{
    const bool negative = take_sign(&t);
    if (text_equals(t, "nan"))
        *value = NAN;
    else if (text_equals(t, "inf") || text_equals(t, "infinity"))
        *value = negative ? -INFINITY : INFINITY;
    else
        return NUMBER_INVALID;
    return NUMBER_OK;
}

/* For a text that `scan` has accepted. */
static number_result parse_slowly(text t, char mark, double *size)
{
    char copy[LONGEST_NUMBER + 1];
    size_t used = 0;
    take_sign(&t);
    if (t.end - t.begin > LONGEST_NUMBER)
        return NUMBER_INVALID;
    for (; !text_empty(t); t.begin++) {
        const char c = lower_case(*t.begin);
        if (c != '\xe2' && c != '\x88')
            copy[used++] = (char)(c == mark ? '.' : c == 'd' ? 'e' : c == '\x92' ? '-' : c);
    }
    copy[used] = '\0';
    *size = strtod_l(copy, NULL, c_locale);
    return isinf(*size) ? NUMBER_TOO_LARGE : NUMBER_OK;
}

number_result parse_real(text t, char mark, double *value)
{
    static const double powers[EXACT_POWER + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                   1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                   1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    decimal d;
    if (!scan(t, mark, &d))
        return parse_special(t, value);
    number_result result = NUMBER_OK;
    /* Both operands are exact, so the one operation rounds correctly. */
    if (d.significant <= EXACT_DIGITS && llabs(d.exponent) <= EXACT_POWER)
        *value = d.exponent < 0 ? (double)d.digits / powers[-d.exponent]
                                : (double)d.digits * powers[d.exponent];
    else
        result = parse_slowly(t, mark, value);
    if (result == NUMBER_OK && d.negative)
        *value = -*value;
    return result;
}

number_result parse_integer(text t, char mark, int64_t *value)
{
    decimal d;
    if (!scan(t, mark, &d))
        return NUMBER_INVALID;
    if (d.exponent < 0)
        return NUMBER_FRACTIONAL;
    if (d.significant + d.exponent > 18)
        return NUMBER_TOO_LARGE;
    /* R writes 100000 as 1e+05 and 12000000 as 1.2e+07, and those are exact. */
    if (d.written_fraction >= 2 && d.written_exponent > d.written_fraction)
        return NUMBER_ROUNDED;
    for (; d.exponent > 0; d.exponent--)
        d.digits *= 10;
    *value = d.negative ? -(int64_t)d.digits : (int64_t)d.digits;
    return NUMBER_OK;
}

const char *number_problem(number_result result)
{
    switch (result) {
    case NUMBER_TOO_LARGE:
        return "is too large";
    case NUMBER_FRACTIONAL:
        return "is not a whole number";
    case NUMBER_ROUNDED:
        return "has lost its last digits; save it with all of them";
    default:
        return "is not a number";
    }
}

bool could_group_thousands(text t, char mark)
{
    take_sign(&t);
    const ptrdiff_t length = t.end - t.begin;
    if (length < 5 || length > 7 || t.end[-4] != mark || *t.begin == '0')
        return false;
    for (const char *at = t.begin; at < t.end; at++)
        if (!is_digit(*at) && at != t.end - 4)
            return false;
    return true;
}
