/* The rig of the device under test, with clean-up. */
#ifndef TESTS_STREAMS_H
#define TESTS_STREAMS_H

#include "rig/rig.h"
#include "support/harness.h"

#define SKIP_ON_CPU() SKIP_IF(tested.is_cpu, "the CPU has no streams")
#define SKIP_WITHOUT_GATES() SKIP_IF(!rig()->gates_hold(), "a tool runs one kernel at a time")
#define SKIP_IN_FALLBACK() SKIP_IF(!tested.info->usable, "a fallback waits for its stream")

const test_rig *rig(void);
void *test_stream(void);
ew_context *context_on(void *stream, ew_check check);

/* Ends the capture and fails if it was spoiled. */
void *captured_from(void *stream);

#endif
