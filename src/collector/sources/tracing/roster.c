#include "collector/sources/tracing/roster.h"

#include <sys/param.h>

#include "base/clock.h"

enum { ROW_LIMIT = 1 << 18, HEAP_LEAP_BYTES = 4 << 20 };
#define LINGER_NS NS_PER_S

struct traced_row *roster_row(const struct roster *roster, uint32_t number)
{
    const struct map_entry *entry = map_find(&roster->rows, number);
    return entry ? entry->pointer : NULL;
}

struct traced_row *roster_find(const struct roster *roster, const struct map *index, uint32_t key)
{
    const struct map_entry *entry = map_find(index, key);
    return entry ? roster_row(roster, entry->value) : NULL;
}

void roster_emit(struct roster *roster, const struct traced_row *row, struct trace_event event)
{
    event.thread = row->thread;
    stream_add(roster->stream, &event);
}

void roster_identify(struct traced_row *row, uint32_t tid, uint32_t serial)
{
    if (tid != 0 && row->tid == 0) {
        row->tid = tid;
        map_insert(&row->owner->by_tid, tid)->value = row->number;
    }
    if (serial != 0 && row->serial == 0) {
        row->serial = serial;
        map_insert(&row->owner->by_serial, serial)->value = row->number;
    }
}

void roster_name(struct roster *roster, struct traced_row *row, uint32_t name, int64_t time)
{
    const struct process *process = row->owner->process;
    /* Under the pid that the collector sees, a first thread is still its process's first. */
    int32_t tid = (pid_t)row->tid == process->own_pid ? process->pid : (int32_t)row->tid;
    row->name = name;
    roster_emit(
        roster, row,
        (struct trace_event){.kind = TRACE_EVENT_NAME,
                             .time = time,
                             .text = catalog_text(process->catalog, name),
                             .named = {tid, catalog_text(process->catalog, process->name)}});
}

void roster_declare(struct roster *roster, const struct traced_row *row, struct row_birth birth)
{
    roster_emit(roster, row,
                (struct trace_event){.kind = TRACE_EVENT_THREAD,
                                     .time = birth.time,
                                     .other = birth.creator,
                                     .stack = birth.stack,
                                     .declared = {row->owner->process->pid, birth.routine,
                                                  birth.is_fiber, birth.is_fresh}});
}

/* An exec leaves a first thread its id and its clocks. */
static void succeed(struct roster *roster, struct traced_row *row)
{
    const struct process *process = row->owner->process;
    struct traced_row *former = roster_find(roster, &roster->firsts, process->pid);
    if (former != NULL && !former->has_ended && former->owner != row->owner &&
        process->began_by == WIRE_GREET_EXEC) {
        former->is_succeeded = true;
        row->thread = former->thread;
        row->clocks = former->clocks;
        row->last_read = process->start_ns;
    }
    row->pid = process->pid;
    map_insert(&roster->firsts, row->pid)->value = row->number;
}

struct traced_row *roster_add(struct roster *roster, struct traced_process *owner,
                              struct row_birth birth)
{
    if (roster->rows.count >= ROW_LIMIT) {
        notes_add(&roster->store->notes, (struct note){NOTE_TOO_MANY_TRACED, .numbers = {ROW_LIMIT}});
        return NULL;
    }
    struct traced_row *row = xmalloc(sizeof *row);
    roster->last_number += roster->last_number == UINT32_MAX ? 2 : 1;
    *row = (struct traced_row){
        .owner = owner,
        .number = roster->last_number,
        .thread = roster->last_number,
        .slot = NO_SLOT,
        .is_fiber = birth.is_fiber,
        .has_started = !birth.is_fresh,
        .process_lost = birth.is_fresh ? owner->lost_before
                                       : roster_lost_records(owner->process)};
    map_insert(&roster->rows, row->number)->pointer = row;
    map_insert(&owner->rows, row->number)->pointer = row;
    roster_identify(row, birth.tid, birth.serial);
    if ((pid_t)birth.tid == owner->process->own_pid)
        succeed(roster, row);
    roster_declare(roster, row, birth);
    if (birth.tid != 0) {
        row->recorded_name = process_thread_name(owner->process, birth.tid);
        roster_name(roster, row, row->recorded_name, birth.time);
    }
    return row;
}

struct traced_row *roster_thread(const struct roster *roster, const struct traced_process *owner,
                                 uint32_t tid)
{
    struct traced_row *row = roster_find(roster, &owner->by_tid, tid);
    return row != NULL && !row->has_ended ? row : NULL;
}

void roster_start(struct roster *roster, struct traced_row *row, int64_t time)
{
    if (!row->has_started)
        roster_emit(roster, row, (struct trace_event){.kind = TRACE_EVENT_START, .time = time});
    row->has_started = true;
}

void roster_end(struct roster *roster, struct traced_row *row, int64_t time)
{
    roster_emit(roster, row, (struct trace_event){.kind = TRACE_EVENT_END, .time = time});
    row->has_ended = true;
    row->ended = time;
    roster->last_end = MAX(roster->last_end, time);
}

struct traced_process *roster_process(struct roster *roster, struct process *process)
{
    if (process->trace != NULL)
        return process->trace;
    struct traced_process *owner = process->trace = xcalloc(1, sizeof *owner);
    owner->process = process;
    if (process->start_ns < roster->since)
        owner->lost_counted = roster_lost_records(process);
    return owner;
}

static void free_process(struct traced_process *owner)
{
    map_free(&owner->rows);
    map_free(&owner->by_tid);
    map_free(&owner->by_serial);
    owner->process->trace = NULL;
    free(owner);
}

static void end_with_process(struct roster *roster, struct traced_row *row, int64_t time)
{
    const struct process *process = row->owner->process;
    if (!row->has_ended &&
        (row->is_succeeded || (row->pid != 0 && process->ending == PROCESS_REPLACED))) {
        row->ended = time; /* The next image may yet carry it on. */
    } else if (!row->has_ended && row->has_signed_off && process->ending != PROCESS_KILLED &&
               process->ending != PROCESS_LEFT) {
        roster_end(roster, row, row->last_read);
    } else if (!row->has_ended) {
        roster_read_last(roster, row, time);
        roster_end(roster, row, MAX(time, row->last_read));
    }
    row->owner = NULL;
}

void roster_end_process(struct roster *roster, struct process *process)
{
    struct traced_process *owner = roster_process(roster, process);
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    int64_t time = process->end_ns > roster->since ? MIN(process->end_ns, now) : now;
    roster_scan_slots(roster, owner, false);
    MAP_EACH (entry, &owner->rows)
        end_with_process(roster, entry->pointer, time);
    free_process(owner);
}

void roster_note_heap(struct roster *roster, int64_t time)
{
    int64_t bytes = whole_number(roster->store->heap.live);
    bool is_leap = llabs(bytes - roster->heap_bytes) > MAX(roster->heap_bytes / 8, HEAP_LEAP_BYTES);
    if (bytes == roster->heap_bytes || (!is_leap && time - roster->heap_time < NS_PER_MS))
        return;
    roster->heap_time = time;
    roster->heap_bytes = bytes;
    stream_add(roster->stream,
               &(struct trace_event){.kind = TRACE_EVENT_HEAP, .time = time, .value = bytes});
}

static void unlist(struct map *index, uint32_t key, uint32_t number)
{
    const struct map_entry *entry = map_find(index, key);
    if (entry != NULL && entry->value == number)
        map_remove(index, key);
}

void roster_sweep(struct roster *roster, int64_t now)
{
    VEC(struct traced_row *) old = {0};
    MAP_EACH (entry, &roster->rows) {
        struct traced_row *row = entry->pointer;
        if ((row->has_ended || row->owner == NULL) && now - row->ended > LINGER_NS)
            VEC_PUSH(&old, row);
    }
    VEC_EACH (each, &old) {
        struct traced_row *row = *each;
        if (!row->has_ended && !row->is_succeeded) /* The image that it became has no agent. */
            roster_end(roster, row, row->ended);
        unlist(&roster->firsts, row->pid, row->number);
        if (row->owner != NULL) {
            map_remove(&row->owner->rows, row->number);
            unlist(&row->owner->by_tid, row->tid, row->number);
            unlist(&row->owner->by_serial, row->serial, row->number);
        }
        map_remove(&roster->rows, row->number);
        free(row);
    }
    VEC_FREE(&old);
}

void roster_free(struct roster *roster)
{
    MAP_EACH (entry, &roster->rows)
        free(entry->pointer);
    PROCESS_EACH (process, roster->store)
        if (process->trace != NULL)
            free_process(process->trace);
    map_free(&roster->rows);
    map_free(&roster->firsts);
}
