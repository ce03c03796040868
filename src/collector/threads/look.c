#include "collector/threads/look.h"

#include <errno.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "collector/threads/parked.h"
#include "collector/threads/task.h"

enum { ATTEMPTS = 3 };
#define LONGEST_NAME_AGE_NS (10 * NS_PER_S)

struct look {
    struct row *row;
    const struct row *last; /* The thread's previous row, or NULL. */
    struct task task;
    enum look_depth depth;
    char state; /* The kernel's letter, or 0 until it is asked. */
};

/* Asks the kernel for the thread's state, which brings its name too. */
static char ask_state(struct look *look)
{
    struct row *row = look->row;
    struct task_status status;
    look->state = '?';
    if (task_read_status(look->task, &status)) {
        look->state = status.state;
        row->key.thread = catalog_add_text(row->process->list->catalog, status.name);
    }
    /* Threads are mostly named when they are young. */
    int64_t age = row->seen_ns - row->first_seen_ns;
    row->name_due_ns = row->seen_ns + (age < LONGEST_NAME_AGE_NS ? age : LONGEST_NAME_AGE_NS);
    return look->state;
}

static bool ask_call(struct look *look, struct task_call *call)
{
    if (task_read_call(look->task, call))
        return true;
    look->row->process->is_denied |= errno == EPERM || errno == EACCES;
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
static bool unwind_parked(struct look *look, struct unwind_state state)
{
    struct row *row = look->row;
    struct parked_stack stack;
    parked_unwind(row, state, &stack);
    if (!watched_slot_is_unchanged(row) ||
        (row->stamp != 0 && task_stamp(look->task) != row->stamp))
        return false;
    row->key.stack = catalog_add_stack(row->process->list->catalog, stack.frames, stack.count);
    return true;
}

/* A thread that was signalled must take its mutex back before it leaves the condition wait. */
static void notice_relocking(struct look *look)
{
    struct row *row = look->row;
    struct task_call call;
    row->reason = WIRE_ON_COND;
    row->object = row->slot.wait_object;
    if (ask_call(look, &call) && call.number == SYS_futex &&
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
    } else if (row->reason == WIRE_ON_IO && ask_state(look) == 'R') {
        set_running(row);
    } else if (row->slot.wait_stack == 0 && row->slot.pc != 0) {
        struct unwind_state state = {0};
        unwind_set(&state, REGISTER_PC, row->slot.pc);
        unwind_set(&state, REGISTER_SP, row->slot.sp);
        unwind_set(&state, REGISTER_FP, row->slot.fp);
        return unwind_parked(look, state);
    }
    if (row->slot.reason == WIRE_ON_COND && look->depth == LOOK_EVERYTHING)
        notice_relocking(look);
    return true;
}

static bool look_outside_wrappers(struct look *look)
{
    struct row *row = look->row;
    const struct row *last = look->last;
    row->stamp = task_stamp(look->task);
    if (last != NULL && row->stamp != 0 && last->stamp == row->stamp &&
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
    if (!ask_call(look, &call))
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
    return unwind_parked(look, state) &&
           (row->stamp != 0 ||
            (ask_call(look, &again) && again.sp == call.sp && again.pc == call.pc));
}

static bool look_once(struct look *look)
{
    struct row *row = look->row;
    struct wire_slot slot = {0};
    if (row->slot_index != NO_SLOT && (!watched_read_slot(row->process, row->slot_index, &slot) ||
                                       slot.serial != row->slot.serial))
        return false;
    row->slot = slot;
    row->seen_ns = clock_ns(CLOCK_MONOTONIC);
    row->stamp = row->key.stack = 0;
    row_read_slot(row);
    return row->state == ROW_WAITING ? look_inside_wrapper(look) : look_outside_wrappers(look);
}

/* False if the thread has ended. */
static bool look_at_thread(struct row *row, enum look_depth depth)
{
    struct look look = {.row = row,
                        .last = watched_last_row(row->process, row),
                        .task = {row->process->pid, (pid_t)row->tid},
                        .depth = depth};
    row->first_seen_ns = look.last ? look.last->first_seen_ns : row->seen_ns;
    row->name_due_ns = look.last ? look.last->name_due_ns : 0;
    row->key.thread = look.last ? look.last->key.thread : 0;

    int attempts = 0;
    while (attempts < ATTEMPTS && !look_once(&look))
        attempts++;
    if (attempts == ATTEMPTS) {
        set_running(row);
        row->key.stack = 0;
    }
    if (look.state == 0 && (depth == LOOK_EVERYTHING || row->seen_ns >= row->name_due_ns))
        ask_state(&look);
    return look.state != 'Z';
}

/* Appends a row for each slot in use, and removes its thread from `tids`. */
static void add_slots(struct watched *watched, enum look_depth depth, struct map *tids,
                      struct rows *rows)
{
    bool has_list = tids->count > 0;
    for (uint32_t i = 0, count = watched_slot_count(watched); i < count; i++) {
        struct row row = {.slot_index = i, .process = watched, .awaited = NO_ROW};
        /* A torn copy still tells whose slot it is. */
        bool is_whole = watched_read_slot(watched, i, &row.slot);
        row.seen_ns = clock_ns(CLOCK_MONOTONIC);
        if (row_is_fiber(&row) && is_whole && depth == LOOK_EVERYTHING) {
            row_read_slot(&row);
            VEC_PUSH(&rows->all, row);
        }
        const struct map_entry *listed = map_find(tids, row.slot.tid);
        if (row.slot.kind != WIRE_SLOT_THREAD || (has_list && listed == NULL))
            continue;
        row.own_tid = row.slot.tid;
        row.tid = listed ? listed->value : row.own_tid;
        map_remove(tids, row.own_tid);
        if (look_at_thread(&row, depth))
            VEC_PUSH(&rows->all, row);
    }
}

void look_at_process(struct watched *watched, enum look_depth depth, struct rows *rows)
{
    struct map tids = {0};
    watched_refresh_objects(watched);
    task_list(watched->pid, watched->has_own_namespace, &tids);
    add_slots(watched, depth, &tids, rows);
    MAP_EACH (unknown, &tids) {
        struct row row = {.slot_index = NO_SLOT,
                          .tid = unknown->value,
                          .own_tid = unknown->key,
                          .process = watched,
                          .seen_ns = clock_ns(CLOCK_MONOTONIC)};
        if (look_at_thread(&row, depth))
            VEC_PUSH(&rows->all, row);
    }
    map_free(&tids);
}

bool look_at_one(struct watched *watched, uint32_t own_tid, struct row *row)
{
    *row = (struct row){.slot_index = NO_SLOT,
                        .tid = task_find(watched->pid, watched->has_own_namespace, own_tid),
                        .own_tid = own_tid,
                        .process = watched,
                        .seen_ns = clock_ns(CLOCK_MONOTONIC)};
    for (uint32_t i = watched_slot_count(watched); i-- > 0 && row->slot_index == NO_SLOT;) {
        struct wire_slot slot;
        if (watched_read_slot(watched, i, &slot) && slot.kind == WIRE_SLOT_THREAD &&
            slot.tid == own_tid) {
            row->slot = slot;
            row->slot_index = i;
        }
    }
    watched_refresh_objects(watched);
    return row->tid != 0 && look_at_thread(row, LOOK_STATES);
}
