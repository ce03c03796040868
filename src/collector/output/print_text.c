#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "collector/output/describe.h"
#include "collector/output/threads.h"

/* Enough to place a thread's creation. The rest is in `threadcreate`. */
enum { CREATOR_FRAMES = 8, MOST_STATES = WIRE_REASON_COUNT + THREAD_RUNNABLE + 1 };

struct printer {
    size_t limit;
    const struct thread_snapshot *snapshot;
    struct buffer *out;
    struct buffer line;
};

/* Writes the line that has been built, made safe for a terminal. */
static void end_line(struct printer *printer)
{
    text_put_printable(printer->out, buffer_text(&printer->line));
    buffer_putc(printer->out, '\n');
    printer->line.size = 0;
}

static void print_stack(struct printer *printer, struct dictionary *dictionary, uint32_t stack,
                        size_t most)
{
    uint64_t frames[DICTIONARY_MAX_FRAMES];
    size_t count = dictionary_stack(dictionary, stack, frames);
    for (size_t i = 0; i < count && i < most; i++) {
        struct symbol_chain chain = dictionary_name_frame(dictionary, frames[i]);
        for (uint32_t j = 0; j < chain.count; j++) {
            const struct symbol_frame *frame = &chain.frames[j];
            buffer_printf(&printer->line, "    %s", frame->name);
            if (frame->line > 0)
                buffer_printf(&printer->line, "  %s:%d", frame->file, frame->line);
            if (j + 1 < chain.count)
                buffer_puts(&printer->line, " (inlined)");
            end_line(printer);
        }
    }
    if (count > most)
        buffer_puts(printer->out, "    ...\n");
}

static void print_heading(struct printer *printer, const struct thread_state *thread)
{
    struct dictionary *dictionary = thread->process->dictionary;
    struct buffer *line = &printer->line;
    describe_thread(thread, line);
    buffer_printf(line, " [%s", thread_activity_name(thread));
    if (describe_is_timed(thread))
        buffer_printf(line, ", %s", text_duration(thread->seen_ns - thread->since_ns).text);
    else if (thread->since_ns != 0 && thread->seen_ns > thread->since_ns)
        buffer_printf(line, ", at least %s",
                      text_duration(thread->seen_ns - thread->since_ns).text);
    buffer_putc(line, ']');
    size_t count;
    const struct dictionary_label *labels =
        dictionary_labels(dictionary, thread->key.labels, &count);
    for (size_t i = 0; i < count; i++)
        buffer_printf(line, " %s=%s", dictionary_text(dictionary, labels[i].key),
                      dictionary_text(dictionary, labels[i].value));
    end_line(printer);
}

static void print_creator(struct printer *printer, const struct thread_state *thread)
{
    buffer_puts(&printer->line, "  created by ");
    if (thread->creator == NO_THREAD)
        buffer_printf(&printer->line, "thread %u", thread->slot.creator_tid);
    else
        describe_thread(&printer->snapshot->states.all.items[thread->creator], &printer->line);
    end_line(printer);
    if (thread->creator_stack != DICTIONARY_NO_STACK)
        print_stack(printer, thread->process->dictionary, thread->creator_stack, CREATOR_FRAMES);
}

static void print_thread(struct printer *printer, const struct thread_state *thread)
{
    struct dictionary *dictionary = thread->process->dictionary;
    buffer_putc(printer->out, '\n');
    print_heading(printer, thread);
    describe_wait(printer->snapshot, thread, &printer->line);
    if (printer->line.size > 0) {
        buffer_puts(printer->out, "  ");
        end_line(printer);
    }
    if (thread->stack_is_sample)
        buffer_puts(printer->out, "  at its latest CPU sample\n");
    else if (thread->state == THREAD_RUNNING && thread->slot.reason == WIRE_NOT_WAITING)
        buffer_puts(printer->out, "  has no CPU sample yet\n");
    print_stack(printer, dictionary, thread->key.stack, DICTIONARY_MAX_FRAMES);
    if (thread->slot.creator_tid != 0)
        print_creator(printer, thread);
}

static void print_deadlock(struct printer *printer, const struct deadlock *deadlock)
{
    buffer_printf(&printer->line, "%s%s: ", deadlock->is_confirmed ? "" : "probable ",
                  deadlock->is_stall ? "stall" : "deadlock");
    describe_deadlock(printer->snapshot, deadlock, &printer->line);
    end_line(printer);
    VEC_EACH (member, &deadlock->members)
        print_thread(printer, &printer->snapshot->states.all.items[*member]);
    buffer_putc(printer->out, '\n');
}

/* "3 threads (2 mutex, 1 running)" */
static void put_counts(struct buffer *line, const struct thread_state *states, size_t count,
                       const char *noun)
{
    struct {
        const char *name;
        size_t count;
    } counts[MOST_STATES] = {0};
    for (size_t i = 0; i < count; i++) {
        const char *name = thread_activity_name(&states[i]);
        size_t at = 0;
        while (counts[at].name != NULL && strcmp(counts[at].name, name) != 0)
            at++;
        counts[at].name = name;
        counts[at].count++;
    }
    buffer_printf(line, "%zu %s%s", count, noun, count == 1 ? "" : "s");
    for (size_t at = 0; counts[at].name != NULL; at++)
        buffer_printf(line, "%s%zu %s", at == 0 ? " (" : ", ", counts[at].count, counts[at].name);
    buffer_puts(line, count > 0 ? ")" : "");
}

/* Prints the process whose threads begin at `states`, and returns how many are its. */
static size_t print_process(struct printer *printer, const struct thread_state *states, size_t left)
{
    const struct process *process = states->process;
    size_t count = 0;
    size_t threads = 0;
    for (; count < left && states[count].process == process; count++)
        threads += !thread_is_fiber(&states[count]);

    buffer_printf(&printer->line,
                  "%s (pid %d)%s: ", dictionary_text(process->dictionary, process->name),
                  process->pid, process->threads->is_checked ? ", as it ended" : "");
    put_counts(&printer->line, states, threads, "thread");
    if (count > threads) {
        buffer_puts(&printer->line, ", ");
        put_counts(&printer->line, states + threads, count - threads, "fiber");
    }
    end_line(printer);
    for (size_t i = 0; i < count && printer->out->size <= printer->limit; i++)
        print_thread(printer, &states[i]);
    return count;
}

void thread_snapshot_print_text(const struct thread_snapshot *snapshot, size_t limit,
                                struct buffer *out)
{
    struct printer printer = {.snapshot = snapshot, .out = out, .limit = limit};
    VEC_EACH (deadlock, &snapshot->deadlocks.all)
        print_deadlock(&printer, deadlock);
    VEC_EACH (stall, &snapshot->deadlocks.stalls)
        print_deadlock(&printer, stall);

    struct warnings notes = {0};
    describe_limits(snapshot, &notes);
    VEC_EACH (note, &notes.lines)
        buffer_printf(out, "note: %s\n\n", *note);
    warnings_free(&notes);

    size_t count = snapshot->states.all.count;
    if (count == 0)
        buffer_puts(out, "no threads: no profiled process is running\n");
    for (size_t i = 0; i < count;) {
        buffer_puts(out, i > 0 ? "\n" : "");
        i += print_process(&printer, &snapshot->states.all.items[i], count - i);
    }
    buffer_free(&printer.line);
}
