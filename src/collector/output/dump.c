/* dump.c: turns a snapshot into a thread dump, with every frame and lock named. */
#include <string.h>

#include "collector/output/crashes.h"
#include "collector/output/shown_stack.h"
#include "collector/output/threads.h"
#include "collector/output/wording.h"

/* Threads share stacks, and stacks share locations, so each is named once. */
struct dump_filling {
    struct thread_dump *dump;
    struct dictionary *dictionary;
    struct map stacks, locations; /* By the dictionary's stack and frame. */
    struct buffer text;
};

bool dump_waits_for_lock(const struct thread_state *seen)
{
    return reason_has_owner(seen->reason) || seen->reason == WIRE_ON_SPINLOCK ||
           seen->reason == WIRE_ON_CUSTOM ||
           (seen->reason == WIRE_ON_FUTEX &&
            dictionary_stack_is_lock(seen->process->dictionary, seen->key.stack));
}

static const char *copy_text(struct dump_filling *filling, uint32_t id)
{
    return thread_dump_text(filling->dump, dictionary_text(filling->dictionary, id));
}

static const struct dump_location *copy_location(struct dump_filling *filling, uint64_t frame)
{
    struct map_entry *known = map_insert(&filling->locations, frame);
    if (known->pointer != NULL)
        return known->pointer;
    struct thread_dump *dump = filling->dump;
    struct symbol_chain chain = dictionary_name_frame(filling->dictionary, frame);
    struct dump_location *location =
        arena_alloc(&dump->storage, sizeof *location + chain.count * sizeof *location->lines);
    location->is_marker = WIRE_FRAME_OBJECT(frame) == DICTIONARY_MARKS;
    location->line_count = chain.count;
    for (uint32_t i = 0; i < chain.count; i++)
        location->lines[i] =
            (struct dump_line){thread_dump_text(dump, chain.frames[i].name),
                               thread_dump_text(dump, chain.frames[i].file), chain.frames[i].line};
    return known->pointer = location;
}

static const struct dump_stack *copy_stack(struct dump_filling *filling, uint32_t id,
                                           bool has_crashed)
{
    struct map_entry *known = map_insert(&filling->stacks, (uint64_t)id << 1 | has_crashed);
    if (known->pointer != NULL)
        return known->pointer;
    uint64_t frames[DICTIONARY_MAX_FRAMES];
    size_t depth = shown_stack(filling->dictionary, id, has_crashed, frames);
    struct dump_stack *stack =
        arena_alloc(&filling->dump->storage, sizeof *stack + depth * sizeof(void *));
    stack->depth = depth;
    for (size_t i = 0; i < depth; i++)
        stack->locations[i] = copy_location(filling, frames[i]);
    return known->pointer = stack;
}

static void copy_labels(struct dump_filling *filling, uint32_t set, struct dump_thread *thread)
{
    const struct dictionary_label *from =
        dictionary_labels(filling->dictionary, set, &thread->label_count);
    if (thread->label_count == 0)
        return;
    struct dump_label *to = arena_alloc(&filling->dump->storage, thread->label_count * sizeof *to);
    for (size_t i = 0; i < thread->label_count; i++)
        to[i] =
            (struct dump_label){copy_text(filling, from[i].key), copy_text(filling, from[i].value)};
    thread->labels = to;
}

static enum dump_wait_kind wait_kind(const struct thread_state *seen)
{
    static const enum dump_wait_kind kinds[WIRE_REASON_COUNT] = {
        [WIRE_ON_COND] = DUMP_WAIT_CONDITION,  [WIRE_ON_SEM] = DUMP_WAIT_SEMAPHORE,
        [WIRE_ON_BARRIER] = DUMP_WAIT_BARRIER, [WIRE_ON_FUTEX] = DUMP_WAIT_FUTEX,
        [WIRE_ON_JOIN] = DUMP_WAIT_JOIN,       [WIRE_ON_ACCEPT] = DUMP_WAIT_ACCEPT,
        [WIRE_ON_POLL] = DUMP_WAIT_POLL,       [WIRE_ON_CHILD] = DUMP_WAIT_CHILD,
        [WIRE_ON_SIGNAL] = DUMP_WAIT_SIGNAL,
    };
    if (dump_waits_for_lock(seen))
        return DUMP_WAIT_LOCK;
    if (seen->reason == WIRE_ON_IO && !thread_is_fiber(seen) && seen->object <= INT32_MAX)
        return DUMP_WAIT_DESCRIPTOR;
    return kinds[seen->reason];
}

static struct dump_wait wait_of(struct dump_filling *filling, const struct thread_state *seen)
{
    static const enum dump_holder holders[] = {
        [HOLDER_UNKNOWN] = DUMP_HOLDER_UNKNOWN, [HOLDER_THREAD] = DUMP_HOLDER_THREAD,
        [HOLDER_READERS] = DUMP_HOLDER_READERS, [HOLDER_NOBODY] = DUMP_HOLDER_NOBODY,
        [HOLDER_EXITED] = DUMP_HOLDER_EXITED,
    };
    struct dump_wait wait = {
        .kind = wait_kind(seen),
        .duration_ns = seen->since_ns != 0 ? seen->seen_ns - seen->since_ns : 0,
        .is_timed = seen->since_ns != 0 && seen->since_ns == seen->slot.wait_start_ns,
        .has_timeout = seen->has_timeout,
        .descriptor = (int)seen->object,
        .thread = seen->awaited,
        .lock_kind = seen->reason == WIRE_ON_FUTEX ? "lock" : wire_reason_name(seen->reason),
        .leaves_condition = seen->slot.reason == WIRE_ON_COND,
        .holder = holders[seen->holder.kind],
        .holder_tid = seen->holder.own_tid,
    };
    if (seen->object != 0 && wait.kind >= DUMP_WAIT_LOCK && wait.kind <= DUMP_WAIT_FUTEX) {
        filling->text.size = 0;
        dictionary_put_lock_name(filling->dictionary, seen->lock, &filling->text);
        wait.object = thread_dump_text(filling->dump, buffer_text(&filling->text));
    }
    return wait;
}

static void add_process(struct dump_filling *filling, const struct process *process)
{
    VEC_PUSH(&filling->dump->processes,
             {.pid = process->pid,
              .name = copy_text(filling, process->name),
              .has_ended = process->threads->is_checked && !process->is_detached &&
                           !(process->is_outside && process->ending == PROCESS_LEFT),
              .is_forked = process->began_by == WIRE_HELLO_FORK});
}

static void add_thread(struct dump_filling *filling, const struct thread_state *seen)
{
    _Static_assert(NO_THREAD == DUMP_NO_THREAD, "the dump keeps the indexes");
    bool is_fiber = thread_is_fiber(seen);
    struct dump_thread thread = {
        .process = filling->dump->processes.count - 1,
        .is_fiber = is_fiber,
        .id = is_fiber ? seen->slot.serial : seen->tid,
        .tid = seen->tid,
        .running_on = is_fiber ? seen->slot.tid : 0,
        .name = copy_text(filling, seen->key.thread),
        .process_name = copy_text(filling, seen->key.process),
        .state = thread_activity_name(seen),
        .wait = wait_of(filling, seen),
        .stack = copy_stack(filling, seen->key.stack, seen->state == THREAD_CRASHED),
        .stack_is_sample = seen->stack_is_sample,
        .lacks_sample = !seen->stack_is_sample && seen->state == THREAD_RUNNING &&
                        seen->slot.reason == WIRE_NOT_WAITING,
        .creator = seen->creator,
        .creator_tid = seen->slot.creator_tid,
        .creator_stack = seen->creator_stack != DICTIONARY_NO_STACK
                             ? copy_stack(filling, seen->creator_stack, false)
                             : NULL,
    };
    copy_labels(filling, seen->key.labels, &thread);
    if (seen->state == THREAD_CRASHED) {
        filling->text.size = 0;
        crashes_put_cause(&seen->process->threads->crash, &filling->text);
        thread.crash = thread_dump_text(filling->dump, buffer_text(&filling->text));
    }
    VEC_PUSH(&filling->dump->threads, thread);
}

static void add_deadlock(struct thread_dump *dump, const struct deadlock *deadlock)
{
    size_t count = deadlock->members.count;
    VEC_PUSH(&dump->deadlocks, {.owner_has_exited = deadlock->kind == DEADLOCK_OWNER_EXITED,
                                .is_confirmed = deadlock->is_confirmed,
                                .is_stall = deadlock->is_stall,
                                .members = arena_copy(&dump->storage, deadlock->members.items,
                                                      count * sizeof(uint32_t)),
                                .member_count = count});
}

static void note_unseen(struct thread_dump *dump, bool is_denied)
{
    size_t unknown = 0;
    VEC_EACH (thread, &dump->threads)
        unknown += !thread->is_fiber && thread->wait.kind == DUMP_WAIT_LOCK &&
                   (thread->wait.holder == DUMP_HOLDER_UNKNOWN ||
                    thread->wait.holder == DUMP_HOLDER_READERS);
    if (unknown > 0)
        warnings_add(&dump->unseen,
                     "%zu thread%s for a lock that records no owner, so a cycle of waits may be "
                     "hidden.",
                     unknown, unknown == 1 ? " waits" : "s wait");
    if (is_denied)
        warnings_add(&dump->unseen, "%s", wording_memory_denied);
}

void dump_fill(struct thread_dump *dump, const struct thread_snapshot *snapshot,
               struct dictionary *dictionary)
{
    struct dump_filling filling = {.dump = dump, .dictionary = dictionary};
    bool is_denied = false;
    VEC_EACH (seen, &snapshot->states.all) {
        if (seen == snapshot->states.all.items || seen[-1].process != seen->process)
            add_process(&filling, seen->process);
        add_thread(&filling, seen);
        is_denied |= seen->process->threads->is_denied;
    }
    VEC_EACH (deadlock, &snapshot->deadlocks.all)
        add_deadlock(dump, deadlock);
    VEC_EACH (stall, &snapshot->deadlocks.stalls)
        add_deadlock(dump, stall);
    note_unseen(dump, is_denied);
    map_free(&filling.stacks);
    map_free(&filling.locations);
    buffer_free(&filling.text);
}

static void take_dump(struct sources *sources, pid_t pid, bool at_end, enum inspect_depth depth,
                      struct thread_dump *dump)
{
    struct thread_snapshot snapshot = {0};
    threads_begin_snapshot(sources->threads, pid, at_end, depth, &snapshot);
    dump_fill(dump, &snapshot, sources->store->dictionary);
    threads_end_snapshot(sources->threads, &snapshot);
}

void query_thread_dump(struct sources *sources, pid_t pid, struct thread_dump *dump)
{
    sources_sync(sources);
    take_dump(sources, pid, false, INSPECT_EVERYTHING, dump);
}

void query_thread_dump_to_save(struct sources *sources, bool at_end, struct thread_dump *dump)
{
    take_dump(sources, 0, at_end, INSPECT_HOLDERS, dump);
}
