/* A line before the first edge is skipped only if it cannot be a damaged edge or one between named
 * nodes: it has a word in it, and it lacks the edges' shape, is the header, or precedes a header
 * with known names. */
#include "io/edge_columns.h"

#include "io/edges.h"
#include "io/number.h"
#include "runtime/log.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum { MAX_TITLES = 16, TITLE_BYTES = 1024 };

typedef enum role { UNKNOWN, SOURCE, DESTINATION, WEIGHT, OTHER } role;

typedef struct title {
    char line[TITLE_BYTES];
    int64_t number;
} title;

typedef struct preamble {
    int count;
    title titles[MAX_TITLES];
    title comment; /* the last one, which may be a header */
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

/* By the letters and digits of a name, without "node" and "id" around them. */
static role role_of(text name)
{
    static const char *const names[] = {
        [SOURCE] = " source src from u head start origin sender 1 ",
        [DESTINATION] = " target dst dest destination to v tail end receiver 2 ",
        [WEIGHT] = " weight weights value values w edgeweight ",
        [OTHER] =
            " id index edge edgeid unnamed0 time timestamp ts date year type label relation "};
    char word[40] = " ";
    size_t used = 1;
    for (const char *at = name.begin; at < name.end && *at != '(' && used < sizeof word - 2; at++)
        if (is_digit(*at) || (lower_case(*at) >= 'a' && lower_case(*at) <= 'z'))
            word[used++] = lower_case(*at);
    if (used == 1)
        return text_empty(name) ? OTHER : UNKNOWN;
    char *core = word;
    for (const char *const *affix = (const char *const[]){"id", "node", NULL}; *affix; affix++) {
        const size_t length = strlen(*affix);
        if (word + used > core + 1 + length && memcmp(word + used - length, *affix, length) == 0)
            used -= length;
        else if (word + used > core + 1 + length && memcmp(core + 1, *affix, length) == 0)
            *(core += length) = ' ';
    }
    memcpy(word + used, " ", 2);
    for (int r = SOURCE; r <= OTHER; r++)
        if (strstr(names[r], core))
            return (role)r;
    return UNKNOWN;
}

static bool is_number(text t)
{
    double value = 0;
    return parse_real(t, '.', &value) != NUMBER_INVALID ||
           parse_real(t, ',', &value) != NUMBER_INVALID;
}

static int count_numbers(const fields *f)
{
    int numbers = 0;
    for (int i = 0; i < f->count; i++)
        numbers += is_number(f->at[i]);
    return numbers;
}

static int count_role(const fields *f, role wanted, int *column)
{
    int found = 0;
    for (int i = 0; i < f->count; i++)
        if (role_of(f->at[i]) == wanted && found++ == 0)
            *column = i;
    return found;
}

static bool names_both_ends(const fields *f, int *src, int *dst)
{
    return count_numbers(f) == 0 && count_role(f, SOURCE, src) == 1 &&
           count_role(f, DESTINATION, dst) == 1;
}

void split_edge_line(text line, char separator, fields *f)
{
    if (separator == '\t' && !memchr(line.begin, '\t', (size_t)(line.end - line.begin)))
        separator = ' ';
    split_fields(line, separator, f);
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

/* Whether the edges start here: two numbers lead the line, or stand where the line before it has
 * the names of the two ends. */
static bool is_edge(const fields *f, const preamble *p)
{
    int src = margin_of(f);
    int dst = src + 1;
    if (dst < f->count && is_number(f->at[src]) && is_number(f->at[dst]))
        return true;
    if (p->count == 0)
        return false;
    fields header;
    split_edge_line(title_text(&p->titles[p->count - 1]), f->separator, &header);
    return names_both_ends(&header, &src, &dst) && src < f->count && dst < f->count &&
           (is_number(f->at[src]) || is_number(f->at[dst]));
}

static ew_status not_an_edge(const title *t)
{
    return FAIL(EW_ERROR_FORMAT,
                "line %" PRId64 ": '%s' is neither a title nor an edge; an edge is two whole "
                "numbers and perhaps a weight, and a comment starts with #",
                t->number, text_excerpt(title_text(t)).text);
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
            return not_an_edge(&p->titles[1]);
        if (first->count > 0) {
            keep_title(&p->titles[p->count++], l->line, l->number);
        } else if (text_starts(line, "#") || text_starts(line, "%")) {
            note_promise(l, columns);
            line.begin++;
            keep_title(&p->comment, text_trim(line), l->number);
        }
        TRY(lines_next(l));
    }
    return EW_OK;
}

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

/* Takes the columns from a header, unless it names neither end. */
static ew_status use_header(const title *t, const fields *header, edge_columns *c)
{
    c->count = header->count;
    if (!names_both_ends(header, &c->src, &c->dst)) {
        c->src =
            c->margin + (header->count - c->margin > 2 && role_of(header->at[c->margin]) == OTHER);
        c->dst = c->src + 1;
        if (c->dst >= header->count || role_of(header->at[c->src]) > SOURCE ||
            (role_of(header->at[c->dst]) != UNKNOWN && role_of(header->at[c->dst]) != DESTINATION))
            return FAIL(EW_ERROR_FORMAT,
                        "line %" PRId64 ": the header '%s' does not say which columns are the "
                        "edge's ends; call them source and target",
                        t->number, text_excerpt(title_text(t)).text);
    }
    c->weight = -1;
    const int weights = count_role(header, WEIGHT, &c->weight);
    int unknown = 0;
    for (int i = 0; weights == 0 && i < header->count; i++)
        if (i != c->src && i != c->dst && role_of(header->at[i]) != OTHER && unknown++ == 0)
            c->weight = i;
    if (weights > 1 || unknown > 1)
        return FAIL(
            EW_ERROR_FORMAT,
            "line %" PRId64
            ": several columns could be the weight; call one of them weight, or remove them",
            t->number);
    return EW_OK;
}

static void warn_of_unused(const fields *header, const edge_columns *c)
{
    for (int i = 0; i < header->count; i++)
        if (i != c->src && i != c->dst && i != c->weight && !text_empty(header->at[i]))
            log_message(EW_LOG_WARNING, "the column '%s' of the edge list is not used",
                        text_excerpt(header->at[i]).text);
}

/* The header is the last title with words, if it has a name for each column, or else a comment that
 * names both ends. */
static const title *find_header(const preamble *p, const fields *edge, fields *header)
{
    int src = 0;
    int dst = 0;
    int last = p->count - 1;
    while (last >= 0 && !has_word(title_text(&p->titles[last])))
        last--;
    if (last >= 0) {
        const text line = title_text(&p->titles[last]);
        split_edge_line(line, edge->separator, header);
        if (header->count >= edge->count && names_both_ends(header, &src, &dst))
            return &p->titles[last];
        if (header->count == edge->count && count_numbers(header) == 0)
            return &p->titles[last];
    }
    split_edge_line(title_text(&p->comment), edge->separator, header);
    return header->count == edge->count && names_both_ends(header, &src, &dst) ? &p->comment : NULL;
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
    const title *found = find_header(p, edge, &header);
    int src = 0;
    int dst = 0;
    const bool certain = found && found != &p->comment && names_both_ends(&header, &src, &dst);
    for (const title *t = p->titles; t < p->titles + p->count; t++)
        if (t != found && !(certain && t < found) && !is_harmless(t, edge))
            return not_an_edge(t);
    if (!found && c->count > c->dst + 2)
        return LINE_FAIL(
            l, "there are %d columns, and no header to say which are source, target and weight",
            c->count - c->margin);
    /* Without a header no field may be empty, so the count of fields guards against a gap. */
    if (!found && c->separator == '\t' && c->margin == 0)
        c->separator = ' ';
    if (!found)
        return EW_OK;
    c->margin = c->margin < margin_of(&header) ? c->margin : margin_of(&header);
    TRY(use_header(found, &header, c));
    warn_of_unused(&header, c);
    const text line = text_trim(title_text(found));
    snprintf(c->header, sizeof c->header, "%.*s", (int)(line.end - line.begin), line.begin);
    return EW_OK;
}

ew_status find_edge_columns(lines *l, edge_columns *columns)
{
    preamble p = {0};
    fields first;
    *columns = (edge_columns){.separator = ' ', .weight = -1};
    TRY(read_preamble(l, &p, columns, &first));
    l->repeat = true;
    if (first.count > 0)
        return choose_columns(l, &p, &first, columns);
    /* Without edges, anything after a header that names both ends is an edge that was not read. */
    if (p.count == 0)
        return EW_OK;
    const title *last = &p.titles[p.count - 1];
    split_fields(title_text(last), guess_separator(title_text(last)), &first);
    return names_both_ends(&first, &columns->src, &columns->dst) ? EW_OK : not_an_edge(last);
}
