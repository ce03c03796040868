/* collector.c: the collector's life, and the calls that change what it records. */
#include "collector/collector.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/intake/drain.h"
#include "collector/output/rlimits.h"
#include "collector/output/visibility.h"
#include "collector/state.h"

enum { MAX_NOTES = 20, LIGHT_STACK = 512 << 10 };

#define LAST_SAVE_CPU_NS (20 * NS_PER_S)

static void add_note(struct collector *collector, struct warnings *notes, const char *format,
                     va_list args)
{
    struct buffer line = {0};
    buffer_vprintf(&line, format, args);
    pthread_mutex_lock(&collector->notes_lock);
    warnings_add_once(notes, "%s",
                      notes->lines.count < MAX_NOTES ? buffer_text(&line)
                                                     : "Further notes like these were left out.");
    pthread_mutex_unlock(&collector->notes_lock);
    buffer_free(&line);
}

void collector_warn(struct collector *collector, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add_note(collector, &collector->ledger.warnings, format, args);
    va_end(args);
}

void collector_note_unseen(struct collector *collector, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add_note(collector, &collector->ledger.unseen, format, args);
    va_end(args);
}

void collector_log(struct collector *collector, const char *format, ...)
{
    if (!collector->settings->verbose)
        return;
    struct buffer line = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&line, format, args);
    va_end(args);
    say("%s", buffer_text(&line));
    buffer_free(&line);
}

bool collector_spawn(pthread_t *thread, void *(*run)(void *), void *argument, bool is_light)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (is_light)
        pthread_attr_setstacksize(&attributes, LIGHT_STACK);
    int cause = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    errno = cause;
    return cause == 0;
}

int64_t collector_end_ns(const struct collector *collector)
{
    return collector->phase == COLLECTOR_OVER && collector->last_end_ns != 0
               ? collector->last_end_ns
               : collector->now_ns;
}

/* Adds what `settings` ask for to what was asked before. Needs the lock. */
static void take_on(struct collector *collector, const struct settings *settings)
{
    settings_apply(settings, &collector->session);
    collector->wishes.wall |= settings->wall;
    collector->wishes.trace |= settings->trace;
    if (settings->flight_ns > collector->wishes.flight_ns)
        collector->wishes.flight_ns = settings->flight_ns;
    if (collector->wishes.trace || collector->wishes.flight_ns > 0)
        collector->session.tracing = 1;
    if (settings->drop_frames != NULL) {
        char *earlier = collector->drop_frames;
        collector->drop_frames = earlier
                                     ? xasprintf("(?:%s)|(?:%s)", earlier, settings->drop_frames)
                                     : xstrdup(settings->drop_frames);
        free(earlier);
    }
}

static void expect_command(struct collector *collector, struct collector_host host)
{
    struct buffer arguments = {0};
    for (char *const *argument = host.arguments; *argument != NULL; argument++)
        buffer_put(&arguments, *argument, strlen(*argument) + 1);
    collector->first.command = visibility_command_line(&arguments);
    buffer_free(&arguments);
    settings_apply_reader(&collector->session);

    collector->first.lacks_summary = collector->settings->quiet || !host.has_parent;
    char *obstacle =
        visibility_obstacle(collector->catalog, host.executable, basename(host.executable));
    if (obstacle == NULL)
        return;
    collector->first.is_explained = true;
    collector_note_unseen(collector, "%s", obstacle);
    if (collector->first.lacks_summary)
        say("%s", obstacle);
    free(obstacle);
}

static bool open_descriptors(struct collector *collector, struct error *err)
{
    collector->events = epoll_create1(EPOLL_CLOEXEC);
    collector->news = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    collector->stop_request = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (collector->events < 0 || collector->news < 0 || collector->stop_request < 0)
        return error_set_errno(err, "cannot start the collector");
    collector->first.pidfd =
        feed_watch_pid(collector->events, collector->first.pid, &collector->first);
    return door_open(&collector->door, &collector->session, collector->events, err);
}

struct collector *collector_create(const struct settings *settings, struct collector_host host,
                                   struct error *err)
{
    struct collector *collector = xcalloc(1, sizeof *collector);
    collector->settings = settings;
    collector->first =
        (struct first_process){host.pid, .pidfd = -1, .may_leave = host.executable == NULL};
    collector->door.listener = collector->door.spare = -1;
    collector->start_ns = collector->now_ns = clock_ns(CLOCK_MONOTONIC);
    collector->look_interval_ns = 10 * NS_PER_MS;
    collector->heap.counters = &collector->counters;
    pthread_mutex_init(&collector->turnstile, NULL);
    pthread_mutex_init(&collector->lock, NULL);
    pthread_mutex_init(&collector->notes_lock, NULL);
    control_init(&collector->control);
    saver_init(&collector->saver);
    int64_t inherited = rlimits_memory_bytes();
    int64_t memory_limit = inherited != 0 && inherited / 2 < settings->memory_limit
                               ? inherited / 2
                               : settings->memory_limit;
    collector->budget = budget_for(memory_limit, cgroup_limit(&collector->saver.cgroup));
    collector->catalog = catalog_create(collector->budget.table_bytes);
    take_on(collector, settings);
    if (!open_descriptors(collector, err) ||
        !saver_add_output(&collector->saver, settings, host.pid, host.executable, err)) {
        collector_destroy(collector);
        return NULL;
    }
    if (host.executable != NULL)
        expect_command(collector, host);

    /* A part's thread may drain, and so call the parts, as soon as it exists. */
    for (size_t i = 0; collector_parts[i] != NULL; i++) {
        void *state = collector_parts[i]->create(collector);
        collector_lock(collector);
        VEC_PUSH(&collector->part_states, state);
        collector_unlock(collector);
    }
    return collector;
}

void collector_session(struct collector *collector, char text[WIRE_SESSION_TEXT_SIZE])
{
    collector_lock(collector);
    wire_session_format(&collector->session, text);
    collector_unlock(collector);
}

bool collector_start(struct collector *collector, struct error *err)
{
    collector->has_thread = collector_spawn(&collector->thread, drain_continually, collector, true);
    return collector->has_thread ? saver_start(collector, err)
                                 : error_set_errno(err, "cannot start the collector's threads");
}

int collector_news(struct collector *collector)
{
    return collector->news;
}

enum collector_phase collector_phase(struct collector *collector)
{
    collector_lock(collector);
    collector_drain(collector);
    enum collector_phase phase = collector->phase;
    collector_unlock(collector);
    return phase;
}

void collector_note_ending(struct collector *collector, int status, int64_t cpu_ns,
                           int64_t resident_peak_bytes)
{
    collector_lock(collector);
    struct first_process *first = &collector->first;
    first->is_going = first->is_told = true;
    first->ending = WIFSIGNALED(status) ? FACTS_SIGNALED : FACTS_EXITED;
    first->ending_code = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
    collector_drain(collector);
    struct ledger *ledger = &collector->ledger;
    if ((double)cpu_ns > ledger->cpu_ended_ns)
        ledger->cpu_outside_ns = (double)cpu_ns - ledger->cpu_ended_ns;
    if (resident_peak_bytes > ledger->resident_peak_bytes)
        ledger->resident_peak_bytes = resident_peak_bytes;
    collector_unlock(collector);
}

int64_t collector_spare_cpu_ns(struct collector *collector)
{
    int64_t limit_ns = rlimits_cpu_ns();
    if (limit_ns == 0)
        return INT64_MAX;
    int64_t reserve_ns = limit_ns / 2 < LAST_SAVE_CPU_NS ? limit_ns / 2 : LAST_SAVE_CPU_NS;
    int64_t spare_ns = limit_ns - reserve_ns - clock_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (spare_ns > 0)
        return spare_ns;
    static const char note[] = "The recording ended early: the collector was nearing the CPU time "
                               "that `ulimit -t` allows.";
    collector_warn(collector, "%s", note);
    say("%s", note);
    return 0;
}

void collector_stop(struct collector *collector)
{
    if (collector->is_stopped)
        return;
    saver_stop(&collector->saver);
    eventfd_write(collector->stop_request, 1);
    if (collector->has_thread)
        pthread_join(collector->thread, NULL);
    collector_lock(collector);
    collector_drain(collector);
    collector->is_stopped = true;
    door_close(&collector->door);
    FEED_EACH (feed, collector)
        feed_mark_ended(collector, feed, PROCESS_LEFT);
    collector_drain(collector);
    collector_unlock(collector);
    doorbells_close(collector);
    TELL_PARTS(collector, stop);
}

void collector_destroy(struct collector *collector)
{
    if (collector == NULL)
        return;
    collector_stop(collector);
    collector_on_control(collector, NULL, NULL);
    TELL_PARTS(collector, destroy);
    saver_free(&collector->saver);
    control_free(&collector->control);
    const int descriptors[] = {collector->events, collector->news, collector->stop_request,
                               collector->first.pidfd};
    for (size_t i = 0; i < COUNT_OF(descriptors); i++)
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    heap_free(&collector->heap);
    counters_free(&collector->counters);
    catalog_destroy(collector->catalog);
    map_free(&collector->ledger.executables);
    warnings_free(&collector->ledger.warnings);
    warnings_free(&collector->ledger.unseen);
    VEC_FREE(&collector->part_states);
    VEC_FREE(&collector->estates);
    VEC_FREE(&collector->queue);
    VEC_FREE(&collector->resources);
    free(collector->first.command);
    free(collector->drop_frames);
    free(collector);
}

void collector_record_all_contentions(struct collector *collector, bool wanted)
{
    collector_lock(collector);
    collector->contention_readers += wanted ? 1 : -1;
    FEED_EACH (feed, collector)
        atomic_store(&feed->process.segment.header->mutex_override,
                     collector->contention_readers > 0);
    collector_unlock(collector);
}

void collector_note_reader(struct collector *collector)
{
    collector_lock(collector);
    settings_apply_reader(&collector->session);
    collector_unlock(collector);
}

bool collector_refuse(const char *setting, struct error *err)
{
    error_set(err,
              "%s is refused: this process has fewer rights than the collector (user %u). "
              "Set it on `sonde run`, or before giving up privileges",
              setting, geteuid());
    errno = EPERM;
    return false;
}

/* Whether the settings would have the collector write no file that it does not write already. */
static bool check_harmless(struct collector *collector, const struct collector_asker *asker,
                           const struct settings *asked, struct error *err)
{
    if (settings_name_a_folder(asked) && !saver_has_output(&collector->saver, asked, asker->pid))
        return collector_refuse("output", err);
    collector_lock(collector);
    struct collector_wishes wishes = collector->wishes;
    collector_unlock(collector);
    if (asked->trace && !wishes.trace)
        return collector_refuse("trace", err);
    if (asked->flight_ns > wishes.flight_ns)
        return collector_refuse("flight", err);
    return asked->every_ns == 0 || settings_name_a_folder(asked) || collector_refuse("every", err);
}

bool collector_configure(struct collector *collector, const struct collector_asker *asker,
                         const struct settings *asked, char session[WIRE_SESSION_TEXT_SIZE],
                         struct error *err)
{
    if (!settings_check(asked, err) ||
        !(asker->has_full_rights ? saver_add_output(&collector->saver, asked, asker->pid, NULL, err)
                                 : check_harmless(collector, asker, asked, err)))
        return false;
    collector_lock(collector);
    struct wire_session before = collector->session;
    take_on(collector, asked);
    wire_session_format(&collector->session, session);
    if (!asker->has_full_rights)
        collector->session = before; /* Its rates are for itself and its children. */
    TELL_PARTS(collector, wishes_changed);
    collector_unlock(collector);
    return true;
}

void collector_leave(struct collector *collector, const struct collector_asker *asker)
{
    collector_lock(collector);
    collector_drain(collector);
    FEED_EACH (feed, collector)
        if (feed->process.id == asker->segment_id && feed->process.pid == asker->pid)
            feed_mark_ended(collector, feed, PROCESS_LEFT);
    collector->first.has_left |= asker->pid == collector->first.pid && collector->first.may_leave;
    collector_drain(collector);
    bool is_over = collector->phase == COLLECTOR_OVER;
    if (is_over)
        control_answer_leaver(&collector->control, asker->fd, false);
    collector_unlock(collector);
    if (is_over)
        return;
    collector_save(collector, true);
    control_answer_leaver(&collector->control, asker->fd, true);
}
