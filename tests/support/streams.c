#include "support/streams.h"

#include <dlfcn.h>
#include <stdlib.h>

const test_rig *rig(void)
{
    static const test_rig *table;
    if (table)
        return table;
    const char *folder = getenv("EDGEWISE_TEST_RIGS");
    REQUIRE(folder, "EDGEWISE_TEST_RIGS is not set; run the tests through meson test");
    void *module = dlopen(
        test_text("%s/rig-%s.so", folder, tested.is_emulated ? "simt" : tested.name), RTLD_NOW);
    REQUIRE(module, "%s", dlerror());
    const test_rig *(*entry)(void) = NULL;
    *(void **)&entry = dlsym(module, "test_rig_table");
    table = entry();
    return table;
}

void *test_stream(void)
{
    void *stream = rig()->stream_create();
    defer(rig()->stream_destroy, stream);
    return stream;
}

ew_context *context_on(void *stream, ew_check check)
{
    return test_context((ew_context_args){.stream = stream, .check = check});
}

void *captured_from(void *stream)
{
    void *captured = rig()->capture_end(stream);
    REQUIRE(captured, "the capture was spoiled");
    defer(rig()->capture_free, captured);
    return captured;
}
