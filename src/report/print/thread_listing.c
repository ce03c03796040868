#include "report/print/thread_listing.h"

#include <string.h>

#include "base/json.h"
#include "base/text.h"

/* Enough to place a thread's creation. The rest is in `threadcreate`. */
enum { CREATOR_FRAMES = 8 };

struct dump_printing {
    const struct thread_dump *dump;
    size_t limit;
    struct buffer *out;
    struct buffer line; /* Or a JSON string, while it is being built. */
    struct json json;
};

/* "2 threads of bank (pid 11) wait for each other" */
static void put_deadlock_summary(const struct thread_dump *dump,
                                 const struct dump_deadlock *deadlock, struct buffer *out)
{
    uint32_t process = dump->threads.items[deadlock->members[0]].process;
    size_t count = deadlock->member_count;
    bool is_one_process = true;
    for (size_t i = 0; i < count; i++)
        is_one_process &= dump->threads.items[deadlock->members[i]].process == process;

    buffer_printf(out, "%zu thread%s of ", count, count == 1 ? "" : "s");
    if (is_one_process)
        buffer_printf(out, "%s (pid %d)", dump->processes.items[process].name,
                      dump->processes.items[process].pid);
    else
        buffer_puts(out, "several processes");
    buffer_printf(out, " wait%s for %s", count == 1 ? "s" : "",
                  deadlock->owner_has_exited ? "a lock whose owner has exited"
                  : count == 1               ? "itself"
                                             : "each other");
    if (deadlock->is_stall)
        buffer_puts(out, " until a timeout");
    if (!deadlock->is_confirmed)
        buffer_puts(out, ", going by who held each lock when its wait began");
}

/* Text. */

/* Writes the line that has been built, made safe for a terminal. */
static void end_line(struct dump_printing *printing)
{
    text_put_printable(printing->out, buffer_text(&printing->line));
    buffer_putc(printing->out, '\n');
    printing->line.size = 0;
}

static void print_stack(struct dump_printing *printing, const struct dump_stack *stack, size_t most)
{
    for (size_t i = 0; i < stack->depth && i < most; i++) {
        const struct dump_location *location = stack->locations[i];
        for (size_t j = 0; j < location->line_count; j++) {
            const struct dump_line *line = &location->lines[j];
            buffer_printf(&printing->line, "    %s", line->function);
            if (line->line > 0)
                buffer_printf(&printing->line, "  %s:%d", line->file, line->line);
            if (j + 1 < location->line_count)
                buffer_puts(&printing->line, " (inlined)");
            end_line(printing);
        }
    }
    if (stack->depth > most)
        buffer_puts(printing->out, "    ...\n");
}

static void print_heading(struct dump_printing *printing, const struct dump_thread *thread)
{
    struct buffer *line = &printing->line;
    thread_dump_put_name(thread, line);
    buffer_printf(line, " [%s", thread->state);
    if (thread->wait.is_timed || thread->wait.duration_ns > 0)
        buffer_printf(line, ", %s%s", thread->wait.is_timed ? "" : "at least ",
                      text_duration(thread->wait.duration_ns).text);
    buffer_putc(line, ']');
    for (size_t i = 0; i < thread->label_count; i++)
        buffer_printf(line, " %s=%s", thread->labels[i].key, thread->labels[i].value);
    end_line(printing);
}

static void print_creator(struct dump_printing *printing, const struct dump_thread *thread)
{
    buffer_puts(&printing->line, "  created by ");
    if (thread->creator == DUMP_NO_THREAD)
        buffer_printf(&printing->line, "thread %u", thread->creator_tid);
    else
        thread_dump_put_name(&printing->dump->threads.items[thread->creator], &printing->line);
    end_line(printing);
    if (thread->creator_stack != NULL)
        print_stack(printing, thread->creator_stack, CREATOR_FRAMES);
}

static void print_thread(struct dump_printing *printing, const struct dump_thread *thread)
{
    buffer_putc(printing->out, '\n');
    print_heading(printing, thread);
    thread_dump_put_wait(printing->dump, thread, &printing->line);
    if (printing->line.size > 0) {
        buffer_puts(printing->out, "  ");
        end_line(printing);
    }
    if (thread->stack_is_sample && printing->dump->processes.items[thread->process].has_ended)
        buffer_puts(printing->out,
                    "  at its latest CPU sample, which need not be where it ended\n");
    else if (thread->stack_is_sample)
        buffer_puts(printing->out, "  at its latest CPU sample\n");
    else if (thread->lacks_sample)
        buffer_puts(printing->out, "  has no CPU sample yet\n");
    print_stack(printing, thread->stack, SIZE_MAX);
    if (thread->creator_tid != 0)
        print_creator(printing, thread);
}

static void print_deadlock(struct dump_printing *printing, const struct dump_deadlock *deadlock)
{
    buffer_printf(&printing->line, "%s%s: ", deadlock->is_confirmed ? "" : "probable ",
                  deadlock->is_stall ? "stall" : "deadlock");
    put_deadlock_summary(printing->dump, deadlock, &printing->line);
    end_line(printing);
    for (size_t i = 0; i < deadlock->member_count; i++)
        print_thread(printing, &printing->dump->threads.items[deadlock->members[i]]);
    buffer_putc(printing->out, '\n');
}

/* "3 threads (2 mutex, 1 running)" */
static void put_state_counts(struct buffer *line, const struct dump_thread *threads, size_t count,
                             const char *noun)
{
    struct intern states = {0};
    VEC(size_t) counts = {0};
    for (size_t i = 0; i < count; i++) {
        uint32_t state = intern_add_text(&states, threads[i].state);
        if (state == counts.count)
            VEC_PUSH(&counts, 0);
        counts.items[state]++;
    }
    buffer_printf(line, "%zu %s%s", count, noun, count == 1 ? "" : "s");
    for (uint32_t i = 0; i < counts.count; i++)
        buffer_printf(line, "%s%zu %s", i == 0 ? " (" : ", ", counts.items[i],
                      (const char *)intern_data(&states, i));
    buffer_puts(line, count > 0 ? ")" : "");
    intern_free(&states);
    VEC_FREE(&counts);
}

/* Prints the process whose threads begin at `first`, and returns how many are its. */
static size_t print_process(struct dump_printing *printing, const struct dump_thread *first,
                            size_t left)
{
    const struct dump_process *process = &printing->dump->processes.items[first->process];
    size_t count = 0;
    size_t threads = 0;
    for (; count < left && first[count].process == first->process; count++)
        threads += !first[count].is_fiber;

    buffer_printf(&printing->line, "%s (pid %d)%s: ", process->name, process->pid,
                  process->has_ended ? ", as it ended" : "");
    put_state_counts(&printing->line, first, threads, "thread");
    if (count > threads) {
        buffer_puts(&printing->line, ", ");
        put_state_counts(&printing->line, first + threads, count - threads, "fiber");
    }
    end_line(printing);
    for (size_t i = 0; i < count && printing->out->size <= printing->limit; i++)
        print_thread(printing, &first[i]);
    return count;
}

static void print_text(struct dump_printing *printing)
{
    const struct thread_dump *dump = printing->dump;
    VEC_EACH (deadlock, &dump->deadlocks)
        print_deadlock(printing, deadlock);
    VEC_EACH (note, &dump->unseen.lines)
        buffer_printf(printing->out, "note: %s\n\n", *note);
    if (dump->threads.count == 0)
        buffer_puts(printing->out, "no threads: no profiled process is running\n");
    for (size_t i = 0; i < dump->threads.count;) {
        buffer_puts(printing->out, i > 0 ? "\n" : "");
        i += print_process(printing, &dump->threads.items[i], dump->threads.count - i);
    }
}

/* JSON. */

/* Writes the string that has been built; null if it is empty. */
static void end_string(struct dump_printing *printing, const char *key)
{
    struct buffer *text = &printing->line;
    json_string(&printing->json, key, text->size > 0 ? buffer_text(text) : NULL);
    text->size = 0;
}

static void put_if_known(struct json *json, const char *key, bool is_known, int64_t value)
{
    if (is_known)
        json_int(json, key, value);
    else
        json_string(json, key, NULL);
}

static void put_stack(struct json *json, const char *key, const struct dump_stack *stack)
{
    json_begin_array(json, key);
    for (size_t i = 0; stack != NULL && i < stack->depth; i++) {
        const struct dump_location *location = stack->locations[i];
        for (size_t j = 0; j < location->line_count; j++) {
            json_begin_object(json, NULL);
            json_string(json, "function", location->lines[j].function);
            json_string(json, "file", location->lines[j].file);
            json_int(json, "line", location->lines[j].line);
            json_bool(json, "inlined", j + 1 < location->line_count);
            json_end_object(json);
        }
    }
    json_end_array(json);
}

static void put_thread(struct dump_printing *printing, const struct dump_thread *thread)
{
    struct json *json = &printing->json;
    const struct dump_thread *all = printing->dump->threads.items;
    const struct dump_wait *wait = &thread->wait;
    json_begin_object(json, NULL);
    json_int(json, "id", thread->id);
    json_int(json, "pid", printing->dump->processes.items[thread->process].pid);
    json_string(json, "process", thread->process_name);
    json_string(json, "name", thread->name);
    json_string(json, "kind", thread->is_fiber ? "fiber" : "thread");
    json_string(json, "state", thread->state);
    put_if_known(json, "waited_ns", wait->is_timed, wait->duration_ns);
    thread_dump_put_wait(printing->dump, thread, &printing->line);
    end_string(printing, "detail");
    json_string(json, "lock", wait->kind == DUMP_WAIT_LOCK ? wait->object : NULL);
    put_if_known(json, "holder",
                 wait->holder == DUMP_HOLDER_THREAD || wait->holder == DUMP_HOLDER_EXITED,
                 wait->thread == DUMP_NO_THREAD ? wait->holder_tid : all[wait->thread].tid);
    json_begin_object(json, "labels");
    for (size_t i = 0; i < thread->label_count; i++)
        json_string(json, thread->labels[i].key, thread->labels[i].value);
    json_end_object(json);
    put_stack(json, "stack", thread->stack);
    json_bool(json, "stack_is_sample", thread->stack_is_sample);
    put_if_known(json, "created_by", thread->creator_tid != 0,
                 thread->creator == DUMP_NO_THREAD ? thread->creator_tid
                                                   : all[thread->creator].tid);
    put_stack(json, "creator_stack", thread->creator_stack);
    json_end_object(json);
}

static void put_deadlocks(struct dump_printing *printing, const char *key, bool stalls)
{
    struct json *json = &printing->json;
    json_begin_array(json, key);
    VEC_EACH (deadlock, &printing->dump->deadlocks) {
        if (deadlock->is_stall != stalls)
            continue;
        json_begin_object(json, NULL);
        json_string(json, "kind", deadlock->owner_has_exited ? "owner_exited" : "cycle");
        json_bool(json, "confirmed", deadlock->is_confirmed);
        put_deadlock_summary(printing->dump, deadlock, &printing->line);
        end_string(printing, "summary");
        json_begin_array(json, "threads");
        for (size_t i = 0; i < deadlock->member_count; i++)
            json_int(json, NULL, deadlock->members[i]);
        json_end_array(json);
        json_end_object(json);
    }
    json_end_array(json);
}

static void print_json(struct dump_printing *printing)
{
    const struct thread_dump *dump = printing->dump;
    struct json *json = &printing->json;
    bool has_ended = true;
    VEC_EACH (process, &dump->processes)
        has_ended &= process->has_ended;
    json_begin_object(json, NULL);
    json_bool(json, "ended", has_ended);
    json_begin_array(json, "notes");
    VEC_EACH (note, &dump->unseen.lines)
        json_string(json, NULL, *note);
    json_end_array(json);
    put_deadlocks(printing, "deadlocks", false);
    put_deadlocks(printing, "stalls", true);
    json_begin_array(json, "threads");
    VEC_EACH (thread, &dump->threads)
        if (printing->out->size <= printing->limit)
            put_thread(printing, thread);
    json_end_array(json);
    json_end_object(json);
    buffer_putc(printing->out, '\n');
}

void print_thread_dump(const struct thread_dump *dump, enum dump_format format, size_t limit,
                       struct buffer *out)
{
    struct dump_printing printing = {dump, limit, out, .json.out = out};
    (format == DUMP_JSON ? print_json : print_text)(&printing);
    buffer_free(&printing.line);
}
