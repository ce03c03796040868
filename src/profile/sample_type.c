#include "profile/sample_type.h"

#include <string.h>

int sample_type_find(const struct profile *profile, const char *name)
{
    for (size_t i = 0; i < profile->sample_types.count; i++)
        if (strcmp(profile_text(profile, profile->sample_types.items[i].type), name) == 0)
            return (int)i;
    return -1;
}

void sample_type_list(const struct profile *profile, struct buffer *out)
{
    VEC_EACH (type, &profile->sample_types)
        buffer_printf(out, "%s%s", type == profile->sample_types.items ? "" : ", ",
                      profile_text(profile, type->type));
}

static long find_choice(const struct profile *profile, const char *choice)
{
    static const char inuse[] = "inuse_";
    if (*choice == '\0') {
        const char *preferred = profile_text(profile, profile->default_sample_type);
        int found = *preferred ? sample_type_find(profile, preferred) : -1;
        return found >= 0 ? found : (long)profile->sample_types.count - 1;
    }
    char *end = NULL;
    long number = strtol(choice, &end, 10);
    if (*end == '\0')
        return number;
    int found = sample_type_find(profile, choice);
    /* A legacy heap profile with nothing else calls its live values objects and space. */
    if (found < 0 && strncmp(choice, inuse, strlen(inuse)) == 0)
        return sample_type_find(profile, choice + strlen(inuse));
    return found;
}

bool sample_type_select(const struct profile *profile, const char *choice, size_t *index,
                        struct error *err)
{
    if (profile->sample_types.count == 0)
        return error_set(err, "the profile has no sample types");
    choice = choice ? choice : "";
    long found = find_choice(profile, choice);
    if (found >= 0 && (size_t)found < profile->sample_types.count) {
        *index = found;
        return true;
    }
    struct buffer names = {0};
    sample_type_list(profile, &names);
    error_set(err, "no sample type '%s' in this profile; it has: %s", choice, buffer_text(&names));
    buffer_free(&names);
    return false;
}
