#include "trace/file/trace.h"

#include <string.h>

#include "base/text.h"
#include "trace/file/reader.h"

const char *trace_state_name(enum trace_state state)
{
    static const char *const names[TRACE_STATE_COUNT] = {"exec",  "sched_wait", "io",     "block",
                                                         "sleep", "syscall",    "unknown"};
    return names[state];
}

const char *trace_reason_name(enum trace_reason reason)
{
    static const char *const names[TRACE_REASON_COUNT] = {
        [TRACE_BUSY] = "busy",
        [TRACE_WAIT_MUTEX] = "mutex",
        [TRACE_WAIT_RWLOCK] = "rwlock",
        [TRACE_WAIT_SPIN] = "spinlock",
        [TRACE_WAIT_COND] = "cond",
        [TRACE_WAIT_SEM] = "sem",
        [TRACE_WAIT_BARRIER] = "barrier",
        [TRACE_WAIT_JOIN] = "join",
        [TRACE_WAIT_FUTEX] = "futex",
        [TRACE_WAIT_SLEEP] = "sleep",
        [TRACE_WAIT_IO] = "io",
        [TRACE_WAIT_SYSCALL] = "syscall",
        [TRACE_WAIT_START] = "start",
        [TRACE_WAIT_YIELD] = "yield",
        [TRACE_WAIT_PARK] = "park",
        [TRACE_WAIT_LOCK] = "lock",
    };
    return names[reason];
}

const struct trace_info *trace_info(const struct trace *trace)
{
    return &trace->info;
}

struct trace_range trace_clip(const struct trace *trace, struct trace_range range)
{
    range.from = trace_clamp(range.from, 0, trace->info.duration_ns);
    range.to = trace_clamp(range.to, range.from, trace->info.duration_ns);
    return range;
}

size_t trace_stack_frames(const struct trace *trace, uint32_t stack, struct trace_frame *frames,
                          size_t capacity)
{
    const struct profile *names = trace->names;
    size_t depth;
    const uint32_t *locations = trace_stack_locations(trace, stack, &depth);
    size_t count = 0;
    for (size_t i = 0; i < depth && count < capacity; i++) {
        const struct profile_location *location = &names->locations.items[locations[i]];
        const char *object =
            location->mapping == PROFILE_NO_MAPPING
                ? ""
                : profile_text(names, names->mappings.items[location->mapping].file);
        if (location->line_count == 0)
            frames[count++] = (struct trace_frame){"[unknown]", "", object, 0, false};
        for (uint32_t j = 0; j < location->line_count && count < capacity; j++) {
            const struct profile_line *line = &names->lines.items[location->first_line + j];
            const struct profile_function *function = &names->functions.items[line->function];
            frames[count++] = (struct trace_frame){profile_text(names, function->name),
                                                   profile_text(names, function->file), object,
                                                   line->line, j + 1 < location->line_count};
        }
    }
    return count;
}

bool trace_frame_is_runtime(const struct trace_frame *frame)
{
    static const char *const objects[] = {
        "libc.so",         "libc-",    "libpthread", "ld-linux", "libc++", "libstdc++",  "libstd-",
        "libboost_thread", "libsonde", "libgc.so",   "libglib-", "[vdso]", "linux-vdso", NULL};
    static const char *const functions[] = {
        "std::",       "core::",      "alloc::", "boost::",
        "__gnu_cxx::", "__gthread_",  "__rust",  "execute_native_thread_routine",
        "[",           "F as core::", NULL};
    const char *slash = strrchr(frame->object, '/');
    const char *name = frame->function + strspn(frame->function, "<&");
    return text_starts_with_any(slash ? slash + 1 : frame->object, objects) ||
           text_starts_with_any(name, functions);
}

const char *trace_stack_summary(const struct trace *trace, uint32_t stack)
{
    struct trace_frame frames[TRACE_FRAME_LIMIT];
    size_t count = trace_stack_frames(trace, stack, frames, COUNT_OF(frames));
    for (size_t i = 0; i < count; i++)
        if (!trace_frame_is_runtime(&frames[i]))
            return frames[i].function;
    return count > 0 ? frames[0].function : "";
}
