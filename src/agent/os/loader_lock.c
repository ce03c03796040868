#include "agent/os/loader_lock.h"

#include <linux/futex.h>

#include "agent/os/kernel_clock.h"
#include "agent/os/link_map.h"
#include "libc/loader.h"

enum { PATIENCE_NS = 2000000 };
enum { FREE, HELD, AWAITED };

static pthread_mutex_t *lock;

/* Its shape is relied on only without libpthread, when the loader notes no owner. */
void loader_lock_find(void)
{
    size_t size;
    char *state = link_map_loader_state(&size);
    long tid = KERNEL(gettid);
    for (size_t at = 0; lock == NULL && at + sizeof *lock <= size; at += sizeof at) {
        pthread_mutex_t *mutex = (pthread_mutex_t *)(state + at);
        if (glibc_is_loader_lock(mutex) && mutex->__data.__owner == tid &&
            mutex->__data.__count == 1)
            lock = mutex;
    }
    struct glibc_loader loader;
    if (lock == NULL && glibc_loader_find(state, size, &loader) && loader.lock->__data.__count == 1)
        lock = loader.lock;
}

bool loader_lock_is_found(void)
{
    return lock != NULL || libc_is_musl();
}

/* By hand, since before 2.34 only libpthread has the functions. Without it there is one thread, and
 * the loader only counts. */
static bool take_glibc_lock(void)
{
    int tid = (int)KERNEL(gettid);
    int64_t end_ns = kernel_now() + PATIENCE_NS;
    struct timespec deadline = {end_ns / SECOND_NS, end_ns % SECOND_NS};
    if (__atomic_load_n(&lock->__data.__owner, __ATOMIC_RELAXED) == tid)
        return false;
    while (__atomic_exchange_n(&lock->__data.__lock, AWAITED, __ATOMIC_ACQUIRE) != FREE) {
        long result = KERNEL(futex, &lock->__data.__lock, FUTEX_WAIT_BITSET_PRIVATE, AWAITED,
                             &deadline, NULL, FUTEX_BITSET_MATCH_ANY);
        if (result != 0 && result != -EAGAIN)
            return false;
    }
    if (lock->__data.__count == 0)
        return true;
    loader_lock_release();
    return false;
}

bool loader_lock_try(void)
{
    return libc_is_musl() ? libc_loader()->r_state == RT_CONSISTENT : take_glibc_lock();
}

void loader_lock_release(void)
{
    if (lock != NULL && __atomic_exchange_n(&lock->__data.__lock, FREE, __ATOMIC_RELEASE) != HELD)
        KERNEL(futex, &lock->__data.__lock, FUTEX_WAKE_PRIVATE, 1);
}
