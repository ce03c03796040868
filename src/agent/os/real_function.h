/* real_function.h: finds the function that a wrapper stands in front of.
 *
 * It reads the loader's own tables, because dlsym allocates, locks and overwrites dlerror's
 * text, and the first call may come from inside an allocator or a signal handler. Only the
 * objects loaded at start-up are searched, and those never go away. Signal-safe.
 */
#ifndef SONDE_AGENT_OS_REAL_FUNCTION_H
#define SONDE_AGENT_OS_REAL_FUNCTION_H

#include "agent/os/kernel.h"

/* Marks a wrapper or a public function; everything else is hidden. */
#define EXPORT __attribute__((visibility("default")))

/* The definition that calls would reach without the agent, or NULL. */
void *real_function_find(const char *name);

/* The same for a program that was built for the older of glibc's two versions. */
void *real_function_find_old(const char *name);

/* Whether calls to `name` reach the agent, and it passes them to an object whose file name starts
 * with `library`. */
bool real_function_is_from(const char *name, const char *library);

/* Whether calls to `name` reach the agent, and not an object before it. */
bool calls_reach_agent(const char *name);

/* Nobody wraps this, so calls_reach_agent tells from it whether the agent comes before libc. */
#define ONLY_IN_LIBC "gnu_get_libc_version"

/* A function of the vDSO, or NULL. */
void *vdso_function(const char *name);

/* The agent in the loader's list, and the searched object after any; or NULL. */
const struct link_map *link_map_of_agent(void);
const struct link_map *link_map_after(const struct link_map *object);

/* The agent's path as the loader has it. */
const char *link_map_agent_path(void);

/* Fixes the objects that are searched. Call before the host can load more. */
void link_map_freeze(void);

/* The next definition of a function that libc has, looked up on first use. */
#define REAL(name)                                                                                 \
    ({                                                                                             \
        static HOT_DATA __typeof__(&(name)) found_;                                                \
        REAL_KEPT_IN(found_, name);                                                                \
    })

/* The same, kept in a variable of the caller's that starts as NULL. */
#define REAL_KEPT_IN(place, name)                                                                  \
    ({                                                                                             \
        __typeof__(&(name)) next_ = __atomic_load_n(&(place), __ATOMIC_RELAXED);                   \
        if (UNLIKELY(next_ == NULL)) {                                                             \
            next_ = (__typeof__(&(name)))real_function_find(#name);                                \
            __atomic_store_n(&(place), next_, __ATOMIC_RELAXED);                                   \
        }                                                                                          \
        next_;                                                                                     \
    })

/* Calls it with a list of arguments that has its own parentheses. */
#define CALL_REAL(name, arguments) REAL(name) arguments /* NOLINT(bugprone-macro-parentheses) */

#endif
