/* Traces each fiber as a thread: it is busy while a thread runs it, and else waits. */
#include <string.h>

#include "collector/sources/tracing/traced_threads.h"

struct traced_thread *traced_fiber(struct traced_threads *traced, struct traced_process *owner,
                                   uint32_t serial, int64_t time)
{
    if (serial == 0)
        return NULL;
    struct traced_thread *thread = traced_find(traced, &owner->by_serial, serial);
    if (thread == NULL)
        thread = traced_add(
            traced, owner, (struct thread_birth){.time = time, .serial = serial, .is_fiber = true});
    return thread != NULL && thread->is_fiber && !thread->has_ended ? thread : NULL;
}

void traced_name_fiber(struct traced_threads *traced, struct traced_thread *fiber,
                       const char name[WIRE_NAME_SIZE], int64_t time)
{
    char text[WIRE_NAME_SIZE + 1] = {0};
    memcpy(text, name, WIRE_NAME_SIZE);
    traced_name(traced, fiber, dictionary_add_text(fiber->owner->process->dictionary, text), time);
}

static uint32_t actor_of(struct traced_threads *traced, const struct traced_thread *thread,
                         const struct wire_origin *origin)
{
    const struct traced_thread *fiber =
        traced_fiber(traced, thread->owner, origin->fiber, origin->time_ns);
    return fiber ? fiber->id : thread->id;
}

static void create(struct traced_threads *traced, const struct traced_thread *thread,
                   const struct wire_fiber *record)
{
    struct traced_process *owner = thread->owner;
    if (record->serial == 0 || map_find(&owner->by_serial, record->serial) != NULL)
        return;
    struct thread_birth birth = {.time = record->origin.time_ns,
                                 .serial = record->serial,
                                 .routine = process_stack(owner->process, record->routine),
                                 .stack = process_stack(owner->process, record->origin.stack),
                                 .creator = actor_of(traced, thread, &record->origin),
                                 .is_fiber = true,
                                 .is_fresh = true};
    struct traced_thread *fiber = traced_add(traced, owner, birth);
    if (fiber != NULL)
        traced_name_fiber(traced, fiber, record->name, birth.time);
}

/* Ends the fiber's wait, if it has left its thread for one. */
static void resume(struct traced_threads *traced, struct traced_thread *fiber, int64_t time)
{
    traced_start(traced, fiber, time);
    if (fiber->fiber.wait.since != 0)
        traced_emit(traced, fiber,
                    (struct trace_event){.kind = TRACE_EVENT_WAIT,
                                         .time = time,
                                         .since = fiber->fiber.wait.since,
                                         .reason = fiber->fiber.wait.reason,
                                         .stack = fiber->fiber.wait.stack,
                                         .other = fiber->fiber.waker,
                                         .woken = fiber->fiber.woken});
    memset(&fiber->fiber, 0, sizeof fiber->fiber);
}

static void switch_to(struct traced_threads *traced, struct traced_thread *thread,
                      struct traced_thread *next, const struct wire_origin *origin)
{
    struct traced_thread *previous = map_pointer(&traced->by_number, thread->running);
    if (previous != NULL && previous != next && !previous->has_ended) {
        struct traced_wait *wait = &previous->fiber.wait;
        if (wait->reason == TRACE_BUSY)
            *wait = (struct traced_wait){TRACE_WAIT_YIELD, 0,
                                         process_stack(thread->owner->process, origin->stack)};
        wait->since = origin->time_ns;
    }
    thread->running = next ? next->number : 0;
    if (next != NULL)
        resume(traced, next, origin->time_ns);
}

void traced_take_fiber(struct traced_threads *traced, struct traced_thread *thread,
                       const struct wire_fiber *record)
{
    const struct wire_origin *origin = &record->origin;
    if (record->kind == WIRE_FIBER_CREATE) {
        create(traced, thread, record);
        return;
    }
    struct traced_thread *fiber =
        traced_fiber(traced, thread->owner, record->serial, origin->time_ns);
    if (record->kind == WIRE_FIBER_SWITCH)
        switch_to(traced, thread, fiber, origin);
    if (fiber == NULL)
        return;
    struct traced_wait *wait = &fiber->fiber.wait;
    if (record->kind == WIRE_FIBER_WAIT && fiber->has_started) {
        bool has_left = wait->since != 0; /* Its scheduler speaks for it. */
        if (has_left)
            resume(traced, fiber, origin->time_ns);
        enum trace_reason reason = reason_from_wire(record->reason);
        *wait = (struct traced_wait){reason != TRACE_BUSY ? reason : TRACE_WAIT_PARK,
                                     has_left ? origin->time_ns : 0,
                                     process_stack(thread->owner->process, origin->stack)};
        fiber->fiber.waker = 0;
    } else if (record->kind == WIRE_FIBER_WAKE && fiber->fiber.waker == 0 &&
               wait->reason != TRACE_BUSY && wait->reason != TRACE_WAIT_YIELD) {
        fiber->fiber.waker = actor_of(traced, thread, origin);
        fiber->fiber.woken = origin->time_ns;
    } else if (record->kind == WIRE_FIBER_END) {
        if (fiber->has_started)
            resume(traced, fiber, origin->time_ns);
        traced_end(traced, fiber, origin->time_ns);
    }
}
