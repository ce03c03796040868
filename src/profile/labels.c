#include "profile/labels.h"

#include <string.h>

static const char *implied_unit(const char *key)
{
    return strcmp(key, "request") == 0 || strcmp(key, "alignment") == 0 ? "bytes" : key;
}

const char **profile_label_units(const struct profile *profile)
{
    size_t count = intern_count(&profile->strings);
    const char **units = xcalloc(count, sizeof *units);
    bool *is_stated = xcalloc(count, sizeof *is_stated);
    VEC_EACH (sample, &profile->samples) {
        for (size_t i = 0; i < sample->label_count; i++) {
            const struct profile_label *label = &profile->labels.items[sample->first_label + i];
            if (label->text != 0 || is_stated[label->key])
                continue;
            is_stated[label->key] = label->unit != 0;
            if (label->unit != 0)
                units[label->key] = profile_text(profile, label->unit);
            else if (units[label->key] == NULL)
                units[label->key] = implied_unit(profile_text(profile, label->key));
        }
    }
    free(is_stated);
    return units;
}

const struct profile_label *profile_find_label(const struct profile *profile, size_t sample,
                                               const char *key)
{
    const struct profile_sample *parts = &profile->samples.items[sample];
    for (uint32_t i = 0; i < parts->label_count; i++) {
        const struct profile_label *label = &profile->labels.items[parts->first_label + i];
        if (strcmp(profile_text(profile, label->key), key) == 0)
            return label;
    }
    return NULL;
}

int64_t profile_sample_pid(const struct profile *profile, size_t sample)
{
    const struct profile_label *label = profile_find_label(profile, sample, "pid");
    return label != NULL ? label->number : 0;
}

static bool has_pid(struct profile *profile, size_t sample, void *pid)
{
    return profile_sample_pid(profile, sample) == *(int64_t *)pid;
}

void profile_keep_process(struct profile *profile, int64_t pid)
{
    if (pid != 0)
        profile_retain_samples(profile, has_pid, &pid);
}
