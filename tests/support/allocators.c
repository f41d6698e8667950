#include "support/allocators.h"

#include <errno.h>

allocation_budget host_budget = {.left = -1};

static bool grant(allocation_budget *budget)
{
    if (budget->left == 0) {
        budget->refused++;
        return false;
    }
    budget->left -= budget->left > 0;
    return true;
}

static void *count(allocation_budget *budget, void *memory)
{
    budget->live += memory != NULL;
    return memory;
}

static void *allocate(void *user, size_t bytes, ew_device device, void *stream)
{
    (void)device, (void)stream;
    test_allocator *a = user;
    void *memory = NULL;
    a->largest = bytes > a->largest ? bytes : a->largest;
    return grant(&a->budget) && ew_allocate(a->source, bytes, &memory) == EW_OK
               ? count(&a->budget, memory)
               : NULL;
}

static void release(void *user, void *memory, ew_device device, void *stream)
{
    (void)device, (void)stream;
    test_allocator *a = user;
    a->budget.live--;
    ew_free(a->source, memory);
}

test_allocator *counting_allocator(void)
{
    test_allocator *a = test_memory(1, sizeof *a);
    a->allocator = (ew_allocator){allocate, release, a};
    a->source = plain_context();
    a->budget.left = -1;
    return a;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the names that the linker's --wrap uses
void *__real_malloc(size_t bytes), *__wrap_malloc(size_t bytes);
void *__real_calloc(size_t items, size_t size), *__wrap_calloc(size_t items, size_t size);
void *__real_realloc(void *memory, size_t bytes), *__wrap_realloc(void *memory, size_t bytes);
int __real_posix_memalign(void **memory, size_t alignment, size_t bytes);
int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes);
void __real_free(void *memory), __wrap_free(void *memory);

void *__wrap_malloc(size_t bytes)
{
    return grant(&host_budget) ? count(&host_budget, __real_malloc(bytes)) : NULL;
}

void *__wrap_calloc(size_t items, size_t size)
{
    return grant(&host_budget) ? count(&host_budget, __real_calloc(items, size)) : NULL;
}

void *__wrap_realloc(void *memory, size_t bytes)
{
    void *moved = grant(&host_budget) ? __real_realloc(memory, bytes) : NULL;
    return memory ? moved : count(&host_budget, moved);
}

int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes)
{
    const int error =
        grant(&host_budget) ? __real_posix_memalign(memory, alignment, bytes) : ENOMEM;
    host_budget.live += error == 0;
    return error;
}

void __wrap_free(void *memory)
{
    host_budget.live -= memory != NULL;
    __real_free(memory);
}
// NOLINTEND(bugprone-reserved-identifier)
