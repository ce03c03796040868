#include "collector/sources/threads/crash.h"

#include "collector/sources/threads/process_threads.h"

void crash_note_record(struct process *process, const struct wire_record *record)
{
    struct process_threads *threads = process->threads;
    struct crash_list *list = &threads->list->store->crashes;
    if (record->type == WIRE_CHILD_CRASH) {
        const struct wire_child_crash *child = (const void *)record->body;
        threads->child_signal = child->signal;
        crash_list_note_child(list, child->pid, child->signal, process->name);
    } else if (record->type == WIRE_CRASH) {
        /* Its parent may be in either namespace. */
        crash_list_note_told(list, process->pid);
        crash_list_note_told(list, process->own_pid);
        const struct wire_crash *crash = (const void *)record->body;
        threads->crash = (struct process_crash){
            .record = *crash,
            .pid = process->pid,
            .tid = record->tid,
            .was_raised = crash->code <= 0 && crash->sender == process->own_pid,
            .follows_child = crash->signal == threads->child_signal,
            .stack = process_stack(process, crash->origin.stack),
            .process_name = process->name,
            .thread_name = process_thread_name(process, record->tid),
        };
    } else if (record->type == WIRE_LAST_STACK && threads->last_stacks.count < WIRE_MAX_SLOTS) {
        const struct wire_last_stack *last = (const void *)record->body;
        map_insert(&threads->last_stacks, record->tid)->value =
            (uint64_t)last->sequence << 32 | process_stack(process, last->origin.stack);
    }
}

static void place_sleeper(struct thread_state *thread, const struct map *last_stacks)
{
    const struct map_entry *last = map_find(last_stacks, thread->own_tid);
    if (last == NULL || last->value >> 32 != thread->slot.sequence)
        return;
    thread->key.stack = (uint32_t)last->value;
    thread->stack_is_sample = false;
    if (thread->state != THREAD_WAITING)
        thread->state = THREAD_BLOCKED;
}

void crash_settle(struct store *store, struct process *process)
{
    struct process_threads *threads = process->threads;
    const struct process_crash *crash = &threads->crash;
    /* A handler that has raised a blocked signal can still exit. */
    if (crash->record.signal == 0 || process->ending == PROCESS_EXITED ||
        process->ending == PROCESS_REPLACED)
        return;
    threads->shows_crash = crash_list_add(&store->crashes, crash);
    store->crashes.has_first |= process->is_first;

    struct thread_state *crashed = NULL;
    VEC_EACH (thread, &threads->final_states.all) {
        if (thread->own_tid == crash->tid)
            crashed = thread;
        else if (!thread_is_fiber(thread))
            place_sleeper(thread, &threads->last_stacks);
    }
    if (crashed == NULL) {
        VEC_PUSH(&threads->final_states.all, {.slot_index = NO_SLOT,
                                              .tid = crash->tid,
                                              .own_tid = crash->tid,
                                              .process = process,
                                              .seen_ns = threads->end_ns});
        crashed = &threads->final_states.all.items[threads->final_states.all.count - 1];
    }
    crashed->slot.reason = WIRE_NOT_WAITING;
    thread_read_slot(crashed);
    process_threads_complete(process, crashed);
    crashed->state = THREAD_CRASHED;
    crashed->key.stack = crash->stack;
    crashed->stack_is_sample = false;
}
