/* Gives each fiber a row like a thread's: it is busy while a thread runs it, and else waits. */
#include <string.h>

#include "collector/sources/tracing/roster.h"

struct traced_row *roster_fiber(struct roster *roster, struct traced_process *owner,
                                uint32_t serial, int64_t time)
{
    if (serial == 0)
        return NULL;
    struct traced_row *row = roster_find(roster, &owner->by_serial, serial);
    if (row == NULL)
        row = roster_add(roster, owner,
                         (struct row_birth){.time = time, .serial = serial, .is_fiber = true});
    return row != NULL && row->is_fiber && !row->has_ended ? row : NULL;
}

void roster_name_fiber(struct roster *roster, struct traced_row *fiber,
                       const char name[WIRE_NAME_SIZE], int64_t time)
{
    char text[WIRE_NAME_SIZE + 1] = {0};
    memcpy(text, name, WIRE_NAME_SIZE);
    roster_name(roster, fiber, catalog_add_text(fiber->owner->process->catalog, text), time);
}

static uint32_t actor_of(struct roster *roster, const struct traced_row *thread,
                         const struct wire_origin *origin)
{
    const struct traced_row *fiber =
        roster_fiber(roster, thread->owner, origin->fiber, origin->time_ns);
    return fiber ? fiber->thread : thread->thread;
}

static void create(struct roster *roster, const struct traced_row *thread,
                   const struct wire_fiber *record)
{
    struct traced_process *owner = thread->owner;
    if (record->serial == 0 || map_find(&owner->by_serial, record->serial) != NULL)
        return;
    struct row_birth birth = {.time = record->origin.time_ns,
                              .serial = record->serial,
                              .routine = process_stack(owner->process, record->routine),
                              .stack = process_stack(owner->process, record->origin.stack),
                              .creator = actor_of(roster, thread, &record->origin),
                              .is_fiber = true,
                              .is_fresh = true};
    struct traced_row *fiber = roster_add(roster, owner, birth);
    if (fiber != NULL)
        roster_name_fiber(roster, fiber, record->name, birth.time);
}

/* Ends the fiber's wait, if it has left its thread for one. */
static void resume(struct roster *roster, struct traced_row *fiber, int64_t time)
{
    roster_start(roster, fiber, time);
    if (fiber->fiber.wait.since != 0)
        roster_emit(roster, fiber,
                    (struct trace_event){.kind = TRACE_EVENT_WAIT,
                                         .time = time,
                                         .since = fiber->fiber.wait.since,
                                         .reason = fiber->fiber.wait.reason,
                                         .stack = fiber->fiber.wait.stack,
                                         .other = fiber->fiber.waker,
                                         .woken = fiber->fiber.woken});
    memset(&fiber->fiber, 0, sizeof fiber->fiber);
}

static void switch_to(struct roster *roster, struct traced_row *thread, struct traced_row *next,
                      const struct wire_origin *origin)
{
    struct traced_row *previous = roster_row(roster, thread->running);
    if (previous != NULL && previous != next && !previous->has_ended) {
        struct traced_wait *wait = &previous->fiber.wait;
        if (wait->reason == TRACE_BUSY)
            *wait = (struct traced_wait){TRACE_WAIT_YIELD, 0,
                                         process_stack(thread->owner->process, origin->stack)};
        wait->since = origin->time_ns;
    }
    thread->running = next ? next->number : 0;
    if (next != NULL)
        resume(roster, next, origin->time_ns);
}

void roster_take_fiber(struct roster *roster, struct traced_row *thread,
                       const struct wire_fiber *record)
{
    const struct wire_origin *origin = &record->origin;
    if (record->kind == WIRE_FIBER_CREATE) {
        create(roster, thread, record);
        return;
    }
    struct traced_row *fiber = roster_fiber(roster, thread->owner, record->serial, origin->time_ns);
    if (record->kind == WIRE_FIBER_SWITCH)
        switch_to(roster, thread, fiber, origin);
    if (fiber == NULL)
        return;
    struct traced_wait *wait = &fiber->fiber.wait;
    if (record->kind == WIRE_FIBER_WAIT && fiber->has_started) {
        bool has_left = wait->since != 0; /* Its scheduler speaks for it. */
        if (has_left)
            resume(roster, fiber, origin->time_ns);
        enum trace_reason reason = reason_from_wire(record->reason);
        *wait = (struct traced_wait){reason != TRACE_BUSY ? reason : TRACE_WAIT_PARK,
                                     has_left ? origin->time_ns : 0,
                                     process_stack(thread->owner->process, origin->stack)};
        fiber->fiber.waker = 0;
    } else if (record->kind == WIRE_FIBER_WAKE && fiber->fiber.waker == 0 &&
               wait->reason != TRACE_BUSY && wait->reason != TRACE_WAIT_YIELD) {
        fiber->fiber.waker = actor_of(roster, thread, origin);
        fiber->fiber.woken = origin->time_ns;
    } else if (record->kind == WIRE_FIBER_END) {
        if (fiber->has_started)
            resume(roster, fiber, origin->time_ns);
        roster_end(roster, fiber, origin->time_ns);
    }
}
