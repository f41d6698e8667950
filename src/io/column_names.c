/* A name is cut into words, as in "dst_idx", "FromNodeId" or "edge type", and means what they do.
 */
#include "io/column_names.h"

#include <stdio.h>
#include <string.h>

enum { WORD_BYTES = 32 };

/* Ends also have names that other columns use, such as the start of an interval. */
static const char plain_ends[] = " source src from target tgt trg dst dest destination to ";
static const char *const vocabulary[] = {
    [SOURCE] = " source src from head start origin sender subject ",
    [TARGET] = " target tgt trg dst dest destination to tail end receiver recipient object ",
    [WEIGHT] = " weight wt wgt value val ",
    [AMOUNT] = " cost distance dist length score rating strength count similarity capacity affinity"
               " probability prob confidence frequency freq amount flow intensity correlation ",
    [OTHER] =
        " unnamed time timestamp datetime ts date day month year type etype label relation rel"
        " predicate kind class category name key split ",
};
static const char *const fillers[] = {"node", "vertex", "edge", "nodeid", "index",
                                      "idx",  "nid",    "eid",  "id"};

typedef struct name {
    unsigned roles;        /* a bit for each that one of its words has */
    bool has_id, is_plain; /* a word like "id"; a word of plain_ends */
    char stem[WORD_BYTES]; /* the words but for fillers and an ordinal, joined */
    int ordinal;           /* a last 0 to 9 or a to c, from 0; or -1 */
} name;

static bool is_letter(char c)
{
    return (lower_case(c) >= 'a' && lower_case(c) <= 'z') || (c & 0x80) || c == '?';
}

static bool is_capital(char c)
{
    return c != lower_case(c);
}

/* A run of digits or of letters, which a capital after a small one ends too. */
static bool take_word(text *rest, char *word)
{
    const char *at = rest->begin;
    while (at < rest->end && !is_letter(*at) && !is_digit(*at))
        at++;
    size_t used = 0;
    for (const char *first = at; at < rest->end; at++) {
        if (!(is_digit(*first) ? is_digit(*at) : is_letter(*at)) ||
            (at > first && is_capital(*at) && !is_capital(at[-1])))
            break;
        if (used < WORD_BYTES - 1)
            word[used++] = lower_case(*at);
    }
    word[used] = '\0';
    rest->begin = at;
    return used > 0;
}

/* In the singular or the plural. */
static bool lists(const char *list, const char *word)
{
    char padded[WORD_BYTES + 2];
    const int length = (int)strlen(word);
    snprintf(padded, sizeof padded, " %s ", word);
    if (strstr(list, padded))
        return true;
    snprintf(padded, sizeof padded, " %.*s ", length - 1, word);
    return length > 3 && word[length - 1] == 's' && strstr(list, padded);
}

static role role_of_word(const char *word)
{
    for (int r = SOURCE; r <= OTHER; r++)
        if (lists(vocabulary[r], word))
            return (role)r;
    return UNKNOWN;
}

/* As in "fromnodeid". Returns whether one of them was a word for an id. */
static bool strip_fillers(char *word)
{
    bool has_id = false;
    for (size_t i = 0; i < sizeof fillers / sizeof *fillers && role_of_word(word) == UNKNOWN; i++) {
        const size_t length = strlen(word);
        const size_t size = strlen(fillers[i]);
        if (length >= size && strcmp(word + length - size, fillers[i]) == 0)
            word[length - size] = '\0';
        else if (strncmp(word, fillers[i], size) == 0)
            memmove(word, word + size, length - size + 1);
        else
            continue;
        has_id |= i > 2;
        i = (size_t)-1;
    }
    return has_id;
}

static name parse_name(text rest)
{
    name n = {.ordinal = -1};
    const char *unit = memchr(rest.begin, '(', (size_t)(rest.end - rest.begin));
    rest.end = unit ? unit : rest.end;
    char word[WORD_BYTES];
    char next[WORD_BYTES];
    while (take_word(&rest, word)) {
        const bool is_last = !take_word(&(text){rest.begin, rest.end}, next);
        if (is_last && !word[1] && strchr("0123456789abc", word[0])) {
            n.ordinal = word[0] - (is_digit(word[0]) ? '0' : 'a');
            break;
        }
        n.has_id |= strip_fillers(word);
        n.roles |= word[0] ? 1U << role_of_word(word) : 0;
        n.is_plain |= word[0] && lists(plain_ends, word);
        const size_t used = strlen(n.stem);
        memcpy(n.stem + used, word, strnlen(word, sizeof n.stem - 1 - used));
    }
    return n;
}

static role role_of(const name *n, text whole)
{
    const unsigned known = n->roles & ~(1U << UNKNOWN);
    if (text_empty(whole) || (known & 1U << OTHER) || (!n->roles && n->has_id && n->ordinal < 0))
        return OTHER;
    if (strcmp(n->stem, "w") == 0 || known == (1U << WEIGHT | 1U << AMOUNT))
        return WEIGHT;
    for (int r = SOURCE; r <= AMOUNT; r++)
        if (known == 1U << r)
            return (role)r;
    return UNKNOWN;
}

int count_role(const meanings *m, int columns, role wanted, int *first)
{
    int found = 0;
    for (int i = 0; i < columns; i++)
        if (m->of[i] == wanted && found++ == 0)
            *first = i;
    return found;
}

static int find_letter(const name *names, int count, char letter)
{
    for (int i = 0; letter && i < count; i++)
        if (names[i].stem[0] == letter && !names[i].stem[1] && names[i].ordinal < 0)
            return i;
    return -1;
}

/* Letters mean something only together: the two ends, and then what is between them. */
static bool read_letters(const name *names, int count, meanings *m)
{
    static const char sets[][5] = {"uv", "htr", "sopr", "st", "sd"};
    for (size_t i = 0; i < sizeof sets / sizeof *sets; i++) {
        if (find_letter(names, count, sets[i][0]) < 0 || find_letter(names, count, sets[i][1]) < 0)
            continue;
        for (int k = 0; k < 4; k++) {
            const int column = find_letter(names, count, sets[i][k]);
            if (column >= 0)
                m->of[column] = k == 0 ? SOURCE : k == 1 ? TARGET : OTHER;
        }
        return true;
    }
    return false;
}

/* Names that only count, such as "node1" or "V1", say what no header does. */
static void read_ordinals(const name *names, int count, meanings *m)
{
    int first = -1;
    for (int i = 0; i < count; i++)
        if (m->of[i] == UNKNOWN && names[i].ordinal >= 0 &&
            (first < 0 || names[i].ordinal < names[first].ordinal))
            first = i;
    if (first < 0 || names[first].ordinal > 1)
        return;
    for (int i = 0; i < count; i++) {
        const int ordinal = names[i].ordinal - names[first].ordinal;
        if (m->of[i] == UNKNOWN && ordinal >= 0 && ordinal < 3 &&
            strcmp(names[i].stem, names[first].stem) == 0)
            m->of[i] = ordinal == 0 ? SOURCE : ordinal == 1 ? TARGET : AMOUNT;
    }
}

meanings meanings_of(const fields *header)
{
    const int count = header->count;
    name names[MAX_FIELDS];
    meanings m = {.src = -1, .dst = -1};
    for (int i = 0; i < count; i++) {
        names[i] = parse_name(header->at[i]);
        m.of[i] = role_of(&names[i], header->at[i]);
    }
    int src = -1;
    int dst = -1;
    if (count_role(&m, count, SOURCE, &src) + count_role(&m, count, TARGET, &dst) == 0 &&
        !read_letters(names, count, &m))
        read_ordinals(names, count, &m);
    if (count_role(&m, count, SOURCE, &src) != 1 || count_role(&m, count, TARGET, &dst) != 1)
        return m;
    /* A triple goes from its head to its tail, and an arrow from its tail to its head. */
    if (dst < src && strcmp(names[dst].stem, "tail") == 0)
        return m;
    m.src = src;
    m.dst = dst;
    m.is_sure = names[src].is_plain && names[dst].is_plain &&
                !((names[src].roles | names[dst].roles) & 1U << UNKNOWN);
    return m;
}
