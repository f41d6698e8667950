#include "support/cases.h"

#include "support/allocators.h"

#include <string.h>

typedef enum order { RANDOM_ORDER, ROW_ORDER } order;

typedef struct recipe {
    const char *name;
    int64_t num_src, num_dst, count;
    int hub_percent; /* of the edges go to the last destination, or come from source 0 */
    order order;
    int padding_percent;
} recipe;

static const recipe recipes[] = {
    {"no nodes", 0, 0, 0, 0, RANDOM_ORDER, 0},
    {"no sources", 0, 5, 0, 0, RANDOM_ORDER, 0},
    {"no edges", 4, 7, 0, 0, RANDOM_ORDER, 0},
    {"one loop", 1, 1, 1, 0, RANDOM_ORDER, 0},
    {"one row of 65", 9, 1, 65, 0, ROW_ORDER, 0},
    {"mostly empty rows", 40, 150, 30, 0, RANDOM_ORDER, 0},
    {"duplicates", 3, 4, 200, 0, RANDOM_ORDER, 0},
    {"in row order", 50, 31, 400, 30, ROW_ORDER, 0},
    {"padded", 21, 16, 150, 20, RANDOM_ORDER, 25},
    {"only padding", 3, 3, 40, 0, RANDOM_ORDER, 100},
    {"hub", 97, 23, 3000, 80, RANDOM_ORDER, 0},
};

static edge_set allocate_edges(int64_t num_src, int64_t num_dst, int64_t count)
{
    return (edge_set){num_src, num_dst, count, test_memory(count, 8), test_memory(count, 8)};
}

static void put_in_row_order(const edge_set *edges)
{
    int64_t *degrees = test_memory(edges->num_dst, sizeof *degrees);
    for (int64_t e = 0; e < edges->count; e++)
        degrees[edges->dst[e]]++;
    for (int64_t row = 0, e = 0; row < edges->num_dst; row++)
        while (degrees[row]-- > 0)
            edges->dst[e++] = row;
}

static edge_set cook(const recipe *r)
{
    const edge_set edges = allocate_edges(r->num_src, r->num_dst, r->count);
    for (int64_t e = 0; e < r->count; e++) {
        edges.src[e] = random_below(100) < r->hub_percent ? 0 : random_below(r->num_src);
        edges.dst[e] =
            random_below(100) < r->hub_percent ? r->num_dst - 1 : random_below(r->num_dst);
    }
    if (r->order == ROW_ORDER)
        put_in_row_order(&edges);
    for (int64_t e = 0; e < r->count; e++)
        if (random_below(100) < r->padding_percent)
            (e % 2 ? edges.src : edges.dst)[e] = -1;
    return edges;
}

int graph_case_count(void)
{
    return COUNT_OF(recipes);
}

const char *graph_case_name(int i)
{
    return recipes[i].name;
}

edge_set graph_case(int i)
{
    recipe r = recipes[i];
    /* Emulated pieces are at most 32 edges, so this still takes two levels of merging. */
    r.count = tested.is_emulated && r.count > 700 ? 700 : r.count;
    return cook(&r);
}

edge_set random_edges(int64_t most)
{
    static const int percents[] = {0, 0, 5, 60};
    recipe r = {.count = random_below(most + 1)};
    r.num_src = 1 + random_below(1 + most / (1 + random_below(40)));
    r.num_dst = 1 + random_below(1 + most / (4 + random_below(100)));
    r.hub_percent = PICK(percents);
    r.order = (order)random_below(2);
    r.padding_percent = random_below(5) ? 0 : 10;
    return cook(&r);
}

edge_set edges_of(int64_t num_src, int64_t num_dst, int64_t count, const double *src,
                  int64_t same_count, const double *dst)
{
    REQUIRE(count == same_count, "the lists differ in length");
    const edge_set edges = allocate_edges(num_src, num_dst, count);
    for (int64_t e = 0; e < count; e++) {
        edges.src[e] = (int64_t)src[e];
        edges.dst[e] = (int64_t)dst[e];
    }
    return edges;
}

edge_set reversed(edge_set edges)
{
    return (edge_set){edges.num_dst, edges.num_src, edges.count, edges.dst, edges.src};
}

edge_set small_edges(void)
{
    const edge_set edges = allocate_edges(13, 5, 26);
    for (int64_t e = 0; e < edges.count; e++) {
        edges.src[e] = e == 7 ? -1 : e / 2;
        edges.dst[e] = e % 2 ? 4 : e % 3;
    }
    return edges;
}

edge_set edges_by_id(const edge_set *edges)
{
    const edge_set own = allocate_edges(edges->count, edges->num_dst, edges->count);
    for (int64_t e = 0; e < edges->count; e++) {
        own.src[e] = e;
        own.dst[e] = edges->src[e] < 0 ? -1 : edges->dst[e];
    }
    return own;
}

const double *degrees_of(const edge_set *edges)
{
    double *degrees = test_memory(edges->num_dst, sizeof *degrees);
    for (int64_t e = 0; e < edges->count; e++)
        if (edges->src[e] >= 0 && edges->dst[e] >= 0)
            degrees[edges->dst[e]]++;
    return degrees;
}

reference_result result_room(int64_t count)
{
    return (reference_result){test_memory(count, 8), test_memory(count, 8), test_memory(count, 8)};
}

double exponential_slack(ew_dtype real, double n)
{
    return (reference_unit(real) + reference_unit(EW_F64)) * (32 + n);
}

static void free_graph(void *graph)
{
    ew_graph_free(graph);
}

ew_graph *own_graph(ew_graph *graph)
{
    defer(free_graph, graph);
    return graph;
}

static const ew_context *preparing;

ew_graph *graph_of(ew_context *context, const edge_set *edges)
{
    const ew_tensor src = ew_vector(edges->src, ew_cpu(), EW_I64, edges->count);
    const ew_tensor dst = ew_vector(edges->dst, ew_cpu(), EW_I64, edges->count);
    const ew_graph_args args = {sizeof args, edges->num_src, edges->num_dst, &src,
                                &dst,        NULL,           &(int64_t){-1}};
    ew_graph *graph = NULL;
    OK(ew_graph_from_coo(context, &args, &graph));
    if (context == preparing)
        OK(ew_graph_prepare(context, graph, NULL));
    return own_graph(graph);
}

ew_graph *with_types(ew_context *context, const ew_graph *graph, const int64_t *types,
                     int64_t count)
{
    const ew_tensor given = ew_vector(types, ew_cpu(), EW_I64, ew_graph_num_edges(graph));
    ew_graph *typed = NULL;
    OK(ew_graph_with_types(context, graph, &given, count, &typed));
    return own_graph(typed);
}

void expect_sums(array *a, const reference_result *wanted, double relative)
{
    reference_finish(wanted, a->count, a->tensor.dtype == EW_F64 ? EW_F64 : EW_F32, relative);
    EXPECT_CLOSE(a, wanted->values, wanted->slack);
}

ew_graph *transpose_of(const ew_graph *graph)
{
    ew_graph *transposed = NULL;
    OK(ew_graph_transpose(graph, &transposed));
    return own_graph(transposed);
}

typedef struct named_tuning {
    const char *name;
    ew_tuning tuning;
} named_tuning;

static const named_tuning cpu_strategies[] = {
    {"as chosen", {0}},
    {"scalar", {.vector_bytes = 1, .piece_edges = 64, .pair_end = 1}},
    {"16-byte vectors",
     {.vector_bytes = 16, .piece_edges = 16, .staging = 2, .pair_end = 2, .schedule = 2}},
    {"AVX2", {.vector_bytes = 32, .piece_edges = 32, .staging = 2, .tile_rows = 70, .pair_end = 1}},
    {"AVX-512", {.vector_bytes = 64, .piece_edges = 32, .staging = 2, .schedule = 2}},
    {"narrow tiles, passes, wide ids",
     {.piece_edges = 2,
      .wide_edge_ids = 1,
      .tile_vectors = 1,
      .staging = 1,
      .partial_bytes = 1,
      .tile_rows = 9,
      .pair_end = 2}},
    {"tiles of three", {.tile_vectors = 3, .tile_rows = 9, .pair_end = 1, .schedule = 2}},
};

static const named_tuning gpu_strategies[] = {
    {"as chosen", {0}},
    {"direct, one slot",
     {.piece_edges = 16,
      .edge_slots = 1,
      .staging = 1,
      .row_order = 1,
      .pass_bytes = 64,
      .matmul_tile = 1,
      .pair_end = 1,
      .strip_items = -1,
      .weight_order = 1,
      .tile_turns = 2}},
    {"direct, whole warps",
     {.tile_vectors = 2,
      .edge_slots = 64,
      .staging = 1,
      .matmul_tile = 2,
      .tile_rows = 70,
      .pair_end = 1,
      .padding = 2,
      .tile_turns = 3}},
    {"staged, one slot",
     {.tile_vectors = 64,
      .edge_slots = 1,
      .staging = 2,
      .row_order = 2,
      .matmul_tile = 3,
      .tensor_cores = 2,
      .pair_end = 2,
      .panels = 3,
      .strip_items = 100,
      .weight_order = 1}},
    {"staged, whole warps",
     {.piece_edges = 512,
      .tile_vectors = 4,
      .edge_slots = 64,
      .staging = 2,
      .matmul_tile = 4,
      .schedule = 2,
      .padding = 2,
      .panels = 5,
      .strip_items = INT32_MAX}},
    {"long pieces apart, direct",
     {.piece_edges = 64,
      .tile_vectors = 2,
      .edge_slots = -4,
      .staging = 1,
      .launch_blocks = 2,
      .weight_order = 1}},
    {"long pieces apart, staged",
     {.tile_vectors = 4, .edge_slots = -2, .staging = 2, .schedule = 2}},
    {"element loads",
     {.vector_bytes = 2,
      .edge_slots = 2,
      .row_order = 1,
      .pass_bytes = 32,
      .tensor_cores = 1,
      .strip_items = 500,
      .weight_order = 1}},
    {"many launches, wide ids",
     {.piece_edges = 2,
      .wide_edge_ids = 1,
      .tile_vectors = 8,
      .edge_slots = 1,
      .launch_blocks = 3,
      .partial_bytes = 1,
      .row_order = 1,
      .tensor_cores = 2,
      .tile_rows = 30,
      .pair_end = 2,
      .strip_items = 17,
      .tile_turns = 2}},
};

static const named_tuning *strategies(void)
{
    return tested.is_cpu || (tested.info && !tested.info->usable) ? cpu_strategies : gpu_strategies;
}

int strategy_count(void)
{
    return strategies() == cpu_strategies ? COUNT_OF(cpu_strategies) : COUNT_OF(gpu_strategies);
}

const char *strategy_name(int i)
{
    return strategies()[i].name;
}

const ew_tuning *strategy(int i)
{
    const ew_device_info *cpu = NULL;
    OK(ew_device_describe(ew_cpu(), &cpu));
    const int widest = strcmp(cpu->target, "avx512") == 0 ? 64
                       : strcmp(cpu->target, "avx2") == 0 ? 32
                                                          : 16;
    const ew_tuning *tuning = &strategies()[i].tuning;
    return tuning->vector_bytes > widest ? NULL : tuning;
}

/* A later context may get the same address. */
static void stop_preparing(void *context)
{
    preparing = preparing == context ? NULL : preparing;
}

ew_context *exact_context(const ew_tuning *tuning)
{
    ew_context *context =
        test_context((ew_context_args){.allocator = &counting_allocator()->allocator});
    ew_context_set_tuning(context, tuning);
    preparing = tuning && tuning->schedule == 2 ? context : NULL;
    defer(stop_preparing, context);
    return context;
}
