#include "collector/sources/threads/futex_waits.h"

#include <linux/futex.h>

#include "base/proc.h"

/* From glibc's nptl. */
enum {
    MUTEX_CONTENDED = 2,
    MUTEX_KIND_BITS = 0x3f3,
    MUTEX_HOLDS_TID = 0x30, /* It is robust, or inherits priority. */
    RWLOCK_WRITTEN = 3,
    RWLOCK_FUTEX_USED = 2,
};

static bool is_thread(const struct thread_state *thread, int own_tid)
{
    const struct process *process = thread->process;
    return own_tid > 0 && task_exists(process->pid, process_has_own_namespace(process), own_tid);
}

static void set_lock(struct thread_state *thread, enum wire_reason reason, uint64_t lock, int owner)
{
    thread->reason = reason;
    thread->object = lock;
    thread->holder = (struct holder){.kind = HOLDER_THREAD, .own_tid = owner};
    thread->awaits_lock_word = false;
}

/* Other locks hold the same value when contended, so every field must be as a mutex has it. */
static bool find_mutex(struct thread_state *thread, uint64_t futex)
{
    enum { MOST_TIDS = 1 << 22, MOST_USERS = 1 << 16 };
    pthread_mutex_t mutex;
    if (!proc_read_memory((pid_t)thread->tid, futex, &mutex, sizeof mutex))
        return false;
    int kind = mutex.__data.__kind;
    int owner = mutex.__data.__owner;
    bool is_held = kind & MUTEX_HOLDS_TID ? (mutex.__data.__lock & FUTEX_TID_MASK) == owner
                                          : mutex.__data.__lock == MUTEX_CONTENDED &&
                                                mutex.__data.__list.__prev == NULL &&
                                                mutex.__data.__list.__next == NULL;
    bool is_recursive = (kind & 3) == PTHREAD_MUTEX_RECURSIVE;
    if (!is_held || kind & ~MUTEX_KIND_BITS || owner <= 0 || owner > MOST_TIDS ||
        mutex.__data.__nusers - 1 >= MOST_USERS ||
        (!is_recursive && mutex.__data.__count > (kind & MUTEX_HOLDS_TID ? 1 : 0)))
        return false;
    set_lock(thread, WIRE_ON_MUTEX, futex, owner);
    return true;
}

static bool find_rwlock(struct thread_state *thread, uint64_t address)
{
    pthread_rwlock_t lock;
    if (address % _Alignof(pthread_rwlock_t) != 0 ||
        !proc_read_memory((pid_t)thread->tid, address, &lock, sizeof lock) ||
        (lock.__data.__readers & RWLOCK_WRITTEN) != RWLOCK_WRITTEN ||
        (lock.__data.__wrphase_futex & ~RWLOCK_FUTEX_USED) != 1 ||
        (lock.__data.__writers_futex & ~RWLOCK_FUTEX_USED) != 1 || lock.__data.__pad3 != 0 ||
        lock.__data.__pad4 != 0 || !is_thread(thread, lock.__data.__cur_writer))
        return false;
    set_lock(thread, WIRE_ON_RWLOCK, address, lock.__data.__cur_writer);
    return true;
}

void futex_waits_identify(struct thread_state *thread, const struct task_call *call)
{
    uint64_t futex = call->arguments[0];
    int operation = (int)call->arguments[1];
    int value = (int)call->arguments[2];
    bool is_priority_lock = (operation & FUTEX_CMD_MASK) == FUTEX_LOCK_PI;
    if ((value == MUTEX_CONTENDED || value & FUTEX_WAITERS || is_priority_lock) &&
        find_mutex(thread, futex))
        return;
    if (value == (1 | RWLOCK_FUTEX_USED) &&
        (find_rwlock(thread, futex - offsetof(pthread_rwlock_t, __data.__wrphase_futex)) ||
         find_rwlock(thread, futex - offsetof(pthread_rwlock_t, __data.__writers_futex))))
        return;
    /* The kernel wakes a joiner through a futex that holds the thread's id and is not private. */
    bool may_join = operation == (FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME) ||
                    operation == FUTEX_WAIT; /* Before glibc 2.31. */
    if (may_join && value != (int)thread->own_tid && is_thread(thread, value)) {
        thread->reason = WIRE_ON_JOIN;
        thread->object = value;
    }
}
