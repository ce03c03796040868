/* C++'s operators new and delete, under their mangled names.
 *
 * When a C program loads C++ later, no operator stands behind these in the search order. They
 * then do as the standard library's would, with malloc and free, and turn to that library only
 * for a request that fails.
 */
#include <dlfcn.h>
#include <stdlib.h>

#include "agent/hooks/allocation.h"

/* The operators take up to two more words: a size, an alignment, or the address of nothrow. In
 * registers, those that one does not take do no harm. */
typedef void *new_function(size_t size, size_t second, size_t third);
typedef void delete_function(void *block, size_t second, size_t third);

struct new_operator {
    const char *name;
    bool is_aligned, may_throw;
    _Atomic uint8_t route;
    new_function *_Atomic next;
    _Atomic bool is_missing;
};

/* When the operators are the standard library's and the allocator is glibc's, the plain ones go
 * straight to it. Each would otherwise come back through the agent once or twice. */
static HOT_DATA void *(*_Atomic direct_malloc)(size_t);

static const char *const PLAIN_OPERATORS[] = {"_Znwm",  "_Znam",   "_ZdlPv",
                                              "_ZdaPv", "_ZdlPvm", "_ZdaPvm"};

static bool are_operators_standard(void)
{
    for (size_t i = 0; i < sizeof PLAIN_OPERATORS / sizeof *PLAIN_OPERATORS; i++)
        if (!real_function_is_from(PLAIN_OPERATORS[i], "libstdc++.so.") &&
            !real_function_is_from(PLAIN_OPERATORS[i], "libc++.so.") &&
            !real_function_is_from(PLAIN_OPERATORS[i], "libc++abi.so."))
            return false;
    return real_function_is_from("malloc", "libc.so.") && real_function_is_from("free", "libc.so.");
}

/* Returns whether there is one. */
static bool find_direct_way(void)
{
    static _Atomic bool was_looked_at;
    if (!was_looked_at && are_operators_standard())
        direct_malloc = REAL(malloc);
    was_looked_at = true;
    return direct_malloc != NULL;
}

/* Lets the library that the caller was linked with run the new-handler and throw. */
static void *fail_as_library(const struct new_operator *op, const void *caller, size_t size,
                             size_t second, size_t third)
{
    Dl_info info = {0};
    dladdr(caller, &info);
    const char *libraries[] = {"libstdc++.so.6", "libc++.so.1", info.dli_fname};
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries; i++) {
        void *library = libraries[i] != NULL ? dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD) : NULL;
        new_function *next = library != NULL ? (new_function *)dlsym(library, op->name) : NULL;
        struct object object;
        if (library != NULL)
            REAL(dlclose)(library);
        if (next != NULL && object_find((uintptr_t)next, &object) &&
            object.file->is.role != OBJECT_AGENT)
            return next(size, second, third);
    }
    if (op->may_throw)
        abort();
    return NULL;
}

static NOINLINE void *new_slowly(size_t size, size_t second, size_t third, struct new_operator *op,
                                 const void *caller)
{
    if (op->next == NULL && !op->is_missing) {
        agent_start();
        new_function *found = (new_function *)real_function_find(op->name);
        op->next = found;
        op->is_missing = found == NULL;
        find_direct_way();
    }
    if (op->next != NULL) {
        struct indirect call = indirect_begin(&op->route, size);
        return indirect_end(&op->route, call, op->next(size, second, third), size);
    }

    void *block = NULL;
    if (!op->is_aligned)
        block = malloc(size > 0 ? size : 1);
    else if (posix_memalign(&block, second < sizeof block ? sizeof block : second,
                            size > 0 ? size : 1) != 0)
        block = NULL;
    return block != NULL ? block : fail_as_library(op, caller, size, second, third);
}

static ALWAYS_INLINE void *new_by_next(size_t size, size_t second, size_t third,
                                       struct new_operator *op, const void *caller)
{
    uint8_t route = atomic_load_explicit(&op->route, memory_order_acquire);
    if (LIKELY(route == ROUTE_THROUGH_MALLOC || (route == ROUTE_DIRECT && heap_passes(size))))
        return op->next(size, second, third);
    return new_slowly(size, second, third, op, caller);
}

/* A block that is sampled, and a request that fails, still go through the library. */
static ALWAYS_INLINE void *new_directly(size_t size, struct new_operator *op,
                                        void *(*allocate)(size_t))
{
    void *block = allocate(size);
    return LIKELY(block != NULL) ? block : new_slowly(size, 0, 0, op, NULL);
}

#define NEW(id, mangled, aligned, throws)                                                          \
    EXPORT HOT new_function id __asm__(mangled);                                                   \
    void *id(size_t size, size_t second, size_t third)                                             \
    {                                                                                              \
        static HOT_DATA struct new_operator op = {                                                 \
            .name = (mangled), .is_aligned = (aligned), .may_throw = (throws)};                    \
        void *(*allocate)(size_t) = atomic_load_explicit(&direct_malloc, memory_order_relaxed);    \
        if (!(aligned) && (throws) && allocate != NULL && size != 0 && heap_passes(size))          \
            return new_directly(size, &op, allocate);                                              \
        return new_by_next(size, second, third, &op, __builtin_return_address(0));                 \
    }

NEW(new_one, "_Znwm", false, true)
NEW(new_array, "_Znam", false, true)
NEW(new_one_nothrow, "_ZnwmRKSt9nothrow_t", false, false)
NEW(new_array_nothrow, "_ZnamRKSt9nothrow_t", false, false)
NEW(new_one_aligned, "_ZnwmSt11align_val_t", true, true)
NEW(new_array_aligned, "_ZnamSt11align_val_t", true, true)
NEW(new_one_aligned_nothrow, "_ZnwmSt11align_val_tRKSt9nothrow_t", true, false)
NEW(new_array_aligned_nothrow, "_ZnamSt11align_val_tRKSt9nothrow_t", true, false)

struct delete_operator {
    const char *name;
    bool is_plain;
    delete_function *_Atomic next;
};

static void delete_with_free(void *block, size_t second, size_t third)
{
    (void)second;
    (void)third;
    free(block);
}

static NOINLINE void delete_slowly(void *block, size_t second, size_t third,
                                   struct delete_operator *op)
{
    if (op->next == NULL) {
        agent_start();
        const char *name = op->is_plain && find_direct_way() ? "free" : op->name;
        delete_function *found = (delete_function *)real_function_find(name);
        op->next = found != NULL ? found : delete_with_free;
    }
    heap_release((uintptr_t)block);
    op->next(block, second, third);
}

/* If the next one calls free, that finds the block gone from the set already. */
#define DELETE(id, mangled, plain)                                                                 \
    EXPORT HOT delete_function id __asm__(mangled);                                                \
    void id(void *block, size_t second, size_t third)                                              \
    {                                                                                              \
        static struct delete_operator op = {.name = (mangled), .is_plain = (plain)};               \
        delete_function *next = atomic_load_explicit(&op.next, memory_order_relaxed);              \
        if (LIKELY(next != NULL && !sampled_blocks_may_contain((uintptr_t)block)))                 \
            next(block, second, third);                                                            \
        else                                                                                       \
            delete_slowly(block, second, third, &op);                                              \
    }

DELETE(delete_one, "_ZdlPv", true)
DELETE(delete_array, "_ZdaPv", true)
DELETE(delete_one_sized, "_ZdlPvm", true)
DELETE(delete_array_sized, "_ZdaPvm", true)
DELETE(delete_one_nothrow, "_ZdlPvRKSt9nothrow_t", false)
DELETE(delete_array_nothrow, "_ZdaPvRKSt9nothrow_t", false)
DELETE(delete_one_aligned, "_ZdlPvSt11align_val_t", false)
DELETE(delete_array_aligned, "_ZdaPvSt11align_val_t", false)
DELETE(delete_one_sized_aligned, "_ZdlPvmSt11align_val_t", false)
DELETE(delete_array_sized_aligned, "_ZdaPvmSt11align_val_t", false)
DELETE(delete_one_aligned_nothrow, "_ZdlPvSt11align_val_tRKSt9nothrow_t", false)
DELETE(delete_array_aligned_nothrow, "_ZdaPvSt11align_val_tRKSt9nothrow_t", false)
