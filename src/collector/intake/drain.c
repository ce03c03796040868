/* The heap's peak is over all processes, so their allocations, frees and ends are taken in order
 * of time: each feed runs until it meets one, and a priority queue says whose is next. */
#include "collector/intake/drain.h"

#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "collector/intake/records.h"
#include "collector/state.h"

#define BUSY_INTERVAL_NS (100 * NS_PER_MS)
#define IDLE_INTERVAL_NS (900 * NS_PER_MS)

enum { FEW_PROCESSES = 8, FILES_PER_SWEEP = 8, LOOKS_PER_AGE = 4 };

/* Holds back a record of the heap, and returns whether this was one. */
static bool hold(struct feed *feed, const struct wire_record *record)
{
    struct feed_held *held = &feed->held;
    if (record->type == WIRE_ALLOC) {
        memcpy(&held->alloc, record->body, sizeof held->alloc);
        held->time_ns = held->alloc.origin.time_ns;
    } else if (record->type == WIRE_FREE) {
        memcpy(&held->free, record->body, sizeof held->free);
        held->time_ns = held->free.time_ns;
    } else {
        return false;
    }
    held->type = record->type;
    held->tid = record->tid;
    return true;
}

static void take_held(struct collector *collector, struct feed *feed)
{
    struct wire_record *record = &collector->record;
    record->type = feed->held.type;
    record->tid = feed->held.tid;
    record->size = record->type == WIRE_ALLOC ? sizeof feed->held.alloc : sizeof feed->held.free;
    memcpy(record->body, &feed->held.alloc, sizeof feed->held.alloc);
    record_take(collector, feed, record);
}

static void release(struct feed *feed)
{
    struct wire_header *header = feed->process.segment.header;
    wire_ring_release(&feed->process.segment.ring);
    feed->released = feed->process.segment.ring.read;
    atomic_fetch_add(&header->heartbeat, 1);
    if (atomic_load(&header->writers_waiting))
        futex_wake_all(&header->heartbeat);
}

/* Most unfinished records are finished by the next drain. The writer of any other may be paused,
 * dead, or gone from its hook by longjmp, and the rest do not wait for it. */
static bool pass_unfinished(struct feed *feed)
{
    struct wire_ring *ring = &feed->process.segment.ring;
    if (feed->process.ending == PROCESS_RUNNING && ring->read >= feed->stuck_until) {
        feed->stuck_until = ring->end;
        return false;
    }
    wire_ring_set_aside(ring);
    return true;
}

/* Takes records up to the next one that must wait its turn, or the end. False if there is none.
 * `is_alone` says that nothing need wait. */
static bool advance(struct collector *collector, struct feed *feed, bool is_alone)
{
    struct wire_ring *ring = &feed->process.segment.ring;
    struct wire_record *record = &collector->record;
    while (!feed->is_damaged) {
        if (ring->read - feed->released >= ring->capacity / 4)
            release(feed);
        enum wire_read result = wire_ring_read(ring, record);
        if (result == WIRE_READ_PENDING && pass_unfinished(feed))
            continue;
        if (result == WIRE_READ_PENDING || result == WIRE_READ_EMPTY)
            break;
        if (result == WIRE_READ_CORRUPT || !record_prepare(feed, record))
            feed_give_up(collector, feed);
        else if (is_alone || !hold(feed, record))
            record_take(collector, feed, record);
        else
            return true;
    }
    feed->held = (struct feed_held){.time_ns = feed->process.end_ns};
    return feed->process.ending != PROCESS_RUNNING;
}

/* The rings were not all looked at in the same instant. So what is younger than this drain waits
 * for the next one, which is sure to see whatever came before it in other processes. */
static bool must_wait(const struct collector *collector, const struct feed *feed)
{
    return feed->process.ending == PROCESS_RUNNING && feed->held.time_ns > collector->now_ns &&
           feed->held.time_ns <= clock_ns(CLOCK_MONOTONIC);
}

static void sift_down(struct feed **queue, size_t count, size_t at)
{
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && queue[child + 1]->held.time_ns < queue[child]->held.time_ns;
        if (queue[at]->held.time_ns <= queue[child]->held.time_ns)
            return;
        struct feed *later = queue[at];
        queue[at] = queue[child];
        queue[child] = later;
    }
}

/* Reads only what was there at the start, so that a busy writer cannot keep the lock held. */
static void begin(struct collector *collector, struct feed *feed)
{
    struct wire_segment *segment = &feed->process.segment;
    feed->process.second = collector->now_ns / NS_PER_S;
    feed->drain_from = segment->ring.read;
    if (!wire_ring_begin(&segment->ring) || segment->header->magic != WIRE_MAGIC)
        feed_give_up(collector, feed);
}

static void finish(struct feed *feed)
{
    const struct wire_ring *ring = &feed->process.segment.ring;
    struct wire_header *header = feed->process.segment.header;
    release(feed);
    /* Writers that filled the ring meanwhile could not ring, and may now be waiting. */
    atomic_store(&header->doorbell, 1);
    if (ring->read != feed->drain_from && wire_ring_used(ring) >= ring->capacity / 4) {
        atomic_store(&header->doorbell, 0);
        futex_wake_all(&header->doorbell);
    }
}

/* An exit since the last look may have come before what others have written by now. */
static void catch_exit(struct collector *collector, struct feed *feed)
{
    if (feed->process.ending == PROCESS_RUNNING && !feed->is_damaged &&
        feed->process.segment.header->flags & WIRE_EXITING &&
        poll(&(struct pollfd){.fd = feed->pidfd, .events = POLLIN}, 1, 0) == 1) {
        feed_mark_ended(collector, feed, PROCESS_EXITED);
        begin(collector, feed);
    }
}

static void read_rings(struct collector *collector)
{
    bool is_alone = collector->oldest != NULL && collector->oldest->next == NULL;
    FEED_EACH (feed, collector)
        begin(collector, feed);
    FEED_EACH (feed, collector) {
        catch_exit(collector, feed);
        if ((feed->held.type != 0 && !feed->is_damaged) || advance(collector, feed, is_alone))
            VEC_PUSH(&collector->queue, feed);
    }
    struct feed **queue = collector->queue.items;
    size_t count = collector->queue.count;
    for (size_t at = count / 2; at-- > 0;)
        sift_down(queue, count, at);
    while (count > 0) {
        struct feed *feed = queue[0];
        bool has_more = false;
        if (feed->held.type == 0) {
            collector->ledger.lost[WIRE_LOST_OTHER] +=
                (double)feed->process.segment.ring.unfinished;
            feed_retire(collector, feed);
        } else if (!must_wait(collector, feed)) {
            take_held(collector, feed);
            has_more = advance(collector, feed, is_alone);
        }
        if (!has_more)
            queue[0] = queue[--count];
        sift_down(queue, count, 0);
    }
    collector->queue.count = 0;
    FEED_EACH (feed, collector)
        if (!feed->is_damaged)
            finish(feed);
}

/* Ends come first: whatever a process sent before its end is then sure to be at the door. */
static void note_comings_and_goings(struct collector *collector)
{
    struct epoll_event events[64];
    bool has_visitors = collector->door.waiting.count > 0;
    collector->door.is_jammed = false;
    int count;
    do {
        count = epoll_wait(collector->events, events, COUNT_OF(events), 0);
        for (int i = 0; i < count; i++) {
            if (events[i].data.ptr == &collector->first)
                collector->first.is_going = true;
            else if (events[i].data.ptr != NULL)
                feed_mark_ended(collector, events[i].data.ptr, PROCESS_KILLED);
            has_visitors = true;
        }
    } while (count == (int)COUNT_OF(events) &&
             collector->door.waiting.count < COUNT_OF(events) / 2);
    if (has_visitors)
        door_serve(&collector->door, collector->now_ns, feed_admit, collector);
}

/* The pages of files and shared memory are mostly the same ones in each process. */
static void sum_resident(struct collector *collector)
{
    struct ledger *ledger = &collector->ledger;
    int64_t shared = 0;
    int64_t anonymous = 0;
    FEED_EACH (feed, collector) {
        int64_t own_shared = feed->resident_bytes - feed->resident_anonymous_bytes;
        shared = own_shared > shared ? own_shared : shared;
        anonymous += feed->resident_anonymous_bytes;
    }
    int64_t resident = anonymous + shared;
    if (resident == 0)
        return;
    ledger->resident_bytes = resident;
    ledger->resident_anonymous_bytes = anonymous;
    ledger->resident_heap_bytes = collector_live_heap(collector);
    if (resident > ledger->resident_peak_bytes)
        ledger->resident_peak_bytes = resident;
}

void drain_look_around(struct collector *collector)
{
    bool is_stale = collector->now_ns - collector->last_survey_ns > BUSY_INTERVAL_NS;
    size_t count = 0;
    FEED_EACH (feed, collector) {
        feed_read_gauges(collector, feed);
        if ((is_stale || ++count <= FEW_PROCESSES) &&
            (feed_read_clock(feed) || feed->resident_bytes == 0))
            feed_read_memory(feed);
    }
    if (is_stale)
        collector->last_survey_ns = clock_ns(CLOCK_MONOTONIC);
    sum_resident(collector);
}

/* Over weeks, the programs that have ended would use up descriptors and pin disk space. */
static void close_idle_files(struct collector *collector)
{
    struct symbolizer *symbolizer = catalog_symbolizer(collector->catalog);
    size_t opened = symbolizer_files_opened(symbolizer);
    size_t fresh = opened - collector->files_swept;
    if (fresh == 0 || (fresh < FILES_PER_SWEEP &&
                       collector->now_ns - collector->last_sweep_ns < IDLE_INTERVAL_NS))
        return;
    collector->files_swept = opened;
    collector->last_sweep_ns = collector->now_ns;
    struct map modules = {0};
    struct map in_use = {0};
    FEED_EACH (feed, collector)
        VEC_EACH (object, &feed->process.objects)
            map_insert(&modules, object->module);
    MAP_EACH (module, &modules)
        map_insert(&in_use, (uintptr_t)catalog_module(collector->catalog, module->key).symbols);
    symbolizer_close_idle(symbolizer, &in_use);
    map_free(&modules);
    map_free(&in_use);
}

/* Once a second or so. */
static void keep_house(struct collector *collector)
{
    FEED_EACH (feed, collector)
        if (feed->gauges.flags & WIRE_EXECUTING || feed->pidfd < 0)
            feed_check_alive(collector, feed);
    heap_expire_remains(&collector->heap, collector->oldest ? collector->now_ns : 0);
}

/* Threads that wake together find warm caches, so the slow beat is on a common grid. */
static int64_t time_of_look(int64_t now_ns, int64_t pause_ns)
{
    if (pause_ns < IDLE_INTERVAL_NS)
        return now_ns + pause_ns;
    int64_t later_ns = now_ns + IDLE_INTERVAL_NS + BUSY_INTERVAL_NS;
    return later_ns - later_ns % IDLE_INTERVAL_NS;
}

static int64_t pause_for_age(const struct collector *collector, int64_t shortest_ns)
{
    int64_t pause_ns = (collector->now_ns - collector->last_arrival_ns) / LOOKS_PER_AGE;
    return pause_ns > shortest_ns ? pause_ns : shortest_ns;
}

int64_t collector_next_look_ns(struct collector *collector, int64_t shortest_ns)
{
    return time_of_look(clock_ns(CLOCK_MONOTONIC),
                        collector->oldest ? pause_for_age(collector, shortest_ns) : shortest_ns);
}

/* Looks often at processes that are young and busy, and seldom at others. Each look at a process
 * costs system calls, so with many the busy ones wait for the slow beat too. */
static void look_if_due(struct collector *collector)
{
    if (collector->now_ns < collector->next_look_ns)
        return;
    bool is_slow_beat =
        collector->now_ns - collector->last_beat_ns >= IDLE_INTERVAL_NS - BUSY_INTERVAL_NS;
    bool was_busy = false;
    size_t count = 0;
    FEED_EACH (feed, collector) {
        count++;
        feed_read_gauges(collector, feed);
        bool is_unknown = feed->resident_bytes == 0 &&
                          collector->now_ns - feed->process.start_ns < 2 * IDLE_INTERVAL_NS;
        if (!(feed->was_busy || is_unknown) || !(is_slow_beat || count <= FEW_PROCESSES))
            continue;
        was_busy |= feed->was_busy;
        feed->was_busy = false;
        feed_read_clock(feed);
        feed_read_memory(feed);
    }
    sum_resident(collector);
    if (is_slow_beat) {
        collector->last_beat_ns = collector->now_ns;
        keep_house(collector);
    }
    struct first_process *first = &collector->first;
    if (first->pidfd < 0 && !first->is_gone && feed_pid_has_ended(first->pid))
        first->is_going = true;

    int64_t longest_ns = was_busy ? pause_for_age(collector, BUSY_INTERVAL_NS) : IDLE_INTERVAL_NS;
    longest_ns = longest_ns < IDLE_INTERVAL_NS ? longest_ns : IDLE_INTERVAL_NS;
    int64_t doubled_ns = 2 * collector->look_interval_ns;
    collector->look_interval_ns = doubled_ns < longest_ns ? doubled_ns : longest_ns;
    collector->next_look_ns = time_of_look(collector->now_ns, collector->look_interval_ns);
}

static void update_phase(struct collector *collector)
{
    const struct first_process *first = &collector->first;
    if (collector->expected_children < 0 || collector->now_ns >= collector->expect_until_ns ||
        first->has_left)
        collector->expected_children = 0;
    bool expects_more = collector->expected_children > 0 || collector->estates.count > 0;
    enum collector_phase phase = COLLECTOR_RECORDING;
    if ((first->is_gone || first->has_left) && (collector->oldest != NULL || !expects_more))
        phase = collector->oldest != NULL ? COLLECTOR_OUTLIVED : COLLECTOR_OVER;
    if (phase != collector->phase)
        eventfd_write(collector->news, 1);
    collector->phase = phase;
}

/* Images of the first process may have had no pidfd, or arrived after its end. */
static void end_first_process(struct collector *collector)
{
    door_serve(&collector->door, collector->now_ns, feed_admit, collector);
    FEED_EACH (feed, collector)
        if (feed->process.pid == collector->first.pid)
            feed_mark_ended(collector, feed, PROCESS_KILLED);
    collector->first.is_gone = true;
}

void collector_drain(struct collector *collector)
{
    collector->now_ns = clock_ns(CLOCK_MONOTONIC);
    if (!collector->is_stopped)
        note_comings_and_goings(collector);
    if (collector->first.is_going && !collector->first.is_gone)
        end_first_process(collector);
    read_rings(collector);
    feed_settle_estates(collector);
    budget_keep(collector);
    close_idle_files(collector);
    look_if_due(collector);
    update_phase(collector);
    TELL_PARTS(collector, drained, collector->now_ns);
}

static int milliseconds_to_sleep(const struct collector *collector)
{
    int64_t until_ns = collector->next_look_ns;
    if (collector->first.is_gone && collector->expected_children > 0 &&
        collector->expect_until_ns < until_ns)
        until_ns = collector->expect_until_ns;
    return collector->first.is_going && !collector->first.is_gone
               ? 0
               : (int)((until_ns - collector->now_ns) / NS_PER_MS) + 1;
}

void *drain_continually(void *argument)
{
    struct collector *collector = argument;
    struct pollfd awaited[] = {{.fd = collector->events, .events = POLLIN},
                               {.fd = collector->stop_request, .events = POLLIN}};
    while (awaited[1].revents == 0) {
        collector_lock(collector);
        collector_drain(collector);
        int timeout = milliseconds_to_sleep(collector);
        /* A listener that cannot accept stays readable. */
        bool is_jammed = collector->door.is_jammed;
        awaited[0].fd = is_jammed ? -1 : collector->events;
        timeout = is_jammed ? BUSY_INTERVAL_NS / NS_PER_MS : timeout;
        collector_unlock(collector);
        poll(awaited, COUNT_OF(awaited), timeout);
    }
    return NULL;
}
