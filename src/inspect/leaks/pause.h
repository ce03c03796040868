/* pause.h: stops every thread of another process for as long as one function runs.
 *
 * The threads are traced only meanwhile, and the kernel lets them go if this process dies. A call
 * that the stop cut short starts again, and a signal that came meanwhile is passed on. A thread
 * that sleeps in a transfer is left asleep, since the call would return short.
 * Any thread; not signal-safe.
 */
#ifndef SONDE_INSPECT_LEAKS_PAUSE_H
#define SONDE_INSPECT_LEAKS_PAUSE_H

#include "arch/arch.h"
#include "base/error.h"
#include "base/memory.h"
#include "inspect/task.h"

enum pause_outcome {
    PAUSE_STOPPED,
    PAUSE_IN_TRANSFER, /* Of these, only `tid` and `name` are known. */
    PAUSE_TOO_SLOW,
};

struct paused_thread {
    pid_t tid;
    char name[WIRE_NAME_SIZE];
    enum pause_outcome outcome;
    long call; /* The system call that it is in, or -1. */
    struct registers registers;
    uint64_t thread_pointer;
    VEC(uint64_t) vector_words; /* Those that are not 0. */
};

typedef VEC(struct paused_thread) paused_threads;

/* Whether the process lives and may be traced. The error names the cause and the cure. */
bool pause_is_allowed(pid_t pid, struct error *err);

/* Runs on a thread of its own, with `threads` filled. */
typedef bool pause_work(void *context, struct error *err);

/* Fills the empty `threads`, runs `work`, and sets how long the first thread was stopped. False if
 * `work` failed or the process has ended. */
bool pause_process(pid_t pid, pause_work *work, void *context, paused_threads *threads,
                   int64_t *paused_ns, struct error *err);

/* Whether a thread that is stopped may be part of the way through a call to an allocator. */
bool paused_thread_is_busy(const struct paused_thread *thread);

void paused_threads_free(paused_threads *threads);

#endif
