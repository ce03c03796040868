#include "collector/output/status.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/proc.h"
#include "base/text.h"
#include "collector/intake/drain.h"
#include "collector/output/coverage.h"
#include "collector/output/shapes.h"
#include "collector/output/visibility.h"
#include "collector/state.h"

#define ALL_KINDS (~0U)
#define ONLY(kind) (1U << (kind))
#define TOO_SLOW "The collector fell behind."
#define TOO_MANY_BLOCKS                                                                            \
    "The agent's table of live blocks could not grow: millions were never seen to be freed, or "   \
    "memory ran out."

struct gathering {
    struct facts *facts;
    unsigned kinds; /* Whose sentences go to `visible` too. */
    struct warnings visible;
    struct map executables;
    bool has_unlisted_blocks;
    struct door door; /* For its counts. */
};

static void PRINTF_LIKE(3, 4)
    warn(struct gathering *gathering, unsigned kinds, const char *format, ...)
{
    struct buffer line = {0};
    va_list args;
    va_start(args, format);
    buffer_vprintf(&line, format, args);
    va_end(args);
    warnings_add(&gathering->facts->warnings, "%s", buffer_text(&line));
    if (kinds & gathering->kinds)
        warnings_add(&gathering->visible, "%s", buffer_text(&line));
    buffer_free(&line);
}

static void read_losses(const struct collector *collector, struct facts *facts)
{
    const double *lost = collector->ledger.lost;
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
    facts->lost_frees = collector->ledger.frees_lost;
    FEED_EACH (feed, collector)
        facts->lost_frees += feed->gauges.frees_held;
}

static void read_cpu(const struct collector *collector, struct facts *facts)
{
    const struct ledger *ledger = &collector->ledger;
    double actual_ns = ledger->cpu_ended_ns + ledger->cpu_outside_ns;
    FEED_EACH (feed, collector)
        actual_ns += (double)feed->cpu_ns;
    facts->cpu_actual_ns = whole_number(actual_ns);
    facts->cpu_outside_ns = whole_number(ledger->cpu_outside_ns);
    facts->cpu_sampled_ns = whole_number(ledger->cpu_sampled_ns);
    facts->cpu_truncated_ns = whole_number(ledger->cpu_truncated_ns);
    if (ledger->cpu_sampled_ns > 0)
        facts->cpu_hz_reached =
            whole_number(round(ledger->cpu_stacks * 1e9 / ledger->cpu_sampled_ns));
    if (collector->session.cpu_hz != 0 && ledger->rates.cpu_period_ns == 0)
        facts->cpu_hz = (int64_t)collector->session.cpu_hz;
    else if (ledger->rates.cpu_period_ns != 0)
        facts->cpu_hz = llround(1e9 / (double)ledger->rates.cpu_period_ns);
}

static void read_ledger(struct collector *collector, struct gathering *gathering)
{
    struct facts *facts = gathering->facts;
    const struct ledger *ledger = &collector->ledger;
    const struct first_process *first = &collector->first;
    facts->command = first->command ? xstrdup(first->command) : NULL;
    facts->pid = first->pid;
    if (first->is_gone || first->has_left)
        facts->ending = first->ending != FACTS_RUNNING ? first->ending : FACTS_ENDED;
    facts->ending_code = first->ending_code;
    facts->processes = ledger->processes;
    FEED_EACH (feed, collector)
        facts->live_processes++;
    facts->duration_ns = collector_end_ns(collector) - collector->start_ns;
    facts->heap_rate = ledger->rates.heap_rate;
    facts->mutex_fraction = ledger->rates.mutex_fraction;
    facts->block_rate_ns = ledger->rates.block_rate_ns;
    facts->resident_bytes = ledger->resident_bytes;
    facts->resident_anonymous_bytes = ledger->resident_anonymous_bytes;
    facts->resident_heap_bytes = ledger->resident_heap_bytes;
    facts->resident_peak_bytes = ledger->resident_peak_bytes;
    facts->heap_peak_bytes = whole_number(collector->heap.peak);
    read_cpu(collector, facts);
    read_losses(collector, facts);
    map_copy(&gathering->executables, &ledger->executables);

    if (first->is_gone && !first->has_greeted && !first->is_explained)
        warnings_add(
            &facts->unseen,
            "The program never reached the collector, so it has no samples. Its "
            "interpreter may be static or setuid, it may have ended while loading, or a "
            "seccomp filter or a low `ulimit -n`, `-v` or `-f` kept the agent from starting.");
    gathering->door = collector->door;
}

static void read_cgroup(const struct saver *saver, struct facts *facts)
{
    facts->cgroup_limit_bytes = cgroup_limit(&saver->cgroup);
    facts->cgroup_oom_kills = cgroup_oom_kills(&saver->cgroup) - saver->oom_kills_before;
    if (facts->cgroup_limit_bytes > 0)
        facts->cgroup_used_bytes =
            cgroup_charged(&saver->cgroup) - cgroup_file_cache(&saver->cgroup);
}

static void word_losses(struct gathering *gathering)
{
    const struct facts *facts = gathering->facts;
    const struct {
        int64_t count;
        unsigned kinds;
        const char *what, *why;
    } losses[] = {
        {facts->lost_frees, ONLY(TALLY_HEAP), "Frees that did not reach the collector",
         "The live heap reads too high."},
        {facts->lost_contentions, ONLY(TALLY_MUTEX), "Lock contentions discarded",
         "Their holder was not seen, or the collector fell behind."},
        {facts->lost_waits, ONLY(TALLY_BLOCK), "Waits dropped", TOO_SLOW},
        {facts->lost_trace, 0, "Trace events dropped", TOO_SLOW},
        {facts->lost_other, ONLY(TALLY_THREADCREATE), "Other records dropped",
         "Some threads or labels may be missing."},
        {facts->lost_timers, ONLY(TALLY_CPU), "Threads without CPU samples",
         "The kernel refused a timer; raise `ulimit -i`, or allow timers in the seccomp filter."},
        {facts->lost_slots, ONLY(TALLY_WALL) | ONLY(TALLY_KIND_COUNT),
         "Threads or fibers whose waits were not followed", "There were too many at once."},
        {facts->lost_labels, ALL_KINDS, "Labels collapsed or left out",
         "There were too many distinct values."},
        {gathering->door.strangers, 0, "Connections refused", "They lacked the session's secret."},
        {gathering->door.other_versions, ALL_KINDS, "Processes not recorded",
         "Their libsonde.so is of another release."},
        {gathering->door.unserved, ALL_KINDS, "Processes not recorded",
         "The collector ran out of descriptors; raise `ulimit -n`."},
        {facts->folded_stacks, ALL_KINDS, "Rare stacks folded into " FRAME_NAME_FOLDED,
         "Totals are unchanged; raise memory-limit to keep them all."},
    };
    if (facts->lost_cpu_ns > 0)
        warn(gathering, ONLY(TALLY_CPU), "CPU samples dropped: %s. " TOO_SLOW,
             text_duration(facts->lost_cpu_ns).text);
    if (facts->lost_allocs > 0)
        warn(gathering, ONLY(TALLY_HEAP) | ONLY(TALLY_RESOURCES),
             "Heap samples dropped: %" PRId64 ", standing for about %s. %s", facts->lost_allocs,
             text_bytes(facts->lost_alloc_bytes).text,
             gathering->has_unlisted_blocks ? TOO_MANY_BLOCKS : TOO_SLOW);
    for (size_t i = 0; i < COUNT_OF(losses); i++)
        if (losses[i].count > 0)
            warn(gathering, losses[i].kinds, "%s: %" PRId64 ". %s", losses[i].what, losses[i].count,
                 losses[i].why);
}

static void gather(struct collector *collector, struct gathering *gathering)
{
    struct facts *facts = gathering->facts;
    collector_lock(collector);
    if (gathering->kinds & ONLY(TALLY_CPU))
        coverage_report(collector, &facts->unsampled);
    drain_look_around(collector);
    read_ledger(collector, gathering);
    gathering->has_unlisted_blocks = collector->ledger.lost[WIRE_LOST_UNLISTED] > 0;
    collector_unlock(collector);
    read_cgroup(&collector->saver, facts);
    facts->folded_stacks = catalog_folded_stacks(collector->catalog);
    word_losses(gathering);
    VEC_EACH (line, &facts->unsampled.lines)
        warnings_add(&gathering->visible, "%s", *line);

    pthread_mutex_lock(&collector->notes_lock);
    VEC_EACH (line, &collector->ledger.warnings.lines)
        warn(gathering, ALL_KINDS, "%s", *line);
    VEC_EACH (line, &collector->ledger.unseen.lines)
        warnings_add(&facts->unseen, "%s", *line);
    pthread_mutex_unlock(&collector->notes_lock);
    if (!proc_is_usable())
        warnings_add(&facts->unseen, "/proc is not mounted for this pid namespace, so resident "
                                     "memory and the states of threads are not known.");

    size_t for_all_kinds = facts->unseen.lines.count;
    if (facts->heap_rate != 0)
        visibility_explain_allocators(collector->catalog, &gathering->executables, &facts->unseen);
    for (size_t i = 0; i < facts->unseen.lines.count; i++)
        if (i < for_all_kinds || gathering->kinds & ONLY(TALLY_HEAP))
            warnings_add(&gathering->visible, "%s", facts->unseen.lines.items[i]);
    map_free(&gathering->executables);
}

void collector_facts(struct collector *collector, struct facts *facts)
{
    struct gathering gathering = {.facts = facts};
    gather(collector, &gathering);
    warnings_free(&gathering.visible);
}

void status_annotate(struct collector *collector, struct profile *profile, const char *name)
{
    struct facts facts = {0};
    struct gathering gathering = {.facts = &facts, .kinds = ONLY(shape_find(name)->kind)};
    gather(collector, &gathering);
    VEC_EACH (line, &gathering.visible.lines)
        profile_add_comment(profile, *line);
    facts_write(&facts, profile);
    warnings_free(&gathering.visible);
    facts_free(&facts);
}
