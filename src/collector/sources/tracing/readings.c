/* Looks at threads from outside: their slots, and what the kernel has counted for them. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/proc.h"
#include "collector/sources/tracing/roster.h"

enum { READ_TRIES = 3, EARLY_READINGS = 2 };
#define OVERDUE_NS (200 * NS_PER_MS)
#define SLOW_READ_NS NS_PER_MS
#define LONG_WAIT_NS (10 * NS_PER_MS)

static bool read_task_file(const struct thread_reading *reading, const char *name, char *text,
                           size_t size)
{
    const struct process *process = reading->process;
    char path[96];
    if (!process_has_own_namespace(process))
        snprintf(path, sizeof path, "task/%u/%s", reading->tid, name);
    else /* Its thread ids are those of its own namespace, and so of its own /proc. */
        snprintf(path, sizeof path, "root/proc/%d/task/%u/%s", process->own_pid, reading->tid, name);
    return proc_read_line(process->pid, path, text, size);
}

static bool read_slot_of(struct process *process, uint32_t index, uint32_t serial,
                         struct wire_slot *slot)
{
    return process_read_slot(process, index, slot) && slot->kind != WIRE_SLOT_FREE &&
           slot->serial == serial;
}

static bool read_slot(const struct traced_row *row, struct wire_slot *slot)
{
    return read_slot_of(row->owner->process, row->slot, row->serial, slot);
}

void roster_take_reading(struct thread_reading *reading)
{
    char text[96];
    bool known = false;
    reading->time = clock_ns(CLOCK_MONOTONIC);
    /* If we were preempted meanwhile, there is no telling what moment the figures are of. */
    for (int64_t before = 0, tries = 0; reading->time - before > SLOW_READ_NS && tries < READ_TRIES;
         tries++) {
        before = reading->time;
        known = read_task_file(reading, "schedstat", text, sizeof text);
        reading->time = clock_ns(CLOCK_MONOTONIC);
    }
    reading->has_slot =
        read_slot_of(reading->process, reading->slot_index, reading->serial, &reading->slot);
    /* A kernel that keeps no such figures writes "0 0 0". */
    known = known && strcmp(text, "0 0 0\n") != 0;
    char *rest = text;
    reading->cpu = known ? strtoll(text, &rest, 10) : -1;
    reading->delay = known ? strtoll(rest, NULL, 10) : -1;
    /* A name that another thread gave it is in no record until the thread itself sends one. */
    if (reading->wants_name && read_task_file(reading, "comm", text, WIRE_NAME_SIZE + 2)) {
        text[strlen(text) - (*text != '\0')] = '\0';
        reading->name = catalog_add_text(reading->process->catalog, text);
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

static void emit_loss(struct roster *roster, struct traced_row *row, int64_t time, int64_t count)
{
    roster_emit(roster, row,
                (struct trace_event){.kind = TRACE_EVENT_LOST, .time = time, .value = count});
    struct traced_row *fiber = roster_row(roster, row->running);
    if (fiber != NULL)
        roster_emit(roster, fiber, (struct trace_event){.kind = TRACE_EVENT_LOST, .time = time});
}

void roster_note_loss(struct roster *roster, struct traced_row *row, int64_t time)
{
    struct traced_process *owner = row->owner;
    struct wire_slot slot;
    bool has_slot = read_slot(row, &slot);
    uint64_t process_lost = roster_lost_records(owner->process);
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
    emit_loss(roster, row, time, (int64_t)lost);
}

void roster_end_unseen(struct roster *roster, struct traced_row *row, int64_t time)
{
    emit_loss(roster, row, time, 1);
    roster_end(roster, row, time);
}

static void emit_reading(struct roster *roster, struct traced_row *row, int64_t time,
                         struct traced_wait wait)
{
    roster_emit(roster, row,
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
    row->readings++;
}

void roster_report_clocks(struct roster *roster, struct traced_row *row, int64_t time, bool ends)
{
    struct wire_slot slot;
    struct traced_wait wait = {0};
    if (!ends && row->slot == NO_SLOT)
        roster_scan_slots(roster, row->owner, false);
    if (!ends && read_slot(row, &slot))
        wait = wait_in(row->owner->process, &slot, time);
    row->is_still = false;
    emit_reading(roster, row, time, wait);
}

static void read_fiber(struct roster *roster, struct traced_row *row, int64_t time)
{
    struct traced_wait wait = row->fiber.wait;
    if (wait.since == 0 || (row->seen.since == wait.since && row->seen.reason == wait.reason))
        return;
    emit_reading(roster, row, time, wait);
}

void roster_report_parked(struct roster *roster, struct traced_row *row, struct traced_wait wait)
{
    struct wire_slot slot;
    if (!read_slot(row, &slot) || slot.sequence != row->parked.sequence ||
        row->seen.since != wait.since)
        return;
    row->parked.stack = wait.stack;
    emit_reading(roster, row, row->last_read, wait);
}

/* A thread whose slot shows it running for this long has lost the record of its start. */
static void check_start(struct roster *roster, struct traced_row *row)
{
    struct wire_slot slot;
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    if (!read_slot(row, &slot) || slot.tid == 0)
        return;
    if (row->seen_started == 0)
        row->seen_started = now;
    if (now - row->seen_started < OVERDUE_NS)
        return;
    roster_identify(row, slot.tid, 0);
    emit_loss(roster, row, now, 1);
    roster_start(roster, row, now);
    roster_name(roster, row, row->owner->process->name, now);
}

bool roster_plan_reading(struct roster *roster, struct traced_row *row, struct thread_reading *reading)
{
    struct wire_slot slot;
    if (row->is_fiber) {
        read_fiber(roster, row, clock_ns(CLOCK_MONOTONIC));
        return false;
    }
    if (!row->has_started)
        check_start(roster, row);
    if (row->tid == 0 || !row->has_started ||
        (row->is_still && read_slot(row, &slot) && slot.reason != WIRE_NOT_WAITING &&
         slot.wait_start_ns == row->seen.since))
        return false;
    bool wants_name = row->readings <= EARLY_READINGS || roster->store->now_ns - row->name_read >= NS_PER_S;
    *reading = (struct thread_reading){process_hold(row->owner->process), row->number, row->tid, row->serial,
                                       row->slot, .wants_name = wants_name};
    return true;
}

void roster_record_reading(struct roster *roster, struct traced_row *row,
                           const struct thread_reading *reading)
{
    int64_t time = reading->time;
    process_release(reading->process);
    /* The thread may have reported later clocks of its own meanwhile. */
    if (row == NULL || row->last_read > time)
        return;
    int64_t cpu_before = MAX(row->clocks.cpu, 0);
    row->clocks.cpu = reading->cpu;
    row->clocks.delay = reading->delay;
    struct traced_wait wait = {0};
    if (reading->has_slot) {
        wait = wait_in(row->owner->process, &reading->slot, time);
        row->parked.sequence = reading->slot.sequence;
    }
    /* A thread that has just ended says its last in a record. */
    if (row->clocks.cpu < 0 && wait.reason == TRACE_BUSY && row->seen.reason == TRACE_BUSY)
        return;
    roster_note_loss(roster, row, time);
    bool is_same = row->readings > 0 && wait.since == row->seen.since;
    bool is_stalled = is_same && row->clocks.cpu == cpu_before;
    row->is_still = wait.reason != TRACE_BUSY && is_stalled;
    if (!is_stalled)
        row->parked.stack = TRACE_NO_STACK;
    if (wait.stack == TRACE_NO_STACK)
        wait.stack = row->parked.stack;
    row->parked.is_wanted = wait.stack == TRACE_NO_STACK &&
                            (wait.reason != TRACE_BUSY ? time - wait.since > LONG_WAIT_NS
                                                       : row->clocks.cpu - cpu_before <
                                                             (time - row->last_read) / 20 * 19);
    row->has_signed_off = false;
    row->name_read = reading->wants_name ? time : row->name_read;
    if (reading->name != 0 && reading->name != row->name)
        roster_name(roster, row, reading->name, time);
    emit_reading(roster, row, time, wait);
}

void roster_read_last(struct roster *roster, struct traced_row *row, int64_t time)
{
    struct wire_slot slot;
    if (row->is_fiber) {
        read_fiber(roster, row, time);
        return;
    }
    roster_note_loss(roster, row, time);
    if (!row->has_started || !read_slot(row, &slot))
        return;
    struct traced_wait wait = wait_in(row->owner->process, &slot, time);
    row->clocks.cpu = row->clocks.delay = -1;
    if (wait.reason != row->seen.reason || wait.since != row->seen.since)
        emit_reading(roster, row, time, wait);
}

static void adopt_fiber(struct roster *roster, struct traced_row *fiber,
                        const struct wire_slot *slot, int64_t now)
{
    roster_name_fiber(roster, fiber, slot->name, now);
    if (slot->tid != 0) {
        struct traced_row *thread = roster_thread(roster, fiber->owner, slot->tid);
        if (thread != NULL)
            thread->running = fiber->number;
        return;
    }
    enum trace_reason reason = reason_from_wire(slot->reason);
    fiber->fiber.wait =
        (struct traced_wait){reason != TRACE_BUSY ? reason : TRACE_WAIT_YIELD, now,
                             process_stack(fiber->owner->process, slot->wait_stack)};
}

static struct traced_row *adopt_slot(struct roster *roster, struct traced_process *owner,
                                     const struct wire_slot *slot, int64_t now)
{
    bool is_fiber = slot->kind == WIRE_SLOT_FIBER;
    if (!is_fiber && slot->tid == 0)
        return NULL;
    const struct traced_row *creator = roster_find(roster, &owner->by_tid, slot->creator_tid);
    struct traced_row *row =
        roster_add(roster, owner,
                   (struct row_birth){.time = now,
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
        adopt_fiber(roster, row, slot, now);
    return row;
}

void roster_recall_creation(const struct roster *roster, const struct traced_process *owner,
                            struct row_birth *birth)
{
    const struct wire_segment *segment = &owner->process->agent.segment;
    struct wire_slot slot;
    for (uint32_t i = process_slot_count(owner->process); i-- > 0;) {
        if (segment->slots[i].serial != birth->serial ||
            !process_read_slot(owner->process, i, &slot) ||
            slot.serial != birth->serial || slot.created_ns < roster->since ||
            slot.created_ns > birth->time)
            continue;
        const struct traced_row *creator = roster_find(roster, &owner->by_tid, slot.creator_tid);
        birth->time = slot.created_ns;
        birth->stack = process_stack(owner->process, slot.creator_stack);
        birth->creator = creator ? creator->thread : 0;
        return;
    }
}

void roster_scan_slots(struct roster *roster, struct traced_process *owner, bool adopt)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    owner->lost_before = roster_lost_records(owner->process);
    for (uint32_t i = 0, used = process_slot_count(owner->process); i < used; i++) {
        struct wire_slot slot;
        if (!process_read_slot(owner->process, i, &slot) ||
            slot.serial == 0 || (slot.kind != WIRE_SLOT_THREAD && slot.kind != WIRE_SLOT_FIBER))
            continue;
        struct traced_row *row = roster_find(roster, &owner->by_serial, slot.serial);
        if (row == NULL && owner->process->ending == PROCESS_RUNNING &&
            (adopt || slot.created_ns < now - OVERDUE_NS))
            row = adopt_slot(roster, owner, &slot, now);
        if (row == NULL || row->has_ended)
            continue;
        row->slot = i;
        const struct traced_row *fiber = roster_find(roster, &owner->by_serial, slot.fiber);
        if (adopt && fiber != NULL)
            row->running = fiber->number;
    }
}

bool roster_has_vanished(struct traced_row *row)
{
    const struct wire_slot *slot =
        row->slot == NO_SLOT ? NULL : &row->owner->process->agent.segment.slots[row->slot];
    bool is_gone = slot != NULL && (slot->kind == WIRE_SLOT_FREE || slot->serial != row->serial);
    row->misses = is_gone ? row->misses + 1 : 0;
    return row->misses > 2;
}
