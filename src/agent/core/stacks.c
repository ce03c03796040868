/* Signal-safe. */
#include "agent/core/stacks.h"

#include <string.h>

#include "agent/core/define_object.h"
#include "agent/core/generated_code.h"
#include "agent/core/patches.h"
#include "agent/core/python_frames.h"
#include "agent/core/thread_scratch.h"
#include "agent/os/hash.h"

enum {
    SENT_COUNT = 8192,
    WALK_ROOM = 6144, /* Twice what naming generated code takes, which is the most. */
};

_Static_assert(sizeof(struct stack_capture) + WALK_ROOM <= STACK_INTERRUPTED_SIZE, "it must fit");

/* The ids that were sent lately, each mixed with the recording it was sent to. */
static _Atomic uint64_t sent[SENT_COUNT];

struct raw_stack {
    const uint64_t *frames;
    uint32_t count, flags;
    uint64_t parent, salt;
    uint64_t moment; /* With another, the same stack is sent again. */
};

static uint64_t hash_stack(const struct raw_stack *stack)
{
    /* Two chains, so that the multiplications overlap. */
    uint64_t even = stack->parent + stack->flags + 1, odd = stack->count + stack->salt;
    uint32_t i = 0;
    for (; i + 1 < stack->count; i += 2) {
        even = hash64(even ^ stack->frames[i]);
        odd = hash64(odd ^ stack->frames[i + 1]);
    }
    if (i < stack->count)
        even = hash64(even ^ stack->frames[i]);
    uint64_t hash = hash64(hash64(even) + odd * 3);
    return hash != 0 ? hash : 1;
}

static SAMPLE_PATH uint64_t send_once(struct recording *recording, const struct raw_stack *stack,
                                      enum priority priority)
{
    uint64_t id = hash_stack(stack);
    uint32_t asked =
        atomic_load_explicit(&recording->segment.header->stack_epoch, memory_order_relaxed);
    uint64_t tag = id ^ stack->moment << 8 ^ ((uint64_t)asked << 32 | recording->epoch);
    _Atomic uint64_t *place = &sent[(id >> 32) % SENT_COUNT];
    /* Pairs with the store below, so a record that uses the id follows its definition in the ring.
     */
    if (atomic_load_explicit(place, memory_order_acquire) == tag)
        return id;

    size_t size = sizeof(struct wire_stack) + stack->count * sizeof(uint64_t);
    struct wire_stack *record = record_claim(recording, size, priority);
    if (record == NULL)
        return 0;
    *record = (struct wire_stack){
        .id = id, .parent = stack->parent, .flags = stack->flags, .frame_count = stack->count};
    memcpy(record->frames, stack->frames, stack->count * sizeof(uint64_t));
    record_commit(recording, record, size, WIRE_STACK, this_thread.tid);
    atomic_store_explicit(place, tag, memory_order_release);
    return id;
}

static void on_object(void *argument, const struct object *object)
{
    struct stack_capture *capture = argument;
    capture->lost_object |= !define_object(capture->recording, object, capture->priority);
}

static void ask_for_tables(void *argument, const struct object *object)
{
    struct stack_capture *capture = argument;
    request_unwind_tables(capture->recording, object, capture->priority);
}

/* Calls it here if there is room, else on the scratch area's stack, else not at all. */
static ALWAYS_INLINE void call_with_room(void (*function)(void *), void *argument, size_t room)
{
    uintptr_t sp = (uintptr_t)__builtin_frame_address(0);
    if (LIKELY(stack_has_room(sp, room))) {
        function(argument);
    } else if (this_thread.scratch != NULL && !span_holds(scratch_span(), sp, 0)) {
        /* No handler may find the thread on a stack that the host has never heard of. */
        uint64_t mask = kernel_mask(SIG_SETMASK, UINT64_MAX);
        arch_call_on_stack(function, argument, (void *)scratch_span().end);
        kernel_mask(SIG_SETMASK, mask);
    }
}

static NOINLINE void walk_with_python(struct stack_capture *capture)
{
    call_with_room(python_unwind_stack, capture, PYTHON_FRAMES_ROOM);
}

static bool has_python(void)
{
    return UNLIKELY(atomic_load_explicit(&python_count, memory_order_relaxed) != 0);
}

static void walk_and_send(struct stack_capture *capture, uint64_t parent)
{
    struct local_unwind *unwind = &capture->unwind;
    unwind->epoch = capture->recording->epoch;
    unwind->on_object = on_object;
    unwind->on_missing_rules = ask_for_tables;
    unwind->argument = capture;
    capture->lost_object = false;
    generated_prepare(&capture->generated, &generated_code_host, &unwind->walk);
    bool had_python = has_python();
    capture->is_walked = false;
    if (had_python)
        walk_with_python(capture);
    if (!capture->is_walked)
        local_unwind_stack(unwind, &capture->registers, NULL);
    if (!had_python && has_python()) /* That walk has found it. */
        walk_with_python(capture);

    struct raw_stack stack = {.frames = unwind->walk.frames,
                              .count = unwind->walk.count,
                              .flags = unwind->walk.is_truncated ? WIRE_STACK_TRUNCATED : 0,
                              .parent = parent,
                              .salt = unwind->salt};
    if (UNLIKELY(capture->generated.has_addresses))
        stack.moment = generated_code_moment(capture);
    capture->id =
        capture->lost_object ? 0 : send_once(capture->recording, &stack, capture->priority);
}

/* The caller has set the recording, the priority and the registers. */
static SAMPLE_PATH void capture_stack(void *argument)
{
    struct stack_capture *capture = argument;
    struct unwind *walk = &capture->unwind.walk;
    walk->stacks[UNWIND_THREAD_STACK] = this_thread.stack;
    walk->stacks[UNWIND_FIBER_STACK] = this_thread.fiber_stack;
    walk->stacks[UNWIND_SIGNAL_STACK] = scratch_span();
    walk->starts_in_agent = this_thread.is_unwinding;
    walk_and_send(capture, this_thread.parent_stack);
}

/* From `context`, or if that is NULL, from here. */
static SAMPLE_PATH NOINLINE uint64_t capture_in_place(struct recording *recording,
                                                      enum priority priority,
                                                      const ucontext_t *context)
{
    struct stack_capture capture;
    capture.recording = recording;
    capture.priority = priority;
    capture.moment = STACK_AT_SIGNAL;
    capture.thread = 0;
    if (context != NULL)
        arch_from_context(context, &capture.registers);
    else
        arch_capture(&capture.registers);
    capture.registers.value[ARCH_PC] = patches_origin(capture.registers.value[ARCH_PC]);
    capture_stack(&capture);
    return capture.id;
}

SAMPLE_PATH bool stack_has_room(uintptr_t sp, size_t size)
{
    if (span_holds(this_thread.fiber_stack, sp, 0))
        return sp - this_thread.fiber_stack.start >= size;
    return span_holds(this_thread.stack, sp - size, size) ||
           span_holds(scratch_span(), sp - size - arch_page_size(), size + arch_page_size());
}

HOT NOINLINE uint64_t stack_here(struct recording *recording, enum priority priority)
{
    /* A thread that has ended, or a host's handler that interrupted a walk. A walk that had this
     * very frame is over: its handler left by setcontext or an exception. */
    uintptr_t sp = (uintptr_t)__builtin_frame_address(0);
    if (UNLIKELY(this_thread.scratch == NULL ||
                 (this_thread.is_unwinding && this_thread.unwinding_sp != sp)))
        return stack_has_room(sp, STACK_INTERRUPTED_SIZE)
                   ? capture_in_place(recording, priority, NULL)
                   : 0;

    this_thread.is_unwinding = true;
    signal_fence();
    this_thread.unwinding_sp = sp;
    signal_fence();
    struct stack_capture *capture = &this_thread.scratch->capture;
    /* Apart, so that allocations from many places do not push out a loop's one wait. */
    struct stack_cache *cache = priority == PRIORITY_WAITS ? &this_thread.scratch->wait_stacks
                                                           : &this_thread.scratch->heap_stacks;
    uint64_t id = stack_cache_find(cache, recording, sp);
    if (id == 0) {
        capture->recording = recording;
        capture->priority = priority;
        capture->moment = STACK_AT_CALL;
        capture->thread = 0;
        capture->id = 0;
        arch_capture(&capture->registers);
        call_with_room(capture_stack, capture, WALK_ROOM);
        id = capture->id;
        if (id != 0)
            stack_cache_add(cache, recording, sp, &capture->unwind.walk, id);
    }
    signal_fence();
    this_thread.is_unwinding = false;
    return id;
}

void stack_note_jump(uintptr_t target_sp)
{
    /* A jump inside the handler, or to another fiber, leaves a walk that may yet go on. The
     * differences wrap, since the handler's stack may lie above the walk's. */
    uintptr_t here = (uintptr_t)__builtin_frame_address(0), walk = this_thread.unwinding_sp;
    if (walk - here <= target_sp - here &&
        span_holds(this_thread.stack, walk, 0) == span_holds(this_thread.stack, target_sp, 0))
        this_thread.is_unwinding = false;
}

SAMPLE_PATH uint64_t stack_interrupted(struct recording *recording, const ucontext_t *context)
{
    return capture_in_place(recording, PRIORITY_VITAL, context);
}

uint64_t stack_from_registers(struct recording *recording, const struct registers *registers,
                              uintptr_t thread)
{
    struct stack_capture capture = {.recording = recording,
                                    .priority = PRIORITY_VITAL,
                                    .moment = STACK_AT_CRASH,
                                    .thread = thread,
                                    .registers = *registers};
    walk_and_send(&capture, 0);
    return capture.id;
}

uint64_t stack_of_function(struct recording *recording, uintptr_t address)
{
    struct object object;
    uint64_t frame = WIRE_FRAME(0, address);
    struct raw_stack stack = {.frames = &frame, .count = 1};
    if (address == 0)
        return 0;
    if (object_find(address, &object)) {
        if (!define_object(recording, &object, PRIORITY_VITAL))
            return 0;
        frame = WIRE_FRAME(object.index, address - object.bias);
        stack.salt = object_salt(&object);
    }
    return send_once(recording, &stack, PRIORITY_VITAL);
}

struct object_query {
    struct recording *recording;
    uintptr_t address;
};

static void define_object_at(void *argument)
{
    const struct object_query *object_query = argument;
    struct object object;
    if (object_find(object_query->address, &object))
        define_object(object_query->recording, &object, PRIORITY_VITAL);
}

void stack_define_object_at(struct recording *recording, uintptr_t address)
{
    call_with_room(define_object_at, &(struct object_query){recording, address}, WALK_ROOM);
}
