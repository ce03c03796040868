/* next.h: finds the function that a wrapper stands in front of.
 *
 * It reads the loader's own tables, because dlsym allocates, locks and overwrites dlerror's
 * text, and the first call may come from inside an allocator or a signal handler. Only the
 * objects loaded at start-up are searched, and those never go away. Signal-safe.
 */
#ifndef SONDE_AGENT_OS_NEXT_H
#define SONDE_AGENT_OS_NEXT_H

#include "agent/os/kernel.h"

/* Marks a wrapper or a public function; everything else is hidden. */
#define EXPORT __attribute__((visibility("default")))

/* The definition that calls would reach without the agent, or NULL. */
void *next_find(const char *name);

/* The same for a program that was built for the older of glibc's two versions. */
void *next_find_old(const char *name);

/* Whether calls to `name` reach the agent, and it passes them to an object whose file name starts
 * with `library`. */
bool next_comes_from(const char *name, const char *library);

/* Whether calls to `name` reach the agent, and not an object before it. */
bool next_is_ours(const char *name);

/* Nobody wraps this, so next_is_ours tells from it whether the agent comes before libc. */
#define NEXT_ONLY_IN_LIBC "gnu_get_libc_version"

/* A function of the vDSO, or NULL. */
void *next_find_in_vdso(const char *name);

/* The agent in the loader's list, and the searched object after any; or NULL. */
const struct link_map *next_own_object(void);
const struct link_map *next_object(const struct link_map *object);

/* The agent's path as the loader has it. */
const char *next_own_path(void);

/* Fixes the objects that are searched. Call before the host can load more. */
void next_start(void);

/* The next definition of a function that libc has, looked up on first use. */
#define NEXT(name)                                                                                 \
    ({                                                                                             \
        static HOT_DATA __typeof__(&(name)) found_;                                                \
        NEXT_KEPT_IN(found_, name);                                                                \
    })

/* The same, kept in a variable of the caller's that starts as NULL. */
#define NEXT_KEPT_IN(place, name)                                                                  \
    ({                                                                                             \
        __typeof__(&(name)) next_ = __atomic_load_n(&(place), __ATOMIC_RELAXED);                   \
        if (UNLIKELY(next_ == NULL)) {                                                             \
            next_ = (__typeof__(&(name)))next_find(#name);                                         \
            __atomic_store_n(&(place), next_, __ATOMIC_RELAXED);                                   \
        }                                                                                          \
        next_;                                                                                     \
    })

/* Calls it with a list of arguments that has its own parentheses. */
#define CALL_NEXT(name, arguments) NEXT(name) arguments /* NOLINT(bugprone-macro-parentheses) */

#endif
