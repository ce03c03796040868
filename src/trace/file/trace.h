/* trace.h: an execution trace, opened for reading, and the words its analyses share.
 *
 * Every time is in nanoseconds since the trace began. Threads and fibers are both "rows",
 * numbered from 0 in the same way by every analysis of one trace. An open trace never changes,
 * so any number of threads may analyse it at once. Nothing in src/trace/ is signal-safe.
 */
#ifndef SONDE_TRACE_FILE_TRACE_H
#define SONDE_TRACE_FILE_TRACE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/file.h"
#include "profile/profile.h"

#define TRACE_FILE_NAME "trace.sonde" /* In a recording's folder. */
#define TRACE_NO_ROW UINT32_MAX
#define TRACE_NO_STACK 0
#define TRACE_WHOLE ((struct trace_range){0, INT64_MAX})

struct trace;

struct trace_range {
    int64_t from, to;
};

static inline int64_t trace_clamp(int64_t value, int64_t low, int64_t high)
{
    return value < low ? low : value > high ? high : value;
}

/* The columns of a thread's time. Each nanosecond of its life is in exactly one. */
enum trace_state {
    TRACE_EXEC,
    TRACE_SCHED_WAIT,
    TRACE_IO,
    TRACE_BLOCK,
    TRACE_SLEEP,
    TRACE_SYSCALL,
    TRACE_UNKNOWN,
    TRACE_STATE_COUNT
};

/* Why a thread waits. Files store these numbers: add at the end. */
enum trace_reason {
    TRACE_BUSY, /* It does not. */
    TRACE_WAIT_MUTEX,
    TRACE_WAIT_RWLOCK,
    TRACE_WAIT_SPIN,
    TRACE_WAIT_COND,
    TRACE_WAIT_SEM,
    TRACE_WAIT_BARRIER,
    TRACE_WAIT_JOIN,
    TRACE_WAIT_FUTEX,
    TRACE_WAIT_SLEEP,
    TRACE_WAIT_IO,
    TRACE_WAIT_SYSCALL,
    TRACE_WAIT_START, /* Created, and not yet running. */
    TRACE_WAIT_YIELD, /* A fiber that could run. */
    TRACE_WAIT_PARK,  /* A fiber that waits to be woken. */
    TRACE_WAIT_LOCK,  /* One that the program reports itself. */
    TRACE_REASON_COUNT
};

struct trace_info {
    const char *name;     /* Of the source, for messages. */
    int64_t wall_time_ns; /* When the trace began, since 1970. */
    int64_t duration_ns;
    uint64_t event_count, event_bytes, file_bytes;
    const char *const *warnings; /* A cut file, and what the recorder could not do. */
    size_t warning_count;
};

/* Whether these first bytes of a file (8 suffice) are a trace's. */
bool trace_has_magic(const void *data, size_t size);

/* Refuses what is no trace, gzipped or not, before it is all read or unpacked. */
file_check trace_check_start;

/* Each checks the whole file and returns NULL if it is no trace, is damaged or is of a newer
 * version. A cut file opens, with a warning. `path` may be a recording's folder, or "-". */
struct trace *trace_open(const char *path, struct error *err);
struct trace *trace_open_memory(const void *data, size_t size, const char *name, struct error *err);

/* Accepts NULL. */
void trace_close(struct trace *trace);

const struct trace_info *trace_info(const struct trace *trace);

/* The part of `range` that lies within the trace. */
struct trace_range trace_clip(const struct trace *trace, struct trace_range range);

struct trace_frame {
    const char *function, *file; /* Never NULL; valid while the trace is open. */
    const char *object;          /* The path of the executable or library. */
    int line;
    bool inlined;
};

/* Fills `frames`, leaf first, and returns how many: at most `capacity`, 0 for TRACE_NO_STACK. */
size_t trace_stack_frames(const struct trace *trace, uint32_t stack, struct trace_frame *frames,
                          size_t capacity);

/* Enough frames for any stack, with its inlined functions. */
enum { TRACE_FRAME_LIMIT = 512 };

/* Whether the frame belongs to the C library or to a language's own library. */
bool trace_frame_is_runtime(const struct trace_frame *frame);

/* The innermost function of the stack that is not the C library's or a language's own, else its
 * leaf; "" for TRACE_NO_STACK. */
const char *trace_stack_summary(const struct trace *trace, uint32_t stack);

/* "exec", "sched_wait", "io", "block", "sleep", "syscall", "unknown". */
const char *trace_state_name(enum trace_state state);

/* "busy", "mutex", "cond", "io"… */
const char *trace_reason_name(enum trace_reason reason);

/* The column that a wait's blocked time belongs to. */
static inline enum trace_state trace_reason_state(enum trace_reason reason)
{
    static const uint8_t states[TRACE_REASON_COUNT] = {
        [TRACE_WAIT_MUTEX] = TRACE_BLOCK,      [TRACE_WAIT_RWLOCK] = TRACE_BLOCK,
        [TRACE_WAIT_SPIN] = TRACE_BLOCK,       [TRACE_WAIT_COND] = TRACE_BLOCK,
        [TRACE_WAIT_SEM] = TRACE_BLOCK,        [TRACE_WAIT_BARRIER] = TRACE_BLOCK,
        [TRACE_WAIT_JOIN] = TRACE_BLOCK,       [TRACE_WAIT_FUTEX] = TRACE_BLOCK,
        [TRACE_WAIT_SLEEP] = TRACE_SLEEP,      [TRACE_WAIT_IO] = TRACE_IO,
        [TRACE_WAIT_SYSCALL] = TRACE_SYSCALL,  [TRACE_WAIT_START] = TRACE_SCHED_WAIT,
        [TRACE_WAIT_YIELD] = TRACE_SCHED_WAIT, [TRACE_WAIT_PARK] = TRACE_BLOCK,
        [TRACE_WAIT_LOCK] = TRACE_BLOCK,
    };
    return (enum trace_state)states[reason];
}

#endif
