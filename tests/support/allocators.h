/* Allocators that count, and fail on demand. */
#ifndef TESTS_ALLOCATORS_H
#define TESTS_ALLOCATORS_H

#include "support/harness.h"

/* So many allocations succeed, and all after them fail; negative for no limit. */
typedef struct allocation_budget {
    _Atomic int64_t left;
    _Atomic int64_t refused;
    _Atomic int64_t live;
} allocation_budget;

/* For the device under test. Its release waits for the device. */
typedef struct test_allocator {
    ew_allocator allocator;
    ew_context *source;
    allocation_budget budget;
    size_t largest;
} test_allocator;

test_allocator *counting_allocator(void);

/* malloc and its kin, in the library and the tests; the linker sends them here. */
extern allocation_budget host_budget;

#endif
