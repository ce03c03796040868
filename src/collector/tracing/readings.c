/* Looks at threads from outside: their slots, and what the kernel has counted for them. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/proc.h"
#include "collector/intake/clocks.h"
#include "collector/intake/feed.h"
#include "collector/tracing/roster.h"

enum { READ_TRIES = 3, EARLY_READINGS = 2 };
#define OVERDUE_NS (200 * NS_PER_MS)
#define SLOW_READ_NS NS_PER_MS
#define LONG_WAIT_NS (10 * NS_PER_MS)

static bool read_task_file(const struct traced_row *row, const char *name, char *text, size_t size)
{
    const struct process *process = row->owner->process;
    char path[96];
    if (process->pid == process->own_pid)
        snprintf(path, sizeof path, "task/%u/%s", row->tid, name);
    else /* Its thread ids are those of its own namespace, and so of its own /proc. */
        snprintf(path, sizeof path, "root/proc/%d/task/%u/%s", process->own_pid, row->tid, name);
    return proc_read_line(process->pid, path, text, size);
}

/* Returns when the clocks were read. On failure they are negative. */
static int64_t read_clocks(struct traced_row *row)
{
    char text[96];
    int64_t after = clock_ns(CLOCK_MONOTONIC);
    bool known = false;
    /* If we were preempted meanwhile, there is no telling what moment the figures are of. */
    for (int64_t before = 0, tries = 0; after - before > SLOW_READ_NS && tries < READ_TRIES;
         tries++) {
        before = after;
        known = read_task_file(row, "schedstat", text, sizeof text);
        after = clock_ns(CLOCK_MONOTONIC);
    }
    /* A kernel that keeps no such figures writes "0 0 0". */
    known = known && strcmp(text, "0 0 0\n") != 0;
    char *rest = text;
    row->clocks.cpu = known ? strtoll(text, &rest, 10) : -1;
    row->clocks.delay = known ? strtoll(rest, NULL, 10) : -1;
    return after;
}

/* A name that another thread gave it is in no record until the thread itself sends one. */
static void read_name(struct roster *roster, struct traced_row *row, int64_t time)
{
    char text[WIRE_NAME_SIZE + 2];
    if (row->readings > EARLY_READINGS && time - row->name_read < NS_PER_S)
        return;
    row->name_read = time;
    if (!read_task_file(row, "comm", text, sizeof text))
        return;
    text[strlen(text) - (*text != '\0')] = '\0';
    uint32_t name = catalog_add_text(row->owner->process->catalog, text);
    if (name != row->name)
        roster_name(roster, row, name, time);
}

static bool read_slot(const struct traced_row *row, struct wire_slot *slot)
{
    return row->slot != NO_SLOT &&
           clocks_read_slot(&row->owner->process->segment.slots[row->slot],
                            feed_of(row->owner->process)->clock_offset_ns, slot) &&
           slot->kind != WIRE_SLOT_FREE && slot->serial == row->serial;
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
    uint64_t process_lost = owner->process->segment.header->lost[WIRE_LOST_TRACE];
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

bool roster_read(struct roster *roster, struct traced_row *row)
{
    struct process *process = row->owner->process;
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
    int64_t cpu_before = MAX(row->clocks.cpu, 0);
    int64_t time = read_clocks(row);
    struct traced_wait wait = {0};
    if (read_slot(row, &slot)) {
        wait = wait_in(process, &slot, time);
        row->parked.sequence = slot.sequence;
    }
    /* A thread that has just ended says its last in a record. */
    if (row->clocks.cpu < 0 && wait.reason == TRACE_BUSY && row->seen.reason == TRACE_BUSY)
        return true;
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
    read_name(roster, row, time);
    emit_reading(roster, row, time, wait);
    return true;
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
    const struct wire_segment *segment = &owner->process->segment;
    struct wire_slot slot;
    for (uint32_t i = MIN(segment->header->slots_used, segment->slot_count); i-- > 0;) {
        if (segment->slots[i].serial != birth->serial ||
            !clocks_read_slot(&segment->slots[i], feed_of(owner->process)->clock_offset_ns,
                              &slot) ||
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
    const struct wire_segment *segment = &owner->process->segment;
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    uint32_t used = segment->header->slots_used;
    owner->lost_before = segment->header->lost[WIRE_LOST_TRACE];
    for (uint32_t i = 0; i < used && i < segment->slot_count; i++) {
        struct wire_slot slot;
        if (!clocks_read_slot(&segment->slots[i], feed_of(owner->process)->clock_offset_ns,
                              &slot) ||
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
        row->slot == NO_SLOT ? NULL : &row->owner->process->segment.slots[row->slot];
    bool is_gone = slot != NULL && (slot->kind == WIRE_SLOT_FREE || slot->serial != row->serial);
    row->misses = is_gone ? row->misses + 1 : 0;
    return row->misses > 2;
}
