/* The edges of an edge list, once its columns are known. */
#include "io/edge_columns.h"
#include "io/edges.h"
#include "io/number.h"

#include <inttypes.h>
#include <string.h>

typedef struct reader {
    const lines *l;
    edge_columns columns;
    int64_t num_nodes; /* as told, or -1 */
    int64_t first_id;
    int64_t largest;
    bool counts_rows; /* the sources so far were written 1, 2, 3 and so on */
    char mark;        /* the decimal mark, once a weight has shown it beyond doubt */
    char first_mark;  /* that any weight had */
    int64_t doubt_at; /* the first line whose weight could have a thousands separator instead */
    excerpt doubt;
} reader;

static char mark_in(text t)
{
    const size_t length = (size_t)(t.end - t.begin);
    return (char)(memchr(t.begin, ',', length) ? ',' : memchr(t.begin, '.', length) ? '.' : '\0');
}

static ew_status read_id(reader *r, text field, const char *what, int64_t *id)
{
    const char mark = mark_in(field);
    const number_result result = parse_integer(field, mark ? mark : '.', id);
    if (text_empty(field))
        return LINE_FAIL(r->l, "the %s is missing", what);
    if (mark && (mark == ',' || r->columns.separator == ';' || result != NUMBER_OK) &&
        could_group_thousands(field, mark))
        return LINE_FAIL(
            r->l, "the %s '%s' is not a plain whole number; write ids without thousands separators",
            what, text_excerpt(field).text);
    if (result == NUMBER_INVALID && r->largest < 0)
        return LINE_FAIL(r->l, "the %s '%s' is no number. Are the ids names? " NUMBER_THE_NODES,
                         what, text_excerpt(field).text);
    if (result != NUMBER_OK)
        return LINE_FAIL(r->l, "the %s '%s' %s", what, text_excerpt(field).text,
                         number_problem(result));
    const int64_t end = r->first_id + (r->num_nodes < 0 ? INT32_MAX : r->num_nodes);
    if (*id < r->first_id || *id >= end)
        return LINE_FAIL(
            r->l, "the %s is %" PRId64 ", but ids must be %" PRId64 " to %" PRId64 "%s", what, *id,
            r->first_id, end - 1,
            *id == r->num_nodes && r->first_id == 0
                ? "; if they count from 1, give --first-id 1 (in C and Python, first_id)"
                : "");
    *id -= r->first_id;
    r->largest = *id > r->largest ? *id : r->largest;
    return EW_OK;
}

/* NetworkX writes an edge's attributes as {} or {'weight': 2.5}. */
static ew_status unwrap_attributes(const reader *r, text *field)
{
    if (!text_starts(*field, "{"))
        return EW_OK;
    static const char key[] = "{'weight':";
    static const char one[] = "1";
    if (text_equals(*field, "{}"))
        *field = (text){one, one + 1};
    else if (text_starts(*field, key) && field->end[-1] == '}')
        *field = text_trim((text){field->begin + strlen(key), field->end - 1});
    else
        return LINE_FAIL(r->l, "of the attributes %s, only {'weight': number} can be read",
                         text_excerpt(*field).text);
    return EW_OK;
}

static ew_status read_weight(reader *r, text field, double *weight)
{
    if (text_empty(field))
        return LINE_FAIL(r->l, "the weight is missing");
    TRY(unwrap_attributes(r, &field));
    const char mark = mark_in(field);
    const number_result result = parse_real(field, mark ? mark : '.', weight);
    if (result != NUMBER_OK)
        return LINE_FAIL(r->l, "the weight '%s' %s", text_excerpt(field).text,
                         number_problem(result));
    if (!mark)
        return EW_OK;
    if (r->first_mark && mark != r->first_mark)
        return LINE_FAIL(r->l,
                         "the weight '%s' has '%c' as its decimal mark, but earlier ones have "
                         "'%c'; write them one way, without thousands separators",
                         text_excerpt(field).text, mark, r->first_mark);
    r->first_mark = mark;
    /* Semicolons go with a decimal comma, and the other separators with a point. */
    if (mark == (r->columns.separator == ';' ? ',' : '.') || !could_group_thousands(field, mark)) {
        r->mark = mark;
    } else if (!r->doubt_at) {
        r->doubt_at = r->l->number;
        r->doubt = text_excerpt(field);
    }
    return EW_OK;
}

static bool repeats_header(const reader *r)
{
    const text line = text_trim(r->l->line);
    const size_t length = (size_t)(line.end - line.begin);
    return !is_digit(*line.begin) && length == strlen(r->columns.header) &&
           memcmp(line.begin, r->columns.header, length) == 0;
}

static ew_status read_edge(reader *r, edge_store *store)
{
    const edge_columns *c = &r->columns;
    fields f;
    split_edge_line(r->l->line, c->separator, &f);
    if (f.count == 0 || repeats_header(r))
        return EW_OK;
    if (f.unclosed)
        return LINE_FAIL(r->l, "a quote is not closed");
    if (f.count > c->count || f.count - c->margin < 2)
        return LINE_FAIL(r->l, "'%s' has %d field(s), but the edges before it have %d",
                         text_excerpt(r->l->line).text, f.count, c->count);
    for (int i = 0; i < c->margin; i++)
        if (!text_empty(f.at[i]))
            return LINE_FAIL(r->l, "column %d is filled here, but empty in the first edge", i + 1);
    while (f.count < c->count)
        f.at[f.count++] = (text){r->l->line.end, r->l->line.end};
    int64_t src = 0;
    int64_t dst = 0;
    double weight = 1;
    TRY(read_id(r, f.at[c->src], "source", &src));
    TRY(read_id(r, f.at[c->dst], "target", &dst));
    if (c->weight >= 0)
        TRY(read_weight(r, f.at[c->weight], &weight));
    r->counts_rows &= src + r->first_id == store->edges.num_edges + 1;
    return edges_add(store, src, dst, weight);
}

/* Whether the first edge reads as "NODES EDGES", or as "ROWS COLUMNS ENTRIES", for the rest. In a
 * tiny file that happens by chance, so there the ids must just fill the count. */
static bool starts_with_counts(const ew_edges *e, int64_t first_id)
{
    enum { TINY = 8 };
    const int32_t *src = e->src.data;
    const int32_t *dst = e->dst.data;
    const int64_t rest = e->num_edges - 1;
    if (rest < 2)
        return false;
    const double count =
        e->weighted ? *(const double *)e->weights.data : (double)(dst[0] + first_id);
    if (count != (double)rest && (rest < TINY || 2 * count != (double)rest))
        return false;
    int64_t least = INT32_MAX;
    int64_t most = 0;
    for (int64_t i = 1; i <= rest; i++) {
        if (src[i] > src[0] || dst[i] > (e->weighted ? dst[0] : src[0]))
            return false;
        least = src[i] < least ? src[i] : least;
        least = dst[i] < least ? dst[i] : least;
        most = src[i] > most ? src[i] : most;
        most = dst[i] > most ? dst[i] : most;
    }
    return rest >= TINY || (least + first_id <= 1 && src[0] + first_id == most - least + 1);
}

ew_status read_edge_list(lines *l, const ew_read_args *args, edge_store *store)
{
    const int64_t num_nodes = args->num_nodes;
    reader r = {.l = l,
                .num_nodes = num_nodes,
                .first_id = args->first_id,
                .largest = -1,
                .counts_rows = true};
    TRY(find_edge_columns(l, args->columns, &r.columns));
    const int64_t first_line = l->number;
    ew_edges *e = &store->edges;
    e->is_edge_list = true;
    e->weighted = r.columns.weight >= 0;
    const int64_t promised = r.columns.promised;
    if (promised <= input_capacity(l->in) / 4)
        for (;;) {
            TRY(lines_next(l));
            if (!l->line.begin)
                break;
            TRY(read_edge(&r, store));
        }
    if (e->num_edges < promised)
        return FAIL(EW_ERROR_FORMAT,
                    "line %" PRId64 ": %" PRId64 " edges are promised, but the file holds fewer; "
                    "if it was cut on purpose, remove that line",
                    r.columns.promised_at, promised);
    if (r.columns.short_title_at && r.counts_rows)
        return refuse_row_numbers(&r.columns);
    if (!args->columns && !r.columns.header[0] && starts_with_counts(e, r.first_id))
        return FAIL(EW_ERROR_FORMAT,
                    "line %" PRId64 ": this may give the counts of nodes and edges, since it fits "
                    "the rest. If so, put # before it. If it is an edge, say so with --columns %s "
                    "(in C and Python, columns)",
                    first_line, e->weighted ? "1,2,3" : "1,2");
    if (r.doubt_at && !r.mark)
        return FAIL(EW_ERROR_FORMAT,
                    "line %" PRId64
                    ": the weight '%s' could have a decimal mark or a thousands separator; "
                    "write a decimal comma in a semicolon file, a point in any other, and no "
                    "thousands separator",
                    r.doubt_at, r.doubt.text);
    e->num_src = e->num_dst = num_nodes < 0 ? r.largest + 1 : num_nodes;
    return EW_OK;
}
