/* real_function.h: the pointer to the function behind each wrapper of hook_table.h. Signal-safe. */
#ifndef SONDE_AGENT_OS_REAL_FUNCTION_H
#define SONDE_AGENT_OS_REAL_FUNCTION_H

#include <stddef.h>

#include "agent/os/hook_table.h"
#include "agent/os/kernel.h"

#define HOOK_ID(name, ...) HOOK_##name,
enum hook { EACH_REAL_FUNCTION(HOOK_ID) HOOK_COUNT };

#define ONE_MORE(...) +1 /* NOLINT(bugprone-macro-parentheses) */
enum {
    FAST_HOOK_COUNT = EACH_FAST_HOOK(ONE_MORE) EACH_TRY_LOCK(ONE_MORE),
    LIBC_HOOK_COUNT = FAST_HOOK_COUNT EACH_LIBC_HOOK(ONE_MORE),
    MUSL_HOOK_COUNT = EACH_MUSL_HOOK(ONE_MORE),
    OPTIONAL_HOOK_COUNT = EACH_OPTIONAL_HOOK(ONE_MORE),
    FIRST_OPTIONAL_HOOK = HOOK_COUNT - OPTIONAL_HOOK_COUNT,
};

/* A fast hook's is never NULL, and an optional hook's is set before its wrapper can be called. Any
 * other is NULL until it is looked up. */
HIDDEN_EXTERN void *real_functions[HOOK_COUNT];

const char *hook_name(enum hook hook);

/* Sets the pointer and returns it. It is NULL if no library has the function. */
void *real_function_look_up(enum hook hook);

static inline void *real_function_if_known(enum hook hook)
{
    return __atomic_load_n(&real_functions[hook], __ATOMIC_RELAXED);
}

/* `hook` is a constant, so only one branch is compiled. The first lets a jump read the pointer. */
static ALWAYS_INLINE void *real_function(enum hook hook)
{
    if ((int)hook < FAST_HOOK_COUNT || (int)hook >= FIRST_OPTIONAL_HOOK)
        return real_functions[hook];
    void *known = real_function_if_known(hook);
    return LIKELY(known != NULL) ? known : real_function_look_up(hook);
}

/* The real function, with its own type or another. */
#define REAL(name) REAL_AS(__typeof__(name), name)
#define REAL_AS(type, name) ((type *)real_function(HOOK_##name))

/* Calls it with a list of arguments that has its own parentheses. */
#define CALL_REAL(name, arguments) REAL(name) arguments /* NOLINT(bugprone-macro-parentheses) */

#endif
