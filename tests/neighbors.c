/* Searches against all pairs. Coordinates are multiples of 1/8, so lengths and ties are exact. */
#include "support/cases.h"
#include "support/streams.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SYSTEMS = 5 };

typedef struct cloud {
    int64_t count;
    double *base; /* within the cell */
    int64_t *wraps, *batch;
} cloud;

typedef struct problem {
    int64_t width, systems;
    cloud clouds[2];
    bool has_query, has_batch, has_cell, is_knn;
    double cells[MOST_SYSTEMS][3][3];
    int periodic[MOST_SYSTEMS];
    ew_neighbor_args args;
} problem;

typedef struct found {
    double square;
    int64_t source, shift[3];
} found;

static bool by_distance;

static int compare(const void *left, const void *right)
{
    const found *a = left;
    const found *b = right;
    if (by_distance && a->square != b->square)
        return a->square < b->square ? -1 : 1;
    const int64_t steps[] = {a->source - b->source, a->shift[0] - b->shift[0],
                             a->shift[1] - b->shift[1], a->shift[2] - b->shift[2]};
    for (int i = 0; i < 4; i++)
        if (steps[i])
            return steps[i] < 0 ? -1 : 1;
    return 0;
}

/* Enough for these cells, radii and counts. */
static int64_t reach_of(const problem *p, int64_t system, int axis)
{
    const int flags = p->has_cell ? p->periodic[system] : 0;
    return flags >> axis & 1 ? (int64_t[]){0, 45, 11, 6}[__builtin_popcount((unsigned)flags)] : 0;
}

static int64_t neighbors_of(const problem *p, int64_t query, found *all)
{
    const cloud *from = p->clouds;
    const cloud *to = p->clouds + p->has_query;
    const int64_t system = to->batch[query];
    const int64_t reach[] = {reach_of(p, system, 0), reach_of(p, system, 1),
                             reach_of(p, system, 2)};
    const int64_t sides[] = {2 * reach[0] + 1, 2 * reach[1] + 1, 2 * reach[2] + 1};
    int64_t count = 0;
    for (int64_t i = 0; i < from->count; i++)
        for (int64_t n = 0; from->batch[i] == system && n < sides[0] * sides[1] * sides[2]; n++) {
            found f = {0,
                       i,
                       {n % sides[0] - reach[0], n / sides[0] % sides[1] - reach[1],
                        n / sides[0] / sides[1] - reach[2]}};
            for (int64_t x = 0; x < p->width; x++) {
                double d = from->base[i * p->width + x] - to->base[query * p->width + x];
                for (int a = 0; a < 3 && x < 3; a++)
                    d += (double)f.shift[a] * p->cells[system][a][x];
                f.square += d * d;
            }
            const bool is_self =
                !p->has_query && i == query && n == sides[0] * sides[1] * sides[2] / 2;
            for (int a = 0; a < 3; a++)
                f.shift[a] += to->wraps[query * 3 + a] - from->wraps[i * 3 + a];
            if ((!is_self || p->args.loop) &&
                (p->is_knn || f.square < p->args.radius * p->args.radius))
                all[count++] = f;
        }
    by_distance = p->args.max_neighbors >= 0;
    qsort(all, (size_t)count, sizeof *all, compare);
    return by_distance && count > p->args.max_neighbors ? p->args.max_neighbors : count;
}

static cloud random_cloud(const problem *p, int64_t count, int64_t spread)
{
    const cloud c = {count, test_memory(count * p->width, 8), test_memory(count * 3, 8),
                     test_memory(count, 8)};
    for (int64_t i = 0; i < count; i++) {
        const int64_t before = i ? c.batch[i - 1] : 0;
        const int64_t next = before + (random_below(count) < p->systems) * (1 + random_below(2));
        const int64_t system = c.batch[i] = next < p->systems ? next : before;
        for (int64_t x = 0; x < p->width; x++) {
            const bool repeats = p->has_cell && p->periodic[system] >> x & 1;
            const int64_t side = repeats ? (int64_t)p->cells[system][x][x] * 8 : spread;
            c.base[i * p->width + x] = (double)random_below(side) / 8;
            if (repeats)
                c.wraps[i * 3 + x] = random_below(3) ? 0 : random_below(41) - 20;
        }
    }
    return c;
}

static problem random_problem(int i)
{
    static const int64_t widths[] = {3, 3, 3, 2, 1, 4, 9};
    problem p = {.width = PICK(widths),
                 .has_query = random_below(3) == 0,
                 .has_batch = random_below(2),
                 .is_knn = i % 3 == 0,
                 .args = EW_NEIGHBOR_ARGS_INIT};
    p.has_cell = p.width <= 3 && random_below(2);
    p.systems = p.has_batch ? 1 + random_below(MOST_SYSTEMS) : 1;
    const bool are_alike = random_below(2);
    for (int64_t s = 0; s < p.systems && p.has_cell; s++) {
        p.periodic[s] = (int)(random_below(2) ? 7 : random_below(8)) & ((1 << p.width) - 1);
        for (int a = 0; a < p.width; a++)
            for (int x = 0; x <= a; x++)
                p.cells[s][a][x] =
                    x == a ? (double)(2 + random_below(3)) : (double)(random_below(5) - 2) / 4;
        if (are_alike) {
            p.periodic[s] = p.periodic[0];
            memmove(p.cells[s], p.cells[0], sizeof *p.cells);
        }
    }
    const int64_t most = p.has_cell          ? (tested.is_emulated ? 24 : 60)
                         : tested.small_tier ? 200
                                             : 1500;
    const int64_t spread = PICK(((int64_t[]){2, 24, 24, 100}));
    for (int own = 0; own <= p.has_query; own++)
        p.clouds[own] = random_cloud(&p, random_below(own ? 40 : most), spread);
    p.args.radius = (double)random_below(p.has_cell ? 13 : 8) / 4;
    p.args.max_neighbors =
        i % 3 == 1 ? -1 : PICK(((int64_t[]){0, 1, 5, 16, 16, 40, p.has_cell ? 7 : 130}));
    p.args.loop = (int32_t)random_below(2);
    return p;
}

static const ew_tensor *points_of(ew_context *context, const problem *p, int own, ew_dtype dtype)
{
    const cloud *c = &p->clouds[own];
    array *a = array_new(context, dtype, (arrangement)random_below(WRITABLE_ARRANGEMENTS),
                         SHAPE(c->count, p->width));
    for (int64_t i = 0; i < a->count; i++) {
        const int64_t point = i / p->width;
        a->values[i] = c->base[i] + (p->has_cell ? 0 : 4096);
        for (int axis = 0; axis < 3 && p->has_cell; axis++)
            a->values[i] +=
                (double)c->wraps[point * 3 + axis] * p->cells[c->batch[point]][axis][i % p->width];
    }
    return &array_upload(a)->tensor;
}

static void upload(ew_context *context, problem *p)
{
    const ew_dtype dtype = random_below(2) ? EW_F32 : EW_F64;
    for (int own = 0; own <= p->has_query; own++) {
        const cloud *c = &p->clouds[own];
        *(own ? &p->args.query : &p->args.pos) = points_of(context, p, own, dtype);
        if (p->has_batch)
            *(own ? &p->args.query_batch : &p->args.batch) =
                &array_of_indices(context, PICK(index_dtypes), SPACED, c->count, c->batch)->tensor;
    }
    if (!p->has_cell)
        return;
    const int64_t w = p->width;
    array *cell = p->has_batch ? array_new(context, EW_F32, TRANSPOSED, SHAPE(p->systems, w, w))
                               : array_new(context, EW_F64, DENSE, SHAPE(w, w));
    array *flags = array_new(context, EW_I32, DENSE, SHAPE(p->systems, w));
    for (int64_t i = 0; i < cell->count; i++) {
        cell->values[i] = p->cells[i / w / w][i / w % w][i % w];
        flags->values[i / w] = p->periodic[i / w / w] >> i / w % w & 1;
    }
    p->args.cell = &array_upload(cell)->tensor;
    if (p->has_batch)
        p->args.periodic = &array_upload(flags)->tensor;
    else
        p->args.periodic_axes = p->periodic[0];
}

static ew_status search(ew_context *context, const problem *p, ew_graph **graph)
{
    return (p->is_knn ? ew_knn_graph : ew_radius_graph)(context, &p->args, graph);
}

/* Returns the edges that are no padding. */
static int64_t expect_neighbors(ew_context *context, const problem *p)
{
    ew_graph *graph = NULL;
    OK(search(context, p, &graph));
    const int64_t edges = ew_graph_num_edges(own_graph(graph));
    array *src = array_new(context, EW_I32, DENSE, SHAPE(edges));
    array *dst = array_new(context, EW_I32, DENSE, SHAPE(edges));
    array *shifts =
        array_new(context, PICK(((ew_dtype[]){EW_I32, EW_F32})), DENSE, SHAPE(edges, p->width));
    OK(ew_graph_to_coo(context, graph, &src->tensor, &dst->tensor));
    if (p->has_cell)
        OK(ew_graph_shifts(context, graph, &shifts->tensor));
    const double *got[] = {array_download(src), array_download(dst), array_download(shifts)};
    found *all = test_memory(p->clouds[0].count * (p->has_cell ? 13 * 13 * 13 : 1), sizeof *all);
    int64_t e = 0;
    for (int64_t query = 0; query < p->clouds[p->has_query].count; query++)
        for (int64_t n = 0, count = neighbors_of(p, query, all); n < count; n++, e++) {
            REQUIRE(e < edges && got[0][e] == (double)all[n].source && got[1][e] == (double)query,
                    "edge %d of query %d is not from %d", (int)n, (int)query, (int)all[n].source);
            for (int64_t a = 0; a < p->width && p->has_cell; a++)
                REQUIRE(got[2][e * p->width + a] == (double)all[n].shift[a], "the shift of edge %d",
                        (int)e);
        }
    ck_assert_int_eq(edges, p->args.max_edges < 0 ? e : p->args.max_edges);
    for (int64_t rest = e; rest < edges; rest++)
        REQUIRE(got[0][rest] == -1 && (!p->has_cell || got[2][rest * p->width] == 0), "no padding");
    return e;
}

static int problem_count(void)
{
    return tested.small_tier ? 48 : 120;
}

START_TEST(match_all_pairs)
{
    const ew_tuning *forced = tested.is_cpu ? strategy(_i % strategy_count()) : NULL;
    ew_tuning tuning = forced ? *forced : (ew_tuning){.launch_blocks = _i % 5};
    tuning.small_system = _i % 4 ? -1 : 0;
    ew_context *context = exact_context(&tuning);
    problem p = random_problem(_i);
    upload(context, &p);
    const int64_t edges = expect_neighbors(context, &p);
    if (_i % 2 && tested.is_emulated)
        return;
    p.args.max_edges = edges + random_below(3) * 50;
    expect_neighbors(context, &p);
    ew_graph *graph = NULL;
    p.args.max_edges = edges - 1;
    if (edges > 0)
        FAILS(search(context, &p, &graph), EW_ERROR_INDEX,
              test_text("there are %d edges", (int)edges));
}
END_TEST

static int three(void)
{
    return 3;
}

/* A sparse box, a cluster, a heap of one point, and an outlier. A tree has two levels of boxes. */
START_TEST(match_on_clusters_and_outliers)
{
    ew_context *context = plain_context();
    problem p = {.width = 3,
                 .systems = 1,
                 .has_query = tested.is_emulated,
                 .is_knn = _i == 0,
                 .args = EW_NEIGHBOR_ARGS_INIT};
    p.clouds[0] = random_cloud(&p, 2500, 300);
    p.clouds[1] = random_cloud(&p, 30, 12);
    for (int64_t i = 0; i < 3000; i++)
        p.clouds[0].base[i] = i % 9 < 3 ? 1 : (double)random_below(12) / 8;
    p.clouds[0].base[3000] = -4096;
    p.args.radius = 1.25;
    p.args.max_neighbors = _i == 2 ? -1 : 9;
    p.args.pos = points_of(context, &p, 0, EW_F64);
    p.args.query = p.has_query ? points_of(context, &p, 1, EW_F64) : NULL;
    ew_graph *graph = NULL;
    OK(search(context, &p, &graph));
    own_graph(graph);
    ck_assert_ptr_nonnull(strstr(ew_context_last_kernel(context), _i == 2 ? "by bins" : "by tree"));
    expect_neighbors(context, &p);
}
END_TEST

/* The cell is wide enough for bins, and some neighbours lie across its faces. */
START_TEST(match_in_a_large_cell)
{
    ew_context *context = exact_context(&(ew_tuning){.small_system = -1});
    problem p = {.width = 3,
                 .systems = 1,
                 .has_query = true,
                 .has_cell = true,
                 .is_knn = _i == 0,
                 .cells = {{{9, 0, 0}, {2.5, 8, 0}, {-1, 1.5, 7}}},
                 .periodic = {_i == 2 ? 5 : 7},
                 .args = EW_NEIGHBOR_ARGS_INIT};
    p.clouds[0] = random_cloud(&p, 400, 64);
    p.clouds[1] = random_cloud(&p, tested.small_tier ? 6 : 20, 64);
    p.args.radius = 2.25;
    p.args.max_neighbors = _i == 0 ? 12 : -1;
    upload(context, &p);
    ck_assert_int_gt(expect_neighbors(context, &p), 50);
}
END_TEST

/* The CPU's count has room for the sightings of only some of these queries. */
START_TEST(match_where_a_query_reaches_many_images)
{
    SKIP_IF(tested.is_emulated, "only the CPU keeps what it has counted");
    ew_context *context = plain_context();
    problem p = {.width = 3,
                 .systems = 1,
                 .has_query = true,
                 .has_cell = true,
                 .cells = {{{4, 0, 0}, {0.5, 4, 0}, {0, 0, 4}}},
                 .periodic = {7},
                 .args = EW_NEIGHBOR_ARGS_INIT};
    p.clouds[0] = random_cloud(&p, 6, 32);
    p.clouds[1] = random_cloud(&p, 300, 32);
    p.args.radius = 7;
    upload(context, &p);
    ck_assert_int_gt(expect_neighbors(context, &p), 30000);
}
END_TEST

START_TEST(cosine_ignores_lengths)
{
    ew_context *context = plain_context();
    ew_neighbor_args args = EW_NEIGHBOR_ARGS_INIT;
    args.pos =
        &matrix_of(context, EW_F32, 2, VALUES(1e30, 0, 1e-30, 1e-31, 0, 0, -3, 1, 1, 5))->tensor;
    args.max_neighbors = 3;
    args.metric = EW_METRIC_COSINE;
    ew_graph *graph = NULL;
    OK(ew_knn_graph(context, &args, &graph));
    array *src = array_new(context, EW_I32, DENSE, SHAPE(15));
    OK(ew_graph_to_coo(context, own_graph(graph), &src->tensor, NULL));
    const double *got = array_download(src);
    ck_assert(got[0] == 1 && got[1] == 4 && got[2] == 2 && got[9] == 4 && got[10] == 2);
}
END_TEST

START_TEST(bad_values_are_named)
{
    ew_context *context = plain_context();
    const ew_tensor *good = &matrix_of(context, EW_F32, 2, VALUES(0, 0, 1, 0, 0, 1))->tensor;
    const ew_tensor *nan =
        &matrix_of(context, EW_F32, 2, VALUES(0, 0, 1, NAN, 0, INFINITY))->tensor;
    const ew_tensor *sorted = &array_of(context, EW_I64, VALUES(0, 0, 1))->tensor;
    const ew_tensor *unit = &matrix_of(context, EW_F64, 2, VALUES(1, 0, 0, 1))->tensor;
    ew_tensor stacked = ew_dense(unit->data, unit->device, EW_F64, SHAPE(1, 2, 2));
#define CELL(...) &matrix_of(context, EW_F32, 2, VALUES(__VA_ARGS__))->tensor
    const struct {
        const ew_tensor *pos, *query, *batch, *cell;
        const char *words;
    } cases[] = {
        {nan, .words = "pos[1] has a coordinate that is not finite"},
        {good, nan, .cell = unit, "query[1] has a coordinate"},
        {good, NULL, &array_of(context, EW_I32, VALUES(1, 2, 0))->tensor, NULL,
         "batch[2] is 0, but the one before is 2"},
        {good, good, sorted, NULL, "query_batch is needed"},
        {good, .cell = CELL(0.1, 0.3, 0.2, 0.6), "cell is singular"},
        {good, .cell = CELL(1, 0, 0, 0), "cell is singular"},
        {good, .cell = CELL(1, 0, NAN, 1), "cell has a coordinate"},
        {good, .cell = CELL(1e-4, 0, 0, 1), "cell is too thin"},
        {CELL(0, 0, 1e20, 0), .cell = unit, "pos[1] lies more than"},
        {good, .cell = good, "cell has shape [3, 2]"},
    };
    ew_graph *graph = NULL;
    ew_neighbor_args args = EW_NEIGHBOR_ARGS_INIT;
    args.radius = 1.5;
    for (int i = 0; i < 2 * COUNT_OF(cases); i++) {
        args.pos = cases[i / 2].pos;
        args.query = cases[i / 2].query;
        args.batch = cases[i / 2].batch;
        args.cell = cases[i / 2].cell;
        args.max_edges = i % 2 ? 100 : -1;
        FAILS(ew_radius_graph(context, &args, &graph), EW_ERROR_ARGUMENT, cases[i / 2].words);
    }
    args = (ew_neighbor_args){sizeof args, good, NULL, sorted, NULL, &stacked, NULL, 1, 2, -1, 7};
    FAILS(ew_knn_graph(context, &args, &graph), EW_ERROR_INDEX,
          "batch[2] is 1, but the number of systems is 1");
    args = (ew_neighbor_args){sizeof args, CELL(0, 0), CELL(0, 1e5), .cell = unit, NULL, NAN, 2,
                              -1,          1};
    FAILS(ew_radius_graph(context, &args, &graph), EW_ERROR_ARGUMENT, "the radius is nan");
    FAILS(ew_knn_graph(context, &args, &graph), EW_ERROR_ARGUMENT, "cell is too thin");
}
END_TEST

START_TEST(replay_follows_the_points_and_reports_too_many_edges)
{
    SKIP_ON_CPU();
    SKIP_IN_FALLBACK();
    void *stream = test_stream();
    ew_context *context = context_on(stream, EW_CHECK_IMMEDIATE);
    array *pos = matrix_of(context, EW_F32, 1, VALUES(0, 5, 9));
    array *degrees = array_new(context, EW_F32, DENSE, SHAPE(3));
    const ew_neighbor_args args = {sizeof args, &pos->tensor, .radius = 2, -1, 4};
    ew_graph *graph = NULL;
    rig()->capture_begin(stream);
    ew_status status = ew_radius_graph(context, &args, &graph);
    status =
        status == EW_OK ? ew_graph_in_degrees(context, own_graph(graph), &degrees->tensor) : status;
    void *captured = captured_from(stream);
    OK(status);
    const double moves[][3] = {{0, 1, 2}, {0, 1, 1}, {0, NAN, 1}, {7, 0, 8}};
    for (int i = 0; i < COUNT_OF(moves); i++) {
        memcpy(pos->values, moves[i], sizeof *moves);
        array_upload(pos);
        rig()->replay(captured, stream);
        if (i == 1)
            FAILS(ew_synchronize(context), EW_ERROR_INDEX, "max_edges is 4, but there are 6");
        if (i == 2)
            FAILS(ew_synchronize(context), EW_ERROR_ARGUMENT, "pos[1]");
        EXPECT_EQUAL(degrees,
                     ((double[][3]){{1, 2, 1}, {NAN, NAN, NAN}, {NAN, NAN, NAN}, {1, 0, 1}})[i]);
    }
}
END_TEST

static void farthest_of(const problem *p, int64_t system, int64_t taken, int64_t count, double *out)
{
    const cloud *c = p->clouds;
    double *squares = test_memory(c->count, sizeof *squares);
    for (int64_t i = 0; i < c->count; i++)
        squares[i] = c->batch[i] == system ? INFINITY : -1;
    for (int64_t n = 0; n < count && taken >= 0; n++) {
        const double *from = c->base + taken * p->width;
        out[n] = (double)taken;
        squares[taken] = -1;
        taken = -1;
        for (int64_t i = 0; i < c->count; i++) {
            double square = 0;
            for (int64_t x = 0; x < p->width; x++)
                square += pow(c->base[i * p->width + x] - from[x], 2);
            squares[i] = fmin(squares[i], square);
            taken = squares[i] > (taken < 0 ? -1 : squares[taken]) ? i : taken;
        }
    }
}

static int farthest_count(void)
{
    return tested.small_tier ? 10 : 40;
}

START_TEST(farthest_points_match)
{
    const ew_tuning *forced = tested.is_cpu ? strategy(_i % strategy_count()) : NULL;
    ew_context *context = exact_context(forced);
    problem p = random_problem(_i);
    p.has_cell = p.has_query = false;
    if (_i == 0 && !tested.small_tier) {
        p = (problem){.width = 3, .systems = 1};
        p.clouds[0] = random_cloud(&p, 70000, 100);
    }
    upload(context, &p);
    const int64_t count = 1 + random_below(tested.is_emulated ? 12 : 70);
    array *out = array_new(context, PICK(index_dtypes), TRANSPOSED, 1 + p.has_batch,
                           (int64_t[]){p.systems, count} + !p.has_batch);
    array *starts = array_new(context, EW_I64, DENSE, SHAPE(p.systems));
    array *counts = array_new(context, EW_I32, DENSE, SHAPE(p.systems));
    double *wanted = test_memory(out->count, sizeof *wanted);
    for (int64_t i = 0; i < out->count; i++)
        wanted[i] = -1;
    for (int64_t system = 0; system < p.systems; system++) {
        int64_t start = -1;
        for (int64_t i = 0; i < p.clouds[0].count; i++)
            start = p.clouds[0].batch[i] == system && (start < 0 || _i % 2) ? i : start;
        const int64_t own = _i % 3 == 1 ? random_below(count + 1) : count;
        starts->values[system] = (double)start;
        counts->values[system] = (double)own;
        farthest_of(&p, system, start, own, wanted + system * count);
    }
    ew_farthest_args args = {sizeof args,
                             p.args.pos,
                             p.args.batch,
                             _i % 2 ? &array_upload(starts)->tensor : NULL,
                             _i % 3 == 1 ? &array_upload(counts)->tensor : NULL,
                             &out->tensor};
    OK(ew_farthest_points(context, &args));
    EXPECT_EQUAL(out, wanted);
    starts->values[0] = (double)p.clouds[0].count;
    args.start = &array_upload(starts)->tensor;
    if (wanted[0] >= 0)
        FAILS(ew_farthest_points(context, &args), EW_ERROR_INDEX,
              "start[0] is no point of system 0");
}
END_TEST

const test_entry neighbor_tests[] = {
    {&match_all_pairs, problem_count, NULL},
    {&match_on_clusters_and_outliers, three, NULL},
    {&match_in_a_large_cell, three, NULL},
    {&match_where_a_query_reaches_many_images, NULL, NULL},
    {&cosine_ignores_lengths, NULL, NULL},
    {&bad_values_are_named, NULL, NULL},
    {&replay_follows_the_points_and_reports_too_many_edges, NULL, NULL},
    {&farthest_points_match, farthest_count, NULL},
    {0},
};
