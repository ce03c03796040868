/* Signal-safe. */
#include "agent/samplers/wait.h"
#include "agent/os/link_map.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "agent/core/quick_clock.h"
#include "agent/core/signals.h"
#include "agent/core/stacks.h"
#include "agent/core/tracing.h"
#include "agent/os/kernel_clock.h"
#include "agent/samplers/ipc_ids.h"
#include "agent/samplers/sampled_blocks.h"
#include "agent/samplers/sockets.h"
#include "agent/samplers/turns.h"

enum {
    SHORTEST_SLEEP_NS = 1500, /* No thread is switched out and back in less. */
    LONG_CALL_NS = 1000000,
};

static ALWAYS_INLINE void show(uint8_t reason, struct shown_wait shown)
{
    struct wire_slot *slot = this_thread.slot;
    slot_open(slot);
    slot->reason = reason;
    slot->wait_start_ns = shown.start_ns;
    slot->wait_object = shown.object;
    slot->wait_stack = shown.stack;
    slot->wait_owner = shown.owner;
    slot->pc = shown.pc;
    slot->sp = shown.sp;
    slot->fp = shown.fp;
    slot_close(slot);
}

/* Whether the frame below `sp` may still be that of a wrapper which returns to `pc`. */
static bool has_return_address(uintptr_t sp, uint64_t pc)
{
    for (int depth = 1; depth <= ARCH_RETURN_DEPTH; depth++) {
        const uint64_t *word = (const uint64_t *)sp - depth;
        if (span_holds(this_thread.stack, (uintptr_t)word, sizeof *word) && arch_strip(*word) == pc)
            return true;
    }
    return false;
}

/* The slot shows a wait already. Either a signal handler has interrupted it, and its frame is
 * still on the stack with a signal frame below, or the thread jumped out of it. */
static NOINLINE void keep_outer(struct timed_wait *wait, const uint64_t *frame)
{
    const struct wire_slot *slot = this_thread.slot;
    wait->outer = (struct shown_wait){
        slot->wait_start_ns, slot->wait_object, slot->wait_stack, slot->pc, slot->sp, slot->fp,
        slot->wait_owner};
    uintptr_t sp = wait->outer.sp, here = (uintptr_t)frame;
    bool is_below =
        here + ARCH_SMALLEST_SIGNAL_FRAME < sp || !span_holds(this_thread.stack, here, 0);
    if (is_below && has_return_address(sp, wait->outer.pc))
        wait->outer_reason = slot->reason;
    else
        this_thread.has_left_a_wait = true;
}

static ALWAYS_INLINE void publish_at(const struct recording *recording, struct timed_wait *wait,
                                     int64_t now, uint32_t owner, const uint64_t *frame)
{
    wait->recording = recording;
    wait->tracing = &recording->segment.header->tracing;
    wait->start_ns = now;
    show(wait->reason, (struct shown_wait){now, wait->object, wait->stack, frame[ARCH_RECORD_PC],
                                           arch_caller_sp(frame), frame[ARCH_RECORD_FP], owner});
}

static ALWAYS_INLINE void publish(const struct recording *recording, struct timed_wait *wait,
                                  uint32_t owner, const uint64_t *frame)
{
    if (UNLIKELY(this_thread.slot->reason != WIRE_NOT_WAITING))
        keep_outer(wait, frame);
    publish_at(recording, wait, quick_clock_for(recording), owner, frame);
}

static ALWAYS_INLINE void withdraw(const struct timed_wait *wait)
{
    if (UNLIKELY(wait->outer_reason != WIRE_NOT_WAITING)) {
        show(wait->outer_reason, wait->outer);
        return;
    }
    slot_open(this_thread.slot);
    this_thread.slot->reason = WIRE_NOT_WAITING;
    slot_close(this_thread.slot);
}

static ALWAYS_INLINE void describe(struct timed_wait *wait, uint32_t epoch, enum wire_reason reason,
                                   uint64_t object, int fd, bool may_not_sleep)
{
    wait->epoch = epoch;
    wait->reason = (uint8_t)reason;
    wait->may_not_sleep = may_not_sleep;
    wait->writes = false;
    wait->outer_reason = WIRE_NOT_WAITING;
    wait->fd = fd;
    wait->object = object;
    wait->stack = 0;
}

/* Returns the recording that the wait belongs to, if any. */
static ALWAYS_INLINE struct recording *prepare(struct timed_wait *wait, enum wire_reason reason,
                                               uint64_t object, int fd, bool may_not_sleep)
{
    struct recording *recording = thread_recording();
    describe(wait, recording != NULL ? recording->epoch : 0, reason, object, fd, may_not_sleep);
    return recording;
}

static ALWAYS_INLINE uint64_t stack_before_sleep(struct recording *recording)
{
    sampled_blocks_flush(recording, PRIORITY_WAITS);
    return stack_here(recording, PRIORITY_WAITS);
}

HOT void wait_begin(struct timed_wait *wait, enum wire_reason reason, uint64_t object,
                    uint32_t owner, const uint64_t *frame)
{
    struct recording *recording = prepare(wait, reason, object, -1, false);
    if (recording == NULL)
        return;
    wait->stack = stack_before_sleep(recording);
    publish(recording, wait, owner, frame);
}

/* Whether the kernel has put the thread to sleep since this was last asked. */
static NOINLINE bool has_slept(void)
{
    struct rusage usage = {.ru_nvcsw = this_thread.switches + 1};
    KERNEL(getrusage, RUSAGE_THREAD, &usage);
    bool changed = usage.ru_nvcsw != this_thread.switches;
    this_thread.switches = usage.ru_nvcsw;
    this_thread.switches_are_stale = false;
    return changed;
}

HOT void wait_begin_call(struct timed_wait *wait, enum wire_reason reason, int fd,
                         const uint64_t *frame)
{
    struct recording *recording = prepare(wait, reason, fd >= 0 ? (uint64_t)fd : 0, fd, true);
    if (recording == NULL)
        return;
    /* An event loop is spared this on every turn: a poll is taken to be idleness anyway. */
    if (UNLIKELY(this_thread.switches_are_stale && fd >= 0 && !this_thread.io_was_nonblocking))
        has_slept();
    /* A thread whose last call slept will probably sleep again, and dumps want its stack. */
    if (UNLIKELY(!this_thread.io_was_quick || reason != WIRE_ON_IO))
        wait->stack = stack_before_sleep(recording);
    publish(recording, wait, 0, frame);
}

HOT bool wait_begin_quick_io(struct timed_wait *wait, int fd, const uint64_t *frame)
{
    struct recording *recording = recording_now();
    if (UNLIKELY(recording == NULL || this_thread.epoch != recording->epoch ||
                 !this_thread.io_was_quick ||
                 (this_thread.switches_are_stale && !this_thread.io_was_nonblocking) ||
                 this_thread.slot->reason != WIRE_NOT_WAITING || recording_traces(recording)))
        return false;
    int64_t now = quick_clock_if_set();
    if (UNLIKELY(now == 0 || fd < 0))
        return false;
    describe(wait, recording->epoch, WIRE_ON_IO, (uint64_t)fd, fd, true);
    publish_at(recording, wait, now, 0, frame);
    return true;
}

void wait_begin_unlikely(struct timed_wait *wait, enum wire_reason reason, uint64_t object,
                         const uint64_t *frame)
{
    struct recording *recording = prepare(wait, reason, object, -1, true);
    if (recording == NULL)
        return;
    publish(recording, wait, 0, frame);
}

/* Time in a call that never slept is CPU time, or time waiting for a CPU, and not a wait. Short
 * sleeps are not looked at one by one, so one of those can make a later call seem to have slept. */
static bool call_slept(const struct timed_wait *wait)
{
    /* A poll has no work of its own that takes so long. */
    if (wait->reason == WIRE_ON_POLL && wait->end_ns - wait->start_ns >= WIRE_TRACED_WAIT_NS) {
        this_thread.switches_are_stale = true;
        return true;
    }
    if (wait->fd < 0)
        return has_slept();
    long flags = KERNEL(fcntl, wait->fd, F_GETFL);
    this_thread.io_was_nonblocking = flags >= 0 && (flags & O_NONBLOCK);
    if (this_thread.io_was_nonblocking)
        sockets_note_nonblocking(wait->fd);
    return !this_thread.io_was_nonblocking && has_slept();
}

static bool is_lock(unsigned reason)
{
    return reason <= WIRE_ON_FUTEX && reason != WIRE_ON_JOIN;
}

/* Returns the time that it stands for in `block`, if it was sent. */
static NOINLINE int64_t record_wait(struct recording *recording, const struct timed_wait *wait,
                                    int64_t block_rate_ns, uint32_t flags)
{
    struct wire_wait record = {.duration_ns = wait->end_ns - wait->start_ns,
                               .object = wait->fd >= 0 ? 0 : wait->object,
                               .block_rate_ns = block_rate_ns,
                               .reason = wait->reason,
                               .flags = flags};
    if ((wait->reason == WIRE_ON_COND || wait->reason == WIRE_ON_SEM) && wait->object != 0 &&
        !(flags & WIRE_WAIT_TIMED_OUT) && turns_is_lock(wait->object))
        record.flags |= WIRE_WAIT_TAKES_TURNS;
    if (wait->may_not_sleep && !call_slept(wait)) {
        record.block_rate_ns = 0;
        record.flags |= WIRE_WAIT_NEVER_SLEPT;
    }
    if (flags & WIRE_WAIT_TRACED) {
        record.cpu_ns = kernel_clock(CLOCK_THREAD_CPUTIME_ID);
        tracing_flush_sums(recording, wait->start_ns);
        if (wait->fd >= 0)
            record.object =
                wait->writes ? ipc_id_room(ipc_id_written_by(wait->fd)) : ipc_id_read_by(wait->fd);
        this_thread.poll_was_traced = wait->reason == WIRE_ON_POLL;
    } else if (record.block_rate_ns == 0) {
        return 0;
    }

    bool has_stack = wait->stack != 0 && wait->epoch == recording->epoch;
    record.origin = thread_origin(recording, wait->start_ns,
                                  has_stack ? wait->stack : stack_here(recording, PRIORITY_WAITS));
    if (is_lock(wait->reason))
        stack_define_object_at(recording, wait->object);
    if (record_send(recording, WIRE_WAIT, this_thread.tid, &record, sizeof record, PRIORITY_WAITS))
        return wire_wait_weight(&record);
    if (record.block_rate_ns != 0)
        recording_lose(recording, WIRE_LOST_WAITS, 1);
    if (flags & WIRE_WAIT_TRACED)
        tracing_lose(recording);
    return 0;
}

/* Sets `end_ns`. Returns the rate under which the wait is sampled, or 0 if it is not. */
static ALWAYS_INLINE int64_t stop_timing(struct timed_wait *wait, int64_t now)
{
    wait->end_ns = LIKELY(now > wait->start_ns) ? now : wait->start_ns;
    int64_t duration_ns = wait->end_ns - wait->start_ns;
    if (wait->may_not_sleep && wait->reason == WIRE_ON_IO)
        this_thread.io_was_quick = duration_ns < LONG_CALL_NS;
    if (wait->may_not_sleep && duration_ns < SHORTEST_SLEEP_NS)
        return 0;
    int64_t rate_ns = atomic_load_explicit(&rates.block_rate_ns, memory_order_relaxed);
    return rate_ns > 0 && (int64_t)thread_random_below((uint64_t)rate_ns) < duration_ns ? rate_ns
                                                                                        : 0;
}

static bool is_long(const struct timed_wait *wait)
{
    return wait->end_ns - wait->start_ns >= WIRE_TRACED_WAIT_NS;
}

static NOINLINE void report(struct recording *recording, struct timed_wait *wait, int64_t rate_ns,
                            bool timed_out)
{
    bool is_traced = recording_traces(recording);
    uint32_t flags = is_traced && is_long(wait) ? WIRE_WAIT_TRACED : 0;
    bool is_recorded = rate_ns != 0 || flags != 0;
    if (is_long(wait) && (!wait->may_not_sleep || !is_recorded))
        this_thread.switches_are_stale = true;
    flags |= timed_out ? WIRE_WAIT_TIMED_OUT : 0;
    int64_t weight_ns = is_recorded ? record_wait(recording, wait, rate_ns, flags) : 0;
    if (is_traced && !is_long(wait))
        tracing_sum(recording, wait->reason, wait->end_ns, wait->end_ns - wait->start_ns);
    /* Last, so that a trace that ends just now finds the wait either here or in the ring. */
    slot_open(this_thread.slot);
    this_thread.slot->waited_ns += (uint64_t)weight_ns;
    withdraw(wait);
}

static NOINLINE void end_slowly(struct timed_wait *wait, bool timed_out)
{
    struct recording *recording = thread_recording();
    wait->end_ns = wait->start_ns;
    /* One that began under an earlier attach is counted from outside, like any that was found. */
    if (recording != NULL && (wait->epoch == recording->epoch || !link_map_is_attached()))
        report(recording, wait, stop_timing(wait, quick_clock_for(recording)), timed_out);
}

HOT void wait_end(struct timed_wait *wait, bool timed_out)
{
    if (wait->epoch == 0)
        return;
    if (UNLIKELY(atomic_load_explicit(&signals_were_suspended, memory_order_relaxed)))
        signals_resume();
    struct recording *recording = recording_now();
    if (UNLIKELY(recording != wait->recording ||
                 atomic_load_explicit(wait->tracing, memory_order_relaxed) != 0)) {
        end_slowly(wait, timed_out);
        return;
    }
    int64_t rate_ns = stop_timing(wait, quick_clock());
    if (UNLIKELY(rate_ns != 0)) {
        report(recording, wait, rate_ns, timed_out);
        return;
    }
    if (is_long(wait))
        this_thread.switches_are_stale = true;
    withdraw(wait);
}

void wait_abandon(struct timed_wait *wait)
{
    if (wait->epoch == 0)
        return;
    wait->end_ns = wait->start_ns;
    if (thread_recording() != NULL)
        withdraw(wait);
}
