#include "collector/threads/threads.h"

#include "base/hash.h"
#include "collector/threads/describe.h"
#include "collector/threads/print.h"
#include "collector/threads/wall.h"

#define CHECK_PERIOD_NS (250 * NS_PER_MS)

/* In the long run a job gets one part in so many of a core, after a first burst. */
enum { WALL_SHARE = 30, CHECK_SHARE = 2000 };
#define BURST_NS (10 * NS_PER_MS)

struct threads {
    struct watchlist list;
    struct wall wall; /* Under the collector's lock. */

    pthread_t watcher;
    bool has_watcher;
    pthread_mutex_t alarm_lock; /* Taken last. */
    pthread_cond_t alarm;
    bool is_wall_due, is_stopping;
};

static int64_t survey_for_wall(struct threads *threads)
{
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    struct watchlist *list = &threads->list;
    watched_list live = {0};
    struct survey survey = {0};
    watchlist_get_live(list, 0, &live);
    survey_add_live(&survey, &live, LOOK_STATES);
    VEC_EACH (watched, &live) {
        if ((*watched)->is_denied) {
            collector_note_unseen(list->collector, "%s", describe_denial);
            break;
        }
    }
    collector_lock(list->collector);
    if (live.count == 0)
        collector_drain(list->collector); /* A process may be waiting to be admitted. */
    wall_update(&threads->wall, list->collector, &survey.rows);
    bool is_on = threads->wall.is_on;
    collector_unlock(list->collector);
    survey_free(&survey);
    VEC_FREE(&live);
    /* An uneven beat, so that a program with a steady one is not always seen at one phase. */
    int64_t jitter = (int64_t)(hash_mix(0, start_ns) % WALL_PERIOD_NS) - WALL_PERIOD_NS / 2;
    return is_on ? start_ns + WALL_PERIOD_NS + jitter : INT64_MAX;
}

static int64_t check(struct threads *threads)
{
    survey_forget_ended(&threads->list);
    if (survey_check(&threads->list) > 0)
        collector_log(threads->list.collector, "found a deadlock; `sonde threads` shows it");
    collector_lock(threads->list.collector);
    int64_t next_ns = collector_next_look_ns(threads->list.collector, CHECK_PERIOD_NS);
    collector_unlock(threads->list.collector);
    return next_ns;
}

struct job {
    int64_t (*run)(struct threads *threads); /* Returns when it wants its next turn. */
    int64_t share;
    int64_t due_ns;
    int64_t paid_ns; /* When the CPU time used so far will be within the share. */
};

static void run_if_due(struct threads *threads, struct job *job)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC);
    if (now < job->due_ns)
        return;
    int64_t cpu_before = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    pthread_mutex_lock(&threads->list.survey_lock);
    int64_t wanted_ns = job->run(threads);
    pthread_mutex_unlock(&threads->list.survey_lock);
    if (job->paid_ns < now)
        job->paid_ns = now;
    job->paid_ns += (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before) * job->share;
    int64_t affordable_ns = job->paid_ns - BURST_NS * job->share;
    job->due_ns = wanted_ns > affordable_ns ? wanted_ns : affordable_ns;
}

/* Sleeps until a job is due. False when it is time to stop. */
static bool await_turn(struct threads *threads, struct job *wall, const struct job *checks)
{
    int64_t due = wall->due_ns < checks->due_ns ? wall->due_ns : checks->due_ns;
    struct timespec until = {due / NS_PER_S, due % NS_PER_S};
    pthread_mutex_lock(&threads->alarm_lock);
    if (!threads->is_wall_due && !threads->is_stopping)
        pthread_cond_clockwait(&threads->alarm, &threads->alarm_lock, CLOCK_MONOTONIC, &until);
    if (threads->is_wall_due)
        wall->due_ns = 0;
    threads->is_wall_due = false;
    bool goes_on = !threads->is_stopping;
    pthread_mutex_unlock(&threads->alarm_lock);
    return goes_on;
}

static void *watch(void *state)
{
    struct job wall = {survey_for_wall, WALL_SHARE, INT64_MAX, 0};
    struct job checks = {check, CHECK_SHARE, 0, 0};
    while (await_turn(state, &wall, &checks)) {
        run_if_due(state, &wall);
        run_if_due(state, &checks);
    }
    return NULL;
}

static void raise_flag(struct threads *threads, bool *flag)
{
    pthread_mutex_lock(&threads->alarm_lock);
    *flag = true;
    pthread_cond_signal(&threads->alarm);
    pthread_mutex_unlock(&threads->alarm_lock);
}

static void *create(struct collector *collector)
{
    struct threads *threads = xcalloc(1, sizeof *threads);
    watchlist_init(&threads->list, collector);
    pthread_mutex_init(&threads->alarm_lock, NULL);
    pthread_cond_init(&threads->alarm, NULL);
    threads->has_watcher = pthread_create(&threads->watcher, NULL, watch, threads) == 0;
    if (!threads->has_watcher)
        collector_note_unseen(collector, "The collector could not start a thread, so `wall` is "
                                         "empty. Raise `ulimit -u`.");
    return threads;
}

static void stop(void *state)
{
    struct threads *threads = state;
    raise_flag(threads, &threads->is_stopping);
    if (threads->has_watcher)
        pthread_join(threads->watcher, NULL);
    threads->has_watcher = false;
    collector_lock(threads->list.collector);
    wall_update(&threads->wall, threads->list.collector, &(struct rows){0});
    collector_unlock(threads->list.collector);
}

static void destroy(void *state)
{
    struct threads *threads = state;
    if (threads->has_watcher)
        stop(threads);
    watchlist_free(&threads->list);
    wall_free(&threads->wall);
    pthread_mutex_destroy(&threads->alarm_lock);
    pthread_cond_destroy(&threads->alarm);
    free(threads);
}

/* Takes `survey_lock`, until end_survey. */
static void begin_survey(struct threads *threads, struct collector_query query,
                         enum look_depth depth, struct survey *survey)
{
    struct watchlist *list = &threads->list;
    pthread_mutex_lock(&list->survey_lock);
    collector_lock(list->collector);
    collector_drain(list->collector);
    collector_unlock(list->collector);

    watched_list live = {0};
    watchlist_get_live(list, query.pid, &live);
    survey_add_live(survey, &live, depth);
    VEC_FREE(&live);
    bool has_live = survey->rows.all.count > 0;
    if (!has_live || query.at_end)
        survey_add_ended(survey, list, query.pid, has_live);
    deadlock_find(&survey->rows, &survey->deadlocks);
}

static void end_survey(struct threads *threads, struct survey *survey)
{
    survey_free(survey);
    pthread_mutex_unlock(&threads->list.survey_lock);
}

bool threads_dump(struct collector *collector, pid_t pid, enum threads_format format, size_t limit,
                  struct buffer *out)
{
    struct threads *threads = collector_part_state(collector, &threads_part);
    struct survey survey = {0};
    begin_survey(threads, (struct collector_query){.pid = pid}, LOOK_EVERYTHING, &survey);
    (format == THREADS_JSON ? survey_print_json : survey_print_text)(&survey, limit, out);
    end_survey(threads, &survey);
    return out->size <= limit;
}

uint32_t threads_parked_stack(struct collector *collector, pid_t pid, uint32_t own_tid)
{
    struct threads *threads = collector_part_state(collector, &threads_part);
    pthread_mutex_lock(&threads->list.survey_lock);
    watched_list live = {0};
    watchlist_get_live(&threads->list, pid, &live);
    struct row row;
    bool is_parked =
        live.count > 0 && look_at_one(live.items[0], own_tid, &row) && row.state != ROW_RUNNING;
    if (is_parked && row.key.stack == CATALOG_NO_STACK) {
        collector_lock(collector);
        collector_drain(collector);
        if (row.process->process != NULL)
            watched_complete_row(row.process, &row);
        collector_unlock(collector);
    }
    VEC_FREE(&live);
    pthread_mutex_unlock(&threads->list.survey_lock);
    return is_parked ? row.key.stack : CATALOG_NO_STACK;
}

void threads_complete_wall(struct collector *collector)
{
    struct threads *threads = collector_part_state(collector, &threads_part);
    wall_count_held(&threads->wall, collector);
}

static struct profile *make_profile(void *state, struct collector_query query)
{
    struct threads *threads = state;
    struct survey survey = {0};
    begin_survey(threads, query, LOOK_HOLDERS, &survey);
    struct profile *profile = survey_profile(&survey, threads->list.catalog);
    end_survey(threads, &survey);
    return profile;
}

static bool save_dumps(void *state, struct save *save, bool at_end, struct error *err)
{
    struct survey survey = {0};
    struct buffer text = {0};
    struct buffer json = {0};
    begin_survey(state, (struct collector_query){.at_end = at_end}, LOOK_HOLDERS, &survey);
    survey_print_text(&survey, SIZE_MAX, &text);
    survey_print_json(&survey, SIZE_MAX, &json);
    end_survey(state, &survey);
    bool is_added = save_add(save, THREADS_TEXT_FILE, &text, err) &&
                    save_add(save, THREADS_JSON_FILE, &json, err);
    buffer_free(&text);
    buffer_free(&json);
    return is_added;
}

static void follow_wishes(void *state)
{
    struct threads *threads = state;
    if (wall_follow_wishes(&threads->wall, threads->list.collector))
        raise_flag(threads, &threads->is_wall_due);
}

static void on_process_started(void *state, struct process *process)
{
    watchlist_add(&((struct threads *)state)->list, process);
    follow_wishes(state);
}

static void on_record(void *state, struct process *process, const struct wire_record *record)
{
    struct threads *threads = state;
    watchlist_note_record(&threads->list, process, record);
    const struct wire_cpu *sample = (const void *)record->body;
    if (record->type == WIRE_CPU)
        wall_note_sample(&threads->wall, threads->list.collector, process, record->tid, sample);
}

static void on_process_ended(void *state, struct process *process)
{
    watchlist_end(&((struct threads *)state)->list, process);
}

static void on_drained(void *state, int64_t until_ns)
{
    struct threads *threads = state;
    threads->list.drained_ns = until_ns;
    wall_count(&threads->wall, threads->list.collector);
}

const struct collector_part threads_part = {
    .create = create,
    .stop = stop,
    .destroy = destroy,
    .threads = make_profile,
    .save = save_dumps,
    .process_started = on_process_started,
    .record = on_record,
    .process_ended = on_process_ended,
    .drained = on_drained,
    .wishes_changed = follow_wishes,
};
