#include "collector/output/profiles.h"

#include <string.h>

#include "base/hash.h"
#include "collector/output/shapes.h"
#include "collector/output/status.h"
#include "collector/state.h"
#include "collector/threads/threads.h"
#include "profile/merge.h"

struct collector_window {
    struct collector *collector;
    struct collector_query query;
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

bool profiles_name_is_taken(const char *name)
{
    static const char *const routes[] = {"profile", "goroutine", "trace", "flight",
                                         "cmdline", "symbol",    "ui",    "processes"};
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        if (strcmp(name, routes[i]) == 0)
            return true;
    return shape_find(name)->id != SHAPE_RESOURCE;
}

void profiles_heap_as_allocs(struct profile *profile)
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

static struct selection select_rows(struct collector *collector, struct collector_query query,
                                    struct extract *extract)
{
    struct selection selection = {.pid = query.pid};
    if (extract->shape->id == SHAPE_RESOURCE)
        selection.resource = catalog_add_text(collector->catalog, query.name);
    const struct process *chosen =
        query.pid != 0 ? collector_find_process(collector, query.pid) : collector->oldest;
    extract->executable_module = collector->first.executable_module;
    if (chosen == NULL || (query.pid == 0 && !query.one_address_space))
        return selection;

    extract->executable_module = chosen->executable_module;
    selection.process = query.one_address_space ? chosen->name : 0;
    FEED_EACH (feed, collector) {
        bool is_member = feed->process.family == chosen->family;
        map_insert(&selection.live, feed->process.pid)->value = is_member ? feed->process.name : 0;
        VEC_EACH (object, &feed->process.objects)
            if (&feed->process == chosen ||
                (is_member && !map_find(&extract->biases, object->module)))
                map_insert(&extract->biases, object->module)->value = object->bias;
    }
    return selection;
}

static int64_t period_of(const struct collector *collector, const struct shape *shape)
{
    const struct feed_rates *rates = &collector->ledger.rates;
    if (shape->kind == TALLY_CPU && rates->cpu_period_ns == 0)
        return NS_PER_S / (collector->session.cpu_hz ? (int64_t)collector->session.cpu_hz : 100);
    if (shape->kind == TALLY_HEAP)
        return rates->heap_rate ? rates->heap_rate : (int64_t)collector->session.heap_rate;
    return shape->kind == TALLY_CPU ? rates->cpu_period_ns : 1;
}

static void copy_high_water(const struct collector *collector, const struct selection *selection,
                            struct extract *extract)
{
    const struct tally *tally = &collector->counters.tallies[TALLY_HEAP];
    double peak = 0;
    for (size_t row = 0; row < tally->rows.count; row++) {
        struct tally_pair at_peak = heap_at_peak(&collector->heap, row);
        struct tally_pair value =
            extract->shape->id == SHAPE_PEAK ? at_peak : heap_growth(&collector->heap, row);
        peak += trunc(at_peak.amount);
        if (value.count != 0 && is_selected(selection, &tally->rows.items[row].key))
            VEC_PUSH(&extract->rows, {.key = tally->rows.items[row].key, .total = value});
    }
    if (selection->pid == 0 && selection->process == 0)
        extract->exact_amount = whole_number(peak);
}

/* Returns whether several processes left something. Their rows may have lost the pid, so their
 * times tell them apart too. */
static bool add_remains(const struct collector *collector, struct extract *extract)
{
    struct map owners = {0};
    VEC_EACH (remains, &collector->heap.remains) {
        if (remains->kind != extract->shape->kind ||
            remains->end_ns < collector_end_ns(collector) - HEAP_REMAINS_NS)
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
static struct profile *build_counted(struct collector *collector, struct collector_query query,
                                     struct collector_window *window, bool current_inuse)
{
    struct tally *changes = window != NULL ? &window->changes : NULL;
    const struct shape *shape = shape_find(query.name);
    struct extract extract = {.shape = shape, .name = query.name};
    bool sums_remains = false;
    collector_lock(collector);
    collector_drain(collector);
    if (shape->kind == TALLY_WALL)
        threads_complete_wall(collector);
    struct selection selection = select_rows(collector, query, &extract);
    const struct tally *whole = &collector->counters.tallies[shape->kind];
    if (shape->id == SHAPE_PEAK || shape->id == SHAPE_GROWTH) {
        copy_high_water(collector, &selection, &extract);
    } else if (changes != NULL) {
        if (current_inuse)
            replace_live(changes, whole);
        VEC_APPEND(&extract.rows, changes->rows.items, changes->rows.count);
        tally_clear(changes);
        extract.with_fractions = window->with_fractions;
    } else {
        VEC_APPEND(&extract.rows, whole->rows.items, whole->rows.count);
        sums_remains = query.at_end && add_remains(collector, &extract);
    }
    extract.period = period_of(collector, shape);
    extract.drop_frames = collector->drop_frames ? xstrdup(collector->drop_frames) : NULL;
    collector_unlock(collector);

    keep_selected(&selection, &extract);
    map_free(&selection.live);
    struct profile *profile = shape_build(collector->catalog, &extract);
    if (sums_remains)
        profile_add_comment(profile, "What is in use was left by several processes, which ended "
                                     "in the last 5 s of the recording. The pid label says which.");
    return profile;
}

static struct profile *build_whole(struct collector *collector, struct collector_query query)
{
    if (shape_find(query.name)->id != SHAPE_THREADS)
        return build_counted(collector, query, NULL, false);
    size_t part = 0;
    while (collector_parts[part]->threads == NULL)
        part++;
    return collector_parts[part]->threads(collector->part_states.items[part], query);
}

static bool check_query(struct collector *collector, struct collector_query query,
                        struct error *err)
{
    collector_lock(collector);
    collector_drain(collector);
    bool is_known = shape_find(query.name)->id != SHAPE_RESOURCE;
    VEC_EACH (name, &collector->resources)
        is_known |= strcmp(*name, query.name) == 0;
    bool is_live = query.pid ? collector_find_process(collector, query.pid) : collector->oldest;
    collector_unlock(collector);
    if (!is_known)
        return error_set(err,
                         "there is no profile '%s'; choose from cpu, heap, allocs, peak, growth, "
                         "mutex, block, wall, threads, threadcreate and the program's own",
                         query.name);
    return is_live || !query.one_address_space || error_set(err, "no such process is running");
}

/* As in Go, time and CPU profiles begin at their time, and others were taken at it. */
static void stamp(struct collector *collector, struct profile *profile, const char *name,
                  int64_t since_ns, int64_t until_ns)
{
    const struct shape *shape = shape_find(name);
    bool is_span = shape->kind == TALLY_CPU || shape->kind == TALLY_WALL;
    int64_t wall_less_monotonic = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_MONOTONIC);
    profile->time_ns = wall_less_monotonic + (is_span ? since_ns : until_ns);
    profile->duration_ns = is_span ? until_ns - since_ns : 0;
    const char *setting = shape->id == SHAPE_WALL || profile->samples.count > 0 || !shape->name
                              ? NULL
                              : collector_switched_off_by(collector, shape->name);
    if (setting != NULL) {
        char *note = xasprintf("This profile is switched off, because %s is 0.", setting);
        profile_add_comment(profile, note);
        free(note);
    }
    status_annotate(collector, profile, name);
}

struct profile *collector_profile(struct collector *collector, struct collector_query query,
                                  struct error *err)
{
    if (!check_query(collector, query, err))
        return NULL;
    collector_lock(collector);
    int64_t until_ns = collector_end_ns(collector);
    collector_unlock(collector);
    struct profile *profile = build_whole(collector, query);
    stamp(collector, profile, query.name, collector->start_ns, until_ns);
    return profile;
}

static bool is_a_sum(const struct shape *shape)
{
    return shape->id != SHAPE_PEAK && shape->id != SHAPE_GROWTH && shape->id != SHAPE_THREADS;
}

struct collector_window *collector_window_open(struct collector *collector,
                                               struct collector_query query, struct error *err)
{
    if (!check_query(collector, query, err))
        return NULL;
    struct collector_window *window = xcalloc(1, sizeof *window);
    window->collector = collector;
    window->query = query;
    window->query.name = xstrdup(query.name);
    window->shape = shape_find(query.name);
    window->since_ns = clock_ns(CLOCK_MONOTONIC);
    if (!is_a_sum(window->shape)) {
        window->base = build_whole(collector, query);
        return window;
    }
    collector_lock(collector);
    if (window->shape->kind == TALLY_WALL)
        threads_complete_wall(collector);
    counters_open_window(&collector->counters, window->shape->kind, &window->changes);
    if (window->shape->kind == TALLY_WALL)
        TELL_PARTS(collector, wishes_changed);
    collector_unlock(collector);
    return window;
}

struct collector_window *profiles_open_totals(struct collector *collector, const char *name)
{
    struct collector_window *window =
        collector_window_open(collector, (struct collector_query){.name = name}, NULL);
    window->with_fractions = true;
    collector_lock(collector);
    tally_clear(&window->changes);
    VEC_EACH (row, &collector->counters.tallies[window->shape->kind].rows)
        tally_add_row(&window->changes, row);
    collector_unlock(collector);
    return window;
}

static bool has_value(struct profile *profile, size_t sample, __attribute__((unused)) void *context)
{
    return profile_has_value(profile, sample);
}

void profiles_round_totals(struct profile *profile, const char *name)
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

struct profile *collector_window_take(struct collector_window *window, bool current_inuse)
{
    struct collector *collector = window->collector;
    int64_t until_ns = clock_ns(CLOCK_MONOTONIC);
    struct profile *profile;
    if (window->base == NULL) {
        profile = build_counted(collector, window->query, window, current_inuse);
    } else {
        struct profile *later = build_whole(collector, window->query);
        window->base->comments.count = 0;
        profile = profile_subtract(later, window->base, SUBTRACT_PLAIN, NULL);
        profile_destroy(window->base);
        window->base = later;
    }
    stamp(collector, profile, window->query.name, window->since_ns, until_ns);
    profile->duration_ns = until_ns - window->since_ns;
    window->since_ns = until_ns;
    return profile;
}

void collector_window_close(struct collector_window *window)
{
    if (window == NULL)
        return;
    struct collector *collector = window->collector;
    if (window->base == NULL) {
        collector_lock(collector);
        counters_close_window(&collector->counters, window->shape->kind, &window->changes);
        if (window->shape->kind == TALLY_WALL)
            TELL_PARTS(collector, wishes_changed);
        collector_unlock(collector);
    }
    tally_clear(&window->changes);
    profile_destroy(window->base);
    free((char *)window->query.name);
    free(window);
}

static bool is_on(const struct feed_rates *rates, enum tally_kind kind)
{
    return (kind == TALLY_CPU     ? rates->cpu_period_ns
            : kind == TALLY_HEAP  ? rates->heap_rate
            : kind == TALLY_MUTEX ? rates->mutex_fraction
                                  : rates->block_rate_ns) != 0;
}

const char *collector_switched_off_by(struct collector *collector, const char *name)
{
    const struct shape *shape = shape_find(name);
    if (shape->setting == NULL)
        return NULL;
    collector_lock(collector);
    const struct wire_session *session = &collector->session;
    const struct feed_rates asked = {session->cpu_hz != 0, session->heap_rate != 0,
                                     session->mutex_fraction != 0, session->block_rate_ns != 0};
    bool is_recorded = collector->oldest == NULL &&
                       (is_on(&asked, shape->kind) || is_on(&collector->ledger.rates, shape->kind));
    FEED_EACH (feed, collector) {
        feed_read_gauges(collector, feed);
        is_recorded |= is_on(&feed->gauges.rates, shape->kind);
    }
    if (shape->kind == TALLY_WALL)
        is_recorded = collector->wishes.wall;
    collector_unlock(collector);
    return is_recorded ? NULL : shape->setting;
}

void collector_resource_names(struct collector *collector, text_list *names)
{
    collector_lock(collector);
    collector_drain(collector);
    VEC_APPEND(names, collector->resources.items, collector->resources.count);
    collector_unlock(collector);
}
