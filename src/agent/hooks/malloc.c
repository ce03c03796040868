/* The C allocation functions. A block that is not sampled costs a subtraction and a jump. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "agent/hooks/allocation.h"

/* Defines the wrapper `name`, which allocates `bytes` and returns the block. */
#define ALLOCATOR(name, parameters, arguments, bytes)                                              \
    static __typeof__(name) *next_##name;                                                          \
    static void *first_##name parameters                                                           \
    {                                                                                              \
        next_##name = REAL(name);                                                                  \
        return next_##name arguments;                                                              \
    }                                                                                              \
    static __typeof__(name) *next_##name = first_##name;                                           \
    static NOINLINE void *sampled_##name parameters                                                \
    {                                                                                              \
        int64_t rate = allocation_decide(bytes);                                                   \
        void *block = next_##name arguments;                                                       \
        if (rate != 0)                                                                             \
            heap_record((uintptr_t)block, bytes, rate);                                            \
        return block;                                                                              \
    }                                                                                              \
    EXPORT HOT void *name parameters                                                               \
    {                                                                                              \
        return heap_passes(bytes) ? next_##name arguments : sampled_##name arguments;              \
    }

/* A product that overflows belongs to a call that fails, and is not recorded. */
ALLOCATOR(malloc, (size_t size), (size), size)
ALLOCATOR(calloc, (size_t count, size_t size), (count, size), (count * size))
ALLOCATOR(memalign, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), (alignment, size), size)
ALLOCATOR(valloc, (size_t size), (size), size)
ALLOCATOR(pvalloc, (size_t size), (size), size)

EXPORT HOT int posix_memalign(void **block, size_t alignment, size_t size)
{
    if (heap_passes(size))
        return REAL(posix_memalign)(block, alignment, size);
    int64_t rate = allocation_decide(size);
    int error = REAL(posix_memalign)(block, alignment, size);
    heap_record(error == 0 ? (uintptr_t)*block : 0, size, rate);
    return error;
}

static void first_free(void *block);
static void (*next_free)(void *) = first_free;

static void first_free(void *block)
{
    next_free = REAL(free);
    next_free(block);
}

static NOINLINE void checked_free(void *block)
{
    sampled_blocks_free((uintptr_t)block);
    next_free(block);
}

EXPORT HOT void free(void *block)
{
    if (UNLIKELY(sampled_blocks_may_contain((uintptr_t)block)))
        checked_free(block);
    else
        next_free(block);
}

static HOT_DATA void *(*next_realloc)(void *, size_t);

static NOINLINE void *checked_realloc(void *block, size_t size)
{
    if (next_realloc == NULL)
        next_realloc = REAL(realloc);
    int64_t rate = heap_passes(size) ? 0 : allocation_decide(size);
    uintptr_t key = (uintptr_t)block;
    bool was_sampled = sampled_blocks_may_contain(key) && sampled_blocks_free(key);
    void *moved = next_realloc(block, size);
    if (was_sampled && moved == NULL && size != 0)
        sampled_blocks_undo_free(key);
    heap_record((uintptr_t)moved, size, rate);
    return moved;
}

EXPORT HOT void *realloc(void *block, size_t size)
{
    if (LIKELY(next_realloc != NULL && !sampled_blocks_may_contain((uintptr_t)block)) &&
        heap_passes(size))
        return next_realloc(block, size);
    return checked_realloc(block, size);
}

/* Through whichever realloc comes first, as glibc's does; mimalloc's would bypass the agent. */
EXPORT void *reallocarray(void *block, size_t count, size_t size)
{
    size_t bytes;
    if (!__builtin_mul_overflow(count, size, &bytes))
        return realloc(block, bytes);
    errno = ENOMEM;
    return NULL;
}

/* mimalloc has its own of these two, which never call malloc. */
EXPORT char *strdup(const char *text)
{
    static _Atomic uint8_t route;
    if (LIKELY(route == ROUTE_THROUGH_MALLOC))
        return REAL(strdup)(text);
    size_t size = strlen(text) + 1;
    struct indirect indirect = indirect_begin(&route, size);
    return indirect_end(&route, indirect, REAL(strdup)(text), size);
}

EXPORT char *strndup(const char *text, size_t limit)
{
    static _Atomic uint8_t route;
    if (LIKELY(route == ROUTE_THROUGH_MALLOC))
        return REAL(strndup)(text, limit);
    size_t size = strnlen(text, limit) + 1;
    struct indirect indirect = indirect_begin(&route, size);
    return indirect_end(&route, indirect, REAL(strndup)(text, limit), size);
}
