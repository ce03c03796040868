#include "report/noise.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "profile/metadata.h"
#include "profile/sample_type.h"
#include "profile/units.h"

/* For "inuse_space" or "inuse_objects", the index of "inuse_" + `ending`; else -1. */
static int heap_sibling(const struct profile *profile, const char *type, const char *ending)
{
    const char *last_word = strrchr(type, '_') ? strrchr(type, '_') + 1 : type;
    if (!text_is_one_of(last_word, (const char *[]){"space", "objects", NULL}))
        return -1;
    char *name = xasprintf("%.*s%s", (int)(last_word - type), type, ending);
    int index = sample_type_find(profile, name);
    free(name);
    return index;
}

static bool has_label(const struct profile *profile, const char *key)
{
    VEC_EACH (label, &profile->labels)
        if (strcmp(profile_text(profile, label->key), key) == 0)
            return true;
    return false;
}

/* Sonde's own counts are scaled up from fewer events, and its recordings say by how much. */
static double recorded_weight(const struct profile *profile)
{
    struct metadata metadata = {0};
    metadata_read(&metadata, profile);
    double weight = 1;
    if (sample_type_find(profile, "cpu") >= 0 && metadata.cpu_hz_reached > 0)
        weight = (double)metadata.cpu_hz / (double)metadata.cpu_hz_reached;
    else if (sample_type_find(profile, "contentions") >= 0 && !has_label(profile, "reason"))
        weight = (double)metadata.mutex_fraction;
    metadata_free(&metadata);
    return fmax(1, weight);
}

struct noise_model noise_model_of(const struct profile *profile, size_t index)
{
    const char *type = profile_text(profile, profile->sample_types.items[index].type);
    const char *unit = profile_text(profile, profile->sample_types.items[index].unit);
    const char *period_unit = profile_text(profile, profile->period_type.unit);
    double period = profile->period > 1 ? (double)profile->period : 1;

    int objects = heap_sibling(profile, type, "objects");
    int bytes = heap_sibling(profile, type, "space");
    if (objects >= 0 && bytes >= 0)
        return (struct noise_model){period > 1 ? NOISE_HEAP : NOISE_NONE, index, objects, bytes,
                                    period};
    int samples = sample_type_find(profile, "samples");
    if (samples >= 0)
        return (struct noise_model){NOISE_COUNTED, index, samples, 0, recorded_weight(profile)};
    int contentions = sample_type_find(profile, "contentions");
    if (contentions >= 0)
        return (struct noise_model){NOISE_COUNTED, index, contentions, 0,
                                    fmax(period, recorded_weight(profile))};

    double ratio = strcmp(period_unit, unit) == 0 ? 1 : unit_ratio(period_unit, unit);
    bool is_census = text_is_one_of(
        type, (const char *[]){"goroutine", "thread", "threads", "threadcreate", NULL});
    if (profile->period > 0 && ratio > 0 && !is_census)
        return (struct noise_model){NOISE_COUNTED, index, index, 0, period * ratio};
    return (struct noise_model){.basis = NOISE_NONE};
}

double noise_variance(const struct noise_model *model, const int64_t *values, double scale)
{
    if (model->basis == NOISE_NONE)
        return 0;
    double value = (double)values[model->value];
    double count = fmax(1, fabs((double)values[model->count]) / scale);
    if (model->basis == NOISE_COUNTED)
        return value * value / fmax(1, count / model->per_sample);
    /* An object much larger than the rate is always sampled, and adds no noise. */
    double size = fabs((double)values[model->bytes]) / scale / count;
    double chance = -expm1(-size / model->per_sample);
    return value * value * (1 - chance) / fmax(1, count * chance);
}

int64_t noise_margin(double variance)
{
    return (int64_t)fmin(2 * sqrt(variance), 0x1.fp62);
}
