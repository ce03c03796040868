#include "report/findings/findings.h"
#include "report/findings/leaks.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "profile/sample_type.h"
#include "report/findings/findings_builder.h"
#include "tables/kinds.h"

enum { LONGEST_COMMAND = 48, MAX_STEPS = 3 };

const struct finding *findings_find(const struct findings *findings, const char *id)
{
    VEC_EACH (finding, &findings->all)
        if (strcmp(finding->id, id) == 0)
            return finding;
    return NULL;
}

static void put_ending(struct buffer *out, const struct metadata *metadata)
{
    const char *signal_name = NULL;
    switch (metadata->ending) {
    case METADATA_DETACHED:
        buffer_puts(out, ", left running");
        break;
    case METADATA_RUNNING:
        buffer_puts(out, " so far");
        break;
    case METADATA_EXITED:
        buffer_printf(out, ", exit status %" PRId64, metadata->ending_code);
        break;
    case METADATA_SIGNALED:
        if (metadata->ending_code > 0 && metadata->ending_code < NSIG)
            signal_name = sigabbrev_np((int)metadata->ending_code);
        buffer_printf(out, ", killed by signal %" PRId64, metadata->ending_code);
        if (signal_name != NULL)
            buffer_printf(out, " (SIG%s)", signal_name);
        break;
    case METADATA_VANISHED:
        buffer_puts(out, ", ended without calling exit");
        break;
    default:
        break;
    }
}

static void put_command(struct buffer *out, const char *command)
{
    size_t length = strlen(command);
    if (length <= LONGEST_COMMAND) {
        buffer_puts(out, command);
        return;
    }
    /* The program's folder says least. */
    const char *slash = memrchr(command, '/', strcspn(command, " '"));
    command = slash != NULL ? slash + 1 : command;
    length = strnlen(command, LONGEST_COMMAND);
    const char *space = command[length] != '\0' ? memrchr(command, ' ', length) : NULL;
    length = space != NULL ? (size_t)(space + 1 - command) : length;
    while (length > 0 && ((unsigned char)command[length] & 0xC0) == 0x80)
        length--;
    buffer_put(out, command, length);
    buffer_puts(out, command[length] != '\0' ? "…" : "");
}

/* What follows "Range: " in a profile of a range; or NULL. */
static const char *range_of(const struct profile *profile)
{
    VEC_EACH (comment, &profile->comments)
        if (text_starts_with(profile_text(profile, *comment), "Range: "))
            return profile_text(profile, *comment) + strlen("Range: ");
    return NULL;
}

static void write_headline(struct findings_builder *builder, const struct profile *profile)
{
    const struct metadata *metadata = &builder->metadata;
    struct buffer text = {0};
    if (builder->recording_count > 1) {
        buffer_printf(&text, "%zu recordings, merged", builder->recording_count);
    } else if (metadata->command != NULL && range_of(profile) != NULL &&
               (builder->options->is_range || metadata->cpu_actual_ns == 0)) {
        put_command(&text, metadata->command);
        buffer_printf(&text, ": %s", range_of(profile));
    } else if (metadata->command != NULL) {
        put_command(&text, metadata->command);
        buffer_printf(&text, ": %s", text_duration(metadata->duration_ns).text);
        put_ending(&text, metadata);
        if (metadata->processes > 1)
            buffer_printf(&text, ", %" PRId64 " processes", metadata->processes);
        if (metadata->ending != METADATA_RUNNING && metadata->live_processes > 0)
            buffer_printf(&text, ", %" PRId64 " still running", metadata->live_processes);
    } else {
        bool has_program = profile->mappings.count > 0 && profile->mappings.items[0].file != 0;
        put_command(&text, has_program ? profile_text(profile, profile->mappings.items[0].file)
                                       : builder->options->source);
        if (profile->duration_ns > 0)
            buffer_printf(&text, ": %s", text_duration(profile->duration_ns).text);
    }
    builder->findings->headline = finding_text(builder, "%s", buffer_text(&text));
    buffer_free(&text);
}

static void suggest(struct findings_builder *builder, const char *command, const char *profile,
                    const char *purpose)
{
    struct finding_step step = {
        .command =
            finding_text(builder, "sonde %s %s%s%s%s", command, profile ? "--profile " : "",
                         profile ? profile : "", profile ? " " : "", builder->options->source),
        .purpose = purpose,
    };
    if (builder->findings->next.count < MAX_STEPS)
        VEC_PUSH(&builder->findings->next, step);
}

static int64_t total_of(const struct findings *findings, const char *id)
{
    const struct finding *finding = findings_find(findings, id);
    return finding != NULL ? finding->rows.total : 0;
}

static void suggest_steps(struct findings_builder *builder, bool is_recording)
{
    const struct findings *findings = builder->findings;
    int64_t cpu = total_of(findings, "cpu");
    bool lacks_memory = findings_lack_memory(builder);
    bool has_threads = is_recording && builder->metadata.range_to_ns == 0;
    if (builder->metadata.crashed_processes > 0 && has_threads)
        suggest(builder, "threads", NULL, "the whole stack, and the other threads'");
    else if ((findings_find(findings, "deadlock") || findings_find(findings, "stall")) &&
             has_threads)
        suggest(builder, "threads", NULL, "each thread's stack, and who holds what");
    if (findings_find(findings, "memory"))
        suggest(builder, "memory", NULL, "each part of resident memory, with its stacks");
    if (findings_find(findings, "lost") != NULL)
        suggest(builder, "leaks", NULL, "the stacks of what is lost, and who keeps the rest");
    if (lacks_memory && findings_find(findings, "peak"))
        suggest(builder, "top -cum", findings_find(findings, "peak")->profile,
                "what was live when the heap was largest");
    if (total_of(findings, "locks") > cpu / 4)
        suggest(builder, "top -cum", findings_find(findings, "locks")->profile,
                "the code behind the waiting");
    if (builder->options->has_trace)
        suggest(builder, "trace threads", NULL, "where each thread's time went");
    if (cpu > 0 || !is_recording)
        suggest(builder, "top -cum", NULL, "every function, with what it calls");
    else if (total_of(findings, "allocs") > 0)
        suggest(builder, "top -cum", "allocs", "every function that allocates");
    if (findings->next.count == MAX_STEPS)
        builder->findings->next.count--;
    suggest(builder, "web", NULL, "flame graphs and more, in a browser");
}

/* A merged profile has the metadata of each recording, and no one's totals describe the sum. */
static void read_metadata(struct findings_builder *builder, const struct profile *profile)
{
    static const char one_for_each[] = "#sonde:duration_ns=";
    struct metadata *metadata = &builder->metadata;
    metadata_read(metadata, profile);
    size_t count = 0;
    VEC_EACH (comment, &profile->comments)
        count += strncmp(profile_text(profile, *comment), one_for_each, strlen(one_for_each)) == 0;
    builder->recording_count = count > builder->recording_count ? count : builder->recording_count;
    if (builder->recording_count > 1) {
        metadata->cpu_actual_ns = metadata->resident_bytes = metadata->resident_peak_bytes = 0;
        metadata->cgroup_limit_bytes = 0;
    }
}

static void finish(struct findings_builder *builder, const struct profile *first, bool is_recording)
{
    findings_add_notes(builder);
    write_headline(builder, first);
    suggest_steps(builder, is_recording);
    metadata_free(&builder->metadata);
    warnings_free(&builder->allocator_notes);
}

bool findings_of_recording(struct findings *findings, findings_loader *load, void *context,
                           const struct findings_options *options)
{
    struct findings_builder builder = {.findings = findings, .options = options};
    struct profile *loaded[KIND_COUNT] = {0};
    struct named_profile input[KIND_COUNT] = {0};
    const struct profile *first = NULL;
    KIND_EACH (kind) {
        if (!(kind->flags & KIND_IS_IN_FINDINGS))
            continue;
        struct profile *profile = loaded[kind->id] = load(context, kind->name);
        input[kind->id] = (struct named_profile){kind->name, profile};
        if (profile != NULL)
            read_metadata(&builder, profile);
        first = first != NULL ? first : profile;
    }
    if (first == NULL)
        return false;

    findings_add_alerts(&builder);
    bool lacks_memory = findings_lack_memory(&builder);
    if (lacks_memory)
        findings_add_resident(&builder, input[KIND_RESIDENT], true);
    findings_add_cpu(&builder, input[KIND_CPU]);
    if (!lacks_memory)
        findings_add_resident(&builder, input[KIND_RESIDENT], false);
    findings_add_live_heap(&builder, input[KIND_HEAP]);
    findings_add_peak_heap(&builder, input[KIND_PEAK]);
    findings_add_leaks(&builder, input[KIND_LOST], input[KIND_KEPT]);
    findings_add_allocations(&builder, input[KIND_HEAP]);
    findings_add_locks(&builder, input[KIND_MUTEX], input[KIND_BLOCK]);
    findings_add_waits(&builder, input[KIND_BLOCK]);
    findings_add_plain(&builder, input[KIND_WALL], "wall", "Elapsed");
    if (builder.metadata.event != NULL && strpbrk(builder.metadata.event, "/.?") == NULL) {
        const char *name = finding_text(&builder, "%s", builder.metadata.event);
        loaded[KIND_EVENT] = load(context, name);
        findings_add_plain(&builder, (struct named_profile){name, loaded[KIND_EVENT]}, "event",
                           "Event");
    }
    finish(&builder, first, true);
    for (size_t i = 0; i < KIND_COUNT; i++)
        profile_destroy(loaded[i]);
    return true;
}

/* Whether it is Sonde's own profile of that kind. `mutex` and `block` differ in nothing else. */
static bool is_kind(const struct findings_builder *builder, enum kind_id kind)
{
    const char *given = builder->options->profile_name;
    return builder->metadata.command != NULL && given != NULL && kind_find(given)->id == kind;
}

static bool has_negative_value(const struct profile *profile)
{
    VEC_EACH (value, &profile->values)
        if (*value < 0)
            return true;
    return false;
}

/* Adds the results that the profile's sample types and name call for, if any. */
static void add_by_kind(struct findings_builder *builder, struct named_profile only)
{
    const struct named_profile none = {0};
    findings_add_cpu(builder, only);
    if (is_kind(builder, KIND_PEAK))
        findings_add_peak_heap(builder, only);
    else
        findings_add_live_heap(builder, only);
    findings_add_allocations(builder, only);
    if (is_kind(builder, KIND_MUTEX)) {
        findings_add_locks(builder, only, none);
    } else if (is_kind(builder, KIND_BLOCK)) {
        findings_add_locks(builder, none, only);
        findings_add_waits(builder, only);
    }
}

void findings_of_profile(struct findings *findings, const struct profile *profile,
                         const struct findings_options *options)
{
    struct findings_builder builder = {.findings = findings, .options = options};
    const struct named_profile only = {.profile = profile};
    read_metadata(&builder, profile);
    findings_add_alerts(&builder);
    size_t alert_count = findings->all.count;
    const char *title = sample_type_find(profile, "delay") >= 0 ? "Waiting" : "Profile";
    if (has_negative_value(profile))
        title = "Up and down";
    else
        add_by_kind(&builder, only);
    if (findings->all.count == alert_count)
        findings_add_plain(&builder, only, "profile", title);
    finish(&builder, profile, false);
}

void findings_free(struct findings *findings)
{
    VEC_FREE(&findings->all);
    VEC_FREE(&findings->locks);
    VEC_FREE(&findings->next);
    arena_free(&findings->storage);
}
