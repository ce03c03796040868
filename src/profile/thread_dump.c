#include "profile/thread_dump.h"

#include <string.h>

#include "profile/runtime_frames.h"

const char *thread_dump_text(struct thread_dump *dump, const char *text)
{
    return intern_data(&dump->texts, intern_add_text(&dump->texts, text));
}

void thread_dump_free(struct thread_dump *dump)
{
    VEC_FREE(&dump->processes);
    VEC_FREE(&dump->threads);
    VEC_FREE(&dump->deadlocks);
    warnings_free(&dump->unseen);
    intern_free(&dump->texts);
    arena_free(&dump->storage);
}

void thread_dump_put_name(const struct dump_thread *thread, struct buffer *out)
{
    buffer_printf(out, "%s %u \"%s\"", thread->is_fiber ? "fiber" : "thread", thread->id,
                  thread->name);
}

static void put_holder(const struct thread_dump *dump, const struct dump_thread *thread,
                       struct buffer *out)
{
    const struct dump_wait *wait = &thread->wait;
    const struct dump_thread *holder =
        wait->thread == DUMP_NO_THREAD ? NULL : &dump->threads.items[wait->thread];
    if (holder == thread) {
        buffer_puts(out, "which it holds itself");
    } else if (holder != NULL) {
        buffer_puts(out, "held by ");
        thread_dump_put_name(holder, out);
        if (holder->process != thread->process)
            buffer_printf(out, " of pid %d", dump->processes.items[holder->process].pid);
    } else if (wait->holder == DUMP_HOLDER_THREAD || wait->holder == DUMP_HOLDER_EXITED) {
        buffer_printf(out, "held by thread %u", wait->holder_tid);
        if (wait->holder == DUMP_HOLDER_EXITED)
            buffer_puts(out, dump->processes.items[thread->process].is_forked
                                 ? ", which has exited or was left behind by fork"
                                 : ", which has exited");
    } else if (wait->holder == DUMP_HOLDER_NOBODY) {
        buffer_puts(out, "which was just released");
    } else {
        buffer_puts(out, wait->holder == DUMP_HOLDER_READERS ? "held for reading; holder unknown"
                                                             : "holder unknown");
    }
}

static void put_object(const char *kind, const char *name, struct buffer *out)
{
    buffer_printf(out, "waits for %s%s%s", kind, name != NULL ? " " : "", name != NULL ? name : "");
}

void thread_dump_put_wait(const struct thread_dump *dump, const struct dump_thread *thread,
                          struct buffer *out)
{
    static const char *const awaited[DUMP_WAIT_KIND_COUNT] = {
        [DUMP_WAIT_CONDITION] = "condition",
        [DUMP_WAIT_SEMAPHORE] = "semaphore",
        [DUMP_WAIT_BARRIER] = "barrier",
        [DUMP_WAIT_FUTEX] = "futex",
        [DUMP_WAIT_JOIN] = "a thread to end",
        [DUMP_WAIT_ACCEPT] = "a connection",
        [DUMP_WAIT_POLL] = "events on its descriptors",
        [DUMP_WAIT_CHILD] = "a child process",
        [DUMP_WAIT_SIGNAL] = "a signal",
    };
    const struct dump_wait *wait = &thread->wait;
    if (thread->crash != NULL) {
        buffer_printf(out, "died of %s", thread->crash);
    } else if (thread->running_on != 0) {
        buffer_printf(out, "is on thread %u", thread->running_on);
    } else if (wait->kind == DUMP_WAIT_LOCK) {
        put_object(wait->lock_kind, wait->object, out);
        buffer_puts(out, wait->leaves_condition ? " to leave a condition wait, " : ", ");
        put_holder(dump, thread, out);
    } else if (wait->thread != DUMP_NO_THREAD) {
        buffer_puts(out, "waits for ");
        thread_dump_put_name(&dump->threads.items[wait->thread], out);
        buffer_puts(out, " to end");
    } else if (wait->kind == DUMP_WAIT_DESCRIPTOR) {
        buffer_printf(out, "waits for descriptor %d", wait->descriptor);
    } else if (wait->kind != DUMP_WAIT_NONE) {
        put_object(awaited[wait->kind], wait->object, out);
    }
    if (wait->has_timeout)
        buffer_puts(out, ", with a timeout");
}

static const struct dump_line *first_own_line(const struct dump_stack *stack)
{
    for (size_t i = 0; i < stack->depth && !stack->locations[i]->is_marker; i++) {
        const struct dump_location *location = stack->locations[i];
        for (size_t j = 0; j < location->line_count; j++)
            if (runtime_frame_kind(location->lines[j].function) == RUNTIME_NONE)
                return &location->lines[j];
    }
    return NULL;
}

void thread_dump_put_summary(const struct thread_dump *dump, const struct dump_thread *thread,
                             struct buffer *out)
{
    thread_dump_put_name(thread, out);
    const struct dump_line *line = first_own_line(thread->stack);
    if (line != NULL)
        buffer_printf(out, " in %s", line->function);
    if (line != NULL && line->line > 0)
        buffer_printf(out, " (%s:%d)", basename(line->file), line->line);
    buffer_putc(out, ' ');
    thread_dump_put_wait(dump, thread, out);
}
