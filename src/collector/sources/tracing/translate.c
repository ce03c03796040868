/* Translates the agent's records into events. The host may have scribbled on any of them. */
#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"
#include "collector/sources/tracing/traced_threads.h"

static const struct {
    enum trace_reason reason;
    enum wake_rule rule;
} reasons[WIRE_REASON_COUNT] = {
    [WIRE_ON_MUTEX] = {TRACE_WAIT_MUTEX, WAKE_LAST},
    [WIRE_ON_RWLOCK] = {TRACE_WAIT_RWLOCK, WAKE_LAST},
    [WIRE_ON_SPINLOCK] = {TRACE_WAIT_SPIN, WAKE_LAST},
    [WIRE_ON_CUSTOM] = {TRACE_WAIT_LOCK, WAKE_LAST},
    [WIRE_ON_COND] = {TRACE_WAIT_COND, WAKE_FIRST},
    [WIRE_ON_SEM] = {TRACE_WAIT_SEM, WAKE_FIRST},
    [WIRE_ON_BARRIER] = {TRACE_WAIT_BARRIER, WAKE_LAST},
    [WIRE_ON_JOIN] = {TRACE_WAIT_JOIN, WAKE_LAST},
    [WIRE_ON_FUTEX] = {TRACE_WAIT_FUTEX, WAKE_FIRST},
    [WIRE_ON_SLEEP] = {TRACE_WAIT_SLEEP, WAKE_NONE},
    [WIRE_ON_IO] = {TRACE_WAIT_IO, WAKE_FIRST},
    [WIRE_ON_ACCEPT] = {TRACE_WAIT_IO, WAKE_NONE},
    [WIRE_ON_POLL] = {TRACE_WAIT_IO, WAKE_READY},
    [WIRE_ON_CHILD] = {TRACE_WAIT_IO, WAKE_NONE},
    [WIRE_ON_SIGNAL] = {TRACE_WAIT_SYSCALL, WAKE_NONE},
};

enum trace_reason reason_from_wire(unsigned reason)
{
    return reason < WIRE_REASON_COUNT ? reasons[reason].reason : TRACE_BUSY;
}

/* Forks of one image may share an address, if it is in shared memory. */
static struct wake_site site_of(const struct process *process, uint64_t object)
{
    if (object & WIRE_IPC_ID)
        return (struct wake_site){object, 0};
    return (struct wake_site){hash_mix(process->family, object), process->id};
}

static void take_create(struct traced_threads *traced, struct traced_thread *creator,
                        const struct wire_thread_create *record)
{
    struct traced_process *owner = creator->owner;
    struct thread_birth birth = {.time = record->origin.time_ns,
                                 .serial = record->serial,
                                 .routine = process_stack(owner->process, record->routine),
                                 .stack = process_stack(owner->process, record->origin.stack),
                                 .creator = creator->id,
                                 .is_fresh = true};
    const struct traced_thread *thread = traced_find(traced, &owner->by_serial, record->serial);
    if (thread != NULL) /* It started first. The stream keeps the earlier declaration. */
        traced_declare(traced, thread, birth);
    else if (record->serial != 0)
        traced_add(traced, owner, birth);
}

static void take_start(struct traced_threads *traced, struct traced_process *owner, uint32_t tid,
                       const struct wire_thread_start *record)
{
    const struct process *process = owner->process;
    bool is_first = (pid_t)tid == process->own_pid;
    struct traced_thread *thread = traced_find(traced, &owner->by_serial, record->serial);
    struct traced_thread *same_name = traced_by_tid(traced, owner, tid);
    if (same_name != NULL && same_name != thread)
        traced_end_unseen(traced, same_name, record->time_ns);
    if (thread == NULL) {
        struct thread_birth birth = {.time = record->time_ns,
                                     .tid = tid,
                                     .serial = record->serial,
                                     .routine = process_stack(owner->process, record->routine),
                                     .is_fresh = is_first ? process->began_by == WIRE_HELLO_FORK
                                                          : record->routine != 0};
        if (birth.is_fresh && !is_first)
            traced_recall_creation(traced, owner, &birth);
        thread = traced_add(traced, owner, birth);
    }
    if (thread == NULL || thread->has_ended || thread->is_fiber)
        return;
    traced_identify(thread, tid, record->serial);
    traced_start(traced, thread, record->time_ns);
    traced_name(traced, thread, process_thread_name(process, tid), record->time_ns);
}

/* A new program's first thread was loading it before the agent could speak. */
static void backdate(struct traced_threads *traced, const struct traced_thread *thread,
                     const struct wire_thread_end *record)
{
    const struct process *process = thread->owner->process;
    if (process->began_by != WIRE_HELLO_EXEC || (pid_t)thread->tid != process->own_pid ||
        thread->last_read != 0 || record->run_delay_ns < 0 || record->cpu_ns < 0 ||
        record->time_ns - process->start_ns > NS_PER_S || record->cpu_ns > record->time_ns ||
        record->run_delay_ns > record->time_ns)
        return;
    int64_t born = record->time_ns - record->cpu_ns - record->run_delay_ns;
    born = MAX(MIN(born, process->start_ns), traced->since + 1);
    traced_declare(traced, thread, (struct thread_birth){.time = born, .is_fresh = true});
    traced_emit(traced, thread, (struct trace_event){.kind = TRACE_EVENT_START, .time = born});
}

static void take_clocks(struct traced_threads *traced, struct traced_thread *thread,
                        const struct wire_thread_end *record, bool ends)
{
    backdate(traced, thread, record);
    thread->clocks.cpu = record->cpu_ns;
    thread->clocks.delay = record->run_delay_ns;
    traced_note_loss(traced, thread, record->time_ns);
    traced_report_clocks(traced, thread, record->time_ns, ends);
    if (ends)
        traced_end(traced, thread, record->time_ns);
}

static void take_sample(struct traced_threads *traced, struct traced_thread *thread,
                        const struct wire_cpu *record)
{
    struct trace_event event = {.kind = TRACE_EVENT_SAMPLE,
                                .time = record->origin.time_ns,
                                .stack =
                                    process_stack(thread->owner->process, record->origin.stack)};
    if (__builtin_mul_overflow(record->period_ns, record->periods, &event.value))
        return;
    traced_emit(traced, thread, event);
    struct traced_thread *fiber =
        traced_fiber(traced, thread->owner, record->origin.fiber, event.time);
    if (fiber != NULL)
        traced_emit(traced, fiber, event);
}

static void take_wait(struct traced_threads *traced, struct traced_thread *thread,
                      const struct wire_wait *record)
{
    struct process *process = thread->owner->process;
    struct trace_event event = {.kind = TRACE_EVENT_WAIT,
                                .thread = thread->id,
                                .time = record->origin.time_ns + record->duration_ns,
                                .since = record->origin.time_ns,
                                .reason = reason_from_wire(record->reason),
                                .stack = process_stack(process, record->origin.stack),
                                .has_cpu = record->flags & WIRE_WAIT_TRACED,
                                .clocks.cpu = record->cpu_ns};
    /* A call that never slept is just work, unless a reading has already called it a wait. */
    bool was_seen = thread->seen.reason != TRACE_BUSY && thread->seen.since == event.since;
    bool matters =
        event.has_cpu && (!(record->flags & WIRE_WAIT_NEVER_SLEPT) ||
                          record->reason == WIRE_ON_SPINLOCK || record->reason == WIRE_ON_CUSTOM);
    thread->poll_wait_id = 0;
    if (event.reason == TRACE_BUSY || !(matters || was_seen))
        return;
    thread->is_still = false;

    bool woken = !(record->flags & WIRE_WAIT_TIMED_OUT);
    enum wake_rule rule = woken && record->object != 0 ? reasons[record->reason].rule : WAKE_NONE;
    uint64_t wait_id =
        stream_add_wait(traced->stream, &event, site_of(process, record->object), rule);
    if (record->reason == WIRE_ON_POLL && woken)
        thread->poll_wait_id = wait_id;

    /* A fiber that blocks its thread waits with it. */
    const struct traced_thread *fiber = map_pointer(&traced->by_number, thread->running);
    event.has_cpu = false;
    if (fiber != NULL && !fiber->has_ended)
        traced_emit(traced, fiber, event);
}

static void take_wake(struct traced_threads *traced, struct traced_thread *thread, unsigned type,
                      const struct wire_wake *record)
{
    struct wake_site site = site_of(thread->owner->process, record->object);
    if (type == WIRE_WAKE) {
        stream_add_stamp(traced->stream, (struct wake_stamp){site, record->time_ns, thread->id,
                                                             MAX(record->count, 1), 0});
    } else if (thread->poll_wait_id != 0) {
        stream_explain(traced->stream, thread->poll_wait_id, site);
        thread->poll_wait_id = 0;
    }
}

static void take_sums(struct traced_thread *thread, const struct wire_sums *record)
{
    thread->clocks.short_waits[TRACE_IO - TRACE_SHORT_FIRST] += record->io_ns;
    thread->clocks.short_waits[TRACE_BLOCK - TRACE_SHORT_FIRST] += record->sync_ns;
    thread->clocks.short_waits[TRACE_SLEEP - TRACE_SHORT_FIRST] += record->sleep_ns;
}

static void take_mark(struct traced_threads *traced, struct traced_thread *thread,
                      const struct wire_mark *record)
{
    static const struct {
        enum trace_event_kind kind;
        enum trace_mark_kind mark;
    } kinds[] = {
        [WIRE_GC_BEGIN] = {TRACE_EVENT_BEGIN, TRACE_MARK_GC},
        [WIRE_GC_END] = {TRACE_EVENT_FINISH, TRACE_MARK_GC},
        [WIRE_SWEEP_BEGIN] = {TRACE_EVENT_BEGIN, TRACE_MARK_SWEEP},
        [WIRE_SWEEP_END] = {TRACE_EVENT_FINISH, TRACE_MARK_SWEEP},
        [WIRE_REGION_BEGIN] = {TRACE_EVENT_BEGIN, TRACE_MARK_REGION},
        [WIRE_REGION_END] = {TRACE_EVENT_FINISH, TRACE_MARK_REGION},
        [WIRE_LOG] = {TRACE_EVENT_BEGIN, TRACE_MARK_LOG},
    };
    if (record->kind >= COUNT_OF(kinds))
        return;
    struct trace_event event = {.kind = kinds[record->kind].kind,
                                .time = record->origin.time_ns,
                                .mark = kinds[record->kind].mark,
                                .text = record->text};
    const struct traced_thread *fiber =
        event.mark == TRACE_MARK_REGION || event.mark == TRACE_MARK_LOG
            ? traced_fiber(traced, thread->owner, record->origin.fiber, event.time)
            : NULL;
    traced_emit(traced, fiber ? fiber : thread, event);
}

static void take_from_thread(struct traced_threads *traced, struct traced_thread *thread,
                             const struct wire_record *record)
{
    const void *body = record->body;
    switch (record->type) {
    case WIRE_THREAD_CREATE:
        take_create(traced, thread, body);
        break;
    case WIRE_THREAD_END:
        take_clocks(traced, thread, body, true);
        break;
    case WIRE_CLOCKS:
        take_clocks(traced, thread, body, false);
        break;
    case WIRE_CPU:
        take_sample(traced, thread, body);
        break;
    case WIRE_WAIT:
        take_wait(traced, thread, body);
        break;
    case WIRE_WAKE:
    case WIRE_POLLED_READ:
        take_wake(traced, thread, record->type, body);
        break;
    case WIRE_SUMS:
        take_sums(thread, body);
        break;
    case WIRE_MARK:
        take_mark(traced, thread, body);
        break;
    case WIRE_FIBER:
        traced_take_fiber(traced, thread, body);
        break;
    default:
        break;
    }
}

/* When the record was sent, or 0 if it has no time or an impossible one. */
static int64_t time_of(const struct traced_threads *traced, const struct wire_record *record)
{
    static const unsigned timed = 1U << WIRE_THREAD_CREATE | 1U << WIRE_THREAD_START |
                                  1U << WIRE_THREAD_END | 1U << WIRE_CLOCKS | 1U << WIRE_CPU |
                                  1U << WIRE_ALLOC | 1U << WIRE_FREE | 1U << WIRE_WAIT |
                                  1U << WIRE_WAKE | 1U << WIRE_POLLED_READ | 1U << WIRE_SUMS |
                                  1U << WIRE_MARK | 1U << WIRE_FIBER;
    if (record->type >= WIRE_TYPE_COUNT || !(timed >> record->type & 1))
        return 0;
    /* All but one of those start with their time. */
    int64_t time = record->type == WIRE_FREE ? ((const struct wire_free *)record->body)->time_ns
                                             : (int64_t)record->body[0];
    int64_t length =
        record->type == WIRE_WAIT ? ((const struct wire_wait *)record->body)->duration_ns : 0;
    int64_t latest = clock_ns(CLOCK_MONOTONIC_COARSE) + NS_PER_S;
    if (time <= 0 || time > latest || length < 0 || length > latest - time)
        return 0;
    return time + length >= traced->since ? time + length : 0;
}

void traced_take_record(struct traced_threads *traced, struct process *process,
                        const struct wire_record *record)
{
    struct traced_process *owner = traced_add_process(traced, process);
    int64_t time = time_of(traced, record);
    if (time == 0)
        return;
    if (record->type == WIRE_ALLOC || record->type == WIRE_FREE) {
        traced_note_heap(traced, time);
    } else if (record->type == WIRE_THREAD_START) {
        take_start(traced, owner, record->tid, (const void *)record->body);
    } else {
        struct traced_thread *thread = traced_by_tid(traced, owner, record->tid);
        if (thread == NULL)
            return;
        uint32_t name = process_thread_name(process, record->tid);
        if (name != thread->recorded_name && name != thread->name)
            traced_name(traced, thread, name, time);
        thread->recorded_name = name;
        take_from_thread(traced, thread, record);
        thread->has_last_clocks = record->type == WIRE_CLOCKS;
    }
}
