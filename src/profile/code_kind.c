#include "profile/code_kind.h"

#include <string.h>

#include "base/text.h"

static const struct {
    const char *name, *file;
} kinds[CODE_KIND_COUNT] = {
    [CODE_NATIVE] = {"native", ""},
    [CODE_KERNEL] = {"kernel", ""},
    [CODE_PYTHON] = {"python", "[python]"},
    [CODE_GENERATED] = {"generated", "[generated]"},
};

const char *code_kind_name(enum code_kind kind)
{
    return kinds[kind].name;
}

const char *code_kind_file(enum code_kind kind)
{
    return kinds[kind].file;
}

enum code_kind code_kind_of_file(const char *file)
{
    for (int kind = CODE_PYTHON; kind < CODE_KIND_COUNT; kind++)
        if (strcmp(file, kinds[kind].file) == 0)
            return kind;
    return text_starts_with(file, "[kernel") ? CODE_KERNEL : CODE_NATIVE;
}

enum code_kind code_kind_of_location(const struct profile *profile, uint32_t location)
{
    uint32_t mapping = profile->locations.items[location].mapping;
    return mapping == PROFILE_NO_MAPPING
               ? CODE_NATIVE
               : code_kind_of_file(profile_text(profile, profile->mappings.items[mapping].file));
}
