/* A GPU that cannot run this build. The other suites then test the results themselves. */
#include "support/scene.h"
#include "support/streams.h"

#include <stdlib.h>

#define SKIP_IF_USABLE() SKIP_IF(tested.info->usable, "the device runs this build")

static void count_warning(void *user, ew_log_level level, const char *message)
{
    (void)message;
    *(int *)user += level == EW_LOG_WARNING;
}

START_TEST(is_reported_once_and_can_be_queried)
{
    SKIP_IF_USABLE();
    plain_context();
    int warnings = 0;
    ew_set_log_callback(count_warning, &warnings);
    ew_context *context = plain_context();
    ew_set_log_callback(NULL, NULL);
    ck_assert_int_eq(warnings, 0);
    ck_assert_str_eq(ew_context_fallback(context), tested.info->reason);
    ck_assert_str_eq(ew_context_device_name(context), tested.info->name);
    ck_assert_ptr_null(ew_context_fallback(cpu_context()));
}
END_TEST

START_TEST(can_be_made_an_error)
{
    SKIP_IF_USABLE();
    ew_context *context = NULL;
    ew_context_args args = {sizeof args, .device = tested.name, .fallback = EW_FALLBACK_ERROR};
    FAILS(ew_context_create(&args, &context), EW_ERROR_DEVICE, tested.info->reason);
    args.fallback = EW_FALLBACK_DEFAULT;
    setenv("EDGEWISE_FALLBACK", "error", 1);
    const ew_status status = ew_context_create(&args, &context);
    test_context((ew_context_args){.fallback = EW_FALLBACK_HOST});
    unsetenv("EDGEWISE_FALLBACK");
    FAILS(status, EW_ERROR_DEVICE, tested.info->reason);
    ck_assert_ptr_null(context);
}
END_TEST

START_TEST(auto_picks_the_cpu_and_still_takes_tensors_on_the_gpu)
{
    SKIP_IF_USABLE();
    void *stream = test_stream();
    ew_context *context = test_context((ew_context_args){.device = "auto", .stream = stream});
    SKIP_IF(ew_context_device(context).type != EW_DEVICE_CPU, "another GPU is usable");
    ck_assert_str_eq(ew_context_fallback(context), tested.info->reason);
    scene *s = scene_new(operation_at(_i), context_on(stream, EW_CHECK_IMMEDIATE), 1);
    s->context = context;
    s->graph = scene_graph(s->op, context);
    OK(scene_run(s));
    scene_verify(s, scene_solved(s->op, 1));
}
END_TEST

START_TEST(is_an_error_under_capture)
{
    SKIP_IF_IT_WAITS();
    SKIP_IF_USABLE();
    void *stream = test_stream();
    const scene *s = scene_new(operation_at(_i), context_on(stream, EW_CHECK_IMMEDIATE), 1);
    rig()->capture_begin(stream);
    const ew_status status = scene_run(s);
    captured_from(stream);
    FAILS(status, EW_ERROR_UNSUPPORTED, "computing on the CPU", "captured");
    OK(scene_run(s));
    scene_verify(s, scene_solved(s->op, 1));
}
END_TEST

const test_entry fallback_tests[] = {
    {&is_reported_once_and_can_be_queried, NULL, NULL},
    {&can_be_made_an_error, NULL, NULL},
    EACH_OPERATION(auto_picks_the_cpu_and_still_takes_tensors_on_the_gpu),
    EACH_OPERATION(is_an_error_under_capture),
    {0},
};
