/* From text to terms, in one pass. Against a graph that has stopped, it only checks the syntax. */
#include "expr/functions.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define DIGITS "0123456789"

typedef struct word {
    const char *text;
    size_t length;
} word;

typedef struct variable {
    word name;
    term_id value;
} variable;

typedef struct parser {
    terms *g;
    const char *text, *at;
    const char *blamed; /* the place of the first failure */
    int depth;
    outline *outline;
    const int32_t *numbers;
    variable *variables; /* a hash table with room to spare */
    size_t room;
    const char *letters;
    const term_id *values;
} parser;

static term_id expression(parser *p);

/* A failure of syntax, which also ends the text. */
static term_id refuse(parser *p, const char *problem)
{
    if (!p->blamed && p->g->status == EW_OK) {
        p->g->stopped = false;
        terms_fail(p->g, "%s", problem);
        p->blamed = p->at;
    }
    p->at += strlen(p->at);
    return 0;
}

/* Notes where the graph has refused a term. */
static term_id built(parser *p, const char *place, term_id t)
{
    if (!p->blamed && p->g->status != EW_OK)
        p->blamed = place;
    return t;
}

static const char *next(parser *p)
{
    for (p->at += strspn(p->at, " \t\r\n"); *p->at == '#'; p->at += strspn(p->at, " \t\r\n"))
        p->at += strcspn(p->at, "\n");
    return p->at;
}

static bool accept(parser *p, const char *mark)
{
    const bool found = strncmp(next(p), mark, strlen(mark)) == 0;
    p->at += found ? strlen(mark) : 0;
    return found;
}

static void expect(parser *p, const char *mark)
{
    char problem[32];
    if (!accept(p, mark) && snprintf(problem, sizeof problem, "'%s' is expected", mark))
        refuse(p, problem);
}

/* Without taking it. Its length is 0 if there is none. */
static word name_ahead(parser *p)
{
    const char *at = next(p);
    if (*at == '$')
        return (word){at, 1 + strspn(at + 1, DIGITS)};
    return (word){at, strspn(at, DIGITS) ? 0 : strspn(at, LETTERS DIGITS)};
}

static bool is(word w, const char *text)
{
    return strlen(text) == w.length && memcmp(w.text, text, w.length) == 0;
}

static variable *find_variable(const parser *p, word name)
{
    if (!p->variables)
        return NULL;
    size_t at = hash_of(name.text, name.length) % p->room;
    while (p->variables[at].name.text &&
           (p->variables[at].name.length != name.length ||
            memcmp(p->variables[at].name.text, name.text, name.length) != 0))
        at = (at + 1) % p->room;
    return &p->variables[at];
}

static int32_t builtin_domain(word name)
{
    int32_t domain = NODE;
    while (domain > SHARED && !is(name, domain_name(NULL, domain)))
        domain--;
    return domain;
}

/* Whether the name stands for a value, and so for no input. */
static bool is_bound(const parser *p, word name)
{
    const variable *v = find_variable(p, name);
    return (v && v->name.text) || is(name, "inf") || is(name, "nan") ||
           (p->letters && name.length == 1 && strchr(p->letters, *name.text));
}

/* Of the graph. Names are numbered as they appear. */
static int32_t input_number(parser *p, word name, input_role role)
{
    outline *o = p->outline;
    p->at = name.text;
    if (!o || name.length == 0 || is(name, "$") || builtin_domain(name) || is_bound(p, name))
        return refuse(p, "the name of a tensor is expected");
    if (name.length >= NAME_BYTES)
        return refuse(p, "a name has more than 63 characters");
    const bool is_numbered = *name.text == '$';
    if (o->num_inputs && is_numbered != (*o->names[o->num_inputs - 1] == '$'))
        return refuse(p, "names and numbered inputs are mixed");
    long number = is_numbered ? strtol(name.text + 1, NULL, 10) : 0;
    while (!is_numbered && number < o->num_inputs && !is(name, o->names[number]))
        number++;
    if (number >= MAX_ARRAYS)
        return refuse(p, "there are more than 96 inputs");
    if (o->roles[number] && o->roles[number] != role)
        return refuse(p, "a tensor is shared, or has rows for nodes, or for edges, or is an index, "
                         "but this one is used in two of those ways");
    o->roles[number] = (uint8_t)role;
    memcpy(o->names[number], name.text, name.length);
    o->num_inputs = number < o->num_inputs ? o->num_inputs : (int32_t)number + 1;
    p->at += name.length;
    return p->numbers ? p->numbers[number] : (int32_t)number;
}

static int32_t domain(parser *p)
{
    const word name = name_ahead(p);
    const int32_t known = builtin_domain(name);
    p->at += name.length;
    if (known || name.length == 0)
        return known ? known : EDGE + refuse(p, "src, dst, edge, node or an index is expected");
    const int32_t index = input_number(p, name, ROLE_INDEX);
    const term *t = &p->g->at[term_input(p->g, index, EDGE)];
    if (dtype_is_float(t->dtype) || t->shape.ndim)
        built(p, name.text,
              terms_fail(p->g, "%s is an index, so it must be a vector of i32 or i64, not %s of %s",
                         input_name(p->g, index),
                         term_shape_text(p->g, (term_id)(t - p->g->at)).text,
                         ew_dtype_name(t->dtype)));
    return INDEXED + index;
}

/* An input whose name lies behind. */
static term_id input_in(parser *p, word name, int32_t rows)
{
    const char *resume = p->at;
    const int32_t number = input_number(p, name,
                                        rows == SHARED ? ROLE_SHARED
                                        : rows == EDGE ? ROLE_EDGES
                                                       : ROLE_NODES);
    p->at = *p->at && resume > p->at ? resume : p->at;
    return built(p, name.text, term_input(p->g, number, rows));
}

static int32_t integer(parser *p)
{
    char *end = NULL;
    const long value = strtol(next(p), &end, 10);
    if (end == p->at || value < -INT32_MAX || value > INT32_MAX)
        return refuse(p, "an integer is expected");
    p->at = end;
    return (int32_t)value;
}

static int32_t then_integer(parser *p)
{
    expect(p, ",");
    return integer(p);
}

static int32_t then_domain(parser *p)
{
    expect(p, ",");
    return domain(p);
}

static term_id then_expression(parser *p)
{
    expect(p, ",");
    return expression(p);
}

static row_shape then_shape(parser *p)
{
    row_shape shape = {0};
    while (shape.ndim < EW_MAX_DIMS && accept(p, ","))
        shape.at[shape.ndim++] = integer(p);
    return shape;
}

static term_id call_function(terms *g, const function *f, const term_id *of)
{
    term_id own[] = {of[0], of[1], of[2]};
    if (!f->definition)
        return term_apply(g, f->code, own[0], own[1], own[2]);
    terms_broadcast(g, own, f->arity, f->name);
    if (strcmp(f->name, "cross") == 0 && term_length(g, own[0], -1) != 3)
        return terms_fail(g, "cross needs a last axis of 3, but gets %s",
                          term_shape_text(g, of[0]).text);
    return parse_with(g, f->definition, "abc", own);
}

static bool is_last_integer(parser *p)
{
    const char *digits = next(p) + (*p->at == '-');
    const char *after = digits + strspn(digits, DIGITS);
    return after > digits && after[strspn(after, " \t\r\n")] == ')';
}

/* Its parts, and then the axis. They are joined as a balanced tree. */
static term_id joined(parser *p, bool stacks)
{
    enum { MOST_PARTS = 128 };
    term_id parts[MOST_PARTS];
    int count = 0;
    do {
        if (count == MOST_PARTS)
            return refuse(p, "there are more than 128 parts");
        parts[count++] = expression(p);
        expect(p, ",");
    } while (*p->at && !is_last_integer(p));
    const int32_t axis = integer(p);
    for (int i = 0; stacks && i < count; i++)
        parts[i] = term_unsqueeze(p->g, parts[i], axis);
    for (int step = 1; step < count; step *= 2)
        for (int i = 0; i + step < count; i += 2 * step)
            parts[i] = term_cat(p->g, parts[i], parts[i + step], axis);
    return parts[0];
}

static term_id over_axis(parser *p, word name, term_id x, int32_t axis)
{
    terms *g = p->g;
    const term_id summed = is(name, "norm") ? term_apply(g, EW_DO_MUL, x, x, 0) : x;
    const term_id values[] = {term_squeeze(g, term_sum(g, summed, axis), axis),
                              term_number(g, term_length(g, x, axis))};
    return parse_with(g,
                      is(name, "sum")    ? "a"
                      : is(name, "mean") ? "a / b"
                                         : "root(a)",
                      "ab", values);
}

/* The functions of one value and then integers. Gives -1 for any other name. */
static term_id rearranged(parser *p, word name, term_id x)
{
    terms *g = p->g;
    if (is(name, "reshape") || is(name, "expand"))
        return (is(name, "expand") ? term_expand : term_reshape)(g, x, then_shape(p));
    if (is(name, "unsqueeze"))
        return term_unsqueeze(g, x, then_integer(p));
    if (is(name, "norm"))
        return over_axis(p, name, x, then_integer(p));
    if (!is(name, "slice") && !is(name, "swap"))
        return -1;
    const int32_t axis = then_integer(p);
    const int32_t second = then_integer(p);
    return is(name, "swap") ? term_swap(g, x, axis, second)
                            : term_slice(g, x, axis, second, then_integer(p));
}

static term_id reduced(parser *p, word name, ew_opcode code, term_id x)
{
    const term_id score = code == EW_DO_ATTEND ? then_expression(p) : 0;
    expect(p, ",");
    if (code <= EW_DO_MEAN && is_last_integer(p))
        return over_axis(p, name, x, integer(p));
    return term_reduce(p->g, code, x, score, domain(p));
}

static term_id dropped(parser *p, term_id x)
{
    const term *t = &p->g->at[x];
    const term_id rate = then_expression(p);
    const term_id values[] = {x, rate, term_random(p->g, then_expression(p), t->domain, t->shape)};
    return parse_with(p->g, "a * where(c < b, 0, 1 / where(b == 1, 1, 1 - b))", "abc", values);
}

/* The functions that start with a value. Gives -1 for an unknown name. */
static term_id applied(parser *p, word name, term_id x)
{
    terms *g = p->g;
    const function *f = function_named(name.text, name.length);
    term_id of[3] = {x};
    for (int i = 1; f && i < f->arity; i++)
        of[i] = then_expression(p);
    if (f)
        return call_function(g, f, of);
    for (int i = 0; reduction_names[i]; i++)
        if (is(name, reduction_names[i]))
            return reduced(p, name, EW_DO_SUM + i, x);
    for (ew_dtype dtype = EW_F32; dtype <= EW_BF16; dtype++)
        if (is(name, ew_dtype_name(dtype)))
            return term_cast(g, x, dtype);
    if (is(name, "softmax") || is(name, "softmax_strict"))
        return term_softmax(g, x, accept(p, ",") ? domain(p) : DST, !is(name, "softmax"));
    if (is(name, "total"))
        return term_reduce(g, EW_DO_SUM, x, 0, SHARED);
    if (is(name, "outer"))
        return term_outer(g, x, then_expression(p));
    if (is(name, "dropout"))
        return dropped(p, x);
    if (is(name, "won") || is(name, "rows"))
        return (is(name, "won") ? term_won : term_rows)(g, x, then_domain(p));
    if (!is(name, "random"))
        return rearranged(p, name, x);
    const int32_t rows = then_domain(p);
    return term_random(g, x, rows, then_shape(p));
}

/* After its name and the opening bracket. */
static term_id call(parser *p, word name)
{
    const word first = name_ahead(p);
    const char *after = first.text + first.length;
    term_id result = 0;
    if (is(name, "rows") && first.length && !is_bound(p, first) &&
        after[strspn(after, " \t\r\n")] == ',') {
        p->at = after;
        result = input_in(p, first, then_domain(p));
    } else if (is(name, "degree")) {
        result = term_degree(p->g, domain(p));
    } else if (is(name, "cat") || is(name, "stack")) {
        result = joined(p, is(name, "stack"));
    } else {
        result = applied(p, name, expression(p));
    }
    if (result < 0) {
        p->at = name.text;
        return refuse(p, "there is no such function");
    }
    expect(p, ")");
    return built(p, name.text, result);
}

static term_id indexed(parser *p, word name, term_id x)
{
    const char *place = p->at;
    const int32_t rows = domain(p);
    expect(p, "]");
    return built(p, place, term_gather(p->g, name.length ? input_in(p, name, rows) : x, rows));
}

static term_id number(parser *p)
{
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    char *end = NULL;
    const double value = plain ? strtod_l(p->at, &end, plain) : 0;
    if (plain)
        freelocale(plain);
    if (!end || end == p->at)
        return refuse(p, "a value is expected");
    p->at = end;
    return term_number(p->g, value);
}

static term_id primary(parser *p)
{
    if (accept(p, "(")) {
        const term_id inner = expression(p);
        expect(p, ")");
        return inner;
    }
    const word name = name_ahead(p);
    if (name.length == 0 || is(name, "inf") || is(name, "nan"))
        return number(p);
    p->at += name.length;
    if (accept(p, "("))
        return call(p, name);
    if (!is_bound(p, name))
        return accept(p, "[") ? indexed(p, name, 0) : input_in(p, name, SHARED);
    return p->letters ? p->values[strchr(p->letters, *name.text) - p->letters]
                      : find_variable(p, name)->value;
}

static term_id named(parser *p, const char *place, const char *name, term_id a, term_id b)
{
    const function *f = function_named(name, strlen(name));
    return built(p, place,
                 f ? call_function(p->g, f, (term_id[]){a, b, 0}) : term_matmul(p->g, a, b));
}

static term_id unary(parser *p)
{
    const char *place = next(p);
    if (p->depth == EW_EXPR_MAX_DEPTH)
        return refuse(p, "the expression is nested more than 100 deep");
    p->depth++;
    const bool negates = accept(p, "-");
    term_id x = negates ? named(p, place, "neg", unary(p), 0) : primary(p);
    while (!negates && accept(p, "["))
        x = indexed(p, (word){0}, x);
    place = next(p);
    if (accept(p, "**"))
        x = named(p, place, "pow", x, unary(p));
    p->depth--;
    return x;
}

/* Operators that bind at least as tightly as `level`. */
static term_id infix(parser *p, int level)
{
    static const struct {
        const char *mark, *name;
        int level;
    } all[] = {{"<=", "le", 0}, {">=", "ge", 0}, {"==", "eq", 0}, {"!=", "ne", 0},
               {"<", "lt", 0},  {">", "gt", 0},  {"+", "add", 1}, {"-", "sub", 1},
               {"*", "mul", 2}, {"/", "div", 2}, {"@", "", 2}};
    term_id x = unary(p);
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        const char *place = next(p);
        if (all[i].level >= level && *place == *all[i].mark && accept(p, all[i].mark)) {
            x = named(p, place, all[i].name, x, infix(p, all[i].level + 1));
            i = (size_t)-1;
        }
    }
    return x;
}

static term_id expression(parser *p)
{
    return infix(p, 0);
}

static bool statement(parser *p)
{
    const word name = name_ahead(p);
    p->at += name.length;
    if (name.length == 0 || !accept(p, "=") || *p->at == '=') {
        p->at = name.text;
        return false;
    }
    if (*name.text == '$' || builtin_domain(name) || is(name, "inf") || is(name, "nan")) {
        p->at = name.text;
        return refuse(p, "this name cannot be given a value");
    }
    const term_id value = expression(p);
    expect(p, ";");
    variable *v = find_variable(p, name);
    if (v)
        *v = (variable){name, value};
    return true;
}

static ew_status blame(const parser *p)
{
    const char *place = p->blamed ? p->blamed : p->at;
    const char *line = place;
    while (line > p->text && line[-1] != '\n')
        line--;
    int number = 1;
    for (const char *at = p->text; at < line; at++)
        number += *at == '\n';
    char sample[25] = "";
    for (size_t i = 0; i + 1 < sizeof sample && place[i] && place[i] != '\n'; i++)
        sample[i] = place[i] >= ' ' && place[i] <= '~' ? place[i] : (char)'?';
    return FAIL(p->g->status, "%s (line %d, column %td, at %s%s%s)", ew_last_error(), number,
                place - line + 1, *place ? "'" : "the end", sample, *place ? "'" : "");
}

static ew_status parse_all(parser *p, term_list *results)
{
    if (strnlen(p->text, EW_EXPR_MAX_BYTES + 1) > EW_EXPR_MAX_BYTES)
        return FAIL(EW_ERROR_ARGUMENT, "the text has more than %d bytes", EW_EXPR_MAX_BYTES);
    p->room = 1;
    for (const char *at = strchr(p->text, '='); at; at = strchr(at + 1, '='))
        p->room += 2;
    p->variables = calloc(p->room, sizeof *p->variables);
    if (!p->variables)
        return error_host_memory();
    while (statement(p))
        ;
    results->count = 0;
    do {
        const term_id result = results->count < MAX_ARRAYS ? expression(p) : -1;
        if (result < 0)
            refuse(p, "there are more than 96 results");
        else
            results->at[results->count++] = result;
    } while (accept(p, ","));
    if (*next(p))
        refuse(p, "an operator or the end is expected");
    free(p->variables);
    return p->g->status == EW_OK ? EW_OK : blame(p);
}

ew_status parse_outline(const char *text, outline *o)
{
    terms *g = terms_create();
    if (!g)
        return error_host_memory();
    g->stopped = true;
    *o = (outline){0};
    term_list results = {0};
    const ew_status status = parse_all(&(parser){g, text, text, .outline = o}, &results);
    o->num_results = results.count;
    free(g);
    return status;
}

ew_status parse_terms(terms *g, const char *text, const int32_t *numbers, term_list *results)
{
    outline o = {0};
    return parse_all(&(parser){g, text, text, .outline = &o, .numbers = numbers}, results);
}

term_id parse_with(terms *g, const char *text, const char *letters, const term_id *values)
{
    if (g->stopped)
        return 0;
    parser p = {g, text, text, .letters = letters, .values = values};
    const term_id result = expression(&p);
    return *next(&p) ? refuse(&p, "an operator or the end is expected") : result;
}
