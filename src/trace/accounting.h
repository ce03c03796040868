/* accounting.h: splits one thread's life into spans, and each span among the states.
 *
 * The CPU clock says how much of each span was execution. The kernel's total of scheduler delay
 * is known only at readings, so spans are held until one arrives, and the delay is then shared
 * among their time off the CPU. What is left of a wait is its reason's. What is left of a busy
 * stretch is short waits, as far as their sums go, and then system calls; or unknown, if events
 * were lost or a clock could not be read. Spans leave in order and without gaps.
 */
#ifndef SONDE_TRACE_ACCOUNTING_H
#define SONDE_TRACE_ACCOUNTING_H

#include "trace/file/event.h"

/* A whole wait, or a piece of the busy stretch between two. */
struct trace_span {
    int64_t start, end;
    int64_t woken; /* Within the span, if there is a `waker`. */
    int64_t in[TRACE_STATE_COUNT];
    uint32_t row, waker;
    uint32_t stack;         /* Of the wait, or of a CPU sample in the busy piece. */
    uint32_t blocked_stack; /* Where the busy piece was seen in a system call. */
    enum trace_reason reason;
};

struct accounting_piece {
    int64_t start, end, woken, exec;
    int64_t awake, likely; /* Of a wait: its CLAIM_AWAKE, and its other claim but the rest. */
    uint32_t waker, stack, blocked_stack;
    uint8_t reason;
    bool measured; /* `exec` comes from the CPU clock. */
};

/* Time off the CPU, in the order in which scheduler delay claims it. */
enum accounting_claim {
    CLAIM_START, /* Before the first run. */
    CLAIM_BUSY,  /* Preemption. */
    CLAIM_AWAKE, /* Long after a wake-up, though another thread may have taken that one. */
    CLAIM_WOKEN, /* Just after a wake-up. */
    CLAIM_TAIL,  /* The end of a wait whose wake-up was not seen. */
    CLAIM_REST,
    CLAIM_COUNT
};

struct thread_accounting {
    struct trace_range range;                                   /* Spans are cut down to it. */
    int64_t totals[TRACE_STATE_COUNT];                          /* Of the spans that have left. */
    void (*emit)(void *context, const struct trace_span *span); /* May be NULL. */
    void *context;
    bool only_woken; /* Spans without a waker need not be emitted. */
    uint32_t row;
    bool is_fiber, has_cpu, has_delay, has_shorts; /* `charged` holds that baseline. */
    bool delay_known, lossy;                       /* Of the pieces held. */
    int64_t cursor;                                /* Where the last piece ended. */
    int64_t last_wait_end;
    int64_t absorbed; /* No busy piece before this can still turn into a wait. */
    struct trace_clocks charged, read;
    struct {
        enum trace_reason reason; /* TRACE_BUSY if none. */
        int64_t seen, cpu;        /* The last reading that found it there. */
        uint32_t stack;
    } open;
    int64_t sample_time;
    int64_t calls_until; /* It was lately seen asleep in a call that is no wait. */
    uint32_t sample_stack, blocked_stack;
    VEC(struct accounting_piece) pieces;
    size_t covered;              /* Pieces that the last reading accounts for. */
    int64_t claims[CLAIM_COUNT]; /* Their sums. */
};

/* Call with a THREAD event, with `range`, `emit`, `context` and `row` set and the rest zeroed. */
void accounting_open(struct thread_accounting *accounting, const struct trace_event *event);

/* Takes a WAIT event. `waker` is a row. */
void accounting_wait(struct thread_accounting *accounting, const struct trace_event *event,
                     uint32_t waker);

/* Takes any other event of the thread. Its END is for accounting_close. */
void accounting_take(struct thread_accounting *accounting, const struct trace_event *event);

/* Makes a copy that has its own `pieces`. */
void accounting_copy(struct thread_accounting *copy, const struct thread_accounting *accounting);

/* Emits what is left, up to `time` at least, and frees the pieces. */
void accounting_close(struct thread_accounting *accounting, int64_t time);

#endif
