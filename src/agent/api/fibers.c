/* Fibers. Each has a slot, as a thread does, which shows where it last left a thread; a switch
 * costs a record only while tracing. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "agent/api/public.h"
#include "agent/core/labels.h"
#include "agent/core/slots.h"
#include "agent/core/stacks.h"
#include "agent/core/thread.h"
#include "agent/core/tracing.h"
#include "agent/os/kernel_clock.h"
#include "agent/os/real_function.h"
#include "agent/os/text.h"

struct sonde_fiber {
    uint32_t serial;
    uint32_t epoch; /* Of the recording that `slot` and `parked_stack` belong to. */
    struct wire_slot *slot;
    uint64_t parked_stack;
    struct labels labels;
    struct span stack;
    uintptr_t routine;
    int64_t created_ns;
    char name[WIRE_NAME_SIZE];
};

/* What sonde_fiber_work_begin displaced. */
static __thread struct {
    bool is_working;
    struct labels labels;
} helper;

/* Its slot in this recording, open for writing. */
static struct wire_slot *open_slot(struct recording *recording, struct sonde_fiber *fiber)
{
    if (fiber->epoch == recording->epoch) {
        slot_open(fiber->slot);
        return fiber->slot;
    }
    struct wire_slot *slot = slot_take(recording, WIRE_SLOT_FIBER, fiber->serial);
    slot->created_ns = fiber->created_ns;
    slot->routine = stack_of_function(recording, fiber->routine);
    slot->labels = labels_define(recording, fiber->labels.set);
    memcpy(slot->name, fiber->name, sizeof slot->name);
    fiber->slot = slot;
    fiber->parked_stack = 0;
    fiber->epoch = recording->epoch;
    return slot;
}

static void trace(struct recording *recording, enum wire_fiber_kind kind,
                  const struct sonde_fiber *fiber, uint64_t stack, enum wire_reason reason)
{
    if (!recording_traces(recording))
        return;
    struct wire_fiber record = {
        .origin = thread_origin(recording, kernel_now(), stack), .kind = kind, .reason = reason};
    if (fiber != NULL) {
        record.serial = fiber->serial;
        record.routine = fiber->slot->routine;
        memcpy(record.name, fiber->name, sizeof record.name);
    }
    tracing_send(recording, WIRE_FIBER, &record, sizeof record);
}

struct sonde_fiber *sonde_fiber_create(const char *name, void (*start)(void), const void *stack,
                                       size_t stack_size)
{
    /* The program asked for this, so its allocator may be used. The block is not sampled. */
    int saved_errno = errno;
    struct sonde_fiber *fiber = REAL(calloc)(1, sizeof *fiber);
    errno = saved_errno;
    if (fiber == NULL)
        return NULL;
    *fiber = (struct sonde_fiber){
        .serial = slots_next_serial(),
        .labels = this_thread.labels,
        .stack = {(uintptr_t)stack, stack != NULL ? (uintptr_t)stack + stack_size : 0},
        .routine = (uintptr_t)start,
        .created_ns = kernel_now()};
    if (name != NULL)
        memcpy(fiber->name, name, text_cut_length(name, sizeof fiber->name - 1));

    struct recording *recording = thread_recording();
    if (recording != NULL) {
        uint64_t here = stack_here(recording, PRIORITY_WAITS);
        struct wire_slot *slot = open_slot(recording, fiber);
        slot->creator_stack = here;
        slot->creator_tid = this_thread.tid;
        slot_close(slot);
        trace(recording, WIRE_FIBER_CREATE, fiber, here, WIRE_NOT_WAITING);
    }
    return fiber;
}

/* Makes `fiber`, or NULL, the one that this thread runs. */
static void take_up(struct recording *recording, struct sonde_fiber *fiber)
{
    if (this_thread.fiber != NULL)
        this_thread.fiber->labels = this_thread.labels;
    else
        this_thread.own_labels = this_thread.labels;
    /* Emptied first: a sample must never see the start of one stack with the end of another. */
    this_thread.fiber_stack.end = 0;
    signal_fence();
    this_thread.fiber_stack.start = fiber != NULL ? fiber->stack.start : 0;
    signal_fence();
    this_thread.fiber_stack.end = fiber != NULL ? fiber->stack.end : 0;
    this_thread.fiber = fiber;
    this_thread.fiber_serial = fiber != NULL ? fiber->serial : 0;
    thread_set_labels(fiber != NULL ? fiber->labels : this_thread.own_labels);
    if (recording != NULL)
        this_thread.slot->fiber = this_thread.fiber_serial;
}

static void park(struct recording *recording, struct sonde_fiber *fiber)
{
    struct wire_slot *slot = open_slot(recording, fiber);
    /* A wait has taken the stack already, and a scheduler that calls from its own has not one. */
    if (slot->reason == WIRE_NOT_WAITING &&
        span_holds(fiber->stack, (uintptr_t)__builtin_frame_address(0), 0))
        slot->wait_stack = fiber->parked_stack = stack_here(recording, PRIORITY_WAITS);
    slot->labels = labels_define(recording, this_thread.labels.set);
    slot->tid = 0;
    slot_close(slot);
}

void sonde_fiber_switch(struct sonde_fiber *fiber)
{
    struct recording *recording = thread_recording();
    if (fiber == this_thread.fiber)
        return;
    if (recording != NULL && this_thread.fiber != NULL)
        park(recording, this_thread.fiber);
    if (recording != NULL && fiber != NULL) {
        struct wire_slot *slot = open_slot(recording, fiber);
        slot->tid = this_thread.tid;
        slot->reason = WIRE_NOT_WAITING;
        slot_close(slot);
    }
    if (recording != NULL)
        trace(recording, WIRE_FIBER_SWITCH, fiber, 0, WIRE_NOT_WAITING);
    take_up(recording, fiber);
}

void sonde_fiber_wait(enum sonde_wait reason)
{
    struct recording *recording = thread_recording();
    struct sonde_fiber *fiber = this_thread.fiber;
    if (recording == NULL || fiber == NULL)
        return;
    enum wire_reason on = WIRE_ON_COND;
    if (reason == SONDE_WAIT_IO || reason == SONDE_WAIT_SLEEP)
        on = reason == SONDE_WAIT_IO ? WIRE_ON_IO : WIRE_ON_SLEEP;

    uint64_t here = stack_here(recording, PRIORITY_WAITS);
    struct wire_slot *slot = open_slot(recording, fiber);
    slot->reason = (uint8_t)on;
    slot->wait_start_ns = kernel_now();
    slot->wait_stack = fiber->parked_stack = here;
    slot_close(slot);
    trace(recording, WIRE_FIBER_WAIT, fiber, here, on);
}

void sonde_fiber_wake(struct sonde_fiber *fiber)
{
    struct recording *recording = thread_recording();
    if (recording == NULL || fiber == NULL)
        return;
    struct wire_slot *slot = open_slot(recording, fiber);
    slot->reason = WIRE_NOT_WAITING;
    slot_close(slot);
    trace(recording, WIRE_FIBER_WAKE, fiber, 0, WIRE_NOT_WAITING);
}

void sonde_fiber_end(struct sonde_fiber *fiber)
{
    struct recording *recording = thread_recording();
    if (fiber == NULL)
        return;
    if (recording != NULL && fiber->epoch == recording->epoch) {
        trace(recording, WIRE_FIBER_END, fiber, 0, WIRE_NOT_WAITING);
        slot_give_back(recording, fiber->slot);
    }
    if (fiber == this_thread.fiber)
        take_up(recording, NULL);
    REAL(free)(fiber);
}

void sonde_fiber_work_begin(const struct sonde_fiber *fiber)
{
    struct recording *recording = thread_recording();
    if (fiber == NULL || helper.is_working)
        return;
    helper.is_working = true;
    helper.labels = this_thread.labels;
    this_thread.parent_stack =
        recording != NULL && fiber->epoch == recording->epoch ? fiber->parked_stack : 0;
    this_thread.fiber_serial = fiber->serial;
    thread_set_labels(fiber->labels);
}

void sonde_fiber_work_end(void)
{
    if (!helper.is_working)
        return;
    helper.is_working = false;
    this_thread.parent_stack = 0;
    this_thread.fiber_serial = this_thread.fiber != NULL ? this_thread.fiber->serial : 0;
    thread_set_labels(helper.labels);
}
