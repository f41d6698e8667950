/* Expressions. The CPU's scalar f64 is checked against loops and slopes here, and against PyTorch
 * in test_expr_random.py. Every other device, dtype and strategy is checked against that. */
#include "support/cases.h"

#include <dirent.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TABLE = 5, TERMS = 6, INPUTS = 8, INDEX = 6, SEED = 7 };
static const char *const names[INPUTS] = {"S", "D", "E", "N", "W", "T", "I", "K"};

/* S, D, E and T have rows of [heads, width], and N of [TERMS]; W is [TERMS, width]. */
static const struct {
    const char *text;
    char rows; /* of the result, which is [heads, width] too */
} texts[] = {
    {"sum(sigmoid(D[dst] + S[src]) * S[src], dst)", 'D'},
    {"a = softmax(sum(D[dst] * (S[src] + N[edge] @ W), -1)); sum(unsqueeze(a, -1) * E[edge], dst)",
     'D'},
    {"m = S[src] * T[I]; max(m, dst) + min(m, dst) * 2 + var(m, dst) + mean(m, dst)", 'D'},
    {"dropout(tanh(E[edge]) * sum(sum(S[src] * D[dst], -1), -1), 0.25, K)", 'E'},
    {"maximum(logsumexp(gelu(S[src] - E[edge]), src), -9)", 'S'},
    {"sum(S[src] * unsqueeze(slice(N[edge], 0, 1, 2), 0), dst) + sum(S[src], dst)", 'D'},
    {"softmax(E[edge] * 3, src) * unsqueeze(sum(S[src] * D[dst], -1), -1)", 'E'},
    {"sum(cos(S[src] * 9) * log1p(abs(E[edge])) + sin(D[dst]) / (2 + T[I]), src)", 'S'},
    {"mean(((S[src] - D[dst]) @ swap(W, 0, 1)) @ W, dst)", 'D'},
    {"sum(softplus(S[src] @ (swap(W, 0, 1) @ W)) * (E[edge] @ (swap(W, 0, 1) @ W)), dst)", 'D'},
    {"sum(sum(S[src], dst)[dst] * expm1(E[edge]) * (2 + S[src]) ** erf(T[I]), I)", 'T'},
    {"x = cat(unsqueeze(S[src], -1), unsqueeze(E[edge], -1), -1); norm(x * x + 1, -1)", 'E'},
};
enum { TEXTS = COUNT_OF(texts), COMPILED_TEXTS = 4 };

typedef struct problem {
    ew_context *context;
    const ew_graph *graph;
    ew_expr *expr;
    array *inputs[INPUTS], *grads[INPUTS], *out, *upstream;
    ew_named named[INPUTS], wanted[INPUTS];
    int32_t num_inputs, num_grads;
} problem;

static void free_expr(void *expr)
{
    ew_expr_free(expr);
}

static ew_expr *parsed(const char *text)
{
    ew_expr *expr = NULL;
    OK(ew_expr_parse(text, &expr));
    defer(free_expr, expr);
    return expr;
}

/* With the values of `model`, if there is one. */
static array *filled_like(array *a, const array *model)
{
    if (!model)
        return array_randomize(a, SMOOTH);
    memcpy(a->values, model->values, (size_t)a->count * sizeof *a->values);
    return array_upload(a);
}

static problem make_problem(ew_context *context, const edge_set *edges, int which, ew_dtype dtype,
                            const int64_t *row, const problem *model)
{
    problem p = {context, graph_of(context, edges), parsed(texts[which].text)};
    const int64_t counts[] = {edges->num_src, edges->num_dst, edges->count,
                              edges->count,   TERMS,          TABLE};
    for (int i = 0; i < INPUTS; i++) {
        if (!strstr(texts[which].text, names[i]))
            continue;
        const int32_t ndim = i == 3 || i == 4 ? 2 : 3;
        const int64_t shape[] = {counts[i % INDEX], i == 3 ? TERMS : row[i == 4], row[1]};
        const arrangement how =
            model || random_below(2) ? DENSE : (arrangement)random_below(WRITABLE_ARRANGEMENTS);
        if (i < INDEX) {
            p.inputs[i] = filled_like(array_new(context, dtype, how, ndim, shape),
                                      model ? model->inputs[i] : NULL);
            p.grads[i] = array_new(context, dtype, how, ndim, shape);
            p.wanted[p.num_grads++] = (ew_named){names[i], &p.grads[i]->tensor};
        } else {
            p.inputs[i] = array_new(context, EW_I64, DENSE, SHAPE(i == SEED ? 1 : edges->count));
            for (int64_t k = 0; k < p.inputs[i]->count; k++)
                p.inputs[i]->values[k] = (double)(k * k % (TABLE - 1));
            array_upload(p.inputs[i]);
        }
        p.named[p.num_inputs++] = (ew_named){names[i], &p.inputs[i]->tensor};
    }
    const int64_t rows = counts[strchr("SDENWT", texts[which].rows) - "SDENWT"];
    p.out = array_new(context, dtype, DENSE, SHAPE(rows, row[0], row[1]));
    p.upstream = filled_like(array_new(context, dtype, DENSE, SHAPE(rows, row[0], row[1])),
                             model ? model->upstream : NULL);
    return p;
}

static ew_status forward(const problem *p)
{
    const ew_expr_args args = {sizeof args,     p->expr, p->named,
                               &p->out->tensor, NULL,    p->num_inputs};
    return ew_evaluate(p->context, p->graph, &args);
}

static void both_ways(const problem *p)
{
    const ew_expr_args args = {sizeof args, p->expr,       p->named,    &p->upstream->tensor,
                               p->wanted,   p->num_inputs, p->num_grads};
    OK(forward(p));
    OK(ew_evaluate_backward(p->context, p->graph, &args));
}

static ew_context *scalar_context(void)
{
    ew_context *context = cpu_context();
    ew_context_set_tuning(context, &(ew_tuning){.vector_bytes = 1});
    return context;
}

/* Terms cancel, so the error follows the largest result. Halves round in products and casts. */
static void expect_like(array *a, array *model, bool rounds_inside)
{
    const ew_dtype dtype = a->tensor.dtype;
    const double unit = dtype == EW_F64 ? 1e-12 : rounds_inside && dtype != EW_F32 ? 0.05 : 3e-5;
    const double *wanted = array_download(model);
    double *slack = test_memory(a->count, sizeof *slack);
    double size = 1;
    for (int64_t k = 0; k < a->count; k++)
        size = fmax(size, fabs(wanted[k]));
    for (int64_t k = 0; k < a->count; k++)
        slack[k] = size * unit;
    EXPECT_CLOSE(a, wanted, slack);
}

static void check(ew_context *context, const edge_set *edges, int which, ew_dtype dtype,
                  const int64_t *row)
{
    const int scope = scope_open();
    describe("%s; %s, rows of %d x %d, %d edges", texts[which].text, ew_dtype_name(dtype),
             (int)row[0], (int)row[1], (int)edges->count);
    const problem p = make_problem(context, edges, which, dtype, row, NULL);
    const problem model = make_problem(scalar_context(), edges, which, EW_F64, row, &p);
    both_ways(&p);
    both_ways(&model);
    const bool rounds_inside = strchr(texts[which].text, '@');
    expect_like(p.out, model.out, rounds_inside);
    for (int i = 0; i < INDEX; i++)
        if (p.grads[i])
            expect_like(p.grads[i], model.grads[i], rounds_inside);
    scope_close(scope);
}

static const int64_t rows[][2] = {{1, 1},  {2, 4}, {3, 5},  {1, 128}, {4, 32},
                                  {2, 24}, {1, 3}, {40, 2}, {1, 530}};

/* Products of wide rows would overflow f16. */
static ew_dtype dtype_for(int which)
{
    const ew_dtype dtype = PICK(float_dtypes);
    return dtype == EW_F16 && strchr(texts[which].text, '@') ? EW_F32 : dtype;
}

START_TEST(every_text_matches_under_every_strategy)
{
    SKIP_IF(!strategy(_i), "this processor lacks the instructions");
    ew_tuning tuning = *strategy(_i);
    tuning.compiling = 1;
    ew_context *context = exact_context(&tuning);
    random_seed((uint64_t)_i);
    for (int which = 0; which < TEXTS; which++) {
        const edge_set edges =
            which % 2 ? small_edges() : random_edges(tested.small_tier ? 100 : 1500);
        const bool takes_widest =
            !tested.small_tier || (which % 2 && !strchr(texts[which].text, '@'));
        check(context, &edges, which, dtype_for(which),
              rows[random_below(COUNT_OF(rows) - !takes_widest)]);
    }
}
END_TEST

START_TEST(every_graph_case_matches)
{
    const edge_set edges = graph_case(_i);
    SKIP_IF(tested.small_tier && edges.count + edges.num_dst > 3000,
            "it is too large for this tier");
    ew_context *context = exact_context(&(ew_tuning){.compiling = tested.is_emulated});
    for (int which = 0; which < COMPILED_TEXTS; which++)
        check(context, &edges, which, EW_F64, rows[1]);
}
END_TEST

static void forget_compiler(void *unused)
{
    (void)unused;
    unsetenv("EDGEWISE_RTC");
    unsetenv("EDGEWISE_CACHE");
}

/* Returns the cache's folder, or NULL on an emulator that has been given no compiler. */
static const char *use_compiler(void)
{
    char *folder = (char *)test_text("%s", test_file("cache", "", 0));
    *strrchr(folder, '/') = '\0';
    defer(forget_compiler, NULL);
    setenv("EDGEWISE_CACHE", folder, 1);
    const char *own = getenv("EDGEWISE_TEST_RTC");
    if (tested.is_emulated && own)
        setenv("EDGEWISE_RTC", own, 1);
    return tested.is_emulated && !own ? NULL : test_text("%s/kernels", folder);
}

static void remove_cache(void *folder)
{
    char path[4096];
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (snprintf(path, sizeof path, "%s/%s", (const char *)folder, entry->d_name) > 0)
            unlink(path);
    if (listing && closedir(listing) == 0)
        rmdir(folder);
}

/* test_generated.py has the emulator's compiler keep every source, and compile none. */
static bool only_writes_sources(void)
{
    return getenv("SIMT_RTC_SOURCES") != NULL;
}

static int compiled_count(void)
{
    return tested.small_tier && !only_writes_sources() ? COMPILED_TEXTS : TEXTS;
}

START_TEST(generated_kernels_match)
{
    static const ew_dtype dtypes[] = {EW_BF16, EW_F32, EW_F32, EW_F64};
    SKIP_IF(tested.is_cpu || ew_context_fallback(plain_context()), "the CPU interprets");
    const char *folder = use_compiler();
    SKIP_IF(!folder, "EDGEWISE_TEST_RTC names no compiler for the emulator");
    defer(remove_cache, (void *)folder);
    const edge_set edges = small_edges();
    ew_context *context =
        exact_context(&(ew_tuning){.piece_edges = 2, .compiling = only_writes_sources() ? 0 : 2});
    check(context, &edges, _i, _i == 4 ? EW_F16 : dtypes[_i % 4],
          rows[(_i * 2 + 3) % COUNT_OF(rows)]);
}
END_TEST

static int heavy_count(void)
{
    return 4;
}

/* A team stages the edges of these, and takes their sums together. The last has no room to hold
 * its matrix. */
START_TEST(heavy_kernels_match_on_long_rows)
{
    static const int64_t shapes[][2] = {{4, 32}, {1, 128}, {3, 20}, {1, 384}};
    SKIP_IF(tested.is_cpu || ew_context_fallback(plain_context()), "the CPU interprets");
    const char *folder = use_compiler();
    SKIP_IF(!folder, "EDGEWISE_TEST_RTC names no compiler for the emulator");
    defer(remove_cache, (void *)folder);
    edge_set edges = small_edges();
    edges.count = 150;
    edges.src = test_memory(edges.count, sizeof *edges.src);
    edges.dst = test_memory(edges.count, sizeof *edges.dst);
    for (int64_t e = 0; e < edges.count; e++) {
        edges.src[e] = e % 11 == 3 ? -1 : e % 3 / 2;
        edges.dst[e] = e % 5 / 4;
    }
    check(exact_context(&(ew_tuning){.compiling = 2, .piece_edges = _i >= 2 ? 0 : 4 << 4 * _i}),
          &edges, _i == 1 ? 9 : 1, _i == 3 ? EW_F64 : EW_F32, shapes[_i]);
}
END_TEST

/* Another name for the compiler makes the process forget its kernels, and this one does not exist.
 */
static ew_status from_the_disk(const problem *p)
{
    static int turn;
    setenv("EDGEWISE_RTC", test_text("no compiler %d", turn++), 1);
    return forward(p);
}

START_TEST(the_disk_cache_serves_and_is_harmless)
{
    SKIP_IF(tested.is_cpu || ew_context_fallback(plain_context()), "the CPU interprets");
    const char *folder = use_compiler();
    SKIP_IF(!folder, "EDGEWISE_TEST_RTC names no compiler for the emulator");
    defer(remove_cache, (void *)folder);
    const edge_set edges = small_edges();
    problem p = make_problem(exact_context(&(ew_tuning){.compiling = 2}), &edges, 0, EW_F32,
                             (int64_t[]){1, 7}, NULL);
    OK(forward(&p));
    const double first = array_download(p.out)[7];
    array_poison(p.out);
    OK(from_the_disk(&p));
    ck_assert(array_download(p.out)[7] == first);
    struct stat state;
    ck_assert(stat(folder, &state) == 0 && (state.st_mode & 0777) == 0700);
    chmod(folder, 0777);
    FAILS(from_the_disk(&p), EW_ERROR_UNSUPPORTED, "library is found");
    chmod(folder, 0700);
    DIR *listing = opendir(folder);
    REQUIRE(listing, "the cache is gone");
    const struct dirent *entry = readdir(listing);
    while (entry && *entry->d_name == '.')
        entry = readdir(listing);
    const char *path = test_text("%s/%s", folder, entry ? entry->d_name : "");
    closedir(listing);
    ck_assert(stat(path, &state) == 0);
    for (off_t size = state.st_size + 9; size > 0; size /= 7) {
        ck_assert(truncate(path, size) == 0);
        FAILS(from_the_disk(&p), EW_ERROR_UNSUPPORTED, "library is found");
    }
    ew_context_set_tuning(p.context, &(ew_tuning){0});
    OK(from_the_disk(&p));
    ck_assert(strstr(ew_context_last_kernel(p.context), "interpreted"));
    ck_assert(fabs(array_download(p.out)[7] - first) < 1e-5);
}
END_TEST

START_TEST(a_gated_sum_matches_its_loop)
{
    const edge_set edges = small_edges();
    const problem p = make_problem(plain_context(), &edges, 0, EW_F64, rows[1], NULL);
    const reference_result wanted = result_room(p.out->count);
    for (int64_t e = 0; e < edges.count; e++)
        for (int64_t k = 0; k < 8 && edges.src[e] >= 0 && edges.dst[e] >= 0; k++) {
            const double s = p.inputs[0]->values[edges.src[e] * 8 + k];
            wanted.values[edges.dst[e] * 8 + k] +=
                s / (1 + exp(-s - p.inputs[1]->values[edges.dst[e] * 8 + k]));
            wanted.slack[edges.dst[e] * 8 + k] = 1e-13;
        }
    const ew_expr_args args = {
        sizeof args, parsed("sigmoid(D[dst] + S[src]) * S[src]"), p.named, &p.out->tensor, NULL, 2};
    OK(ew_aggregate(p.context, p.graph, &args));
    EXPECT_CLOSE(p.out, wanted.values, wanted.slack);
}
END_TEST

static double weighted_result(const problem *p, array *input, int64_t at, double shift)
{
    double total = 0;
    input->values[at] += shift;
    array_upload(input);
    input->values[at] -= shift;
    OK(forward(p));
    array_download(p->out);
    for (int64_t k = 0; k < p->out->count; k++)
        total += p->out->values[k] * p->upstream->values[k];
    return total;
}

static int text_count(void)
{
    return TEXTS;
}

START_TEST(gradients_are_slopes)
{
    SKIP_IF(!tested.is_cpu, "other devices are compared with the CPU");
    const edge_set edges = small_edges();
    const problem p = make_problem(scalar_context(), &edges, _i, EW_F64, rows[2], NULL);
    both_ways(&p);
    for (int i = 0; i < INDEX; i++)
        for (int64_t at = 0; p.grads[i] && at < p.grads[i]->count; at += 7) {
            const double slope = (weighted_result(&p, p.inputs[i], at, 1e-6) -
                                  weighted_result(&p, p.inputs[i], at, -1e-6)) /
                                 2e-6;
            const double found = array_download(p.grads[i])[at];
            array_upload(p.inputs[i]);
            REQUIRE(fabs(slope - found) < 1e-6 * (1 + fabs(slope)), "%s[%d]: %g, not %g", names[i],
                    (int)at, found, slope);
        }
}
END_TEST

START_TEST(nodes_alone_need_no_graph)
{
    ew_context *context = plain_context();
    array *x = matrix_of(context, EW_F32, 2, VALUES(1, -5, 3, 4, -9, 0));
    array *bias = array_of(context, EW_F32, VALUES(1, 2));
    array *y = array_new(context, EW_F32, DENSE, SHAPE(3, 2));
    array *grad = array_new(context, EW_F32, DENSE, SHAPE(2));
    const ew_named inputs[] = {{"bias", &bias->tensor}, {"x", &x->tensor}};
    ew_expr_args args = {sizeof args,
                         parsed("relu(x[node] + bias) # a comment"),
                         inputs,
                         &y->tensor,
                         &(ew_named){"bias", &grad->tensor},
                         2,
                         1};
    OK(ew_evaluate(context, NULL, &args));
    EXPECT_VALUES(y, 2, 0, 4, 6, 0, 2);
    OK(ew_evaluate_backward(context, NULL, &args));
    EXPECT_VALUES(grad, 6, 8);
    args.expr = parsed("x[src] + bias");
    FAILS(ew_evaluate(context, NULL, &args), EW_ERROR_ARGUMENT, "graph is NULL");
}
END_TEST

static const char *repeated(const char *before, int count, const char *middle, const char *after)
{
    char *text = test_memory(
        count * (int64_t)(strlen(before) + strlen(after)) + (int64_t)strlen(middle) + 1, 1);
    char *at = text;
    for (int i = 0; i <= 2 * count; i++)
        at = stpcpy(at, i < count ? before : i == count ? middle : after);
    return text;
}

static const char *chain(const char *link, int count, const char *end)
{
    return repeated("a = S[src] + D[dst];", 1, repeated(link, count, end, ""), "");
}

START_TEST(bad_text_is_refused_at_its_place)
{
    static const char *const cases[][3] = {
        {"", "a value is expected", "at the end"},
        {"x[src] +* y", "a value is expected", "column 9"},
        {"a = x[src];\n  sigmod(a)", "no such function", "line 2, column 3"},
        {"exp(x[src]", "')' is expected", "at the end"},
        {"x[src] y", "an operator or the end", "'y'"},
        {"x[src] + x", "two of those ways", "column 10"},
        {"x[]", "src, dst, edge, node or an index", "']'"},
        {"dst = 3; dst", "cannot be given a value", "column 1"},
        {"slice(x[src], 0, a, 2)", "an integer is expected", "'a, 2)'"},
        {"x[src] * \xe2\x88\x92y", "a value is expected", "'???y'"},
        {"$96", "more than 96 inputs", "column 1"},
    };
    ew_expr *expr = NULL;
    for (int i = 0; i < COUNT_OF(cases); i++)
        FAILS(ew_expr_parse(cases[i][0], &expr), EW_ERROR_ARGUMENT, cases[i][1], cases[i][2]);
    FAILS(ew_expr_parse(repeated("(", 100000, "x", ")"), &expr), EW_ERROR_ARGUMENT, "100 deep");
    FAILS(ew_expr_parse(repeated("x+", EW_EXPR_MAX_BYTES / 2, "x", ""), &expr), EW_ERROR_ARGUMENT,
          "more than 1048576 bytes");
    ck_assert(expr == NULL);
    parsed(repeated("-(", EW_EXPR_MAX_DEPTH / 2 - 1, "x", ")"));
}
END_TEST

START_TEST(shapes_and_names_that_do_not_fit_are_refused)
{
    const edge_set edges = small_edges();
    problem p = make_problem(plain_context(), &edges, 0, EW_F32, rows[1], NULL);
    static const char *const cases[][3] = {
        {"S[src] * slice(D[dst], 1, 0, 3)", "[edge, 2, 4] and [edge, 2, 3]", "column 8"},
        {"S[src] + sum(D[dst], dst)", "rows are of different things", "x[dst]"},
        {"S[node] + sum(D[dst], dst)", "x[node] is of no graph", "further call"},
        {"reshape(S[src] + D[dst], 3, -1)", "cannot take the shape [3, -1]", "'reshape"},
        {"sum(S[src] + D[dst], 2)", "has no axis 2", "column 1"},
        {"S[src] @ D[dst]", "a shared [K, M]", "column 8"},
        {"S[dst] + D[dst]", "S has", "the graph's destinations"},
        {"S[src] + D[dst] + other", "no tensor is given for other", "column 19"},
        {"S[src]", "inputs has 'D'", "no tensor of the expression"},
        {"S[src] + D[dst]", "out has shape", "but"},
        {"f64(sum(S[src] + D[dst], dst))", "out is f32", "must be f64"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        p.expr = parsed(cases[i][0]);
        FAILS(forward(&p), EW_ERROR_ARGUMENT, cases[i][1], cases[i][2]);
    }
    p.expr = parsed(chain("a = sin(a);", EW_EXPR_MAX_TERMS, "a"));
    FAILS(forward(&p), EW_ERROR_ARGUMENT, "more than 32768 terms");
}
END_TEST

static const char *explained(const problem *p)
{
    char *text = NULL;
    OK(ew_expr_explain(
        p->graph,
        &(ew_expr_args){sizeof(ew_expr_args), p->expr, p->named, .num_inputs = p->num_inputs},
        &text));
    defer(free, text);
    return text;
}

START_TEST(a_long_expression_is_cut_and_says_so)
{
    enum { LINKS = 700 };
    const edge_set edges = small_edges();
    problem p =
        make_problem(exact_context(&(ew_tuning){.compiling = 1}), &edges, 0, EW_F64, rows[1], NULL);
    ck_assert_str_eq(explained(&p), "1. a pass over the edges by dst, in 6 steps of 1 x 8 lanes; "
                                    "reads D, S; writes result 0 (sum)\n"
                                    "Nothing is stored for each edge.\n");
    p.expr = parsed(chain("a = cos(a);", LINKS, "mean(a, dst)"));
    ck_assert(
        strstr(explained(&p), "8 of f64, because the expression is too large for one kernel"));
    OK(forward(&p));
    const double *degrees = degrees_of(&edges);
    const double *found = array_download(p.out);
    for (int64_t k = 0; k < p.out->count; k++)
        ck_assert_double_eq_tol(found[k], degrees[k / 8] ? 0.7390851332151607 : 0, 1e-12);
}
END_TEST

START_TEST(tuned_forms_keep_their_kernels)
{
    const edge_set edges = small_edges();
    problem p = make_problem(plain_context(), &edges, 0, EW_F32, rows[4], NULL);
    p.expr = parsed("max(S[src], dst), sum(D[dst], src)");
    array *other = array_new(p.context, EW_F32, DENSE, SHAPE(edges.num_src, 4, 32));
    OK(ew_evaluate(p.context, p.graph,
                   &(ew_expr_args){sizeof(ew_expr_args), p.expr, p.named,
                                   (ew_tensor[]){p.out->tensor, other->tensor}, NULL, 2}));
    ck_assert(strstr(ew_context_last_kernel(p.context), "spmm"));
    p.expr = parsed("sum(S[src] * D[dst], -1)");
    p.out = array_new(p.context, EW_F32, DENSE, SHAPE(edges.count, 4));
    OK(forward(&p));
    ck_assert(strstr(ew_context_last_kernel(p.context), "sddmm"));
}
END_TEST

const test_entry expr_tests[] = {
    {&a_gated_sum_matches_its_loop},
    {&gradients_are_slopes, text_count},
    {&every_text_matches_under_every_strategy, strategy_count, strategy_name},
    {&every_graph_case_matches, graph_case_count, graph_case_name},
    {&generated_kernels_match, compiled_count},
    {&heavy_kernels_match_on_long_rows, heavy_count},
    {&the_disk_cache_serves_and_is_harmless},
    {&nodes_alone_need_no_graph},
    {&bad_text_is_refused_at_its_place},
    {&shapes_and_names_that_do_not_fit_are_refused},
    {&a_long_expression_is_cut_and_says_so},
    {&tuned_forms_keep_their_kernels},
    {0},
};
