#include "collector/tracing/recorder.h"

#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "collector/budget.h"
#include "collector/threads/threads.h"
#include "collector/tracing/tracing.h"

enum {
    ROUND_BATCH = 64,      /* Threads read between two drains. */
    ROUND_COST_SHARE = 50, /* Rounds take one part in this many of a CPU at most. */
    FLIGHT_OPENINGS = 8,
    CRASH_LIMIT = 8,
};
#define ROUND_NS (100 * NS_PER_MS)
#define HOLD_NS (100 * NS_PER_MS) /* A creator may be preempted this long before it reports. */
#define BUDGET(recorder) budget_trace_bytes((recorder)->collector)
#define TAKE_BYTES(recorder) MIN((size_t)256 << 20, 2 * BUDGET(recorder))
#define FLIGHT_BYTES(recorder) MIN((size_t)32 << 20, BUDGET(recorder))
#define UNSAVED_BYTES(recorder) MIN((size_t)16 << 20, BUDGET(recorder) / 2)

static void take_chunk(void *context, struct chunk *chunk)
{
    struct recorder *recorder = context;
    recorder->bytes_since_opening =
        chunk->is_opening ? 0 : recorder->bytes_since_opening + chunk->bytes.size;
    VEC_EACH (each, &recorder->takes) {
        struct take *take = *each;
        bool opens = !take->is_open && chunk->is_opening && chunk->until >= take->asked;
        bool follows = take->is_open && (!chunk->is_opening || take == recorder->flight);
        if (take->is_full || !(opens || follows))
            continue;
        take->is_open = true;
        reel_add(&take->reel, chunk);
        if (take == recorder->flight) {
            reel_trim(&take->reel, chunk->until - recorder->flight_ns - 2 * NS_PER_S,
                      FLIGHT_BYTES(recorder));
        } else if (take->reel.bytes > TAKE_BYTES(recorder)) {
            take->is_full = true;
            take->end = chunk->until;
        }
    }
}

static void turn_on(struct recorder *recorder, int64_t now)
{
    struct roster *roster = &recorder->roster;
    *roster = (struct roster){.collector = recorder->collector,
                              .stream = stream_create(take_chunk, recorder),
                              .since = now};
    collector_set_tracing(recorder->collector, true);
    sem_post(&recorder->alarm);
}

static void turn_off(struct recorder *recorder)
{
    stream_destroy(recorder->roster.stream);
    roster_free(&recorder->roster);
    recorder->roster = (struct roster){0};
}

struct take *recorder_begin(struct recorder *recorder)
{
    struct take *take = xcalloc(1, sizeof *take);
    take->recorder = recorder;
    take->asked = take->start = recorder->last_opening = clock_ns(CLOCK_MONOTONIC);
    VEC_PUSH(&recorder->takes, take);
    bool was_on = recorder->roster.stream != NULL;
    if (!was_on)
        turn_on(recorder, take->asked);
    stream_add_opening(recorder->roster.stream, take->asked);
    struct process *process = was_on ? NULL : collector_first_process(recorder->collector);
    for (; process != NULL; process = process->next)
        roster_scan_slots(&recorder->roster, roster_process(&recorder->roster, process), true);
    return take;
}

void recorder_release(struct recorder *recorder, struct take *take)
{
    VEC_EACH (each, &recorder->takes)
        if (*each == take)
            *each = recorder->takes.items[--recorder->takes.count];
    if (recorder->takes.count == 0) {
        collector_set_tracing(recorder->collector, false);
        turn_off(recorder);
    }
}

/* The row, if it is still there to be read. */
static struct traced_row *living_row(struct roster *roster, uint32_t number)
{
    struct traced_row *row = roster_row(roster, number);
    return row != NULL && row->owner != NULL && !row->has_ended ? row : NULL;
}

static void unwind_if_parked(struct recorder *recorder, uint32_t number)
{
    struct roster *roster = &recorder->roster;
    struct traced_row *row = living_row(roster, number);
    if (row == NULL || !row->parked.is_wanted)
        return;
    row->parked.is_wanted = false;
    struct traced_wait wait = row->seen;
    pid_t pid = row->owner->process->pid;
    uint32_t tid = row->tid;
    collector_unlock(recorder->collector);
    wait.stack = threads_parked_stack(recorder->collector, pid, tid);
    collector_lock(recorder->collector);
    row = living_row(roster, number);
    if (row != NULL && row->tid == tid && wait.stack != CATALOG_NO_STACK)
        roster_report_parked(roster, row, wait);
}

void recorder_round(struct recorder *recorder)
{
    struct roster *roster = &recorder->roster;
    collector_drain(recorder->collector);
    if (roster->stream == NULL)
        return;
    int64_t since = roster->since;
    MAP_EACH (entry, &roster->processes)
        roster_scan_slots(roster, entry->pointer, false);
    VEC(uint32_t) numbers = {0};
    MAP_EACH (entry, &roster->rows)
        VEC_PUSH(&numbers, entry->key);
    for (size_t i = 0, read = 0; i < numbers.count && roster->since == since; i++) {
        struct traced_row *row = living_row(roster, numbers.items[i]);
        if (row == NULL || !roster_read(roster, row) || ++read % ROUND_BATCH != 0)
            continue;
        collector_unlock(recorder->collector);
        collector_lock(recorder->collector);
        collector_drain(recorder->collector);
    }
    for (size_t i = 0; i < numbers.count && roster->since == since; i++)
        unwind_if_parked(recorder, numbers.items[i]);
    VEC_FREE(&numbers);
    if (roster->stream != NULL)
        roster_note_heap(roster, clock_ns(CLOCK_MONOTONIC));
}

int64_t recorder_catch_up(struct recorder *recorder)
{
    struct roster *roster = &recorder->roster;
    int64_t end = clock_ns(CLOCK_MONOTONIC);
    recorder_round(recorder);
    collector_drain(recorder->collector);
    if (roster->processes.count == 0) {
        roster_sweep(roster, recorder->is_stopping ? INT64_MAX : end);
        end = roster->last_end != 0 ? roster->last_end : end;
    }
    stream_flush(roster->stream, end);
    return end;
}

struct take recorder_flight_until(struct recorder *recorder, int64_t end)
{
    const struct take *flight = recorder->flight;
    struct take copy = {.recorder = recorder, .end = end};
    VEC_EACH (chunk, &flight->reel.chunks)
        reel_add(&copy.reel, *chunk);
    copy.start = MAX(flight->start, end - recorder->flight_ns);
    /* An opening just before the start might come before its threads' first readings. */
    reel_trim(&copy.reel, copy.start - NS_PER_S / 2, SIZE_MAX);
    if (copy.reel.chunks.count > 0 && copy.reel.chunks.items[0]->until > copy.start) {
        copy.start = copy.reel.chunks.items[0]->until;
        copy.is_full = true;
    }
    return copy;
}

/* The tree lives on, so the flight recorder would soon forget what led to these deaths. */
static void keep_crashes(struct recorder *recorder)
{
    int64_t end = recorder_catch_up(recorder);
    VEC_EACH (pid, &recorder->killed) {
        if (recorder->roster.processes.count > 0 && recorder->crash_count++ < CRASH_LIMIT)
            VEC_PUSH(&recorder->crashes, {*pid, recorder_flight_until(recorder, end)});
    }
    recorder->killed.count = 0;
}

static void end_vanished_rows(struct roster *roster, int64_t now)
{
    MAP_EACH (entry, &roster->rows) {
        struct traced_row *row = living_row(roster, entry->key);
        if (row != NULL && roster_has_vanished(row))
            roster_end_unseen(roster, row, now);
    }
}

/* Returns whether the files should be written now. */
static bool tend(struct recorder *recorder)
{
    struct roster *roster = &recorder->roster;
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    /* The round that follows an opening gives its threads their first readings. */
    if (recorder->flight != NULL &&
        (now - recorder->last_opening > MIN(recorder->flight_ns / FLIGHT_OPENINGS, 10 * NS_PER_S) ||
         recorder->bytes_since_opening > FLIGHT_BYTES(recorder) / FLIGHT_OPENINGS)) {
        recorder->bytes_since_opening = 0;
        stream_add_opening(roster->stream, now);
        recorder->last_opening = now;
    }
    recorder_round(recorder);
    if (roster->stream == NULL)
        return false;
    end_vanished_rows(roster, now);
    roster_sweep(roster, now);

    if (recorder->killed.count > 0)
        keep_crashes(recorder);
    return recorder->crashes.count > 0 || (recorder->run != NULL && !recorder->run->is_full &&
                                           recorder->run->reel.bytes > UNSAVED_BYTES(recorder));
}

static bool is_orphan(const struct take *take)
{
    struct process *process = collector_first_process(take->recorder->collector);
    while (process != NULL && process->id != take->owner)
        process = process->next;
    return process == NULL;
}

/* Else a process that began a trace and died would leave the whole tree tracing for good. */
static void release_orphans(struct recorder *recorder)
{
    for (size_t i = recorder->takes.count; i-- > 0;) {
        struct take *take = recorder->takes.items[i];
        if (take->owner == 0 || !is_orphan(take))
            continue;
        collector_log(recorder->collector, "dropped the trace of a process that has ended");
        recorder_release(recorder, take);
        reel_free(&take->reel);
        take->is_abandoned = true;
    }
}

static void *run_rounds(void *state)
{
    struct recorder *recorder = state;
    for (int64_t last_save = 0;;) {
        int64_t cpu = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        collector_lock(recorder->collector);
        release_orphans(recorder);
        bool is_stopping = recorder->is_stopping;
        bool must_save = !is_stopping && recorder->roster.stream != NULL && tend(recorder);
        bool is_on = recorder->roster.stream != NULL;
        collector_unlock(recorder->collector);
        if (is_stopping)
            return NULL;
        int64_t now = clock_ns(CLOCK_MONOTONIC);
        int64_t cost = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu;
        int64_t next = now + trace_clamp(cost * ROUND_COST_SHARE, ROUND_NS, 2 * NS_PER_S);
        if (must_save && now - last_save > 2 * NS_PER_S) {
            collector_save(recorder->collector, false);
            last_save = now;
        }
        if (is_on)
            sem_clockwait(&recorder->alarm, CLOCK_MONOTONIC,
                          &(struct timespec){next / NS_PER_S, next % NS_PER_S});
        else
            sem_wait(&recorder->alarm);
    }
}

static void follow_wishes(void *state)
{
    struct recorder *recorder = state;
    struct collector_wishes wishes = collector_wishes(recorder->collector);
    recorder->flight_ns = MAX(recorder->flight_ns, wishes.flight_ns);
    if (wishes.trace && recorder->run == NULL)
        recorder->run = recorder_begin(recorder);
    if (wishes.flight_ns > 0 && recorder->flight == NULL)
        recorder->flight = recorder_begin(recorder);
}

static void *create(struct collector *collector)
{
    struct recorder *recorder = xcalloc(1, sizeof *recorder);
    recorder->collector = collector;
    sem_init(&recorder->alarm, 0, 0);
    pthread_mutex_init(&recorder->file_lock, NULL);
    collector_lock(collector);
    follow_wishes(recorder);
    collector_unlock(collector);
    return recorder;
}

static void process_started(void *state, struct process *process)
{
    struct recorder *recorder = state;
    if (!recorder->has_thread && !recorder->is_stopping)
        recorder->has_thread = pthread_create(&recorder->thread, NULL, run_rounds, recorder) == 0;
    if (recorder->roster.stream == NULL)
        return;
    struct traced_process *owner = roster_process(&recorder->roster, process);
    if (process->start_ns < recorder->roster.since)
        roster_scan_slots(&recorder->roster, owner, true);
}

static void take_record(void *state, struct process *process, const struct wire_record *record)
{
    struct recorder *recorder = state;
    if (recorder->roster.stream != NULL)
        roster_take_record(&recorder->roster, process, record);
}

static void process_ended(void *state, struct process *process)
{
    struct recorder *recorder = state;
    if (recorder->roster.stream == NULL)
        return;
    roster_end_process(&recorder->roster, process);
    if (recorder->flight != NULL && process->ending == PROCESS_KILLED &&
        recorder->crash_count < CRASH_LIMIT)
        VEC_PUSH(&recorder->killed, process->pid);
}

static void drained(void *state, int64_t until_ns)
{
    struct recorder *recorder = state;
    /* Each advance moves all that is held, so it waits until there is enough to gain. */
    if (recorder->roster.stream != NULL && until_ns - recorder->last_advance > HOLD_NS / 2) {
        stream_advance(recorder->roster.stream, until_ns - HOLD_NS);
        recorder->last_advance = until_ns;
    }
}

static void stop(void *state)
{
    struct recorder *recorder = state;
    collector_lock(recorder->collector);
    recorder->is_stopping = true;
    collector_unlock(recorder->collector);
    sem_post(&recorder->alarm);
    if (recorder->has_thread)
        pthread_join(recorder->thread, NULL);
    recorder->has_thread = false;
}

static void destroy(void *state)
{
    struct recorder *recorder = state;
    turn_off(recorder);
    VEC_EACH (take, &recorder->takes) {
        reel_free(&(*take)->reel);
        free(*take);
    }
    VEC_EACH (crash, &recorder->crashes)
        reel_free(&crash->take.reel);
    VEC_FREE(&recorder->takes);
    VEC_FREE(&recorder->killed);
    VEC_FREE(&recorder->crashes);
    if (recorder->file.size > 0)
        close(recorder->file.fd);
    map_free(&recorder->file.progress.named);
    sem_destroy(&recorder->alarm);
    pthread_mutex_destroy(&recorder->file_lock);
    free(recorder);
}

const struct collector_part tracing_part = {
    .create = create,
    .stop = stop,
    .destroy = destroy,
    .save = recorder_save,
    .process_started = process_started,
    .record = take_record,
    .process_ended = process_ended,
    .drained = drained,
    .wishes_changed = follow_wishes,
};
