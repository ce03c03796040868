#include "profile/metadata.h"

#include <inttypes.h>
#include <string.h>

#define PREFIX "#sonde:"

enum metadata_value { VALUE_NUMBER, VALUE_TEXT, VALUE_LINES };

#define KEY(kind, field)                                                                           \
    {                                                                                              \
        PREFIX #field "=", VALUE_##kind, offsetof(struct metadata, field)                          \
    }

#define RATE_KEY(unused, id, field, ...) KEY(NUMBER, field),

static const struct metadata_key {
    const char *start; /* Of its comment. */
    enum metadata_value kind;
    size_t offset;
} all_keys[] = {
    KEY(TEXT, command),
    KEY(TEXT, event),
    KEY(NUMBER, pid),
    KEY(NUMBER, ending),
    KEY(NUMBER, ending_code),
    KEY(NUMBER, processes),
    KEY(NUMBER, live_processes),
    KEY(NUMBER, crashed_processes),
    KEY(NUMBER, crashed_pid),
    KEY(NUMBER, duration_ns),
    KEY(NUMBER, range_from_ns),
    KEY(NUMBER, range_to_ns),
    EACH_RATE(RATE_KEY, ) /* and: */
    KEY(NUMBER, cpu_actual_ns),
    KEY(NUMBER, cpu_outside_ns),
    KEY(NUMBER, cpu_sampled_ns),
    KEY(NUMBER, cpu_truncated_ns),
    KEY(NUMBER, cpu_hz_reached),
    KEY(NUMBER, blocked_actual_ns),
    KEY(NUMBER, resident_bytes),
    KEY(NUMBER, resident_anonymous_bytes),
    KEY(NUMBER, resident_heap_bytes),
    KEY(NUMBER, resident_peak_bytes),
    KEY(NUMBER, heap_peak_bytes),
    KEY(NUMBER, cgroup_limit_bytes),
    KEY(NUMBER, cgroup_used_bytes),
    KEY(NUMBER, cgroup_oom_kills),
    KEY(NUMBER, lost_cpu_ns),
    KEY(NUMBER, lost_allocs),
    KEY(NUMBER, lost_alloc_bytes),
    KEY(NUMBER, lost_frees),
    KEY(NUMBER, lost_contentions),
    KEY(NUMBER, lost_waits),
    KEY(NUMBER, lost_trace),
    KEY(NUMBER, lost_other),
    KEY(NUMBER, lost_timers),
    KEY(NUMBER, lost_slots),
    KEY(NUMBER, lost_labels),
    KEY(NUMBER, folded_stacks),
    KEY(LINES, warnings),
    KEY(LINES, unseen),
    KEY(LINES, unsampled),
    KEY(LINES, unsymbolized),
    KEY(LINES, deadlock),
    KEY(LINES, crash),
    KEY(LINES, stall),
    KEY(LINES, range_notes),
};

static void add_comment(struct profile *profile, char *text)
{
    profile_add_comment(profile, text);
    free(text);
}

void metadata_write(const struct metadata *metadata, struct profile *profile)
{
    for (const struct metadata_key *key = all_keys; key < all_keys + COUNT_OF(all_keys); key++) {
        const void *field = (const char *)metadata + key->offset;
        if (key->kind == VALUE_NUMBER && *(const int64_t *)field != 0)
            add_comment(profile, xasprintf("%s%" PRId64, key->start, *(const int64_t *)field));
        if (key->kind == VALUE_TEXT && *(char *const *)field != NULL)
            add_comment(profile, xasprintf("%s%s", key->start, *(char *const *)field));
        if (key->kind == VALUE_LINES)
            VEC_EACH (line, &((const struct warnings *)field)->lines)
                add_comment(profile, xasprintf("%s%s", key->start, *line));
    }
}

static void store(const struct metadata_key *key, void *field, const char *value)
{
    enum { MAX_LINES = 1000 };
    if (key->kind == VALUE_NUMBER && *(int64_t *)field == 0) {
        int64_t number = strtoll(value, NULL, 10);
        *(int64_t *)field = number > 0 ? number : 0;
    }
    if (key->kind == VALUE_TEXT && *(char **)field == NULL)
        *(char **)field = xstrdup(value);
    if (key->kind == VALUE_LINES && ((struct warnings *)field)->lines.count < MAX_LINES)
        warnings_add_once(field, "%s", value);
}

bool metadata_read(struct metadata *metadata, const struct profile *profile)
{
    bool found = false;
    VEC_EACH (comment, &profile->comments) {
        const char *text = profile_text(profile, *comment);
        for (const struct metadata_key *key = all_keys; key < all_keys + COUNT_OF(all_keys);
             key++) {
            size_t length = strlen(key->start);
            if (strncmp(text, key->start, length) == 0) {
                store(key, (char *)metadata + key->offset, text + length);
                found = true;
            }
        }
    }
    return found;
}

static bool is_metadata(const char *comment)
{
    for (const struct metadata_key *key = all_keys; key < all_keys + COUNT_OF(all_keys); key++)
        if (strncmp(comment, key->start, strlen(key->start)) == 0)
            return true;
    return false;
}

void metadata_take(struct metadata *metadata, struct profile *profile)
{
    metadata_read(metadata, profile);
    VEC_REMOVE_IF(comment, &profile->comments, is_metadata(profile_text(profile, *comment)));
}

void metadata_narrow(struct metadata *metadata, int64_t from_ns, int64_t to_ns, bool is_whole)
{
    if (to_ns < metadata->duration_ns && !is_whole) {
        metadata->ending = METADATA_RUNNING;
        metadata->ending_code = metadata->crashed_processes = metadata->crashed_pid = 0;
        metadata->cgroup_oom_kills = 0;
        warnings_free(&metadata->crash);
    }
    metadata->range_from_ns = from_ns;
    metadata->range_to_ns = to_ns;
    metadata->duration_ns = to_ns - from_ns;
    if (is_whole)
        return;
    metadata->cpu_actual_ns = metadata->cpu_outside_ns = metadata->blocked_actual_ns = 0;
    metadata->cpu_sampled_ns = metadata->cpu_truncated_ns = 0;
    metadata->resident_bytes = metadata->resident_anonymous_bytes = 0;
    metadata->resident_heap_bytes = metadata->resident_peak_bytes = 0;
    metadata->heap_peak_bytes = metadata->cgroup_used_bytes = 0;
}

void metadata_free(struct metadata *metadata)
{
    free(metadata->command);
    free(metadata->event);
    warnings_free(&metadata->warnings);
    warnings_free(&metadata->unseen);
    warnings_free(&metadata->unsampled);
    warnings_free(&metadata->unsymbolized);
    warnings_free(&metadata->deadlock);
    warnings_free(&metadata->crash);
    warnings_free(&metadata->stall);
    warnings_free(&metadata->range_notes);
    *metadata = (struct metadata){0};
}

bool metadata_gap_is_of_heap(const char *sentence)
{
    return strstr(sentence, "heap profiles miss") != NULL ||
           strstr(sentence, "objects of up to 512 bytes") != NULL ||
           strstr(sentence, "counted since attaching") != NULL;
}
