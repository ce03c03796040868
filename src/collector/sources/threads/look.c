#include "collector/sources/threads/look.h"

#include <errno.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "collector/sources/threads/parked.h"
#include "inspect/task.h"

enum { ATTEMPTS = 3 };
#define LONGEST_NAME_AGE_NS (300 * NS_PER_S) /* Of a thread that has not run. */

struct look {
    struct row *row;
    const struct row *last; /* The thread's previous row, or NULL. */
    char state;             /* The kernel's letter, or 0 until it is asked. */
};

static struct task task_of(const struct row *row)
{
    return (struct task){row->process->pid, (pid_t)row->tid};
}

/* Asks the kernel for the thread's state, which brings its name too. */
static char ask_state(struct look *look)
{
    struct row *row = look->row;
    struct task_status status;
    look->state = '?';
    if (task_read_status(task_of(row), &status)) {
        look->state = status.state;
        row->key.thread = catalog_add_text(row->process->catalog, status.name);
    }
    /* Threads are mostly named when they are young. */
    int64_t age = row->seen_ns - row->first_seen_ns;
    row->name_due_ns = row->seen_ns + (age < LONGEST_NAME_AGE_NS ? age : LONGEST_NAME_AGE_NS);
    return look->state;
}

static bool ask_call(const struct row *row, struct task_call *call)
{
    if (task_read_call(task_of(row), call))
        return true;
    row->process->threads->is_denied |= errno == EPERM || errno == EACCES;
    return false;
}

static void set_running(struct row *row)
{
    row->state = ROW_RUNNING;
    row->reason = WIRE_NOT_WAITING;
    row->object = row->since_ns = 0;
    row->holder = (struct holder){0};
}

/* Keeps the stack only if the thread has not moved meanwhile. */
static bool unwind_parked(struct row *row, struct unwind_state state)
{
    struct parked_stack stack;
    parked_unwind(row, state, &stack);
    if (!watched_slot_is_unchanged(row) ||
        (row->times.turns != 0 && task_read_times(task_of(row)).turns != row->times.turns))
        return false;
    row->key.stack = catalog_add_stack(row->process->catalog, stack.frames, stack.count);
    return true;
}

/* A thread that was signalled must take its mutex back before it leaves the condition wait. */
static void notice_relocking(struct row *row)
{
    struct task_call call;
    row->reason = WIRE_ON_COND;
    row->object = row->slot.wait_object;
    if (ask_call(row, &call) && call.number == SYS_futex &&
        call.arguments[0] - row->object >= sizeof(pthread_cond_t)) {
        row->reason = WIRE_ON_MUTEX;
        row->object = call.arguments[0];
    }
}

static void inherit_wait(struct row *row, const struct row *last)
{
    row->state = last->state;
    row->reason = last->reason;
    row->object = last->object;
    row->since_ns = last->since_ns;
    row->holder = last->holder;
    row->key.stack = last->key.stack;
}

/* These two return false if the thread moved under our eyes. */

static bool look_inside_wrapper(struct look *look)
{
    struct row *row = look->row;
    const struct row *last = look->last;
    if (last != NULL && last->slot.sequence == row->slot.sequence && last->state == ROW_WAITING) {
        inherit_wait(row, last);
        return true;
    }
    /* The call may be at work in the kernel, or woken and waiting for a CPU. */
    if (row->reason == WIRE_ON_IO && ask_state(look) == 'R')
        set_running(row);
    if (row->slot.wait_stack != 0 || row->slot.pc == 0)
        return true;
    struct unwind_state state = {0};
    unwind_set(&state, REGISTER_PC, row->slot.pc);
    unwind_set(&state, REGISTER_SP, row->slot.sp);
    unwind_set(&state, REGISTER_FP, row->slot.fp);
    return unwind_parked(row, state);
}

static bool look_outside_wrappers(struct look *look)
{
    struct row *row = look->row;
    const struct row *last = look->last;
    row->times = task_read_times(task_of(row));
    if (last != NULL && row->times.turns != 0 && last->times.turns == row->times.turns &&
        last->slot.sequence == row->slot.sequence && last->state != ROW_RUNNING) {
        inherit_wait(row, last);
        return true;
    }
    char letter = ask_state(look);
    if (letter == 'R' || letter == '?' || letter == 'Z')
        return true;
    row->state = letter == 'T' || letter == 't' ? ROW_STOPPED : ROW_BLOCKED;
    row->since_ns = row->seen_ns;

    struct task_call call;
    if (!ask_call(row, &call))
        return errno != EAGAIN;
    if (row->state == ROW_BLOCKED && (row->reason = task_call_reason(&call)) != WIRE_NOT_WAITING) {
        row->state = ROW_WAITING;
        row->object = call.arguments[0];
    }
    /* After a system call the pc is past the instruction, as a return address is. */
    struct unwind_state state = {.was_interrupted = call.number < 0};
    unwind_set(&state, REGISTER_PC, call.pc);
    unwind_set(&state, REGISTER_SP, call.sp);
    struct task_call again;
    return unwind_parked(row, state) &&
           (row->times.turns != 0 ||
            (ask_call(row, &again) && again.sp == call.sp && again.pc == call.pc));
}

static bool look_once(struct look *look)
{
    struct row *row = look->row;
    struct wire_slot slot = {0};
    if (row->slot_index != NO_SLOT && (!process_read_slot(row->process, row->slot_index, &slot) ||
                                       slot.serial != row->slot.serial))
        return false;
    row->slot = slot;
    row->seen_ns = clock_ns(CLOCK_MONOTONIC);
    row->times = (struct task_times){0};
    row->key.stack = CATALOG_NO_STACK;
    row_read_slot(row);
    return row->state == ROW_WAITING ? look_inside_wrapper(look) : look_outside_wrappers(look);
}

/* False if the thread has ended. */
static bool look_at_thread(struct row *row, enum look_depth depth)
{
    struct look look = {.row = row, .last = watched_last_row(row->process, row)};
    row->first_seen_ns = look.last ? look.last->first_seen_ns : row->seen_ns;
    row->name_due_ns = look.last ? look.last->name_due_ns : 0;
    row->key.thread = look.last ? look.last->key.thread : 0;

    int attempts = 0;
    while (attempts < ATTEMPTS && !look_once(&look))
        attempts++;
    if (attempts == ATTEMPTS) {
        set_running(row);
        row->slot.reason = WIRE_NOT_WAITING;
        row->key.stack = CATALOG_NO_STACK;
    }
    bool has_run = look.last == NULL || look.last->slot.sequence != row->slot.sequence;
    if (depth == LOOK_STATES && row->times.turns == 0 && (has_run || row->state == ROW_RUNNING))
        row->times = task_read_times(task_of(row));
    bool is_name_due = has_run || row->seen_ns >= row->name_due_ns || depth == LOOK_EVERYTHING;
    if (look.state == 0 && is_name_due)
        ask_state(&look);
    return look.state != 'Z';
}

/* Appends a row for each slot in use, and removes its thread from `tids`. */
static void add_slots(struct process *process, enum look_depth depth, struct map *tids,
                      struct rows *rows)
{
    bool has_list = tids->count > 0;
    for (uint32_t i = 0, count = process_slot_count(process); i < count; i++) {
        struct row row = {.slot_index = i, .process = process, .awaited = NO_ROW};
        /* A torn copy still tells whose slot it is. */
        bool is_whole = process_read_slot(process, i, &row.slot);
        row.seen_ns = clock_ns(CLOCK_MONOTONIC);
        if (row_is_fiber(&row) && is_whole && depth != LOOK_STATES) {
            row_read_slot(&row);
            VEC_PUSH(&rows->all, row);
        }
        /* The id is the host's word, and must not lead into another process. */
        const struct map_entry *listed = map_find(tids, row.slot.tid);
        if (row.slot.kind != WIRE_SLOT_THREAD ||
            (has_list ? listed == NULL : !task_exists(process->pid, false, row.slot.tid)))
            continue;
        row.own_tid = row.slot.tid;
        row.tid = listed ? listed->value : row.own_tid;
        map_remove(tids, row.own_tid);
        if (look_at_thread(&row, depth))
            VEC_PUSH(&rows->all, row);
    }
}

/* Only where some lock is waited for can that be part of a deadlock. */
static void notice_all_relocking(struct row *rows, size_t count, enum look_depth depth)
{
    bool is_wanted = depth == LOOK_EVERYTHING;
    for (size_t i = 0; i < count && depth == LOOK_HOLDERS; i++)
        is_wanted |= reason_has_owner(rows[i].reason);
    for (size_t i = 0; i < count && is_wanted; i++) {
        if (rows[i].state == ROW_WAITING && rows[i].slot.reason == WIRE_ON_COND &&
            !row_is_fiber(&rows[i]))
            notice_relocking(&rows[i]);
    }
}

void look_at_process(struct process *process, enum look_depth depth, struct rows *rows)
{
    size_t first = rows->all.count;
    struct map tids = {0};
    watched_refresh_objects(process);
    task_list(process->pid, process_has_own_namespace(process), &tids);
    add_slots(process, depth, &tids, rows);
    MAP_EACH (unknown, &tids) {
        struct row row = {.slot_index = NO_SLOT,
                          .tid = unknown->value,
                          .own_tid = unknown->key,
                          .process = process,
                          .seen_ns = clock_ns(CLOCK_MONOTONIC)};
        if (look_at_thread(&row, depth))
            VEC_PUSH(&rows->all, row);
    }
    map_free(&tids);
    if (rows->all.count > first)
        notice_all_relocking(rows->all.items + first, rows->all.count - first, depth);
}

bool look_at_one(struct process *process, uint32_t own_tid, struct row *row)
{
    *row = (struct row){.slot_index = NO_SLOT,
                        .tid = task_find(process->pid, process_has_own_namespace(process), own_tid),
                        .own_tid = own_tid,
                        .process = process,
                        .seen_ns = clock_ns(CLOCK_MONOTONIC)};
    for (uint32_t i = process_slot_count(process); i-- > 0 && row->slot_index == NO_SLOT;) {
        struct wire_slot slot;
        if (process_read_slot(process, i, &slot) && slot.kind == WIRE_SLOT_THREAD &&
            slot.tid == own_tid) {
            row->slot = slot;
            row->slot_index = i;
        }
    }
    watched_refresh_objects(process);
    return row->tid != 0 && look_at_thread(row, LOOK_STATES);
}
