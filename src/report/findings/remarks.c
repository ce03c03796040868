/* What the metadata says: trouble in the program, and limits of the recording. */
#include "report/findings/findings_builder.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "report/findings/crashes.h"

#define MEBIBYTE INT64_C(1048576)

static void remark_on_each(struct findings_builder *builder, const struct warnings *sentences,
                           enum finding_level level, const char *id, const char *title)
{
    VEC_EACH (sentence, &sentences->lines)
        findings_add_remark(builder, level, id, title, "%s", *sentence);
}

/* In a small cgroup, the last save that fits is made well before 90%. */
static bool is_near_limit(const struct metadata *metadata)
{
    int64_t limit = metadata->cgroup_limit_bytes;
    int64_t used = metadata->cgroup_used_bytes;
    return limit > 0 &&
           (used >= limit / 10 * 9 || (used >= limit / 4 * 3 && used >= limit - 16 * MEBIBYTE));
}

void findings_add_alerts(struct findings_builder *builder)
{
    const struct metadata *metadata = &builder->metadata;
    findings_add_crashes(builder);
    remark_on_each(builder, &metadata->deadlock, FINDING_ALERT, "deadlock", "Deadlock");
    remark_on_each(builder, &metadata->stall, FINDING_ALERT, "stall", "Stall");
    if (metadata->cgroup_oom_kills > 0)
        findings_add_remark(builder, FINDING_ALERT, "oom", "Out of memory",
                            "the kernel killed %" PRId64
                            " of this cgroup's processes for lack of memory",
                            metadata->cgroup_oom_kills);
    else if (is_near_limit(metadata))
        findings_add_remark(builder, FINDING_ALERT, "memory-limit", "Memory",
                            "the cgroup uses %s of its limit of %s; at the limit the kernel kills",
                            text_bytes(metadata->cgroup_used_bytes).text,
                            text_bytes(metadata->cgroup_limit_bytes).text);
    remark_on_each(builder, &metadata->unseen, FINDING_ALERT, "unseen", "Not seen");
}

static void note_unsampled_cpu(struct findings_builder *builder)
{
    const struct metadata *metadata = &builder->metadata;
    remark_on_each(builder, &metadata->unsampled, FINDING_NOTE, "unsampled", "Unsampled");
    if (metadata->processes <= 0 || metadata->cpu_hz <= 0 || metadata->cpu_actual_ns <= 0 ||
        metadata->cpu_sampled_ns < 0)
        return;
    int64_t missing = metadata->cpu_actual_ns - metadata->cpu_sampled_ns;
    double period = (double)NS_PER_S / (double)metadata->cpu_hz;
    double chance = 3 * sqrt((double)metadata->cpu_actual_ns * period) + period;
    if (missing < metadata->cpu_actual_ns / 10 || (double)missing < chance)
        return;
    if (metadata->cpu_outside_ns >= missing / 2)
        findings_add_remark(
            builder, FINDING_NOTE, "unsampled", "Unsampled",
            "%s of CPU time is in no sample; %s went to loading programs, or to programs "
            "without the agent",
            text_duration(missing).text, text_duration(metadata->cpu_outside_ns).text);
    else if (metadata->unsampled.lines.count == 0)
        findings_add_remark(builder, FINDING_NOTE, "unsampled", "Unsampled",
                            "%s of CPU time is in no sample", text_duration(missing).text);
}

static bool is_unseen(const struct findings_builder *builder, const char *words)
{
    VEC_EACH (sentence, &builder->metadata.unseen.lines)
        if (strstr(*sentence, words) != NULL)
            return true;
    return false;
}

bool findings_miss_heap(const struct findings_builder *builder)
{
    return is_unseen(builder, "heap profiles miss");
}

bool findings_lack_agent(const struct findings_builder *builder)
{
    return is_unseen(builder, "holders of contended locks");
}

static bool is_named_like_malloc(const char *function)
{
    static const char plain[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_:";
    return function[strspn(function, plain)] == '\0' &&
           (strcasestr(function, "malloc") != NULL || strcasestr(function, "calloc") != NULL ||
            strcasestr(function, "realloc") != NULL);
}

/* Functions of such names that take most allocations are the program's own wrappers. */
static void note_wrappers(struct findings_builder *builder)
{
    const struct finding *allocs = findings_find(builder->findings, "allocs");
    if (builder->metadata.heap_rate <= 0 || allocs == NULL)
        return;
    struct buffer pattern = {0};
    int64_t wrapped = 0;
    for (size_t i = 0; i < allocs->rows.count; i++) {
        struct finding_row row = allocs->rows.items[i];
        if (is_named_like_malloc(row.function)) {
            buffer_printf(&pattern, "%s%s", pattern.size > 0 ? "|" : "", row.function);
            wrapped = view_add(wrapped, row.value);
        }
    }
    if (wrapped > allocs->rows.total / 2)
        findings_add_remark(builder, FINDING_NOTE, "wrappers", "Wrappers",
                            "to charge memory to their callers, record with `--drop-frames '%s'`",
                            buffer_text(&pattern));
    buffer_free(&pattern);
}

static void note_switched_off(struct findings_builder *builder)
{
    const struct metadata *metadata = &builder->metadata;
    bool is_explained = findings_lack_agent(builder);
    const struct {
        const char *setting;
        int64_t value;
    } rates[] = {{"cpu-hz", metadata->cpu_hz},
                 {"heap-rate", is_explained || metadata->heap_rate},
                 {"mutex-fraction", is_explained || metadata->mutex_fraction},
                 {"block-rate", metadata->block_rate_ns}};
    struct buffer settings = {0};
    for (size_t i = 0; i < COUNT_OF(rates) && metadata->processes > 0; i++)
        if (rates[i].value == 0)
            buffer_printf(&settings, "%s%s=0", settings.size > 0 ? ", " : "", rates[i].setting);
    if (settings.size > 0)
        findings_add_remark(builder, FINDING_NOTE, "off", "Switched off", "%s",
                            buffer_text(&settings));
    buffer_free(&settings);
}

void findings_add_notes(struct findings_builder *builder)
{
    note_switched_off(builder);
    remark_on_each(builder, &builder->metadata.warnings, FINDING_NOTE, "dropped", "Incomplete");
    note_unsampled_cpu(builder);
    remark_on_each(builder, &builder->allocator_notes, FINDING_NOTE, "allocator", "Allocator");
    findings_note_symbols(builder);
    note_wrappers(builder);
}
