/* Streams, devices, threads, captures and forks, for each operation and each route. */
#include "support/scene.h"
#include "support/streams.h"

#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 8 };

/* Queues copies of one scene's inputs over another's. */
static void feed(const scene *to, const scene *from, void *stream)
{
    for (int i = 0; i < to->count; i++)
        if (to->op->operands[i].kind != OUTPUT)
            rig()->copy(to->arrays[i]->whole.data, from->arrays[i]->whole.data,
                        (size_t)to->arrays[i]->whole.shape[0] * 4, stream);
}

/* The first run loads kernels, which makes the driver wait for the whole device. */
static const scene *warm_scene(const operation *op, ew_context *context)
{
    const scene *s = scene_new(op, context, 1);
    OK(scene_run(s));
    scene_verify(s, scene_solved(op, 1));
    return s;
}

START_TEST(follows_its_stream_while_the_default_one_is_blocked)
{
    SKIP_ON_CPU();
    SKIP_WITHOUT_GATES();
    const operation *op = operation_at(_i);
    const scene *solved = scene_solved(op, 2);
    void *stream = test_stream();
    const scene *s = warm_scene(op, context_on(stream, EW_CHECK_IMMEDIATE));
    const scene *later = scene_new(op, s->context, 2);
    rig_gate *gate = rig()->gate_close(NULL);
    rig()->delay(stream);
    feed(s, later, stream);
    OK(scene_run(s));
    scene_verify(s, solved);
    REQUIRE(rig()->gate_open(gate), "something waited for the default stream");
}
END_TEST

START_TEST(never_waits_once_warm)
{
    SKIP_IF_IT_WAITS();
    SKIP_ON_CPU();
    SKIP_WITHOUT_GATES();
    SKIP_IN_FALLBACK();
    void *stream = test_stream();
    const scene *s = warm_scene(operation_at(_i), context_on(stream, EW_CHECK_DEFERRED));
    rig_gate *gate = rig()->gate_close(stream);
    for (int i = 0; i < 3; i++)
        OK(scene_run(s));
    REQUIRE(rig()->gate_open(gate), "the operation waited");
    scene_verify(s, scene_solved(s->op, 1));
}
END_TEST

/* Queues the building of the scenes' graph, or of a decoy of the same size, without any wait. */
static ew_graph *queue_graph(ew_context *context, const edge_set *sizes, const array *src,
                             const array *dst)
{
    const ew_graph_args args = {
        sizeof args, sizes->num_src, sizes->num_dst, &src->tensor, &dst->tensor, NULL, NULL};
    ew_graph *graph = NULL;
    OK(ew_graph_from_coo(context, &args, &graph));
    return graph;
}

START_TEST(graph_is_made_on_one_stream_and_used_and_freed_on_another)
{
    SKIP_ON_CPU();
    const operation *op = operation_at(_i);
    SKIP_IF(!op->uses_graph, "it takes no graph");
    void *making = test_stream();
    void *using = test_stream();
    ew_context *maker = context_on(making, EW_CHECK_DEFERRED);
    scene s = *warm_scene(op, context_on(using, EW_CHECK_IMMEDIATE));
    const edge_set edges = scene_edges(op);
    const array *src = array_of_indices(maker, EW_I32, DENSE, edges.count, edges.src);
    const array *dst = array_of_indices(maker, EW_I32, DENSE, edges.count, edges.dst);
    scene_tune(op, maker);
    ew_graph_free(queue_graph(maker, &edges, dst, dst));
    OK(ew_synchronize(maker));

    /* The use must wait for the making. */
    rig()->delay(making);
    s.graph = queue_graph(maker, &edges, src, dst);
    OK(scene_complete(op, maker, &s.graph));
    OK(scene_run(&s));
    scene_verify(&s, scene_solved(op, 1));

    /* The memory must wait for the use. */
    rig()->delay(using);
    OK(scene_run(&s));
    ew_graph_free(s.graph);
    own_graph(queue_graph(maker, &edges, dst, dst));
    OK(ew_synchronize(maker));
    scene_verify(&s, scene_solved(op, 1));
}
END_TEST

typedef struct worker {
    pthread_t thread;
    scene scene;
    int repeats;
    ew_status status;
    bool state_changed;
} worker;

static void *work(void *given)
{
    worker *w = given;
    const uintptr_t before = tested.is_cpu ? 0 : rig()->thread_state();
    for (int i = 0; i < w->repeats && w->status == EW_OK; i++)
        w->status = scene_run(&w->scene);
    if (w->status == EW_OK)
        w->status = ew_synchronize(w->scene.context);
    w->state_changed = !tested.is_cpu && rig()->thread_state() != before;
    return NULL;
}

/* A new thread has no current device, and must still have none afterwards. */
static void run_workers(worker *workers, int count)
{
    for (int i = 0; i < count; i++)
        REQUIRE(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0, "no thread");
    for (int i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < count; i++)
        REQUIRE(workers[i].status == EW_OK && !workers[i].state_changed, "thread %d: %s%s", i,
                ew_status_name(workers[i].status),
                workers[i].state_changed ? ", and its device changed" : "");
}

START_TEST(eight_threads_share_one_graph)
{
    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        ew_context *context = context_on(tested.is_cpu ? NULL : test_stream(), EW_CHECK_IMMEDIATE);
        workers[i] = (worker){.scene = *scene_new(operation_at(_i), context, i),
                              .repeats = tested.small_tier ? 2 : 20};
        workers[i].scene.graph = workers[0].scene.graph;
    }
    run_workers(workers, THREADS);
    for (int i = 0; i < THREADS; i++)
        scene_verify(&workers[i].scene, scene_solved(operation_at(_i), i));
}
END_TEST

START_TEST(context_moves_between_streams_and_threads)
{
    SKIP_ON_CPU();
    void *streams[] = {test_stream(), NULL, rig()->per_thread_stream()};
    const scene *solved = scene_solved(operation_at(_i), 1);
    worker w = {.scene = *scene_new(operation_at(_i), plain_context(), 1), .repeats = 1};
    for (int i = 0; i < 2 * COUNT_OF(streams); i++) {
        OK(ew_context_set_stream(w.scene.context, streams[i % COUNT_OF(streams)]));
        run_workers(&w, 1);
        scene_verify(&w.scene, solved);
    }
}
END_TEST

static void replay_with_new_inputs(const scene *s, void *stream)
{
    rig()->capture_begin(stream);
    const ew_status status = scene_run(s);
    void *captured = captured_from(stream);
    OK(status);
    for (int seed = 2; seed < 4; seed++) {
        feed(s, scene_new(s->op, s->context, seed), stream);
        rig()->replay(captured, stream);
        const scene *solved = scene_solved(s->op, seed);
        scene_verify(s, solved);
        /* Work between replays must neither disturb them nor use what only they fill. */
        OK(scene_run(s));
        scene_verify(s, solved);
        OK(ew_context_trim(s->context));
    }
}

START_TEST(replays_from_a_capture)
{
    SKIP_IF_IT_WAITS();
    SKIP_ON_CPU();
    SKIP_IN_FALLBACK();
    void *stream = test_stream();
    replay_with_new_inputs(warm_scene(operation_at(_i), context_on(stream, EW_CHECK_IMMEDIATE)),
                           stream);
}
END_TEST

START_TEST(plan_first_made_under_capture_is_not_kept)
{
    SKIP_IF_IT_WAITS();
    SKIP_ON_CPU();
    SKIP_IN_FALLBACK();
    void *stream = test_stream();
    scene *s = scene_new(operation_at(_i), context_on(stream, EW_CHECK_IMMEDIATE), 1);
    s->graph = scene_graph(s->op, context_on(test_stream(), EW_CHECK_IMMEDIATE));
    rig()->capture_begin(stream);
    const ew_status status = scene_run(s);
    void *captured = captured_from(stream);
    OK(status);
    const scene *solved = scene_solved(s->op, 1);
    OK(scene_run(s));
    scene_verify(s, solved);
    rig()->replay(captured, stream);
    scene_verify(s, solved);
}
END_TEST

START_TEST(what_reads_a_size_back_refuses_a_capture)
{
    SKIP_ON_CPU();
    void *stream = test_stream();
    for (int i = 0; i < operation_count(); i++) {
        if (!(operation_at(i)->traits & WAITS))
            continue;
        const scene *s = scene_new(operation_at(i), context_on(stream, EW_CHECK_IMMEDIATE), 1);
        rig()->capture_begin(stream);
        const ew_status status = scene_run(s);
        captured_from(stream);
        FAILS(status, EW_ERROR_UNSUPPORTED, "captured");
    }
}
END_TEST

START_TEST(leaves_a_capture_on_another_stream_unspoiled)
{
    SKIP_ON_CPU();
    void *capturing = test_stream();
    const scene *s = scene_new(operation_at(_i), context_on(test_stream(), EW_CHECK_IMMEDIATE), 1);
    rig()->capture_begin(capturing);
    const ew_status status = scene_run(s);
    const ew_status trimmed = ew_context_trim(s->context);
    captured_from(capturing);
    OK(status);
    OK(trimmed);
    scene_verify(s, scene_solved(s->op, 1));
}
END_TEST

START_TEST(device_1_works_while_device_0_is_current)
{
    SKIP_IF(tested.count < 2, "there is no second device");
    const operation *op = operation_at(_i);
    rig()->set_device(1);
    void *stream = test_stream();
    rig()->set_device(0);
    const uintptr_t before = rig()->thread_state();
    const int scope = scope_open();
    const char *second = test_text("%s:1", tested.name);
    scene s = *warm_scene(op, test_context((ew_context_args){.device = second, .stream = stream}));
    warm_scene(op, test_context((ew_context_args){.device = second}));
    s.context = plain_context();
    FAILS(scene_run(&s), EW_ERROR_ARGUMENT, second, tested.info->name);
    scope_close(scope);
    REQUIRE(rig()->thread_state() == before, "the current device changed");
}
END_TEST

START_TEST(forked_child_computes_on_the_cpu)
{
    const operation *op = operation_at(_i);
    const scene *inherited = warm_scene(op, plain_context());
    const scene *solved = scene_solved(op, 1);
    const scene *s = scene_new(op, cpu_context(), 1);
    /* Large enough to start OpenMP's threads, in the parent and in the child. */
    const array *from = array_randomize(array_new(s->context, EW_F32, DENSE, SHAPE(70000)), COARSE);
    array *to = array_new(s->context, EW_F64, DENSE, SHAPE(70000));
    OK(ew_context_set_threads(s->context, 3));
    OK(ew_copy(s->context, &to->tensor, &from->tensor));
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        bool good =
            ew_copy(s->context, &to->tensor, &from->tensor) == EW_OK && scene_run(s) == EW_OK;
        for (int i = 0; good && i < s->count; i++) {
            const double *got = array_download(s->arrays[i]);
            for (int64_t k = 0; k < s->arrays[i]->count; k++)
                good = good && got[k] == solved->arrays[i]->values[k];
        }
        good = good && scene_run(inherited) == (tested.is_cpu ? EW_OK : EW_ERROR_DEVICE);
        ew_graph_free(inherited->graph);
        ew_context_free(inherited->context);
        _exit(good ? 0 : 1);
    }
    int status = -1;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0, "the child ended with %#x",
            (unsigned)status);
}
END_TEST

/* First in its process, as Meson runs this suite: nothing has touched device 1 yet. */
START_TEST(sets_up_no_other_device)
{
    SKIP_IF(tested.count < 2, "there is no second device");
    SKIP_IF(rig()->device_is_set_up(1) != 0,
            "device 1 is in use already, or the vendor cannot tell");
    for (int i = 0; i < operation_count(); i++)
        warm_scene(operation_at(i), plain_context());
    REQUIRE(rig()->device_is_set_up(1) == 0, "device 1 was set up");
}
END_TEST

START_TEST(graph_outlives_its_context_and_its_stream)
{
    const operation *op = operation_at(_i);
    SKIP_IF(!op->uses_graph, "it takes no graph");
    scene *s = scene_new(op, plain_context(), 1);
    const int scope = scope_open();
    ew_context *maker = context_on(tested.is_cpu ? NULL : test_stream(), EW_CHECK_DEFERRED);
    OK(ew_graph_transpose(transpose_of(scene_graph(op, maker)), &s->graph));
    scope_close(scope);
    own_graph(s->graph);
    OK(scene_run(s));
    scene_verify(s, scene_solved(op, 1));
}
END_TEST

START_TEST(each_route_is_reached)
{
    for (int i = 0; i < route_operation_count; i++) {
        const route *r = route_operations[i].route;
        const char *wanted = tested.is_cpu || !tested.info->usable ? r->cpu_kernel : r->gpu_kernel;
        const char *kernel =
            ew_context_last_kernel(warm_scene(&route_operations[i], plain_context())->context);
        REQUIRE(strstr(kernel, wanted), "%s: %s", route_operations[i].name, kernel);
    }
}
END_TEST

const test_entry contract_tests[] = {
    {&sets_up_no_other_device, NULL, NULL},
    {&each_route_is_reached, NULL, NULL},
    EACH_OPERATION_AND_ROUTE(follows_its_stream_while_the_default_one_is_blocked),
    EACH_OPERATION_AND_ROUTE(never_waits_once_warm),
    EACH_OPERATION_AND_ROUTE(graph_is_made_on_one_stream_and_used_and_freed_on_another),
    EACH_OPERATION_AND_ROUTE(eight_threads_share_one_graph),
    EACH_OPERATION_AND_ROUTE(context_moves_between_streams_and_threads),
    EACH_OPERATION_AND_ROUTE(replays_from_a_capture),
    EACH_OPERATION_AND_ROUTE(plan_first_made_under_capture_is_not_kept),
    {&what_reads_a_size_back_refuses_a_capture, NULL, NULL},
    EACH_OPERATION_AND_ROUTE(leaves_a_capture_on_another_stream_unspoiled),
    EACH_OPERATION_AND_ROUTE(device_1_works_while_device_0_is_current),
    EACH_OPERATION_AND_ROUTE(forked_child_computes_on_the_cpu),
    EACH_OPERATION_AND_ROUTE(graph_outlives_its_context_and_its_stream),
    {0},
};
