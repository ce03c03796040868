/* lock_waits.h: tells from a wait's stack whether it is for a lock, whatever call it sleeps in.
 *
 * Programs build locks on conditions, semaphores, futexes and polls, and they wait for work
 * in the same calls. The words in the names of the nearest functions tell which it is.
 * Thread-safe; not signal-safe.
 */
#ifndef SONDE_PROFILE_LOCK_WAITS_H
#define SONDE_PROFILE_LOCK_WAITS_H

#include <stdbool.h>
#include <stddef.h>

#define LOCK_NAME_GIL "GIL"

struct lock_verdict {
    /* The outermost of the functions that take the lock, or a well-known lock's name; or NULL. It
     * lasts as long as the names do. */
    const char *lock;
    bool awaits_event; /* The names say that it is no lock. With neither, they do not tell. */
};

/* `names` is leaf first, with inlined functions included. */
struct lock_verdict lock_waits_judge(const char *const *names, size_t count, bool is_on_condition);

#endif
