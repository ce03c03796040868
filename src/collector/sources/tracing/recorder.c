#include "collector/sources/tracing/recorder.h"

#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"

enum {
    ROUND_BATCH = 64,      /* Threads read at one time. */
    ROUND_COST_SHARE = 50, /* Rounds take one part in this many of a CPU at most. */
    FLIGHT_OPENINGS = 8,
    CRASH_LIMIT = 8,
};
#define ROUND_NS (100 * NS_PER_MS)
#define HOLD_NS (100 * NS_PER_MS) /* A creator may be preempted this long before it reports. */
#define BUDGET(recorder) ((recorder)->store->table_limit)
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

static void *run_rounds(void *state);

static void set_tracing(struct store *store, bool is_on)
{
    store->features.session.tracing = is_on;
    store_publish(store);
}

static void turn_on(struct recorder *recorder, int64_t now)
{
    struct roster *roster = &recorder->roster;
    *roster = (struct roster){.store = recorder->store,
                              .stream = stream_create(take_chunk, recorder),
                              .since = now};
    set_tracing(recorder->store, true);
    if (!recorder->has_thread && !recorder->is_stopping)
        recorder->has_thread = thread_spawn(&recorder->thread, run_rounds, recorder, THREAD_USUAL);
    sem_post(&recorder->alarm);
}

static void turn_off(struct recorder *recorder)
{
    if (recorder->roster.stream == NULL)
        return;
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
    struct process *process = was_on ? NULL : recorder->store->oldest;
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
        set_tracing(recorder->store, false);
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
    struct process *process = process_hold(row->owner->process);
    uint32_t tid = row->tid;
    store_unlock(recorder->store);
    wait.stack = threads_parked_stack(recorder->threads, process, tid);
    process_release(process);
    store_lock(recorder->store);
    row = living_row(roster, number);
    if (row != NULL && row->tid == tid && wait.stack != CATALOG_NO_STACK)
        roster_report_parked(roster, row, wait);
}

/* Returns how many of the rows it has dealt with. */
static size_t read_batch(struct recorder *recorder, const uint32_t *numbers, size_t count)
{
    struct roster *roster = &recorder->roster;
    struct thread_reading readings[ROUND_BATCH];
    int64_t since = roster->since;
    size_t used = 0;
    size_t planned = 0;
    while (used < count && planned < ROUND_BATCH) {
        struct traced_row *row = living_row(roster, numbers[used++]);
        planned += row != NULL && roster_plan_reading(roster, row, &readings[planned]);
    }
    store_unlock(recorder->store);
    for (size_t i = 0; i < planned; i++)
        roster_take_reading(&readings[i]);
    store_lock(recorder->store);
    for (size_t i = 0; i < planned; i++)
        roster_record_reading(roster, roster->since == since ? living_row(roster, readings[i].number) : NULL,
                              &readings[i]);
    return used;
}

void recorder_round(struct recorder *recorder)
{
    struct roster *roster = &recorder->roster;
    store_sync_rings(recorder->store);
    if (roster->stream == NULL)
        return;
    int64_t since = roster->since;
    PROCESS_EACH (process, recorder->store)
        roster_scan_slots(roster, roster_process(roster, process), false);
    VEC(uint32_t) numbers = {0};
    MAP_EACH (entry, &roster->rows)
        VEC_PUSH(&numbers, entry->key);
    for (size_t i = 0; i < numbers.count && roster->since == since;)
        i += read_batch(recorder, numbers.items + i, numbers.count - i);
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
    store_catch_up(recorder->store);
    if (roster->stream == NULL)
        return end;
    if (recorder->store->oldest == NULL) {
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
        if (recorder->store->oldest != NULL && recorder->crash_count++ < CRASH_LIMIT)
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
    struct process *process = take->recorder->store->oldest;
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
        notes_add(&recorder->store->notes, (struct note){.kind = NOTE_TRACE_DROPPED});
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
        store_lock(recorder->store);
        release_orphans(recorder);
        bool is_stopping = recorder->is_stopping;
        bool must_save = !is_stopping && recorder->roster.stream != NULL && tend(recorder);
        bool is_on = recorder->roster.stream != NULL;
        store_unlock(recorder->store);
        if (is_stopping)
            return NULL;
        int64_t now = clock_ns(CLOCK_MONOTONIC);
        int64_t cost = clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu;
        int64_t next = now + trace_clamp(cost * ROUND_COST_SHARE, ROUND_NS, 2 * NS_PER_S);
        if (must_save && now - last_save > 2 * NS_PER_S) {
            recorder->save(recorder->save_context);
            last_save = now;
        }
        if (is_on)
            sem_clockwait(&recorder->alarm, CLOCK_MONOTONIC,
                          &(struct timespec){next / NS_PER_S, next % NS_PER_S});
        else
            sem_wait(&recorder->alarm);
    }
}

void recorder_follow_features(struct recorder *recorder)
{
    const struct enabled_features *features = &recorder->store->features;
    recorder->flight_ns = features->flight_ns;
    if (features->trace && recorder->run == NULL)
        recorder->run = recorder_begin(recorder);
    if (features->flight_ns > 0 && recorder->flight == NULL)
        recorder->flight = recorder_begin(recorder);
}

size_t recorder_unsaved_bytes(const struct recorder *recorder)
{
    return (recorder->run ? recorder->run->reel.bytes : 0) +
           (recorder->flight ? recorder->flight->reel.bytes : 0);
}

struct recorder *recorder_create(struct store *store, struct threads *threads)
{
    struct recorder *recorder = xmalloc(sizeof *recorder);
    *recorder = (struct recorder){.store = store, .threads = threads};
    sem_init(&recorder->alarm, 0, 0);
    return recorder;
}

void recorder_add_process(struct recorder *recorder, struct process *process)
{
    if (recorder->roster.stream == NULL)
        return;
    struct traced_process *owner = roster_process(&recorder->roster, process);
    if (process->start_ns < recorder->roster.since)
        roster_scan_slots(&recorder->roster, owner, true);
}

void recorder_take_record(struct recorder *recorder, struct process *process, const struct wire_record *record)
{
    if (recorder->roster.stream != NULL)
        roster_take_record(&recorder->roster, process, record);
}

void recorder_end_process(struct recorder *recorder, struct process *process)
{
    if (recorder->roster.stream == NULL)
        return;
    roster_end_process(&recorder->roster, process);
    if (recorder->flight != NULL && process->ending == PROCESS_KILLED &&
        recorder->crash_count < CRASH_LIMIT)
        VEC_PUSH(&recorder->killed, process->pid);
}

void recorder_note_drain(struct recorder *recorder)
{
    int64_t until_ns = recorder->store->now_ns;
    /* Each advance moves all that is held, so it waits until there is enough to gain. */
    if (recorder->roster.stream != NULL && until_ns - recorder->last_advance > HOLD_NS / 2) {
        stream_advance(recorder->roster.stream, until_ns - HOLD_NS);
        recorder->last_advance = until_ns;
    }
}

void recorder_stop(struct recorder *recorder)
{
    store_lock(recorder->store);
    recorder->is_stopping = true;
    store_unlock(recorder->store);
    sem_post(&recorder->alarm);
    if (recorder->has_thread)
        pthread_join(recorder->thread, NULL);
    recorder->has_thread = false;
}

void recorder_destroy(struct recorder *recorder)
{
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
    free(recorder);
}
