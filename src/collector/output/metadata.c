#include "collector/output/metadata.h"

#include <inttypes.h>
#include <string.h>

#include "base/proc.h"
#include "base/text.h"
#include "collector/output/command_line.h"
#include "collector/output/wording.h"

#define ALL_KINDS (~0U)
#define ONLY(kind) (1U << (kind))
#define TOO_SLOW "The collector fell behind."
#define TOO_MANY_BLOCKS                                                                            \
    "The agent's table of live blocks could not grow: millions were never seen to be freed, or "   \
    "memory ran out."

struct metadata_build {
    struct facts *facts;
    unsigned kinds; /* Whose sentences go to `visible` too. */
    struct warnings visible;
    struct map executables;
    bool has_unlisted_blocks;
    int64_t unauthenticated, other_versions, rejected;
    cpu_accounts shortfalls;
};

static void PRINTF_LIKE(3, 4)
    warn(struct metadata_build *metadata_build, unsigned kinds, const char *format, ...)
{
    struct buffer line = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&line, format, args);
    va_end(args);
    warnings_add(&metadata_build->facts->warnings, "%s", buffer_text(&line));
    if (kinds & metadata_build->kinds)
        warnings_add(&metadata_build->visible, "%s", buffer_text(&line));
    buffer_free(&line);
}

static void read_losses(const struct store *store, struct facts *facts)
{
    const double *lost = store->stats.lost;
    facts->lost_cpu_ns = whole_number(lost[WIRE_LOST_CPU_NS]);
    facts->lost_allocs = whole_number(lost[WIRE_LOST_ALLOCS]);
    facts->lost_alloc_bytes = whole_number(lost[WIRE_LOST_ALLOC_BYTES]);
    facts->lost_contentions = whole_number(lost[WIRE_LOST_CONTENTIONS]);
    facts->lost_waits = whole_number(lost[WIRE_LOST_WAITS]);
    facts->lost_trace = whole_number(lost[WIRE_LOST_TRACE]);
    facts->lost_other = whole_number(lost[WIRE_LOST_OTHER]);
    facts->lost_timers = whole_number(lost[WIRE_LOST_TIMERS]);
    facts->lost_slots = whole_number(lost[WIRE_LOST_SLOTS]);
    facts->lost_labels = whole_number(lost[WIRE_LOST_LABELS]);
    facts->lost_frees = store->stats.frees_lost;
    PROCESS_EACH (process, store)
        facts->lost_frees += process->agent.frees_held;
}

static void read_cpu(const struct store *store, struct facts *facts)
{
    const struct recording_stats *stats = &store->stats;
    double actual_ns = stats->cpu_ended_ns + stats->cpu_outside_ns;
    PROCESS_EACH (process, store)
        actual_ns += (double)process->usage.cpu_ns;
    facts->cpu_actual_ns = whole_number(actual_ns);
    facts->cpu_outside_ns = whole_number(stats->cpu_outside_ns);
    facts->cpu_sampled_ns = whole_number(stats->cpu_sampled_ns);
    facts->cpu_truncated_ns = whole_number(stats->cpu_truncated_ns);
    if (stats->cpu_sampled_ns > 0)
        facts->cpu_hz_reached =
            whole_number(round(stats->cpu_stacks * 1e9 / stats->cpu_sampled_ns));
}

static void read_stats(struct store *store, struct metadata_build *metadata_build)
{
    struct facts *facts = metadata_build->facts;
    const struct recording_stats *stats = &store->stats;
    const struct first_process *first = &store->first;
    facts->command = first->arguments.size > 0 ? command_line_masked(&first->arguments) : NULL;
    facts->pid = first->pid;
    if (first->is_gone || first->has_left)
        facts->ending = first->ending != FACTS_RUNNING ? first->ending : FACTS_ENDED;
    facts->ending_code = first->ending_code;
    facts->processes = stats->processes;
    PROCESS_EACH (process, store)
        facts->live_processes++;
    facts->duration_ns = store_end_ns(store) - store->start_ns;
    memcpy(facts->all, stats->rates.all, sizeof facts->all);
    if (facts->cpu_hz == 0)
        facts->cpu_hz = store->features.session.rates.cpu_hz;
    facts->resident_bytes = stats->resident_bytes;
    facts->resident_anonymous_bytes = stats->resident_anonymous_bytes;
    facts->resident_heap_bytes = stats->resident_heap_bytes;
    facts->resident_peak_bytes = stats->resident_peak_bytes;
    facts->heap_peak_bytes = whole_number(store->heap.peak);
    read_cpu(store, facts);
    read_losses(store, facts);
    map_copy(&metadata_build->executables, &stats->executables);

    if (first->is_gone && !first->has_connected && !first->is_explained)
        warnings_add(
            &facts->unseen,
            "The program never reached the collector, so it has no samples. Its "
            "interpreter may be static or setuid, it may have ended while loading, or a "
            "seccomp filter or a low `ulimit -n`, `-v` or `-f` kept the agent from starting.");
    metadata_build->unauthenticated = stats->unauthenticated;
    metadata_build->other_versions = stats->other_versions;
    metadata_build->rejected = stats->rejected;
    metadata_build->has_unlisted_blocks = stats->lost[WIRE_LOST_UNLISTED] > 0;
    if (metadata_build->kinds & ONLY(KIND_CPU))
        coverage_shortfalls(&stats->ended, store->oldest, &metadata_build->shortfalls);
}

static void read_cgroup(const struct store *store, struct facts *facts)
{
    facts->cgroup_limit_bytes = cgroup_limit(&store->cgroup);
    facts->cgroup_oom_kills = cgroup_oom_kills(&store->cgroup) - store->oom_kills_before;
    if (facts->cgroup_limit_bytes > 0)
        facts->cgroup_used_bytes =
            cgroup_charged(&store->cgroup) - cgroup_file_cache(&store->cgroup);
}

static void word_losses(struct metadata_build *metadata_build)
{
    const struct facts *facts = metadata_build->facts;
    const struct {
        int64_t count;
        unsigned kinds;
        const char *what, *why;
    } losses[] = {
        {facts->lost_frees, ONLY(KIND_HEAP), "Frees that did not reach the collector",
         "The live heap reads too high."},
        {facts->lost_contentions, ONLY(KIND_MUTEX), "Lock contentions discarded",
         "Their holder was not seen, or the collector fell behind."},
        {facts->lost_waits, ONLY(KIND_BLOCK), "Waits dropped", TOO_SLOW},
        {facts->lost_trace, 0, "Trace events dropped", TOO_SLOW},
        {facts->lost_other, ONLY(KIND_THREADCREATE), "Other records dropped",
         "Some threads or labels may be missing."},
        {facts->lost_timers, ONLY(KIND_CPU), "Threads without CPU samples",
         "The kernel refused a timer; raise `ulimit -i`, or allow timers in the seccomp filter."},
        {facts->lost_slots, ONLY(KIND_WALL) | ONLY(KIND_THREADS),
         "Threads or fibers whose waits were not followed", "There were too many at once."},
        {facts->lost_labels, ALL_KINDS, "Labels collapsed or left out",
         "There were too many distinct values."},
        {metadata_build->unauthenticated, 0, "Connections refused",
         "They lacked the session's secret."},
        {metadata_build->other_versions, ALL_KINDS, "Processes not recorded",
         "Their libsonde.so is of another release."},
        {metadata_build->rejected, ALL_KINDS, "Processes not recorded",
         "The collector ran out of descriptors; raise `ulimit -n`."},
        {facts->folded_stacks, ALL_KINDS, "Rare stacks folded into " FRAME_NAME_FOLDED,
         "Totals are unchanged; raise memory-limit to keep them all."},
    };
    if (facts->lost_cpu_ns > 0)
        warn(metadata_build, ONLY(KIND_CPU), "CPU samples dropped: %s. " TOO_SLOW,
             text_duration(facts->lost_cpu_ns).text);
    if (facts->lost_allocs > 0)
        warn(metadata_build, ONLY(KIND_HEAP) | ONLY(KIND_RESOURCE),
             "Heap samples dropped: %" PRId64 ", standing for about %s. %s", facts->lost_allocs,
             text_bytes(facts->lost_alloc_bytes).text,
             metadata_build->has_unlisted_blocks ? TOO_MANY_BLOCKS : TOO_SLOW);
    for (size_t i = 0; i < COUNT_OF(losses); i++)
        if (losses[i].count > 0)
            warn(metadata_build, losses[i].kinds, "%s: %" PRId64 ". %s", losses[i].what,
                 losses[i].count, losses[i].why);
}

static void word_notes(struct notes *notes, struct metadata_build *metadata_build)
{
    note_list copies = {0};
    struct warnings sentences = {0};
    notes_copy(notes, &notes->warnings, &copies);
    size_t warning_count = copies.count;
    notes_copy(notes, &notes->blind_spots, &copies);
    for (size_t i = 0; i < copies.count; i++)
        wording_add_note(i < warning_count ? &sentences : &metadata_build->facts->unseen,
                         &copies.items[i]);
    VEC_EACH (line, &sentences.lines)
        warn(metadata_build, ALL_KINDS, "%s", *line);
    warnings_free(&sentences);
    note_list_free(&copies);
}

static void gather(struct sources *sources, struct metadata_build *metadata_build)
{
    struct store *store = sources->store;
    struct facts *facts = metadata_build->facts;
    poller_read_memory(&sources->poller);
    store_lock(store);
    read_stats(store, metadata_build);
    store_unlock(store);
    read_cgroup(store, facts);
    facts->folded_stacks = dictionary_folded_stacks(store->dictionary);
    word_losses(metadata_build);
    wording_add_shortfalls(&facts->unsampled, store->dictionary, &metadata_build->shortfalls);
    VEC_FREE(&metadata_build->shortfalls);
    VEC_EACH (line, &facts->unsampled.lines)
        warnings_add(&metadata_build->visible, "%s", *line);
    word_notes(&store->notes, metadata_build);
    if (!proc_is_usable())
        warnings_add(&facts->unseen, "/proc is not mounted for this pid namespace, so resident "
                                     "memory and the states of threads are not known.");

    size_t for_all_kinds = facts->unseen.lines.count;
    if (facts->heap_rate != 0)
        wording_add_allocators(&facts->unseen, store->dictionary, &metadata_build->executables);
    for (size_t i = 0; i < facts->unseen.lines.count; i++)
        if (i < for_all_kinds || metadata_build->kinds & ONLY(KIND_HEAP))
            warnings_add(&metadata_build->visible, "%s", facts->unseen.lines.items[i]);
    map_free(&metadata_build->executables);
}

void query_facts(struct sources *sources, struct facts *facts)
{
    struct metadata_build metadata_build = {.facts = facts};
    sources_sync(sources);
    gather(sources, &metadata_build);
    warnings_free(&metadata_build.visible);
}

void query_annotate(struct sources *sources, struct profile *profile, const char *name)
{
    struct facts facts = {0};
    struct metadata_build metadata_build = {.facts = &facts, .kinds = ONLY(kind_find(name)->table)};
    gather(sources, &metadata_build);
    VEC_EACH (line, &metadata_build.visible.lines)
        profile_add_comment(profile, *line);
    facts_write(&facts, profile);
    warnings_free(&metadata_build.visible);
    facts_free(&facts);
}
