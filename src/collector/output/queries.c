#include "collector/output/queries.h"

#include <string.h>

#include "base/hash.h"
#include "collector/output/shapes.h"
#include "collector/output/metadata.h"
#include "collector/output/threads.h"
#include "profile/merge.h"

struct query_window {
    struct sources *sources;
    struct query query;
    const struct shape *shape;
    int64_t since_ns;
    struct tally changes;
    bool with_fractions;
    struct profile *base; /* Instead, for the profiles that are not sums. */
};

/* Which rows a query is about. */
struct selection {
    pid_t pid;
    uint32_t resource;
    uint32_t process; /* For one address space: the name of its ended members... */
    struct map live;  /* ...and by pid, the name of a live member or 0 for a stranger. */
};

void query_heap_as_allocs(struct profile *profile)
{
    profile->default_sample_type = profile_intern(profile, "alloc_space");
}

static bool is_selected(const struct selection *selection, const struct tally_key *key)
{
    if ((selection->pid != 0 && key->pid != (uint32_t)selection->pid) ||
        (selection->resource != 0 && key->word != selection->resource))
        return false;
    const struct map_entry *live = map_find(&selection->live, key->pid);
    return selection->process == 0 || key->process == (live ? live->value : selection->process);
}

static struct selection select_rows(struct store *store, struct query query,
                                    struct extract *extract)
{
    struct selection selection = {.pid = query.pid};
    if (extract->shape->id == SHAPE_RESOURCE)
        selection.resource = catalog_add_text(store->catalog, query.name);
    const struct process *chosen = store_find_process(store, query.pid);
    extract->executable_module = store->first.executable_module;
    if (chosen == NULL || (query.pid == 0 && !query.one_address_space))
        return selection;

    extract->executable_module = chosen->executable_module;
    selection.process = query.one_address_space ? chosen->name : 0;
    PROCESS_EACH (process, store) {
        bool is_member = process->family == chosen->family;
        map_insert(&selection.live, process->pid)->value = is_member ? process->name : 0;
        VEC_EACH (object, process.objects)
            if (process == chosen ||
                (is_member && !map_find(&extract->biases, object->module)))
                map_insert(&extract->biases, object->module)->value = object->bias;
    }
    return selection;
}

static int64_t period_of(const struct store *store, const struct shape *shape)
{
    if (shape->rate != RATE_CPU && shape->rate != RATE_HEAP)
        return 1;
    int64_t rate = store->stats.rates.all[shape->rate];
    rate = rate != 0 ? rate : store->features.session.rates.all[shape->rate];
    return shape->rate == RATE_HEAP ? rate : NS_PER_S / (rate != 0 ? rate : rate_spec(RATE_CPU).default_value);
}

static void copy_high_water(const struct store *store, const struct selection *selection,
                            struct extract *extract)
{
    const struct tally *tally = &store->counters.tallies[TALLY_HEAP];
    double peak = 0;
    for (size_t row = 0; row < tally->rows.count; row++) {
        struct tally_pair at_peak = heap_at_peak(&store->heap, row);
        struct tally_pair value =
            extract->shape->id == SHAPE_PEAK ? at_peak : heap_growth(&store->heap, row);
        peak += trunc(at_peak.amount);
        if (value.count != 0 && is_selected(selection, &tally->rows.items[row].key))
            VEC_PUSH(&extract->rows, {.key = tally->rows.items[row].key, .total = value});
    }
    if (selection->pid == 0 && selection->process == 0)
        extract->exact_amount = whole_number(peak);
}

/* Returns whether several processes left something. Their rows may have lost the pid, so their
 * times tell them apart too. */
static bool add_remains(const struct store *store, struct extract *extract)
{
    struct map owners = {0};
    VEC_EACH (remains, &store->heap.remains) {
        if (remains->kind != extract->shape->kind ||
            remains->end_ns < store_end_ns(store) - HEAP_REMAINS_NS)
            continue;
        tally_pair_add(&extract->rows.items[remains->row].live, remains->weight);
        map_insert(&owners, hash_mix(remains->end_ns, extract->rows.items[remains->row].key.pid));
    }
    size_t count = owners.count;
    map_free(&owners);
    return count > 1;
}

static void keep_selected(const struct selection *selection, struct extract *extract)
{
    size_t kept = 0;
    VEC_EACH (row, &extract->rows)
        if (is_selected(selection, &row->key))
            extract->rows.items[kept++] = *row;
    extract->rows.count = kept;
}

/* Keeps a window's totals, and takes what is live from the whole recording. */
static void replace_live(struct tally *changes, const struct tally *whole)
{
    VEC_EACH (row, &changes->rows)
        row->live = (struct tally_pair){0};
    VEC_EACH (row, &whole->rows)
        if (row->live.count != 0)
            tally_add_row(changes, &(struct tally_row){.key = row->key, .live = row->live});
}

/* Takes the rows from the window and empties that, or else from the whole recording. */
static struct profile *build_counted(struct sources *sources, struct query query,
                                     struct query_window *window, bool current_inuse)
{
    struct tally *changes = window != NULL ? &window->changes : NULL;
    const struct shape *shape = shape_find(query.name);
    struct extract extract = {.shape = shape, .name = query.name};
    bool sums_remains = false;
    struct store *store = sources->store;
    store_lock(store);
    if (shape->kind == TALLY_WALL)
        threads_complete_wall(sources->threads);
    struct selection selection = select_rows(store, query, &extract);
    const struct tally *whole = &store->counters.tallies[shape->kind];
    if (shape->id == SHAPE_PEAK || shape->id == SHAPE_GROWTH) {
        copy_high_water(store, &selection, &extract);
    } else if (changes != NULL) {
        if (current_inuse)
            replace_live(changes, whole);
        VEC_APPEND(&extract.rows, changes->rows.items, changes->rows.count);
        tally_clear(changes);
        extract.with_fractions = window->with_fractions;
    } else {
        VEC_APPEND(&extract.rows, whole->rows.items, whole->rows.count);
        sums_remains = query.at_end && add_remains(store, &extract);
    }
    extract.period = period_of(store, shape);
    extract.drop_frames = store->features.drop_frames ? xstrdup(store->features.drop_frames) : NULL;
    store_unlock(store);

    jobs_await(sources->jobs);
    keep_selected(&selection, &extract);
    map_free(&selection.live);
    struct profile *profile = shape_build(store->catalog, &extract);
    if (sums_remains)
        profile_add_comment(profile, "What is in use was left by several processes, which ended "
                                     "in the last 5 s of the recording. The pid label says which.");
    return profile;
}

static struct profile *build_whole(struct sources *sources, struct query query)
{
    return shape_find(query.name)->id == SHAPE_THREADS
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
    bool is_known = shape_find(query.name)->id != SHAPE_RESOURCE;
    VEC_EACH (name, &store->resources)
        is_known |= strcmp(*name, query.name) == 0;
    bool is_live = store_find_process(store, query.pid) != NULL;
    *until_ns = store_end_ns(store);
    store_unlock(store);
    if (!is_known)
        return error_set(err,
                         "there is no profile '%s'; choose from cpu, heap, allocs, peak, growth, "
                         "mutex, block, wall, threads, threadcreate and the program's own",
                         query.name);
    return is_live || !query.one_address_space || error_set(err, "no such process is running");
}

/* As in Go, time and CPU profiles begin at their time, and others were taken at it. */
static void stamp(struct sources *sources, struct profile *profile, const char *name,
                  int64_t since_ns, int64_t until_ns)
{
    const struct shape *shape = shape_find(name);
    bool is_span = shape->kind == TALLY_CPU || shape->kind == TALLY_WALL;
    int64_t wall_less_monotonic = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC);
    profile->time_ns = wall_less_monotonic + (is_span ? since_ns : until_ns);
    profile->duration_ns = is_span ? until_ns - since_ns : 0;
    const char *setting = shape->id == SHAPE_WALL || profile->samples.count > 0 || !shape->name
                              ? NULL
                              : query_switched_off_by(sources, shape->name);
    if (setting != NULL) {
        char *note = xasprintf("This profile is switched off, because %s is 0.", setting);
        profile_add_comment(profile, note);
        free(note);
    }
    query_annotate(sources, profile, name);
}

struct profile *query_profile(struct sources *sources, struct query query,
                                  struct error *err)
{
    int64_t until_ns;
    if (!check_query(sources, query, &until_ns, err))
        return NULL;
    struct profile *profile = build_whole(sources, query);
    stamp(sources, profile, query.name, sources->store->start_ns, until_ns);
    return profile;
}

static bool is_a_sum(const struct shape *shape)
{
    return shape->id != SHAPE_PEAK && shape->id != SHAPE_GROWTH && shape->id != SHAPE_THREADS;
}

struct query_window *query_window_open(struct sources *sources,
                                               struct query query, struct error *err)
{
    struct store *store = sources->store;
    if (!check_query(sources, query, &(int64_t){0}, err))
        return NULL;
    struct query_window *window = xcalloc(1, sizeof *window);
    window->sources = sources;
    window->query = query;
    window->query.name = xstrdup(query.name);
    window->shape = shape_find(query.name);
    window->since_ns = clock_ns(CLOCK_MONOTONIC);
    if (!is_a_sum(window->shape)) {
        window->base = build_whole(sources, query);
        return window;
    }
    store_lock(store);
    if (window->shape->kind == TALLY_WALL)
        threads_complete_wall(sources->threads);
    counters_open_window(&store->counters, window->shape->kind, &window->changes);
    if (window->shape->kind == TALLY_WALL)
        sources_follow_features(sources);
    store_unlock(store);
    return window;
}

struct query_window *query_open_totals(struct sources *sources, const char *name)
{
    struct query_window *window =
        query_window_open(sources, (struct query){.name = name}, NULL);
    struct store *store = sources->store;
    window->with_fractions = true;
    store_lock(store);
    tally_clear(&window->changes);
    VEC_EACH (row, &store->counters.tallies[window->shape->kind].rows)
        tally_add_row(&window->changes, row);
    store_unlock(store);
    return window;
}

static bool has_value(struct profile *profile, size_t sample, __attribute__((unused)) void *context)
{
    return profile_has_value(profile, sample);
}

void query_round_totals(struct profile *profile, const char *name)
{
    int64_t half = shape_find(name)->kind == TALLY_HEAP ? 0 : SHAPE_FRACTION_UNITS / 2;
    size_t kept = profile->sample_types.count - SHAPE_FRACTION_TYPES;
    for (size_t sample = 0; sample < profile->samples.count; sample++) {
        int64_t *values = profile_values(profile, sample);
        for (size_t i = 0; i < SHAPE_FRACTION_TYPES; i++)
            if (__builtin_add_overflow(values[i], (values[kept + i] + half) / SHAPE_FRACTION_UNITS,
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
        counters_close_window(&store->counters, window->shape->kind, &window->changes);
        if (window->shape->kind == TALLY_WALL)
            sources_follow_features(sources);
        store_unlock(store);
    }
    tally_clear(&window->changes);
    profile_destroy(window->base);
    free((char *)window->query.name);
    free(window);
}

const char *query_switched_off_by(struct sources *sources, const char *name)
{
    const struct shape *shape = shape_find(name);
    enum rate rate = shape->rate;
    if (rate == RATE_COUNT && shape->kind != TALLY_WALL)
        return NULL;
    struct store *store = sources->store;
    store_lock(store);
    bool is_recorded = rate == RATE_COUNT
                           ? store->features.wall
                           : store->oldest == NULL && (store->features.session.rates.all[rate] != 0 ||
                                                       store->stats.rates.all[rate] != 0);
    PROCESS_EACH (process, store)
        is_recorded |= rate != RATE_COUNT && process_has_agent(process) &&
                       process->agent.segment.header->rates.all[rate] != 0;
    store_unlock(store);
    return is_recorded ? NULL : rate == RATE_COUNT ? "wall" : rate_spec(rate).setting;
}

void query_resource_names(struct sources *sources, text_list *names)
{
    struct store *store = sources->store;
    store_lock(store);
    store_sync_rings(store);
    VEC_APPEND(names, store->resources.items, store->resources.count);
    store_unlock(store);
}
