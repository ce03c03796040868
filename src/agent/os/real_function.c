/* Signal-safe. */
#include "agent/os/real_function.h"

#include <stdatomic.h>
#include <stdint.h>
#include <string.h>

#include "agent/os/link_map.h"

/* The names are found by offset, since each pointer to one would be relocated at every start. */
#define NAME_FIELD(name, ...) char of_##name[sizeof #name];
#define NAME_TEXT(name, ...) #name,
#define NAME_OFFSET(name, ...) offsetof(struct hook_names, of_##name),

struct hook_names {
    EACH_REAL_FUNCTION(NAME_FIELD)
};

const char *hook_name(enum hook hook)
{
    static const struct hook_names names = {EACH_REAL_FUNCTION(NAME_TEXT)};
    static const uint16_t offsets[] = {EACH_REAL_FUNCTION(NAME_OFFSET)};
    return (const char *)&names + offsets[hook];
}

/* What serves for a function that libc lacks, or NULL. */
static void *find_substitute(enum hook hook)
{
    /* Without libpthread there is one thread, and libc's lock does nothing. */
    if (hook == HOOK_pthread_mutex_trylock)
        return link_map_find_real(hook_name(HOOK_pthread_mutex_lock));
    /* From 1.2.4 on, musl's loader binds `pread64` and its like to the name without the number. */
    char name[sizeof "aio_suspend"] = {0};
    size_t length = strlen(hook_name(hook)) - strlen("64");
    if (!libc_is_musl() || length >= sizeof name || strcmp(hook_name(hook) + length, "64") != 0)
        return NULL;
    for (size_t i = 0; i < length; i++)
        name[i] = hook_name(hook)[i];
    return link_map_find_real(name);
}

void *real_function_look_up(enum hook hook)
{
    static _Atomic bool is_final[HOOK_COUNT];
    /* Attaching points the function's symbol at its wrapper, once it has looked it up. */
    if (link_map_is_attached() && is_final[hook])
        return real_functions[hook];
    void *found = link_map_find_real(hook_name(hook));
    if (found == NULL)
        found = find_substitute(hook);
    /* Pairs with object_write: a thread that has read the changed symbol sees `is_final` too. */
    atomic_thread_fence(memory_order_acquire);
    if (is_final[hook])
        return real_functions[hook];
    /* Relaxed: it points to code that was there before. */
    __atomic_store_n(&real_functions[hook], found, __ATOMIC_RELAXED);
    if (link_map_is_attached())
        is_final[hook] = true;
    return found;
}

/* In registers, a word that a function does not take or return does no harm. */
typedef size_t fast_function(size_t a, size_t b);

#define STUB(name)                                                                                 \
    static size_t first_##name(size_t a, size_t b)                                                 \
    {                                                                                              \
        return ((fast_function *)real_function_look_up(HOOK_##name))(a, b);                        \
    }
#define STUB_ADDRESS(name) (void *)first_##name,

EACH_FAST_HOOK(STUB)
EACH_TRY_LOCK(STUB)

HOT_DATA _Alignas(64) void *real_functions[HOOK_COUNT] = {EACH_FAST_HOOK(STUB_ADDRESS)
                                                              EACH_TRY_LOCK(STUB_ADDRESS)};
