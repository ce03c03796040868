#include "profile/code_start.h"

#include <inttypes.h>
#include <string.h>

#include "base/map.h"

#define PREFIX "#sonde:code_start="

/* What a mapping is known by, also after a merge. */
static uint32_t identity(const struct profile_mapping *mapping)
{
    return mapping->build_id != 0 ? mapping->build_id : mapping->file;
}

void code_start_write(struct profile *profile, uint32_t mapping, uint64_t address)
{
    char *comment = xasprintf(PREFIX "%" PRIx64 " %s", address,
                              profile_text(profile, identity(&profile->mappings.items[mapping])));
    profile_add_comment(profile, comment);
    free(comment);
}

uint64_t *code_start_read_all(const struct profile *profile)
{
    struct map by_identity = {0};
    VEC_EACH (comment, &profile->comments) {
        const char *text = profile_text(profile, *comment);
        if (strncmp(text, PREFIX, strlen(PREFIX)) != 0)
            continue;
        char *rest;
        uint64_t address = strtoull(text + strlen(PREFIX), &rest, 16);
        if (*rest++ == ' ')
            map_insert(&by_identity, intern_find(&profile->strings, rest, strlen(rest)))->value =
                address;
    }
    uint64_t *addresses = xcalloc(profile->mappings.count + 1, sizeof *addresses);
    for (size_t i = 0; i < profile->mappings.count; i++) {
        const struct map_entry *known =
            map_find(&by_identity, identity(&profile->mappings.items[i]));
        addresses[i] = known != NULL ? known->value : CODE_START_UNKNOWN;
    }
    map_free(&by_identity);
    return addresses;
}
