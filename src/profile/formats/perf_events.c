#include "profile/formats/perf_events.h"

#include <string.h>

#include "profile/formats/text_reader.h"

/* Every modifier but the precision, p or P, which does not change what is counted. */
#define MODIFIERS "ukhIGHSDWebR"

/* With several kinds of core, perf opens an event once on each kind's counters. Its versions
 * spell that cpu_core/cycles/u, cpu_core/cycles:u/ and cpu_core/cycles/:u. Returns "cycles:u" for
 * these, and NULL for an event that names no core. Release with free(). */
static char *name_without_core(const char *event)
{
    const char *open = strchr(event, '/');
    const char *close = strrchr(event, '/');
    if (open == close || !(text_starts_with(event, "cpu_") || text_starts_with(event, "armv") ||
                           text_starts_with(event, "apple_")))
        return NULL;
    struct buffer name = {0};
    size_t length = strcspn(open + 1, ":/");
    buffer_put(&name, open + 1, length);
    for (const char *modifier = MODIFIERS; *modifier != '\0'; modifier++)
        if (strchr(open + 1 + length, *modifier) != NULL)
            buffer_printf(&name, "%s%c", name.size == length ? ":" : "", *modifier);
    return buffer_text(&name);
}

static bool has_core_of(const struct intern *names, uint64_t members, const char *event)
{
    for (size_t i = 0; i < intern_count(names); i++)
        if ((members >> i & 1) &&
            strncmp(intern_data(names, i), event, strcspn(event, "/") + 1) == 0)
            return true;
    return false;
}

/* The events, as bits, that are `name` on different cores and not in `taken`. */
static uint64_t find_members(const struct intern *names, const char *name, uint64_t taken)
{
    uint64_t members = 0;
    for (size_t i = 0; i < intern_count(names); i++) {
        char *other = name_without_core(intern_data(names, i));
        if (other != NULL && !(taken >> i & 1) && strcmp(other, name) == 0 &&
            !has_core_of(names, members, intern_data(names, i)))
            members |= UINT64_C(1) << i;
        free(other);
    }
    return members;
}

/* Adds a type for each sum, puts its events as bits in `sums`, and returns how many. */
static size_t add_sum_types(const struct intern *names, struct profile *profile, uint64_t *sums)
{
    size_t count = 0;
    uint64_t taken = 0;
    for (size_t i = 0; i < intern_count(names); i++) {
        char *name = name_without_core(intern_data(names, i));
        uint64_t members = name ? find_members(names, name, taken) : 0;
        taken |= members;
        if (__builtin_popcountll(members) > 1) {
            bool is_used = intern_find(names, name, strlen(name)) != INTERN_NONE;
            char *type = xasprintf("%s%s", name, is_used ? "/all" : "");
            profile_add_sample_type(profile, type, "count");
            if (members & 1)
                profile->default_sample_type = profile_intern(profile, type);
            sums[count++] = members;
            free(type);
        }
        free(name);
    }
    return count;
}

/* perf's clocks count nanoseconds, and are named as in other CPU profiles so that they merge. */
static void add_event_type(const struct perf_events *events, const char *event,
                           struct profile *profile)
{
    bool is_clock = events->has_periods &&
                    (text_starts_with(event, "cpu-clock") || text_starts_with(event, "task-clock"));
    bool is_alone = intern_count(&events->names) == 1;
    profile_add_sample_type(profile, is_clock && is_alone ? "cpu" : (*event ? event : "period"),
                            is_clock ? "nanoseconds" : "count");
}

void perf_events_add_values(const struct perf_events *events, struct profile *profile)
{
    size_t count = intern_count(&events->names);
    if (count == 1 && !events->has_periods)
        count = 0;
    profile_add_sample_type(profile, "samples", "count");
    for (size_t i = 0; i < count; i++)
        add_event_type(events, intern_data(&events->names, i), profile);
    if (count > 1)
        profile->default_sample_type = profile->sample_types.items[1].type;
    uint64_t sums[PERF_MOST_EVENTS];
    size_t sum_count = add_sum_types(&events->names, profile, sums);
    VEC_EACH (weight, &events->weights) {
        VEC_PUSH(&profile->values, 1);
        for (size_t i = 0; i < count; i++)
            VEC_PUSH(&profile->values, i == weight->event ? weight->period : 0);
        for (size_t i = 0; i < sum_count; i++)
            VEC_PUSH(&profile->values, sums[i] >> weight->event & 1 ? weight->period : 0);
    }
}
