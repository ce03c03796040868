#include "collector/output/coverage.h"

#include <dirent.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/proc.h"
#include "base/text.h"
#include "collector/state.h"

#define READING_INTERVAL_NS (100 * NS_PER_MS)
/* The most that a process uses between its greeting and its first timer, and after its last. */
#define START_AND_END_NS NS_PER_MS

enum { MOST_NAMED = 5, MOST_THREADS_CHECKED = 64 };
enum { REFUSALS = WIRE_SIGNAL_REFUSED | WIRE_CALLS_DISPATCHED | WIRE_STORAGE_UNDER_KEY };

enum cause { WAS_BLOCKED, WAS_OFF, HAD_NO_TIMER, WAS_REFUSED, WAS_DROPPED, WAS_DAMAGED };

static const char *const cause_texts[] = {
    [WAS_BLOCKED] = "A thread had SIGURG, the sampling signal, blocked and pending.",
    [WAS_OFF] = "Sampling was switched off for part of the time.",
    [HAD_NO_TIMER] = "The kernel refused a thread its timer.",
    [WAS_REFUSED] = "A sandbox or a thread's state ruled out the sampling signal's handler.",
    [WAS_DROPPED] = "Samples were dropped because the collector fell behind.",
    [WAS_DAMAGED] = "The memory that it shares with Sonde was overwritten.",
};

/* Of one process, or a sum. */
struct usage {
    double used_ns, sampled_ns;
    int64_t period_ns; /* The longest in force, or 0 if sampling was never on. */
    int64_t processes;
    pid_t pid;       /* Of the first. */
    unsigned causes; /* A bit for each that was observed. */
    int64_t next_check_ns;
};

struct name_usage {
    uint32_t name;
    struct usage all;
    struct usage short_alone; /* The processes that fall short by themselves. */
};

struct names {
    VEC(struct name_usage) all;
    struct map index;
};

struct coverage {
    struct collector *collector;
    struct map live; /* From a struct process to its struct usage. */
    struct names ended;
    int64_t next_reading_ns;
};

static double missing_ns(const struct usage *usage)
{
    return usage->used_ns - usage->sampled_ns;
}

/* Timers are steadier than a Poisson process, so three of its deviations are ample. */
static bool falls_short(const struct usage *usage)
{
    double period_ns = (double)usage->period_ns;
    double unexpected_ns = missing_ns(usage) - (double)usage->processes * START_AND_END_NS;
    return period_ns > 0 && unexpected_ns >= usage->used_ns / 5 &&
           unexpected_ns > 3 * sqrt(usage->used_ns * period_ns) + period_ns + 10 * NS_PER_MS;
}

static void add_usage(struct usage *sum, const struct usage *usage)
{
    sum->used_ns += usage->used_ns;
    sum->sampled_ns += usage->sampled_ns;
    sum->period_ns = usage->period_ns > sum->period_ns ? usage->period_ns : sum->period_ns;
    sum->pid = sum->processes++ == 0 ? usage->pid : sum->pid;
    sum->causes |= usage->causes;
}

static void add_process(struct names *names, uint32_t name, const struct usage *usage)
{
    if (usage->period_ns == 0)
        return;
    struct map_entry *entry = map_insert(&names->index, name);
    if (entry->value == 0) {
        VEC_PUSH(&names->all, {.name = name});
        entry->value = names->all.count;
    }
    struct name_usage *named = &names->all.items[entry->value - 1];
    add_usage(&named->all, usage);
    if (falls_short(usage))
        add_usage(&named->short_alone, usage);
}

static void names_free(struct names *names)
{
    VEC_FREE(&names->all);
    map_free(&names->index);
}

static bool has_sampling_signal(const char *status, const char *field)
{
    const char *line = strstr(status, field);
    return line != NULL && strtoull(line + strlen(field), NULL, 16) >> (SIGURG - 1) & 1;
}

static bool holds_signal_back(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *tasks = proc_is_usable() ? opendir(path) : NULL;
    if (tasks == NULL)
        return false;
    struct buffer status = {0};
    bool is_held = false;
    const struct dirent *task;
    for (int i = 0; i < MOST_THREADS_CHECKED && !is_held && (task = readdir(tasks)) != NULL; i++) {
        pid_t tid = (pid_t)strtol(task->d_name, NULL, 10);
        status.size = 0;
        is_held = tid > 0 && proc_read_file(tid, "status", &status) &&
                  has_sampling_signal(buffer_text(&status), "\nSigPnd:") &&
                  has_sampling_signal(buffer_text(&status), "\nSigBlk:");
    }
    buffer_free(&status);
    closedir(tasks);
    return is_held;
}

static void note_gauges(struct usage *usage, const struct feed *feed)
{
    const struct feed_gauges *gauges = &feed->gauges;
    if (gauges->rates.cpu_period_ns > usage->period_ns)
        usage->period_ns = gauges->rates.cpu_period_ns;
    usage->causes |= (gauges->rates.cpu_period_ns == 0) << WAS_OFF |
                     (gauges->lost[WIRE_LOST_TIMERS] > 0) << HAD_NO_TIMER |
                     ((gauges->flags & REFUSALS) != 0) << WAS_REFUSED |
                     (gauges->lost[WIRE_LOST_CPU_NS] > 0) << WAS_DROPPED |
                     feed->is_damaged << WAS_DAMAGED;
}

static struct usage *usage_of(const struct coverage *coverage, const struct process *process)
{
    const struct map_entry *entry = map_find(&coverage->live, (uintptr_t)process);
    return entry != NULL ? entry->pointer : NULL;
}

/* The clock of a process that is killed is gone before its end is noticed, so it is read as it
 * runs. After an exec it is another program's. */
static void read_clocks(struct coverage *coverage)
{
    struct collector *collector = coverage->collector;
    FEED_EACH (feed, collector) {
        struct usage *usage = usage_of(coverage, &feed->process);
        clockid_t clock;
        if (usage == NULL || clock_getcpuclockid(feed->process.pid, &clock) != 0)
            continue;
        int64_t used_ns = clock_ns(clock) - feed->start_cpu_ns;
        if (feed->process.ending == PROCESS_RUNNING &&
            !(feed->process.segment.header->flags & WIRE_EXECUTING))
            usage->used_ns = fmax(usage->used_ns, (double)used_ns);
        note_gauges(usage, feed);
    }
}

/* Samples that were queued after the drain may make a busy process seem short for a moment. That
 * costs only a look for a cause. */
static void on_drained(void *state, int64_t until_ns)
{
    struct coverage *coverage = state;
    if (until_ns < coverage->next_reading_ns)
        return;
    coverage->next_reading_ns =
        until_ns + READING_INTERVAL_NS + (int64_t)coverage->live.count * NS_PER_MS;
    read_clocks(coverage);
    MAP_EACH (entry, &coverage->live) {
        struct usage *usage = entry->pointer;
        if (!falls_short(usage) || usage->causes != 0 || until_ns < usage->next_check_ns)
            continue;
        usage->causes |= holds_signal_back(usage->pid) << WAS_BLOCKED;
        usage->next_check_ns = until_ns + 10 * READING_INTERVAL_NS;
    }
}

static void on_process_started(void *state, struct process *process)
{
    struct usage *usage = xmalloc(sizeof *usage);
    *usage = (struct usage){.pid = process->pid};
    note_gauges(usage, feed_of(process));
    map_insert(&((struct coverage *)state)->live, (uintptr_t)process)->pointer = usage;
}

static void on_record(void *state, struct process *process, const struct wire_record *record)
{
    struct usage *usage = record->type == WIRE_CPU ? usage_of(state, process) : NULL;
    const struct wire_cpu *sample = (const void *)record->body;
    if (usage != NULL)
        usage->sampled_ns += (double)sample->period_ns * (double)sample->periods;
}

static void on_process_ended(void *state, struct process *process)
{
    struct coverage *coverage = state;
    const struct feed *feed = feed_of(process);
    struct usage *usage = usage_of(coverage, process);
    if (usage == NULL)
        return;
    note_gauges(usage, feed);
    usage->used_ns = feed->final_cpu_ns != 0 ? (double)feed->final_cpu_ns
                                             : fmax(usage->used_ns, (double)feed->cpu_ns);
    add_process(&coverage->ended, process->name, usage);
    map_remove(&coverage->live, (uintptr_t)process);
    free(usage);
}

/* The processes that fall short alone, unless the others of their name do so too. */
static const struct usage *shortfall_of(const struct name_usage *named)
{
    struct usage others = named->all;
    others.processes -= named->short_alone.processes;
    others.used_ns -= named->short_alone.used_ns;
    others.sampled_ns -= named->short_alone.sampled_ns;
    bool is_alone = named->short_alone.processes > 0 && !falls_short(&others);
    return !is_alone && falls_short(&named->all) ? &named->all : &named->short_alone;
}

static int by_missing_time(const void *left, const void *right)
{
    return COMPARE(missing_ns(shortfall_of(right)), missing_ns(shortfall_of(left)));
}

static void word(const char *name, const struct usage *usage, struct warnings *sentences)
{
    struct buffer text = {0};
    if (usage->processes == 1)
        buffer_printf(&text, "%s (pid %d)", name, usage->pid);
    else
        buffer_printf(&text, "%" PRId64 " processes named %s", usage->processes, name);
    buffer_printf(&text, " used %s of CPU time, of which %s is in samples.",
                  text_duration((int64_t)usage->used_ns).text,
                  usage->sampled_ns > 0 ? text_duration((int64_t)usage->sampled_ns).text : "none");
    for (size_t cause = 0; cause < COUNT_OF(cause_texts); cause++)
        if (usage->causes >> cause & 1)
            buffer_printf(&text, " %s", cause_texts[cause]);
    warnings_add(sentences, "%s", buffer_text(&text));
    buffer_free(&text);
}

void coverage_report(struct collector *collector, struct warnings *sentences)
{
    struct coverage *coverage = collector_part_state(collector, &coverage_part);
    read_clocks(coverage); /* First, so that every sample of that time is then drained. */
    coverage->next_reading_ns = INT64_MAX;
    collector_drain(collector);
    coverage->next_reading_ns = 0;

    struct names names = {0};
    VEC_APPEND(&names.all, coverage->ended.all.items, coverage->ended.all.count);
    map_copy(&names.index, &coverage->ended.index);
    FEED_EACH (feed, collector)
        if (usage_of(coverage, &feed->process) != NULL)
            add_process(&names, feed->process.name, usage_of(coverage, &feed->process));
    VEC_SORT(&names.all, by_missing_time);
    size_t count = 0;
    VEC_EACH (named, &names.all)
        if (shortfall_of(named)->processes > 0 && count++ < MOST_NAMED)
            word(catalog_text(collector->catalog, named->name), shortfall_of(named), sentences);
    if (count > MOST_NAMED)
        warnings_add(sentences, "Other names whose processes also fall short: %zu.",
                     count - MOST_NAMED);
    names_free(&names);
}

static void *create(struct collector *collector)
{
    struct coverage *coverage = xcalloc(1, sizeof *coverage);
    coverage->collector = collector;
    return coverage;
}

static void destroy(void *state)
{
    struct coverage *coverage = state;
    MAP_EACH (entry, &coverage->live)
        free(entry->pointer);
    map_free(&coverage->live);
    names_free(&coverage->ended);
    free(coverage);
}

const struct collector_part coverage_part = {
    .create = create,
    .destroy = destroy,
    .process_started = on_process_started,
    .record = on_record,
    .process_ended = on_process_ended,
    .drained = on_drained,
};
