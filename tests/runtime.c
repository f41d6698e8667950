/* What needs no device: names, options, logging, and the reference itself. */
#include "support/cases.h"

#include "cpu/device/host.h"
#include "hip/targets.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

START_TEST(refuses_bad_context_options)
{
    static const char *const names[] = {"", "gpu", "cuda:", "cuda:-1", "cpu:x", "cpu:0:0"};
    ew_context *context = NULL;
    for (int i = 0; i < COUNT_OF(names); i++)
        FAILS(ew_context_create(&(ew_context_args){sizeof(ew_context_args), .device = names[i]},
                                &context),
              EW_ERROR_ARGUMENT, "no device name");
    FAILS(
        ew_context_create(&(ew_context_args){sizeof(ew_context_args), .device = "cpu:1"}, &context),
        EW_ERROR_DEVICE, "no cpu:1");
    FAILS(ew_context_create(&(ew_context_args){sizeof(ew_context_args), .device = "cuda:99"},
                            &context),
          EW_ERROR_DEVICE, "there is no cuda");
    FAILS(ew_context_create(&(ew_context_args){sizeof(ew_context_args), .threads = -1}, &context),
          EW_ERROR_ARGUMENT, "threads is -1");
    FAILS(
        ew_context_create(
            &(ew_context_args){sizeof(ew_context_args), .allocator = &(ew_allocator){0}}, &context),
        EW_ERROR_ARGUMENT, "allocator");
    FAILS(ew_context_create(NULL, NULL), EW_ERROR_ARGUMENT, "context is NULL");
    FAILS(ew_context_set_check(cpu_context(), (ew_check)5), EW_ERROR_ARGUMENT, "check is 5");
    FAILS(ew_context_set_threads(NULL, 1), EW_ERROR_ARGUMENT, "context is NULL");
    FAILS(ew_context_set_stream(NULL, NULL), EW_ERROR_ARGUMENT, "context is NULL");
    ck_assert_ptr_null(context);
}
END_TEST

START_TEST(accepts_null_where_nothing_can_fail)
{
    ew_context_free(NULL);
    ew_graph_free(NULL);
    ew_edges_free(NULL);
    ew_npy_free(NULL);
    ew_free(NULL, NULL);
    ck_assert_int_eq(ew_graph_num_edges(NULL), -1);
    ck_assert_int_eq(ew_graph_bytes(NULL), -1);
    ck_assert_str_eq(ew_context_last_kernel(NULL), "none");
    ck_assert_str_eq(ew_status_name((ew_status)99), "unknown status");
    ck_assert_uint_eq(ew_dtype_size((ew_dtype)-1), 0);
}
END_TEST

static void keep_message(void *user, ew_log_level level, const char *message)
{
    snprintf(user, 256, "%d %s", (int)level, message);
}

START_TEST(debug_log_names_the_kernel)
{
    ew_context *context = cpu_context();
    const edge_set edges = edges_of(1, 1, VALUES(0), VALUES(0));
    const ew_spmm_args args = {sizeof args, .x = &array_of(context, EW_F32, VALUES(1))->tensor,
                               .out = &array_of(context, EW_F32, VALUES(0))->tensor};
    char *message = test_memory(256, 1);
    ew_set_log_callback(keep_message, message);
    OK(ew_spmm(context, graph_of(context, &edges), &args));
    ck_assert_str_eq(message, "");
    ew_set_log_level(EW_LOG_DEBUG);
    OK(ew_spmm(context, graph_of(context, &edges), &args));
    ew_set_log_level(EW_LOG_WARNING);
    ew_set_log_callback(NULL, NULL);
    ck_assert_str_eq(message, test_text("3 spmm on cpu: %s", ew_context_last_kernel(context)));
    ck_assert_ptr_nonnull(strstr(message, "spmm_scalar"));
}
END_TEST

/* A field added later must not land in what an older program left as padding. */
START_TEST(argument_structs_have_no_tail_padding)
{
#define ENDS_WITH(type, field) \
    ck_assert_uint_eq(offsetof(type, field) + sizeof(__typeof__(((type *)0)->field)), sizeof(type))
    ENDS_WITH(ew_context_args, can_stage);
    ENDS_WITH(ew_graph_args, reserved);
    ENDS_WITH(ew_prepare_args, size);
    ENDS_WITH(ew_read_args, first_id);
    ENDS_WITH(ew_spmm_args, reserved);
    ENDS_WITH(ew_spmm_backward_args, op);
    ENDS_WITH(ew_sddmm_args, swap);
    ENDS_WITH(ew_sddmm_backward_args, swap);
    ENDS_WITH(ew_scatter_args, accumulate);
    ENDS_WITH(ew_scatter_backward_args, reserved);
    ENDS_WITH(ew_gather_args, out);
    ENDS_WITH(ew_softmax_args, log);
    ENDS_WITH(ew_softmax_backward_args, log);
    ENDS_WITH(ew_normalize_args, reserved);
}
END_TEST

START_TEST(amd_targets_match_by_processor_and_features)
{
    ck_assert(amd_targets_cover("gfx1030,gfx90a", "gfx90a:sramecc+:xnack-"));
    ck_assert(amd_targets_cover("gfx942:xnack+,gfx942:xnack-", "gfx942:sramecc+:xnack-"));
    ck_assert(amd_targets_cover("gfx1100", "gfx1100"));
    ck_assert(!amd_targets_cover("gfx942:xnack+", "gfx942:sramecc+:xnack-"));
    ck_assert(!amd_targets_cover("gfx90a:xnack-,gfx1030", "gfx908:xnack-"));
    ck_assert(!amd_targets_cover("gfx110,gfx11000", "gfx1100"));
    ck_assert(!amd_targets_cover("", "gfx1100"));
    ck_assert(amd_targets_cover("gfx90a,gfx11-generic", "gfx1151"));
    ck_assert(amd_targets_cover("gfx9-4-generic:xnack-", "gfx950:sramecc+:xnack-"));
    ck_assert(!amd_targets_cover("gfx9-4-generic:xnack+", "gfx950:sramecc+:xnack-"));
    ck_assert(!amd_targets_cover("gfx10-3-generic,gfx12-generic", "gfx1010:xnack-"));
    ck_assert(!amd_targets_cover("gfx12-generic", "gfx1250"));
}
END_TEST

START_TEST(reference_knows_its_halves)
{
    uint16_t bits = 0;
    reference_encode(EW_F16, -1.5, &bits);
    ck_assert_uint_eq(bits, 0xbe00);
    reference_encode(EW_BF16, 3, &bits);
    ck_assert_uint_eq(bits, 0x4040);
    ck_assert(reference_decode(EW_F16, &(uint16_t){1}) == 0x1p-24);
    ck_assert(reference_round(EW_F16, 2049) == 2048 && reference_round(EW_F16, 2051) == 2052);
    ck_assert(reference_round(EW_F16, 65519) == 65504 && isinf(reference_round(EW_F16, 65520)));
}
END_TEST

START_TEST(reference_gives_results_worked_out_on_paper)
{
    const edge_set edges = edges_of(2, 3, VALUES(0, 1, 1, -1), VALUES(1, 0, 1, 0));
    static const double wanted[4][3] = {{30, 42, 0}, {30, 21, 0}, {30, 40, 0}, {30, 2, 0}};
    double values[4];
    double slack[4];
    double args[4];
    for (int reduce = 0; reduce < 4; reduce++) {
        reference_spmm(&edges, (double[]){1, 10}, (double[]){2, 3, 4, 5}, 1, (ew_reduce)reduce,
                       EW_F32, &(reference_result){values, slack, args});
        for (int row = 0; row < 3; row++)
            ck_assert(values[row] == wanted[reduce][row]);
    }
    ck_assert(args[0] == 1 && args[1] == 0 && args[2] == -1);
    reference_csr(&edges, values, slack, args);
    ck_assert(values[1] == 1 && values[2] == 3 && values[3] == 3);
    ck_assert(slack[0] == 1 && slack[1] == 0 && slack[3] == -1 && args[0] == 1 && args[2] == 2);
}
END_TEST

static void remove_path(void *path)
{
    remove(path);
}

static void write_below(const char *root, const char *name, const char *content)
{
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
        const char *folder = test_text("%s/%.*s", root, (int)(slash - name), name);
        if (mkdir(folder, 0700) == 0)
            defer(remove_path, (void *)folder);
    }
    const char *path = test_text("%s/%s", root, name);
    FILE *file = fopen(path, "we");
    REQUIRE(file && fputs(content, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
    defer(remove_path, (void *)path);
}

#define UNLIMITED "9223372036854771712\n"
#define MOUNT_2 "30 25 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw\n"

START_TEST(memory_limits_come_from_every_group_above)
{
    static const struct {
        const char *groups, *mounts, *files[4][2];
        memory_limits wanted;
    } hosts[] = {
        {"0::/\n", MOUNT_2, {{"cg/memory.max", "max\n"}}, {INT64_MAX, INT64_MAX}},
        {"0::/\n",
         MOUNT_2,
         {{"cg/memory.max", "900\n"},
          {"cg/memory.stat", "anon 100\nanon_thp 7\nfile 500\nshmem 20\n"}},
         {900, 780}},
        {"0::/slurm/job_1/step_0\n",
         MOUNT_2,
         {{"cg/slurm/job_1/step_0/memory.max", "max\n"},
          {"cg/slurm/job_1/memory.max", "500\n"},
          {"cg/slurm/memory.max", "800\n"},
          {"cg/slurm/memory.stat", "anon 700\n"}},
         {500, 100}},
        {"5:cpu,cpuacct:/other\n4:memory:/slurm/job_1\n0::/\n",
         "31 25 0:27 / /cpu rw - cgroup cgroup rw,cpu,cpuacct\n32 25 0:28 / /mem rw - cgroup "
         "cgroup rw,memory\n" MOUNT_2,
         {{"mem/memory.limit_in_bytes", UNLIMITED},
          {"mem/slurm/job_1/memory.limit_in_bytes", "600\n"},
          {"mem/slurm/job_1/memory.stat", "rss 1\ntotal_rss 50\ntotal_rss_huge 9\n"},
          {"cpu/other/memory.limit_in_bytes", "1\n"}},
         {600, 550}},
        {"4:memory:/docker/abc\n",
         "32 25 0:28 /docker/abc /mem ro - cgroup cgroup rw,memory\n",
         {{"mem/memory.limit_in_bytes", "300\n"}},
         {300, 300}},
    };
    for (int i = 0; i < COUNT_OF(hosts); i++) {
        const char *marker = test_file("m", "", 0);
        const char *root = test_text("%.*s", (int)strlen(marker) - 2, marker);
        const int scope = scope_open();
        write_below(root, "proc/self/cgroup", hosts[i].groups);
        write_below(root, "proc/self/mountinfo", hosts[i].mounts);
        for (int file = 0; file < 4 && hosts[i].files[file][0]; file++)
            write_below(root, hosts[i].files[file][0], hosts[i].files[file][1]);
        const memory_limits found = host_memory_limits(root);
        ck_assert_int_eq(found.total, hosts[i].wanted.total);
        ck_assert_int_eq(found.left, hosts[i].wanted.left);
        scope_close(scope);
    }
}
END_TEST

const test_entry runtime_tests[] = {
    {&memory_limits_come_from_every_group_above, NULL, NULL},
    {&refuses_bad_context_options, NULL, NULL},
    {&accepts_null_where_nothing_can_fail, NULL, NULL},
    {&debug_log_names_the_kernel, NULL, NULL},
    {&argument_structs_have_no_tail_padding, NULL, NULL},
    {&amd_targets_match_by_processor_and_features, NULL, NULL},
    {&reference_knows_its_halves, NULL, NULL},
    {&reference_gives_results_worked_out_on_paper, NULL, NULL},
    {0},
};
