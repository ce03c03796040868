#include "collector/output/describe.h"

#include <string.h>

#include "collector/output/wording.h"
#include "profile/runtime_frames.h"

static struct dictionary *dictionary_of(const struct thread_state *thread)
{
    return thread->process->dictionary;
}

bool describe_is_locking(const struct thread_state *thread)
{
    return reason_has_owner(thread->reason) || thread->reason == WIRE_ON_SPINLOCK ||
           thread->reason == WIRE_ON_CUSTOM ||
           (thread->reason == WIRE_ON_FUTEX &&
            dictionary_stack_is_lock(dictionary_of(thread), thread->key.stack));
}

bool describe_is_timed(const struct thread_state *thread)
{
    return thread->since_ns != 0 && thread->since_ns == thread->slot.wait_start_ns;
}

void describe_thread(const struct thread_state *thread, struct buffer *out)
{
    buffer_printf(out, "%s %u \"%s\"", thread_is_fiber(thread) ? "fiber" : "thread",
                  thread_is_fiber(thread) ? thread->slot.serial : thread->tid,
                  dictionary_text(dictionary_of(thread), thread->key.thread));
}

static void put_holder(const struct thread_snapshot *snapshot, const struct thread_state *thread,
                       struct buffer *out)
{
    const struct thread_state *holder =
        thread->awaited == NO_THREAD ? NULL : &snapshot->states.all.items[thread->awaited];
    if (holder == thread) {
        buffer_puts(out, "which it holds itself");
    } else if (holder != NULL) {
        buffer_puts(out, "held by ");
        describe_thread(holder, out);
        if (holder->process != thread->process)
            buffer_printf(out, " of pid %d", holder->process->pid);
    } else if (thread->holder.kind == HOLDER_THREAD || thread->holder.kind == HOLDER_EXITED) {
        buffer_printf(out, "held by thread %u", thread->holder.own_tid);
        if (thread->holder.kind == HOLDER_EXITED)
            buffer_puts(out, thread->process->began_by == WIRE_HELLO_FORK
                                 ? ", which has exited or was left behind by fork"
                                 : ", which has exited");
    } else if (thread->holder.kind == HOLDER_NOBODY) {
        buffer_puts(out, "which was just released");
    } else {
        buffer_puts(out, thread->holder.kind == HOLDER_READERS ? "held for reading; holder unknown"
                                                               : "holder unknown");
    }
}

static void put_object(const struct thread_state *thread, const char *kind, struct buffer *out)
{
    buffer_printf(out, "waits for %s", kind);
    if (thread->object != 0) {
        buffer_putc(out, ' ');
        dictionary_put_lock_name(dictionary_of(thread), thread->lock, out);
    }
}

void describe_wait(const struct thread_snapshot *snapshot, const struct thread_state *thread,
                   struct buffer *out)
{
    static const char *const objects[WIRE_REASON_COUNT] = {[WIRE_ON_COND] = "condition",
                                                           [WIRE_ON_SEM] = "semaphore",
                                                           [WIRE_ON_BARRIER] = "barrier",
                                                           [WIRE_ON_FUTEX] = "futex"};
    static const char *const events[WIRE_REASON_COUNT] = {[WIRE_ON_ACCEPT] = "a connection",
                                                          [WIRE_ON_POLL] =
                                                              "events on its descriptors",
                                                          [WIRE_ON_CHILD] = "a child process",
                                                          [WIRE_ON_SIGNAL] = "a signal",
                                                          [WIRE_ON_JOIN] = "a thread to end"};
    if (thread_is_fiber(thread) && thread->slot.tid != 0) {
        buffer_printf(out, "is on thread %u", thread->slot.tid);
    } else if (describe_is_locking(thread)) {
        put_object(thread,
                   thread->reason == WIRE_ON_FUTEX ? "lock" : wire_reason_name(thread->reason),
                   out);
        buffer_puts(out,
                    thread->slot.reason == WIRE_ON_COND ? " to leave a condition wait, " : ", ");
        put_holder(snapshot, thread, out);
    } else if (thread->awaited != NO_THREAD) {
        buffer_puts(out, "waits for ");
        describe_thread(&snapshot->states.all.items[thread->awaited], out);
        buffer_puts(out, " to end");
    } else if (objects[thread->reason] != NULL) {
        put_object(thread, objects[thread->reason], out);
    } else if (events[thread->reason] != NULL) {
        buffer_printf(out, "waits for %s", events[thread->reason]);
    } else if (thread->reason == WIRE_ON_IO && !thread_is_fiber(thread) &&
               thread->object <= INT32_MAX) {
        buffer_printf(out, "waits for descriptor %d", (int)thread->object);
    }
    if (thread->has_timeout)
        buffer_puts(out, ", with a timeout");
}

void describe_deadlock(const struct thread_snapshot *snapshot, const struct deadlock *deadlock,
                       struct buffer *out)
{
    const struct thread_state *states = snapshot->states.all.items;
    const struct process *process = states[deadlock->members.items[0]].process;
    size_t count = deadlock->members.count;
    bool is_one_process = true;
    VEC_EACH (member, &deadlock->members)
        is_one_process &= states[*member].process == process;

    buffer_printf(out, "%zu thread%s of ", count, count == 1 ? "" : "s");
    if (is_one_process)
        buffer_printf(out, "%s (pid %d)", dictionary_text(process->dictionary, process->name),
                      process->pid);
    else
        buffer_puts(out, "several processes");
    buffer_printf(out, " wait%s for %s", count == 1 ? "s" : "",
                  deadlock->kind == DEADLOCK_OWNER_EXITED ? "a lock whose owner has exited"
                  : count == 1                            ? "itself"
                                                          : "each other");
    if (deadlock->is_stall)
        buffer_puts(out, " until a timeout");
    if (!deadlock->is_confirmed)
        buffer_puts(out, ", going by who held each lock when its wait began");
}

static const struct symbol_frame *first_own_frame(const struct thread_state *thread)
{
    uint64_t frames[DICTIONARY_MAX_FRAMES];
    size_t count = dictionary_stack(dictionary_of(thread), thread->key.stack, frames);
    for (size_t i = 0; i < count && WIRE_FRAME_OBJECT(frames[i]) != DICTIONARY_MARKS; i++) {
        struct symbol_chain chain = dictionary_name_frame(dictionary_of(thread), frames[i]);
        for (uint32_t j = 0; j < chain.count; j++) {
            if (runtime_frame_kind(chain.frames[j].name) == RUNTIME_NONE)
                return &chain.frames[j];
        }
    }
    return NULL;
}

void describe_member(const struct thread_snapshot *snapshot, const struct thread_state *thread,
                     struct buffer *out)
{
    describe_thread(thread, out);
    const struct symbol_frame *frame = first_own_frame(thread);
    if (frame != NULL)
        buffer_printf(out, " in %s", frame->name);
    if (frame != NULL && frame->line > 0)
        buffer_printf(out, " (%s:%d)", basename(frame->file), frame->line);
    buffer_putc(out, ' ');
    describe_wait(snapshot, thread, out);
}

void describe_limits(const struct thread_snapshot *snapshot, struct warnings *notes)
{
    size_t unknown = 0;
    bool is_denied = false;
    VEC_EACH (thread, &snapshot->states.all) {
        enum holder_kind kind = thread->holder.kind;
        unknown += (kind == HOLDER_UNKNOWN || kind == HOLDER_READERS) && !thread_is_fiber(thread) &&
                   describe_is_locking(thread);
        is_denied |= thread->process->threads->is_denied;
    }
    if (unknown > 0)
        warnings_add(notes,
                     "%zu thread%s for a lock that records no owner, so a cycle of waits may be "
                     "hidden.",
                     unknown, unknown == 1 ? " waits" : "s wait");
    if (is_denied)
        warnings_add(notes, "%s", wording_memory_denied);
}
