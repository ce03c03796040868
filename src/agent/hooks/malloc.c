/* The C allocation functions. A block that is not sampled costs a subtraction and a jump. */
#include <errno.h>

#include "agent/hooks/allocation.h"
#include "agent/hooks/wrappers.h"

/* Defines the wrapper `name`, which allocates `bytes` and returns the block. */
#define ALLOCATOR(name, parameters, arguments, bytes)                                              \
    static NOINLINE void *sampled_##name parameters                                                \
    {                                                                                              \
        struct allocation call = allocation_begin(bytes);                                          \
        return allocation_end(call, CALL_REAL(name, arguments), bytes);                            \
    }                                                                                              \
    HOT void *wrap_##name parameters                                                               \
    {                                                                                              \
        return heap_passes(bytes) ? CALL_REAL(name, arguments) : sampled_##name arguments;         \
    }

/* A product that overflows belongs to a call that fails, and is not recorded. */
ALLOCATOR(malloc, (size_t size), (size), size)
ALLOCATOR(calloc, (size_t count, size_t size), (count, size), (count * size))
ALLOCATOR(memalign, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATOR(valloc, (size_t size), (size), size)
ALLOCATOR(pvalloc, (size_t size), (size), size)

HOT int wrap_posix_memalign(void **block, size_t alignment, size_t size)
{
    if (heap_passes(size))
        return REAL(posix_memalign)(block, alignment, size);
    struct allocation call = allocation_begin(size);
    int error = REAL(posix_memalign)(block, alignment, size);
    allocation_end(call, error == 0 ? *block : NULL, size);
    return error;
}

static NOINLINE void checked_free(void *block)
{
    sampled_blocks_free((uintptr_t)block);
    REAL(free)(block);
}

HOT void wrap_free(void *block)
{
    if (UNLIKELY(sampled_blocks_may_contain((uintptr_t)block)))
        checked_free(block);
    else
        REAL(free)(block);
}

static NOINLINE void *checked_realloc(void *block, size_t size)
{
    struct allocation call = allocation_begin(size);
    uintptr_t key = (uintptr_t)block;
    bool was_sampled = sampled_blocks_may_contain(key) && sampled_blocks_free(key);
    void *moved = REAL(realloc)(block, size);
    if (was_sampled && moved == NULL && size != 0)
        sampled_blocks_undo_free(key);
    return allocation_end(call, moved, size);
}

HOT void *wrap_realloc(void *block, size_t size)
{
    if (LIKELY(!sampled_blocks_may_contain((uintptr_t)block)) && heap_passes(size))
        return REAL(realloc)(block, size);
    return checked_realloc(block, size);
}

/* Through whichever realloc comes first, as glibc's does; mimalloc's would bypass the agent. */
void *wrap_reallocarray(void *block, size_t count, size_t size)
{
    size_t bytes;
    if (!__builtin_mul_overflow(count, size, &bytes))
        return realloc(block, bytes);
    errno = ENOMEM;
    return NULL;
}

/* mimalloc has its own of these two, which never call malloc. */
char *wrap_strdup(const char *text)
{
    static _Atomic uint8_t route;
    if (LIKELY(route == ROUTE_THROUGH_MALLOC))
        return REAL(strdup)(text);
    size_t size = strlen(text) + 1;
    struct indirect indirect = indirect_begin(&route, size);
    return indirect_end(&route, indirect, REAL(strdup)(text), size);
}

char *wrap_strndup(const char *text, size_t limit)
{
    static _Atomic uint8_t route;
    if (LIKELY(route == ROUTE_THROUGH_MALLOC))
        return REAL(strndup)(text, limit);
    size_t size = strnlen(text, limit) + 1;
    struct indirect indirect = indirect_begin(&route, size);
    return indirect_end(&route, indirect, REAL(strndup)(text, limit), size);
}
