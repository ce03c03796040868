#include "collector/sources/threads/watched.h"

#include "base/clock.h"
#include "collector/sources/outside/files.h"

#define RESCAN_NS NS_PER_S
enum { MOST_EXITS_KEPT = 1024 };

void watchlist_init(struct watchlist *list, struct store *store)
{
    *list = (struct watchlist){.store = store};
    /* A catalog that is full takes no new text. */
    for (enum row_state state = ROW_RUNNING; state <= ROW_RUNNABLE; state++)
        if (state != ROW_WAITING)
            catalog_add_text(store->catalog, row_state_name(&(struct row){.state = state}));
    for (enum wire_reason reason = WIRE_NOT_WAITING + 1; reason < WIRE_REASON_COUNT; reason++)
        catalog_add_text(store->catalog, wire_reason_name(reason));
}

void watched_free(struct process *process)
{
    map_free(&process->threads->samples);
    map_free(&process->threads->exits);
    map_free(&process->threads->last_row_of);
    VEC_FREE(&process->threads->final_rows.all);
    VEC_FREE(&process->threads->last_rows.all);
    VEC_FREE(&process->threads->objects);
    free(process->threads);
    process_release(process);
}

void watchlist_free(struct watchlist *list)
{
    VEC_EACH (process, &list->ended)
        watched_free(*process);
    VEC_FREE(&list->ended);
}

void watchlist_add(struct watchlist *list, struct process *process)
{
    process_hold(process)->threads = xcalloc(1, sizeof *process->threads);
    process->threads->list = list;
    if (list->first_pid == 0)
        list->first_pid = process->pid;
}

void watched_note_record(struct process *process,
                           const struct wire_record *record)
{
    if (record->type != WIRE_CPU && record->type != WIRE_THREAD_END &&
        record->type != WIRE_THREAD_START && record->type != WIRE_CONTENTION)
        return;
    if (record->type == WIRE_CONTENTION) {
        const struct wire_contention *contention = (const void *)record->body;
        if (reason_has_owner(contention->reason))
            process->threads->contended_ns = contention->origin.time_ns;
    } else if (record->type == WIRE_THREAD_START) {
        map_remove(&process->threads->exits, record->tid);
    } else if (record->type == WIRE_THREAD_END) {
        const struct wire_thread_end *end = (const void *)record->body;
        map_remove(&process->threads->samples, record->tid);
        if (process->threads->exits.count == MOST_EXITS_KEPT)
            map_free(&process->threads->exits);
        map_insert(&process->threads->exits, record->tid)->value = end->time_ns;
    } else if (process->threads->samples.count < 2 * (size_t)WIRE_MAX_SLOTS) {
        const struct wire_cpu *sample = (const void *)record->body;
        map_insert(&process->threads->samples, record->tid)->value =
            (uint64_t)(sample->origin.time_ns / NS_PER_MS) << 32 |
            process_stack(process, sample->origin.stack);
    }
}

bool watched_ran_since(const struct process *process, uint32_t own_tid, int64_t since_ns)
{
    const struct map_entry *sample = map_find(&process->threads->samples, own_tid);
    if (sample == NULL)
        return false;
    /* The milliseconds wrap after 49 days, so an older sample may seem to be from the future. */
    int64_t since_ms = since_ns / NS_PER_MS;
    int64_t latest_ms = (clock_ns(CLOCK_MONOTONIC) + NS_PER_S) / NS_PER_MS;
    return (uint32_t)((sample->value >> 32) - since_ms) <= latest_ms - since_ms;
}

void row_read_slot(struct row *row)
{
    const struct wire_slot *slot = &row->slot;
    bool is_waiting = slot->reason != WIRE_NOT_WAITING && slot->reason < WIRE_REASON_COUNT;
    row->state = is_waiting                            ? ROW_WAITING
                 : row_is_fiber(row) && slot->tid == 0 ? ROW_RUNNABLE
                                                       : ROW_RUNNING;
    row->reason = is_waiting ? slot->reason : WIRE_NOT_WAITING;
    row->object = is_waiting ? slot->wait_object : 0;
    bool is_timed = is_waiting && slot->wait_start_ns > 0 && slot->wait_start_ns <= row->seen_ns;
    row->since_ns = is_timed ? slot->wait_start_ns : 0;
    row->has_timeout = is_waiting && (slot->wait_owner & WIRE_HAS_DEADLINE);
    uint32_t owner = slot->wait_owner & ~WIRE_HAS_DEADLINE;
    bool has_owner = reason_has_owner(row->reason) && owner != 0;
    row->holder =
        (struct holder){.kind = has_owner ? HOLDER_THREAD : HOLDER_UNKNOWN, .own_tid = owner};
    row->awaited = NO_ROW;
}

/* A stack of which only `frame` is known. */
static uint32_t stub_stack(struct catalog *catalog, uint64_t frame)
{
    return catalog_add_stack(catalog, (uint64_t[]){frame, CATALOG_TRUNCATED_FRAME}, 2);
}

static uint32_t stack_of(struct process *process, struct row *row)
{
    const struct wire_slot *slot = &row->slot;
    if (row->state == ROW_RUNNING && slot->reason == WIRE_NOT_WAITING) {
        row->stack_is_sample = row->sampled_stack != CATALOG_NO_STACK;
        if (row->stack_is_sample)
            return row->sampled_stack;
    } else if (slot->reason != WIRE_NOT_WAITING || row_is_fiber(row)) {
        uint32_t stack = process_stack(process, slot->wait_stack);
        if (stack != CATALOG_NO_STACK)
            return stack;
        if (slot->pc != 0)
            return stub_stack(process->catalog, process_locate(process, slot->pc - 1));
    }
    uint32_t routine = process_stack(process, slot->routine);
    if (routine == CATALOG_NO_STACK)
        return routine;
    uint64_t frames[CATALOG_MAX_FRAMES];
    catalog_stack(process->catalog, routine, frames);
    return stub_stack(process->catalog, frames[0]);
}

void watched_complete_row(struct process *process, struct row *row)
{
    struct tally_key *key = &row->key;
    const struct map_entry *sample = map_find(&process->threads->samples, row->own_tid);
    row->sampled_stack = sample ? (uint32_t)sample->value : CATALOG_NO_STACK;
    if (key->stack == CATALOG_NO_STACK)
        key->stack = stack_of(process, row);
    if (row_is_fiber(row))
        key->thread = catalog_add_text(process->catalog, row->slot.name);
    else if (key->thread == 0)
        key->thread = process_thread_name(process, row->own_tid);
    key->labels = process_labels(process, row->slot.labels);
    key->process = process->name;
    key->pid = process->pid;
    if (process->threads->executable == 0 && process->objects.count > 0)
        process->threads->executable = process->objects.items[0].module;
    row->creator_stack = process_stack(process, row->slot.creator_stack);
    row->is_in_traffic =
        process->threads->contended_ns > row->since_ns - NS_PER_S && process->threads->contended_ns != 0;
    row->lock = row->object ? process_locate(process, row->object) : 0;
}

/* From the holder's end on, the waiter could have had the lock, had it been released. */
static void notice_exited_holder(const struct process *process, struct row *row)
{
    const struct map_entry *exit = map_find(&process->threads->exits, row->holder.own_tid);
    if (row->holder.kind == HOLDER_THREAD && exit != NULL &&
        (int64_t)exit->value < process->threads->end_ns - SHORTEST_UNCONFIRMED_NS)
        row->holder.kind = HOLDER_EXITED;
}

void watchlist_end(struct watchlist *list, struct process *process)
{
    process->threads->end_ns = process->end_ns > 0 ? process->end_ns : clock_ns(CLOCK_MONOTONIC);
    uint32_t count = process->ending == PROCESS_REPLACED ? 0 : process_slot_count(process);
    for (uint32_t i = 0; i < count; i++) {
        struct row row = {.slot_index = i, .process = process, .seen_ns = process->threads->end_ns};
        if (!process_read_slot(process, i, &row.slot) ||
            (row.slot.kind != WIRE_SLOT_THREAD && !row_is_fiber(&row)))
            continue;
        row.tid = row.own_tid = row_is_fiber(&row) ? 0 : row.slot.tid;
        row_read_slot(&row);
        notice_exited_holder(process, &row);
        watched_complete_row(process, &row);
        if (row.state == ROW_RUNNING && !row_is_fiber(&row) &&
            !watched_ran_since(process, row.own_tid, process->threads->end_ns - QUIET_NS))
            row.state = ROW_UNKNOWN;
        VEC_PUSH(&process->threads->final_rows.all, row);
    }
    VEC_PUSH(&list->ended, process);
}

void watchlist_get_live(struct watchlist *list, pid_t pid, process_list *found)
{
    store_lock(list->store);
    PROCESS_EACH (process, list->store)
        if (pid == 0 || pid == process->pid)
            VEC_PUSH(found, process);
    store_unlock(list->store);
}

bool watched_slot_is_unchanged(const struct row *row)
{
    struct wire_slot now;
    return row->slot_index == NO_SLOT || (process_read_slot(row->process, row->slot_index, &now) &&
                                          now.sequence == row->slot.sequence);
}

const struct row *watched_last_row(const struct process *process, const struct row *row)
{
    const struct map_entry *entry = map_find(&process->threads->last_row_of, row->own_tid);
    const struct row *last = entry ? &process->threads->last_rows.all.items[entry->value] : NULL;
    return last != NULL && last->slot.serial == row->slot.serial ? last : NULL;
}

const struct process_object *watched_find_object(struct process *process, uint64_t address)
{
    struct process_threads *threads = process->threads;
    const struct process_object *object = process_find_object(&threads->objects, address);
    /* Scanning is costly, and never finds code from a JIT. */
    if (object != NULL || clock_ns(CLOCK_MONOTONIC) < threads->next_scan_ns)
        return object;
    files_scan_objects(threads->list->store, process);
    watched_refresh_objects(process);
    object = process_find_object(&threads->objects, address);
    if (object == NULL)
        threads->next_scan_ns = clock_ns(CLOCK_MONOTONIC) + RESCAN_NS;
    return object;
}

void watched_refresh_objects(struct process *process)
{
    struct process_threads *threads = process->threads;
    store_lock(threads->list->store);
    if (!process->is_retired) {
        threads->objects.count = 0;
        VEC_APPEND(&threads->objects, process->objects.items, process->objects.count);
    }
    store_unlock(threads->list->store);
}
