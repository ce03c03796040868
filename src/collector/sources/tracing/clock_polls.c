/* Looks at threads from outside: their slots, and what the kernel has counted for them. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/proc.h"
#include "collector/sources/tracing/traced_threads.h"

enum { READ_TRIES = 3, EARLY_POLLS = 2 };
#define OVERDUE_NS (200 * NS_PER_MS)
#define SLOW_READ_NS NS_PER_MS
#define LONG_WAIT_NS (10 * NS_PER_MS)

static bool read_task_file(const struct clock_poll *clock_poll, const char *name, char *text,
                           size_t size)
{
    const struct process *process = clock_poll->process;
    char path[96];
    if (!process_has_own_namespace(process))
        snprintf(path, sizeof path, "task/%u/%s", clock_poll->tid, name);
    else /* Its thread ids are those of its own namespace, and so of its own /proc. */
        snprintf(path, sizeof path, "root/proc/%d/task/%u/%s", process->own_pid, clock_poll->tid,
                 name);
    return proc_read_line(process->pid, path, text, size);
}

static bool read_slot_of(struct process *process, uint32_t index, uint32_t serial,
                         struct wire_slot *slot)
{
    return process_read_slot(process, index, slot) && slot->kind != WIRE_SLOT_FREE &&
           slot->serial == serial;
}

static bool read_slot(const struct traced_thread *row, struct wire_slot *slot)
{
    return read_slot_of(row->owner->process, row->slot, row->serial, slot);
}

void traced_run_poll(struct clock_poll *clock_poll)
{
    char text[96];
    bool known = false;
    clock_poll->time = clock_ns(CLOCK_MONOTONIC);
    /* If we were preempted meanwhile, there is no telling what moment the figures are of. */
    for (int64_t before = 0, tries = 0;
         clock_poll->time - before > SLOW_READ_NS && tries < READ_TRIES; tries++) {
        before = clock_poll->time;
        known = read_task_file(clock_poll, "schedstat", text, sizeof text);
        clock_poll->time = clock_ns(CLOCK_MONOTONIC);
    }
    clock_poll->has_slot = read_slot_of(clock_poll->process, clock_poll->slot_index,
                                        clock_poll->serial, &clock_poll->slot);
    /* A kernel that keeps no such figures writes "0 0 0". */
    known = known && strcmp(text, "0 0 0\n") != 0;
    char *rest = text;
    clock_poll->cpu = known ? strtoll(text, &rest, 10) : -1;
    clock_poll->delay = known ? strtoll(rest, NULL, 10) : -1;
    /* A name that another thread gave it is in no record until the thread itself sends one. */
    if (clock_poll->wants_name && read_task_file(clock_poll, "comm", text, WIRE_NAME_SIZE + 2)) {
        text[strlen(text) - (*text != '\0')] = '\0';
        clock_poll->name = dictionary_add_text(clock_poll->process->dictionary, text);
    }
}

static struct traced_wait wait_in(struct process *process, const struct wire_slot *slot,
                                  int64_t time)
{
    if (slot->reason == WIRE_NOT_WAITING || slot->wait_start_ns <= 0 || slot->wait_start_ns > time)
        return (struct traced_wait){0};
    return (struct traced_wait){reason_from_wire(slot->reason), slot->wait_start_ns,
                                process_stack(process, slot->wait_stack)};
}

static void emit_loss(struct traced_threads *traced, struct traced_thread *row, int64_t time,
                      int64_t count)
{
    traced_emit(traced, row,
                (struct trace_event){.kind = TRACE_EVENT_LOST, .time = time, .value = count});
    struct traced_thread *fiber = traced_by_number(traced, row->running);
    if (fiber != NULL)
        traced_emit(traced, fiber, (struct trace_event){.kind = TRACE_EVENT_LOST, .time = time});
}

void traced_note_loss(struct traced_threads *traced, struct traced_thread *row, int64_t time)
{
    struct traced_process *owner = row->owner;
    struct wire_slot slot;
    bool has_slot = read_slot(row, &slot);
    uint64_t process_lost = traced_lost_records(owner->process);
    uint64_t lost = process_lost - row->process_lost;
    /* The slot's count wraps, so after a great loss it proves nothing. */
    if (has_slot && lost <= UINT16_MAX)
        lost = (uint16_t)(slot.lost_trace - row->lost);
    row->lost = has_slot ? slot.lost_trace : row->lost;
    row->process_lost = process_lost;
    if (lost == 0)
        return;
    /* Several threads may be suspected of one loss, which is counted once. */
    lost = MIN(MIN(lost, process_lost - owner->lost_counted), INT32_MAX);
    owner->lost_counted += lost;
    emit_loss(traced, row, time, (int64_t)lost);
}

void traced_end_unseen(struct traced_threads *traced, struct traced_thread *row, int64_t time)
{
    emit_loss(traced, row, time, 1);
    traced_end(traced, row, time);
}

static void emit_poll(struct traced_threads *traced, struct traced_thread *row, int64_t time,
                      struct traced_wait wait)
{
    traced_emit(traced, row,
                (struct trace_event){.kind = TRACE_EVENT_CLOCKS,
                                     .time = time,
                                     .reason = wait.reason,
                                     .since = wait.since,
                                     .stack = wait.stack,
                                     .has_cpu = !row->is_fiber && row->clocks.cpu >= 0,
                                     .has_delay = !row->is_fiber && row->clocks.delay >= 0,
                                     .clocks = row->clocks});
    row->seen = wait;
    row->last_read = time;
    row->clock_polls++;
}

void traced_report_clocks(struct traced_threads *traced, struct traced_thread *row, int64_t time,
                          bool ends)
{
    struct wire_slot slot;
    struct traced_wait wait = {0};
    if (!ends && row->slot == NO_SLOT)
        traced_scan_slots(traced, row->owner, false);
    if (!ends && read_slot(row, &slot))
        wait = wait_in(row->owner->process, &slot, time);
    row->is_still = false;
    emit_poll(traced, row, time, wait);
}

static void read_fiber(struct traced_threads *traced, struct traced_thread *row, int64_t time)
{
    struct traced_wait wait = row->fiber.wait;
    if (wait.since == 0 || (row->seen.since == wait.since && row->seen.reason == wait.reason))
        return;
    emit_poll(traced, row, time, wait);
}

void traced_report_asleep(struct traced_threads *traced, struct traced_thread *row,
                          struct traced_wait wait)
{
    struct wire_slot slot;
    if (!read_slot(row, &slot) || slot.sequence != row->asleep.sequence ||
        row->seen.since != wait.since)
        return;
    row->asleep.stack = wait.stack;
    emit_poll(traced, row, row->last_read, wait);
}

/* A thread whose slot shows it running for this long has lost the record of its start. */
static void check_start(struct traced_threads *traced, struct traced_thread *row)
{
    struct wire_slot slot;
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    if (!read_slot(row, &slot) || slot.tid == 0)
        return;
    if (row->seen_started == 0)
        row->seen_started = now;
    if (now - row->seen_started < OVERDUE_NS)
        return;
    traced_identify(row, slot.tid, 0);
    emit_loss(traced, row, now, 1);
    traced_start(traced, row, now);
    traced_name(traced, row, row->owner->process->name, now);
}

bool traced_plan_poll(struct traced_threads *traced, struct traced_thread *row,
                      struct clock_poll *clock_poll)
{
    struct wire_slot slot;
    if (row->is_fiber) {
        read_fiber(traced, row, clock_ns(CLOCK_MONOTONIC));
        return false;
    }
    if (!row->has_started)
        check_start(traced, row);
    if (row->tid == 0 || !row->has_started ||
        (row->is_still && read_slot(row, &slot) && slot.reason != WIRE_NOT_WAITING &&
         slot.wait_start_ns == row->seen.since))
        return false;
    bool wants_name =
        row->clock_polls <= EARLY_POLLS || traced->store->now_ns - row->name_read >= NS_PER_S;
    *clock_poll = (struct clock_poll){
        process_hold(row->owner->process), row->number, row->tid, row->serial, row->slot,
        .wants_name = wants_name};
    return true;
}

void traced_record_poll(struct traced_threads *traced, struct traced_thread *row,
                        const struct clock_poll *clock_poll)
{
    int64_t time = clock_poll->time;
    process_release(clock_poll->process);
    /* The thread may have reported later clocks of its own meanwhile. */
    if (row == NULL || row->last_read > time)
        return;
    int64_t cpu_before = MAX(row->clocks.cpu, 0);
    row->clocks.cpu = clock_poll->cpu;
    row->clocks.delay = clock_poll->delay;
    struct traced_wait wait = {0};
    if (clock_poll->has_slot) {
        wait = wait_in(row->owner->process, &clock_poll->slot, time);
        row->asleep.sequence = clock_poll->slot.sequence;
    }
    /* A thread that has just ended says its last in a record. */
    if (row->clocks.cpu < 0 && wait.reason == TRACE_BUSY && row->seen.reason == TRACE_BUSY)
        return;
    traced_note_loss(traced, row, time);
    bool is_same = row->clock_polls > 0 && wait.since == row->seen.since;
    bool is_stalled = is_same && row->clocks.cpu == cpu_before;
    row->is_still = wait.reason != TRACE_BUSY && is_stalled;
    if (!is_stalled)
        row->asleep.stack = TRACE_NO_STACK;
    if (wait.stack == TRACE_NO_STACK)
        wait.stack = row->asleep.stack;
    row->asleep.is_wanted = wait.stack == TRACE_NO_STACK &&
                            (wait.reason != TRACE_BUSY ? time - wait.since > LONG_WAIT_NS
                                                       : row->clocks.cpu - cpu_before <
                                                             (time - row->last_read) / 20 * 19);
    row->has_last_clocks = false;
    row->name_read = clock_poll->wants_name ? time : row->name_read;
    if (clock_poll->name != 0 && clock_poll->name != row->name)
        traced_name(traced, row, clock_poll->name, time);
    emit_poll(traced, row, time, wait);
}

void traced_read_last(struct traced_threads *traced, struct traced_thread *row, int64_t time)
{
    struct wire_slot slot;
    if (row->is_fiber) {
        read_fiber(traced, row, time);
        return;
    }
    traced_note_loss(traced, row, time);
    if (!row->has_started || !read_slot(row, &slot))
        return;
    struct traced_wait wait = wait_in(row->owner->process, &slot, time);
    row->clocks.cpu = row->clocks.delay = -1;
    if (wait.reason != row->seen.reason || wait.since != row->seen.since)
        emit_poll(traced, row, time, wait);
}

static void adopt_fiber(struct traced_threads *traced, struct traced_thread *fiber,
                        const struct wire_slot *slot, int64_t now)
{
    traced_name_fiber(traced, fiber, slot->name, now);
    if (slot->tid != 0) {
        struct traced_thread *thread = traced_by_tid(traced, fiber->owner, slot->tid);
        if (thread != NULL)
            thread->running = fiber->number;
        return;
    }
    enum trace_reason reason = reason_from_wire(slot->reason);
    fiber->fiber.wait =
        (struct traced_wait){reason != TRACE_BUSY ? reason : TRACE_WAIT_YIELD, now,
                             process_stack(fiber->owner->process, slot->wait_stack)};
}

static struct traced_thread *adopt_slot(struct traced_threads *traced, struct traced_process *owner,
                                        const struct wire_slot *slot, int64_t now)
{
    bool is_fiber = slot->kind == WIRE_SLOT_FIBER;
    if (!is_fiber && slot->tid == 0)
        return NULL;
    const struct traced_thread *creator = traced_find(traced, &owner->by_tid, slot->creator_tid);
    struct traced_thread *row = traced_add(
        traced, owner,
        (struct thread_birth){.time = now,
                              .tid = is_fiber ? 0 : slot->tid,
                              .serial = slot->serial,
                              .routine = process_stack(owner->process, slot->routine),
                              .stack = process_stack(owner->process, slot->creator_stack),
                              .creator = creator ? creator->thread : 0,
                              .is_fiber = is_fiber});
    if (row == NULL)
        return NULL;
    row->lost = slot->lost_trace;
    if (is_fiber)
        adopt_fiber(traced, row, slot, now);
    return row;
}

void traced_recall_creation(const struct traced_threads *traced, const struct traced_process *owner,
                            struct thread_birth *birth)
{
    const struct wire_segment *segment = &owner->process->agent.segment;
    struct wire_slot slot;
    for (uint32_t i = process_slot_count(owner->process); i-- > 0;) {
        if (segment->slots[i].serial != birth->serial ||
            !process_read_slot(owner->process, i, &slot) || slot.serial != birth->serial ||
            slot.created_ns < traced->since || slot.created_ns > birth->time)
            continue;
        const struct traced_thread *creator = traced_find(traced, &owner->by_tid, slot.creator_tid);
        birth->time = slot.created_ns;
        birth->stack = process_stack(owner->process, slot.creator_stack);
        birth->creator = creator ? creator->thread : 0;
        return;
    }
}

void traced_scan_slots(struct traced_threads *traced, struct traced_process *owner, bool adopt)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    owner->lost_before = traced_lost_records(owner->process);
    for (uint32_t i = 0, used = process_slot_count(owner->process); i < used; i++) {
        struct wire_slot slot;
        if (!process_read_slot(owner->process, i, &slot) || slot.serial == 0 ||
            (slot.kind != WIRE_SLOT_THREAD && slot.kind != WIRE_SLOT_FIBER))
            continue;
        struct traced_thread *row = traced_find(traced, &owner->by_serial, slot.serial);
        if (row == NULL && owner->process->ending == PROCESS_RUNNING &&
            (adopt || slot.created_ns < now - OVERDUE_NS))
            row = adopt_slot(traced, owner, &slot, now);
        if (row == NULL || row->has_ended)
            continue;
        row->slot = i;
        const struct traced_thread *fiber = traced_find(traced, &owner->by_serial, slot.fiber);
        if (adopt && fiber != NULL)
            row->running = fiber->number;
    }
}

bool traced_has_vanished(struct traced_thread *row)
{
    const struct wire_slot *slot =
        row->slot == NO_SLOT ? NULL : &row->owner->process->agent.segment.slots[row->slot];
    bool is_gone = slot != NULL && (slot->kind == WIRE_SLOT_FREE || slot->serial != row->serial);
    row->misses = is_gone ? row->misses + 1 : 0;
    return row->misses > 2;
}
