#include "collector/intake/doorbells.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "collector/state.h"

/* From Linux 5.16, whose headers the build may not have. */
enum { WAITV_SYSCALL = 449, WAITV_32_BITS = 2, WAITV_MAX = 128 };

struct awaited {
    uint64_t value, address;
    uint32_t flags, reserved;
};

enum { MAX_WATCHERS = 64 };

struct watcher {
    struct collector *collector;
    pthread_t thread;
    _Atomic uint32_t changes; /* A futex, for news of the list. */
    VEC(_Atomic uint32_t *) doorbells;
};

void futex_wake_all(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static size_t list_awaited(struct watcher *watcher, struct awaited *list)
{
    size_t count = 0;
    list[count++] =
        (struct awaited){watcher->changes, (uintptr_t)&watcher->changes, WAITV_32_BITS, 0};
    VEC_EACH (doorbell, &watcher->doorbells)
        list[count++] = (struct awaited){1, (uintptr_t)*doorbell, WAITV_32_BITS, 0};
    return count;
}

/* Whether a doorbell may have rung. One that was unmapped meanwhile fails harmlessly. */
static bool wait_for_any(const struct awaited *list, size_t count, bool has_waitv)
{
    if (has_waitv) {
        long woken = syscall(WAITV_SYSCALL, list, count, 0, NULL, 0);
        return woken > 0 || (woken < 0 && errno == EAGAIN);
    }
    const struct awaited *only = &list[count - 1];
    const struct timespec missed_removal = {.tv_sec = 1};
    long result = syscall(SYS_futex, only->address, FUTEX_WAIT, (uint32_t)only->value,
                          count > 1 ? &missed_removal : NULL, NULL, 0);
    return count > 1 && (result == 0 || errno == EAGAIN);
}

static void *watch(void *argument)
{
    struct watcher *watcher = argument;
    struct collector *collector = watcher->collector;
    struct awaited list[WAITV_MAX];
    bool has_rung = false;
    for (;;) {
        collector_lock(collector);
        if (has_rung)
            collector_drain(collector);
        size_t count = collector->is_stopped ? 0 : list_awaited(watcher, list);
        bool has_waitv = collector->doorbells.per_watcher > 1;
        collector_unlock(collector);
        if (count == 0)
            return NULL;
        has_rung = wait_for_any(list, count, has_waitv);
    }
}

static void tell(struct watcher *watcher)
{
    watcher->changes++;
    futex_wake_all(&watcher->changes);
}

void doorbells_add(struct collector *collector, _Atomic uint32_t *doorbell)
{
    struct doorbells *all = &collector->doorbells;
    if (all->per_watcher == 0) {
        bool has_waitv = syscall(WAITV_SYSCALL, NULL, 0, 0, NULL, 0) < 0 && errno == EINVAL;
        all->per_watcher = has_waitv ? WAITV_MAX - 1 : 1;
    }
    VEC_EACH (watcher, &all->watchers) {
        if ((*watcher)->doorbells.count < all->per_watcher) {
            VEC_PUSH(&(*watcher)->doorbells, doorbell);
            tell(*watcher);
            return;
        }
    }
    struct watcher *added = xcalloc(1, sizeof *added);
    added->collector = collector;
    if (all->watchers.count == MAX_WATCHERS ||
        !collector_spawn(&added->thread, watch, added, true)) {
        free(added);
        return;
    }
    VEC_PUSH(&added->doorbells, doorbell);
    VEC_PUSH(&all->watchers, added);
}

void doorbells_remove(struct collector *collector, _Atomic uint32_t *doorbell)
{
    VEC_EACH (watcher, &collector->doorbells.watchers)
        VEC_EACH (watched, &(*watcher)->doorbells)
            if (*watched == doorbell)
                *watched = (*watcher)->doorbells.items[--(*watcher)->doorbells.count];
    /* A thread that waits on this one alone would not hear of its next. */
    if (collector->doorbells.per_watcher == 1) {
        atomic_store(doorbell, 0);
        futex_wake_all(doorbell);
    }
}

void doorbells_close(struct collector *collector)
{
    VEC_EACH (watcher, &collector->doorbells.watchers) {
        tell(*watcher);
        pthread_join((*watcher)->thread, NULL);
        VEC_FREE(&(*watcher)->doorbells);
        free(*watcher);
    }
    VEC_FREE(&collector->doorbells.watchers);
}
