/* metadata.c: what queries.h tells beside the samples. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/proc.h"
#include "base/text.h"
#include "collector/output/allocator_wording.h"
#include "collector/output/command_line.h"
#include "collector/output/crashes.h"
#include "collector/output/queries.h"
#include "collector/output/wording.h"

#define ALL_KINDS (~0U)
#define ONLY(kind) (1U << (kind))
#define TOO_SLOW "The collector fell behind."
#define TOO_MANY_BLOCKS                                                                            \
    "The agent's table of live blocks could not grow: millions were never seen to be freed, or "   \
    "memory ran out."

struct metadata_build {
    struct metadata *metadata;
    unsigned kinds; /* Whose sentences go to `visible` too. */
    struct warnings visible;
    struct map executables;
};

static void PRINTF_LIKE(3, 4)
    warn(struct metadata_build *build, unsigned kinds, const char *format, ...)
{
    char *line = FORMAT_ARGUMENTS(format);
    warnings_add(&build->metadata->warnings, "%s", line);
    if (kinds & build->kinds)
        warnings_add(&build->visible, "%s", line);
    free(line);
}

static void read_losses(const struct store *store, struct metadata *metadata)
{
    const double *lost = store->stats.lost;
    metadata->lost_cpu_ns = whole_number(lost[WIRE_LOST_CPU_NS]);
    metadata->lost_allocs = whole_number(lost[WIRE_LOST_ALLOCS]);
    metadata->lost_alloc_bytes = whole_number(lost[WIRE_LOST_ALLOC_BYTES]);
    metadata->lost_contentions = whole_number(lost[WIRE_LOST_CONTENTIONS]);
    metadata->lost_waits = whole_number(lost[WIRE_LOST_WAITS]);
    metadata->lost_trace = whole_number(lost[WIRE_LOST_TRACE]);
    metadata->lost_other = whole_number(lost[WIRE_LOST_OTHER]);
    metadata->lost_timers = whole_number(lost[WIRE_LOST_TIMERS]);
    metadata->lost_slots = whole_number(lost[WIRE_LOST_SLOTS]);
    metadata->lost_labels = whole_number(lost[WIRE_LOST_LABELS]);
    metadata->lost_frees = store->stats.frees_lost;
    PROCESS_EACH (process, store)
        metadata->lost_frees += process->agent.frees_held;
}

/* Of the children that the first process waited for, what no clock of theirs was read for. */
static double brief_children_ns(const struct recording_stats *stats)
{
    if (stats->cpu_children_ns == 0)
        return 0;
    return fmax(0, stats->cpu_children_ns + stats->cpu_first_ended_ns - stats->cpu_ended_ns -
                       stats->cpu_outside_ns);
}

static void read_cpu(const struct store *store, struct metadata *metadata)
{
    const struct recording_stats *stats = &store->stats;
    double actual_ns = stats->cpu_ended_ns + stats->cpu_outside_ns + brief_children_ns(stats);
    PROCESS_EACH (process, store)
        actual_ns += (double)process->usage.cpu_ns;
    metadata->cpu_actual_ns = whole_number(actual_ns);
    metadata->cpu_outside_ns = whole_number(stats->cpu_outside_ns);
    metadata->cpu_sampled_ns = whole_number(stats->cpu_sampled_ns);
    metadata->cpu_truncated_ns = whole_number(stats->cpu_truncated_ns);
    if (metadata->cpu_hz > 0 && brief_children_ns(stats) > fmax(actual_ns / 10, 50 * NS_PER_MS))
        warnings_add(&metadata->unsampled,
                     "Children that ended too soon to be sampled from outside used %s of CPU time; "
                     "raise cpu-hz.",
                     text_duration(whole_number(brief_children_ns(stats))).text);
    if (stats->cpu_sampled_ns > 0)
        metadata->cpu_hz_reached =
            whole_number(round(stats->cpu_stacks * 1e9 / stats->cpu_sampled_ns));
}

static void read_stats(struct store *store, struct metadata_build *build)
{
    struct metadata *metadata = build->metadata;
    const struct recording_stats *stats = &store->stats;
    const struct first_process *first = &store->first;
    metadata->command = first->arguments.size > 0 ? command_line_masked(&first->arguments) : NULL;
    metadata->event = store->event.name != NULL ? xstrdup(store->event.name) : NULL;
    metadata->pid = first->pid;
    if (first->is_gone || first->has_left)
        metadata->ending = first->ending != METADATA_RUNNING ? first->ending : METADATA_ENDED;
    else if (first->is_detached)
        metadata->ending = METADATA_DETACHED;
    metadata->ending_code = first->ending_code;
    metadata->processes = stats->processes;
    PROCESS_EACH (process, store)
        metadata->live_processes++;
    metadata->duration_ns = store_end_ns(store) - store->start_ns;
    memcpy(metadata->all, stats->rates.all, sizeof metadata->all);
    if (metadata->cpu_hz == 0)
        metadata->cpu_hz = store->features.session.rates.cpu_hz;
    /* The last poll may be from before the program freed everything. */
    metadata->resident_bytes =
        stats->resident_at_exit_bytes != 0 ? stats->resident_at_exit_bytes : stats->resident_bytes;
    metadata->resident_anonymous_bytes =
        MIN(stats->resident_anonymous_bytes, metadata->resident_bytes);
    metadata->resident_heap_bytes = stats->resident_heap_bytes;
    metadata->resident_peak_bytes = MAX(stats->resident_peak_bytes, metadata->resident_bytes);
    metadata->heap_peak_bytes = whole_number(store->heap.peak);
    read_cpu(store, metadata);
    read_losses(store, metadata);
    map_copy(&build->executables, &stats->executables);

    if (first->is_gone && !first->has_connected && !first->is_explained)
        warnings_add(
            &metadata->unseen,
            "The program never reached the collector, so it has no samples. Its "
            "interpreter may be static or setuid, it may have ended while loading, or a "
            "seccomp filter or a low `ulimit -n`, `-v` or `-f` kept the agent from starting.");
}

static void read_cgroup(const struct store *store, struct metadata *metadata)
{
    metadata->cgroup_limit_bytes = cgroup_limit(&store->cgroup);
    metadata->cgroup_oom_kills = cgroup_oom_kills(&store->cgroup) - store->oom_kills_before;
    if (metadata->cgroup_limit_bytes > 0)
        metadata->cgroup_used_bytes =
            cgroup_charged(&store->cgroup) - cgroup_file_cache(&store->cgroup);
}

static void word_losses(const struct recording_stats *stats, struct metadata_build *build)
{
    const struct metadata *metadata = build->metadata;
    const struct {
        int64_t count;
        unsigned kinds;
        const char *what, *why;
    } losses[] = {
        {metadata->lost_frees, ONLY(KIND_HEAP), "Frees that did not reach the collector",
         "The live heap reads too high."},
        {metadata->lost_contentions, ONLY(KIND_MUTEX), "Lock contentions discarded",
         "Their holder was not seen, or the collector fell behind."},
        {metadata->lost_waits, ONLY(KIND_BLOCK), "Waits dropped", TOO_SLOW},
        {stats->lost_records, ONLY(KIND_CPU), "Samples and other records of perf events dropped",
         TOO_SLOW},
        {stats->lost_event_records, ONLY(KIND_EVENT), "Samples of the event dropped",
         "They count as [unsampled]. Sample less often, as with --event NAME/10007."},
        {metadata->lost_trace, 0, "Trace events dropped", TOO_SLOW},
        {metadata->lost_other, ONLY(KIND_THREADCREATE), "Other records dropped",
         "Some threads or labels may be missing."},
        {metadata->lost_timers, ONLY(KIND_CPU), "Threads without a CPU timer",
         "The kernel refused a timer; raise `ulimit -i`, or allow timers in the seccomp filter."},
        {metadata->lost_slots, ONLY(KIND_WALL) | ONLY(KIND_THREADS),
         "Threads or fibers whose waits were not followed", "There were too many at once."},
        {metadata->lost_labels, ALL_KINDS, "Labels collapsed or left out",
         "There were too many distinct values."},
        {stats->unauthenticated, 0, "Connections refused", "They lacked the session's secret."},
        {stats->other_versions, ALL_KINDS, "Processes not recorded",
         "Their libsonde.so is of another release."},
        {stats->rejected, ALL_KINDS, "Processes not recorded",
         "The collector ran out of descriptors; raise `ulimit -n`."},
        {metadata->folded_stacks, ALL_KINDS, "Rare stacks folded into " FRAME_NAME_FOLDED,
         "Totals are unchanged; raise memory-limit to keep them all."},
    };
    if (metadata->lost_cpu_ns > 0)
        warn(build, ONLY(KIND_CPU), "CPU samples dropped: %s. " TOO_SLOW,
             text_duration(metadata->lost_cpu_ns).text);
    if (metadata->lost_allocs > 0)
        warn(build, ONLY(KIND_HEAP) | ONLY(KIND_RESOURCE),
             "Heap samples dropped: %" PRId64 ", standing for about %s. %s", metadata->lost_allocs,
             text_bytes(metadata->lost_alloc_bytes).text,
             stats->lost[WIRE_LOST_UNLISTED] > 0 ? TOO_MANY_BLOCKS : TOO_SLOW);
    for (size_t i = 0; i < COUNT_OF(losses); i++)
        if (losses[i].count > 0)
            warn(build, losses[i].kinds, "%s: %" PRId64 ". %s", losses[i].what, losses[i].count,
                 losses[i].why);
}

static bool is_overruled(const struct notes *notes, const struct note *note)
{
    VEC_EACH (other, &notes->blind_spots)
        if (note->kind == NOTE_OBSTACLE && other->kind == NOTE_SAMPLED_INSTEAD &&
            strcmp(note->name, other->name) == 0)
            return true;
    return false;
}

static void word_notes(struct notes *notes, struct metadata_build *build)
{
    struct warnings sentences = {0};
    pthread_mutex_lock(&notes->lock);
    VEC_EACH (note, &notes->warnings)
        wording_add_note(&sentences, note);
    VEC_EACH (note, &notes->blind_spots)
        if (!is_overruled(notes, note))
            wording_add_note(&build->metadata->unseen, note);
    pthread_mutex_unlock(&notes->lock);
    VEC_EACH (line, &sentences.lines)
        warn(build, ALL_KINDS, "%s", *line);
    warnings_free(&sentences);
}

static void gather(struct sources *sources, struct metadata_build *build)
{
    struct store *store = sources->store;
    struct metadata *metadata = build->metadata;
    cpu_accounts shortfalls = {0};
    poller_read_memory(&sources->poller);
    store_lock(store);
    read_stats(store, build);
    metadata->blocked_actual_ns = threads_blocked_ns(sources->threads);
    metadata->folded_stacks = dictionary_usage(store->dictionary).folded_stacks;
    word_losses(&store->stats, build);
    if (build->kinds & ONLY(KIND_CPU))
        coverage_shortfalls(&store->stats.ended, store->oldest, &shortfalls);
    store_unlock(store);
    read_cgroup(store, metadata);
    crashes_describe(store, metadata);
    wording_add_shortfalls(&metadata->unsampled, store->dictionary, &shortfalls);
    VEC_FREE(&shortfalls);
    VEC_EACH (line, &metadata->unsampled.lines)
        warnings_add(&build->visible, "%s", *line);
    word_notes(&store->notes, build);
    if (!proc_is_usable())
        warnings_add(&metadata->unseen, "/proc is not mounted for this pid namespace, so resident "
                                        "memory and the states of threads are not known.");

    size_t for_all_kinds = metadata->unseen.lines.count;
    if (metadata->heap_rate != 0)
        wording_add_allocators(&metadata->unseen, store->dictionary, &build->executables);
    for (size_t i = 0; i < metadata->unseen.lines.count; i++)
        if (build->kinds & ONLY(KIND_HEAP) ||
            (i < for_all_kinds && !metadata_gap_is_of_heap(metadata->unseen.lines.items[i])))
            warnings_add(&build->visible, "%s", metadata->unseen.lines.items[i]);
    map_free(&build->executables);
}

void query_metadata(struct sources *sources, struct metadata *metadata)
{
    struct metadata_build build = {.metadata = metadata};
    sources_sync(sources);
    gather(sources, &build);
    warnings_free(&build.visible);
}

void query_annotate(struct sources *sources, struct profile *profile, const char *name)
{
    struct metadata metadata = {0};
    struct metadata_build build = {.metadata = &metadata,
                                   .kinds = ONLY(store_kind(sources->store, name)->table)};
    gather(sources, &build);
    VEC_EACH (line, &build.visible.lines)
        profile_add_comment(profile, *line);
    metadata_write(&metadata, profile);
    warnings_free(&build.visible);
    metadata_free(&metadata);
}
