#include "collector/output/queries.h"

#include <string.h>

#include "base/hash.h"
#include "collector/output/resident.h"
#include "collector/output/row_snapshot.h"
#include "collector/output/threads.h"
#include "collector/sources/threads/wall.h"
#include "profile/merge.h"

#define KIND_IN_LIST(id, name, ...) name ", "
#define KIND_NAMES EACH_KIND(KIND_IN_LIST)

struct query_window {
    struct sources *sources;
    struct query query;
    const struct profile_kind *kind;
    int64_t since_ns;
    struct sample_table changes;
    bool with_fractions;
    struct profile *base; /* Instead, for the profiles that are not sums. */
};

/* Which rows a query is about. */
struct row_filter {
    pid_t pid;
    uint32_t resource;
    uint32_t process; /* For one address space: the name of its ended members... */
    struct map live;  /* ...and by pid, the name of a live member or 0 for any other. */
};

static bool is_selected(const struct row_filter *filter, const struct sample_key *key)
{
    if ((filter->pid != 0 && key->pid != (uint32_t)filter->pid) ||
        (filter->resource != 0 && key->resource != filter->resource))
        return false;
    const struct map_entry *live = map_find(&filter->live, key->pid);
    return filter->process == 0 || key->process == (live ? live->value : filter->process);
}

static struct row_filter select_rows(struct store *store, struct query query,
                                     struct row_snapshot *snapshot)
{
    struct row_filter filter = {.pid = query.pid};
    if (snapshot->kind->name == NULL)
        filter.resource = dictionary_add_text(store->dictionary, query.name);
    const struct process *chosen = store_find_process(store, query.pid);
    snapshot->executable_module = store->first.executable_module;
    if (chosen == NULL || (query.pid == 0 && !query.one_address_space))
        return filter;

    snapshot->executable_module = chosen->executable_module;
    filter.process = query.one_address_space ? chosen->name : 0;
    PROCESS_EACH (process, store) {
        bool is_member = process->family == chosen->family;
        map_insert(&filter.live, process->pid)->value = is_member ? process->name : 0;
        VEC_EACH (object, &process->objects)
            if (process == chosen || (is_member && !map_find(&snapshot->biases, object->module)))
                map_insert(&snapshot->biases, object->module)->value = object->bias;
    }
    return filter;
}

static int64_t period_of(const struct store *store, const struct profile_kind *kind)
{
    if (kind->id == KIND_EVENT)
        return store->event.period;
    if (kind->rate != RATE_CPU && kind->rate != RATE_HEAP)
        return kind->id == KIND_WALL ? WALL_PERIOD_NS : 1;
    int64_t rate = store->stats.rates.all[kind->rate];
    rate = rate != 0 ? rate : store->features.session.rates.all[kind->rate];
    return kind->rate == RATE_HEAP
               ? rate
               : NS_PER_S / (rate != 0 ? rate : rate_spec(RATE_CPU).default_value);
}

static void copy_high_water(const struct store *store, const struct row_filter *filter,
                            struct row_snapshot *snapshot)
{
    const struct sample_table *table = &store->samples.tables[KIND_HEAP];
    double peak = 0;
    for (size_t row = 0; row < table->rows.count; row++) {
        struct sample_sum at_peak = heap_at_peak(&store->heap, row);
        struct sample_sum value = snapshot->kind->values == VALUES_AT_PEAK
                                      ? at_peak
                                      : store->heap.history.items[row].growth;
        peak += trunc(at_peak.amount);
        if (value.count != 0 && is_selected(filter, &table->rows.items[row].key))
            VEC_PUSH(&snapshot->rows, {.key = table->rows.items[row].key, .total = value});
    }
    if (filter->pid == 0 && filter->process == 0)
        snapshot->exact_amount = whole_number(peak);
}

/* Returns whether several processes left something. Their rows may have lost the pid, so their
 * times tell them apart too. */
static bool add_live_at_exit(const struct store *store, struct row_snapshot *snapshot)
{
    struct map owners = {0};
    VEC_EACH (at_exit, &store->heap.at_exit) {
        if (at_exit->kind != snapshot->kind->table || !store_is_left_at_end(store, at_exit))
            continue;
        sample_sum_add(&snapshot->rows.items[at_exit->row].live, at_exit->weight);
        map_insert(&owners, hash_mix(at_exit->end_ns, snapshot->rows.items[at_exit->row].key.pid));
    }
    size_t count = owners.count;
    map_free(&owners);
    return count > 1;
}

static void keep_selected(const struct row_filter *filter, struct row_snapshot *snapshot)
{
    size_t kept = 0;
    VEC_EACH (row, &snapshot->rows)
        if (is_selected(filter, &row->key))
            snapshot->rows.items[kept++] = *row;
    snapshot->rows.count = kept;
}

/* Keeps a window's totals, and takes what is live from the whole recording. */
static void replace_live(struct sample_table *changes, const struct sample_table *whole)
{
    VEC_EACH (row, &changes->rows)
        row->live = (struct sample_sum){0};
    VEC_EACH (row, &whole->rows)
        if (row->live.count != 0)
            sample_table_add_row(changes, &(struct sample_row){.key = row->key, .live = row->live});
}

static void copy_settings(const struct store *store, struct row_snapshot *snapshot)
{
    const char *drop_frames = store->features.drop_frames;
    snapshot->period = period_of(store, snapshot->kind);
    snapshot->drop_frames = drop_frames != NULL ? xstrdup(drop_frames) : NULL;
}

/* Takes the rows from the window and empties that, or else from the whole recording. */
static struct profile *build_counted(struct sources *sources, struct query query,
                                     struct query_window *window, bool current_inuse)
{
    struct sample_table *changes = window != NULL ? &window->changes : NULL;
    const struct profile_kind *kind = store_kind(sources->store, query.name);
    struct row_snapshot snapshot = {.kind = kind, .name = query.name};
    bool sums_exits = false;
    struct store *store = sources->store;
    store_lock(store);
    if (kind->table == KIND_WALL)
        threads_complete_wall(sources->threads);
    if (kind->table == KIND_BLOCK)
        threads_complete_block(sources->threads);
    struct row_filter filter = select_rows(store, query, &snapshot);
    const struct sample_table *whole = &store->samples.tables[kind->table];
    if (kind->values == VALUES_AT_PEAK || kind->values == VALUES_GROWTH) {
        copy_high_water(store, &filter, &snapshot);
    } else if (changes != NULL) {
        steps_seal(&store->samples.steps);
        if (current_inuse)
            replace_live(changes, whole);
        VEC_APPEND(&snapshot.rows, changes->rows.items, changes->rows.count);
        sample_table_clear(changes);
        snapshot.with_fractions = window->with_fractions;
    } else {
        VEC_APPEND(&snapshot.rows, whole->rows.items, whole->rows.count);
        sums_exits = query.at_end && add_live_at_exit(store, &snapshot);
    }
    copy_settings(store, &snapshot);
    store_unlock(store);

    jobs_await(sources->jobs);
    keep_selected(&filter, &snapshot);
    map_free(&filter.live);
    /* A title can get shorter, and a scraper subtracts totals by their labels. */
    snapshot.titles = snapshot.with_fractions ? NULL : &sources->poller.titles;
    struct profile *profile = row_snapshot_to_profile(store->dictionary, &snapshot);
    if (sums_exits)
        profile_add_comment(profile, "What is in use was left by several processes, which ended "
                                     "in the last 5 s of the recording. The pid label says which.");
    return profile;
}

static struct profile *build_whole(struct sources *sources, struct query query)
{
    if (kind_find(query.name)->values == VALUES_LOOK)
        return query_look_profile(sources, query);
    return kind_find(query.name)->values == VALUES_THREADS
               ? query_thread_profile(sources, query.pid, query.at_end)
               : build_counted(sources, query, NULL, false);
}

/* Syncs. Sets `*until_ns` to the time that the store is complete up to. */
static bool check_query(struct sources *sources, struct query query, int64_t *until_ns,
                        struct error *err)
{
    struct store *store = sources->store;
    sources_sync(sources);
    store_lock(store);
    bool is_known = store_kind(store, query.name)->id != KIND_RESOURCE;
    VEC_EACH (name, &store->resources)
        is_known |= strcmp(*name, query.name) == 0;
    bool is_live = store_find_process(store, query.pid) != NULL;
    *until_ns = store_end_ns(store);
    store_unlock(store);
    if (kind_find(query.name)->values == VALUES_LEAKS)
        return error_set(err, "%s pauses the program; ask for it with `sonde leaks`", query.name);
    if (!is_known)
        return error_set(
            err, "there is no profile '%s'; choose from " KIND_NAMES "and the program's own",
            query.name);
    return is_live || !query.one_address_space || error_set(err, "no such process is running");
}

/* As in Go, time and CPU profiles begin at their time, and others were taken at it. */
static void stamp(struct sources *sources, struct profile *profile, const char *name,
                  int64_t since_ns, int64_t until_ns)
{
    const struct profile_kind *kind = kind_find(name);
    bool is_span = kind->flags & KIND_IS_TIME;
    int64_t wall_less_monotonic = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC);
    profile->time_ns = wall_less_monotonic + (is_span ? since_ns : until_ns);
    profile->duration_ns = is_span ? until_ns - since_ns : 0;
    const char *setting =
        kind->flags & KIND_IS_ON_DEMAND || profile->samples.count > 0 || !kind->name
            ? NULL
            : query_switched_off_by(sources, kind->name);
    if (setting != NULL) {
        char *note = xasprintf("This profile is switched off, because %s is 0.", setting);
        profile_add_comment(profile, note);
        free(note);
    }
    query_annotate(sources, profile, name);
}

struct profile *query_profile(struct sources *sources, struct query query, struct error *err)
{
    int64_t until_ns;
    if (!check_query(sources, query, &until_ns, err))
        return NULL;
    struct profile *profile = build_whole(sources, query);
    stamp(sources, profile, query.name, sources->store->start_ns, until_ns);
    return profile;
}

/* One sample of the row. Only the heap's and CPU time's are all of one weight. */
static struct sample_sum unit_of(const struct row_snapshot *snapshot, const struct sample_key *key)
{
    if (snapshot->kind->values == VALUES_HEAP)
        return heap_unsample(key->size, snapshot->period);
    return (struct sample_sum){1, snapshot->kind->id == KIND_CPU ? (double)snapshot->period : 1};
}

struct profile *query_numbered_rows(struct sources *sources, const char *name,
                                    const struct sample_row *rows, size_t count)
{
    struct store *store = sources->store;
    struct row_snapshot snapshot = {store_kind(store, name), name, .numbers_rows = true,
                                    .titles = &sources->poller.titles};
    store_lock(store);
    struct row_filter filter = select_rows(store, (struct query){.name = name}, &snapshot);
    copy_settings(store, &snapshot);
    store_unlock(store);
    for (size_t i = 0; i < count; i++) {
        struct sample_sum unit = is_selected(&filter, &rows[i].key)
                                     ? unit_of(&snapshot, &rows[i].key)
                                     : (struct sample_sum){0};
        VEC_PUSH(&snapshot.rows,
                 {rows[i].key, unit,
                  snapshot.kind->values == VALUES_GROWTH ? (struct sample_sum){0} : unit});
    }
    return row_snapshot_to_profile(store->dictionary, &snapshot);
}

struct profile *query_description(struct sources *sources, const char *name)
{
    struct profile *profile = query_numbered_rows(sources, name, NULL, 0);
    stamp(sources, profile, name, 0, 0);
    return profile;
}

static bool is_a_sum(const struct profile_kind *kind)
{
    return kind->values != VALUES_AT_PEAK && kind->values != VALUES_GROWTH &&
           !kind_is_inspected(kind);
}

struct query_window *query_window_open(struct sources *sources, struct query query,
                                       struct error *err)
{
    struct store *store = sources->store;
    if (!check_query(sources, query, &(int64_t){0}, err))
        return NULL;
    struct query_window *window = xcalloc(1, sizeof *window);
    window->sources = sources;
    window->query = query;
    window->query.name = xstrdup(query.name);
    window->kind = store_kind(store, query.name);
    window->since_ns = clock_ns(CLOCK_MONOTONIC);
    if (!is_a_sum(window->kind)) {
        window->base = build_whole(sources, query);
        return window;
    }
    store_lock(store);
    if (window->kind->table == KIND_WALL)
        threads_complete_wall(sources->threads);
    if (window->kind->table == KIND_BLOCK)
        threads_complete_block(sources->threads);
    steps_open_window(&store->samples.steps, window->kind->table, &window->changes);
    if (window->kind->table == KIND_WALL)
        sources_follow_features(sources);
    store_unlock(store);
    return window;
}

struct query_window *query_open_totals(struct sources *sources, const char *name)
{
    struct query_window *window = query_window_open(sources, (struct query){.name = name}, NULL);
    struct store *store = sources->store;
    window->with_fractions = true;
    store_lock(store);
    steps_seal(&store->samples.steps);
    sample_table_clear(&window->changes);
    VEC_EACH (row, &store->samples.tables[window->kind->table].rows)
        sample_table_add_row(&window->changes, row);
    store_unlock(store);
    return window;
}

static bool has_value(struct profile *profile, size_t sample, __attribute__((unused)) void *context)
{
    return profile_has_value(profile, sample);
}

void query_round_totals(struct profile *profile, const char *name)
{
    int64_t half = kind_find(name)->table == KIND_HEAP ? 0 : FRACTION_UNITS / 2;
    size_t kept = profile->sample_types.count - FRACTION_TYPES;
    for (size_t sample = 0; sample < profile->samples.count; sample++) {
        int64_t *values = profile_values(profile, sample);
        for (size_t i = 0; i < FRACTION_TYPES; i++)
            if (__builtin_add_overflow(values[i], (values[kept + i] + half) / FRACTION_UNITS,
                                       &values[i]))
                values[i] = INT64_MAX;
        memmove(profile->values.items + sample * kept, values, kept * sizeof *values);
    }
    profile->sample_types.count = kept;
    profile->values.count = profile->samples.count * kept;
    profile_retain_samples(profile, has_value, NULL);
}

struct profile *query_window_take(struct query_window *window, bool current_inuse)
{
    struct sources *sources = window->sources;
    int64_t until_ns = clock_ns(CLOCK_MONOTONIC);
    sources_sync(sources);
    struct profile *profile;
    if (window->base == NULL) {
        profile = build_counted(sources, window->query, window, current_inuse);
    } else {
        struct profile *later = build_whole(sources, window->query);
        window->base->comments.count = 0;
        profile = profile_subtract(later, window->base, SUBTRACT_PLAIN, NULL);
        profile_destroy(window->base);
        window->base = later;
    }
    stamp(sources, profile, window->query.name, window->since_ns, until_ns);
    profile->duration_ns = until_ns - window->since_ns;
    window->since_ns = until_ns;
    return profile;
}

void query_window_close(struct query_window *window)
{
    if (window == NULL)
        return;
    struct sources *sources = window->sources;
    struct store *store = sources->store;
    if (window->base == NULL) {
        store_lock(store);
        steps_close_window(&store->samples.steps, window->kind->table, &window->changes);
        if (window->kind->table == KIND_WALL)
            sources_follow_features(sources);
        store_unlock(store);
    }
    sample_table_clear(&window->changes);
    profile_destroy(window->base);
    free((char *)window->query.name);
    free(window);
}

const char *query_switched_off_by(struct sources *sources, const char *name)
{
    const struct profile_kind *kind = kind_find(name);
    enum rate rate = kind->rate;
    if (rate == RATE_NONE && kind->table != KIND_WALL)
        return NULL;
    struct store *store = sources->store;
    store_lock(store);
    bool is_recorded = rate == RATE_NONE ? store->features.wall
                                         : store->oldest == NULL &&
                                               (store->features.session.rates.all[rate] != 0 ||
                                                store->stats.rates.all[rate] != 0);
    PROCESS_EACH (process, store)
        is_recorded |= rate != RATE_NONE &&
                       (process_has_agent(process) ? process->agent.segment.header->rates.all[rate]
                                                   : process->agent.rates.all[rate]) != 0;
    store_unlock(store);
    return is_recorded ? NULL : rate == RATE_NONE ? kind->name : rate_spec(rate).setting;
}

void query_recorded_names(struct sources *sources, text_list *names)
{
    KIND_EACH (kind)
        if (kind->values != VALUES_LEAKS &&
            (!(kind->flags & KIND_IS_ON_DEMAND) || !query_switched_off_by(sources, kind->name)))
            VEC_PUSH(names, kind->name);
    query_resource_names(sources, names);
}

void query_resource_names(struct sources *sources, text_list *names)
{
    struct store *store = sources->store;
    store_lock(store);
    store_sync_rings(store);
    if (store->event.name != NULL)
        VEC_PUSH(names, store->event.name);
    VEC_APPEND(names, store->resources.items, store->resources.count);
    store_unlock(store);
}
