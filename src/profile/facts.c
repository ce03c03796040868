#include "profile/facts.h"

#include <inttypes.h>
#include <string.h>

#define PREFIX "#sonde:"

enum fact_kind { FACT_NUMBER, FACT_TEXT, FACT_LINES };

#define FACT(kind, field)                                                                          \
    {                                                                                              \
        PREFIX #field "=", FACT_##kind, offsetof(struct facts, field)                              \
    }

#define RATE_FACT(unused, id, field, ...) FACT(NUMBER, field),

static const struct fact {
    const char *start; /* Of its comment. */
    enum fact_kind kind;
    size_t offset;
} all_facts[] = {
    FACT(TEXT, command),
    FACT(NUMBER, pid),
    FACT(NUMBER, ending),
    FACT(NUMBER, ending_code),
    FACT(NUMBER, processes),
    FACT(NUMBER, live_processes),
    FACT(NUMBER, duration_ns),
    EACH_RATE(RATE_FACT, ) FACT(NUMBER, cpu_actual_ns),
    FACT(NUMBER, cpu_outside_ns),
    FACT(NUMBER, cpu_sampled_ns),
    FACT(NUMBER, cpu_truncated_ns),
    FACT(NUMBER, cpu_hz_reached),
    FACT(NUMBER, resident_bytes),
    FACT(NUMBER, resident_anonymous_bytes),
    FACT(NUMBER, resident_heap_bytes),
    FACT(NUMBER, resident_peak_bytes),
    FACT(NUMBER, heap_peak_bytes),
    FACT(NUMBER, cgroup_limit_bytes),
    FACT(NUMBER, cgroup_used_bytes),
    FACT(NUMBER, cgroup_oom_kills),
    FACT(NUMBER, lost_cpu_ns),
    FACT(NUMBER, lost_allocs),
    FACT(NUMBER, lost_alloc_bytes),
    FACT(NUMBER, lost_frees),
    FACT(NUMBER, lost_contentions),
    FACT(NUMBER, lost_waits),
    FACT(NUMBER, lost_trace),
    FACT(NUMBER, lost_other),
    FACT(NUMBER, lost_timers),
    FACT(NUMBER, lost_slots),
    FACT(NUMBER, lost_labels),
    FACT(NUMBER, folded_stacks),
    FACT(LINES, warnings),
    FACT(LINES, unseen),
    FACT(LINES, unsampled),
    FACT(LINES, unsymbolized),
    FACT(LINES, deadlock),
};

static void add_comment(struct profile *profile, char *text)
{
    profile_add_comment(profile, text);
    free(text);
}

void facts_write(const struct facts *facts, struct profile *profile)
{
    for (const struct fact *fact = all_facts; fact < all_facts + COUNT_OF(all_facts); fact++) {
        const void *field = (const char *)facts + fact->offset;
        if (fact->kind == FACT_NUMBER && *(const int64_t *)field != 0)
            add_comment(profile, xasprintf("%s%" PRId64, fact->start, *(const int64_t *)field));
        if (fact->kind == FACT_TEXT && *(char *const *)field != NULL)
            add_comment(profile, xasprintf("%s%s", fact->start, *(char *const *)field));
        if (fact->kind == FACT_LINES)
            VEC_EACH (line, &((const struct warnings *)field)->lines)
                add_comment(profile, xasprintf("%s%s", fact->start, *line));
    }
}

static void store(const struct fact *fact, void *field, const char *value)
{
    enum { MAX_LINES = 1000 };
    if (fact->kind == FACT_NUMBER && *(int64_t *)field == 0) {
        int64_t number = strtoll(value, NULL, 10);
        *(int64_t *)field = number > 0 ? number : 0;
    }
    if (fact->kind == FACT_TEXT && *(char **)field == NULL)
        *(char **)field = xstrdup(value);
    if (fact->kind == FACT_LINES && ((struct warnings *)field)->lines.count < MAX_LINES)
        warnings_add_once(field, "%s", value);
}

bool facts_read(struct facts *facts, const struct profile *profile)
{
    bool found = false;
    VEC_EACH (comment, &profile->comments) {
        const char *text = profile_text(profile, *comment);
        for (const struct fact *fact = all_facts; fact < all_facts + COUNT_OF(all_facts); fact++) {
            size_t length = strlen(fact->start);
            if (strncmp(text, fact->start, length) == 0) {
                store(fact, (char *)facts + fact->offset, text + length);
                found = true;
            }
        }
    }
    return found;
}

void facts_free(struct facts *facts)
{
    free(facts->command);
    warnings_free(&facts->warnings);
    warnings_free(&facts->unseen);
    warnings_free(&facts->unsampled);
    warnings_free(&facts->unsymbolized);
    warnings_free(&facts->deadlock);
    *facts = (struct facts){0};
}
