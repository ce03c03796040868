#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "collector/output/describe.h"
#include "collector/output/threads.h"

/* Enough to place a thread's creation. The rest is in `threadcreate`. */
enum { CREATOR_FRAMES = 8, MOST_STATES = WIRE_REASON_COUNT + ROW_RUNNABLE + 1 };

struct printer {
    size_t limit;
    const struct survey *survey;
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

static void print_stack(struct printer *printer, struct catalog *catalog, uint32_t stack,
                        size_t most)
{
    uint64_t frames[CATALOG_MAX_FRAMES];
    size_t count = catalog_stack(catalog, stack, frames);
    for (size_t i = 0; i < count && i < most; i++) {
        struct symbol_chain chain = catalog_name_frame(catalog, frames[i]);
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

static void print_heading(struct printer *printer, const struct row *row)
{
    struct catalog *catalog = row->process->catalog;
    struct buffer *line = &printer->line;
    describe_thread(row, line);
    buffer_printf(line, " [%s", row_state_name(row));
    if (describe_is_timed(row))
        buffer_printf(line, ", %s", text_duration(row->seen_ns - row->since_ns).text);
    else if (row->since_ns != 0 && row->seen_ns > row->since_ns)
        buffer_printf(line, ", at least %s", text_duration(row->seen_ns - row->since_ns).text);
    buffer_putc(line, ']');
    size_t count;
    const struct catalog_label *labels = catalog_labels(catalog, row->key.labels, &count);
    for (size_t i = 0; i < count; i++)
        buffer_printf(line, " %s=%s", catalog_text(catalog, labels[i].key),
                      catalog_text(catalog, labels[i].value));
    end_line(printer);
}

static void print_creator(struct printer *printer, const struct row *row)
{
    buffer_puts(&printer->line, "  created by ");
    if (row->creator == NO_ROW)
        buffer_printf(&printer->line, "thread %u", row->slot.creator_tid);
    else
        describe_thread(&printer->survey->rows.all.items[row->creator], &printer->line);
    end_line(printer);
    if (row->creator_stack != CATALOG_NO_STACK)
        print_stack(printer, row->process->catalog, row->creator_stack, CREATOR_FRAMES);
}

static void print_row(struct printer *printer, const struct row *row)
{
    struct catalog *catalog = row->process->catalog;
    buffer_putc(printer->out, '\n');
    print_heading(printer, row);
    describe_wait(printer->survey, row, &printer->line);
    if (printer->line.size > 0) {
        buffer_puts(printer->out, "  ");
        end_line(printer);
    }
    if (row->stack_is_sample)
        buffer_puts(printer->out, "  at its latest CPU sample\n");
    else if (row->state == ROW_RUNNING && row->slot.reason == WIRE_NOT_WAITING)
        buffer_puts(printer->out, "  has no CPU sample yet\n");
    print_stack(printer, catalog, row->key.stack, CATALOG_MAX_FRAMES);
    if (row->slot.creator_tid != 0)
        print_creator(printer, row);
}

static void print_deadlock(struct printer *printer, const struct deadlock *deadlock)
{
    buffer_printf(&printer->line, "%s%s: ", deadlock->is_confirmed ? "" : "probable ",
                  deadlock->is_stall ? "stall" : "deadlock");
    describe_deadlock(printer->survey, deadlock, &printer->line);
    end_line(printer);
    VEC_EACH (member, &deadlock->members)
        print_row(printer, &printer->survey->rows.all.items[*member]);
    buffer_putc(printer->out, '\n');
}

/* "3 threads (2 mutex, 1 running)" */
static void put_census(struct buffer *line, const struct row *rows, size_t count, const char *noun)
{
    struct {
        const char *name;
        size_t count;
    } states[MOST_STATES] = {0};
    for (size_t i = 0; i < count; i++) {
        const char *name = row_state_name(&rows[i]);
        size_t at = 0;
        while (states[at].name != NULL && strcmp(states[at].name, name) != 0)
            at++;
        states[at].name = name;
        states[at].count++;
    }
    buffer_printf(line, "%zu %s%s", count, noun, count == 1 ? "" : "s");
    for (size_t at = 0; states[at].name != NULL; at++)
        buffer_printf(line, "%s%zu %s", at == 0 ? " (" : ", ", states[at].count, states[at].name);
    buffer_puts(line, count > 0 ? ")" : "");
}

/* Prints the process whose rows begin at `rows`, and returns how many are its. */
static size_t print_process(struct printer *printer, const struct row *rows, size_t left)
{
    const struct process *process = rows->process;
    size_t count = 0;
    size_t threads = 0;
    for (; count < left && rows[count].process == process; count++)
        threads += !row_is_fiber(&rows[count]);

    buffer_printf(&printer->line,
                  "%s (pid %d)%s: ", catalog_text(process->catalog, process->name),
                  process->pid, process->threads->is_judged ? ", as it ended" : "");
    put_census(&printer->line, rows, threads, "thread");
    if (count > threads) {
        buffer_puts(&printer->line, ", ");
        put_census(&printer->line, rows + threads, count - threads, "fiber");
    }
    end_line(printer);
    for (size_t i = 0; i < count && printer->out->size <= printer->limit; i++)
        print_row(printer, &rows[i]);
    return count;
}

void survey_print_text(const struct survey *survey, size_t limit, struct buffer *out)
{
    struct printer printer = {.survey = survey, .out = out, .limit = limit};
    VEC_EACH (deadlock, &survey->deadlocks.all)
        print_deadlock(&printer, deadlock);
    VEC_EACH (stall, &survey->deadlocks.stalls)
        print_deadlock(&printer, stall);

    struct warnings notes = {0};
    describe_limits(survey, &notes);
    VEC_EACH (note, &notes.lines)
        buffer_printf(out, "note: %s\n\n", *note);
    warnings_free(&notes);

    size_t count = survey->rows.all.count;
    if (count == 0)
        buffer_puts(out, "no threads: no profiled process is running\n");
    for (size_t i = 0; i < count;) {
        buffer_puts(out, i > 0 ? "\n" : "");
        i += print_process(&printer, &survey->rows.all.items[i], count - i);
    }
    buffer_free(&printer.line);
}
