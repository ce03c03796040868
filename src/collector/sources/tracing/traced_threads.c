#include "collector/sources/tracing/traced_threads.h"

#include <sys/param.h>

#include "base/clock.h"

enum { ROW_LIMIT = 1 << 18, HEAP_LEAP_BYTES = 4 << 20 };
#define LINGER_NS NS_PER_S

struct traced_thread *traced_by_number(const struct traced_threads *traced, uint32_t number)
{
    const struct map_entry *entry = map_find(&traced->rows, number);
    return entry ? entry->pointer : NULL;
}

struct traced_thread *traced_find(const struct traced_threads *traced, const struct map *index,
                                  uint32_t key)
{
    const struct map_entry *entry = map_find(index, key);
    return entry ? traced_by_number(traced, entry->value) : NULL;
}

void traced_emit(struct traced_threads *traced, const struct traced_thread *row,
                 struct trace_event event)
{
    event.thread = row->thread;
    stream_add(traced->stream, &event);
}

void traced_identify(struct traced_thread *row, uint32_t tid, uint32_t serial)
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

void traced_name(struct traced_threads *traced, struct traced_thread *row, uint32_t name,
                 int64_t time)
{
    const struct process *process = row->owner->process;
    /* Under the pid that the collector sees, a first thread is still its process's first. */
    int32_t tid = (pid_t)row->tid == process->own_pid ? process->pid : (int32_t)row->tid;
    row->name = name;
    traced_emit(
        traced, row,
        (struct trace_event){.kind = TRACE_EVENT_NAME,
                             .time = time,
                             .text = dictionary_text(process->dictionary, name),
                             .named = {tid, dictionary_text(process->dictionary, process->name)}});
}

void traced_declare(struct traced_threads *traced, const struct traced_thread *row,
                    struct thread_birth birth)
{
    traced_emit(traced, row,
                (struct trace_event){.kind = TRACE_EVENT_THREAD,
                                     .time = birth.time,
                                     .other = birth.creator,
                                     .stack = birth.stack,
                                     .declared = {row->owner->process->pid, birth.routine,
                                                  birth.is_fiber, birth.is_fresh}});
}

/* An exec leaves a first thread its id and its clocks. */
static void succeed(struct traced_threads *traced, struct traced_thread *row)
{
    const struct process *process = row->owner->process;
    struct traced_thread *former = traced_find(traced, &traced->firsts, process->pid);
    if (former != NULL && !former->has_ended && former->owner != row->owner &&
        process->began_by == WIRE_HELLO_EXEC) {
        former->is_succeeded = true;
        row->thread = former->thread;
        row->clocks = former->clocks;
        row->last_read = process->start_ns;
    }
    row->pid = process->pid;
    map_insert(&traced->firsts, row->pid)->value = row->number;
}

struct traced_thread *traced_add(struct traced_threads *traced, struct traced_process *owner,
                                 struct thread_birth birth)
{
    if (traced->rows.count >= ROW_LIMIT) {
        notes_add(&traced->store->notes,
                  (struct note){NOTE_TOO_MANY_TRACED, .numbers = {ROW_LIMIT}});
        return NULL;
    }
    struct traced_thread *row = xmalloc(sizeof *row);
    traced->last_number += traced->last_number == UINT32_MAX ? 2 : 1;
    *row = (struct traced_thread){
        .owner = owner,
        .number = traced->last_number,
        .thread = traced->last_number,
        .slot = NO_SLOT,
        .is_fiber = birth.is_fiber,
        .has_started = !birth.is_fresh,
        .process_lost = birth.is_fresh ? owner->lost_before : traced_lost_records(owner->process)};
    map_insert(&traced->rows, row->number)->pointer = row;
    map_insert(&owner->rows, row->number)->pointer = row;
    traced_identify(row, birth.tid, birth.serial);
    if ((pid_t)birth.tid == owner->process->own_pid)
        succeed(traced, row);
    traced_declare(traced, row, birth);
    if (birth.tid != 0) {
        row->recorded_name = process_thread_name(owner->process, birth.tid);
        traced_name(traced, row, row->recorded_name, birth.time);
    }
    return row;
}

struct traced_thread *traced_by_tid(const struct traced_threads *traced,
                                    const struct traced_process *owner, uint32_t tid)
{
    struct traced_thread *row = traced_find(traced, &owner->by_tid, tid);
    return row != NULL && !row->has_ended ? row : NULL;
}

void traced_start(struct traced_threads *traced, struct traced_thread *row, int64_t time)
{
    if (!row->has_started)
        traced_emit(traced, row, (struct trace_event){.kind = TRACE_EVENT_START, .time = time});
    row->has_started = true;
}

void traced_end(struct traced_threads *traced, struct traced_thread *row, int64_t time)
{
    traced_emit(traced, row, (struct trace_event){.kind = TRACE_EVENT_END, .time = time});
    row->has_ended = true;
    row->ended = time;
    traced->last_end = MAX(traced->last_end, time);
}

struct traced_process *traced_add_process(struct traced_threads *traced, struct process *process)
{
    if (process->trace != NULL)
        return process->trace;
    struct traced_process *owner = process->trace = xcalloc(1, sizeof *owner);
    owner->process = process;
    if (process->start_ns < traced->since)
        owner->lost_counted = traced_lost_records(process);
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

static void end_with_process(struct traced_threads *traced, struct traced_thread *row, int64_t time)
{
    const struct process *process = row->owner->process;
    if (!row->has_ended &&
        (row->is_succeeded || (row->pid != 0 && process->ending == PROCESS_REPLACED))) {
        row->ended = time; /* The next image may yet carry it on. */
    } else if (!row->has_ended && row->has_last_clocks && process->ending != PROCESS_KILLED &&
               process->ending != PROCESS_LEFT) {
        traced_end(traced, row, row->last_read);
    } else if (!row->has_ended) {
        traced_read_last(traced, row, time);
        traced_end(traced, row, MAX(time, row->last_read));
    }
    row->owner = NULL;
}

void traced_end_process(struct traced_threads *traced, struct process *process)
{
    struct traced_process *owner = traced_add_process(traced, process);
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    int64_t time = process->end_ns > traced->since ? MIN(process->end_ns, now) : now;
    traced_scan_slots(traced, owner, false);
    MAP_EACH (entry, &owner->rows)
        end_with_process(traced, entry->pointer, time);
    free_process(owner);
}

void traced_note_heap(struct traced_threads *traced, int64_t time)
{
    int64_t bytes = whole_number(traced->store->heap.live);
    bool is_leap = llabs(bytes - traced->heap_bytes) > MAX(traced->heap_bytes / 8, HEAP_LEAP_BYTES);
    if (bytes == traced->heap_bytes || (!is_leap && time - traced->heap_time < NS_PER_MS))
        return;
    traced->heap_time = time;
    traced->heap_bytes = bytes;
    stream_add(traced->stream,
               &(struct trace_event){.kind = TRACE_EVENT_HEAP, .time = time, .value = bytes});
}

static void unlist(struct map *index, uint32_t key, uint32_t number)
{
    const struct map_entry *entry = map_find(index, key);
    if (entry != NULL && entry->value == number)
        map_remove(index, key);
}

void traced_sweep(struct traced_threads *traced, int64_t now)
{
    VEC(struct traced_thread *) old = {0};
    MAP_EACH (entry, &traced->rows) {
        struct traced_thread *row = entry->pointer;
        if ((row->has_ended || row->owner == NULL) && now - row->ended > LINGER_NS)
            VEC_PUSH(&old, row);
    }
    VEC_EACH (each, &old) {
        struct traced_thread *row = *each;
        if (!row->has_ended && !row->is_succeeded) /* The image that it became has no agent. */
            traced_end(traced, row, row->ended);
        unlist(&traced->firsts, row->pid, row->number);
        if (row->owner != NULL) {
            map_remove(&row->owner->rows, row->number);
            unlist(&row->owner->by_tid, row->tid, row->number);
            unlist(&row->owner->by_serial, row->serial, row->number);
        }
        map_remove(&traced->rows, row->number);
        free(row);
    }
    VEC_FREE(&old);
}

void traced_free(struct traced_threads *traced)
{
    MAP_EACH (entry, &traced->rows)
        free(entry->pointer);
    PROCESS_EACH (process, traced->store)
        if (process->trace != NULL)
            free_process(process->trace);
    map_free(&traced->rows);
    map_free(&traced->firsts);
}
