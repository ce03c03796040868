#include "collector/store/store.h"

#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/thread.h"

enum { CHECKS_PER_AGE = 4 };

/* How long before the last drain a record that it missed may have been begun. */
#define LATEST_RECORD_NS (10 * NS_PER_S)

struct store *store_create(size_t table_limit)
{
    struct store *store = xmalloc(sizeof *store);
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    *store = (struct store){.dictionary = dictionary_create(table_limit),
                            .table_limit = table_limit,
                            .start_ns = now_ns,
                            .now_ns = now_ns,
                            .requests.wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                            .heap.samples = &store->samples};
    return store;
}

void store_destroy(struct store *store)
{
    close(store->requests.wake);
    heap_free(&store->heap);
    pending_forks_free(&store->pending_forks);
    sample_tables_free(&store->samples);
    dictionary_destroy(store->dictionary);
    notes_free(&store->notes);
    coverage_free(&store->stats.ended);
    map_free(&store->stats.executables);
    map_free(&store->crashes.by_pid);
    VEC_FREE(&store->resources);
    buffer_free(&store->first.arguments);
    free(store->features.drop_frames);
    cgroup_free(&store->cgroup);
    free(store);
}

/* One who waits holds `waiter_lock`, so a busy intake cannot take the lock again before it. */
void store_lock(struct store *store)
{
    pthread_mutex_lock(&store->waiter_lock);
    pthread_mutex_lock(&store->lock);
    pthread_mutex_unlock(&store->waiter_lock);
}

void store_unlock(struct store *store)
{
    pthread_mutex_unlock(&store->lock);
}

void store_wake(struct store *store)
{
    eventfd_write(store->requests.wake, 1);
}

void store_sync(struct store *store)
{
    struct drain_requests *requests = &store->requests;
    LOCK_UNTIL_RETURN(&requests->lock);
    uint64_t request = ++requests->asked;
    store_wake(store);
    while (requests->is_open && requests->served < request)
        pthread_cond_wait(&requests->done, &requests->lock);
}

void store_catch_up(struct store *store)
{
    store_unlock(store);
    store_sync(store);
    store_lock(store);
}

void store_sync_rings(struct store *store)
{
    bool has_unread = false;
    PROCESS_EACH (process, store)
        has_unread |= process_has_agent(process) && (process->agent.deferred.type != 0 ||
                                                     wire_ring_used(&process->agent.segment.ring));
    if (has_unread)
        store_catch_up(store);
}

uint64_t store_latest_request(struct store *store)
{
    LOCK_UNTIL_RETURN(&store->requests.lock);
    return store->requests.asked;
}

void store_serve_requests(struct store *store, uint64_t latest, bool stays_open)
{
    struct drain_requests *requests = &store->requests;
    pthread_mutex_lock(&requests->lock);
    requests->served = latest;
    requests->is_open = stays_open;
    pthread_mutex_unlock(&requests->lock);
    pthread_cond_broadcast(&requests->done);
}

static struct process **link_to(struct store *store, const struct process *process)
{
    struct process **link = &store->oldest;
    while (*link != process)
        link = &(*link)->next;
    return link;
}

void store_add_process(struct store *store, struct process *process)
{
    process->notes = &store->notes;
    process->skips_runtimes = store->features.session.skips_runtimes;
    *link_to(store, NULL) = process;
    store->stats.last_start_ns = store->now_ns;
    store_note(store, NOTE_JOINED, process, 0);
}

void store_remove_process(struct store *store, struct process *process)
{
    store_note(store, NOTE_ENDED, process, process->ending);
    coverage_add(&store->stats.ended, process);
    store->stats.cpu_ended_ns += (double)process->usage.cpu_ns;
    store->stats.frees_lost += process->agent.frees_held;
    store->stats.last_end_ns = store->now_ns;
    *link_to(store, process) = process->next;
    process_retire(process);
    process_release(process);
}

struct process *store_find_process(struct store *store, pid_t pid)
{
    struct process *found = pid == 0 ? store->oldest : NULL;
    PROCESS_EACH (process, store)
        if (process->pid == pid)
            found = process;
    return found;
}

struct process *store_find_image(struct store *store, uint64_t id)
{
    struct process *process = store->oldest;
    while (process != NULL && process->id != id)
        process = process->next;
    return process;
}

void store_note(struct store *store, enum note_kind kind, const struct process *process,
                int64_t number)
{
    /* Without its pid, a blind spot is noted once for all the processes of a name. */
    bool has_pid = kind < NOTE_BLIND_SPOT || kind >= NOTE_JOINED;
    notes_add(&store->notes, (struct note){kind,
                                           dictionary_text(store->dictionary, process->name),
                                           NULL,
                                           has_pid ? process->pid : 0,
                                           {number}});
}

void store_publish_to(const struct store *store, struct process *process)
{
    if (!process_has_agent(process))
        return;
    struct wire_header *header = process->agent.segment.header;
    atomic_store(&header->tracing, store->features.session.tracing != 0);
    atomic_store(&header->mutex_override, store->features.contention_readers > 0);
}

void store_publish(struct store *store)
{
    PROCESS_EACH (process, store)
        store_publish_to(store, process);
}

int64_t store_end_ns(const struct store *store)
{
    return store->phase == RECORDING_OVER && store->stats.last_end_ns != 0
               ? store->stats.last_end_ns
               : store->now_ns;
}

bool store_is_counting(const struct store *store, enum kind_id kind)
{
    return kind != KIND_WALL || store->features.wall ||
           store->samples.steps.windows[kind].count > 0;
}

void store_set_time(struct store *store, int64_t time_ns)
{
    int64_t earliest_ns = MAX(store->drained_ns - LATEST_RECORD_NS, store->start_ns);
    time_ns = time_ns > store->now_ns ? MIN(time_ns, clock_ns(CLOCK_MONOTONIC)) : time_ns;
    store->samples.steps.at_ns = MAX(time_ns, earliest_ns) - store->start_ns;
}

void store_count_at(struct store *store, enum kind_id kind, const struct sample_key *key,
                    struct sample_sum sum, struct event_time time)
{
    struct sample_tables *samples = &store->samples;
    struct sample_row change = {.key = *key, .total = sum};
    if (kind != KIND_WALL || store->features.wall) {
        sample_table_add_row(&samples->tables[kind], &change);
        samples->changes++;
    }
    store_set_time(store, time.end_ns);
    steps_add(&samples->steps, kind, &change, time.span_ns, time.tid);
}

void store_count(struct store *store, enum kind_id kind, const struct sample_key *key, double count,
                 double amount)
{
    store_count_at(store, kind, key, (struct sample_sum){count, amount},
                   (struct event_time){clock_ns(CLOCK_MONOTONIC), .span_ns = whole_number(amount)});
}

bool store_is_left_at_end(const struct store *store, const struct live_at_exit *left)
{
    return left->end_ns >= store_end_ns(store) - LIVE_AT_EXIT_NS;
}

struct step *store_copy_live(const struct store *store, bool at_end)
{
    struct step *live = xcalloc(1, sizeof *live);
    const struct sample_table *tables = store->samples.tables;
    for (int kind = 0; kind < KIND_COUNT; kind++)
        VEC_EACH (row, &tables[kind].rows)
            if (row->live.count != 0)
                sample_table_add_row(&live->kinds[kind].changes,
                                     &(struct sample_row){row->key, .live = row->live});
    VEC_EACH (left, &store->heap.at_exit)
        if (at_end && store_is_left_at_end(store, left))
            sample_table_add_row(&live->kinds[left->kind].changes,
                                 &(struct sample_row){tables[left->kind].rows.items[left->row].key,
                                                      .live = left->weight});
    return live;
}

int64_t store_pause_for_age(const struct store *store, int64_t shortest_ns)
{
    int64_t age_ns = store->oldest != NULL ? store->now_ns - store->stats.last_start_ns : 0;
    return MIN(MAX(age_ns / CHECKS_PER_AGE, shortest_ns), STORE_IDLE_NS);
}

int64_t store_time_after(int64_t now_ns, int64_t pause_ns)
{
    if (pause_ns < STORE_IDLE_NS)
        return now_ns + pause_ns;
    int64_t later_ns = now_ns + NS_PER_S;
    return later_ns - later_ns % STORE_IDLE_NS;
}
