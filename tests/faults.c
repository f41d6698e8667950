/* Bad arguments, bad indices and failed allocations, for each row of operations.c. */
#include "support/allocators.h"
#include "support/scene.h"
#include "support/streams.h"

#include <inttypes.h>

typedef enum fault {
    NULL_TENSOR,
    NULL_DATA,
    MISALIGNED,
    NO_DTYPE,
    OTHER_KIND_OF_DTYPE,
    TOO_SHORT,
    NEGATIVE_LENGTH,
    TOO_MANY_AXES,
    SIZE_OVERFLOW,
    STRIDE_OVERFLOW,
    OTHER_DEVICE,
    OVERLAPS_ITSELF,
    OVERLAPS_ANOTHER,
    NULL_CONTEXT,
    NULL_GRAPH,
    /* In the values: */
    NEGATIVE_VALUE,
    VALUE_AT_LIMIT,
    HUGE_VALUE,
    OFFSET_FALLS,
    FAULTS
} fault;

/* Damages a tensor and returns words that the message must have, or NULL if that is no fault. */
static const char *damage(const scene *s, int index, fault f, ew_tensor *t)
{
    const operand_spec *spec = &s->op->operands[index];
    switch (f) {
    case NULL_DATA:
        t->data = NULL;
        return ".data is NULL";
    case MISALIGNED:
        t->data = (char *)t->data + 1;
        return "not aligned";
    case NO_DTYPE:
        t->dtype = (ew_dtype)0;
        return "no ew_dtype";
    case OTHER_KIND_OF_DTYPE:
        t->dtype = t->dtype == EW_I32 || t->dtype == EW_I64 ? EW_F32 : EW_I32;
        return spec->flags & ANY_DTYPE ? NULL : ew_dtype_name(t->dtype);
    case NEGATIVE_LENGTH:
        t->shape[0] = -1;
        return "negative";
    case TOO_MANY_AXES:
        t->ndim = EW_MAX_DIMS + 1;
        return "9 axes";
    case SIZE_OVERFLOW:
        t->shape[0] = INT64_MAX / 2;
        return "size overflows";
    case STRIDE_OVERFLOW:
        t->strides[0] = INT64_MIN;
        return "extent overflows";
    case OTHER_DEVICE:
        t->device = (ew_device){EW_DEVICE_CUDA, 7};
        return test_text("is on cuda:7, but the context is on %s", tested.info->name);
    case OVERLAPS_ITSELF:
        t->strides[0] = 0;
        return spec->kind == OUTPUT ? "elements overlap" : NULL;
    case OVERLAPS_ANOTHER:
        t->data = (char *)s->tensors[index ? index - 1 : s->count - 1]->data;
        t->data = (char *)t->data - (uintptr_t)t->data % 8;
        *t = ew_dense(t->data, t->device, t->dtype, t->ndim, t->shape);
        return spec->kind == OUTPUT && s->count > 1 && !(spec->flags & OWN_CALL) ? "overlaps"
                                                                                 : NULL;
    default:
        return NULL;
    }
}

/* Writes a bad value and returns how the message must begin, or NULL if the fault does not apply.
 */
static const char *corrupt(array *a, const operand_spec *spec, fault f, int64_t position)
{
    if (spec->kind != OFFSETS && (spec->kind != INDICES || f == OFFSET_FALLS))
        return NULL;
    const double huge = spec->dtype == EW_I64 ? 0x1p32 : INT32_MAX;
    if (f == OFFSET_FALLS)
        position = a->count - 1;
    /* In a matrix of triples, the head of that row. */
    const int64_t row = position;
    position *= a->tensor.ndim == 2 ? a->tensor.shape[1] : 1;
    a->values[position] = f == NEGATIVE_VALUE ? -1
                          : f == HUGE_VALUE   ? huge
                          : f == OFFSET_FALLS ? a->values[position - 1] - 1
                                              : (double)(spec->limit + (spec->kind == OFFSETS));
    array_upload(a);
    return test_text("%s[%" PRId64 "%s] is %.0f, but ", spec->name, row,
                     a->tensor.ndim == 2 ? ", 0" : "", a->values[position]);
}

static void restore(array *a, const array *original)
{
    for (int64_t i = 0; i < a->count; i++)
        a->values[i] = original->values[i];
    array_upload(a);
}

/* Returns whether the fault applies to that operand. */
static bool commit(const scene *good, const scene *solved, int index, fault f)
{
    scene s = *good;
    const operand_spec *spec = &s.op->operands[index];
    ew_tensor t = *s.tensors[index];
    s.tensors[index] = f == NULL_TENSOR ? NULL : &t;
    const char *words = damage(good, index, f, &t);
    describe("fault %d in %s", (int)f, spec->name);
    if (f == NULL_TENSOR && !(spec->flags & OPTIONAL)) {
        FAILS(scene_run(&s), EW_ERROR_ARGUMENT, test_text("%s is NULL", spec->name));
    } else if (f == TOO_SHORT && spec->kind != INDICES && !(spec->flags & SETS_SIZE)) {
        t.shape[0]--;
        FAILS(scene_run(&s), EW_ERROR_ARGUMENT, test_text("%" PRId64, t.shape[0]));
    } else if (f == NULL_CONTEXT || (f == NULL_GRAPH && s.graph)) {
        *(f == NULL_CONTEXT ? (void **)&s.context : (void **)&s.graph) = NULL;
        FAILS(scene_run(&s), EW_ERROR_ARGUMENT,
              f == NULL_CONTEXT ? "context is NULL" : "graph is NULL");
    } else if (words) {
        FAILS(scene_run(&s), EW_ERROR_ARGUMENT, spec->name, words);
    } else if (f >= NEGATIVE_VALUE) {
        words = corrupt(s.arrays[index], spec, f, random_below(t.shape[0]));
        if (!words)
            return false;
        FAILS(scene_run(&s), EW_ERROR_INDEX, words);
        restore(s.arrays[index], solved->arrays[index]);
    } else {
        return false;
    }
    return true;
}

START_TEST(each_fault_costs_one_call_and_leaks_nothing)
{
    const operation *op = operation_at(_i);
    test_allocator *allocator = counting_allocator();
    const scene *solved = scene_solved(op, 1);
    const scene *s =
        scene_new(op, test_context((ew_context_args){.allocator = &allocator->allocator}), 1);
    OK(scene_run(s));
    scene_verify(s, solved);
    OK(ew_context_trim(s->context));
    const int64_t on_device = allocator->budget.live;
    const int64_t on_host = host_budget.live;
    const int kinds = s->count * FAULTS;
    for (int attempt = 0, done = 0; attempt < kinds || (!tested.small_tier && done < 1000);
         attempt++) {
        const int scope = scope_open();
        if (commit(s, solved, attempt % kinds / FAULTS, (fault)(attempt % FAULTS))) {
            OK(scene_run(s));
            scene_verify(s, solved);
            done++;
        }
        scope_close(scope);
    }
    OK(ew_context_trim(s->context));
    REQUIRE(allocator->budget.live == on_device && host_budget.live == on_host, "memory leaked");
}
END_TEST

/* Runs the scene, or replays it, twice with faults and then clean. */
static void expect_deferred_reports(const scene *s, void *captured, void *stream)
{
    const scene *solved = scene_solved(s->op, 1);
    for (int index = 0; index < s->count; index++)
        for (fault f = NEGATIVE_VALUE; f < FAULTS; f++) {
            const char *first = NULL;
            for (int64_t position = 3; position > 1; position--) {
                const char *words = corrupt(s->arrays[index], &s->op->operands[index], f, position);
                if (!words)
                    break;
                first = first ? first : words;
                if (captured)
                    rig()->replay(captured, stream);
                else
                    OK(scene_run(s));
                restore(s->arrays[index], solved->arrays[index]);
            }
            /* Restoring the array has waited for the stream already. */
            if (first)
                FAILS((f % 2 ? ew_take_deferred_fault : ew_synchronize)(s->context), EW_ERROR_INDEX,
                      first);
            OK(ew_synchronize(s->context));
        }
    OK(scene_run(s));
    scene_verify(s, solved);
}

static bool takes_indices(const operation *op)
{
    for (int i = 0; i < MOST_OPERANDS; i++)
        if (op->operands[i].kind == INDICES || op->operands[i].kind == OFFSETS)
            return true;
    return false;
}

START_TEST(deferred_fault_is_reported_once)
{
    SKIP_IF(!takes_indices(operation_at(_i)), "it takes no raw indices");
    expect_deferred_reports(scene_new(operation_at(_i), context_on(NULL, EW_CHECK_DEFERRED), 1),
                            NULL, NULL);
}
END_TEST

START_TEST(fault_in_a_replay_is_reported_once)
{
    SKIP_IF_IT_WAITS();
    SKIP_IF(!takes_indices(operation_at(_i)), "it takes no raw indices");
    SKIP_ON_CPU();
    SKIP_IN_FALLBACK();
    void *stream = test_stream();
    const scene *s = scene_new(operation_at(_i), context_on(stream, EW_CHECK_IMMEDIATE), 1);
    rig()->capture_begin(stream);
    const ew_status status = scene_run(s);
    const ew_status waited = ew_synchronize(s->context);
    void *captured = captured_from(stream);
    OK(status);
    FAILS(waited, EW_ERROR_UNSUPPORTED, "captured");
    expect_deferred_reports(s, captured, stream);
}
END_TEST

typedef enum supply { HOST, ALLOCATOR, RUNTIME } supply;

static void limit(supply which, test_allocator *allocator, int64_t count)
{
    if (which == RUNTIME)
        rig()->fail_allocations_after(count);
    else
        (which == HOST ? &host_budget : &allocator->budget)->left = count;
}

typedef enum step { MAKE_CONTEXT, MAKE_GRAPH, ADD_TYPES, RUN, STEPS } step;

static ew_status take_step(step next, scene *s, const edge_set *edges,
                           const ew_allocator *allocator)
{
    if (next == MAKE_CONTEXT)
        return ew_context_create(&(ew_context_args){sizeof(ew_context_args), .device = tested.name,
                                                    .allocator = allocator},
                                 &s->context);
    if (next == RUN)
        return scene_run(s);
    if (next == ADD_TYPES)
        return scene_complete(s->op, s->context, &s->graph);
    const ew_tensor src = ew_vector(edges->src, ew_cpu(), EW_I64, EDGES);
    const ew_tensor dst = ew_vector(edges->dst, ew_cpu(), EW_I64, EDGES);
    const ew_graph_args args = {sizeof args, SOURCES, DESTINATIONS, &src, &dst, NULL, NULL};
    return s->op->uses_graph ? ew_graph_from_coo(s->context, &args, &s->graph) : EW_OK;
}

/* Takes every step, with few allocations allowed from `first` on. After a failure the same step
 * must work. */
static bool run_short_of(supply which, int64_t allowed, step first, const scene *inputs,
                         test_allocator *allocator)
{
    const edge_set edges = scene_edges(inputs->op);
    scene s = *inputs;
    bool failed = false;
    for (step next = MAKE_CONTEXT; next < STEPS;) {
        if (next == first && !failed)
            limit(which, allocator, allowed);
        const ew_status status =
            take_step(next, &s, &edges, which == ALLOCATOR ? &allocator->allocator : NULL);
        if (status == EW_OK) {
            next++;
            continue;
        }
        limit(which, allocator, -1);
        REQUIRE(!failed, "the step failed again: %s", ew_last_error());
        FAILS(status, EW_ERROR_MEMORY, "out of");
        failed = true;
    }
    /* Freeing must need no memory. */
    limit(which, allocator, 0);
    ew_graph_free(s.graph);
    ew_context_free(s.context);
    limit(which, allocator, -1);
    return failed;
}

/* The steps before a run are the same for many operations. At small sizes they fail only for the
 * first operation that takes them. */
static step first_step_to_fail(int index)
{
    const operation *op = operation_at(index);
    for (int i = 0; i < index && tested.small_tier; i++)
        if (operation_at(i)->uses_graph == op->uses_graph &&
            (operation_at(i)->traits & TYPED) == (op->traits & TYPED))
            return RUN;
    return MAKE_CONTEXT;
}

static void fail_each_allocation(int index, supply which)
{
    const operation *op = operation_at(index);
    const step first = first_step_to_fail(index);
    test_allocator *allocator = counting_allocator();
    const scene *solved = scene_solved(op, 1);
    const scene *s = scene_new(op, plain_context(), 1);
    /* An attempt repeats the allocations before its own, which a card's checkers make slow. */
    const bool skips_some = tested.small_tier && !tested.is_emulated && !tested.is_cpu;
    bool failed = true;
    int64_t allowed = 0;
    for (; failed; allowed += 1 + (skips_some ? allowed / 2 : 0)) {
        describe("%" PRId64 " allocations allowed", allowed);
        const int64_t on_host = host_budget.live;
        const int scope = scope_open();
        failed = run_short_of(which, allowed, first, s, allocator);
        scene_verify(s, solved);
        scope_close(scope);
        REQUIRE(allocator->budget.live == 0 && host_budget.live == on_host, "memory leaked");
    }
    if (first == MAKE_CONTEXT && op->uses_graph)
        ck_assert_int_gt(allowed, 3);
}

START_TEST(each_host_allocation_may_fail)
{
    fail_each_allocation(_i, HOST);
}
END_TEST

START_TEST(each_allocation_of_a_custom_allocator_may_fail)
{
    SKIP_IF(!tested.info->usable, "a fallback allocates on the host");
    fail_each_allocation(_i, ALLOCATOR);
}
END_TEST

START_TEST(each_allocation_of_the_runtime_may_fail)
{
    SKIP_IF(!tested.is_emulated || !tested.info->usable,
            "only the emulator's runtime fails on demand");
    fail_each_allocation(_i, RUNTIME);
}
END_TEST

START_TEST(asking_for_more_than_the_device_has_is_an_ordinary_error)
{
    ew_context *context = plain_context();
    void *memory = NULL;
    ew_tensor t;
    FAILS(ew_allocate(context, (size_t)1 << 44, &memory), EW_ERROR_MEMORY, "out of memory",
          tested.info->name);
    FAILS(ew_allocate(context, SIZE_MAX, &memory), EW_ERROR_MEMORY, "out of memory");
    FAILS(ew_allocate_tensor(context, EW_F32, SHAPE(INT64_C(1) << 40, INT64_C(1) << 40), &t),
          EW_ERROR_ARGUMENT, "overflows");
    const array *zero = array_of(context, EW_I32, VALUES(0));
    const ew_tensor ends = {
        zero->tensor.data, zero->tensor.device, EW_I32, 1, {INT64_C(1) << 42}, {0}};
    ew_graph *graph = NULL;
    FAILS(ew_graph_from_coo(context,
                            &(ew_graph_args){sizeof(ew_graph_args), 1, 1, &ends, &ends, NULL, NULL},
                            &graph),
          EW_ERROR_MEMORY, "out of memory");
    const scene *s = scene_new(operation_at(1), context, 1);
    OK(scene_run(s));
    scene_verify(s, scene_solved(s->op, 1));
}
END_TEST

const test_entry fault_tests[] = {
    EACH_OPERATION(each_fault_costs_one_call_and_leaks_nothing),
    EACH_OPERATION(deferred_fault_is_reported_once),
    EACH_OPERATION(fault_in_a_replay_is_reported_once),
    EACH_OPERATION(each_host_allocation_may_fail),
    EACH_OPERATION(each_allocation_of_a_custom_allocator_may_fail),
    EACH_OPERATION(each_allocation_of_the_runtime_may_fail),
    {&asking_for_more_than_the_device_has_is_an_ordinary_error, NULL, NULL},
    {0},
};
