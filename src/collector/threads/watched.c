#include "collector/threads/watched.h"

#include "base/clock.h"
#include "collector/intake/clocks.h"
#include "collector/intake/feed.h"

#define RESCAN_NS NS_PER_S
enum { MOST_EXITS_KEPT = 1024 };

void watchlist_init(struct watchlist *list, struct collector *collector)
{
    *list = (struct watchlist){.collector = collector, .catalog = collector_catalog(collector)};
    /* A catalog that is full takes no new text. */
    for (enum row_state state = ROW_RUNNING; state <= ROW_RUNNABLE; state++)
        if (state != ROW_WAITING)
            catalog_add_text(list->catalog, row_state_name(&(struct row){.state = state}));
    for (enum wire_reason reason = WIRE_NOT_WAITING + 1; reason < WIRE_REASON_COUNT; reason++)
        catalog_add_text(list->catalog, wire_reason_name(reason));
    pthread_mutex_init(&list->survey_lock, NULL);
    pthread_mutex_init(&list->segment_lock, NULL);
}

void watched_free(struct watched *watched)
{
    map_free(&watched->samples);
    map_free(&watched->exits);
    map_free(&watched->last_row_of);
    VEC_FREE(&watched->final_rows.all);
    VEC_FREE(&watched->last_rows.all);
    VEC_FREE(&watched->objects);
    free(watched);
}

void watchlist_free(struct watchlist *list)
{
    MAP_EACH (entry, &list->live)
        watched_free(entry->pointer);
    VEC_EACH (watched, &list->ended)
        watched_free(*watched);
    map_free(&list->live);
    VEC_FREE(&list->ended);
    pthread_mutex_destroy(&list->survey_lock);
    pthread_mutex_destroy(&list->segment_lock);
}

static struct watched *find(const struct watchlist *list, const struct process *process)
{
    const struct map_entry *entry = map_find(&list->live, (uintptr_t)process);
    return entry ? entry->pointer : NULL;
}

void watchlist_add(struct watchlist *list, struct process *process)
{
    struct watched *watched = xmalloc(sizeof *watched);
    *watched = (struct watched){.list = list,
                                .pid = process->pid,
                                .name = process->name,
                                .start_ns = process->start_ns,
                                .clock_offset_ns = feed_of(process)->clock_offset_ns,
                                .has_own_namespace = process->pid != process->own_pid,
                                .was_forked = process->began_by == WIRE_GREET_FORK,
                                .process = process,
                                .segment = process->segment};
    map_insert(&list->live, (uintptr_t)process)->pointer = watched;
    if (list->first_pid == 0)
        list->first_pid = process->pid;
}

void watchlist_note_record(struct watchlist *list, struct process *process,
                           const struct wire_record *record)
{
    if (record->type != WIRE_CPU && record->type != WIRE_THREAD_END &&
        record->type != WIRE_THREAD_START && record->type != WIRE_CONTENTION)
        return;
    struct watched *watched = find(list, process);
    if (watched == NULL)
        return;
    if (record->type == WIRE_CONTENTION) {
        const struct wire_contention *contention = (const void *)record->body;
        if (reason_has_owner(contention->reason))
            watched->contended_ns = contention->origin.time_ns;
    } else if (record->type == WIRE_THREAD_START) {
        map_remove(&watched->exits, record->tid);
    } else if (record->type == WIRE_THREAD_END) {
        const struct wire_thread_end *end = (const void *)record->body;
        map_remove(&watched->samples, record->tid);
        if (watched->exits.count == MOST_EXITS_KEPT)
            map_free(&watched->exits);
        map_insert(&watched->exits, record->tid)->value = end->time_ns;
    } else if (watched->samples.count < 2 * (size_t)WIRE_MAX_SLOTS) {
        const struct wire_cpu *sample = (const void *)record->body;
        map_insert(&watched->samples, record->tid)->value =
            (uint64_t)(sample->origin.time_ns / NS_PER_MS) << 32 |
            process_stack(process, sample->origin.stack);
    }
}

bool watched_ran_since(const struct watched *watched, uint32_t own_tid, int64_t since_ns)
{
    const struct map_entry *sample = map_find(&watched->samples, own_tid);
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

static uint32_t stack_of(struct watched *watched, struct row *row)
{
    struct process *process = watched->process;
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

void watched_complete_row(struct watched *watched, struct row *row)
{
    struct process *process = watched->process;
    struct tally_key *key = &row->key;
    const struct map_entry *sample = map_find(&watched->samples, row->own_tid);
    row->sampled_stack = sample ? (uint32_t)sample->value : CATALOG_NO_STACK;
    if (key->stack == CATALOG_NO_STACK)
        key->stack = stack_of(watched, row);
    if (row_is_fiber(row))
        key->thread = catalog_add_text(process->catalog, row->slot.name);
    else if (key->thread == 0)
        key->thread = process_thread_name(process, row->own_tid);
    key->labels = process_labels(process, row->slot.labels);
    key->process = process->name;
    key->pid = process->pid;
    if (watched->executable == 0 && process->objects.count > 0)
        watched->executable = process->objects.items[0].module;
    row->creator_stack = process_stack(process, row->slot.creator_stack);
    row->is_in_traffic =
        watched->contended_ns > row->since_ns - NS_PER_S && watched->contended_ns != 0;
    row->lock = row->object ? process_locate(process, row->object) : 0;
}

/* From the holder's end on, the waiter could have had the lock, had it been released. */
static void notice_exited_holder(const struct watched *watched, struct row *row)
{
    const struct map_entry *exit = map_find(&watched->exits, row->holder.own_tid);
    if (row->holder.kind == HOLDER_THREAD && exit != NULL &&
        (int64_t)exit->value < watched->end_ns - SHORTEST_UNCONFIRMED_NS)
        row->holder.kind = HOLDER_EXITED;
}

void watchlist_end(struct watchlist *list, struct process *process)
{
    struct watched *watched = find(list, process);
    if (watched == NULL)
        return;
    watched->end_ns = process->end_ns > 0 ? process->end_ns : clock_ns(CLOCK_MONOTONIC);
    uint32_t count = process->ending == PROCESS_REPLACED ? 0 : watched_slot_count(watched);
    for (uint32_t i = 0; i < count; i++) {
        struct row row = {.slot_index = i, .process = watched, .seen_ns = watched->end_ns};
        if (!watched_read_slot(watched, i, &row.slot) ||
            (row.slot.kind != WIRE_SLOT_THREAD && !row_is_fiber(&row)))
            continue;
        row.tid = row.own_tid = row_is_fiber(&row) ? 0 : row.slot.tid;
        row_read_slot(&row);
        notice_exited_holder(watched, &row);
        watched_complete_row(watched, &row);
        if (row.state == ROW_RUNNING && !row_is_fiber(&row) &&
            !watched_ran_since(watched, row.own_tid, watched->end_ns - QUIET_NS))
            row.state = ROW_UNKNOWN;
        VEC_PUSH(&watched->final_rows.all, row);
    }
    pthread_mutex_lock(&list->segment_lock);
    watched->segment = (struct wire_segment){0};
    pthread_mutex_unlock(&list->segment_lock);
    watched->process = NULL;
    map_remove(&list->live, (uintptr_t)process);
    VEC_PUSH(&list->ended, watched);
}

void watchlist_get_live(struct watchlist *list, pid_t pid, watched_list *found)
{
    collector_lock(list->collector);
    for (struct process *process = collector_first_process(list->collector); process != NULL;
         process = process->next) {
        struct watched *watched = find(list, process);
        if (watched != NULL && (pid == 0 || pid == process->pid))
            VEC_PUSH(found, watched);
    }
    collector_unlock(list->collector);
}

uint32_t watched_slot_count(struct watched *watched)
{
    pthread_mutex_lock(&watched->list->segment_lock);
    const struct wire_segment *segment = &watched->segment;
    uint32_t used = segment->header ? segment->header->slots_used : 0;
    if (used > segment->slot_count)
        used = segment->slot_count;
    pthread_mutex_unlock(&watched->list->segment_lock);
    return used;
}

bool watched_read_slot(struct watched *watched, uint32_t index, struct wire_slot *slot)
{
    pthread_mutex_lock(&watched->list->segment_lock);
    bool is_whole =
        index < watched->segment.slot_count &&
        clocks_read_slot(&watched->segment.slots[index], watched->clock_offset_ns, slot);
    pthread_mutex_unlock(&watched->list->segment_lock);
    return is_whole;
}

bool watched_slot_is_unchanged(const struct row *row)
{
    struct wire_slot now;
    return row->slot_index == NO_SLOT || (watched_read_slot(row->process, row->slot_index, &now) &&
                                          now.sequence == row->slot.sequence);
}

const struct row *watched_last_row(const struct watched *watched, const struct row *row)
{
    const struct map_entry *entry = map_find(&watched->last_row_of, row->own_tid);
    const struct row *last = entry ? &watched->last_rows.all.items[entry->value] : NULL;
    return last != NULL && last->slot.serial == row->slot.serial ? last : NULL;
}

static const struct process_object *search_objects(const struct watched *watched, uint64_t address)
{
    for (size_t i = watched->objects.count; i-- > 0;) {
        const struct process_object *object = &watched->objects.items[i];
        if (address >= object->start && address < object->end)
            return object;
    }
    return NULL;
}

/* Needs the collector's lock. */
static void copy_objects(struct watched *watched)
{
    const struct process *process = watched->process;
    watched->objects.count = 0;
    VEC_APPEND(&watched->objects, process->objects.items, process->objects.count);
}

const struct process_object *watched_find_object(struct watched *watched, uint64_t address)
{
    const struct process_object *object = search_objects(watched, address);
    /* Scanning is costly, and never finds code from a JIT. */
    if (object != NULL || clock_ns(CLOCK_MONOTONIC) < watched->next_scan_ns)
        return object;
    collector_lock(watched->list->collector);
    if (watched->process != NULL) {
        process_scan_objects(watched->process);
        copy_objects(watched);
    }
    collector_unlock(watched->list->collector);
    object = search_objects(watched, address);
    if (object == NULL)
        watched->next_scan_ns = clock_ns(CLOCK_MONOTONIC) + RESCAN_NS;
    return object;
}

void watched_refresh_objects(struct watched *watched)
{
    collector_lock(watched->list->collector);
    if (watched->process != NULL)
        copy_objects(watched);
    collector_unlock(watched->list->collector);
}
