#include "expr/functions.h"

#include <string.h>

#define DEFINED(name, arity, text) {name, arity, .definition = (text)}

/* Where a definition has two branches, neither may overflow, since 0 times its slope must be 0. */
static const function functions[] = {
    {"neg", 1, EW_DO_NEG, {"-g"}, NULL},
    {"abs", 1, EW_DO_ABS, {"g * sign(a)"}, NULL},
    {"exp", 1, EW_DO_EXP, {"g * y"}, NULL},
    {"expm1", 1, EW_DO_EXPM1, {"g * exp(a)"}, NULL},
    {"log", 1, EW_DO_LOG, {"g / a"}, NULL},
    {"log1p", 1, EW_DO_LOG1P, {"g / (1 + a)"}, NULL},
    {"sqrt", 1, EW_DO_SQRT, {"g / (2 * y)"}, NULL},
    {"sin", 1, EW_DO_SIN, {"g * cos(a)"}, NULL},
    {"cos", 1, EW_DO_COS, {"-g * sin(a)"}, NULL},
    {"tanh", 1, EW_DO_TANH, {"g * (1 - y * y)"}, NULL},
    {"sigmoid", 1, EW_DO_SIGMOID, {"g * (y * (1 - y))"}, NULL},
    {"erf", 1, EW_DO_ERF, {"g * (1.1283791670955126 * exp(-(a * a)))"}, NULL},
    {"floor", 1, EW_DO_FLOOR, {NULL}, NULL},
    {"add", 2, EW_DO_ADD, {"g", "g"}, NULL},
    {"sub", 2, EW_DO_SUB, {"g", "-g"}, NULL},
    {"mul", 2, EW_DO_MUL, {"g * b", "g * a"}, NULL},
    {"div", 2, EW_DO_DIV, {"g / b", "-g * (y / b)"}, NULL},
    {"pow",
     2,
     EW_DO_POW,
     {"g * (b * pow(a, where(b == 0, 1, b - 1)))", "g * (y * log(where(a == 0, 1, a)))"},
     NULL},
    {"maximum",
     2,
     EW_DO_MAXIMUM,
     {"where(a == b, g / 2, where(a < b, 0, g))", "where(a == b, g / 2, where(b < a, 0, g))"},
     NULL},
    {"minimum",
     2,
     EW_DO_MINIMUM,
     {"where(a == b, g / 2, where(b < a, 0, g))", "where(a == b, g / 2, where(a < b, 0, g))"},
     NULL},
    {"lt", 2, EW_DO_LESS, {NULL}, NULL},
    {"le", 2, EW_DO_AT_MOST, {NULL}, NULL},
    {"eq", 2, EW_DO_EQUAL, {NULL}, NULL},
    {"where", 3, EW_DO_WHERE, {NULL, "where(a, g, 0)", "where(a, 0, g)"}, NULL},
    DEFINED("gt", 2, "b < a"),
    DEFINED("ge", 2, "b <= a"),
    DEFINED("ne", 2, "1 - (a == b)"),
    DEFINED("sign", 1, "(a > 0) - (a < 0)"),
    DEFINED("square", 1, "a * a"),
    DEFINED("reciprocal", 1, "1 / a"),
    DEFINED("rsqrt", 1, "1 / sqrt(a)"),
    /* The root of a sum of squares, whose slope at 0 is taken as 0. */
    DEFINED("root", 1, "where(a == 0, a, sqrt(where(a == 0, 1, a)))"),
    DEFINED("clamp_min", 2, "where(a < b, b, a)"),
    DEFINED("clamp_max", 2, "where(a > b, b, a)"),
    DEFINED("clamp", 3, "clamp_max(clamp_min(a, b), c)"),
    DEFINED("relu", 1, "where(a <= 0, 0, a)"),
    DEFINED("leaky_relu", 2, "where(a > 0, a, a * b)"),
    DEFINED("elu", 2, "where(a > 0, a, b * expm1(where(a > 0, 0, a)))"),
    DEFINED("selu", 1, "1.0507009873554805 * elu(a, 1.6732632423543772)"),
    DEFINED("silu", 1, "a * sigmoid(a)"),
    DEFINED("gelu", 1, "a * 0.5 * (1 + erf(a * 0.7071067811865476))"),
    DEFINED("gelu_tanh", 1, "a * 0.5 * (1 + tanh(0.7978845608028654 * (a + 0.044715 * a ** 3)))"),
    DEFINED("softplus", 1, "where(a > 0, a, 0) + log1p(exp(where(a > 0, -a, a)))"),
    DEFINED("logsigmoid", 1, "-softplus(-a)"),
    DEFINED("mish", 1, "a * tanh(softplus(a))"),
    DEFINED("cross", 2,
            "cat(slice(a, -1, 1, 3), slice(a, -1, 0, 1), -1) * "
            "cat(slice(b, -1, 2, 3), slice(b, -1, 0, 2), -1) - "
            "cat(slice(a, -1, 2, 3), slice(a, -1, 0, 2), -1) * "
            "cat(slice(b, -1, 1, 3), slice(b, -1, 0, 1), -1)"),
    {0},
};

const char *const reduction_names[] = {"sum",    "mean",   "max",       "min",  "peak",
                                       "argmax", "argmin", "logsumexp", "mass", "attend",
                                       "var",    "std",    NULL};

const function *function_of(ew_opcode code)
{
    const function *f = functions;
    while (f->code != code)
        f++;
    return f;
}

const function *function_named(const char *name, size_t length)
{
    for (const function *f = functions; f->name; f++)
        if (strlen(f->name) == length && memcmp(f->name, name, length) == 0)
            return f;
    return NULL;
}
