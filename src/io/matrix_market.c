/* Matrix Market: a banner, comments, a size line, and then one entry a line. */
#include "io/edges.h"
#include "io/number.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

typedef enum symmetry { GENERAL, SYMMETRIC, SKEW } symmetry;

typedef struct header {
    bool dense;
    bool pattern;
    bool integer;
    symmetry symmetry;
    int64_t rows, columns;
    int64_t stored; /* entries in the file */
} header;

static text without_percents(text line)
{
    line = text_trim(line);
    while (text_starts(line, "%"))
        line.begin++;
    return text_trim(line);
}

bool is_matrix_market_banner(text line)
{
    return text_starts(text_trim(line), "%") && text_starts(without_percents(line), "matrixmarket");
}

static ew_status read_banner(const lines *l, header *h)
{
    text rest = without_percents(l->line);
    text_word(&rest);
    const text object = text_word(&rest);
    const text format = text_word(&rest);
    const text field = text_word(&rest);
    const text kind = text_word(&rest);
    if (text_empty(object))
        return LINE_FAIL(l,
                         "the banner is one word, but needs five, with plain spaces between them");
    if (!text_equals(object, "matrix"))
        return LINE_FAIL(l, "the object is '%s', but only a matrix is a graph",
                         text_excerpt(object).text);
    h->dense = text_equals(format, "array");
    if (!h->dense && !text_equals(format, "coordinate"))
        return LINE_FAIL(l, "the format is '%s', but must be coordinate or array",
                         text_excerpt(format).text);
    if (text_equals(field, "complex"))
        return LINE_FAIL(l, "complex values cannot be edge weights; save their real part or size");
    h->pattern = text_equals(field, "pattern") && !h->dense;
    h->integer = text_equals(field, "integer") || text_equals(field, "unsigned-integer");
    if (!h->pattern && !h->integer && !text_equals(field, "real") && !text_equals(field, "double"))
        return LINE_FAIL(
            l, "the field is '%s', but must be real, integer or, for coordinates, pattern",
            text_excerpt(field).text);
    if (text_equals(kind, "symmetric") || text_equals(kind, "hermitian"))
        h->symmetry = SYMMETRIC;
    else if (text_equals(kind, "skew-symmetric") && !h->pattern)
        h->symmetry = SKEW;
    else if (!text_equals(kind, "general"))
        return LINE_FAIL(
            l,
            "the symmetry is '%s', but must be general, symmetric or, with values, skew-symmetric",
            text_excerpt(kind).text);
    return EW_OK;
}

/* Moves past comments and blank lines, which real files have anywhere. `begin` is NULL at the end.
 */
static ew_status next_content(lines *l, text *content)
{
    do {
        TRY(lines_next(l));
        *content = l->line.begin ? text_trim(l->line) : l->line;
    } while (content->begin &&
             (text_empty(*content) || *content->begin == '%' || *content->begin == '#'));
    return EW_OK;
}

static ew_status take_integer(const lines *l, text *rest, const char *what, int64_t low,
                              int64_t high, int64_t *value)
{
    const text word = text_word(rest);
    if (text_empty(word))
        return LINE_FAIL(l, "the %s is missing", what);
    const number_result result = parse_integer(word, '.', value);
    if (result != NUMBER_OK)
        return LINE_FAIL(l, "the %s '%s' %s", what, text_excerpt(word).text,
                         number_problem(result));
    if (*value < low || *value > high)
        return LINE_FAIL(l, "the %s is %" PRId64 ", but must be %" PRId64 " to %" PRId64, what,
                         *value, low, high);
    return EW_OK;
}

static ew_status expect_end(const lines *l, text rest)
{
    rest = text_trim(rest);
    if (text_empty(rest) || *rest.begin == '%' || *rest.begin == '#')
        return EW_OK;
    return LINE_FAIL(l, "'%s' follows the last field that the banner allows",
                     text_excerpt(rest).text);
}

static ew_status read_size(lines *l, header *h)
{
    text rest;
    TRY(next_content(l, &rest));
    if (!rest.begin)
        return LINE_FAIL(l, "the file ends before its size line");
    TRY(take_integer(l, &rest, "number of rows", 0, INT32_MAX, &h->rows));
    TRY(take_integer(l, &rest, "number of columns", 0, INT32_MAX, &h->columns));
    if (!h->dense)
        TRY(take_integer(l, &rest, "number of entries", 0, INT64_MAX, &h->stored));
    else if (h->symmetry == GENERAL)
        h->stored = h->rows * h->columns;
    else
        h->stored = h->rows * (h->rows + (h->symmetry == SKEW ? -1 : 1)) / 2;
    TRY(expect_end(l, rest));
    if (h->symmetry != GENERAL && h->rows != h->columns)
        return LINE_FAIL(l, "a symmetric matrix must be square, not %" PRId64 " by %" PRId64,
                         h->rows, h->columns);
    const int shortest_entry = h->dense ? 2 : h->pattern ? 4 : 6;
    if (h->stored > input_capacity(l->in) / shortest_entry)
        return LINE_FAIL(l,
                         "%" PRId64 " entries are promised, but the file is too short to hold them",
                         h->stored);
    const double bytes = (double)h->stored * (h->pattern ? 8 : 16) + (double)h->rows * 8;
    const ew_status status = require_host_memory(bytes, "a graph of this size");
    return status == EW_OK ? EW_OK
                           : FAIL(status, "line %" PRId64 ": %s", l->number, ew_last_error());
}

static ew_status take_value(const lines *l, const header *h, text *rest, double *value)
{
    const text word = text_word(rest);
    if (text_empty(word))
        return LINE_FAIL(l, "the value is missing");
    number_result result = parse_real(word, '.', value);
    if (result == NUMBER_OK && h->integer && *value != floor(*value))
        result = NUMBER_FRACTIONAL;
    if (result != NUMBER_OK)
        return LINE_FAIL(l, "the value '%s' %s", text_excerpt(word).text, number_problem(result));
    return EW_OK;
}

/* Where the reader is. Rows and columns count from 1, as in the file. */
typedef struct cursor {
    int64_t row, column;
    int triangle;     /* of the first entry off the diagonal: 1 below, -1 above */
    int64_t mixed_at; /* the first line with an entry in the other triangle, or 0 */
} cursor;

/* An array goes column by column, over the lower triangle alone if it has a symmetry. */
static void step_dense(const header *h, cursor *at)
{
    if (at->column > 0 && at->row < h->rows) {
        at->row++;
        return;
    }
    at->column++;
    at->row = h->symmetry == GENERAL ? 1 : at->column + (h->symmetry == SKEW);
}

static ew_status read_entry(const lines *l, const header *h, text rest, cursor *at,
                            edge_store *store)
{
    double value = 1;
    if (h->dense) {
        step_dense(h, at);
    } else {
        TRY(take_integer(l, &rest, "row", 1, h->rows, &at->row));
        TRY(take_integer(l, &rest, "column", 1, h->columns, &at->column));
    }
    if (!h->pattern)
        TRY(take_value(l, h, &rest, &value));
    TRY(expect_end(l, rest));
    TRY(edges_add(store, at->column - 1, at->row - 1, value));
    if (h->symmetry == SKEW && at->row == at->column && value != 0)
        return LINE_FAIL(l, "a skew-symmetric matrix has only zeros on its diagonal");
    if (h->symmetry == GENERAL || at->row == at->column)
        return EW_OK;
    const int triangle = at->row > at->column ? 1 : -1;
    at->triangle = at->triangle ? at->triangle : triangle;
    if (at->triangle != triangle && !at->mixed_at)
        at->mixed_at = l->number;
    return edges_add(store, at->row - 1, at->column - 1, h->symmetry == SKEW ? -value : value);
}

static int compare_keys(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

/* A symmetric file may use both triangles, but one that has an entry and its mirror image probably
 * holds the whole matrix, and expanding that would double it. */
static ew_status refuse_mirrored(const ew_edges *e, int64_t mixed_at)
{
    int64_t *keys = malloc((size_t)e->num_edges / 2 * sizeof *keys);
    if (!keys)
        return error_host_memory();
    size_t count = 0;
    for (int64_t i = 0; i < e->num_edges; i++) {
        const int64_t row = ((const int32_t *)e->dst.data)[i];
        const int64_t column = ((const int32_t *)e->src.data)[i];
        if (row != column)
            keys[count++] = row > column ? row << 32 | column << 1 : column << 32 | row << 1 | 1;
        i += row != column; /* past the edge that expansion added */
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    int64_t both = -1;
    for (size_t i = 1; i < count && both < 0; i++)
        both = (keys[i] ^ keys[i - 1]) == 1 ? keys[i] : -1;
    free(keys);
    if (both < 0)
        return EW_OK;
    return FAIL(
        EW_ERROR_FORMAT,
        "line %" PRId64
        ": from here on this symmetric file uses both triangles, and it has (%" PRId64 ", %" PRId64
        ") as well as its mirror image; if it holds the whole matrix, change its banner to general",
        mixed_at, (both >> 32) + 1, ((both & UINT32_MAX) >> 1) + 1);
}

ew_status read_matrix_market(lines *l, int64_t num_nodes, edge_store *store)
{
    header h = {0};
    TRY(read_banner(l, &h));
    TRY(read_size(l, &h));
    if (num_nodes >= 0 && (num_nodes != h.rows || num_nodes != h.columns))
        return LINE_FAIL(l,
                         "the matrix is %" PRId64 " by %" PRId64
                         ", but the number of nodes is given as %" PRId64,
                         h.rows, h.columns, num_nodes);
    store->edges.num_dst = h.rows;
    store->edges.num_src = h.columns;
    store->edges.weighted = !h.pattern;
    cursor at = {0};
    text content;
    for (int64_t entry = 0; entry < h.stored; entry++) {
        TRY(next_content(l, &content));
        if (!content.begin)
            return LINE_FAIL(l, "the file ends after %" PRId64 " of its %" PRId64 " entries", entry,
                             h.stored);
        TRY(read_entry(l, &h, content, &at, store));
    }
    TRY(next_content(l, &content));
    if (content.begin)
        return LINE_FAIL(l, "there are more entries than the %" PRId64 " of the size line",
                         h.stored);
    /* Every cell of an array is an entry, the zeros that a skew-symmetric one omits too. */
    for (int64_t i = 0; h.dense && h.symmetry == SKEW && i < h.rows; i++)
        TRY(edges_add(store, i, i, 0));
    return at.mixed_at ? refuse_mirrored(&store->edges, at.mixed_at) : EW_OK;
}
