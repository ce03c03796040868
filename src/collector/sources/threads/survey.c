#include "collector/sources/threads/survey.h"

#include "base/clock.h"
#include "base/hash.h"

#define LONG_WAIT_NS (50 * NS_PER_MS)
#define ENDED_TOGETHER_NS (2 * NS_PER_S)
enum { MOST_ENDED_KEPT = 64 };

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    if (row_is_fiber(a) != row_is_fiber(b))
        return row_is_fiber(a) ? 1 : -1;
    /* Serials count from the oldest thread, where thread ids wrap. Unknown threads have 0. */
    return a->slot.serial != b->slot.serial ? COMPARE(a->slot.serial - 1, b->slot.serial - 1)
                                            : COMPARE(a->tid, b->tid);
}

static void sort_from(struct rows *rows, size_t first)
{
    if (rows->all.count > first)
        qsort(rows->all.items + first, rows->all.count - first, sizeof(struct row), compare_rows);
}

/* Drops the rows of processes that ended meanwhile. */
static void complete_rows(struct watchlist *list, struct rows *rows)
{
    store_lock(list->store);
    store_sync_rings(list->store);
    size_t kept = 0;
    VEC_EACH (row, &rows->all) {
        if (row->process->is_retired)
            continue;
        watched_complete_row(row->process, row);
        rows->all.items[kept++] = *row;
    }
    rows->all.count = kept;
    store_unlock(list->store);
}

/* A fiber that a thread runs is wherever that thread is. */
static void place_running_fibers(struct rows *rows)
{
    struct map runners = {0}; /* Of the process in hand, whose threads come before its fibers. */
    VEC_EACH (row, &rows->all) {
        if (!row_is_fiber(row)) {
            if (row->slot.fiber != 0)
                map_insert(&runners, row->slot.fiber)->pointer = row;
            continue;
        }
        const struct map_entry *entry = map_find(&runners, row->slot.serial);
        const struct row *thread = entry ? entry->pointer : NULL;
        if (thread == NULL || thread->process != row->process || thread->own_tid != row->slot.tid)
            continue;
        row->state = thread->state;
        row->reason = thread->reason;
        row->key.stack = thread->key.stack;
        row->stack_is_sample = thread->stack_is_sample;
    }
    map_free(&runners);
}

static void remember_rows(const struct rows *rows)
{
    const struct process *current = NULL;
    VEC_EACH (row, &rows->all) {
        struct process *process = row->process;
        if (process != current) {
            current = process;
            process->threads->last_rows.all.count = 0;
            map_free(&process->threads->last_row_of);
        }
        if (row_is_fiber(row))
            continue;
        map_insert(&process->threads->last_row_of, row->own_tid)->value = process->threads->last_rows.all.count;
        VEC_PUSH(&process->threads->last_rows.all, *row);
    }
}

void survey_add_live(struct survey *survey, const process_list *processes, enum look_depth depth)
{
    if (processes->count == 0)
        return;
    struct rows rows = {0};
    VEC_EACH (process, processes) {
        size_t first = rows.all.count;
        look_at_process(*process, depth, &rows);
        if (depth != LOOK_STATES)
            sort_from(&rows, first);
    }
    if (depth != LOOK_STATES)
        deadlock_read_holders(&rows);
    complete_rows(processes->items[0]->threads->list, &rows);
    place_running_fibers(&rows);
    remember_rows(&rows);
    VEC_APPEND(&survey->rows.all, rows.all.items, rows.all.count);
    VEC_FREE(&rows.all);
}

/* Adds to a dead process's rows what was learnt while its memory could be read. */
static void recall_last_look(struct process *process)
{
    VEC_EACH (row, &process->threads->final_rows.all) {
        const struct row *last = row_is_fiber(row) ? NULL : watched_last_row(process, row);
        if (last == NULL)
            continue;
        bool was_left_asleep = row->state == ROW_UNKNOWN && last->state != ROW_RUNNING &&
                               !watched_ran_since(process, row->own_tid, last->seen_ns);
        if (last->slot.sequence == row->slot.sequence &&
            (row->state == ROW_WAITING || was_left_asleep)) {
            struct row dead = *row;
            *row = *last;
            row->seen_ns = dead.seen_ns;
            row->is_awake = false;
            if (dead.holder.kind == HOLDER_EXITED && row->holder.kind == HOLDER_THREAD &&
                row->holder.own_tid == dead.holder.own_tid)
                row->holder = dead.holder;
        }
        row->tid = last->tid;
        row->key.thread = last->key.thread;
    }
}

static void judge(struct process *process)
{
    recall_last_look(process);
    sort_from(&process->threads->final_rows, 0);
    place_running_fibers(&process->threads->final_rows);
    struct deadlocks found = {0};
    deadlock_find(&process->threads->final_rows, &found);
    process->threads->is_judged = true;
    process->threads->ended_deadlocked = found.all.count > 0;
    deadlocks_free(&found);
}

static bool has_waiter(const struct process *process)
{
    VEC_EACH (row, &process->threads->final_rows.all) {
        if (row->state == ROW_WAITING)
            return true;
    }
    return false;
}

void survey_forget_ended(struct watchlist *list)
{
    store_lock(list->store);
    process_list *ended = &list->ended;
    const struct process *newest = NULL;
    size_t kept = 0;
    size_t deadlocked = 0;
    for (size_t i = ended->count; i-- > 0;) {
        struct process *process = ended->items[i];
        if (!process->threads->is_judged)
            judge(process);
        bool has_rows = process->threads->final_rows.all.count > 0;
        if (newest == NULL && has_rows)
            newest = process;
        bool is_worth_showing =
            has_rows && (process == newest || process->pid == list->first_pid ||
                         (process->threads->ended_deadlocked && deadlocked++ < MOST_ENDED_KEPT) ||
                         (kept < MOST_ENDED_KEPT && has_waiter(process) &&
                          newest->threads->end_ns - process->threads->end_ns < ENDED_TOGETHER_NS));
        if (is_worth_showing)
            ended->items[ended->count - ++kept] = process;
        else
            watched_free(process);
    }
    for (size_t i = 0; i < kept; i++)
        ended->items[i] = ended->items[ended->count - kept + i];
    ended->count = kept;
    store_unlock(list->store);
}

void survey_add_ended(struct survey *survey, struct watchlist *list, pid_t pid,
                      bool only_deadlocked)
{
    survey_forget_ended(list);
    store_lock(list->store);
    VEC_EACH (entry, &list->ended) {
        const struct process *process = *entry;
        if (process->threads->is_judged && (pid == 0 || pid == process->pid) &&
            (process->threads->ended_deadlocked || !only_deadlocked))
            VEC_APPEND(&survey->rows.all, process->threads->final_rows.all.items,
                       process->threads->final_rows.all.count);
    }
    store_unlock(list->store);
}

/* Whether a thread outside the wrappers seems to be asleep all the same. */
static bool is_quiet(const struct process *process, const struct wire_slot *slot)
{
    int64_t since_ns = process->threads->list->store->now_ns - QUIET_NS;
    return process->start_ns < since_ns && !watched_ran_since(process, slot->tid, since_ns);
}

/* A hash that changes when a long wait needs a look: one without a stack has begun, or a lock is
 * awaited and any thread has come, gone or settled into a wait. 0 if there is no such wait. Needs
 * the store's lock. */
static uint64_t hash_long_waits(struct process *process, int64_t now)
{
    uint64_t everything = 0;
    uint64_t stackless = 0;
    bool has_lock_waiter = false;
    for (uint32_t i = 0, count = process_slot_count(process); i < count; i++) {
        struct wire_slot slot;
        if (!process_read_slot(process, i, &slot) || slot.kind != WIRE_SLOT_THREAD)
            continue;
        everything = hash_mix(everything, slot.serial);
        if (slot.reason == WIRE_NOT_WAITING ? !is_quiet(process, &slot)
                                            : slot.wait_start_ns > now - LONG_WAIT_NS)
            continue;
        everything = hash_mix(everything, slot.sequence);
        if (slot.reason == WIRE_NOT_WAITING || slot.wait_stack == 0)
            stackless = hash_mix(stackless + slot.serial, slot.sequence);
        has_lock_waiter |= reason_has_owner(slot.reason);
    }
    return has_lock_waiter ? everything : stackless;
}

size_t survey_check(struct watchlist *list)
{
    process_list live = {0};
    process_list changed = {0};
    watchlist_get_live(list, 0, &live);
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    store_lock(list->store);
    VEC_EACH (process, &live) {
        uint64_t hash = hash_long_waits(*process, now);
        if (hash != 0 && hash != (*process)->threads->long_waits)
            VEC_PUSH(&changed, *process);
        (*process)->threads->long_waits = hash;
    }
    store_unlock(list->store);
    struct survey survey = {0};
    survey_add_live(&survey, &changed, LOOK_HOLDERS);
    deadlock_find(&survey.rows, &survey.deadlocks);
    size_t count = survey.deadlocks.all.count;
    survey_free(&survey);
    VEC_FREE(&live);
    VEC_FREE(&changed);
    return count;
}

void survey_free(struct survey *survey)
{
    VEC_FREE(&survey->rows.all);
    deadlocks_free(&survey->deadlocks);
}
