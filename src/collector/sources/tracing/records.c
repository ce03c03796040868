/* Translates the agent's records into events. The host may have scribbled on any of them. */
#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"
#include "collector/sources/tracing/roster.h"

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
    if (object & WIRE_CHANNEL)
        return (struct wake_site){object, 0};
    return (struct wake_site){hash_mix(process->family, object), process->id};
}

static void take_create(struct roster *roster, struct traced_row *creator,
                        const struct wire_thread_create *record)
{
    struct traced_process *owner = creator->owner;
    struct row_birth birth = {.time = record->origin.time_ns,
                              .serial = record->serial,
                              .routine = process_stack(owner->process, record->routine),
                              .stack = process_stack(owner->process, record->origin.stack),
                              .creator = creator->thread,
                              .is_fresh = true};
    const struct traced_row *row = roster_find(roster, &owner->by_serial, record->serial);
    if (row != NULL) /* It started first. The stream keeps the earlier declaration. */
        roster_declare(roster, row, birth);
    else if (record->serial != 0)
        roster_add(roster, owner, birth);
}

static void take_start(struct roster *roster, struct traced_process *owner, uint32_t tid,
                       const struct wire_thread_start *record)
{
    const struct process *process = owner->process;
    bool is_first = (pid_t)tid == process->own_pid;
    struct traced_row *row = roster_find(roster, &owner->by_serial, record->serial);
    struct traced_row *namesake = roster_thread(roster, owner, tid);
    if (namesake != NULL && namesake != row)
        roster_end_unseen(roster, namesake, record->time_ns);
    if (row == NULL) {
        struct row_birth birth = {.time = record->time_ns,
                                  .tid = tid,
                                  .serial = record->serial,
                                  .routine = process_stack(owner->process, record->routine),
                                  .is_fresh = is_first ? process->began_by == WIRE_GREET_FORK
                                                       : record->routine != 0};
        if (birth.is_fresh && !is_first)
            roster_recall_creation(roster, owner, &birth);
        row = roster_add(roster, owner, birth);
    }
    if (row == NULL || row->has_ended || row->is_fiber)
        return;
    roster_identify(row, tid, record->serial);
    roster_start(roster, row, record->time_ns);
    roster_name(roster, row, process_thread_name(process, tid), record->time_ns);
}

/* A new program's first thread was loading it before the agent could speak. */
static void backdate(struct roster *roster, const struct traced_row *row,
                     const struct wire_thread_end *record)
{
    const struct process *process = row->owner->process;
    if (process->began_by != WIRE_GREET_EXEC || (pid_t)row->tid != process->own_pid ||
        row->last_read != 0 || record->run_delay_ns < 0 || record->cpu_ns < 0 ||
        record->time_ns - process->start_ns > NS_PER_S || record->cpu_ns > record->time_ns ||
        record->run_delay_ns > record->time_ns)
        return;
    int64_t born = record->time_ns - record->cpu_ns - record->run_delay_ns;
    born = MAX(MIN(born, process->start_ns), roster->since + 1);
    roster_declare(roster, row, (struct row_birth){.time = born, .is_fresh = true});
    roster_emit(roster, row, (struct trace_event){.kind = TRACE_EVENT_START, .time = born});
}

static void take_clocks(struct roster *roster, struct traced_row *row,
                        const struct wire_thread_end *record, bool ends)
{
    backdate(roster, row, record);
    row->clocks.cpu = record->cpu_ns;
    row->clocks.delay = record->run_delay_ns;
    roster_note_loss(roster, row, record->time_ns);
    roster_report_clocks(roster, row, record->time_ns, ends);
    if (ends)
        roster_end(roster, row, record->time_ns);
}

static void take_sample(struct roster *roster, struct traced_row *row,
                        const struct wire_cpu *record)
{
    struct trace_event event = {.kind = TRACE_EVENT_SAMPLE,
                                .time = record->origin.time_ns,
                                .stack = process_stack(row->owner->process, record->origin.stack)};
    if (__builtin_mul_overflow(record->period_ns, record->periods, &event.value))
        return;
    roster_emit(roster, row, event);
    struct traced_row *fiber = roster_fiber(roster, row->owner, record->origin.fiber, event.time);
    if (fiber != NULL)
        roster_emit(roster, fiber, event);
}

static void take_wait(struct roster *roster, struct traced_row *row, const struct wire_wait *record)
{
    struct process *process = row->owner->process;
    struct trace_event event = {.kind = TRACE_EVENT_WAIT,
                                .thread = row->thread,
                                .time = record->origin.time_ns + record->duration_ns,
                                .since = record->origin.time_ns,
                                .reason = reason_from_wire(record->reason),
                                .stack = process_stack(process, record->origin.stack),
                                .has_cpu = record->flags & WIRE_WAIT_TRACED,
                                .clocks.cpu = record->cpu_ns};
    /* A call that never slept is just work, unless a reading has already called it a wait. */
    bool was_seen = row->seen.reason != TRACE_BUSY && row->seen.since == event.since;
    bool matters =
        event.has_cpu && (!(record->flags & WIRE_WAIT_NEVER_SLEPT) ||
                          record->reason == WIRE_ON_SPINLOCK || record->reason == WIRE_ON_CUSTOM);
    row->poll_ticket = 0;
    if (event.reason == TRACE_BUSY || !(matters || was_seen))
        return;
    row->is_still = false;

    bool woken = !(record->flags & WIRE_WAIT_TIMED_OUT);
    enum wake_rule rule = woken && record->object != 0 ? reasons[record->reason].rule : WAKE_NONE;
    uint64_t ticket =
        stream_add_wait(roster->stream, &event, site_of(process, record->object), rule);
    if (record->reason == WIRE_ON_POLL && woken)
        row->poll_ticket = ticket;

    /* A fiber that blocks its thread waits with it. */
    const struct traced_row *fiber = roster_row(roster, row->running);
    event.has_cpu = false;
    if (fiber != NULL && !fiber->has_ended)
        roster_emit(roster, fiber, event);
}

static void take_wake(struct roster *roster, struct traced_row *row, unsigned type,
                      const struct wire_wake *record)
{
    struct wake_site site = site_of(row->owner->process, record->object);
    if (type == WIRE_WAKE) {
        stream_add_stamp(roster->stream, (struct wake_stamp){site, record->time_ns, row->thread,
                                                             MAX(record->count, 1), 0});
    } else if (row->poll_ticket != 0) {
        stream_explain(roster->stream, row->poll_ticket, site);
        row->poll_ticket = 0;
    }
}

static void take_sums(struct traced_row *row, const struct wire_sums *record)
{
    row->clocks.short_waits[TRACE_IO - TRACE_SHORT_FIRST] += record->io_ns;
    row->clocks.short_waits[TRACE_BLOCK - TRACE_SHORT_FIRST] += record->sync_ns;
    row->clocks.short_waits[TRACE_SLEEP - TRACE_SHORT_FIRST] += record->sleep_ns;
}

static void take_mark(struct roster *roster, struct traced_row *row, const struct wire_mark *record)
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
    const struct traced_row *fiber =
        event.mark == TRACE_MARK_REGION || event.mark == TRACE_MARK_LOG
            ? roster_fiber(roster, row->owner, record->origin.fiber, event.time)
            : NULL;
    roster_emit(roster, fiber ? fiber : row, event);
}

static void take_from_thread(struct roster *roster, struct traced_row *row,
                             const struct wire_record *record)
{
    const void *body = record->body;
    switch (record->type) {
    case WIRE_THREAD_CREATE:
        take_create(roster, row, body);
        break;
    case WIRE_THREAD_END:
        take_clocks(roster, row, body, true);
        break;
    case WIRE_CLOCKS:
        take_clocks(roster, row, body, false);
        break;
    case WIRE_CPU:
        take_sample(roster, row, body);
        break;
    case WIRE_WAIT:
        take_wait(roster, row, body);
        break;
    case WIRE_WAKE:
    case WIRE_TAKE:
        take_wake(roster, row, record->type, body);
        break;
    case WIRE_SUMS:
        take_sums(row, body);
        break;
    case WIRE_MARK:
        take_mark(roster, row, body);
        break;
    case WIRE_FIBER:
        roster_take_fiber(roster, row, body);
        break;
    default:
        break;
    }
}

/* When the record was sent, or 0 if it has no time or an impossible one. */
static int64_t time_of(const struct roster *roster, const struct wire_record *record)
{
    static const unsigned timed =
        1U << WIRE_THREAD_CREATE | 1U << WIRE_THREAD_START | 1U << WIRE_THREAD_END |
        1U << WIRE_CLOCKS | 1U << WIRE_CPU | 1U << WIRE_ALLOC | 1U << WIRE_FREE | 1U << WIRE_WAIT |
        1U << WIRE_WAKE | 1U << WIRE_TAKE | 1U << WIRE_SUMS | 1U << WIRE_MARK | 1U << WIRE_FIBER;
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
    return time + length >= roster->since ? time + length : 0;
}

void roster_take_record(struct roster *roster, struct process *process,
                        const struct wire_record *record)
{
    struct traced_process *owner = roster_process(roster, process);
    int64_t time = time_of(roster, record);
    if (time == 0)
        return;
    if (record->type == WIRE_ALLOC || record->type == WIRE_FREE) {
        roster_note_heap(roster, time);
    } else if (record->type == WIRE_THREAD_START) {
        take_start(roster, owner, record->tid, (const void *)record->body);
    } else {
        struct traced_row *row = roster_thread(roster, owner, record->tid);
        if (row == NULL)
            return;
        uint32_t name = process_thread_name(process, record->tid);
        if (name != row->recorded_name && name != row->name)
            roster_name(roster, row, name, time);
        row->recorded_name = name;
        take_from_thread(roster, row, record);
        row->has_signed_off = record->type == WIRE_CLOCKS;
    }
}
