/* A line before the first edge is skipped only if it cannot be a damaged edge or one between named
 * nodes: it has a word in it, and it lacks the edges' shape, is the header, or precedes a header.
 * A header is understood, or the caller says which columns to take, or the file is refused. */
#include "io/edge_columns.h"

#include "io/column_names.h"
#include "io/edges.h"
#include "io/number.h"
#include "runtime/log.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { MAX_TITLES = 16, MAX_COMMENTS = 16, TITLE_BYTES = 1024 };

typedef struct title {
    char line[TITLE_BYTES];
    int64_t number;
} title;

typedef struct preamble {
    fields asked; /* the caller's names or numbers of the columns, if any */
    int count;
    int64_t comment_count;
    title titles[MAX_TITLES];
    title comments[MAX_COMMENTS]; /* the last ones, in a ring; any may be a header */
} preamble;

static text title_text(const title *t)
{
    return (text){t->line, t->line + strlen(t->line)};
}

static void keep_title(title *t, text line, int64_t number)
{
    snprintf(t->line, sizeof t->line, "%.*s", (int)(line.end - line.begin), line.begin);
    t->number = number;
}

static bool is_number(text t)
{
    double value = 0;
    return parse_real(t, '.', &value) != NUMBER_INVALID ||
           parse_real(t, ',', &value) != NUMBER_INVALID;
}

static bool has_number_at(const fields *f, int column)
{
    return column >= 0 && column < f->count && is_number(f->at[column]);
}

static int count_numbers(const fields *f)
{
    int numbers = 0;
    for (int i = 0; i < f->count; i++)
        numbers += is_number(f->at[i]);
    return numbers;
}

void split_edge_line(text line, char separator, fields *f)
{
    if (separator == '\t' && !memchr(line.begin, '\t', (size_t)(line.end - line.begin)))
        separator = ' ';
    split_fields(line, separator, f);
}

/* By the edges' separator or, if that leaves the line whole, by its own. */
static void split_header(text line, const fields *edge, fields *header)
{
    split_edge_line(line, edge->separator, header);
    if (header->count < 2 || (edge->separator == ' ' && header->count != edge->count))
        split_fields(line, guess_separator(line), header);
}

/* A line like "# Nodes: 131 Edges: 764". */
static void note_promise(const lines *l, edge_columns *columns)
{
    text rest = l->line;
    bool has_nodes = false;
    for (text word = text_word(&rest); !text_empty(word); word = text_word(&rest)) {
        has_nodes |= text_equals(word, "nodes:");
        if (has_nodes && text_equals(word, "edges:") &&
            parse_integer(text_word(&rest), '.', &columns->promised) == NUMBER_OK)
            columns->promised_at = l->number;
    }
}

static int margin_of(const fields *f)
{
    int margin = 0;
    while (margin < f->count && text_empty(f->at[margin]))
        margin++;
    return margin;
}

/* ---- The columns that the caller asks for ---- */

static ew_status parse_request(const char *columns, fields *asked)
{
    if (!columns)
        return EW_OK;
    split_fields((text){columns, columns + strlen(columns)}, ',', asked);
    bool good = asked->count == 2 || asked->count == 3;
    for (int i = 0; good && i < asked->count; i++) {
        int64_t number = 1;
        good =
            !text_empty(asked->at[i]) && (parse_integer(asked->at[i], '.', &number) != NUMBER_OK ||
                                          (number >= 1 && number < MAX_FIELDS));
    }
    if (good)
        return EW_OK;
    return FAIL(EW_ERROR_ARGUMENT,
                "columns is '%.80s', but must be SOURCE,TARGET or SOURCE,TARGET,WEIGHT, each a "
                "name in the header or a number from 1 to %d",
                columns, MAX_FIELDS - 1);
}

/* -1 unless exactly one column of the header has that name. */
static int asked_column(text asked, const fields *header)
{
    int64_t number = 0;
    if (parse_integer(asked, '.', &number) == NUMBER_OK)
        return (int)number - 1;
    int found = -1;
    int matches = 0;
    for (int i = 0; i < header->count; i++)
        if (header->at[i].end - header->at[i].begin == asked.end - asked.begin &&
            memcmp(header->at[i].begin, asked.begin, (size_t)(asked.end - asked.begin)) == 0) {
            found = i;
            matches++;
        }
    return matches == 1 ? found : -1;
}

static bool asks_by_name(const preamble *p)
{
    return count_numbers(&p->asked) < p->asked.count;
}

/* Where the caller, or else a header, puts the two ends. */
static bool find_ends(const preamble *p, const fields *header, int *src, int *dst)
{
    if (p->asked.count > 0) {
        *src = asked_column(p->asked.at[0], header);
        *dst = asked_column(p->asked.at[1], header);
        return *src >= 0 && *dst >= 0;
    }
    const meanings m = meanings_of(header);
    *src = m.src;
    *dst = m.dst;
    return m.src >= 0 && count_numbers(header) == 0;
}

/* Whether this is a header that tells the ends. */
static bool tells_ends(const preamble *p, const fields *header)
{
    int src = 0;
    int dst = 0;
    if (p->asked.count == 0 || asks_by_name(p))
        return find_ends(p, header, &src, &dst);
    return count_numbers(header) == 0 && meanings_of(header).src >= 0;
}

/* ---- Up to the first edge ---- */

/* Whether the edges start here: two numbers lead the line, or stand where the ends should. */
static bool is_edge(const fields *f, const preamble *p)
{
    int src = margin_of(f);
    int dst = src + 1;
    if (has_number_at(f, src) && has_number_at(f, dst))
        return true;
    fields header = {0};
    if (p->count > 0)
        split_header(title_text(&p->titles[p->count - 1]), f, &header);
    if (!find_ends(p, &header, &src, &dst))
        return false;
    return tells_ends(p, &header) ? has_number_at(f, src) || has_number_at(f, dst)
                                  : has_number_at(f, src) && has_number_at(f, dst);
}

static const char say_which[] =
    "Say which are the source, the target and any weight, by name or by number from 1, with "
    "--columns (in C and Python, columns), as in --columns 1,2";

static ew_status not_an_edge(const title *t)
{
    return FAIL(EW_ERROR_FORMAT,
                "line %" PRId64 ": '%s' is neither a title nor an edge; an edge is two whole "
                "numbers and perhaps a weight, and a comment starts with #",
                t->number, text_excerpt(title_text(t)).text);
}

/* No line was an edge. The cause is in the first of those that are shaped like the last. */
static ew_status no_edges(const preamble *p)
{
    const title *first = &p->titles[p->count - 1];
    fields last, f;
    split_fields(title_text(first), guess_separator(title_text(first)), &last);
    for (; first > p->titles; first--) {
        split_edge_line(title_text(first - 1), last.separator, &f);
        if (f.count != last.count || tells_ends(p, &f))
            break;
    }
    if (last.count < 2)
        return not_an_edge(first);
    if (count_numbers(&last) >= 2)
        return FAIL(EW_ERROR_FORMAT,
                    "line %" PRId64 ": from '%s' on, the first two columns are no node numbers. %s",
                    first->number, text_excerpt(title_text(first)).text, say_which);
    return FAIL(EW_ERROR_FORMAT, "line %" PRId64 ": '%s' has names as ids. %s", first->number,
                text_excerpt(title_text(first)).text, NUMBER_THE_NODES);
}

static ew_status read_preamble(lines *l, preamble *p, edge_columns *columns, fields *first)
{
    for (first->count = 0; l->line.begin; first->count = 0) {
        text line = text_trim(l->line);
        if (is_matrix_market_banner(line))
            return LINE_FAIL(l, "a Matrix Market banner must be the first line of its file");
        split_fields(l->line, guess_separator(line), first);
        if (first->separator == '\t' && first->count > 0 && !is_edge(first, p))
            split_fields(l->line, ' ', first); /* tabs that only align */
        if (first->count > 0 && is_edge(first, p))
            return EW_OK;
        if (first->count > 0 && p->count == MAX_TITLES)
            return no_edges(p);
        if (first->count > 0) {
            keep_title(&p->titles[p->count++], l->line, l->number);
        } else if (text_starts(line, "#") || text_starts(line, "%") || text_starts(line, "//")) {
            note_promise(l, columns);
            while (!text_empty(line) && strchr("#%/", *line.begin))
                line.begin++;
            keep_title(&p->comments[p->comment_count++ % MAX_COMMENTS], text_trim(line), l->number);
        }
        TRY(lines_next(l));
    }
    return EW_OK;
}

/* ---- Which line is the header ---- */

static bool has_word(text t)
{
    for (const char *at = t.begin; at < t.end; at++)
        if ((lower_case(*at) >= 'a' && lower_case(*at) <= 'z') || *at == '?' || (*at & 0x80))
            return true;
    return false;
}

/* Rules such as "-----" have no digit either. */
static bool is_harmless(const title *t, const fields *edge)
{
    const text line = title_text(t);
    fields f;
    split_edge_line(line, edge->separator, &f);
    if (!has_word(line))
        return strpbrk(t->line, "0123456789") == NULL;
    const int margin = margin_of(&f);
    return (f.count < 2 || f.count != edge->count) &&
           !(margin < f.count && is_number(f.at[margin]) && f.count <= 3);
}

static bool is_quoted(const fields *f, int column, text line)
{
    return f->at[column].begin > line.begin && f->at[column].begin[-1] == '"';
}

/* R's write.table starts each row with its name in quotes, and gives that column no header. */
static bool has_row_names(const title *t, const fields *header, const fields *edge, text line)
{
    return header->count >= 2 && header->count == edge->count - 1 &&
           is_quoted(header, 0, title_text(t)) && is_quoted(edge, 0, line) &&
           !is_quoted(edge, 1, line);
}

/* The last title with words is the header if it tells the ends, or has a name for each column. */
static const title *header_title(const preamble *p, const fields *edge, text line, fields *header,
                                 edge_columns *c)
{
    const title *t = p->titles + p->count;
    while (t > p->titles && !has_word(title_text(t - 1)))
        t--;
    if (t-- == p->titles)
        return NULL;
    split_edge_line(title_text(t), edge->separator, header);
    if (has_row_names(t, header, edge, line)) {
        memmove(header->at + 1, header->at, (size_t)header->count++ * sizeof *header->at);
        header->at[0].end = header->at[0].begin;
        return t;
    }
    if (header->count == edge->count && count_numbers(header) == 0)
        return t;
    if (header->count >= 2 && header->count == edge->count - 1 && p->asked.count == 0)
        c->short_title_at = t->number;
    split_header(title_text(t), edge, header);
    int unknown = 0;
    const meanings m = meanings_of(header);
    const bool is_prose = header->separator == ' ' && header->count != edge->count &&
                          count_role(&m, header->count, UNKNOWN, &unknown) > 1;
    return tells_ends(p, header) && !is_prose ? t : NULL;
}

/* A comment is the header if it says more than that the source, the target and the weight come in
 * that order, and is no prose. It may start with something like "Columns:". */
static bool is_header_comment(const preamble *p, const title *t, const fields *edge, fields *header)
{
    text line = title_text(t);
    const char *colon = strrchr(t->line, ':');
    line.begin = colon && colon[1] ? colon + 1 : line.begin;
    split_header(text_trim(line), edge, header);
    if (asks_by_name(p))
        return tells_ends(p, header);
    const meanings m = meanings_of(header);
    int column = 0;
    if (p->asked.count > 0 || count_numbers(header) > 0)
        return false;
    if (header->count == edge->count)
        return m.src >= 0 || (edge->count == 3 && count_role(&m, 3, OTHER, &column) > 0);
    return m.src >= 0 && (m.src != 0 || m.dst != 1) &&
           count_role(&m, header->count, UNKNOWN, &column) == 0;
}

static const title *header_comment(const preamble *p, const fields *edge, fields *header)
{
    for (int64_t i = p->comment_count - 1; i >= 0 && i >= p->comment_count - MAX_COMMENTS; i--)
        if (is_header_comment(p, &p->comments[i % MAX_COMMENTS], edge, header))
            return &p->comments[i % MAX_COMMENTS];
    return NULL;
}

/* ---- From the header to the columns ---- */

static ew_status refuse_header(const title *t, const fields *header, const char *cause)
{
    char names[320] = "";
    size_t used = 0;
    for (int i = 0; i < header->count && used < sizeof names; i++)
        used += (size_t)snprintf(names + used, sizeof names - used, "%s'%s'", i ? ", " : "",
                                 text_excerpt(header->at[i]).text);
    return FAIL(EW_ERROR_FORMAT, "line %" PRId64 ": the columns are %s, and %s. %s", t->number,
                names, cause, say_which);
}

static ew_status use_header(const title *t, const fields *header, const fields *edge,
                            edge_columns *c)
{
    meanings m = meanings_of(header);
    if (m.src < 0)
        return refuse_header(t, header, "their names do not tell the source and the target");
    /* What holds words is neither an end nor the weight. */
    for (int i = 0; i < edge->count; i++)
        if (m.of[i] == UNKNOWN && has_word(edge->at[i]) && !is_number(edge->at[i]) &&
            *edge->at[i].begin != '{')
            m.of[i] = OTHER;
    int unknown = 0;
    const int unknowns = count_role(&m, header->count, UNKNOWN, &unknown);
    c->src = m.src;
    c->dst = m.dst;
    c->weight = -1;
    const int weights = count_role(&m, header->count, WEIGHT, &c->weight);
    const int amounts = weights ? 0 : count_role(&m, header->count, AMOUNT, &c->weight);
    if (weights > 1 || (weights == 0 && amounts + unknowns > 1))
        return refuse_header(t, header, "several columns could be the weight");
    if (weights == 0 && unknowns == 1)
        return refuse_header(t, header, "one of them may or may not be the weight");
    if (unknowns > 0 && !m.is_sure)
        return refuse_header(t, header, "several columns could be the source and the target");
    for (int i = 0; i < header->count; i++)
        if (i != c->src && i != c->dst && i != c->weight && !text_empty(header->at[i]))
            log_message(EW_LOG_WARNING, "the column '%s' of the edge list is not used",
                        text_excerpt(header->at[i]).text);
    return EW_OK;
}

static ew_status use_request(const lines *l, const preamble *p, const title *t,
                             const fields *header, edge_columns *c)
{
    int *const columns[] = {&c->src, &c->dst, &c->weight};
    c->weight = -1;
    for (int i = 0; i < p->asked.count && i < 3; i++) {
        const excerpt asked = text_excerpt(p->asked.at[i]);
        *columns[i] = asked_column(p->asked.at[i], header);
        char cause[96];
        snprintf(cause, sizeof cause, "not exactly one is called '%s'", asked.text);
        if (*columns[i] < 0 && t)
            return refuse_header(t, header, cause);
        if (*columns[i] < 0)
            return LINE_FAIL(l, "no header before this edge has a column '%s'; give its number",
                             asked.text);
        if (*columns[i] >= c->count)
            return LINE_FAIL(l, "column %s is asked for, but there are %d", asked.text, c->count);
    }
    if (c->src == c->dst || c->weight == c->src || c->weight == c->dst)
        return FAIL(EW_ERROR_ARGUMENT, "columns names one column twice");
    return EW_OK;
}

static ew_status choose_columns(const lines *l, const preamble *p, const fields *edge,
                                edge_columns *c)
{
    c->separator = edge->separator;
    c->count = edge->count;
    c->src = c->margin = margin_of(edge);
    c->dst = c->src + 1;
    c->weight = c->count > c->dst + 1 ? c->dst + 1 : -1;
    fields header;
    const title *found = header_title(p, edge, l->line, &header, c);
    const bool certain = found && tells_ends(p, &header);
    for (const title *t = p->titles; t < p->titles + p->count; t++)
        if (t != found && !(certain && t < found) && !is_harmless(t, edge))
            return not_an_edge(t);
    found = found ? found : header_comment(p, edge, &header);
    if (!found && p->asked.count > 0)
        return use_request(l, p, NULL, &(fields){0}, c);
    if (!found && c->count > c->dst + 2)
        return LINE_FAIL(l, "there are %d columns, and no header. %s", c->count - c->margin,
                         say_which);
    /* Without a header no field may be empty, so the count of fields guards against a gap. */
    if (!found && c->separator == '\t' && c->margin == 0)
        c->separator = ' ';
    if (!found)
        return EW_OK;
    c->short_title_at = 0;
    if (header.count < edge->count && (p->asked.count == 0 || asks_by_name(p)))
        return refuse_header(found, &header, "the first edge has more fields than that");
    c->margin = c->margin < margin_of(&header) ? c->margin : margin_of(&header);
    c->count = header.count > edge->count ? header.count : edge->count;
    const text line = text_trim(title_text(found));
    snprintf(c->header, sizeof c->header, "%.*s", (int)(line.end - line.begin), line.begin);
    return p->asked.count > 0 ? use_request(l, p, found, &header, c)
                              : use_header(found, &header, edge, c);
}

ew_status refuse_row_numbers(const edge_columns *c)
{
    return FAIL(EW_ERROR_FORMAT,
                "line %" PRId64 ": this may be a header that is one name short, since the first "
                "column only counts the rows. %s",
                c->short_title_at, say_which);
}

ew_status find_edge_columns(lines *l, const char *asked, edge_columns *columns)
{
    preamble p = {0};
    fields first;
    *columns = (edge_columns){.separator = ' ', .weight = -1};
    TRY(parse_request(asked, &p.asked));
    TRY(read_preamble(l, &p, columns, &first));
    l->repeat = true;
    if (first.count > 0)
        return choose_columns(l, &p, &first, columns);
    /* Without edges, anything after a header that tells the ends is an edge that was not read. */
    if (p.count == 0)
        return EW_OK;
    const text last = title_text(&p.titles[p.count - 1]);
    split_fields(last, guess_separator(last), &first);
    return tells_ends(&p, &first) ? EW_OK : no_edges(&p);
}
