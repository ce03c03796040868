#include "profile/formats/readers.h"

#include <ctype.h>
#include <string.h>

uint32_t read_add_function(struct profile *profile, const char *name, size_t length)
{
    uint32_t string = intern_add(&profile->strings, name, length);
    bool is_mangled = length > 2 && name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
    return profile_add_function(
        profile, (struct profile_function){.name = string, .system_name = is_mangled ? string : 0});
}

static bool is_program(const char *path)
{
    for (const char *at = strstr(path, ".so"); at != NULL; at = strstr(at + 1, ".so"))
        if (at[3] == '\0' || (strchr("._", at[3]) && isdigit((unsigned char)at[4])))
            return false;
    return *path != '\0' && *path != '[' && !text_starts_with(path, "/anon_hugepage");
}

void read_put_program_first(struct profile *profile)
{
    struct profile_mapping *mappings = profile->mappings.items;
    uint32_t found = 0;
    while (found < profile->mappings.count &&
           !is_program(profile_text(profile, mappings[found].file)))
        found++;
    if (found == profile->mappings.count)
        return;
    struct profile_mapping program = mappings[found];
    mappings[found] = mappings[0];
    mappings[0] = program;
    VEC_EACH (location, &profile->locations)
        if (location->mapping == 0 || location->mapping == found)
            location->mapping = found - location->mapping;
}
