#include "report/findings/findings.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "profile/sample_type.h"
#include "report/findings/draft.h"

enum { CPU, HEAP, PEAK, MUTEX, BLOCK, WALL, THREADS, PROFILE_COUNT };

static const char *const profile_names[PROFILE_COUNT] = {"cpu",   "heap", "peak",   "mutex",
                                                         "block", "wall", "threads"};

enum { LONGEST_COMMAND = 48, MAX_STEPS = 3 };

const struct finding *findings_find(const struct findings *findings, const char *id)
{
    VEC_EACH (finding, &findings->all)
        if (strcmp(finding->id, id) == 0)
            return finding;
    return NULL;
}

static void put_ending(struct buffer *out, const struct facts *facts)
{
    const char *signal_name = NULL;
    switch (facts->ending) {
    case FACTS_RUNNING:
        buffer_puts(out, " so far");
        break;
    case FACTS_EXITED:
        buffer_printf(out, ", exit status %" PRId64, facts->ending_code);
        break;
    case FACTS_SIGNALED:
        if (facts->ending_code > 0 && facts->ending_code < NSIG)
            signal_name = sigabbrev_np((int)facts->ending_code);
        buffer_printf(out, ", killed by signal %" PRId64, facts->ending_code);
        if (signal_name != NULL)
            buffer_printf(out, " (SIG%s)", signal_name);
        break;
    case FACTS_VANISHED:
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

static void write_headline(struct draft *draft, const struct profile *profile)
{
    const struct facts *facts = &draft->facts;
    struct buffer text = {0};
    if (draft->recording_count > 1) {
        buffer_printf(&text, "%zu recordings, merged", draft->recording_count);
    } else if (facts->command != NULL) {
        put_command(&text, facts->command);
        buffer_printf(&text, ": %s", text_duration(facts->duration_ns).text);
        put_ending(&text, facts);
        if (facts->processes > 1)
            buffer_printf(&text, ", %" PRId64 " processes", facts->processes);
        if (facts->ending != FACTS_RUNNING && facts->live_processes > 0)
            buffer_printf(&text, ", %" PRId64 " still running", facts->live_processes);
    } else {
        bool has_program = profile->mappings.count > 0 && profile->mappings.items[0].file != 0;
        put_command(&text, has_program ? profile_text(profile, profile->mappings.items[0].file)
                                       : draft->options->source);
        if (profile->duration_ns > 0)
            buffer_printf(&text, ": %s", text_duration(profile->duration_ns).text);
    }
    draft->findings->headline = draft_text(draft, "%s", buffer_text(&text));
    buffer_free(&text);
}

static void suggest(struct draft *draft, const char *command, const char *profile,
                    const char *purpose)
{
    struct finding_step step = {
        .command = draft_text(draft, "sonde %s %s%s%s%s", command, profile ? "--profile " : "",
                              profile ? profile : "", profile ? " " : "", draft->options->source),
        .purpose = purpose,
    };
    if (draft->findings->next.count < MAX_STEPS)
        VEC_PUSH(&draft->findings->next, step);
}

static int64_t total_of(const struct findings *findings, const char *id)
{
    const struct finding *finding = findings_find(findings, id);
    return finding != NULL ? finding->rows.total : 0;
}

static void suggest_steps(struct draft *draft, bool is_recording)
{
    const struct findings *findings = draft->findings;
    int64_t cpu = total_of(findings, "cpu");
    /* The machine's own out-of-memory killer leaves no other sign. */
    bool was_killed = draft->facts.ending == FACTS_SIGNALED && draft->facts.ending_code == SIGKILL;
    bool lacks_memory =
        was_killed || findings_find(findings, "oom") || findings_find(findings, "memory-limit");
    if (findings_find(findings, "deadlock") && is_recording)
        suggest(draft, "threads", NULL, "each thread's stack, and who holds what");
    if (lacks_memory && findings_find(findings, "peak"))
        suggest(draft, "top -cum", findings_find(findings, "peak")->profile,
                "what was live when the heap was largest");
    if (total_of(findings, "locks") > cpu / 4)
        suggest(draft, "top -cum", findings_find(findings, "locks")->profile,
                "the code behind the waiting");
    if (draft->options->has_trace)
        suggest(draft, "trace threads", NULL, "where each thread's time went");
    if (cpu > 0 || !is_recording)
        suggest(draft, "top -cum", NULL, "every function, with what it calls");
    else if (total_of(findings, "allocs") > 0)
        suggest(draft, "top -cum", "allocs", "every function that allocates");
    if (findings->next.count == MAX_STEPS)
        draft->findings->next.count--;
    suggest(draft, "web", NULL, "flame graphs and more, in a browser");
}

/* A merged profile has the facts of each recording, and no one's totals describe the sum. */
static void read_facts(struct draft *draft, const struct profile *profile)
{
    static const char one_for_each[] = "#sonde:duration_ns=";
    struct facts *facts = &draft->facts;
    facts_read(facts, profile);
    size_t count = 0;
    VEC_EACH (comment, &profile->comments)
        count += strncmp(profile_text(profile, *comment), one_for_each, strlen(one_for_each)) == 0;
    draft->recording_count = count > draft->recording_count ? count : draft->recording_count;
    if (draft->recording_count > 1) {
        facts->cpu_actual_ns = facts->resident_bytes = facts->resident_peak_bytes = 0;
        facts->cgroup_limit_bytes = 0;
    }
}

static void finish(struct draft *draft, const struct profile *first, bool is_recording)
{
    draft_notes(draft);
    write_headline(draft, first);
    suggest_steps(draft, is_recording);
    facts_free(&draft->facts);
}

bool findings_of_recording(struct findings *findings, findings_loader *load, void *context,
                           const struct findings_options *options)
{
    struct draft draft = {.findings = findings, .options = options};
    struct profile *loaded[PROFILE_COUNT];
    struct evidence evidence[PROFILE_COUNT];
    const struct profile *first = NULL;
    for (size_t i = 0; i < PROFILE_COUNT; i++) {
        loaded[i] = load(context, profile_names[i]);
        evidence[i] = (struct evidence){profile_names[i], loaded[i]};
        if (loaded[i] != NULL)
            read_facts(&draft, loaded[i]);
        first = first != NULL ? first : loaded[i];
    }
    if (first == NULL)
        return false;

    draft_alerts(&draft);
    draft_cpu(&draft, evidence[CPU]);
    draft_live_heap(&draft, evidence[HEAP]);
    draft_peak_heap(&draft, evidence[PEAK]);
    draft_allocations(&draft, evidence[HEAP]);
    draft_locks(&draft, evidence[MUTEX], evidence[BLOCK]);
    draft_waits(&draft, evidence[BLOCK]);
    draft_plain(&draft, evidence[WALL], "wall", "Elapsed");
    finish(&draft, first, true);
    for (size_t i = 0; i < PROFILE_COUNT; i++)
        profile_destroy(loaded[i]);
    return true;
}

/* Whether it is Sonde's own profile of that name. `mutex` and `block` differ in nothing else. */
static bool is_named(const struct draft *draft, const char *name)
{
    const char *given = draft->options->profile_name;
    return draft->facts.command != NULL && given != NULL && strcmp(given, name) == 0;
}

static bool has_negative_value(const struct profile *profile)
{
    VEC_EACH (value, &profile->values)
        if (*value < 0)
            return true;
    return false;
}

/* Adds the results that the profile's sample types and name call for, if any. */
static void draft_by_kind(struct draft *draft, struct evidence only)
{
    const struct evidence none = {0};
    draft_cpu(draft, only);
    if (is_named(draft, "peak"))
        draft_peak_heap(draft, only);
    else
        draft_live_heap(draft, only);
    draft_allocations(draft, only);
    if (is_named(draft, "mutex")) {
        draft_locks(draft, only, none);
    } else if (is_named(draft, "block")) {
        draft_locks(draft, none, only);
        draft_waits(draft, only);
    }
}

void findings_of_profile(struct findings *findings, const struct profile *profile,
                         const struct findings_options *options)
{
    struct draft draft = {.findings = findings, .options = options};
    const struct evidence only = {.profile = profile};
    read_facts(&draft, profile);
    draft_alerts(&draft);
    size_t alert_count = findings->all.count;
    const char *title = sample_type_find(profile, "delay") >= 0 ? "Waiting" : "Profile";
    if (has_negative_value(profile))
        title = "Up and down";
    else
        draft_by_kind(&draft, only);
    if (findings->all.count == alert_count)
        draft_plain(&draft, only, "profile", title);
    finish(&draft, profile, false);
}

void findings_free(struct findings *findings)
{
    VEC_FREE(&findings->all);
    VEC_FREE(&findings->locks);
    VEC_FREE(&findings->next);
    arena_free(&findings->storage);
}
