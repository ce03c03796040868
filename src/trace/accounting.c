#include "trace/accounting.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"

enum {
    /* Waking an idle CPU takes up to this long, which the kernel does not count as delay. */
    WAKE_LATENCY_NS = 200000,
    /* A running thread's CPU time, read from outside, is behind by up to one kernel tick. */
    STALE_CPU_NS = 10000000,
    /* The delay after a wait does not grow with the wait, so no wait weighs more than this. */
    TAIL_NS = 10000000,
    CALLS_REMEMBERED_S = 3,
    PIECES_WANTED = 4096,
    PIECES_LIMIT = 65536,
};

/* How much of each claim is delay, and where the rest of the busy pieces' idle time goes. */
struct delay_shares {
    double delayed[CLAIM_COUNT];
    double short_share[TRACE_SHORT_COUNT];
    int64_t delay_used, unexplained;
    enum trace_state leftover;
    bool has_shorts;
};

static inline int64_t idle_of(const struct accounting_piece *piece)
{
    return piece->end - piece->start - piece->exec;
}

static inline enum accounting_claim likely_claim(const struct accounting_piece *wait)
{
    if (wait->reason == TRACE_WAIT_START)
        return CLAIM_START;
    return wait->waker != TRACE_NO_ROW ? CLAIM_WOKEN : CLAIM_TAIL;
}

/* Call once the wait's execution and its waker are known. */
static inline void weigh_wait(const struct thread_accounting *accounting,
                              struct accounting_piece *wait)
{
    int64_t idle = idle_of(wait);
    int64_t awake = MIN(wait->end - wait->woken, idle);
    int64_t waking = accounting->is_fiber ? 0 : MIN(awake, WAKE_LATENCY_NS);
    wait->awake = awake - waking;
    wait->likely = wait->waker != TRACE_NO_ROW ? waking : MIN(idle, TAIL_NS);
    if (wait->reason == TRACE_WAIT_START)
        wait->likely = idle;
}

static inline void add_claims(struct thread_accounting *accounting,
                              const struct accounting_piece *piece, int sign)
{
    if (piece->reason == TRACE_BUSY) {
        accounting->claims[CLAIM_BUSY] += piece->measured ? sign * idle_of(piece) : 0;
    } else {
        accounting->claims[CLAIM_AWAKE] += sign * piece->awake;
        accounting->claims[likely_claim(piece)] += sign * piece->likely;
        accounting->claims[CLAIM_REST] += sign * (idle_of(piece) - piece->awake - piece->likely);
    }
}

static struct delay_shares judge(const struct thread_accounting *accounting)
{
    struct delay_shares shares = {.leftover = TRACE_UNKNOWN};
    int64_t delay =
        accounting->delay_known ? MAX(accounting->read.delay - accounting->charged.delay, 0) : 0;
    /* In a thread that does block between its waits, such time is weaker proof of preemption. */
    bool swapped = accounting->cursor < accounting->calls_until;
    for (int turn = 0; turn < CLAIM_COUNT; turn++) {
        int i = swapped && (turn == CLAIM_BUSY || turn == CLAIM_AWAKE)
                    ? CLAIM_BUSY + CLAIM_AWAKE - turn
                    : turn;
        int64_t taken = MIN(delay - shares.delay_used, accounting->claims[i]);
        shares.delayed[i] = taken > 0 ? (double)taken / (double)accounting->claims[i] : 0;
        shares.delay_used += taken;
        if (i == CLAIM_BUSY)
            shares.unexplained = accounting->claims[i] - taken;
    }
    if (accounting->lossy || !accounting->delay_known)
        return shares;
    shares.leftover = TRACE_SYSCALL;
    int64_t sums[TRACE_SHORT_COUNT];
    int64_t total = 0;
    for (int i = 0; i < TRACE_SHORT_COUNT; i++) {
        sums[i] = MAX(accounting->read.short_waits[i] - accounting->charged.short_waits[i], 0);
        total += sums[i];
    }
    for (int i = 0; i < TRACE_SHORT_COUNT && total > 0; i++)
        shares.short_share[i] = (double)sums[i] / (double)MAX(total, shares.unexplained);
    shares.has_shorts = total > 0;
    shares.unexplained -= MIN(total, shares.unexplained);
    return shares;
}

/* Returns false if nothing is left. */
static bool clip_span(struct trace_span *span, struct trace_range range)
{
    int64_t start = MAX(span->start, range.from);
    int64_t end = MIN(span->end, range.to);
    if (start >= end)
        return false;
    int64_t whole = span->end - span->start;
    int64_t kept = end - start;
    /* A wait's delay is at its end. Nothing says where the other parts lie. */
    int64_t delay = span->reason == TRACE_BUSY ? 0 : span->in[TRACE_SCHED_WAIT];
    int64_t delay_kept = trace_clamp(end - (span->end - delay), 0, kept);
    span->in[TRACE_SCHED_WAIT] -= delay;
    whole -= delay;
    kept -= delay_kept;
    for (int i = 0; i < TRACE_STATE_COUNT; i++) {
        int64_t part = whole > 0 ? (int64_t)((__int128)span->in[i] * kept / whole) : 0;
        whole -= span->in[i];
        kept -= part;
        span->in[i] = part;
    }
    span->in[TRACE_SCHED_WAIT] += delay_kept;
    if (span->woken > end)
        span->waker = TRACE_NO_ROW;
    span->woken = trace_clamp(span->woken, start, end);
    span->start = start;
    span->end = end;
    return true;
}

/* A piece's time off the CPU: `delayed`, and `blocked` in `state` or in short waits. */
struct split {
    int64_t delayed, blocked;
    enum trace_state state;
    const double *short_share; /* Or NULL. */
};

static inline struct split split_of(const struct accounting_piece *piece,
                                    const struct delay_shares *shares)
{
    int64_t idle = idle_of(piece);
    struct split split = {.state = TRACE_UNKNOWN};
    double delay = 0;
    if (piece->reason != TRACE_BUSY) {
        split.state = trace_reason_state(piece->reason);
        delay = (double)piece->awake * shares->delayed[CLAIM_AWAKE] +
                (double)piece->likely * shares->delayed[likely_claim(piece)] +
                (double)(idle - piece->awake - piece->likely) * shares->delayed[CLAIM_REST];
    } else if (piece->measured) {
        split.state = shares->leftover;
        split.short_share = shares->has_shorts ? shares->short_share : NULL;
        delay = (double)idle * shares->delayed[CLAIM_BUSY];
    }
    split.delayed = MIN((int64_t)delay, idle);
    split.blocked = idle - split.delayed;
    return split;
}

static inline void add_split(int64_t in[TRACE_STATE_COUNT], int64_t exec, struct split split)
{
    int64_t left = split.blocked;
    in[TRACE_EXEC] += exec;
    in[TRACE_SCHED_WAIT] += split.delayed;
    for (int i = 0; split.short_share != NULL && i < TRACE_SHORT_COUNT; i++) {
        int64_t part = MIN((int64_t)((double)split.blocked * split.short_share[i]), left);
        in[TRACE_SHORT_FIRST + i] += part;
        left -= part;
    }
    in[split.state] += left;
}

static void emit_pieces(struct thread_accounting *accounting, size_t first, size_t end,
                        const struct delay_shares *shares)
{
    if (accounting->range.from == accounting->range.to)
        return;
    for (size_t i = first; i < end; i++) {
        const struct accounting_piece *piece = &accounting->pieces.items[i];
        if (piece->end <= accounting->range.from || piece->start >= accounting->range.to ||
            piece->start == piece->end)
            continue;
        struct split split = split_of(piece, shares);
        bool is_whole =
            piece->start >= accounting->range.from && piece->end <= accounting->range.to;
        bool is_wanted =
            accounting->emit != NULL && (!accounting->only_woken || piece->waker != TRACE_NO_ROW);
        if (is_whole)
            add_split(accounting->totals, piece->exec, split);
        if (is_whole && !is_wanted)
            continue;
        struct trace_span span = {piece->start, piece->end,           piece->woken,
                                  {0},          accounting->row,      piece->waker,
                                  piece->stack, piece->blocked_stack, piece->reason};
        add_split(span.in, piece->exec, split);
        if (!is_whole && !clip_span(&span, accounting->range))
            continue;
        for (int state = 0; state < TRACE_STATE_COUNT && !is_whole; state++)
            accounting->totals[state] += span.in[state];
        if (is_wanted)
            accounting->emit(accounting->context, &span);
    }
}

/* Emits the pieces that the last reading covers. Delay that found no place waits for the next. */
static void settle_covered(struct thread_accounting *accounting, const struct delay_shares *shares)
{
    emit_pieces(accounting, 0, accounting->covered, shares);
    accounting->charged.delay += shares->delay_used;
    for (int i = 0; i < TRACE_SHORT_COUNT; i++)
        accounting->charged.short_waits[i] = accounting->read.short_waits[i];
    for (int i = 0; i < CLAIM_COUNT; i++)
        accounting->claims[i] = 0;
}

/* Emits every piece, though no reading covers the last ones. */
static void settle_all(struct thread_accounting *accounting)
{
    struct delay_shares shares = judge(accounting);
    settle_covered(accounting, &shares);
    /* A fiber has no kernel behind it: once woken, it waits for its scheduler. */
    shares = (struct delay_shares){.leftover = TRACE_UNKNOWN};
    shares.delayed[CLAIM_AWAKE] = accounting->is_fiber;
    emit_pieces(accounting, accounting->covered, accounting->pieces.count, &shares);
    /* The next reading's delay includes these pieces', so it can only be a new baseline. */
    if (accounting->covered < accounting->pieces.count)
        accounting->has_delay = false;
    accounting->pieces.count = accounting->covered = 0;
}

static inline struct accounting_piece *add_piece(struct thread_accounting *accounting,
                                                 enum trace_reason reason, int64_t end)
{
    VEC_RESERVE(&accounting->pieces, 1);
    struct accounting_piece *piece = &accounting->pieces.items[accounting->pieces.count++];
    /* Too many threads add pieces by turns for the processor to foresee the next. */
    __builtin_prefetch(piece + 2, 1);
    *piece = (struct accounting_piece){.start = accounting->cursor,
                                       .end = end,
                                       .woken = end,
                                       .waker = TRACE_NO_ROW,
                                       .reason = reason};
    accounting->cursor = end;
    return piece;
}

static inline void spend_cpu(struct thread_accounting *accounting, struct accounting_piece *piece,
                             int64_t cpu)
{
    piece->exec = trace_clamp(cpu - accounting->charged.cpu, 0, piece->end - piece->start);
    piece->measured = true;
    accounting->charged.cpu += piece->exec;
}

/* Gives `excess` CPU time back to the busy piece that a stale reading ended. */
static void repay_stale_reading(struct thread_accounting *accounting, int64_t excess)
{
    if (accounting->covered == 0 || accounting->covered != accounting->pieces.count)
        return;
    struct accounting_piece *piece = &accounting->pieces.items[accounting->covered - 1];
    if (piece->reason != TRACE_BUSY || !piece->measured)
        return;
    int64_t owed = MIN(MIN(excess, STALE_CPU_NS), idle_of(piece));
    piece->exec += owed;
    accounting->charged.cpu += owed;
    accounting->claims[CLAIM_BUSY] -= owed;
}

/* Adds the busy piece up to `end`. `cpu` is the CPU clock then or later, or NULL. */
static inline void add_busy(struct thread_accounting *accounting, int64_t end, const int64_t *cpu)
{
    if (end <= accounting->cursor)
        return;
    if (cpu != NULL && *cpu - accounting->charged.cpu > end - accounting->cursor)
        repay_stale_reading(accounting,
                            *cpu - accounting->charged.cpu - (end - accounting->cursor));
    struct accounting_piece *piece = add_piece(accounting, TRACE_BUSY, end);
    piece->blocked_stack =
        piece->start < accounting->calls_until ? accounting->blocked_stack : TRACE_NO_STACK;
    if (accounting->sample_time >= piece->start && accounting->sample_time <= end)
        piece->stack = accounting->sample_stack;
    if (cpu != NULL)
        spend_cpu(accounting, piece, *cpu);
    else if (accounting->is_fiber && !accounting->lossy)
        piece->exec = end - piece->start;
}

/* The event's CPU clock, if there is an earlier one to subtract. */
static inline const int64_t *usable_cpu(struct thread_accounting *accounting,
                                        const struct trace_event *event)
{
    if (event->has_cpu && accounting->has_cpu)
        return &event->clocks.cpu;
    accounting->has_cpu = event->has_cpu;
    accounting->charged.cpu = event->clocks.cpu;
    return NULL;
}

/* Ends the wait that the thread was last seen in. */
static void close_open_wait(struct thread_accounting *accounting, int64_t end)
{
    struct accounting_piece *piece =
        add_piece(accounting, accounting->open.reason, MAX(end, accounting->cursor));
    piece->stack = accounting->open.stack;
    accounting->last_wait_end = piece->end;
    accounting->open.reason = TRACE_BUSY;
    spend_cpu(accounting, piece, accounting->open.cpu);
    weigh_wait(accounting, piece);
}

void accounting_open(struct thread_accounting *accounting, const struct trace_event *event)
{
    accounting->cursor = accounting->absorbed = event->time;
    accounting->last_wait_end = accounting->sample_time = accounting->calls_until = INT64_MIN;
    accounting->is_fiber = event->declared.is_fiber;
    if (!event->declared.is_fresh)
        return;
    accounting->has_cpu = accounting->has_delay = accounting->has_shorts = !accounting->is_fiber;
    accounting->open.reason = TRACE_WAIT_START;
    accounting->open.seen = event->time;
    accounting->open.stack = event->stack;
}

static void take_start(struct thread_accounting *accounting, int64_t time)
{
    /* After a loss, it may have started at any time. */
    if (accounting->open.reason == TRACE_WAIT_START)
        close_open_wait(accounting, accounting->lossy ? accounting->open.seen : time);
}

/* Cuts a busy piece in two at `time`. The earlier part has first call on the execution. */
static void cut_piece(struct thread_accounting *accounting, size_t index, int64_t time)
{
    VEC_RESERVE(&accounting->pieces, 1);
    struct accounting_piece *piece = &accounting->pieces.items[index];
    memmove(piece + 1, piece, (accounting->pieces.count++ - index) * sizeof *piece);
    accounting->covered += index < accounting->covered;
    piece[0].end = piece[0].woken = piece[1].start = time;
    piece[0].exec = MIN(piece[0].exec, time - piece[0].start);
    piece[1].exec -= piece[0].exec;
}

/* A signal handler can wait in the middle of another wait, which is reported later. The time
 * around the handler's waits, taken for busy until now, was this one's. */
static void absorb_busy(struct thread_accounting *accounting, const struct trace_event *wait)
{
    int64_t since = MAX(wait->since, accounting->absorbed);
    accounting->absorbed = accounting->cursor;
    for (size_t i = accounting->pieces.count; i > 0 && accounting->pieces.items[i - 1].end > since;
         i--) {
        size_t index = i - 1;
        if (accounting->pieces.items[index].reason != TRACE_BUSY)
            continue;
        if (accounting->pieces.items[index].start < since)
            cut_piece(accounting, index++, since);
        struct accounting_piece *piece = &accounting->pieces.items[index];
        add_claims(accounting, piece, -(index < accounting->covered));
        piece->reason = wait->reason;
        piece->stack = wait->stack;
        weigh_wait(accounting, piece);
        add_claims(accounting, piece, index < accounting->covered);
    }
}

void accounting_wait(struct thread_accounting *accounting, const struct trace_event *event,
                     uint32_t waker)
{
    if (accounting->open.reason != TRACE_BUSY && event->since > accounting->open.seen)
        close_open_wait(accounting, accounting->open.seen);
    uint32_t seen_at =
        accounting->open.reason != TRACE_BUSY ? accounting->open.stack : TRACE_NO_STACK;
    accounting->open.reason = TRACE_BUSY;
    const int64_t *cpu = usable_cpu(accounting, event);
    if (event->since < accounting->cursor)
        absorb_busy(accounting, event);
    add_busy(accounting, event->since, cpu);
    if (event->time <= accounting->cursor)
        return;
    struct accounting_piece *piece = add_piece(accounting, event->reason, event->time);
    accounting->last_wait_end = event->time;
    piece->stack = event->stack != TRACE_NO_STACK ? event->stack : seen_at;
    piece->waker = waker;
    piece->woken =
        waker == TRACE_NO_ROW ? piece->end : trace_clamp(event->woken, piece->start, piece->end);
    if (cpu != NULL)
        spend_cpu(accounting, piece, *cpu);
    weigh_wait(accounting, piece);
    if (accounting->is_fiber || accounting->pieces.count >= PIECES_LIMIT) {
        settle_all(accounting);
        accounting->lossy &= !accounting->is_fiber;
    }
}

/* Brings the pieces up to the reading, or to the start of the wait that it found the thread in:
 * a waiting thread's clocks stand still. */
static void advance_to_reading(struct thread_accounting *accounting,
                               const struct trace_event *event)
{
    bool waiting = event->reason != TRACE_BUSY && event->time > accounting->last_wait_end;
    bool was_waiting = accounting->open.reason != TRACE_BUSY;
    if (was_waiting && (!waiting || event->since > accounting->open.seen)) {
        close_open_wait(accounting, accounting->open.seen);
        was_waiting = false;
    }
    /* The thread reports a wait's end a moment before it stops showing the wait. */
    waiting &= was_waiting || event->since >= accounting->last_wait_end;
    const int64_t *cpu = usable_cpu(accounting, event);
    if (event->reason == TRACE_BUSY && event->stack != TRACE_NO_STACK) {
        accounting->blocked_stack = event->stack;
        accounting->calls_until = event->time + CALLS_REMEMBERED_S * NS_PER_S;
        /* The stack comes in a repeat of the reading that ended the last piece. */
        if (accounting->pieces.count > 0)
            accounting->pieces.items[accounting->pieces.count - 1].blocked_stack = event->stack;
    }
    if (!was_waiting)
        add_busy(accounting, waiting ? event->since : event->time, cpu);

    if (!waiting)
        return;
    if (!was_waiting || event->stack != TRACE_NO_STACK)
        accounting->open.stack = event->stack;
    accounting->open.reason = event->reason;
    accounting->open.cpu = cpu != NULL ? *cpu : 0;
    accounting->open.seen = event->time;
}

static void cover_pieces(struct thread_accounting *accounting)
{
    for (; accounting->covered < accounting->pieces.count; accounting->covered++)
        add_claims(accounting, &accounting->pieces.items[accounting->covered], 1);
}

static void take_reading(struct thread_accounting *accounting, const struct trace_event *event)
{
    cover_pieces(accounting);
    accounting->read = event->clocks;
    accounting->delay_known = accounting->has_delay;
    if (!accounting->delay_known)
        accounting->charged.delay = event->clocks.delay;
    accounting->has_delay = true;
    for (int i = 0; i < TRACE_SHORT_COUNT && !accounting->has_shorts; i++)
        accounting->charged.short_waits[i] = event->clocks.short_waits[i];
    accounting->has_shorts = true;
}

static void take_clocks(struct thread_accounting *accounting, const struct trace_event *event)
{
    advance_to_reading(accounting, event);
    if (accounting->is_fiber || !event->has_delay) {
        settle_all(accounting);
        accounting->lossy = false;
        return;
    }
    take_reading(accounting, event);
    struct delay_shares shares = judge(accounting);
    /* The kernel counts a delay only once it is over, so time that looks like a system call
     * may yet turn out to be delay. It gets a second to. */
    int64_t length =
        accounting->covered > 0 ? accounting->cursor - accounting->pieces.items[0].start : 0;
    if (shares.leftover == TRACE_SYSCALL && shares.unexplained > length / 200 &&
        length < NS_PER_S && accounting->covered < PIECES_WANTED)
        return;
    settle_covered(accounting, &shares);
    accounting->pieces.count = accounting->covered = 0;
    accounting->lossy = false;
}

void accounting_take(struct thread_accounting *accounting, const struct trace_event *event)
{
    if (event->kind == TRACE_EVENT_START) {
        take_start(accounting, event->time);
    } else if (event->kind == TRACE_EVENT_CLOCKS) {
        take_clocks(accounting, event);
    } else if (event->kind == TRACE_EVENT_SAMPLE) {
        accounting->sample_time = event->time;
        accounting->sample_stack = event->stack;
    } else if (event->kind == TRACE_EVENT_LOST) {
        accounting->lossy = true;
    }
}

void accounting_copy(struct thread_accounting *copy, const struct thread_accounting *accounting)
{
    *copy = *accounting;
    copy->pieces = (__typeof__(copy->pieces)){0};
    if (accounting->pieces.count > 0)
        VEC_APPEND(&copy->pieces, accounting->pieces.items, accounting->pieces.count);
}

void accounting_close(struct thread_accounting *accounting, int64_t time)
{
    /* After a loss, the wait may have ended unseen. */
    if (accounting->open.reason != TRACE_BUSY) {
        bool was_read = accounting->covered == accounting->pieces.count && !accounting->is_fiber;
        close_open_wait(accounting, accounting->lossy ? accounting->open.seen : time);
        if (was_read)
            cover_pieces(accounting);
    }
    add_busy(accounting, time, NULL);
    settle_all(accounting);
    VEC_FREE(&accounting->pieces);
}
