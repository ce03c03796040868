#include "collector/output/title_labels.h"

#include <string.h>

#include "collector/output/command_line.h"

/* All zero if the sample lacks it. */
static struct profile_label find_label(const struct profile *profile,
                                       const struct profile_sample *sample, uint32_t key)
{
    for (uint32_t i = 0; i < sample->label_count; i++)
        if (profile->labels.items[sample->first_label + i].key == key)
            return profile->labels.items[sample->first_label + i];
    return (struct profile_label){0};
}

static uint32_t find_key(const struct profile *profile, const char *key)
{
    return intern_find(&profile->strings, key, strlen(key));
}

/* A string of the profile, or 0. */
static uint32_t title_of(struct titles *titles, struct profile *profile, pid_t pid, uint32_t name)
{
    char *title = titles_find(titles, pid, profile_text(profile, name));
    char *masked = title != NULL ? command_line_masked_text(title) : NULL;
    uint32_t text = profile_intern(profile, masked);
    free(masked);
    free(title);
    return text;
}

void title_labels_add(struct titles *titles, struct profile *profile)
{
    uint32_t pid_key = find_key(profile, "pid");
    uint32_t name_key = find_key(profile, "process");
    struct map known = {0}; /* By pid and name: the title + 1. */
    VEC_EACH (sample, &profile->samples) {
        pid_t pid = (pid_t)find_label(profile, sample, pid_key).number;
        uint32_t name = find_label(profile, sample, name_key).text;
        struct map_entry *title = map_insert(&known, (uint64_t)pid << 32 | name);
        if (title->value == 0)
            title->value = title_of(titles, profile, pid, name) + 1;
        if (title->value == 1)
            continue;
        uint32_t key = profile_intern(profile, "title");
        if (find_label(profile, sample, key).key != 0)
            continue;
        uint32_t first = profile->labels.count;
        for (uint32_t i = 0; i < sample->label_count; i++) {
            struct profile_label copy = profile->labels.items[sample->first_label + i];
            VEC_PUSH(&profile->labels, copy);
        }
        VEC_PUSH(&profile->labels, {.key = key, .text = title->value - 1});
        sample->first_label = first;
        sample->label_count++;
    }
    map_free(&known);
}
