/* What the facts say: trouble in the program, and limits of the recording. */
#include "report/findings/draft.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"

#define MEBIBYTE INT64_C(1048576)

/* A gap between resident memory and the heap is worth naming beyond these. */
#define SMALLEST_GAP (32 * MEBIBYTE)
#define GAP_PER_PROCESS (8 * MEBIBYTE)

static void remark_on_each(struct draft *draft, const struct warnings *sentences,
                           enum finding_level level, const char *id, const char *title)
{
    VEC_EACH (sentence, &sentences->lines)
        draft_remark(draft, level, id, title, "%s", *sentence);
}

void draft_alerts(struct draft *draft)
{
    const struct facts *facts = &draft->facts;
    remark_on_each(draft, &facts->deadlock, FINDING_ALERT, "deadlock", "Deadlock");
    if (facts->cgroup_oom_kills > 0)
        draft_remark(draft, FINDING_ALERT, "oom", "Out of memory",
                     "the kernel killed %" PRId64 " of this cgroup's processes for lack of memory",
                     facts->cgroup_oom_kills);
    else if (facts->cgroup_limit_bytes > 0 &&
             facts->cgroup_used_bytes >= facts->cgroup_limit_bytes / 10 * 9)
        draft_remark(draft, FINDING_ALERT, "memory-limit", "Memory",
                     "the cgroup uses %s of its limit of %s; at the limit the kernel kills",
                     text_bytes(facts->cgroup_used_bytes).text,
                     text_bytes(facts->cgroup_limit_bytes).text);
    remark_on_each(draft, &facts->unseen, FINDING_ALERT, "unseen", "Not seen");
}

static void note_unsampled_cpu(struct draft *draft)
{
    const struct facts *facts = &draft->facts;
    if (facts->cpu_hz <= 0 || facts->cpu_actual_ns <= 0 || facts->cpu_sampled_ns < 0)
        return;
    int64_t missing = facts->cpu_actual_ns - facts->cpu_sampled_ns;
    double period = (double)NS_PER_S / (double)facts->cpu_hz;
    double chance = 3 * sqrt((double)facts->cpu_actual_ns * period) + period;
    if (missing < facts->cpu_actual_ns / 10 || (double)missing < chance)
        return;
    if (facts->cpu_outside_ns >= missing / 2)
        draft_remark(draft, FINDING_NOTE, "unsampled", "Unsampled",
                     "%s of CPU time is in no sample; %s went to loading programs, or to programs "
                     "without the agent",
                     text_duration(missing).text, text_duration(facts->cpu_outside_ns).text);
    else
        draft_remark(draft, FINDING_NOTE, "unsampled", "Unsampled",
                     "%s of CPU time is in no sample. The usual causes are short bursts between "
                     "the kernel's ticks, very short processes, and threads that block SIGURG "
                     "without libc",
                     text_duration(missing).text);
}

static void note_memory_gap(struct draft *draft)
{
    const struct facts *facts = &draft->facts;
    if (facts->heap_rate <= 0 || facts->resident_bytes <= 0 || facts->resident_heap_bytes < 0 ||
        facts->resident_anonymous_bytes < 0)
        return;
    int64_t gap = facts->resident_bytes - facts->resident_heap_bytes;
    if (gap < SMALLEST_GAP || gap / GAP_PER_PROCESS < facts->live_processes ||
        gap < facts->resident_bytes / 3)
        return;
    bool is_mostly_files = facts->resident_bytes - facts->resident_anonymous_bytes > gap / 2;
    draft_remark(draft, FINDING_NOTE, "memory-gap", "Memory gap",
                 "%s of the %s resident is not live heap: %s", text_bytes(gap).text,
                 text_bytes(facts->resident_bytes).text,
                 is_mostly_files ? "most of it is code, and files or shared memory from mmap"
                                 : "look for direct mmap, thread stacks, or fragmentation and "
                                   "freed memory that the allocator keeps");
}

/* A function that takes most allocations from many callers is the program's own malloc. */
static void note_wrapper(struct draft *draft)
{
    const struct finding *allocs = findings_find(draft->findings, "allocs");
    if (draft->facts.heap_rate <= 0 || allocs == NULL || allocs->rows.count == 0)
        return;
    struct finding_row top = allocs->rows.items[0];
    if (top.value > allocs->rows.total / 2 && strcasestr(top.function, "malloc") != NULL &&
        top.function[strcspn(top.function, "'<(")] == '\0')
        draft_remark(draft, FINDING_NOTE, "wrapper", "Wrapper",
                     "%s looks like the program's own allocator; to charge its callers, record "
                     "with --drop-frames '%s'",
                     top.function, top.function);
}

void draft_notes(struct draft *draft)
{
    remark_on_each(draft, &draft->facts.warnings, FINDING_NOTE, "dropped", "Incomplete");
    note_unsampled_cpu(draft);
    note_memory_gap(draft);
    VEC_EACH (line, &draft->facts.unsymbolized.lines) {
        const char *tab = strchr(*line, '\t');
        draft_remark(draft, FINDING_NOTE, "symbols", "Symbols", "%s", tab ? tab + 1 : *line);
    }
    note_wrapper(draft);
}
