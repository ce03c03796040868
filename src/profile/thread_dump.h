/* thread_dump.h: where each thread and fiber of some processes was, and who waited for whom.
 *
 * A dump owns all that it points to, and so outlives the collector that filled it. Its text is the
 * program's own: escape it where it is shown. Empty when zeroed. Not signal-safe.
 */
#ifndef SONDE_PROFILE_THREAD_DUMP_H
#define SONDE_PROFILE_THREAD_DUMP_H

#include "base/buffer.h"
#include "base/intern.h"
#include "base/warnings.h"

/* The last dump, in a recording's folder. docs/threads.md describes both formats. */
#define THREADS_TEXT_FILE "threads.txt"
#define THREADS_JSON_FILE "threads.json"

#define DUMP_NO_THREAD UINT32_MAX

struct dump_line {
    const char *function, *file; /* "" when unknown. */
    int32_t line;
};

/* The functions at one address. All but the last are inlined. */
struct dump_location {
    bool is_marker; /* It stands for no code, as [truncated] does. */
    size_t line_count;
    struct dump_line lines[];
};

struct dump_stack {
    size_t depth;
    const struct dump_location *locations[]; /* Leaf first. */
};

struct dump_label {
    const char *key, *value;
};

struct dump_process {
    int pid;
    const char *name;
    bool has_ended; /* Its threads are shown as it left them. */
    bool is_forked; /* It may hold locks of threads that only its parent has. */
};

enum dump_wait_kind {
    DUMP_WAIT_NONE, /* Or no more is known than the state. */
    DUMP_WAIT_LOCK, /* This and the next four have an `object`. */
    DUMP_WAIT_CONDITION,
    DUMP_WAIT_SEMAPHORE,
    DUMP_WAIT_BARRIER,
    DUMP_WAIT_FUTEX,
    DUMP_WAIT_JOIN,
    DUMP_WAIT_ACCEPT,
    DUMP_WAIT_POLL,
    DUMP_WAIT_CHILD,
    DUMP_WAIT_SIGNAL,
    DUMP_WAIT_DESCRIPTOR,
    DUMP_WAIT_KIND_COUNT
};

enum dump_holder {
    DUMP_HOLDER_UNKNOWN,
    DUMP_HOLDER_THREAD,
    DUMP_HOLDER_READERS,
    DUMP_HOLDER_NOBODY, /* The lock was just released. */
    DUMP_HOLDER_EXITED,
};

struct dump_wait {
    enum dump_wait_kind kind;
    int64_t duration_ns;
    bool is_timed; /* Its start was seen. Otherwise it has lasted at least so long. */
    bool has_timeout;
    const char *object; /* The symbol or address of the lock, condition…; or NULL. */
    int descriptor;
    uint32_t thread; /* That holds the lock or is being joined, or DUMP_NO_THREAD. */

    const char *lock_kind; /* "mutex", "rwlock"… */
    bool leaves_condition; /* A condition wait is taking its mutex back. */
    enum dump_holder holder;
    uint32_t holder_tid; /* As its process sees it. */
};

struct dump_thread {
    uint32_t process; /* An index, as are `creator`, a wait's `thread` and a deadlock's members. */
    bool is_fiber;
    uint32_t id; /* A thread's tid, or a fiber's serial number. */
    uint32_t tid;
    uint32_t running_on; /* The tid that runs this fiber now, or 0. */
    const char *name, *process_name, *state;
    const struct dump_label *labels;
    size_t label_count;
    struct dump_wait wait;
    const char *crash; /* The signal that it died of, and its cause; or NULL. */

    const struct dump_stack *stack;
    bool stack_is_sample; /* The thread runs, and this is its latest CPU sample. */
    bool lacks_sample;    /* It runs, and has none yet. */

    uint32_t creator;                       /* Or DUMP_NO_THREAD. */
    uint32_t creator_tid;                   /* As its process sees it; 0 if unknown. */
    const struct dump_stack *creator_stack; /* Or NULL. */
};

struct dump_deadlock {
    bool owner_has_exited; /* Otherwise it is a cycle, and each member waits for the next. */
    bool is_confirmed;     /* Every holder was read from its lock. */
    bool is_stall;         /* A timeout will end it. */
    const uint32_t *members;
    size_t member_count;
};

struct thread_dump {
    VEC(struct dump_process) processes;
    VEC(struct dump_thread) threads;     /* Process by process, threads before fibers. */
    VEC(struct dump_deadlock) deadlocks; /* Stalls last. */
    struct warnings unseen;              /* A sentence for each thing that could not be seen. */
    struct intern texts;
    struct arena storage;
};

enum dump_format { DUMP_TEXT, DUMP_JSON };

/* Appends the dump. It leaves threads out once `out` has passed `limit` bytes. */
typedef void thread_dump_printer(const struct thread_dump *dump, enum dump_format format,
                                 size_t limit, struct buffer *out);

/* A copy of `text` that lasts as long as the dump. */
const char *thread_dump_text(struct thread_dump *dump, const char *text);

/* Frees everything and leaves the dump empty. */
void thread_dump_free(struct thread_dump *dump);

/* These phrases are here because the profile `threads` stores them too. Each appends to `out`. */

/* 'thread 12 "worker"' */
void thread_dump_put_name(const struct dump_thread *thread, struct buffer *out);

/* 'waits for mutex table_lock, held by thread 13 "flusher"'. Nothing if the state says all. */
void thread_dump_put_wait(const struct thread_dump *dump, const struct dump_thread *thread,
                          struct buffer *out);

/* The name, the first function on the stack that is not the runtime's, and the wait. */
void thread_dump_put_summary(const struct thread_dump *dump, const struct dump_thread *thread,
                             struct buffer *out);

#endif
