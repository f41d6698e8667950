#include "support/array.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *npy_file(int version, const char *header, const char *data, size_t bytes)
{
    const size_t start = version == 1 ? 10 : 12;
    char *content = test_memory((int64_t)(start + strlen(header) + bytes), 1);
    snprintf(content, start, "\x93NUMPY%c", version);
    content[8] = (char)strlen(header);
    memcpy(content + start, header, strlen(header) + 1);
    memcpy(content + start + strlen(header), data, bytes);
    return test_file("a.npy", content, start + strlen(header) + bytes);
}

static const char *header_of(const char *descr, const char *shape)
{
    return test_text("{'descr': '%s', 'fortran_order': False, 'shape': %s, }\n", descr, shape);
}

/* Reads a file into a dense array of the dtype that it turns out to have. */
static array *load(const char *path)
{
    ew_context *context = cpu_context();
    ew_tensor t;
    OK(ew_npy_read(path, &t));
    array *a = array_new(context, t.dtype, DENSE, t.ndim, t.shape);
    OK(ew_copy(context, &a->tensor, &t));
    ew_npy_free(&t);
    return a;
}

START_TEST(round_trips_every_dtype_and_arrangement)
{
    ew_context *context = cpu_context();
    const char *path = test_file("a.npy", "", 0);
    for (int i = 0; i < 6 * ARRANGEMENTS; i++) {
        const ew_dtype dtype = (ew_dtype)(1 + i % 6);
        const int64_t shape[] = {random_below(70), 50, 3};
        const array *a =
            array_randomize(array_new(context, dtype, (arrangement)(i / 6), i % 4, shape), COARSE);
        OK(ew_npy_write(path, &a->tensor));
        array *back = load(path);
        ck_assert(back->tensor.dtype == (dtype == EW_BF16 ? EW_F32 : dtype) &&
                  back->tensor.ndim == i % 4);
        EXPECT_EQUAL(back, a->values);
    }
}
END_TEST

START_TEST(reads_other_orders_versions_and_integers)
{
    EXPECT_VALUES(load(npy_file(1, header_of(">f4", "(2,)"), "\x3f\x80\0\0\xc0\0\0\0", 8)), 1, -2);
    EXPECT_VALUES(load(npy_file(2, header_of(">i2", "(2L,)"), "\xff\xfe\1\0", 4)), -2, 256);
    EXPECT_VALUES(load(npy_file(3, header_of("<u4", "()"), "\xff\xff\xff\xff", 4)), 4294967295.0);
    EXPECT_VALUES(load(npy_file(1, header_of("|b1", "(1, 2)"), "\1\0", 2)), 1, 0);
    EXPECT_VALUES(load(npy_file(1, "{\"shape\":(2,3),\"fortran_order\":True,\"descr\":\"|u1\"}",
                                "\1\2\3\4\5\xff", 6)),
                  1, 3, 5, 2, 4, 255);
}
END_TEST

START_TEST(refuses_damaged_and_unsupported_files)
{
    static const char *const cases[][3] = {
        {"<c8", "(1,)", "no float, integer or boolean"},
        {"<f16", "(1,)", "no float, integer or boolean"},
        {"<f4", "(3,)", "ends after 8 of the 12 bytes"},
        {"<f4", "(1,)", "more data follows"},
        {"<f4", "(99999999999,)", "too short"},
        {"<f4", "(-2,)", "negative"},
        {"<f4", "(99999999999, 99999999999)", "overflows"},
        {"<f4", "(1,1,1,1,1,1,1,1,2)", "more than 8 axes"},
        {"<f4", "2", "no shape"},
        {"<u8", "(1,)", "beyond an i64"},
    };
    ew_tensor t;
    for (int i = 0; i < COUNT_OF(cases); i++)
        FAILS(ew_npy_read(npy_file(1, header_of(cases[i][0], cases[i][1]),
                                   "\xff\xff\xff\xff\xff\xff\xff\xff", 8),
                          &t),
              EW_ERROR_FORMAT, "a.npy", cases[i][2]);
    FAILS(ew_npy_read(npy_file(4, "", "", 0), &t), EW_ERROR_FORMAT, "version 4");
    FAILS(ew_npy_read(test_file("a.npy", "1,2,3\n4,5,6\n", 12), &t), EW_ERROR_FORMAT,
          "no .npy file");
    ck_assert_ptr_null(t.data);
}
END_TEST

static int files_beside(const char *path)
{
    DIR *folder = opendir(test_text("%.*s", (int)(strrchr(path, '/') - path), path));
    REQUIRE(folder, "the folder is gone");
    int count = -2;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

START_TEST(failed_write_leaves_the_old_file_and_nothing_else)
{
    ew_context *context = cpu_context();
    const char *path = test_file("a.npy", "", 0);
    OK(ew_npy_write(path, &array_of(context, EW_F32, VALUES(7))->tensor));
    const array *large = array_new(context, EW_F32, DENSE, SHAPE(100000));
    struct rlimit old;
    getrlimit(RLIMIT_FSIZE, &old);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100000, old.rlim_max});
    const ew_status status = ew_npy_write(path, &large->tensor);
    setrlimit(RLIMIT_FSIZE, &old);
    FAILS(status, EW_ERROR_IO, path, "cannot be written");
    EXPECT_VALUES(load(path), 7);
    ck_assert_int_eq(files_beside(path), 1);
    FAILS(ew_npy_write("/no/such/folder/a.npy", &large->tensor), EW_ERROR_IO, "No such file");
}
END_TEST

START_TEST(write_keeps_links_and_permissions)
{
    const char *path = test_file("a.npy", "", 0);
    const char *link = test_text("%s.link", path);
    ck_assert(chmod(path, 0640) == 0 && symlink(path, link) == 0);
    OK(ew_npy_write(link, &array_of(cpu_context(), EW_F32, VALUES(7))->tensor));
    EXPECT_VALUES(load(path), 7);
    struct stat status;
    ck_assert(stat(path, &status) == 0 && (status.st_mode & 0777) == 0640);
}
END_TEST

const test_entry npy_tests[] = {
    {&round_trips_every_dtype_and_arrangement, NULL, NULL},
    {&reads_other_orders_versions_and_integers, NULL, NULL},
    {&refuses_damaged_and_unsupported_files, NULL, NULL},
    {&failed_write_leaves_the_old_file_and_nothing_else, NULL, NULL},
    {&write_keeps_links_and_permissions, NULL, NULL},
    {0},
};
