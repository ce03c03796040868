#include "collector/sources/threads/deadlock.h"

#include <errno.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/syscall.h>

#include "base/hash.h"
#include "base/proc.h"
#include "inspect/task.h"

/* From glibc's nptl. */
enum { MUTEX_IS_SHARED = 128, RWLOCK_READER_SHIFT = 3 };
#define MUTEX_OWNER_INCONSISTENT (INT32_MAX - 1)

static bool read_lock(const struct row *row, struct holder *holder)
{
    union {
        pthread_mutex_t mutex;
        pthread_rwlock_t rwlock;
    } lock;
    bool is_mutex = row->reason == WIRE_ON_MUTEX;
    if (!proc_read_memory((pid_t)row->tid, row->object, &lock,
                          is_mutex ? sizeof lock.mutex : sizeof lock.rwlock)) {
        row->process->threads->is_denied |= errno == EPERM || errno == ENOSYS;
        return false;
    }
    int owner = is_mutex ? lock.mutex.__data.__owner : lock.rwlock.__data.__cur_writer;
    *holder = (struct holder){
        .own_tid = owner,
        .is_shared = is_mutex ? (lock.mutex.__data.__kind & MUTEX_IS_SHARED) != 0
                              : lock.rwlock.__data.__shared != 0,
        .is_confirmed = true,
    };
    if (is_mutex && (lock.mutex.__data.__lock & FUTEX_TID_MASK) == 0)
        holder->kind = HOLDER_NOBODY;
    else if (owner > 0 && owner < MUTEX_OWNER_INCONSISTENT)
        holder->kind = HOLDER_THREAD;
    else if (!is_mutex && lock.rwlock.__data.__readers >> RWLOCK_READER_SHIFT != 0)
        holder->kind = HOLDER_READERS;
    return true;
}

static bool holder_is_gone(const struct row *row)
{
    const struct process *process = row->process;
    pid_t holder = (pid_t)row->holder.own_tid;
    if (task_exists(process->pid, process_has_own_namespace(process), holder))
        return false;
    /* Unless the lock says that it is private, another process may hold it. */
    if (row->holder.is_confirmed && !row->holder.is_shared)
        return true;
    return !process_has_own_namespace(process) && kill(holder, 0) != 0 && errno == ESRCH;
}

static void read_holder(struct row *row)
{
    bool was_read = read_lock(row, &row->holder);
    if (row->holder.kind != HOLDER_THREAD)
        return;
    /* A thread that has just got the lock has not yet said that its wait is over. */
    if (row->holder.own_tid == row->own_tid) {
        if ((row->slot.wait_owner & ~WIRE_HAS_DEADLINE) != row->own_tid ||
            row->slot.reason != row->reason)
            row->holder.kind = HOLDER_NOBODY;
        return;
    }
    /* It may have let go just before it ended; and the kernel hands a robust mutex on. */
    struct holder again = row->holder;
    if (holder_is_gone(row) && (!was_read || read_lock(row, &again)) &&
        again.kind == HOLDER_THREAD && again.own_tid == row->holder.own_tid)
        row->holder.kind = HOLDER_EXITED;
}

/* The kernel resumes a futex wait through restart_syscall only if it has a timeout. */
static void read_timeout(struct row *row)
{
    enum { FUTEX_TIMEOUT_ARGUMENT = 3 };
    struct task_call call;
    if (!task_read_call((struct task){row->process->pid, (pid_t)row->tid}, &call)) {
        row->is_awake = errno == EAGAIN;
        return;
    }
    row->is_awake = call.number != SYS_futex && call.number != SYS_restart_syscall;
    row->has_timeout = !row->is_awake && call.arguments[FUTEX_TIMEOUT_ARGUMENT] != 0;
}

void deadlock_read_holders(struct rows *rows)
{
    VEC_EACH (row, &rows->all) {
        if (row_is_fiber(row))
            continue;
        if (reason_has_owner(row->reason))
            read_holder(row);
        if (row->reason == WIRE_ON_JOIN || row->holder.kind == HOLDER_THREAD ||
            row->holder.kind == HOLDER_EXITED)
            read_timeout(row);
    }
    VEC_EACH (row, &rows->all) {
        if ((reason_has_owner(row->reason) || row->reason == WIRE_ON_JOIN) &&
            !watched_slot_is_unchanged(row)) {
            row->holder = (struct holder){.kind = HOLDER_NOBODY};
            row->has_moved = true;
        }
    }
}

/* Rows by process and thread id, by process and pthread_t, and by thread id alone. */
struct directory {
    struct map by_tid, by_handle, anywhere;
};

static uint64_t key_of(const struct row *row, uint32_t id)
{
    return (uint64_t)row->process->pid << 32 | id;
}

static uint64_t handle_key(const struct row *row, uint64_t handle)
{
    return hash_mix(hash_mix(0, row->process->pid), handle);
}

static uint32_t row_at(const struct map *rows, uint64_t key)
{
    const struct map_entry *entry = map_find(rows, key);
    return entry ? entry->value : NO_ROW;
}

static uint32_t awaited_by(const struct directory *directory, const struct row *row)
{
    if (row_is_fiber(row) || row->has_moved)
        return NO_ROW;
    if (row->reason == WIRE_ON_JOIN)
        return row->object ? row_at(&directory->by_handle, handle_key(row, row->object)) : NO_ROW;
    if (row->holder.kind != HOLDER_THREAD)
        return NO_ROW;
    uint32_t holder = row_at(&directory->by_tid, key_of(row, row->holder.own_tid));
    bool may_be_elsewhere = row->holder.is_shared || !row->holder.is_confirmed;
    if (holder == NO_ROW && may_be_elsewhere && !process_has_own_namespace(row->process))
        holder = row_at(&directory->anywhere, row->holder.own_tid);
    return holder;
}

static void link_rows(struct rows *rows)
{
    struct directory directory = {0};
    for (size_t i = 0; i < rows->all.count; i++) {
        const struct row *row = &rows->all.items[i];
        if (row_is_fiber(row))
            continue;
        map_insert(&directory.by_tid, key_of(row, row->own_tid))->value = i;
        map_insert(&directory.by_handle, handle_key(row, row->slot.handle))->value = i;
        map_insert(&directory.anywhere, row->tid)->value = i;
    }
    VEC_EACH (row, &rows->all) {
        row->awaited = awaited_by(&directory, row);
        row->creator = row_at(&directory.by_tid, key_of(row, row->slot.creator_tid));
        /* A younger thread has only inherited the id. */
        if (row->creator != NO_ROW &&
            rows->all.items[row->creator].slot.created_ns > row->slot.created_ns)
            row->creator = NO_ROW;
    }
    map_free(&directory.by_tid);
    map_free(&directory.by_handle);
    map_free(&directory.anywhere);
}

static bool is_confirmed(const struct row *row)
{
    return row->reason == WIRE_ON_JOIN || row->holder.is_confirmed;
}

static bool is_credible(const struct row *row)
{
    if (row->is_awake)
        return false;
    int64_t shortest =
        row->is_in_traffic ? SHORTEST_UNCONFIRMED_IN_TRAFFIC_NS : SHORTEST_UNCONFIRMED_NS;
    return is_confirmed(row) || (row->since_ns != 0 && row->seen_ns - row->since_ns >= shortest);
}

static void add_member(struct deadlock *deadlock, const struct rows *rows, uint32_t member)
{
    deadlock->is_confirmed &= is_confirmed(&rows->all.items[member]);
    deadlock->is_stall |= rows->all.items[member].has_timeout;
    VEC_PUSH(&deadlock->members, member);
}

/* Each row awaits at most one other, so a walk that meets its own trail has found a cycle. */
static void find_cycles(const struct rows *rows, struct deadlocks *found)
{
    const struct row *all = rows->all.items;
    uint32_t *trail = xcalloc(rows->all.count + 1, sizeof *trail);
    for (uint32_t start = 0; start < rows->all.count; start++) {
        uint32_t at = start;
        while (at != NO_ROW && trail[at] == 0) {
            trail[at] = start + 1;
            at = is_credible(&all[at]) ? all[at].awaited : NO_ROW;
        }
        if (at == NO_ROW || trail[at] != start + 1)
            continue;
        struct deadlock cycle = {.kind = DEADLOCK_CYCLE, .is_confirmed = true};
        for (uint32_t member = at; member != at || cycle.members.count == 0;
             member = all[member].awaited)
            add_member(&cycle, rows, member);
        VEC_PUSH(&found->all, cycle);
    }
    free(trail);
}

/* For each thread that left with locks held, one deadlock, or stall, or one of each. */
static void find_abandoned_locks(const struct rows *rows, struct deadlocks *found)
{
    struct map by_owner = {0}; /* The deadlock's index, plus 1. */
    for (uint32_t i = 0; i < rows->all.count; i++) {
        const struct row *row = &rows->all.items[i];
        if (row->holder.kind != HOLDER_EXITED || !is_credible(row))
            continue;
        struct map_entry *entry =
            map_insert(&by_owner, key_of(row, row->holder.own_tid) << 1 | row->has_timeout);
        if (entry->value == 0) {
            VEC_PUSH(&found->all, {.kind = DEADLOCK_OWNER_EXITED, .is_confirmed = true});
            entry->value = found->all.count;
        }
        add_member(&found->all.items[entry->value - 1], rows, i);
    }
    map_free(&by_owner);
}

static void set_stalls_apart(struct deadlocks *found)
{
    size_t kept = 0;
    VEC_EACH (knot, &found->all) {
        if (knot->is_stall)
            VEC_PUSH(&found->stalls, *knot);
        else
            found->all.items[kept++] = *knot;
    }
    found->all.count = kept;
}

void deadlock_find(struct rows *rows, struct deadlocks *found)
{
    link_rows(rows);
    find_cycles(rows, found);
    find_abandoned_locks(rows, found);
    set_stalls_apart(found);
}

void deadlocks_free(struct deadlocks *deadlocks)
{
    VEC_EACH (deadlock, &deadlocks->all)
        VEC_FREE(&deadlock->members);
    VEC_FREE(&deadlocks->all);
    VEC_EACH (stall, &deadlocks->stalls)
        VEC_FREE(&stall->members);
    VEC_FREE(&deadlocks->stalls);
}
