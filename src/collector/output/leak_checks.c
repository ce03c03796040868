#include "collector/output/leak_checks.h"

#include <string.h>
#include <sys/param.h>

#include "base/thread.h"
#include "collector/output/leak_process.h"
#include "collector/output/queries.h"
#include "profile/merge.h"

enum { MOST_NOTES = 12, MOST_LABELLED = 200 };

struct leak_sum {
    struct merger *lost, *kept; /* NULL until there is something to add. */
    struct leak_summary summary;
    size_t more_notes;
};

struct leak_checks {
    struct sources *sources;
    pthread_mutex_t turn; /* Held during a check. */
    pthread_mutex_t lock; /* Of the rest. */
    struct leak_sum at_end;
    bool has_first;
    struct map finished; /* By pid: when the process that has had its last check started. */
};

typedef VEC(struct process *) held_processes;

struct leak_checks *leak_checks_create(struct sources *sources)
{
    struct leak_checks *checks = xmalloc(sizeof *checks);
    *checks = (struct leak_checks){sources, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
                                   .at_end.summary.is_at_end = true};
    return checks;
}

void leak_profiles_free(struct leak_profiles *profiles)
{
    profile_destroy(profiles->lost);
    profile_destroy(profiles->kept);
    *profiles = (struct leak_profiles){0};
}

static void add_profiles(struct leak_sum *sum, const struct leak_profiles *profiles)
{
    if (sum->lost == NULL) {
        sum->lost = merger_create();
        sum->kept = merger_create();
    }
    merger_add(sum->lost, profiles->lost, NULL);
    merger_add(sum->kept, profiles->kept, NULL);
}

static struct leak_profiles take_profiles(struct leak_sum *sum)
{
    struct leak_profiles profiles = {
        sum->lost != NULL ? merger_finish(sum->lost) : leak_profile_create(),
        sum->kept != NULL ? merger_finish(sum->kept) : leak_profile_create(),
    };
    sum->lost = sum->kept = NULL;
    return profiles;
}

void leak_checks_destroy(struct leak_checks *checks)
{
    struct leak_profiles profiles = take_profiles(&checks->at_end);
    leak_profiles_free(&profiles);
    warnings_free(&checks->at_end.summary.notes);
    map_free(&checks->finished);
    free(checks);
}

bool leak_checks_are_on(struct leak_checks *checks)
{
    struct store *store = checks->sources->store;
    store_lock(store);
    bool is_on = store->features.session.checks_leaks != 0;
    store_unlock(store);
    return is_on;
}

static held_processes hold_live(struct sources *sources, pid_t pid)
{
    held_processes held = {0};
    sources_sync(sources);
    store_lock(sources->store);
    PROCESS_EACH (process, sources->store)
        if ((pid == 0 || process->pid == pid) && !process->is_superseded &&
            process->seen_ending == PROCESS_RUNNING)
            VEC_PUSH(&held, process_hold(process));
    store_unlock(sources->store);
    return held;
}

static void release_all(held_processes *held)
{
    VEC_EACH (process, held)
        process_release(*process);
    VEC_FREE(held);
}

/* Frees the check. */
static void add_check(struct leak_sum *sum, struct process_check *check)
{
    if (check->profiles.lost != NULL) {
        add_profiles(sum, &check->profiles);
        sum->summary.processes++;
    }
    sum->summary.paused_ns = MAX(sum->summary.paused_ns, check->paused_ns);
    VEC_EACH (note, &check->notes.lines) {
        if (sum->summary.notes.lines.count < MOST_NOTES)
            warnings_add_once(&sum->summary.notes, "%s", *note);
        else
            sum->more_notes++;
    }
    leak_profiles_free(&check->profiles);
    warnings_free(&check->notes);
}

static bool run_check(struct leak_checks *checks, struct process_check *check, struct error *err)
{
    LOCK_UNTIL_RETURN(&checks->turn);
    if (process_check_run(checks->sources, check, err))
        return true;
    const struct process *process = check->process;
    error_prefix(err, "%s (pid %d) was not checked for leaks",
                 dictionary_text(process->dictionary, process->name), process->pid);
    warnings_add(&check->notes, "%s.", err->message);
    return false;
}

/* `note` may be NULL. */
static void describe(struct sources *sources, const struct leak_sum *sum, const char *note,
                     struct leak_profiles *profiles)
{
    struct leak_summary summary = sum->summary;
    summary.notes = (struct warnings){0};
    if (note != NULL)
        warnings_add(&summary.notes, "%s", note);
    VEC_EACH (line, &sum->summary.notes.lines)
        warnings_add(&summary.notes, "%s", *line);
    if (sum->more_notes > 0)
        warnings_add(&summary.notes, "%zu more notes on other processes are left out.",
                     sum->more_notes);
    struct profile *both[] = {profiles->lost, profiles->kept};
    for (size_t i = 0; i < COUNT_OF(both); i++) {
        both[i]->time_ns = clock_ns(CLOCK_REALTIME);
        leak_summary_write(&summary, both[i]);
        query_annotate(sources, both[i], i == 0 ? "lost" : "kept");
    }
    warnings_free(&summary.notes);
}

bool leak_checks_now(struct leak_checks *checks, pid_t pid, struct leak_profiles *profiles,
                     struct error *err)
{
    held_processes held = hold_live(checks->sources, pid);
    struct leak_sum sum = {0};
    error_set(err, "no such process is running");
    VEC_EACH (process, &held) {
        struct process_check check = {*process, .labels_pid = true};
        run_check(checks, &check, err);
        add_check(&sum, &check);
    }
    release_all(&held);
    if (sum.summary.processes > 0) {
        *profiles = take_profiles(&sum);
        describe(checks->sources, &sum, NULL, profiles);
    }
    warnings_free(&sum.summary.notes);
    return sum.summary.processes > 0;
}

/* Returns whether the process was still to be checked. */
static bool claim_last_check(struct leak_checks *checks, struct process_check *check)
{
    LOCK_UNTIL_RETURN(&checks->lock);
    check->labels_pid = checks->at_end.summary.processes < MOST_LABELLED;
    struct map_entry *last = map_insert(&checks->finished, (uint64_t)check->process->pid);
    bool is_new = last->value != (uint64_t)check->process->start_ns;
    last->value = (uint64_t)check->process->start_ns;
    return is_new;
}

void leak_checks_at_end(struct leak_checks *checks, pid_t pid, uint32_t exiting_tid)
{
    if (!leak_checks_are_on(checks))
        return;
    held_processes held = hold_live(checks->sources, pid);
    VEC_EACH (process, &held) {
        struct process_check check = {*process, .exiting_tid = exiting_tid};
        if (!claim_last_check(checks, &check))
            continue;
        bool is_checked = run_check(checks, &check, &(struct error){0});
        pthread_mutex_lock(&checks->lock);
        checks->has_first |= is_checked && (*process)->is_first;
        add_check(&checks->at_end, &check);
        pthread_mutex_unlock(&checks->lock);
    }
    release_all(&held);
}

bool leak_checks_so_far(struct leak_checks *checks, bool at_end, struct leak_profiles *profiles)
{
    if (!leak_checks_are_on(checks))
        return false;
    LOCK_UNTIL_RETURN(&checks->lock);
    if (!at_end && checks->at_end.summary.processes == 0)
        return false;
    *profiles = take_profiles(&checks->at_end);
    add_profiles(&checks->at_end, profiles);
    describe(checks->sources, &checks->at_end,
             at_end && !checks->has_first
                 ? "The first process was not checked, as when it is ended by a signal or has no "
                   "agent to hold it at its exit. Use `sonde leaks pid:N` while it runs."
                 : NULL,
             profiles);
    return true;
}
