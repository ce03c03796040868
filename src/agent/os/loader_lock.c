#include "agent/os/loader_lock.h"

#include <pthread.h>

#include "agent/os/dynamic.h"
#include "agent/os/kernel_clock.h"
#include "agent/os/link_map.h"
#include "agent/os/real_function.h"

enum { PATIENCE_NS = 2000000 };

static pthread_mutex_t *lock;

static bool is_own(const pthread_mutex_t *mutex, long tid)
{
    return mutex->__data.__kind == PTHREAD_MUTEX_RECURSIVE_NP &&
           __atomic_load_n(&mutex->__data.__owner, __ATOMIC_RELAXED) == tid;
}

void loader_lock_find(void)
{
    static const char name[] = "_rtld_global";
    long tid = KERNEL(gettid);
    for (const struct link_map *object = _r_debug.r_map; object; object = link_map_after(object)) {
        struct dynamic tables = dynamic_of(object);
        const Elf64_Sym *state = dynamic_find(&tables, name, dynamic_hash(name));
        for (size_t at = 0; state != NULL && at + sizeof *lock <= state->st_size; at += sizeof at) {
            pthread_mutex_t *mutex = (pthread_mutex_t *)(object->l_addr + state->st_value + at);
            if (is_own(mutex, tid) && mutex->__data.__count == 1 && lock == NULL)
                lock = mutex;
        }
    }
}

bool loader_lock_is_found(void)
{
    return lock != NULL;
}

bool loader_lock_try(void)
{
    int64_t end_ns = kernel_now() + PATIENCE_NS;
    struct timespec deadline = {end_ns / SECOND_NS, end_ns % SECOND_NS};
    return !is_own(lock, KERNEL(gettid)) &&
           REAL(pthread_mutex_clocklock)(lock, CLOCK_MONOTONIC, &deadline) == 0;
}

void loader_lock_release(void)
{
    REAL(pthread_mutex_unlock)(lock);
}
