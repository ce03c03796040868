#include "trace/analysis/ledger.h"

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
struct verdict {
    double delayed[CLAIM_COUNT];
    double short_share[TRACE_SHORT_COUNT];
    int64_t delay_used, unexplained;
    enum trace_state leftover;
    bool has_shorts;
};

static inline int64_t idle_of(const struct ledger_piece *piece)
{
    return piece->end - piece->start - piece->exec;
}

static inline enum ledger_claim likely_claim(const struct ledger_piece *wait)
{
    if (wait->reason == TRACE_WAIT_START)
        return CLAIM_START;
    return wait->waker != TRACE_NO_ROW ? CLAIM_WOKEN : CLAIM_TAIL;
}

/* Call once the wait's execution and its waker are known. */
static inline void weigh_wait(const struct ledger *ledger, struct ledger_piece *wait)
{
    int64_t idle = idle_of(wait);
    int64_t awake = MIN(wait->end - wait->woken, idle);
    int64_t waking = ledger->is_fiber ? 0 : MIN(awake, WAKE_LATENCY_NS);
    wait->awake = awake - waking;
    wait->likely = wait->waker != TRACE_NO_ROW ? waking : MIN(idle, TAIL_NS);
    if (wait->reason == TRACE_WAIT_START)
        wait->likely = idle;
}

static inline void add_claims(struct ledger *ledger, const struct ledger_piece *piece, int sign)
{
    if (piece->reason == TRACE_BUSY) {
        ledger->claims[CLAIM_BUSY] += piece->measured ? sign * idle_of(piece) : 0;
    } else {
        ledger->claims[CLAIM_AWAKE] += sign * piece->awake;
        ledger->claims[likely_claim(piece)] += sign * piece->likely;
        ledger->claims[CLAIM_REST] += sign * (idle_of(piece) - piece->awake - piece->likely);
    }
}

static struct verdict judge(const struct ledger *ledger)
{
    struct verdict verdict = {.leftover = TRACE_UNKNOWN};
    int64_t delay = ledger->delay_known ? MAX(ledger->read.delay - ledger->charged.delay, 0) : 0;
    /* In a thread that does block between its waits, such time is weaker proof of preemption. */
    bool swapped = ledger->cursor < ledger->calls_until;
    for (int turn = 0; turn < CLAIM_COUNT; turn++) {
        int i = swapped && (turn == CLAIM_BUSY || turn == CLAIM_AWAKE)
                    ? CLAIM_BUSY + CLAIM_AWAKE - turn
                    : turn;
        int64_t taken = MIN(delay - verdict.delay_used, ledger->claims[i]);
        verdict.delayed[i] = taken > 0 ? (double)taken / (double)ledger->claims[i] : 0;
        verdict.delay_used += taken;
        if (i == CLAIM_BUSY)
            verdict.unexplained = ledger->claims[i] - taken;
    }
    if (ledger->lossy || !ledger->delay_known)
        return verdict;
    verdict.leftover = TRACE_SYSCALL;
    int64_t sums[TRACE_SHORT_COUNT];
    int64_t total = 0;
    for (int i = 0; i < TRACE_SHORT_COUNT; i++) {
        sums[i] = MAX(ledger->read.short_waits[i] - ledger->charged.short_waits[i], 0);
        total += sums[i];
    }
    for (int i = 0; i < TRACE_SHORT_COUNT && total > 0; i++)
        verdict.short_share[i] = (double)sums[i] / (double)MAX(total, verdict.unexplained);
    verdict.has_shorts = total > 0;
    verdict.unexplained -= MIN(total, verdict.unexplained);
    return verdict;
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

static inline struct split split_of(const struct ledger_piece *piece, const struct verdict *verdict)
{
    int64_t idle = idle_of(piece);
    struct split split = {.state = TRACE_UNKNOWN};
    double delay = 0;
    if (piece->reason != TRACE_BUSY) {
        split.state = trace_reason_state(piece->reason);
        delay = (double)piece->awake * verdict->delayed[CLAIM_AWAKE] +
                (double)piece->likely * verdict->delayed[likely_claim(piece)] +
                (double)(idle - piece->awake - piece->likely) * verdict->delayed[CLAIM_REST];
    } else if (piece->measured) {
        split.state = verdict->leftover;
        split.short_share = verdict->has_shorts ? verdict->short_share : NULL;
        delay = (double)idle * verdict->delayed[CLAIM_BUSY];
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

static void emit_pieces(struct ledger *ledger, size_t first, size_t end,
                        const struct verdict *verdict)
{
    for (size_t i = first; i < end; i++) {
        const struct ledger_piece *piece = &ledger->pieces.items[i];
        if (piece->end <= ledger->range.from || piece->start >= ledger->range.to ||
            piece->start == piece->end)
            continue;
        struct split split = split_of(piece, verdict);
        bool is_whole = piece->start >= ledger->range.from && piece->end <= ledger->range.to;
        bool is_wanted =
            ledger->emit != NULL && (!ledger->only_woken || piece->waker != TRACE_NO_ROW);
        if (is_whole)
            add_split(ledger->totals, piece->exec, split);
        if (is_whole && !is_wanted)
            continue;
        struct trace_span span = {piece->start, piece->end,           piece->woken,
                                  {0},          ledger->row,          piece->waker,
                                  piece->stack, piece->blocked_stack, piece->reason};
        add_split(span.in, piece->exec, split);
        if (!is_whole && !clip_span(&span, ledger->range))
            continue;
        for (int state = 0; state < TRACE_STATE_COUNT && !is_whole; state++)
            ledger->totals[state] += span.in[state];
        if (is_wanted)
            ledger->emit(ledger->context, &span);
    }
}

/* Emits the pieces that the last reading covers. Delay that found no place waits for the next. */
static void settle_covered(struct ledger *ledger, const struct verdict *verdict)
{
    emit_pieces(ledger, 0, ledger->covered, verdict);
    ledger->charged.delay += verdict->delay_used;
    for (int i = 0; i < TRACE_SHORT_COUNT; i++)
        ledger->charged.short_waits[i] = ledger->read.short_waits[i];
    for (int i = 0; i < CLAIM_COUNT; i++)
        ledger->claims[i] = 0;
}

/* Emits every piece, though no reading covers the last ones. */
static void settle_all(struct ledger *ledger)
{
    struct verdict verdict = judge(ledger);
    settle_covered(ledger, &verdict);
    /* A fiber has no kernel behind it: once woken, it waits for its scheduler. */
    verdict = (struct verdict){.leftover = TRACE_UNKNOWN};
    verdict.delayed[CLAIM_AWAKE] = ledger->is_fiber;
    emit_pieces(ledger, ledger->covered, ledger->pieces.count, &verdict);
    /* The next reading's delay includes these pieces', so it can only be a new baseline. */
    if (ledger->covered < ledger->pieces.count)
        ledger->has_delay = false;
    ledger->pieces.count = ledger->covered = 0;
}

static inline struct ledger_piece *add_piece(struct ledger *ledger, enum trace_reason reason,
                                             int64_t end)
{
    VEC_RESERVE(&ledger->pieces, 1);
    struct ledger_piece *piece = &ledger->pieces.items[ledger->pieces.count++];
    *piece = (struct ledger_piece){
        .start = ledger->cursor, .end = end, .woken = end, .waker = TRACE_NO_ROW, .reason = reason};
    ledger->cursor = end;
    return piece;
}

static inline void spend_cpu(struct ledger *ledger, struct ledger_piece *piece, int64_t cpu)
{
    piece->exec = trace_clamp(cpu - ledger->charged.cpu, 0, piece->end - piece->start);
    piece->measured = true;
    ledger->charged.cpu += piece->exec;
}

/* Gives `excess` CPU time back to the busy piece that a stale reading ended. */
static void repay_stale_reading(struct ledger *ledger, int64_t excess)
{
    if (ledger->covered == 0 || ledger->covered != ledger->pieces.count)
        return;
    struct ledger_piece *piece = &ledger->pieces.items[ledger->covered - 1];
    if (piece->reason != TRACE_BUSY || !piece->measured)
        return;
    int64_t owed = MIN(MIN(excess, STALE_CPU_NS), idle_of(piece));
    piece->exec += owed;
    ledger->charged.cpu += owed;
    ledger->claims[CLAIM_BUSY] -= owed;
}

/* Adds the busy piece up to `end`. `cpu` is the CPU clock then or later, or NULL. */
static inline void add_busy(struct ledger *ledger, int64_t end, const int64_t *cpu)
{
    if (end <= ledger->cursor)
        return;
    if (cpu != NULL && *cpu - ledger->charged.cpu > end - ledger->cursor)
        repay_stale_reading(ledger, *cpu - ledger->charged.cpu - (end - ledger->cursor));
    struct ledger_piece *piece = add_piece(ledger, TRACE_BUSY, end);
    piece->blocked_stack =
        piece->start < ledger->calls_until ? ledger->blocked_stack : TRACE_NO_STACK;
    if (ledger->sample_time >= piece->start && ledger->sample_time <= end)
        piece->stack = ledger->sample_stack;
    if (cpu != NULL)
        spend_cpu(ledger, piece, *cpu);
    else if (ledger->is_fiber && !ledger->lossy)
        piece->exec = end - piece->start;
}

/* The event's CPU clock, if there is an earlier one to subtract. */
static inline const int64_t *usable_cpu(struct ledger *ledger, const struct trace_event *event)
{
    if (event->has_cpu && ledger->has_cpu)
        return &event->clocks.cpu;
    ledger->has_cpu = event->has_cpu;
    ledger->charged.cpu = event->clocks.cpu;
    return NULL;
}

/* Ends the wait that the thread was last seen in. */
static void close_open_wait(struct ledger *ledger, int64_t end)
{
    struct ledger_piece *piece = add_piece(ledger, ledger->open.reason, MAX(end, ledger->cursor));
    piece->stack = ledger->open.stack;
    ledger->last_wait_end = piece->end;
    ledger->open.reason = TRACE_BUSY;
    spend_cpu(ledger, piece, ledger->open.cpu);
    weigh_wait(ledger, piece);
}

void ledger_open(struct ledger *ledger, const struct trace_event *event)
{
    ledger->cursor = ledger->absorbed = event->time;
    ledger->last_wait_end = ledger->sample_time = ledger->calls_until = INT64_MIN;
    ledger->is_fiber = event->declared.is_fiber;
    if (!event->declared.is_fresh)
        return;
    ledger->has_cpu = ledger->has_delay = ledger->has_shorts = !ledger->is_fiber;
    ledger->open.reason = TRACE_WAIT_START;
    ledger->open.seen = event->time;
    ledger->open.stack = event->stack;
}

void ledger_start(struct ledger *ledger, int64_t time)
{
    /* After a loss, it may have started at any time. */
    if (ledger->open.reason == TRACE_WAIT_START)
        close_open_wait(ledger, ledger->lossy ? ledger->open.seen : time);
}

/* Cuts a busy piece in two at `time`. The earlier part has first call on the execution. */
static void cut_piece(struct ledger *ledger, size_t index, int64_t time)
{
    VEC_RESERVE(&ledger->pieces, 1);
    struct ledger_piece *piece = &ledger->pieces.items[index];
    memmove(piece + 1, piece, (ledger->pieces.count++ - index) * sizeof *piece);
    ledger->covered += index < ledger->covered;
    piece[0].end = piece[0].woken = piece[1].start = time;
    piece[0].exec = MIN(piece[0].exec, time - piece[0].start);
    piece[1].exec -= piece[0].exec;
}

/* A signal handler can wait in the middle of another wait, which is reported later. The time
 * around the handler's waits, taken for busy until now, was this one's. */
static void absorb_busy(struct ledger *ledger, const struct trace_event *wait)
{
    int64_t since = MAX(wait->since, ledger->absorbed);
    ledger->absorbed = ledger->cursor;
    for (size_t i = ledger->pieces.count; i > 0 && ledger->pieces.items[i - 1].end > since; i--) {
        size_t index = i - 1;
        if (ledger->pieces.items[index].reason != TRACE_BUSY)
            continue;
        if (ledger->pieces.items[index].start < since)
            cut_piece(ledger, index++, since);
        struct ledger_piece *piece = &ledger->pieces.items[index];
        add_claims(ledger, piece, -(index < ledger->covered));
        piece->reason = wait->reason;
        piece->stack = wait->stack;
        weigh_wait(ledger, piece);
        add_claims(ledger, piece, index < ledger->covered);
    }
}

void ledger_wait(struct ledger *ledger, const struct trace_event *event, uint32_t waker)
{
    if (ledger->open.reason != TRACE_BUSY && event->since > ledger->open.seen)
        close_open_wait(ledger, ledger->open.seen);
    uint32_t seen_at = ledger->open.reason != TRACE_BUSY ? ledger->open.stack : TRACE_NO_STACK;
    ledger->open.reason = TRACE_BUSY;
    const int64_t *cpu = usable_cpu(ledger, event);
    if (event->since < ledger->cursor)
        absorb_busy(ledger, event);
    add_busy(ledger, event->since, cpu);
    if (event->time <= ledger->cursor)
        return;
    struct ledger_piece *piece = add_piece(ledger, event->reason, event->time);
    ledger->last_wait_end = event->time;
    piece->stack = event->stack != TRACE_NO_STACK ? event->stack : seen_at;
    piece->waker = waker;
    piece->woken =
        waker == TRACE_NO_ROW ? piece->end : trace_clamp(event->woken, piece->start, piece->end);
    if (cpu != NULL)
        spend_cpu(ledger, piece, *cpu);
    weigh_wait(ledger, piece);
    if (ledger->is_fiber || ledger->pieces.count >= PIECES_LIMIT) {
        settle_all(ledger);
        ledger->lossy &= !ledger->is_fiber;
    }
}

/* Brings the pieces up to the reading, or to the start of the wait that it found the thread in:
 * a waiting thread's clocks stand still. */
static void advance_to_reading(struct ledger *ledger, const struct trace_event *event)
{
    bool waiting = event->reason != TRACE_BUSY && event->time > ledger->last_wait_end;
    bool was_waiting = ledger->open.reason != TRACE_BUSY;
    if (was_waiting && (!waiting || event->since > ledger->open.seen)) {
        close_open_wait(ledger, ledger->open.seen);
        was_waiting = false;
    }
    /* The thread reports a wait's end a moment before it stops showing the wait. */
    waiting &= was_waiting || event->since >= ledger->last_wait_end;
    const int64_t *cpu = usable_cpu(ledger, event);
    if (event->reason == TRACE_BUSY && event->stack != TRACE_NO_STACK) {
        ledger->blocked_stack = event->stack;
        ledger->calls_until = event->time + CALLS_REMEMBERED_S * NS_PER_S;
        /* The stack comes in a repeat of the reading that ended the last piece. */
        if (ledger->pieces.count > 0)
            ledger->pieces.items[ledger->pieces.count - 1].blocked_stack = event->stack;
    }
    if (!was_waiting)
        add_busy(ledger, waiting ? event->since : event->time, cpu);

    if (!waiting)
        return;
    if (!was_waiting || event->stack != TRACE_NO_STACK)
        ledger->open.stack = event->stack;
    ledger->open.reason = event->reason;
    ledger->open.cpu = cpu != NULL ? *cpu : 0;
    ledger->open.seen = event->time;
}

static void cover_pieces(struct ledger *ledger)
{
    for (; ledger->covered < ledger->pieces.count; ledger->covered++)
        add_claims(ledger, &ledger->pieces.items[ledger->covered], 1);
}

static void take_reading(struct ledger *ledger, const struct trace_event *event)
{
    cover_pieces(ledger);
    ledger->read = event->clocks;
    ledger->delay_known = ledger->has_delay;
    if (!ledger->delay_known)
        ledger->charged.delay = event->clocks.delay;
    ledger->has_delay = true;
    for (int i = 0; i < TRACE_SHORT_COUNT && !ledger->has_shorts; i++)
        ledger->charged.short_waits[i] = event->clocks.short_waits[i];
    ledger->has_shorts = true;
}

void ledger_clocks(struct ledger *ledger, const struct trace_event *event)
{
    advance_to_reading(ledger, event);
    if (ledger->is_fiber || !event->has_delay) {
        settle_all(ledger);
        ledger->lossy = false;
        return;
    }
    take_reading(ledger, event);
    struct verdict verdict = judge(ledger);
    /* The kernel counts a delay only once it is over, so time that looks like a system call
     * may yet turn out to be delay. It gets a second to. */
    int64_t length = ledger->covered > 0 ? ledger->cursor - ledger->pieces.items[0].start : 0;
    if (verdict.leftover == TRACE_SYSCALL && verdict.unexplained > length / 200 &&
        length < NS_PER_S && ledger->covered < PIECES_WANTED)
        return;
    settle_covered(ledger, &verdict);
    ledger->pieces.count = ledger->covered = 0;
    ledger->lossy = false;
}

void ledger_close(struct ledger *ledger, int64_t time)
{
    /* After a loss, the wait may have ended unseen. */
    if (ledger->open.reason != TRACE_BUSY) {
        bool was_read = ledger->covered == ledger->pieces.count && !ledger->is_fiber;
        close_open_wait(ledger, ledger->lossy ? ledger->open.seen : time);
        if (was_read)
            cover_pieces(ledger);
    }
    add_busy(ledger, time, NULL);
    settle_all(ledger);
    VEC_FREE(&ledger->pieces);
}
