/* Graphs, streams, captures and the driver's contexts end in any order. */
#include "support/scene.h"
#include "support/streams.h"

#include <string.h>
#include <unistd.h>

enum { POOL_BLOCKS = 256 };

/* As PyTorch's: what is released serves the next request of its size at once. */
typedef struct eager_pool {
    ew_allocator allocator;
    ew_context *source;
    int count, lent;
    struct {
        void *memory;
        size_t bytes;
        bool is_lent;
    } blocks[POOL_BLOCKS];
} eager_pool;

static void *pool_allocate(void *user, size_t bytes, ew_device device, void *stream)
{
    (void)device;
    (void)stream;
    eager_pool *pool = user;
    int i = 0;
    while (i < pool->count && (pool->blocks[i].is_lent || pool->blocks[i].bytes != bytes))
        i++;
    if (i == pool->count) {
        REQUIRE(pool->count++ < POOL_BLOCKS, "the pool is full");
        OK(ew_allocate(pool->source, bytes, &pool->blocks[i].memory));
    }
    pool->blocks[i].bytes = bytes;
    pool->blocks[i].is_lent = true;
    pool->lent++;
    return pool->blocks[i].memory;
}

static void pool_release(void *user, void *memory, ew_device device, void *stream)
{
    (void)device;
    (void)stream;
    eager_pool *pool = user;
    for (int i = 0; i < pool->count; i++)
        pool->blocks[i].is_lent &= pool->blocks[i].memory != memory;
    pool->lent--;
}

static void pool_free(void *given)
{
    const eager_pool *pool = given;
    for (int i = 0; i < pool->count; i++)
        ew_free(pool->source, pool->blocks[i].memory);
    REQUIRE(pool->lent == 0, "%d blocks never came back", pool->lent);
}

static eager_pool *pool_new(void)
{
    eager_pool *pool = test_memory(1, sizeof *pool);
    pool->allocator = (ew_allocator){pool_allocate, pool_release, pool};
    pool->source = context_on(test_stream(), EW_CHECK_IMMEDIATE);
    defer(pool_free, pool);
    return pool;
}

static ew_context *pooled_context(eager_pool *pool, void *stream)
{
    return test_context((ew_context_args){.stream = stream, .allocator = &pool->allocator});
}

/* The sum over 0>1, 1>1 and 1>0 of x = [1, 10]. The decoy is a graph of the same sizes. */
typedef struct sum {
    const array *src, *dst, *x;
    array *out;
} sum;

static sum sum_new(ew_context *context)
{
    return (sum){
        array_of(context, EW_I32, VALUES(0, 1, 1)), array_of(context, EW_I32, VALUES(1, 1, 0)),
        array_of(context, EW_F32, VALUES(1, 10)), array_new(context, EW_F32, DENSE, SHAPE(2))};
}

static ew_graph *graph_of_sum(ew_context *context, const sum *s, bool decoy)
{
    const ew_graph_args args = {sizeof args, 2, 2, &s->src->tensor,
                                decoy ? &s->src->tensor : &s->dst->tensor};
    ew_graph *graph = NULL;
    OK(ew_graph_from_coo(context, &args, &graph));
    return graph;
}

static void queue_sum(ew_context *context, const ew_graph *graph, const sum *s)
{
    ew_spmm_args args = EW_SPMM_ARGS_INIT;
    args.x = &s->x->tensor;
    args.out = &s->out->tensor;
    OK(ew_spmm(context, graph, &args));
}

#define SKIP_WITHOUT_CAPTURES() \
    SKIP_ON_CPU();              \
    SKIP_IN_FALLBACK()

START_TEST(graph_freed_in_a_capture_outlasts_a_forked_stream)
{
    SKIP_WITHOUT_CAPTURES();
    eager_pool *pool = pool_new();
    void *origin = test_stream();
    void *forked = test_stream();
    ew_context *maker = pooled_context(pool, origin);
    ew_context *reader = context_on(forked, EW_CHECK_IMMEDIATE);
    const sum s = sum_new(context_on(origin, EW_CHECK_IMMEDIATE));
    rig()->capture_begin(origin);
    ew_graph *graph = graph_of_sum(maker, &s, false);
    rig()->follow(forked, origin);
    rig()->delay(forked);
    queue_sum(reader, graph, &s);
    ew_graph_free(graph);
    own_graph(graph_of_sum(maker, &s, true));
    rig()->follow(origin, forked);
    rig()->replay(captured_from(origin), origin);
    EXPECT_VALUES(s.out, 10, 11);
}
END_TEST

START_TEST(graph_freed_after_a_capture_lasts_as_long_as_its_replays)
{
    SKIP_WITHOUT_CAPTURES();
    eager_pool *pool = pool_new();
    void *stream = test_stream();
    ew_context *context = pooled_context(pool, stream);
    const sum s = sum_new(context_on(stream, EW_CHECK_IMMEDIATE));
    ew_graph *graph = graph_of_sum(context, &s, false);
    rig()->capture_begin(stream);
    queue_sum(context, graph, &s);
    void *captured = captured_from(stream);
    ew_graph_free(graph);
    own_graph(graph_of_sum(context, &s, true));
    rig()->replay(captured, stream);
    EXPECT_VALUES(s.out, 10, 11);
}
END_TEST

START_TEST(graph_goes_with_the_last_capture_that_used_it)
{
    SKIP_WITHOUT_CAPTURES();
    SKIP_IF(strcmp(tested.name, "hip") == 0 || strcmp(tested.name, "simt64") == 0,
            "this runtime does not say when a capture is over");
    eager_pool *pool = pool_new();
    void *stream = test_stream();
    ew_context *context = pooled_context(pool, stream);
    const sum s = sum_new(context_on(stream, EW_CHECK_IMMEDIATE));
    ew_graph_free(graph_of_sum(context, &s, false));
    OK(ew_context_trim(context));
    const int before = pool->lent;
    ew_graph *graph = graph_of_sum(context, &s, false);
    rig()->capture_begin(stream);
    queue_sum(context, graph, &s);
    void *captured = rig()->capture_end(stream);
    ew_graph_free(graph);
    OK(ew_context_trim(context));
    REQUIRE(pool->lent > before, "the graph is gone already");
    rig()->capture_free(captured);
    /* The driver tells on a thread of its own. */
    for (int tries = 0; tries < 5000 && pool->lent > before; tries++) {
        usleep(1000);
        OK(ew_context_trim(context));
    }
    REQUIRE(pool->lent == before, "%d blocks are still held", pool->lent - before);
}
END_TEST

START_TEST(graph_is_used_and_freed_while_the_stream_that_made_it_captures)
{
    SKIP_WITHOUT_CAPTURES();
    void *making = test_stream();
    ew_context *maker = context_on(making, EW_CHECK_DEFERRED);
    ew_context *reader = context_on(test_stream(), EW_CHECK_IMMEDIATE);
    const sum s = sum_new(reader);
    rig()->delay(making);
    ew_graph *graph = graph_of_sum(maker, &s, false);
    rig()->capture_begin(making);
    queue_sum(reader, graph, &s);
    ew_graph_free(graph);
    captured_from(making);
    EXPECT_VALUES(s.out, 10, 11);
}
END_TEST

START_TEST(context_and_graph_outlive_a_busy_stream)
{
    SKIP_WITHOUT_CAPTURES();
    void *stream = rig()->stream_create();
    ew_context *context = context_on(stream, EW_CHECK_DEFERRED);
    const sum s = sum_new(plain_context());
    rig()->delay(stream);
    ew_graph *graph = graph_of_sum(context, &s, false);
    rig()->stream_destroy(stream);
    OK(ew_context_set_stream(context, NULL));
    queue_sum(context, graph, &s);
    ew_graph_free(graph);
    EXPECT_VALUES(s.out, 10, 11);
}
END_TEST

/* With a stream of that context while it is not current, and with its default stream. */
START_TEST(runs_in_a_context_of_the_callers_own)
{
    SKIP_ON_CPU();
    SKIP_IF(strcmp(tested.name, "hip") == 0, "a HIP device has one context");
    const operation *op = operation_at(_i);
    const bool uses_default = _i % 2;
    const scene *solved = scene_solved(op, 1);
    SKIP_IF(!tested.is_emulated && _i > 3, "making a context takes a card a good part of a second");
    defer(rig()->own_context_destroy, rig()->own_context_enter());
    ew_context *context = context_on(uses_default ? NULL : test_stream(), EW_CHECK_IMMEDIATE);
    if (!uses_default)
        rig()->own_context_leave();
    const uintptr_t before = rig()->thread_state();
    const scene *s = scene_new(op, context, 1);
    const ew_status status = scene_run(s);
    const uintptr_t after = rig()->thread_state();
    if (uses_default)
        rig()->own_context_leave();
    OK(status);
    REQUIRE(after == before, "the current context changed");
    scene_verify(s, solved);
}
END_TEST

const test_entry lifetime_tests[] = {
    {&graph_freed_in_a_capture_outlasts_a_forked_stream, NULL, NULL},
    {&graph_freed_after_a_capture_lasts_as_long_as_its_replays, NULL, NULL},
    {&graph_goes_with_the_last_capture_that_used_it, NULL, NULL},
    {&graph_is_used_and_freed_while_the_stream_that_made_it_captures, NULL, NULL},
    {&context_and_graph_outlive_a_busy_stream, NULL, NULL},
    EACH_OPERATION(runs_in_a_context_of_the_callers_own),
    {0},
};
