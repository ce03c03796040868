/* records.h: what the agent tells the collector, in the order of one ring per process.
 *
 * A record is a header word (ring.h) and one of the bodies below, padded to whole words.
 * Objects, stacks, label sets and thread names are defined before the first record that uses
 * them. A definition may be repeated. Times are CLOCK_MONOTONIC nanoseconds, and a record
 * is queued a little after its time, so times across threads are only nearly in order.
 * Thread ids are those of the host's own pid namespace.
 */
#ifndef SONDE_WIRE_RECORDS_H
#define SONDE_WIRE_RECORDS_H

#include <stdint.h>

enum wire_type {
    WIRE_OBJECT = 1,    /* wire_object */
    WIRE_STACK,         /* wire_stack */
    WIRE_LABEL,         /* wire_label */
    WIRE_THREAD_NAME,   /* wire_thread_name */
    WIRE_THREAD_CREATE, /* wire_thread_create, from the creator; only while tracing */
    WIRE_THREAD_START,  /* wire_thread_start */
    WIRE_THREAD_END,    /* wire_thread_end */
    WIRE_FORK,          /* wire_fork */
    WIRE_CPU,           /* wire_cpu */
    WIRE_ALLOC,         /* wire_alloc */
    WIRE_FREE,          /* wire_free; also removes a resource */
    WIRE_UNFREE,        /* wire_free: realloc failed, so this thread's last free did not happen */
    WIRE_RESOURCE,      /* wire_resource */
    WIRE_CONTENTION,    /* wire_contention */
    WIRE_WAIT,          /* wire_wait */
    /* These six come only while tracing. */
    WIRE_WAKE,         /* wire_wake */
    WIRE_POLLED_READ,  /* wire_wake: the first read of an IPC id after a traced poll */
    WIRE_SUMS,         /* wire_sums */
    WIRE_MARK,         /* wire_mark */
    WIRE_FIBER,        /* wire_fiber */
    WIRE_CLOCKS,       /* wire_thread_end: a live thread's, as it registers and at exit or exec */
    WIRE_SAMPLE,       /* wire_sample */
    WIRE_CRASH,        /* wire_crash */
    WIRE_LAST_STACK,   /* wire_last_stack */
    WIRE_CHILD_CRASH,  /* wire_child_crash */
    WIRE_UNSEEN,       /* wire_unseen */
    WIRE_PYTHON,       /* wire_python */
    WIRE_PYTHON_FRAME, /* wire_python_frame */
    WIRE_ALLOCATOR,    /* wire_allocator (plan.h) */
    WIRE_GENERATED,    /* wire_generated (generated.h) */
    WIRE_MAPPING,      /* wire_mapping */
    WIRE_TYPE_COUNT
};

/* Why a thread waits. */
enum wire_reason {
    WIRE_NOT_WAITING,
    WIRE_ON_MUTEX,
    WIRE_ON_RWLOCK,
    WIRE_ON_SPINLOCK, /* On a CPU all the while. */
    WIRE_ON_CUSTOM,   /* A lock that the program reports itself. */
    WIRE_ON_COND,
    WIRE_ON_SEM,
    WIRE_ON_BARRIER,
    WIRE_ON_JOIN,
    WIRE_ON_FUTEX, /* Through syscall(): a lock only if the waiter's stack says so. */
    WIRE_ON_SLEEP,
    WIRE_ON_IO,     /* Reads, writes, connect, fsync. */
    WIRE_ON_ACCEPT, /* These three are `io` to users too, and are apart because they are... */
    WIRE_ON_POLL,   /* ...mostly idleness: poll, select, epoll... */
    WIRE_ON_CHILD,  /* ...and waitpid. */
    WIRE_ON_SIGNAL, /* pause, sigsuspend, sigwait. */
    WIRE_REASON_COUNT
};

/* The value of the `reason` label. Signal-safe. */
static inline const char *wire_reason_name(unsigned reason)
{
    static const char *const names[WIRE_REASON_COUNT] = {
        "none", "mutex", "rwlock", "spinlock", "lock", "cond", "sem", "barrier",
        "join", "futex", "sleep",  "io",       "io",   "io",   "io",  "signal"};
    return reason < WIRE_REASON_COUNT ? names[reason] : "unknown";
}

enum {
    WIRE_MAX_FRAMES = 1000,
    WIRE_MAX_OBJECTS = 65536, /* Loaded at once. The index of an unloaded one is used again. */
    WIRE_PYTHON_OBJECT = WIRE_MAX_OBJECTS - 1, /* No object's: it marks a wire_python_frame. */
    WIRE_MAX_LABEL_SETS = 32768,
    WIRE_MAX_TEXT = 255, /* Of a label, or of a region's, mark's or resource's name. */
    WIRE_NAME_SIZE = 16, /* A thread's name, with its NUL. */
};

/* A frame is an object's index and an address in that ELF file, ready to be looked up: a
 * caller's is already its return address less one. Index 0 is code in no object, as a JIT's,
 * with its run-time address. So a frame keeps its meaning when a library is unloaded. */
#define WIRE_FRAME(object, address) ((uint64_t)(object) << 48 | WIRE_FRAME_ADDRESS(address))
#define WIRE_FRAME_OBJECT(frame) ((uint32_t)((frame) >> 48))
#define WIRE_FRAME_ADDRESS(frame) ((frame) & ((UINT64_C(1) << 48) - 1))

enum {
    WIRE_OBJECT_EXECUTABLE = 1,
    WIRE_OBJECT_VDSO = 2,
    WIRE_OBJECT_NO_HEADERS = 4,   /* They are not in memory: all its range is given as text. */
    WIRE_OBJECT_LACKS_TABLES = 8, /* Asks for the unwind tables in its files (tables.h). */
    WIRE_OBJECT_UNLOADED = 16,    /* Only the index and the serial are given. */
};

/* Sent when a stack first passes through the object; the executable's is sent at once. */
struct wire_object {
    uint32_t index, flags;
    uint64_t bias;                 /* Run-time address less ELF address. */
    uint64_t start, end;           /* All of its run-time range, data included. */
    uint64_t text_start, text_end; /* Its executable range, in whole pages... */
    uint64_t text_offset;          /* ...and where that starts in the file. */
    int64_t time_ns;               /* It was loaded by this time; 0 if with the program. */
    uint32_t serial;               /* Differs from that of any earlier object with this index. */
    uint32_t build_id_size;        /* 0 if it has none. */
    uint8_t build_id[32];
    char path[]; /* Absolute where it could be made so; ends with NUL. */
};

enum { WIRE_STACK_TRUNCATED = 1 };

struct wire_stack {
    uint64_t id;     /* A hash of the rest; never 0. */
    uint64_t parent; /* 0, or the stack of the parked fiber that this one works for: its root. */
    uint32_t flags, frame_count;
    uint64_t frames[]; /* Leaf first, without the agent's own. Waits and allocations have the
                          caller of the wrapped function as their leaf. */
};

/* A line of a Python function. It is defined again when stacks are. */
struct wire_python_frame {
    uint64_t id; /* What stands for it in a stack: a hash of the rest, in WIRE_PYTHON_OBJECT. */
    int32_t line, first_line;
    char text[]; /* The function, NUL, the file, NUL. */
};

enum wire_python_note {
    WIRE_PYTHON_OTHER_VERSION,
    WIRE_PYTHON_OTHER_BUILD,
    WIRE_PYTHON_UNREADABLE,
    WIRE_PYTHON_POOLS_LATE,   /* Its small objects are sampled, but not from the start... */
    WIRE_PYTHON_POOLS_UNSEEN, /* ...or not at all. */
    WIRE_PYTHON_NOTE_COUNT
};

/* Something of its Python that is not seen. */
struct wire_python {
    uint32_t kind, version; /* As PY_VERSION_HEX, or 0. */
};

/* Set `id` is set `parent` (0 is empty) with one more label, which hides any of that key. */
struct wire_label {
    uint32_t id, parent;
    char text[]; /* The key, NUL, the value, NUL. */
};

/* The name of the header's thread in its later records. */
struct wire_thread_name {
    char name[WIRE_NAME_SIZE];
};

/* When and where something happened. */
struct wire_origin {
    int64_t time_ns;
    uint64_t stack;  /* 0 if it could not be taken or queued. */
    uint32_t labels; /* A label set, or 0. */
    uint32_t fiber;  /* The serial of the fiber that ran or was worked for, or 0. */
};

/* Queued once the thread exists, so possibly after its start; the time is from before. */
struct wire_thread_create {
    struct wire_origin origin;
    uint64_t routine; /* A stack of one frame: the start function. */
    uint32_t serial, reserved;
};

/* Threads that ran before recording began have no such record: see their slots. */
struct wire_thread_start {
    int64_t time_ns;
    uint64_t routine; /* As above, or 0 for the first thread and those started out of sight. */
    uint32_t serial, reserved;
};

/* Missing for threads that end with their process. */
struct wire_thread_end {
    int64_t time_ns, cpu_ns;
    int64_t run_delay_ns; /* From schedstat while tracing, else -1. */
    uint32_t serial, reserved;
};

/* The thread is ending. `blocked_ns` is its age, less its time on a CPU and in the queue for one,
 * and less its slot's `waited_ns`. */
struct wire_unseen {
    int64_t time_ns, age_ns, blocked_ns;
};

/* The process is about to fork. The child's segment names this one and `serial`. The child
 * sends frees for blocks that were live here at this point. Serial 0 stands for a spawned
 * program instead, whose hello may come after this process has ended. */
struct wire_fork {
    uint64_t serial;
};

/* Adds to a kind of profile that needs no record of its own. */
struct wire_sample {
    struct wire_origin origin;
    int64_t count, amount;
    uint32_t kind, reserved; /* A kind_id (tables/kinds.h). */
};

struct wire_cpu {
    struct wire_origin origin;
    int64_t period_ns;
    uint32_t periods;  /* More than 1 when expiries were merged. */
    uint32_t is_drawn; /* By lot, for time that no timer covered. It needed no tick. */
};

/* A key is a block's address. These bits set apart the keys of a custom allocator's blocks,
 * which may lie inside another block, and those of resources. */
#define WIRE_KEY_CUSTOM (UINT64_C(1) << 62)
#define WIRE_KEY_RESOURCE (UINT64_C(1) << 61)

/* A sampled block. If its key is still live, the older block was freed out of sight. Key 0 is
 * a block whose free would not be seen. */
struct wire_alloc {
    struct wire_origin origin;
    uint64_t key, size;
    uint64_t rate; /* The mean gap under which it was sampled; 1 is exact. 0 adds to the block. */
};

struct wire_free {
    uint64_t key;
    int64_t time_ns;
};

/* A call that began `duration_ns` before the origin's time has unmapped one range, and then mapped
 * another. Each is a start and an end, which are equal if there is none. */
struct wire_mapping {
    struct wire_origin origin;
    int64_t duration_ns;
    uint64_t unmapped[2], mapped[2];
};

/* One counted thing in the program's own profile `name`. Never sampled. */
struct wire_resource {
    struct wire_origin origin;
    uint64_t key;
    int64_t amount;
    char name[];
};

/* Waiting time charged to the holder, whose thread is the header's and whose release is the
 * origin. Already scaled up. `count` is 0 for the rest of a wait that went on after that
 * release, until the waiter ran. */
struct wire_contention {
    struct wire_origin origin;
    uint64_t lock;
    uint64_t waiter_stack; /* Of one waiter: tells a futex that is a lock from one that is not. */
    int64_t delay_ns;
    uint32_t count, reason;
    int64_t waiters; /* Scaled up like the delay. Dividing by it gives how long that went on. */
};

enum {
    WIRE_WAIT_TRACED = 1,      /* For the trace: the thread's clock was read. */
    WIRE_WAIT_TIMED_OUT = 2,   /* Nobody woke it. */
    WIRE_WAIT_NEVER_SLEPT = 4, /* A long call that the kernel never put to sleep. */
    WIRE_WAIT_TAKES_TURNS = 8, /* On a condition or semaphore that is used as a lock. */
};

/* While tracing, a wait of this length has a record; shorter ones are summed. */
#define WIRE_TRACED_WAIT_NS 20000

/* Sent when a wait ends; the origin's time is its start. */
struct wire_wait {
    struct wire_origin origin;
    int64_t duration_ns;
    /* The address of what was waited for, an IPC id, or the pthread_t of a joined thread,
     * which that thread stamps as a WIRE_WAKE when it ends. */
    uint64_t object;
    /* For `block`, when not 0: add (rate / duration, rate) if the duration is below this rate,
     * else (1, duration). */
    int64_t block_rate_ns;
    int64_t cpu_ns; /* The thread's CPU clock at the end, if traced. */
    uint32_t reason, flags;
};

/* The time that a wait stands for in `block`. */
static inline int64_t wire_wait_weight(const struct wire_wait *wait)
{
    if (wait->block_rate_ns == 0)
        return 0;
    return wait->duration_ns > wait->block_rate_ns ? wait->duration_ns : wait->block_rate_ns;
}

/* Marks the id of a pipe, one direction of a socket pair, or an eventfd. It is the same in
 * every process. */
#define WIRE_IPC_ID (UINT64_C(1) << 63)

/* Timed just before the release, signal, post or write. */
struct wire_wake {
    int64_t time_ns;
    uint64_t object;
    uint32_t reason;
    uint32_t count; /* How many waiters it can wake; UINT32_MAX is all. */
};

/* Elapsed time in waits and calls too short for a record of their own, since the thread's
 * last such record. Much of it may be time on a CPU. Sent before a traced wait or the thread's
 * end once it amounts to 100 us, and otherwise with each millisecond summed. */
struct wire_sums {
    int64_t time_ns;
    uint32_t sync_ns, io_ns, sleep_ns, reserved;
};

enum {
    WIRE_CRASH_OVERFLOW = 1, /* Of the stack. */
    WIRE_CRASH_BAD_JUMP = 2, /* To the address. After a call, the stack begins at that call. */
};

/* The header's thread has met a signal that is about to end the process. */
struct wire_crash {
    struct wire_origin origin;
    uint64_t address; /* Of a fault. This and the next three are from the siginfo. */
    int32_t signal, code, sender;
    uint32_t flags;
};

/* Follows a crash: the header's thread is asleep here, and its slot has no stack. */
struct wire_last_stack {
    struct wire_origin origin;
    uint32_t sequence, reserved; /* Of its slot. */
};

/* A wait has found that a child died of a crash's signal. */
struct wire_child_crash {
    int64_t time_ns;
    int32_t pid, signal;
};

enum wire_mark_kind {
    WIRE_GC_BEGIN,
    WIRE_GC_END,
    WIRE_SWEEP_BEGIN,
    WIRE_SWEEP_END,
    WIRE_REGION_BEGIN, /* Regions nest within a fiber, or else within a thread. */
    WIRE_REGION_END,
    WIRE_LOG,
};

struct wire_mark {
    struct wire_origin origin; /* Only a region's beginning and a log mark have a stack. */
    uint32_t kind;
    char text[]; /* Ends with NUL. */
};

enum wire_fiber_kind {
    WIRE_FIBER_CREATE, /* It is runnable. */
    WIRE_FIBER_SWITCH, /* This thread now runs it; 0 is the thread's own stack. The fiber that
                          ran before is runnable, unless it reported a wait or its end. */
    WIRE_FIBER_WAIT,
    WIRE_FIBER_WAKE, /* By the origin's fiber, or else by the thread. */
    WIRE_FIBER_END,
};

struct wire_fiber {
    struct wire_origin origin;
    uint64_t routine; /* At creation, as a thread's. */
    uint32_t kind, serial;
    uint32_t reason, reserved; /* Of a wait. */
    char name[WIRE_NAME_SIZE];
};

#endif
