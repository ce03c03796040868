#include "collector/sources/agent/ring_reader.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "collector/sources/agent/records.h"
#include "collector/store/clocks.h"

static bool has_ring(const struct process *process)
{
    return process_has_agent(process) && !process->agent.is_damaged;
}

/* Holds back a record of the heap, and returns whether this was one. */
static bool defer(struct process *process, const struct wire_record *record)
{
    struct deferred_record *deferred = &process->agent.deferred;
    const struct wire_free *freed = (const void *)record->body;
    if (record->type != WIRE_ALLOC && record->type != WIRE_FREE)
        return false;
    deferred->type = record->type;
    deferred->tid = record->tid;
    deferred->time_ns = record->type == WIRE_FREE ? freed->time_ns : (int64_t)record->body[0];
    memcpy(deferred->body, record->body, sizeof deferred->body);
    return true;
}

static void take_deferred(struct agents *agents, struct process *process)
{
    const struct deferred_record *deferred = &process->agent.deferred;
    struct wire_record *record = &agents->record;
    record->type = deferred->type;
    record->tid = deferred->tid;
    record->size = sizeof deferred->body;
    memcpy(record->body, deferred->body, sizeof deferred->body);
    record_take(agents, process, record);
}

static void release(struct process *process)
{
    struct wire_header *header = process->agent.segment.header;
    wire_ring_release(&process->agent.segment.ring);
    process->agent.released = process->agent.segment.ring.read;
    atomic_fetch_add(&header->heartbeat, 1);
    if (atomic_load(&header->writers_waiting))
        futex_wake_all(&header->heartbeat);
}

/* Most unfinished records are finished by the next drain. The writer of any other may be paused,
 * dead, or gone from its hook by longjmp, and the rest do not wait for it. */
static bool pass_unfinished(struct process *process)
{
    struct wire_ring *ring = &process->agent.segment.ring;
    if (process->ending == PROCESS_RUNNING && ring->read >= process->agent.stuck_until) {
        process->agent.stuck_until = ring->end;
        return false;
    }
    wire_ring_set_aside(ring);
    return true;
}

/* Takes records up to the next one that must wait its turn, or the end. False if there is none.
 * `is_alone` says that no other process is known. */
static bool advance(struct agents *agents, struct process *process, bool is_alone)
{
    struct wire_ring *ring = &process->agent.segment.ring;
    struct wire_record *record = &agents->record;
    while (has_ring(process)) {
        if (ring->read - process->agent.released >= ring->capacity / 4)
            release(process);
        enum wire_read result = wire_ring_read(ring, record);
        if (result == WIRE_READ_PENDING && pass_unfinished(process))
            continue;
        if (result == WIRE_READ_PENDING || result == WIRE_READ_EMPTY)
            break;
        if (result == WIRE_READ_CORRUPT || !record_prepare(process, record))
            agents_give_up(agents, process);
        else if (!defer(process, record) ||
                 (is_alone && process->agent.deferred.time_ns <= agents->horizon_ns))
            record_take(agents, process, record);
        else
            return true;
    }
    process->agent.deferred = (struct deferred_record){.time_ns = process->end_ns};
    return process->ending != PROCESS_RUNNING;
}

/* The socket and the rings were not all looked at in the same instant. So what is past the horizon
 * waits for a later drain, which is sure to see whatever came before it in other processes. */
static bool must_wait(const struct agents *agents, const struct process *process)
{
    return process->ending == PROCESS_RUNNING &&
           process->agent.deferred.time_ns > agents->horizon_ns &&
           process->agent.deferred.time_ns <= clock_ns(CLOCK_MONOTONIC);
}

static void sift_down(struct process **queue, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count &&
                 queue[child + 1]->agent.deferred.time_ns < queue[child]->agent.deferred.time_ns;
        if (queue[at]->agent.deferred.time_ns <= queue[child]->agent.deferred.time_ns)
            return;
        struct process *later = queue[at];
        queue[at] = queue[child];
        queue[child] = later;
    }
}

static void begin(struct agents *agents, struct process *process)
{
    struct wire_segment *segment = &process->agent.segment;
    process->agent.second = agents->store->now_ns / NS_PER_S;
    process->agent.drain_from = segment->ring.read;
    if (has_ring(process) &&
        (!wire_ring_begin(&segment->ring) || segment->header->magic != WIRE_MAGIC))
        agents_give_up(agents, process);
}

/* Returns whether writers filled the ring meanwhile. They could not ring, and may be waiting. */
static bool finish(struct process *process)
{
    const struct wire_segment *segment = &process->agent.segment;
    release(process);
    atomic_store(&segment->header->doorbell, 1);
    return segment->ring.read != process->agent.drain_from &&
           wire_ring_used(&segment->ring) >= segment->ring.capacity / 4;
}

static bool is_dead(const struct process *process)
{
    return process->pidfd >= 0
               ? poll(&(struct pollfd){.fd = process->pidfd, .events = POLLIN}, 1, 0) == 1
               : process->seen_ending != PROCESS_RUNNING ||
                     (kill(process->pid, 0) != 0 && errno == ESRCH);
}

/* An exit since the last drain may have come before what others have written by now. One past
 * the horizon waits, as a record does. */
static void catch_exit(struct agents *agents, struct process *process)
{
    const struct wire_header *header = process->agent.segment.header;
    if (process->ending == PROCESS_RUNNING && has_ring(process) && header->flags & WIRE_EXITING &&
        is_dead(process) &&
        clocks_convert(header->end_ns, process->agent.clock_offset_ns) <= agents->horizon_ns) {
        agents_mark_ended(agents, process, PROCESS_EXITED);
        begin(agents, process);
    }
}

bool ring_reader_drain(struct agents *agents)
{
    bool is_alone = agents->store->oldest != NULL && agents->store->oldest->next == NULL;
    PROCESS_EACH (process, agents->store)
        begin(agents, process);
    PROCESS_EACH (process, agents->store) {
        catch_exit(agents, process);
        if ((process->agent.deferred.type != 0 && !process->agent.is_damaged) ||
            advance(agents, process, is_alone))
            VEC_PUSH(&agents->queue, process);
    }
    struct process **queue = agents->queue.items;
    size_t count = agents->queue.count;
    for (size_t at = count / 2; at-- > 0;)
        sift_down(queue, count, at);
    while (count > 0) {
        struct process *process = queue[0];
        bool has_more = false;
        if (process->agent.deferred.type == 0) {
            agents_retire(agents, process);
            /* One drain may take in all that hundreds of short processes did. */
            budget_keep(&agents->budget, agents->store);
        } else if (!must_wait(agents, process)) {
            take_deferred(agents, process);
            has_more = advance(agents, process, is_alone);
        }
        if (!has_more)
            queue[0] = queue[--count];
        sift_down(queue, count, 0);
    }
    agents->queue.count = 0;
    bool has_more = false;
    PROCESS_EACH (process, agents->store)
        has_more |= has_ring(process) && finish(process);
    return has_more;
}
