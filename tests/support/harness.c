#include "support/harness.h"

#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEFERRED = 1 << 14 };

static struct {
    void (*undo)(void *object);
    void *object;
} deferred[MOST_DEFERRED];
static int deferred_count;
static char activity[512];
static uint64_t random_state;

void describe(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(activity, sizeof activity, format, arguments);
    va_end(arguments);
}

void fail_at(const char *file, int line, const char *format, ...)
{
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    ck_abort_msg("%s:%d: %s [%s]", file, line, message, activity);
    abort();
}

void expect_failure(const char *file, int line, ew_status got, ew_status wanted,
                    const char *const *words)
{
    if (got != wanted)
        fail_at(file, line, "expected %s, got %s: %s", ew_status_name(wanted), ew_status_name(got),
                got ? ew_last_error() : "");
    for (; *words; words++)
        if (!strstr(ew_last_error(), *words))
            fail_at(file, line, "the message lacks '%s': %s", *words, ew_last_error());
}

void defer(void (*undo)(void *object), void *object)
{
    REQUIRE(deferred_count < MOST_DEFERRED, "too many objects in one scope");
    deferred[deferred_count].undo = undo;
    deferred[deferred_count++].object = object;
}

int scope_open(void)
{
    return deferred_count;
}

void scope_close(int scope)
{
    while (deferred_count > scope) {
        deferred_count--;
        deferred[deferred_count].undo(deferred[deferred_count].object);
    }
}

void *test_memory(int64_t count, size_t size)
{
    void *memory = calloc((size_t)count + 1, size);
    REQUIRE(memory, "the test is out of memory");
    defer(free, memory);
    return memory;
}

const char *test_text(const char *format, ...)
{
    enum { LONGEST = 4096 };
    char *text = test_memory(LONGEST, 1);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, LONGEST, format, arguments);
    va_end(arguments);
    return text;
}

static void free_context(void *context)
{
    ew_context_free(context);
}

ew_context *test_context(ew_context_args args)
{
    args.size = sizeof args;
    args.device = args.device ? args.device : tested.name;
    ew_context *context = NULL;
    OK(ew_context_create(&args, &context));
    defer(free_context, context);
    return context;
}

ew_context *plain_context(void)
{
    return test_context((ew_context_args){0});
}

ew_context *cpu_context(void)
{
    return test_context((ew_context_args){.device = "cpu"});
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_folder(void *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *test_file(const char *name, const void *content, size_t bytes)
{
    const char *parent = getenv("TMPDIR");
    char *folder = (char *)test_text("%s/edgewise-XXXXXX", parent ? parent : "/tmp");
    REQUIRE(mkdtemp(folder), "cannot make %s", folder);
    defer(remove_folder, folder);
    const char *path = test_text("%s/%s", folder, name);
    FILE *file = fopen(path, "wb");
    REQUIRE(file, "cannot open %s", path);
    const size_t written = fwrite(content, 1, bytes, file);
    REQUIRE(fclose(file) == 0 && written == bytes, "cannot write %s", path);
    return path;
}

void random_seed(uint64_t seed)
{
    random_state = seed * 0x9e3779b97f4a7c15U + 0x1234567;
}

int64_t random_below(int64_t bound)
{
    random_state ^= random_state << 13;
    random_state ^= random_state >> 7;
    random_state ^= random_state << 17;
    return (int64_t)((random_state >> 8) % (uint64_t)bound);
}
