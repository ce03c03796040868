#include "collector/output/describe.h"

#include <string.h>

#include "collector/output/wording.h"
#include "profile/runtime_frames.h"

static struct catalog *catalog_of(const struct row *row)
{
    return row->process->catalog;
}

bool describe_is_locking(const struct row *row)
{
    return reason_has_owner(row->reason) || row->reason == WIRE_ON_SPINLOCK ||
           row->reason == WIRE_ON_CUSTOM ||
           (row->reason == WIRE_ON_FUTEX && catalog_stack_is_lock(catalog_of(row), row->key.stack));
}

bool describe_is_timed(const struct row *row)
{
    return row->since_ns != 0 && row->since_ns == row->slot.wait_start_ns;
}

void describe_thread(const struct row *row, struct buffer *out)
{
    buffer_printf(out, "%s %u \"%s\"", row_is_fiber(row) ? "fiber" : "thread",
                  row_is_fiber(row) ? row->slot.serial : row->tid,
                  catalog_text(catalog_of(row), row->key.thread));
}

static void put_holder(const struct survey *survey, const struct row *row, struct buffer *out)
{
    const struct row *holder =
        row->awaited == NO_ROW ? NULL : &survey->rows.all.items[row->awaited];
    if (holder == row) {
        buffer_puts(out, "which it holds itself");
    } else if (holder != NULL) {
        buffer_puts(out, "held by ");
        describe_thread(holder, out);
        if (holder->process != row->process)
            buffer_printf(out, " of pid %d", holder->process->pid);
    } else if (row->holder.kind == HOLDER_THREAD || row->holder.kind == HOLDER_EXITED) {
        buffer_printf(out, "held by thread %u", row->holder.own_tid);
        if (row->holder.kind == HOLDER_EXITED)
            buffer_puts(out, row->process->began_by == WIRE_GREET_FORK
                                 ? ", which has exited or was left behind by fork"
                                 : ", which has exited");
    } else if (row->holder.kind == HOLDER_NOBODY) {
        buffer_puts(out, "which was just released");
    } else {
        buffer_puts(out, row->holder.kind == HOLDER_READERS ? "held for reading; holder unknown"
                                                            : "holder unknown");
    }
}

static void put_object(const struct row *row, const char *kind, struct buffer *out)
{
    buffer_printf(out, "waits for %s", kind);
    if (row->object != 0) {
        buffer_putc(out, ' ');
        catalog_put_lock_name(catalog_of(row), row->lock, out);
    }
}

void describe_wait(const struct survey *survey, const struct row *row, struct buffer *out)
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
    if (row_is_fiber(row) && row->slot.tid != 0) {
        buffer_printf(out, "is on thread %u", row->slot.tid);
    } else if (describe_is_locking(row)) {
        put_object(row, row->reason == WIRE_ON_FUTEX ? "lock" : wire_reason_name(row->reason), out);
        buffer_puts(out, row->slot.reason == WIRE_ON_COND ? " to leave a condition wait, " : ", ");
        put_holder(survey, row, out);
    } else if (row->awaited != NO_ROW) {
        buffer_puts(out, "waits for ");
        describe_thread(&survey->rows.all.items[row->awaited], out);
        buffer_puts(out, " to end");
    } else if (objects[row->reason] != NULL) {
        put_object(row, objects[row->reason], out);
    } else if (events[row->reason] != NULL) {
        buffer_printf(out, "waits for %s", events[row->reason]);
    } else if (row->reason == WIRE_ON_IO && !row_is_fiber(row) && row->object <= INT32_MAX) {
        buffer_printf(out, "waits for descriptor %d", (int)row->object);
    }
    if (row->has_timeout)
        buffer_puts(out, ", with a timeout");
}

void describe_deadlock(const struct survey *survey, const struct deadlock *deadlock,
                       struct buffer *out)
{
    const struct row *rows = survey->rows.all.items;
    const struct process *process = rows[deadlock->members.items[0]].process;
    size_t count = deadlock->members.count;
    bool is_one_process = true;
    VEC_EACH (member, &deadlock->members)
        is_one_process &= rows[*member].process == process;

    buffer_printf(out, "%zu thread%s of ", count, count == 1 ? "" : "s");
    if (is_one_process)
        buffer_printf(out, "%s (pid %d)", catalog_text(process->catalog, process->name),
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

static const struct symbol_frame *first_own_frame(const struct row *row)
{
    uint64_t frames[CATALOG_MAX_FRAMES];
    size_t count = catalog_stack(catalog_of(row), row->key.stack, frames);
    for (size_t i = 0; i < count && WIRE_FRAME_OBJECT(frames[i]) != CATALOG_MARKS; i++) {
        struct symbol_chain chain = catalog_name_frame(catalog_of(row), frames[i]);
        for (uint32_t j = 0; j < chain.count; j++) {
            if (runtime_frame_kind(chain.frames[j].name) == RUNTIME_NONE)
                return &chain.frames[j];
        }
    }
    return NULL;
}

void describe_member(const struct survey *survey, const struct row *row, struct buffer *out)
{
    describe_thread(row, out);
    const struct symbol_frame *frame = first_own_frame(row);
    if (frame != NULL)
        buffer_printf(out, " in %s", frame->name);
    if (frame != NULL && frame->line > 0)
        buffer_printf(out, " (%s:%d)", basename(frame->file), frame->line);
    buffer_putc(out, ' ');
    describe_wait(survey, row, out);
}

void describe_limits(const struct survey *survey, struct warnings *notes)
{
    size_t unknown = 0;
    bool is_denied = false;
    VEC_EACH (row, &survey->rows.all) {
        enum holder_kind kind = row->holder.kind;
        unknown += (kind == HOLDER_UNKNOWN || kind == HOLDER_READERS) && !row_is_fiber(row) &&
                   describe_is_locking(row);
        is_denied |= row->process->threads->is_denied;
    }
    if (unknown > 0)
        warnings_add(notes,
                     "%zu thread%s for a lock that records no owner, so a cycle of waits may be "
                     "hidden.",
                     unknown, unknown == 1 ? " waits" : "s wait");
    if (is_denied)
        warnings_add(notes, "%s", wording_memory_denied);
}
