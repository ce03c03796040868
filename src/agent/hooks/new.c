/* C++'s operators new and delete, under their mangled names.
 *
 * When a C program loads C++ later, no operator stands behind these in the search order. They
 * then do as the standard library's would, with malloc and free, and turn to that library only
 * for a request that fails.
 */
#include "agent/hooks/allocation.h"
#include "agent/hooks/wrappers.h"
#include "agent/os/link_map.h"

struct new_operator {
    enum hook hook;
    bool is_aligned, may_throw;
    _Atomic uint8_t route;
    _Atomic bool is_missing;
};

/* When the operators are the standard library's and the allocator is glibc's, the plain ones go
 * straight to it. Each would otherwise come back through the agent once or twice. */
static HOT_DATA void *(*_Atomic direct_malloc)(size_t);

static bool are_operators_standard(void)
{
    static const enum hook plain[] = {HOOK__Znwm,  HOOK__Znam,   HOOK__ZdlPv,
                                      HOOK__ZdaPv, HOOK__ZdlPvm, HOOK__ZdaPvm};
    for (size_t i = 0; i < sizeof plain / sizeof *plain; i++) {
        const char *name = hook_name(plain[i]);
        if (!calls_go_on_to(name, "libstdc++.so.") && !calls_go_on_to(name, "libc++.so.") &&
            !calls_go_on_to(name, "libc++abi.so."))
            return false;
    }
    return calls_go_on_to("malloc", "libc.so.") && calls_go_on_to("free", "libc.so.");
}

/* Returns whether there is one. */
static bool find_direct_way(void)
{
    static _Atomic bool was_looked_at;
    if (!was_looked_at && are_operators_standard())
        direct_malloc = (void *(*)(size_t))real_function_look_up(HOOK_malloc);
    was_looked_at = true;
    return direct_malloc != NULL;
}

/* Lets the library that the caller was linked with run the new-handler and throw. Unlike the rest
 * of the agent, this takes the loader's lock and can change dlerror's text. */
static void *fail_as_library(const struct new_operator *op, const void *caller, size_t size,
                             size_t second, size_t third)
{
    Dl_info info = {0};
    bool can_open = REAL(dladdr) != NULL; /* Before glibc 2.34, only with libdl. */
    if (can_open)
        REAL(dladdr)(caller, &info);
    const char *libraries[] = {"libstdc++.so.6", "libc++.so.1", info.dli_fname};
    for (size_t i = 0; can_open && i < sizeof libraries / sizeof *libraries; i++) {
        void *library =
            libraries[i] != NULL ? REAL(dlopen)(libraries[i], RTLD_LAZY | RTLD_NOLOAD) : NULL;
        new_function *real =
            library != NULL ? (new_function *)REAL(dlsym)(library, hook_name(op->hook)) : NULL;
        struct object object;
        if (library != NULL)
            REAL(dlclose)(library);
        if (real != NULL && object_find((uintptr_t)real, &object) &&
            object.file->info.role != OBJECT_AGENT)
            return real(size, second, third);
    }
    if (op->may_throw)
        abort();
    return NULL;
}

static NOINLINE void *new_slowly(size_t size, size_t second, size_t third, struct new_operator *op,
                                 const void *caller)
{
    new_function *real = real_function_if_known(op->hook);
    if (real == NULL && !op->is_missing) {
        agent_start();
        real = real_function_look_up(op->hook);
        op->is_missing = real == NULL;
        find_direct_way();
    }
    if (real != NULL) {
        struct indirect call = indirect_begin(&op->route, size);
        return indirect_end(&op->route, call, real(size, second, third), size);
    }

    void *block = NULL;
    if (!op->is_aligned)
        block = malloc(size > 0 ? size : 1);
    else if (posix_memalign(&block, second < sizeof block ? sizeof block : second,
                            size > 0 ? size : 1) != 0)
        block = NULL;
    return block != NULL ? block : fail_as_library(op, caller, size, second, third);
}

static ALWAYS_INLINE void *new_by_real(size_t size, size_t second, size_t third, enum hook hook,
                                       struct new_operator *op, const void *caller)
{
    /* Pairs with the store of a route, which follows that of the real function. */
    uint8_t route = atomic_load_explicit(&op->route, memory_order_acquire);
    if (LIKELY(route == ROUTE_THROUGH_MALLOC || (route == ROUTE_DIRECT && heap_passes(size))))
        return ((new_function *)real_functions[hook])(size, second, third);
    return new_slowly(size, second, third, op, caller);
}

/* A block that is sampled, and a request that fails, still go through the library. */
static ALWAYS_INLINE void *new_directly(size_t size, struct new_operator *op,
                                        void *(*allocate)(size_t))
{
    void *block = allocate(size);
    return LIKELY(block != NULL) ? block : new_slowly(size, 0, 0, op, NULL);
}

#define NEW(name, aligned, throws)                                                                 \
    HOT void *wrap_##name(size_t size, size_t second, size_t third)                                \
    {                                                                                              \
        static HOT_DATA struct new_operator op = {                                                 \
            .hook = HOOK_##name, .is_aligned = (aligned), .may_throw = (throws)};                  \
        void *(*allocate)(size_t) = atomic_load_explicit(&direct_malloc, memory_order_relaxed);    \
        if (!(aligned) && (throws) && allocate != NULL && size != 0 && heap_passes(size))          \
            return new_directly(size, &op, allocate);                                              \
        return new_by_real(size, second, third, HOOK_##name, &op, __builtin_return_address(0));    \
    }

EACH_OPERATOR_NEW(NEW)

static void delete_with_free(void *block, size_t second, size_t third)
{
    (void)second;
    (void)third;
    free(block);
}

/* `target` is where this operator passes its blocks: the real one, or free. */
static NOINLINE void delete_slowly(void *block, size_t second, size_t third,
                                   free_function *_Atomic *target, enum hook hook, bool is_plain)
{
    if (*target == NULL) {
        agent_start();
        free_function *real =
            real_function_look_up(is_plain && find_direct_way() ? HOOK_free : hook);
        *target = real != NULL ? real : delete_with_free;
    }
    heap_release((uintptr_t)block);
    (*target)(block, second, third);
}

/* If the real one calls free, that finds the block gone from the set already. */
#define DELETE(name, is_plain)                                                                     \
    HOT void wrap_##name(void *block, size_t second, size_t third)                                 \
    {                                                                                              \
        static HOT_DATA free_function *_Atomic target;                                             \
        free_function *known = atomic_load_explicit(&target, memory_order_relaxed);                \
        if (LIKELY(known != NULL && !sampled_blocks_may_contain((uintptr_t)block)))                \
            known(block, second, third);                                                           \
        else                                                                                       \
            delete_slowly(block, second, third, &target, HOOK_##name, is_plain);                   \
    }

EACH_OPERATOR_DELETE(DELETE)
